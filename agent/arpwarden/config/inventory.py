"""The inventory: the operator's list of devices, and of the MACs that may use each IP address."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from arpwarden.addresses import IPV6_MARK, is_ipv6
from arpwarden.config.scope import UNTAGGED, VlanId, matches_interface, matches_vlan
from arpwarden.packets import Segment

IPV4_BROADCAST = 0xFFFF_FFFF
IPV4_NON_HOST_PREFIXES = frozenset({127, *range(224, 240)})  # first bytes: loopback and multicast
IPV6_NON_HOST_PREFIXES = frozenset({0xFF, IPV6_MARK >> 120})  # multicast, and ::/64 with :: and ::1


def is_host_address(ip: int) -> bool:
    """Return whether a device on a LAN can own `ip`."""
    if is_ipv6(ip):
        return ip >> 120 not in IPV6_NON_HOST_PREFIXES
    return ip not in (0, IPV4_BROADCAST) and ip >> 24 not in IPV4_NON_HOST_PREFIXES


class InventoryEntry(msgspec.Struct, forbid_unknown_fields=True):
    """One item of the `inventory` list, or one row of an inventory file."""

    ip: str | None  # None for a known device that has no fixed address
    mac: str
    name: str | None = None
    critical: bool = False
    interface: str | None = None
    vlan: VlanId | None = None


class InventoryRecord(NamedTuple):
    """A validated entry with its addresses parsed."""

    ip: int | None
    mac: int
    entry: InventoryEntry
    is_spreadsheet_row: bool = False


class Inventory:
    """Records indexed by IP address. `warnings` describes the input that was not used, or only in part."""

    def __init__(self, records: Iterable[InventoryRecord] = (), warnings: Sequence[str] = ()) -> None:
        self.records = list(records)
        self.warnings = warnings
        self.macs = {record.mac for record in self.records}
        self.critical_records = [record for record in self.records if record.entry.critical]
        self.critical_macs = {record.mac for record in self.critical_records}
        self._records_by_ip: dict[int | None, list[InventoryRecord]] = {}
        for record in self.records:
            self._records_by_ip.setdefault(record.ip, []).append(record)

    def __iter__(self) -> Iterator[tuple[int, InventoryRecord]]:
        """Yield each record that has an IP address, with that address."""
        return ((record.ip, record) for record in self.records if record.ip is not None)

    def get_entries(self, segment: Segment, ip: int) -> dict[int, InventoryEntry]:
        """Return the entries for `ip` on `segment`, keyed by MAC; the result is empty if the address is not listed."""
        if ip not in self._records_by_ip:
            return {}
        records = [
            record for record in self._records_by_ip[ip] if matches_interface(record.entry.interface, segment.interface)
        ]
        # An asset list gives the VLAN of the device's switch port, and a sensor on an access port or a native VLAN
        # receives that VLAN untagged. A row with VLAN 0 shows that the list distinguishes untagged frames itself.
        is_vlan_unknown = not segment.vlan and all(record.entry.vlan != UNTAGGED for record in records)
        return {
            record.mac: record.entry
            for record in records
            if matches_vlan(record.entry.vlan, segment.vlan) or (is_vlan_unknown and record.is_spreadsheet_row)
        }

    def list_warnings(self, interfaces: Collection[str | None]) -> list[str]:
        """Return `warnings`, and one more for each interface that has entries but is not among `interfaces`."""
        entry_counts = Counter(record.entry.interface for record in self.records)
        return [
            *self.warnings,
            *(
                f"interface '{interface}' is not monitored; inventory entries not used: {count:,}"
                for interface, count in entry_counts.items()
                if interface is not None and interface not in interfaces
            ),
        ]
