"""Selects the interfaces to capture on, and tracks them as they appear, go down and are recreated."""

from collections.abc import Callable, Sequence
from ipaddress import ip_network

import numpy as np

from arpwarden import Column, InputError
from arpwarden.links import Link, Links

MAX_INTERFACES = 64
MAX_STP_PORTS = 64
LINK_LOCAL_NETWORK = ip_network("fe80::/10")


class InterfaceMonitor:
    """Monitors `configured_names` or, if that is empty, every interface that has an address.

    A missing interface is reported only if it was configured, or was present at the start.
    """

    def __init__(self, configured_names: Sequence[str], warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._links = Links()
        self._is_automatic = not configured_names
        self.names = list(dict.fromkeys(configured_names)) or _select_addressed(self._links.all)
        self._expected_names = self.names
        self.links: dict[str, Link] = {}  # those of `names` that exist and are Ethernet
        self.stp_ports: dict[int, str] = {}  # a bridge that runs STP consumes BPDUs, so they are captured on its ports
        self._names_by_index: dict[int, str] = {}
        self._previous_names_by_index: dict[int, str] = {}  # the ring can still hold frames of a recreated interface
        if not 0 < len(self.names) <= MAX_INTERFACES:
            self.close()
            if not self.names:
                raise InputError("no interface is up with an IP address; name one with -i")
            raise InputError(f"{len(self.names)} interfaces exceed the limit of {MAX_INTERFACES}; name some with -i")

    def update(self) -> bool:
        """Warn of interfaces that cannot be captured. Return whether the set of interface indexes has changed."""
        if self._links.refresh() and self._is_automatic:
            self._select_interfaces()
        if errors := list(filter(None, map(self._get_error, self.names))):
            self._warn(f"Waiting for an interface: {'; '.join(errors)}.")
        self.links = {name: link for name in self.names if (link := self._links.by_name.get(name)) and link.is_ethernet}
        interfaces = {link.number: name for name, link in self.links.items()}
        ports = [(port, name) for name, link in self.links.items() for port in link.stp_ports if port not in interfaces]
        self.stp_ports = dict(ports[:MAX_STP_PORTS])
        names_by_index = interfaces | self.stp_ports
        if names_by_index == self._names_by_index:
            return False
        self._previous_names_by_index = self._names_by_index
        self._names_by_index = names_by_index
        return True

    def get_name_indexes(self, interface_indexes: Column) -> Column:
        """Map the kernel's `interface_indexes` to indexes into `names`; -1 for one that is no longer monitored."""
        name_indexes = np.full(len(interface_indexes), -1)
        for interface_index, name in (self._previous_names_by_index | self._names_by_index).items():
            if name in self.names:
                name_indexes[interface_indexes == interface_index] = self.names.index(name)
        return name_indexes

    def close(self) -> None:
        self._links.close()

    def _get_error(self, name: str) -> str | None:
        link = self._links.by_name.get(name)
        if link is None:
            return f"{name} does not exist" if name in self._expected_names else None
        if not link.is_ethernet:
            return f"{name} is not Ethernet or Wi-Fi, so it has no ARP"
        return None if link.is_running else f"{name} is down"

    def _select_interfaces(self) -> None:
        retainable_names = {*self._expected_names, *(link.name for link in self._links.all)}
        retained_names = [name for name in self.names if name in retainable_names]
        names = list(dict.fromkeys([*retained_names, *_select_addressed(self._links.all)]))
        self.names = names[:MAX_INTERFACES]
        if len(names) > MAX_INTERFACES:
            self._warn(f"{names[MAX_INTERFACES]} is not monitored, since the limit is {MAX_INTERFACES} interfaces.")


def _select_addressed(links: list[Link]) -> list[str]:
    """Return the interfaces that have an address: a gateway can be attacked from its LAN and from its uplink."""
    links = [link for link in links if link.is_up and (link.addresses or link.unproven)]
    # Every interface gets an fe80:: address automatically, so that alone does not select a trunk instead of its VLANs.
    configured = [
        link for link in links if any(address not in LINK_LOCAL_NETWORK for address in link.addresses + link.unproven)
    ]
    trunk_names = {segment.interface for link in configured for segment in link.segments}
    links = [link for link in links if link in configured or link.name not in trunk_names]
    # The traffic of a VLAN interface is also seen on its parent, and must be captured only once.
    names = {link.name for link in links}
    return [
        link.name for link in links if not any(segment.interface in names - {link.name} for segment in link.segments)
    ]
