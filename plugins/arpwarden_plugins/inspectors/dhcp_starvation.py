"""The `dhcp_starvation` inspector: forged clients that exhaust a DHCP server's pool.

Many clients at once are also what a ward looks like when power returns, so only clients with a sign of forgery count.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from arpwarden import SECOND, Alert, IncidentKind, Inspector, Moment, Options, Packets, Segment, hookimpl, is_station
from arpwarden.packets.messages import Dhcp
from arpwarden_plugins.inspectors.base import CAPACITY, MessageInspector
from arpwarden_plugins.inspectors.hosts import get_oui, is_locally_administered
from arpwarden_plugins.inspectors.messages import Message
from arpwarden_plugins.inspectors.tables import MAX_GROUPS, BoundedDict, RateWindows

DHCP_STARVATION = IncidentKind(
    name="dhcp_starvation",
    title="DHCP starvation",
    default_severity="high",
    headline="DHCP starvation by {suspect}",
    technique="T1499.002",
    rule_id=1_557_012,
    advice="Find the switch port with an unusual number of MAC addresses and disconnect it.\n"
    "Delete the forged leases on the DHCP server, so that devices can get addresses again.\n"
    "Watch for a rogue DHCP server, which often follows. Port security and DHCP snooping prevent both.",
    display_filter="dhcp",
)

WINDOW = 120 * SECOND
WEIGHT_LIMIT = 50  # of the forged clients in WINDOW
MAX_CLIENTS_PER_SOURCE = 4  # a wireless bridge or a host with containers has several
CONFIRMATION_TIMEOUT = 5 * SECOND  # by then a real client has sent ARP or repeated its DISCOVER
BURST_LIMIT = 100  # unconfirmed clients with random MACs within BURST_WINDOW
BURST_WINDOW = SECOND


class Sign(NamedTuple):
    weight: int
    description: str


INVALID_MAC = Sign(10, "has a MAC that no network interface can have")
SHARED_SOURCE = Sign(2, "shares its Ethernet source with many others")
NO_DISCOVER = Sign(2, "accepted an offer for which it had not asked")
SILENT = Sign(1, "has a random MAC and never used the network")
BURST = Sign(1, f"is one of over {BURST_LIMIT} with random MACs in one second")


@dataclass(slots=True)
class Client:
    message: Message  # its first
    has_retried: bool = False


@dataclass(slots=True)
class SegmentState:
    unconfirmed: deque[Client] = field(default_factory=lambda: deque(maxlen=4 * BURST_LIMIT))
    forged_count: int = 0  # since `first_forged`
    first_forged: Moment | None = None
    last_forged_clock: int = 0


class DhcpStarvationInspector(MessageInspector):
    """Reports DHCP requests from many forged clients."""

    kinds = (DHCP_STARVATION,)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._segments: BoundedDict[Segment, SegmentState] = BoundedDict(MAX_GROUPS, lambda state: state.forged_count)
        self._forged_rates: RateWindows[Segment] = RateWindows(WEIGHT_LIMIT, WINDOW)
        self._random_mac_rates: RateWindows[Segment] = RateWindows(BURST_LIMIT, BURST_WINDOW)
        self._clients: BoundedDict[tuple[Segment, int, int, int], Client] = BoundedDict(CAPACITY)
        self._client_counts: BoundedDict[int, int] = BoundedDict(CAPACITY, int)  # by Ethernet source
        self._ouis: BoundedDict[int, int] = BoundedDict(CAPACITY, int)  # the number of clients with each

    def select_tables(self, packets: Packets) -> Sequence[Any]:
        dhcp = packets.dhcp
        if not len(dhcp):
            return ()
        is_request = (dhcp.message_type == Dhcp.DISCOVER) | (dhcp.message_type == Dhcp.REQUEST)
        return (dhcp.select(is_request & (dhcp.relay_ip == 0) & (dhcp.client_ip == 0)),)

    def inspect_message(self, message: Message) -> Iterator[Alert | Moment]:
        body = message.body
        clock = message.at.clock
        state = self._segments.get(message.segment) or self._segments.add(message.segment, SegmentState())
        key = message.segment, message.src_mac, body.client_mac, body.client_id_hash
        if client := self._clients.get(key):
            is_later = clock - client.message.at.clock > SECOND  # not a mirror port's duplicate
            client.has_retried |= body.message_type == Dhcp.DISCOVER and is_later
        elif sign := self._classify_client(state, self._clients.add(key, Client(message))):
            yield from self._record_forged_client(state, message, message, sign)

        while state.unconfirmed and clock - state.unconfirmed[0].message.at.clock >= CONFIRMATION_TIMEOUT:
            client = state.unconfirmed.popleft()
            yield message.at
            is_recent = clock - client.message.at.clock < WINDOW
            is_real = client.has_retried or self.network.is_known_device(message.segment, client.message.src_mac)
            if is_recent and not is_real:
                yield from self._record_forged_client(state, message, client.message, SILENT)

    def _classify_client(self, state: SegmentState, client: Client) -> Sign | None:
        """Return the sign of forgery in a new client's first message. A client with a random MAC is queued."""
        message = client.message
        body = message.body
        client_count = self._client_counts.add(message.src_mac, self._client_counts.get(message.src_mac, 0) + 1)
        # Some links carry no Ethernet source, so only a multicast one is invalid.
        if not is_station(body.client_mac) or (message.src_mac and not is_station(message.src_mac)):
            return INVALID_MAC
        if message.src_mac and client_count > MAX_CLIENTS_PER_SOURCE:
            return SHARED_SOURCE
        if body.message_type == Dhcp.REQUEST and body.server_id and body.requested_ip:
            return NO_DISCOVER
        oui = get_oui(body.client_mac)
        is_new_oui = self._ouis.add(oui, self._ouis.get(oui, 0) + 1) == 1
        if is_new_oui or is_locally_administered(body.client_mac):
            if self._random_mac_rates.record(message.segment, message.at.clock):
                return BURST
            state.unconfirmed.append(client)
        return None

    def _record_forged_client(
        self, state: SegmentState, message: Message, forged: Message, sign: Sign
    ) -> Iterator[Alert]:
        clock = message.at.clock
        if state.first_forged is None or clock - state.last_forged_clock > WINDOW:
            state.first_forged = forged.at
            state.forged_count = 0
        state.last_forged_clock = clock
        state.forged_count += 1
        if not self._forged_rates.record(message.segment, clock, sign.weight):
            return
        first = state.first_forged
        # A source that is itself random identifies nobody.
        is_identified = (
            is_station(forged.src_mac) and self._client_counts.get(forged.src_mac, 0) > MAX_CLIENTS_PER_SOURCE
        )
        yield Alert(
            kind=DHCP_STARVATION,
            at=message.at,
            segment=message.segment,
            suspect_mac=forged.src_mac if is_identified else None,
            reasons=[
                f"At least {state.forged_count:,} forged DHCP clients asked for addresses in "
                f"{(clock - first.clock) / SECOND:.1f} s (from frame {first.frame}).",
                f"The latest {sign.description} (frame {forged.at.frame}).",
            ],
            cited_frames=[first.frame, forged.at.frame],
        )


@hookimpl
def arpwarden_inspector() -> type[Inspector]:
    return DhcpStarvationInspector
