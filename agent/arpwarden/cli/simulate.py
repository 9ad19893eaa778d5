"""`arpwarden simulate`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from arpwarden.cli.arguments import parse_uint32
from arpwarden.cli.training_command import run_training_command

DESCRIPTION = "write simulated, labelled captures"
EXAMPLE = "lans/"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output_directory", type=Path, metavar="DIR", help="output directory; must be new or empty")
    parser.add_argument(
        "--networks", type=parse_uint32, default=100, metavar="N", help="number of networks (default %(default)s)"
    )
    parser.add_argument("--seed", type=parse_uint32, default=42, help="random seed (default %(default)s)")


def run(args: Namespace) -> int:
    return run_training_command("simulate", args)
