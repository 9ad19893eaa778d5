"""The phrases that the text and HTML reports share."""

from collections.abc import Iterable
from datetime import timedelta

from arpwarden.addresses import is_ipv6, parse_host
from arpwarden.events import Conversation, Event, Summary, parse_time
from arpwarden.incident_kinds import SPOOF, get_kind
from arpwarden.packets import SECOND
from arpwarden.text import format_count

PROTECTED_SUSPECT_WARNING = "This MAC belongs to a router, a critical device or several hosts"


def format_title(kind_name: str, events: Iterable[Event] = ()) -> str:
    """Return the title of a kind. That of `spoof` names the protocols that were forged in `events`."""
    if kind_name == SPOOF.name:
        protocols = {"NDP" if is_ipv6(parse_host(event.ip)) else "ARP" for event in events if event.ip}
        if protocols:
            return f"{' and '.join(sorted(protocols))} spoofing"
    return get_kind(kind_name).title


def format_segment(event: Event) -> str:
    """Return the segment of `event`. An interface with no name has a number, which would be unclear on its own."""
    return f"interface {event.segment}" if (event.interface or "").isdecimal() else event.segment


def format_timestamp(time: str) -> str:
    """Shorten an RFC 3339 time to whole seconds."""
    return time[:19].replace("T", " ")


def format_span(event: Event) -> str | None:
    """Return the incident's start, end and duration, or None if it is a single finding."""
    if not event.start_time or not event.end_time or event.start_time == event.end_time:
        return None
    duration = format_duration((parse_time(event.end_time) - parse_time(event.start_time)) / SECOND)
    return f"{format_timestamp(event.start_time)} to {format_timestamp(event.end_time)} UTC ({duration})"


def format_service(conversation: Conversation) -> str:
    port = conversation.protocol.upper() + (f" {conversation.server_port}" if conversation.server_port else "")
    if conversation.service is None:
        return port
    return f"{conversation.service} ({port}, usually {'unencrypted' if conversation.unencrypted else 'encrypted'})"


def format_conversation(conversation: Conversation) -> str:
    size = f"{format_count(conversation.packets, 'packet')}, {format_count(conversation.bytes, 'byte')}"
    return f"{conversation.client_ip} to {conversation.server_ip}, {format_service(conversation)}: {size}"


def get_diversion_note(event: Event) -> str | None:
    """Return the limits of `event.diverted`, or None if its kind has none."""
    if not event.suspect_mac or not get_kind(event.kind).is_man_in_the_middle:
        return None
    if not event.diverted:
        return "No diverted traffic was seen. Traffic that does not pass the sensor may still have been intercepted."
    return "The sensor saw only part of the diverted traffic." if event.diverted_partial else None


def is_flagged_by_model(event: Event) -> bool:
    return event.score is not None and event.threshold is not None and event.score >= event.threshold


def is_table(summary: Summary) -> bool:
    """Return whether the input was a table of feature rows rather than a capture."""
    return summary.rows > 0 and not summary.packets


def list_input_problems(summary: Summary) -> list[str]:
    """Return a line for each cause of frames that were not decoded, and for each type of repair to a table."""
    frame_counts = {"Malformed": summary.malformed, "Unsupported": summary.not_understood}
    lines = [
        f"{title}: {cause} ({format_count(count, 'frame')})"
        for title, counts in frame_counts.items()
        for cause, count in counts.items()
    ]
    return lines + [f"Repaired: {repair} ({count:,})" for repair, count in summary.repairs.items()]


def format_duration(seconds: float) -> str:
    duration = timedelta(seconds=round(seconds))
    minutes, whole_seconds = divmod(duration.seconds, 60)
    counts = {"d": duration.days, "h": minutes // 60, "min": minutes % 60, "s": whole_seconds}
    return " ".join([f"{count} {unit}" for unit, count in counts.items() if count][:2]) or "under a second"
