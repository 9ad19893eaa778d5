"""The `fhrp_hijack` inspector: an end host that takes over a VRRP or HSRP virtual router."""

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
    hookimpl,
    ip_text,
    is_ipv6,
    mac_text,
    whole_ip,
)
from arpwarden.packets.messages import Dhcp, Fhrp
from arpwarden_plugins.inspectors.base import MessageInspector, build_alert, cite_frame
from arpwarden_plugins.inspectors.hosts import DhcpClients, HostList, is_virtual_router_mac
from arpwarden_plugins.inspectors.messages import Message
from arpwarden_plugins.inspectors.tables import PeerTable

FHRP_HIJACK = IncidentKind(
    name="fhrp_hijack",
    title="VRRP or HSRP hijack",
    default_severity="high",
    headline="{suspect} takes over the virtual router {address}",
    technique="T1557",
    rule_id=1_557_017,
    advice="Check on the routers which of them is active. If none is, all routed traffic goes to the suspect.\n"
    "Find the suspect's switch port and disconnect it, unless it is a router or a medical device.\n"
    "Block VRRP and HSRP on access ports. If the router is legitimate, list it in the option routers.",
    display_filter="vrrp || hsrp",
    retention_priority=1,
)

PROTOCOL_NAMES = {Fhrp.VRRP: "VRRP", Fhrp.HSRP: "HSRP", Fhrp.CARP: "CARP"}
MAX_PRIORITY = 255
SENIORITY = 3600 * SECOND  # within this, a primary router that was down at the sensor's start has usually returned

GroupKey = tuple[Segment, int, int, bool]  # segment, protocol, group number and whether it is IPv6


class FhrpHijackOptions(Options):
    routers: tuple[str, ...] = ()  # the IPs or physical MACs of all routers that may take part


@dataclass(slots=True)
class Speaker:
    ip: int
    first_clock: int
    last_clock: int = 0
    frame: int = 0  # of its latest message; 0 if that preceded a restart
    max_priority: int = 0
    active_mac: int = 0  # the Ethernet source of its hellos as the active router
    physical_mac: int = 0  # the first Ethernet source that is not virtual; an HSRP standby router sends from it
    is_rogue: bool = False


class FhrpHijackInspector(MessageInspector):
    """Reports a takeover of a virtual router that does not look like an election among routers."""

    options: FhrpHijackOptions
    kinds = (FHRP_HIJACK,)

    def __init__(self, options: FhrpHijackOptions) -> None:
        super().__init__(options)
        self._listed_routers = HostList("inspectors.fhrp_hijack.routers", options.routers)
        self._speakers: PeerTable[GroupKey, Speaker] = PeerTable()
        self._dhcp_clients = DhcpClients()

    def select_tables(self, packets: Packets) -> Sequence[Any]:
        dhcp = packets.dhcp
        return packets.fhrp, dhcp.select(dhcp.message_type == Dhcp.REQUEST) if len(dhcp) else dhcp

    def inspect_message(self, message: Message) -> Iterator[Alert | Moment]:
        body = message.body
        if message.table is Dhcp:
            self._dhcp_clients.record_message(message)
            return
        key = message.segment, body.protocol, body.group, is_ipv6(message.src_ip)
        speaker = self._speakers.get_peers(key).get(message.src_ip)
        speaker = speaker or self._speakers.add(key, message.src_ip, Speaker(message.src_ip, message.at.clock))
        is_active_hello = body.opcode == Fhrp.HELLO and body.state == Fhrp.ACTIVE
        # A forged message in a router's name must not alter what is known of that router.
        is_impersonation = (
            (is_active_hello or (body.protocol == Fhrp.VRRP and body.opcode == Fhrp.RESIGN))
            and is_virtual_router_mac(speaker.active_mac)
            and not is_virtual_router_mac(message.src_mac)
            and message.src_mac != speaker.physical_mac
            and not speaker.is_rogue
        )
        if is_impersonation and not self._listed_routers.includes(mac=message.src_mac):
            mac = mac_text(speaker.active_mac)
            reason = f"The router {ip_text(speaker.ip)} sends from {mac}{cite_frame(speaker.frame)}."
            yield self._build_alert(message, speaker, [reason], is_borrowed_ip=True)
            return

        if self._is_unverified_sender(message, speaker):
            yield message.at
            if not self._listed_routers.includes_sender(self.network, message.segment, message.src_mac, speaker.ip):
                reason = f"The configured router {ip_text(speaker.ip)} has another MAC."
                yield self._build_alert(message, None, [reason], is_borrowed_ip=True)
                return

        is_trusted = message.outgoing or self._listed_routers.includes(message.src_mac, message.src_ip)
        is_new_bid = not speaker.active_mac or speaker.is_rogue or body.priority > speaker.max_priority
        if (is_active_hello or body.opcode == Fhrp.COUP) and is_new_bid and not is_trusted:
            yield message.at
            yield from self._inspect_bid(message, key, speaker)
        speaker.last_clock = message.at.clock
        speaker.frame = message.at.frame
        speaker.max_priority = max(speaker.max_priority, body.priority)
        if not speaker.physical_mac and not is_virtual_router_mac(message.src_mac):
            speaker.physical_mac = message.src_mac
        if is_active_hello:
            speaker.active_mac = message.src_mac

    def export_state(self) -> object:
        return [
            (key, speaker.ip, speaker.last_clock - speaker.first_clock, speaker.max_priority, speaker.active_mac)
            for key, speaker in self._speakers.list_peers()
            if not speaker.is_rogue
        ]

    def restore_state(self, state: Any) -> None:
        for key, ip, age, priority, mac in msgspec.convert(state, list[tuple[GroupKey, int, int, int, int]]):
            self._speakers.add(key, ip, Speaker(ip, -age, max_priority=priority, active_mac=mac))

    def _is_unverified_sender(self, message: Message, speaker: Speaker) -> bool:
        """Return whether `message` uses a listed IP from a physical MAC that this router has not used before."""
        is_known_mac = message.outgoing or message.src_mac == speaker.physical_mac
        is_listed_ip = self._listed_routers.includes(ip=message.src_ip)
        return is_listed_ip and not is_known_mac and not is_virtual_router_mac(message.src_mac)

    def _inspect_bid(self, message: Message, key: GroupKey, speaker: Speaker) -> Iterator[Alert]:
        """Examine a speaker's attempt to become the active router."""
        body = message.body
        incumbents = [peer for peer in self._speakers.list_established(key) if peer is not speaker and peer.active_mac]
        incumbent = max(incumbents, key=lambda peer: peer.max_priority, default=None)
        signs = ["It is not among the configured routers."] if self._listed_routers else []
        if incumbent and (body.priority > incumbent.max_priority or body.priority == MAX_PRIORITY):
            is_address_owner = whole_ip(body.virtual_prefix, body.virtual_ip) == message.src_ip
            if body.priority == MAX_PRIORITY and not is_address_owner and body.protocol != Fhrp.CARP:
                signs.append("It claims the highest possible priority, although it does not own the address.")
            is_physical_mac = body.opcode == Fhrp.HELLO and not is_virtual_router_mac(message.src_mac)
            if is_physical_mac and is_virtual_router_mac(incumbent.active_mac):
                signs.append("It does not send from the virtual MAC, as this group's routers do.")
            if message.src_mac in self._dhcp_clients:
                signs.append("It is a DHCP client, like an end host.")
            if body.priority > incumbent.max_priority and speaker.first_clock - incumbent.first_clock >= SENIORITY:
                signs.append("It outranks routers that have been stable for over an hour, and was not seen before.")
        if signs:
            speaker.is_rogue = True
            yield self._build_alert(message, incumbent, signs)

    def _build_alert(
        self, message: Message, incumbent: Speaker | None, reasons: list[str], is_borrowed_ip: bool = False
    ) -> Alert:
        body = message.body
        suspect_mac: int | None = message.src_mac
        if is_virtual_router_mac(message.src_mac):  # the legitimate routers share it
            suspect_mac = self.network.get_holder_mac(message.segment, message.src_ip)
        claim = (
            f"{mac_text(message.src_mac)} spoke as {ip_text(message.src_ip)} in {PROTOCOL_NAMES[body.protocol]} group "
            f"{body.group}, with priority {body.priority} (frame {message.at.frame})."
        )
        cited_frames = [message.at.frame]
        if incumbent and not is_borrowed_ip:
            reasons = [
                *reasons,
                f"The router {ip_text(incumbent.ip)} has priority {incumbent.max_priority}"
                f"{cite_frame(incumbent.frame)}.",
            ]
        if incumbent and incumbent.frame:
            cited_frames.append(incumbent.frame)
        return build_alert(
            FHRP_HIJACK,
            message,
            suspect_mac=suspect_mac or None,
            suspect_ip=None if is_borrowed_ip else message.src_ip,
            ip=whole_ip(body.virtual_prefix, body.virtual_ip) or None,
            owner_mac=incumbent.active_mac if incumbent else None,
            reasons=[claim, *reasons],
            cited_frames=cited_frames,
        )


@hookimpl
def arpwarden_inspector() -> type[Inspector]:
    return FhrpHijackInspector
