"""The `arp_probe` responder."""

import math
import time
from concurrent.futures import Future
from functools import cached_property, lru_cache
from ipaddress import ip_address

from arpwarden import Action, Actor, Declined, Event, Options, hookimpl, is_station, parse_mac
from arpwarden.links import Links
from arpwarden_plugins.responders.arp_probe.rounds import Round, RoundRunner
from arpwarden_plugins.responders.neighbours.binding import OwnerBinding, build_endpoint, format_segment_suffix
from arpwarden_plugins.responders.neighbours.interfaces import EgressInterface, find_segment_interface
from arpwarden_plugins.responders.neighbours.neighbour_table import NeighbourTable

ROUND_INTERVALS_SECONDS = (5, 10, 30, 60, 120)
MAX_ROUNDS = len(ROUND_INTERVALS_SECONDS) + 1
MAX_SCHEDULES = 2000  # twice the largest `max_actions`


class RoundSchedule:
    """The rounds of one pair of MACs in one incident."""

    def __init__(self) -> None:
        self._intervals = iter(ROUND_INTERVALS_SECONDS)
        self._due_at = 0.0  # monotonic seconds
        self._last_round: Future[bool] | None = None

    def is_due(self) -> bool:
        """Raise the exception of a round that has failed, once."""
        if self._last_round and self._last_round.done():
            finished_round = self._last_round
            self._last_round = None
            if finished_round.result():  # both hosts use the address, and each further reply would redirect this host
                self._due_at = math.inf
        return not self._last_round and time.monotonic() >= self._due_at

    def record_round(self, started_round: Future[bool]) -> None:
        self._last_round = started_round
        self._due_at = time.monotonic() + next(self._intervals, math.inf)


class ArpProbe(Actor):
    """Asks the old and the new holder of a disputed address. The capture passes their replies to the model."""

    capabilities = ("CAP_NET_RAW",)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._table = NeighbourTable()
        self._runner = RoundRunner()
        # A schedule outlives its action. Replies can update the incident and so replace the action, which would loop.
        self._get_schedule = lru_cache(MAX_SCHEDULES)(lambda incident, macs: RoundSchedule())

    @cached_property
    def _links(self) -> Links:
        return Links()

    def plan(self, event: Event) -> Action | None:
        binding = OwnerBinding.from_event(event)
        if binding is None or binding.trust == "own" or event.kind == "spoof" or not event.suspect_mac:
            return None
        macs = {parse_mac(binding.mac), parse_mac(event.suspect_mac)}
        if len(macs) == 1 or not all(map(is_station, macs)):
            return None
        suffix = format_segment_suffix(binding.segment)
        details = {"incident": event.incident, "suspect_mac": event.suspect_mac, "suspect_ip": event.suspect_ip or ""}
        return Action(
            f"probe {binding.mac} and {event.suspect_mac} for {binding.ip}{suffix}", binding._asdict() | details
        )

    def apply(self, action: Action) -> str:
        interface = self._find_interface(action)
        self._start_due_round(action)
        request = "Asking {mac} and {suspect_mac} for {ip}".format_map(action.details)
        return f"{request} by unicast on {interface.name}, at most {MAX_ROUNDS} times. Their replies are evidence."

    def holds(self, action: Action) -> bool:
        self._start_due_round(action)
        return True

    def undo(self, action: Action) -> None:
        """A round leaves nothing to revert, and none starts after the last call of `holds`."""

    def _start_due_round(self, action: Action) -> None:
        binding = OwnerBinding.from_action(action)
        owner = binding.owner
        suspect = build_endpoint(action.details["suspect_mac"], binding.address)
        schedule = self._get_schedule(action.details["incident"], frozenset((owner.mac, suspect.mac)))
        if not schedule.is_due() or not self._runner.can_start(owner.mac, suspect.mac):
            return
        interface = self._find_interface(action)
        is_suspect_cached = self._table.get_mac(interface.number, binding.ip) == action.details["suspect_mac"]
        holders = (owner, suspect) if is_suspect_cached else (suspect, owner)
        own_ip = ip_address(action.details["suspect_ip"] or binding.ip)
        has_own_ip = own_ip != binding.address and own_ip.version == binding.address.version
        own_address = suspect._replace(ip=own_ip.packed) if has_own_ip else None
        schedule.record_round(self._runner.start_round(Round(interface, *holders, own_address)))

    def _find_interface(self, action: Action) -> EgressInterface:
        binding = OwnerBinding.from_action(action)
        self._links.refresh()
        for link in self._links.all:
            has_address = any(address.ip == binding.address for address in link.addresses)
            if has_address or link.mac in (binding.mac, action.details["suspect_mac"]):
                raise Declined("this host is one of the holders")
        return find_segment_interface(self._links.all, binding)


@hookimpl
def arpwarden_responder() -> type[Actor]:
    return ArpProbe
