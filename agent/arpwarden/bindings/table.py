"""The binding table: which devices exist, which MAC holds each IP address, and why that binding is trusted.

`clock` parameters are packet time and `time` parameters are time since the Unix epoch, both in microseconds.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from arpwarden.addresses import is_station
from arpwarden.config.inventory import Inventory
from arpwarden.config.policy import Policy
from arpwarden.events import Trust
from arpwarden.packets import SECOND, Segment

CAPACITY = 100_000  # addresses, and devices
MAX_MACS_PER_LIST = 4
OWNER_EXPIRY = 600 * SECOND  # a learned owner loses its trust if another holder is undisputed for this long
NO_MAC = 0

BindingKey = tuple[Segment, int]  # with an IP
DeviceKey = tuple[Segment, int]  # with a MAC


@dataclass(slots=True)
class Device:
    first_seen: int
    last_seen: int
    is_router: bool = False  # it has sent IPv6 router advertisements

    @property
    def lifetime(self) -> int:
        return self.last_seen - self.first_seen

    @property
    def retention_rank(self) -> tuple[int, ...]:
        return self.lifetime, -self.first_seen


UNKNOWN_DEVICE = Device(0, 0)


@dataclass(slots=True)
class Binding:
    mac: int
    since: int  # the clock since which `mac` has been undisputed
    stated: int  # the clock at its last ARP or NDP claim
    last_seen: int
    owner: int | None = None  # the learned owner, which is kept while others dispute the address
    former: tuple[int, ...] = ()  # earlier holders, the latest last
    barred: tuple[int, ...] = ()  # parties to a dispute, which are never trusted by learning
    leased: bool = False  # DHCP assigned the address to `mac`
    first_seen_clock: int = field(default=0, compare=False)  # of the first claim by any MAC
    # The latest activity that an incident has covered, as clock values.
    last_spoof_activity: int = field(default=-1, compare=False)
    last_change_activity: int = field(default=-1, compare=False)

    @property
    def retention_rank(self) -> tuple[int, ...]:
        start = min(self.first_seen_clock, self.since)
        return self.owner is not None, self.stated - start, -start


class StaticBinding(NamedTuple):
    """What the configuration, an operator or the host's own interfaces say about an address."""

    macs: tuple[int, ...] = ()  # allowed holders; empty if nothing is known
    trust: Trust | None = None
    name: str | None = None
    critical: bool = False


class BindingTable:
    def __init__(self, inventory: Inventory, trust_after: int) -> None:
        self.inventory = inventory
        self.trust_after = trust_after
        self.policy = Policy()
        self.bindings: dict[BindingKey, Binding] = {}
        self.devices: dict[DeviceKey, Device] = {}
        self.own: dict[BindingKey, int] = {}  # addresses of the sensor's host
        self.accepted: dict[BindingKey, int] = {}  # by an operator
        self.unsaved_bindings: set[BindingKey] = set()
        self.unsaved_devices: set[DeviceKey] = set()

    def get_static_binding(self, key: BindingKey) -> StaticBinding:
        entries = self.inventory.get_entries(*key)
        name = None
        critical = False
        for entry in entries.values():
            name = name or entry.name or None
            critical |= entry.critical
        if key in self.own:
            return StaticBinding((self.own[key],), "own", name, critical)
        if key in self.accepted:
            return StaticBinding((self.accepted[key],), "accepted", name, critical)
        if (sharing_macs := self.policy.list_sharing_macs(*key)) or len(entries) > 1:
            return StaticBinding(tuple(dict.fromkeys([*entries, *sharing_macs])), "shared", name, critical)
        return StaticBinding(tuple(entries), "inventory" if entries else None, name, critical)

    def get_learned_owner(self, key: BindingKey, clock: int) -> int | None:
        """Return the MAC that is trusted by learning at `clock`, without changing the table."""
        binding = self.bindings.get(key)
        if binding is None:
            return None
        if binding.mac in (binding.owner, *binding.barred) or not is_station(binding.mac):
            return binding.owner
        undisputed = clock - binding.since
        if undisputed >= self.trust_after:
            return binding.mac
        return None if undisputed >= OWNER_EXPIRY else binding.owner

    def update_trust(self, key: BindingKey, clock: int) -> None:
        owner = self.get_learned_owner(key, clock)
        if owner != self.bindings[key].owner:
            self.bindings[key].owner = owner
            self.unsaved_bindings.add(key)

    def record_device(self, key: DeviceKey, time: int) -> bool:
        """Record a frame from a device, and return whether the device is new."""
        if device := self.devices.get(key):
            device.last_seen = time
            return False
        if len(self.devices) >= CAPACITY:
            _evict_entries(self.devices, self.unsaved_devices, self._build_device_filter())
        self.devices[key] = Device(time, time)
        self.unsaved_devices.add(key)
        return True

    def record_router(self, key: DeviceKey, time: int) -> bool:
        """Record a router advertisement, and return whether it is the device's first."""
        self.record_device(key, time)
        if self.devices[key].is_router:
            return False
        self.devices[key].is_router = True
        self.unsaved_devices.add(key)
        return True

    def bind(self, key: BindingKey, mac: int, clock: int, time: int, leased: bool = False) -> Binding | None:
        """Record a claim by `mac`. If it takes the address from another MAC, return the previous binding."""
        binding = self.get_or_create_binding(key, clock)
        if binding.mac == mac:
            binding.stated = max(binding.stated, clock)
            binding.last_seen = time
            binding.leased |= leased
            self.update_trust(key, clock)
            return None
        if binding.mac != NO_MAC and clock <= binding.stated:
            return None
        self.update_trust(key, clock)
        earlier_macs = [earlier_mac for earlier_mac in binding.former if earlier_mac != mac]
        if len(earlier_macs) == MAX_MACS_PER_LIST:
            # Dropping the shortest-lived device keeps a series of forged MACs from displacing a real holder.
            earlier_macs.remove(min(earlier_macs, key=lambda earlier_mac: self._get_lifetime((key[0], earlier_mac))))
        former = _append_mac(tuple(earlier_macs), binding.mac)
        displaced = None if binding.mac == NO_MAC else replace(binding)  # a copy
        binding.mac = mac
        binding.since = binding.stated = clock
        binding.last_seen = time
        binding.former = former
        binding.leased = leased
        self.unsaved_bindings.add(key)
        return displaced

    def record_conflict(self, key: BindingKey, clock: int, *macs: int) -> None:
        """Restart learning for an address, and exclude `macs` from it."""
        binding = self.get_or_create_binding(key, clock)
        for mac in set(macs) - {binding.owner, *binding.barred}:
            binding.barred = _append_mac(binding.barred, mac)
            self.unsaved_bindings.add(key)
        self.update_trust(key, clock)
        binding.since = clock

    def reset_trust_timer(self, key: BindingKey, mac: int, last_used: int, stated: int | None) -> None:
        """Restart learning at `last_used` if the earlier holder `mac` still uses the address, even without ARP."""
        binding = self.bindings.get(key)
        if not binding or binding.mac in (mac, binding.owner) or last_used <= binding.since:
            return
        if mac in (binding.owner, *binding.former) or (stated is not None and stated < binding.stated):
            binding.since = last_used
            self.unsaved_bindings.add(key)

    def unbind(self, key: BindingKey, attacker_mac: int) -> None:
        """Return a spoofed address to its previous holder."""
        if binding := self.bindings.get(key):
            holders = [mac for mac in (*binding.former, binding.mac) if mac != attacker_mac]
            binding.mac = holders.pop() if holders else NO_MAC
            binding.former = tuple(holders)

    def _build_device_filter(self) -> Callable[[DeviceKey], bool]:
        """Return a predicate for the devices that are in the inventory or are the trusted owner of an address."""
        owners = {(segment, binding.owner) for (segment, _), binding in self.bindings.items() if binding.owner}
        owners |= {(segment, mac) for (segment, _), mac in (self.own | self.accepted).items()}
        return lambda key: key in owners or key[1] in self.inventory.macs

    def _get_lifetime(self, key: DeviceKey) -> int:
        return self.devices.get(key, UNKNOWN_DEVICE).lifetime

    def get_or_create_binding(self, key: BindingKey, clock: int) -> Binding:
        if key not in self.bindings:
            if len(self.bindings) >= CAPACITY:
                for existing_key in self.bindings:
                    self.update_trust(existing_key, clock)  # trust is updated lazily, and eviction depends on it
                _evict_entries(
                    self.bindings, self.unsaved_bindings, lambda key: bool(self.get_static_binding(key).macs)
                )
            self.bindings[key] = Binding(NO_MAC, clock, clock, 0, first_seen_clock=clock)
        return self.bindings[key]


def _append_mac(macs: tuple[int, ...], new_mac: int) -> tuple[int, ...]:
    if new_mac == NO_MAC:
        return macs
    return (*(mac for mac in macs if mac != new_mac), new_mac)[-MAX_MACS_PER_LIST:]


def _evict_entries(
    table: dict[DeviceKey, Device] | dict[BindingKey, Binding],
    unsaved: set[BindingKey],
    is_trusted: Callable[[BindingKey], bool],
) -> None:
    """Evict a quarter of `table`: untrusted entries first, then the short-lived and new, such as a flood's own."""
    for key in sorted(table, key=lambda key: (is_trusted(key), table[key].retention_rank))[: CAPACITY // 4]:
        del table[key]
        unsaved.discard(key)
