"""Suggests the narrowest `suppress` rule that covers an incident."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta

import yaml

from arpwarden.events import Event
from arpwarden.incident_kinds import CHANGED, CONFLICT, SENSOR, SPOOF

SUPPRESSION_DAYS = 30
MAX_REASON_LENGTH = 200  # as in the configuration


def format_exception(history: Sequence[Event], note: str | None, today: date) -> str:
    """Return YAML for the configuration, with comments. `history` has the incident's events, oldest first."""
    events = [event for event in history if event.event != "action"] or history
    latest = events[-1]
    if latest.kind == SENSOR.name:
        return "# A sensor incident cannot be suppressed. Remove its cause, or change the `health` settings.\n"
    reason = f"False alarm {latest.incident}: {note}" if note else f"False alarm {latest.incident}"
    rule = _build_scope(events) | {"until": today + timedelta(SUPPRESSION_DAYS), "reason": reason[:MAX_REASON_LENGTH]}
    comments = ["The narrowest exception that covers this incident. Add it to the configuration, then reload."]
    if "mac" not in rule and "ip" not in rule:
        comments.append("Warning: the incident has no constant MAC or IP, so this rule applies to every host.")
    if latest.kind in (SPOOF.name, CONFLICT.name, CHANGED.name):
        comments.append("For a replaced device use `arpwarden accept`, and for a failover pair a `shared` rule.")
    return "".join(f"# {comment}\n" for comment in comments) + yaml.safe_dump({"suppress": [rule]}, sort_keys=False)


def _build_scope(events: Sequence[Event]) -> dict[str, object]:
    """A value that changed during the incident is left out, since the rule must match each of its events."""
    scope: dict[str, object] = {
        "kinds": list(dict.fromkeys(event.kind for event in events)),
        "mac": _get_constant(event.suspect_mac for event in events),
        "ip": _get_constant(event.ip or event.suspect_ip or next(iter(event.hosts), None) for event in events),
        "interface": events[-1].interface,
        "vlan": events[-1].vlan or 0,
    }
    return {key: value for key, value in scope.items() if value is not None}


def _get_constant(values: Iterable[str | None]) -> str | None:
    distinct_values = set(values)
    return distinct_values.pop() if len(distinct_values) == 1 else None
