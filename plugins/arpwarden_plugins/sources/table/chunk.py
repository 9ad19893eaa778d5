"""Converts table cells to numbers, in any of the formats that spreadsheets write."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from zlib import crc32

import numpy as np
import polars as pl

from arpwarden import Column
from arpwarden.tables import AS_TEXT, Table

NULL_VALUES = ["", "-", "?", "na", "n/a", "nan", "none", "null", "#n/a", "#div/0!", "#value!", "#num!"]
BOOLEAN_VALUES = {"true": "1", "false": "0"}
UNAMBIGUOUS_GROUP_SEPARATOR = "[\\s'\N{RIGHT SINGLE QUOTATION MARK}]"  # of thousands; never a decimal mark


@dataclass
class TableChunk(Table):
    """Consecutive rows of `file`. `start` is the number of earlier rows, and `repairs` counts skipped rows."""

    file: str
    frame: pl.DataFrame
    start: int
    repairs: Counter[str]
    decimal_mark: str

    def __post_init__(self) -> None:
        self.headings = self.frame.columns

    def __len__(self) -> int:
        return len(self.frame)

    def features(self, headings_by_feature: Mapping[str, str]) -> Column:
        columns = np.empty((len(headings_by_feature), len(self)))
        for column, (feature, heading) in zip(columns, headings_by_feature.items(), strict=True):
            values = self._hash_text(heading) if feature.endswith(AS_TEXT) else self.parse_numbers(heading)
            column[:] = values.to_numpy()
        return columns.T

    def text(self, heading: str, row: int) -> str:
        return str(self.frame[heading][row]).strip()

    def normalise_text(self, heading: str) -> pl.Series:
        """Return the cells in NFKC, stripped and in lower case, with null for `NULL_VALUES`."""
        cells = self.frame[heading].cast(pl.String).str.normalize("NFKC").str.strip_chars().str.to_lowercase()
        return cells.set(cells.is_in(NULL_VALUES).fill_null(False), None)

    def parse_numbers(self, heading: str) -> pl.Series:
        """Return the cells as floats, with null for those that are not numbers."""
        cells = self.frame[heading]
        numbers = cells.cast(pl.Float64, strict=False)
        if cells.dtype != pl.String or (self.decimal_mark == "." and numbers.null_count() == cells.null_count()):
            return numbers
        decimal_pattern = r"\." if self.decimal_mark == "." else ","
        group_pattern = "," if self.decimal_mark == "." else r"\."
        text = pl.first().str.replace_all(UNAMBIGUOUS_GROUP_SEPARATOR, "")
        text = text.str.replace("\N{MINUS SIGN}", "-").replace(BOOLEAN_VALUES)
        is_grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({group_pattern}\d{{3}})+({decimal_pattern}\d*)?$")
        text = pl.when(is_grouped).then(text.str.replace_all(group_pattern, "")).otherwise(text)
        number = text.str.replace(decimal_pattern, ".").cast(pl.Float64, strict=False)
        return self.normalise_text(heading).to_frame().select(number).to_series()

    def is_text(self, heading: str) -> bool:
        """Return whether fewer than half of the non-null cells are numbers."""
        return 2 * self.parse_numbers(heading).count() < self.normalise_text(heading).count()

    def _hash_text(self, heading: str) -> pl.Series:
        """Map each cell to its CRC-32, scaled to [0, 1), so that a model stores no text."""
        cells = self.normalise_text(heading)
        hashes = {text: crc32(text.encode()) / (1 << 32) for text in cells.drop_nulls().unique()}
        return cells.replace_strict(hashes, default=None, return_dtype=pl.Float64)
