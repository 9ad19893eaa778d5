"""Runs detectors on feature rows, and combines their scores."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from arpwarden.engine.column_mapping import (
    count_cell_repairs,
    count_column_repairs,
    format_headings,
    match_columns,
    require_enough_columns,
)
from arpwarden.errors import InputError
from arpwarden.packets import Column
from arpwarden.plugin.base import Detector, Extractor
from arpwarden.plugin.registry import get_plugin_classes

logger = logging.getLogger(__name__)


class DetectionScore(NamedTuple):
    """The result of one detector for one row."""

    score: float
    threshold: float
    model: str


class DetectorOutput(NamedTuple):
    detector: Detector
    scores: Column


@dataclass
class ScoringStats:
    """Counts of scored rows, and of the repairs that they needed."""

    rows: int = 0
    repairs: Counter[str] = field(default_factory=Counter)


def resolve_feature_names(detector: Detector) -> list[str]:
    """Return the current name of each feature of `detector`, by the `renamed_features` of its extractor."""
    try:
        extractor = get_plugin_classes(detector.extractor).get("extractor")
    except InputError:  # a detector that scores only tables may name a plugin that is not installed
        extractor = None
    renamed_features = extractor.renamed_features if extractor and issubclass(extractor, Extractor) else {}
    return [renamed_features.get(name, name) for name in detector.features]


class Scorer:
    """Runs one detector on one timeline of rows.

    `available` are the column names that `origin` provides, and `empty` those of them that hold no value.
    """

    def __init__(
        self,
        detector: Detector,
        available: Sequence[str],
        origin: str,
        stats: ScoringStats,
        empty: Collection[str] = (),
    ) -> None:
        self.detector = detector
        self._stats = stats
        required = resolve_feature_names(detector)
        self.matched_columns = match_columns(required, available)
        missing = [name for name in required if name not in self.matched_columns or self.matched_columns[name] in empty]
        require_enough_columns(missing, len(required), f"model {detector.model}", origin)
        if missing:
            logger.warning(
                "%s lacks %s; model %s takes the median instead", origin, format_headings(missing), detector.model
            )
        stats.repairs += count_column_repairs(required, self.matched_columns, available)
        self.columns = [available.index(name) for name in self.matched_columns.values()]
        self._feature_indices = [required.index(name) for name in self.matched_columns]
        self.restart()

    def restart(self) -> None:
        """Discard the history, for a new timeline."""
        self._history: Column = np.zeros((0, len(self.detector.features)))

    def score(self, rows: Column) -> Column:
        """Score the next `rows`, which hold the available columns that `columns` lists."""
        self._stats.repairs += count_cell_repairs(rows)
        start = len(self._history)
        features = np.full((start + len(rows), len(self.detector.features)), np.nan)
        features[:start] = self._history
        features[start:, self._feature_indices] = rows
        self._history = features[max(len(features) - self.detector.history, 0) :].copy()
        return self.detector.score(features)[start:]


def select_scores(outputs: Sequence[DetectorOutput], flagged_only: bool) -> Iterator[tuple[int, DetectionScore]]:
    """Yield each row's index, with the result that has the largest `score - threshold`."""
    margins = np.array([scores.astype(np.float64) - detector.threshold for detector, scores in outputs])
    rows = np.flatnonzero(margins.max(axis=0) >= 0) if flagged_only else np.arange(margins.shape[1])
    indices = margins[:, rows].argmax(axis=0)
    scores = np.array([output.scores for output in outputs])[indices, rows]
    for row, index, score in zip(rows.tolist(), indices.tolist(), scores.tolist(), strict=True):
        detector = outputs[index].detector
        yield row, DetectionScore(score, detector.threshold, detector.model)
