"""The HTML report's Wireshark filters, as tshark evaluates them."""

import struct
import subprocess

import pytest

from arpwarden import SECOND, list_kinds
from arpwarden.config.loader import load_config
from tests.support import wire
from tests.support.environment import ROOT, require_programs
from tests.support.reports import read_filter
from tests.support.wire import ATTACK, GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP

DEMO = ROOT / "demo/ward.pcap"
OVERRIDE_FLAG = 0x2000_0000


@pytest.fixture
def html_path(tmp_path):
    return tmp_path / "report.html"


def list_matching_frames(capture, display_filter):
    require_programs("tshark")
    command = ["tshark", "-nr", capture, "-Y", display_filter, "-Tfields", "-eframe.number"]
    return list(map(int, subprocess.run(command, check=True, capture_output=True).stdout.split()))


def test_filters_match_frames_of_spoof(replay, tmp_path, html_path):
    relayed = wire.build_packet(LAPTOP, GATEWAY, MONITOR_IP, "203.0.113.5", ttl=63)
    frames = [*ATTACK, (29, relayed)]
    (incident,) = replay(frames, "--html", html_path).get_incidents("spoof")
    capture = tmp_path / "capture"
    assert list_matching_frames(capture, read_filter(html_path, "Every claim")) == list_claim_frames(frames, start=1)
    assert list_matching_frames(capture, read_filter(html_path, "Traffic via")) == [len(frames)]
    assert list_matching_frames(capture, read_filter(html_path, "The frames cited")) == incident["cited_frames"]


def list_claim_frames(timed_frames, start):
    """Return the numbers of the ARP frames whose sender IP is the gateway's."""
    return [
        number
        for number, (_, frame) in enumerate(timed_frames, start)
        if frame[12:14] == b"\x08\x06" and frame[28:32] == wire.pack_ip(GATEWAY_IP)
    ]


@pytest.mark.parametrize("vlans", [(), (20,), (30, 20)], ids=str)
def test_filter_is_limited_to_vlan_and_interface(replay, tmp_path, html_path, vlans):
    def add_tags(frame):
        return wire.add_vlan_tags(wire.add_vlan_tags(frame, *vlans[-1:]), *vlans[:-1], kind=0x88A8)

    benign_reply = wire.build_reply(GATEWAY, GATEWAY_IP, MONITOR, MONITOR_IP)
    blocks = [
        wire.build_section_block(),
        wire.build_interface_block(options=[(2, rb"\Device\NPF_{6A3E-1}")]),
        wire.build_interface_block(options=[(2, b"eth1")]),
        wire.build_packet_block(0, wire.add_vlan_tags(benign_reply, 21), 0),
        wire.build_packet_block(0, add_tags(benign_reply), 1),
        *(wire.build_packet_block(round(time * SECOND), add_tags(frame), 0) for time, frame in ATTACK),
    ]
    replay(b"".join(blocks), "--html", html_path)
    matches = list_matching_frames(tmp_path / "capture", read_filter(html_path, "Every claim"))
    assert matches == list_claim_frames(ATTACK, start=3)


def test_filter_matches_ndp_claims(replay, tmp_path, html_path):
    def build_advertisement(mac, ip, flags=OVERRIDE_FLAG):
        body = struct.pack("!BxxxI", 136, flags) + wire.pack_ip(ip) + b"\x02\x01" + wire.pack_mac(mac)
        return wire.build_packet6(mac, MONITOR, "fe80::66", "fe80::a", body=body, ttl=255)

    frames = [
        build_advertisement(GATEWAY, "fe80::1"),
        build_advertisement(LAPTOP, "fe80::66"),
        *[build_advertisement(LAPTOP, "fe80::1")] * 3,
        build_advertisement(LAPTOP, "fe80::1", flags=0),
    ]
    replay(list(enumerate(frames)), "--html", html_path, config=f"inventory: [{{ip: 'fe80::1', mac: '{GATEWAY}'}}]")
    assert list_matching_frames(tmp_path / "capture", read_filter(html_path, "Every claim")) == [1, 3, 4, 5]
    assert f'"3 claims by {LAPTOP}"' in html_path.read_text()


def test_filter_from_registry_matches_frames_of_suspect(replay, tmp_path, html_path):
    other_frames = [
        wire.build_request(MONITOR, MONITOR_IP, GATEWAY_IP),
        wire.build_packet(LAPTOP, GATEWAY, LAPTOP_IP, GATEWAY_IP),
    ]
    sweep = [wire.build_request(LAPTOP, LAPTOP_IP, f"192.168.7.{host}") for host in range(100, 200)]
    replay([(index / 100, frame) for index, frame in enumerate(other_frames + sweep)], "--html", html_path)
    matches = list_matching_frames(tmp_path / "capture", read_filter(html_path, "Frames from the suspect"))
    assert matches == list(range(3, 103))


def test_filters_of_built_in_kinds_are_valid():
    load_config(None)  # registers the kinds of the built-in plugins
    filters = [f"({kind.display_filter})" for kind in list_kinds() if kind.display_filter]
    assert list_matching_frames(DEMO, " || ".join(filters))
