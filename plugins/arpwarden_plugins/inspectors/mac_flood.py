"""The `mac_flood` inspector: frames from so many forged source MACs that a switch's table overflows."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from arpwarden import SECOND, Alert, Column, IncidentKind, Inspector, Moment, Options, Packets, hookimpl
from arpwarden_plugins.inspectors.hosts import get_oui, is_locally_administered

MAC_FLOOD = IncidentKind(
    name="mac_flood",
    title="MAC flooding",
    default_severity="high",
    headline="A flood of forged MAC addresses",
    technique="T1557",
    rule_id=1_557_019,
    advice="Find the switch port with an unusual number of MAC addresses and disconnect it.\n"
    "While its table is full, a switch sends every device's traffic to all ports: treat that traffic as exposed.\n"
    "Limit the number of MAC addresses on access ports (port security).",
    display_filter="eth",
)

WINDOW = 10 * SECOND
RANDOM_LIMIT = 500  # new MACs in WINDOW, if they are random
ANY_LIMIT = 30_000  # new MACs in WINDOW, however they look: more than a segment has hosts
WARM_LIMIT = 3000  # likewise after WARM_UP, when the active hosts are known
WARM_UP = 600 * SECOND
MAX_KNOWN_MACS = 100_000
MAX_WINDOW_MACS = 60_000
CACHE_BITS = 17
HASH_MULTIPLIER = np.uint64(0x9E37_79B9_7F4A_7C15)
DHCP_SERVER_PORT = 67  # forged DHCP clients are `dhcp_starvation`


@dataclass(slots=True)
class SegmentWindow:
    """The new MACs of one segment in the current window."""

    first: Moment
    count: int = 0
    global_count: int = 0  # not locally administered
    ouis: set[int] = field(default_factory=set)
    is_flooded: bool = False

    @property
    def is_random(self) -> bool:
        """Real hosts share vendors, except for private addresses, which are all locally administered."""
        return len(self.ouis) >= 0.9 * self.count and self.global_count >= 0.25 * self.count


@dataclass(slots=True)
class Flood:
    first: Moment
    last: Moment
    count: int


class MacFloodInspector(Inspector):
    """Reports a burst of new source MACs. It cannot name a suspect, because every address in the frames is forged."""

    kinds = (MAC_FLOOD,)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._known_macs: set[int] = set()  # seen in an earlier window that had no flood
        self._cache = np.zeros(1 << CACHE_BITS, np.int64)  # direct-mapped subset of `_known_macs`
        self._window_index = 0
        self._window_macs: dict[int, int] = {}  # each with the index of its segment
        self._windows: dict[int, SegmentWindow] = {}  # by segment index
        self._floods: dict[int, Flood] = {}

    def inspect(self, packets: Packets) -> Iterator[Alert]:
        # The cache only saves work: a MAC that it holds would be skipped in the loop too.
        rows = np.flatnonzero(self._cache.take(_get_slots(packets.src_mac)) != packets.src_mac)
        if not len(rows):
            return
        rows = rows[(packets.dst_port[rows] != DHCP_SERVER_PORT) & (packets.src_mac[rows] != 0)]
        columns = rows, packets.src_mac[rows], packets.segment[rows], packets.clock[rows] // WINDOW
        for row, mac, segment_index, window_index in zip(*(column.tolist() for column in columns), strict=True):
            if window_index != self._window_index:
                self._start_window(window_index)
            if mac not in self._known_macs and mac not in self._window_macs:
                yield from self._record_new_mac(packets, row, mac, segment_index)

    def _start_window(self, window_index: int) -> None:
        macs = [mac for mac, index in self._window_macs.items() if not self._windows[index].is_flooded]
        macs = macs[: MAX_KNOWN_MACS - len(self._known_macs)]
        self._known_macs.update(macs)
        column = np.array(macs, np.int64)
        self._cache[_get_slots(column)] = column
        self._window_index = window_index
        self._window_macs = {}
        self._windows = {}

    def _record_new_mac(self, packets: Packets, row: int, mac: int, segment_index: int) -> Iterator[Alert]:
        window = self._windows.get(segment_index)
        if window is None:
            window = self._windows[segment_index] = SegmentWindow(Moment.from_row(packets, row))
        if len(self._window_macs) < MAX_WINDOW_MACS:
            self._window_macs[mac] = segment_index
        window.count += 1
        if window.count <= RANDOM_LIMIT:
            window.ouis.add(get_oui(mac))
            window.global_count += not is_locally_administered(mac)
        if window.count % RANDOM_LIMIT:
            return
        at = Moment.from_row(packets, row)
        is_random = window.count == RANDOM_LIMIT and window.is_random
        if not (window.is_flooded or is_random or window.count >= (WARM_LIMIT if at.clock > WARM_UP else ANY_LIMIT)):
            return
        flood = self._floods.get(segment_index)
        if flood is None or at.clock - flood.last.clock > WARM_UP:
            flood = self._floods[segment_index] = Flood(window.first, at, 0)
        flood.count += RANDOM_LIMIT if window.is_flooded else window.count
        flood.last = at
        window.is_flooded = True
        reason = (
            f"At least {flood.count:,} new source MACs appeared in {(at.clock - flood.first.clock) / SECOND:.1f} s "
            f"(frames {flood.first.frame} to {at.frame})."
        )
        segment = packets.segments[segment_index]
        yield Alert(
            kind=MAC_FLOOD, at=at, segment=segment, reasons=[reason], cited_frames=[flood.first.frame, at.frame]
        )


def _get_slots(macs: Column) -> Column:
    return ((macs.view(np.uint64) * HASH_MULTIPLIER) >> np.uint64(64 - CACHE_BITS)).view(np.int64)


@hookimpl
def arpwarden_inspector() -> type[Inspector]:
    return MacFloodInspector
