"""The binding between the disputed address of an incident and its owner."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple, Self

from arpwarden import Action, Event, parse_mac
from arpwarden_plugins.responders.neighbours.frames import Endpoint

IPV4_LINK_LOCAL = ip_network("169.254.0.0/16")  # hosts pick and abandon these at random, unlike fe80:: addresses
CONFIGURED_TRUST = ("own", "inventory", "accepted")

IpAddress = IPv4Address | IPv6Address


class OwnerBinding(NamedTuple):
    """The field names are the keys of `Action.details`, and are stored in the journal."""

    ip: str
    mac: str
    trust: str
    segment: str
    interface: str
    vlan: str

    @classmethod
    def from_event(cls, event: Event) -> Self | None:
        """Return the binding of the disputed address, or None if this host cannot probe it. `trust` can be empty."""
        if event.kind not in ("spoof", "conflict", "changed") or event.tunnel:
            return None
        if not event.ip or not event.owner_mac or ip_address(event.ip) in IPV4_LINK_LOCAL:
            return None
        return cls(event.ip, event.owner_mac, event.owner_trust or "", **get_location(event))

    @classmethod
    def from_trusted_event(cls, event: Event) -> Self | None:
        """Like `from_event`, but also return None if the binding is not safe to enforce."""
        # A learned binding may be out of date, so it is enforced only against a spoof.
        is_trusted = event.owner_trust in CONFIGURED_TRUST or (event.owner_trust == "learned" and event.kind == "spoof")
        return cls.from_event(event) if is_trusted else None

    @classmethod
    def from_action(cls, action: Action) -> Self:
        """The journal of release 0.1 has no `interface` or `vlan`."""
        return cls(*(action.details.get(field, "") for field in cls._fields))

    @property
    def address(self) -> IpAddress:
        return ip_address(self.ip)

    @property
    def owner(self) -> Endpoint:
        return build_endpoint(self.mac, self.address)


def get_location(event: Event) -> dict[str, str]:
    return {"segment": event.segment, "interface": event.interface or "", "vlan": str(event.vlan or "")}


def build_endpoint(mac: str, ip: IpAddress) -> Endpoint:
    return Endpoint(parse_mac(mac).to_bytes(6), ip.packed)


def format_segment_suffix(segment: str) -> str:
    return f" on {segment}" if segment else ""
