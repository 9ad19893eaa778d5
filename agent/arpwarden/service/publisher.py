"""The live agent's path for events: to the state store first, then to the responders."""

import logging
from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from queue import SimpleQueue

from msgspec.structs import replace

from arpwarden.addresses import ip_text
from arpwarden.bindings.table import BindingKey
from arpwarden.config.inventory import Inventory
from arpwarden.config.loader import Config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.events import Event, format_current_time, get_current_time
from arpwarden.findings import Moment
from arpwarden.incident_state import IncidentState
from arpwarden.packets import SECOND
from arpwarden.response.dispatcher import LiveEnvironment, ResponderDispatcher
from arpwarden.service.state_store import StateStore
from arpwarden.switches.locator import PortLocator, create_switch_clients

MAX_NEW_DEVICES = 100
NEW_DEVICE_WINDOW_SECONDS = 600

logger = logging.getLogger(__name__)


class EventPublisher:
    """Only `enqueue_event`, `enqueue_audit_event` and `report_fault` are thread-safe."""

    def __init__(self, config: Config, pipeline: Pipeline) -> None:
        self.report_counts: Counter[str] = Counter()  # `open` and `update` events, by kind
        self._pipeline = pipeline
        self._incidents = pipeline.incidents
        self._pending_events: SimpleQueue[Event] = SimpleQueue()
        self._pending_faults: dict[str, str] = {}
        self._new_device_clocks: deque[int] = deque(maxlen=MAX_NEW_DEVICES)
        switches = create_switch_clients(config.switches)
        self.store = StateStore(
            config.state_dir / "state.db",
            pipeline.network,
            lambda message: self.report_fault("state", message),
            pipeline.export_state,
        )
        live = LiveEnvironment(
            config.state_dir, self.enqueue_event, self.report_fault, self._incidents.is_open, self._is_critical
        )
        self.dispatcher = ResponderDispatcher(config.live_responders.values(), config.sensor, live=live)
        self.port_locator = PortLocator(self._incidents.is_open, self.report_fault)
        self.port_locator.configure(switches)

    @property
    def clock(self) -> int:
        return self._pipeline.decoder.clock.now

    @property
    def is_learning(self) -> bool:
        return self.store.previously_observed + self.clock < self._pipeline.network.trust_after

    def list_open_incidents(self) -> list[Event]:
        """Return the last reported event of each open incident."""
        events = (incident.last_reported_event for incident in self._incidents.open.values())
        return [event for event in events if event]

    def publish_events(self, events: Iterable[Event]) -> None:
        selected = [event for event in events if event.kind != "new_device" or self._accept_new_device()]
        self.store.save(self.clock, selected)
        for event in selected:
            if event.event in ("open", "update"):
                self.report_counts[event.kind] += 1
            self.dispatcher.handle(event)
            self.port_locator.submit_event(event)

    def send_heartbeat(self, event: Event) -> None:
        """A heartbeat is not an incident, so it is not stored."""
        self.dispatcher.send_heartbeat(self._incidents.assign_id(event))

    def close_incident(self, key: Hashable, why: str) -> None:
        if key in self._incidents.open:
            self.publish_events(self._incidents.close(key, why, get_current_time()))

    def close_address(self, key: BindingKey, why: str) -> None:
        """Close the dispute over an address, and undo the actions that have outlasted earlier ones."""
        self.close_incident(key, why)
        address = str(key[0]), ip_text(key[1])

        def is_obsolete(_: str, event: Event) -> bool:
            return (event.segment, event.ip) == address and not self._incidents.is_open(event.incident)

        for worker in self.dispatcher.actor_workers:
            worker.release_actions(is_obsolete, why)

    def enqueue_event(self, event: Event) -> None:
        """Queue `event` for `take_pending_events`. One that belongs to no incident gets an id of its own."""
        self._pending_events.put(event if event.incident else self._incidents.assign_id(event))

    def enqueue_audit_event(self, actor: str, action: str, subject: Event | None = None) -> None:
        """Record that `actor` did `action`, in the incident of `subject` if there is one."""
        now = format_current_time()
        subject = subject or Event(kind="sensor", severity="info", time=now, frame=0)
        self.enqueue_event(replace(subject, event="action", time=now, actor=actor, action=action, suppressed=None))

    def report_fault(self, name: str, reason: str) -> None:
        """Open or update the `sensor` incident called `name`."""
        self._pending_faults[name] = reason

    def clear_fault(self, name: str, why: str) -> None:
        self._pending_faults.pop(name, None)
        self.close_incident(("sensor", name), why)

    def take_pending_events(self) -> Iterator[Event]:
        """Yield the queued events, and the events of the reported faults and of finished port lookups."""
        while not self._pending_events.empty():
            yield self._pending_events.get()
        for incident_id, suspect_mac, port in self.port_locator.take_results():
            yield from self._incidents.set_switch_port(incident_id, suspect_mac, port, self.clock)
        for name in list(self._pending_faults):
            reason = self._pending_faults.pop(name)
            key = "sensor", name
            if key not in self._incidents.open:
                logger.warning("%s", reason)
            at = Moment(0, get_current_time(), self.clock)
            state = IncidentState(kind="sensor", severity="medium", time=at.time, name=name, reasons=(reason,))
            yield from self._incidents.upsert_incident(key, state, at, at.clock)

    def close(self) -> None:
        """Save the state before waiting for the responders, which may be slow."""
        self.port_locator.close()
        self.store.save(self.clock, everything=True)
        self.store.close()
        self.dispatcher.close()
        for reason in list(self._pending_faults.values()):
            logger.warning("%s", reason)

    def _is_critical(self, event: Event) -> bool:
        """Thread-safe. Below `spoof`, an incident's severity does not depend on the device."""
        return event.severity == "critical" or event.ip in _get_critical_ips(self._pipeline.network.inventory)

    def _accept_new_device(self) -> bool:
        """Every device is new during the learning period, and later an attacker can invent MACs."""
        if self.is_learning:
            return False
        clocks = self._new_device_clocks
        if len(clocks) == MAX_NEW_DEVICES and self.clock - clocks[0] < NEW_DEVICE_WINDOW_SECONDS * SECOND:
            self.report_fault(
                "new devices",
                f"More than {MAX_NEW_DEVICES} new devices in {NEW_DEVICE_WINDOW_SECONDS} s; further `new_device` "
                "events are dropped. See `arpwarden devices`.",
            )
            return False
        clocks.append(self.clock)
        return True


@lru_cache(maxsize=1)
def _get_critical_ips(inventory: Inventory) -> set[str]:
    return {record.entry.ip for record in inventory.critical_records if record.entry.ip}
