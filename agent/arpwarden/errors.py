"""Errors in input or configuration, and helpers for their messages."""

from collections.abc import Iterable
from difflib import get_close_matches

EXTRAS_BY_MODULE = {
    "distributed": "dask",
    "polars": "tables",
    "pyshark": "pyshark",
    **dict.fromkeys(("onnxscript", "torch"), "rclnet"),
    **dict.fromkeys(("matplotlib", "onnx", "scipy", "skl2onnx", "sklearn"), "train"),
}


class InputError(Exception):
    """Bad input or configuration. The command line prints the message as one line and exits with status 2."""


def missing_extra(error: ModuleNotFoundError) -> InputError:
    """Return the error to show for a failed import: it names the extra that provides the module, if one does."""
    package = str(error.name).partition(".")[0]
    if extra := EXTRAS_BY_MODULE.get(package):
        return InputError(f"this needs {package}: install arpwarden with the extra '{extra}'")
    return InputError(f"the required module {error.name} is missing: reinstall arpwarden and its dependencies")


def suggest_spelling(word: str, choices: Iterable[str]) -> str:
    """Return a hint with the closest of `choices` to `word`, or with all of them if none is close."""
    known = sorted(choices)
    if nearest := get_close_matches(word.lower(), known, n=1):
        return f"did you mean '{nearest[0]}'?"
    return f"choose from: {', '.join(known)}" if known else "none is expected here"


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that a name from a file cannot control a terminal or start a new line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
