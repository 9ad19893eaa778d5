"""The `bridge_filter` responder."""

import time
from collections.abc import Sequence
from contextlib import closing, suppress

from arpwarden import Action, Actor, Declined, Event, Options, hookimpl, parse_mac
from arpwarden_plugins.responders.bridge_filter import rules
from arpwarden_plugins.responders.bridge_filter.announcements import AnnouncementBuffer
from arpwarden_plugins.responders.bridge_filter.dhcp_monitor import DhcpMonitor
from arpwarden_plugins.responders.bridge_filter.nftables import Nftables, TableSet
from arpwarden_plugins.responders.bridge_filter.rules import BridgeScope, Table
from arpwarden_plugins.responders.neighbours.binding import OwnerBinding, format_segment_suffix, get_location
from arpwarden_plugins.responders.neighbours.binding_actor import BindingActor
from arpwarden_plugins.responders.neighbours.interfaces import EgressInterface, find_segment_interface, get_vlan
from arpwarden_plugins.responders.neighbours.owner_verifier import NO_REPLY

SERVER_KEY = "dhcp_server"  # in `Action.details`; an action without it enforces a binding
MAX_DHCP_MONITORS = 1000


class BridgeFilter(BindingActor):
    """Drops spoofed ARP and NDP frames, and a rogue DHCP server's replies, on a Linux bridge of this host."""

    capabilities = ("CAP_NET_RAW", "CAP_NET_ADMIN")

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._nftables = Nftables()
        self._tables: dict[str, TableSet] = {}  # by description
        self._announcements: dict[OwnerBinding, AnnouncementBuffer] = {}
        self._dhcp_monitors: dict[str, DhcpMonitor] = {}  # by description, least recently used first

    def plan(self, event: Event) -> Action | None:
        suffix = format_segment_suffix(event.segment)
        if event.kind == "rogue_dhcp":
            is_attack = event.severity not in ("info", "low") and event.suspect_mac != event.owner_mac
            if not is_attack or not event.suspect_mac or event.suspect_protected or event.tunnel:
                return None
            details = {SERVER_KEY: event.suspect_mac, "trusted_server": event.owner_mac or ""} | get_location(event)
            return Action(f"drop the DHCP replies of {event.suspect_mac}{suffix}", details)
        if binding := OwnerBinding.from_trusted_event(event):
            return Action(f"drop claims to {binding.ip} for any MAC but {binding.mac}{suffix}", binding._asdict())
        return None

    def find_interface(self, binding: OwnerBinding) -> EgressInterface:
        self._find_bridge(binding._asdict())  # nothing is probed if nothing can be filtered
        return find_segment_interface(self.links.all, binding)

    def check_preconditions(self, actions: Sequence[Action]) -> list[str | None]:
        binding_errors = iter(super().check_preconditions([item for item in actions if SERVER_KEY not in item.details]))
        return [
            self._check_dhcp(action) if SERVER_KEY in action.details else next(binding_errors) for action in actions
        ]

    def apply(self, action: Action) -> str:
        scope = self._find_bridge(action.details)
        tables = TableSet(self._nftables, self._build_tables(action))
        self._delete_tables(action)  # only now, so that a repair leaves no gap
        self._tables[action.description] = tables
        if SERVER_KEY in action.details:
            return (
                f"Dropping the DHCP replies of {action.details[SERVER_KEY]} on {scope.name}. Clients on other ports "
                "are protected; clients on the server's own port are not, and leases already granted stay valid."
            )
        binding = OwnerBinding.from_action(action)
        if binding not in self._announcements:
            self._announcements[binding] = AnnouncementBuffer(self.find_interface(binding), binding.owner)
        return (
            f"Dropping ARP and NDP claims to {binding.ip} for any MAC but {binding.mac} on {scope.name}. This host and "
            "hosts on other ports than the attacker's cannot be poisoned again; hosts on the attacker's port can. "
            "Caches that are already poisoned are not repaired."
        )

    def holds(self, action: Action) -> bool:
        """Only this process can change the tables, so they are out of date only if the bridge has changed."""
        if SERVER_KEY not in action.details:
            self._announcements[OwnerBinding.from_action(action)].receive()
        return self._tables[action.description].tables == self._build_tables(action)

    def undo(self, action: Action) -> None:
        """After a crash there is nothing to do: the kernel has deleted the tables with their process."""
        self._delete_tables(action)
        if SERVER_KEY not in action.details:
            self._release_binding(OwnerBinding.from_action(action))
        elif dhcp_monitor := self._dhcp_monitors.get(action.description):
            dhcp_monitor.stop_counting()

    def _delete_tables(self, action: Action) -> None:
        if tables := self._tables.get(action.description):
            tables.delete()
            del self._tables[action.description]

    def _release_binding(self, binding: OwnerBinding) -> None:
        monitor = self.verifier.monitors.get(binding)
        self.verifier.remove(binding)
        if announcements := self._announcements.pop(binding, None):
            with closing(announcements), suppress(Declined):  # which means that the bridge is gone
                if binding.trust == "own" and not self.is_local(binding):  # the address has failed over
                    announcements.forward_frames(self._find_bridge(binding._asdict()), time.monotonic())
                elif monitor and monitor.error == NO_REPLY:
                    announcements.forward_frames(self._find_bridge(binding._asdict()), monitor.replied_at)

    def _build_tables(self, action: Action) -> list[Table]:
        scope = self._find_bridge(action.details)
        if SERVER_KEY in action.details:
            return rules.build_dhcp_tables(scope, parse_mac(action.details[SERVER_KEY]))
        binding = OwnerBinding.from_action(action)
        interface = self.find_interface(binding)
        # If this host must tag its frames itself, it has no interface in the VLAN, and so no cache to protect.
        return rules.build_binding_tables(scope, binding.owner, None if interface.vlan else interface.number)

    def _check_dhcp(self, action: Action) -> str | None:
        try:
            scope = self._find_bridge(action.details)
        except Declined as reason:
            return str(reason)
        monitor = self._dhcp_monitors.pop(action.description, None) or DhcpMonitor()
        self._dhcp_monitors[action.description] = monitor
        if len(self._dhcp_monitors) > MAX_DHCP_MONITORS:
            self._dhcp_monitors.pop(next(iter(self._dhcp_monitors))).stop_counting()
        # Most networks have no DHCPv6 server, and then no client depends on the suspect's DHCPv6 replies.
        counts_dhcpv6 = bool(action.details["trusted_server"])
        server_mac = parse_mac(action.details[SERVER_KEY])
        monitor.update(self._nftables, rules.build_dhcp_counter_table(scope, server_mac, counts_dhcpv6))
        return "no other DHCP server answers its clients" if monitor.is_only_server else None

    def _find_bridge(self, details: dict[str, str]) -> BridgeScope:
        """Return the bridge that is the capture interface in `details` or has it as a port."""
        indexes = {link.name: link.number for link in self.links.all}
        for link in self.links.all:
            if link.bridge_ports and details["interface"] in (link.name, *link.bridge_ports):
                if link.filters_vlans:  # its forward hook sees the egress port's tag, which does not identify the VLAN
                    raise Declined(f"{link.name} has vlan_filtering enabled, which is not supported")
                return BridgeScope(
                    link.name, link.number, tuple(indexes[port] for port in link.bridge_ports), get_vlan(details)
                )
        raise Declined(f"{details['interface']} is neither a bridge of this host nor a port of one")


@hookimpl
def arpwarden_responder() -> type[Actor]:
    return BridgeFilter
