"""Reads the forwarding tables of this host's bridges."""

import socket
from collections import defaultdict
from collections.abc import Collection

from arpwarden.addresses import parse_mac
from arpwarden.incident_state import SwitchPort
from arpwarden.switches.forwarding_table import ForwardingEntry, Station, find_ports

NUD_PERMANENT = 0x80  # an address of this host


def find_bridge_ports(stations: Collection[Station]) -> list[dict[Station, SwitchPort]]:
    """Return the ports of `stations` for each bridge."""
    from pyroute2 import IPRoute  # slow to import

    entries_by_bridge = defaultdict(list)
    with IPRoute() as netlink:
        for record in netlink.fdb("dump"):
            if record.get("NDA_MASTER") and not record["state"] & NUD_PERMANENT:
                entry = ForwardingEntry(parse_mac(record.get("NDA_LLADDR")), record.get("NDA_VLAN"), record["ifindex"])
                entries_by_bridge[record.get("NDA_MASTER")].append(entry)
    return [
        find_ports(entries, stations, socket.if_indextoname(bridge_index), socket.if_indextoname)
        for bridge_index, entries in entries_by_bridge.items()
    ]
