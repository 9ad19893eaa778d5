"""`arpwarden features`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from arpwarden.cli.arguments import add_source_option
from arpwarden.cli.training_command import run_training_command

DESCRIPTION = "write an extractor's feature rows as a table"
EXAMPLE = "ward.pcap --extractor flows -o flows.csv"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a capture; - is standard input")
    parser.add_argument("--extractor", default="flows", metavar="NAME", help="flows (default), claims or a plugin's")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT", help="a .csv or .parquet file")
    parser.add_argument("--continuous", action="store_true", help="read the files as one timeline")
    add_source_option(parser)


def run(args: Namespace) -> int:
    return run_training_command("features", args)
