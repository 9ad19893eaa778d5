"""The interface through which extractors and inspectors read what the core knows of the network."""

import sys
from collections.abc import Collection, Iterable

from arpwarden.packets import Segment
from arpwarden.plugin.identities import IdentityTable


class NetworkView:
    """Access to the binding table and the inventory. This base class is an empty network, as in training."""

    def __init__(self) -> None:
        self.identities = IdentityTable()  # shown in `devices` and in events

    def get_owner_macs(self, segment: Segment, ip: int) -> tuple[int, ...]:
        """Return the MACs that are trusted to hold `ip`, by configuration, acceptance or learning."""
        return ()

    def get_holder_mac(self, segment: Segment, ip: int) -> int | None:
        """Return the MAC that last claimed `ip` without being identified as a spoofer."""
        return None

    def list_trusted_bindings(self) -> Iterable[tuple[Segment, int, int]]:
        """Return the segment, IP and MAC of each own, accepted, learned or observed inventory binding."""
        return ()

    def get_learning_period(self) -> int:
        """Return for how many microseconds a MAC must hold an address undisputed to become its owner."""
        return sys.maxsize

    def list_inventory_bindings(self) -> Iterable[tuple[int, int]]:
        """Return the IP and MAC of each inventory entry, on any segment."""
        return ()

    def is_known_device(self, segment: Segment, mac: int) -> bool:
        """Return whether `mac` has claimed an address on `segment` in ARP or NDP."""
        return False

    def is_spoof_suspect(self, segment: Segment, mac: int) -> bool:
        """Return whether `mac` is the suspect of an open `spoof` incident on `segment`."""
        return False

    def is_in_inventory(self, mac: int) -> bool:
        return False

    def get_critical_macs(self) -> Collection[int]:
        """Return the MACs of critical inventory entries. It is the same object until the inventory is reloaded."""
        return ()

    def get_inventory_ip(self, mac: int) -> int | None:
        """Return the first address that the inventory lists for `mac`."""
        return None

    def is_live(self) -> bool:
        """Return whether this is the live agent, whose segments are named after this host's interfaces."""
        return False

    def is_own_mac(self, mac: int) -> bool:
        """Return whether `mac` belongs to the host that the live agent runs on."""
        return False

    def list_routers(self) -> Iterable[tuple[Segment, int]]:
        """Return the segment and MAC of each device that has sent IPv6 router advertisements."""
        return ()

    def record_router(self, segment: Segment, mac: int, time: int) -> bool:
        """Record a router advertisement at `time` (microseconds since the epoch); return whether it is the first."""
        return True
