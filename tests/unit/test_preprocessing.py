import numpy as np
import pytest

from arpwarden import temporal
from arpwarden_training.data.preprocessing import fit_preprocessing, prune_columns


def test_pruning_drops_constant_and_later_correlated_columns():
    first, second, noise = np.random.default_rng(0).normal(size=(3, 1000))
    features = np.column_stack([np.zeros(1000), first, -first + 0.2 * noise, second, first + 0.5 * noise])
    assert prune_columns(features) == [1, 3, 4]


def test_preprocessing_imputes_median_scales_by_interquartile_range_and_clips():
    preprocessing = fit_preprocessing(np.array([[1.0], [2], [3], [4], [100]]))
    assert preprocessing.apply(np.array([[7], [np.nan], [np.inf], [-np.inf]])).ravel().tolist() == [2, 0, 1e9, -1e9]


def test_shift_descriptors_match_scalar_computation():
    column = np.random.default_rng(0).normal(size=300)
    column[[5, 200]] = np.inf, np.nan
    descriptors = temporal.described(column, temporal.SHIFTS)
    finite_values = np.where(np.isfinite(column), column, np.nan)
    for row in range(300):
        history = finite_values[: row + 1]
        baseline = np.nanmedian(history[-128:])
        assert descriptors["median_shift_6"][row] == pytest.approx(np.nanmedian(history[-6:]) - baseline)
        assert descriptors["least_shift_6"][row] == pytest.approx(np.nanmin(history[-6:]) - baseline)
