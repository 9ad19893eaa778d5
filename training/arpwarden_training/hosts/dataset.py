"""Labelled rows of the `hosts` extractor, from simulated networks and from recordings."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from arpwarden import Column, Frames, Options, Packets, Rows
from arpwarden.decode import Decoder
from arpwarden_plugins.extractors.hosts import Hosts
from arpwarden_plugins.extractors.hosts.alerts import KINDS
from arpwarden_plugins.extractors.hosts.groups import Scope, TrafficGroup
from arpwarden_plugins.extractors.hosts.window import Window
from arpwarden_training.data.claim_dataset import ClaimDataset
from arpwarden_training.data.extraction import decode_batches, read_frames, run_extractor
from arpwarden_training.data.labels import LabelledCapture
from arpwarden_training.data.splits import TRAINING, split_by_group
from arpwarden_training.hosts.attacks import ATTACK_FAMILIES
from arpwarden_training.hosts.benign_traffic import BENIGN_EPISODES
from arpwarden_training.hosts.network import NO_ATTACK, ROUTER_IP, UDP, Endpoint, SimulatedNetwork
from arpwarden_training.parallel import run_jobs

TRAINING_SEED = 42
TRAINING_NETWORK_COUNT = 5000
SECONDS_PER_DAY = 86_400
EPISODES_PER_DAY = 24


class LabelledNetwork(NamedTuple):
    rows: ClaimDataset  # a case is one attack, or one benign group of packets
    families: list[str]  # of the attacks, which are the first cases
    episodes: list[str]  # the benign traffic


class SimulatedTraffic(NamedTuple):
    frames: Frames
    attack_indices: Column  # per frame: an index into `families`, or `NO_ATTACK`
    families: list[str]
    episodes: list[str]


def simulate_traffic(seed: int, network_index: int, is_benign_day: bool = False) -> SimulatedTraffic:
    """Simulate minutes of a network with up to two attacks, or a whole day without any."""
    network = SimulatedNetwork(f"hosts/{seed}/{network_index}", SECONDS_PER_DAY)
    rng = network.rng
    if not is_benign_day:
        network.duration = rng.draw_log_uniform(10, 1000)
    episodes = rng.choices(list(BENIGN_EPISODES), k=EPISODES_PER_DAY if is_benign_day else rng.randrange(1, 5))
    families = [] if is_benign_day else rng.choices(list(ATTACK_FAMILIES), k=rng.choice([0, 1, 1, 2]))
    for name in episodes:
        BENIGN_EPISODES[name](network)
    for network.attack_index, name in enumerate(families):
        ATTACK_FAMILIES[name].simulate(network)
    network.attack_index = NO_ATTACK
    time_server = Endpoint(ROUTER_IP, 123)  # so that every capture has a packet, whichever direction is hidden
    network.send(np.zeros(8), Endpoint(ROUTER_IP + 1, 123), time_server, UDP, 0, 48)
    network.send_reply(np.zeros(8), Endpoint(ROUTER_IP + 1, 123), time_server, UDP, 0, 48)
    return SimulatedTraffic(*network.build_frames(), families, episodes)


class GroupRecorder(Hosts):
    """The `hosts` extractor, which also keeps the group of packets behind each row."""

    def __init__(self) -> None:
        super().__init__(Options())
        self.groups: list[TrafficGroup] = []

    def build_rows(self, groups: list[TrafficGroup], window: Window) -> Rows:
        self.groups += groups
        return super().build_rows(groups, window)


def load_simulated_network(seed: int, network_index: int, is_benign_day: bool = False) -> LabelledNetwork:
    traffic = simulate_traffic(seed, network_index, is_benign_day)
    scopes = [ATTACK_FAMILIES[name].scope for name in traffic.families]
    rows = _label_rows([_create_decoder().decode(traffic.frames)], traffic.attack_indices, scopes)
    return LabelledNetwork(rows, traffic.families, traffic.episodes)


def load_recording(capture: LabelledCapture) -> LabelledNetwork:
    """The label's tag is the incident kind, and every frame from an attacker's MAC belongs to the attack."""
    batches = list(decode_batches(read_frames(capture.path), _create_decoder(), str(capture.path)))
    is_attack = np.isin(np.concatenate([packets.src_mac for packets in batches]), list(capture.parse_attacker_macs()))
    scopes = [scope for scope, kind in KINDS.items() if kind.name in capture.label.tags]
    name = capture.label.file.partition(".")[0]
    rows = _label_rows(batches, np.where(is_attack, 0, NO_ATTACK), scopes)
    return LabelledNetwork(rows, [name], []) if scopes else LabelledNetwork(rows, [], [name])


def load_training_splits(recordings: Sequence[LabelledNetwork]) -> list[list[LabelledNetwork]]:
    """Return the training, validation and test networks. `recordings` are added to the first."""
    jobs = [(TRAINING_SEED, network_index) for network_index in range(TRAINING_NETWORK_COUNT)]
    networks = run_jobs(load_simulated_network, jobs, "simulating")
    splits = split_by_group(networks, lambda network: network.families, TRAINING_SEED)
    splits[TRAINING] += recordings
    return splits


def concatenate_rows(networks: Sequence[LabelledNetwork]) -> ClaimDataset:
    return ClaimDataset.concatenate([network.rows for network in networks])


def _create_decoder() -> Decoder:
    decoder = Decoder()
    decoder.wants_transport = True
    return decoder


def _label_rows(batches: Sequence[Packets], attack_indices: Column, scopes: Sequence[Scope]) -> ClaimDataset:
    """A row belongs to an attack if it has the attack's scope and most of its packets are the attack's."""
    extractor = GroupRecorder()
    features = [np.zeros((0, len(extractor.features)), np.float32)]
    features += [rows.features for rows in run_extractor(extractor, batches)]
    keys: list[Hashable] = []
    for group in extractor.groups:
        index = int(np.median(attack_indices[group.sample["frame"] - 1]))
        keys.append(index if index != NO_ATTACK and scopes[index] is group.scope else (group.scope, group.key))
    return ClaimDataset.from_case_keys(np.concatenate(features), keys, set(range(len(scopes))))
