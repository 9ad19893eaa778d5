"""SH-IORF's cost-sensitive random forest, for claims, flows and tables."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from joblib import cpu_count
from sklearn.ensemble import RandomForestClassifier
from tqdm import tqdm

from arpwarden import Column
from arpwarden_training.data.preprocessing import FeatureSelection
from arpwarden_training.models.classifier import FittedClassifier
from arpwarden_training.models.onnx_export import export_forest
from arpwarden_training.weighted_forest import create_weighted_forest

ATTACK_WEIGHT_FACTOR = 1.2  # alpha in equation 13
EQUAL_WEIGHTS = 1, 1
PAPER_PARAMETERS: dict[str, Any] = {  # table 4
    "n_estimators": 300,
    "max_depth": 20,
    "min_samples_split": 6,
    "min_samples_leaf": 3,
    "max_features": "sqrt",
}
SMALL_PARAMETERS = PAPER_PARAMETERS | {"n_estimators": 80, "max_leaf_nodes": 1200}
PARAMETERS_BY_SIZE = {"paper": PAPER_PARAMETERS, "small": SMALL_PARAMETERS}
TREES_PER_CORE_PER_STEP = 30  # between updates of the progress bar


class FittedForest(NamedTuple):
    selection: FeatureSelection
    estimator: RandomForestClassifier
    class_weights: Sequence[float]  # benign, attack

    def score(self, features: Column) -> Column:
        """Score unprocessed rows, rounded as the exported model's scores are."""
        return np.asarray(self.predict(self.selection.transform(features)).round(6))

    def predict(self, inputs: Column) -> Column:
        """Return the attack probability of each preprocessed row (equation 15)."""
        return np.asarray(self.estimator.predict_proba(inputs)[:, 1])

    def to_classifier(self, size: str, candidate_names: Sequence[str]) -> FittedClassifier:
        """`candidate_names` are the features before pruning."""
        names = self.selection.names
        result_fields = {
            "forest": size,
            "pruned": [name for name in candidate_names if name not in names],
            "class_weights": list(self.class_weights),
            "out_of_bag_accuracy": float(self.estimator.oob_score_),
        }
        importance = dict(zip(names, self.estimator.feature_importances_.tolist(), strict=True))
        return FittedClassifier(lambda: export_forest(self.estimator), self.predict, importance, result_fields)


def fit_forest(
    selection: FeatureSelection,
    features: Column,
    labels: Column,
    parameters: Mapping[str, Any],
    class_weights: Sequence[float],
    seed: int,
) -> FittedForest:
    """Fit a forest with the `RandomForestClassifier` arguments `parameters`."""
    estimator = create_weighted_forest(
        dict(enumerate(class_weights)), **parameters, random_state=seed, n_jobs=-1, warm_start=True
    )
    inputs = selection.transform(features)
    total = parameters["n_estimators"]
    step = TREES_PER_CORE_PER_STEP * cpu_count()
    with warnings.catch_warnings(), tqdm(desc="trees", total=total, leave=False, disable=None) as progress:
        # With few trees, a row can be in every bootstrap sample.
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        for tree_count in [*range(step, total, step), total]:  # gives the same trees as a single call
            estimator.set_params(n_estimators=tree_count, oob_score=tree_count == total)
            estimator.fit(inputs, labels.astype(int))
            progress.update(tree_count - progress.n)
    return FittedForest(selection, estimator, class_weights)


def compute_class_weights(labels: Column) -> list[float]:
    """Return the benign and attack weights (equations 12 and 13) for the validation set's `labels`."""
    attack_count = int(labels.sum())
    benign_count = len(labels) - attack_count
    return [len(labels) / (2 * benign_count), ATTACK_WEIGHT_FACTOR * len(labels) / (2 * attack_count)]
