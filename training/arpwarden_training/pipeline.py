"""From a labelled dataset to a model file: split, fit, export, and choose a threshold."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from arpwarden.engine.column_mapping import get_heading
from arpwarden.model import Card, Graph, Input, Preprocessing
from arpwarden_training.data.claim_dataset import (
    CLAIMS_EXTRACTOR,
    ClaimDataset,
    get_feature_directions,
    select_features,
)
from arpwarden_training.data.preprocessing import fit_feature_selection, fit_preprocessing
from arpwarden_training.data.row_dataset import FLOWS_EXTRACTOR, RowDataset
from arpwarden_training.data.splits import SPLIT_NAMES, TEST, TRAINING, VALIDATION, split_networks
from arpwarden_training.evaluation.metrics import LabelledScores
from arpwarden_training.evaluation.results import TrainedModel, build_results
from arpwarden_training.models import sh_iorf
from arpwarden_training.models.claims_forest import fit_claims_forest
from arpwarden_training.models.classifier import FittedClassifier, Predictor
from arpwarden_training.models.feature_selection import list_descriptors, select_top_features
from arpwarden_training.models.onnx_export import serialise_model
from arpwarden_training.planning import TrainingPlan, plan_training
from arpwarden_training.settings import TrainingSettings

PLACEHOLDER_THRESHOLD = 1


class FittedModel(NamedTuple):
    classifier: FittedClassifier
    card: Card  # with `PLACEHOLDER_THRESHOLD` and without results


def train(
    data: RowDataset | Sequence[ClaimDataset], settings: TrainingSettings, site_splits: Sequence[ClaimDataset] = ()
) -> TrainedModel:
    """Train on rows, or on one claim dataset per network. A site's three `site_splits` are added to the latter's."""
    if isinstance(data, RowDataset):
        plan = plan_training(data, settings)
        model = fit_row_model(plan, settings)
        return export_and_evaluate(model, partial(score_row_split, plan), settings, plan.result_fields)
    splits = split_networks(data, settings.seed)
    if site_splits:
        splits = list(map(ClaimDataset.concatenate, zip(splits, site_splits, strict=True)))
    model = fit_claims_model(splits[TRAINING], splits[VALIDATION], settings)
    capture_counts = {name: split.capture_count for name, split in zip(SPLIT_NAMES, splits, strict=True)}
    return export_and_evaluate(model, partial(_score_claim_split, splits), settings, {"captures": capture_counts})


def export_and_evaluate(
    model: FittedModel,
    score_split: Callable[[int, Card, Predictor], LabelledScores],
    settings: TrainingSettings,
    result_fields: dict[str, Any],
) -> TrainedModel:
    """Choose the threshold from the exported model's scores, since the agent computes those."""
    onnx_model = model.classifier.export()
    predict = Graph(onnx_model.SerializeToString()).score
    validation = score_split(VALIDATION, model.card, predict)
    test = score_split(TEST, model.card, predict)
    results = build_results(validation, test, settings, result_fields | model.classifier.result_fields)
    card = msgspec.structs.replace(
        model.card, threshold=results.test["threshold"], training=msgspec.to_builtins(results)
    )
    return TrainedModel(serialise_model(onnx_model, card), card, results, validation, test, model.classifier.importance)


def fit_claims_model(training: ClaimDataset, validation: ClaimDataset, settings: TrainingSettings) -> FittedModel:
    size = settings.forest or ("paper" if settings.is_paper_protocol else "small")
    directions = get_feature_directions()
    forest = fit_claims_forest(training, validation, directions, size, settings.seed)
    card = Card(
        method=settings.method,
        protocol=settings.protocol,
        extractor=CLAIMS_EXTRACTOR,
        features=forest.selection.names,
        preprocessing=forest.selection.preprocessing,
        threshold=PLACEHOLDER_THRESHOLD,
    )
    return FittedModel(forest.to_classifier(size, list(directions)), card)


def _score_claim_split(splits: list[ClaimDataset], split_index: int, card: Card, predict: Predictor) -> LabelledScores:
    split = splits[split_index]
    row_scores = predict(card.prepared(select_features(split.features, card.features)))
    return LabelledScores(split.score_cases(row_scores), split.is_spoofed)


def fit_row_model(plan: TrainingPlan, settings: TrainingSettings) -> FittedModel:
    return _fit_row_forest(plan, settings) if settings.method == "sh-iorf" else _fit_rclnet(plan, settings)


def score_row_split(plan: TrainingPlan, split_index: int, card: Card, predict: Predictor) -> LabelledScores:
    split = plan.splits[split_index]
    column_indices = [split.columns.index(name) for name in card.features]
    scores = [
        predict(card.prepared(sequence.features[:, column_indices])[sequence.is_sample]) for sequence in split.sequences
    ]
    return LabelledScores(np.concatenate(scores), split.labels)


def _fit_row_forest(plan: TrainingPlan, settings: TrainingSettings) -> FittedModel:
    training, validation, _ = plan.splits
    candidates = [*map(Input, plan.columns), *list_descriptors(plan.descriptor_set, plan.columns, plan.ranking)]
    candidate_names = list(map(str, candidates))
    features = training.compute_inputs(candidates)
    selection = fit_feature_selection(features, candidate_names)
    size = settings.forest or ("small" if plan.dataset.is_from_captures and not settings.is_paper_protocol else "paper")
    weights = sh_iorf.compute_class_weights(validation.labels) if settings.use_class_weights else sh_iorf.EQUAL_WEIGHTS
    parameters = sh_iorf.PARAMETERS_BY_SIZE[size]
    forest = sh_iorf.fit_forest(selection, features, training.labels, parameters, weights, settings.seed)
    classifier = forest.to_classifier(size, candidate_names)
    classifier.result_fields["choices"] = {"descriptors": plan.descriptor_set}
    inputs = [candidates[index] for index in selection.column_indices]
    return FittedModel(classifier, _build_row_card(plan.dataset, settings, inputs, selection.preprocessing))


def _fit_rclnet(plan: TrainingPlan, settings: TrainingSettings) -> FittedModel:
    from arpwarden_training.models import rclnet  # only this method requires PyTorch

    training, validation, _ = plan.splits
    inputs = select_top_features(plan.ranking, training, validation, settings.seed)
    uses_history = plan.descriptor_set != "none" and settings.last_layer != "cnn"
    window_rows = settings.window or (rclnet.DEFAULT_WINDOW_ROWS if uses_history else 1)
    preprocessing = fit_preprocessing(training.compute_inputs(inputs))
    training_windows = rclnet.WindowDataset(training, inputs, preprocessing, window_rows)
    validation_windows = rclnet.WindowDataset(validation, inputs, preprocessing, window_rows)
    network, epoch = rclnet.fit_network(training_windows, validation_windows, settings)
    classifier = FittedClassifier(
        export=partial(rclnet.export_network, network, training_windows[:2]),
        predict=network.predict,
        importance=dict(zip(map(str, inputs), plan.ranking.importances, strict=False)),
        result_fields={
            "pruned": [name for name in plan.columns if Input(name) not in inputs],
            "choices": {"window": window_rows, "epoch": epoch},
        },
    )
    return FittedModel(classifier, _build_row_card(plan.dataset, settings, inputs, preprocessing, window_rows))


def _build_row_card(
    dataset: RowDataset,
    settings: TrainingSettings,
    inputs: list[Input],
    preprocessing: Preprocessing,
    window_rows: int = 0,
) -> Card:
    used_columns = {item.column for item in inputs}
    unused_headings = [get_heading(name) for name in dataset.columns if name not in used_columns]
    return Card(
        method=settings.method,
        protocol=settings.protocol,
        extractor=FLOWS_EXTRACTOR,
        features=[name for name in dataset.columns if name in used_columns],
        inputs=inputs,
        window=window_rows,
        ignores=[*unused_headings, *dataset.ignored_headings],
        preprocessing=preprocessing,
        threshold=PLACEHOLDER_THRESHOLD,
    )
