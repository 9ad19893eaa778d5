"""Renders docs/papers.md from the results of the studies."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean, stdev

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from arpwarden.model import Input
from arpwarden_training.data.row_dataset import RowDataset
from arpwarden_training.data.splits import split_rows
from arpwarden_training.evaluation.results import TrainingResults
from arpwarden_training.settings import TrainingSettings

METRIC_COLUMNS = "accuracy", "precision", "recall", "f1", "auc", "fpr"
METRICS_WITH_DEVIATION = "accuracy", "f1"


def render_report(datasets: Mapping[str, RowDataset], runs: Mapping[str, Sequence[TrainingResults]]) -> str:
    """`runs` has one result per seed, by study name."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), undefined=StrictUndefined, keep_trailing_newline=True
    )
    return environment.get_template("papers.md.in").render(
        runs=runs,
        format_row=lambda study, rule=None: format_row(runs[study], rule),
        format_size=lambda name: format_size(datasets[name]),
        format_medians=lambda name, column, is_attack: format_medians(datasets[name], column, is_attack),
    )


def format_row(runs: Sequence[TrainingResults], rule: str | None) -> str:
    """Return table cells with the mean test metrics at the threshold of `rule`, by default the selected rule."""
    if not runs:
        return "| " * len(METRIC_COLUMNS) + "not run"
    metrics_by_run = [run.test | run.rules[rule or run.chosen].test.to_dict() for run in runs]
    cells = []
    for name in METRIC_COLUMNS:
        values = [metrics[name] for metrics in metrics_by_run]
        cell = f"{100 * mean(values):.2f}"
        if name in METRICS_WITH_DEVIATION and len(values) > 1:
            cell += f" ± {100 * stdev(values):.2f}"
        cells.append(cell)
    return " | ".join([*cells, str(len(runs))])


def format_size(dataset: RowDataset) -> str:
    labels = np.concatenate([file.classes > 0 for file in dataset.files])
    return f"{len(labels):,} rows, {labels.sum():,} of them attacks"


def format_medians(dataset: RowDataset, column: str, is_attack: bool) -> list[str]:
    """Return one class's median of `column` in the training, validation and test sets of the split by time."""
    splits, _ = split_rows(dataset, TrainingSettings())
    return [f"{np.median(split.compute_inputs([Input(column)])[split.labels == is_attack]):.1f}" for split in splits]
