"""The `log` responder."""

import os
import sys
from collections import deque
from contextlib import suppress
from pathlib import Path

from arpwarden import Event, InputError, Options, Responder, Summary, hookimpl
from arpwarden_plugins.responders.formats import Format, format_event

MAX_PENDING_LINES = 5000


class LogOptions(Options):
    path: Path | None = None  # None: standard output
    format: Format = "json"


class LogResponder(Responder):
    """Writes each event as a line, to a file or to standard output."""

    options: LogOptions

    def __init__(self, options: LogOptions) -> None:
        super().__init__(options)
        self._pending_lines: deque[str] = deque(maxlen=MAX_PENDING_LINES)  # not empty after a failed write
        try:
            self._write("")  # report an unwritable path now, not at the first attack
        except OSError as error:
            raise InputError(f"{options.path}: {error.strerror}") from None

    def handle(self, event: Event) -> None:
        self._pending_lines.append(format_event(event, self.options.format))
        self._flush()

    def summarise(self, summary: Summary) -> None:
        if self.options.format == "json":  # the other formats have no summary record
            self._pending_lines.append(summary.to_json())
            self._flush()

    def tick(self) -> None:
        with suppress(OSError):  # `handle` has reported it
            self._flush()
        self.pending_count = len(self._pending_lines)

    def close(self) -> None:
        self._flush()

    def _flush(self) -> None:
        while self._pending_lines:
            self._write(self._pending_lines[0] + "\n")
            self._pending_lines.popleft()

    def _write(self, text: str) -> None:
        if self.options.path is None:
            sys.stdout.write(text)
            sys.stdout.flush()
            return
        # Reopened for each line, to follow log rotation. Not world-readable, since events identify devices.
        descriptor = os.open(self.options.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o640)
        original_size = os.fstat(descriptor).st_size
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8", closefd=False) as file:
                file.write(text)
        except OSError:
            with suppress(OSError):
                os.ftruncate(descriptor, original_size)  # a partial line would corrupt the next one too
            raise
        finally:
            os.close(descriptor)


@hookimpl
def arpwarden_responder() -> type[Responder]:
    return LogResponder
