"""`arpwarden incidents`"""

import logging
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from arpwarden.cli.arguments import (
    add_agent_options,
    add_html_option,
    get_state_directory,
    parse_positive_int,
    validate_html_option,
)
from arpwarden.cli.output import print_columns, print_json, print_lines, print_table
from arpwarden.errors import InputError
from arpwarden.events import Event, format_time, get_current_time
from arpwarden.incident_kinds import CORE_KINDS, SEVERITIES, get_kind, register_kinds
from arpwarden.packets import SECOND

if TYPE_CHECKING:
    from arpwarden.reporting.incident_record import IncidentRecord

DESCRIPTION = "list the latest incidents, or show one"
EXAMPLE = "--open --min-severity high"

DEFAULT_LIMIT = 100
SECONDS_BY_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
LIST_COLUMNS = (
    *("incident", "time", "event", "kind", "severity", "segment"),
    *("ip", "suspect_mac", "owner_mac", "suppressed", "conclusion"),
)
HISTORY_COLUMNS = ("time", "event", "kind", "severity", "suspect_mac", "why", "actor", "action")
# Fields that the history shows, or that are internal to the live agent.
OMITTED_FIELDS = {"event", "schema", "time", "frame", "cited_frames", "test", "why", "actor", "action", "conclusion"}

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="an incident id, or a unique prefix of one")
    add_html_option(parser)
    add_agent_options(parser)
    filters = parser.add_argument_group("filters")
    filters.add_argument("--open", action="store_true", help="only open incidents")
    filters.add_argument(
        "--since",
        type=_parse_since,
        metavar="TIME",
        help="only incidents that were active since then: 30m, 12h, 7d or '2027-03-01 06:00'",
    )
    filters.add_argument("--kind", action="append", default=[], help="only this kind; repeatable")
    filters.add_argument("--min-severity", choices=SEVERITIES, help="only this severity and above")
    filters.add_argument(
        "--limit", type=parse_positive_int, metavar="N", help=f"the latest N, and all open (default {DEFAULT_LIMIT})"
    )


def run(args: Namespace) -> int:
    from arpwarden.service.control_messages import IncidentsRequest
    from arpwarden.service.control_socket import send_request

    validate_html_option(args)
    has_filter = args.open or args.since or args.kind or args.min_severity
    if args.id is not None and (has_filter or args.limit):
        raise InputError("an incident ID cannot be combined with filters")
    request = IncidentsRequest(
        incident=args.id,
        open_only=args.open,
        since=args.since or "",
        kinds=args.kind,
        min_severity=args.min_severity or SEVERITIES[0],
        limit=args.limit or DEFAULT_LIMIT,
        with_history=args.id is not None or args.html is not None,
    )
    response = send_request(get_state_directory(args), request)
    register_kinds(kind for kind in response.kinds if kind.name not in CORE_KINDS)  # this process loads no plugin
    if args.html is not None:
        from arpwarden.reporting.html.live_report import write_live_report

        write_live_report(args.html, response.sensor, response.records)
    if args.html != "-" and args.id is not None:
        _print_incident(response.records[0], args.json)
    elif args.html != "-":
        _print_list(response.records, args.json, "No incident matches." if has_filter else "No incidents.")
    if response.has_more:
        logger.warning("older incidents are not listed; raise --limit, or add a filter")
    return 0


def _print_list(records: "list[IncidentRecord]", as_json: bool, empty_message: str) -> None:
    events = [msgspec.structs.replace(record.latest_event, conclusion=record.conclusion) for record in records]
    if as_json:
        print_json(*events)
    else:
        print_table(msgspec.to_builtins(events), LIST_COLUMNS, empty_message)


def _print_incident(record: "IncidentRecord", as_json: bool) -> None:
    if as_json:
        print_json(*record.events)
        return
    event = record.latest_event
    print_lines(f"{get_kind(event.kind).title} [{event.severity}]: {event.format_headline()}", "")
    print_columns(_list_fields(event, record.names))
    print_lines("")
    print_table(msgspec.to_builtins(record.events), HISTORY_COLUMNS, "")


def _list_fields(event: Event, names: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield every field that has a value, under its name in the JSON output, then the kind's filter and advice."""
    from arpwarden.reporting.wording import format_conversation

    kind = get_kind(event.kind)
    fields = {name: value for name, value in msgspec.to_builtins(event).items() if name not in OMITTED_FIELDS}
    fields["diverted"] = list(map(format_conversation, event.diverted))
    fields |= {"display_filter": kind.display_filter, "advice": kind.advice.splitlines()}
    for name, value in fields.items():
        items = value if isinstance(value, list | tuple) else [value]
        for index, item in enumerate(item for item in items if item not in (None, "")):
            yield "" if index else name, _format_value(item, names)


def _format_value(value: object, names: dict[str, str]) -> str:
    if not isinstance(value, str):
        return msgspec.json.encode(value).decode()
    return f"{value} ({names[value]})" if value in names else value


def _parse_since(text: str) -> str:
    """Convert an age or a time to the format of an event's `time`."""
    if match := re.fullmatch(r"([0-9]{1,9}) ?([smhdw])", text):
        return format_time(get_current_time() - int(match[1]) * SECONDS_BY_UNIT[match[2]] * SECOND)
    from datetime import time

    from arpwarden.config.policy import parse_local_time

    try:
        return format_time(parse_local_time(text, time.min))
    except ValueError:
        raise ArgumentTypeError(
            f"expected an age such as 12h or a time such as 2027-03-01 06:00, got '{text}'"
        ) from None
