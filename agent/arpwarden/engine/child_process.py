"""Runs a generator in a child process. A thread would contend for the global interpreter lock.

The child is forked, because a new interpreter would have to import NumPy before the first item. Items are pickled into
a ring of slots in shared memory, and messages on a socket pass each slot to the parent and back.
"""

import os
import pickle
import signal
import socket
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import cycle
from mmap import mmap
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

SLOT_COUNT = 3  # items by which the child can be ahead
SLOT_BYTES = 32 << 20  # only the pages that are written take memory
FREE_SLOT = b"!"  # from the parent
ITEM_IN_SLOT = ...  # from the child

T = TypeVar("T")


class ChildKilledError(Exception):
    """The child process ended before its last item."""


class ArrayPickler(pickle.Pickler):
    """Restores NumPy's own dtype objects. With a copy of one, `ufunc.at` takes forty times as long."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.dtype) and value.isbuiltin == 1:
            return np.dtype, (value.char,)
        return NotImplemented


def is_fork_safe() -> bool:
    """Return whether this process has one thread. A lock held by another thread would deadlock a forked child."""
    return sum(1 for _ in Path("/proc/self/task").glob("*")) == 1


def iterate_in_child(items: Iterable[T]) -> Generator[T, None, None]:
    """Yield copies of `items`, and raise the exception that ends them. The caller must check `is_fork_safe` first."""
    with ExitStack() as stack:
        slots = [stack.enter_context(mmap(-1, SLOT_BYTES)) for _ in range(SLOT_COUNT)]
        parent_socket, child_socket = map(stack.enter_context, socket.socketpair())
        parent_socket.send(FREE_SLOT * SLOT_COUNT)
        if not (child_pid := os.fork()):
            try:
                parent_socket.close()
                _send_items(items, slots, child_socket)
            finally:
                os._exit(0)
        stack.callback(os.waitpid, child_pid, 0)
        stack.callback(os.kill, child_pid, signal.SIGKILL)
        child_socket.close()
        yield from _receive_items(slots, parent_socket)


def _send_items(items: Iterable[object], slots: Sequence[mmap], peer: socket.socket) -> None:
    slot_cycle = cycle(slots)

    def send_item(item: object) -> None:
        peer.recv(len(FREE_SLOT))
        slot = next(slot_cycle)
        slot.seek(0)
        with suppress(ValueError):  # an item that overflows its slot is sent on the socket
            ArrayPickler(slot, protocol=5).dump(item)
            item = ITEM_IN_SLOT
        peer.sendall(pickle.dumps(item))  # raises an exception if the parent has exited

    try:
        for item in items:
            send_item(item)
        send_item(StopIteration())
    except Exception as error:
        send_item(error)
    while peer.recv(len(FREE_SLOT)):  # exiting with unread messages would reset the connection
        pass


def _receive_items(slots: Sequence[mmap], peer: socket.socket) -> Generator[T, None, None]:
    with peer.makefile("rb") as messages:
        for slot in cycle(slots):
            try:
                item = pickle.load(messages)
                if item is ITEM_IN_SLOT:
                    item = pickle.loads(slot)
                peer.send(FREE_SLOT)
            except (ConnectionError, EOFError, pickle.UnpicklingError):
                raise ChildKilledError from None
            if isinstance(item, StopIteration):
                return
            if isinstance(item, Exception):
                raise item
            yield item
