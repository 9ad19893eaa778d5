"""Formats results as text, for the terminal and the HTML report."""

from collections.abc import Iterator, Mapping
from math import isnan
from typing import TYPE_CHECKING

from tabulate import tabulate

from arpwarden.engine.column_mapping import format_headings
from arpwarden.model import Card
from arpwarden_training.data.claim_dataset import CLAIMS_EXTRACTOR
from arpwarden_training.evaluation.metrics import Metrics

if TYPE_CHECKING:  # keeps the import of scikit-learn out of `evaluate`
    from arpwarden_training.evaluation.results import TrainingResults

PAPER_PROTOCOL_WARNING = (
    "PAPER PROTOCOL: these metrics follow the paper's method, including its leakage. They do not predict performance"
    " on new traffic."
)
MAX_F1_DROP = 0.2  # from the validation set to the test set, without a warning
METRIC_NAMES = "accuracy", "precision", "recall", "f1", "auc", "fnr", "fpr"


def get_error_titles(card: Card) -> tuple[str, str]:
    """Return the titles of the counts of misses and of false alarms."""
    if card.extractor == CLAIMS_EXTRACTOR:
        return "spoofed addresses missed", "benign claims flagged"
    return "attack rows missed", "benign rows flagged"


def format_misses(metrics: Metrics) -> str:
    return _format_fraction(metrics.misses, metrics.attacks, decimals=2)


def format_false_alarms(metrics: Metrics) -> str:
    return _format_fraction(metrics.false_alarms, metrics.benign, decimals=3)


def _format_fraction(count: int, total: int, decimals: int) -> str:
    text = f"{count:,} of {total:,}"
    return f"{text} ({count / total:.{decimals}%})" if total else text


def format_metrics(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {values[name]:.4f}" for name in METRIC_NAMES if not isnan(values[name]))


def format_metrics_table(title: str, card: Card, metrics_by_name: Mapping[str, Metrics]) -> list[str]:
    """Return the lines of a table with one row per item of `metrics_by_name`."""
    rows = [
        (name, f"{metrics.threshold:g}", format_misses(metrics), format_false_alarms(metrics), f"{metrics.f1:.3f}")
        for name, metrics in metrics_by_name.items()
    ]
    headers = title, "threshold", *get_error_titles(card), "F1"
    return tabulate(rows, headers, tablefmt="plain", disable_numparse=True).splitlines()


def format_repairs(counts: Mapping[str, int]) -> str:
    repairs = ", ".join(f"{name} ({count:,})" for name, count in counts.items())
    return f"Repairs: {repairs or 'none'}."


def format_split(results: "TrainingResults") -> str:
    unit = "Captures" if results.captures else "Rows"
    counts = ", ".join(f"{count:,} for {name}" for name, count in (results.captures or results.rows).items())
    return f"{unit}: {counts}; split {results.split}."


def format_hyperparameters(results: "TrainingResults") -> Iterator[str]:
    if results.average_precision:
        precisions = ", ".join(f"{name} {precision:.3f}" for name, precision in results.average_precision.items())
        yield f"Average precision on the validation set, by temporal descriptors: {precisions}."
    if "descriptors" in results.choices:
        yield f"Temporal descriptors: {results.choices['descriptors']}."
    if "window" in results.choices:
        yield f"Rows per window: {results.choices['window']}. Selected epoch: {results.choices['epoch']}."


def format_warnings(results: "TrainingResults") -> Iterator[str]:
    validation = results.rules[results.chosen].validation
    budget = results.false_alarm_budget
    test_f1 = results.test["f1"]
    if budget is not None and results.rules["paper"].validation.fpr > budget:
        yield f"The paper's rule exceeds the false-alarm budget of {budget:.3%}, so the budget rule is used."
    if validation.f1 - test_f1 > MAX_F1_DROP:
        yield f"F1 drops from {validation.f1:.2f} on the validation set to {test_f1:.2f}: the test set differs from it."
    if validation.fnr > results.miss_limit:
        yield (
            f"The safety limit of {results.miss_limit:.1%} misses is NOT met:"
            f" {validation.fnr:.2%} on the validation set."
        )
    if budget is not None and validation.fpr > budget:
        yield f"No threshold meets the budget: {validation.fpr:.3%} false alarms on the validation set."


def format_results(card: Card, results: "TrainingResults") -> Iterator[str]:
    """Yield the lines that `arpwarden train` prints."""
    if card.protocol == "paper":
        yield PAPER_PROTOCOL_WARNING
    yield from results.notes
    yield format_split(results)
    for leak in results.leaks:
        yield f"{'KEPT' if leak.kept else 'Excluded'}: {leak.column} {leak.reason}."
    if not all(leak.kept for leak in results.leaks):
        yield "To use an excluded column, pass it to --keep."
    if results.repairs:
        yield format_repairs(results.repairs)
    yield from format_hyperparameters(results)
    yield f"Pruned: {format_headings(results.pruned) or 'none'}."
    yield ""
    metrics_by_rule = {
        f"{name} rule (selected)" if name == results.chosen else f"{name} rule": rule.test
        for name, rule in results.rules.items()
    }
    yield from format_metrics_table("Test set", card, metrics_by_rule)
    yield ""
    yield f"At the selected threshold: {format_metrics(results.test)}."
    yield from format_warnings(results)
