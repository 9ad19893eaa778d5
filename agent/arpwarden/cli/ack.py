"""`arpwarden ack`"""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import date

from arpwarden.cli.arguments import add_agent_options, get_state_directory
from arpwarden.cli.output import print_json, print_lines

DESCRIPTION = "acknowledge an incident, and record the conclusion"
EXAMPLE = "3fa8 --false-alarm --note failover"

MAX_TEXT_LENGTH = 300


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an incident id, or a unique prefix of one")
    parser.set_defaults(conclusion="investigating")
    conclusions = parser.add_mutually_exclusive_group()
    conclusions.add_argument(
        "--confirmed", dest="conclusion", action="store_const", const="confirmed", help="the incident is real"
    )
    conclusions.add_argument(
        "--false-alarm",
        dest="conclusion",
        action="store_const",
        const="false_alarm",
        help="the traffic is legitimate; prints the narrowest exception that would cover it",
    )
    parser.add_argument("--note", type=_parse_text, metavar="TEXT", help="what you found; do not name a patient")
    parser.add_argument(
        "--by",
        type=_parse_text,
        default=os.environ.get("SUDO_USER"),
        metavar="NAME",
        help="who looked, recorded beside the Unix user (default: the user who ran sudo)",
    )
    add_agent_options(parser)


def run(args: Namespace) -> int:
    from arpwarden.reporting.exception_advice import format_exception
    from arpwarden.service.control_messages import AckRequest
    from arpwarden.service.control_socket import send_request

    history = send_request(get_state_directory(args), AckRequest(args.id, args.conclusion, args.note, args.by))
    audit_event = history[-1]
    exception = format_exception(history, args.note, date.today()) if args.conclusion == "false_alarm" else None
    if args.json:
        print_json({"audit_event": audit_event, "exception": exception})
    elif exception:  # the whole output is valid YAML
        print_lines(f"# {audit_event.incident}: {audit_event.action}", *exception.splitlines())
    else:
        print_lines(f"{audit_event.incident}: {audit_event.action}")
    return 0


def _parse_text(text: str) -> str:
    if len(text) > MAX_TEXT_LENGTH or not text.isprintable():
        raise ArgumentTypeError(f"expected at most {MAX_TEXT_LENGTH} printable characters on one line")
    return text
