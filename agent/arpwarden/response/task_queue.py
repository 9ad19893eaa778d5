"""The queue of a responder worker: first in, first out, with a priority that decides only what is dropped."""

from collections import defaultdict, deque
from collections.abc import Callable
from itertools import chain, count
from typing import NamedTuple

from arpwarden.events import Event, RetentionRank

Call = Callable[[], object]


class Task(NamedTuple):
    sequence_number: int
    call: Call
    event: Event | None = None
    frame_count: int = 0


class TaskQueue:
    """Holds events, batches of frames and other calls. Frames never displace events. Not thread-safe."""

    def __init__(self) -> None:
        self.event_count = 0
        self.frame_count = 0
        self._events: defaultdict[tuple[RetentionRank, bool], deque[Task]] = defaultdict(deque)  # by priority
        self._frames: deque[Task] = deque()
        self._calls: deque[Task] = deque()
        self._sequence_numbers = count()

    def __bool__(self) -> bool:
        return bool(self.event_count or self._frames or self._calls)

    def add_event(self, event: Event, call: Call) -> None:
        priority = event.retention_rank, event.severity not in ("info", "low")
        self._events[priority].append(Task(next(self._sequence_numbers), call, event))
        self.event_count += 1

    def add_frames(self, frame_count: int, call: Call) -> None:
        self._frames.append(Task(next(self._sequence_numbers), call, frame_count=frame_count))
        self.frame_count += frame_count

    def add_call(self, call: Call) -> None:
        self._calls.append(Task(next(self._sequence_numbers), call))

    def pop(self) -> Task | None:
        """Remove and return the oldest task."""
        queues = filter(None, [self._calls, self._frames, *self._events.values()])
        oldest = min(queues, key=lambda queue: queue[0].sequence_number, default=None)
        return self._pop_from(oldest) if oldest else None

    def drop_event(self) -> None:
        """Remove the oldest event of the lowest priority."""
        self._pop_from(self._events[min(priority for priority, queue in self._events.items() if queue)])

    def drop_frames(self) -> None:
        """Remove the oldest batch of frames."""
        self._pop_from(self._frames)

    def clear(self) -> list[Event]:
        """Remove every task, and return the events in order."""
        tasks = sorted(chain.from_iterable(self._events.values()))
        for container in (self._events, self._frames, self._calls):
            container.clear()
        self.event_count = 0
        self.frame_count = 0
        return [task.event for task in tasks if task.event]

    def _pop_from(self, queue: deque[Task]) -> Task:
        task = queue.popleft()
        if task.event:
            self.event_count -= 1
        self.frame_count -= task.frame_count
        return task
