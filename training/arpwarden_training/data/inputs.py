"""Classifies the input paths of `train` and `evaluate`."""

import re
from collections.abc import Sequence
from pathlib import Path

from arpwarden import InputError
from arpwarden_training.data.labels import LABELS_FILE

COMPRESSION_SUFFIX = r"(\.(gz|bz2|xz|zst|lz4))?"
TABLE_NAME = re.compile(rf"[^.].*\.(csv|tsv|parquet){COMPRESSION_SUFFIX}", re.IGNORECASE)
CAPTURE_NAME = re.compile(rf"[^.].*\.(pcap|pcapng|cap|dmp)\d*{COMPRESSION_SUFFIX}", re.IGNORECASE)


def classify_inputs(inputs: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Return the directories of labelled captures and the table files. One of the two lists is empty."""
    directories: list[Path] = []
    tables: list[Path] = []
    for path in inputs:
        if (path / LABELS_FILE).exists():
            directories.append(path.absolute())  # cluster workers have another working directory
        elif table_paths := _find_tables(path):
            tables += table_paths
        else:
            raise InputError(f"{path}: contains neither a {LABELS_FILE} nor a table")
    if directories and tables:
        raise InputError(
            f"inputs must be tables or directories of captures, not both: {tables[0]} is not a directory with a"
            f" {LABELS_FILE}"
        )
    return directories, list({table.resolve(): table for table in tables}.values())


def separate_unlabelled_captures(inputs: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Return the capture files that have no labels, and the remaining `inputs`."""
    captures: list[Path] = []
    remaining_inputs = []
    for path in inputs:
        capture_paths = [] if (path / LABELS_FILE).exists() else _find_captures(path)
        if not capture_paths:
            remaining_inputs.append(path)
        elif path.is_dir() and _find_tables(path):
            raise InputError(
                f"{path}: contains both captures and tables, and no {LABELS_FILE}; specify the files to train on"
            )
        captures += capture_paths
    return captures, remaining_inputs


def _find_tables(path: Path) -> list[Path]:
    """Return the table files under a directory. Any other `path` is taken as a table, whatever its name."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("*") if TABLE_NAME.fullmatch(file.name))


def _find_captures(path: Path) -> list[Path]:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file.resolve() for file in files if CAPTURE_NAME.fullmatch(file.name) and not file.is_dir()]
