"""Builds the dataset for site training: the site's captures in three splits, and simulated networks."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

from arpwarden import InputError
from arpwarden_training.data.claim_dataset import ClaimDataset, load_capture, load_capture_bytes, load_networks
from arpwarden_training.data.labels import list_labelled_captures
from arpwarden_training.data.splits import (
    BY_CAPTURE,
    BY_TIME,
    HOLDOUT_FRACTION,
    MIN_ATTACKED_NETWORKS,
    TEST,
    TRAINING,
    VALIDATION,
)
from arpwarden_training.parallel import run_jobs
from arpwarden_training.simulator import simulate
from arpwarden_training.site.capture_sections import CaptureSection, FlaggedClaim, load_sections

DEFAULT_SIMULATED_NETWORKS = 4000
MIN_SIMULATED_NETWORKS = 20
MAX_SIMULATED_NETWORKS = 100_000
MIN_NETWORKS_FOR_CAPTURE_SPLIT = 7  # so that `HOLDOUT_FRACTION` of them is at least one
TOTAL_ATTACKS = 180
MIN_ATTACKS_PER_SECTION = 4
TIME_SPLIT_BOUNDARIES = 0, 1 - 2 * HOLDOUT_FRACTION, 1 - HOLDOUT_FRACTION, 1
SEED_OFFSET = 1 << 32  # keeps the simulated networks distinct from the shipped model's training data


class SiteDataset(NamedTuple):
    splits: list[ClaimDataset]  # the site's training, validation and test sets
    split_method: str
    flagged_claims: list[FlaggedClaim]
    other_networks: list[ClaimDataset]  # simulated and labelled, not yet split


def load_site_dataset(
    unlabelled_paths: Sequence[Path], directories: Sequence[Path], simulated_count: int | None, seed: int
) -> SiteDataset | None:
    """Return None if the input has no site capture, so that the labelled `directories` are used unchanged."""
    captures = list_labelled_captures(directories)
    captures_by_path = {capture.path.resolve(): capture for capture in captures}
    networks_by_path: dict[Path, Hashable] = {}
    for path in unlabelled_paths:
        if path not in captures_by_path:
            networks_by_path[path] = path
        elif captures_by_path[path].label.attacker_macs:
            raise InputError(f"{path}: is given as benign, but labelled as an attack")
    spoofed_networks = {capture.network for capture in captures_by_path.values() if capture.label.kind == "spoof"}
    # With too few attacks to train on, the benign labelled captures count as the site's.
    has_few_attacks = len(spoofed_networks) < MIN_ATTACKED_NETWORKS
    if has_few_attacks:
        networks_by_path |= {
            path: capture.network for path, capture in captures_by_path.items() if not capture.label.attacker_macs
        }
    if not networks_by_path:
        if simulated_count is not None:
            raise InputError("--networks applies only to training on a site's benign captures")
        return None

    simulation_jobs = _list_simulation_jobs(simulated_count, seed)
    site = _split_site_captures(networks_by_path, seed)
    if has_few_attacks:
        site.other_networks.extend(load_capture(capture) for capture in captures if capture.label.attacker_macs)
    else:
        site.other_networks.extend(load_networks(directories))
    site.other_networks.extend(run_jobs(_simulate_network, simulation_jobs, "simulating"))
    return site


def _list_simulation_jobs(count: int | None, seed: int) -> list[tuple[int, int]]:
    count = DEFAULT_SIMULATED_NETWORKS if count is None else count
    if not MIN_SIMULATED_NETWORKS <= count <= MAX_SIMULATED_NETWORKS:
        raise InputError(f"--networks must be from {MIN_SIMULATED_NETWORKS} to {MAX_SIMULATED_NETWORKS:,}, got {count}")
    return [(SEED_OFFSET + seed, network_index) for network_index in range(count)]


def _simulate_network(seed: int, network_index: int) -> ClaimDataset:
    return load_capture_bytes(*simulate(seed, network_index))


def _split_site_captures(networks_by_path: dict[Path, Hashable], seed: int) -> SiteDataset:
    for path in networks_by_path:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: is not a regular file, and training reads each capture several times")
    is_time_split = len(set(networks_by_path.values())) < MIN_NETWORKS_FOR_CAPTURE_SPLIT
    boundaries = TIME_SPLIT_BOUNDARIES if is_time_split else (0, 1)
    section_count = len(networks_by_path) * (len(boundaries) - 1)
    max_attacks = max(TOTAL_ATTACKS // section_count, MIN_ATTACKS_PER_SECTION)
    jobs = [(path, boundaries, max_attacks, f"{seed}/{index}") for index, path in enumerate(networks_by_path)]
    sections_by_capture = run_jobs(load_sections, jobs, "injecting attacks")
    sections = [section for capture_sections in sections_by_capture for section in capture_sections]
    if is_time_split:
        splits = [list(split) for split in zip(*sections_by_capture, strict=True)]
    else:
        splits = _split_by_network(sections, list(networks_by_path.values()), seed)
    if not all(any(section.attacked_slices for section in splits[index]) for index in (TRAINING, TEST)):
        raise InputError(
            "the site's captures are too short: the training and test sets each need ARP or NDP from at least two"
            " hosts; capture for longer, ideally a day"
        )
    datasets = [[part for section in split for part in (section.real, *section.attacked_slices)] for split in splits]
    datasets[TRAINING] += [part for section in splits[TRAINING] for part in section.benign_slices]
    return SiteDataset(
        splits=list(map(ClaimDataset.concatenate, datasets)),
        split_method=BY_TIME if is_time_split else BY_CAPTURE,
        flagged_claims=[claim for section in sections for claim in section.flagged_claims],
        other_networks=[],
    )


def _split_by_network(
    sections: list[CaptureSection], networks: list[Hashable], seed: int
) -> list[list[CaptureSection]]:
    """Assign whole networks to the three sets. `networks` has the network of each item of `sections`."""
    pairs = list(zip(networks, sections, strict=True))
    attacked_networks = {network for network, section in pairs if section.attacked_slices}
    order = list(dict.fromkeys(networks))
    Random(seed).shuffle(order)
    order.sort(key=lambda network: network not in attacked_networks)  # so that the test set gets attacks
    holdout_count = round(len(order) * HOLDOUT_FRACTION)
    split_indices = dict(zip(order, [TEST, VALIDATION] * holdout_count, strict=False))
    splits: list[list[CaptureSection]] = [[], [], []]
    for network, section in pairs:
        splits[split_indices.get(network, TRAINING)].append(section)
    return splits
