"""Fits SH-IORF's forest and RCLNet on the same rows of the `hosts` extractor."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from arpwarden.model import Card, Input, Preprocessing
from arpwarden_plugins.extractors.hosts import Hosts
from arpwarden_training.data.claim_dataset import ClaimDataset
from arpwarden_training.data.preprocessing import fit_feature_selection, fit_preprocessing
from arpwarden_training.data.row_dataset import DatasetSplit, RowSequence
from arpwarden_training.data.splits import SPLIT_NAMES, TRAINING, VALIDATION
from arpwarden_training.evaluation.metrics import LabelledScores
from arpwarden_training.evaluation.results import TrainedModel
from arpwarden_training.models import sh_iorf
from arpwarden_training.models.claims_forest import subsample_rows
from arpwarden_training.models.classifier import FittedClassifier, Predictor
from arpwarden_training.pipeline import PLACEHOLDER_THRESHOLD, FittedModel, export_and_evaluate
from arpwarden_training.settings import TrainingSettings

FEATURE_NAMES = list(Hosts.features)
# Small, since every replay loads it. With three scopes in one model, a split needs more candidate features.
FOREST_PARAMETERS = sh_iorf.PAPER_PARAMETERS | {"n_estimators": 50, "max_leaf_nodes": 300, "max_features": 0.3}
FALSE_ALARM_BUDGET = 0.0003  # of the benign groups
SETTINGS_BY_METHOD = {
    "sh-iorf": TrainingSettings(method="sh-iorf", false_alarm_budget=FALSE_ALARM_BUDGET),
    "rclnet": TrainingSettings(method="rclnet", false_alarm_budget=FALSE_ALARM_BUDGET, epochs=12),
}
WINDOW_ROWS = 1  # the previous rows describe other hosts; each row summarises its own history


def fit_host_model(training: ClaimDataset, validation: ClaimDataset, settings: TrainingSettings) -> FittedModel:
    rng = np.random.default_rng(settings.seed)
    training, validation = (subsample_rows(split, rng.random(len(split.features))) for split in (training, validation))
    return (_fit_forest if settings.method == "sh-iorf" else _fit_rclnet)(training, validation, settings)


def _fit_forest(training: ClaimDataset, validation: ClaimDataset, settings: TrainingSettings) -> FittedModel:
    selection = fit_feature_selection(training.features, FEATURE_NAMES)
    weights = sh_iorf.compute_class_weights(validation.labels)
    forest = sh_iorf.fit_forest(
        selection, training.features, training.labels, FOREST_PARAMETERS, weights, settings.seed
    )
    card = _build_card(settings, selection.names, selection.preprocessing, window_rows=0)
    return FittedModel(forest.to_classifier("small", FEATURE_NAMES), card)


def _fit_rclnet(training: ClaimDataset, validation: ClaimDataset, settings: TrainingSettings) -> FittedModel:
    from arpwarden_training.models import rclnet  # only this method requires PyTorch

    preprocessing = fit_preprocessing(training.features)
    # A share is often nearly constant, so dividing by its interquartile range would amplify noise.
    preprocessing = Preprocessing(preprocessing.medians, [max(spread, 0.1) for spread in preprocessing.spreads])

    def build_windows(dataset: ClaimDataset) -> rclnet.WindowDataset:
        split = DatasetSplit(FEATURE_NAMES, [RowSequence.from_rows(dataset.features, dataset.labels, None)])
        return rclnet.WindowDataset(split, list(map(Input, FEATURE_NAMES)), preprocessing, WINDOW_ROWS)

    training_windows = build_windows(training)
    network, epoch = rclnet.fit_network(training_windows, build_windows(validation), settings)
    classifier = FittedClassifier(
        export=partial(rclnet.export_network, network, training_windows[:2]),
        predict=network.predict,
        importance={},
        result_fields={"choices": {"window": WINDOW_ROWS, "epoch": epoch}},
    )
    return FittedModel(classifier, _build_card(settings, FEATURE_NAMES, preprocessing, WINDOW_ROWS))


def _build_card(
    settings: TrainingSettings, features: list[str], preprocessing: Preprocessing, window_rows: int
) -> Card:
    return Card(
        method=settings.method,
        extractor="hosts",
        features=features,
        window=window_rows,
        preprocessing=preprocessing,
        threshold=PLACEHOLDER_THRESHOLD,
    )


def score_cases(dataset: ClaimDataset, card: Card, predict: Predictor) -> LabelledScores:
    features = dataset.features[:, [FEATURE_NAMES.index(name) for name in card.features]]
    return LabelledScores(dataset.score_cases(predict(card.prepared(features))), dataset.is_spoofed)


def train_host_model(splits: Sequence[ClaimDataset], settings: TrainingSettings) -> TrainedModel:
    """`splits` are the training, validation and test sets."""
    model = fit_host_model(splits[TRAINING], splits[VALIDATION], settings)
    capture_counts = {name: split.capture_count for name, split in zip(SPLIT_NAMES, splits, strict=True)}

    def score_split(index: int, card: Card, predict: Predictor) -> LabelledScores:
        return score_cases(splits[index], card, predict)

    return export_and_evaluate(model, score_split, settings, {"captures": capture_counts})
