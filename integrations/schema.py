"""Generates the JSON Schema of events from their structs. `make schema` runs it."""

import json
from pathlib import Path
from typing import Any

import msgspec

from arpwarden.events import SCHEMA, Event, Summary, Total

SCHEMA_PATH = Path(__file__).with_name("events.schema.json")
MAC = {"pattern": "^([0-9a-f]{2}:){5}[0-9a-f]{2}$"}
IP = {"pattern": r"^(([0-9]{1,3}\.){3}[0-9]{1,3}|[0-9a-f]*:[0-9a-f:.]+)$"}
TIME = {"format": "date-time", "pattern": r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{6}Z$"}
ID = {"pattern": "^[0-9a-f]{16}$"}
FRACTION = {"minimum": 0, "maximum": 1}
COUNT = {"minimum": 0}
CONSTRAINTS_BY_FIELD: dict[str, dict[str, Any]] = {
    "schema": {"const": SCHEMA},
    **dict.fromkeys(("time", "start_time", "end_time", "first_time", "last_time"), TIME),
    **dict.fromkeys(("incident", "attack_id"), ID),
    "kind": {"pattern": "^[a-z][a-z0-9_-]{0,63}$", "description": "An open set: plugins and later releases add kinds."},
    "technique": {"pattern": r"^T[0-9]{4}(\.[0-9]{3})?$"},
    "vlan": {"minimum": 0, "maximum": 4095},
    "victims": {"items": {"type": "string"} | IP},
    **dict.fromkeys(("ip", "suspect_ip", "client_ip", "server_ip"), IP),
    **dict.fromkeys(("suspect_mac", "owner_mac", "ethernet_src"), MAC),
    **dict.fromkeys(("score", "threshold"), FRACTION),
    **dict.fromkeys(("frame", "packets", "arp_packets", "seconds"), COUNT),
}


def generate_schema() -> str:
    references, definitions = msgspec.json.schema_components([Event, Summary, Total])
    for definition in definitions.values():
        if "event" in definition["properties"]:
            definition["required"] = ["event", "schema", *definition["required"]]
        for name, field in definition["properties"].items():
            field.pop("default", None)
            field |= CONSTRAINTS_BY_FIELD.get(name, {})
    definitions["Event"]["properties"]["truncated"] = {
        "const": True,
        "description": "The event was shortened to fit a syslog message, and its empty fields were omitted.",
    }
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"arpwarden events, version {SCHEMA}",
        "description": "One line of output. Fields and kinds may be added within a version. See docs/events.md.",
        "oneOf": list(references),
        "$defs": definitions,
    }
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    SCHEMA_PATH.write_text(generate_schema())
