"""Binary classification metrics."""

from math import nan
from typing import NamedTuple

import msgspec
import numpy as np

from arpwarden import Column

SCORE_STEPS = 1_000_000  # scores have six decimals, so a histogram of this resolution is exact


class LabelledScores(NamedTuple):
    scores: Column
    labels: Column  # True for an attack


class Metrics(msgspec.Struct, frozen=True):
    """The metrics at one threshold. A rate is NaN if its class has no sample."""

    threshold: float
    attacks: int
    misses: int
    benign: int = msgspec.field(name="honest")  # the key in `--json` output and in stored models
    false_alarms: int
    accuracy: float
    precision: float
    recall: float
    f1: float
    fnr: float
    fpr: float

    @classmethod
    def from_counts(cls, threshold: float, attacks: int, benign: int, detections: int, false_alarms: int) -> "Metrics":
        """`detections` counts the true positives."""
        misses = attacks - detections
        return cls(
            threshold=threshold,
            attacks=attacks,
            misses=misses,
            benign=benign,
            false_alarms=false_alarms,
            accuracy=(detections + benign - false_alarms) / (attacks + benign),
            precision=detections / max(detections + false_alarms, 1),
            recall=detections / (attacks or nan),
            f1=2 * detections / (attacks + detections + false_alarms or nan),
            fnr=misses / (attacks or nan),
            fpr=false_alarms / (benign or nan),
        )

    def to_dict(self) -> dict[str, float]:
        """Return the values by JSON key."""
        return dict(msgspec.to_builtins(self))


def compute_metrics(threshold: float, samples: LabelledScores) -> Metrics:
    is_flagged = samples.scores >= threshold
    is_attack = samples.labels
    return Metrics.from_counts(
        threshold,
        attacks=int(is_attack.sum()),
        benign=int((~is_attack).sum()),
        detections=int((is_flagged & is_attack).sum()),
        false_alarms=int((is_flagged & ~is_attack).sum()),
    )


class ScoreHistogram:
    """Counts scores by class and value, to compute metrics on any number of samples in constant memory."""

    def __init__(self) -> None:
        self._counts = np.zeros((2, SCORE_STEPS + 1), np.int64)  # benign, attack

    def __len__(self) -> int:
        return int(self._counts.sum())

    def add(self, samples: LabelledScores) -> None:
        np.add.at(self._counts, (samples.labels.astype(int), np.rint(samples.scores * SCORE_STEPS).astype(int)), 1)

    def compute_metrics(self, threshold: float) -> Metrics:
        benign_counts, attack_counts = self._counts
        is_flagged = np.arange(SCORE_STEPS + 1) / SCORE_STEPS >= threshold
        return Metrics.from_counts(
            threshold,
            attacks=int(attack_counts.sum()),
            benign=int(benign_counts.sum()),
            detections=int(attack_counts[is_flagged].sum()),
            false_alarms=int(benign_counts[is_flagged].sum()),
        )

    def compute_auc(self) -> float:
        """Return the fraction of (attack, benign) pairs in which the attack scores higher. A tie counts as half."""
        benign_counts, attack_counts = self._counts
        ordered_pair_count = float(attack_counts @ (benign_counts.cumsum() - benign_counts / 2))
        return ordered_pair_count / (int(attack_counts.sum()) * int(benign_counts.sum()) or nan)
