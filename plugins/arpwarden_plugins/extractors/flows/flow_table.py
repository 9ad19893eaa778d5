"""The table of open flows."""

from itertools import repeat

import numpy as np

from arpwarden import Column
from arpwarden_plugins.extractors.flows.expiry import split_flows
from arpwarden_plugins.extractors.flows.flow_record import (
    FLOW_DTYPE,
    NEVER,
    get_packet_counts,
    initialise_flows,
    update_flows,
)
from arpwarden_plugins.extractors.flows.packet_groups import PacketGroups
from arpwarden_plugins.extractors.flows.running_stats import view_as_bytes


class FlowTable:
    """Holds up to `capacity` flows. Each public method returns the records of the flows that it ends.

    The lowest free slot is used first, so memory pages are allocated only on demand.
    """

    def __init__(self, capacity: int) -> None:
        self._flows = np.zeros(capacity, FLOW_DTYPE)
        # A contiguous copy, because every batch scans it. `NEVER` marks a free slot.
        self._deadlines = np.full(capacity, NEVER)
        self._slots_by_key: dict[bytes, int] = {}

    def __len__(self) -> int:
        return len(self._slots_by_key)

    def add(self, groups: PacketGroups, now: int) -> Column:
        slots = np.fromiter(map(self._slots_by_key.get, view_as_bytes(groups.keys).tolist(), repeat(-1)), np.int64)
        is_resumed = (slots >= 0) & (groups.clock[groups.starts] < self._deadlines[slots])
        slots = slots[is_resumed]
        resumed = groups.starts[is_resumed]
        starts, limits, deadlines = split_flows(
            groups, resumed, self._flows["limit"][slots], self._flows["fin_sent"][slots]
        )

        # `flows` holds the resumed records, then the new ones.
        is_new = ~np.isin(starts, resumed, kind="table")
        order = np.argsort(is_new, kind="stable")
        flows = np.zeros(len(starts), FLOW_DTYPE)
        resumed_flows, new_flows = np.split(flows, [len(slots)])
        self._flows.take(slots, out=resumed_flows, mode="clip")  # the default mode makes a second copy
        initialise_flows(new_flows, groups, starts[is_new])
        flows["limit"] = limits[order]
        flows["deadline"] = deadlines[order]
        flow_index = order.argsort(kind="stable").repeat(np.diff(starts, append=len(groups)))
        update_flows(flows, groups, flow_index)

        self._store_flows(slots, resumed_flows)
        expired_flows = self.expire(now)
        is_expired = new_flows["deadline"] <= now
        self._insert_flows(new_flows.compress(~is_expired))
        return np.append(view_as_bytes(expired_flows), view_as_bytes(new_flows)[is_expired]).view(FLOW_DTYPE)

    def expire(self, now: int) -> Column:
        return self._remove_flows(np.flatnonzero(self._deadlines <= now))

    def evict_flows(self, max_count: int) -> Column:
        """Reduce the table to `max_count` flows: lowest packet count first, which is a flood's own, then oldest."""
        slots = np.flatnonzero(self._deadlines != NEVER)
        if len(slots) <= max_count:
            return self._flows[:0]
        packet_counts = get_packet_counts(self._flows[: slots[-1] + 1])[slots]
        order = np.lexsort((self._flows["first_frame"][slots], packet_counts))
        return self._remove_flows(slots[order[: len(slots) - max_count]])

    def _insert_flows(self, flows: Column) -> None:
        if len(flows):
            slots = np.flatnonzero(self._deadlines == NEVER)[: len(flows)]
            self._slots_by_key.update(zip(view_as_bytes(flows["key"]).tolist(), slots.tolist(), strict=True))
            self._store_flows(slots, flows)

    def _store_flows(self, slots: Column, flows: Column) -> None:
        view_as_bytes(self._flows)[slots] = view_as_bytes(flows)
        self._deadlines[slots] = flows["deadline"]

    def _remove_flows(self, slots: Column) -> Column:
        flows = self._flows.take(slots)
        self._deadlines[slots] = NEVER
        for key in view_as_bytes(flows["key"]).tolist():
            del self._slots_by_key[key]
        return flows
