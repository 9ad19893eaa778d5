"""Timelines of the attacks that inspectors detect, and of their benign counterparts."""

from random import Random
from typing import NamedTuple

from arpwarden import mac_text
from tests.support import wire, wire6
from tests.support import wire_protocols as protocols
from tests.support.wire import BROADCAST_MAC, GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP, SPARE

SPARE_IP = "192.168.7.11"
VIRTUAL_IP = "192.168.7.254"
VRRP_MAC = "00:00:5e:00:01:07"
HSRP_MAC = "00:00:0c:07:ac:07"
SWITCH = "00:00:5e:00:53:20"
SWITCH_PORT = "00:00:5e:00:53:27"
DISCOVER, OFFER, REQUEST, ACK = 1, 2, 3, 5
HIGH_PREFERENCE = 0x08
SECRET_NAME = "jane-doe-pump"


def repeat(frame, start, count=3, interval=1):
    return [(start + index * interval, frame) for index in range(count)]


def build_announcements():
    """Each host claims its address once."""
    hosts = (GATEWAY, GATEWAY_IP), (MONITOR, MONITOR_IP), (LAPTOP, LAPTOP_IP), (SPARE, SPARE_IP)
    return [(0, wire.build_request(mac, ip, ip)) for mac, ip in hosts]


def build_dhcp_reply(mac, ip, router=GATEWAY_IP, dns=GATEWAY_IP, transaction_id=1, extra=None, **bootp_fields):
    options = {54: ip, 1: "255.255.255.0", 3: router, 6: dns, 51: 86_400} | (extra or {})
    bootp_fields = {"your_ip": "192.168.7.120", "transaction_id": transaction_id} | bootp_fields
    payload = protocols.build_dhcp_message(OFFER, MONITOR, options, **bootp_fields)
    return protocols.build_udp_frame(mac, BROADCAST_MAC, ip, "255.255.255.255", 67, 68, payload)


def build_dhcp_request(src, client=None, message_type=DISCOVER, options=None, **bootp_fields):
    payload = protocols.build_dhcp_message(message_type, client or src, options, **bootp_fields)
    return protocols.build_udp_frame(src, BROADCAST_MAC, "0.0.0.0", "255.255.255.255", 68, 67, payload)


def build_dhcpv6_advertise(mac, ip, **options):
    payload = protocols.build_dhcpv6_message(2, 7, MONITOR, mac, **options)
    return protocols.build_udp_frame(mac, MONITOR, ip, "fe80::a", 547, 546, payload)


def build_redirect(mac, src_ip, gateway_ip, destination_ip="203.0.113.5"):
    body = protocols.build_icmp_redirect(gateway_ip, MONITOR_IP, destination_ip)
    return protocols.build_ip_frame(mac, MONITOR, src_ip, MONITOR_IP, 1, body)


def build_advertisement(mac, ip, prefix="2001:db8::", extra=b"", **fields):
    options = (wire6.build_prefix_option(prefix) if prefix else b"") + extra
    message = wire6.build_router_advertisement(options, **fields)
    return wire6.build_frame(mac, wire6.ALL_NODES_MAC, ip, wire6.ALL_NODES_IP, message)


def build_llmnr_response(mac, ip, name):
    payload = protocols.build_dns_response(1, name, ip)
    return protocols.build_udp_frame(mac, MONITOR, ip, MONITOR_IP, 5355, 50_000, payload)


def build_dns_query(server_ip="203.0.113.53", via=GATEWAY):
    payload = protocols.build_dns_query(9, f"{SECRET_NAME}.example.org")
    return protocols.build_udp_frame(MONITOR, via, MONITOR_IP, server_ip, 50_000, 53, payload)


def build_dns_response(mac, answer, ttl, server_ip="203.0.113.53"):
    payload = protocols.build_dns_response(9, f"{SECRET_NAME}.example.org", answer)
    return protocols.build_udp_frame(mac, MONITOR, server_ip, MONITOR_IP, 53, 50_000, payload, ttl)


def build_vrrp(mac, ip, priority):
    body = protocols.build_vrrp_message(7, priority, VIRTUAL_IP)
    return protocols.build_ip_frame(mac, "01:00:5e:00:00:12", ip, "224.0.0.18", 112, body, 255)


def build_hsrp(mac, ip, priority, **fields):
    payload = protocols.build_hsrp1_message(7, priority, VIRTUAL_IP, **fields)
    return protocols.build_udp_frame(mac, "01:00:5e:00:00:02", ip, "224.0.0.2", 1985, 1985, payload, 1)


def build_bpdu(src, root, priority=32_768, **fields):
    return protocols.build_stp_frame(src, protocols.build_bpdu(root, priority, **fields))


def generate_random_macs(count, seed=0):
    random = Random(seed)
    return [mac_text(random.getrandbits(48)) for _ in range(count)]


class Attack(NamedTuple):
    kind: str
    suspect_mac: str | None
    background: list  # benign on its own
    frames: list

    @property
    def timeline(self):
        return wire.merge_timelines(self.background, self.frames)


HOSTS = build_announcements()
SERVER = [(1, build_dhcp_reply(GATEWAY, GATEWAY_IP))]
ROUTER = repeat(build_advertisement(GATEWAY, "fe80::1"), 1, interval=10)
VRRP_MASTER = repeat(build_vrrp(VRRP_MAC, GATEWAY_IP, 100), 1, 10)
HSRP_ACTIVE = repeat(build_hsrp(HSRP_MAC, GATEWAY_IP, 100), 1, 10)
ROOT_BRIDGE = repeat(build_bpdu(SWITCH_PORT, SWITCH), 1, 10)
LOOKUP = [(1, build_dns_query()), (1.02, build_dns_response(GATEWAY, "198.51.100.7", 57))]

ATTACKS = {
    "dhcp server names itself router": Attack(
        "rogue_dhcp", LAPTOP, SERVER, [(0.99, build_dhcp_reply(LAPTOP, LAPTOP_IP, LAPTOP_IP))]
    ),
    "dhcp server appears later": Attack(
        "rogue_dhcp", LAPTOP, SERVER, [(900, build_dhcp_reply(LAPTOP, LAPTOP_IP, dns=LAPTOP_IP, transaction_id=2))]
    ),
    "dhcp server adds a proxy": Attack(
        "rogue_dhcp", LAPTOP, SERVER, [(1.1, build_dhcp_reply(LAPTOP, LAPTOP_IP, extra={252: b"http://a/wpad.dat"}))]
    ),
    "dhcp client accepts an unseen offer": Attack(
        "rogue_dhcp",
        LAPTOP,
        HOSTS + SERVER,
        [(2, build_dhcp_request(MONITOR, None, REQUEST, {54: LAPTOP_IP, 50: "10.9.9.9"}, transaction_id=1))],
    ),
    "dhcpv6 server leases link-local addresses": Attack(
        "rogue_dhcp", LAPTOP, ROUTER, [(2, build_dhcpv6_advertise(LAPTOP, "fe80::66", address="fe80::7:10"))]
    ),
    "dhcpv6 server names itself resolver": Attack(
        "rogue_dhcp", LAPTOP, ROUTER, [(2, build_dhcpv6_advertise(LAPTOP, "fe80::66", dns_server="fe80::66"))]
    ),
    "starvation from random macs": Attack(
        "dhcp_starvation",
        None,
        HOSTS,
        [(1 + index, build_dhcp_request(mac)) for index, mac in enumerate(generate_random_macs(30))],
    ),
    "starvation from one source": Attack(
        "dhcp_starvation",
        LAPTOP,
        HOSTS,
        [(1 + index / 10, build_dhcp_request(LAPTOP, mac_text(0x001636_000000 + index))) for index in range(40)],
    ),
    "starvation from private macs": Attack(
        "dhcp_starvation",
        None,
        HOSTS,
        [(1 + index / 15, build_dhcp_request(mac_text(0xDEAD00_000000 + index))) for index in range(140)],
    ),
    "redirect in the router's name": Attack(
        "icmp_redirect", LAPTOP, HOSTS, [(1, build_redirect(LAPTOP, GATEWAY_IP, LAPTOP_IP))]
    ),
    "redirect before any arp": Attack(
        "icmp_redirect",
        LAPTOP,
        [(2, wire.build_reply(LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP))],
        [(1, build_redirect(LAPTOP, GATEWAY_IP, LAPTOP_IP))],
    ),
    "router with high preference and another prefix": Attack(
        "rogue_ra", LAPTOP, ROUTER, repeat(build_advertisement(LAPTOP, "fe80::66", "fd66::", flags=HIGH_PREFERENCE), 5)
    ),
    "rogue router seen first": Attack(
        "rogue_ra", LAPTOP, ROUTER, repeat(build_advertisement(LAPTOP, "fe80::66", "fd66::", flags=HIGH_PREFERENCE), 0)
    ),
    "forged withdrawal": Attack(
        "rogue_ra", LAPTOP, ROUTER, repeat(build_advertisement(LAPTOP, "fe80::1", None, lifetime=0), 5)
    ),
    "llmnr answers for many names": Attack(
        "name_poisoning",
        LAPTOP,
        [(1, build_llmnr_response(SPARE, SPARE_IP, "station"))],
        [(2 + index, build_llmnr_response(LAPTOP, LAPTOP_IP, f"{SECRET_NAME}{index}")) for index in range(3)],
    ),
    "llmnr answer for wpad": Attack(
        "name_poisoning", LAPTOP, HOSTS, [(2, build_llmnr_response(LAPTOP, LAPTOP_IP, "WPAD"))]
    ),
    "dns race won": Attack("dns_spoof", LAPTOP, LOOKUP, [(1.01, build_dns_response(LAPTOP, "198.51.100.66", 64))]),
    "dns race lost": Attack("dns_spoof", LAPTOP, LOOKUP, [(1.03, build_dns_response(LAPTOP, "198.51.100.66", 64))]),
    "dns forgery through the router": Attack(
        "dns_spoof", None, LOOKUP, [(1.01, build_dns_response(GATEWAY, "198.51.100.66", 61))]
    ),
    "dns answer from the wrong mac": Attack(
        "dns_spoof", LAPTOP, HOSTS, [(1, build_dns_response(LAPTOP, LAPTOP_IP, 64, GATEWAY_IP))]
    ),
    "vrrp from a physical mac": Attack(
        "fhrp_hijack", LAPTOP, VRRP_MASTER, repeat(build_vrrp(LAPTOP, LAPTOP_IP, 200), 5)
    ),
    "vrrp with priority 255": Attack(
        "fhrp_hijack", LAPTOP, HOSTS + VRRP_MASTER, repeat(build_vrrp(VRRP_MAC, LAPTOP_IP, 255), 5)
    ),
    "vrrp from a dhcp client": Attack(
        "fhrp_hijack",
        LAPTOP,
        [(0, build_dhcp_request(LAPTOP, None, REQUEST, {50: LAPTOP_IP})), (1, build_vrrp(GATEWAY, GATEWAY_IP, 100))],
        repeat(build_vrrp(LAPTOP, LAPTOP_IP, 200), 5),
    ),
    "forged vrrp resignation": Attack("fhrp_hijack", LAPTOP, VRRP_MASTER, [(5.5, build_vrrp(LAPTOP, GATEWAY_IP, 0))]),
    "hsrp coup": Attack("fhrp_hijack", LAPTOP, HSRP_ACTIVE, [(5, build_hsrp(LAPTOP, LAPTOP_IP, 255, opcode=1))]),
    "host claims root with priority 0": Attack(
        "stp_takeover", LAPTOP, ROOT_BRIDGE, repeat(build_bpdu(LAPTOP, LAPTOP, 0), 5)
    ),
    "root claim passed on by a switch": Attack(
        "stp_takeover", LAPTOP, HOSTS + ROOT_BRIDGE, [(20, build_bpdu(SWITCH_PORT, LAPTOP, 0, cost=4, bridge=SWITCH))]
    ),
    "stolen port is restored to relay a packet": Attack(
        "port_stealing",
        LAPTOP,
        HOSTS,
        wire.merge_timelines(
            repeat(wire.build_request(MONITOR, "0.0.0.0", "0.0.0.0", dst=LAPTOP), 1, 40, 0.1),
            [(4.05, wire.build_request(LAPTOP, LAPTOP_IP, MONITOR_IP))],
        ),
    ),
    "stolen mac sends to itself": Attack(
        "port_stealing", None, HOSTS, repeat(wire.build_reply(MONITOR, MONITOR_IP, MONITOR, MONITOR_IP), 1, 40, 0.1)
    ),
    "random source macs": Attack(
        "mac_flood",
        None,
        HOSTS,
        [
            (1 + index / 1000, wire.build_packet(mac, GATEWAY, "203.0.113.1", "203.0.113.2"))
            for index, mac in enumerate(generate_random_macs(1100))
        ],
    ),
}
