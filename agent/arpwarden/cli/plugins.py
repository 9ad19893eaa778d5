"""`arpwarden plugins`, and its subcommands `new`, `add` and `remove`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from arpwarden.cli.arguments import add_command, add_json_option
from arpwarden.cli.output import print_columns, print_json, print_lines
from arpwarden.errors import InputError

DESCRIPTION = "list plugins, or create, install or remove your own"
EXAMPLE = "--json"

KINDS = ("responder", "actor", "inspector", "detector", "extractor", "source")
BROKEN_ROLE = "broken"


class PluginRow(NamedTuple):
    role: str
    name: str
    package: str
    description: str


def add_arguments(parser: ArgumentParser) -> None:
    add_json_option(parser)
    subparsers = parser.add_subparsers(metavar="COMMAND")

    new_parser = add_command(subparsers, "new", run_new, "create a working plugin and its test", "pager")
    new_parser.add_argument("name", type=Path, metavar="NAME", help="name of the plugin and of the directory to create")
    new_parser.add_argument(
        "--kind",
        choices=KINDS,
        default="responder",
        help="default responder; an actor changes a network, and an inspector detects a new kind of attack",
    )

    add_parser = add_command(subparsers, "add", run_add, "install a plugin on this host, offline", "pager.py")
    add_parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="a wheel, a .py file or a plugin's directory, and the wheels of its dependencies",
    )

    remove_parser = add_command(subparsers, "remove", run_remove, "uninstall what `plugins add` installed", "pager")
    remove_parser.add_argument("name", metavar="NAME", help="name of a plugin or a package")


def run(args: Namespace) -> int:
    from arpwarden.plugin.validation import ROLES

    role_order = [*ROLES, BROKEN_ROLE]
    rows = sorted(_list_plugins(), key=lambda row: (role_order.index(row.role), row.name))
    if args.json:
        print_json(*(row._asdict() for row in rows))
    else:
        print_columns(rows)
    return 0


def run_new(args: Namespace) -> int:
    from arpwarden.plugin import scaffold

    commands = scaffold.write_scaffold(args.name, args.kind)
    print_lines(f"Wrote a plugin and its test in {args.name}. To try it:", *(f"  {command}" for command in commands))
    return 0


def run_add(args: Namespace) -> int:
    from arpwarden.plugin import installer

    for message in installer.install_packages(args.files):
        print_lines(message)
    print("Add the plugin to the configuration to enable it. Restart a running agent to load a new version.")
    return 0


def run_remove(args: Namespace) -> int:
    from arpwarden.plugin import installer

    print_lines(
        f"Removed {installer.uninstall_package(args.name)}. An agent whose configuration needs it will not start."
    )
    return 0


def _list_plugins() -> Iterator[PluginRow]:
    from arpwarden.plugin.registry import get_plugin_classes, list_installed_plugins

    for name, entry_point in list_installed_plugins().items():
        package = f"{entry_point.dist.name} {entry_point.dist.version}" if entry_point.dist else ""
        try:
            classes = get_plugin_classes(name)
        except InputError as error:
            yield PluginRow(BROKEN_ROLE, name, package, str(error))
            continue
        for role, plugin_class in classes.items():
            yield PluginRow(role, name, package, (plugin_class.__doc__ or "").strip().partition("\n")[0])
