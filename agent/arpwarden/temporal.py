"""Temporal descriptors of a feature column: SH-IORF's rolling statistics (equations 2 to 8), and level shifts."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from arpwarden.packets import Column

__all__ = [
    "BASELINE",
    "EPSILON",
    "NAMES",
    "SHIFTS",
    "WINDOW",
    "describe",
    "described",
    "history",
    "shifts",
    "windows",
]

WINDOW = 10  # rows per rolling statistic
NAMES = ("rate_momentum", "rate_mean", "rate_std", "rate_variation", "gap_mean", "gap_std", "gap_acceleration")
EPSILON = 1e-9  # added to the divisor of `rate_variation`
BASELINE = 128  # rows whose median is the reference level of a shift
SHIFT_SPANS = (3, 6, 12, 24)  # rows
SHIFTS = tuple(f"{statistic}_shift_{span}" for span in SHIFT_SPANS for statistic in ("median", "least"))
CHUNK_ROWS = 8192  # windows that are copied and sorted at a time


def describe(rates: Column, gaps: Column) -> Column:
    """Return the columns `NAMES` for each row of `rates` and `gaps`.

    Each input row holds `WINDOW` values, oldest first, with NaN before the start of the history. Means and deviations
    ignore NaN; a difference is NaN if one of its terms is.
    """
    momentum = (rates[:, -2] - rates[:, -5]) / 3  # the three differences of equation 2 telescope
    rate_mean, rate_std = _compute_mean_and_std(rates[:, -5:])
    gap_mean, gap_std = _compute_mean_and_std(gaps)
    acceleration = gaps[:, -1] - 2 * gaps[:, -2] + gaps[:, -3]
    variation = rate_std / (rate_mean + EPSILON)
    return np.column_stack([momentum, rate_mean, rate_std, variation, gap_mean, gap_std, acceleration])


def _compute_mean_and_std(values: Column) -> tuple[Column, Column]:
    is_present = ~np.isnan(values)
    count = np.where(is_present.any(axis=1), is_present.sum(axis=1), np.nan)
    mean = values.sum(axis=1, where=is_present) / count
    return mean, np.sqrt(np.square(values - mean[:, None]).sum(axis=1, where=is_present) / count)


def shifts(steps: Column) -> Column:
    """Return the columns `SHIFTS` for each row of `BASELINE` steps, oldest first.

    A shift is the median or the minimum of the latest steps, minus the median of the whole row.
    """
    levels = [level for span in SHIFT_SPANS for level in _compute_median_and_minimum(steps[:, -span:])]
    baseline, _ = _compute_median_and_minimum(steps)
    shifts: Column = np.column_stack(levels) - baseline[:, None]
    return shifts


def _compute_median_and_minimum(values: Column) -> tuple[Column, Column]:
    ordered = np.sort(values)  # NaN sorts last
    rows = np.arange(len(values))
    count = (~np.isnan(values)).sum(axis=1)
    median = (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2
    return median, ordered[:, 0]


def history(descriptors: Sequence[str]) -> int:
    """Return the number of earlier rows on which `descriptors` depend."""
    return max((BASELINE if name in SHIFTS else WINDOW for name in descriptors), default=1) - 1


def described(column: Column, descriptors: Sequence[str]) -> dict[str, Column]:
    """Return at least the named `descriptors` of `column`, which holds one value per row of a timeline."""
    column = np.where(np.isfinite(column), column, np.nan)
    results: dict[str, Column] = {}
    if not set(NAMES).isdisjoint(descriptors):
        statistics = _apply_to_windows(lambda values: describe(values, values), column, WINDOW)
        results |= zip(NAMES, statistics.T, strict=True)
    if not set(SHIFTS).isdisjoint(descriptors):
        results |= zip(SHIFTS, _apply_to_windows(shifts, column, BASELINE).T, strict=True)
    return results


def _apply_to_windows(function: Callable[[Column], Column], column: Column, length: int) -> Column:
    values = windows(column, length, np.nan)
    starts = range(0, max(len(column), 1), CHUNK_ROWS)
    with np.errstate(all="ignore"):  # preprocessing clips infinities and imputes NaN
        return np.concatenate([function(values[start : start + CHUNK_ROWS].copy()) for start in starts])


def windows(rows: Column, length: int, blank: float) -> Column:
    """Return a view whose second axis holds the `length` rows that end at each row, oldest first.

    Positions before the first row hold `blank`.
    """
    padded = np.concatenate([np.full((length, *rows.shape[1:]), blank, rows.dtype), rows])
    return np.moveaxis(sliding_window_view(padded, length, axis=0)[1:], -1, 1)
