"""Options and argument types that several commands share."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace, _SubParsersAction
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from arpwarden.errors import InputError

DEFAULT_SOURCE = "pcap"
MAX_UINT32 = (1 << 32) - 1


def add_command(
    subparsers: "_SubParsersAction[ArgumentParser]",
    name: str,
    run: Callable[[Namespace], int],
    description: str,
    example: str,
) -> ArgumentParser:
    """Add the command `name`, which calls `run`. `example` holds the arguments of the example in its `--help`."""
    parser = subparsers.add_parser(name, help=description, description=description)
    parser.epilog = f"example: {parser.prog} {example}"
    parser.set_defaults(run=run)
    parser.add_argument(
        "-v",
        "--verbose",
        action="store_true",
        default=SUPPRESS,  # so that a subcommand does not reset its parent's value
        help="log debug messages and tracebacks",
    )
    return parser


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write JSON Lines")


def add_source_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--source", default=DEFAULT_SOURCE, metavar="NAME", help="source plugin for the files (default %(default)s)"
    )


def add_html_option(parser: ArgumentParser) -> None:
    parser.add_argument("--html", metavar="OUT", help="also write an HTML report; - is standard output")


def validate_html_option(args: Namespace) -> None:
    if args.html == "-" and args.json:
        raise InputError("--json and --html cannot both write to standard output")


def add_service_config_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="configuration file (default /etc/arpwarden/config.yaml, if it exists)",
    )


def add_agent_options(parser: ArgumentParser) -> None:
    """Add the options of a command that queries the running agent. `get_state_directory` reads them."""
    add_json_option(parser)
    add_service_config_option(parser)
    parser.add_argument("--state-dir", type=Path, metavar="DIR", help="overrides state_dir in the configuration")


def get_state_directory(args: Namespace) -> Path:
    state_directory: Path | None = args.state_dir
    if state_directory:
        return state_directory
    from arpwarden.config.loader import find_service_config, read_state_dir

    return read_state_dir(find_service_config(args.config))


def add_dataset_arguments(parser: ArgumentParser, input_help_prefix: str = "") -> None:
    """Add the labelled inputs of `train` and `evaluate`."""
    parser.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help=f"{input_help_prefix}a directory of captures with a labels.json, "
        "a table (CSV, optionally compressed, or Parquet) or a directory of tables",
    )
    parser.add_argument(
        "--label", metavar="COLUMN", help="label column (default: one with a name such as Label, else the file name)"
    )
    parser.add_argument(
        "--benign", action="append", default=[], metavar="VALUE", help="label value of benign rows; repeatable"
    )


def parse_fraction(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise ArgumentTypeError(f"expected a number from 0 to 1, got '{text}'")


def parse_uint32(text: str) -> int:
    if text.isdecimal() and int(text) <= MAX_UINT32:
        return int(text)
    raise ArgumentTypeError(f"expected an integer from 0 to {MAX_UINT32}, got '{text}'")


def parse_positive_int(text: str) -> int:
    if text.isdecimal() and 0 < int(text) <= MAX_UINT32:
        return int(text)
    raise ArgumentTypeError(f"expected an integer from 1 to {MAX_UINT32}, got '{text}'")
