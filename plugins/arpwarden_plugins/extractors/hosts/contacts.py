"""The log of contacts. A contact is the first packet from one client to one port or protocol of one server."""

from bisect import bisect_left

import numpy as np

from arpwarden import SECOND, Column
from arpwarden_plugins.extractors.hosts.conversations import ACCEPTED, EPOCH_US
from arpwarden_plugins.extractors.hosts.hash_groups import find_possible_members, get_group_sizes, group_hashes
from arpwarden_plugins.extractors.hosts.headers import (
    HEADER,
    REPLY_TYPES,
    PacketType,
    hash_address,
    hash_columns,
    is_multicast,
    match_types,
)
from arpwarden_plugins.extractors.hosts.window import MAX_PACKETS, Window

RETENTION_US = 3600 * SECOND
MAX_CONTACTS = 1 << 16
MAX_DHCP_SERVERS = 16
DHCP_SERVER_PORT, DHCP_CLIENT_PORT = 67, 68
NON_INITIATING_TYPES = *REPLY_TYPES, PacketType.NOT_IP, PacketType.ARP_OTHER
MID_STREAM_TYPES = PacketType.TCP_ACK, PacketType.MQTT_CONNECT, PacketType.MQTT_PUBLISH
# The rows of `ContactLog.keys`.
CONTACT_KEY = 0
PORT_SCAN_KEY = 1  # the Ethernet source and the target, so that decoy source addresses fall into one group
HOST_SWEEP_KEY = 2  # the source and the service


class ContactLog:
    """The contacts of the last `RETENTION_US` in frame order, with a column of `keys` for each of `headers`."""

    def __init__(self) -> None:
        # Memory pages are allocated as the log grows.
        self._header_buffer = np.empty(MAX_CONTACTS + MAX_PACKETS, HEADER)
        self._key_buffer = np.empty((3, MAX_CONTACTS + MAX_PACKETS), np.int64)
        self.headers: Column = self._header_buffer[:0]
        self.keys: Column = self._key_buffer[:, :0]
        self._dhcp_server_ips: Column = np.zeros(0, np.int64)

    def add(self, window: Window, first_rows: Column) -> int:
        """Append the contacts among the packets `first_rows`, which start conversations, and return their number."""
        rows = self._select_requests(window, first_rows)
        if not len(rows):
            return 0
        if len(self.headers) > MAX_CONTACTS:
            self._evict_contacts()
        headers = window.select_headers(rows)
        keys = _compute_keys(headers)
        new_indices = group_hashes(keys[CONTACT_KEY]).first_indices
        contact_keys = keys[CONTACT_KEY].take(new_indices)
        is_added = ((headers["type"] == PacketType.ARP_REQUEST.value) | ~is_multicast(headers))[new_indices]

        # A known contact is renewed at most once per epoch, and remembers that it was once accepted.
        repeated, positions = self._find_contacts(contact_keys)
        is_renewed = window.end.clock - self.headers["clock"][repeated] >= EPOCH_US
        is_added[positions[~is_renewed]] = False
        renewed = repeated[is_renewed]
        headers["reply"][new_indices[positions[is_renewed]]] |= self.headers["reply"][renewed] & ACCEPTED
        added = np.sort(new_indices.compress(is_added))
        if len(added):
            is_retained = np.ones(len(self.headers), bool)
            is_retained[: self.count_contacts_before(window.end.clock - RETENTION_US + 1)] = False
            is_retained[renewed] = False
            self._select_contacts(np.flatnonzero(is_retained))
            self._write_contacts(len(self.headers), headers, keys, added)
        return len(added)

    def count_contacts_before(self, clock: int) -> int:
        return bisect_left(self.headers["clock"], clock)

    def _find_contacts(self, sorted_keys: Column) -> tuple[Column, Column]:
        """Return the indices of the logged contacts that are among `sorted_keys`, and the index there of each."""
        candidates = find_possible_members(self.keys[CONTACT_KEY], sorted_keys)
        candidate_keys = self.keys[CONTACT_KEY].take(candidates)
        positions = sorted_keys.searchsorted(candidate_keys)
        is_found = sorted_keys.take(positions, mode="clip") == candidate_keys
        return candidates[is_found], positions[is_found]

    def _select_requests(self, window: Window, first_rows: Column) -> Column:
        """Return those of `first_rows` with which a client opens a conversation."""
        names = "type", "reply", "src_ip", "src_port", "dst_port"
        types, replies, src_ips, src_ports, dst_ports = (window.columns[name][first_rows] for name in names)
        is_mid_stream = match_types(types, MID_STREAM_TYPES) & (replies & ACCEPTED != 0)
        is_request = ~match_types(types, NON_INITIATING_TYPES) & ~is_mid_stream
        # A DHCP reply matches no request, which has no source address. Its server pings each address that it offers.
        is_dhcp_reply = (types == PacketType.UDP) & (src_ports == DHCP_SERVER_PORT) & (dst_ports == DHCP_CLIENT_PORT)
        if is_dhcp_reply.any():
            self._dhcp_server_ips = np.union1d(self._dhcp_server_ips, src_ips[is_dhcp_reply])[:MAX_DHCP_SERVERS]
        is_conflict_check = (types == PacketType.ICMP_REQUEST) & (src_ips[:, None] == self._dhcp_server_ips).any(axis=1)
        return np.asarray(first_rows[is_request & ~is_dhcp_reply & ~is_conflict_check])

    def _evict_contacts(self) -> None:
        """Keep half of `MAX_CONTACTS`: those of the largest groups, so that forged sources evict only each other."""
        sizes = np.maximum(get_group_sizes(self.keys[HOST_SWEEP_KEY]), self._get_port_counts())
        self._select_contacts(
            np.sort(np.argsort(sizes.clip(max=256).astype(np.uint16), kind="stable")[-MAX_CONTACTS // 2 :])
        )

    def _get_port_counts(self) -> Column:
        return get_group_sizes(hash_columns(self.keys[PORT_SCAN_KEY], hash_address(self.headers, "src")))

    def _select_contacts(self, indices: Column) -> None:
        if len(indices) < len(self.headers):
            self._write_contacts(0, self.headers, self.keys, indices)

    def _write_contacts(self, start: int, headers: Column, keys: Column, indices: Column) -> None:
        """Replace the log from `start` on with the `indices` of `headers` and `keys`."""
        end = start + len(indices)
        opaque = f"V{HEADER.itemsize}"  # NumPy copies a structured array field by field
        self._header_buffer.view(opaque)[start:end] = headers.view(opaque).take(indices)
        for key_row, values in zip(self._key_buffer, keys, strict=True):
            key_row[start:end] = values.take(indices)
        self.headers = self._header_buffer[:end]
        self.keys = self._key_buffer[:, :end]


def get_services(headers: Column) -> Column:
    """Return the protocol and destination port of each packet as one integer."""
    return np.asarray(headers["protocol"].astype(np.int64) << 16 | headers["dst_port"])


def _compute_keys(headers: Column) -> Column:
    targets = hash_address(headers, "dst")
    sweep_keys = hash_columns(hash_address(headers, "src"), headers["segment"], get_services(headers))
    is_arp = headers["type"] == PacketType.ARP_REQUEST
    scan_keys = hash_columns(targets, headers["src_mac"], headers["segment"], is_arp)
    return np.stack([hash_columns(sweep_keys, targets), scan_keys, sweep_keys])
