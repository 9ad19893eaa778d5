"""The figures of docs/model.md for scans and floods: both shipped models and a plain rule, on unseen simulations."""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from msgspec.structs import replace
from tabulate import tabulate

from arpwarden import Column
from arpwarden.model import Card, Model
from arpwarden_training.data.labels import list_labelled_captures
from arpwarden_training.data.splits import TRAINING, VALIDATION
from arpwarden_training.evaluation.thresholds import choose_within_budget
from arpwarden_training.hosts.__main__ import MODEL_PATHS
from arpwarden_training.hosts.attacks import ATTACK_FAMILIES
from arpwarden_training.hosts.dataset import (
    TRAINING_NETWORK_COUNT,
    TRAINING_SEED,
    LabelledNetwork,
    concatenate_rows,
    load_recording,
    load_simulated_network,
    load_training_splits,
)
from arpwarden_training.hosts.models import (
    FALSE_ALARM_BUDGET,
    FEATURE_NAMES,
    SETTINGS_BY_METHOD,
    fit_host_model,
    score_cases,
)
from arpwarden_training.models.classifier import Predictor
from arpwarden_training.parallel import run_jobs

EVALUATION_SEED = 1000  # not used in training
TEST_RECORDINGS = Path(__file__).parent.parent / "tests/cases/host_recordings"
VALIDATION_DAY_COUNT = 200
LEFT_OUT_EPOCHS = 3  # of RCLNet, which is trained once per family

Classifier = Callable[[Column], Column]  # from feature rows to whether each is flagged


def apply_plain_rule(features: Column) -> Column:
    """Fixed thresholds on the models' own features, adjusted on the training networks."""
    row = SimpleNamespace(**dict(zip(FEATURE_NAMES, features.T, strict=True)))
    scopes = [row.is_port_scan_scope == 1, row.is_host_sweep_scope == 1]
    return np.select(scopes, [match_port_scan(row), match_host_sweep(row)], match_flood(row))


def match_port_scan(row: SimpleNamespace) -> Column:
    is_probing = (row.size >= 20) & (row.accepted_share < 0.5) & (row.mean_payload_bytes < 64) & (row.source_count <= 8)
    has_service_ports = (row.well_known_target_port_share > 0) | (row.refused_share > 0.5)
    return is_probing & has_service_ports & (row.ephemeral_target_port_share < 0.7)


def match_host_sweep(row: SimpleNamespace) -> Column:
    is_dense = (row.targets_per_subnet >= 25) & (row.adjacent_target_share > 0.8) & (row.accepted_share < 0.5)
    is_worm = (row.size >= 250) & (row.accepted_share < 0.05) & (row.well_known_target_port_share == 1)
    return (is_dense | (row.unresolved_share > 0.55) | is_worm) & (row.mean_payload_bytes < 100)


def match_flood(row: SimpleNamespace) -> Column:
    is_distributed = (row.source_count > 25) & (row.rate > 140) & (row.size > 500)
    is_fast = (row.top_source_rate > 140) | is_distributed
    is_udp = (row.udp_share == 1) & (row.accepted_share < 0.1)
    control_share = row.syn_share + row.syn_ack_share + row.reset_share + row.invalid_flags_share
    is_control = (control_share + row.icmp_request_share + row.icmp_reply_share > 0.9) & (row.data_ratio < 0.2)
    has_varying_ports = (is_udp | (row.ack_share == 1)) & (row.source_port_share > 0.7)
    is_reflection = is_udp & is_distributed & (row.source_mac_count == 1) & (row.source_port_share < 0.02)
    is_reflection &= (row.equal_ports_share == 0) & (row.rate > 600)
    is_extreme = is_udp & (row.rate > np.where(row.mean_payload_bytes < 100, 7000, 30_000))
    is_publish_flood = (row.mqtt_publish_share > 0.5) & (row.top_source_rate > 170) & (row.size > 500)
    is_connect_flood = (row.mqtt_connect_share > 0.2) & (row.top_source_rate > 70)
    is_port_scan = (row.target_port_share > 0.1) & (row.source_count <= 8) & (row.mean_payload_bytes < 64)
    is_flood = (is_fast & (is_control | has_varying_ports)) | is_reflection | is_extreme
    return (is_flood | is_publish_flood | is_connect_flood) & (row.size > 300) & ~is_port_scan


def build_classifier(card: Card, predict: Predictor, threshold: float) -> Classifier:
    column_indices = [FEATURE_NAMES.index(name) for name in card.features]
    return lambda features: predict(card.prepared(features[:, column_indices])) >= threshold


def load_classifiers() -> dict[str, Classifier]:
    models = {method: Model(path, is_trusted=True) for method, path in MODEL_PATHS.items()}
    return {
        method: build_classifier(model.card, model.graph.score, model.card.threshold)
        for method, model in models.items()
    } | {"rule": apply_plain_rule}


def count_detections(classify: Classifier, networks: Sequence[LabelledNetwork]) -> Counter[str]:
    """Count the detected attacks by family, and the flagged benign groups under "false alarms"."""
    dataset = concatenate_rows(networks)
    is_flagged = dataset.score_cases(classify(dataset.features)) > 0
    families = np.array([family for network in networks for family in network.families], str)
    counts = Counter(families[is_flagged[dataset.is_spoofed]].tolist())
    counts["all attacks"] = counts.total()
    counts["false alarms"] = int(is_flagged[~dataset.is_spoofed].sum())
    return counts


def print_comparison(title: str, networks: Sequence[LabelledNetwork], by_family: bool = False) -> None:
    totals = Counter(family for network in networks for family in network.families)
    names = [*(sorted(totals) if by_family else []), "all attacks", "false alarms"]
    totals["all attacks"] = totals.total()
    totals["false alarms"] = int((~concatenate_rows(networks).is_spoofed).sum())
    counts = {method: count_detections(classify, networks) for method, classify in load_classifiers().items()}
    rows = [[name, totals[name], *(count[name] for count in counts.values())] for name in names]
    print(tabulate(rows, [title, "of", *counts]), end="\n\n", flush=True)


def evaluate_left_out(
    splits: list[list[LabelledNetwork]], networks: list[LabelledNetwork], family: str
) -> list[object]:
    """Train each method without the networks that have `family`, and count its detections in `networks`."""
    training, validation = (
        concatenate_rows([network for network in splits[index] if family not in network.families])
        for index in (TRAINING, VALIDATION)
    )
    row = [family, sum(network.families.count(family) for network in networks)]
    for settings in SETTINGS_BY_METHOD.values():
        classifier, card = fit_host_model(training, validation, replace(settings, epochs=LEFT_OUT_EPOCHS))
        threshold = choose_within_budget(
            score_cases(validation, card, classifier.predict), FALSE_ALARM_BUDGET
        ).threshold
        row.append(count_detections(build_classifier(card, classifier.predict, threshold), networks)[family])
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=int, default=600)
    parser.add_argument("--days", type=int, default=150, help="benign networks of one day each")
    parser.add_argument("--left-out", action="store_true", help="also train without each family in turn")
    args = parser.parse_args()
    splits = load_training_splits(recordings=[])  # a recording would leak its family into a left-out training
    jobs = [(TRAINING_SEED, TRAINING_NETWORK_COUNT + index, True) for index in range(VALIDATION_DAY_COUNT)]
    print_comparison("Validation set", splits[VALIDATION])
    print_comparison(f"{VALIDATION_DAY_COUNT} benign validation days", run_jobs(load_simulated_network, jobs, "days"))
    print_comparison("Lab recordings", list(map(load_recording, list_labelled_captures([TEST_RECORDINGS]))))
    networks = run_jobs(
        load_simulated_network, [(EVALUATION_SEED, index) for index in range(args.networks)], "networks"
    )
    print_comparison("Unseen networks", networks, by_family=True)
    days = run_jobs(load_simulated_network, [(EVALUATION_SEED + 1, index, True) for index in range(args.days)], "days")
    print_comparison(f"{args.days} benign days", days)
    if args.left_out:
        rows = run_jobs(evaluate_left_out, [(splits, networks, family) for family in ATTACK_FAMILIES], "families")
        print(tabulate(rows, ["Left out", "of", *SETTINGS_BY_METHOD]))


if __name__ == "__main__":
    main()
