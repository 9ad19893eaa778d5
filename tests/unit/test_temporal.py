"""The rolling statistics, against the equations of SH-IORF."""

from statistics import fmean, pstdev

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arpwarden import temporal


@given(st.lists(st.floats(0.01, 100), min_size=10, max_size=10))
def test_rolling_statistics_follow_equations_2_to_8(gaps):
    rates = [1 / gap for gap in gaps]
    now = 9
    expected = [
        sum(rates[now - lag] - rates[now - lag - 1] for lag in (1, 2, 3)) / 3,
        fmean(rates[-5:]),
        pstdev(rates[-5:]),
        pstdev(rates[-5:]) / (fmean(rates[-5:]) + temporal.EPSILON),
        fmean(gaps),
        pstdev(gaps),
        (gaps[now] - gaps[now - 1]) - (gaps[now - 1] - gaps[now - 2]),
    ]
    (actual,) = temporal.describe(np.array([rates]), np.array([gaps]))
    assert actual == pytest.approx(expected, abs=1e-9)


def test_rolling_statistics_of_short_history():
    gaps = np.array([[np.nan] * 8 + [1, 2], [np.nan] * 10])
    expected = [[np.nan, 0.75, 0.25, 1 / 3, 1.5, 0.5, np.nan], [np.nan] * 7]
    np.testing.assert_allclose(temporal.describe(1 / gaps, gaps), expected)
