"""Neighbour discovery that must, and must not, give an incident in a replay."""

import pytest

from tests.support import wire, wire6
from tests.support.encapsulations import wrap_in_erspan_ii
from tests.support.wire import GATEWAY, LAPTOP, MONITOR, SPARE

MONITOR_IP = "fe80::a"
ROUTER_IP = "fe80::1"
VIRTUAL_MAC = "00:00:5e:00:02:01"


def build_solicitation(dst=None):
    """Return the monitor's solicitation for the router: unicast to the MAC `dst`, or else multicast."""
    dst_ip = ROUTER_IP if dst else wire.get_solicited_node(ROUTER_IP)
    message = wire6.build_solicitation(ROUTER_IP, wire6.build_source_option(MONITOR))
    return wire6.build_frame(MONITOR, dst or wire.get_group_mac(dst_ip), MONITOR_IP, dst_ip, message)


def build_advertisement(src, option_mac=None, flags=wire6.OVERRIDE, **frame_options):
    option = wire6.build_target_option(option_mac) if option_mac else b""
    message = wire6.build_advertisement(ROUTER_IP, option, wire6.SOLICITED | flags)
    return wire6.build_frame(src, MONITOR, ROUTER_IP, MONITOR_IP, message, **frame_options)


def build_timeline(frames):
    """Repeat `frames`, 10 ms apart, every 30 s."""
    return [(30 * repeat + index / 100, frame) for repeat in range(10) for index, frame in enumerate(frames)]


BENIGN_EXCHANGES = {
    "virtual router confirms from its physical MAC": [
        build_solicitation(),
        build_advertisement(GATEWAY, VIRTUAL_MAC),
        build_solicitation(VIRTUAL_MAC),
        build_advertisement(GATEWAY),
    ],
    "anycast": [
        build_solicitation(),
        *(build_advertisement(mac, mac, flags=0) for mac in (GATEWAY, SPARE)),
        build_solicitation(GATEWAY),
        build_advertisement(GATEWAY, flags=0),
        build_solicitation(SPARE),
        build_advertisement(SPARE, flags=0),
    ],
    "VLAN only in the ERSPAN header": [
        wrap_in_erspan_ii(frame, vlan)
        for vlan, mac in ((10, GATEWAY), (20, SPARE))
        for frame in (build_solicitation(), build_advertisement(mac, mac))
    ],
}


@pytest.mark.parametrize("name", BENIGN_EXCHANGES)
def test_benign_exchange_gives_no_incident(replay, name):
    events = replay(build_timeline(BENIGN_EXCHANGES[name])).lines[:-1]
    assert {event["kind"] for event in events} == {"new_device"}


def test_fragmented_advertisement_identifies_its_sender(replay):
    spoofed = build_advertisement(LAPTOP, LAPTOP, extensions=[wire6.DESTINATION] * 175)
    frames = [build_solicitation(), build_advertisement(GATEWAY, GATEWAY), *wire6.split_into_fragments(spoofed, 1232)]
    result = replay(build_timeline(frames), config=f"inventory: [{{ip: '{ROUTER_IP}', mac: '{GATEWAY}'}}]")
    alarms = [event for event in result.lines if event.get("severity") in ("medium", "high", "critical")]
    assert {event["suspect_mac"] for event in alarms} == {LAPTOP}
    assert result.summary["malformed"]["fragmented neighbour discovery"] == 10
