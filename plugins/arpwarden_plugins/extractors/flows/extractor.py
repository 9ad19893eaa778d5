"""Feeds packets to the flow table, and converts expired flows to feature rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from arpwarden import Column, Extractor, Options, Packets, Rows, Segment
from arpwarden_plugins.extractors.flows.features import FEATURE_NAMES, compute_features
from arpwarden_plugins.extractors.flows.flow_table import FlowTable
from arpwarden_plugins.extractors.flows.identifiers import IDENTITY_TYPES, ExpiredFlows
from arpwarden_plugins.extractors.flows.packet_groups import PacketGroups

MAX_FLOWS = 50_000
EVICTION_INTERVAL_PACKETS = 32_768  # counted in IP packets, so that eviction is independent of batch boundaries
MAX_ROWS_PER_BATCH = 8192


class Flows(Extractor):
    """Computes CICFlowMeter's features for each bidirectional IP flow."""

    features = dict.fromkeys(FEATURE_NAMES, 0)
    identities = IDENTITY_TYPES
    wants_transport = True

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._table = FlowTable(MAX_FLOWS + EVICTION_INTERVAL_PACKETS)
        self._segments: Sequence[Segment] = ()
        self._now = 0
        self._packet_count = 0

    def extract(self, packets: Packets) -> Iterator[Rows]:
        # A batch that was decoded before a reload enabled this extractor has no transport columns.
        if packets.transport is None or not len(packets):
            return
        self._segments = packets.segments
        pending_rows = np.flatnonzero(packets.transport.ip_length)
        while len(pending_rows):
            rows, pending_rows = np.split(pending_rows, [self._get_chunk_size(len(pending_rows))])
            self._now = int(packets.clock[rows[-1]])
            self._packet_count += len(rows)
            yield from self._build_rows(self._table.add(PacketGroups(packets, packets.transport, rows), self._now))
            if self._packet_count % EVICTION_INTERVAL_PACKETS == 0:
                yield from self._build_rows(self._table.evict_flows(MAX_FLOWS))
        yield from self.expire(int(packets.clock[-1]))

    def expire(self, clock: int | None) -> Iterator[Rows]:
        if clock is None:
            return self._build_rows(self._table.evict_flows(0))
        self._now = max(self._now, clock)
        return self._build_rows(self._table.expire(clock))

    def _get_chunk_size(self, pending_count: int) -> int:
        """Return the number of packets up to the next eviction, or `pending_count` if the table cannot overflow."""
        if len(self._table) + pending_count <= MAX_FLOWS:
            return pending_count
        return EVICTION_INTERVAL_PACKETS - self._packet_count % EVICTION_INTERVAL_PACKETS

    def _build_rows(self, flows: Column) -> Iterator[Rows]:
        order = np.lexsort((flows["first_frame"], flows["deadline"]))
        for start in range(0, len(flows), MAX_ROWS_PER_BATCH):
            batch = flows.take(order[start : start + MAX_ROWS_PER_BATCH])
            expired = ExpiredFlows(batch, batch["deadline"].clip(max=self._now), self._segments)
            yield Rows(compute_features(batch), expired.clock, expired.build_observation, expired.build_identities)
