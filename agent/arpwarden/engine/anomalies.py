"""Turns flagged feature rows into `anomaly` incidents, one for each pair of hosts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from arpwarden.engine.incident_tracker import IncidentTracker
from arpwarden.engine.scoring import DetectionScore, DetectorOutput, select_scores
from arpwarden.events import Event
from arpwarden.findings import Observation
from arpwarden.incident_kinds import ANOMALY
from arpwarden.incident_state import IncidentState
from arpwarden.packets import Segment


@dataclass(unsafe_hash=True, slots=True)
class HostPair:
    """The key of an anomaly incident. It holds `row_count`, so that the count is released with the incident."""

    segment: Segment
    hosts: frozenset[int]
    row_count: int = field(default=0, compare=False)


def find_outliers(
    outputs: Sequence[DetectorOutput], describe_row: Callable[[int], Observation]
) -> Iterator[tuple[Observation, DetectionScore]]:
    """Yield the rows that any detector flags."""
    for row, detection in select_scores(outputs, flagged_only=True):
        # The last digits of a neural network's score depend on the batch size.
        yield describe_row(row), detection._replace(score=round(detection.score, 3))


def record_anomaly(incidents: IncidentTracker, observation: Observation, detection: DetectionScore) -> Iterator[Event]:
    """The incident has no suspect: a flow model cannot tell which host is the attacker."""
    at = observation.at
    pair = HostPair(observation.segment, frozenset(observation.hosts))
    if incident := incidents.open.get(pair):
        assert isinstance(incident.key, HostPair)
        pair = incident.key
        state = incident.state
    else:
        state = IncidentState(
            kind=ANOMALY.name,
            severity=ANOMALY.default_severity,
            time=at.time,
            segment=observation.segment,
            hosts=observation.hosts,
        )
    pair.row_count += 1
    if state.score is None or detection.score > state.score:
        state = replace(state, reasons=(observation.reason,), **detection._asdict())
    reasons = state.reasons[:1]
    if pair.row_count > 1:
        reasons += (f"That is the highest of {pair.row_count:,} scores that reached the threshold.",)
    yield from incidents.upsert_incident(
        pair, replace(state, time=at.time, frame=at.frame, reasons=reasons), at, at.clock
    )
