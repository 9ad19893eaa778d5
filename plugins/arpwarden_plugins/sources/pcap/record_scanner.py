"""Finds the offsets of records in a block, where only each record's length leads to the next.

One Python step for each record would be the slowest part of a replay. So record starts are guessed throughout the
block, and a chain is followed from every guess at once. A chain is used only if the true sequence of records arrives
exactly at its start. The result is therefore exact: a wrong guess costs only time.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from struct import Struct

import numpy as np
from numpy.lib.stride_tricks import as_strided

from arpwarden import Column
from arpwarden.headers import at_every_byte, prefetch

SAMPLE_RECORD_COUNT = 48  # scanned one by one, to estimate the record size
RECORDS_PER_CHAIN = 128
MIN_CHAIN_COUNT = 16
STEPS_PER_CHECK = 8
MAX_CHECK_COUNT = 64  # then the unfinished chains are continued one record at a time
MAX_WINDOW_BYTES = 1536


@dataclass(frozen=True)
class RecordFormat:
    byte_order: str  # < or >
    length_offset: int  # of the 32-bit length field in a record
    uncounted_bytes: int  # part of a record that the length field omits
    min_record_bytes: int
    max_record_bytes: int
    # From the block, evenly spaced window offsets and the window size, to the sorted likely starts in those windows.
    guess_starts: Callable[[Column, Column, int], Column]


def scan_records(data: Column, record_format: RecordFormat) -> tuple[Column, int]:
    """Return the offset of each complete record in `data`, and that of the first incomplete or invalid one."""
    sample, offset = _scan_sequentially(data, record_format, 0, len(data), SAMPLE_RECORD_COUNT)
    stride = offset // SAMPLE_RECORD_COUNT * RECORDS_PER_CHAIN // 4 * 4
    if len(sample) < SAMPLE_RECORD_COUNT or len(data) - offset < stride * MIN_CHAIN_COUNT:
        remaining, offset = _scan_sequentially(data, record_format, offset, len(data), len(data))
        return np.array(sample + remaining, np.int64), offset

    window_bytes = min(stride // 16 // 4 * 4, MAX_WINDOW_BYTES)
    guesses = record_format.guess_starts(data, np.arange(offset + stride, len(data) - stride, stride), window_bytes)
    is_first_in_window = np.diff((guesses - offset) // stride, prepend=0) > 0
    starts = np.append(offset, guesses[is_first_in_window])
    limits = np.append(starts[1:], len(data))
    offsets = np.concatenate([sample, *_join_chains(data, record_format, starts, limits)])
    sizes = np.diff(offsets)
    has_valid_size = (sizes >= record_format.min_record_bytes) & (sizes <= record_format.max_record_bytes)
    is_valid = has_valid_size & (offsets[1:] <= len(data))
    record_count = len(sizes) if is_valid.all() else int(is_valid.argmin())
    return offsets[:record_count], int(offsets[record_count])


def view_windows(data: Column, offsets: Column, width: int) -> Column:
    """Return a view of `data` with one row of `width` items at each of the evenly spaced `offsets`."""
    strides = (int(offsets[1] - offsets[0]) * data.itemsize, data.itemsize)
    return as_strided(data[offsets[0] :], (len(offsets), width), strides, writeable=False)


def find_matches(is_match: Column, offsets: Column) -> Column:
    """Return the offsets in the block of the true items of `is_match`, a mask of the windows at `offsets`."""
    row, column = np.divmod(np.flatnonzero(is_match), is_match.shape[1])
    return np.asarray(offsets[row] + column)


def _join_chains(data: Column, record_format: RecordFormat, starts: Column, limits: Column) -> Iterator[Column]:
    """Yield every offset that the length fields lead to from `starts[0]`, valid or not."""
    chain_offsets, ends = _follow_chains(data, record_format, starts, limits)
    disconnected_chains = np.append(np.flatnonzero(ends[:-1] != limits[:-1]), len(starts) - 1)
    chain = 0
    while True:
        last_chain = int(disconnected_chains[disconnected_chains.searchsorted(chain)])
        connected = chain_offsets[chain : last_chain + 1]
        yield connected[connected < ends[chain : last_chain + 1, None]]
        offset = int(ends[last_chain])
        chain = last_chain + 1
        while chain == len(starts) or offset != starts[chain]:  # scan until a record starts where a chain does
            limit = int(limits[chain - 1])
            gap_offsets, offset = _scan_sequentially(data, record_format, offset, limit, len(data))
            yield np.array(gap_offsets, np.int64)
            if offset < limit or chain == len(starts):
                yield np.array([offset])
                return
            if offset > limit:
                chain += 1


def _scan_sequentially(
    data: Column, record_format: RecordFormat, offset: int, limit: int, max_count: int
) -> tuple[list[int], int]:
    """Return the offsets of up to `max_count` valid records from `offset` to `limit`, and the offset after them."""
    starts: list[int] = []
    view = data.data
    read_length = Struct(f"{record_format.byte_order}{record_format.length_offset}xI").unpack_from
    while offset < limit and offset + record_format.min_record_bytes <= len(view) and len(starts) < max_count:
        size = read_length(view, offset)[0] + record_format.uncounted_bytes
        if not record_format.min_record_bytes <= size <= record_format.max_record_bytes or offset + size > len(view):
            break
        starts.append(offset)
        offset += size
    return starts, offset


def _follow_chains(data: Column, record_format: RecordFormat, starts: Column, limits: Column) -> tuple[Column, Column]:
    """Return each chain's offsets as a row, and its first offset at or past its limit.

    A chain continues past its limit, because stopping it would cost more than the extra steps.
    """
    length_bytes = data[record_format.length_offset :]
    lengths = at_every_byte(length_bytes, record_format.byte_order + "u4")
    max_offset = np.array(len(lengths) - 1)
    uncounted_bytes = np.array(record_format.uncounted_bytes)
    steps = [starts]
    for _ in range(MAX_CHECK_COUNT):
        for _ in range(STEPS_PER_CHECK):
            offsets = np.minimum(steps[-1], max_offset)
            prefetch(length_bytes, offsets)
            steps.append(steps[-1] + lengths[offsets] + uncounted_bytes)
        if np.count_nonzero(steps[-1] < limits) <= len(limits) // 100:
            break
    step_offsets = np.array(steps)
    step_counts = np.count_nonzero(step_offsets[:-1] < limits, axis=0)
    return step_offsets.T, step_offsets[step_counts, np.arange(len(starts))]
