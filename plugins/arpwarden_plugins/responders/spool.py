"""Bounded queue of undelivered events, mirrored to `spool.jsonl` while it is not empty."""

import json
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import msgspec

from arpwarden import Event
from arpwarden.files import write_atomically

FORMAT_VERSION = 1
WRITE_RETRY_SECONDS = 30

# Release 0.1 discards a line of any other kind as corrupt, but ignores unknown keys. Other kinds are therefore stored
# as `anomaly` with their name under `actual_kind`, so that they are still delivered after a rollback.
FORMAT_1_KINDS = frozenset(
    ("spoof", "conflict", "changed", "scan", "flood", "new_device", "new_router", "anomaly", "sensor")
)


class SpoolHeader(msgspec.Struct):
    """The first line of the file. Each further line is an event."""

    version: int
    lost: int = 0


class Spool:
    def __init__(self, directory: Path | None, capacity: int, warn: Callable[[str], None]) -> None:
        """Load the spool in `directory`, or keep it in memory only if that is None. `capacity` counts events."""
        self.events: list[Event] = []
        self.dropped_count = 0  # since the queue was last empty
        self._capacity = capacity
        self._warn = warn
        self._path = directory / "spool.jsonl" if directory else None
        self._file_exists = False
        self._is_appendable = False  # the file ends in a complete line and holds no dropped event
        self._saved_count = 0  # events at the head of the queue that are in the file
        self._stale_count = 0  # events in the file that have been delivered
        self._write_failure_time: float | None = None
        if self._path:
            self._load(self._path)

    @property
    def unsaved_count(self) -> int:
        return len(self.events) - self._saved_count

    def add(self, event: Event) -> None:
        self.events.append(event)
        self._enforce_capacity()

    def remove_oldest(self, count: int) -> None:
        del self.events[:count]
        count_in_file = min(count, self._saved_count)
        self._saved_count -= count_in_file
        self._stale_count += count_in_file

    def save(self, *, final: bool = False) -> None:
        """Update the file, by appending if possible. `final` removes every delivered event and ignores the back-off."""
        failure_time = self._write_failure_time
        is_backing_off = failure_time is not None and time.monotonic() < failure_time + WRITE_RETRY_SECONDS
        if self._path is None or (is_backing_off and self.events and not final):
            return
        max_stale_count = 0 if final else self._capacity // 10
        try:
            if not self.events:
                self._delete_file(self._path)
            elif not self._is_appendable or self._stale_count > max_stale_count:
                self._rewrite_file(self._path)
            elif self.unsaved_count:
                self._append_to_file(self._path)
        except OSError as error:
            if failure_time is None:
                self._warn(f"cannot write {self._path}: {error.strerror}; undelivered events are kept in memory")
            self._is_appendable = False
            self._write_failure_time = time.monotonic()
        else:
            self._saved_count = len(self.events)
            self._write_failure_time = None

    def _enforce_capacity(self) -> None:
        if len(self.events) <= self._capacity:
            return
        # Drop 10% at a time, so that a full spool is not rewritten for each event.
        drop_count = len(self.events) - self._capacity * 9 // 10
        priorities = [(not event.test, event.retention_rank) for event in self.events]
        drop_order = sorted(range(len(priorities)), key=priorities.__getitem__)  # stable: oldest first
        kept_indices = sorted(drop_order[drop_count:])
        self.events = [self.events[index] for index in kept_indices]
        self._saved_count = sum(index < self._saved_count for index in kept_indices)
        self._is_appendable = False
        if not self.dropped_count:  # once: each warning becomes one more event
            self._warn(f"the spool is full at {self._capacity} events; dropping the oldest of the lowest priority")
        self.dropped_count += drop_count

    def _delete_file(self, path: Path) -> None:
        if self._file_exists:
            path.unlink(missing_ok=True)
        self._file_exists = False
        self._is_appendable = False

    def _rewrite_file(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        header = msgspec.json.encode(SpoolHeader(FORMAT_VERSION, self.dropped_count))
        write_atomically(path, header + b"\n" + _encode_events(self.events), mode=0o600)
        self._file_exists = True
        self._is_appendable = True
        self._stale_count = 0

    def _append_to_file(self, path: Path) -> None:
        # No O_CREAT: a deleted file must be rewritten with its header.
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND), "wb") as file:
            file.write(_encode_events(self.events[self._saved_count :]))
            file.flush()
            os.fsync(file.fileno())

    def _load(self, path: Path) -> None:
        try:
            header_line, *event_lines = path.read_bytes().splitlines() or [b""]
            header = msgspec.json.decode(header_line, type=SpoolHeader)
            if header.version != FORMAT_VERSION:
                raise ValueError(f"format version is {header.version}, expected {FORMAT_VERSION}")
        except (FileNotFoundError, NotADirectoryError):
            return
        except (OSError, ValueError, msgspec.DecodeError) as error:
            self._rename_unreadable_file(path, error)
            return
        self.events = [event for event in map(_decode_event, event_lines) if event]
        self.dropped_count = header.lost
        self._saved_count = len(self.events)
        self._file_exists = True
        if corrupt_count := len(event_lines) - len(self.events):
            self._warn(f"corrupt events in {path} were lost: {corrupt_count}")
        self._enforce_capacity()

    def _rename_unreadable_file(self, path: Path, error: Exception) -> None:
        try:
            outcome = f"its events are not sent, and it is kept as {path.replace(path.with_suffix('.unread')).name}"
        except OSError:
            outcome = "undelivered events are kept in memory"
            self._path = None
        self._warn(f"cannot read {path}: {error}; {outcome}")


def _encode_events(events: Iterable[Event]) -> bytes:
    lines = []
    for event in events:
        record: dict[str, Any] = msgspec.to_builtins(event)
        if event.kind not in FORMAT_1_KINDS:
            record |= {"kind": "anomaly", "actual_kind": event.kind}
        lines.append(json.dumps(record, separators=(",", ":")) + "\n")  # unlike msgspec, it accepts lone surrogates
    return "".join(lines).encode()


def _decode_event(line: bytes) -> Event | None:
    """Return None if `line` is corrupt."""
    try:
        record = msgspec.convert(json.loads(line), dict[str, Any])
        if "actual_kind" in record:
            record["kind"] = record["actual_kind"]
        return msgspec.convert(record, Event)
    except (ValueError, RecursionError, msgspec.ValidationError):
        return None
