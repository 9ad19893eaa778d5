"""Reconciles the actions that open incidents require (desired state) with those in effect (actual state)."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from arpwarden.events import Event, format_current_time
from arpwarden.plugin.base import Action, Actor, Context, Responder
from arpwarden.plugin.registry import PluginConfig
from arpwarden.response.action_executor import ActionExecutor
from arpwarden.response.journal import Journal, JournalEntry
from arpwarden.response.tracked_action import ActionStatus, TrackedAction, get_action_id, has_preconditions

BATCH_SIZE = 64  # pending actions whose preconditions are checked together
TIME_SLICE_SECONDS = 0.5  # of applying actions, before new incidents and applied actions are checked again
MAX_RETRIES_PER_TICK = 16  # for critical devices, and as many for the others
MIN_HOLD_SECONDS = 600
MAX_HOLD_SECONDS = 86_400
RECURRENCE_WINDOW_SECONDS = 3600
MAX_EXPIRED_ACTIONS = 1000
LIMIT_WARNING_INTERVAL_SECONDS = 10
EXPIRY_REASONS = ("quiet", "too many incidents")  # any other `why` of a close event is an operator's decision
INCIDENT_OVER = "the incident is over"


class ExpiredAction(NamedTuple):
    expired_at: float
    hold_seconds: float


class ActionManager(Responder):
    """`handle` records the desired state, `reconcile_actions` changes the actual state, and `tick` verifies it."""

    def __init__(
        self,
        config: PluginConfig,
        actor: Actor,
        journal: Journal,
        emit: Callable[[Event], None],
        is_critical: Callable[[Event], bool],
    ) -> None:
        """`is_critical` tells whether an event concerns a critical device."""
        super().__init__()
        self._name = config.name
        self._max_actions: int = config.options.max_actions
        self._until_released: bool = config.options.until_released
        self._actor = actor
        self._journal = journal
        self._is_critical = is_critical
        self._executor = ActionExecutor(actor, journal, emit, self._until_released)
        self._desired: dict[str, tuple[Action, Event]] = {}  # by incident id
        self._tracked: dict[str, TrackedAction] = {}  # by description
        self._expired: dict[str, ExpiredAction] = {}  # by description, oldest first
        self._held_at_close: list[TrackedAction] = []
        self._next_limit_warning = 0.0

    def list_actions(self) -> list[ActionStatus]:
        """Thread-safe."""
        return [tracked.get_status(self._name) for tracked in list(self._tracked.values())]

    def list_action_events(self) -> list[Event]:
        """Return the latest event of each action's incidents. Thread-safe."""
        return [tracked.event for tracked in list(self._tracked.values())]

    def start(self, context: Context) -> None:
        self._executor.warn = context.warn
        for entry in list(self._journal.entries.values()):
            self._adopt_entry(entry)

    def inherit_holds(self, predecessor: "ActionManager") -> None:
        """Take over the actions that outlast their incidents from the manager that a reload has replaced."""
        self._expired = dict(predecessor._expired)
        for held in predecessor._held_at_close:
            if (action := self._actor.plan(held.event)) and action.description not in self._tracked:
                tracked = self._track_action(action, held.event)
                tracked.hold_seconds = held.hold_seconds
                tracked.expires_at = held.expires_at
                tracked.end_reason = held.end_reason

    def handle(self, event: Event) -> None:
        """Record an incident's latest `open`, `update` or `close` event."""
        action = None if event.event == "close" or event.test else self._actor.plan(event)
        previous_action, _ = self._desired.pop(event.incident, (None, None))
        if previous_action and previous_action != action:
            self._detach_incident(previous_action, event)
        if action:
            self._desired[event.incident] = action, event

    def reconcile_actions(self) -> bool:
        """Undo what has ended, and apply one batch of pending actions by priority. Return whether more are due."""
        self._attach_incidents()
        self._undo_due_actions()
        self._attach_incidents()  # for an action whose predecessor with the same description was just undone
        due = [tracked for tracked in self._select_by_state("pending") if tracked.retry_at is None]
        due.sort(key=lambda tracked: tracked.priority, reverse=True)
        if self._count_active() >= self._max_actions:
            can_preempt = self._find_preemptible() is not None
            self._report_limit([tracked for tracked in due if not (can_preempt and tracked.is_critical)])
            due = [tracked for tracked in due if can_preempt and tracked.is_critical]
        batch = self._executor.check_preconditions(due[:BATCH_SIZE])
        deadline = time.monotonic() + TIME_SLICE_SECONDS
        for tracked in batch:
            self._apply_within_limit(tracked)
            if time.monotonic() > deadline:
                break
        return bool(due)

    def tick(self) -> None:
        """Verify and repair the applied actions, and mark the retries that are due."""
        for tracked in self._executor.check_preconditions(self._select_by_state("applied")):
            self._executor.ensure_applied(tracked)
        now = time.monotonic()
        due = [tracked for tracked in self._tracked.values() if tracked.retry_at and tracked.retry_at <= now]
        due.sort(key=lambda tracked: tracked.retry_at or 0)
        for is_critical in (True, False):
            for tracked in [item for item in due if item.is_critical == is_critical][:MAX_RETRIES_PER_TICK]:
                tracked.retry_at = None

    def release_actions(self, is_selected: Callable[[str, Event], bool], reason: str) -> None:
        """Undo the actions that `is_selected` picks by id and event. Only a change of its incident reapplies one."""
        selected = [
            tracked
            for tracked in self._tracked.values()
            if is_selected(get_action_id(self._name, tracked.action), tracked.event)
        ]
        for tracked in selected:
            for incident in tracked.incidents:
                self._desired.pop(incident, None)
            _end_action(tracked, reason)
        self._undo_actions(selected)

    def close(self) -> None:
        """Undo everything, except retained actions that are safe without an agent. Retained ones stay journalled."""
        reason = "the responder is stopping"
        self._held_at_close = [
            TrackedAction(**vars(tracked)) for tracked in self._select_by_state("applied") if tracked.expires_at
        ]
        for tracked in self._tracked.values():
            if not tracked.is_retained:
                _end_action(tracked, reason)
            elif has_preconditions(type(self._actor)):
                self._executor.undo(tracked, f"{reason}; it is applied again at the next start")
        ended = [tracked for tracked in self._tracked.values() if not tracked.is_retained]
        self._undo_actions(sorted(ended, key=lambda tracked: tracked.state == "pending"))

    def _select_by_state(self, state: str) -> list[TrackedAction]:
        return [tracked for tracked in self._tracked.values() if tracked.state == state]

    def _count_active(self) -> int:
        return sum(tracked.state != "pending" for tracked in self._tracked.values())

    def _adopt_entry(self, entry: JournalEntry) -> None:
        """Track what an earlier manager left in the journal: apply it again if it is retained, or else undo it."""
        event = entry.retained_event or Event(kind="sensor", severity="info", time=format_current_time(), frame=0)
        tracked = self._track_action(entry.action, event)
        tracked.needs_undo = True
        tracked.is_retained = self._until_released and entry.retained_event is not None
        if entry.settings != self._journal.settings:
            tracked.actor = self._journal.get_plugin_config(entry).start()
        if not tracked.is_retained or tracked.actor is not self._actor:
            tracked.state = "applied"
        if not tracked.is_retained:
            _end_action(tracked, "an earlier run had left it")
            self._undo_actions([tracked])
        elif tracked.actor is not self._actor:
            _end_action(tracked, "the responder's options have changed")
            self._undo_actions([tracked])
            if (action := self._actor.plan(event)) and action.description not in self._tracked:
                self._track_action(action, event).is_retained = True

    def _track_action(self, action: Action, event: Event) -> TrackedAction:
        tracked = TrackedAction(action, self._actor, event, is_critical=self._is_critical(event))
        # An attack that recurs soon after the undo was suppressed by the action, so each hold is twice as long.
        expired = self._expired.get(action.description)
        if expired and time.monotonic() - expired.expired_at < RECURRENCE_WINDOW_SECONDS:
            tracked.hold_seconds = min(max(2 * expired.hold_seconds, MIN_HOLD_SECONDS), MAX_HOLD_SECONDS)
        self._tracked[action.description] = tracked
        return tracked

    def _attach_incidents(self) -> None:
        for incident, (action, event) in self._desired.items():
            tracked = self._tracked.get(action.description) or self._track_action(action, event)
            is_obsolete = tracked.action != action or tracked.actor is not self._actor
            if is_obsolete and not tracked.incidents:
                if tracked.state != "undo failed":
                    _end_action(tracked, "the incident has changed")
                continue
            tracked.incidents.add(incident)
            tracked.event = event
            tracked.is_critical = self._is_critical(event)
            tracked.expires_at = None

    def _detach_incident(self, previous_action: Action, event: Event) -> None:
        tracked = self._tracked.get(previous_action.description)
        if not tracked or event.incident not in tracked.incidents:
            return
        tracked.incidents.remove(event.incident)
        if tracked.incidents:
            return
        has_expired = event.why in EXPIRY_REASONS
        if tracked.is_retained and (has_expired or event.event != "close"):
            return
        _end_action(tracked, INCIDENT_OVER if has_expired else event.why or "the incident has changed")
        if has_expired and tracked.state == "applied":
            tracked.expires_at = time.monotonic() + tracked.hold_seconds

    def _undo_due_actions(self) -> None:
        now = time.monotonic()
        self._undo_actions(
            [
                tracked
                for tracked in self._tracked.values()
                if (tracked.retry_at is None if tracked.state == "undo failed" else _has_expired(tracked, now))
            ]
        )

    def _undo_actions(self, actions: Iterable[TrackedAction]) -> None:
        ended = []
        for tracked in actions:
            if tracked.state == "applied" and tracked.end_reason == INCIDENT_OVER:
                self._record_expiry(tracked)
            if self._executor.undo(tracked, tracked.end_reason) and _has_expired(tracked, time.monotonic()):
                ended.append(self._tracked.pop(tracked.action.description))
        self._executor.remove_from_journal(ended)

    def _record_expiry(self, tracked: TrackedAction) -> None:
        self._expired.pop(tracked.action.description, None)
        self._expired[tracked.action.description] = ExpiredAction(time.monotonic(), tracked.hold_seconds)
        if len(self._expired) > MAX_EXPIRED_ACTIONS:
            del self._expired[next(iter(self._expired))]

    def _find_preemptible(self) -> TrackedAction | None:
        """Return the applied action that gives way to a critical device's: the newest of the lowest priority."""
        if self._count_active() > self._max_actions:  # the undo of the last preempted action has failed
            return None
        candidates = [tracked for tracked in reversed(self._select_by_state("applied")) if not tracked.is_critical]
        return min(candidates, key=lambda tracked: tracked.priority, default=None)

    def _apply_within_limit(self, tracked: TrackedAction) -> None:
        if self._count_active() < self._max_actions:
            self._executor.ensure_applied(tracked)
        elif tracked.is_critical and (preempted := self._find_preemptible()):
            # Apply first: otherwise each retry of an action that is declined would interrupt another one.
            self._executor.ensure_applied(tracked)
            if tracked.state == "applied":
                self._executor.decline_action(
                    preempted, f"a critical device has priority at max_actions ({self._max_actions})"
                )

    def _report_limit(self, waiting: Sequence[TrackedAction]) -> None:
        reason = f"max_actions ({self._max_actions}) is reached"
        for tracked in waiting:
            self._executor.decline_action(tracked, reason)
        if waiting and time.monotonic() >= self._next_limit_warning:
            self._next_limit_warning = time.monotonic() + LIMIT_WARNING_INTERVAL_SECONDS
            self._executor.warn(f"{reason}, so some actions are not applied; see `arpwarden actions`")


def _end_action(tracked: TrackedAction, reason: str) -> None:
    tracked.incidents = set()
    tracked.is_retained = False
    tracked.expires_at = 0
    tracked.end_reason = reason


def _has_expired(tracked: TrackedAction, now: float) -> bool:
    return tracked.expires_at is not None and tracked.expires_at <= now
