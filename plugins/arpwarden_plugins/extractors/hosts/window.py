"""Cuts the packet stream into windows. All later steps see only whole windows, and so no batch boundaries."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arpwarden import SECOND, Column, Moment
from arpwarden_plugins.extractors.hosts.headers import FIELDS, HEADER, Columns

WINDOW_US = 5 * SECOND
MAX_PACKETS = 65_536
# On a quiet network, a window is extended until it has `MIN_PACKETS`, because each window has a fixed cost.
MIN_PACKETS = 32
MAX_WINDOW_US = 60 * SECOND


class Window(NamedTuple):
    columns: Columns  # views of the buffer, valid until the next window
    end: Moment  # with the number of its last frame

    def select_headers(self, rows: Column) -> Column:
        """Return a copy of the packets at the indices `rows`, as an array of `HEADER`."""
        headers = np.empty(len(rows), HEADER)
        for name, column in self.columns.items():
            headers[name] = column[rows]
        return headers


class WindowBuffer:
    """A window starts with its first packet. It ends after `WINDOW_US`, or with its `MAX_PACKETS`-th packet."""

    def __init__(self) -> None:
        self._columns: Columns = {name: np.zeros(MAX_PACKETS, dtype) for name, dtype in FIELDS.items()}
        self._count = 0
        self._start_clock = 0
        self._last_packet = Moment(0, 0, 0)

    def add(self, headers: Columns, times: Column) -> Iterator[Window]:
        """Append a batch, and yield the windows that it completes."""
        clocks = headers["clock"]
        start = 0
        while start < len(clocks):
            yield from self.expire(int(clocks[start]))
            if not self._count:
                self._start_clock = int(clocks[start])
            deadlines = self._start_clock + np.array([WINDOW_US, MAX_WINDOW_US])
            regular_stop, latest_stop = map(int, clocks.searchsorted(deadlines))
            stop = min(max(regular_stop, start + MIN_PACKETS - self._count), latest_stop)
            stop = min(stop, start + MAX_PACKETS - self._count)
            for name, column in headers.items():
                self._columns[name][self._count : self._count + stop - start] = column[start:stop]
            self._count += stop - start
            self._last_packet = Moment(int(headers["frame"][stop - 1]), int(times[stop - 1]), int(clocks[stop - 1]))
            yield from self.expire(self._last_packet.clock)
            start = stop

    def expire(self, clock: int | None) -> Iterator[Window]:
        """Yield the current window if it has ended by `clock`, or in any case if `clock` is None."""
        if not self._count:
            return
        last = self._last_packet
        if clock is None or self._count == MAX_PACKETS:
            end_clock = last.clock
        else:
            duration = WINDOW_US if self._count >= MIN_PACKETS else MAX_WINDOW_US
            end_clock = max(self._start_clock + duration, last.clock)
            if end_clock > clock:
                return
        columns = {name: column[: self._count] for name, column in self._columns.items()}
        self._count = 0
        yield Window(columns, Moment(last.frame, last.time + end_clock - last.clock, end_clock))
