"""Detects label leakage in tables. No rule is specific to a data set, and no finding quotes a cell."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeClassifier

from arpwarden import Column, InputError
from arpwarden.engine.column_mapping import AS_TEXT, get_heading, match_columns, split_words
from arpwarden.errors import suggest_spelling
from arpwarden.model import Input
from arpwarden_training.data.preprocessing import sample_rows
from arpwarden_training.data.row_dataset import DatasetSplit, RowDataset
from arpwarden_training.settings import TrainingSettings
from arpwarden_training.weighted_forest import create_weighted_forest

LeakKind = Literal["identifier", "label copy", "giveaway", "clock"]
Finding = tuple[LeakKind, str]  # with its reason

IDENTIFIER_WORDS = {"id", "address", "mac", "port", "sport", "dport", "timestamp", "date"}  # as a heading's last word
MAX_CATEGORIES = 50  # distinct values of a categorical column
PREDICTIVE_ERROR = 0.01  # a column whose balanced error is below this predicts the label alone
MAX_GIVEAWAY_COLUMNS = 3  # more predictive columns than this indicate an easily separable attack, not a leak
MIN_MONOTONIC_FRACTION = 0.95  # of a clock's steps
MIN_UNIX_TIME = 1.26e9  # 2010
MAX_UNIX_TIME = 2.2e9  # 2039
MIN_SORTED_RUN_ROWS = 200  # mean rows between label changes in a table that is sorted by label


class Leak(msgspec.Struct):
    column: str
    kind: LeakKind
    reason: str
    kept: bool


def audit_columns(
    dataset: RowDataset, training: DatasetSplit, settings: TrainingSettings
) -> tuple[list[str], list[Leak]]:
    """Return the columns to train on, and the leaks that were found in `training`."""
    forced_columns = _resolve_columns(settings.keep, dataset)
    dropped_columns = _resolve_columns(settings.drop, dataset)
    columns = [name for name in dataset.columns if name not in dropped_columns]
    findings = {} if dataset.is_from_captures or not columns else _find_leaks(dataset, training, columns)
    usable_columns = []
    leaks = []
    for name in columns:
        is_kept = True
        if name in findings:
            kind, reason = findings[name]
            # Both papers list addresses and ports among their features, and neither mentions an audit.
            is_kept = name in forced_columns or (settings.is_paper_protocol and kind != "label copy")
            leaks.append(Leak(get_heading(name), kind, reason, is_kept))
        if is_kept:
            usable_columns.append(name)
    return usable_columns, leaks


def _resolve_columns(names: Sequence[str], dataset: RowDataset) -> set[str]:
    """Return the columns of `dataset` that the user's `names` refer to."""
    columns_by_heading = {get_heading(column): column for column in dataset.columns}
    columns = set()
    for name in names:
        heading = match_columns([name], list(columns_by_heading)).get(name)
        if heading is None:
            raise InputError(f"no feature column named '{name}'; {suggest_spelling(name, columns_by_heading)}")
        columns.add(columns_by_heading[heading])
    return columns


def _find_leaks(dataset: RowDataset, training: DatasetSplit, columns: list[str]) -> dict[str, Finding]:
    rows = sample_rows(training.labels)
    labels = training.labels[rows]
    # Dense ranks preserve the order of values that float32, which the trees use, cannot distinguish.
    ranks = {
        name: np.unique(training.compute_inputs([Input(name)])[rows, 0], return_inverse=True)[1] for name in columns
    }
    tree = DecisionTreeClassifier(max_leaf_nodes=MAX_CATEGORIES // 2, class_weight="balanced", random_state=0)
    errors = {name: _measure_balanced_error(tree, ranks[name][:, None], labels) for name in columns}
    findings: dict[str, Finding] = {}
    for name in columns:
        is_text = name.endswith(AS_TEXT)
        is_predictive = errors[name] < PREDICTIVE_ERROR
        is_categorical = ranks[name].max() < MAX_CATEGORIES
        suffix = ", and predicts the label alone" if is_predictive else ""
        timelines = [sequence.features[:, dataset.columns.index(name)] for sequence in training.sequences]
        if name in dataset.identifier_columns:
            findings[name] = "identifier", f"contains {dataset.identifier_columns[name]}{suffix}"
        elif is_predictive and is_categorical and (is_text or _is_nearly_constant(ranks[name][~labels])):
            findings[name] = "label copy", "duplicates the label"
        elif is_text and not is_categorical:
            findings[name] = "identifier", f"contains text with more than {MAX_CATEGORIES} distinct values{suffix}"
        elif IDENTIFIER_WORDS.intersection(split_words(get_heading(name))[-1:]):
            findings[name] = "identifier", f"is named like an identifier{suffix}"
        elif not is_text and (reason := _detect_clock(timelines)):
            findings[name] = "clock", reason + suffix
    remaining_ranks = {name: ranks[name] for name in columns if name not in findings}
    return findings | _find_giveaways(remaining_ranks, errors, labels)


def _find_giveaways(ranks: dict[str, Column], errors: dict[str, float], labels: Column) -> dict[str, Finding]:
    """Return the columns of `ranks` that predict the label much better than all the others together."""
    predictive_columns = [name for name in ranks if errors[name] < PREDICTIVE_ERROR]
    if not 0 < len(predictive_columns) <= MAX_GIVEAWAY_COLUMNS:
        return {}
    constant_column = np.zeros(len(labels))  # in case no other column is left
    other_features = np.column_stack(
        [constant_column, *(ranks[name] for name in ranks if name not in predictive_columns)]
    )
    forest = create_weighted_forest("balanced", n_estimators=30, random_state=0)
    other_error = _measure_balanced_error(forest, other_features, labels)
    comparison = f"against {1 - other_error:.1%} for all other columns together"
    return {
        name: ("giveaway", f"predicts the label alone ({1 - errors[name]:.1%} balanced accuracy, {comparison})")
        for name in predictive_columns
        if other_error > 2 * errors[name] + PREDICTIVE_ERROR / 5
    }


def _measure_balanced_error(classifier: Any, features: Column, labels: Column) -> float:
    """Fit `classifier` on every second row of each class, and return its mean per-class error on the other rows."""
    order = labels.argsort(kind="stable")
    training_rows = order[::2]
    test_rows = order[1::2]
    classifier.fit(features[training_rows], labels[training_rows])
    is_wrong = classifier.predict(features[test_rows]) != labels[test_rows]
    class_masks = labels[test_rows], ~labels[test_rows]
    return float(np.mean([is_wrong[mask].mean() if mask.any() else 1 for mask in class_masks]))


def _is_nearly_constant(ranks: Column) -> bool:
    return bool(np.bincount(ranks).max() >= (1 - PREDICTIVE_ERROR) * len(ranks))


def _detect_clock(timelines: list[Column]) -> str | None:
    """Return why a column, given as one array per sequence, is a timestamp or a counter, or None if it is not."""
    timelines = [timeline[np.isfinite(timeline)] for timeline in timelines]
    values = np.concatenate(timelines)
    distinct_count = len(np.unique(values))
    if distinct_count < MAX_CATEGORIES:
        return None
    if _is_monotonic(timelines):
        return "changes monotonically with the row number"
    # A timestamp may be in only some rows, where it is much larger than the other values.
    top_quartiles = [timeline[timeline >= np.quantile(timeline, 0.75)] for timeline in timelines if len(timeline)]
    if _is_monotonic(top_quartiles) or _are_unix_times(np.concatenate(top_quartiles)):
        return "contains timestamps in its largest values"
    if (values % 1 == 0).all() and distinct_count > max(MIN_MONOTONIC_FRACTION * len(values), np.ptp(values) / 5):
        return "contains row numbers"
    return None


def _is_monotonic(timelines: list[Column]) -> bool:
    steps = np.concatenate([np.diff(timeline) for timeline in timelines])
    change_count = np.count_nonzero(steps)
    majority_count = max((steps > 0).sum(), (steps < 0).sum())
    return bool(change_count >= MAX_CATEGORIES and majority_count >= MIN_MONOTONIC_FRACTION * change_count)


def _are_unix_times(values: Column) -> bool:
    """Detect Unix time in any decimal unit and in any row order: many distinct values, large and nearly equal."""
    low, high = np.quantile(values, [0.05, 0.95])
    if low < 1e8 or high > 1.02 * low or len(np.unique(values)) < MAX_CATEGORIES:
        return False
    seconds = low / 10 ** (np.floor(np.log10(low)) - 9)
    return bool(MIN_UNIX_TIME < seconds < MAX_UNIX_TIME)


def remove_duplicates(splits: list[DatasetSplit], columns: list[str]) -> list[DatasetSplit]:
    """Return `splits` without the samples that equal, in `columns`, a sample of an earlier split."""
    column_indices = [splits[0].columns.index(name) for name in columns]
    seen_hashes = np.zeros(0, np.uint64)
    deduplicated_splits = []
    for split in splits:
        hashes = np.concatenate([_hash_rows(sequence.features[:, column_indices]) for sequence in split.sequences])
        is_sample = np.concatenate([sequence.is_sample for sequence in split.sequences])
        is_new_sample = is_sample & ~np.isin(hashes, seen_hashes)
        masks = np.split(is_new_sample, np.cumsum([len(sequence) for sequence in split.sequences])[:-1])
        sequences = [replace(sequence, is_sample=mask) for sequence, mask in zip(split.sequences, masks, strict=True)]
        deduplicated_splits.append(DatasetSplit(split.columns, sequences))
        seen_hashes = np.concatenate([seen_hashes, hashes[is_new_sample]])
    return deduplicated_splits


def _hash_rows(features: Column) -> Column:
    return pl.DataFrame(features, orient="row").hash_rows().to_numpy()


def is_shuffled_within_labels(training: DatasetSplit, columns: list[str]) -> bool:
    """Return whether rows are grouped by label but not in time order, so that a window would leak the label."""
    labels = training.labels
    if np.count_nonzero(np.diff(labels)) > len(labels) / MIN_SORTED_RUN_ROWS:
        return False
    benign_rows = training.compute_inputs(list(map(Input, columns)))[~labels]
    ranks = pl.DataFrame(benign_rows, orient="row").select(pl.all().rank())
    autocorrelations = ranks.select(pl.corr(pl.col(name), pl.col(name).shift()) for name in ranks.columns).to_numpy()
    noise_level = 0.05 + 4 / np.sqrt(len(ranks))
    return not (np.abs(autocorrelations) > noise_level).any()
