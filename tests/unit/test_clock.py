"""Conversion of packet timestamps to a monotonic clock."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from arpwarden import SECOND
from arpwarden.decode.clock import Clock


def test_clock_tolerates_reordering_a_reset_and_an_outlier():
    times = np.array([100, 102, 101, 103, 20, 21, 10**9, 22, 23]) * SECOND
    assert (Clock().advance(times) // SECOND).tolist() == [0, 2, 2, 3, 3, 4, 86_404, 86_404, 86_405]


def test_repeated_outliers_advance_the_clock_by_one_day_in_total():
    times = np.array([10**6, 10**9, 10**6 + 1, 10**6 + 2, 10**9, 10**6 + 3, 10**6 + 4]) * SECOND
    assert (Clock().advance(times) // SECOND).tolist() == [0, 86_400, 86_400, 86_401, 86_401, 86_401, 86_402]


@given(st.lists(st.integers(0, 20 * SECOND) | st.integers(0, 1 << 61), min_size=2), st.integers(1, 5))
def test_clock_is_independent_of_batch_boundaries(times, batch_count):
    clock = Clock()
    batches = [clock.advance(batch) for batch in np.array_split(np.array(times), batch_count)]
    assert np.concatenate(batches).tolist() == Clock().advance(np.array(times)).tolist()
