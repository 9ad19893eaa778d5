"""Builds frames and capture files byte by byte. Shares no code with the product."""

import struct
from functools import cache
from ipaddress import ip_address

BROADCAST_MAC = "ff:ff:ff:ff:ff:ff"
ZERO_MAC = "00:00:00:00:00:00"
GATEWAY = "00:00:5e:00:53:01"
GATEWAY_IP = "192.168.7.1"
MONITOR = "00:00:5e:00:53:0a"
MONITOR_IP = "192.168.7.10"
LAPTOP = "00:00:5e:00:53:66"
LAPTOP_IP = "192.168.7.66"
SPARE = "00:00:5e:00:53:0b"
START = 1_700_000_000  # Unix time of a timeline's second 0
COOKIE = 0x63825363


def pack_mac(text):
    return bytes.fromhex(text.replace(":", ""))


@cache
def pack_ip(text):
    return ip_address(text).packed


def build_ethernet(src, dst, ethertype, body):
    return pack_mac(dst) + pack_mac(src) + struct.pack("!H", ethertype) + body


def add_vlan_tags(frame, *vlans, kind=0x8100):
    """Insert a tag with the EtherType `kind` for each of `vlans`, outermost first."""
    return frame[:12] + b"".join(struct.pack("!HH", kind, vlan) for vlan in vlans) + frame[12:]


def wrap_in_snap(frame):
    """Convert an Ethernet II `frame` to 802.3 with LLC and SNAP headers."""
    return frame[:12] + struct.pack("!H", len(frame) - 6) + b"\xaa\xaa\x03" + bytes(3) + frame[12:]


def build_arp_body(operation, sender, sender_ip, target_ip, hardware=1, target=ZERO_MAC):
    header = struct.pack("!HHBBH", hardware, 0x800, 6, 4, operation)
    return header + pack_mac(sender) + pack_ip(sender_ip) + pack_mac(target) + pack_ip(target_ip)


def build_request(sender, sender_ip, target_ip, dst=BROADCAST_MAC):
    return build_ethernet(sender, dst, 0x806, build_arp_body(1, sender, sender_ip, target_ip))


def build_reply(sender, sender_ip, dst, target_ip, src=None):
    """`src` is the Ethernet source, by default `sender`."""
    return build_ethernet(src or sender, dst, 0x806, build_arp_body(2, sender, sender_ip, target_ip))


def build_ipv4(src_ip, dst_ip, protocol=1, body=bytes(8), ttl=64):
    return struct.pack("!BxH4xBB2x", 0x45, 20 + len(body), ttl, protocol) + pack_ip(src_ip) + pack_ip(dst_ip) + body


def build_packet(src, dst, src_ip, dst_ip, **ipv4_fields):
    return build_ethernet(src, dst, 0x800, build_ipv4(src_ip, dst_ip, **ipv4_fields))


def build_packet6(src, dst, src_ip, dst_ip, protocol=58, body=b"\x80" + bytes(7), ttl=64):
    header = struct.pack("!B3xHBB", 0x60, len(body), protocol, ttl) + pack_ip(src_ip) + pack_ip(dst_ip)
    return build_ethernet(src, dst, 0x86DD, header + body)


def build_icmp6(src, dst, src_ip, dst_ip, icmp_type, body, extension=None):
    """`extension` is the type of an empty extension header to insert before the message."""
    checksummed = pack_ip(src_ip) + pack_ip(dst_ip) + struct.pack("!IIB3x", 4 + len(body), 58, icmp_type) + body
    message = struct.pack("!BxH", icmp_type, -int.from_bytes(checksummed) % 0xFFFF) + body
    if extension is None:
        return build_packet6(src, dst, src_ip, dst_ip, 58, message, ttl=255)
    return build_packet6(src, dst, src_ip, dst_ip, extension, b"\x3a" + bytes(7) + message, ttl=255)


def build_link_option(option_type, mac):
    return bytes([option_type, 1]) + pack_mac(mac) if mac else b""


def get_group_mac(multicast_ip):
    packed = pack_ip(multicast_ip)
    if len(packed) == 16:
        return (b"\x33\x33" + packed[-4:]).hex(":")
    return (bytes([1, 0, 0x5E, packed[1] & 127]) + packed[2:]).hex(":")


def get_solicited_node(address):
    return str(ip_address(pack_ip("ff02::1:ff00:0")[:13] + pack_ip(address)[13:]))


def build_udp(port, body, source=50000):
    """`port` is the destination port and `source` the source port."""
    return struct.pack("!HHH2x", source, port, 8 + len(body)) + body


def build_bootp(op, client, transaction_id=0, client_ip="0.0.0.0", your_ip="0.0.0.0", relay_ip="0.0.0.0"):
    """Return the fixed part of a DHCP message, with its magic cookie."""
    addresses = map(pack_ip, (client_ip, your_ip, relay_ip))
    return struct.pack("!BBBxI4x4s4s4x4s6s202xI", op, 1, 6, transaction_id, *addresses, pack_mac(client), COOKIE)


def build_dhcp(message_type, client, address):
    """Return a DISCOVER (1), OFFER (2), REQUEST (3), ACK (5) or RELEASE (7), with its UDP header."""
    transaction_id = int.from_bytes(pack_mac(client)[2:])
    options = bytes([53, 1, message_type])
    if message_type in (2, 5):
        return build_udp(68, build_bootp(2, client, transaction_id, your_ip=address) + options + b"\xff", source=67)
    if message_type == 3:
        options += b"\x32\x04" + pack_ip(address)
    client_ip = address if message_type == 7 else "0.0.0.0"
    return build_udp(67, build_bootp(1, client, transaction_id, client_ip) + options + b"\xff", source=68)


def build_dhcp_ack(client, address, options=b""):
    """Return the gateway's ACK as a frame, with `options` before the message type."""
    message = build_bootp(2, client, your_ip=address) + options + b"\x35\x01\x05\xff"
    return build_packet(GATEWAY, client, GATEWAY_IP, address, protocol=17, body=build_udp(68, message))


def build_pcap(timeline, link=1, order="<", nano=False):
    """`timeline` has pairs of seconds since `START` and a frame. `order` is a byte order of `struct`."""
    ticks_per_second = 10**9 if nano else 10**6
    records = []
    for seconds, frame in timeline:
        whole_seconds, ticks = divmod(round(seconds * 10**6) * (ticks_per_second // 10**6), ticks_per_second)
        records.append(struct.pack(order + "IIII", START + whole_seconds, ticks, len(frame), len(frame)) + frame)
    header = struct.pack(order + "IHHiIII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 0, 0, 65535, link)
    return header + b"".join(records)


def filter_pcap(capture, predicate):
    """Return the little-endian pcap file `capture` with only the frames that satisfy `predicate`."""
    parts = [capture[:24]]
    start = 24
    while start < len(capture):
        end = start + 16 + int.from_bytes(capture[start + 8 : start + 12], "little")
        if predicate(capture[start + 16 : end]):
            parts.append(capture[start:end])
        start = end
    return b"".join(parts)


def is_resolution(frame):
    """Return whether the untagged `frame` is ARP or neighbour discovery."""
    return frame[12:14] == b"\x08\x06" or (frame[12:14] + frame[20:21] == b"\x86\xdd\x3a" and 133 <= frame[54] <= 137)


def build_block(block_type, body, order="<"):
    body += bytes(-len(body) % 4)
    size = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", block_type) + size + body + size


def build_section_block(order="<"):
    return build_block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def build_interface_block(link=1, order="<", options=()):
    packed = (struct.pack(order + "HH", code, len(value)) + value + bytes(-len(value) % 4) for code, value in options)
    return build_block(1, struct.pack(order + "HxxI", link, 0) + b"".join(packed), order)


def build_packet_block(ticks, frame, index=0, order="<"):
    """`index` is that of the packet's interface."""
    header = struct.pack(order + "5I", index, *divmod(ticks, 1 << 32), len(frame), len(frame))
    return build_block(6, header + frame, order)


def build_pcapng(timeline, order="<", name=None):
    """`name` is the interface name, as bytes."""
    interface = build_interface_block(order=order, options=[(2, name)] if name else ())
    packets = (
        build_packet_block(START * 10**6 + round(seconds * 10**6), frame, order=order) for seconds, frame in timeline
    )
    return build_section_block(order) + interface + b"".join(packets)


def build_benign_traffic(until=20):
    """The monitor and the laptop resolve the gateway; the monitor then sends through it until second `until`."""
    resolutions = [
        (0, build_request(MONITOR, MONITOR_IP, GATEWAY_IP)),
        (0.001, build_reply(GATEWAY, GATEWAY_IP, MONITOR, MONITOR_IP)),
        (0.5, build_request(LAPTOP, LAPTOP_IP, GATEWAY_IP)),
        (0.501, build_reply(GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP)),
    ]
    outbound = build_packet(MONITOR, GATEWAY, MONITOR_IP, "203.0.113.5")
    inbound = build_packet(GATEWAY, MONITOR, "203.0.113.5", MONITOR_IP, ttl=52)
    return merge_timelines(
        resolutions,
        [(second, outbound) for second in range(1, until)],
        [(second + 0.02, inbound) for second in range(1, until)],
    )


def build_poisoning(start=10.5, rounds=10):
    """The laptop sends the monitor a spoofed reply for the gateway's address every 2 s."""
    return [(start + 2 * index, build_reply(LAPTOP, GATEWAY_IP, MONITOR, MONITOR_IP)) for index in range(rounds)]


def merge_timelines(*timelines):
    return sorted((pair for timeline in timelines for pair in timeline), key=lambda pair: pair[0])


ATTACK = merge_timelines(build_benign_traffic(), build_poisoning())
