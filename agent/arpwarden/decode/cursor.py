"""A read position in each of many frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arpwarden.headers import gather
from arpwarden.packets import Column


@dataclass(slots=True)
class Cursor:
    """Byte ranges in the buffer `data`: for each of `rows`, from `offset` to `end`. `offset` can exceed `end`."""

    data: Column
    rows: Column
    offset: Column
    end: Column

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, mask: Column) -> "Cursor":
        if mask.all():
            return self
        indexes = np.flatnonzero(mask)
        return Cursor(self.data, self.rows.take(indexes), self.offset.take(indexes), self.end.take(indexes))

    def advance(self, byte_count: Column | int) -> "Cursor":
        return Cursor(self.data, self.rows, self.offset + byte_count, self.end)

    def truncate(self, byte_count: Column | int) -> "Cursor":
        """Return a cursor that ends at most `byte_count` bytes after `offset`."""
        return Cursor(self.data, self.rows, self.offset, np.minimum(self.end, self.offset + byte_count))

    def renumber_rows(self) -> "Cursor":
        """Return a cursor whose `rows` are indexes into this one, for a loop that fills one result for each range."""
        return Cursor(self.data, np.arange(len(self)), self.offset, self.end)

    def has_bytes(self, byte_count: Column | int) -> Column:
        return np.asarray(self.offset + byte_count <= self.end)

    def read(self, dtype: np.dtype[Any]) -> Column:
        """Return the value at each offset. The caller must have checked `has_bytes`."""
        return gather(self.data, self.offset, dtype)

    def read_or_zero(self, dtype: np.dtype[Any]) -> Column:
        """Return the value at each offset, or zero where the range is too short for it."""
        is_present = self.has_bytes(dtype.itemsize)
        if is_present.all():
            return self.read(dtype)
        values = np.zeros(len(self), dtype)
        values[is_present] = gather(self.data, self.offset[is_present], dtype)
        return values


def concatenate_cursors(cursors: Sequence[Cursor]) -> Cursor:
    """Join cursors into the same buffer."""
    if len(cursors) == 1:
        return cursors[0]
    rows = np.concatenate([cursor.rows for cursor in cursors])
    offset = np.concatenate([cursor.offset for cursor in cursors])
    end = np.concatenate([cursor.end for cursor in cursors])
    return Cursor(cursors[0].data, rows, offset, end)
