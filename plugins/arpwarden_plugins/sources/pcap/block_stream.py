"""Reads a file or standard input in blocks, and decompresses it if necessary."""

import fcntl
import mmap
import os
import select
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from io import BufferedIOBase, BufferedReader
from pathlib import Path

import numpy as np

from arpwarden import Column, InputError
from arpwarden_plugins.sources.pcap.decompression import DECOMPRESSORS, DecompressingReader, DecompressionLimitError

PIPE_IDLE_TIMEOUT_SECONDS = 0.05  # after this, a partial block is yielded
PIPE_BYTES = 1 << 20  # Linux's limit for an unprivileged user; the default size would block the writer


class CorruptFileError(Exception):
    """The rest of the file cannot be read. The message is a predicate whose subject is the file name."""


class BlockStream:
    """Each iteration appends up to `block_bytes` to `pending`, the bytes not yet consumed, and yields `pending`.

    `name` is a path, or `-` for standard input. `progress` is called with the size of each read from the file.
    `may_map` allows mapping an uncompressed file instead of copying it. The process is then killed by SIGBUS if the
    file shrinks or cannot be read.
    """

    def __init__(
        self,
        name: str,
        block_bytes: int,
        progress: Callable[[int], object],
        may_map: bool = False,
    ) -> None:
        self.pending: Column = np.zeros(0, np.uint8)
        self._name = name
        self._block_bytes = block_bytes
        self._progress = progress
        self._may_map = may_map
        self._buffer = self.pending
        self._is_at_end = False
        self._error: CorruptFileError | None = None

    def consume(self, byte_count: int) -> None:
        self.pending = self.pending[byte_count:]

    def __iter__(self) -> Iterator[Column]:
        with ExitStack() as stack:
            try:
                file = stack.enter_context(self._open())
                head = file.peek(8)
            except OSError as error:
                raise InputError(f"{self._name}: {error.strerror}") from None
            module_name = next((name for magic, name in DECOMPRESSORS.items() if head.startswith(magic)), None)
            reader = DecompressingReader(file, module_name) if module_name else file
            with suppress(OSError):  # not a pipe, or the user's limit on pipe memory is reached
                fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
            if reader is file and not file.seekable():  # yield the peeked bytes without waiting for more
                self.pending = np.frombuffer(file.read1(), np.uint8)
                yield self.pending
            elif reader is file and self._may_map:
                yield from self._map_blocks(file)
            position = file.tell() if reader is file and file.seekable() else 0
            while not self._is_at_end:
                byte_count = self._read_block(reader, pipe=None if file.seekable() else file)
                if file.seekable():
                    byte_count = file.tell() - position
                position += byte_count
                yield self.pending
                self._progress(byte_count)
        if self._error:
            raise self._error

    def _open(self) -> BufferedReader:
        return os.fdopen(0, "rb", closefd=False) if self._name == "-" else Path(self._name).open("rb")

    def _map_blocks(self, file: BufferedReader) -> Iterator[Column]:
        """Yield the whole blocks of `file` that can be mapped, and leave its position after them."""
        while (end := file.tell() + self._block_bytes) <= os.fstat(file.fileno()).st_size:
            offset, skipped_bytes = divmod(file.tell() - len(self.pending), mmap.ALLOCATIONGRANULARITY)
            offset *= mmap.ALLOCATIONGRANULARITY
            try:
                mapping = mmap.mmap(file.fileno(), end - offset, access=mmap.ACCESS_READ, offset=offset)
            except (OSError, ValueError):  # the file system cannot map files, or the file has just shrunk
                return
            self.pending = np.frombuffer(mapping, np.uint8, offset=skipped_bytes)
            file.seek(end)
            yield self.pending
            self._progress(self._block_bytes)

    def _read_block(self, reader: BufferedIOBase, pipe: BufferedReader | None) -> int:
        """Append to `pending`, and return the number of bytes added. An error is raised after they are yielded."""
        old_size = len(self.pending)
        if len(self._buffer) < old_size + self._block_bytes:
            self._buffer = np.empty(2 * old_size + self._block_bytes, np.uint8)
        buffer = self._buffer
        buffer[:old_size] = self.pending
        view = buffer.data[: old_size + self._block_bytes]
        size = old_size
        try:
            while size < len(view) and not self._is_at_end:
                byte_count = reader.readinto1(view[size:])
                size += byte_count
                self._is_at_end = byte_count == 0
                if pipe and not select.select([pipe], [], [], PIPE_IDLE_TIMEOUT_SECONDS)[0]:
                    break
        except DecompressionLimitError as error:
            self._error = CorruptFileError(str(error))
        except EOFError:
            self._error = CorruptFileError("is truncated")
        except Exception as error:  # each decompressor has its own exception types
            self._error = CorruptFileError(f"is corrupt ({error})")
        if self._error:
            self._is_at_end = True
        self.pending = buffer[:size]
        return size - old_size
