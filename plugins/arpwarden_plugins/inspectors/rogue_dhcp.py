"""The `rogue_dhcp` inspector: a DHCPv4 or DHCPv6 server that hands out another router or DNS server."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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
    Severity,
    hookimpl,
    ip_text,
    is_link_local,
    is_station,
    mac_text,
    whole_ip,
)
from arpwarden.packets.messages import Dhcp, Dhcpv6, RouterAdvertisements
from arpwarden_plugins.inspectors.base import CAPACITY, MessageInspector, build_alert, cite_frame
from arpwarden_plugins.inspectors.hosts import DhcpClients, HostList
from arpwarden_plugins.inspectors.messages import Message
from arpwarden_plugins.inspectors.tables import BoundedDict, PeerTable

ROGUE_DHCP = IncidentKind(
    name="rogue_dhcp",
    title="Rogue DHCP server",
    default_severity="high",
    headline="{suspect} acts as a rogue DHCP server",
    technique="T1557.003",
    rule_id=1_557_011,
    advice="Find the suspect's switch port and disconnect it, unless it is a medical device.\n"
    "Renew the leases of the listed clients, which may use the wrong router or DNS server.\n"
    "Enable DHCP snooping on the switches. If the server is legitimate, list it in the option servers.",
    display_filter="dhcp || dhcpv6",
    retention_priority=1,
)

CLIENT_PORT = 68
SENIORITY = 600 * SECOND  # a server that was observed this long before another is the established one
SERVER_TIMEOUT = 86_400 * SECOND  # a server that is silent for longer may have been replaced
MIN_NORMAL_LEASE_SECONDS = 601
DEFAULT_MASK = 0xFFFF_FF00


class RogueDhcpOptions(Options):
    servers: tuple[str, ...] = ()  # the MACs or IPs of all legitimate servers and relays


class Offer(msgspec.Struct, frozen=True):
    """The settings in a server's latest reply. Addresses that it lacks are 0."""

    source_ip: int
    dns_server_ip: int
    router_ip: int = 0
    subnet: int = 0
    mask: int = 0
    is_relayed: bool = False
    has_wpad: bool = False
    has_routes: bool = False
    has_short_lease: bool = False


@dataclass(slots=True)
class Server:
    mac: int
    offer: Offer
    first_clock: int
    last_clock: int = 0
    frame: int = 0  # of its latest reply; 0 if that preceded a restart
    is_own: bool = False
    is_listed: bool = False
    is_rogue: bool = False


class RogueDhcpInspector(MessageInspector):
    """Reports a DHCP server whose settings contradict those of the legitimate one."""

    options: RogueDhcpOptions
    kinds = (ROGUE_DHCP,)

    def __init__(self, options: RogueDhcpOptions) -> None:
        super().__init__(options)
        self._listed_servers = HostList("inspectors.rogue_dhcp.servers", options.servers)
        self._servers: PeerTable[tuple[Segment, bool], Server] = PeerTable()  # by segment and whether it is DHCPv6
        self._first_responders: BoundedDict[tuple[Segment, int, int], Server] = BoundedDict(CAPACITY)  # by exchange
        self._router_macs: BoundedDict[int, None] = BoundedDict(CAPACITY)  # of IPv6
        self._clients = DhcpClients()

    def select_tables(self, packets: Packets) -> Sequence[Any]:
        dhcp = packets.dhcp
        if len(dhcp):  # between a relay and its server, messages belong to another segment
            dhcp = dhcp.select((packets.dst_port[dhcp.row] == CLIENT_PORT) | (dhcp.relay_ip == 0))
        return dhcp, packets.dhcpv6, packets.router_advertisements

    def inspect_message(self, message: Message) -> Iterator[Alert | Moment]:
        body = message.body
        if not is_station(message.src_mac):
            return
        if message.table is RouterAdvertisements:
            if body.lifetime_seconds or body.prefix_count:
                self._router_macs.add(message.src_mac, None)
        elif message.table is Dhcpv6:
            if body.message_type in (Dhcpv6.ADVERTISE, Dhcpv6.REPLY) and not body.is_relayed:
                yield from self._inspect_reply(message, _read_dhcpv6_offer(message))
        elif body.message_type in (Dhcp.OFFER, Dhcp.ACK):
            if body.your_ip or body.has_wpad:  # otherwise it answers an INFORM, or is for PXE only
                yield from self._inspect_reply(message, _read_dhcp_offer(message))
        elif body.message_type == Dhcp.REQUEST:
            self._clients.record_message(message)
            if body.server_id:
                yield from self._inspect_selection(message)

    def export_state(self) -> object:
        return [(key, server.mac, server.offer) for key, server in self._servers.list_peers() if not server.is_rogue]

    def restore_state(self, state: Any) -> None:
        for key, mac, offer in msgspec.convert(state, list[tuple[tuple[Segment, bool], int, Offer]]):
            self._servers.add(key, mac, Server(mac, offer, -SENIORITY))

    def _inspect_reply(self, message: Message, offer: Offer) -> Iterator[Alert | Moment]:
        body = message.body
        is_dhcpv6 = message.table is Dhcpv6
        key = message.segment, is_dhcpv6
        server = self._servers.get_peers(key).get(message.src_mac)
        server = server or self._servers.add(key, message.src_mac, Server(message.src_mac, offer, message.at.clock))
        server.offer = offer
        server.last_clock = message.at.clock
        server.frame = message.at.frame
        server.is_own = message.outgoing
        yield message.at
        server.is_listed = self._listed_servers.includes_sender(
            self.network, message.segment, server.mac, message.src_ip
        )
        exchange = message.segment, body.transaction_id, body.client_id_hash if is_dhcpv6 else body.client_mac
        first_responder = self._first_responders.get(exchange) or self._first_responders.add(exchange, server)

        if server.is_listed or (server.is_own and first_responder is server):
            return
        if self._listed_servers and not server.is_own:
            yield self._build_alert(message, server, None, "high", "It is not among the configured DHCP servers.")
        elif is_dhcpv6 and is_link_local(whole_ip(body.assigned_prefix, body.assigned_ip)):
            reason = "It leases link-local addresses, which no legitimate DHCPv6 server does."
            yield self._build_alert(message, server, None, "high", reason)
        elif is_dhcpv6 and self._is_link_local_resolver(message, offer):
            reason = "It names its own link-local address as the DNS server, although it is not a router."
            yield self._build_alert(message, server, None, "medium", reason)
        elif first_responder is not server:
            yield from self._compare_servers(message, server, first_responder)
        else:
            for other in self._servers.list_established(key):
                is_current = message.at.clock - other.last_clock < SERVER_TIMEOUT
                if other is not server and is_current and _serve_same_subnet(offer, other.offer):
                    yield from self._compare_servers(message, server, other)

    def _is_link_local_resolver(self, message: Message, offer: Offer) -> bool:
        """A router may do this too, but clients solicit only after its advertisement, which then has been seen."""
        is_router = message.src_mac in self._router_macs
        serves_ipv4 = message.src_mac in self._servers.get_peers((message.segment, False))
        is_own_address = offer.dns_server_ip == offer.source_ip and is_link_local(offer.source_ip)
        return message.body.message_type == Dhcpv6.ADVERTISE and is_own_address and not (is_router or serves_ipv4)

    def _inspect_selection(self, message: Message) -> Iterator[Alert | Moment]:
        """A broadcast REQUEST shows which server a client chose, even if that server's unicast offer was not seen."""
        body = message.body
        known = self._first_responders.get((message.segment, body.transaction_id, body.client_mac))
        if known is None or known.is_rogue or not known.offer.mask or not body.requested_ip:
            return
        servers = self._servers.get_peers((message.segment, False)).values()
        if any(server.offer.subnet == body.requested_ip & server.offer.mask for server in servers if server.offer.mask):
            return
        yield message.at
        mac = self.network.get_holder_mac(message.segment, body.server_id)
        if not self._listed_servers.includes(mac, body.server_id):
            reason = (
                f"{mac_text(body.client_mac)} accepted {ip_text(body.requested_ip)} from {ip_text(body.server_id)} "
                f"(frame {message.at.frame}), although {mac_text(known.mac)} offered another subnet "
                f"(frame {known.frame})."
            )
            yield build_alert(
                ROGUE_DHCP,
                message,
                severity="medium",
                suspect_mac=mac,
                suspect_ip=body.server_id,
                owner_mac=known.mac,
                reasons=[reason],
                cited_frames=[known.frame, message.at.frame],
            )

    def _compare_servers(self, message: Message, first: Server, second: Server) -> Iterator[Alert]:
        rogue, legitimate = sorted((first, second), key=lambda server: self._rank_trust(server, first, second))
        offer = rogue.offer
        expected = legitimate.offer
        severity: Severity = "high"
        if offer.router_ip and expected.router_ip and offer.router_ip != expected.router_ip:
            difference = f"the router {ip_text(expected.router_ip)}"
        elif offer.has_wpad > expected.has_wpad or offer.has_routes > expected.has_routes:
            difference = "no such proxy (WPAD) or static routes"
        elif offer.dns_server_ip and expected.dns_server_ip and offer.dns_server_ip != expected.dns_server_ip:
            difference = f"the DNS server {ip_text(expected.dns_server_ip)}"
            # Two directory servers often list themselves first, so this alone does not show an attack.
            is_suspicious = offer.has_short_lease or rogue.mac in self._clients or _is_senior(legitimate, rogue)
            severity = "medium" if is_suspicious and not offer.is_relayed else "low"
        else:
            return
        reason = f"The server {mac_text(legitimate.mac)} gives {difference}{cite_frame(legitimate.frame)}."
        if self._rank_trust(rogue, first, second) == self._rank_trust(legitimate, first, second):
            reasons = [_describe_offer(rogue), reason, "The frames do not show which of the two is legitimate."]
            cited_frames = [server.frame for server in (first, second) if server.frame]
            severity = "low" if severity == "low" else "medium"
            yield build_alert(ROGUE_DHCP, message, severity=severity, reasons=reasons, cited_frames=cited_frames)
        else:
            yield self._build_alert(message, rogue, legitimate, severity, reason)

    def _rank_trust(self, server: Server, first: Server, second: Server) -> tuple[bool, ...]:
        """Return the evidence that `server`, one of `first` and `second`, is legitimate: the hardest to forge first."""
        other = second if server is first else first
        offer = server.offer
        router_index = offer.router_ip & ~offer.mask
        return (
            server.is_own or server.is_listed,
            not server.is_rogue,
            _is_senior(server, other),
            server.mac not in self._clients,
            offer.is_relayed,
            other.offer.router_ip == offer.source_ip,
            offer.mask != 0 and (router_index == 1 or router_index >= (0xFFFF_FFFF & ~offer.mask) - 2),  # convention
            offer.router_ip != offer.source_ip,
            not (offer.has_wpad or offer.has_routes),
            offer.dns_server_ip != offer.source_ip,
            not offer.has_short_lease,
        )

    def _build_alert(
        self, message: Message, rogue: Server, legitimate: Server | None, severity: Severity, reason: str
    ) -> Alert:
        rogue.is_rogue |= severity != "low"
        is_lease = message.table is Dhcp and message.body.message_type == Dhcp.ACK and message.src_mac == rogue.mac
        is_borrowed_ip = legitimate is not None and legitimate.offer.source_ip == rogue.offer.source_ip
        is_borrowed_ip |= self._listed_servers.includes(ip=rogue.offer.source_ip)
        return build_alert(
            ROGUE_DHCP,
            message,
            severity=severity,
            suspect_mac=rogue.mac,
            suspect_ip=None if is_borrowed_ip else rogue.offer.source_ip or None,
            owner_mac=legitimate.mac if legitimate else None,
            victims=[message.body.your_ip] if is_lease and message.body.your_ip else [],
            reasons=[_describe_offer(rogue), reason],
            cited_frames=[server.frame for server in (rogue, legitimate) if server and server.frame],
        )


def _read_dhcp_offer(message: Message) -> Offer:
    body = message.body
    mask = body.subnet_mask or DEFAULT_MASK
    return Offer(
        source_ip=message.src_ip,
        dns_server_ip=body.dns_server_ip,
        router_ip=body.router_ip,
        subnet=(body.your_ip or body.client_ip) & mask,
        mask=mask,
        is_relayed=bool(body.relay_ip),
        has_wpad=body.has_wpad,
        has_routes=body.has_classless_routes,
        has_short_lease=0 < body.lease_seconds < MIN_NORMAL_LEASE_SECONDS,
    )


def _read_dhcpv6_offer(message: Message) -> Offer:
    body = message.body
    return Offer(
        source_ip=message.src_ip,
        dns_server_ip=whole_ip(body.dns_server_prefix, body.dns_server_ip),
        has_short_lease=0 < body.lease_seconds < MIN_NORMAL_LEASE_SECONDS,
    )


def _serve_same_subnet(first: Offer, second: Offer) -> bool:
    return (first.subnet ^ second.subnet) & first.mask & second.mask == 0


def _is_senior(server: Server, other: Server) -> bool:
    return server.first_clock + SENIORITY <= other.first_clock


def _describe_offer(server: Server) -> str:
    offer = server.offer
    addresses = {"the router": offer.router_ip, "the DNS server": offer.dns_server_ip}
    settings = [f"{role} {ip_text(ip)}" for role, ip in addresses.items() if ip]
    if offer.has_wpad:
        settings.append("a proxy (WPAD)")
    if offer.has_routes:
        settings.append("static routes")
    text = " and ".join(settings) or "an address"
    return f"{mac_text(server.mac)} answered a DHCP client with {text}{cite_frame(server.frame)}."


@hookimpl
def arpwarden_inspector() -> type[Inspector]:
    return RogueDhcpInspector
