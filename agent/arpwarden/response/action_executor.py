"""Calls an actor for tracked actions, keeps the journal in step, and reports each outcome as an event."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from arpwarden.events import Event, format_current_time
from arpwarden.plugin.base import Actor, Declined
from arpwarden.response.journal import Journal
from arpwarden.response.tracked_action import TrackedAction

MAX_RETRY_DELAY_SECONDS = 10


class ActionExecutor:
    """No method raises: one action's failure is reported and retried, and does not affect the others."""

    def __init__(self, actor: Actor, journal: Journal, emit: Callable[[Event], None], until_released: bool) -> None:
        self.warn: Callable[[str], None] = lambda _: None
        self._actor = actor
        self._journal = journal
        self._emit = emit
        self._until_released = until_released

    def check_preconditions(self, batch: Sequence[TrackedAction]) -> list[TrackedAction]:
        """Decline the actions whose preconditions fail, and return the others."""
        if not batch:
            return []
        for tracked in batch:
            tracked.needs_undo = True
        try:
            reasons = self._actor.check_preconditions([tracked.action for tracked in batch])
            outcomes = list(zip(batch, reasons, strict=True))
        except Exception as error:
            self.warn(f"checking preconditions failed: {type(error).__name__}: {error}")
            outcomes = [(tracked, "its preconditions cannot be checked") for tracked in batch]
        for tracked, reason in outcomes:
            if reason:
                self.decline_action(tracked, reason)
        return [tracked for tracked, reason in outcomes if not reason]

    def ensure_applied(self, tracked: TrackedAction) -> None:
        """Apply a pending action, or repair an applied one that is no longer in effect."""
        is_repair = tracked.state == "applied"
        try:
            if is_repair and self._actor.holds(tracked.action):
                return
            self._journal.add(tracked.action, tracked.event if self._until_released else None)
            outcome = self._actor.apply(tracked.action)
        except Declined as reason:
            self.decline_action(tracked, str(reason))
        except Exception as error:
            self._record_failure(tracked, f"'{tracked.action.description}' failed", error)
        else:
            tracked.state = "applied"
            tracked.is_retained = self._until_released
            tracked.error = None
            tracked.failure_count = 0
            if tracked.is_retained:
                outcome += " It stays until it is released with `arpwarden actions --undo`."
            self._emit_action_event(tracked, f"Repaired. {outcome}" if is_repair else outcome)

    def decline_action(self, tracked: TrackedAction, reason: str) -> None:
        """Make an action pending, undoing it if it is applied, and schedule a retry. Each reason is reported once."""
        if tracked.state == "applied":
            if not self.undo(tracked, reason):
                return
        elif reason != tracked.error:
            self._emit_action_event(tracked, f"Did not {tracked.action.description}: {reason}.")
        tracked.error = reason
        self._schedule_retry(tracked)

    def undo(self, tracked: TrackedAction, reason: str) -> bool:
        """Return whether the undo succeeded. The journal entry stays."""
        tracked.end_reason = reason
        try:
            if tracked.needs_undo:
                tracked.actor.undo(tracked.action)
        except Exception as error:
            if tracked.state != "undo failed":
                tracked.failure_count = 0
                self._emit_action_event(tracked, f"Failed to undo {tracked.action.description}: {error}.")
            tracked.state = "undo failed"
            self._record_failure(tracked, f"failed to undo '{tracked.action.description}'", error)
            return False
        if tracked.state != "pending":
            self._emit_action_event(tracked, f"Undid {tracked.action.description}: {reason}.")
        tracked.state = "pending"
        tracked.needs_undo = False
        tracked.error = None
        return True

    def remove_from_journal(self, undone: Sequence[TrackedAction]) -> None:
        try:
            self._journal.remove(tracked.action for tracked in undone)
        except OSError as error:  # the entries stay, and a second undo is harmless
            self.warn(f"the journal cannot be written: {error}")

    def _record_failure(self, tracked: TrackedAction, summary: str, error: Exception) -> None:
        tracked.error = f"{type(error).__name__}: {error}"
        self._schedule_retry(tracked)
        self.warn(f"{summary}: {tracked.error}")

    def _schedule_retry(self, tracked: TrackedAction) -> None:
        tracked.failure_count += 1
        tracked.retry_at = time.monotonic() + min(tracked.failure_count, MAX_RETRY_DELAY_SECONDS)

    def _emit_action_event(self, tracked: TrackedAction, text: str) -> None:
        now = format_current_time()
        self._emit(replace(tracked.event, event="action", time=now, actor=self._journal.name, action=text))
