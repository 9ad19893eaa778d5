"""Reasons are true of the capture as tshark decodes it, cite their frames, and are ranked by the model."""

import re
import subprocess

import numpy as np

from arpwarden import Claim, Moment, Segment
from tests.support import wire
from tests.support.environment import require_programs
from tests.support.scenario import list_cases
from tests.support.wire import ATTACK, GATEWAY, GATEWAY_IP, LAPTOP, MONITOR, MONITOR_IP

FIELDS = [
    "eth.src",
    "eth.dst",
    "arp.opcode",
    "arp.src.hw_mac",
    "arp.src.proto_ipv4",
    "arp.dst.proto_ipv4",
    "ip.src",
    "ip.dst",
]
MAC = r"((?:\w\w:){5}\w\w)"
IP = r"([\d.]+\d)"
FRAME = r"\((?:from )?frame (\d+)\)"
CASE_NAMES = [
    "attacks/bettercap-poisons-both-ways/mirror",
    "attacks/ettercap-slows-to-ten-seconds/mirror",
    "attacks/poison-by-gratuitous-request/mirror",
    "attacks/forger-answers-after-the-owner/mirror",
    "attacks/slow-attack-under-way-at-the-first-frame/mirror",
]


def get_sender(frame):
    if frame["arp.opcode"]:
        return frame["arp.src.hw_mac"], frame["arp.src.proto_ipv4"]
    return frame["eth.src"], frame["ip.src"]


def is_reply_for_event_ip(frame, event):
    return frame["arp.opcode"] == "2" and frame["arp.src.proto_ipv4"] == event["ip"]


# For each reason, a predicate on the cited frame, the event, and the other groups of the pattern.
FRAME_CHECKS = {
    rf"{MAC} claimed {IP} in .* {FRAME}": lambda frame, _, mac, ip: get_sender(frame) == (mac, ip),
    rf"{MAC} held the address before {FRAME}": lambda frame, event, mac: get_sender(frame) == (mac, event["ip"]),
    rf"{MAC} also holds the address {FRAME}": lambda frame, event, mac: get_sender(frame) == (mac, event["ip"]),
    rf"The claimant also uses {IP} {FRAME}": lambda frame, _, ip: get_sender(frame)[1] == ip,
    rf"It sent \S+ unsolicited ARP repl\w+ {FRAME}": is_reply_for_event_ip,
    rf"It repeated the claim.* {FRAME}": lambda frame, event: get_sender(frame)[1] == event["ip"],
    rf"It later requested the address {FRAME}": (
        lambda frame, event: (frame["arp.opcode"], frame["arp.dst.proto_ipv4"]) == ("1", event["ip"])
    ),
    rf"Two MACs replied .* {FRAME}": is_reply_for_event_ip,
    rf"{MAC} forwarded packets from {IP} .* {FRAME}": lambda frame, _, mac, ip: get_sender(frame) == (mac, ip),
    rf"It forwarded a packet for {IP} to {MAC} {FRAME}": (
        lambda frame, _, ip, mac: frame["ip.dst"] == ip and frame["eth.dst"] == mac
    ),
}


def decode_with_tshark(path):
    command = ["tshark", "-nr", path, "-Tfields", *(f"-e{field}" for field in FIELDS)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [dict(zip(FIELDS, line.split("\t"), strict=True)) for line in lines]


def test_cited_frames_match_reasons(replay, tmp_path):
    require_programs("tshark")
    cases = {case.name: case for case in list_cases()}
    checked_patterns = set()
    for name in CASE_NAMES:
        events = replay(cases[name].build_capture()).get_events("spoof")
        frames = decode_with_tshark(tmp_path / "capture")
        for event in events:
            numbers_in_text = {int(number) for number in re.findall(FRAME, " ".join(event["reasons"]))}
            assert event["cited_frames"] == sorted(numbers_in_text)
            for reason in event["reasons"]:
                for pattern, check in FRAME_CHECKS.items():
                    if match := re.match(pattern, reason):
                        *values, number = match.groups()
                        assert check(frames[int(number) - 1], event, *values), (name, reason)
                        checked_patterns.add(pattern)
    assert len(checked_patterns) >= 6


def test_reasons_are_sorted_by_counterfactual_score():
    claim = Claim(Moment(1, 0, 0), Segment(), 1, 2, 2, 0, 0, reasons=["claim", "weak", "strong", "medium"])
    claim.counterfactuals = lambda: np.array([[0.1], [0.9], [0.2], [0.5]])
    claim.weigh(lambda rows: rows[:, 0])
    assert claim.reasons == ["claim", "strong", "medium", "weak"]


def test_unsolicited_replies_are_the_strongest_reason_for_poisoning(replay):
    (incident,) = replay(ATTACK).get_incidents("spoof")
    claim, strongest, *others = incident["reasons"]
    assert claim.startswith(f"{LAPTOP} claimed")
    assert "unsolicited ARP replies" in strongest
    assert len(others) <= 3


def test_afterwards_refers_to_a_frame_after_the_cited_claim(replay):
    """The attacker sends a packet from the address before it first claims it, and the owner speaks in between."""
    frames = [
        (0, wire.build_request(GATEWAY, GATEWAY_IP, MONITOR_IP)),
        (1, wire.build_request(LAPTOP, wire.LAPTOP_IP, MONITOR_IP)),
        (2, wire.build_request(MONITOR, MONITOR_IP, wire.LAPTOP_IP)),
        (5, wire.build_packet(LAPTOP, MONITOR, GATEWAY_IP, MONITOR_IP)),
        (6, wire.build_request(GATEWAY, GATEWAY_IP, MONITOR_IP)),
        *wire.build_poisoning(7),
    ]
    (incident,) = replay(frames, config="detectors: {forest: {threshold: 0.1}}").get_incidents("spoof")
    assert incident["reasons"][0].endswith("(frame 6).")
    assert f"{GATEWAY} held the address before (frame 1)." in incident["reasons"]
