"""Converts packet timestamps to a monotonic clock, in microseconds."""

import time

import numpy as np

from arpwarden.events import get_current_time
from arpwarden.packets import SECOND, Column

MAX_REORDERING = 5 * SECOND  # a larger step back means that the capturing host's clock was reset
MAX_CAPTURE_DELAY = SECOND // 10  # age of a live frame when it reaches the decoder
MAX_STEP = 86_400 * SECOND


class Clock:
    """Starts at zero and never decreases. An outlier timestamp advances it by at most `MAX_STEP`."""

    def __init__(self) -> None:
        self.now = 0
        self.first_time: int | None = None  # timestamp of the first packet
        self.last_time: int | None = None  # timestamp of the last packet
        self._elapsed = 0  # less than `now` while packets are out of order
        self._last_jump_was_backward = False

    def advance(self, times: Column) -> Column:
        """Advance over the timestamps `times`, and return the clock value at each."""
        if not len(times):
            return times
        if self.first_time is None:
            self.first_time = int(times[0])
        steps = np.diff(times, prepend=times[0] if self.last_time is None else self.last_time)
        if steps.min() >= 0 and steps.max() <= MAX_STEP and self._elapsed == self.now:
            elapsed = times + (self.now + steps[0] - times[0])
            clock = elapsed
        else:
            elapsed = self._elapsed + self._limit_steps(steps).cumsum()
            clock = np.maximum.accumulate(elapsed.clip(min=self.now))
        self.now = int(clock[-1])
        self._elapsed = int(elapsed[-1])
        self.last_time = int(times[-1])
        return np.asarray(clock)

    def _limit_steps(self, steps: Column) -> Column:
        """A jump that follows a backward jump is a clock being set or another outlier, so it counts as zero."""
        jumps = np.flatnonzero(np.abs(steps) > MAX_STEP)
        is_backward = np.append(self._last_jump_was_backward, steps[jumps] < 0)
        steps[jumps[is_backward[:-1]]] = 0
        self._last_jump_was_backward = bool(is_backward[-1])
        return np.where(steps < -MAX_REORDERING, 0, steps.clip(max=MAX_STEP))


class SteadyClock(Clock):
    """For live capture: subtracts each packet's age from the monotonic clock, so setting the date has no effect."""

    def __init__(self) -> None:
        super().__init__()
        self._origin_ns = time.monotonic_ns()

    def advance(self, times: Column) -> Column:
        uptime = (time.monotonic_ns() - self._origin_ns) // 1000
        self.last_time = get_current_time()
        clock = np.maximum.accumulate((times + (uptime - self.last_time)).clip(self.now, uptime))
        self.now = int(clock[-1]) if len(clock) else max(self.now, uptime - MAX_CAPTURE_DELAY)
        return np.asarray(clock)
