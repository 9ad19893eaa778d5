"""Looks up the switch ports of suspects on its own thread, so that no alert waits for a switch."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Event as Flag
from threading import Thread
from typing import TYPE_CHECKING

from arpwarden.addresses import parse_mac
from arpwarden.config.switches import Switch
from arpwarden.events import Event, RetentionRank, get_retention_rank
from arpwarden.incident_state import SwitchPort
from arpwarden.switches.bridge import find_bridge_ports
from arpwarden.switches.forwarding_table import Station

if TYPE_CHECKING:
    from arpwarden.switches.snmp import SnmpSwitch

MIN_QUERY_INTERVAL_SECONDS = 1  # limits the load on the switches during a flood of incidents
RETRY_INTERVAL_SECONDS = 60
MAX_LOOKUPS_PER_QUERY = 256
MAX_CONCURRENT_SWITCHES = 16

logger = logging.getLogger(__name__)


@dataclass
class Lookup:
    incident_id: str
    station: Station
    rank: RetentionRank
    due_time: float = 0.0  # on the monotonic clock


def create_switch_clients(switches: Sequence[Switch]) -> "list[SnmpSwitch]":
    """Raises `InputError` if a secret cannot be read."""
    if not switches:
        return []
    from arpwarden.switches.snmp import SnmpSwitch  # loads the SNMP library

    return [SnmpSwitch(switch) for switch in switches]


class PortLocator:
    """Looks up an incident's suspect once, and again at intervals while it is not found or a switch fails."""

    def __init__(self, is_open: Callable[[str], bool], report_fault: Callable[[str, str], None]) -> None:
        """Both callables must be thread-safe."""
        self._is_open = is_open
        self._report_fault = report_fault
        self._switches: Sequence[SnmpSwitch] = ()
        self._needs_connection_test = False
        self._requests: SimpleQueue[Lookup] = SimpleQueue()
        self._results: SimpleQueue[tuple[str, int, SwitchPort]] = SimpleQueue()
        self._stop_flag = Flag()
        self._thread = Thread(target=self._run, name="port locator", daemon=True)

    def configure(self, switches: "Sequence[SnmpSwitch]") -> None:
        """Each switch is queried at once, so that a wrong setting is reported before an attack."""
        self._switches = switches
        self._needs_connection_test = bool(switches)
        if switches:
            self._start_thread()

    def submit_event(self, event: Event) -> None:
        """Request a lookup if `event` reports an open incident whose suspect has no known port."""
        is_eligible = event.suspect_mac and not event.switch_port and not event.suppressed and event.severity != "info"
        if is_eligible and event.event in ("open", "update") and self._is_open(event.incident):
            station = Station(parse_mac(str(event.suspect_mac)), event.vlan)
            rank = get_retention_rank(event.kind, event.severity, event.owner_trust)
            self._requests.put(Lookup(event.incident, station, rank))
            self._start_thread()

    def take_results(self) -> Iterator[tuple[str, int, SwitchPort]]:
        """Yield the incident id, suspect MAC and port of each finished lookup."""
        while not self._results.empty():
            yield self._results.get()

    def close(self) -> None:
        self._stop_flag.set()

    def _start_thread(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def _run(self) -> None:
        lookups: dict[str, Lookup] = {}
        while True:
            while not self._requests.empty():
                lookup = self._requests.get()
                known = lookups.get(lookup.incident_id)
                if not known or known.station != lookup.station:
                    lookups[lookup.incident_id] = lookup
            lookups = {key: lookup for key, lookup in lookups.items() if self._is_open(key)}
            now = time.monotonic()
            due_lookups = [lookup for lookup in lookups.values() if lookup.due_time <= now]
            due_lookups.sort(key=lambda lookup: lookup.rank, reverse=True)
            if due_lookups or self._needs_connection_test:
                self._needs_connection_test = False
                for incident_id in self._run_lookups(due_lookups[:MAX_LOOKUPS_PER_QUERY]):
                    del lookups[incident_id]
            if self._stop_flag.wait(MIN_QUERY_INTERVAL_SECONDS):
                return

    def _run_lookups(self, lookups: Sequence[Lookup]) -> list[str]:
        """Return the incident ids of the lookups that are finished."""
        tables, is_complete = self._query_all_switches({lookup.station for lookup in lookups})
        finished_ids = []
        for lookup in lookups:
            lookup.due_time = time.monotonic() + RETRY_INTERVAL_SECONDS
            if ports := [table[lookup.station] for table in tables if lookup.station in table]:
                # An uplink has learned every MAC behind it, so the access port is the one with the fewest.
                access_port = min(ports, key=lambda port: port.mac_count)
                self._results.put((lookup.incident_id, lookup.station.mac, access_port))
                if is_complete:
                    finished_ids.append(lookup.incident_id)
        return finished_ids

    def _query_all_switches(self, stations: Collection[Station]) -> tuple[list[dict[Station, SwitchPort]], bool]:
        """Return the ports in each table, and whether all were read. Local bridges come last, so they lose a tie."""
        tables = []
        is_complete = True
        with ThreadPoolExecutor(MAX_CONCURRENT_SWITCHES) as executor:
            futures = [
                (f"switch {switch.name}", executor.submit(switch.find_ports, stations)) for switch in self._switches
            ]
            futures.append(("the local bridges", executor.submit(find_bridge_ports, stations)))
            for name, future in futures:
                try:
                    tables += future.result()
                except Exception as error:
                    is_complete = False
                    logger.debug("querying %s failed", name, exc_info=True)
                    cause = getattr(error, "strerror", None) or error
                    self._report_fault(name, f"The MAC address table of {name} cannot be read: {cause}.")
        return tables, is_complete
