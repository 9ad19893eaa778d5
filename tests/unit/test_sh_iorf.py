import numpy as np
import pytest

from arpwarden_training.data.preprocessing import fit_feature_selection
from arpwarden_training.models import sh_iorf
from arpwarden_training.weighted_forest import create_weighted_forest
from tests.support.tables import ATTACK_SHIFTS, build_table, get_labels

TABLE = build_table(300)
FEATURES = TABLE.select(*ATTACK_SHIFTS).to_numpy()
LABELS = get_labels(TABLE)
SELECTION = fit_feature_selection(FEATURES, list(ATTACK_SHIFTS))


def test_class_weights_match_example_in_paper():
    assert sh_iorf.compute_class_weights(np.arange(52_158) < 23_389) == pytest.approx([0.91, 1.34], abs=0.005)


def test_incremental_fit_equals_single_fit(monkeypatch):
    monkeypatch.setattr(sh_iorf, "TREES_PER_CORE_PER_STEP", 1)
    inputs = SELECTION.transform(FEATURES)
    expected = create_weighted_forest({0: 1, 1: 2}, n_estimators=9, random_state=3).fit(inputs, LABELS)
    forest = sh_iorf.fit_forest(SELECTION, FEATURES, LABELS, {"n_estimators": 9}, [1, 2], 3)
    assert forest.score(FEATURES) == pytest.approx(expected.predict_proba(inputs)[:, 1], abs=1e-6)


def compute_attack_proportion(rows, class_weights):
    """Return p_1 of equation 14 for a node that holds `rows`, which are indices with repetition."""
    weights = [0, 0]
    for row in rows:
        label = int(LABELS[row])
        weights[label] += class_weights[label]
    return weights[1] / sum(weights)


def assert_subtree_follows_equation_14(tree, node, rows, inputs, class_weights):
    attack_proportion = compute_attack_proportion(rows, class_weights)
    assert tree.impurity[node] == pytest.approx(1 - attack_proportion**2 - (1 - attack_proportion) ** 2)
    assert tree.value[node, 0, 1] == pytest.approx(attack_proportion)
    if tree.children_left[node] >= 0:
        left_rows = [row for row in rows if inputs[row, tree.feature[node]] <= tree.threshold[node]]
        right_rows = [row for row in rows if inputs[row, tree.feature[node]] > tree.threshold[node]]
        assert_subtree_follows_equation_14(tree, tree.children_left[node], left_rows, inputs, class_weights)
        assert_subtree_follows_equation_14(tree, tree.children_right[node], right_rows, inputs, class_weights)


def test_every_node_has_class_weighted_gini_impurity():
    class_weights = [0.6, 3]
    parameters = sh_iorf.PAPER_PARAMETERS | {"n_estimators": 5}
    estimator = sh_iorf.fit_forest(SELECTION, FEATURES, LABELS, parameters, class_weights, 3).estimator
    for tree, bootstrap_rows in zip(estimator.estimators_, estimator.estimators_samples_, strict=True):
        assert tree.tree_.node_count > 3
        assert_subtree_follows_equation_14(tree.tree_, 0, bootstrap_rows, SELECTION.transform(FEATURES), class_weights)


def test_class_weights_do_not_change_bootstrap_samples():
    weighted, unweighted = (
        sh_iorf.fit_forest(SELECTION, FEATURES, LABELS, {"n_estimators": 5}, class_weights, 3).estimator
        for class_weights in ([0.6, 3], [1, 1])
    )
    np.testing.assert_array_equal(weighted.estimators_samples_, unweighted.estimators_samples_)
