"""The features of a group of packets. None depends on the value of an address."""

from typing import NamedTuple

import numpy as np

from arpwarden import SECOND, Column
from arpwarden_plugins.extractors.hosts.conversations import ACCEPTED, REFUSED
from arpwarden_plugins.extractors.hosts.groups import Scope, TrafficGroup
from arpwarden_plugins.extractors.hosts.headers import (
    PacketType,
    get_subnets,
    hash_address,
    is_multicast,
)
from arpwarden_plugins.extractors.hosts.window import Window

MIN_DURATION_US = SECOND // 1000
MAX_WELL_KNOWN_PORT = 1023
MIN_EPHEMERAL_PORT = 32_768
MAX_TRACEROUTE_TTL = 30


class HostFeatures(NamedTuple):
    """One feature row. A share is a fraction of the group's sample, from 0 to 1."""

    is_port_scan_scope: float
    is_host_sweep_scope: float
    is_flood_scope: float
    size: float  # ports, addresses or packets
    rate: float  # contacts or packets per second
    top_source_rate: float  # the part of `rate` that has the most frequent source address
    # Diversity.
    source_count: float
    source_mac_count: float
    source_port_share: float  # distinct source ports per packet
    target_port_share: float
    target_port_density: float  # distinct target ports, divided by the size of their range
    protocol_count: float
    targets_per_subnet: float  # per /24 or /64
    adjacent_target_share: float  # of the targets, those whose next address is a target too
    unresolved_count: float
    unresolved_share: float  # of `size`
    # Packet types.
    udp_share: float
    syn_share: float
    syn_ack_share: float
    reset_share: float
    ack_share: float
    invalid_flags_share: float
    mqtt_connect_share: float
    mqtt_publish_share: float
    icmp_request_share: float
    icmp_reply_share: float
    icmp_error_share: float
    multicast_share: float
    # Header values.
    well_known_source_port_share: float
    well_known_target_port_share: float
    ephemeral_target_port_share: float
    equal_ports_share: float
    mean_payload_bytes: float
    low_ttl_share: float  # as in a traceroute
    # Responses.
    accepted_share: float
    refused_share: float
    reverse_ratio: float  # packets in the window from the target (to the source, for a sweep), per packet of the group
    icmp_error_count: float  # among those
    data_ratio: float  # established TCP packets in the window in the group's direction, per packet of the group


def compute_features(group: TrafficGroup, window: Window) -> HostFeatures:
    sample = group.sample
    count = len(sample)
    seconds = max(int(sample["clock"][-1] - sample["clock"][0]), MIN_DURATION_US) / SECOND
    rate = (group.size if group.scope is Scope.FLOOD else count) / seconds
    _, source_counts = np.unique(hash_address(sample, "src"), return_counts=True)
    targets = np.unique(hash_address(sample, "dst"))
    target_ports = np.unique(sample["dst_port"])
    type_shares = np.bincount(sample["type"], minlength=len(PacketType)) / count
    reverse_count, icmp_error_count, data_count = _count_related_packets(group, window)
    packet_count = group.size if group.scope is Scope.FLOOD else count

    def get_share(mask: Column) -> float:
        return np.count_nonzero(mask) / count

    return HostFeatures(
        is_port_scan_scope=group.scope is Scope.PORT_SCAN,
        is_host_sweep_scope=group.scope is Scope.HOST_SWEEP,
        is_flood_scope=group.scope is Scope.FLOOD,
        size=group.size,
        rate=rate,
        top_source_rate=rate * source_counts.max() / count,
        source_count=len(source_counts),
        source_mac_count=_count_distinct(sample["src_mac"]),
        source_port_share=_count_distinct(sample["src_port"]) / count,
        target_port_share=len(target_ports) / count,
        target_port_density=len(target_ports) / (int(target_ports[-1] - target_ports[0]) + 1),
        protocol_count=_count_distinct(sample["protocol"]),
        targets_per_subnet=len(targets) / _count_distinct(get_subnets(sample, "dst")),
        adjacent_target_share=np.count_nonzero(np.diff(targets) == 1) / len(targets),
        unresolved_count=group.unresolved_count,
        unresolved_share=group.unresolved_count / group.size,
        udp_share=type_shares[PacketType.UDP],
        syn_share=type_shares[PacketType.TCP_SYN],
        syn_ack_share=type_shares[PacketType.TCP_SYN_ACK],
        reset_share=type_shares[PacketType.TCP_RESET],
        ack_share=type_shares[PacketType.TCP_ACK],
        invalid_flags_share=type_shares[PacketType.TCP_INVALID],
        mqtt_connect_share=type_shares[PacketType.MQTT_CONNECT],
        mqtt_publish_share=type_shares[PacketType.MQTT_PUBLISH],
        icmp_request_share=type_shares[PacketType.ICMP_REQUEST],
        icmp_reply_share=type_shares[PacketType.ICMP_REPLY],
        icmp_error_share=type_shares[PacketType.ICMP_ERROR],
        multicast_share=get_share(is_multicast(sample)),
        well_known_source_port_share=get_share(sample["src_port"] <= MAX_WELL_KNOWN_PORT),
        well_known_target_port_share=get_share(sample["dst_port"] <= MAX_WELL_KNOWN_PORT),
        ephemeral_target_port_share=get_share(sample["dst_port"] >= MIN_EPHEMERAL_PORT),
        equal_ports_share=get_share(sample["src_port"] == sample["dst_port"]),
        mean_payload_bytes=int(sample["payload_bytes"].sum()) / count,
        low_ttl_share=get_share(sample["ttl"] <= MAX_TRACEROUTE_TTL),
        accepted_share=get_share(sample["reply"] & ACCEPTED),
        refused_share=get_share(sample["reply"] & REFUSED),
        reverse_ratio=reverse_count / packet_count,
        icmp_error_count=icmp_error_count,
        data_ratio=data_count / packet_count,
    )


def _count_distinct(values: Column) -> int:
    return len(set(values.tolist()))


def _count_related_packets(group: TrafficGroup, window: Window) -> tuple[int, int, int]:
    """Count the window's packets in the reverse direction, the ICMP errors among them, and established packets."""
    columns = window.columns
    side, opposite_side = ("src", "dst") if group.scope is Scope.HOST_SWEEP else ("dst", "src")
    ip = group.first_header[f"{side}_ip"]  # for IPv6, the interface identifier suffices
    reverse_types = columns["type"][columns[f"{opposite_side}_ip"] == ip]
    forward_rows = np.flatnonzero(columns[f"{side}_ip"] == ip)
    is_established = (columns["type"][forward_rows] == PacketType.TCP_ACK) & (
        columns["reply"][forward_rows] == ACCEPTED
    )
    icmp_error_count = np.count_nonzero(reverse_types == PacketType.ICMP_ERROR)
    return len(reverse_types), int(icmp_error_count), int(np.count_nonzero(is_established))
