"""Reassembly of fragmented neighbour discovery.

RFC 6980 forbids it, but older hosts accept it, and attack tools use it to move a message out of the first fragment.
Only fragments that ordinary traffic does not produce are reassembled, so that live capture can truncate all others.
"""

from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np

from arpwarden.decode import ip, ndp
from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor, concatenate_cursors
from arpwarden.decode.dispatch import Carrier
from arpwarden.decode.fields import UINT8
from arpwarden.packets import SECOND, Column

ICMPV6 = 58
MAX_ICMPV6_FRAGMENT_OFFSET = 1024  # bytes; with IPv6's minimum MTU, a host's second fragment starts at 1,232
MAX_DATAGRAMS = 256
MAX_DATAGRAM_BYTES = 1 << 14
MAX_FRAGMENTS = 256  # for each datagram
REASSEMBLY_TIMEOUT = 60 * SECOND  # RFC 8200


@dataclass(slots=True)
class PartialDatagram:
    deadline: int
    next_header: int = 0
    total_length: int = -1  # unknown until the last fragment arrives
    received_length: int = 0
    fragments: dict[int, bytes] = field(default_factory=dict)  # by offset

    def add_fragment(self, fragment_field: int, next_header: int, content: bytes) -> bytes | None:
        """Return the datagram's payload if this fragment completes it."""
        offset = fragment_field & ip.IPV6_FRAGMENT_OFFSET_MASK
        is_full = len(self.fragments) == MAX_FRAGMENTS or self.received_length + len(content) > MAX_DATAGRAM_BYTES
        if offset in self.fragments or is_full:
            return None
        self.fragments[offset] = content
        self.received_length += len(content)
        if offset == 0:
            self.next_header = next_header
        if not fragment_field & ip.MORE_FRAGMENTS:
            self.total_length = offset + len(content)
        if self.received_length != self.total_length:
            return None
        payload = bytearray()
        for offset in sorted(self.fragments):
            if offset != len(payload):  # hosts discard a datagram whose fragments overlap (RFC 5722)
                return None
            payload += self.fragments[offset]
        return bytes(payload)


class Reassembler:
    """Holds at most `MAX_DATAGRAMS` incomplete datagrams, and evicts the oldest."""

    def __init__(self) -> None:
        self._datagrams: OrderedDict[tuple[int, ...], PartialDatagram] = OrderedDict()

    def decode_fragments(self, batch: Batch) -> None:
        """Decode the neighbour discovery that `batch.fragments` complete, as part of the completing packet."""
        if not batch.fragments:
            return
        completed = self._add_fragments(batch, _select_candidates(batch, concatenate_cursors(batch.fragments)))
        if not completed:
            return
        rows, next_headers, payloads = zip(*completed, strict=True)
        lengths = np.array(list(map(len, payloads)))
        ends = lengths.cumsum()
        cursor = Cursor(np.frombuffer(b"".join(payloads), np.uint8), np.array(rows), ends - lengths, ends)
        for upper_layer, protocols in ip.skip_extensions(batch, cursor, np.array(next_headers)):
            messages = upper_layer.select((protocols == ICMPV6) & upper_layer.has_bytes(2))
            batch.dispatch(Carrier.ICMPV6, messages, messages.read(UINT8))
        batch.run_layers()

    def _add_fragments(self, batch: Batch, cursor: Cursor) -> list[tuple[int, int, bytes]]:
        """Return the row, first header type and payload of each datagram that is completed."""
        packets = batch.packets
        assert packets.ipv6 is not None
        headers = cursor.read(ip.EXTENSION_HEADER)
        contents = cursor.advance(ip.EXTENSION_HEADER.itemsize)
        completed = []
        for index in np.argsort(cursor.rows, kind="stable").tolist():
            row = int(cursor.rows[index])
            next_header, _, fragment_field, identification = headers[index].tolist()
            key = (int(packets.segment[row]), identification, *packets.ipv6[row].tolist())
            datagram = self._get_datagram(key, int(packets.clock[row]))
            content = contents.data[contents.offset[index] : contents.end[index]].tobytes()
            if payload := datagram.add_fragment(fragment_field, next_header, content):
                completed.append((row, datagram.next_header, payload))
                del self._datagrams[key]
        return completed

    def _get_datagram(self, key: tuple[int, ...], clock: int) -> PartialDatagram:
        if key not in self._datagrams or self._datagrams[key].deadline < clock:
            self._datagrams[key] = PartialDatagram(clock + REASSEMBLY_TIMEOUT)
            self._datagrams.move_to_end(key)
            if len(self._datagrams) > MAX_DATAGRAMS:
                self._datagrams.popitem(last=False)
        return self._datagrams[key]


def _select_candidates(batch: Batch, cursor: Cursor) -> Cursor:
    """Return the fragments that can be neighbour discovery, by the rule of the kernel filter. Count each first one."""
    header = cursor.read(ip.EXTENSION_HEADER)
    offset = header["fragment"] & ip.IPV6_FRAGMENT_OFFSET_MASK
    is_first = offset == 0
    is_partial = ~is_first | (header["fragment"] & ip.MORE_FRAGMENTS != 0)
    first_byte = cursor.advance(ip.EXTENSION_HEADER.itemsize).read_or_zero(UINT8)
    can_be_ndp = np.where(is_first, _is_ndp_type(first_byte), offset < MAX_ICMPV6_FRAGMENT_OFFSET)
    is_suspect = ip.is_extension_type(header["next_header"]) | ((header["next_header"] == ICMPV6) & can_be_ndp)
    is_candidate = is_partial & is_suspect & (batch.packets.ttl[cursor.rows] == ip.ON_LINK_HOP_LIMIT)
    batch.drop_malformed(cursor, ~(is_candidate & is_first), "fragmented neighbour discovery")
    return cursor.select(is_candidate)


def _is_ndp_type(icmp_types: Column) -> Column:
    return np.asarray((icmp_types >= ndp.ROUTER_SOLICITATION) & (icmp_types <= ndp.REDIRECT))
