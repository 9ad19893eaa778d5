import numpy as np

from arpwarden_training.evaluation.metrics import LabelledScores
from arpwarden_training.evaluation.results import build_results
from arpwarden_training.evaluation.thresholds import choose_by_paper_rule, choose_within_budget
from arpwarden_training.settings import TrainingSettings

ATTACK_SCORES = [0.32] * 2 + [0.97] * 98
BENIGN_SCORES = [0.01] * 890 + [0.27] * 100 + [0.93] * 10
SAMPLES = LabelledScores(np.array(ATTACK_SCORES + BENIGN_SCORES), np.arange(1100) < len(ATTACK_SCORES))


def test_paper_rule_limits_misses():
    metrics = choose_by_paper_rule(SAMPLES)
    assert metrics.threshold == 0.3
    assert metrics.misses == 0
    assert metrics.false_alarms == 10


def test_budget_rule_limits_false_alarms():
    metrics = choose_within_budget(SAMPLES, 0.001)
    assert metrics.threshold == 0.955
    assert metrics.misses == 2
    assert metrics.false_alarms == 0


def test_majority_of_attacks_selects_balanced_rule():
    labels = np.arange(5000) >= 250
    samples = LabelledScores(np.random.default_rng(0).normal(np.where(labels, 0.6, 0.4), 0.1), labels)
    results = build_results(samples, samples, TrainingSettings(), {})
    assert results.chosen == "balanced"
    assert results.test["fpr"] < 0.25
    assert results.test["fnr"] < 0.25
