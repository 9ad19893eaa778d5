"""The steps on tables and flows that precede fitting: split, leakage audit and choice of temporal descriptors."""

from typing import Any, NamedTuple

import numpy as np

from arpwarden import InputError
from arpwarden.engine.column_mapping import count_cell_repairs
from arpwarden.model import Input
from arpwarden_training.data.leakage_audit import Leak, audit_columns, is_shuffled_within_labels, remove_duplicates
from arpwarden_training.data.row_dataset import DatasetSplit, RowDataset
from arpwarden_training.data.splits import SPLIT_NAMES, TRAINING, split_rows
from arpwarden_training.models.feature_selection import (
    FeatureRanking,
    choose_descriptor_set,
    compare_descriptor_sets,
    evaluate_features,
)
from arpwarden_training.settings import DescriptorSet, TrainingSettings

MIN_REMAINING_FRACTION = 0.1  # of each class in each set; otherwise duplicates are kept
MAX_REPORTED_LEAKS = 9  # in an error message


class TrainingPlan(NamedTuple):
    dataset: RowDataset
    splits: list[DatasetSplit]  # training, validation, test
    columns: list[str]  # those that passed the audit
    ranking: FeatureRanking  # of `columns`, without descriptors
    descriptor_set: DescriptorSet
    result_fields: dict[str, Any]  # of `TrainingResults`


def plan_training(dataset: RowDataset, settings: TrainingSettings) -> TrainingPlan:
    splits, split_method = split_rows(dataset, settings)
    columns, leaks = audit_columns(dataset, splits[TRAINING], settings)
    if not columns:
        raise _build_no_columns_error(leaks)
    notes = list(dataset.notes)
    splits, duplicate_count = _handle_duplicates(splits, columns, settings, notes)
    training, validation, _ = splits
    ranking = evaluate_features(list(map(Input, columns)), training, validation, settings.seed)
    if not ranking.inputs:
        raise _build_no_columns_error(leaks)

    precisions: dict[DescriptorSet, float] = {}
    if settings.descriptors or settings.window or settings.is_paper_protocol:
        descriptor_set = settings.descriptors or "paper"
    elif dataset.is_from_captures:  # adjacent flows belong to other hosts, which would be flagged with the attacker
        descriptor_set = "none"
    elif is_shuffled_within_labels(training, columns):
        descriptor_set = "none"
        notes.append("The rows are grouped by label but not in time order, so each is scored without history.")
    else:
        precisions = compare_descriptor_sets(columns, ranking, training, validation, settings.seed)
        descriptor_set = choose_descriptor_set(precisions)

    result_fields = {
        "rows": {name: len(split.labels) for name, split in zip(SPLIT_NAMES, splits, strict=True)},
        "split": split_method,
        "leaks": leaks,
        "duplicates": duplicate_count,
        "repairs": _count_repairs(dataset, columns),
        "notes": notes,
        "average_precision": precisions,
    }
    return TrainingPlan(dataset, splits, columns, ranking, descriptor_set, result_fields)


def _build_no_columns_error(leaks: list[Leak]) -> InputError:
    reasons = [f"{leak.column} {leak.reason}" for leak in leaks[:MAX_REPORTED_LEAKS]]
    return InputError("; ".join(["no usable feature column is left", *reasons]))


def _handle_duplicates(
    splits: list[DatasetSplit], columns: list[str], settings: TrainingSettings, notes: list[str]
) -> tuple[list[DatasetSplit], int]:
    """Return the splits to use and the number of duplicate rows. Append what was done with them to `notes`."""
    deduplicated_splits = remove_duplicates(splits, columns)
    class_counts = np.array([np.bincount(split.labels, minlength=2) for split in splits])
    remaining_counts = np.array([np.bincount(split.labels, minlength=2) for split in deduplicated_splits])
    duplicate_count = int(class_counts.sum() - remaining_counts.sum())
    if not duplicate_count:
        return splits, 0
    if settings.is_paper_protocol:
        outcome = "were KEPT"
    elif (remaining_counts / class_counts).min() < MIN_REMAINING_FRACTION:
        outcome = "were KEPT, since too few rows would remain"
    else:
        outcome = "were excluded"
        splits = deduplicated_splits
    notes.append(f"{duplicate_count:,} validation and test rows duplicate a row of an earlier set, and {outcome}.")
    return splits, duplicate_count


def _count_repairs(dataset: RowDataset, columns: list[str]) -> dict[str, int]:
    column_indices = [dataset.columns.index(name) for name in columns]
    cell_repairs = (count_cell_repairs(file.features[:, column_indices]) for file in dataset.files)
    return dict(sorted(sum(cell_repairs, dataset.repairs).items()))
