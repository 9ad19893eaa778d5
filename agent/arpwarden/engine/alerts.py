"""Turns alerts into incidents."""

from collections.abc import Iterator

from msgspec.structs import replace

from arpwarden.bindings.attribution import is_protected, verify_suspect_ip
from arpwarden.bindings.table import BindingTable, StaticBinding
from arpwarden.engine.incident_tracker import IncidentTracker
from arpwarden.engine.scoring import DetectionScore
from arpwarden.events import Event
from arpwarden.findings import Alert
from arpwarden.incident_kinds import SEVERITIES
from arpwarden.incident_state import IncidentState
from arpwarden.packets import SECOND

MAX_OPEN_DURATION = 365 * 86_400 * SECOND


def record_alert(
    table: BindingTable, incidents: IncidentTracker, alert: Alert, detection: DetectionScore | None = None
) -> Iterator[Event]:
    """`detection` is the score of the feature row that raised `alert`, if one did."""
    key = alert.kind.name, alert.segment, alert.key
    if alert.close_reason:
        yield from incidents.close(key, alert.close_reason, alert.at.time)
        return
    severity = alert.severity or alert.kind.default_severity
    if incident := incidents.open.get(key):
        severity = max(severity, incident.state.severity, key=SEVERITIES.index)
    target = StaticBinding() if alert.ip is None else table.get_static_binding((alert.segment, alert.ip))
    state = IncidentState(
        kind=alert.kind.name,
        severity=severity,
        time=alert.at.time,
        frame=alert.at.frame,
        segment=alert.segment,
        ip=alert.ip,
        name=target.name,
        suspect_mac=alert.suspect_mac,
        suspect_ip=verify_suspect_ip(table, incidents, alert.segment, alert.suspect_ip, alert.suspect_mac),
        owner_mac=alert.owner_mac,
        victims=tuple(sorted(alert.victims)),
        corroborated=alert.corroborated,
        suspect_protected=is_protected(table, alert.suspect_mac),
        reasons=tuple(alert.reasons),
        cited_frames=tuple(sorted(set(alert.cited_frames))),
    )
    if detection:
        state = replace(state, **detection._asdict())
    active = alert.at.clock + (MAX_OPEN_DURATION if alert.stays_open else 0)
    yield from incidents.upsert_incident(key, state, alert.at, active)
