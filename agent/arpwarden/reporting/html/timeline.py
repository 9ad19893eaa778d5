"""The chart of which MAC claimed an address when."""

from typing import NamedTuple

import numpy as np

from arpwarden.events import format_time
from arpwarden.packets import SECOND, Column

WIDTH = 1000  # horizontal positions are integers from 0 to this
MAX_TRACKS = 5
MAX_TICKS = 6
MIN_MARGIN = 30 * SECOND  # before and after the suspect's claims
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
TICK_STEPS = (
    *(count * SECOND for count in (1, 2, 5, 10, 15, 30)),
    *(count * MINUTE for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 4, 6, 12)),
)


class TimeRange(NamedTuple):
    """Microseconds since the Unix epoch."""

    start: int
    end: int

    def to_positions(self, times: Column) -> Column:
        offsets = np.clip(times, self.start, self.end) - self.start
        return np.asarray(np.rint(offsets / (self.end - self.start) * WIDTH), int)


class Bar(NamedTuple):
    position: int
    width: int


class Track(NamedTuple):
    """The row of one MAC."""

    mac: int
    claim_count: int  # within the chart's time range
    claim_positions: list[int]
    bars: list[Bar]  # from each of its claims until another MAC's


class Tick(NamedTuple):
    position: int
    label: str


class Timeline(NamedTuple):
    tracks: list[Track]
    omitted_mac_count: int
    ticks: list[Tick]


def build_timeline(claims: Column, suspect_mac: int, owner_mac: int | None, capture: TimeRange) -> Timeline | None:
    """Chart the time around the suspect's claims. `claims` are all those to one address, from a `ClaimLog`."""
    claims = claims[np.argsort(claims["time"], kind="stable")]
    times = claims["time"]
    macs = claims["mac"]
    suspect_times = times[macs == suspect_mac]
    if not len(suspect_times):
        return None
    shown_range = _select_range(int(suspect_times[0]), int(suspect_times[-1]), capture)
    positions = shown_range.to_positions(times)
    # Nothing shows that the suspect kept the address after its last claim.
    end_positions = np.append(positions[1:], positions[-1] if macs[-1] == suspect_mac else WIDTH)
    is_in_range = (times >= shown_range.start) & (times <= shown_range.end)

    visible_macs = dict.fromkeys(macs[is_in_range | (end_positions > positions) | (macs == owner_mac)].tolist())
    track_macs = sorted(visible_macs, key=lambda mac: (mac != owner_mac, mac != suspect_mac))[:MAX_TRACKS]
    tracks = []
    for mac in track_macs:
        claim_positions = positions[(macs == mac) & is_in_range]
        bars = _merge_bars(positions[macs == mac], end_positions[macs == mac])
        tracks.append(Track(mac, len(claim_positions), np.unique(claim_positions).tolist(), bars))
    return Timeline(tracks, len(visible_macs) - len(tracks), _build_ticks(shown_range))


def _select_range(first_claim_time: int, last_claim_time: int, capture: TimeRange) -> TimeRange:
    """A capture's clock may have jumped, so `capture` need not contain the claims."""
    margin = max(last_claim_time - first_claim_time, MIN_MARGIN)
    start = min(max(first_claim_time - margin, capture.start), first_claim_time)
    end = max(min(last_claim_time + margin, capture.end), last_claim_time, start + SECOND)
    return TimeRange(start, end)


def _merge_bars(starts: Column, ends: Column) -> list[Bar]:
    """Return the union of the intervals from each of `starts` to the same index of `ends`."""
    is_covered = np.cumsum(np.bincount(starts, minlength=WIDTH + 1) - np.bincount(ends, minlength=WIDTH + 1)) > 0
    edges = np.flatnonzero(np.diff(is_covered, prepend=False))
    return [Bar(start, end - start) for start, end in edges.reshape(-1, 2).tolist()]


def _build_ticks(shown_range: TimeRange) -> list[Tick]:
    start, end = shown_range
    min_step = (end - start) // MAX_TICKS + 1
    step = next((step for step in TICK_STEPS if step >= min_step), (min_step // DAY + 1) * DAY)
    if step < MINUTE:
        label_slice = slice(11, 19)  # hh:mm:ss
    elif step < DAY:
        label_slice = slice(11, 16)  # hh:mm
    else:
        label_slice = slice(0, 10)  # the date
    times = range(start + -start % step, end + 1, step)
    positions = shown_range.to_positions(np.array(times, np.int64)).tolist()
    return [Tick(position, format_time(time)[label_slice]) for position, time in zip(positions, times, strict=True)]
