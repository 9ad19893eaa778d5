"""Selects the entries that `arpwarden devices` exports."""

from collections import Counter
from collections.abc import Collection

import msgspec
from msgspec.structs import astuple

from arpwarden.addresses import ip_text, is_station, mac_text, parse_ip, parse_mac
from arpwarden.bindings.device_list import list_devices
from arpwarden.bindings.table import BindingKey, BindingTable
from arpwarden.config.inventory import InventoryEntry
from arpwarden.config.scope import UNTAGGED

OBSERVED = "observed"  # the category of a binding that has no exclusion reason and is not in the inventory


class ExportedEntry(msgspec.Struct):
    entry: InventoryEntry
    note: str | None = None  # why the entry would have been excluded by default


class InventoryExport(msgspec.Struct):
    entries: list[ExportedEntry]  # sorted by IP address
    excluded_counts: dict[str, int]  # addresses by category
    exempt_macs: dict[str, list[str]]  # by exported address, the MACs that `shared` and `authorised` rules allow
    contradicted_ips: list[str]  # inventory addresses whose current holder is not listed for them
    inventory_warnings: list[str]  # rows and columns that did not load are missing from the export too


def export_inventory(table: BindingTable, clock: int, include: Collection[str]) -> InventoryExport:
    """Return the inventory with the accepted bindings applied, and the bindings of the categories in `include`.

    The categories are `observed`, `disputed` and `leased`. An `invalid` binding is never exported.
    """
    rows = list_devices(table, clock)
    additions: dict[BindingKey, tuple[int, str | None]] = {}  # the MAC, and the note
    excluded_counts: Counter[str] = Counter()
    for key, row in rows.items():
        mac = parse_mac(row.mac)
        if key in table.accepted or mac in table.inventory.get_entries(*key):
            continue
        category = row.doubt or OBSERVED
        if category in include and category != "invalid":
            additions[key] = mac, row.note
        else:
            excluded_counts[category] += 1
    for key, mac in table.accepted.items():
        if is_station(mac) and mac not in table.inventory.get_entries(*key):
            additions[key] = mac, None

    current_entries = _list_current_entries(table)
    # A capture seldom has the gateway's interface names or VLAN tags, so each is written only where it is needed.
    segments = {segment for segment, _ in (*rows, *table.accepted)}
    has_several_interfaces = len({segment.interface for segment in segments}) > 1
    has_several_vlans = len({segment.vlan for segment in segments}) > 1
    needs_interface = has_several_interfaces or any(entry.interface for entry in current_entries)
    needs_vlan = has_several_vlans or any(entry.vlan is not None for entry in current_entries)

    entries = [ExportedEntry(entry) for entry in current_entries]
    for (segment, ip), (mac, note) in additions.items():
        static_binding = table.get_static_binding((segment, ip))
        entry = InventoryEntry(
            ip=ip_text(ip),
            mac=mac_text(mac),
            name=static_binding.name,
            critical=static_binding.critical,
            interface=segment.interface if needs_interface else None,
            vlan=(segment.vlan or UNTAGGED) if needs_vlan else None,
        )
        entries.append(ExportedEntry(entry, note))
    distinct_entries = {astuple(exported.entry): exported for exported in entries}

    exempt_macs = {
        address: list(map(mac_text, macs))
        for exported in entries
        if (address := exported.entry.ip) and (macs := table.policy.list_exempt_macs(parse_ip(address)))
    }
    return InventoryExport(
        entries=sorted(distinct_entries.values(), key=_get_sort_key),
        excluded_counts=dict(excluded_counts),
        exempt_macs=exempt_macs,
        inventory_warnings=list(table.inventory.warnings),
        contradicted_ips=[
            row.ip for key, row in rows.items() if row.trust == "disputed" and table.inventory.get_entries(*key)
        ],
    )


def _list_current_entries(table: BindingTable) -> list[InventoryEntry]:
    """Return the entries of the inventory that no accepted binding overrides."""
    overridden_ids: set[int] = set()
    for key, accepted_mac in table.accepted.items():
        entries = table.inventory.get_entries(*key)
        if accepted_mac not in entries:
            overridden_ids.update(map(id, entries.values()))
    return [record.entry for record in table.inventory.records if id(record.entry) not in overridden_ids]


def _get_sort_key(exported: ExportedEntry) -> float:
    ip = exported.entry.ip
    return parse_ip(ip) if ip else float("inf")
