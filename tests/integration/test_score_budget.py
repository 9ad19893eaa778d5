"""Claims are scored less often under overload, and the same addresses are reported."""

import numpy as np
import pytest

from arpwarden import Claim, ip_text, mac_text
from arpwarden.bindings import correlator
from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.plugin.registry import PluginConfig
from arpwarden_plugins.extractors.claims import score_budget
from arpwarden_plugins.sources.pcap.reader import read_capture
from benchmarks import abuse

FRAME_COUNT = 3000
ADDRESS_COUNT = 20


def build_subnet_forgery(indices):
    victims = 30 + indices // ADDRESS_COUNT % 19
    ips = abuse.SUBNET + 3 + indices % ADDRESS_COUNT
    return abuse.ArpFrames(abuse.FLOOD_MAC, ips, abuse.REPLY, abuse.SUBNET + victims, abuse.BASE_MAC + victims)


def build_lasting_disputes(indices):
    return abuse.ArpFrames(abuse.FLOOD_MAC + indices % (2 * ADDRESS_COUNT), abuse.FLOOD_IP + indices % ADDRESS_COUNT)


@pytest.fixture(scope="module")
def forest():
    return PluginConfig("detector", "forest").start()


@pytest.fixture
def replay_flood(forest, tmp_path):
    """Return a function that replays a flood with an attack, and returns the events and the number of scored claims."""

    def replay_flood(build_frames, batch_bytes=1 << 20):
        path = tmp_path / "capture"
        abuse.write_capture(path, abuse.Flood(build_frames), FRAME_COUNT)
        pipeline = Pipeline(load_config(None), [forest])
        claims = []
        pipeline.on_claim.append(claims.append)
        events = list(pipeline.run(read_capture(str(path), batch_bytes, pytest.fail, abs)))
        return events, np.count_nonzero([claim.mac >= abuse.FLOOD_MAC for claim in claims])

    return replay_flood


def exhaust_budget(monkeypatch):
    monkeypatch.setattr(score_budget, "TOTAL_SCORE_LIMIT", (1, abuse.HOUR))


def list_reported_ips(events, kinds):
    return sorted({event.ip for event in events if event.kind in kinds})


def find_attack_opening(events):
    attacker = mac_text(abuse.BASE_MAC + abuse.ATTACKER)
    return next(event for event in events if event.kind == "spoof" and event.suspect_mac == attacker)


# The two MACs of a lasting dispute score near the threshold, so with fewer scores it can stay a `conflict`.
@pytest.mark.parametrize(
    ("build_frames", "kinds"), [(build_subnet_forgery, ["spoof"]), (build_lasting_disputes, ["spoof", "conflict"])]
)
def test_overload_halves_the_scores_and_delays_no_attack(replay_flood, build_frames, kinds, monkeypatch):
    monkeypatch.setattr(score_budget, "DEVICE_SCORE_LIMIT", (FRAME_COUNT, 1))
    unlimited_events, unlimited_count = replay_flood(build_frames)
    exhaust_budget(monkeypatch)
    events, score_count = replay_flood(build_frames)
    assert score_count < unlimited_count / 2
    assert list_reported_ips(events, kinds) == list_reported_ips(unlimited_events, kinds)
    assert find_attack_opening(events).ip == ip_text(abuse.SUBNET + abuse.GATEWAY)
    assert find_attack_opening(events).frame == find_attack_opening(unlimited_events).frame
    assert replay_flood(build_frames, batch_bytes=5000) == (events, score_count)


@pytest.fixture
def weighed_claims(monkeypatch):
    claims = []
    monkeypatch.setattr(Claim, "weigh", lambda claim, _: claims.append(claim))
    return claims


def test_reasons_are_ranked_only_for_events(replay_flood, weighed_claims):
    events, score_count = replay_flood(build_subnet_forgery)
    spoof_events = [event for event in events if event.kind == "spoof"]
    assert len(spoof_events) < score_count / 2
    assert 0 < len(weighed_claims) <= len(spoof_events)


def test_reasons_are_not_ranked_with_too_many_open_incidents(replay_flood, weighed_claims, monkeypatch):
    monkeypatch.setattr(correlator, "MAX_RANKED_INCIDENTS", ADDRESS_COUNT - 1)
    events, _ = replay_flood(build_lasting_disputes)
    assert len(find_attack_opening(events).reasons) > 2
    assert abuse.BASE_MAC + abuse.ATTACKER not in [claim.mac for claim in weighed_claims]
