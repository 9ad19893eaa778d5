"""A random forest with class weights in the Gini impurity (SH-IORF's equation 14)."""

from typing import Any, Literal

from sklearn.ensemble import RandomForestClassifier


def create_weighted_forest(
    class_weight: dict[int, float] | Literal["balanced"], **parameters: Any
) -> RandomForestClassifier:
    """Return a `RandomForestClassifier(**parameters)` with a uniform bootstrap, whose trees apply `class_weight`.

    From scikit-learn 1.9, the forest's own `class_weight` sets the bootstrap probabilities instead. A tree's weights
    its impurity and leaf values in every version, so it is set on the template that the forest clones for each tree.
    """
    forest = RandomForestClassifier(**parameters)
    forest.estimator.set_params(class_weight=class_weight)
    return forest
