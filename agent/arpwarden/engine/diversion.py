"""Counts, from headers alone, the conversations whose packets go to or through a suspect.

Counting starts at a MAC's first suspicious claim, before its incident opens. Only packets that are strictly later than
that claim and strictly earlier than a report count, so the result does not depend on batch boundaries.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from arpwarden.addresses import GROUP_BIT, ip_text
from arpwarden.events import Conversation, format_time
from arpwarden.findings import Moment
from arpwarden.incident_kinds import SPOOF
from arpwarden.incident_state import IncidentState
from arpwarden.packets import Column, Packets, Segment, whole_ip
from arpwarden.packets.services import PROTOCOL_NAMES, SERVICES

MAX_SUSPECTS = 32
MAX_CONVERSATIONS = 1024  # counted for one suspect
MAX_REPORTED_CONVERSATIONS = 32
MAX_DEFERRED_PACKETS = 100_000  # with one timestamp
ON_LINK_HOP_LIMIT = 255  # marks neighbour discovery
ICMPV6 = 58
SERVICE_PORTS = sorted({port for _, port in SERVICES})

# The rows of a header matrix. The first seven identify a direction of a conversation.
SRC_PREFIX, SRC_IP, DST_PREFIX, DST_IP, PROTOCOL, SERVER_PORT, IS_FROM_SERVER = range(7)
SEGMENT, SRC_MAC, DST_MAC, LENGTH, TIME, CLOCK = range(7, 13)


class ConversationKey(NamedTuple):
    client_ip: int
    server_ip: int
    protocol: int
    server_port: int


@dataclass(slots=True)
class ConversationCounts:
    """The counters are by whether the server sent the packet, and whether the suspect received rather than sent it."""

    first_time: int
    last_time: int
    packets: Counter[tuple[bool, bool]] = field(default_factory=Counter)
    bytes: Counter[tuple[bool, bool]] = field(default_factory=Counter)


@dataclass(slots=True)
class Suspect:
    start: Moment
    last_clock: int  # of its latest suspicious finding
    is_confirmed: bool = False
    has_overflowed: bool = False
    conversations: dict[ConversationKey, ConversationCounts] = field(default_factory=dict)


class Diversion(NamedTuple):
    conversations: tuple[Conversation, ...] = ()
    is_partial: bool = False


class DiversionCounter:
    def __init__(self) -> None:
        self.idle_timeout = 0  # microseconds after which a suspect is forgotten
        self._suspects: dict[tuple[Segment, int], Suspect] = {}
        self._batch: Packets | None = None
        self._segments: Sequence[Segment] = ()
        self._next_row = 0  # the first of the batch that is not in `_deferred` or counted
        self._deferred: Column = np.zeros((CLOCK + 1, 0), np.int64)

    def start_batch(self, packets: Packets) -> None:
        self._batch = packets
        self._next_row = 0

    def finish_batch(self) -> None:
        """Count the batch. Its last timestamp is deferred, because the next batch may continue it."""
        if self._suspects and self._batch:
            clock = int(self._batch.clock[-1])
            self._collect_headers(len(self._batch))
            self._count_packets(clock if self._deferred.shape[1] <= MAX_DEFERRED_PACKETS else None)
            self._suspects = {
                key: suspect
                for key, suspect in self._suspects.items()
                if clock - suspect.last_clock <= 2 * self.idle_timeout  # its incident has closed by then
            }
        self._batch = None

    def watch_suspect(self, segment: Segment, mac: int, at: Moment, is_confirmed: bool) -> None:
        """Count the packets of `mac` after `at`. Unconfirmed suspects give way to confirmed ones."""
        suspect = self._suspects.get((segment, mac))
        if suspect is None or at.clock - suspect.last_clock > self.idle_timeout:
            self._suspects.pop((segment, mac), None)
            if len(self._suspects) >= MAX_SUSPECTS and not self._evict_suspect(at.clock):
                return
            suspect = self._suspects[segment, mac] = Suspect(at, at.clock)
        suspect.last_clock = at.clock
        suspect.is_confirmed |= is_confirmed

    def build_diversion(self, state: IncidentState, clock: int | None) -> Diversion:
        """Return what the suspect of `state` diverted before `clock`, or so far if that is None."""
        suspect = self._suspects.get((state.segment, state.suspect_mac or 0))
        if suspect is None:
            return Diversion(is_partial=True)
        if self._batch:
            self._collect_headers(len(self._batch) if clock is None else int(self._batch.clock.searchsorted(clock)))
        self._count_packets(clock)
        conversations = []
        is_partial = suspect.has_overflowed
        for key, counts in suspect.conversations.items():
            directions = _select_directions(key, state)
            if (conversation := _build_conversation(key, counts, directions)).packets:
                conversations.append(conversation)
                is_partial |= not any(counts.packets[direction, True] for direction in directions)  # only relayed
        conversations.sort(
            key=lambda item: (-item.bytes, item.client_ip, item.server_ip, item.protocol, item.server_port or 0)
        )
        is_partial |= len(conversations) > MAX_REPORTED_CONVERSATIONS
        return Diversion(tuple(conversations[:MAX_REPORTED_CONVERSATIONS]), is_partial)

    def _evict_suspect(self, clock: int) -> bool:
        for key, suspect in self._suspects.items():
            if not suspect.is_confirmed or clock - suspect.last_clock > self.idle_timeout:
                del self._suspects[key]
                return True
        return False

    def _collect_headers(self, end_row: int) -> None:
        """Move the suspects' unicast IP packets, up to `end_row` of the batch, to `_deferred`."""
        packets = self._batch
        span = slice(self._next_row, end_row)
        if packets is None or packets.transport is None or end_row <= self._next_row:
            return
        self._next_row = end_row
        self._segments = packets.segments
        macs = list({mac for _, mac in self._suspects})
        is_suspect_segment = np.zeros(len(self._segments), bool)
        for segment, _ in self._suspects:
            if segment in self._segments:
                is_suspect_segment[self._segments.index(segment)] = True
        rows = span.start + np.flatnonzero(is_suspect_segment.take(packets.segment[span]))
        rows = rows[np.isin(packets.src_mac.take(rows), macs) | np.isin(packets.dst_mac.take(rows), macs)]
        is_discovery = (packets.protocol[rows] == ICMPV6) & (packets.ttl[rows] == ON_LINK_HOP_LIMIT)
        rows = rows[(packets.transport.ip_length[rows] > 0) & (packets.dst_mac[rows] & GROUP_BIT == 0) & ~is_discovery]
        if not len(rows):
            return
        src_port = packets.transport.src_port[rows]
        dst_port = packets.transport.dst_port[rows]
        is_from_server = _rank_ports(src_port) < _rank_ports(dst_port)
        columns = (
            *packets.get_src_ips(rows),
            *packets.get_dst_ips(rows),
            packets.protocol[rows],
            np.where(is_from_server, src_port, dst_port),
            is_from_server,
            packets.segment[rows],
            packets.src_mac[rows],
            packets.dst_mac[rows],
            packets.transport.ip_length[rows],
            packets.time[rows],
            packets.clock[rows],
        )
        self._deferred = np.hstack([self._deferred, np.array(columns, np.int64)])

    def _count_packets(self, clock: int | None) -> None:
        end = self._deferred.shape[1] if clock is None else int(self._deferred[CLOCK].searchsorted(clock))
        if not end:
            return
        headers, self._deferred = np.hsplit(self._deferred, [end])
        for (segment, mac), suspect in self._suspects.items():
            is_involved = (headers[SRC_MAC] == mac) | (headers[DST_MAC] == mac)
            is_involved &= headers[CLOCK] > suspect.start.clock
            if is_involved.any() and segment in self._segments:
                selected = headers[:, is_involved & (headers[SEGMENT] == self._segments.index(segment))]
                _add_packets(suspect, selected, selected[DST_MAC] == mac)


def _rank_ports(ports: Column) -> Column:
    """Of two ports, the server's has the lower rank: a known service, or else the lower number."""
    return np.where(np.isin(ports, SERVICE_PORTS), ports, ports + (1 << 16))


def _add_packets(suspect: Suspect, headers: Column, is_received: Column) -> None:
    if not headers.size:
        return
    keys = np.vstack([headers[:SEGMENT], is_received])
    order = np.lexsort(keys)  # stable, so each group stays in the order of time
    starts = np.flatnonzero(np.r_[True, np.diff(keys[:, order]).any(axis=0)])
    ends = np.r_[starts[1:], len(order)]
    first_rows = order[starts]
    groups = np.vstack(
        [
            keys[:, first_rows],
            ends - starts,
            np.add.reduceat(headers[LENGTH, order], starts),
            headers[TIME, first_rows],
            headers[TIME, order[ends - 1]],
        ]
    )
    for group in groups[:, first_rows.argsort()].T.tolist():
        src_prefix, src_ip, dst_prefix, dst_ip, protocol, server_port, is_from_server, is_to_suspect = group[:8]
        packet_count, byte_count, first_time, last_time = group[8:]
        key = ConversationKey(whole_ip(src_prefix, src_ip), whole_ip(dst_prefix, dst_ip), protocol, server_port)
        reverse_key = ConversationKey(key.server_ip, key.client_ip, protocol, server_port)
        # Without distinct ports, the client is the end that sent first.
        if is_from_server or (key not in suspect.conversations and reverse_key in suspect.conversations):
            key = reverse_key
            is_from_server = True
        if key not in suspect.conversations and len(suspect.conversations) >= MAX_CONVERSATIONS:
            suspect.has_overflowed = True
            continue
        counts = suspect.conversations.setdefault(key, ConversationCounts(first_time, last_time))
        counts.last_time = max(counts.last_time, last_time)
        counts.packets[bool(is_from_server), bool(is_to_suspect)] += packet_count
        counts.bytes[bool(is_from_server), bool(is_to_suspect)] += byte_count


def _select_directions(key: ConversationKey, state: IncidentState) -> list[bool]:
    """Return the directions of a conversation that the incident diverted, each as whether the server is the sender."""
    is_spoof = state.kind == SPOOF.name
    if state.suspect_ip in (key.client_ip, key.server_ip):
        # The suspect's own traffic, unless a forged name has led a victim to its address.
        return [False, True] if not is_spoof and key.client_ip in state.victims else []

    def is_deceived(ip: int) -> bool:
        return ip != state.ip and (ip in state.victims or state.broadcast or not state.victims)

    if not is_spoof:
        return [False, True] if is_deceived(key.client_ip) or is_deceived(key.server_ip) else []
    # A poisoned cache diverts only what its host sends. The other direction belongs to the other address's incident.
    ends = {False: (key.client_ip, key.server_ip), True: (key.server_ip, key.client_ip)}
    return [direction for direction, (src_ip, dst_ip) in ends.items() if dst_ip == state.ip or is_deceived(src_ip)]


def _build_conversation(key: ConversationKey, counts: ConversationCounts, directions: list[bool]) -> Conversation:
    def count_once(counter: Counter[tuple[bool, bool]]) -> int:
        """A relayed packet is seen on its way to the suspect, on its way from it, or both."""
        return sum(max(counter[direction, True], counter[direction, False]) for direction in directions)

    service = SERVICES.get((key.protocol, key.server_port))
    return Conversation(
        client_ip=ip_text(key.client_ip),
        server_ip=ip_text(key.server_ip),
        protocol=PROTOCOL_NAMES.get(key.protocol, str(key.protocol)),
        server_port=key.server_port or None,
        service=service.name if service else None,
        unencrypted=service.is_unencrypted if service else None,
        packets=count_once(counts.packets),
        bytes=count_once(counts.bytes),
        first_time=format_time(counts.first_time),
        last_time=format_time(counts.last_time),
    )
