"""Base class for responders that deliver events in order to a network receiver, with a spool and back-off."""

import math
import time
from abc import abstractmethod
from collections.abc import Sequence

from arpwarden import Context, Event, Responder
from arpwarden_plugins.responders.spool import Spool

MIN_RETRY_DELAY_SECONDS = 1.0
MAX_RETRY_DELAY_SECONDS = 30.0
TICK_DELIVERY_SECONDS = 1.0
# Time that `handle` may spend on I/O between two ticks. Beyond it, events are only appended to the spool, so that a
# burst neither overflows the worker's queue nor is still in that queue when the agent stops.
HANDLE_BUDGET_SECONDS = 0.5


class DeliveryError(OSError):
    """A failed delivery. The message is safe to log, and the core logs no traceback for an `OSError`."""


class TransientDeliveryError(DeliveryError):
    """The same events may be accepted later."""


class PermanentDeliveryError(DeliveryError):
    """The receiver will never accept these events."""


class RetryingResponder(Responder):
    """A subclass sets the attributes below in its constructor, and implements `send`."""

    receiver_name: str  # used in warnings
    spool_capacity: int  # events
    close_timeout_seconds: float
    batch_size = 1
    max_retries = math.inf  # per batch
    unreported_failure_count = 0  # consecutive failures that raise no warning

    @abstractmethod
    def send(self, events: Sequence[Event]) -> None:
        """Deliver all of `events`, or raise `DeliveryError`. `events` is empty at start, to test the connection."""

    def disconnect(self) -> None:
        """Close the connection to the receiver, if there is one."""

    def is_send_due(self) -> bool:
        """Return whether `send` must be called although the spool is empty."""
        return False

    def start(self, context: Context) -> None:
        self.context = context
        self._is_live = context.folder is not None
        self._spool = Spool(context.folder, self.spool_capacity, context.warn)
        self._retry_delay_seconds = 0.0  # positive during an outage
        self._retry_time = 0.0
        self._handle_seconds = 0.0  # since the last tick
        self._failure_count = 0
        self._discarded_count = 0
        self._is_outage_reported = False
        self._deliver(TICK_DELIVERY_SECONDS)
        self._spool.save()

    def handle(self, event: Event) -> None:
        self._spool.add(event)
        # A replay waits for its responders instead, since deferring could overflow the spool.
        if self._is_live and self._handle_seconds >= HANDLE_BUDGET_SECONDS:
            return
        start_time = time.monotonic()
        if self._retry_delay_seconds:
            self._spool.save()  # before an attempt that is likely to time out
        self._deliver_if_due(HANDLE_BUDGET_SECONDS)
        self._handle_seconds += time.monotonic() - start_time

    def tick(self) -> None:
        self._handle_seconds = 0.0
        self._spool.save()
        self._deliver_if_due(TICK_DELIVERY_SECONDS)
        self.pending_count = len(self._spool.events)

    def close(self) -> None:
        spool = self._spool
        deadline = time.monotonic() + self.close_timeout_seconds
        if spool.events:
            spool.save(final=True)  # the agent may exit before the delivery ends
            self._deliver(self.close_timeout_seconds)
        # A replay stores no spool, so a transient failure must be retried now.
        while spool.events and not self._is_live and not self._is_outage_reported and self._retry_time < deadline:
            time.sleep(max(self._retry_time - time.monotonic(), 0))
            self._deliver(self.close_timeout_seconds)
        spool.save(final=True)
        self.disconnect()
        if lost_count := spool.dropped_count + spool.unsaved_count + self._discarded_count:
            self.context.warn(f"events that could not be delivered to {self.receiver_name} are lost: {lost_count}")

    def _deliver_if_due(self, max_seconds: float) -> None:
        has_work = self._spool.events or self._retry_delay_seconds or self.is_send_due()
        if has_work and time.monotonic() >= self._retry_time:
            self._deliver(max_seconds)
        self._spool.save()

    def _deliver(self, max_seconds: float) -> None:
        """Send the oldest events until the spool is empty, a transient failure occurs or `max_seconds` have passed."""
        deadline = time.monotonic() + max_seconds
        while True:
            batch = self._spool.events[: self.batch_size]
            try:
                self.send(batch)
            except PermanentDeliveryError as error:
                self._discard_batch(batch, error)
            except TransientDeliveryError as error:
                self._schedule_retry(batch, error)
                return
            else:
                # After a discarded batch, an empty send does not show that the receiver accepts events again.
                if batch or not self._discarded_count:
                    self._record_success(batch)
            self._retry_delay_seconds = 0.0
            self._retry_time = 0.0
            if not self._spool.events or time.monotonic() > deadline:
                return

    def _schedule_retry(self, batch: Sequence[Event], error: DeliveryError) -> None:
        self._failure_count += 1
        if self._failure_count > self.max_retries:
            self._discard_batch(batch, error)
        elif self._failure_count > self.unreported_failure_count:
            self._report_outage(error)
        doubled_delay = max(2 * self._retry_delay_seconds, MIN_RETRY_DELAY_SECONDS)
        self._retry_delay_seconds = min(doubled_delay, MAX_RETRY_DELAY_SECONDS)
        self._retry_time = time.monotonic() + self._retry_delay_seconds

    def _discard_batch(self, batch: Sequence[Event], error: DeliveryError) -> None:
        self._spool.remove_oldest(len(batch))
        self._failure_count = 0
        self._discarded_count += len(batch)
        self._report_outage(error)

    def _report_outage(self, error: DeliveryError) -> None:
        # Once per outage: each warning becomes a `sensor` event, which this responder must also deliver.
        if not self._is_outage_reported:
            self._is_outage_reported = True
            self.context.warn(f"cannot send to {self.receiver_name}: {error}")

    def _record_success(self, batch: Sequence[Event]) -> None:
        spool = self._spool
        spool.remove_oldest(len(batch))
        self._failure_count = 0
        self._is_outage_reported = False
        losses = {"discarded after failures": self._discarded_count, "dropped from the full spool": spool.dropped_count}
        if any(losses.values()) and not spool.events:
            counts = "; ".join(f"events {cause}: {count}" for cause, count in losses.items() if count)
            self.context.warn(f"delivery to {self.receiver_name} has resumed; {counts}")
            self._discarded_count = 0
            spool.dropped_count = 0
