"""When the `live` source starts a batch, in network namespaces with no uplink."""

import json
import sys

import pytest

from tests.support import wire, wire6
from tests.support.wire import GATEWAY, LAPTOP, MONITOR

# Prints whether the frames in its arguments, which it sends itself, are a change. MONITOR owns every address on eth0,
# and LAPTOP is the untrusted holder of every address on VLAN 7.
TRIGGER_SCRIPT = f"""
import json, socket, sys
from arpwarden import NetworkView, Segment, parse_mac
from arpwarden_plugins.sources.live.claim_trigger import ClaimTrigger

class Network(NetworkView):
    def get_owner_macs(self, segment, ip):
        return (parse_mac("{MONITOR}"),) if segment == Segment("lan") else ()

    def get_holder_mac(self, segment, ip):
        return {{(): parse_mac("{MONITOR}"), (7,): parse_mac("{LAPTOP}")}}.get(segment.vlans)

trigger = ClaimTrigger(Network())
trigger.set_interfaces([socket.if_nametoindex("receiver")], {{"receiver": "lan"}})
sender = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
sender.bind(("sender", 0))
results = []
for frames in json.loads(sys.argv[1]):
    for frame in frames:
        sender.send(bytes.fromhex(frame))
    results.append(trigger.wait_for_change(0.2))
print(json.dumps(results))
"""


def build_claim(mac, vlan=0):
    frame = wire.build_request(mac, "192.0.2.10", "192.0.2.99")
    return wire.add_vlan_tags(frame, vlan) if vlan else frame


def build_solicitation(mac):
    message = wire6.build_solicitation("fe80::1", wire6.build_source_option(mac))
    return wire6.build_frame(mac, GATEWAY, "fe80::a", "fe80::1", message)


@pytest.fixture
def detect_changes(lab):
    """Return a function that gives, for each list of frames in turn, whether it starts a batch."""
    lab.gateway.run_ip("link add name sender type veth peer name receiver")
    for name in ("sender", "receiver"):
        lab.gateway.run_ip(f"link set {name} up")

    def detect_changes(frame_lists):
        argument = json.dumps([[frame.hex() for frame in frames] for frames in frame_lists])
        return json.loads(lab.gateway.run(sys.executable, "-c", TRIGGER_SCRIPT, argument))

    return detect_changes


def test_only_a_changed_or_disputed_binding_starts_a_batch(detect_changes):
    cases = {
        "owner's ARP": ([build_claim(MONITOR)], False),
        "spoofed ARP": ([build_claim(LAPTOP)], True),
        "owner's solicitation": ([build_solicitation(MONITOR)], False),
        "spoofed solicitation": ([build_solicitation(LAPTOP)], True),
        "owner's advertisement": ([wire6.build_spoofed_advertisement(MONITOR, "fe80::a", GATEWAY, "fe80::1")], False),
        "spoofed advertisement": ([wire6.build_spoofed_advertisement(LAPTOP, "fe80::a", GATEWAY, "fe80::1")], True),
        "holder on a VLAN": ([build_claim(LAPTOP, vlan=7)], False),
        "other MAC on a VLAN": ([build_claim(MONITOR, vlan=7)], True),
        "probe": ([wire.build_request(LAPTOP, "0.0.0.0", "192.0.2.10")], False),
        "IP": ([wire.build_packet(LAPTOP, GATEWAY, "192.0.2.10", "192.0.2.1")], False),
        "flood of valid claims": ([build_claim(MONITOR)] * 70, True),
    }
    results = detect_changes([frames for frames, _ in cases.values()])
    assert dict(zip(cases, results, strict=True)) == {name: expected for name, (_, expected) in cases.items()}


def test_new_binding_starts_a_batch_only_when_it_is_disputed(detect_changes):
    frame_lists = [[build_claim(mac, vlan=8)] for mac in (LAPTOP, LAPTOP, MONITOR)]
    assert detect_changes(frame_lists) == [False, False, True]


def test_spoofed_claim_starts_a_batch_in_a_stream_of_valid_claims(detect_changes):
    assert detect_changes([[build_claim(MONITOR)]] * 60 + [[build_claim(LAPTOP)]]) == [False] * 60 + [True]
