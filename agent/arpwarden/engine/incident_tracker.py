"""The life cycle of incidents: one `open`, an `update` for each change, and a `close` after the idle timeout."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from typing import Literal

from msgspec.structs import replace

from arpwarden.config.policy import Policy
from arpwarden.engine.attacks import Attack, AttackTable
from arpwarden.engine.diversion import DiversionCounter
from arpwarden.events import Event, format_time
from arpwarden.findings import Moment
from arpwarden.incident_kinds import SENSOR, get_kind
from arpwarden.incident_state import IncidentState, SwitchPort
from arpwarden.packets import SECOND
from arpwarden.plugin.identities import IdentityTable

UPDATE_INTERVAL = 10 * SECOND
CAPACITY = 20_000

ReasonBuilder = Callable[[IncidentState], IncidentState]


@dataclass(slots=True, eq=False)
class Incident:
    key: Hashable
    id: str
    state: IncidentState
    at: Moment  # of the latest finding
    active: int  # the clock at the latest activity
    reported_state: IncidentState | None = None
    last_reported_event: Event | None = None
    report_due: int | None = None
    timer_id: int = 0  # identifies its only valid entry in the timer heap
    start_time: int | None = None  # of its first finding; None if an earlier process opened it
    attack: Attack | None = None
    switch_port: SwitchPort | None = None  # of the current suspect
    add_reasons: ReasonBuilder | None = None  # completes `state`, which has no reasons yet

    def complete_state(self) -> IncidentState:
        """Return `state` with its reasons. Most states are replaced before anything shows them."""
        if self.add_reasons:
            self.state = self.add_reasons(self.state)
            self.add_reasons = None
        return self.state


class IncidentTracker:
    """Packet time is the only clock, and timers fire in order between findings. Durations are microseconds."""

    def __init__(self, sensor: str, idle_timeout: int) -> None:
        self.sensor = sensor
        self.idle_timeout = idle_timeout
        self.policy = Policy()
        self.open: dict[Hashable, Incident] = {}
        self.counts: Counter[str] = Counter()  # incidents by the kind last reported, or under "suppressed"
        self.diversions = DiversionCounter()
        self.identities = IdentityTable()
        self._open_by_id: dict[str, Incident] = {}
        self._attacks = AttackTable()
        self._timers: list[tuple[int, int, Incident]] = []
        self._timer_ids = count()

    def is_open(self, incident_id: str) -> bool:
        """Thread-safe."""
        return incident_id in self._open_by_id

    def build_event(self, incident: Incident) -> Event:
        """Return the current state of `incident`, which may be newer than its last reported event."""
        return incident.complete_state().to_event(self.sensor, incident.id)

    def assign_id(self, event: Event) -> Event:
        """Return `event` with the sensor's name and an incident id that the same traffic always reproduces."""
        subject = event.segment, event.ip, event.suspect_mac, event.kind, event.name
        identity = str((self.sensor, event.time, event.frame, subject))
        return replace(event, sensor=self.sensor, incident=hashlib.sha256(identity.encode()).hexdigest()[:16])

    def emit_single_event(self, state: IncidentState) -> Event:
        """Report an incident that has no duration, and so no `close`."""
        state = replace(self._describe_parties(state), suppressed=self.policy.get_suppression_reason(state))
        self.counts[_get_count_key(state)] += 1
        return self.assign_id(state.to_event())

    def upsert_incident(
        self,
        key: Hashable,
        state: IncidentState,
        at: Moment,
        active: int,
        report_delay: int = 0,
        add_reasons: ReasonBuilder | None = None,
    ) -> Iterator[Event]:
        """Open or update the incident `key`. A new one is reported after `report_delay`, in case it escalates."""
        incident = self.open.get(key)
        state = self._describe_parties(state)
        suppression_reason = self.policy.get_suppression_reason(state)
        if incident and incident.reported_state and not incident.reported_state.suppressed:
            # An incident is not suppressed after its `open` was dispatched, nor taken over by a suppressed suspect.
            if suppression_reason and state.suspect_mac != incident.state.suspect_mac:
                return
        else:
            state = replace(state, suppressed=suppression_reason)

        if incident is None:
            if len(self.open) >= CAPACITY:
                yield from self._evict_incidents(at.clock)
            incident = self.open[key] = Incident(key, self.assign_id(state.to_event()).incident, state, at, active)
            incident.start_time = at.time
            self._open_by_id[incident.id] = incident
            self._schedule_timer(incident, at.clock + report_delay)
        else:
            if state.suspect_mac != incident.state.suspect_mac:
                incident.switch_port = None
            incident.state = state
            incident.at = at
            incident.active = max(incident.active, active)
        incident.add_reasons = add_reasons
        incident.attack = self._attacks.assign_attack(incident.attack, state, incident.id)

        if state.suspect_mac and get_kind(state.kind).is_man_in_the_middle:
            self.diversions.watch_suspect(state.segment, state.suspect_mac, at, is_confirmed=True)

        reported = incident.reported_state
        if reported is None:
            if not report_delay:
                yield self._report_incident(incident, at.clock)
        elif _get_classification(reported) != _get_classification(state):
            yield self._report_incident(incident, at.clock)
        elif incident.report_due is None and _get_parties(reported) != _get_parties(state):
            self._schedule_timer(incident, at.clock + UPDATE_INTERVAL)

    def resume_incident(self, incident: Incident) -> None:
        """Reopen an incident that an earlier process has reported, without an event."""
        self.open[incident.key] = incident
        self._open_by_id[incident.id] = incident
        event = incident.last_reported_event
        stored_id = event.attack_id if event else None
        incident.attack = self._attacks.assign_attack(None, incident.state, incident.id, stored_id)
        if event and event.switch and event.switch_port:
            incident.switch_port = SwitchPort(event.switch, event.switch_port, event.switch_port_macs or 1)
        self.counts[_get_count_key(incident.reported_state or incident.state)] += 1
        self._schedule_timer(incident, None)

    def set_switch_port(self, incident_id: str, suspect_mac: int, port: SwitchPort, clock: int) -> Iterator[Event]:
        """Report `port` in an `update`, unless the incident has closed, has another suspect or already has it."""
        incident = self._open_by_id.get(incident_id)
        if incident and incident.state.suspect_mac == suspect_mac and incident.switch_port != port:
            incident.switch_port = port
            yield self._report_incident(incident, clock)
            self._schedule_timer(incident, None)

    def advance(self, clock: int) -> Iterator[Event]:
        """Fire the timers that are due by `clock`."""
        while self._timers and self._timers[0][0] <= clock:
            due, timer_id, incident = heappop(self._timers)
            if self.open.get(incident.key) is not incident or timer_id != incident.timer_id:
                continue
            if self._get_deadline(incident) > due:
                self._schedule_timer(incident, incident.report_due)
            elif incident.report_due is None:
                yield from self._close_incident(incident, "quiet", incident.at.time + due - incident.at.clock, due)
            else:
                yield self._report_incident(incident, due)
                self._schedule_timer(incident, None)

    def close(self, key: Hashable, why: str, time: int) -> Iterator[Event]:
        if key in self.open:
            yield from self._close_incident(self.open[key], why, time)

    def close_all(self, why: str, time: int) -> Iterator[Event]:
        for incident in list(self.open.values()):
            yield from self._close_incident(incident, why, time)

    def _describe_parties(self, state: IncidentState) -> IncidentState:
        return replace(
            state,
            suspect_device=self.identities.describe_device(state.segment, state.suspect_mac, state.suspect_ip),
            owner_device=self.identities.describe_device(state.segment, state.owner_mac, state.ip),
        )

    def _evict_incidents(self, clock: int) -> Iterator[Event]:
        """Close a quarter of the incidents: the lowest retention rank first, then the oldest."""
        by_priority = sorted(self.open.values(), key=lambda incident: incident.state.retention_rank)
        for incident in by_priority[: CAPACITY // 4]:
            yield from self._close_incident(incident, "too many incidents", incident.at.time, clock)

    def _get_deadline(self, incident: Incident) -> int:
        return incident.active + self.idle_timeout if incident.report_due is None else incident.report_due

    def _schedule_timer(self, incident: Incident, report_due: int | None) -> None:
        incident.report_due = report_due
        incident.timer_id = next(self._timer_ids)
        heappush(self._timers, (self._get_deadline(incident), incident.timer_id, incident))

    def _report_incident(
        self, incident: Incident, clock: int | None, step: Literal["update", "close"] = "update"
    ) -> Event:
        """`clock` is the time of the report, or None for the end of the input so far."""
        reported = incident.reported_state
        state = incident.complete_state()
        if reported:
            self.counts[_get_count_key(reported)] -= 1
        self.counts[_get_count_key(state)] += 1
        is_first_dispatch = not reported or (reported.suppressed and not state.suppressed)
        incident.reported_state = state
        incident.report_due = None
        event = state.to_event(self.sensor, incident.id, "open" if is_first_dispatch else step)
        if incident.attack:
            event = replace(event, attack_id=incident.attack.id)
        if port := incident.switch_port:
            event = replace(event, switch=port.switch, switch_port=port.name, switch_port_macs=port.mac_count)
        incident.last_reported_event = self._add_extent(event, incident, clock)
        return incident.last_reported_event

    def _add_extent(self, event: Event, incident: Incident, clock: int | None) -> Event:
        """Add how long the incident has lasted, and what its suspect has diverted."""
        state = incident.state
        if incident.start_time is not None:
            end_time = max(incident.at.time + incident.active - incident.at.clock, incident.start_time)
            event = replace(event, start_time=format_time(incident.start_time), end_time=format_time(end_time))
        if state.suspect_mac and get_kind(state.kind).is_man_in_the_middle:
            diversion = self.diversions.build_diversion(state, clock)
            event = replace(event, diverted=diversion.conversations, diverted_partial=diversion.is_partial)
        return event

    def _close_incident(self, incident: Incident, why: str, time: int, clock: int | None = None) -> Iterator[Event]:
        del self.open[incident.key]
        self._open_by_id.pop(incident.id, None)
        self._attacks.remove_incident(incident.attack)
        if incident.reported_state is None:
            yield self._report_incident(incident, clock)
        yield replace(self._report_incident(incident, clock, "close"), why=why, time=format_time(time))


def _get_count_key(state: IncidentState) -> str:
    return "suppressed" if state.suppressed else state.kind


def _get_classification(state: IncidentState) -> tuple[object, ...]:
    """Return the fields whose change is reported immediately."""
    return state.kind, state.severity, state.suppressed


def _get_parties(state: IncidentState) -> tuple[object, ...]:
    """Return the fields whose change is reported after `UPDATE_INTERVAL`."""
    if state.kind == SENSOR.name:
        return state.reasons
    return state.suspect_mac, state.suspect_ip, state.owner_mac, state.owner_trust, state.victims, state.corroborated
