"""Generates large captures of benign LAN traffic."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from arpwarden import BROADCAST, SECOND, Column
from benchmarks.pcap_writer import RECORD_HEADER_BYTES, RecordBlock, write_pcap

PACKETS_PER_BLOCK = 100_000
PACKETS_PER_SECOND = 5000
MIXED_FRAME_SIZES = {66: 0.55, 128: 0.15, 576: 0.15, 1514: 0.15}  # the share of frames of each size
UDP_SHARE = 0.3
REMOTE_SHARE = 0.5
VLAN_TAG_BYTES = 4
# 198.18.0.0/15 is reserved for benchmarks.
LOCAL_SUBNET = 0xC612_0000
REMOTE_SUBNET = 0xC613_0000
BASE_MAC = 0x0200_5E00_0000
START_TIME = 1_750_000_000 * SECOND


def write_lan(
    path: Path,
    packet_count: int,
    host_count: int = 250,
    arp_share: float = 0.01,
    seed: int = 0,
    frame_sizes: Mapping[int, float] = MIXED_FRAME_SIZES,
    vlan_count: int = 0,
) -> None:
    """Write TCP and UDP traffic between hosts and, through host 1, with remote addresses. Payloads are random."""
    generator = TrafficGenerator(host_count, arp_share, seed, frame_sizes, vlan_count)
    blocks = (
        generator.build_block(np.arange(start, min(start + PACKETS_PER_BLOCK, packet_count)))
        for start in range(0, packet_count, PACKETS_PER_BLOCK)
    )
    write_pcap(path, blocks)


class TrafficGenerator:
    """Builds packets in pairs: a client's request, and the server's response."""

    def __init__(
        self, host_count: int, arp_share: float, seed: int, frame_sizes: Mapping[int, float], vlan_count: int
    ) -> None:
        self._host_count = host_count
        self._arp_share = arp_share
        self._frame_sizes = frame_sizes
        self._vlan_count = vlan_count
        self._random = np.random.default_rng(seed)
        max_record_bytes = RECORD_HEADER_BYTES + VLAN_TAG_BYTES + max(frame_sizes)
        self._filler = self._random.integers(0, 256, PACKETS_PER_BLOCK * max_record_bytes, np.uint8)

    def build_block(self, packet_indices: Column) -> RecordBlock:
        count = len(packet_indices)
        random = self._random
        pair_index = np.arange(count) // 2
        is_response = np.arange(count) % 2 == 1
        is_arp = (random.random(count) < self._arp_share)[pair_index]
        is_udp = (random.random(count) < UDP_SHARE)[pair_index]
        uses_gateway = (random.random(count) < REMOTE_SHARE)[pair_index]
        is_remote = uses_gateway & ~is_arp

        client = random.integers(2, self._host_count + 1, count)[pair_index]
        peer_distance = random.integers(0, 8, count)[pair_index] * (self._vlan_count or 7)
        server = np.where(uses_gateway, 1, (client + peer_distance) % self._host_count + 1)
        remote_ip = REMOTE_SUBNET + (client * 8 + random.integers(0, 8, count)[pair_index]) % 65536
        server_ip = np.where(is_remote, remote_ip, LOCAL_SUBNET + server)

        def orient_pair(client_value: Column, server_value: Column | int) -> tuple[Column, Column]:
            """Return the source's value and the destination's."""
            return np.where(is_response, server_value, client_value), np.where(is_response, client_value, server_value)

        src_mac, dst_mac = orient_pair(BASE_MAC + client, BASE_MAC + server)
        src_ip, dst_ip = orient_pair(LOCAL_SUBNET + client, server_ip)
        src_port, dst_port = orient_pair(40_000 + client % 9999, 443)
        ip_frame_sizes = random.choice(list(self._frame_sizes), count, p=list(self._frame_sizes.values()))
        sizes = np.where(is_arp, 60, ip_frame_sizes)

        tag_bytes = VLAN_TAG_BYTES if self._vlan_count else 0
        times = START_TIME + packet_indices * (SECOND // PACKETS_PER_SECOND)
        block = RecordBlock(times, sizes + tag_bytes, self._filler)
        block.write_fields(0, (np.where(is_arp & ~is_response, BROADCAST, dst_mac), 6), (src_mac, 6))
        if self._vlan_count:
            block.write_fields(12, (0x8100, 2), (1 + client % self._vlan_count, 2))
        block.write_fields(12 + tag_bytes, (np.where(is_arp, 0x0806, 0x0800), 2))

        offset = 14 + tag_bytes
        arp_header = (0x0001_0800_0604, 6), (np.where(is_response, 2, 1), 2)
        arp_addresses = (src_mac, 6), (src_ip, 4), (np.where(is_response, dst_mac, 0), 6), (dst_ip, 4)
        block.write_fields(offset, *arp_header, *arp_addresses, rows=is_arp)

        ttl = np.where(is_remote & is_response, 40 + server_ip % 20, 64)
        ip_header = (0x4500, 2), (sizes - 14, 2), (0x4000, 4), (ttl, 1), (np.where(is_udp, 17, 6), 1), (0, 2)
        block.write_fields(offset, *ip_header, (src_ip, 4), (dst_ip, 4), (src_port, 2), (dst_port, 2), rows=~is_arp)
        block.write_fields(offset + 24, (sizes - 34, 2), (0, 2), rows=~is_arp & is_udp)  # UDP length and checksum
        block.write_fields(offset + 32, (0x5010, 2), rows=~is_arp & ~is_udp)  # TCP data offset and ACK flag
        return block
