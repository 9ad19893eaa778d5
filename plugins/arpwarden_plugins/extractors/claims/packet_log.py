"""A log of selected packets, for queries over a recent time window."""

from bisect import bisect_left, bisect_right

import numpy as np

from arpwarden import Column, Moment, Packets

MAX_ENTRIES_PER_QUERY = 1 << 16
ENTRY_DTYPE = np.dtype(
    [("frame", "i8"), ("time", "i8"), ("clock", "i8"), ("segment", "u4"), ("key", "u8"), ("ip", "u4")]
)


class PacketLog:
    """Keeps the current batch, and the entries of the `retention` microseconds before it."""

    def __init__(self, retention: int) -> None:
        self._retention = retention
        self._entries = np.zeros(0, ENTRY_DTYPE)

    def append(self, packets: Packets, rows: Column, keys: Column, ips: Column) -> None:
        """Add the `rows` of a new batch, each with a key and a 32-bit IP."""
        if not len(rows):
            return
        entries = np.zeros(len(rows), ENTRY_DTYPE)
        entries["frame"] = packets.number[rows]
        entries["time"] = packets.time[rows]
        entries["clock"] = packets.clock[rows]
        entries["segment"] = packets.segment[rows]
        entries["key"] = keys
        entries["ip"] = ips
        retained = self._entries[-MAX_ENTRIES_PER_QUERY:]
        if len(retained):
            retained = retained[retained["clock"] >= retained["clock"][-1] - self._retention]
        self._entries = np.concatenate([retained, entries])

    def select_entries(self, key: int, start_clock: int, end: Moment) -> Column:
        """Return the entries of `key` from `start_clock` up to `end`, among the last `MAX_ENTRIES_PER_QUERY`."""
        stop = self._count_entries(end)
        start = max(bisect_left(self._entries["clock"], start_clock), stop - MAX_ENTRIES_PER_QUERY)
        window = self._entries[start:stop]
        return np.asarray(window[window["key"] == key])

    def get_entry(self, at: Moment) -> np.void:
        """Return the entry of the logged frame `at`."""
        entry: np.void = self._entries[self._count_entries(at) - 1]
        return entry

    def _count_entries(self, end: Moment) -> int:
        clocks = self._entries["clock"]
        return bisect_right(
            self._entries["frame"], end.frame, bisect_left(clocks, end.clock), bisect_right(clocks, end.clock)
        )


def get_moment(entry: np.void) -> Moment:
    return Moment(int(entry["frame"]), int(entry["time"]), int(entry["clock"]))
