"""Normal traffic that resembles an attack raises nothing above `low`."""

import pytest

from arpwarden import mac_text
from tests.support import attacks, wire, wire6
from tests.support import wire_protocols as protocols
from tests.support.attacks import (
    HIGH_PREFERENCE,
    HOSTS,
    HSRP_MAC,
    SPARE_IP,
    SWITCH,
    SWITCH_PORT,
    VRRP_MAC,
    build_advertisement,
    build_bpdu,
    build_dhcp_reply,
    build_dhcp_request,
    build_dns_query,
    build_dns_response,
    build_hsrp,
    build_vrrp,
    repeat,
)
from tests.support.wire import GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP, SPARE


def build_power_restoration(first_mac, count):
    """Each device obtains a lease and announces it."""
    for index in range(count):
        mac = mac_text(first_mac + index)
        ip = f"10.0.{index // 200}.{index % 200 + 10}"
        start = index / 40
        yield start, build_dhcp_request(mac)
        yield start + 0.01, build_dhcp_request(mac, None, attacks.REQUEST, {54: GATEWAY_IP, 50: ip})
        yield start + 1, wire.build_request(mac, ip, ip)


def build_mdns(mac, ip, payload):
    return protocols.build_udp_frame(mac, "01:00:5e:00:00:fb", ip, "224.0.0.251", 5353, 5353, payload, 255)


def build_mdns_lookups(get_address, is_announced):
    for index in range(10):
        name = f"host{index}.local"
        response = build_mdns(SPARE, SPARE_IP, protocols.build_mdns_response(name, get_address(index)))
        if is_announced:
            yield 10 * index, response
        yield 10 * index + 5, build_mdns(MONITOR, MONITOR_IP, protocols.build_dns_query(0, name))
        yield 10 * index + 5.1, response


THREAD_ROUTE = wire6.build_route_option("fd77::", 64)
TIMELINES = {
    "dhcp failover pair": [*attacks.SERVER, (1.1, build_dhcp_reply(SPARE, SPARE_IP))],
    "dhcp standby takes over": [*attacks.SERVER, (5000, build_dhcp_reply(SPARE, SPARE_IP, transaction_id=2))],
    "two dhcp relays": [
        (1, build_dhcp_reply(GATEWAY, GATEWAY_IP, attacks.VIRTUAL_IP, relay_ip=GATEWAY_IP)),
        (1.1, build_dhcp_reply(SPARE, SPARE_IP, attacks.VIRTUAL_IP, relay_ip=SPARE_IP)),
    ],
    "two directory servers list themselves as dns": [
        (1, build_dhcp_reply(LAPTOP, LAPTOP_IP, dns=LAPTOP_IP)),
        (1.1, build_dhcp_reply(SPARE, SPARE_IP, dns=SPARE_IP)),
    ],
    "two subnets on one segment": [
        *attacks.SERVER,
        (2, build_dhcp_reply(SPARE, "10.0.0.1", "10.0.0.1", transaction_id=2, your_ip="10.0.0.9")),
    ],
    "router serves dhcpv6": [
        *attacks.ROUTER,
        (40, attacks.build_dhcpv6_advertise(GATEWAY, "fe80::1", dns_server="fe80::1")),
    ],
    "ward regains power": list(build_power_restoration(0x0009FB_000000, 600)),
    "phones with private macs return": list(build_power_restoration(0x020000_000000, 300)),
    "router redirects": [*HOSTS, (1, attacks.build_redirect(GATEWAY, GATEWAY_IP, SPARE_IP))],
    "virtual router redirects from its physical mac": [
        *HOSTS,
        (0.5, wire.build_request(VRRP_MAC, attacks.VIRTUAL_IP, attacks.VIRTUAL_IP)),
        (1, attacks.build_redirect(GATEWAY, attacks.VIRTUAL_IP, SPARE_IP)),
    ],
    "redundant router": attacks.ROUTER + repeat(build_advertisement(SPARE, "fe80::2", flags=HIGH_PREFERENCE), 5),
    "router shuts down": [*attacks.ROUTER, (40, build_advertisement(GATEWAY, "fe80::1", lifetime=0))],
    "thread border router": attacks.ROUTER
    + repeat(build_advertisement(SPARE, "fe80::2", "fd11::", THREAD_ROUTE, lifetime=0), 900),
    "host answers for its own name": repeat(attacks.build_llmnr_response(SPARE, SPARE_IP, "station"), 1, 50),
    "mdns reflector": list(build_mdns_lookups(lambda index: f"10.0.0.{index + 1}", is_announced=False)),
    "mdns aliases": list(build_mdns_lookups(lambda _: SPARE_IP, is_announced=True)),
    "duplicated dns answer": [*attacks.LOOKUP, (1.021, attacks.LOOKUP[1][1])],
    "retransmitted dns query gets rotated answers": [
        (1, build_dns_query()),
        (2, build_dns_query()),
        (2.01, build_dns_response(GATEWAY, "198.51.100.7", 57)),
        (2.02, build_dns_response(SPARE, "198.51.100.8", 55)),
    ],
    "resolver answers with its own address": [*HOSTS, (1, build_dns_response(GATEWAY, GATEWAY_IP, 64, GATEWAY_IP))],
    "vrrp preemption": attacks.VRRP_MASTER + repeat(build_vrrp(VRRP_MAC, SPARE_IP, 200), 11),
    "vrrp failover after hours": attacks.VRRP_MASTER + repeat(build_vrrp(VRRP_MAC, SPARE_IP, 90), 9000),
    "vrrp without a virtual mac": repeat(build_vrrp(GATEWAY, GATEWAY_IP, 100), 1)
    + repeat(build_vrrp(SPARE, SPARE_IP, 150), 4),
    "hsrp coup by a router": [
        *attacks.HSRP_ACTIVE,
        (11, build_hsrp(SPARE, SPARE_IP, 110, state=2, opcode=1)),
        (11.1, build_hsrp(HSRP_MAC, SPARE_IP, 110)),
    ],
    "core switch becomes root": [
        *attacks.ROOT_BRIDGE,
        (20, build_bpdu(SWITCH_PORT, "00:00:5e:00:53:40", 0, cost=4, bridge=SWITCH)),
    ],
    "many hosts at the start of a capture": [
        (
            index / 1000,
            wire.build_packet(
                mac_text(0x0009FB_000000 + index), GATEWAY, f"10.1.{index // 250}.{index % 250 + 1}", GATEWAY_IP
            ),
        )
        for index in range(5000)
    ],
}


@pytest.mark.parametrize("timeline", TIMELINES.values(), ids=TIMELINES)
def test_benign_traffic_raises_no_alarm(replay, timeline):
    events = replay(wire.merge_timelines(timeline)).lines[:-1]
    assert [event for event in events if event["severity"] not in ("info", "low")] == []
