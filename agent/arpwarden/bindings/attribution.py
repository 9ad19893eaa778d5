"""Safeguards on the suspect of an incident, which automation may block."""

from arpwarden.bindings.table import BindingTable
from arpwarden.engine.incident_tracker import IncidentTracker
from arpwarden.incident_kinds import SPOOF
from arpwarden.packets import Segment


def verify_suspect_ip(
    table: BindingTable, incidents: IncidentTracker, segment: Segment, ip: int | None, mac: int | None
) -> int | None:
    """Return `ip`, or None if `mac` may have only borrowed it: it is assigned to another MAC, or is being spoofed."""
    if ip is None:
        return None
    if allowed_macs := table.get_static_binding((segment, ip)).macs:
        return ip if mac in allowed_macs else None
    incident = incidents.open.get((segment, ip))
    return None if incident and incident.state.kind == SPOOF.name else ip


def is_protected(table: BindingTable, mac: int | None) -> bool:
    """Return whether `mac` belongs to a critical device or to the sensor's host."""
    return mac in table.inventory.critical_macs or mac in table.own.values()
