"""Writes large pcap files, one header field of many frames at a time."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from arpwarden import SECOND, Column, testing

RECORD_HEADER_BYTES = 16

Field = tuple[Column | int, int]  # one value per frame or one for all, and the width in bytes


class RecordBlock:
    """Consecutive pcap records. `times` are in microseconds; frames are filled with zeros, or from `filler`."""

    def __init__(self, times: Column, frame_sizes: Column, filler: Column | None = None) -> None:
        record_ends = (frame_sizes + RECORD_HEADER_BYTES).cumsum()
        total_bytes = record_ends[-1]
        self.data = np.zeros(total_bytes, np.uint8) if filler is None else filler[:total_bytes].copy()
        self._frame_starts = record_ends - frame_sizes
        headers = np.column_stack([*np.divmod(times, SECOND), frame_sizes, frame_sizes]).astype("<u4")
        self.data[self._frame_starts[:, None] + np.arange(-RECORD_HEADER_BYTES, 0)] = headers.view(np.uint8)

    def write_fields(self, offset: int, *fields: Field, rows: Column | slice = slice(None)) -> None:
        """Write consecutive big-endian `fields` at `offset` in each frame that `rows` selects."""
        positions = self._frame_starts[rows] + offset
        for values, width in fields:
            selected_values = np.broadcast_to(values, len(self._frame_starts))[rows]
            for byte_index in reversed(range(width)):
                self.data[positions] = (selected_values >> 8 * byte_index) & 0xFF
                positions += 1


def write_pcap(path: Path, blocks: Iterable[RecordBlock]) -> None:
    with path.open("wb") as file:
        file.write(testing.pcap([]))
        for block in blocks:
            file.write(block.data)
