"""The experiments, and how each is run."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import msgspec

from arpwarden import Column, InputError
from arpwarden.files import write_atomically
from arpwarden_training.data.row_dataset import RowDataset
from arpwarden_training.data.splits import TEST, VALIDATION
from arpwarden_training.data.table_loader import LabelOptions, load_tables
from arpwarden_training.evaluation.metrics import compute_metrics
from arpwarden_training.evaluation.results import UNTUNED_THRESHOLD, RuleMetrics, TrainingResults, build_results
from arpwarden_training.pipeline import fit_row_model, score_row_split
from arpwarden_training.planning import plan_training
from arpwarden_training.settings import TrainingSettings

PATTERNS_BY_DATASET = {
    "ciciomt": ("ciciomt2024-45col/ARP_Spoofing*.csv", "ciciomt2024-45col/Benign*.csv"),
    "cicids": ("cicids2017/*sample*.csv",),
    "wustl": ("wustl-ehms-2020/*.csv",),
}


class Study(NamedTuple):
    dataset_name: str
    settings: dict[str, Any]  # fields of `TrainingSettings`


PAPER_PROTOCOL = {"protocol": "paper"}
RCLNET = {"method": "rclnet", "window": 10}
PAPER_DESCRIPTORS = {"descriptors": "paper"}
PLAIN_FOREST = {"descriptors": "none", "use_class_weights": False}
STUDIES = {
    "ciciomt paper": Study("ciciomt", PAPER_PROTOCOL),
    "ciciomt": Study("ciciomt", {}),
    "cicids paper": Study("cicids", PAPER_PROTOCOL),
    "cicids": Study("cicids", {}),
    "wustl": Study("wustl", {}),
    "wustl as written": Study("wustl", PAPER_DESCRIPTORS),
    "wustl no descriptors": Study("wustl", {"descriptors": "none"}),
    "wustl no weights": Study("wustl", PAPER_DESCRIPTORS | {"use_class_weights": False}),
    "ciciomt paper no descriptors": Study("ciciomt", PAPER_PROTOCOL | {"descriptors": "none"}),
    "ciciomt paper no weights": Study("ciciomt", PAPER_PROTOCOL | {"use_class_weights": False}),
    "ciciomt paper no iat": Study("ciciomt", PAPER_PROTOCOL | {"drop": ("IAT",)}),
    "ciciomt no descriptors": Study("ciciomt", {"descriptors": "none"}),
    "forest": Study("wustl", PLAIN_FOREST),
    "forest paper": Study("wustl", PAPER_PROTOCOL | PLAIN_FOREST),
    "rclnet": Study("wustl", RCLNET),
    "rclnet paper": Study("wustl", RCLNET | PAPER_PROTOCOL),
    "cnn": Study("wustl", RCLNET | {"last_layer": "cnn", "window": 1}),
    "cnn paper": Study("wustl", RCLNET | PAPER_PROTOCOL | {"last_layer": "cnn", "window": 1}),
    "lstm": Study("wustl", RCLNET | {"last_layer": "lstm"}),
    "cross-entropy": Study("wustl", RCLNET | {"use_focal_loss": False}),
    "rclnet paper no mac": Study("wustl", RCLNET | PAPER_PROTOCOL | {"drop": ("SrcMac",)}),
    "lstm paper": Study("wustl", RCLNET | PAPER_PROTOCOL | {"last_layer": "lstm"}),
    "cross-entropy paper": Study("wustl", RCLNET | PAPER_PROTOCOL | {"use_focal_loss": False}),
}


@cache
def load_dataset(data_directory: Path, name: str) -> RowDataset:
    patterns = PATTERNS_BY_DATASET[name]
    paths = [path for pattern in patterns for path in sorted(data_directory.glob(pattern))]
    if not paths:
        raise InputError(f"{data_directory}: no file matches {' or '.join(patterns)}")
    return load_tables(paths, LabelOptions())


def get_cache_path(data_directory: Path, cache_directory: Path, study_name: str, seed: int) -> Path:
    """Return the file for one run's results. Its name has a checksum of the data."""
    dataset = load_dataset(data_directory, STUDIES[study_name].dataset_name)
    checksum = crc32(b"".join(file.features.tobytes() for file in dataset.files))
    return cache_directory / f"{study_name}-{seed}-{checksum:08x}.json".replace(" ", "-")


def run_and_cache_study(data_directory: Path, study_name: str, seed: int, cache_path: Path) -> None:
    write_atomically(cache_path, msgspec.json.encode(run_study(data_directory, STUDIES[study_name], seed)))


def run_study(data_directory: Path, study: Study, seed: int) -> TrainingResults:
    """Train as `arpwarden train` does, but skip the ONNX export, which is slow and changes no score."""
    settings = TrainingSettings(**study.settings, seed=seed)
    plan = plan_training(load_dataset(data_directory, study.dataset_name), settings)
    classifier, card = fit_row_model(plan, settings)

    def predict(inputs: Column) -> Column:
        return classifier.predict(inputs).round(6)

    validation = score_row_split(plan, VALIDATION, card, predict)
    test = score_row_split(plan, TEST, card, predict)
    results = build_results(validation, test, settings, plan.result_fields | classifier.result_fields)
    results.rules["untuned"] = RuleMetrics(
        compute_metrics(UNTUNED_THRESHOLD, validation), compute_metrics(UNTUNED_THRESHOLD, test)
    )
    return results
