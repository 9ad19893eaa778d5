"""Vectorised running statistics of many records."""

import numpy as np

from arpwarden import Column

# The gaps of one flow total at most 120 s, so the sum of their squares fits in 64 bits.
STATS_FIELDS = ("count", "total", "squares", "minimum", "maximum")
STATS_DTYPE = np.dtype([(name, "i8") for name in STATS_FIELDS])


class RecordRuns:
    """The runs of `record_index`, which maps each value to its record. The values of one record are contiguous."""

    def __init__(self, record_index: Column) -> None:
        is_boundary = np.ones(len(record_index) + 1, bool)
        is_boundary[1:-1] = record_index[1:] != record_index[:-1]
        boundaries = np.flatnonzero(is_boundary)
        self.firsts = boundaries[:-1]
        self.lasts = boundaries[1:] - 1
        self.lengths = np.diff(boundaries)
        self.records = record_index.take(self.firsts)
        self._run_index = np.arange(len(self.firsts)).repeat(self.lengths)

    def compute_gaps(self, last_clocks: Column, clock: Column) -> Column:
        """Return the time since the record's previous packet, and update the per-record `last_clocks`."""
        previous = np.roll(clock, 1)
        previous[self.firsts] = last_clocks[self.records]
        last_clocks[self.records] = clock.take(self.lasts)
        return np.asarray(clock - previous)

    def update_stats(self, stats: Column, values: Column) -> None:
        """Add the non-negative `values` to the per-record `stats`."""
        fields = view_as_bytes(stats)[self.records].view(np.int64).reshape(-1, len(STATS_FIELDS)).T.copy()
        count, total, squares, minimum, maximum = fields
        minimum[count == 0] = -1  # as an unsigned integer, a negative value is never the minimum
        np.minimum.at(minimum.view(np.uint64), self._run_index, values.view(np.uint64))
        np.maximum(minimum, 0, out=minimum)
        clipped = np.maximum(values, 0)
        np.maximum.at(maximum, self._run_index, clipped)
        np.add.at(count, self._run_index, (values >= 0).astype(np.int64))
        np.add.at(total, self._run_index, clipped)
        np.add.at(squares, self._run_index, clipped * clipped)
        view_as_bytes(stats)[self.records] = view_as_bytes(fields.T.ravel().view(STATS_DTYPE))


def view_as_bytes(records: Column) -> Column:
    """Return an unstructured view of `records`, which NumPy copies per record instead of per field."""
    return records.view(np.dtype((np.void, records.itemsize)))
