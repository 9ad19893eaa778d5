"""Serialises an event as one line in each SIEM format. docs/events.md lists the fields."""

import json
from typing import Any, Literal

import msgspec

from arpwarden import Event
from arpwarden_plugins.responders.formats.cef import format_cef
from arpwarden_plugins.responders.formats.common import drop_empty_fields
from arpwarden_plugins.responders.formats.ecs import build_ecs_record
from arpwarden_plugins.responders.formats.eve import build_eve_record

Format = Literal["json", "eve", "ecs", "cef"]


def format_event(event: Event, output_format: Format, *, truncated: bool = False) -> str:
    """`truncated` marks an event that the caller has shortened, and omits its empty fields."""
    if output_format == "cef":
        return format_cef(event, truncated=truncated)
    record: dict[str, Any] = msgspec.to_builtins(event)
    if truncated:
        record["truncated"] = True
    if output_format == "eve":
        record = build_eve_record(event) | {"arpwarden": record}
    elif output_format == "ecs":
        record = build_ecs_record(event) | {"arpwarden": record}
    if truncated or output_format != "json":
        record = drop_empty_fields(record)
    # ASCII output needs no byte order mark, and has no character that a receiver could take for a line break.
    return json.dumps(record, separators=(",", ":"))
