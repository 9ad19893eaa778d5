"""Wireshark display filters that show the frames of an incident."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from arpwarden.addresses import is_ipv6, parse_host
from arpwarden.events import Event
from arpwarden.incident_kinds import CHANGED, CONFLICT, SPOOF, get_kind
from arpwarden.packets import Segment

MAX_VICTIMS = 8
TUNNEL_ID_FIELDS = {"VXLAN": "vxlan.vni", "Geneve": "geneve.vni"}


class MacFields(NamedTuple):
    source: str
    endpoint: str  # source or destination


ETHERNET_FIELDS = MacFields("eth.src", "eth.addr")
MAC_FIELDS_BY_LINK_TYPE = {
    **dict.fromkeys((105, 127, 192), MacFields("wlan.sa", "wlan.addr")),  # 802.11, radiotap, PPI
    **dict.fromkeys((113, 276), MacFields("sll.src.eth", "sll.src.eth")),  # Linux cooked v1 and v2
}


class DisplayFilterBuilder:
    """Builds filters for a capture that has `segments` and `link_types` (LINKTYPE_ numbers)."""

    def __init__(self, segments: Sequence[Segment] = (), link_types: Collection[int] = ()) -> None:
        self._has_several_interfaces = len({segment.interface for segment in segments} - {None}) > 1
        self._has_vlans = any(segment.vlans for segment in segments)
        mac_fields = {MAC_FIELDS_BY_LINK_TYPE.get(link_type, ETHERNET_FIELDS) for link_type in link_types}
        if not mac_fields or any(segment.tunnel for segment in segments):
            mac_fields.add(ETHERNET_FIELDS)
        self._mac_fields = sorted(mac_fields)

    def build_filters(self, event: Event, segment: Segment) -> dict[str, str]:
        """Return the filters for the parties and the protocol of `event`, by title."""
        scope = list(self._match_segment(segment))
        is_about_binding = event.kind in (SPOOF.name, CONFLICT.name, CHANGED.name)
        subjects = self._match_binding(event) if is_about_binding else self._match_alert(event)
        return {title: _match_all([*scope, *terms]) for title, terms in subjects}

    def _match_binding(self, event: Event) -> Iterator[tuple[str, list[str]]]:
        if not event.ip:
            return
        yield "Every claim to the address", [_match_claims(event.ip)]
        if event.kind == SPOOF.name and event.suspect_mac:
            ip_field = _get_ip_field(event.ip)
            victims = [ip for ip in event.victims[:MAX_VICTIMS] if _get_ip_field(ip) == ip_field]
            title = "Traffic via the suspect" + (", if any" if event.attribution == "unverified" else "")
            via_suspect = " || ".join(f"{fields.endpoint} == {event.suspect_mac}" for fields in self._mac_fields)
            yield title, [via_suspect, _match_any(ip_field, [event.ip, *victims])]

    def _match_alert(self, event: Event) -> Iterator[tuple[str, list[str]]]:
        kind_filter = get_kind(event.kind).display_filter
        protocol_terms = [kind_filter] if kind_filter else []
        if event.suspect_mac:
            from_suspect = " || ".join(f"{fields.source} == {event.suspect_mac}" for fields in self._mac_fields)
            yield "Frames from the suspect", [*protocol_terms, from_suspect]
        if event.hosts:
            yield "Traffic between the hosts", [f"{_get_ip_field(host)} == {host}" for host in event.hosts]
        if protocol_terms:
            yield "All frames of this type", protocol_terms

    def _match_segment(self, segment: Segment) -> Iterator[str]:
        """Yield only the terms that distinguish `segment` from the capture's other segments."""
        if segment.interface and self._has_several_interfaces:
            yield from _match_interface(segment.interface)
        tunnel_type, _, tunnel_id = (segment.tunnel or "").partition(" ")
        if tunnel_type in TUNNEL_ID_FIELDS:
            yield f"{TUNNEL_ID_FIELDS[tunnel_type]} == {tunnel_id}"
        for vlan in segment.vlans:
            yield f"vlan.id == {vlan} || ieee8021ad.id == {vlan}"  # Wireshark has a separate field for 802.1ad
        if self._has_vlans and not segment.vlans:
            yield "!(vlan.id > 0) && !(ieee8021ad.id > 0)"


def match_frames(frame_numbers: Sequence[int]) -> str:
    return _match_any("frame.number", list(map(str, frame_numbers)))


def _match_interface(name: str) -> Iterator[str]:
    if match := re.fullmatch(r"ifindex (\d+)", name):
        yield f"sll.ifindex == {match[1]}"
    elif name.isascii() and name.isdecimal():  # an interface with no name is identified by its number
        yield f"frame.interface_id == {name}"
    elif re.fullmatch(r"[\w .:/\\{}()@*-]+", name, re.ASCII):
        yield 'frame.interface_name == "{}"'.format(name.replace("\\", "\\\\"))


def _match_claims(ip: str) -> str:
    if is_ipv6(parse_host(ip)):
        # Without the Override flag or a link-layer option, an advertisement replaces no cached MAC.
        advertisement = f"icmpv6.nd.na.target_address == {ip} && icmpv6.nd.na.flag.o == 1 && icmpv6.opt.linkaddr"
        return f"({advertisement}) || (icmpv6.type in {{133..135}} && ipv6.src == {ip})"
    return f"arp.src.proto_ipv4 == {ip}"


def _get_ip_field(ip: str) -> str:
    return "ipv6.addr" if is_ipv6(parse_host(ip)) else "ip.addr"


def _match_any(field: str, values: Sequence[str]) -> str:
    return f"{field} in {{{', '.join(values)}}}" if len(values) > 1 else f"{field} == {values[0]}"


def _match_all(terms: Sequence[str]) -> str:
    """Join `terms` with "&&", which binds more tightly than a disjunction in any spelling."""
    if len(terms) == 1:
        return terms[0]
    return " && ".join(f"({term})" if re.search(r"\|\||\^\^|\bx?or\b", term) else term for term in terms)
