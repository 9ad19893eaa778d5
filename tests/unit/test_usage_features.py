"""The features that tell a holder's use of an address from a spoofer's assertions."""

import numpy as np
import pytest

from arpwarden import ip_text, mac_text
from arpwarden.decode import Decoder
from arpwarden.plugin.registry import PluginConfig
from arpwarden_plugins.extractors.claims import Claims
from arpwarden_training.data.claim_dataset import extract_claims
from arpwarden_training.data.extraction import decode_batches
from arpwarden_training.simulator import simulate
from tests.support import wire
from tests.support.wire import GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP

OWNER_REQUEST = wire.build_request(MONITOR, MONITOR_IP, GATEWAY_IP)
OWNER_REPLY = wire.build_reply(MONITOR, MONITOR_IP, GATEWAY, GATEWAY_IP)
RIVAL_CLAIM = wire.build_request(LAPTOP, MONITOR_IP, MONITOR_IP)
RIVAL_REPLY = wire.build_reply(LAPTOP, MONITOR_IP, GATEWAY, GATEWAY_IP)
POLL = wire.build_request(GATEWAY, GATEWAY_IP, MONITOR_IP, dst=LAPTOP)
BROADCAST_REQUEST = wire.build_request(GATEWAY, GATEWAY_IP, MONITOR_IP)
PACKET = wire.build_packet(GATEWAY, LAPTOP, GATEWAY_IP, MONITOR_IP)
RESPONSE = wire.build_packet(LAPTOP, GATEWAY, MONITOR_IP, GATEWAY_IP)


@pytest.fixture
def extract(tmp_path):
    def extract_rows(content, options=None):
        path = tmp_path / "capture"
        path.write_bytes(content)
        batches = PluginConfig("source", "pcap", options).start().read([str(path)], pytest.fail, int)
        return extract_claims(decode_batches(batches, Decoder(), str(path)))

    return extract_rows


@pytest.fixture
def measure_rival(extract):
    """Return the features of the rival's claim at 30 s. It first claims the monitor's address at 10 s."""

    def measure(frames):
        claims, rows = extract(wire.build_pcap([(0, OWNER_REQUEST), (10, RIVAL_CLAIM), *frames, (30, RIVAL_CLAIM)]))
        identities = [(mac_text(claim.mac), ip_text(claim.ip)) for claim in claims]
        rival_rows = rows[[identity == (LAPTOP, MONITOR_IP) for identity in identities]]
        return dict(zip(Claims.features, rival_rows[-1].tolist(), strict=True))

    return measure


@pytest.mark.parametrize(
    ("frames", "feature", "expected"),
    [
        ([(12, POLL), (15, POLL)], "ignored_poll_count", 2),
        ([(12, POLL), (12.0001, POLL)], "ignored_poll_count", 1),
        ([(12, POLL), (15, POLL), (15.01, RIVAL_REPLY)], "ignored_poll_count", 0),
        ([(29.5, POLL)], "ignored_poll_count", 0),
        ([(12, BROADCAST_REQUEST), (12.01, OWNER_REPLY)], "ignored_broadcast_count", 1),
        ([(12, BROADCAST_REQUEST)], "ignored_broadcast_count", 0),
        ([(12, BROADCAST_REQUEST), (12.01, OWNER_REPLY), (12.02, RIVAL_REPLY)], "ignored_broadcast_count", 0),
        ([(12, PACKET), (14, PACKET), (16, PACKET)], "ignored_packet_count", 3),
        ([(12, PACKET), (12.01, RESPONSE)], "ignored_packet_count", 0),
        ([(12, PACKET), (12.01, RESPONSE)], "received_packet_count", 1),
        ([(second, PACKET) for second in range(11, 29)], "ignored_packet_count", 8),
        ([(12, wire.build_request(LAPTOP, LAPTOP_IP, MONITOR_IP))], "requests_claimed_address", 1),
        ([(12, wire.build_request(LAPTOP, LAPTOP_IP, GATEWAY_IP))], "requests_claimed_address", 0),
    ],
)
def test_feature_counts_frames_without_response(measure_rival, frames, feature, expected):
    assert measure_rival(frames)[feature] == expected


@pytest.mark.parametrize(("direct_count", "expected_ratio"), [(0, 1), (6, 0.25)])
def test_relayed_packet_ratio_counts_direct_packets_since_first_relayed_one(extract, direct_count, expected_ratio):
    direct = wire.build_packet(MONITOR, GATEWAY, MONITOR_IP, GATEWAY_IP)
    relayed = wire.build_packet(LAPTOP, GATEWAY, MONITOR_IP, GATEWAY_IP, ttl=63)
    direct_frames = [(11 + index, direct) for index in range(direct_count)]
    frames = [(0, OWNER_REQUEST), (1, direct), (10, relayed), *direct_frames, (200, relayed)]
    claims, rows = extract(wire.build_pcap(frames))
    relay_rows = rows[[not claim.is_stated for claim in claims]]
    assert dict(zip(Claims.features, relay_rows[-1], strict=True))["relayed_packet_ratio"] == expected_ratio


@pytest.mark.parametrize("network_index", range(6))
def test_rows_do_not_depend_on_batch_boundaries(extract, network_index):
    content = simulate(9, network_index).content
    _, expected_rows = extract(content)
    _, rows = extract(content, {"batch_bytes": 3000})
    np.testing.assert_array_equal(rows, expected_rows)
