"""Values that all SIEM formats derive from an event in the same way."""

import re
from importlib.metadata import version
from typing import Any, NamedTuple

from arpwarden import Event, get_kind

VERSION = version("arpwarden")
TEST_RULE_OFFSET = 100  # added to the rule id of a test event, so that rules for real incidents do not match it


class Rule(NamedTuple):
    id: int  # in Suricata's range for local rules; sites match on it, so it never changes
    title: str


class Source(NamedTuple):
    ip: str | None
    mac: str | None


HEARTBEAT_RULE = Rule(1_557_000, "Sensor heartbeat")
SENSOR_ACTION_RULE = Rule(1_557_010, "Sensor action")


def get_rule(event: Event) -> Rule:
    if event.event == "heartbeat":
        return HEARTBEAT_RULE
    if event.kind == "sensor" and event.event == "action":
        rule_id, title = SENSOR_ACTION_RULE
    else:
        kind = get_kind(event.kind)
        rule_id = kind.rule_id
        title = kind.title
    if is_ipv6_text(event.ip or event.suspect_ip):
        title = re.sub(r"^ARP\b", "Neighbour discovery", title)
    if event.test:
        return Rule(rule_id + TEST_RULE_OFFSET, f"Test: {title}")
    return Rule(rule_id, title)


def get_source(event: Event) -> Source:
    """Return the suspect, without the disputed address and the owner's MAC: SIEM automation blocks the source."""
    return Source(
        ip=event.suspect_ip if event.suspect_ip != event.ip else None,
        mac=event.suspect_mac if event.suspect_mac != event.owner_mac else None,
    )


def is_alert(event: Event) -> bool:
    """A `close`, `action` or `heartbeat` must not be counted as another attack."""
    return event.event in ("open", "update")


def is_ipv6_text(address: str | None) -> bool:
    return ":" in (address or "")


def drop_empty_fields(record: dict[str, Any]) -> dict[str, Any]:
    """Recursively remove None, empty strings and empty collections. Zero and False are kept."""
    pruned = {key: drop_empty_fields(value) if isinstance(value, dict) else value for key, value in record.items()}
    return {key: value for key, value in pruned.items() if value not in (None, "", (), [], {})}
