"""The results of training: a threshold chosen on the validation set, and metrics on the test set."""

from typing import Any, NamedTuple

import msgspec
from sklearn.metrics import roc_auc_score

from arpwarden.model import Card
from arpwarden_training.data.leakage_audit import Leak
from arpwarden_training.evaluation.metrics import LabelledScores, Metrics, compute_metrics
from arpwarden_training.evaluation.thresholds import (
    MAX_MISS_RATE,
    choose_by_balanced_error,
    choose_by_paper_rule,
    choose_within_budget,
)
from arpwarden_training.settings import TrainingSettings

UNTUNED_THRESHOLD = 0.5


class RuleMetrics(msgspec.Struct):
    """The metrics at the threshold that one rule chose."""

    validation: Metrics
    test: Metrics


class TrainingResults(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Stored in the model's metadata and printed by `--json`. The field names are the keys."""

    seed: int
    forest: str | None = None  # its size
    captures: dict[str, int] = {}  # counts by split name
    rows: dict[str, int] = {}  # counts by split name
    split: str = "by network"
    pruned: list[str] = []
    class_weights: list[float] = []
    out_of_bag_accuracy: float | None = None
    miss_limit: float
    false_alarm_budget: float | None = None
    chosen: str  # a key of `rules`
    rules: dict[str, RuleMetrics]
    test: dict[str, float]  # the chosen rule's test metrics, and "auc"
    leaks: list[Leak] = []
    duplicates: int = 0
    repairs: dict[str, int] = {}
    average_precision: dict[str, float] = {}  # on the validation set, by descriptor set
    choices: dict[str, Any] = {}  # hyperparameters that were selected on the validation set
    notes: list[str] = []


class TrainedModel(NamedTuple):
    content: bytes  # of the ONNX file
    card: Card
    results: TrainingResults
    validation: LabelledScores
    test: LabelledScores
    importance: dict[str, float]


def build_results(
    validation: LabelledScores, test: LabelledScores, settings: TrainingSettings, result_fields: dict[str, Any]
) -> TrainingResults:
    """Apply the paper's threshold rule and one alternative, and choose between them."""
    budget = settings.false_alarm_budget
    is_forest = settings.method == "sh-iorf"
    paper_metrics = choose_by_paper_rule(validation) if is_forest else compute_metrics(UNTUNED_THRESHOLD, validation)
    alternative_rule, alternative_metrics = _apply_alternative_rule(validation, budget)
    rules = {
        name: RuleMetrics(metrics, compute_metrics(metrics.threshold, test))
        for name, metrics in (("paper", paper_metrics), (alternative_rule, alternative_metrics))
    }
    uses_paper_rule = settings.is_paper_protocol if budget is None else is_forest and paper_metrics.fpr <= budget
    chosen_rule = "paper" if uses_paper_rule else alternative_rule
    return TrainingResults(
        seed=settings.seed,
        miss_limit=MAX_MISS_RATE,
        false_alarm_budget=budget,
        chosen=chosen_rule,
        rules=rules,
        test=rules[chosen_rule].test.to_dict() | {"auc": float(roc_auc_score(test.labels, test.scores))},
        **result_fields,
    )


def _apply_alternative_rule(validation: LabelledScores, budget: float | None) -> tuple[str, Metrics]:
    if budget is not None:
        return "budget", choose_within_budget(validation, budget)
    if validation.labels.mean() > 0.5:
        return "balanced", choose_by_balanced_error(validation)
    return "best F1", choose_within_budget(validation, 1)
