"""The interface of sources that provide feature rows, measured by another tool, in place of frames."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import compress

import numpy as np

from arpwarden.config.spreadsheet import MAX_HEADER, SEPARATORS, split_csv_line
from arpwarden.engine.column_mapping import AS_TEXT
from arpwarden.errors import missing_extra
from arpwarden.packets import Column
from arpwarden.plugin.base import Source

__all__ = ["AS_TEXT", "MAX_HEADER", "SEPARATORS", "Table", "TableSource", "missing_extra", "split_csv_line"]


class Table(ABC):
    """A chunk of consecutive rows of one file."""

    file: str
    headings: Sequence[str]
    start: int  # index of its first row in the file
    repairs: Counter[str]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def features(self, headings_by_feature: Mapping[str, str]) -> Column:
        """Return one numeric column for each feature, read from its heading; NaN where a cell has no number."""

    @abstractmethod
    def text(self, heading: str, row: int) -> str:
        """Return the cell under `heading` at the index `row` of this chunk."""

    def empty(self, headings_by_feature: Mapping[str, str]) -> Collection[str]:
        """Return the headings whose columns have no readable value."""
        is_empty = np.isnan(self.features(headings_by_feature)).all(axis=0)
        return list(compress(headings_by_feature.values(), is_empty))


class TableSource(Source, ABC):
    @abstractmethod
    def tables(self, file: str, progress: Callable[[int], object]) -> Iterator[Table]:
        """Yield the chunks of `file`. Call `progress` with each further count of bytes read."""
