"""`arpwarden actions`"""

from argparse import ArgumentParser, Namespace

import msgspec

from arpwarden.cli.arguments import add_agent_options, get_state_directory
from arpwarden.cli.output import print_json, print_table

DESCRIPTION = "list the actions of all responders, or undo one, also while the agent is stopped"
EXAMPLE = "--undo 3fa8"

COLUMNS = ("id", "responder", "action", "incident", "state", "until_released", "error")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--undo", metavar="ID", help="undo the action with this id or unique prefix; 'all' undoes all")
    add_agent_options(parser)


def run(args: Namespace) -> int:
    from arpwarden.service.action_client import list_actions, release_actions

    state_directory = get_state_directory(args)
    if args.undo is None:
        actions = list_actions(state_directory)
    else:
        actions = release_actions(state_directory, None if args.undo == "all" else args.undo)
    if args.json:
        print_json(*actions)
    else:
        rows = [msgspec.to_builtins(action) | {"until_released": action.until_released and "yes"} for action in actions]
        print_table(rows, COLUMNS, "No actions.")
    return 0
