"""Converts short slices of a real capture to simulator frames. A slice has only headers, and a bounded size."""

from typing import NamedTuple

import numpy as np

from arpwarden import ROUTER_ADVERT, SECOND, Column, Packets, whole_ip
from arpwarden_training.simulator.frames import (
    BROADCAST_IP,
    DHCP_ACK,
    DHCP_REQUEST,
    UDP,
    ArpFrame,
    IpPacket,
    build_dhcp,
    build_udp,
)

MAX_CONTROL_FRAMES = 1500  # ARP, NDP and DHCP; a slice ends when it has this many
MAX_DATA_PACKETS = 1500  # other IP packets
VLAN_ID_COUNT = 4095
ALL_NODES_IPV6 = 0xFF02 << 112 | 1
# Columns of the result of `_get_headers`.
HEADER_COLUMN_COUNT = 11
CLOCK_COLUMN = 0
PATH_COLUMNS = slice(1, 5)  # segment, both MACs and TTL
PATH_HASH_MULTIPLIERS = np.random.default_rng(0).integers(1 << 62, size=4) | 1


class CapturedFrame(NamedTuple):
    time: float  # seconds
    segment: int
    is_ipv6: bool
    frame: ArpFrame | IpPacket  # with real IPv6 addresses, not the simulator's 32-bit ones

    def to_bytes(self) -> bytes:
        """Serialise the frame, with its segment encoded as a VLAN."""
        return self.frame.to_bytes(self.segment % VLAN_ID_COUNT, _pack_ipv6 if self.is_ipv6 else None)


def _pack_ipv6(ip: int) -> bytes:
    return (ALL_NODES_IPV6 if ip == BROADCAST_IP else ip).to_bytes(16)


class CaptureSlice:
    """Collects the frames whose numbers are in `frame_numbers`."""

    def __init__(self, frame_numbers: range) -> None:
        self._frame_numbers = frame_numbers
        self._control_frames: list[CapturedFrame] = []
        self._data_headers: Column = np.zeros((0, HEADER_COLUMN_COUNT), np.int64)
        self._sampling_interval = SECOND // 4

    def add(self, packets: Packets) -> None:
        is_selected = (packets.number >= self._frame_numbers.start) & (packets.number < self._frame_numbers.stop)
        capacity = MAX_CONTROL_FRAMES - len(self._control_frames)
        if not capacity or not is_selected.any():
            return
        is_control = np.zeros(len(packets), bool)
        is_control[packets.arp.row] = True
        is_control[packets.leases.row] = True
        is_selected &= (is_selected & is_control).cumsum() <= capacity
        self._control_frames += _convert_arp(packets, is_selected)
        self._control_frames += _convert_dhcp(packets, is_selected)
        self._add_data_headers(_get_headers(packets, is_selected & ~is_control & (packets.ttl > 0)))

    def _add_data_headers(self, new_headers: Column) -> None:
        """Keep one packet per path and sampling interval, so that busy hosts do not displace quiet ones."""
        headers = np.concatenate([self._data_headers, new_headers])
        while len(headers):
            clocks = headers[:, CLOCK_COLUMN]
            keys = headers[:, PATH_COLUMNS] @ PATH_HASH_MULTIPLIERS + clocks // self._sampling_interval
            headers = headers[np.sort(np.unique(keys, return_index=True)[1])]
            if len(headers) <= MAX_DATA_PACKETS or self._sampling_interval > np.ptp(headers[:, CLOCK_COLUMN]):
                break
            self._sampling_interval *= 2
        self._data_headers = headers[:MAX_DATA_PACKETS].copy()

    def get_frames(self) -> list[CapturedFrame]:
        data_packets = map(_convert_header, self._data_headers.tolist())
        return sorted([*self._control_frames, *data_packets], key=lambda captured: captured.time)


def _get_headers(packets: Packets, rows: Column) -> Column:
    """Return the fields that `_convert_header` unpacks, for the selected `rows`."""
    path = packets.segment, packets.src_mac, packets.dst_mac, packets.ttl
    # The high and low halves of the source address, then of the destination address.
    addresses = np.zeros((len(packets), 4), np.int64) if packets.ipv6 is None else packets.ipv6.copy()
    is_ipv4 = ~addresses.any(axis=1)
    addresses[is_ipv4, 1] = packets.src_ip[is_ipv4]
    addresses[is_ipv4, 3] = packets.dst_ip[is_ipv4]
    columns = packets.clock, *path, packets.protocol, packets.dst_port, addresses
    return np.column_stack([column[rows].astype(np.int64) for column in columns])


def _convert_header(header: list[int], payload: bytes | None = None) -> CapturedFrame:
    clock, segment, src_mac, dst_mac, ttl, protocol, dst_port, *address_halves = header
    src_ip = whole_ip(*address_halves[:2])
    dst_ip = whole_ip(*address_halves[2:])
    packet = IpPacket(src_mac=src_mac, dst_mac=dst_mac, src_ip=src_ip, dst_ip=dst_ip, ttl=ttl, protocol=protocol)
    if protocol == UDP:
        packet.payload = payload or build_udp(dst_port)
    return CapturedFrame(clock / SECOND, segment, max(src_ip, dst_ip) > BROADCAST_IP, packet)


def _convert_dhcp(packets: Packets, is_selected: Column) -> list[CapturedFrame]:
    leases = packets.leases
    rows = is_selected[leases.row]
    columns = _get_headers(packets, leases.row[rows]), leases.granted[rows], leases.mac[rows], leases.ip[rows]
    return [
        _convert_header(header, build_dhcp(DHCP_ACK if is_granted else DHCP_REQUEST, mac, ip))
        for header, is_granted, mac, ip in zip(*(column.tolist() for column in columns), strict=True)
    ]


def _convert_arp(packets: Packets, is_selected: Column) -> list[CapturedFrame]:
    arp = packets.arp
    frame_columns = (column[arp.row] for column in (packets.clock, packets.segment, packets.src_mac, packets.dst_mac))
    address_columns = arp.sender_prefix, arp.sender_ip, arp.target_prefix, arp.target_ip
    columns = *frame_columns, arp.is_reply, arp.sender_mac, arp.icmp_type, *address_columns
    rows = zip(*(column[is_selected[arp.row]].tolist() for column in columns), strict=True)
    frames = []
    for clock, segment, src_mac, dst_mac, is_reply, sender_mac, icmp_type, *address_halves in rows:
        frame = ArpFrame(
            src_mac=src_mac,
            dst_mac=dst_mac,
            is_reply=is_reply,
            sender_mac=sender_mac,
            sender_ip=whole_ip(*address_halves[:2]),
            target_ip=whole_ip(*address_halves[2:]),
            is_router_advertisement=icmp_type == ROUTER_ADVERT,
        )
        frames.append(CapturedFrame(clock / SECOND, segment, icmp_type != 0, frame))
    return frames
