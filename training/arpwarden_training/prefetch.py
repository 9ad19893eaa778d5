"""Overlaps the production and consumption of an iterator's items."""

from collections.abc import Iterable, Iterator
from queue import Queue
from threading import Thread
from typing import TypeVar

MAX_PREFETCHED_ITEMS = 2

T = TypeVar("T")


def prefetch_items(items: Iterable[T]) -> Iterator[T]:
    """Yield `items`, which a second thread produces. This is faster if they come from code that releases the GIL."""
    queue: Queue[tuple[T] | BaseException | None] = Queue(MAX_PREFETCHED_ITEMS)  # None marks the end

    def fill_queue() -> None:
        try:
            for item in items:
                queue.put((item,))
            queue.put(None)
        except BaseException as error:
            queue.put(error)

    Thread(target=fill_queue, daemon=True).start()  # a daemon, since it may be blocked on a pipe at exit
    while (entry := queue.get()) is not None:
        if isinstance(entry, BaseException):
            raise entry
        yield entry[0]
