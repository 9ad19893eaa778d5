"""Carries open incidents across an announced restart, so that they keep their ids and their actions."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import msgspec

from arpwarden.engine.incident_tracker import Incident, IncidentTracker
from arpwarden.events import Event, get_current_time
from arpwarden.findings import Moment
from arpwarden.incident_state import IncidentState
from arpwarden.packets import SECOND

STATE_NAME = "open incidents"  # in the state store; no plugin instance has a space in its name
MAX_DOWNTIME = 300 * SECOND


class SuspendedIncident(msgspec.Struct):
    key: Any
    state: IncidentState
    reported_state: IncidentState
    last_reported_event: Event


class Handover(msgspec.Struct):
    time: int  # microseconds since the Unix epoch
    incidents: list[SuspendedIncident]


def suspend_incidents(tracker: IncidentTracker) -> bytes:
    """Remove the reported incidents whose keys survive encoding from `tracker`, with no event, and encode them."""
    suspended = []
    for incident in list(tracker.open.values()):
        reported_state = incident.reported_state
        event = incident.last_reported_event
        if reported_state and event and event.kind != "sensor" and _is_encodable(incident.key):
            suspended.append(SuspendedIncident(incident.key, incident.complete_state(), reported_state, event))
            del tracker.open[incident.key]
    return msgspec.json.encode(Handover(get_current_time(), suspended))


def resume_incidents(tracker: IncidentTracker, content: bytes, clock: int) -> list[Event]:
    """Reopen the result of `suspend_incidents`, unless it is old or invalid. Return the last event of each incident."""
    try:
        handover = msgspec.json.decode(content, type=Handover)
    except (ValueError, RecursionError):
        return []
    now = get_current_time()
    if abs(now - handover.time) > MAX_DOWNTIME:
        return []
    for item in handover.incidents:
        event = item.last_reported_event
        at = Moment(item.state.frame, now, clock)
        incident = Incident(_convert_to_key(item.key), event.incident, item.state, at, clock)
        incident.reported_state = item.reported_state
        incident.last_reported_event = event
        tracker.resume_incident(incident)
    return [item.last_reported_event for item in handover.incidents]


def _is_encodable(key: Hashable) -> bool:
    with suppress(TypeError):
        return key == _convert_to_key(msgspec.json.decode(msgspec.json.encode(key)))
    return False


def _convert_to_key(value: Any) -> Hashable:
    """JSON has turned tuples into lists. A named tuple equals the plain tuple of its fields."""
    return tuple(map(_convert_to_key, value)) if isinstance(value, list) else value
