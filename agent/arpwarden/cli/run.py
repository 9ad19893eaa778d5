"""`arpwarden run`"""

from argparse import ArgumentParser, Namespace

from arpwarden.cli.arguments import add_service_config_option

DESCRIPTION = "monitor live traffic"
EXAMPLE = "-i eth0"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-i", "--interface", action="append", default=[], metavar="IFACE", help="capture on this interface; repeatable"
    )
    add_service_config_option(parser)


def run(args: Namespace) -> int:
    from arpwarden.config.loader import find_service_config
    from arpwarden.service.runner import run_service

    run_service(find_service_config(args.config), args.interface)
    return 0
