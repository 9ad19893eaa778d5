"""Builds the summary of a replay."""

from collections.abc import Sequence

from arpwarden.bindings.table import NO_MAC, BindingTable
from arpwarden.decode.clock import Clock
from arpwarden.engine.pipeline import Pipeline
from arpwarden.engine.stage import CLAIMS
from arpwarden.errors import escape_control_characters
from arpwarden.events import Summary, format_time
from arpwarden.incident_kinds import ANOMALY, CHANGED, CONFLICT, NEW_DEVICE, SPOOF, IncidentKind, list_kinds
from arpwarden.packets import SECOND
from arpwarden.plugin.base import Detector


def build_summary(
    pipeline: Pipeline, detectors: Sequence[Detector], files: Sequence[str], warnings: Sequence[str]
) -> Summary:
    decoder = pipeline.decoder
    decoder.raise_if_unreadable(", ".join(files))
    checked_kinds = _list_checked_kinds(pipeline, detectors)
    return Summary(
        sensor=pipeline.incidents.sensor,
        captures=tuple(map(escape_control_characters, files)),
        time=None if decoder.clock.last_time is None else format_time(decoder.clock.last_time),
        seconds=_get_duration(decoder.clock) / SECOND,
        packets=decoder.packets,
        arp_packets=decoder.arp_packets,
        devices=_count_devices(pipeline.network),
        judged=SPOOF.name in checked_kinds,
        checked=checked_kinds,
        malformed=dict(sorted(decoder.malformed.items())),
        not_understood=dict(sorted(decoder.not_understood.items())),
        warnings=tuple(map(escape_control_characters, warnings)),
        incidents={kind.name: pipeline.incidents.counts[kind.name] for kind in list_kinds()},
        suppressed=pipeline.incidents.counts["suppressed"],
        rows=pipeline.scoring_stats.rows,
        repairs=dict(sorted(pipeline.scoring_stats.repairs.items())),
        threshold=detectors[0].threshold,
        model=detectors[0].model,
    )


def _get_duration(clock: Clock) -> int:
    """`clock.now` shortens gaps of more than a day, and the timestamps understate a capture whose clock was reset."""
    return max(clock.now, (clock.last_time or 0) - (clock.first_time or 0))


def _count_devices(table: BindingTable) -> int:
    macs = {mac for _, mac in table.devices} | {binding.mac for binding in table.bindings.values()}
    return len(macs - {NO_MAC})


def _list_checked_kinds(pipeline: Pipeline, detectors: Sequence[Detector]) -> tuple[str, ...]:
    """Return the names of the kinds that could have been raised on this input, in the registry's order."""
    kinds: set[IncidentKind] = set()
    if pipeline.decoder.packets:
        kinds.update(kind for stage in pipeline.stages for kind in stage.plugin.kinds)
    if pipeline.decoder.readable_arp and any(stage.config.plugin == CLAIMS for stage in pipeline.stages):
        kinds.update((CONFLICT, CHANGED, NEW_DEVICE))
        if any(detector.extractor == CLAIMS for detector in detectors):
            kinds.add(SPOOF)
    if pipeline.scoring_stats.rows:
        kinds.add(ANOMALY)
    return tuple(kind.name for kind in list_kinds() if kind in kinds)
