"""Spoofed neighbour discovery in every form that a host could accept. Each claims a different address for `LAPTOP`."""

from ipaddress import IPv6Address

from arpwarden import mac_text, whole_ip
from tests.support import wire, wire6
from tests.support.decoding import decode_frames
from tests.support.wire import GATEWAY, LAPTOP, MONITOR, SPARE
from tests.support.wire6 import DESTINATION, FRAGMENT, HOP_BY_HOP, ROUTING, build_source_option, build_target_option

VICTIM_IP = "fe80::1"
ROUTER_IP = "fe80::ff"
REMOTE_IP = "2001:db8:ffff::1"
TARGET_OPTION = build_target_option(LAPTOP)
SOURCE_OPTION = build_source_option(LAPTOP)


def list_claims(frames):
    """Return the sender MAC, sender address and target address of each row of `Packets.arp`."""
    arp = decode_frames(frames)[1].arp
    columns = arp.sender_mac, arp.sender_prefix, arp.sender_ip, arp.target_prefix, arp.target_ip
    return [
        (mac_text(mac), str(IPv6Address(whole_ip(*halves[:2]))), str(IPv6Address(whole_ip(*halves[2:]))))
        for mac, *halves in zip(*(column.tolist() for column in columns), strict=True)
    ]


def build_victim_frame(src_ip, message, src=SPARE, **frame_options):
    """By default the Ethernet source is not `LAPTOP`, so only the link-layer option identifies the attacker."""
    return wire6.build_frame(src, GATEWAY, src_ip, VICTIM_IP, message, **frame_options)


def build_advertisement(ip, options=TARGET_OPTION, **frame_options):
    return build_victim_frame(ROUTER_IP, wire6.build_advertisement(ip, options), **frame_options)


ACCEPTED_BY_LINUX = {
    "advertisement": build_advertisement,
    "to all nodes": lambda ip: wire6.build_frame(
        SPARE, wire6.ALL_NODES_MAC, ROUTER_IP, wire6.ALL_NODES_IP, wire6.build_advertisement(ip, TARGET_OPTION)
    ),
    "unspecified source": lambda ip: build_victim_frame("::", wire6.build_advertisement(ip, TARGET_OPTION)),
    "solicitation": lambda ip: build_victim_frame(ip, wire6.build_solicitation(VICTIM_IP, SOURCE_OPTION)),
    "router advertisement": lambda ip: build_victim_frame(ip, wire6.build_router_advertisement(SOURCE_OPTION, 0)),
    "two MACs": lambda ip: build_advertisement(ip, TARGET_OPTION + build_target_option(MONITOR)),
    "source option first": lambda ip: build_advertisement(ip, build_source_option(MONITOR) + TARGET_OPTION),
    "1,000 options": lambda ip: build_advertisement(ip, wire6.build_unknown_option() * 1000 + TARGET_OPTION),
    "long option": lambda ip: build_advertisement(ip, wire6.build_unknown_option(255) + TARGET_OPTION),
    "4 extensions": lambda ip: build_advertisement(ip, extensions=[HOP_BY_HOP, DESTINATION, ROUTING, DESTINATION]),
    "9 extensions": lambda ip: build_advertisement(ip, extensions=[DESTINATION] * 9),
    "trailer": lambda ip: build_advertisement(ip) + bytes(9),
    "priority tag": lambda ip: wire.add_vlan_tags(build_advertisement(ip), 0),
    "redirect to Ethernet source": lambda ip: build_victim_frame(
        ROUTER_IP, wire6.build_redirect(ip, REMOTE_IP, TARGET_OPTION), src=LAPTOP
    ),
}
ACCEPTED_BY_SOME_HOSTS = {  # depends on the kernel's version and settings
    "router solicitation": lambda ip: build_victim_frame(ip, wire6.build_router_solicitation(SOURCE_OPTION)),
    "atomic fragment": lambda ip: build_advertisement(ip, extensions=[FRAGMENT]),
    "two fragment headers": lambda ip: build_advertisement(ip, extensions=[FRAGMENT, FRAGMENT]),
    "100 extensions": lambda ip: build_advertisement(ip, extensions=[DESTINATION] * 100),
    "8 priority tags": lambda ip: wire.add_vlan_tags(build_advertisement(ip), *[0] * 8),
    "zero length": lambda ip: build_advertisement(ip, extensions=[HOP_BY_HOP], length=0),
    "redirect to IP source": lambda ip: build_victim_frame(ip, wire6.build_redirect(ip, REMOTE_IP, TARGET_OPTION)),
}
IGNORED_BY_HOSTS = {
    "routed": lambda ip: build_advertisement(ip, hop_limit=254),
    "code 1": lambda ip: build_victim_frame(ROUTER_IP, b"\x88\1" + wire6.build_advertisement(ip, TARGET_OPTION)[2:]),
    "no option": lambda ip: build_advertisement(ip, b"", src=LAPTOP),
    "Override clear": lambda ip: build_victim_frame(ROUTER_IP, wire6.build_advertisement(ip, TARGET_OPTION, flags=0)),
    "option in trailer": lambda ip: build_advertisement(ip, b"") + TARGET_OPTION,
    "after option of length 0": lambda ip: build_advertisement(ip, b"\xfd" + bytes(7) + TARGET_OPTION),
}
_BUILDERS = ACCEPTED_BY_LINUX | ACCEPTED_BY_SOME_HOSTS | IGNORED_BY_HOSTS
VARIANT_NAMES = {f"fe80::a:{number}": name for number, name in enumerate(_BUILDERS, 1)}  # by claimed address
VARIANT_FRAMES = {name: _BUILDERS[name](ip) for ip, name in VARIANT_NAMES.items()}


def find_decoded_variants(frames):
    return {VARIANT_NAMES[ip] for mac, ip, _ in list_claims(frames) if mac == LAPTOP and ip in VARIANT_NAMES}
