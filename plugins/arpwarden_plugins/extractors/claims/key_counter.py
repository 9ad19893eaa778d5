"""Counts frames per key in NumPy, and yields to Python only the frames for which a sample is scheduled."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from heapq import heappop, heappush
from typing import Generic, TypeVar

import numpy as np

from arpwarden import SECOND, Column
from arpwarden_plugins.extractors.claims.last_seen_cache import allocate_lazy_zeros

CACHE_BITS = 18
MAX_LIFETIME_CREDIT_US = 86_400 * SECOND  # in the eviction order
MAX_NEW_KEYS_PER_SECOND = 256  # per group
OVERFLOW_ID = 0  # the id under which keys over that rate are counted

T = TypeVar("T")


class KeyCounter(Generic[T]):
    """Gives each key a small integer id, under which the caller may store an item in `values`.

    The first frame of a key is always sampled, and `schedule_sample` selects the next. During a sample, `get_count` and
    `get_last_clock` answer as of the sampled frame, so no result depends on batch boundaries. `on_evict` receives
    the value of each key that is evicted when all `capacity` ids are in use. Values for which
    `is_protected(value, clock)` is true are evicted last.
    """

    def __init__(
        self, capacity: int, on_evict: Callable[[T], None], is_protected: Callable[[T, int], bool] = lambda *_: False
    ) -> None:
        self.values: dict[int, T] = {}
        self._on_evict = on_evict
        self._is_protected = is_protected
        self._ids_by_key: dict[int, int] = {}
        self._free_ids = array("i", np.arange(capacity, OVERFLOW_ID, -1, dtype=np.intc).tobytes())
        self._current_second = 0
        self._new_keys_by_group = Counter[int]()
        # A direct-mapped cache of `_ids_by_key`, for vectorised lookup.
        self._cached_keys = allocate_lazy_zeros(1 << CACHE_BITS, np.uint64)
        self._cached_ids = allocate_lazy_zeros(1 << CACHE_BITS, np.int64)

        # Columns indexed by id. `_counts` and `_last_clocks` exclude the chunk that is being sampled.
        self._table = allocate_lazy_zeros(6 * (capacity + 1), np.int64).reshape(6, -1)
        self._counts = self._table[0]
        self._first_clocks = self._table[1]
        self._last_clocks = self._table[2]
        self._chunk_last_clocks = self._table[3]
        self._due_clocks = self._table[4]
        self._due_counts = self._table[5]
        # Memory views access single items several times faster than arrays do.
        self._count_view: memoryview = self._counts.data
        self._last_clock_view: memoryview = self._last_clocks.data
        self._due_clock_view: memoryview = self._due_clocks.data
        self._due_count_view: memoryview = self._due_counts.data

        # The chunk that is being sampled.
        empty_view = self._count_view[:0]
        self._sorted_rows = empty_view  # by id, then by row
        self._range_ends = empty_view  # for each id, the end of its rows in `_sorted_rows`
        self._chunk_clock = empty_view
        self._current_row = -1
        self._sample_heap: list[tuple[int, int]] = []  # row and id
        self._scheduled_rows: dict[int, int] = {}  # by id; other heap entries of that id are obsolete

    def sample_frames(self, keys: Column, groups: Column, clock: Column) -> Generator[tuple[int, int], None, None]:
        """Count a batch, and yield the row and the key id of each frame that is due, in row order.

        A caller that stops early must close the generator before the next batch.
        """
        start = 0
        window = slice(None)
        while start < len(keys):
            key_ids, is_full = self._assign_ids(keys[window], groups[window], clock[window])
            end = start + len(key_ids)
            yield from self._count_chunk(key_ids, clock[start:end], start)
            if is_full:
                self._evict_keys(int(clock[end]))
            # A flood splits a batch into many chunks. Searching the whole remainder for each would be quadratic.
            start = end
            window = slice(end, end + 2 * len(key_ids) + MAX_NEW_KEYS_PER_SECOND)

    def schedule_sample(self, key_id: int, clock: int, count: int) -> None:
        """Sample the key's next frame that reaches either `clock` or a total of `count` frames."""
        self._due_clock_view[key_id] = clock
        self._due_count_view[key_id] = count
        self._enqueue_sample(key_id)

    def schedule_now(self, key_id: int) -> None:
        self.schedule_sample(key_id, 0, 0)

    def get_count(self, key_id: int) -> int:
        start, position, _ = self._get_row_range(key_id)
        return self._count_view[key_id] + position - start

    def get_last_clock(self, key_id: int) -> int:
        start, position, _ = self._get_row_range(key_id)
        if position > start:
            return self._chunk_clock[self._sorted_rows[position - 1]]
        return self._last_clock_view[key_id]

    def _get_row_range(self, key_id: int) -> tuple[int, int, int]:
        """Return the indices in `_sorted_rows` of the key's first row, its first row after the sample, and its end."""
        if key_id >= len(self._range_ends):
            return 0, 0, 0
        start = self._range_ends[key_id - 1] if key_id else 0
        end = self._range_ends[key_id]
        return start, bisect_right(self._sorted_rows, self._current_row, start, end), end

    def _enqueue_sample(self, key_id: int) -> None:
        self._scheduled_rows.pop(key_id, None)
        start, position, end = self._get_row_range(key_id)
        if position == end:
            return
        due_clock = self._due_clock_view[key_id]
        index_by_clock = bisect_left(self._sorted_rows, due_clock, position, end, key=self._chunk_clock.__getitem__)
        index_by_count = start + self._due_count_view[key_id] - self._count_view[key_id] - 1
        index = max(position, min(index_by_clock, index_by_count))
        if index < end:
            self._scheduled_rows[key_id] = row = self._sorted_rows[index]
            heappush(self._sample_heap, (row, key_id))

    def _count_chunk(self, key_ids: Column, clock: Column, first_row: int) -> Iterator[tuple[int, int]]:
        chunk_counts = np.bincount(key_ids)
        present_ids = np.flatnonzero(chunk_counts)
        totals = self._counts[present_ids] + chunk_counts[present_ids]
        self._chunk_last_clocks[key_ids] = clock  # for a repeated index, NumPy keeps the last value
        last_clocks = self._chunk_last_clocks[present_ids]
        is_due = (last_clocks >= self._due_clocks[present_ids]) | (totals >= self._due_counts[present_ids])
        if is_due.any():
            self._sorted_rows = _sort_rows_by_id(key_ids).data
            self._range_ends = chunk_counts.cumsum().data
            self._chunk_clock = clock.data
            self._current_row = -1
            for key_id in present_ids[is_due].tolist():
                self._enqueue_sample(key_id)
        try:
            while self._sample_heap:
                row, key_id = heappop(self._sample_heap)
                if self._scheduled_rows.get(key_id) == row:
                    del self._scheduled_rows[key_id]
                    self._current_row = row
                    yield first_row + row, key_id
        finally:  # if the caller raises an exception, the remaining samples stay due for the next batch
            self._sample_heap.clear()
            self._scheduled_rows.clear()
            self._range_ends = self._range_ends[:0]
            self._counts[present_ids] = totals
            self._last_clocks[present_ids] = last_clocks

    def _assign_ids(self, keys: Column, groups: Column, clock: Column) -> tuple[Column, bool]:
        """Return the ids of the longest prefix of `keys` that can be resolved, and whether the rest needs eviction."""
        slots = (keys >> (64 - CACHE_BITS)).view(np.int64)
        key_ids = self._cached_ids.take(slots)
        misses = np.flatnonzero(self._cached_keys.take(slots) != keys)
        if not len(misses):
            return key_ids, False
        distinct_keys, first_indices, inverse = np.unique(keys[misses], return_index=True, return_inverse=True)
        first_rows = misses[first_indices]
        distinct_ids = np.array([self._ids_by_key.get(key, OVERFLOW_ID) for key in distinct_keys.tolist()])

        new_indices = np.flatnonzero(distinct_ids == OVERFLOW_ID)
        new_indices = new_indices[first_rows[new_indices].argsort()]
        new_ids, end, is_full = self._allocate_ids(first_rows[new_indices], keys, groups, clock)
        distinct_ids[new_indices] = new_ids

        has_id = distinct_ids != OVERFLOW_ID
        allocated = new_indices[has_id[new_indices]]
        self._table[:, distinct_ids[allocated]] = 0
        self._first_clocks[distinct_ids[allocated]] = clock[first_rows[allocated]]
        updated_slots = slots[first_rows[has_id]]
        self._cached_keys[updated_slots] = distinct_keys[has_id]
        self._cached_ids[updated_slots] = distinct_ids[has_id]
        key_ids[misses] = distinct_ids[inverse]
        return key_ids[:end], is_full

    def _allocate_ids(self, rows: Column, keys: Column, groups: Column, clock: Column) -> tuple[Column, int, bool]:
        """Return an id for the new key in each of `rows`, the row at which the chunk ends, and whether ids ran out."""
        new_ids = np.full(len(rows), OVERFLOW_ID)
        end = len(keys)
        columns = (rows, keys[rows], groups[rows], clock[rows] // SECOND)
        for index, (row, key, group, second) in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
            if row >= end:
                break
            if second != self._current_second:
                self._current_second = second
                self._new_keys_by_group = Counter()
            if self._new_keys_by_group[group] >= MAX_NEW_KEYS_PER_SECOND:
                if end == len(keys):  # the key may get an id in the next second, so the chunk ends there
                    end = int(clock.searchsorted((second + 1) * SECOND))
            elif self._free_ids:
                self._new_keys_by_group[group] += 1
                new_ids[index] = self._ids_by_key[key] = self._free_ids.pop()
            else:
                return new_ids, row, True
        return new_ids, end, False

    def _evict_keys(self, now: int) -> None:
        """Evict 25% of the keys: those without a value, then the short-lived and stale, such as a flood's own."""
        lifetimes = np.minimum(self._last_clocks - self._first_clocks, MAX_LIFETIME_CREDIT_US)
        ranks = lifetimes - (now - self._last_clocks) // 16
        has_value = np.zeros(len(ranks), bool)
        has_value[list(self.values)] = True
        evicted_count = len(ranks) // 4
        is_protected = np.zeros(len(ranks), bool)
        if len(self.values) + evicted_count >= len(ranks):  # otherwise no key with a value is evicted
            is_protected[[key_id for key_id, value in self.values.items() if self._is_protected(value, now)]] = True
        order = np.lexsort((ranks[1:], has_value[1:], is_protected[1:]))
        evicted_ids = 1 + order[:evicted_count]  # never `OVERFLOW_ID`
        self._free_ids = array("i", evicted_ids.tolist())
        free_ids = set(self._free_ids)
        self._ids_by_key = {key: key_id for key, key_id in self._ids_by_key.items() if key_id not in free_ids}
        self._cached_keys[:] = 0
        for key_id in evicted_ids[has_value[evicted_ids]].tolist():
            self._on_evict(self.values.pop(key_id))


def _sort_rows_by_id(key_ids: Column) -> Column:
    """Return the result of a stable `argsort`, faster."""
    row_bits = len(key_ids).bit_length()
    dtype = np.uint32 if row_bits + int(key_ids.max()).bit_length() <= 32 else np.uint64  # sorts twice as fast
    rows: Column = key_ids.astype(dtype) << row_bits
    rows |= np.arange(len(rows), dtype=dtype)
    rows.sort()
    rows &= (1 << row_bits) - 1
    return rows
