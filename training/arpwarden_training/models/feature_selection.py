"""Selects a model's columns and temporal descriptors, by the validation results of small forests."""

import re
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
from sklearn.metrics import average_precision_score

from arpwarden import temporal
from arpwarden.engine.column_mapping import AS_TEXT
from arpwarden.model import Input
from arpwarden_training.data.preprocessing import fit_preprocessing, sample_rows
from arpwarden_training.data.row_dataset import DatasetSplit
from arpwarden_training.settings import DescriptorSet
from arpwarden_training.weighted_forest import create_weighted_forest

MAX_DESCRIBED_COLUMNS = 4
CANDIDATE_FEATURE_COUNTS = 4, 8, 16, 32
RATE_HEADING = re.compile(r"(rate|load|/s)$", re.IGNORECASE)
INTERARRIVAL_HEADING = re.compile(r"\biat\b|_iat|intpkt|inter.?arrival", re.IGNORECASE)
MIN_PRECISION_GAIN = 0.01  # of average precision, to justify more inputs


class FeatureRanking(NamedTuple):
    inputs: list[Input]  # by descending Gini importance, without those whose importance is 0
    importances: list[float]
    average_precision: float  # on the validation set


def evaluate_features(
    inputs: Sequence[Input], training: DatasetSplit, validation: DatasetSplit, seed: int
) -> FeatureRanking:
    rows = sample_rows(training.labels)
    features = training.compute_inputs(inputs)[rows]
    preprocessing = fit_preprocessing(features)
    forest = create_weighted_forest("balanced", n_estimators=40, min_samples_leaf=3, random_state=seed, n_jobs=-1)
    forest.fit(preprocessing.apply(features), training.labels[rows])
    scores = forest.predict_proba(preprocessing.apply(validation.compute_inputs(inputs)))[:, 1].round(6)
    importances = forest.feature_importances_
    order = np.argsort(-importances, kind="stable")[: np.count_nonzero(importances)]
    average_precision = float(average_precision_score(validation.labels, scores))
    return FeatureRanking([inputs[index] for index in order], importances[order].tolist(), average_precision)


def select_top_features(
    ranking: FeatureRanking, training: DatasetSplit, validation: DatasetSplit, seed: int
) -> list[Input]:
    """Return the shortest prefix of `ranking` that is within `MIN_PRECISION_GAIN` of the best (RCLNet 3.1)."""
    counts = sorted({min(count, len(ranking.inputs)) for count in CANDIDATE_FEATURE_COUNTS})
    precisions = {
        count: evaluate_features(ranking.inputs[:count], training, validation, seed).average_precision
        for count in counts
    }
    min_precision = max(precisions.values()) - MIN_PRECISION_GAIN
    return ranking.inputs[: min(count for count in counts if precisions[count] >= min_precision)]


def list_descriptors(descriptor_set: DescriptorSet, columns: Sequence[str], ranking: FeatureRanking) -> list[Input]:
    if descriptor_set == "paper":  # the paper does not list its rate columns, so they are recognised by name
        rate_columns = list(filter(RATE_HEADING.search, columns))[:MAX_DESCRIBED_COLUMNS]
        interarrival_columns = list(filter(INTERARRIVAL_HEADING.search, columns))[:1]
        return [
            Input(column, descriptor)
            for descriptor in temporal.NAMES
            for column in (rate_columns if "rate" in descriptor else interarrival_columns)
        ]
    numeric_columns = [item.column for item in ranking.inputs if not item.column.endswith(AS_TEXT)]
    descriptors = {"none": (), "rolling": temporal.NAMES, "shifts": temporal.SHIFTS}[descriptor_set]
    return [
        Input(column, descriptor) for column in numeric_columns[:MAX_DESCRIBED_COLUMNS] for descriptor in descriptors
    ]


def compare_descriptor_sets(
    columns: Sequence[str], ranking: FeatureRanking, training: DatasetSplit, validation: DatasetSplit, seed: int
) -> dict[DescriptorSet, float]:
    """Return the average precision with each set. `ranking` is the result for `columns` without descriptors."""
    precisions: dict[DescriptorSet, float] = {"none": ranking.average_precision}
    if ranking.average_precision >= 1 - MIN_PRECISION_GAIN:
        return precisions
    for descriptor_set in get_args(DescriptorSet):
        if descriptors := list_descriptors(descriptor_set, columns, ranking):
            inputs = [*map(Input, columns), *descriptors]
            precisions[descriptor_set] = evaluate_features(inputs, training, validation, seed).average_precision
    return precisions


def choose_descriptor_set(precisions: dict[DescriptorSet, float]) -> DescriptorSet:
    """Return the set of highest precision, if it exceeds that of "none" by more than `MIN_PRECISION_GAIN`."""
    best_set = max(precisions, key=lambda descriptor_set: precisions[descriptor_set])
    return best_set if precisions[best_set] > precisions["none"] + MIN_PRECISION_GAIN else "none"
