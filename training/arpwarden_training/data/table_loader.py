"""Loads labelled tables. The label is a column or, if there is none, the file name."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from arpwarden import Column, InputError
from arpwarden.engine.column_mapping import (
    AS_TEXT,
    count_column_repairs,
    format_headings,
    get_heading,
    match_columns,
    require_enough_columns,
)
from arpwarden.errors import suggest_spelling
from arpwarden_plugins.sources.table.chunk import TableChunk
from arpwarden_plugins.sources.table.reader import read_table
from arpwarden_training.data.row_dataset import RowDataset, RowSequence

LABEL_HEADINGS = "label", "labels", "is attack", "attack", "class", "target", "attack type", "attack category"
BENIGN_LABEL = re.compile(r"^(0([.,]0*)?|false|no)$|(?<![a-z])(benign|normal)")
BENIGN_CLASS = 0
NO_CLASS = -1
MAX_CLASSES = 200
IDENTIFIER_PATTERNS = {
    "MAC addresses": r"^([0-9a-f]{2}[:-]){5}[0-9a-f]{2}$|^([0-9a-f]{4}\.){2}[0-9a-f]{4}$",
    "IP addresses": r"\d+\.\d+\.\d+\.\d+|^[0-9a-f:]*::[0-9a-f:]*$|^([0-9a-f]{1,4}:){7}",
    "dates or times": r"\d+[-/.]\d+[-/.]\d+|\d:\d\d",
}


class LabelOptions(NamedTuple):
    column: str | None = None  # default: the first match in `LABEL_HEADINGS`
    benign_values: Sequence[str] = ()  # default: those that match `BENIGN_LABEL`


class LabelEncoder:
    """Maps the labels of one file to class numbers."""

    def __init__(self, first_chunk: TableChunk, options: LabelOptions) -> None:
        names = [options.column] if options.column else LABEL_HEADINGS
        matches = match_columns(names, first_chunk.headings)
        self.heading = next((matches[name] for name in names if name in matches), None)
        if options.column and not self.heading:
            suggestion = suggest_spelling(options.column, first_chunk.headings)
            raise InputError(f"{first_chunk.file}: no column '{options.column}'; {suggestion}")
        self._benign_values = {value.strip().lower() for value in options.benign_values}
        self._classes_by_label: dict[str, int] = {}
        self._file_name = Path(first_chunk.file).name

    def encode(self, chunk: TableChunk) -> Column:
        """Return each row's class: `BENIGN_CLASS`, a positive number for an attack, or `NO_CLASS` without a label."""
        if not self.heading:
            return np.full(len(chunk), self._encode_label(self._file_name.lower()))
        labels = chunk.normalise_text(self.heading)
        classes = {label: self._encode_label(label) for label in labels.drop_nulls().unique().sort()}
        if len(self._classes_by_label) > MAX_CLASSES:
            raise InputError(f"{chunk.file}: label column '{self.heading}' has more than {MAX_CLASSES} distinct values")
        return labels.replace_strict(classes, default=NO_CLASS, return_dtype=pl.Int16).to_numpy()

    def describe_source(self) -> str:
        """Return a sentence that says where the labels encoded so far came from."""
        if self.heading:
            has_benign_label = BENIGN_CLASS in self._classes_by_label.values()
            warning = "" if has_benign_label else ", which has no benign value (see --benign)"
            return f"{self._file_name}: the label is the column '{self.heading}'{warning}."
        label = "benign" if self._encode_label(self._file_name.lower()) == BENIGN_CLASS else "an attack"
        return f"{self._file_name}: no label column (see --label), so by the file name every row is {label}."

    def _encode_label(self, label: str) -> int:
        is_benign = label in self._benign_values if self._benign_values else BENIGN_LABEL.search(label)
        return self._classes_by_label.setdefault(label, BENIGN_CLASS if is_benign else len(self._classes_by_label) + 1)


def count_row_repairs(chunk: TableChunk, classes: Column) -> Counter[str]:
    return chunk.repairs + Counter({"rows without a label": int((classes == NO_CLASS).sum())})


def load_tables(
    paths: Sequence[Path], label_options: LabelOptions, allowed_columns: Sequence[str] | None = None
) -> RowDataset:
    """Load the columns that all tables have, named as in the first, and restricted to `allowed_columns` if given."""
    dataset = RowDataset([], [])
    columns_by_file = [_append_table(dataset, path, label_options) for path in paths]
    columns = [name for name in dataset.columns if all(name in names for names in columns_by_file)]
    # A column that only some files have would identify a row's file, and so possibly its label.
    if partial_columns := [name for name in dataset.columns if name not in columns]:
        dataset.notes.append(f"Excluded, since not every table has them: {format_headings(partial_columns)}.")
    if allowed_columns is not None:
        matched_columns = set(match_columns(allowed_columns, columns).values())
        columns = [name for name in columns if name in matched_columns]
    dataset.ignored_headings += [get_heading(name) for name in dataset.columns if name not in columns]
    dataset.columns = columns
    for file, names in zip(dataset.files, columns_by_file, strict=True):
        file.features = file.features[:, [names.index(name) for name in columns]]
    return dataset


def _append_table(dataset: RowDataset, path: Path, label_options: LabelOptions) -> list[str]:
    """Append the table at `path` to `dataset.files`, and return the names of its feature columns."""
    features = []
    classes = []
    for chunk in read_table(str(path)):
        if chunk.start == 0:
            encoder = LabelEncoder(chunk, label_options)
            headings_by_column = _match_headings(dataset, chunk, encoder.heading)
        chunk_classes = encoder.encode(chunk)
        has_label = chunk_classes != NO_CLASS
        features.append(chunk.features(headings_by_column)[has_label])
        classes.append(chunk_classes[has_label])
        dataset.repairs += count_row_repairs(chunk, chunk_classes)
    dataset.files.append(RowSequence.from_rows(np.concatenate(features), np.concatenate(classes), path.resolve()))
    dataset.notes.append(encoder.describe_source())
    return list(headings_by_column)


def _match_headings(dataset: RowDataset, chunk: TableChunk, label_heading: str | None) -> dict[str, str]:
    """Return the heading in `chunk` for each column of `dataset`. The first table defines those columns."""
    headings = [heading for heading in chunk.headings if heading != label_heading]
    if not dataset.files:
        dataset.columns = [heading + AS_TEXT if chunk.is_text(heading) else heading for heading in headings]
        dataset.identifier_columns = _find_identifier_columns(chunk, dataset.columns)
        dataset.ignored_headings = [label_heading] if label_heading else []
    matches = match_columns(dataset.columns, headings)
    missing_columns = [name for name in dataset.columns if name not in matches]
    require_enough_columns(missing_columns, len(dataset.columns), "training with the first table", chunk.file)
    dataset.repairs += count_column_repairs(dataset.columns, matches, headings)
    dataset.repairs += Counter({"columns dropped": len(headings) - len(matches)})
    return matches


def _find_identifier_columns(chunk: TableChunk, columns: list[str]) -> dict[str, str]:
    """Return the first of `IDENTIFIER_PATTERNS` that matches most cells, for each text column that has one."""
    identifier_columns: dict[str, str] = {}
    for name in columns:
        if name.endswith(AS_TEXT):
            cells = chunk.normalise_text(get_heading(name)).drop_nulls()
            for description, pattern in IDENTIFIER_PATTERNS.items():
                if 2 * cells.str.contains(pattern).sum() > len(cells):
                    identifier_columns.setdefault(name, description)
    return identifier_columns
