"""The worker of an action manager. It queues the latest state of each incident, so it never drops one."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from threading import Lock

from arpwarden.events import Event
from arpwarden.plugin.base import Context
from arpwarden.plugin.registry import PluginConfig
from arpwarden.response.action_manager import ActionManager
from arpwarden.response.journal import Journal
from arpwarden.response.worker import ResponderWorker


class ActorWorker(ResponderWorker):
    def __init__(self, config: PluginConfig, manager: ActionManager, journal: Journal, context: Context) -> None:
        self.manager = manager
        self.journal = journal
        self._lock = Lock()  # guards the next three attributes
        self._changes: dict[str, Event] = {}  # the latest event that the manager has not handled, by incident id
        self._handled_incidents: set[str] = set()  # open, as far as the manager knows
        self._is_scheduled = False
        super().__init__(config, manager, context)

    @property
    def queued_count(self) -> int:
        return len(self._changes)

    def submit_event(self, event: Event) -> None:
        """`event` is a `close`, or the `open` or `update` of an incident that a `close` will follow."""
        with self._lock:
            if event.event != "close":
                if self.config.accepts_event(event):
                    self._changes[event.incident] = event
            elif event.incident in self._handled_incidents:
                self._handled_incidents.remove(event.incident)
                self._changes[event.incident] = event
            else:
                self._changes.pop(event.incident, None)
        if self._changes:
            self._schedule_reconcile()

    def release_actions(self, is_selected: Callable[[str, Event], bool], reason: str) -> Future[None]:
        """Run `ActionManager.release_actions` on the worker's thread."""
        future: Future[None] = Future()
        self.submit_call(lambda: self.manager.release_actions(is_selected, reason))
        self.submit_call(lambda: future.set_result(None))
        return future

    def _tick(self) -> None:
        self._schedule_reconcile()
        super()._tick()

    def _schedule_reconcile(self) -> None:
        with self._lock:
            if self._is_scheduled:
                return
            self._is_scheduled = True
        self.submit_call(self._process_changes)

    def _process_changes(self) -> None:
        with self._lock:
            events = list(self._changes.values())
            self._changes.clear()
            self._handled_incidents.update(event.incident for event in events if event.event != "close")
            self._is_scheduled = False
        for event in events:
            self._call_guarded(partial(self._deliver_event, event))
        if not self._is_stopping and self.manager.reconcile_actions():
            self._schedule_reconcile()
