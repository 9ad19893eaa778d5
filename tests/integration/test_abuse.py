"""Floods, invalid timestamps and slow attackers. `python -m benchmarks.abuse` runs the floods at full size."""

import random

import numpy as np
import pytest

from arpwarden import SECOND, Segment, mac_text, parse_ip, parse_mac
from arpwarden.bindings import table
from arpwarden.config.loader import load_config
from arpwarden.engine import incident_tracker
from arpwarden.engine.pipeline import Pipeline
from arpwarden.plugin.registry import PluginConfig
from arpwarden_plugins.extractors.claims import Claims, admission, state
from arpwarden_plugins.extractors.claims.last_seen_cache import hash_pairs
from benchmarks import abuse
from tests.support import wire
from tests.support.wire import (
    BROADCAST_MAC,
    GATEWAY,
    GATEWAY_IP,
    LAPTOP,
    LAPTOP_IP,
    MONITOR,
    MONITOR_IP,
    build_packet,
    build_reply,
    build_request,
    merge_timelines,
)

HOUR = 3600
REMOTE_IP = "203.0.113.5"
# The weakest acceptable identification, where it is not "attacker".
MIN_IDENTIFICATION = {
    "new MACs for the attacked address": "address",  # an incident has one suspect, and all these MACs spoof the address
    "time is random": "nothing",  # no two frames can be correlated
}
SPOOFED_MACS = [mac_text(0x0600_0000_0000 + index) for index in range(6)]


@pytest.fixture(scope="module")
def forest():
    return PluginConfig("detector", "forest").start()


@pytest.fixture
def pipeline(forest):
    return Pipeline(load_config(None), [forest])


@pytest.fixture
def replay_frames(pipeline, tmp_path):
    """Return a function that replays timed frames through `pipeline` and returns the events."""

    def replay_frames(timed_frames):
        (tmp_path / "capture").write_bytes(wire.build_pcap(timed_frames))
        source = PluginConfig("source", "pcap").start()
        return list(pipeline.replay(source, [str(tmp_path / "capture")], pytest.fail, int))

    return replay_frames


def get_claim_state(pipeline):
    return next(stage.plugin.state for stage in pipeline.stages if isinstance(stage.plugin, Claims))


@pytest.mark.parametrize("name", abuse.FLOODS)
def test_attack_is_identified_during_abuse_with_bounded_state(name, tmp_path, monkeypatch):
    monkeypatch.setattr(state, "MAX_SERIES", 400)
    monkeypatch.setattr(admission, "NEW_ADDRESS_LIMIT", (300, SECOND))
    monkeypatch.setattr(admission, "DISPUTE_LIMIT", (100, SECOND))
    monkeypatch.setattr(table, "CAPACITY", 200)
    monkeypatch.setattr(incident_tracker, "CAPACITY", 40)
    abuse.write_capture(tmp_path / "capture", abuse.FLOODS[name], 3000)
    event_count, identification, lost_binding_count, pipeline = abuse.replay(tmp_path / "capture")
    assert identification in ("attacker", MIN_IDENTIFICATION.get(name))
    assert lost_binding_count == 0
    assert sum(len(lan.devices) for lan in get_claim_state(pipeline).lans.values()) <= 400
    assert len(pipeline.network.bindings) <= 200
    assert len(pipeline.network.devices) <= 200
    assert event_count < 1500


def test_inferred_bindings_are_bounded(pipeline, replay_frames, monkeypatch):
    monkeypatch.setattr(state, "MAX_INFERRED_BINDINGS", 10)
    relayed = [
        (30 + 40 * index, build_packet(LAPTOP, GATEWAY, MONITOR_IP, f"192.168.7.{100 + index}", ttl=63))
        for index in range(50)
    ]
    replay_frames(wire.build_benign_traffic() + relayed)
    assert len(get_claim_state(pipeline).lans[Segment(), False].addresses) == 3 + 10


def test_key_collision_under_default_multiplier_hides_no_attack(replay_frames):
    """Without the secret multiplier, a decoy's MAC and IP would have the key of the attacker's MAC and target IP."""
    macs = 0x0600_0000_0000 + np.random.default_rng(0).integers(0, 1 << 40, 1 << 18)
    mixed = macs.view(np.uint64) * 0x9E37_79B9_7F4A_7C15
    mixed ^= mixed >> 32
    order = mixed.argsort()
    pair = order[np.diff(mixed[order]).argmin() :][:2]
    ips = parse_ip(GATEWAY_IP) - (mixed[pair] - mixed[pair[0]]).view(np.int64)
    assert len(set(hash_pairs(macs[pair], ips))) == 1
    attacker, decoy = map(mac_text, macs[pair].tolist())
    decoy_frames = [(5, build_reply(decoy, int(ips[1]), MONITOR, MONITOR_IP))]
    attack = [(10 + 2 * index, build_reply(attacker, GATEWAY_IP, MONITOR, MONITOR_IP)) for index in range(10)]
    events = replay_frames(merge_timelines(wire.build_benign_traffic(), decoy_frames, attack))
    assert (GATEWAY_IP, attacker) in [(event.ip, event.suspect_mac) for event in events if event.kind == "spoof"]


def generate_spoofed_frames(rng, time):
    """Yield up to six series of frames that claim the monitor's address or use the monitor's MAC."""
    for _ in range(rng.randint(1, 6)):
        attacker = rng.choice([LAPTOP, LAPTOP, *SPOOFED_MACS])
        interval = rng.choice([0.01, 2, 70, 1200])
        frame = rng.choice(
            [
                build_request(attacker, MONITOR_IP, MONITOR_IP),
                build_request(attacker, MONITOR_IP, GATEWAY_IP),
                build_request(attacker, MONITOR_IP, GATEWAY_IP, dst=GATEWAY),
                build_request(attacker, "0.0.0.0", MONITOR_IP),
                build_reply(attacker, MONITOR_IP, rng.choice([BROADCAST_MAC, GATEWAY]), GATEWAY_IP),
                build_reply(attacker, MONITOR_IP, GATEWAY, GATEWAY_IP, src=MONITOR),
                build_reply(MONITOR, MONITOR_IP, GATEWAY, GATEWAY_IP, src=rng.choice([attacker, MONITOR])),
                build_packet(attacker, GATEWAY, MONITOR_IP, REMOTE_IP, ttl=rng.choice([63, 64])),
                wire.build_dhcp_ack(attacker, MONITOR_IP),
            ]
        )
        for _ in range(rng.choice([1, 1, 2, 8])):
            time += interval
            yield time, frame
        time += rng.choice([1, 100, HOUR])


@pytest.mark.parametrize("seed", range(40))
def test_attacker_is_never_trusted_while_owner_is_alive(replay_frames, seed):
    """The owner keeps sending IP packets but rarely ARP. A final attack by a new MAC reveals the trusted owner."""
    rng = random.Random(seed)
    spoofed = list(generate_spoofed_frames(rng, rng.choice([0, 100, 25 * HOUR])))
    end = round(spoofed[-1][0]) + 26 * HOUR
    request_times = range(50, end, rng.choice([5 * HOUR, end, end]))
    owner_requests = [(time, build_request(MONITOR, MONITOR_IP, GATEWAY_IP)) for time in request_times]
    owner_packets = [
        (time, build_packet(MONITOR, GATEWAY, MONITOR_IP, REMOTE_IP)) for time in range(60, end + 60, 1500)
    ]
    attacker_request = [(1, build_request(LAPTOP, LAPTOP_IP, GATEWAY_IP))]
    final_attack = [(end + 2 * index, build_reply(wire.SPARE, MONITOR_IP, GATEWAY, GATEWAY_IP)) for index in range(8)]
    events = replay_frames(merge_timelines(attacker_request, owner_requests, owner_packets, spoofed, final_attack))
    assert wire.SPARE in [event.suspect_mac for event in events if event.ip == MONITOR_IP]
    assert {event.owner_mac for event in events if event.owner_trust} <= {MONITOR}


@pytest.mark.parametrize(
    "owner_frames",
    [
        [],
        [(time + 10, frame) for time, frame in wire.build_benign_traffic()],
        [(time + 0.001, build_request(GATEWAY, GATEWAY_IP, GATEWAY_IP)) for time, _ in wire.build_poisoning(0)],
        [(time + 0.5, build_reply(GATEWAY, GATEWAY_IP, MONITOR, MONITOR_IP)) for time, _ in wire.build_poisoning(0)],
    ],
    ids=["silent", "appears later", "defends with gratuitous ARP", "defends with unsolicited replies"],
)
def test_ongoing_attack_after_restart_is_reported_with_stored_owner(pipeline, replay_frames, owner_frames):
    pipeline.network.bind((Segment(), parse_ip(GATEWAY_IP)), parse_mac(GATEWAY), -25 * HOUR * SECOND, 0)
    pipeline.network.update_trust((Segment(), parse_ip(GATEWAY_IP)), 0)
    events = replay_frames(merge_timelines(wire.build_poisoning(0), owner_frames))
    events = [event for event in events if event.kind != "new_device"]
    assert {event.suspect_mac for event in events} == {LAPTOP}
    assert {event.owner_mac for event in events} == {GATEWAY}
    assert {event.owner_trust for event in events} == {"learned"}
    assert events[-1].kind == "spoof"
