"""Labelled rows in time order, from tables or flows."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from arpwarden import Column
from arpwarden.model import Input, derived

FLOWS_EXTRACTOR = "flows"


@dataclass
class RowSequence:
    """Consecutive rows of one file. A window never includes rows of another sequence."""

    features: Column
    classes: Column  # per row: 0 for benign, and a distinct positive number for each attack label
    is_sample: Column  # per row; the other rows only provide history for windows
    network: Hashable

    @classmethod
    def from_rows(cls, features: Column, classes: Column, network: Hashable) -> "RowSequence":
        """Return a sequence in which every row is a sample."""
        return cls(features, classes, np.ones(len(classes), bool), network)

    def __len__(self) -> int:
        return len(self.classes)

    def select_rows(self, rows: Column | slice) -> "RowSequence":
        return self.from_rows(self.features[rows], self.classes[rows], self.network)


@dataclass
class RowDataset:
    columns: list[str]
    files: list[RowSequence]
    is_from_captures: bool = False  # the `flows` extractor computed the columns, so none can leak the label
    identifier_columns: dict[str, str] = field(default_factory=dict)  # content by name, such as "MAC addresses"
    ignored_headings: list[str] = field(default_factory=list)  # not candidate features, such as the label
    repairs: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


class DatasetSplit(NamedTuple):
    """The training, validation or test set of a `RowDataset`."""

    columns: list[str]
    sequences: list[RowSequence]

    @property
    def labels(self) -> Column:
        """Per sample, whether it is an attack."""
        labels = (sequence.classes[sequence.is_sample] > 0 for sequence in self.sequences)
        return np.concatenate([np.zeros(0, bool), *labels])

    @property
    def has_both_classes(self) -> bool:
        return bool(self.labels.any() and not self.labels.all())

    def compute_inputs(self, inputs: Sequence[Input]) -> Column:
        """Return one row per sample, with one column per item of `inputs`."""
        return np.concatenate(
            [derived(sequence.features, self.columns, inputs)[sequence.is_sample] for sequence in self.sequences]
        )
