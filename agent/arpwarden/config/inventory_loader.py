"""Builds the inventory from lists in the configuration and from spreadsheets, such as the export of an asset system.

A blank or placeholder cell gives a warning, and the other rows load. A malformed value is an error.
"""

import re
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from arpwarden.addresses import ip_text, is_station, mac_text, parse_ip, parse_mac
from arpwarden.config.inventory import Inventory, InventoryEntry, InventoryRecord, is_host_address
from arpwarden.config.spreadsheet import TableSchema, read_rows
from arpwarden.config.validation import ConfigLocation, convert

MAX_ENTRIES = 100_000
MAX_WARNINGS = 50
MAX_ITEMS_PER_WARNING = 20

SCHEMA = TableSchema(
    headings={
        "ip": ("ip", "ipaddress", "ipaddr", "ipv4", "ipv4address"),
        "mac": ("mac", "macaddress", "macaddr", "hardwareaddress", "physicaladdress"),
        "name": ("name", "devicename", "hostname", "device"),
        "critical": ("critical",),
        "interface": ("interface",),
        "vlan": ("vlan", "vlanid"),
    },
    required_columns=("ip", "mac"),
    ignored_headings=("vendor", "note"),  # written by `devices --csv`
)
BOOLEAN_SPELLINGS = dict.fromkeys(("yes", "y", "x", "✓", "✔"), "true") | dict.fromkeys(("no", "n"), "false")
VLAN_PATTERN = re.compile(r"(?:vlan\W*)?0*(\d+)(?:[.,]00?|\s+\D+)?", re.IGNORECASE)  # 30, Vlan030, "30 (biomed)"
# The names that Linux gives to interfaces. Switch ports (Gi1/0/12, ge-0/0/1, A12, ether5) do not match.
LINUX_INTERFACE_PATTERN = re.compile(
    r"(eth|em|en[dops]?|wlan|wl[ops]|wwan|br|bond|team|vlan|lan|wan|usb|tap|tun|veth)\d[\w.-]*|(en|wl)x[0-9a-f]{12}"
)

InventorySetting = list[InventoryEntry] | str  # the value of the key `inventory`: entries, or the path of a file


def load_inventory(settings: Iterable[tuple[InventorySetting, ConfigLocation]]) -> Inventory:
    """Combine the `inventory` settings of all configuration files. Raise `InputError` for a malformed entry."""
    loader = InventoryLoader()
    for setting, location in settings:
        if isinstance(setting, str):
            loader.add_spreadsheet(location.directory / setting)
        else:
            for index, entry in enumerate(setting):
                loader.add_entry(entry, location.get_child(f"[{index}]"))
    return loader.build_inventory()


class InventoryLoader:
    """Accumulates records, and warnings about the input that is not used."""

    def __init__(self) -> None:
        self._records: list[InventoryRecord] = []
        self._positions_by_warning: dict[tuple[str, str], list[str]] = {}  # keyed by file and message

    def add_entry(self, entry: InventoryEntry, location: ConfigLocation) -> None:
        self._add_record(entry, location, is_spreadsheet_row=False)

    def add_spreadsheet(self, path: Path) -> None:
        local_interfaces = {name for _, name in socket.if_nameindex()}
        for cells, location in read_rows(path, SCHEMA, self.warn):
            if _is_placeholder(cells.get("mac", "")):
                self.warn(location, "not used: no MAC address")
            else:
                entry = self._convert_row(cells, location, local_interfaces)
                self._add_record(entry, location, is_spreadsheet_row=True)

    def warn(self, location: ConfigLocation, message: str) -> None:
        """Record a warning. Those with the same file and `message` are reported as one."""
        self._positions_by_warning.setdefault((location.file, message), []).append(location.keys)

    def build_inventory(self) -> Inventory:
        warnings = [
            ConfigLocation(file, _join_items(positions)).format_message(message)
            for (file, message), positions in self._positions_by_warning.items()
        ]
        warnings += _describe_shared_addresses(self._records)
        if len(warnings) > MAX_WARNINGS:
            warnings[MAX_WARNINGS:] = [f"{len(warnings) - MAX_WARNINGS:,} more warnings are not shown"]
        return Inventory(self._records, warnings)

    def _add_record(self, entry: InventoryEntry, location: ConfigLocation, is_spreadsheet_row: bool) -> None:
        if len(self._records) == MAX_ENTRIES:
            raise location.build_error(f"the inventory exceeds the limit of {MAX_ENTRIES:,} entries")
        try:
            ip = None if entry.ip is None else parse_ip(entry.ip)
            mac = parse_mac(entry.mac)
        except ValueError as error:
            raise location.build_error(str(error)) from None
        if not is_station(mac):
            self.warn(location, "not used: the MAC address is zero, broadcast or multicast")
            return
        if ip is None or not is_host_address(ip):
            self.warn(location, "no fixed IP address: the MAC is a known device, but owns no address")
            ip = None
        normalised_entry = replace(entry, ip=None if ip is None else ip_text(ip), mac=mac_text(mac))
        self._records.append(InventoryRecord(ip, mac, normalised_entry, is_spreadsheet_row))

    def _convert_row(
        self, cells: dict[str, str], location: ConfigLocation, local_interfaces: set[str]
    ) -> InventoryEntry:
        fields: dict[str, str | None] = dict(cells)
        if _is_placeholder(cells.get("ip", "")):
            fields["ip"] = None
        if critical := cells.get("critical", "").lower():
            fields["critical"] = BOOLEAN_SPELLINGS.get(critical, critical)
        interface = cells.get("interface")
        if interface and interface not in local_interfaces and not LINUX_INTERFACE_PATTERN.fullmatch(interface):
            self.warn(location, "the interface is not one of the sensor's, so the row applies to all interfaces")
            fields["interface"] = None
        if vlan := cells.get("vlan"):
            match = VLAN_PATTERN.fullmatch(vlan)
            fields["vlan"] = match[1] if match else None
            if not match:
                self.warn(location, "the VLAN is not a single number, so the row applies to all VLANs")
        return convert(fields, InventoryEntry, ConfigLocation(f"{location.file}: {location.keys}"))


def _is_placeholder(cell: str) -> bool:
    """Return whether `cell` is text such as "", "N/A", "DHCP" or "0", as opposed to a valid or mistyped address."""
    return not re.search(r"[1-9]|[0-9a-f]{2}[-:. ]*[0-9a-f]{2}[-:. ]*[0-9a-f]{2}", cell, re.IGNORECASE)


def _describe_shared_addresses(records: list[InventoryRecord]) -> Iterator[str]:
    """Describe each address with several MACs: that is a redundant pair, or the row of a retired device."""
    entries_by_ip: dict[str, list[InventoryEntry]] = {}
    for record in records:
        if record.entry.ip:
            entries_by_ip.setdefault(record.entry.ip, []).append(record.entry)
    for ip, entries in entries_by_ip.items():
        macs = list(dict.fromkeys(entry.mac for entry in entries))
        scopes = {(entry.interface, entry.vlan) for entry in entries}
        has_distinct_scopes = len(scopes) == len(entries) and (None, None) not in scopes
        if len(macs) > 1 and not has_distinct_scopes:
            yield f"{ip} is listed with {len(macs):,} MACs, and each of them may use it: {_join_items(macs)}"


def _join_items(items: list[str]) -> str:
    text = ", ".join(items[:MAX_ITEMS_PER_WARNING])
    omitted_count = len(items) - MAX_ITEMS_PER_WARNING
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text
