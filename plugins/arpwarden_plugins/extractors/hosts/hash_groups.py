"""Groups rows by the results of `hash_columns`, several times faster than `np.unique` and `np.isin` do."""

from typing import NamedTuple

import numpy as np

from arpwarden import Column

ROW_BITS = 18  # enough for a window and for the contact log; the other bits of a hash identify its group
ROW_MASK = (1 << ROW_BITS) - 1
BUCKET_BITS = 16


class HashGroups(NamedTuple):
    first_indices: Column  # of each group, in the order of their hashes
    group_indices: Column  # of each row


def group_hashes(hashes: Column) -> HashGroups:
    """Sorting values that carry their own index replaces a stable `argsort`."""
    tagged = hashes & ~ROW_MASK
    tagged |= np.arange(len(hashes))
    tagged.sort()
    rows = tagged & ROW_MASK
    tagged >>= ROW_BITS
    is_first = np.ones(len(hashes), bool)
    is_first[1:] = tagged[1:] != tagged[:-1]
    group_indices = np.empty(len(hashes), np.intp)
    group_indices[rows] = is_first.cumsum() - 1
    return HashGroups(rows.compress(is_first), group_indices)


def get_group_sizes(hashes: Column) -> Column:
    """Return, for each row, the number of rows with its hash."""
    group_indices = group_hashes(hashes).group_indices
    return np.bincount(group_indices).take(group_indices)


def find_possible_members(hashes: Column, member_hashes: Column) -> Column:
    """Return the indices of all `hashes` that are among `member_hashes`, and of some others."""
    is_used = np.zeros(1 << BUCKET_BITS, bool)
    is_used[_get_buckets(member_hashes)] = True
    return np.flatnonzero(is_used.take(_get_buckets(hashes)))


def find_possibly_frequent(hashes: Column, min_count: int) -> Column:
    """Return the indices of all `hashes` that occur at least `min_count` times, and of some others."""
    buckets = _get_buckets(hashes, min(len(hashes).bit_length(), BUCKET_BITS))
    return np.flatnonzero((np.bincount(buckets) >= min_count).take(buckets))


def _get_buckets(hashes: Column, bit_count: int = BUCKET_BITS) -> Column:
    return (hashes.view(np.uint64) >> (64 - bit_count)).view(np.intp)
