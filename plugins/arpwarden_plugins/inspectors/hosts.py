"""Lists of legitimate hosts in options, the set of DHCP clients, and tests on MAC addresses."""

from collections.abc import Sequence

from arpwarden import InputError, NetworkView, Segment, parse_ip, parse_mac
from arpwarden.packets.messages import Dhcp
from arpwarden_plugins.inspectors.base import CAPACITY
from arpwarden_plugins.inspectors.messages import Message
from arpwarden_plugins.inspectors.tables import BoundedDict

# The prefix and the number of variable bits of the virtual MACs of VRRP, HSRP and GLBP.
VIRTUAL_MAC_RANGES = (
    (0x00005E_000100, 8),
    (0x00005E_000200, 8),
    (0x00000C_07AC00, 8),
    (0x00000C_9FF000, 12),
    (0x000573_A00000, 12),
    (0x0007B4_000000, 24),
)
LOCAL_BIT = 1 << 41


class HostList:
    """The MACs and IP addresses in the option `option_name`. It is false if the operator has listed none."""

    def __init__(self, option_name: str, entries: Sequence[str]) -> None:
        self._macs: set[int] = set()
        self._ips: set[int] = set()
        for entry in entries:
            try:
                self._ips.add(parse_ip(entry))
            except ValueError:
                try:
                    self._macs.add(parse_mac(entry))
                except ValueError:
                    raise InputError(f"{option_name}: '{entry}' is neither an IP nor a MAC address") from None

    def __bool__(self) -> bool:
        return bool(self._macs or self._ips)

    def includes(self, mac: int | None = None, ip: int | None = None) -> bool:
        return mac in self._macs or ip in self._ips

    def includes_sender(self, network: NetworkView, segment: Segment, mac: int, ip: int) -> bool:
        """Like `includes`, except that a listed `ip` does not count if another MAC holds it."""
        if mac in self._macs or ip not in self._ips:
            return mac in self._macs
        expected_macs = get_expected_macs(network, segment, ip)
        return not expected_macs or mac in expected_macs or any(map(is_virtual_router_mac, expected_macs))


class DhcpClients:
    """The MACs that have requested a lease for themselves, as end hosts do and servers and routers do not."""

    def __init__(self) -> None:
        self._macs: BoundedDict[int, None] = BoundedDict(CAPACITY)

    def __contains__(self, mac: int) -> bool:
        return mac in self._macs

    def record_message(self, message: Message) -> None:
        """`message` is from the table `Dhcp`."""
        body = message.body
        if body.message_type == Dhcp.REQUEST and body.client_mac == message.src_mac and not body.relay_ip:
            self._macs.add(message.src_mac, None)


def get_expected_macs(network: NetworkView, segment: Segment, ip: int) -> tuple[int, ...]:
    """Return the trusted owners of `ip` or, if it has none, its current holder."""
    if owners := network.get_owner_macs(segment, ip):
        return owners
    holder = network.get_holder_mac(segment, ip)
    return (holder,) if holder else ()


def is_virtual_router_mac(mac: int) -> bool:
    return any(mac >> bits == prefix >> bits for prefix, bits in VIRTUAL_MAC_RANGES)


def is_locally_administered(mac: int) -> bool:
    return bool(mac & LOCAL_BIT)


def get_oui(mac: int) -> int:
    return mac >> 24
