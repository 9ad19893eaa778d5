"""Writes to standard output. Every function escapes control characters, since values come from files and packets."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from arpwarden.errors import escape_control_characters
from arpwarden.events import encode_json

COLUMN_SEPARATOR = "  "


def print_json(*values: object) -> None:
    """Print each value as one line of JSON."""
    for value in values:
        print(encode_json(value))


def print_lines(*lines: str) -> None:
    for line in lines:
        print(escape_control_characters(line))


def print_columns(rows: Iterable[Sequence[str]]) -> None:
    """Print rows of equal length with their columns aligned."""
    escaped_rows = [list(map(escape_control_characters, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*escaped_rows, strict=True)]
    for row in escaped_rows:
        print(COLUMN_SEPARATOR.join(map(str.ljust, row, widths)).rstrip())


def print_table(rows: Sequence[Mapping[str, Any]], keys: Sequence[str], empty_message: str) -> None:
    """Print a header and a column for each of `keys` that has a value in some row, or else `empty_message`."""
    if not rows:
        print(empty_message)
        return
    used_keys = [key for key in keys if any(row.get(key) for row in rows)]
    header = [key.upper().replace("_", " ") for key in used_keys]
    print_columns([header, *([str(row.get(key) or "-") for key in used_keys] for row in rows)])


def discard_stdout() -> None:
    """Redirect standard output to /dev/null after a write error, so that later writes and the final flush succeed."""
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_descriptor, sys.stdout.fileno())
    os.close(null_descriptor)
