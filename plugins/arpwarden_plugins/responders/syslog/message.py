"""Builds syslog messages. An oversized event is shortened field by field, so that the body stays parseable."""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from arpwarden import SECOND, Event, parse_time
from arpwarden_plugins.responders.formats import format_event
from arpwarden_plugins.responders.syslog.options import SyslogOptions

FACILITIES = {"user": 1, "daemon": 3, "auth": 4, "authpriv": 10} | {f"local{n}": 16 + n for n in range(8)}
SEVERITIES = {"critical": 2, "high": 3, "medium": 4, "low": 5, "info": 6}
FREE_TEXT_FIELDS = (
    "sensor",
    "interface",
    "tunnel",
    "segment",
    "name",
    "suspect_device",
    "owner_device",
    "model",
    "why",
    "actor",
    "action",
    "switch",
    "switch_port",
)
MAX_IP_LENGTH = 39
MAX_MSGID_LENGTH = 32  # RFC 5424
CONVERSATION_LIMITS = (16, 8, 4, 2, 1, 0)


class SizeLimit(NamedTuple):
    victim_count: int
    reason_count: int
    text_length: int


SIZE_LIMITS = (
    SizeLimit(64, 16, 1000),
    SizeLimit(16, 8, 250),
    SizeLimit(4, 4, 250),
    SizeLimit(4, 3, 160),
    SizeLimit(4, 2, 160),
    SizeLimit(2, 1, 160),
    SizeLimit(1, 1, 64),
    SizeLimit(0, 0, 24),
)


def build_message(event: Event, options: SyslogOptions, default_sensor: str) -> bytes:
    header = _build_header(event, options, event.sensor or default_sensor)
    for candidate in _shorten_stepwise(event):
        message = (header + format_event(candidate, options.body, truncated=candidate is not event)).encode()
        if len(message) <= options.destination.max_bytes:
            break
    return message


def _build_header(event: Event, options: SyslogOptions, sensor: str) -> str:
    priority = FACILITIES[options.facility] * 8 + SEVERITIES[event.severity]
    # rsyslog parses a host name that does not end in a letter or digit as the program name.
    host = re.sub(r"[^A-Za-z0-9._-]", "_", sensor)[:255].strip("._-") or "unknown"
    if options.destination.format == "rfc5424":
        message_id = re.sub(r"[^!-~]", "_", event.kind)[:MAX_MSGID_LENGTH]
        return f"<{priority}>1 {event.time} {host} arpwarden - {message_id} - "
    # ctime matches RFC 3164 in every locale: local time, English month names, a space-padded day.
    timestamp = time.ctime(parse_time(event.time) // SECOND)[4:19]
    if options.destination.transport == "local":  # the daemon adds the host name, and would parse ours as the program
        return f"<{priority}>{timestamp} arpwarden: "
    return f"<{priority}>{timestamp} {host} arpwarden: "


def _shorten_stepwise(event: Event) -> Iterator[Event]:
    """Yield `event`, then successively shorter copies. Supplementary fields go before any victim or reason."""
    yield event
    yield replace(event)  # a copy is formatted without its empty fields
    event = replace(event, cited_frames=())  # `reasons` have the same numbers
    for count in CONVERSATION_LIMITS:
        if len(event.diverted) > count:
            event = replace(event, diverted=event.diverted[:count], diverted_partial=True)
        yield event
    event = replace(event, start_time=None, end_time=None)
    yield event
    event = replace(event, suspect_device=None, owner_device=None)
    yield event
    texts = {name: text for name in FREE_TEXT_FIELDS if (text := getattr(event, name))}
    for limit in SIZE_LIMITS:
        yield replace(
            event,
            victims=event.victims[: limit.victim_count],
            hosts=tuple(host[: max(limit.text_length, MAX_IP_LENGTH)] for host in event.hosts),
            reasons=tuple(reason[: limit.text_length] for reason in event.reasons[: limit.reason_count]),
            **{name: text[: limit.text_length] for name, text in texts.items()},
        )
    yield replace(event, victims=(), hosts=(), reasons=(), **dict.fromkeys(texts, ""))
