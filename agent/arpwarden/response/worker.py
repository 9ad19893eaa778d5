"""Runs each responder on its own thread with a bounded queue, so that none can delay detection or another responder."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from threading import Condition, Thread

from arpwarden.events import Event
from arpwarden.packets import Excerpt
from arpwarden.plugin.base import Context, Responder
from arpwarden.plugin.registry import PluginConfig
from arpwarden.response.task_queue import Task, TaskQueue

MAX_QUEUED_EVENTS = 25_000  # more than the open incidents, which can all close in one batch
MAX_QUEUED_EVENTS_LOSSLESS = 1000
MAX_QUEUED_FRAMES = 10_000
TICK_INTERVAL_SECONDS = 1.0
BLOCKED_TIMEOUT_SECONDS = 10.0


class ResponderWorker:
    """Calls all of a responder's methods from one thread, in the order of submission."""

    def __init__(self, config: PluginConfig, responder: Responder, context: Context, lossless: bool = False) -> None:
        """If `lossless`, a full queue blocks the submitter instead of dropping events or frames."""
        self.config = config
        self.responder = responder
        self.observes_frames = type(responder).observe is not Responder.observe
        self.delivered_count = 0
        self.dropped_count = 0
        self.failure_count = 0
        self.last_error: str | None = None
        self.may_drop_events = not lossless
        self._warn = context.warn
        self._is_lossless = lossless
        self._queue = TaskQueue()
        self._condition = Condition()  # guards the queue and the running task
        self._running_task: Task | None = None
        self._busy_since: float | None = None
        self._is_stopping = False
        self.submit_call(partial(responder.start, context._replace(warn=self._report_failure)))
        self._thread = Thread(target=self._run, name=config.name, daemon=True)
        self._thread.start()

    @property
    def queued_count(self) -> int:
        return self._queue.event_count

    def submit_event(self, event: Event) -> None:
        """Queue `event` if it passes the responder's filter. A full queue drops its oldest event of lowest priority."""
        if not self.config.accepts_event(event):
            return
        with self._condition:
            if self._is_lossless:
                self._condition.wait_for(lambda: self._queue.event_count < MAX_QUEUED_EVENTS_LOSSLESS)
            self._queue.add_event(event, partial(self._deliver_event, event))
            if self.may_drop_events and self._queue.event_count > MAX_QUEUED_EVENTS:
                self._queue.drop_event()
                self.dropped_count += 1
                self._report_error(f"its queue of {MAX_QUEUED_EVENTS:,} events is full; events are being dropped")
            self._condition.notify_all()

    def submit_frames(self, frames: Sequence[Excerpt]) -> None:
        if not self.observes_frames or (frames and frames[0].is_cited and not self.responder.wants_cited_frames):
            return
        with self._condition:
            if self._is_lossless:
                self._condition.wait_for(lambda: self._queue.frame_count < MAX_QUEUED_FRAMES)
            while self._queue.frame_count >= MAX_QUEUED_FRAMES:
                self._queue.drop_frames()
                self._report_error(f"its queue of {MAX_QUEUED_FRAMES:,} frames is full; frames are being dropped")
            self._queue.add_frames(len(frames), partial(self.responder.observe, frames))
            self._condition.notify_all()

    def submit_call(self, call: Callable[[], object]) -> None:
        """Run `call` on the responder's thread, after what is already queued. It is never dropped."""
        with self._condition:
            self._queue.add_call(call)
            self._condition.notify_all()

    def wait_until_idle(self) -> None:
        with self._condition:
            self._condition.wait_for(lambda: not self._queue and not self._running_task)

    def check_blocked(self) -> None:
        busy_since = self._busy_since
        if busy_since is not None and time.monotonic() - busy_since > BLOCKED_TIMEOUT_SECONDS:
            self._report_error(f"has been blocked for over {BLOCKED_TIMEOUT_SECONDS:g} s")

    def request_stop(self) -> None:
        """The thread empties the queue, closes the responder and ends."""
        with self._condition:
            self._is_stopping = True
            self._condition.notify_all()

    def wait_for_exit(self, timeout: float | None) -> bool:
        """Return whether the thread ended within `timeout` seconds."""
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def cancel_queued_events(self) -> list[Event]:
        """Empty the queue, and return its events in order."""
        with self._condition:
            return self._queue.clear()

    def get_event_in_progress(self) -> Event | None:
        task = self._running_task
        return task.event if task else None

    def _run(self) -> None:
        next_tick = time.monotonic() + TICK_INTERVAL_SECONDS
        while True:
            with self._condition:
                self._running_task = None
                self._condition.notify_all()
                self._condition.wait_for(lambda: self._queue or self._is_stopping, next_tick - time.monotonic())
                task = self._running_task = self._queue.pop()
                is_finished = task is None and self._is_stopping
            if is_finished:
                self._call_guarded(self.responder.close)
                return
            if task:
                self._call_guarded(task.call)
                self._running_task = None
            if time.monotonic() >= next_tick:
                self._call_guarded(self._tick)
                next_tick = time.monotonic() + TICK_INTERVAL_SECONDS

    def _tick(self) -> None:
        self.responder.tick()

    def _deliver_event(self, event: Event) -> None:
        self.responder.handle(event)
        self.delivered_count += 1

    def _call_guarded(self, call: Callable[[], object]) -> None:
        outer_busy_since = self._busy_since
        self._busy_since = time.monotonic()
        try:
            call()
        except (Exception, SystemExit) as error:
            self._report_failure(f"{type(error).__name__}: {error}")
        self._busy_since = outer_busy_since

    def _report_failure(self, message: str) -> None:
        self.failure_count += 1
        self._report_error(message)

    def _report_error(self, message: str) -> None:
        """Called inside the `except` block if an exception is the cause, so that `warn` can log its traceback."""
        self.last_error = message
        self._warn(f"responder '{self.config.name}': {message}")
