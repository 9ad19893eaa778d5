"""Injection of simulated attacks into real captures."""

import numpy as np
import pytest

from arpwarden import ip_text, is_ipv6, is_station, parse_ip, parse_mac
from arpwarden.decode import Decoder
from arpwarden_plugins.sources.pcap.reader import read_capture
from arpwarden_training.data.claim_dataset import ClaimDataset, extract_claims_from_file
from arpwarden_training.simulator.frames import ArpFrame, IpPacket
from arpwarden_training.simulator.random_source import RandomSource
from arpwarden_training.site.attack_injection import inject_attack
from arpwarden_training.site.capture_sections import load_sections
from arpwarden_training.site.capture_slices import MAX_CONTROL_FRAMES, MAX_DATA_PACKETS, CaptureSlice
from arpwarden_training.site.dataset import TIME_SPLIT_BOUNDARIES
from arpwarden_training.site.shipped_model import load_shipped_model, score_claims
from tests.support import wire
from tests.support.environment import ROOT
from tests.support.wire import GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP

RECORDINGS = ROOT / "tests/cases/recordings"
WHOLE_CAPTURE = 0, 1
GATEWAY_REQUEST = wire.build_request(MONITOR, MONITOR_IP, GATEWAY_IP)


def read_slice(path, batch_bytes=1 << 20):
    capture_slice = CaptureSlice(range(1 << 32))
    decoder = Decoder()
    for frames in read_capture(str(path), batch_bytes, print, lambda _: None):
        capture_slice.add(decoder.decode(frames))
    return capture_slice.get_frames()


def inject_attacks(frames):
    attacks = list(filter(None, (inject_attack(frames, RandomSource(seed)) for seed in range(30))))
    assert attacks
    return attacks


@pytest.fixture
def write_capture(tmp_path):
    def write_capture(timed_frames):
        (tmp_path / "ward.pcap").write_bytes(wire.build_pcap(timed_frames))
        return tmp_path / "ward.pcap"

    return write_capture


def test_real_rows_equal_rows_of_whole_capture():
    path = RECORDINGS / "ipv6-hosts.mirror.pcap.xz"
    (section,) = load_sections(path, WHOLE_CAPTURE, 1, "seed")
    _, expected_features = extract_claims_from_file(path)
    np.testing.assert_array_equal(section.real.features, expected_features)
    assert not section.real.is_spoofed.any()


def test_benign_slice_gives_same_rows_as_original(write_capture):
    lease = [
        (30, wire.build_dhcp_ack(wire.SPARE, MONITOR_IP)),
        (31, wire.build_request(wire.SPARE, MONITOR_IP, GATEWAY_IP)),
    ]
    (section,) = load_sections(write_capture(wire.build_benign_traffic() + lease), WHOLE_CAPTURE, 1, "seed")
    np.testing.assert_array_equal(section.benign_slices[0].features, section.real.features)


def test_no_extractor_state_passes_between_sections(write_capture):
    path = write_capture([(second, GATEWAY_REQUEST) for second in range(100)])
    training, validation, test = load_sections(path, TIME_SPLIT_BOUNDARIES, 1, "seed")
    np.testing.assert_array_equal(validation.real.features, training.real.features)
    np.testing.assert_array_equal(test.real.features, training.real.features)


@pytest.mark.parametrize("name", ["quiet-hosts.gateway", "quiet-hosts.mirror", "ipv6-hosts.mirror"])
def test_shipped_model_detects_injected_attacks(name):
    (section,) = load_sections(RECORDINGS / f"{name}.pcap.xz", WHOLE_CAPTURE, 16, "seed")
    dataset = ClaimDataset.concatenate(section.attacked_slices)
    model = load_shipped_model()
    is_flagged = dataset.score_cases(score_claims(model, dataset.features)) >= model.card.threshold
    assert is_flagged[dataset.is_spoofed].mean() > 0.5
    assert is_flagged[~dataset.is_spoofed].mean() < 0.05


def test_real_ipv4_and_ipv6_addresses_are_spoofed():
    frames = read_slice(RECORDINGS / "ipv6-hosts.mirror.pcap.xz")
    real_ips = {frame.sender_ip for *_, frame in frames if isinstance(frame, ArpFrame)}
    assert {is_ipv6(ip) for attack in inject_attacks(frames) for ip in attack.spoofed_ips & real_ips} == {False, True}


def test_real_packets_of_poisoned_host_are_relayed_by_attacker(write_capture):
    frames = read_slice(write_capture(wire.build_benign_traffic(until=200)))
    relayed_packets = [
        (ip_text(frame.src_ip), ip_text(frame.dst_ip), frame.ttl)
        for attack in inject_attacks(frames)
        for *_, frame in attack.frames
        if isinstance(frame, IpPacket) and frame.src_mac in attack.attacker_macs
    ]
    assert (MONITOR_IP, "203.0.113.5", 63) in relayed_packets


def test_gateway_capture_gets_no_unicast_between_other_hosts(write_capture):
    upload = [(second + 0.5, wire.build_packet(LAPTOP, GATEWAY, LAPTOP_IP, "203.0.113.9")) for second in range(1, 200)]
    path = write_capture(wire.merge_timelines(wire.build_benign_traffic(until=200), upload))
    for attack in inject_attacks(read_slice(path)):
        for *_, frame in attack.frames:
            if is_station(frame.dst_mac):
                assert parse_mac(GATEWAY) in (frame.src_mac, frame.dst_mac)


def test_arp_only_capture_gets_no_ip_packets(write_capture):
    exchange = wire.build_benign_traffic(until=0)
    path = write_capture([(time + offset, frame) for offset in range(0, 100, 5) for time, frame in exchange])
    assert {type(frame) for attack in inject_attacks(read_slice(path)) for *_, frame in attack.frames} == {ArpFrame}


def test_slice_is_bounded_keeps_quiet_hosts_and_drops_payload(write_capture):
    patient_record = wire.build_packet(
        MONITOR, GATEWAY, MONITOR_IP, "203.0.113.5", protocol=17, body=wire.build_udp(2575, b"PID|Doe^Jane")
    )
    busy_host = [(index / 5, patient_record) for index in range(10_000)]
    requests = [(second, GATEWAY_REQUEST) for second in range(2000)]
    quiet_host = [(700.1, wire.build_packet(LAPTOP, GATEWAY, LAPTOP_IP, "203.0.113.5"))]
    frames = read_slice(write_capture(wire.merge_timelines(busy_host, requests, quiet_host)), batch_bytes=1 << 16)
    packets = [frame for *_, frame in frames if isinstance(frame, IpPacket)]
    assert len(frames) - len(packets) == MAX_CONTROL_FRAMES
    assert MAX_DATA_PACKETS // 3 < len(packets) <= MAX_DATA_PACKETS
    assert parse_ip(LAPTOP_IP) in {packet.src_ip for packet in packets}
    assert b"Doe" not in b"".join(captured.to_bytes() for captured in frames)
