"""The plugins' view of the binding table."""

from collections.abc import Collection, Iterator

from arpwarden.bindings.table import NO_MAC, BindingTable
from arpwarden.engine.incident_tracker import IncidentTracker
from arpwarden.incident_kinds import SPOOF
from arpwarden.packets import Segment
from arpwarden.plugin.network_view import NetworkView


class BindingTableView(NetworkView):
    def __init__(self, table: BindingTable, incidents: IncidentTracker, is_live: bool = False) -> None:
        self._is_live = is_live
        self._table = table
        self._incidents = incidents
        self.identities = incidents.identities

    def get_owner_macs(self, segment: Segment, ip: int) -> tuple[int, ...]:
        if static_macs := self._table.get_static_binding((segment, ip)).macs:
            return static_macs
        binding = self._table.bindings.get((segment, ip))
        return (binding.owner,) if binding and binding.owner else ()

    def get_holder_mac(self, segment: Segment, ip: int) -> int | None:
        binding = self._table.bindings.get((segment, ip))
        return binding.mac if binding and binding.mac != NO_MAC else None

    def list_trusted_bindings(self) -> Iterator[tuple[Segment, int, int]]:
        owners = {}
        for key, binding in self._table.bindings.items():
            if binding.mac in self._table.get_static_binding(key).macs:
                owners[key] = binding.mac
            elif binding.owner:
                owners[key] = binding.owner
        for (segment, ip), mac in (owners | self._table.accepted | self._table.own).items():
            yield segment, ip, mac

    def get_learning_period(self) -> int:
        return self._table.trust_after

    def list_inventory_bindings(self) -> list[tuple[int, int]]:
        return [(ip, entry.mac) for ip, entry in self._table.inventory]

    def is_known_device(self, segment: Segment, mac: int) -> bool:
        return (segment, mac) in self._table.devices

    def is_spoof_suspect(self, segment: Segment, mac: int) -> bool:
        states = (incident.state for incident in self._incidents.open.values())
        return any(
            state.suspect_mac == mac and state.kind == SPOOF.name and state.segment == segment for state in states
        )

    def is_in_inventory(self, mac: int) -> bool:
        return mac in self._table.inventory.macs

    def get_critical_macs(self) -> Collection[int]:
        return self._table.inventory.critical_macs

    def get_inventory_ip(self, mac: int) -> int | None:
        return next((ip for ip, record in self._table.inventory if record.mac == mac), None)

    def is_live(self) -> bool:
        return self._is_live

    def is_own_mac(self, mac: int) -> bool:
        return mac in self._table.own.values()

    def list_routers(self) -> list[tuple[Segment, int]]:
        return [key for key, device in self._table.devices.items() if device.is_router]

    def record_router(self, segment: Segment, mac: int, time: int) -> bool:
        return self._table.record_router((segment, mac), time)
