"""Delivers events to the configured responders, in the live agent and in a replay."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from arpwarden.errors import InputError
from arpwarden.events import Event, Summary
from arpwarden.packets import Excerpt
from arpwarden.plugin.base import Actor, Context, Responder
from arpwarden.plugin.registry import PluginConfig
from arpwarden.response.action_manager import ActionManager
from arpwarden.response.actor_worker import ActorWorker
from arpwarden.response.backlog import restore_backlog, save_backlog
from arpwarden.response.dry_run import DryRunResponder
from arpwarden.response.journal import Journal, get_journal_settings, list_journals
from arpwarden.response.tracked_action import ActionStatus
from arpwarden.response.worker import ResponderWorker

# A stop waits twice, for the actors and for the others. Both fit in the unit's TimeoutStopSec of 30 s.
STOP_TIMEOUT_SECONDS = 9.0
RELOAD_TIMEOUT_SECONDS = 5.0
CLOSE_TIMEOUT_SECONDS = 3.0  # for the call in progress and `close`, once the queue has been cancelled

logger = logging.getLogger(__name__)


class LiveEnvironment(NamedTuple):
    """What the live agent provides. The callables are thread-safe."""

    state_directory: Path
    emit: Callable[[Event], None]  # publishes an `action` event
    report_fault: Callable[[str, str], None]  # raises a `sensor` incident, given its name and reason
    is_open: Callable[[str], bool]  # takes an incident id
    is_critical: Callable[[Event], bool]  # whether the event concerns a critical device


class ResponderDispatcher(Responder):
    """Without `live`, as in a replay, no event is dropped, nothing is stored, and actors are in dry-run mode."""

    def __init__(
        self,
        configs: Iterable[PluginConfig],
        sensor: str,
        outputs: Sequence[Responder] = (),
        live: LiveEnvironment | None = None,
    ) -> None:
        """`outputs` get each event first, on the caller's thread."""
        super().__init__()
        self.workers: dict[str, ResponderWorker] = {}
        self.errors: set[str] = set()  # of a replay
        self._outputs = outputs
        self._live = live
        self._undo_workers: list[ActorWorker] = []  # for journals that no configured actor manages
        self._open_incidents: dict[str, Event] = {}
        self._dry_run_events: SimpleQueue[Event] = SimpleQueue()
        self._logged_exceptions: set[tuple[str, type]] = set()
        self.configure(configs, sensor)

    @property
    def actor_workers(self) -> list[ActorWorker]:
        return [worker for worker in self.workers.values() if isinstance(worker, ActorWorker)] + self._undo_workers

    @property
    def observes_frames(self) -> bool:
        return any(worker.observes_frames for worker in self.workers.values())

    def list_actions(self) -> list[ActionStatus]:
        return [action for worker in self.actor_workers for action in worker.manager.list_actions()]

    def configure(self, configs: Iterable[PluginConfig], sensor: str) -> None:
        """Restart the responders whose options have changed. If a constructor raises `InputError`, nothing changes."""
        configs = list(configs)
        unchanged = {name: worker for name, worker in self.workers.items() if worker.config in configs}
        plugins = [(config, config.start()) for config in configs if config.name not in unchanged]
        replaced = {name: worker for name, worker in self.workers.items() if name not in unchanged}
        self._stop_workers([*replaced.values(), *self._undo_workers], RELOAD_TIMEOUT_SECONDS)
        self.workers = unchanged
        self._undo_workers = []
        for config, plugin in plugins:
            self.workers[config.name] = self._start_worker(config, plugin, sensor, replaced.get(config.name))
        if self._live:
            self._start_undo_workers(self._live, sensor)

    def handle(self, event: Event) -> None:
        for output in self._outputs:
            output.handle(event)
        is_state_change = self._record_incident_state(event)
        for worker in self.workers.values():
            if is_state_change or not isinstance(worker, ActorWorker):
                worker.submit_event(event)
        if not self._live:
            self._flush_dry_runs()

    def resume_incident(self, event: Event) -> None:
        """Tell the actors of an open incident whose events an earlier process has delivered."""
        self._record_incident_state(event)
        for worker in self.workers.values():
            if issubclass(worker.config.factory, Actor):
                worker.submit_event(event)

    def send_heartbeat(self, event: Event) -> None:
        for worker in self.workers.values():
            if not issubclass(worker.config.factory, Actor):
                worker.submit_event(event)

    def observe(self, frames: Sequence[Excerpt]) -> None:
        for worker in self.workers.values():
            worker.submit_frames(frames)

    def summarise(self, summary: Summary) -> None:
        for output in self._outputs:
            output.summarise(summary)
        for worker in self.workers.values():
            worker.submit_call(partial(worker.responder.summarise, summary))

    def begin_shutdown(self) -> None:
        """Stop the actors, so that the other responders can report the undos. From now on, no event is dropped."""
        self._stop_workers(self.actor_workers, STOP_TIMEOUT_SECONDS)
        self.workers = {name: worker for name, worker in self.workers.items() if not isinstance(worker, ActorWorker)}
        self._undo_workers = []
        for worker in self.workers.values():
            worker.may_drop_events = False

    def close(self) -> None:
        self._stop_workers([*self.workers.values(), *self._undo_workers], STOP_TIMEOUT_SECONDS)

    def _record_incident_state(self, event: Event) -> bool:
        """Return whether `event` opens, updates or closes a live incident."""
        if event.event == "close":
            return self._open_incidents.pop(event.incident, None) is not None
        if event.event in ("open", "update") and self._live and self._live.is_open(event.incident):
            self._open_incidents[event.incident] = event
            return True
        return False

    def _list_open_incidents(self, config: PluginConfig) -> list[Event]:
        """Thread-safe."""
        return [event for event in self._open_incidents.copy().values() if config.accepts_event(event)]

    def _flush_dry_runs(self) -> None:
        """Wait for the actors, so that each `action` event directly follows its cause."""
        for worker in self.workers.values():
            if isinstance(worker.responder, DryRunResponder):
                worker.wait_until_idle()
        for event in [self._dry_run_events.get() for _ in range(self._dry_run_events.qsize())]:
            self.handle(event)

    def _start_worker(
        self, config: PluginConfig, plugin: Responder | Actor, sensor: str, predecessor: ResponderWorker | None
    ) -> ResponderWorker:
        context = self._build_context(config, sensor)
        if not self._live:
            if isinstance(plugin, Actor):
                plugin = DryRunResponder(config.name, plugin, self._dry_run_events.put)
            return ResponderWorker(config, plugin, context, lossless=True)
        if isinstance(plugin, Responder):
            worker = ResponderWorker(config, plugin, context)
            restore_backlog(self._live.state_directory, worker, context.warn)
            return worker
        worker = self._start_actor(self._live, config, plugin, context)
        if isinstance(worker, ActorWorker) and isinstance(predecessor, ActorWorker):
            worker.submit_call(partial(worker.manager.inherit_holds, predecessor.manager))
        for event in self._open_incidents.values():
            worker.submit_event(event)
        return worker

    def _start_actor(
        self, live: LiveEnvironment, config: PluginConfig, actor: Actor, context: Context
    ) -> ResponderWorker:
        if not config.options.dry_run:
            try:
                journal = Journal(live.state_directory, config.name, get_journal_settings(config))
            except InputError as error:  # the file must not be overwritten, and attacks must still be reported
                context.warn(f"'{config.name}' is in dry-run mode until a restart: {error}")
            else:
                manager = ActionManager(config, actor, journal, live.emit, live.is_critical)
                return ActorWorker(config, manager, journal, context)
        return ResponderWorker(config, DryRunResponder(config.name, actor, live.emit), context)

    def _start_undo_workers(self, live: LiveEnvironment, sensor: str) -> None:
        """Keep undoing the journalled actions of actors that were removed or are in dry-run mode."""
        for name in list_journals(live.state_directory):
            if isinstance(self.workers.get(name), ActorWorker):
                continue
            try:
                journal = Journal(live.state_directory, name)
                for entry in list(journal.entries.values())[:1]:
                    config = journal.get_plugin_config(entry)
                    journal.settings = get_journal_settings(config)
                    manager = ActionManager(config, config.start(), journal, live.emit, live.is_critical)
                    self._undo_workers.append(
                        ActorWorker(config, manager, journal, self._build_context(config, sensor))
                    )
            except InputError as error:
                live.report_fault("journal", str(error))

    def _build_context(self, config: PluginConfig, sensor: str) -> Context:
        warn = partial(self._report_error, config.name)
        if not self._live:
            return Context(sensor, None, warn)
        directory = self._live.state_directory / "responders" / config.name
        return Context(sensor, directory, warn, partial(self._list_open_incidents, config))

    def _stop_workers(self, workers: Sequence[ResponderWorker], timeout: float) -> None:
        """Let `workers` empty their queues concurrently. Live, what remains after `timeout` seconds is stored."""
        for worker in workers:
            worker.request_stop()
        unfinished = _join_workers(workers, timeout if self._live else None)
        if not self._live:
            return
        undelivered = {worker: worker.cancel_queued_events() for worker in unfinished}
        blocked = _join_workers(unfinished, CLOSE_TIMEOUT_SECONDS)
        for worker, events in undelivered.items():
            warn = partial(self._report_error, worker.config.name)
            if worker in blocked:
                warn(f"responder '{worker.config.name}': did not stop within {timeout + CLOSE_TIMEOUT_SECONDS:g} s")
            if isinstance(worker, ActorWorker):
                worker.journal.is_writable = False
            else:
                in_progress = worker.get_event_in_progress()
                save_backlog(
                    self._live.state_directory, worker, [in_progress, *events] if in_progress else events, warn
                )

    def _report_error(self, name: str, message: str) -> None:
        """If an exception is being handled, the first of each type from each responder is logged with its traceback."""
        exception = sys.exception()
        if not self._live:
            if message not in self.errors:
                self.errors.add(message)
                logger.warning("%s", message, exc_info=exception)
            return
        if exception and (name, type(exception)) not in self._logged_exceptions:
            self._logged_exceptions.add((name, type(exception)))
            is_expected = isinstance(exception, OSError | InputError)  # its message names the cause
            level = logging.DEBUG if is_expected else logging.ERROR
            logger.log(level, "responder %s raised an exception", name, exc_info=exception)
        self._live.report_fault(f"responder {name}", message)


def _join_workers(workers: Sequence[ResponderWorker], timeout: float | None) -> list[ResponderWorker]:
    """Return the workers that are still running after `timeout` seconds."""
    start = time.monotonic()
    return [
        worker
        for worker in workers
        if not worker.wait_for_exit(None if timeout is None else max(start + timeout - time.monotonic(), 0))
    ]
