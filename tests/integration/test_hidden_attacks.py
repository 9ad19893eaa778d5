"""Invalid sender MACs, decoy floods, restarts and short timeouts neither hide an attack nor repeat it."""

import json

import numpy as np
import pytest

from arpwarden import SECOND, Options, Segment, mac_text, parse_ip, parse_mac
from arpwarden.bindings import table
from arpwarden.config.loader import load_config
from arpwarden.decode import Decoder
from arpwarden.engine import incident_tracker
from arpwarden.engine.pipeline import Pipeline
from arpwarden.plugin.registry import PluginConfig
from arpwarden.response.task_queue import TaskQueue
from arpwarden.testing import event as build_event
from arpwarden_plugins.extractors.claims import Claims, admission, state
from arpwarden_plugins.extractors.claims.last_seen_cache import hash_pairs
from tests.support import wire
from tests.support.wire import (
    BROADCAST_MAC,
    GATEWAY,
    GATEWAY_IP,
    LAPTOP,
    LAPTOP_IP,
    MONITOR,
    MONITOR_IP,
    SPARE,
    ZERO_MAC,
    build_packet,
    build_reply,
    build_request,
    merge_timelines,
)

INVENTORY = {"inventory": [{"ip": MONITOR_IP, "mac": MONITOR}]}
MONITOR_KEY = (Segment(), parse_ip(MONITOR_IP))
INVALID_MACS = [BROADCAST_MAC, ZERO_MAC, "01:00:5e:00:00:01"]


@pytest.fixture(scope="module")
def forest():
    return PluginConfig("detector", "forest").start()


@pytest.fixture
def create_pipeline(forest, tmp_path):
    def create_pipeline(**settings):
        (tmp_path / "site.yaml").write_text(json.dumps(settings))
        return Pipeline(load_config(tmp_path / "site.yaml"), [forest])

    return create_pipeline


@pytest.fixture
def read_frames(tmp_path):
    def read_frames(*timelines):
        (tmp_path / "capture").write_bytes(wire.build_pcap(merge_timelines(*timelines)))
        return PluginConfig("source", "pcap").start().read([str(tmp_path / "capture")], pytest.fail, int)

    return read_frames


def build_host_traffic(mac, ip, start=0, end=100):
    """The host resolves the gateway every 30 s, and sends it a packet every 2 s."""
    requests = [(time, build_request(mac, ip, GATEWAY_IP)) for time in range(start, end, 30)]
    replies = [(time + 0.001, build_reply(GATEWAY, GATEWAY_IP, mac, ip)) for time, _ in requests]
    packets = [(time + 0.01, build_packet(mac, GATEWAY, ip, GATEWAY_IP)) for time in range(start, end, 2)]
    return merge_timelines(requests, replies, packets)


def build_attack(start, count=15, mac=LAPTOP, src=None):
    return [(start + 2 * index, build_reply(mac, MONITOR_IP, GATEWAY, GATEWAY_IP, src=src)) for index in range(count)]


def select_disputes(events):
    return [event for event in events if event.ip == MONITOR_IP and event.kind != "new_device"]


@pytest.mark.parametrize("mac", INVALID_MACS)
@pytest.mark.parametrize("settings", [{}, INVENTORY], ids=["no inventory", "inventory"])
@pytest.mark.parametrize(("count", "kind"), [(1, None), (15, "spoof")])
def test_invalid_mac_from_owners_source_is_reported_without_suspect(
    create_pipeline, read_frames, mac, settings, count, kind
):
    frames = read_frames(build_host_traffic(MONITOR, MONITOR_IP), build_attack(20.5, count, mac, src=MONITOR))
    pipeline = create_pipeline(**settings)
    events = select_disputes(pipeline.run(frames))
    assert {event.suspect_mac for event in events} == {None}
    assert {event.owner_mac for event in events} == {MONITOR}
    assert kind in (None, events[-1].kind)
    assert pipeline.network.bindings[MONITOR_KEY].mac == parse_mac(MONITOR)
    assert parse_mac(MONITOR) not in pipeline.network.bindings[MONITOR_KEY].barred


@pytest.mark.parametrize("mac", INVALID_MACS)
def test_owner_that_appears_during_invalid_mac_attack_is_cleared(create_pipeline, read_frames, mac):
    frames = read_frames(build_attack(0.5, 30, mac, src=MONITOR), build_host_traffic(MONITOR, MONITOR_IP, start=20))
    events = select_disputes(create_pipeline().run(frames))
    assert events[-1].kind == "spoof"
    assert events[-1].suspect_mac is None
    assert events[-1].owner_mac == MONITOR
    assert mac not in {event.owner_mac for event in events}


@pytest.mark.parametrize("mac", INVALID_MACS)
def test_invalid_mac_is_never_a_learned_owner(create_pipeline, read_frames, mac):
    claims = [(time, build_request(mac, MONITOR_IP, GATEWAY_IP)) for time in range(0, 4 * 3600, 1000)]
    pipeline = create_pipeline(trust_after_hours=1)
    list(pipeline.run(read_frames(claims)))
    assert pipeline.network.get_learned_owner(MONITOR_KEY, 4 * 3600 * SECOND) is None


def test_flood_of_invalid_macs_does_not_name_owner(create_pipeline, read_frames):
    frame = build_reply(BROADCAST_MAC, MONITOR_IP, GATEWAY, GATEWAY_IP, src=MONITOR)
    flood = [(20 + index / 1000, frame) for index in range(1100)]
    events = create_pipeline().run(read_frames(build_host_traffic(MONITOR, MONITOR_IP), flood))
    assert {event.suspect_mac for event in events if event.kind == "flood"} == {None}


def build_decoy_flood(start):
    """Claim 600 invented addresses, and then dispute 10 of them each second."""

    def build_decoy(mac_prefix, index):
        ip = f"10.9.{index >> 8}.{index & 255}"
        return build_reply(mac_text(mac_prefix + index), ip, GATEWAY, GATEWAY_IP)

    claims = [(start + index / 1000, build_decoy(0x0200_0000_0000, index)) for index in range(600)]
    disputes = [(start + 15 + index / 10, build_decoy(0x0600_0000_0000, index)) for index in range(600)]
    return claims + disputes


@pytest.fixture
def exhausted_limits(monkeypatch):
    """Shrink the shared limits, so that the decoy flood exhausts them for the rest of the test."""
    monkeypatch.setattr(admission, "NEW_ADDRESS_LIMIT", (500, 3600 * SECOND))
    monkeypatch.setattr(admission, "DISPUTE_LIMIT", (50, 3600 * SECOND))
    monkeypatch.setattr(state, "MAX_SERIES", 640)
    monkeypatch.setattr(table, "CAPACITY", 100)
    monkeypatch.setattr(incident_tracker, "CAPACITY", 8)


@pytest.mark.usefixtures("exhausted_limits")
@pytest.mark.parametrize("trust", ["inventory", "own", "accepted", "learned", None])
def test_decoy_flood_hides_no_attack_on_trusted_address(create_pipeline, read_frames, trust):
    pipeline = create_pipeline(trust_after_hours=0.1, **(INVENTORY if trust == "inventory" else {}))
    if trust in ("own", "accepted"):
        getattr(pipeline.network, trust)[MONITOR_KEY] = parse_mac(MONITOR)
    start = 700 if trust == "learned" else 0
    frames = read_frames(
        build_host_traffic(MONITOR, MONITOR_IP, end=start + 100),
        build_host_traffic(LAPTOP, LAPTOP_IP, end=start + 100),
        build_decoy_flood(start + 1),
        build_attack(start + 40.5),
    )
    events = select_disputes(pipeline.run(frames))
    if trust is None:
        assert events == [], "the flood must be able to hide an attack, or the other cases prove nothing"
        return
    assert events[-1].kind == "spoof"
    assert events[-1].suspect_mac == LAPTOP
    assert events[-1].owner_trust == trust
    assert events[-1].why == "end of capture"


@pytest.mark.usefixtures("exhausted_limits")
def test_decoy_flood_hides_no_attack_on_silent_inventory_device(create_pipeline, read_frames):
    events = select_disputes(create_pipeline(**INVENTORY).run(read_frames(build_decoy_flood(0), build_attack(40.5))))
    assert events[-1].suspect_mac == LAPTOP
    assert events[-1].severity == "high"


def test_decoy_spoofs_evict_no_incident_or_binding_of_trusted_address(create_pipeline, read_frames, monkeypatch):
    monkeypatch.setattr(incident_tracker, "CAPACITY", 8)
    monkeypatch.setattr(table, "CAPACITY", 20)
    decoys = [
        (20 + 10 * index + repeat, build_reply(mac, f"10.9.0.{index}", GATEWAY, GATEWAY_IP, src=SPARE))
        for index in range(40)
        for repeat, mac in enumerate([mac_text(0x0200_0000_0000 + index), *[BROADCAST_MAC] * 8])
    ]
    pipeline = create_pipeline(**INVENTORY)
    events = list(pipeline.run(read_frames(build_host_traffic(MONITOR, MONITOR_IP, end=1), build_attack(1, 9), decoys)))
    assert "too many incidents" in {event.why for event in events if event.kind == "spoof"}
    assert select_disputes(events)[-1].why == "end of capture"
    assert pipeline.network.bindings[MONITOR_KEY].mac == parse_mac(MONITOR)


def test_full_queue_drops_decoy_spoof_before_attack_on_trusted_address():
    queue = TaskQueue()
    trusted = build_event(kind="changed", severity="high", owner_trust="inventory")
    queue.add_event(trusted, print)
    queue.add_event(build_event(kind="spoof", severity="high", owner_trust=None), print)
    queue.drop_event()
    assert queue.clear() == [trusted]


def test_ipv6_decoy_with_same_public_hash_hides_no_attack(create_pipeline, read_frames):
    target = parse_ip("2001:db8::a")
    prefix = target >> 64
    decoy_suffix = (0xA + pow(0xD6E8_FEB8_6659_FD93, -1, 1 << 64) * 2) % (1 << 64)
    hashes = hash_pairs(np.array([prefix] * 2, np.uint64), np.array([0xA, decoy_suffix], np.uint64))
    assert len(set(hashes >> 32)) == 1

    def build_advertisement(mac, ip):
        body = b"\x20\0\0\0" + ip.to_bytes(16) + wire.build_link_option(2, mac)
        return wire.build_icmp6(mac, GATEWAY, "fe80::66", "fe80::1", 136, body)

    decoy = [(0, build_advertisement(LAPTOP, prefix << 64 | decoy_suffix))]
    attack = [(1 + 2 * index, build_advertisement(LAPTOP, target)) for index in range(10)]
    pipeline = create_pipeline(inventory=[{"ip": "2001:db8::a", "mac": MONITOR}])
    events = pipeline.run(read_frames(decoy, attack))
    assert LAPTOP in {event.suspect_mac for event in events if event.ip == "2001:db8::a"}


def restore_owner(pipeline):
    pipeline.network.bind(MONITOR_KEY, parse_mac(MONITOR), -25 * 3600 * SECOND, 0)
    pipeline.network.update_trust(MONITOR_KEY, 0)


@pytest.mark.parametrize("settings", [{}, INVENTORY], ids=["learned", "inventory"])
def test_stored_owner_is_competitor_after_restart(create_pipeline, read_frames, settings):
    pipeline = create_pipeline(**settings)
    if settings:
        pipeline.network.bind(MONITOR_KEY, parse_mac(MONITOR), 0, 0)
    else:
        restore_owner(pipeline)
    claims = []
    pipeline.on_claim.append(claims.append)
    events = select_disputes(pipeline.run(read_frames(build_host_traffic(LAPTOP, LAPTOP_IP), build_attack(10.5))))
    assert {claim.rival for claim in claims if claim.place == MONITOR_KEY} == {parse_mac(MONITOR)}
    assert events[-1].kind == "spoof"
    assert f"{MONITOR} held the address before the agent started." in events[-1].reasons
    assert 0 not in events[-1].cited_frames


def test_device_replaced_while_agent_was_stopped_is_not_a_spoof(create_pipeline, read_frames):
    pipeline = create_pipeline()
    restore_owner(pipeline)
    events = select_disputes(pipeline.run(read_frames(build_host_traffic(SPARE, MONITOR_IP, end=600))))
    assert {event.kind for event in events} == {"changed"}


def test_features_are_independent_of_clock_origin(read_frames):
    """A live agent's clock starts before its first frame, and that of a replay starts at it."""
    feature_matrices = []
    for clock_offset in 0, 4 * SECOND:
        decoder = Decoder()
        extractor = Claims(Options())
        batches = []
        for frames in read_frames(build_host_traffic(MONITOR, MONITOR_IP, end=20), build_attack(10.5)):
            packets = decoder.decode(frames)
            packets.clock = packets.clock + clock_offset
            batches += [findings.features for findings in extractor.extract(packets)]
        feature_matrices.append(np.vstack(batches))
    np.testing.assert_array_equal(*feature_matrices)


@pytest.mark.parametrize("quiet_seconds", [3, 30, 61, 120, 600])
@pytest.mark.parametrize("settings", [{}, INVENTORY], ids=["no inventory", "inventory"])
def test_finished_attack_is_not_reopened_but_resumed_attack_is(create_pipeline, read_frames, quiet_seconds, settings):
    frames = read_frames(
        build_host_traffic(MONITOR, MONITOR_IP, end=1100),
        build_host_traffic(LAPTOP, LAPTOP_IP, end=1100),
        build_attack(20.5),
        build_attack(1000.5),
    )
    events = select_disputes(create_pipeline(quiet_seconds=quiet_seconds, **settings).run(frames))
    assert [event.kind for event in events if event.event == "close"] == ["spoof", "spoof"]
    assert {event.suspect_mac for event in events} == {LAPTOP}


def test_unlisted_holder_without_new_claim_is_reported_once(create_pipeline, read_frames):
    claim = [(0, build_request(SPARE, MONITOR_IP, GATEWAY_IP))]
    packets = [(time, build_packet(SPARE, GATEWAY, MONITOR_IP, GATEWAY_IP)) for time in range(1, 8000, 20)]
    events = select_disputes(create_pipeline(**INVENTORY).run(read_frames(claim, packets)))
    assert [event.event for event in events] == ["open", "close"]


def test_owner_that_is_first_observed_during_spoof_is_recorded_as_device(create_pipeline, read_frames):
    frames = read_frames(
        build_host_traffic(LAPTOP, LAPTOP_IP), build_attack(10.5, 45), build_host_traffic(MONITOR, MONITOR_IP, start=60)
    )
    events = [event for event in create_pipeline().run(frames) if event.ip == MONITOR_IP and event.event == "open"]
    assert [(event.kind, event.suspect_mac) for event in events] == [("spoof", LAPTOP), ("new_device", MONITOR)]
