"""`arpwarden evaluate`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from arpwarden.cli.arguments import add_dataset_arguments, add_json_option, parse_fraction
from arpwarden.cli.training_command import run_training_command

DESCRIPTION = "evaluate a model on labelled input"
EXAMPLE = "site.onnx new.csv"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx", help="the model to evaluate")
    add_dataset_arguments(parser)
    parser.add_argument("--threshold", type=parse_fraction, help="default: the threshold validated in training")
    add_json_option(parser)


def run(args: Namespace) -> int:
    return run_training_command("evaluate", args)
