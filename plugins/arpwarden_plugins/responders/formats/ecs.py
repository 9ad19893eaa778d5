"""Events in the Elastic Common Schema."""

from ipaddress import ip_address
from typing import Any

from arpwarden import Event
from arpwarden_plugins.responders.formats import mitre
from arpwarden_plugins.responders.formats.common import VERSION, get_rule, get_source, is_alert

ECS_VERSION = "8.11.0"
SEVERITIES = {"info": 1, "low": 21, "medium": 47, "high": 73, "critical": 99}  # on Elastic Security's scale


def build_ecs_record(event: Event) -> dict[str, Any]:
    rule = get_rule(event)
    source = get_source(event)
    addresses = dict.fromkeys((event.ip, event.suspect_ip, *event.victims, *event.hosts))
    subject = event.action or event.ip or event.suspect_mac or " and ".join(event.hosts) or event.name
    return {
        "@timestamp": event.time,
        "ecs": {"version": ECS_VERSION},
        "message": ": ".join(filter(None, (rule.title, subject))),
        "tags": ["test"] if event.test else None,
        "event": {
            "kind": "alert" if is_alert(event) else "event",
            "category": ["host"] if event.kind == "sensor" else ["intrusion_detection", "network"],
            "type": ["info"],
            "action": f"{event.kind}-{event.event}",
            "module": "arpwarden",
            "dataset": "arpwarden.events",
            "severity": SEVERITIES[event.severity],
        },
        "rule": {"id": str(rule.id), "name": rule.title},
        "observer": {
            "name": event.sensor,
            "type": "ids",
            "product": "arpwarden",
            "version": VERSION,
            "ingress": {"interface": {"name": event.interface}},
        },
        "network": {"vlan": {"id": str(event.vlan or "")}},
        "source": {"ip": source.ip, "mac": _format_mac(source.mac)},
        "destination": {"ip": event.ip, "mac": _format_mac(event.owner_mac)},
        "related": {"ip": [address for address in addresses if address and _is_ip_address(address)]},
        "threat": _build_threat(event.technique) if event.technique else None,
    }


def _build_threat(technique_id: str) -> dict[str, Any]:
    technique = mitre.get_technique(technique_id)
    parent = mitre.get_technique(mitre.get_parent_id(technique_id))
    subtechnique = _list_ids_and_names(technique) if technique != parent else None
    return {
        "framework": "MITRE ATT&CK",
        "tactic": _list_ids_and_names(*technique.tactics),
        "technique": _list_ids_and_names(parent) | {"subtechnique": subtechnique},
    }


def _list_ids_and_names(*entries: mitre.Tactic | mitre.Technique) -> dict[str, Any]:
    return {"id": [entry.id for entry in entries], "name": [entry.name for entry in entries if entry.name]}


def _format_mac(mac: str | None) -> str | None:
    return mac and mac.upper().replace(":", "-")


def _is_ip_address(text: str) -> bool:
    """The hosts of a table can be any text, and Elasticsearch rejects a whole document for one invalid address."""
    try:
        ip_address(text)
    except ValueError:
        return False
    return True
