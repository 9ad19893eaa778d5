"""A fixed-size, direct-mapped cache of the time at which each key last occurred, with vectorised access."""

import mmap

import numpy as np

from arpwarden import Column

SLOT_BITS = 17
ROW_BITS = 23  # far more than any batch needs
ROW_MASK = (1 << ROW_BITS) - 1
NEVER = 1 << 62


def hash_pairs(first: Column, second: Column, odd_multiplier: int = 0x9E37_79B9_7F4A_7C15) -> Column:
    """Return a non-zero 64-bit hash of each pair of 64-bit values."""
    key = first.view(np.uint64) * odd_multiplier
    key ^= key >> 32
    key += second.view(np.uint64)
    key *= 0xD6E8_FEB8_6659_FD93
    key |= 1
    return np.asarray(key)


def allocate_lazy_zeros(count: int, dtype: type) -> Column:
    """Return zeros whose pages are allocated on the first write, which the heap does not guarantee."""
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE), dtype)


class LastSeenCache:
    """Keeps the last clock of each key, until another key maps to its slot."""

    def __init__(self) -> None:
        self._keys = allocate_lazy_zeros(1 << SLOT_BITS, np.uint64)
        self._clocks = allocate_lazy_zeros(1 << SLOT_BITS, np.int64)
        self._is_empty = True

    def compute_ages(
        self, clock: Column, read_keys: Column, read_rows: Column, write_keys: Column, write_rows: Column
    ) -> Column:
        """Store `write_keys`, and return for each of `read_keys` the time since an earlier row wrote it, or `NEVER`.

        `read_rows` and `write_rows` are ascending indices into `clock`.
        """
        if len(write_keys):
            self._is_empty = False
        if self._is_empty:
            return np.full(len(read_keys), NEVER)
        read_slots = _get_slots(read_keys)
        cached_keys = self._keys.take(read_slots)
        cached_clocks = self._clocks.take(read_slots)
        if len(write_keys):
            write_slots = _get_slots(write_keys)
            write_clocks = clock.take(write_rows)
            # Only the reads and writes that share a slot need to be ordered.
            if len(reads := _find_shared_slots(read_slots, write_slots)):
                writes = _find_shared_slots(write_slots, read_slots.take(reads))
                read_positions = (read_slots << ROW_BITS | read_rows).take(reads)
                write_positions = (write_slots << ROW_BITS | write_rows).take(writes)
                matched_reads, matched_writes = _find_preceding_writes(read_positions, write_positions)
                reads = reads.take(matched_reads)
                writes = writes.take(matched_writes)
                cached_keys[reads] = write_keys.take(writes)
                cached_clocks[reads] = write_clocks.take(writes)
            self._keys[write_slots] = write_keys
            self._clocks[write_slots] = write_clocks
        return np.where(cached_keys == read_keys, clock.take(read_rows) - cached_clocks, NEVER)


def _find_shared_slots(slots: Column, other_slots: Column) -> Column:
    """Return the indices of the `slots` that also occur in `other_slots`."""
    is_used = np.zeros(1 << SLOT_BITS, bool)
    is_used[other_slots] = True
    return is_used.take(slots).nonzero()[0]


def _find_preceding_writes(reads: Column, writes: Column) -> tuple[Column, Column]:
    """Return the indices of the reads that follow a write to their slot, and of the last such write for each.

    Each input value is `slot << ROW_BITS | row`. A read sorts before a write in the same row.
    """
    # Sorting values that carry their own index is several times faster than `argsort`.
    operations = np.concatenate([reads, writes]) << ROW_BITS
    operations |= np.arange(len(operations))
    operations.sort()
    is_write = operations & ROW_MASK >= len(reads)
    last_writes = np.maximum.accumulate(np.where(is_write, operations, -1))
    matches = (~is_write & (last_writes >> 2 * ROW_BITS == operations >> 2 * ROW_BITS)).nonzero()[0]
    return operations.take(matches) & ROW_MASK, (last_writes.take(matches) & ROW_MASK) - len(reads)


def _get_slots(keys: Column) -> Column:
    return (keys >> (64 - SLOT_BITS)).view(np.int64)
