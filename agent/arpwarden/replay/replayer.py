"""Replays one timeline. `arpwarden replay`, its worker processes and `arpwarden.testing` all use it."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from arpwarden.config.loader import Config
from arpwarden.engine.summary import build_summary
from arpwarden.engine.table_pipeline import create_pipeline
from arpwarden.events import Event, Summary
from arpwarden.packets import Excerpt
from arpwarden.plugin.base import Detector, Source

if TYPE_CHECKING:
    from arpwarden.reporting.html.view_model import CaptureView


class ReplayResult(NamedTuple):
    summary: Summary
    view: "CaptureView | None"  # for the HTML report


@dataclass
class Replayer:
    config: Config
    source: Source
    detectors: Sequence[Detector]
    builds_views: bool = False

    @classmethod
    def from_config(cls, config: Config, source_name: str, builds_views: bool = False) -> "Replayer":
        source = config.source_named(source_name).start()
        return cls(config, source, [detector.start() for detector in config.detectors], builds_views)

    def replay(
        self,
        files: Sequence[str],
        handle_event: Callable[[Event], None],
        observe_frames: Callable[[Sequence[Excerpt]], None] | None = None,
        progress: Callable[[int], object] = lambda _: None,
    ) -> ReplayResult:
        """Replay `files` as one timeline, in a new pipeline. Raise `InputError` if they cannot be read."""
        gc.collect(1)  # the previous pipeline has reference cycles, and tables of several megabytes
        pipeline = create_pipeline(self.source, self.config, self.detectors)
        if observe_frames:
            pipeline.decoder.wants_excerpts = True
            pipeline.on_excerpts = observe_frames
        recorder = None
        if self.builds_views:
            from arpwarden.reporting.html.capture_recorder import CaptureRecorder  # a plain replay starts sooner

            recorder = CaptureRecorder(pipeline)
        warnings: list[str] = []
        for event in pipeline.replay(self.source, files, warnings.append, progress):
            handle_event(event)
            if recorder:
                recorder.add_event(event)
        summary = build_summary(pipeline, self.detectors, files, warnings)
        return ReplayResult(summary, recorder.build_view(summary) if recorder else None)
