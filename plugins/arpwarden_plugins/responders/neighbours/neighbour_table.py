"""The kernel's neighbour tables. Pins carry a protocol tag, and no other static entry is ever modified."""

import errno
import socket
from collections.abc import Container
from functools import cached_property
from typing import Any

from arpwarden import Declined

PIN_PROTOCOL = 197  # shown by `ip neigh` as "proto 197"; no routing daemon uses it
NUD_NOARP = 0x40
NUD_PERMANENT = 0x80
NOT_FOUND_ERRORS = (errno.ENOENT, errno.ENODEV)


class NeighbourTable:
    @cached_property
    def _netlink(self) -> Any:
        from pyroute2 import IPRoute  # slow to import, and not needed for a dry run

        return IPRoute()

    def get_mac(self, interface_index: int, ip: str) -> str | None:
        """Return the MAC to which this host sends packets for `ip`, if it has resolved one."""
        return next((entry.get("NDA_LLADDR") for entry in self._get_entries(interface_index, ip)), None)

    def is_pinned(self, interface_index: int, ip: str, mac: str) -> bool:
        """Raise `Declined` if `ip` has a static entry that is not this pin."""
        entry = self._get_static_entry(interface_index, ip)
        if entry and not _is_pin(entry, mac):
            raise Declined("an administrator has a static ARP entry for the address")
        return bool(entry)

    def add_pin(self, interface_index: int, ip: str, mac: str) -> None:
        if not self.is_pinned(interface_index, ip, mac):
            fields = {"lladdr": mac, "state": NUD_PERMANENT, "protocol": PIN_PROTOCOL}
            self._send_request("replace", ifindex=interface_index, dst=ip, **fields)
        if not self.is_pinned(interface_index, ip, mac):
            raise Declined("the kernel did not keep the entry")

    def remove_pins(self, ip: str, mac: str, excluded_indexes: Container[int]) -> None:
        """Search every interface by tag and MAC, because the pin's interface may have been renamed."""
        for index, _ in socket.if_nameindex():
            entry = None if index in excluded_indexes else self._get_static_entry(index, ip)
            if entry and _is_pin(entry, mac):
                self._send_request("del", ifindex=index, dst=ip, lladdr=mac)

    def _get_entries(self, interface_index: int, ip: str) -> list[Any]:
        return self._send_request("get", ifindex=interface_index, dst=ip, state=0)

    def _get_static_entry(self, interface_index: int, ip: str) -> Any:
        entries = self._get_entries(interface_index, ip)
        return next((entry for entry in entries if entry["state"] & (NUD_PERMANENT | NUD_NOARP)), None)

    def _send_request(self, command: str, **fields: object) -> list[Any]:
        from pyroute2 import NetlinkError

        try:
            return list(self._netlink.neigh(command, **fields))
        except NetlinkError as error:
            if error.code == errno.EPERM:
                raise PermissionError("changing the neighbour table needs the capability CAP_NET_ADMIN") from None
            if error.code not in NOT_FOUND_ERRORS:
                raise
            return []


def _is_pin(entry: Any, mac: str) -> bool:
    is_tagged = entry.get("NDA_PROTOCOL") == PIN_PROTOCOL
    return bool(entry["state"] & NUD_PERMANENT) and is_tagged and entry.get("NDA_LLADDR") == mac
