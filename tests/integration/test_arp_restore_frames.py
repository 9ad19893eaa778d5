"""The frames of `arp_restore` raise no incident on another sensor, with or without the attack in its view."""

from ipaddress import ip_address

import pytest

from arpwarden_plugins.responders.neighbours.binding import build_endpoint
from arpwarden_plugins.responders.neighbours.frames import build_correction, build_reachability_probe
from arpwarden_plugins.responders.neighbours.interfaces import EgressInterface
from arpwarden_plugins.responders.neighbours.probe_socket import encode_frame
from tests.support import wire, wire6
from tests.support.wire import GATEWAY, LAPTOP, MONITOR, SPARE

IPS = {
    4: {GATEWAY: "192.0.2.1", MONITOR: "192.0.2.10", SPARE: "192.0.2.11", LAPTOP: "192.0.2.102"},
    6: {GATEWAY: "fe80::1", MONITOR: "fe80::10", SPARE: "fe80::11", LAPTOP: "fe80::102"},
}
ATTACK_START = 100
RESTORE_END = 400


def build_request(ips, source, target):
    if "." in ips[source]:
        return wire.build_request(source, ips[source], ips[target])
    message = wire6.build_solicitation(ips[target], wire6.build_source_option(source))
    group = wire.get_solicited_node(ips[target])
    return wire6.build_frame(source, wire.get_group_mac(group), ips[source], group, message)


def build_reply(ips, source, claimed_host, target):
    if "." in ips[source]:
        return wire.build_reply(source, ips[claimed_host], target, ips[target])
    return wire6.build_spoofed_advertisement(source, ips[claimed_host], target, ips[target])


def build_traffic(ips, owner, recipient_count):
    """The laptop poisons the monitor for `owner`'s address for 60 s, and the gateway corrects it for 300 s."""
    frames = []
    for second in range(0, RESTORE_END, 30):
        for offset, source, target in ((0.1, MONITOR, owner), (0.3, LAPTOP, GATEWAY)):
            frames.append((second + offset, build_request(ips, source, target)))
            frames.append((second + offset + 0.001, build_reply(ips, target, target, source)))
    frames += [(ATTACK_START + 2 * index, build_reply(ips, LAPTOP, owner, MONITOR)) for index in range(30)]

    sender = build_endpoint(GATEWAY, ip_address(ips[GATEWAY]))
    binding = build_endpoint(owner, ip_address(ips[owner]))
    interface = EgressInterface(1, "eth0", sender)
    recipients = [wire.pack_mac(MONITOR), *((2 << 40 | index).to_bytes(6) for index in range(1, recipient_count))]
    corrections = [encode_frame(interface, build_correction(sender, binding, mac, False)) for mac in recipients]
    rate = min(10 * recipient_count, 100)
    for second in range(ATTACK_START + 3, RESTORE_END):
        frames += [(second + index / rate, corrections[index % recipient_count]) for index in range(rate)]
        if owner != GATEWAY:
            frames.append((second + 0.505, encode_frame(interface, build_reachability_probe(sender, binding).frame)))
            frames.append((second + 0.506, build_reply(ips, owner, owner, GATEWAY)))
    return wire.merge_timelines(frames)


@pytest.mark.parametrize("recipient_count", [1, 100])
@pytest.mark.parametrize("owner", [GATEWAY, SPARE], ids=["own address", "device"])
@pytest.mark.parametrize("ip_version", [4, 6])
def test_only_the_attacker_is_a_suspect(replay, ip_version, owner, recipient_count):
    traffic = build_traffic(IPS[ip_version], owner, recipient_count)
    after_attack = [(time, frame) for time, frame in traffic if time > 200]
    for frames, expected_suspects in ((traffic, {LAPTOP}), (after_attack, set())):
        events = [line for line in replay(frames).lines if line.get("kind") not in (None, "new_device")]
        assert {event["suspect_mac"] for event in events} == expected_suspects
