"""Passes the results of a series of captures to the reports and responders, and adds them up."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from arpwarden.errors import InputError, escape_control_characters
from arpwarden.events import Summary, Total
from arpwarden.replay.replayer import Replayer, ReplayResult
from arpwarden.reporting.base import Report
from arpwarden.reporting.progress import progress_bar
from arpwarden.response.dispatcher import ResponderDispatcher

if TYPE_CHECKING:
    from arpwarden.replay.parallel import WorkerResult

logger = logging.getLogger(__name__)


def replay_files(replayer: Replayer, files: Sequence[str], dispatcher: ResponderDispatcher) -> ReplayResult:
    """Replay one timeline in this process, and pass its events, frames and summary to `dispatcher`."""
    observe_frames = dispatcher.observe if dispatcher.observes_frames else None
    with progress_bar(files) as progress:
        result = replayer.replay(files, dispatcher.handle, observe_frames, progress)
    _dispatch_summary(result.summary, dispatcher)
    return result


def _dispatch_summary(summary: Summary, dispatcher: ResponderDispatcher) -> None:
    for warning in summary.warnings:
        logger.warning("%s", warning)
    dispatcher.summarise(summary)


class ReplaySession:
    """A capture that cannot be read is reported, and the others are still replayed."""

    def __init__(self, dispatcher: ResponderDispatcher, reports: Sequence[Report]) -> None:
        """`dispatcher` must have `reports` as its outputs."""
        self._dispatcher = dispatcher
        self._reports = reports
        self._capture_count = 0
        self._packet_count = 0
        self._failed_files: list[str] = []
        self._incident_counts: Counter[str] = Counter()
        self._affected_capture_counts: Counter[str] = Counter()

    def replay(self, replayer: Replayer, files: Sequence[str]) -> None:
        try:
            result = replay_files(replayer, files, self._dispatcher)
        except InputError as error:
            self.add_error(files, str(error))
        else:
            self._add_result(result)

    def add_worker_results(self, worker_results: "Iterable[WorkerResult]") -> None:
        for file, events, outcome in worker_results:
            for event in events:
                self._dispatcher.handle(event)
            if isinstance(outcome, ReplayResult):
                _dispatch_summary(outcome.summary, self._dispatcher)
                self._add_result(outcome)
            else:
                self.add_error([file], outcome)

    def add_error(self, files: Sequence[str], message: str) -> None:
        logger.error("%s", message)
        self._capture_count += 1
        self._failed_files.append(escape_control_characters(files[0]))
        for report in self._reports:
            report.report_error(files, message)

    def build_total(self) -> Total:
        return Total(
            captures=self._capture_count,
            failed=tuple(self._failed_files),
            packets=self._packet_count,
            incidents=dict(self._incident_counts),
            affected_captures={kind: self._affected_capture_counts[kind] for kind in self._incident_counts},
        )

    def _add_result(self, result: ReplayResult) -> None:
        summary = result.summary
        if result.view:
            for report in self._reports:
                report.add_view(result.view)
        self._capture_count += 1
        self._packet_count += summary.packets
        self._incident_counts.update(summary.incidents)
        self._affected_capture_counts.update(kind for kind, count in summary.incidents.items() if count)
