"""The base class of the actors that enforce a trusted binding."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

from arpwarden import Action, Actor, Options
from arpwarden.links import Links
from arpwarden_plugins.responders.neighbours.binding import OwnerBinding
from arpwarden_plugins.responders.neighbours.interfaces import EgressInterface
from arpwarden_plugins.responders.neighbours.owner_verifier import OwnerVerifier


class BindingActor(Actor):
    """Its precondition is that the owner answers probes or, for an address of this host, that the host still has it."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.verifier = OwnerVerifier(self.find_interface)

    @cached_property
    def links(self) -> Links:
        return Links()

    @abstractmethod
    def find_interface(self, binding: OwnerBinding) -> EgressInterface:
        """Return the interface on which the owner is probed, or raise `Declined`."""

    def check_preconditions(self, actions: Sequence[Action]) -> list[str | None]:
        self.links.refresh()
        bindings = [OwnerBinding.from_action(action) for action in actions]
        errors = self.verifier.verify_owners([binding for binding in bindings if binding.trust != "own"])
        for binding in bindings:
            if binding.trust == "own" and not self.is_local(binding):
                errors[binding] = "this host no longer has the address"
        return [errors.get(binding) for binding in bindings]

    def is_local(self, binding: OwnerBinding) -> bool:
        links = [link for link in self.links.all if link.mac == binding.mac and link.is_up]
        return any(address.ip == binding.address for link in links for address in link.addresses)
