"""The `new_router` inspector: the first IPv6 router advertisement from a MAC."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from arpwarden import (
    ROUTER_ADVERT,
    SECOND,
    Alert,
    IncidentKind,
    Inspector,
    Moment,
    Options,
    Packets,
    Segment,
    Severity,
    hookimpl,
    is_station,
    whole_ip,
)

NEW_ROUTER = IncidentKind(
    name="new_router",
    title="New IPv6 router",
    headline="{suspect} has begun to advertise itself as an IPv6 router",
    rule_id=1_557_007,
    advice=(
        "Ask the network team whether this is one of their routers. If so, put it in the inventory.\n"
        "If not, find it from the switch. Devices may be sending their IPv6 traffic through it."
    ),
    display_filter="icmpv6.type == 134",
)

LEARNING_PERIOD = 600 * SECOND  # by then, every router with default timers has sent an advertisement
RATE_WINDOW = 10 * SECOND
MAX_ROUTERS_PER_WINDOW = 64  # on one segment; further MACs are examined when they advertise again


class NewRouterInspector(Inspector):
    """Reports each MAC that starts to send IPv6 router advertisements."""

    kinds = (NEW_ROUTER,)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._window = 0
        self._examined: set[tuple[int, int]] = set()  # segment index and MAC, in the current window
        self._examined_counts: Counter[int] = Counter()

    @cached_property
    def _routed_segments(self) -> set[Segment]:
        return {segment for segment, _ in self.network.list_routers()}

    def inspect(self, packets: Packets) -> Iterator[Alert | Moment]:
        arp = packets.arp
        advertisements = packets.router_advertisements
        if not len(advertisements):
            return
        default_router_rows = set(advertisements.row[advertisements.lifetime_seconds > 0].tolist())
        for index in (arp.icmp_type == ROUTER_ADVERT).nonzero()[0].tolist():
            row = arp.row[index]
            mac = int(arp.sender_mac[index])
            if not is_station(mac):
                mac = int(packets.src_mac[row])
            if self._admit(int(packets.segment[row]), mac, int(packets.clock[row])):
                at = Moment.from_row(packets, row)
                yield at
                ip = whole_ip(int(arp.sender_prefix[index]), int(arp.sender_ip[index]))
                segment = packets.segments[packets.segment[row]]
                yield from self._record_advertisement(at, segment, mac, ip, row in default_router_rows)

    def _admit(self, segment_index: int, mac: int, clock: int) -> bool:
        """Return whether to examine this advertisement: the first of its MAC in the window, within the rate limit."""
        if clock // RATE_WINDOW != self._window:
            self._window = clock // RATE_WINDOW
            self._examined.clear()
            self._examined_counts.clear()
        if (segment_index, mac) in self._examined or self._examined_counts[segment_index] >= MAX_ROUTERS_PER_WINDOW:
            return False
        self._examined.add((segment_index, mac))
        self._examined_counts[segment_index] += 1
        return True

    def _record_advertisement(
        self, at: Moment, segment: Segment, mac: int, ip: int, is_default_router: bool
    ) -> Iterator[Alert]:
        is_first_router = segment not in self._routed_segments
        self._routed_segments.add(segment)
        if not self.network.record_router(segment, mac, at.time):
            return
        severity: Severity
        if self.network.is_in_inventory(mac) or self.network.is_own_mac(mac):
            severity = "info"
        elif at.clock > LEARNING_PERIOD:
            severity = "medium" if is_default_router else "low"  # a Thread border router has lifetime 0
        else:
            severity = "info" if is_first_router else "low"
        yield Alert(
            kind=NEW_ROUTER,
            at=at,
            segment=segment,
            key=severity,  # not the MAC, which an attacker can vary without limit
            severity=severity,
            suspect_mac=mac,
            suspect_ip=ip,
            reasons=[f"It sent a router advertisement (frame {at.frame})."],
        )


@hookimpl
def arpwarden_inspector() -> type[Inspector]:
    return NewRouterInspector
