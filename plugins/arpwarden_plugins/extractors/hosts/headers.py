"""The header fields that the extractor keeps for each packet, and the classification of packets."""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from arpwarden import Column, Packets, Transport, whole_ip
from arpwarden.packets.messages import Mqtt

ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
ARP = 256  # stands for ARP and NDP in the `protocol` field
NEIGHBOUR_SOLICITATION = 135
MQTT_PORT = 1883
SYN, RST, ACK = 0x02, 0x04, 0x10
# Odd 64-bit multipliers for hashing. NumPy's integer arrays wrap around.
MULTIPLIERS = -0x61C8_8646_80B5_83EB, 0x2545_F491_4F6C_DD1D, -0x40A7_B892_E31B_1A47

FIELDS = {
    "frame": np.int64,
    "clock": np.int64,
    "src_mac": np.int64,
    "dst_mac": np.int64,
    "src_prefix": np.int64,  # the upper half of an IPv6 address; 0 for IPv4
    "src_ip": np.int64,
    "dst_prefix": np.int64,
    "dst_ip": np.int64,
    "segment": np.int32,
    "payload_bytes": np.int32,
    "src_port": np.uint16,
    "dst_port": np.uint16,
    "protocol": np.uint16,
    "ttl": np.uint8,
    "type": np.uint8,  # a `PacketType`
    "reply": np.uint8,  # `ACCEPTED` and `REFUSED` bits of the packet's conversation
}
HEADER = np.dtype(list(FIELDS.items()), align=True)

Columns = dict[str, Column]  # by name in `FIELDS`; indexed by name like an array of `HEADER`


class PacketType(IntEnum):
    NOT_IP = 0
    OTHER = 1
    UDP = 2
    TCP_SYN = 3
    TCP_SYN_ACK = 4
    TCP_RESET = 5
    TCP_ACK = 6  # with or without data
    TCP_INVALID = 7  # none of SYN, RST and ACK, as in FIN, NULL and Xmas scans
    MQTT_CONNECT = 8
    MQTT_PUBLISH = 9  # from a client
    ICMP_REQUEST = 10
    ICMP_REPLY = 11
    ICMP_ERROR = 12
    ARP_REQUEST = 13
    ARP_OTHER = 14


REPLY_TYPES = PacketType.TCP_SYN_ACK, PacketType.TCP_RESET, PacketType.ICMP_REPLY, PacketType.ICMP_ERROR


def match_types(types: Column, packet_types: Iterable[PacketType]) -> Column:
    """Return whether each of `types` is one of `packet_types`. Comparing bytes is faster than a lookup table."""
    is_match = np.zeros(len(types), bool)
    for packet_type in packet_types:
        is_match |= types == packet_type.value  # NumPy would widen `types` for an `IntEnum`
    return is_match


def _classify_tcp_flags(flags: int) -> PacketType:
    if flags & RST:
        return PacketType.TCP_RESET
    if flags & SYN:
        return PacketType.TCP_SYN_ACK if flags & ACK else PacketType.TCP_SYN
    return PacketType.TCP_ACK if flags & ACK else PacketType.TCP_INVALID


def _build_type_tables() -> tuple[Column, Column]:
    by_protocol_and_flags = np.full((256, 256), PacketType.OTHER, np.uint8)
    by_protocol_and_flags[UDP] = PacketType.UDP
    by_protocol_and_flags[TCP] = list(map(_classify_tcp_flags, range(256)))
    by_version_and_icmp_type = np.full((2, 256), PacketType.OTHER, np.uint8)
    icmp, icmpv6 = by_version_and_icmp_type
    icmp[[8, 13, 15, 17]] = PacketType.ICMP_REQUEST  # echo, timestamp, information and address mask
    icmp[[0, 14, 16, 18]] = PacketType.ICMP_REPLY
    icmp[[3, 4, 5, 11, 12]] = PacketType.ICMP_ERROR
    icmpv6[128] = PacketType.ICMP_REQUEST
    icmpv6[129] = PacketType.ICMP_REPLY
    icmpv6[:128] = PacketType.ICMP_ERROR
    return by_protocol_and_flags.ravel(), by_version_and_icmp_type


IP_TYPES, ICMP_TYPES = _build_type_tables()


def read_headers(packets: Packets, transport: Transport) -> Columns:
    """Return the `FIELDS` of a batch, except `reply`. ARP and NDP get their sender and target as addresses."""
    count = len(packets)
    headers = {
        "frame": packets.number,
        "clock": packets.clock,
        "src_mac": packets.src_mac,
        "dst_mac": packets.dst_mac,
        "src_prefix": np.zeros(count, np.int64),
        "src_ip": packets.src_ip.astype(np.int64),
        "dst_prefix": np.zeros(count, np.int64),
        "dst_ip": packets.dst_ip.astype(np.int64),
        "segment": packets.segment,
        "payload_bytes": transport.body_length - transport.header_length,
        "src_port": transport.src_port,
        "dst_port": transport.dst_port,
        "protocol": packets.protocol.astype(np.uint16),
        "ttl": packets.ttl,
        "type": _classify_packets(packets, transport),
    }
    if packets.ipv6 is not None:  # the columns of the other IP version are zero
        for index, name in enumerate(("src_prefix", "src_ip", "dst_prefix", "dst_ip")):
            headers[name] |= packets.ipv6[:, index]
    arp = packets.arp
    is_request = ~arp.is_reply & ((arp.icmp_type == 0) | (arp.icmp_type == NEIGHBOUR_SOLICITATION))
    headers["type"][arp.row] = np.where(is_request, PacketType.ARP_REQUEST, PacketType.ARP_OTHER)
    headers["protocol"][arp.row] = ARP
    headers["src_prefix"][arp.row] = arp.sender_prefix
    headers["src_ip"][arp.row] = arp.sender_ip
    headers["dst_prefix"][arp.row] = arp.target_prefix
    headers["dst_ip"][arp.row] = arp.target_ip
    return headers


def _classify_packets(packets: Packets, transport: Transport) -> Column:
    types = IP_TYPES.take(packets.protocol.astype(np.int32) << 8 | transport.tcp_flags)
    types[transport.ip_length == 0] = PacketType.NOT_IP
    icmp = packets.icmp
    types[icmp.row] = ICMP_TYPES[icmp.is_ipv6.astype(int), icmp.type]
    mqtt = packets.mqtt.select(transport.dst_port[packets.mqtt.row] == MQTT_PORT)
    types[mqtt.row[mqtt.packet_type == Mqtt.CONNECT]] = PacketType.MQTT_CONNECT
    types[mqtt.row[mqtt.packet_type == Mqtt.PUBLISH]] = PacketType.MQTT_PUBLISH
    return types


def hash_address(headers: Column | Columns, side: str) -> Column:
    """Return one integer for each address on `side` ("src" or "dst"). For IPv4, that is the address itself."""
    prefixes = headers[f"{side}_prefix"]
    return np.asarray(headers[f"{side}_ip"] + prefixes * MULTIPLIERS[1] if prefixes.any() else headers[f"{side}_ip"])


def hash_columns(*columns: Column) -> Column:
    """Return a 64-bit hash of each row. Its upper bits are uniformly distributed."""
    hashes: Column = np.multiply(columns[0], MULTIPLIERS[0], dtype=np.int64)
    for column in columns[1:]:
        hashes += column
        hashes *= MULTIPLIERS[2]
    return hashes


def get_subnets(headers: Column | Columns, side: str) -> Column:
    """Return the /24 or /64 of each address on `side`."""
    prefixes = headers[f"{side}_prefix"]
    return np.where(prefixes, prefixes, headers[f"{side}_ip"] >> 8)


def is_multicast(headers: Column) -> Column:
    """Return whether each packet has an Ethernet or IP group address as its destination."""
    is_ipv4_group = (headers["dst_prefix"] == 0) & (headers["dst_ip"] >> 28 == 0xE)
    return np.asarray(is_ipv4_group | (headers["dst_prefix"] >> 56 == -1) | (headers["dst_mac"] >> 40 & 1 == 1))


def get_address(header: np.void, side: str) -> int:
    return whole_ip(int(header[f"{side}_prefix"]), int(header[f"{side}_ip"]))


def find_mode(values: Column) -> tuple[int, float]:
    """Return the index of an occurrence of the most frequent value, and that value's share."""
    _, indices, counts = np.unique(values, return_index=True, return_counts=True)
    return int(indices[counts.argmax()]), float(counts.max() / len(values))
