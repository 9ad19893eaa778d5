"""Bounded state for inspectors."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar

K = TypeVar("K")
V = TypeVar("V")

MAX_GROUPS = 4096
MAX_PEERS = 32  # in one group
MAX_ESTABLISHED_PEERS = 4


class BoundedDict(dict[K, V]):
    """A dictionary that drops half of its entries when it reaches `capacity`: the lowest `rank`, then the oldest.

    With a rank that grows as an entry is confirmed, a flood of forged keys evicts only itself.
    """

    def __init__(self, capacity: int, rank: Callable[[V], Any] = lambda _: 0) -> None:
        super().__init__()
        self._capacity = capacity
        self._rank = rank

    def add(self, key: K, value: V) -> V:
        """Store and return `value`."""
        if len(self) >= self._capacity and key not in self:
            for evicted in sorted(self, key=lambda existing: self._rank(self[existing]))[: self._capacity // 2]:
                del self[evicted]
        self[key] = value
        return value


class Peer(Protocol):
    first_clock: int
    last_clock: int
    is_rogue: bool


P = TypeVar("P", bound=Peer)


class PeerTable(Generic[K, P]):
    """The servers or routers in each group, such as a segment, by address. The longest-lived survive a flood."""

    def __init__(self) -> None:
        self._groups: BoundedDict[K, BoundedDict[int, P]] = BoundedDict(
            MAX_GROUPS, lambda peers: max(map(_get_lifetime, peers.values()))
        )

    def get_peers(self, group: K) -> dict[int, P]:
        return self._groups.get(group) or {}

    def add(self, group: K, address: int, peer: P) -> P:
        peers = self._groups.get(group) or self._groups.add(group, BoundedDict(MAX_PEERS, _rank_peer))
        return peers.add(address, peer)

    def list_established(self, group: K) -> list[P]:
        """Return the first few peers of `group` that have not been reported."""
        return list(
            islice((peer for peer in self.get_peers(group).values() if not peer.is_rogue), MAX_ESTABLISHED_PEERS)
        )

    def list_peers(self) -> Iterator[tuple[K, P]]:
        return ((group, peer) for group, peers in self._groups.items() for peer in peers.values())


def _get_lifetime(peer: Peer) -> int:
    return peer.last_clock - peer.first_clock


def _rank_peer(peer: Peer) -> tuple[int, ...]:
    return not peer.is_rogue, _get_lifetime(peer), -peer.first_clock


class RateWindows(Generic[K]):
    """Tells, for each key, whether `limit` events have occurred within `duration` microseconds."""

    def __init__(self, limit: int, duration: int) -> None:
        self._clocks: BoundedDict[K, deque[int]] = BoundedDict(MAX_GROUPS, len)
        self._limit = limit
        self._duration = duration

    def record(self, key: K, clock: int, weight: int = 1) -> bool:
        """Record `weight` events at `clock`, and return whether the limit is reached."""
        clocks = self._clocks.get(key) or self._clocks.add(key, deque(maxlen=self._limit))
        clocks.extend([clock] * weight)
        return len(clocks) == self._limit and clock - clocks[0] <= self._duration
