"""Leave-one-family-out evaluation: how many attacks of a family a forest identifies if it was not trained on them."""

from collections.abc import Sequence
from typing import NamedTuple

from arpwarden_training.commands.train import CLAIMS_FALSE_ALARM_BUDGET
from arpwarden_training.data.claim_dataset import ClaimDataset, get_feature_directions, load_capture_bytes
from arpwarden_training.data.labels import Label
from arpwarden_training.evaluation.metrics import LabelledScores
from arpwarden_training.evaluation.thresholds import choose_within_budget
from arpwarden_training.models.claims_forest import fit_claims_forest
from arpwarden_training.parallel import run_jobs
from arpwarden_training.simulator import simulate

NETWORK_COUNT = 3000
SEED = 42
BASELINE = "none"  # trains on every family, and counts the attacks of the validation set
FAMILY_TAGS = [
    BASELINE,
    *("reply", "broadcast_reply", "request", "broadcast_request", "both", "gratuitous", "race", "denial"),
    *("second_mac", "dead_mac", "impossible_mac", "rotating_macs", "slow", "brief", "framing", "ipv6"),
]


class SimulatedNetwork(NamedTuple):
    label: Label
    dataset: ClaimDataset


def simulate_network(network_index: int) -> SimulatedNetwork:
    label, content = simulate(SEED, network_index)
    return SimulatedNetwork(label, load_capture_bytes(label, content))


def exclude_family(networks: Sequence[SimulatedNetwork], tag: str) -> ClaimDataset:
    return ClaimDataset.concatenate([dataset for label, dataset in networks if tag not in label.tags])


def print_family_result(networks: Sequence[SimulatedNetwork], tag: str) -> None:
    training_count = len(networks) * 7 // 10
    training = exclude_family(networks[:training_count], tag)
    validation = exclude_family(networks[training_count:], tag)
    forest = fit_claims_forest(training, validation, get_feature_directions(), "small", SEED)
    validation_scores = LabelledScores(validation.score_cases(forest.score(validation.features)), validation.is_spoofed)
    threshold = choose_within_budget(validation_scores, CLAIMS_FALSE_ALARM_BUDGET).threshold
    if tag == BASELINE:
        test_networks = networks[training_count:]
    else:
        test_networks = [network for network in networks if tag in network.label.tags]
    attack_rows = [dataset.features[dataset.labels] for label, dataset in test_networks if label.attacker_macs]
    identified_count = sum(forest.score(rows).max() >= threshold for rows in attack_rows if len(rows))
    print(
        f"{tag:18}{identified_count:4} of {len(attack_rows):4}  {identified_count / len(attack_rows):.0%}", flush=True
    )


def main() -> None:
    networks = run_jobs(simulate_network, [(index,) for index in range(NETWORK_COUNT)], "simulating")
    for tag in FAMILY_TAGS:
        print_family_result(networks, tag)


if __name__ == "__main__":
    main()
