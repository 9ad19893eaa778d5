"""SH-IORF's feature pruning (3.4) and preprocessing (3.5)."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from arpwarden import Column
from arpwarden.model import Preprocessing

MAX_CORRELATION = 0.95
MAX_SAMPLE_ROWS_PER_CLASS = 12_000


class FeatureSelection(NamedTuple):
    """The columns that a model uses, and their preprocessing."""

    names: list[str]
    column_indices: list[int]
    preprocessing: Preprocessing

    def transform(self, features: Column) -> Column:
        return self.preprocessing.apply(features[:, self.column_indices])


def fit_feature_selection(features: Column, names: Sequence[str]) -> FeatureSelection:
    indices = prune_columns(fit_preprocessing(features).apply(features))
    return FeatureSelection([names[index] for index in indices], indices, fit_preprocessing(features[:, indices]))


def fit_preprocessing(features: Column) -> Preprocessing:
    """Return each column's median and interquartile range. A range of 0 is replaced with 1."""
    medians = []
    spreads = []
    for column in features.T.astype(np.float64):
        is_finite = np.isfinite(column)
        median = float(np.median(column[is_finite])) if is_finite.any() else 0.0
        lower_quartile, upper_quartile = np.percentile(np.where(is_finite, column, median), [25, 75])
        medians.append(median)
        spreads.append(float(upper_quartile - lower_quartile) or 1.0)
    return Preprocessing(medians, spreads)


def prune_columns(features: Column) -> list[int]:
    """Return the indices of the columns that are neither constant nor highly correlated with an earlier result."""
    varying_indices = np.flatnonzero(np.ptp(features, axis=0))
    correlations = np.atleast_2d(np.corrcoef(features[:, varying_indices], rowvar=False))
    is_correlated = np.abs(correlations) > MAX_CORRELATION
    retained: list[int] = []
    for index in range(len(varying_indices)):
        if not is_correlated[index, retained].any():
            retained.append(index)
    return [int(varying_indices[index]) for index in retained]


def sample_rows(labels: Column) -> Column:
    """Return the indices of at most `MAX_SAMPLE_ROWS_PER_CLASS` evenly spaced rows of each class."""
    samples = []
    for rows in (np.flatnonzero(labels), np.flatnonzero(~labels)):
        stride = max(ceil(len(rows) / MAX_SAMPLE_ROWS_PER_CLASS), 1)
        samples.append(rows[::stride])
    return np.sort(np.concatenate(samples))
