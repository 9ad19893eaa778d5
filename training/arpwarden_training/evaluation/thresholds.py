"""Rules that choose a threshold from validation scores. Each returns the metrics at its threshold."""

from collections.abc import Callable

from arpwarden_training.evaluation.metrics import LabelledScores, Metrics, compute_metrics

MAX_MISS_RATE = 0.005  # delta in SH-IORF's equation 16
PAPER_GRID = [step / 20 for step in range(1, 19)]
FINE_GRID = [step / 200 for step in range(1, 200)]


def choose_by_paper_rule(samples: LabelledScores) -> Metrics:
    """Maximise F1 within `MAX_MISS_RATE` (SH-IORF 3.6.4).

    The paper does not cover a grid on which no point meets that limit. The lowest miss rate is then the limit.
    """
    candidates = [compute_metrics(threshold, samples) for threshold in PAPER_GRID]
    max_fnr = max(MAX_MISS_RATE, candidates[0].fnr)
    return _choose_best([metrics for metrics in candidates if metrics.fnr <= max_fnr], lambda metrics: metrics.f1)


def choose_within_budget(samples: LabelledScores, budget: float) -> Metrics:
    """Maximise F1 within the false positive rate `budget` or, if no threshold meets it, at the lowest rate."""
    candidates = [compute_metrics(threshold, samples) for threshold in FINE_GRID]
    max_fpr = max(budget, candidates[-1].fpr)
    return _choose_best([metrics for metrics in candidates if metrics.fpr <= max_fpr], lambda metrics: metrics.f1)


def choose_by_balanced_error(samples: LabelledScores) -> Metrics:
    """Minimise the sum of both error rates. If most samples are attacks, the best F1 flags nearly all of them."""
    candidates = [compute_metrics(threshold, samples) for threshold in FINE_GRID]
    return _choose_best(candidates, lambda metrics: -metrics.fnr - metrics.fpr)


def _choose_best(candidates: list[Metrics], objective: Callable[[Metrics], float]) -> Metrics:
    """Of the candidates that maximise `objective`, return the middle one, which has the widest margins."""
    best_value = max(map(objective, candidates))
    ties = [metrics for metrics in candidates if objective(metrics) == best_value]
    return ties[len(ties) // 2]
