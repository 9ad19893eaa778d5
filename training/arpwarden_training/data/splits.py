"""Splits data 70/15/15 into training, validation and test sets (SH-IORF 3.2). Results are in that order."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import TypeVar

import numpy as np

from arpwarden import Column, InputError
from arpwarden_training.data.claim_dataset import ClaimDataset
from arpwarden_training.data.row_dataset import DatasetSplit, RowDataset, RowSequence
from arpwarden_training.settings import TrainingSettings

SPLIT_NAMES = "training", "validation", "test"
TRAINING, VALIDATION, TEST = range(3)
HOLDOUT_FRACTION = 0.15  # for the validation set, and again for the test set
MIN_ATTACKED_NETWORKS = 3  # one per set
# Split methods, as the results name them.
AT_RANDOM = "at random"
BY_CAPTURE = "by capture"
BY_TIME = "by time"
BY_TIME_PER_LABEL = "by time within each label"

T = TypeVar("T")


def split_by_group(groups: Sequence[T], has_attack: Callable[[T], object], seed: int) -> list[list[T]]:
    """Assign whole `groups` to the three sets at random, stratified by `has_attack`."""
    attacked_groups = [group for group in groups if has_attack(group)]
    benign_groups = [group for group in groups if not has_attack(group)]
    if len(attacked_groups) < MIN_ATTACKED_NETWORKS:
        raise InputError(
            f"training needs attacks on at least {MIN_ATTACKED_NETWORKS} networks, one for each of the training,"
            f" validation and test sets; found {len(attacked_groups)}"
        )
    splits: list[list[T]] = [[], [], []]
    for stratum in (attacked_groups, benign_groups):
        Random(seed).shuffle(stratum)
        min_holdout_count = 1 if len(stratum) >= len(splits) else 0
        holdout_count = max(round(len(stratum) * HOLDOUT_FRACTION), min_holdout_count)
        splits[VALIDATION] += stratum[:holdout_count]
        splits[TEST] += stratum[holdout_count : 2 * holdout_count]
        splits[TRAINING] += stratum[2 * holdout_count :]
    return splits


def split_networks(networks: Sequence[ClaimDataset], seed: int) -> list[ClaimDataset]:
    groups = split_by_group(networks, lambda network: network.labels.any(), seed)
    splits = list(map(ClaimDataset.concatenate, groups))
    if any(split.labels.all() for split in splits):
        raise InputError(
            "the training, validation and test sets each need benign claims; add captures without an attack"
        )
    return splits


def split_rows(dataset: RowDataset, settings: TrainingSettings) -> tuple[list[DatasetSplit], str]:
    """Return the three sets, and the first applicable split method that gives each of them both classes."""
    files = [file for file in dataset.files if len(file)]
    attacked_network_count = len({file.network for file in files if file.classes.any()})
    if not attacked_network_count or all(file.classes.all() for file in files):
        content = "only attacks" if attacked_network_count else "no attack"
        raise InputError(" ".join([f"training needs benign rows and attacks, but found {content}.", *dataset.notes]))
    if settings.split == "capture":
        methods = [BY_CAPTURE]
    elif not settings.split and settings.is_paper_protocol:
        methods = [AT_RANDOM]
    elif not settings.split and dataset.is_from_captures and attacked_network_count >= MIN_ATTACKED_NETWORKS:
        methods = [BY_CAPTURE, BY_TIME, BY_TIME_PER_LABEL]
    else:
        methods = [BY_TIME, BY_TIME_PER_LABEL]
    for method in methods:
        splits = [
            DatasetSplit(dataset.columns, [sequence for sequence in sequences if sequence.is_sample.any()])
            for sequences in _split_files(files, method, settings.seed)
        ]
        if all(split.has_both_classes for split in splits):
            return splits, method
    raise InputError(
        f"too few attacks or benign rows: split {methods[-1]}, the training, validation and test sets do not each have"
        " both classes"
    )


def _split_files(files: list[RowSequence], method: str, seed: int) -> Sequence[Sequence[RowSequence]]:
    if method == AT_RANDOM:
        return _split_at_random(files, seed)
    if method == BY_CAPTURE:
        return _split_by_network(files, seed)
    split_file = _split_by_time if method == BY_TIME else _split_by_time_per_label
    return list(zip(*map(split_file, files), strict=True))


def _split_by_network(files: list[RowSequence], seed: int) -> list[list[RowSequence]]:
    files_by_network = defaultdict(list)
    for file in files:
        files_by_network[file.network].append(file)
    networks = list(files_by_network.values())
    splits = split_by_group(networks, lambda network: any(file.classes.any() for file in network), seed)
    return [[file for network in split for file in network] for split in splits]


def _split_by_time(file: RowSequence) -> list[RowSequence]:
    return [file.select_rows(rows) for rows in _get_split_slices(len(file))]


def _split_by_time_per_label(file: RowSequence) -> list[RowSequence]:
    split_indices = _assign_stratified(file.classes, np.arange(len(file)))
    return [file.select_rows(split_indices == index) for index in (TRAINING, VALIDATION, TEST)]


def _split_at_random(files: list[RowSequence], seed: int) -> list[list[RowSequence]]:
    """Split as the paper does. Every set keeps all rows as history, so windows cross this split."""
    labels = np.concatenate([file.classes > 0 for file in files])
    split_indices = _assign_stratified(labels, np.random.default_rng(seed).permutation(len(labels)))
    indices_by_file = np.split(split_indices, np.cumsum([len(file) for file in files[:-1]], dtype=int))
    return [
        [replace(file, is_sample=indices == index) for file, indices in zip(files, indices_by_file, strict=True)]
        for index in (TRAINING, VALIDATION, TEST)
    ]


def _assign_stratified(classes: Column, row_order: Column) -> Column:
    """Return each row's split index. The rows of each class are divided separately, in `row_order`."""
    split_indices = np.zeros(len(classes), np.int8)
    for class_id in np.unique(classes):
        rows = row_order[classes[row_order] == class_id]
        for index, split_slice in enumerate(_get_split_slices(len(rows))):
            split_indices[rows[split_slice]] = index
    return split_indices


def _get_split_slices(row_count: int) -> list[slice]:
    holdout_count = round(row_count * HOLDOUT_FRACTION)
    test_start = row_count - holdout_count
    validation_start = test_start - holdout_count
    return [slice(0, validation_start), slice(validation_start, test_start), slice(test_start, row_count)]
