"""Events as Suricata EVE records."""

from typing import Any

from arpwarden import Event, get_kind
from arpwarden_plugins.responders.formats import mitre
from arpwarden_plugins.responders.formats.common import get_rule, get_source, is_alert, is_ipv6_text

SEVERITIES = {"critical": 1, "high": 1, "medium": 2, "low": 3, "info": 3}

# Categories of Suricata's classification.config.
ATTACK = "Misc Attack"
SCAN = "Detection of a Network Scan"
DENIAL_OF_SERVICE = "Attempted Denial of Service"
SUSPICIOUS = "Potentially Bad Traffic"
OTHER = "Misc activity"
CATEGORIES_BY_TACTIC = {mitre.DISCOVERY: SCAN, mitre.IMPACT: DENIAL_OF_SERVICE}
# These kinds have no technique to derive a category from. Those that have an `ip` got it from ARP or NDP.
CATEGORIES_BY_KIND = {
    "scan": SCAN,
    "flood": DENIAL_OF_SERVICE,
    **dict.fromkeys(("conflict", "new_router", "anomaly"), SUSPICIOUS),
    **dict.fromkeys(("changed", "new_device", "sensor"), OTHER),
}


def build_eve_record(event: Event) -> dict[str, Any]:
    source = get_source(event)
    return {
        "timestamp": event.time.replace("Z", "+0000"),
        "event_type": "alert" if is_alert(event) else "arpwarden",
        "host": event.sensor,
        "in_iface": event.interface,
        "vlan": [event.vlan] if event.vlan else None,
        "pcap_cnt": event.frame or None,
        "src_ip": source.ip,
        "dest_ip": event.ip,
        "proto": _get_protocol(event),
        "ether": {"src_mac": source.mac, "dest_mac": event.owner_mac},
        "alert": _build_alert(event) if is_alert(event) else None,
    }


def _get_protocol(event: Event) -> str | None:
    is_address_resolution = event.kind in CATEGORIES_BY_KIND or get_kind(event.kind).display_filter == "arp"
    if not event.ip or not is_address_resolution:
        return None
    return "IPv6-ICMP" if is_ipv6_text(event.ip) else "ARP"


def _build_alert(event: Event) -> dict[str, Any]:
    rule = get_rule(event)
    technique = mitre.get_technique(event.technique) if event.technique else None
    return {
        "action": "allowed",
        "gid": 1,
        "signature_id": rule.id,
        "rev": 1,
        "signature": f"ARPWARDEN {rule.title}",
        "category": CATEGORIES_BY_KIND.get(event.kind) or _derive_category(event, technique),
        "severity": SEVERITIES[event.severity],
        "metadata": _build_metadata(technique) if technique else None,
    }


def _derive_category(event: Event, technique: mitre.Technique | None) -> str:
    if technique is None:
        return OTHER if get_kind(event.kind).default_severity in ("info", "low") else SUSPICIOUS
    return CATEGORIES_BY_TACTIC.get(technique.tactics[0], ATTACK) if technique.tactics else ATTACK


def _build_metadata(technique: mitre.Technique) -> dict[str, list[str]]:
    return {
        "mitre_tactic_id": [tactic.id for tactic in technique.tactics],
        "mitre_tactic_name": [tactic.name.replace(" ", "_") for tactic in technique.tactics],
        "mitre_technique_id": [technique.id],
        "mitre_technique_name": [technique.name.replace(" ", "_")] if technique.name else [],
    }
