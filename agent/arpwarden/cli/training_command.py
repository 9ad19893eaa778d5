"""Calls a command that `arpwarden_training` implements. The core must not import that package, so it goes by name."""

from argparse import Namespace
from importlib import import_module


def run_training_command(name: str, args: Namespace) -> int:
    if name in ("train", "evaluate"):
        import_module("sklearn")  # first, so that a plain install is told of the extra that includes all the others
    exit_status: int = import_module(f"arpwarden_training.commands.{name}").run(args)
    return exit_status
