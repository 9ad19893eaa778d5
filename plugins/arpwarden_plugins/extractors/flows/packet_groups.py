"""Groups IP packets by flow key."""

from secrets import randbits

import numpy as np

from arpwarden import Column, Packets, Transport

# Both directions have the same key: endpoint 0 is the one with the lower address or, if they are equal, port.
KEY_DTYPE = np.dtype([("ip", "i8", (2, 2)), ("port", "u2", 2), ("segment", "u2"), ("protocol", "u1"), ("is_ipv6", "?")])
# The rows of a key matrix. `CONTEXT` packs both ports, the segment, the protocol and `is_ipv6`, as `KEY_DTYPE` does.
CONTEXT, IPS, PREFIXES = 0, slice(1, 3), slice(3, 5)
CONTEXT_DTYPE = np.dtype([(name, KEY_DTYPE[name]) for name in ("port", "segment", "protocol", "is_ipv6")])


class PacketGroups:
    """The `rows` of a batch, sorted by key and then by arrival. `starts` and `keys` have one item per group."""

    def __init__(self, packets: Packets, transport: Transport, rows: Column) -> None:
        key_columns, sender = _build_key_columns(packets, transport, rows)
        order, is_start = _sort_keys(key_columns)
        self.packets = packets
        self.rows = rows.take(order)
        self.sender = sender.take(order)  # index of the key's endpoint that sent the packet
        self.clock = packets.clock.take(self.rows)
        self.flags = transport.tcp_flags.take(self.rows)
        self.header_bytes = transport.header_length.take(self.rows).astype(np.int64)
        self.payload_bytes = (transport.body_length.take(self.rows) - self.header_bytes).clip(0)
        self.group = is_start.cumsum() - 1  # index into `starts` and `keys`
        self.starts = np.flatnonzero(is_start)
        self.keys = _build_keys(key_columns.take(order.take(self.starts), axis=1))

    def __len__(self) -> int:
        return len(self.rows)


def _build_key_columns(packets: Packets, transport: Transport, rows: Column) -> tuple[Column, Column]:
    """Return the key matrix, which has no `PREFIXES` without IPv6, and the index in each key of the packet's source."""
    columns = np.zeros((IPS.stop if packets.ipv6 is None else PREFIXES.stop, len(rows)), np.int64)
    context = columns[CONTEXT].view(CONTEXT_DTYPE)
    context["segment"] = packets.segment.take(rows)
    context["protocol"] = packets.protocol.take(rows)
    ports = np.array([transport.src_port.take(rows), transport.dst_port.take(rows)])
    columns[IPS] = packets.src_ip.take(rows), packets.dst_ip.take(rows)
    pairs = [ports, columns[IPS]]  # each with the source and the destination, least significant first
    if packets.ipv6 is not None:
        halves = packets.ipv6.take(rows, axis=0).T
        context["is_ipv6"] = halves.any(axis=0)
        columns[IPS] |= halves[1::2]  # the columns of the other IP version are zero
        columns[PREFIXES] = halves[::2]
        pairs.append(columns[PREFIXES])
    is_swapped = np.zeros(len(rows), bool)
    for source, destination in pairs:
        is_swapped = (source > destination) | (source == destination) & is_swapped
    sender = is_swapped.astype(np.int64)
    for pair in pairs:  # swaps where `-sender` has all bits set; `np.where` would mispredict half of its branches
        pair ^= (pair[0] ^ pair[1]) & -sender
    context["port"][:, 0], context["port"][:, 1] = ports
    return columns, sender


def _build_keys(columns: Column) -> Column:
    """Convert a key matrix to an array of `KEY_DTYPE`."""
    keys = np.zeros(columns.shape[1], KEY_DTYPE)
    keys[list(CONTEXT_DTYPE.fields or ())] = columns[CONTEXT].view(CONTEXT_DTYPE)
    keys["ip"][:, :, 1] = columns[IPS].T
    if len(columns) == PREFIXES.stop:
        keys["ip"][:, :, 0] = columns[PREFIXES].T
    return keys


def _sort_keys(columns: Column) -> tuple[Column, Column]:
    """Return a stable order in which equal keys are adjacent, and a mask of the positions at which a new key starts.

    It sorts random hashes whose low bits hold the index, and starts again in the rare case of a collision.
    """
    count = columns.shape[1]
    index_mask = (1 << count.bit_length()) - 1
    while True:
        hashes = np.zeros(count, np.uint64)
        for column in columns.view(np.uint64):
            hashes += column
            hashes *= randbits(64) | 1
            hashes ^= hashes >> 32
        hashes *= randbits(64) | 1
        tagged = hashes.view(np.int64) & ~index_mask | np.arange(count)
        tagged.sort()
        order = tagged & index_mask
        sorted_columns = columns.take(order, axis=1)
        has_new_key = (sorted_columns[:, 1:] != sorted_columns[:, :-1]).any(axis=0)
        if np.array_equal(has_new_key, (tagged[1:] ^ tagged[:-1]) & ~index_mask != 0):
            return order, np.append(True, has_new_key)
