"""Selects the interface and the source addresses by which this host reaches a neighbour."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from arpwarden import Declined, Segment, parse_mac
from arpwarden.links import Link
from arpwarden_plugins.responders.neighbours.binding import IpAddress, OwnerBinding, build_endpoint
from arpwarden_plugins.responders.neighbours.frames import Endpoint

# RFC 3927 reserves 169.254.255.0/24, so no host picks these. A probe from 0.0.0.0 would make a host that is starting
# report an address conflict.
FALLBACK_IPV4_BASE = IPv4Address("169.254.255.1")
FALLBACK_IPV6_BASE = IPv6Address("fe80::")


class EgressInterface(NamedTuple):
    """An interface, with the source addresses and the VLAN tag (0 for none) of the frames sent on it."""

    number: int
    name: str
    source: Endpoint
    vlan: int = 0


def find_subnet_interface(links: Sequence[Link], binding: OwnerBinding) -> EgressInterface:
    """Return the interface on the binding's segment that has an address in its subnet, or raise `Declined`."""
    ip = binding.address
    for link in links:
        subnet_ips = [address.ip for address in link.addresses if ip in address.network]
        source_ips = [source for source in subnet_ips if source != ip or binding.trust == "own"]
        if source_ips and link.is_up and binding.segment in map(str, link.segments):
            source_ip = _get_link_local_ip(link, ip.version) or source_ips[0]
            return EgressInterface(link.number, link.name, build_endpoint(link.mac, source_ip))
    raise Declined(f"this host has no interface that is up in the subnet of {ip}")


def find_segment_interface(links: Sequence[Link], binding: OwnerBinding) -> EgressInterface:
    """Like `find_subnet_interface`, but a bridge with no address in the subnet sends from a link-local address."""
    with suppress(Declined):
        return find_subnet_interface(links, binding)
    for link in links:
        if link.bridge_ports and link.is_up and binding.interface in (link.name, *link.bridge_ports):
            version = binding.address.version
            mac = parse_mac(link.mac)
            fallback_ip = FALLBACK_IPV4_BASE + mac % 254 if version == 4 else FALLBACK_IPV6_BASE + mac
            source = build_endpoint(link.mac, _get_link_local_ip(link, version) or fallback_ip)
            return EgressInterface(link.number, link.name, source, get_vlan(binding._asdict()))
    raise Declined(f"this host has no bridge on the segment, and no interface that is up in the subnet of {binding.ip}")


def get_vlan(location: Mapping[str, str]) -> int:
    """Return the VLAN of a result of `get_location`, or 0 if it is untagged. Raise `Declined` for stacked tags."""
    vlan = int(location["vlan"] or 0)
    if location["segment"] != str(Segment(location["interface"], vlans=(vlan,) if vlan else ())):
        raise Declined("stacked VLAN tags are not supported")
    return vlan


def _get_link_local_ip(link: Link, version: int) -> IpAddress | None:
    """Like the kernel, solicit from the oldest fe80:: address, which is listed last."""
    ips = [address.ip for address in link.addresses if address.version == version == 6 and address.is_link_local]
    return ips[-1] if ips else None
