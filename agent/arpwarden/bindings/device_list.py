"""The rows of `arpwarden devices`: the holder of each address, its trust, and any reason not to export it."""

from collections import Counter
from typing import Literal, NamedTuple

import msgspec

from arpwarden.addresses import ip_text, is_ipv6, is_link_local, is_station, mac_text, parse_mac
from arpwarden.bindings.table import NO_MAC, BindingKey, BindingTable, StaticBinding
from arpwarden.config.inventory import is_host_address
from arpwarden.config.scope import MAX_VLAN_ID
from arpwarden.events import Trust, format_time
from arpwarden.plugin.identities import IdentityTable

ExclusionReason = Literal["invalid", "disputed", "leased"]
HolderTrust = Trust | Literal["learning", "disputed"]

# A router may send ARP for these virtual MACs from its physical MAC.
VIRTUAL_ROUTER_PREFIXES = (
    "00:00:5e:00:01:",  # VRRP and CARP
    "00:00:5e:00:02:",  # VRRP for IPv6
    "00:00:0c:07:ac:",  # HSRP version 1
    "00:00:0c:9f:f",  # HSRP version 2
    "00:05:73:a0:0",  # HSRP for IPv6
    "00:07:b4:",  # GLBP
)


class DeviceRow(msgspec.Struct):
    """One binding. The field names are the keys of `devices --json`."""

    segment: str
    ip: str
    mac: str
    trust: HolderTrust | None
    overrides_inventory: bool
    name: str | None
    critical: bool
    last_seen: str
    doubt: ExclusionReason | None
    note: str | None  # explains `doubt`
    first_seen: str | None = None
    offers: list[str] = []  # names of services
    uses: list[str] = []
    unverified: dict[str, str] = {}  # text that the device sent about itself


class Exclusion(NamedTuple):
    reason: ExclusionReason
    note: str


def list_devices(table: BindingTable, clock: int) -> dict[BindingKey, DeviceRow]:
    """Return a row for each address that has a holder, sorted by segment and address."""
    suspicious_macs = _find_suspicious_macs(table)
    keys = [key for key, binding in table.bindings.items() if binding.mac != NO_MAC]
    keys.sort(key=lambda key: (str(key[0]), key[1]))
    return {key: _build_row(table, key, clock, suspicious_macs) for key in keys}


def list_identified_devices(table: BindingTable, identities: IdentityTable, clock: int) -> list[DeviceRow]:
    """Return the rows of `list_devices` and of local hosts that sent no ARP or NDP, with their identities."""
    rows = list_devices(table, clock)
    for key, host in identities.hosts.items():
        if key not in rows and host.local_mac is not None:
            rows[key] = _build_unbound_row(table, key, host.local_mac, host.last_seen)
    for (segment, ip), row in rows.items():
        mac = parse_mac(row.mac)
        first_times = [device.first_seen] if (device := table.devices.get((segment, mac))) else []
        if activity := identities.hosts.get((segment, ip)):
            first_times.append(activity.first_seen)
            row.last_seen = max(row.last_seen, format_time(activity.last_seen))
            row.offers = sorted(activity.offered_services)
            row.uses = sorted(activity.used_services)
        row.first_seen = format_time(min(first_times)) if first_times else None
        row.unverified = identities.self_reports.get(mac, {}).copy()
    return [rows[key] for key in sorted(rows, key=lambda key: (str(key[0]), key[1]))]


def _build_unbound_row(table: BindingTable, key: BindingKey, mac: int, last_seen: int) -> DeviceRow:
    static_binding = table.get_static_binding(key)
    is_owner = mac in static_binding.macs
    return DeviceRow(
        segment=str(key[0]),
        ip=ip_text(key[1]),
        mac=mac_text(mac),
        trust=static_binding.trust if is_owner else None,
        overrides_inventory=False,
        name=static_binding.name if is_owner else None,
        critical=is_owner and static_binding.critical,
        last_seen=format_time(last_seen),
        doubt=None,
        note="observed in IP traffic only",
    )


def _find_suspicious_macs(table: BindingTable) -> dict[int, str]:
    """Return the MACs that are not exported for any address, each with the explanation."""
    fixed_address_counts = Counter(
        (segment, binding.mac)
        for (segment, ip), binding in table.bindings.items()
        if not (binding.leased or is_ipv6(ip) or is_link_local(ip))
    )
    # Several addresses indicate proxy ARP, or an attack that went undetected because the owner was never observed.
    notes = {mac: f"this MAC claims {count} addresses" for (_, mac), count in fixed_address_counts.items() if count > 1}
    for key, binding in table.bindings.items():
        for mac in binding.barred:
            if mac not in table.get_static_binding(key).macs:
                notes[mac] = "this MAC was the suspect of a spoof, or party to a conflict"
    return notes


def _build_row(table: BindingTable, key: BindingKey, clock: int, suspicious_macs: dict[int, str]) -> DeviceRow:
    segment, ip = key
    binding = table.bindings[key]
    static_binding = table.get_static_binding(key)
    entries = table.inventory.get_entries(segment, ip)
    trust = _get_trust(table, key, static_binding, clock)
    exclusion = _find_invalid_binding(table, key, static_binding)
    if exclusion is None and binding.mac not in static_binding.macs:
        exclusion = _find_unreliable_binding(table, key, static_binding, suspicious_macs)
    return DeviceRow(
        segment=str(segment),
        ip=ip_text(ip),
        mac=mac_text(binding.mac),
        trust=trust,
        overrides_inventory=trust == "accepted" and bool(entries) and binding.mac not in entries,
        name=static_binding.name,
        critical=static_binding.critical,
        last_seen=format_time(binding.last_seen),
        doubt=exclusion.reason if exclusion else None,
        note=exclusion.note if exclusion else None,
    )


def _get_trust(table: BindingTable, key: BindingKey, static_binding: StaticBinding, clock: int) -> HolderTrust | None:
    binding = table.bindings[key]
    if static_binding.macs:
        return static_binding.trust if binding.mac in static_binding.macs else "disputed"
    if table.get_learned_owner(key, clock) == binding.mac:
        return "learned"
    return "disputed" if binding.mac in binding.barred else "learning"


def _find_invalid_binding(table: BindingTable, key: BindingKey, static_binding: StaticBinding) -> Exclusion | None:
    """Return why the binding cannot be that of a real device, if so."""
    segment, ip = key
    mac = table.bindings[key].mac
    if not is_station(mac):
        return Exclusion("invalid", "broadcast or multicast MAC")
    if not is_host_address(ip):
        return Exclusion("invalid", "not a host address")
    if (segment.vlan or 0) > MAX_VLAN_ID:
        return Exclusion("invalid", "reserved VLAN ID")
    # A DHCP starvation tool answers ARP for each lease that it took, with a generated MAC in the ARP header only.
    is_verified = (segment, mac) in table.devices or mac in static_binding.macs
    if not is_verified and not mac_text(mac).startswith(VIRTUAL_ROUTER_PREFIXES):
        return Exclusion("invalid", "another host announced this MAC, which sent no ARP or NDP itself")
    return None


def _find_unreliable_binding(
    table: BindingTable, key: BindingKey, static_binding: StaticBinding, suspicious_macs: dict[int, str]
) -> Exclusion | None:
    """Return why a holder that is not configured as the owner may be wrong or temporary, if so."""
    _, ip = key
    binding = table.bindings[key]
    is_learned_owner = binding.owner == binding.mac
    competing_macs = [mac for mac in binding.barred if mac != binding.mac]
    if static_binding.macs:
        return Exclusion("disputed", f"the address belongs to {mac_text(static_binding.macs[0])}")
    if competing_macs and not is_learned_owner:
        return Exclusion("disputed", f"also claimed by {mac_text(competing_macs[-1])}")
    if binding.mac in suspicious_macs:
        return Exclusion("disputed", suspicious_macs[binding.mac])
    if binding.leased:
        return Exclusion("leased", "assigned by DHCP")
    if binding.former and not is_learned_owner:  # indistinguishable from a spoof that the model missed
        return Exclusion("disputed", f"taken over from {mac_text(binding.former[-1])}")
    if is_link_local(ip) and not is_ipv6(ip):
        return Exclusion("leased", "self-assigned link-local address")
    return None
