"""Sample values for tests of the binding table and the state store."""

from arpwarden import SECOND, Event, Segment
from arpwarden.bindings.table import BindingTable
from arpwarden.config.inventory import Inventory

HOUR = 3600 * SECOND
KEY = Segment("eth0", vlans=(7,)), 1
EVENT = Event(kind="spoof", severity="high", time="", frame=1, incident="abc")


def build_table():
    """Return an empty table that trusts an owner after 24 hours."""
    return BindingTable(Inventory(), 24 * HOUR)
