"""The `arp_pin` responder."""

from arpwarden import Action, Actor, Event, Options, hookimpl
from arpwarden_plugins.responders.neighbours.binding import OwnerBinding, format_segment_suffix
from arpwarden_plugins.responders.neighbours.binding_actor import BindingActor
from arpwarden_plugins.responders.neighbours.interfaces import EgressInterface, find_subnet_interface
from arpwarden_plugins.responders.neighbours.neighbour_table import NeighbourTable


class ArpPin(BindingActor):
    """Pins the trusted owner of a disputed address in this host's neighbour table, while the owner answers probes."""

    capabilities = ("CAP_NET_RAW", "CAP_NET_ADMIN")

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._table = NeighbourTable()
        self._pins: dict[OwnerBinding, EgressInterface] = {}

    def plan(self, event: Event) -> Action | None:
        binding = OwnerBinding.from_trusted_event(event)
        if binding is None or binding.trust == "own":
            return None
        return Action(f"pin {binding.ip} to {binding.mac}{format_segment_suffix(binding.segment)}", binding._asdict())

    def find_interface(self, binding: OwnerBinding) -> EgressInterface:
        interface = find_subnet_interface(self.links.all, binding)
        self._table.is_pinned(interface.number, binding.ip, binding.mac)  # declines a static entry before any probe
        return interface

    def apply(self, action: Action) -> str:
        binding = OwnerBinding.from_action(action)
        interface = find_subnet_interface(self.links.all, binding)
        self._table.add_pin(interface.number, binding.ip, binding.mac)
        self._pins[binding] = interface
        return (
            f"Pinned {binding.ip} to {binding.mac} on {interface.name}. Traffic from this host to it is protected; "
            "the devices' own caches are not, and stay poisoned."
        )

    def holds(self, action: Action) -> bool:
        binding = OwnerBinding.from_action(action)
        interface = find_subnet_interface(self.links.all, binding)
        return interface == self._pins[binding] and self._table.is_pinned(interface.number, binding.ip, binding.mac)

    def undo(self, action: Action) -> None:
        binding = OwnerBinding.from_action(action)
        self.verifier.remove(binding)
        self._pins.pop(binding, None)
        # A router often has one fe80:: address and one MAC on several VLANs, each with its own pin.
        other_indexes = {interface.number for other, interface in self._pins.items() if other.owner == binding.owner}
        self._table.remove_pins(binding.ip, binding.mac, other_indexes)


@hookimpl
def arpwarden_responder() -> type[Actor]:
    return ArpPin
