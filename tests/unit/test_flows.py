"""The `flows` extractor, against the scalar reference implementation and precomputed values."""

import random
from ipaddress import ip_address

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arpwarden import SECOND, Frames, Options, Segment, ip_text
from arpwarden.decode import Decoder
from arpwarden_plugins.extractors.flows import Flows
from arpwarden_plugins.extractors.flows import extractor as flows_module
from tests.support import reference_flows, wire
from tests.support.flow_frames import CLIENT, SERVER, TCP, TCP_CONNECTION, UDP, build_frame
from tests.support.reference_flows import ACK, FIN, PSH, RST, SYN, URG, ReferencePacket
from tests.support.wire import GATEWAY, GATEWAY_IP, MONITOR, MONITOR_IP

EXPERIMENTAL = 253  # an IP protocol without ports
ADDRESS_POOLS = [
    [MONITOR_IP, GATEWAY_IP, "0.0.0.0", "255.255.255.255"],
    ["2001:db8::1", "fe80::1", "2001:db8::ffff:0:0:1", "::192.168.7.1"],  # some share 64 bits, or resemble IPv4
]
BOUNDARY_GAPS = [0, 1, 900, SECOND - 1, SECOND, 5 * SECOND, 5 * SECOND + 1, 29 * SECOND, 30 * SECOND, 120 * SECOND]


def generate_conversation(rng):
    addresses = rng.choice(ADDRESS_POOLS)
    protocol = rng.choice([TCP, TCP, TCP, UDP, EXPERIMENTAL])
    ports = [0, 0] if protocol == EXPERIMENTAL else [80, 50000]
    return protocol, [(rng.choice(addresses), rng.choice(ports)) for _ in range(2)]


def generate_traffic(seed, frame_count, conversation_count=3, boundary_gap_ratio=0.1):
    """Return timed frames, a `ReferencePacket` for each IP frame, and the final clock."""
    rng = random.Random(seed)
    conversations = [generate_conversation(rng) for _ in range(conversation_count)]
    clock = 0
    timed_frames = []
    reference_packets = []
    for number in range(1, frame_count + 1):
        if number > 1:
            clock += rng.choice(BOUNDARY_GAPS) if rng.random() < boundary_gap_ratio else rng.randrange(300_000)
        if rng.random() < 0.1:
            timed_frames.append((clock / SECOND, wire.build_request(MONITOR, MONITOR_IP, GATEWAY_IP)))
            continue
        protocol, endpoints = rng.choice(conversations)
        vlans = rng.choice([(), (), (), (7,)])
        source, destination = rng.sample(endpoints, 2)
        (flags,) = rng.choices([ACK, ACK | PSH, SYN, ACK | URG, FIN | ACK, RST], [20, 9, 2, 1, 3, 1])
        if protocol != TCP:
            flags = 0
        payload_bytes = rng.choice([0, 0, 2, rng.randrange(1400)])
        if protocol == EXPERIMENTAL:
            payload_bytes += 1
        option_bytes = rng.choice([0, 12])
        frame = build_frame(source, destination, protocol, flags, payload_bytes, option_bytes)
        timed_frames.append((clock / SECOND, wire.add_vlan_tags(frame, *vlans)))
        header_bytes = {TCP: 20 + option_bytes, UDP: 8}.get(protocol, 0)
        segment = Segment(vlans=vlans)
        reference_packets.append(
            ReferencePacket(number, clock, segment, protocol, source, destination, flags, header_bytes, payload_bytes)
        )
    return timed_frames, reference_packets, clock


def decode_batches(timed_frames, batch_size):
    decoder = Decoder()
    decoder.wants_transport = True
    for first in range(0, len(timed_frames), batch_size):
        seconds, frames = zip(*timed_frames[first : first + batch_size], strict=True)
        lengths = np.array([len(frame) for frame in frames])
        ones = np.ones(len(frames), np.int64)
        times = wire.START * SECOND + np.round(np.array(seconds) * SECOND).astype(np.int64)
        data = np.frombuffer(b"".join(frames) + bytes(64), np.uint8)
        yield decoder.decode(
            Frames(data, lengths.cumsum() - lengths, lengths, first + ones.cumsum(), times, ones, ones - 1)
        )


def convert_to_dicts(batches):
    results = []
    for rows in batches:
        identities = rows.identities()
        for index, clock in enumerate(rows.clock):
            row = dict(zip(Flows.features, rows.features[index].tolist(), strict=True))
            row |= {name: column[index] for name, column in identities.items()}
            results.append(row | {"clock": clock, "observation": rows.observation(index)})
    return results


def extract_flows(timed_frames, batch_size=1 << 20):
    extractor = Flows(Options())
    batches = [rows for packets in decode_batches(timed_frames, batch_size) for rows in extractor.extract(packets)]
    return convert_to_dicts([*batches, *extractor.expire(None)])


def assert_rows_match_reference(rows, expected):
    assert len(rows) == len(expected)
    for row, (clock, flow) in zip(rows, expected, strict=True):
        first = flow[0]
        observation = row["observation"]
        features = {name: row[name] for name in Flows.features}
        assert features == pytest.approx(reference_flows.compute_features(flow), 1e-12)
        assert (row["Source IP"], row["Source Port"]) == first.source
        assert (row["Destination IP"], row["Destination Port"]) == first.destination
        assert row["clock"] == clock
        assert observation.at.frame == flow[-1].frame
        assert observation.at.time == wire.START * SECOND + clock
        assert observation.at.clock == clock
        assert observation.segment == first.segment
        hosts = [ip_address(ip_text(host)) for host in observation.hosts]
        assert hosts == [ip_address(first.source[0]), ip_address(first.destination[0])]


@settings(max_examples=25)
@given(st.integers(0, 1 << 32), st.integers(1, 6), st.sampled_from([0.02, 0.2, 0.9]), st.integers(5, 60))
def test_flows_match_reference_for_any_batch_size(seed, conversation_count, boundary_gap_ratio, batch_size):
    timed_frames, packets, end_clock = generate_traffic(seed, 150, conversation_count, boundary_gap_ratio)
    rows = extract_flows(timed_frames)
    assert_rows_match_reference(rows, reference_flows.build_flows(packets, end_clock))
    assert extract_flows(timed_frames, batch_size) == rows


@pytest.mark.parametrize("batch_size", [1, 7, 1000])
def test_eviction_is_independent_of_batch_size(monkeypatch, batch_size):
    monkeypatch.setattr(flows_module, "MAX_FLOWS", 6)
    monkeypatch.setattr(flows_module, "EVICTION_INTERVAL_PACKETS", 10)
    monkeypatch.setattr(flows_module, "MAX_ROWS_PER_BATCH", 3)
    timed_frames, packets, end_clock = generate_traffic(batch_size, 300, conversation_count=30, boundary_gap_ratio=0.03)
    expected = reference_flows.build_flows(packets, end_clock, max_flows=6, eviction_interval=10)
    assert len(expected) > len(reference_flows.build_flows(packets, end_clock))
    assert_rows_match_reference(extract_flows(timed_frames, batch_size), expected)


def test_syn_flood_does_not_evict_established_flow(monkeypatch):
    monkeypatch.setattr(flows_module, "MAX_FLOWS", 50)
    monkeypatch.setattr(flows_module, "EVICTION_INTERVAL_PACKETS", 20)
    established = [(0, build_frame(CLIENT, SERVER)), (0.1, build_frame(SERVER, CLIENT))]
    flood = [(1 + port / 1000, build_frame((wire.LAPTOP_IP, port), SERVER, flags=SYN)) for port in range(500)]
    rows = extract_flows([*established, *flood, (9, build_frame(CLIENT, SERVER))])
    assert len(rows) == 501
    assert [row["Flow Duration"] for row in rows if row["Source IP"] == MONITOR_IP] == [9 * SECOND]


def test_tcp_connection_has_expected_features():
    (row,) = extract_flows(TCP_CONNECTION)
    expected = {
        "Flow ID": "192.168.7.10-192.168.7.1-40000-2575-6",
        "Timestamp": "2023-11-14T22:13:20.000000Z",
        "Source MAC": MONITOR,
        "Destination MAC": GATEWAY,
        "Flow Duration": 9_000_000,
        "Total Fwd Packets": 3,
        "Total Length of Bwd Packets": 60,  # without Ethernet padding
        "Fwd Header Length": 80,
        "Packet Length Mean": 60,
        "Packet Length Std": 120,
        "Flow Bytes/s": 40,
        "ACK Flag Count": 5,
        "Active Mean": 2000,
        "Idle Mean": 8_000_000,
    }
    assert {name: row[name] for name in expected} == expected
    assert row["observation"].reason == (
        "The TCP flow from 192.168.7.10 port 40000 to 192.168.7.1 port 2575 had 6 packets "
        "with 360 bytes of payload in 9.000 s (frames 1 to 7)."
    )


def test_idle_timeout_expires_flow_without_further_packets():
    extractor = Flows(Options())
    (packets,) = decode_batches([(0, wire.build_packet(MONITOR, GATEWAY, MONITOR_IP, GATEWAY_IP))], 1)
    assert list(extractor.extract(packets)) == []
    assert list(extractor.expire(30 * SECOND - 1)) == []
    (row,) = convert_to_dicts(extractor.expire(31 * SECOND))
    assert row["clock"] == 30 * SECOND
    assert row["observation"].reason == (
        "The ICMP flow from 192.168.7.10 to 192.168.7.1 had one packet with 8 bytes of payload (frame 1)."
    )
    assert convert_to_dicts(extractor.expire(None)) == []


def test_arp_creates_no_flow():
    assert extract_flows(wire.build_poisoning()) == []


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(-200, 200), st.integers(14, 70), st.binary(max_size=6), st.integers(14, 90))))
def test_corrupt_frames_and_unordered_timestamps_give_valid_rows(mutations):
    valid_frames = [
        build_frame(CLIENT, SERVER, payload_bytes=30),
        build_frame(("2001:db8::1", 1), ("2001:db8::2", 2), UDP, payload_bytes=30),
    ]
    rows = extract_flows(
        [
            (time, (frame[:offset] + inserted + frame[offset:])[:length])
            for time, offset, inserted, length in mutations
            for frame in valid_frames
        ]
    )
    assert all(0 <= row[name] < float("inf") for row in rows for name in Flows.features)
    assert [row["clock"] for row in rows] == sorted(row["clock"] for row in rows)
