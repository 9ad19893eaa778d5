"""Vectorised reading of fixed-size headers at arbitrary offsets in a buffer."""

from typing import Any

import numpy as np

from arpwarden.packets import Column

__all__ = ["at_every_byte", "gather", "layout", "mac_of", "prefetch"]

PREFETCH_HEADER_COUNT = 4096  # headers that fit in the CPU cache together
SHORT_HEADER_BYTES = 8  # such a header rarely spans two cache lines


def layout(size: int, /, **fields: tuple[int, str]) -> np.dtype[Any]:
    """Return the dtype of a header of `size` bytes. Each of `fields` is a byte offset and a NumPy type string."""
    offsets, formats = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size})


def at_every_byte(data: Column, kind: str) -> Column:
    """Return a view of the bytes `data` whose item i is the value of NumPy type `kind` that starts at byte i."""
    item_count = max(len(data) - np.dtype(kind).itemsize + 1, 0)
    return np.ndarray(item_count, kind, data, strides=1)


def gather(data: Column, starts: Column, header: np.dtype[Any]) -> Column:
    """Return a copy of the value of dtype `header` at each of the byte offsets `starts` in `data`."""
    # An opaque item is copied in one move; a structured item takes one move for each field.
    headers = at_every_byte(data, f"V{header.itemsize}")
    if len(starts) <= PREFETCH_HEADER_COUNT // 8:
        return np.asarray(headers[starts].view(header))
    values = np.empty(len(starts), headers.dtype)
    for first in range(0, len(starts), PREFETCH_HEADER_COUNT):
        offsets = starts[first : first + PREFETCH_HEADER_COUNT]
        prefetch(data, offsets)
        if header.itemsize > SHORT_HEADER_BYTES:
            prefetch(data[header.itemsize - 1 :], offsets)
        values[first : first + PREFETCH_HEADER_COUNT] = headers[offsets]
    return values.view(header)


def prefetch(data: Column, offsets: Column) -> None:
    """Load the cache lines of `data` at `offsets`. Byte reads overlap their cache misses; unaligned copies do not."""
    data.take(offsets)


def mac_of(field: Column) -> Column:
    """Return as int64 the MACs in `field`, a `>u8` column that holds each MAC and the two bytes after it."""
    return (field >> 16).view(np.int64)
