"""Builds IPv6 neighbour discovery byte by byte. Shares no code with the product."""

import struct
from itertools import pairwise

from tests.support.wire import build_ethernet, pack_ip, pack_mac

ALL_NODES_MAC = "33:33:00:00:00:01"
ALL_NODES_IP = "ff02::1"
HOP_BY_HOP = 0
ROUTING = 43
FRAGMENT = 44
DESTINATION = 60
ROUTER = 0x80  # flags of a neighbour advertisement
SOLICITED = 0x40
OVERRIDE = 0x20


def build_source_option(address):
    return b"\1\1" + pack_mac(address)


def build_target_option(address):
    return b"\2\1" + pack_mac(address)


def build_unknown_option(words=1):
    return bytes([253, words]) + bytes(8 * words - 2)


def build_router_solicitation(options=b""):
    return b"\x85" + bytes(7) + options


def build_router_advertisement(options=b"", lifetime=1800, flags=0):
    return struct.pack("!B4xBH8x", 134, flags, lifetime) + options


def build_prefix_option(prefix, length=64, lifetime=86_400, flags=0xC0):
    return struct.pack("!BBBBII4x", 3, 4, length, flags, lifetime, lifetime // 2) + pack_ip(prefix)


def build_route_option(prefix, length, lifetime=1800, flags=0):
    address = pack_ip(prefix)[: (length + 63) // 64 * 8]
    return struct.pack("!BBBBI", 24, 1 + len(address) // 8, length, flags, lifetime) + address


def build_dns_server_option(*addresses, lifetime=600):
    return struct.pack("!BB2xI", 25, 1 + 2 * len(addresses), lifetime) + b"".join(map(pack_ip, addresses))


def build_redirected_header_option(src_ip, dst_ip, payload=bytes(8)):
    """The length of `payload` must be a multiple of 8."""
    packet = struct.pack("!B3xHBB", 0x60, len(payload), 59, 64) + pack_ip(src_ip) + pack_ip(dst_ip) + payload
    return struct.pack("!BB6x", 4, 1 + len(packet) // 8) + packet


def build_solicitation(target, options=b""):
    return b"\x87" + bytes(7) + pack_ip(target) + options


def build_advertisement(target, options=b"", flags=OVERRIDE):
    return struct.pack("!B3xB3x", 136, flags) + pack_ip(target) + options


def build_redirect(target, destination, options=b""):
    return b"\x89" + bytes(7) + pack_ip(target) + pack_ip(destination) + options


def chain_extensions(extensions, protocol, body):
    """Prepend an empty header of each type in `extensions` to `body`. Return the first header's type and the result."""
    for extension_type in reversed(extensions):
        padding_option = b"\1\4" if extension_type in (HOP_BY_HOP, DESTINATION) else bytes(2)
        body = bytes([protocol, 0]) + padding_option + bytes(4) + body
        protocol = extension_type
    return protocol, body


def build_frame(src, dst, src_ip, dst_ip, message, extensions=(), hop_limit=255, length=None):
    addresses = pack_ip(src_ip) + pack_ip(dst_ip)
    total = sum(word for (word,) in struct.iter_unpack("!H", addresses + message)) + len(message) + 58
    while total >> 16:
        total = (total >> 16) + (total & 0xFFFF)
    next_header, body = chain_extensions(extensions, 58, message[:2] + struct.pack("!H", total ^ 0xFFFF) + message[4:])
    header = struct.pack("!B3xHBB", 0x60, len(body) if length is None else length, next_header, hop_limit)
    return build_ethernet(src, dst, 0x86DD, header + addresses + body)


def build_spoofed_advertisement(attacker, address, victim, victim_ip, flags=OVERRIDE):
    return build_frame(
        attacker, victim, address, victim_ip, build_advertisement(address, build_target_option(attacker), flags)
    )


def split_into_fragments(frame, *offsets, identification=7):
    """Return the untagged IPv6 `frame` as fragments, split at the payload `offsets`, which are multiples of 8."""
    payload = frame[54:]
    fragments = []
    for start, end in pairwise([0, *offsets, len(payload)]):
        more_fragments = int(end < len(payload))
        body = struct.pack("!BxHI", frame[20], start | more_fragments, identification) + payload[start:end]
        fragments.append(frame[:18] + struct.pack("!HB", len(body), FRAGMENT) + frame[21:54] + body)
    return fragments
