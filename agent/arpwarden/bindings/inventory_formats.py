"""Writes an exported inventory as CSV, as a Cisco ARP access list, or in the format of /etc/ethers."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TextIO

from msgspec.structs import astuple

from arpwarden.addresses import is_ipv6, parse_ip
from arpwarden.bindings.inventory_export import InventoryExport
from arpwarden.config.inventory import InventoryEntry
from arpwarden.config.scope import UNTAGGED
from arpwarden.config.spreadsheet import write_rows
from arpwarden.errors import InputError
from arpwarden.plugin.vendors import get_vendor

logger = logging.getLogger(__name__)

ACCESS_LIST_NAME = "arpwarden"
MAX_COMMENT_LENGTH = 60
MAX_IPS_PER_WARNING = 10


class Reservation(NamedTuple):
    """An IPv4 address with all the MACs that may use it."""

    ip: str
    macs: list[str]
    name: str | None


def write_csv(file: TextIO, export: InventoryExport) -> None:
    """Write a file that loads as an inventory."""
    _log_inventory_warnings(export)
    rows = ((*astuple(exported.entry), get_vendor(exported.entry.mac), exported.note) for exported in export.entries)
    write_rows(file, (*InventoryEntry.__struct_fields__, "vendor", "note"), rows)


def write_cisco_acl(file: TextIO, export: InventoryExport) -> None:
    """Write Cisco IOS ARP access lists: one for each VLAN, and one for the entries that name no VLAN.

    Each list reserves its addresses for their MACs and permits all other ARP, so an unlisted device stays connected.
    """
    entries = _select_ipv4_entries(export)
    for vlan in sorted({entry.vlan or UNTAGGED for entry in entries}):
        list_name = f"{ACCESS_LIST_NAME}-vlan{vlan}" if vlan else ACCESS_LIST_NAME
        print(f"! Apply with: ip arp inspection filter {list_name} vlan {vlan or 'VLAN-ID'}", file=file)
        print(f"no arp access-list {list_name}", file=file)  # IOS would append to an existing list
        print(f"arp access-list {list_name}", file=file)
        for reservation in _group_by_ip((entry for entry in entries if entry.vlan in (None, vlan)), export):
            if reservation.name:
                print(f" ! {_format_comment(reservation.name)}", file=file)
            for mac in reservation.macs:
                print(f" permit ip host {reservation.ip} mac host {_format_cisco_mac(mac)}", file=file)
            print(f" deny ip host {reservation.ip} mac any", file=file)
        print(" ! Remove the next line to require a DHCP snooping binding for every other address.", file=file)
        print(" permit ip any mac any", file=file)
        print("exit", file=file)


def write_ethers(file: TextIO, export: InventoryExport) -> None:
    """Write ethers(5), from which `arp -f` creates static ARP entries."""
    shared_ips = []
    for reservation in _group_by_ip(_select_ipv4_entries(export), export):
        if len(reservation.macs) > 1:
            shared_ips.append(reservation.ip)
            continue
        if reservation.name:
            print(f"# {_format_comment(reservation.name)}", file=file)
        print(f"{reservation.macs[0]} {reservation.ip}", file=file)
    _warn_about_ips(shared_ips, "omitted, because several MACs are allowed and a static ARP entry holds one")


def _select_ipv4_entries(export: InventoryExport) -> list[InventoryEntry]:
    """Return the entries that ARP applies to, or raise `InputError` if there are none."""
    entries = [exported.entry for exported in export.entries]
    ipv4_entries = [entry for entry in entries if entry.ip and not is_ipv6(parse_ip(entry.ip))]
    if not ipv4_entries:
        raise InputError("the inventory has no IPv4 address to export; configure one, or add --include observed")
    _log_inventory_warnings(export)
    _warn_about_ips(export.contradicted_ips, "in use by an unlisted MAC, which this export would disconnect")
    return ipv4_entries


def _group_by_ip(entries: Iterable[InventoryEntry], export: InventoryExport) -> Iterator[Reservation]:
    entries_by_ip: dict[str, list[InventoryEntry]] = {}
    for entry in entries:
        entries_by_ip.setdefault(str(entry.ip), []).append(entry)
    for ip, group in entries_by_ip.items():
        macs = [entry.mac for entry in group] + export.exempt_macs.get(ip, [])
        name = next((entry.name for entry in group if entry.name), None)
        yield Reservation(ip, list(dict.fromkeys(macs)), name)


def _format_cisco_mac(mac: str) -> str:
    return bytes.fromhex(mac.replace(":", "")).hex(".", 2)


def _format_comment(text: str) -> str:
    """Keep only inert ASCII: a line break would start a command, and the IOS prompt treats ? as a help request."""
    return re.sub(r"[^A-Za-z0-9 .,()/_-]", "_", text[:MAX_COMMENT_LENGTH])


def _log_inventory_warnings(export: InventoryExport) -> None:
    for warning in export.inventory_warnings:
        logger.warning("%s", warning)


def _warn_about_ips(ips: list[str], message: str) -> None:
    if ips:
        remainder = f" and {len(ips) - MAX_IPS_PER_WARNING:,} more" if len(ips) > MAX_IPS_PER_WARNING else ""
        logger.warning("%s%s: %s", ", ".join(ips[:MAX_IPS_PER_WARNING]), remainder, message)
