"""Runs one of Wireshark's programs for the duration of a `with` block."""

import os
import select
import shutil
from collections.abc import Sequence
from pathlib import Path
from subprocess import PIPE, Popen
from typing import IO, Any, Self, cast

from arpwarden import InputError

STDERR_TAIL_BYTES = 4096
READ_BYTES = 1 << 16


def find_program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise InputError(f"the pyshark source needs Wireshark's {name} on the PATH: `apt install tshark`")


class ChildProcess:
    def __init__(self, command: Sequence[str], **popen_options: Any) -> None:
        try:
            # In its own process group, the child does not receive Ctrl-C, which would be reported as its failure.
            self._process = Popen(command, bufsize=0, stdout=PIPE, stderr=PIPE, process_group=0, **popen_options)
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}; see docs/replay.md") from None
        self.stdout = cast(IO[bytes], self._process.stdout)
        self._stderr = cast(IO[bytes], self._process.stderr)
        os.set_blocking(self._stderr.fileno(), False)
        self._stderr_tail = b""
        self._name = Path(command[0]).name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()  # it writes no file, so it needs no clean exit

    def read_stdout(self, timeout_seconds: float) -> bytes | None:
        """Return the available output: None after the timeout, and empty at end of file."""
        self.read_stderr()  # a full pipe would block the child
        return self.stdout.read(READ_BYTES) if select.select([self.stdout], [], [], timeout_seconds)[0] else None

    def read_stderr(self) -> str:
        """Return the last `STDERR_TAIL_BYTES` of standard error so far."""
        self._stderr_tail = (self._stderr_tail + (self._stderr.read(READ_BYTES) or b""))[-STDERR_TAIL_BYTES:]
        return self._stderr_tail.decode(errors="replace")

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def wait_for_error(self) -> str | None:
        """Wait for the child to exit. Return its error message as one line, or None if it succeeded."""
        if not (status := self._process.wait()):
            return None
        _, prefix, message = self.read_stderr().rpartition(f"{self._name}: ")
        if status < 0 or not prefix:
            return f"{self._name} exited with status {status}"
        return prefix + message.strip().partition("\n")[0].rstrip(".")
