"""Searches the MAC address table of a switch or bridge."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from arpwarden.incident_state import SwitchPort


class Station(NamedTuple):
    mac: int
    vlan: int | None


class ForwardingEntry(NamedTuple):
    mac: int
    vlan: int | None
    port: int


def find_ports(
    entries: Iterable[ForwardingEntry], stations: Iterable[Station], switch: str, get_port_name: Callable[[int], str]
) -> dict[Station, SwitchPort]:
    """Return the port of each of `stations` that is in `entries`. An entry in the station's VLAN is preferred."""
    entries_by_mac = defaultdict(list)
    macs_by_port = defaultdict(set)
    for entry in entries:
        entries_by_mac[entry.mac].append(entry)
        macs_by_port[entry.port].add(entry.mac)
    ports = {}
    for station in stations:
        if candidates := entries_by_mac.get(station.mac):
            entry = min(candidates, key=lambda entry: (entry.vlan != station.vlan, len(macs_by_port[entry.port])))
            ports[station] = SwitchPort(switch, get_port_name(entry.port), len(macs_by_port[entry.port]))
    return ports
