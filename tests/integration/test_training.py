"""Training and evaluation of claims models."""

import json

import numpy as np
import onnx
import pytest
from scipy.stats import binom
from sklearn.metrics import roc_auc_score

from arpwarden.cli import main
from arpwarden.model import Model
from arpwarden_plugins.detectors.forest import SHIPPED_MODEL
from arpwarden_training.commands.train import CLAIMS_FALSE_ALARM_BUDGET
from arpwarden_training.data.claim_dataset import ClaimDataset, get_feature_directions, load_networks, select_features
from arpwarden_training.data.splits import split_networks
from arpwarden_training.evaluation.thresholds import PAPER_GRID
from arpwarden_training.models.onnx_export import serialise_model
from arpwarden_training.pipeline import fit_claims_model, train
from arpwarden_training.settings import TrainingSettings
from arpwarden_training.site.shipped_model import load_shipped_model, score_claims
from tests.support.wire import ATTACK, LAPTOP


@pytest.fixture(scope="module")
def capture_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lans")
    assert main(["simulate", str(directory), "--networks", "150", "--seed", "1000"]) == 0
    return directory


@pytest.fixture(scope="module")
def networks(capture_directory):
    return load_networks([capture_directory])


@pytest.fixture(scope="module")
def dataset(networks):
    return ClaimDataset.concatenate(networks)


def test_replay_uses_trained_model_and_its_threshold(run, replay, capture_directory, tmp_path):
    (report,) = run("train", capture_directory, "-o", tmp_path / "site.onnx", "--json").lines
    assert {"accuracy", "precision", "recall", "f1", "auc", "fnr", "fpr"} <= set(report["test"])
    assert sum(report["captures"].values()) == 150
    assert Model(tmp_path / "site.onnx").card.training["rules"] == report["rules"]
    (incident,) = replay(ATTACK, config="detectors: {forest: {model: site.onnx}}").get_incidents("spoof")
    assert incident["suspect_mac"] == LAPTOP
    assert incident["threshold"] == report["threshold"]
    assert incident["model"].startswith("site:")


def test_train_warns_when_budget_overrides_miss_limit(run, capture_directory, tmp_path):
    # Each capture is listed twice, once as benign, so no threshold avoids both misses and false alarms.
    labels = json.loads((capture_directory / "labels.json").read_text())
    for label in labels:
        label["file"] = str(capture_directory / label["file"])
    benign_labels = [{"file": label["file"], "kind": "benign"} for label in labels]
    (tmp_path / "labels.json").write_text(json.dumps(benign_labels + labels))
    arguments = "train", tmp_path, "-o", tmp_path / "a.onnx"
    output = run(*arguments).out
    assert "so the budget rule is used" in output
    assert "safety limit of 0.5% misses is NOT met" in output
    assert "so the budget rule is used" not in run(*arguments, "--false-alarm-budget", "1").out
    assert Model(tmp_path / "a.onnx").card.threshold in PAPER_GRID


@pytest.mark.parametrize(("size", "tree_count"), [("small", 70), ("paper", 300)])
def test_onnx_scores_equal_scikit_learn_scores_with_non_finite_values(networks, dataset, tmp_path, size, tree_count):
    training, validation, _ = split_networks(networks, seed=1)
    classifier, card = fit_claims_model(training, validation, TrainingSettings(forest=size))
    onnx_model = classifier.export()
    (tmp_path / "m.onnx").write_bytes(serialise_model(onnx_model, card))
    model = Model(tmp_path / "m.onnx")
    rows = select_features(dataset.features, card.features)
    rng = np.random.default_rng(0)
    is_corrupt = rng.random(rows.shape) < 0.1
    corrupt_rows = np.where(is_corrupt, rng.choice([np.nan, np.inf, -np.inf, 1e300], rows.shape), rows)
    for sample in (rows, corrupt_rows):
        assert np.abs(model.score(sample) - classifier.predict(card.prepared(sample))).max() <= 1e-5
    assert len(onnx.helper.get_node_attr_value(onnx_model.graph.node[0], "tree_roots")) == tree_count


def test_seed_determines_model(networks):
    first, repeated, other = (train(networks, TrainingSettings(seed=seed)).content for seed in (1, 1, 2))
    assert repeated == first
    assert other != first


def test_shipped_model_obeys_monotonic_constraints(dataset):
    model = load_shipped_model()
    directions = get_feature_directions()
    rows = select_features(dataset.features, model.card.features)[::10]
    constraints = {index: directions[name] for index, name in enumerate(model.card.features) if directions[name]}
    assert len(constraints) > 5
    for column_index, direction in constraints.items():
        for step in (0.3, 1, 20):
            shifted_rows = rows.copy()
            shifted_rows[:, column_index] += direction * step
            assert (model.score(shifted_rows) - model.score(rows)).min() >= -1e-6


def test_shipped_model_is_small_and_accurate_on_unseen_networks(dataset):
    model = load_shipped_model()
    is_flagged = dataset.score_cases(score_claims(model, dataset.features)) >= model.card.threshold
    assert SHIPPED_MODEL.stat().st_size <= 3_000_000
    assert is_flagged[dataset.is_spoofed].mean() > 0.75
    # The false alarms must be statistically compatible with the budget.
    is_false_alarm = is_flagged[~dataset.is_spoofed]
    assert is_false_alarm.sum() <= binom.ppf(0.99, len(is_false_alarm), CLAIMS_FALSE_ALARM_BUDGET)
    assert is_false_alarm.mean() < 0.002


def test_evaluate_counts_spoofed_addresses_and_benign_claims(run, capture_directory, dataset):
    model = load_shipped_model()
    scores = dataset.score_cases(score_claims(model, dataset.features))
    metrics = run("evaluate", SHIPPED_MODEL, capture_directory, "--json").summary["test"]
    assert metrics["attacks"] == dataset.is_spoofed.sum()
    assert metrics["honest"] == (~dataset.is_spoofed).sum()
    assert metrics["misses"] == (scores[dataset.is_spoofed] < model.card.threshold).sum()
    assert metrics["auc"] == pytest.approx(roc_auc_score(dataset.is_spoofed, scores))


def test_captures_are_grouped_by_network_label(capture_directory, tmp_path):
    labels = [
        {"file": str(capture_directory / f"{index:05}.pcap"), "kind": "benign", "network": f"ward {index % 2}"}
        for index in range(5)
    ]
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    assert [network.capture_count for network in load_networks([tmp_path])] == [3, 2]


@pytest.mark.parametrize(
    ("labels", "expected_error"),
    [
        (None, "labels.json"),
        ("[{]", "labels.json"),
        ("[]", "at least 3 networks"),
        ('[{"file": "a", "kind": "spoof"}]', "attacker_macs"),
        ('[{"file": "a", "kind": "spoof", "attacker_macs": ["x"]}]', "labels.json: a: "),
        ('[{"file": "missing.pcap", "kind": "benign"}]', "missing.pcap"),
    ],
)
def test_invalid_labels_are_rejected(run, tmp_path, labels, expected_error):
    if labels:
        (tmp_path / "labels.json").write_text(labels)
    run("train", tmp_path, "-o", tmp_path / "m.onnx").assert_usage_error(expected_error)


@pytest.mark.parametrize(
    ("modify_card", "expected_error"),
    [
        (lambda card: card | {"format": 2}, "reads format 1"),
        (lambda card: {}, "metadata"),
        (lambda card: card | {"features": card["features"][1:]}, "does not fit"),
        (lambda card: card | {"features": ["vendor", *card["features"][1:]]}, "lacks: vendor"),
    ],
)
def test_model_with_invalid_card_is_rejected(replay, tmp_path, modify_card, expected_error):
    model = onnx.load(SHIPPED_MODEL)
    model.metadata_props[0].value = json.dumps(modify_card(json.loads(model.metadata_props[0].value)))
    onnx.save(model, tmp_path / "invalid.onnx")
    replay(ATTACK, config="detectors: {forest: {model: invalid.onnx}}").assert_usage_error("invalid", expected_error)


def test_non_onnx_model_file_is_rejected(replay):
    replay(ATTACK, config="detectors: {forest: {model: site.yaml}}").assert_usage_error("not an ONNX model")
