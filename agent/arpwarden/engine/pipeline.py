"""The detection pipeline: frames to packets, to scored features and alerts, to incidents, to events."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from heapq import merge
from typing import Any

import msgspec

from arpwarden.bindings.correlator import ClaimCorrelator
from arpwarden.bindings.table import BindingTable
from arpwarden.bindings.view import BindingTableView
from arpwarden.config.loader import Config
from arpwarden.decode import Decoder
from arpwarden.decode.clock import Clock, SteadyClock
from arpwarden.engine.alerts import record_alert
from arpwarden.engine.anomalies import record_anomaly
from arpwarden.engine.incident_tracker import IncidentTracker
from arpwarden.engine.read_ahead import decode_batches, read_packets
from arpwarden.engine.scoring import ScoringStats
from arpwarden.engine.stage import (
    DetectionStage,
    FaultHandler,
    InspectionStage,
    Result,
    Stage,
    StageInput,
    get_sort_key,
)
from arpwarden.events import Event
from arpwarden.findings import Alert, Claim, Moment, Observation
from arpwarden.packets import Excerpt, Frames, Packets
from arpwarden.plugin.base import Detector, Source
from arpwarden.plugin.registry import PluginConfig

SUSPICIOUS_SHARE = 0.1  # of the threshold: from this score on, a claimant's traffic is counted for `diverted`


class Pipeline:
    """Processes one timeline, live or replayed."""

    def __init__(self, config: Config, detectors: Sequence[Detector], clock: Clock | None = None) -> None:
        self._is_live = isinstance(clock, SteadyClock)
        self.decoder = Decoder(clock)
        self.decoder.wants_transport = True  # for `diverted`
        self.network = BindingTable(config.inventory, config.trust_after)
        self.incidents = IncidentTracker(config.sensor, config.idle_timeout)
        self.scoring_stats = ScoringStats()
        self.faults = FaultHandler()
        self.on_claim: list[Callable[[Claim], None]] = []
        self.on_packets: Callable[[Packets], None] = lambda _: None
        self.on_excerpts: Callable[[Sequence[Excerpt]], None] = lambda _: None
        self.stages: list[Stage] = []
        self._correlator = ClaimCorrelator(self.network, self.incidents)
        self.configure(config, self.build_stages(config, detectors))

    def replay(
        self, source: Source, files: Sequence[str], warn: Callable[[str], None], progress: Callable[[int], object]
    ) -> Iterator[Event]:
        return self._process_timeline(read_packets(self.decoder, source, files, warn, progress))

    def run(self, source: Iterable[Frames]) -> Iterator[Event]:
        return self._process_timeline(decode_batches(self.decoder, source))

    def _process_timeline(self, batches: Iterable[Packets]) -> Iterator[Event]:
        for packets in batches:
            yield from self.process_packets(packets)
        yield from self._run_stages(None)
        yield from self.incidents.close_all("end of capture", self.decoder.clock.last_time or 0)

    def process_packets(self, packets: Packets) -> Iterator[Event]:
        self.on_packets(packets)
        if packets.excerpts:
            self.on_excerpts(packets.excerpts)
        self.incidents.diversions.start_batch(packets)
        yield from self._run_stages(packets)
        yield from self.incidents.advance(int(packets.clock[-1]))
        self.incidents.diversions.finish_batch()

    def expire(self) -> Iterator[Event]:
        """Expire flows and incidents after a batch with no packets."""
        yield from self._run_stages(self.decoder.clock.now)
        yield from self.incidents.advance(self.decoder.clock.now)

    def _run_stages(self, stage_input: StageInput) -> Iterator[Event]:
        """The merge is lazy: a stage resumes when all earlier results of the other stages have been correlated."""
        return self._correlate(merge(*(stage.run(stage_input) for stage in self.stages), key=get_sort_key))

    def _correlate(self, results: Iterable[Result]) -> Iterator[Event]:
        for subject, detection in results:
            if isinstance(subject, Moment):
                continue
            yield from self.incidents.advance(subject.at.clock)
            if isinstance(subject, Alert):
                self._submit_cited_frames(subject)
                yield from record_alert(self.network, self.incidents, subject)
            elif isinstance(subject, Observation) and subject.alert:
                self._submit_cited_frames(subject.alert)
                yield from record_alert(self.network, self.incidents, subject.alert, detection)
            elif isinstance(subject, Observation):
                yield from record_anomaly(self.incidents, subject, detection)
            else:
                for callback in self.on_claim:
                    callback(subject)
                if detection.score >= SUSPICIOUS_SHARE * detection.threshold and not subject.ours:
                    self.incidents.diversions.watch_suspect(
                        subject.segment, subject.sender, subject.at, is_confirmed=False
                    )
                yield from self._correlator.process_claim(subject, detection)

    def _submit_cited_frames(self, alert: Alert) -> None:
        if not self.decoder.wants_excerpts:
            return
        if excerpts := self.decoder.header_history.find_frames(alert.cited_frames, alert.at.frame):
            self.on_excerpts(excerpts)

    def build_stages(self, config: Config, detectors: Sequence[Detector]) -> list[Stage]:
        """Build the stages of `config` without activating them. Running plugins with unchanged options are reused."""
        stages: list[Stage] = [
            InspectionStage(inspector, self._get_or_create_plugin(inspector), self.faults)
            for inspector in config.inspectors.values()
        ]
        for extractor in config.select_extractors(detector.extractor for detector in detectors):
            plugin = self._get_or_create_plugin(extractor)
            its_detectors = [detector for detector in detectors if detector.extractor == extractor.name]
            stages.append(DetectionStage(extractor, plugin, self.faults, its_detectors, self.scoring_stats))
        return stages

    def configure(self, config: Config, stages: list[Stage]) -> None:
        """Activate `config` and the result of `build_stages`. An inspector with new options keeps its learned state."""
        self.network.inventory = config.inventory
        self.network.trust_after = config.trust_after
        self.network.policy = config.policy
        self.incidents.sensor = config.sensor
        self.incidents.idle_timeout = config.idle_timeout
        self.incidents.policy = config.policy
        self.incidents.diversions.idle_timeout = config.idle_timeout
        new_names = {stage.config.name for stage in stages if not self._find_stage(stage.config)}
        states = {name: state for name, state in self.export_state().items() if name in new_names}
        self.stages = stages
        self.restore_state(states)

    def export_state(self) -> dict[str, bytes]:
        """Return what each inspector has learned, as JSON, by instance name."""
        states = {}
        for stage in self.stages:
            with self.faults.guard(f"inspector {stage.config.name}"):
                if isinstance(stage, InspectionStage) and (state := stage.plugin.export_state()) is not None:
                    states[stage.config.name] = msgspec.json.encode(state)
        return states

    def restore_state(self, states: Mapping[str, bytes]) -> None:
        """Load the result of `export_state`. The states of inspectors that are not configured are ignored."""
        for stage in self.stages:
            if isinstance(stage, InspectionStage) and stage.config.name in states:
                with self.faults.guard(f"inspector {stage.config.name}"):
                    stage.plugin.restore_state(msgspec.json.decode(states[stage.config.name]))

    def _find_stage(self, config: PluginConfig) -> Stage | None:
        return next((stage for stage in self.stages if stage.config == config), None)

    def _get_or_create_plugin(self, config: PluginConfig) -> Any:
        if stage := self._find_stage(config):
            return stage.plugin
        plugin = config.start()
        plugin.network = BindingTableView(self.network, self.incidents, self._is_live)
        return plugin
