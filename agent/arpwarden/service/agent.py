"""The live agent's main loop."""

import ctypes
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from threading import Lock

from msgspec.structs import replace

from arpwarden.bindings.view import BindingTableView
from arpwarden.config.loader import Config, load_config
from arpwarden.decode.clock import SteadyClock
from arpwarden.engine.pipeline import Pipeline
from arpwarden.errors import InputError
from arpwarden.events import format_current_time, get_current_time
from arpwarden.packets import SECOND, Frames
from arpwarden.plugin.base import Detector
from arpwarden.service import handover
from arpwarden.service.health import CaptureMonitor, HealthReporter, format_status_line
from arpwarden.service.host import HostAddresses
from arpwarden.service.privileges import require_privileges
from arpwarden.service.publisher import EventPublisher
from arpwarden.service.reload import close_obsolete_incidents
from arpwarden.service.status import StatusBuilder
from arpwarden.service.systemd import Notifier
from arpwarden.switches.locator import create_switch_clients

HEALTH_CHECK_INTERVAL = SECOND
HEAP_TRIM_INTERVAL = 10 * SECOND
FLUSH_TIMEOUT_SECONDS = 2
HANDOVER_TIMEOUT_SECONDS = 60  # from the announcement of a restart to the stop


class Agent:
    def __init__(self, config: Config, config_path: Path | None, interfaces: Sequence[str]) -> None:
        """`interfaces` override those of the configuration, also after a reload from `config_path`."""
        require_privileges(config)
        self.config = config
        self.lock = Lock()  # held while any of the agent's state changes
        self.pipeline = Pipeline(config, _start_detectors(config), SteadyClock())
        self.publisher = EventPublisher(config, self.pipeline)
        self.capture = CaptureMonitor()
        self.status_builder = StatusBuilder(self.pipeline, self.publisher, self.capture)
        self._config_path = config_path
        self._requested_interfaces = interfaces
        self._host = HostAddresses()
        self._health = HealthReporter(config.health, self.publisher)
        self._reload_requests: SimpleQueue[tuple[str, Future[None]]] = SimpleQueue()
        self._flush_requests: list[Future[None]] = []
        self._is_stopping = False
        self._handover_deadline = 0.0
        self._next_health_check = 0
        self._next_heap_trim = 0

        self.pipeline.on_excerpts = self.publisher.dispatcher.observe
        self.pipeline.faults.warn = self.publisher.report_fault
        self.pipeline.network.own = self._host.bindings
        self.pipeline.restore_state(self.publisher.store.component_states)
        try:
            self._batches = self._start_capture(config)
        except InputError:
            self.publisher.dispatcher.close()  # an actor may already have applied its retained actions
            raise
        self._resume_or_close_stored_incidents()

    def run(self, notifier: Notifier) -> None:
        """The loop itself resets systemd's watchdog, so the watchdog fires if detection stops."""
        try:
            with self.lock:
                self._check_health(notifier)
            while not self._is_stopping:
                flush_count = len(self._flush_requests)  # a later request can follow frames that this batch lacks
                frames = next(self._batches, None)
                if frames is None:
                    raise InputError(f"source '{self.config.live_source.name}' has ended")
                with self.lock:
                    self._process_batch(frames)
                    self._run_periodic_tasks(notifier)
                for _ in range(flush_count):
                    self._flush_requests.pop(0).set_result(None)
        finally:
            notifier.send_stopping()
            with self.lock:
                self._shut_down()

    def request_reload(self, operator: str) -> Future[None]:
        """Reload between two batches. Safe from any thread and from a signal handler."""
        future: Future[None] = Future()
        self._reload_requests.put((operator, future))
        return future

    def flush_capture(self) -> None:
        """Wait until the frames received so far have been processed. For other threads, without `lock`."""
        future: Future[None] = Future()
        self._flush_requests.append(future)
        wait([future], FLUSH_TIMEOUT_SECONDS)

    def _is_flush_requested(self) -> bool:
        return bool(self._flush_requests) or self._is_stopping or not self._reload_requests.empty()

    def request_stop(self) -> None:
        self._is_stopping = True

    def request_handover(self) -> None:
        """If the agent is stopped soon, it leaves its open incidents to the next process instead of closing them."""
        self._handover_deadline = time.monotonic() + HANDOVER_TIMEOUT_SECONDS

    def _process_batch(self, frames: Frames) -> None:
        decoder = self.pipeline.decoder
        previous_bindings = self._host.bindings
        self._host.refresh()
        self.pipeline.network.own = self._host.bindings
        if self._host.bindings is not previous_bindings:
            # The batch can contain claims by the previous holder of an address that has just failed over to this host.
            self.pipeline.network.own = dict(self._host.bindings.items() & previous_bindings.items())
        self.capture.record_frames(frames)
        if frames.dropped:
            reason = f"The kernel has dropped {self.capture.dropped_count:,} frames, because its buffer was full."
            self.publisher.report_fault("drops", reason)
        if len(frames.start):
            decoder.wants_excerpts = self.publisher.dispatcher.observes_frames
            packets = decoder.decode(frames)
            self.capture.record_packets(packets, self._host.macs)
            events = self.pipeline.process_packets(packets)
        else:
            decoder.clock.advance(frames.time)
            events = self.pipeline.expire()
        self.publisher.publish_events(chain(events, self.publisher.take_pending_events()))

    def _run_periodic_tasks(self, notifier: Notifier) -> None:
        while not self._reload_requests.empty():
            self._reload(*self._reload_requests.get())
            self._next_heap_trim = 0
        clock = self.publisher.clock
        if clock >= self._next_heap_trim:
            self._next_heap_trim = clock + HEAP_TRIM_INTERVAL
            _trim_heap()
        if clock >= self._next_health_check:
            self._check_health(notifier)

    def _check_health(self, notifier: Notifier) -> None:
        self._next_health_check = self.publisher.clock + HEALTH_CHECK_INTERVAL
        for worker in self.publisher.dispatcher.workers.values():
            worker.check_blocked()
        self.capture.update_idle_times(self.publisher.clock)
        self._health.check_idle_interfaces(self.capture.idle_seconds)
        status = self.status_builder.build_status()
        self._health.report_status(status)
        notifier.send_status(format_status_line(status))

    def _start_capture(self, config: Config) -> Iterator[Frames]:
        """Read the first batch at once, so that a source that cannot capture raises `InputError` here."""
        source = config.live_source.start()
        source.network = BindingTableView(self.pipeline.network, self.pipeline.incidents)
        source.is_flush_requested = self._is_flush_requested
        batches = source.listen(self._requested_interfaces, lambda text: self.publisher.report_fault("capture", text))
        first_batch = next(batches)
        self.capture.interfaces = first_batch.interfaces
        return chain([first_batch], batches)

    def _reload(self, operator: str, future: Future[None]) -> None:
        try:
            config = load_config(self._config_path)
            if config.state_dir != self.config.state_dir:
                raise InputError("a new state_dir needs a restart")
            require_privileges(config)
            switches = create_switch_clients(config.switches)
            stages = self.pipeline.build_stages(config, _start_detectors(config))
            batches = self._batches if config.live_source == self.config.live_source else self._start_capture(config)
            self.publisher.dispatcher.configure(config.live_responders.values(), config.sensor)
        except InputError as error:
            self.publisher.report_fault("reload", f"The old configuration is kept: {error}")
            self.publisher.enqueue_audit_event(operator, f"Rejected the new configuration: {error}")
            future.set_exception(InputError(f"the old configuration is kept: {error}"))
            return
        self.config = config
        self._batches = batches
        with close_obsolete_incidents(self.pipeline, self.publisher):
            self.pipeline.configure(config, stages)
        self._health.configure(config.health)
        self.publisher.port_locator.configure(switches)
        self.publisher.enqueue_audit_event(operator, "Reloaded the configuration.")
        self.publisher.clear_fault("reload", "reloaded")
        future.set_result(None)

    def _resume_or_close_stored_incidents(self) -> None:
        store = self.publisher.store
        incidents = self.pipeline.incidents
        if content := store.component_states.get(handover.STATE_NAME):
            for event in handover.resume_incidents(incidents, content, self.publisher.clock):
                self.publisher.dispatcher.resume_incident(event)
            store.set_component_state(handover.STATE_NAME, b"")
        for event in store.list_unclosed_incidents():
            if not incidents.is_open(event.incident):
                closing = replace(event, event="close", time=format_current_time(), why="agent restarted")
                self.publisher.enqueue_event(closing)

    def _shut_down(self) -> None:
        incidents = self.pipeline.incidents
        self.publisher.dispatcher.begin_shutdown()
        if time.monotonic() < self._handover_deadline and self.publisher.store.is_writable:
            self.publisher.store.set_component_state(handover.STATE_NAME, handover.suspend_incidents(incidents))
        closing = incidents.close_all("agent stopped", get_current_time())
        self.publisher.publish_events(chain(self.publisher.take_pending_events(), closing))
        self.publisher.close()
        self._health.close()
        self._host.close()
        self._batches = iter(())


def _start_detectors(config: Config) -> list[Detector]:
    detectors = [detector.start() for detector in config.detectors]
    _trim_heap()  # before the extractors allocate their tables, whose unused parts would keep these pages resident
    return detectors


def _trim_heap() -> None:
    """Return freed memory to the system. Otherwise glibc keeps the peak of a reload, a command or a flood."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
