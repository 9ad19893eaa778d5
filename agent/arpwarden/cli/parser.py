"""The list of commands, and the parser that is built from it."""

from argparse import Action, ArgumentParser, Namespace
from typing import Protocol

from arpwarden.cli import (
    accept,
    ack,
    actions,
    check,
    devices,
    evaluate,
    features,
    incidents,
    pinning,
    pins,
    plugins,
    reload,
    replay,
    run,
    simulate,
    status,
    train,
)
from arpwarden.cli.arguments import add_command


class Command(Protocol):
    """The interface of a command's module."""

    DESCRIPTION: str
    EXAMPLE: str  # arguments for the example in `--help`

    def add_arguments(self, parser: ArgumentParser) -> None: ...

    def run(self, args: Namespace) -> int:
        """Run the command and return its exit status."""


COMMANDS: dict[str, Command] = {
    "replay": replay,
    "run": run,
    "check": check,
    "reload": reload,
    "pinning": pinning,
    "status": status,
    "devices": devices,
    "incidents": incidents,
    "ack": ack,
    "accept": accept,
    "actions": actions,
    "pins": pins,
    "plugins": plugins,
    "features": features,
    "train": train,
    "evaluate": evaluate,
    "simulate": simulate,
}


class VersionAction(Action):
    """Like argparse's "version" action, but reads the package metadata only when the option is given."""

    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("arpwarden", version("arpwarden"))
        parser.exit()


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="arpwarden", description="Detects attacks on a LAN and identifies the attacker.")
    parser.add_argument("--version", action=VersionAction, nargs=0, help="show the version and exit")
    parser.set_defaults(verbose=False)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        command.add_arguments(add_command(subparsers, name, command.run, command.DESCRIPTION, command.EXAMPLE))
    return parser
