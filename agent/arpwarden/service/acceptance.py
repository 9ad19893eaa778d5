"""Implements `arpwarden accept`: an operator declares the owner of an address."""

from collections.abc import Sequence

from arpwarden.addresses import ip_text, is_station, mac_text, parse_ip, parse_mac
from arpwarden.bindings.table import NO_MAC, BindingKey
from arpwarden.engine.pipeline import Pipeline
from arpwarden.errors import InputError
from arpwarden.events import Event, format_current_time, format_time, get_current_time
from arpwarden.packets import SECOND, Segment
from arpwarden.service.control_messages import AcceptRequest, AcceptResponse
from arpwarden.service.publisher import EventPublisher

HOLDER_TIMEOUT = 3600 * SECOND  # the longest sampling interval of a stable binding


class AcceptHandler:
    def __init__(self, pipeline: Pipeline, publisher: EventPublisher) -> None:
        self._table = pipeline.network
        self._incidents = pipeline.incidents
        self._publisher = publisher

    def handle(self, request: AcceptRequest, operator: str, interfaces: Sequence[str | None]) -> AcceptResponse:
        mac = parse_mac(request.mac)
        if not is_station(mac):
            raise InputError(f"MAC must be a non-zero unicast address, got {request.mac}")
        key = self._find_key(request, interfaces)
        segment, ip = key
        if key in self._table.own:
            raise InputError(f"{ip_text(ip)} is this host's own address")
        evidence = self._list_evidence(key)
        if request.undo:
            action = self._revoke_acceptance(key, mac)
        elif not request.force and (holder := self._find_other_holder(key, mac)):
            return AcceptResponse(evidence, refused=f"{holder} is still using {ip_text(ip)}; use --force to override")
        else:
            action = self._accept_owner(key, mac, request.force)

        if incident := self._incidents.open.get(key):
            subject = self._incidents.build_event(incident)
        else:
            now = format_current_time()
            subject = Event(kind="changed", severity="low", time=now, frame=0, ip=ip_text(ip), segment=str(segment))
        self._publisher.enqueue_audit_event(operator, action, subject)
        self._publisher.close_address(key, "acceptance taken back" if request.undo else "accepted")
        self._publisher.store.save(self._publisher.clock, everything=True)
        return AcceptResponse(evidence, action=action)

    def _accept_owner(self, key: BindingKey, mac: int, is_forced: bool) -> str:
        self._table.accepted[key] = mac
        self._table.bind(key, mac, self._publisher.clock + 1, get_current_time())
        action = f"Accepted {mac_text(mac)} for {ip_text(key[1])} on {key[0]}{' by force' if is_forced else ''}."
        if listed_macs := [mac_text(listed) for listed in self._table.inventory.get_entries(*key) if listed != mac]:
            action += f" This overrides the inventory, which gives it to {', '.join(listed_macs)}."
        return action

    def _revoke_acceptance(self, key: BindingKey, mac: int) -> str:
        segment, ip = key
        if self._table.accepted.get(key) != mac:
            raise InputError(f"{mac_text(mac)} is not accepted for {ip_text(ip)} on {segment}")
        del self._table.accepted[key]
        # Delete the binding, so that its accepted period does not count towards `trust_after_hours`.
        self._table.bindings.pop(key, None)
        return f"Revoked the acceptance of {mac_text(mac)} for {ip_text(ip)} on {segment}."

    def _find_key(self, request: AcceptRequest, interfaces: Sequence[str | None]) -> BindingKey:
        ip = parse_ip(request.ip)
        segments = {segment for segment, known_ip in (*self._table.bindings, *self._table.accepted) if known_ip == ip}
        if not segments:  # an address can be accepted before its device is connected
            segments = {Segment(name, vlans=(request.vlan,) if request.vlan else ()) for name in interfaces}
        matches = [
            segment
            for segment in segments
            if request.interface in (None, segment.interface) and request.vlan in (None, segment.vlan or 0)
        ]
        if len(matches) != 1:
            raise InputError(f"choose a segment with --interface and --vlan: {'; '.join(sorted(map(str, segments)))}")
        return matches[0], ip

    def _list_evidence(self, key: BindingKey) -> list[str]:
        if incident := self._incidents.open.get(key):
            return [f"Open incident {incident.id}: {incident.state.kind}.", *incident.complete_state().reasons]
        binding = self._table.bindings.get(key)
        if binding and binding.mac != NO_MAC:
            return [f"{mac_text(binding.mac)} last claimed the address at {format_time(binding.last_seen)}."]
        return ["No device has been observed with this address."]

    def _find_other_holder(self, key: BindingKey, new_mac: int) -> str | None:
        """Return a description of a device other than `new_mac` that still uses the address."""
        if incident := self._incidents.open.get(key):
            owner_mac = incident.state.owner_mac
            if owner_mac == new_mac:
                return None
            actions = self._publisher.dispatcher.list_actions()
            is_enforced = any(action.is_active and action.incident == incident.id for action in actions)
            if incident.state.kind != "changed" or is_enforced:
                return mac_text(owner_mac) if owner_mac else "another device"
        binding = self._table.bindings.get(key)
        if binding and binding.mac not in (new_mac, NO_MAC) and get_current_time() - binding.last_seen < HOLDER_TIMEOUT:
            return mac_text(binding.mac)
        return None
