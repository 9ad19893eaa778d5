"""The `rogue_ra` inspector: IPv6 router advertisements that divert traffic or withdraw the legitimate router."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from arpwarden import (
    SECOND,
    Alert,
    IncidentKind,
    Inspector,
    Moment,
    Options,
    Packets,
    Segment,
    hookimpl,
    ip_text,
    mac_text,
    whole_ip,
)
from arpwarden.packets.messages import RouterOptions
from arpwarden_plugins.inspectors.base import MessageInspector, build_alert, cite_frame
from arpwarden_plugins.inspectors.hosts import HostList
from arpwarden_plugins.inspectors.messages import Message
from arpwarden_plugins.inspectors.tables import PeerTable, RateWindows

ROGUE_RA = IncidentKind(
    name="rogue_ra",
    title="Rogue router advertisement",
    default_severity="high",
    headline="{suspect} sends rogue IPv6 router advertisements",
    technique="T1557",
    rule_id=1_557_014,
    advice="Find the suspect's switch port and disconnect it, unless it is a medical device.\n"
    "Devices keep the advertised router and DNS server until their lifetime ends or the link is reset.\n"
    "Enable RA Guard on the switches. If the router is legitimate, list it in the option routers.",
    display_filter="icmpv6.type == 134",
    retention_priority=1,
)

SENIORITY = 600 * SECOND  # the longest interval between advertisements with default timers
MAX_WIDE_ROUTE_LENGTH = 16  # a Thread border router announces its own /64
MAX_OPTIONS = 16
FLOOD_LIMIT = 10  # new routers on one segment within FLOOD_WINDOW
FLOOD_WINDOW = 10 * SECOND


class RogueRaOptions(Options):
    routers: tuple[str, ...] = ()  # the MACs of all legitimate routers, or their link-local addresses


class Advertisement(msgspec.Struct, frozen=True):
    source_ip: int
    is_default_router: bool
    has_high_preference: bool
    has_wide_route: bool
    prefixes: frozenset[int]
    dns_servers: frozenset[int]

    @property
    def attracts_traffic(self) -> bool:
        return self.is_default_router or self.has_wide_route or bool(self.dns_servers)


@dataclass(slots=True)
class Router:
    mac: int
    advertisement: Advertisement
    first_clock: int
    last_clock: int = 0
    frame: int = 0  # of its latest advertisement; 0 if that preceded a restart
    was_default_router: bool = False
    is_trusted: bool = False  # a listed MAC, the trusted owner of a listed IP, or the sensor's host
    is_rogue: bool = False


class RogueRaInspector(MessageInspector):
    """Reports router advertisements that contradict those of the legitimate routers."""

    options: RogueRaOptions
    kinds = (ROGUE_RA,)

    def __init__(self, options: RogueRaOptions) -> None:
        super().__init__(options)
        self._listed_routers = HostList("inspectors.rogue_ra.routers", options.routers)
        self._routers: PeerTable[Segment, Router] = PeerTable()
        self._new_router_rates: RateWindows[Segment] = RateWindows(FLOOD_LIMIT, FLOOD_WINDOW)
        self._options: list[Any] = []  # of the advertisement that follows them in the iteration

    def select_tables(self, packets: Packets) -> Sequence[Any]:
        return packets.router_options, packets.router_advertisements

    def inspect_message(self, message: Message) -> Iterator[Alert | Moment]:
        if message.table is RouterOptions:
            self._options.append(message.body)
            return
        advertisement = _read_advertisement(message, self._options[:MAX_OPTIONS])
        self._options = []
        segment = message.segment
        router = self._routers.get_peers(segment).get(message.src_mac)
        if router is None:
            router = self._routers.add(
                segment, message.src_mac, Router(message.src_mac, advertisement, message.at.clock)
            )
            yield message.at
            is_known = self.network.is_known_device(segment, message.src_mac)  # then it is examined even in a flood
            if self._new_router_rates.record(segment, message.at.clock) and not is_known:
                router.is_rogue = True
                reason = f"At least {FLOOD_LIMIT} new MACs advertised a router within 10 s (frame {message.at.frame})."
                yield build_alert(ROGUE_RA, message, reasons=[reason])
                return
        router.advertisement = advertisement
        router.last_clock = message.at.clock
        router.frame = message.at.frame
        router.was_default_router |= advertisement.is_default_router
        owner_macs: Sequence[int] = ()
        if self._listed_routers.includes(ip=message.src_ip):
            yield message.at
            owner_macs = self.network.get_owner_macs(segment, message.src_ip)
        router.is_trusted = message.outgoing or self._listed_routers.includes(router.mac) or router.mac in owner_macs

        others = [other for other in self._routers.list_established(segment) if other is not router]
        for other in others:
            if (
                other.advertisement.source_ip == message.src_ip
                and router.was_default_router != other.was_default_router
            ):
                suspect, victim = sorted((router, other), key=lambda peer: peer.was_default_router)
                reason = f"It withdraws the router {ip_text(message.src_ip)}, which is at {mac_text(victim.mac)}"
                yield _build_alert(message, suspect, victim, [f"{reason}{cite_frame(victim.frame)}."])
                return
        if not advertisement.attracts_traffic:
            return
        if not self._listed_routers:
            yield from _compare_routers(message, router, others)
        elif not router.is_trusted:
            yield from self._inspect_sender(message, router, others, owner_macs)

    def export_state(self) -> object:
        return [
            (segment, router.mac, router.advertisement, router.was_default_router)
            for segment, router in self._routers.list_peers()
            if not router.is_rogue
        ]

    def restore_state(self, state: Any) -> None:
        rows = msgspec.convert(state, list[tuple[Segment, int, Advertisement, bool]])
        for segment, mac, advertisement, was_default_router in rows:
            router = Router(mac, advertisement, -SENIORITY, was_default_router=was_default_router)
            self._routers.add(segment, mac, router)

    def _inspect_sender(
        self, message: Message, router: Router, others: list[Router], owner_macs: Sequence[int]
    ) -> Iterator[Alert]:
        """Examine a router whose MAC is not listed. `owner_macs` are trusted to hold its source IP."""
        if not self._listed_routers.includes(ip=message.src_ip):
            yield _build_alert(message, router, None, ["It is not among the configured routers."])
            return
        # An advertisement is itself a claim, so the current holder of the source IP proves nothing.
        reason = f"It uses the address of the configured router {ip_text(message.src_ip)}"
        rival = next((other for other in others if other.advertisement.source_ip == message.src_ip), None)
        if rival is None and owner_macs:
            reasons = [f"{reason}, which is at {mac_text(owner_macs[0])}."]
            yield replace(_build_alert(message, router, None, reasons), suspect_ip=None)
        elif rival and rival.advertisement != router.advertisement:  # a failover pair advertises the same settings
            suspect, other = _order_by_trust(router, rival)
            reasons = [f"{reason}, with other settings than {mac_text(other.mac)}{cite_frame(other.frame)}."]
            yield _build_alert(message, suspect, other, reasons)


def _compare_routers(message: Message, router: Router, others: list[Router]) -> Iterator[Alert]:
    other = next((other for other in others if other.advertisement.is_default_router), None)
    suspect = router
    if other:
        suspect, other = _order_by_trust(router, other)
    signs = _list_signs(suspect.advertisement)
    if other:
        signs += _list_differences(suspect, other)
    if signs and suspect.first_clock >= (other.first_clock if other else 0) + SENIORITY:
        signs.append("It appeared long after the segment was first observed.")
    # One sign alone also fits a primary router, or a second uplink.
    if len(signs) >= 2 and not suspect.is_trusted:
        yield _build_alert(message, suspect, other, signs)


def _read_advertisement(message: Message, options: Sequence[Any]) -> Advertisement:
    valid = [option for option in options if option.lifetime_seconds]

    def collect_addresses(option_type: int) -> frozenset[int]:
        selected = (option for option in valid if option.option_type == option_type)
        return frozenset(whole_ip(option.address_prefix, option.address_ip) for option in selected)

    return Advertisement(
        source_ip=message.src_ip,
        is_default_router=message.body.lifetime_seconds > 0,
        has_high_preference=message.body.preference > 0,
        has_wide_route=any(
            option.option_type == RouterOptions.ROUTE and 0 < option.prefix_length <= MAX_WIDE_ROUTE_LENGTH
            for option in valid
        ),
        prefixes=collect_addresses(RouterOptions.PREFIX),
        dns_servers=collect_addresses(RouterOptions.DNS_SERVER),
    )


def _list_signs(advertisement: Advertisement) -> list[str]:
    """Return the settings that serve to outrank another router."""
    signs = []
    if advertisement.has_high_preference:
        signs.append("It claims high preference.")
    if advertisement.has_wide_route:
        signs.append("It announces a route that overrides the default route for much of the address space.")
    return signs


def _list_differences(suspect: Router, other: Router) -> list[str]:
    advertised = suspect.advertisement
    expected = other.advertisement
    source = f"the router {mac_text(other.mac)}{cite_frame(other.frame)}"
    differences = []
    if advertised.prefixes and advertised.prefixes.isdisjoint(expected.prefixes):
        differences.append(f"It announces the prefix {ip_text(min(advertised.prefixes))}, unlike {source}.")
    if advertised.dns_servers and advertised.dns_servers.isdisjoint(expected.dns_servers):
        differences.append(f"It announces the DNS server {ip_text(min(advertised.dns_servers))}, unlike {source}.")
    return differences


def _order_by_trust(sender: Router, other: Router) -> tuple[Router, Router]:
    """Return the less trusted router first, which is `sender` if they are equal."""
    return (other, sender) if _rank_trust(other, sender) < _rank_trust(sender, other) else (sender, other)


def _rank_trust(router: Router, other: Router) -> tuple[int, ...]:
    is_senior = router.first_clock + SENIORITY <= other.first_clock
    sign_count = len(_list_signs(router.advertisement))
    return router.is_trusted, not router.is_rogue, is_senior, -sign_count, -router.first_clock


def _build_alert(message: Message, suspect: Router, other: Router | None, reasons: list[str]) -> Alert:
    suspect.is_rogue = True
    source_ip = suspect.advertisement.source_ip
    is_borrowed_ip = other is not None and other.advertisement.source_ip == source_ip
    return build_alert(
        ROGUE_RA,
        message,
        suspect_mac=suspect.mac or None,
        suspect_ip=None if is_borrowed_ip else source_ip,
        owner_mac=other.mac if other else None,
        reasons=[f"{mac_text(suspect.mac)} sent a router advertisement{cite_frame(suspect.frame)}.", *reasons],
        cited_frames=[router.frame for router in (suspect, other) if router and router.frame],
    )


@hookimpl
def arpwarden_inspector() -> type[Inspector]:
    return RogueRaInspector
