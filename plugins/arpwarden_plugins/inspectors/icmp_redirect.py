"""The `icmp_redirect` inspector: an ICMP or ICMPv6 redirect that does not come from the router."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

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
from arpwarden.packets.messages import Redirects
from arpwarden_plugins.inspectors.base import MessageInspector, build_alert
from arpwarden_plugins.inspectors.hosts import HostList, get_expected_macs, is_virtual_router_mac
from arpwarden_plugins.inspectors.messages import Message
from arpwarden_plugins.inspectors.tables import BoundedDict

ICMP_REDIRECT = IncidentKind(
    name="icmp_redirect",
    title="Forged ICMP redirect",
    default_severity="high",
    headline="{suspect} sends forged ICMP redirects",
    technique="T1557",
    rule_id=1_557_013,
    advice="Find the suspect's switch port and disconnect it, unless it is a medical device.\n"
    "Flush the route cache of the listed hosts, or restart them when that is safe.\n"
    "Where devices allow it, turn off the acceptance of ICMP redirects.",
    display_filter="icmp.type == 5 || icmpv6.type == 137",
    retention_priority=1,
)

RESOLUTION_TIMEOUT = 60 * SECOND  # for the redirected host to resolve its new gateway
MAX_PENDING = 256
ICMPV6_REDIRECT = 137


class IcmpRedirectOptions(Options):
    routers: tuple[str, ...] = ()  # the MACs or IPs of all routers that may send redirects


class IcmpRedirectInspector(MessageInspector):
    """Reports redirects that are sent in a router's name from another MAC."""

    options: IcmpRedirectOptions
    kinds = (ICMP_REDIRECT,)

    def __init__(self, options: IcmpRedirectOptions) -> None:
        super().__init__(options)
        self._listed_routers = HostList("inspectors.icmp_redirect.routers", options.routers)
        # Redirects whose new gateway has an unknown MAC, by segment, sender and gateway.
        self._pending: BoundedDict[tuple[Segment, int, int], Message] = BoundedDict(MAX_PENDING)

    def select_tables(self, packets: Packets) -> Sequence[Any]:
        if not self._pending and not len(packets.redirects):
            return ()
        senders = [*(mac for _, mac, _ in self._pending), *packets.src_mac[packets.redirects.row].tolist()]
        return packets.redirects, packets.arp.select(np.isin(packets.arp.sender_mac, senders))

    def inspect_message(self, message: Message) -> Iterator[Alert | Moment]:
        body = message.body
        if message.table is Redirects:
            if message.src_mac and not message.outgoing:
                yield message.at
                yield from self._inspect_redirect(message)
        elif body.icmp_type != ICMPV6_REDIRECT:
            key = message.segment, body.sender_mac, whole_ip(body.sender_prefix, body.sender_ip)
            redirect = self._pending.pop(key, None)
            if redirect and message.at.clock - redirect.at.clock < RESOLUTION_TIMEOUT:
                yield message.at
                yield from self._inspect_redirect(redirect, resolution=message)

    def _inspect_redirect(self, redirect: Message, resolution: Message | None = None) -> Iterator[Alert]:
        """`resolution` is a later ARP or NDP message in which the redirect's sender claims the new gateway."""
        body = redirect.body
        segment = redirect.segment
        sender = redirect.src_mac
        gateway_ip = whole_ip(body.gateway_prefix, body.gateway_ip)
        router_macs = get_expected_macs(self.network, segment, redirect.src_ip)
        gateway_mac = sender if resolution else body.gateway_mac or self.network.get_holder_mac(segment, gateway_ip)
        destination_ip = whole_ip(body.destination_prefix, body.destination_ip)
        # A gateway equal to the destination only says that it is on the link.
        is_to_sender = gateway_mac == sender and gateway_ip not in (redirect.src_ip, destination_ip)
        if is_to_sender and not router_macs and self.network.is_spoof_suspect(segment, sender):
            return  # an ARP spoofer's kernel redirects to the real gateway, whose address the spoofer also claims
        # A virtual router sends from its physical MAC.
        is_from_router = sender in router_macs or (any(map(is_virtual_router_mac, router_macs)) and not is_to_sender)

        reasons = []
        if router_macs and not is_from_router:
            reasons.append(f"{ip_text(redirect.src_ip)} is at {mac_text(router_macs[0])}, not at the sender's MAC.")
        if is_to_sender and not is_from_router:
            reasons.append(
                "The new gateway is the sender itself" + (f" (frame {resolution.at.frame})." if resolution else ".")
            )
        if self._listed_routers and not self._listed_routers.includes(sender, redirect.src_ip):
            reasons.append("The sender is not among the configured routers.")
        if not reasons or self._listed_routers.includes(mac=sender):
            if gateway_mac is None and not is_from_router:
                self._pending.add((segment, sender, gateway_ip), redirect)
            return

        claim = (
            f"{mac_text(sender)} told {ip_text(redirect.dst_ip)}, in the name of {ip_text(redirect.src_ip)}, to reach "
            f"{ip_text(destination_ip)} through {ip_text(gateway_ip)} (frame {redirect.at.frame})."
        )
        latest = resolution or redirect
        yield build_alert(
            ICMP_REDIRECT,
            latest,
            severity="high" if is_to_sender else "medium",
            suspect_mac=sender,
            suspect_ip=gateway_ip if is_to_sender else None,
            corroborated=is_to_sender,
            owner_mac=None if is_from_router or not router_macs else router_macs[0],
            victims=[redirect.dst_ip],
            reasons=[claim, *reasons],
            cited_frames=[redirect.at.frame, latest.at.frame],
        )


@hookimpl
def arpwarden_inspector() -> type[Inspector]:
    return IcmpRedirectInspector
