"""Looks up the parties of an incident in the inventory."""

from arpwarden.addresses import parse_host
from arpwarden.bindings.table import BindingTable
from arpwarden.events import Event
from arpwarden.packets import Segment


def get_party_names(table: BindingTable, event: Event) -> dict[str, str]:
    """Return the inventory's names for the suspect and the victims, by IP."""
    segment = get_segment(event)
    ips = filter(None, (event.suspect_ip, *event.victims))
    return {ip: name for ip in ips if (name := table.get_static_binding((segment, parse_host(ip))).name)}


def get_segment(event: Event) -> Segment:
    """Return the segment of `event`, with only the innermost of its VLAN tags."""
    return Segment(event.interface, event.tunnel, (event.vlan,) if event.vlan else ())
