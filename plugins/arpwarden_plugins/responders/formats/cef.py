"""Events in ArcSight's Common Event Format."""

from collections.abc import Mapping

from arpwarden import Event, parse_time
from arpwarden_plugins.responders.formats.common import VERSION, get_rule, get_source, is_ipv6_text

SEVERITIES = {"info": 1, "low": 3, "medium": 5, "high": 8, "critical": 10}
MAX_LENGTHS = {"externalId": 40, "act": 63, "dvchost": 100, "deviceInboundInterface": 128}
DEFAULT_MAX_LENGTH = 1023
HEADER_ESCAPES = {"\\": "\\\\", "|": "\\|"}
VALUE_ESCAPES = {"\\": "\\\\", "=": "\\=", "\n": "\\n", "\r": "\\r"}


def format_cef(event: Event, *, truncated: bool = False) -> str:
    class_id = f"{event.kind}:{event.event}"
    if event.test:  # so that rules for real incidents do not match it
        class_id = f"test:{class_id}"
    severity = str(SEVERITIES[event.severity])
    header = ("CEF:0", "arpwarden", "arpwarden", VERSION, class_id, get_rule(event).title, severity)
    extension = " ".join(
        f"{key}={_escape_text(str(value)[: MAX_LENGTHS.get(key, DEFAULT_MAX_LENGTH)], VALUE_ESCAPES)}"
        for key, value in _build_extension(event, truncated).items()
    )
    return "|".join([*(_escape_text(field, HEADER_ESCAPES) for field in header), extension])


def _build_extension(event: Event, truncated: bool) -> dict[str, object]:
    source = get_source(event)
    victims = ("broadcast", *event.victims) if event.broadcast else event.victims
    standard_fields = {
        "rt": parse_time(event.time) // 1000,
        "dvchost": event.sensor,
        "externalId": event.incident,
        "deviceInboundInterface": event.interface,
        "cat": event.technique,
        "src": None if is_ipv6_text(source.ip) else source.ip,
        "smac": source.mac,
        "dst": None if is_ipv6_text(event.ip) else event.ip,
        "dmac": event.owner_mac,
        "act": event.action,
        "arpwardenAttackId": event.attack_id,
        "arpwardenSwitch": event.switch,
        "arpwardenSwitchPort": event.switch_port,
        "reason": event.why,
        "msg": "; ".join(filter(None, (event.action, *event.reasons))),
    }
    labelled_fields = {
        "c6a2": ("Source IPv6 Address", source.ip if is_ipv6_text(source.ip) else None),
        "c6a3": ("Destination IPv6 Address", event.ip if is_ipv6_text(event.ip) else None),
        "cs1": ("segment", event.segment),
        "cs2": ("name", event.name),
        "cs3": ("hosts" if event.hosts else "victims", ",".join(event.hosts or victims)),
        "cs4": ("attribution", event.suspect_mac and event.attribution),
        "cs5": ("suspect_protected", event.suspect_mac and str(event.suspect_protected).lower()),
        "cs6": ("model", event.model),
        "cn1": ("vlan", event.vlan),
        "cn2": ("frame", event.frame),
        "cn3": ("truncated", 1 if truncated else None),
        "cfp1": ("score", event.score),
        "flexString1": ("owner_trust", event.owner_trust),
        "flexString2": ("actor", event.actor),
    }
    fields: dict[str, object] = {key: value for key, value in standard_fields.items() if value not in (None, "")}
    for key, (label, value) in labelled_fields.items():
        if value not in (None, ""):
            fields |= {f"{key}Label": label, key: value}
    return fields


def _escape_text(text: str, escapes: Mapping[str, str]) -> str:
    """CEF has no escape for most control characters, so they are written as in Python, with a doubled backslash."""
    return "".join(escapes.get(char) or (char if char.isprintable() else "\\" + ascii(char)[1:-1]) for char in text)
