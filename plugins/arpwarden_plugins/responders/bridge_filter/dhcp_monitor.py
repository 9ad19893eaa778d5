"""Checks that clients have another DHCP server, so that dropping the suspect's replies leaves none without a lease."""

import math
import time

from arpwarden_plugins.responders.bridge_filter.nftables import Nftables, TableSet
from arpwarden_plugins.responders.bridge_filter.rules import Table

REPLY_WINDOW_SECONDS = 4.0  # a server that pings an address before it offers it takes up to 3 s


class DhcpMonitor:
    """Compares the times of the suspect's replies with those of other servers' replies."""

    def __init__(self) -> None:
        self._counters: TableSet | None = None
        self._counts: dict[str, int] = {}
        self._other_replied_at = -math.inf
        self._suspect_replied_at = -math.inf
        self._unmatched_since = math.inf  # the suspect's first reply after the last one of another server

    @property
    def is_only_server(self) -> bool:
        """Whether no other server has replied shortly before or shortly after the suspect. Either can be the faster."""
        has_waited = time.monotonic() - self._unmatched_since >= REPLY_WINDOW_SECONDS
        return has_waited and self._suspect_replied_at - self._other_replied_at > REPLY_WINDOW_SECONDS

    def update(self, nftables: Nftables, counter_table: Table) -> None:
        if self._counters is None or self._counters.tables != [counter_table]:
            self.stop_counting()
            self._counters = TableSet(nftables, [counter_table])
            self._counts = {"suspect": 0, "others": 0}
        previous_counts = self._counts
        self._counts = {name: self._counters.read_counter(name) for name in previous_counts}
        now = time.monotonic()
        if self._counts["suspect"] > previous_counts["suspect"]:
            self._suspect_replied_at = now
            self._unmatched_since = min(self._unmatched_since, now)
        if self._counts["others"] > previous_counts["others"]:
            self._other_replied_at = now
            self._unmatched_since = math.inf

    def stop_counting(self) -> None:
        """The verdict is kept, so that a filter that was withdrawn is not applied again at the next retry."""
        if self._counters:
            self._counters.delete()
            self._counters = None
