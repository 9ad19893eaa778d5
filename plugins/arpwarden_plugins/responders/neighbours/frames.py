"""Builds ARP and NDP frames, and the byte patterns that match their replies."""

import struct
from ipaddress import IPv6Address
from typing import NamedTuple

ETHER_TYPE_ARP = 0x0806
ETHER_TYPE_IPV4 = 0x0800
ETHER_TYPE_IPV6 = 0x86DD
ETHER_TYPE_VLAN = 0x8100
ARP_REQUEST = 1
ARP_REPLY = 2
ICMPV6 = 58
NDP_HOP_LIMIT = 255
NEIGHBOUR_SOLICITATION = 135
NEIGHBOUR_ADVERTISEMENT = 136
ROUTER_FLAG = 0x80
OVERRIDE_FLAG = 0x20
SOURCE_MAC_OPTION = bytes([1, 1])  # type, and length in units of 8 bytes
TARGET_MAC_OPTION = bytes([2, 1])

# Byte offsets in an untagged frame.
ETHERNET_DESTINATION = 0
ETHERNET_SOURCE = 6
ETHER_TYPE = 12
ARP_OPCODE = 20
ARP_SENDER_MAC = 22
ARP_SENDER_IP = 28
ARP_TARGET_IP = 38
IPV6_PAYLOAD_LENGTH = 18
IPV6_NEXT_HEADER = 20
IPV6_DESTINATION = 38
ICMPV6_TYPE = 54
NDP_FLAGS = 58
NDP_TARGET = 62
NDP_OPTIONS = 78

BROADCAST_MAC = b"\xff" * 6
UNSPECIFIED_IPV4 = bytes(4)
UNSPECIFIED_IPV6 = bytes(16)
ALL_NODES = IPv6Address("ff02::1").packed
SOLICITED_NODE_PREFIX = IPv6Address("ff02::1:ff00:0").packed[:13]
# VRRP and CARP, HSRP, GLBP, FortiGate clusters and Microsoft NLB may send replies from a member's physical MAC.
VIRTUAL_MAC_PREFIXES = (
    *("00005e0001", "00005e0002"),
    *("00000c07ac", "00000c9ff", "000573a00"),
    *("0007b40", "00090f09", "02bf"),
)

Pattern = dict[int, bytes]  # the expected bytes at each offset of a frame


class Endpoint(NamedTuple):
    """A MAC address and an IP address, both in network byte order."""

    mac: bytes
    ip: bytes

    @property
    def is_ipv4(self) -> bool:
        return len(self.ip) == len(UNSPECIFIED_IPV4)


class Frame(NamedTuple):
    """An Ethernet frame without its source MAC and VLAN tag, which the sending interface determines."""

    destination: bytes
    ether_type: int
    payload: bytes


class Probe(NamedTuple):
    """A request. A received frame is a reply if it matches one of `replies` and none of `ignored`."""

    frame: Frame
    replies: list[Pattern]
    ignored: tuple[Pattern, ...] = ()


def build_reachability_probe(sender: Endpoint, owner: Endpoint) -> Probe:
    """Build the unicast request of the kernel's unreachability detection. Only a reply from `owner` matches."""
    source = {} if is_virtual_mac(owner.mac) else {ETHERNET_SOURCE: owner.mac}
    if owner.is_ipv4:
        reply = source | _match_arp_reply(owner.ip) | {ARP_SENDER_MAC: owner.mac}
        return Probe(_build_arp_request(owner.mac, sender, owner.ip), [reply])
    frame = _build_solicitation(owner.mac, sender.ip, owner.ip, owner.ip + SOURCE_MAC_OPTION + sender.mac)
    advertisement = source | _match_advertisement(owner.ip)
    # The reply to a unicast solicitation may omit the link-layer option. If present, it must hold the owner's MAC.
    without_option = {IPV6_PAYLOAD_LENGTH: (24).to_bytes(2)}
    with_option = {NDP_OPTIONS: TARGET_MAC_OPTION + owner.mac}
    return Probe(frame, [advertisement | without_option, advertisement | with_option])


def build_duplicate_address_probe(sender: Endpoint, owner: Endpoint) -> Probe:
    """Build a probe (RFC 5227, RFC 4862) that matches replies from any host but `owner`.

    It has the unspecified source address, so it changes no cache, and spoofed replies to our address do not match.
    """
    from_owner = {ETHERNET_SOURCE: owner.mac}
    if owner.is_ipv4:
        frame = _build_arp_request(BROADCAST_MAC, Endpoint(sender.mac, UNSPECIFIED_IPV4), owner.ip)
        reply = _match_arp_reply(owner.ip) | {ARP_TARGET_IP: UNSPECIFIED_IPV4}
        return Probe(frame, [reply], (from_owner, {ARP_SENDER_MAC: owner.mac}))
    group = _get_solicited_node_group(owner.ip)
    frame = _build_solicitation(group.mac, UNSPECIFIED_IPV6, group.ip, owner.ip)
    reply = _match_advertisement(owner.ip) | {IPV6_DESTINATION: ALL_NODES}
    return Probe(frame, [reply], (from_owner, {NDP_OPTIONS: TARGET_MAC_OPTION + owner.mac}))


def build_resolution_probe(sender: Endpoint, ip: bytes) -> Probe:
    """Build the request for the MAC of `ip`. `get_resolved_mac` reads its replies."""
    if sender.is_ipv4:
        return Probe(_build_arp_request(BROADCAST_MAC, sender, ip), [_match_arp_reply(ip)])
    group = _get_solicited_node_group(ip)
    frame = _build_solicitation(group.mac, sender.ip, group.ip, ip + SOURCE_MAC_OPTION + sender.mac)
    return Probe(frame, [_match_advertisement(ip)])


def build_holder_probe(sender: Endpoint, holder: Endpoint) -> Probe:
    """Build a resolution request that only `holder` receives (RFC 6085), and match its reply.

    An IPv6 host answers the solicitation of `build_reachability_probe` without its MAC, which states no binding.
    """
    request = build_resolution_probe(sender, holder.ip).frame._replace(destination=holder.mac)
    return Probe(request, build_reachability_probe(sender, holder).replies)


def build_correction(sender: Endpoint, owner: Endpoint, recipient_mac: bytes, is_router: bool) -> Frame:
    """Build a unicast announcement of `owner`. It updates a cache entry, but neither creates nor confirms one.

    Linux ignores an ARP reply for 1 s after an entry has changed, but not a gratuitous request. An IPv6 host removes
    its routes through `owner` unless `is_router` is set.
    """
    if owner.is_ipv4:
        return _build_arp_request(recipient_mac, owner, owner.ip)
    flags = OVERRIDE_FLAG | ROUTER_FLAG if is_router else OVERRIDE_FLAG
    body = bytes([flags, 0, 0, 0]) + owner.ip + TARGET_MAC_OPTION + owner.mac
    return _build_ndp_frame(recipient_mac, sender.ip + ALL_NODES, NEIGHBOUR_ADVERTISEMENT, body)


def build_announcement_patterns(owner: Endpoint) -> tuple[int, list[Pattern], list[Pattern]]:
    """Return the EtherType, and the accepted and ignored patterns, of announcements of `owner.ip` by other hosts."""
    if owner.is_ipv4:
        announcement = {ETHERNET_DESTINATION: BROADCAST_MAC, ARP_SENDER_IP: owner.ip, ARP_TARGET_IP: owner.ip}
        return ETHER_TYPE_ARP, [announcement], [{ARP_SENDER_MAC: owner.mac}]
    announcement = _match_advertisement(owner.ip) | {ETHERNET_DESTINATION: b"\x33\x33", IPV6_DESTINATION: ALL_NODES}
    return ETHER_TYPE_IPV6, [announcement], [{NDP_OPTIONS: TARGET_MAC_OPTION + owner.mac}]


def get_resolved_mac(reply: bytes) -> bytes:
    offset = ARP_SENDER_MAC if _get_ether_type(reply) == ETHER_TYPE_ARP else ETHERNET_SOURCE
    return reply[offset : offset + 6]


def has_router_flag(reply: bytes) -> bool:
    return _get_ether_type(reply) == ETHER_TYPE_IPV6 and bool(reply[NDP_FLAGS] & ROUTER_FLAG)


def is_virtual_mac(mac: bytes) -> bool:
    return mac.hex().startswith(VIRTUAL_MAC_PREFIXES)


def _get_ether_type(frame: bytes) -> int:
    return int.from_bytes(frame[ETHER_TYPE : ETHER_TYPE + 2])


def _get_solicited_node_group(ip: bytes) -> Endpoint:
    group_ip = SOLICITED_NODE_PREFIX + ip[13:]
    return Endpoint(b"\x33\x33" + group_ip[12:], group_ip)


def _build_arp_request(destination: bytes, sender: Endpoint, target_ip: bytes) -> Frame:
    payload = struct.pack("!HHBBH6s4s6x4s", 1, ETHER_TYPE_IPV4, 6, 4, ARP_REQUEST, *sender, target_ip)
    return Frame(destination, ETHER_TYPE_ARP, payload)


def _build_solicitation(destination: bytes, source_ip: bytes, destination_ip: bytes, content: bytes) -> Frame:
    return _build_ndp_frame(destination, source_ip + destination_ip, NEIGHBOUR_SOLICITATION, bytes(4) + content)


def _build_ndp_frame(destination: bytes, addresses: bytes, icmp_type: int, body: bytes) -> Frame:
    """`addresses` is the source IP followed by the destination IP. `body` follows the ICMPv6 checksum."""
    length = 4 + len(body)
    # 2**16 is 1 modulo 0xFFFF, so the remainder is the ones' complement sum of the 16-bit words.
    checksum = -(int.from_bytes(addresses + body) + length + ICMPV6 + (icmp_type << 8)) % 0xFFFF
    headers = struct.pack("!B3xHBB32sBxH", 6 << 4, length, ICMPV6, NDP_HOP_LIMIT, addresses, icmp_type, checksum)
    return Frame(destination, ETHER_TYPE_IPV6, headers + body)


def _match_arp_reply(sender_ip: bytes) -> Pattern:
    return {ARP_OPCODE: ARP_REPLY.to_bytes(2), ARP_SENDER_IP: sender_ip}


def _match_advertisement(target_ip: bytes) -> Pattern:
    return {
        IPV6_NEXT_HEADER: bytes([ICMPV6, NDP_HOP_LIMIT]),
        ICMPV6_TYPE: bytes([NEIGHBOUR_ADVERTISEMENT, 0]),
        NDP_TARGET: target_ip,
    }
