"""The `interface` and `vlan` keys, which restrict an inventory entry or a policy rule to some segments."""

from typing import Annotated

import msgspec

UNTAGGED = 0
MAX_VLAN_ID = 4094  # IEEE 802.1Q reserves 4095

VlanId = Annotated[int, msgspec.Meta(ge=UNTAGGED, le=MAX_VLAN_ID)]


def matches_interface(configured: str | None, observed: str | None) -> bool:
    """`observed` is None in a pcap file, which records no interface name and therefore matches any."""
    return configured is None or observed in (None, configured)


def matches_vlan(configured: int | None, observed: int | None) -> bool:
    """`observed` is the innermost tag, or None for an untagged frame."""
    return configured in (None, observed or UNTAGGED)
