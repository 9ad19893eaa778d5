"""The stages of the pipeline: an extractor with its detectors, or an inspector."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np

from arpwarden.engine.anomalies import find_outliers
from arpwarden.engine.scoring import (
    DetectionScore,
    DetectorOutput,
    Scorer,
    ScoringStats,
    resolve_feature_names,
    select_scores,
)
from arpwarden.errors import InputError, escape_control_characters
from arpwarden.findings import Alert, Claim, Findings, Moment, Observation, Rows
from arpwarden.packets import Column, Packets
from arpwarden.plugin.base import Detector, Extractor, Inspector
from arpwarden.plugin.registry import PluginConfig

logger = logging.getLogger(__name__)

CLAIMS = "claims"  # the extractor that fills the binding table
NO_SCORE = DetectionScore(0, 1, "")

Result: TypeAlias = tuple[Claim | Alert | Observation | Moment, DetectionScore]
StageInput: TypeAlias = Packets | int | None  # a batch; the clock after an empty batch; or the end of the input


class FaultHandler:
    """Reports the exceptions of plugins. Without `warn`, as in a replay, an exception ends the capture."""

    def __init__(self) -> None:
        self.warn: Callable[[str, str], None] | None = None  # takes a topic and a message
        self._logged_plugins: set[str] = set()

    @contextmanager
    def guard(self, plugin: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            level = logging.ERROR if self.warn and plugin not in self._logged_plugins else logging.DEBUG
            logger.log(level, "%s raised an exception", plugin, exc_info=error)
            self._logged_plugins.add(plugin)
            message = f"{plugin} failed on some traffic: {type(error).__name__}: {error}"
            if self.warn:
                self.warn(plugin, escape_control_characters(f"The {message}"))
            elif isinstance(error, InputError):
                raise
            else:
                raise InputError(message) from error


class Stage(ABC):
    def __init__(self, config: PluginConfig, plugin: Any, faults: FaultHandler) -> None:
        self.config = config
        self.plugin = plugin
        self._faults = faults

    @abstractmethod
    def run(self, stage_input: StageInput) -> Iterator[Result]:
        """Yield results in packet order."""


class InspectionStage(Stage):
    plugin: Inspector

    def run(self, stage_input: StageInput) -> Iterator[Result]:
        inspector = self.plugin
        with self._faults.guard(f"inspector {self.config.name}"):
            results: Iterable[Alert | Moment]
            if isinstance(stage_input, Packets):
                results = inspector.inspect(stage_input)
            else:
                results = inspector.expire(stage_input)
            for result in results:
                if not isinstance(result, Alert | Moment):
                    raise TypeError(f"expected an Alert or a Moment, got {type(result).__name__}")
                yield result, NO_SCORE


class DetectionStage(Stage):
    plugin: Extractor

    def __init__(
        self,
        config: PluginConfig,
        extractor: Extractor,
        faults: FaultHandler,
        detectors: Sequence[Detector],
        stats: ScoringStats,
    ) -> None:
        super().__init__(config, extractor, faults)
        self._stats = stats
        available = list(extractor.features)
        if config.plugin == CLAIMS:
            stats = ScoringStats()  # a missing value in a claim is not a repair
            for detector in detectors:  # claim models must not run on imputed features
                if missing := [feature for feature in resolve_feature_names(detector) if feature not in available]:
                    raise InputError(
                        f"model {detector.model} needs features that '{config.name}' lacks: {', '.join(missing)}"
                    )
        self._scorers = [Scorer(detector, available, f"'{config.name}'", stats) for detector in detectors]
        self._counterfactual_scorers = {
            scorer.detector.model: partial(self._score_counterfactuals, scorer)
            for scorer in self._scorers
            if not scorer.detector.history  # counterfactual rows must not enter the history
        }

    def run(self, stage_input: StageInput) -> Iterator[Result]:
        extractor = self.plugin
        with self._faults.guard(f"extractor {self.config.name}"):
            batches: Iterable[Findings | Rows]
            if isinstance(stage_input, Packets):
                batches = extractor.extract(stage_input)
            else:
                batches = extractor.expire(stage_input)
            for batch in batches:
                outputs = list(self._run_detectors(batch.features))
                if not isinstance(batch, Rows):
                    yield from self._pair_with_scores(batch, outputs)
                    continue
                if not extractor.kinds:  # the count is of the rows that could raise an `anomaly`
                    self._stats.rows += len(batch.features)
                if outputs:
                    yield from find_outliers(outputs, batch.observation)

    def _run_detectors(self, features: Column) -> Iterator[DetectorOutput]:
        for scorer in self._scorers:
            with self._faults.guard(f"detector {scorer.detector.model}"):
                yield DetectorOutput(scorer.detector, scorer.score(features[:, scorer.columns]))

    def _pair_with_scores(self, findings: Findings, outputs: Sequence[DetectorOutput]) -> Iterator[Result]:
        scores = select_scores(outputs, flagged_only=False) if outputs else repeat((0, NO_SCORE))
        for subject in findings.subjects:
            if isinstance(subject, Alert):
                yield subject, NO_SCORE
                continue
            _, detection = next(scores)
            if detection.score >= detection.threshold:
                subject.scorer = self._counterfactual_scorers.get(detection.model)
            yield subject, detection

    def _score_counterfactuals(self, scorer: Scorer, rows: Column) -> Column:
        with self._faults.guard(f"detector {scorer.detector.model}"):
            return scorer.score(rows[:, scorer.columns])
        return np.zeros(len(rows))  # the fault has been reported


def get_sort_key(result: Result) -> tuple[int, int]:
    """A flow that expires at the time of a frame sorts first, as it would if the batch ended before that frame."""
    subject, _ = result
    at = subject if isinstance(subject, Moment) else subject.at
    return at.clock, 0 if isinstance(subject, Observation) and not subject.alert else at.frame
