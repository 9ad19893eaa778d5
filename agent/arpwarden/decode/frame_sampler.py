"""Selects the frames of a flood that are copied as evidence. The selection is independent of batch boundaries.

The first `UNSAMPLED_FRAMES_PER_SECOND` frames of each second are all selected. After those, a frame is a candidate if
its claim was seen in an earlier second, since a spoofed claim must be repeated, or if its sender is already known.
"""

import numpy as np

from arpwarden.packets import SECOND, Column

UNSAMPLED_FRAMES_PER_SECOND = 100
MAX_FRAMES_PER_CLAIM = 4  # in one second, as are the next two
MAX_FRAMES_PER_SENDER = 16
MAX_FRAMES_PER_CLASS = 200  # the two classes are repeated and new claims
SET_INDEX_BITS = 18
LIMIT_INDEX_BITS = 16
HASH_MULTIPLIER = np.uint64(0x9E37_79B9_7F4A_7C15)


def hash_columns(*columns: Column) -> Column:
    """Return a uint64 hash of each row. It has no random key, so a replay always selects the same frames."""
    state = np.full(len(columns[0]), HASH_MULTIPLIER)  # small values must not hash to zero, which marks an empty slot
    for column in columns:
        state ^= column.astype(np.uint64)
        state *= HASH_MULTIPLIER
        state ^= state >> 32
    return state


class FixedSizeSet:
    """A direct-mapped set of hashes, in which a new key can replace an old one."""

    def __init__(self) -> None:
        self.slots = np.zeros(1 << SET_INDEX_BITS, np.uint32)

    def add(self, keys: Column) -> None:
        self.slots[_get_slot_indexes(keys, SET_INDEX_BITS)] = keys.astype(np.uint32)

    def contains_keys(self, keys: Column) -> Column:
        return np.asarray(self.slots[_get_slot_indexes(keys, SET_INDEX_BITS)] == keys.astype(np.uint32))


class PerKeyLimit:
    """Accepts the first `limit` occurrences of each key."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._counts = np.zeros(1 << LIMIT_INDEX_BITS, np.uint8)

    def accept(self, keys: Column) -> Column:
        """Return the sorted indexes of the accepted `keys`."""
        slots = _get_slot_indexes(keys, LIMIT_INDEX_BITS).astype(np.uint16)  # NumPy sorts 16-bit integers by radix
        candidates = np.flatnonzero(self._counts[slots] < self._limit)
        order = candidates[np.argsort(slots[candidates], kind="stable")]
        ranks = np.arange(len(order)) - np.searchsorted(slots[order], slots[order])
        accepted = np.sort(order[self._counts[slots[order]] + ranks < self._limit])
        np.add.at(self._counts, slots[accepted], 1)
        return accepted


class FrameSampler:
    def __init__(self) -> None:
        self._last_second = -1
        self._last_second_count = 0
        self._known_senders = FixedSizeSet()
        self._claims = FixedSizeSet()
        self._earlier_claims = FixedSizeSet()  # `_claims` at the start of `_sampled_second`
        self._sampled_second = -1
        self._limits: list[PerKeyLimit] = []

    def sample_frames(self, clock: Column, sender_keys: Column, claim_keys: Column) -> Column:
        """Return the mask of the selected frames. The keys come from `hash_columns`."""
        is_selected = np.ones(len(clock), bool)
        previous_end = 0
        for start, end in self._find_excess_ranges(clock // SECOND):
            self._known_senders.add(sender_keys[previous_end:start])
            indexes = self._sample_range(int(clock[start] // SECOND), sender_keys[start:end], claim_keys[start:end])
            is_selected[start:end] = False
            is_selected[start + indexes] = True
            previous_end = end
        self._known_senders.add(sender_keys[previous_end:])
        return is_selected

    def _find_excess_ranges(self, seconds: Column) -> list[tuple[int, int]]:
        """Return the index range of the frames beyond `UNSAMPLED_FRAMES_PER_SECOND` in each second that has any."""
        starts = np.flatnonzero(np.diff(seconds, prepend=seconds[0] - 1))
        ends = np.append(starts[1:], len(seconds))
        origins = starts.copy()  # negative if the second began in an earlier batch
        if seconds[0] == self._last_second:
            origins[0] -= self._last_second_count
        self._last_second = int(seconds[-1])
        self._last_second_count = int(ends[-1] - origins[-1])
        excess_starts = np.maximum(origins + UNSAMPLED_FRAMES_PER_SECOND, starts)
        has_excess = excess_starts < ends
        return list(zip(excess_starts[has_excess].tolist(), ends[has_excess].tolist(), strict=True))

    def _sample_range(self, second: int, sender_keys: Column, claim_keys: Column) -> Column:
        if second != self._sampled_second:
            self._sampled_second = second
            self._limits = list(map(PerKeyLimit, (MAX_FRAMES_PER_CLAIM, MAX_FRAMES_PER_SENDER, MAX_FRAMES_PER_CLASS)))
            self._earlier_claims.slots[:] = self._claims.slots
        self._claims.add(claim_keys)
        is_repeated = self._earlier_claims.contains_keys(claim_keys)
        indexes = np.flatnonzero(is_repeated | self._known_senders.contains_keys(sender_keys))
        # Repeated claims have separate limits, which new claims from the same sender cannot exhaust.
        limit_keys = ((claim_keys,), (sender_keys, is_repeated), (is_repeated,))
        for limit, columns in zip(self._limits, limit_keys, strict=True):
            indexes = indexes[limit.accept(hash_columns(*(column[indexes] for column in columns)))]
        return indexes


def _get_slot_indexes(keys: Column, bit_count: int) -> Column:
    return np.asarray(keys >> (64 - bit_count)).view(np.int64)
