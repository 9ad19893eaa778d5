"""`arpwarden pins`"""

from argparse import ArgumentParser, Namespace

from arpwarden.cli.arguments import add_agent_options, get_state_directory
from arpwarden.cli.output import print_json, print_table

DESCRIPTION = "list or clear pins (static ARP entries), also while the agent is stopped"
EXAMPLE = "--clear"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="undo all pins")
    add_agent_options(parser)


def run(args: Namespace) -> int:
    from arpwarden.service.action_client import clear_actions, list_actions

    state_directory = get_state_directory(args)
    actions = clear_actions(state_directory) if args.clear else list_actions(state_directory)
    rows = [
        {"responder": action.responder, "action": action.action, "incident": action.incident, "state": action.state}
        | action.details
        for action in actions
        if action.state != "pending"
    ]
    if args.json:
        print_json(*rows)
    else:
        print_table(rows, ("responder", "action", "incident", "state"), "No pins.")
    return 0
