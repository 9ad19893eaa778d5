"""The `arp_restore` responder."""

import time
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta

from arpwarden import Action, Actor, Declined, Event, Options, hookimpl
from arpwarden_plugins.responders.arp_restore.recipients import resolve_addresses
from arpwarden_plugins.responders.arp_restore.sender import RepeatingSender, Schedule
from arpwarden_plugins.responders.neighbours.binding import OwnerBinding, format_segment_suffix
from arpwarden_plugins.responders.neighbours.binding_actor import BindingActor
from arpwarden_plugins.responders.neighbours.forwarding_table import list_neighbour_macs
from arpwarden_plugins.responders.neighbours.frames import build_correction, has_router_flag
from arpwarden_plugins.responders.neighbours.interfaces import EgressInterface, find_segment_interface
from arpwarden_plugins.responders.neighbours.probe_socket import encode_frame

MAX_VICTIMS = 64
MAX_RECIPIENTS = 256
RESOLUTION_INTERVAL_SECONDS = 30
# After the owner's last reply, which is renewed every second. A Linux host needs another 8 s to find a replacement.
SEND_TIMEOUT_SECONDS = 1.2


class ArpRestoreOptions(Options):
    max_frames_per_second: Annotated[float, Meta(ge=1, le=1000)] = 100


class Recipients(NamedTuple):
    interface: EgressInterface
    macs: list[bytes]
    description: str
    resolved_at: float  # monotonic seconds


class ArpRestore(BindingActor):
    """Repairs the caches of poisoned hosts by sending them the trusted binding, while its owner answers probes."""

    options: ArpRestoreOptions
    capabilities = ("CAP_NET_RAW",)

    def __init__(self, options: ArpRestoreOptions) -> None:
        super().__init__(options)
        self._sender = RepeatingSender(options.max_frames_per_second)
        self._recipients: dict[str, Recipients] = {}  # by description

    def plan(self, event: Event) -> Action | None:
        binding = OwnerBinding.from_trusted_event(event)
        if binding is None:
            return None
        description = (
            f"restore {binding.ip} to {binding.mac} in poisoned caches{format_segment_suffix(binding.segment)}"
        )
        victims = " ".join(event.victims[:MAX_VICTIMS])
        return Action(description, binding._asdict() | {"victims": victims, "broadcast": str(event.broadcast).lower()})

    def find_interface(self, binding: OwnerBinding) -> EgressInterface:
        return find_segment_interface(self.links.all, binding)

    def apply(self, action: Action) -> str:
        binding = OwnerBinding.from_action(action)
        recipients = self._recipients[action.description] = self._find_recipients(action)
        self._sender.add(action.description, self._build_schedule(binding, recipients))
        return (
            f"Sending {binding.ip} at {binding.mac} to {recipients.description} on {recipients.interface.name}. Their "
            "caches are repaired after each spoofed frame, and packets sent in between still reach the attacker. "
            "Other caches, including this host's, are not repaired."
        )

    def holds(self, action: Action) -> bool:
        binding = OwnerBinding.from_action(action)
        recipients = self._recipients[action.description]
        if recipients.interface != self.find_interface(binding):
            return False
        if time.monotonic() - recipients.resolved_at > RESOLUTION_INTERVAL_SECONDS:
            recipients = self._recipients[action.description] = self._find_recipients(action)
        self._sender.add(action.description, self._build_schedule(binding, recipients))
        return True

    def undo(self, action: Action) -> None:
        """After a crash there is nothing to do: the caches hold the trusted binding, which expires as usual."""
        self._sender.remove(action.description)
        self._recipients.pop(action.description, None)
        self.verifier.remove(OwnerBinding.from_action(action))

    def _find_recipients(self, action: Action) -> Recipients:
        binding = OwnerBinding.from_action(action)
        interface = self.find_interface(binding)
        local_ips = {address.ip for link in self.links.all for address in link.addresses}
        victim_ips = [ip_address(text) for text in action.details["victims"].split()]
        remote_ips = [ip for ip in victim_ips if ip not in local_ips and ip.version == binding.address.version]
        resolved = resolve_addresses(interface, [ip for ip in remote_ips if ip != binding.address])
        macs = [mac for victim_macs in resolved.values() for mac in victim_macs]
        description = ", ".join(map(str, resolved))
        # The attacker chooses the target address in its frames, so a victim that does not resolve can be any host.
        if action.details["broadcast"] == "true" or not victim_ips or (remote_ips and not resolved):
            macs += list_neighbour_macs(interface.number)
            description = ""
        macs = [mac for mac in dict.fromkeys(macs) if mac != binding.owner.mac][:MAX_RECIPIENTS]
        if not macs:
            raise Declined("no poisoned host other than this one is known")
        return Recipients(interface, macs, description or f"the known neighbours ({len(macs)})", time.monotonic())

    def _build_schedule(self, binding: OwnerBinding, recipients: Recipients) -> Schedule:
        interface = recipients.interface
        if binding.trust == "own":
            verified_at = time.monotonic()
            is_router = not binding.owner.is_ipv4 and _is_forwarding_ipv6(interface.name)
        else:
            monitor = self.verifier.monitors[binding]
            verified_at = monitor.replied_at
            is_router = has_router_flag(monitor.last_reply)
        corrections = [build_correction(interface.source, binding.owner, mac, is_router) for mac in recipients.macs]
        frames = [encode_frame(interface, correction) for correction in corrections]
        return Schedule(interface.name, frames, verified_at + SEND_TIMEOUT_SECONDS)


def _is_forwarding_ipv6(interface_name: str) -> bool:
    return Path("/proc/sys/net/ipv6/conf", interface_name, "forwarding").read_text().strip() != "0"


@hookimpl
def arpwarden_responder() -> type[Actor]:
    return ArpRestore
