"""The `hosts` extractor with its shipped detectors, on recordings of real tools and on constructed traffic."""

import json
import lzma
import struct

import numpy as np
import pytest

from arpwarden import ip_text
from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden_plugins.extractors.hosts.contacts import MAX_CONTACTS
from arpwarden_plugins.extractors.hosts.window import MAX_PACKETS
from arpwarden_plugins.sources.pcap.reader import read_capture
from arpwarden_training.hosts import network as simulated
from arpwarden_training.hosts.network import Endpoint, SimulatedNetwork
from tests.support import wire
from tests.support.environment import ROOT
from tests.support.wire import GATEWAY, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP

RECORDINGS = ROOT / "tests/cases/host_recordings"  # not used in training
LABELS = {label["file"].partition(".")[0]: label for label in json.loads((RECORDINGS / "labels.json").read_text())}
KINDS = "port_scan", "host_sweep", "dos_flood"
LAB_ATTACKER_IP = "192.0.2.102"
REMOTE_IP = "203.0.113.9"
RCLNET_ONLY = "detectors: {forest: , host_forest: off, rclnet: {}}"


def read_recording(name):
    return lzma.decompress((RECORDINGS / LABELS[name]["file"]).read_bytes())


def get_incidents(result):
    return [incident for kind in KINDS for incident in result.get_incidents(kind)]


def build_syn(src_mac, src_ip, src_port, dst_port, ttl=64):
    header = struct.pack("!HH8xBBH4x", src_port, dst_port, 0x50, 0x02, 1024)
    return wire.build_packet(src_mac, MONITOR, src_ip, MONITOR_IP, ttl=ttl, protocol=6, body=header)


def build_scan(port_count, interval, start=0, src_mac=LAPTOP, src_ip=LAPTOP_IP, ttl=64):
    ports = range(1, port_count + 1)
    return [(start + port * interval, build_syn(src_mac, src_ip, 40_000, port, ttl)) for port in ports]


def build_syn_flood(count, src_mac, get_src_ip, ttl):
    return [(index / 1000, build_syn(src_mac, get_src_ip(index), 1024 + index, 80, ttl)) for index in range(count)]


@pytest.mark.parametrize("name", LABELS)
def test_recording_gives_one_incident_of_its_kind_or_none(replay, name):
    incidents = get_incidents(replay(read_recording(name)))
    assert [incident["kind"] for incident in incidents] == LABELS[name].get("tags", [])
    for incident in incidents:
        assert [incident["suspect_mac"]] == LABELS[name]["attacker_macs"]
        assert incident["suspect_ip"] in (None, LAB_ATTACKER_IP, "2001:db8::102")
        assert incident["score"] >= incident["threshold"]
        assert incident["model"].startswith("hosts:")


@pytest.mark.parametrize("name", ["nmap-connect", "fping-sweep", "hping-syn-forged", "iperf-video"])
def test_rclnet_works_without_training(replay, name):
    incidents = get_incidents(replay(read_recording(name), config=RCLNET_ONLY))
    assert [incident["kind"] for incident in incidents] == LABELS[name].get("tags", [])


@pytest.mark.parametrize(
    ("name", "expected_ip"), [("nmap-decoys", LAB_ATTACKER_IP), ("hping-syn-forged", None), ("hping-syn-framing", None)]
)
def test_forged_source_address_is_never_the_suspect(replay, name, expected_ip):
    (incident,) = get_incidents(replay(read_recording(name)))
    assert incident["suspect_ip"] == expected_ip


@pytest.mark.parametrize(
    ("name", "expected_size"),
    [("nmap-connect", "1,000 ports"), ("nmap-udp-sweep", "128 addresses"), ("nmap-protocols", "IP protocols")],
)
def test_reason_gives_size_of_scan(replay, name, expected_size):
    (incident,) = get_incidents(replay(read_recording(name)))
    assert expected_size in incident["reasons"][0]


def test_long_flood_is_one_incident_with_total_size(replay):
    result = replay(build_syn_flood(12_000, LAPTOP, lambda _: LAPTOP_IP, ttl=64))
    (incident,) = get_incidents(result)
    assert incident["ip"] == MONITOR_IP
    assert incident["suspect_ip"] == LAPTOP_IP
    assert incident["reasons"][0].startswith("12,000 unsolicited packets, mostly TCP SYN")
    assert incident["cited_frames"] == [1, 12_000]
    assert result.get_events("dos_flood")[0]["frame"] == 5000  # the end of the first window


def test_forwarding_router_is_not_the_suspect(replay):
    (scan,) = get_incidents(replay(build_scan(200, 0.01, src_mac=GATEWAY, src_ip=REMOTE_IP, ttl=52)))
    assert scan["suspect_mac"] is None
    assert scan["suspect_ip"] == REMOTE_IP
    (flood,) = get_incidents(replay(build_syn_flood(2000, GATEWAY, lambda index: ip_text(index + 1 << 20), ttl=52)))
    assert flood["suspect_mac"] is None
    assert flood["suspect_ip"] is None


def test_smurf_attack_has_ethernet_source_as_suspect_and_forged_source_as_target(replay):
    request = wire.build_packet(LAPTOP, "ff:ff:ff:ff:ff:ff", MONITOR_IP, "192.0.2.255", body=struct.pack("B7x", 8))
    (incident,) = get_incidents(replay([(index / 1000, request) for index in range(2000)]))
    assert incident["suspect_mac"] == LAPTOP
    assert incident["suspect_ip"] is None
    assert incident["ip"] == MONITOR_IP


@pytest.mark.parametrize(("is_dhcp_server", "expected_count"), [(True, 0), (False, 1)])
def test_conflict_checks_of_dhcp_server_are_no_sweep(replay, is_dhcp_server, expected_count):
    timeline = []
    for number in range(100, 200):
        ip = f"192.0.2.{number}"
        timeline.append((number, wire.build_packet(GATEWAY, MONITOR, "192.0.2.1", ip, body=struct.pack("B7x", 8))))
        if is_dhcp_server:
            offer = wire.build_packet(
                GATEWAY, MONITOR, "192.0.2.1", ip, protocol=17, body=struct.pack("!4H", 67, 68, 8, 0)
            )
            timeline.append((number + 0.5, offer))
    assert len(get_incidents(replay(timeline))) == expected_count


def test_slow_scan_is_detected(replay):
    (incident,) = get_incidents(replay(build_scan(60, interval=30)))
    assert "60 ports" in incident["reasons"][0]


def test_repeated_scan_is_a_new_incident(replay):
    assert len(get_incidents(replay(build_scan(100, 0.01) + build_scan(100, 0.01, start=1000)))) == 2


@pytest.mark.parametrize(
    ("config", "expected_count"),
    [
        ("detectors: {forest: {threshold: 0.8}}", 1),
        ("detectors: {forest: , host_forest: off}", 0),
        ("extractors: {hosts: off}", 0),
    ],
)
def test_default_detector_runs_unless_turned_off(replay, config, expected_count):
    assert len(get_incidents(replay(build_scan(100, 0.01), config=config))) == expected_count


@pytest.fixture(scope="module")
def create_pipeline():
    config = load_config(None)
    detectors = [detector.start() for detector in config.detectors]
    return lambda: Pipeline(config, detectors)


def test_events_do_not_depend_on_batch_size(create_pipeline, tmp_path):
    flood = build_syn_flood(7000, GATEWAY, lambda _: REMOTE_IP, ttl=52)
    path = tmp_path / "capture.pcap"
    path.write_bytes(wire.build_pcap(wire.merge_timelines(flood, build_scan(80, 0.9), wire.build_benign_traffic())))
    whole, in_small_batches = (
        list(create_pipeline().run(read_capture(str(path), batch_bytes, print, lambda _: None)))
        for batch_bytes in (1 << 22, 3001)
    )
    assert {"port_scan", "dos_flood"} <= {event.kind for event in whole}
    assert in_small_batches == whole


def test_scan_is_detected_in_flood_of_forged_sources_with_bounded_state(create_pipeline):
    network = SimulatedNetwork("forged sources", duration=0)
    network.hidden_direction = "none"
    count = 5 * MAX_PACKETS
    target_ip = simulated.SUBNET + 10
    forged_source = Endpoint(network.draw_remote_ips(count), network.draw_ephemeral_ports(count))
    flooder_mac = simulated.get_mac(simulated.SUBNET + 66)
    tcp_syn = simulated.TCP, simulated.SYN
    network.send(
        np.linspace(0, 10, count), forged_source, Endpoint(target_ip, 80), *tcp_syn, src_mac=flooder_mac, ttl=64
    )
    scanner = Endpoint(simulated.SUBNET + 77, 40_000)
    network.send(np.linspace(0, 10, 40), scanner, Endpoint(target_ip, np.arange(1, 41)), *tcp_syn)
    frames, _ = network.build_frames()
    pipeline = create_pipeline()
    incidents = {event.kind: event for event in pipeline.run([frames]) if event.kind in KINDS}
    assert incidents.keys() == {"port_scan", "dos_flood"}
    assert incidents["port_scan"].suspect_ip == "10.1.0.77"
    assert incidents["dos_flood"].suspect_mac == "02:00:5e:00:00:42"
    (extractor,) = (stage.plugin for stage in pipeline.stages if stage.config.name == "hosts")
    assert extractor.contact_count <= MAX_CONTACTS + MAX_PACKETS
