"""`arpwarden train`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from arpwarden.cli.arguments import add_dataset_arguments, add_json_option, parse_fraction, parse_uint32
from arpwarden.cli.training_command import run_training_command

DESCRIPTION = "train a model"
EXAMPLE = "captures/ -o site.onnx"


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset_arguments(parser, "a benign capture of your own network or a directory of them, ")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="MODEL.onnx", help="model file to write")
    parser.add_argument("--html", type=Path, metavar="OUT", help="also write an HTML report")
    add_json_option(parser)
    parser.add_argument("--method", choices=["sh-iorf", "rclnet"], default="sh-iorf", help="default %(default)s")
    parser.add_argument(
        "--protocol",
        choices=["leak-free", "paper"],
        default="leak-free",
        help="paper: follow the paper exactly, including its data leakage, and mark the model as such",
    )
    parser.add_argument(
        "--extractor",
        choices=["claims", "flows"],
        help="extractor for captures (default claims; flows for rclnet); flows limits a table to flow features",
    )
    parser.add_argument(
        "--false-alarm-budget",
        type=parse_fraction,
        metavar="RATE",
        help="maximum false positive rate (default 0.0003 for claims; 1 applies only the paper's threshold rule)",
    )
    parser.add_argument("--seed", type=parse_uint32, default=42, help="random seed (default %(default)s)")
    parser.add_argument(
        "--seeds", type=parse_uint32, default=1, metavar="N", help="train N times and report the metrics' variation"
    )
    parser.add_argument(
        "--networks",
        type=parse_uint32,
        metavar="N",
        help="number of simulated networks to add to your benign captures (default 4000)",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="distribute captures and seeds over this Dask cluster")
    _add_row_options(parser)
    _add_method_options(parser)


def run(args: Namespace) -> int:
    return run_training_command("train", args)


def _add_row_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("tables and flows")
    group.add_argument("--split", choices=["time", "capture"], help="split each file by time, or assign whole files")
    group.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="keep a column suspected of leakage; repeatable"
    )
    group.add_argument("--drop", action="append", default=[], metavar="COLUMN", help="exclude a column; repeatable")


def _add_method_options(parser: ArgumentParser) -> None:
    forest_group = parser.add_argument_group("sh-iorf")
    forest_group.add_argument(
        "--forest",
        choices=["small", "paper"],
        help="small (default for captures): sized for a gateway; paper (default for tables): 300 trees",
    )
    forest_group.add_argument(
        "--descriptors", choices=["none", "paper", "rolling", "shifts"], help="default: the best on validation data"
    )
    rclnet_group = parser.add_argument_group("rclnet")
    rclnet_group.add_argument(
        "--window", type=parse_uint32, metavar="ROWS", help="default 10, or 1 if earlier rows do not improve validation"
    )
    rclnet_group.add_argument("--epochs", type=parse_uint32, metavar="N", help="default 20")
