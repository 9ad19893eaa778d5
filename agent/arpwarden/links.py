"""This host's network interfaces and their addresses, from netlink."""

import select
import socket
from contextlib import suppress
from ipaddress import IPv4Interface, IPv6Interface, ip_interface
from typing import Any, NamedTuple

from arpwarden.addresses import is_ipv6
from arpwarden.packets import Segment

__all__ = ["Address", "Link", "Links"]

ARPHRD_ETHER = 1
IFF_UP = 0x01
IFF_RUNNING = 0x40
IFF_NOARP = 0x80
IFA_F_DADFAILED = 0x08
IFA_F_TENTATIVE = 0x40
NETLINK_GROUPS = 0x01 | 0x10 | 0x100  # RTMGRP_LINK, RTMGRP_IPV4_IFADDR and RTMGRP_IPV6_IFADDR

Address = IPv4Interface | IPv6Interface


class Link(NamedTuple):
    """One network interface."""

    number: int  # interface index
    name: str
    mac: str
    is_up: bool  # administratively
    addresses: list[Address]
    unproven: list[Address]  # assigned, but duplicate address detection is pending or has failed
    segments: list[Segment]  # where a capture sees its traffic: on itself, its parent or its ports
    is_running: bool = True  # up, and with a carrier
    is_ethernet: bool = True  # Ethernet or Wi-Fi
    is_bridged: bool = False  # a bridge, or a VLAN interface on one
    stp_ports: tuple[int, ...] = ()  # interface indexes of its ports, if it is a bridge that runs spanning tree
    bridge_ports: tuple[str, ...] = ()  # names of its ports, if it is a bridge
    filters_vlans: bool = False  # a bridge with VLAN filtering


class Links:
    """The interfaces of this network namespace, as of the last `refresh`."""

    def __init__(self) -> None:
        self.all: list[Link] = []  # the Ethernet and Wi-Fi interfaces that use ARP
        self.by_name: dict[str, Link] = {}  # every interface, under its name and its alternative names
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)
        self._socket.bind((0, NETLINK_GROUPS))
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)
        self._is_stale = True
        while not self.refresh():
            pass

    def refresh(self) -> bool:
        """Read the interfaces again if the kernel has reported a change, and return whether they were read."""
        while self._poller.poll(0):
            self._is_stale = True
            with suppress(OSError):  # ENOBUFS: notifications were lost
                self._socket.recv(1)
        if not self._is_stale or (records := _dump_records()) is None:
            return False
        self._is_stale = False
        link_records, address_records = records
        arp_records = {record["index"]: record for record in link_records if _uses_arp(record)}
        links = [_build_link(record, arp_records, address_records) for record in link_records]
        self.all = [link for link in links if link.number in arp_records]
        self.by_name = {
            name: link for link, record in zip(links, link_records, strict=True) for name in _get_names(record)
        }
        return True

    def close(self) -> None:
        self._socket.close()


def _dump_records() -> tuple[list[Any], list[Any]] | None:
    """Return the kernel's link and IP address records, or None if they changed during the dump."""
    from pyroute2 import IPRoute, NetlinkDumpInterrupted  # slow to import, and a replay does not need it

    try:
        with IPRoute() as netlink:
            links = list(netlink.get_links())
            addresses = list(netlink.get_addr())
    except NetlinkDumpInterrupted:
        return None
    return links, [address for address in addresses if address["family"] in (socket.AF_INET, socket.AF_INET6)]


def _uses_arp(record: Any) -> bool:
    return bool(record["ifi_type"] == ARPHRD_ETHER and not record["flags"] & IFF_NOARP)


def _get_names(record: Any) -> list[str]:
    properties = record.get("IFLA_PROP_LIST")
    return [record.get("IFLA_IFNAME"), *(properties.get_attrs("IFLA_ALT_IFNAME") if properties else ())]


def _get_kind(record: Any) -> str | None:
    kind: str | None = record.get(("IFLA_LINKINFO", "IFLA_INFO_KIND"))
    return kind


def _get_driver_attribute(record: Any, name: str) -> Any:
    return record.get(("IFLA_LINKINFO", "IFLA_INFO_DATA", name))


def _build_link(record: Any, arp_records: dict[int, Any], address_records: list[Any]) -> Link:
    """`arp_records` has, by interface index, the records that can be a port or the parent of `record`."""
    index = record["index"]
    name = record.get("IFLA_IFNAME")
    kind = _get_kind(record)
    ports = {number: port for number, port in arp_records.items() if port.get("IFLA_MASTER") == index}
    port_names = tuple(port.get("IFLA_IFNAME") for port in ports.values())
    segments = list(map(Segment, (name, *port_names)))
    is_bridge = kind == "bridge"
    is_bridge_vlan = False
    parent = arp_records.get(record.get("IFLA_LINK")) if record.get("IFLA_LINK_NETNSID") is None else None
    if parent and kind in ("vlan", "macvlan"):
        vlan_id = _get_driver_attribute(record, "IFLA_VLAN_ID") if kind == "vlan" else 0
        segments.append(Segment(parent.get("IFLA_IFNAME"), vlans=(vlan_id,) if vlan_id else ()))
        is_bridge_vlan = kind == "vlan" and _get_kind(parent) == "bridge"

    # A bridge port gets an fe80:: address like any interface, but its frames go to the bridge.
    is_port = record.get("IFLA_MASTER") in arp_records
    assigned = [] if is_port else [address for address in address_records if address["index"] == index]
    unproven_flags = IFA_F_TENTATIVE | IFA_F_DADFAILED
    return Link(
        number=index,
        name=name,
        mac=record.get("IFLA_ADDRESS"),
        is_up=bool(record["flags"] & IFF_UP),
        addresses=_parse_addresses([address for address in assigned if not address["flags"] & unproven_flags]),
        unproven=_parse_addresses([address for address in assigned if address["flags"] & unproven_flags]),
        segments=segments,
        is_running=bool(record["flags"] & IFF_RUNNING),
        is_ethernet=record["ifi_type"] == ARPHRD_ETHER,
        is_bridged=is_bridge or is_bridge_vlan,
        stp_ports=tuple(ports) if is_bridge and _get_driver_attribute(record, "IFLA_BR_STP_STATE") else (),
        bridge_ports=port_names if is_bridge else (),
        filters_vlans=is_bridge and bool(_get_driver_attribute(record, "IFLA_BR_VLAN_FILTERING")),
    )


def _parse_addresses(records: list[Any]) -> list[Address]:
    """Omits IPv6 addresses in ::/64, which as integers would equal IPv4 addresses."""
    addresses = (
        ip_interface((record.get("IFA_LOCAL") or record.get("IFA_ADDRESS"), record["prefixlen"])) for record in records
    )
    return [address for address in addresses if is_ipv6(int(address)) == (address.version == 6)]
