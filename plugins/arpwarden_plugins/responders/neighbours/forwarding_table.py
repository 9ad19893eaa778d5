"""Reads which MACs the kernel has seen on an interface."""

import socket

from arpwarden import is_station, parse_mac
from arpwarden_plugins.responders.neighbours.neighbour_table import NUD_NOARP, NUD_PERMANENT


def read_bridge_ports(bridge_index: int) -> dict[bytes, int]:
    """Return the interface index of the port of each MAC that a bridge has learned."""
    from pyroute2 import IPRoute  # slow to import, and not needed for a dry run

    with IPRoute() as netlink:
        return {
            parse_mac(entry.get("NDA_LLADDR")).to_bytes(6): entry["ifindex"]
            for entry in netlink.neigh("dump", family=socket.AF_BRIDGE)
            if entry.get("NDA_MASTER") == bridge_index and not entry["state"] & NUD_PERMANENT
        }


def list_neighbour_macs(interface_index: int) -> list[bytes]:
    """Return the MACs in an interface's neighbour tables and, if it is a bridge, in its forwarding table."""
    from pyroute2 import IPRoute

    with IPRoute() as netlink:
        macs = [
            parse_mac(entry.get("NDA_LLADDR"))
            for entry in netlink.neigh("dump", family=socket.AF_UNSPEC)
            if entry["ifindex"] == interface_index and entry.get("NDA_LLADDR") and not entry["state"] & NUD_NOARP
        ]
    return [*(mac.to_bytes(6) for mac in macs if is_station(mac)), *read_bridge_ports(interface_index)]
