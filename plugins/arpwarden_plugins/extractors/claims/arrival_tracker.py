"""Records when other hosts sent frames to a disputed claim, which shows whether the claimant responds as a holder."""

from bisect import bisect_left, bisect_right
from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from arpwarden import BROADCAST, SECOND, Column, Packets, is_ipv6
from arpwarden_plugins.extractors.claims.frame_classifier import fold_ips
from arpwarden_plugins.extractors.claims.records import ClaimBinding

MAX_WATCHED_BINDINGS = 256
WATCH_TIMEOUT_US = 900 * SECOND  # since the last query
RESPONSE_TIMEOUT_US = SECOND  # also the minimum distance between two recorded arrivals
MAX_ARRIVALS = 8
REQUEST_FLAG = 1 << 32  # beside a 32-bit IP
MULTIPLIER = 0x2545_F491_4F6C_DD1D
KEY_MASK = (1 << 63) - 1

Integers = TypeVar("Integers", int, Column)


@dataclass(slots=True)
class ArrivalSeries:
    key: int
    next_clock: int  # earlier frames are not recorded
    clocks: tuple[int, ...] = ()


class Arrivals(NamedTuple):
    """The clocks of the latest frames for a binding's address that have had `RESPONSE_TIMEOUT_US` to be answered."""

    packets: tuple[int, ...] = ()  # IP packets to its MAC
    polls: tuple[int, ...] = ()  # ARP or NDP requests to its MAC
    broadcasts: tuple[int, ...] = ()  # requests to all hosts


class Watch(NamedTuple):
    query_clock: int
    series: list[ArrivalSeries]  # in the field order of `Arrivals`


class DestinationIndex:
    """The frames of one batch by destination. It is sorted on first use, so it costs nothing without a dispute."""

    def __init__(self, packets: Packets) -> None:
        self.packets = packets

    @cached_property
    def _sorted_columns(self) -> tuple[memoryview, memoryview]:
        """Return the keys and the clocks of the frames, ordered by key and then by clock."""
        packets = self.packets
        arp = packets.arp
        ips = fold_ips(*packets.get_dst_ips(np.arange(len(packets))))
        targets = fold_ips(arp.target_prefix, arp.target_ip)
        is_request = ~arp.is_reply & (targets != fold_ips(arp.sender_prefix, arp.sender_ip))
        ips[arp.row] = np.where(is_request, targets | REQUEST_FLAG, 0)
        macs = np.where(packets.dst_mac >> 40 & 1, BROADCAST, packets.dst_mac)
        keys = _compute_keys(macs, packets.segment, ips)
        order = keys.argsort(kind="stable")
        return keys[order].data, packets.clock[order].data

    def record_arrivals(self, series: ArrivalSeries, end_clock: int) -> None:
        """Append the frames of `series` up to `end_clock`."""
        if series.next_clock > end_clock:
            return
        keys, clocks = self._sorted_columns
        index = bisect_left(keys, series.key)
        end = bisect_right(clocks, end_clock, index, bisect_right(keys, series.key, index))
        while (index := bisect_left(clocks, series.next_clock, index, end)) < end:
            # At the end of a batch, one arrival can be too recent for the next query.
            series.clocks = (*series.clocks[-MAX_ARRIVALS:], clocks[index])
            series.next_clock = clocks[index] + RESPONSE_TIMEOUT_US


class ArrivalTracker:
    """A binding is watched from its first query. Only clocks select frames, so batch boundaries change no result."""

    def __init__(self) -> None:
        self._watches: OrderedDict[ClaimBinding, Watch] = OrderedDict()  # least recently queried first

    def start_batch(self, packets: Packets) -> None:
        self._index = DestinationIndex(packets)

    def finish_batch(self) -> None:
        now = int(self._index.packets.clock[-1])
        for binding, watch in list(self._watches.items()):
            if now - watch.query_clock > WATCH_TIMEOUT_US:
                del self._watches[binding]
                continue
            for series in watch.series:
                self._index.record_arrivals(series, now)
        del self._index

    def get_arrivals(self, binding: ClaimBinding, now: int) -> Arrivals:
        watch = self._watches.pop(binding, None)
        is_watched = watch is not None and now - watch.query_clock <= WATCH_TIMEOUT_US
        all_series = watch.series if watch and is_watched else self._create_series(binding, now)
        self._watches[binding] = Watch(now, all_series)
        if len(self._watches) > MAX_WATCHED_BINDINGS:
            self._watches.popitem(last=False)
        end_clock = now - RESPONSE_TIMEOUT_US
        fields = []
        for series in all_series:
            self._index.record_arrivals(series, end_clock)
            fields.append(series.clocks[: bisect_right(series.clocks, end_clock)][-MAX_ARRIVALS:])
        return Arrivals(*fields)

    def _create_series(self, binding: ClaimBinding, now: int) -> list[ArrivalSeries]:
        ip = binding.address.ip
        if is_ipv6(ip):
            upper, lower = np.frombuffer(ip.to_bytes(16), ">i8").astype(np.int64).reshape(2, 1)
            ip = int(fold_ips(upper, lower)[0])
        mac = binding.device.mac
        segment_index = self._index.packets.segments.index(binding.device.lan.segment)
        request = ip | REQUEST_FLAG
        destinations = (mac, ip), (mac, request), (BROADCAST, request)
        return [ArrivalSeries(_compute_keys(mac, segment_index, ip), now + 1) for mac, ip in destinations]


def _compute_keys(macs: Integers, segment_indices: Integers, ips: Integers) -> Integers:
    """Return 63-bit hashes. Python integers give the same result as columns, without NumPy's cost per call."""
    return (macs * MULTIPLIER ^ segment_indices << 33 ^ ips) & KEY_MASK
