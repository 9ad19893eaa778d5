"""Evidence files on disk, within a size limit. Other files in the directory are neither counted nor deleted."""

import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from arpwarden import get_kind

FILE_NAME_PATTERN = re.compile(r"\d{8}T\d{6}Z-(?P<kind>[a-z][a-z0-9_-]*)-[0-9a-f]{16}\.pcapng")
BLOCK_BYTES = 4096  # the file system's allocation unit
RESCAN_INTERVAL_SECONDS = 60  # an operator may have moved files away
RANK_ATTRIBUTE = "user.arpwarden.rank"  # an extended attribute: the first two items of the rank, one byte each

RetentionRank = tuple[bool, bool, int]  # `Event.retention_rank`


class StorageFullError(Exception):
    """The size limit is reached, and every other file has a higher retention rank."""


class EvidenceStore:
    def __init__(self, directory: Path, max_bytes: int) -> None:
        self.directory = directory
        self._max_bytes = max_bytes
        # By retention rank, then by file name, least recently written first.
        self._sizes: defaultdict[RetentionRank, dict[str, int]] = defaultdict(dict)
        self._used_bytes = 0
        self._scan_time: float | None = None

    def create_file(self, name: str, rank: RetentionRank, content: bytes) -> None:
        self.directory.mkdir(mode=0o750, parents=True, exist_ok=True)
        self._evict_files(name, rank, _round_up_to_block(len(content)))
        self._delete_file(name)  # left by an earlier replay
        try:
            self._write(name, rank, content, os.O_CREAT | os.O_EXCL)
        except OSError:
            self._delete_file(name)
            raise
        _write_rank(self.directory / name, rank)

    def append_to_file(self, name: str, rank: RetentionRank, content: bytes) -> None:
        """Raises `FileNotFoundError` if the file has been moved away or evicted."""
        size = (self.directory / name).stat().st_size
        self._evict_files(name, rank, _round_up_to_block(size + len(content)) - _round_up_to_block(size))
        self._write(name, rank, content, os.O_APPEND)

    def rename_file(self, old_name: str, new_name: str, rank: RetentionRank) -> None:
        """The names may be equal, to change only the rank."""
        new_path = (self.directory / old_name).replace(self.directory / new_name)
        _write_rank(new_path, rank)
        self._forget_file(old_name)
        self._record_file(new_name, rank, new_path.stat().st_size)

    def _write(self, name: str, rank: RetentionRank, content: bytes, flags: int) -> None:
        descriptor = os.open(self.directory / name, os.O_WRONLY | os.O_NOFOLLOW | flags, 0o640)
        with os.fdopen(descriptor, "wb", buffering=0) as file:
            original_size = file.seek(0, os.SEEK_END)
            try:
                while content:
                    content = content[file.write(content) :]
            except OSError:
                file.truncate(original_size)  # Wireshark reports a file with a partial block as corrupt
                raise
            self._record_file(name, rank, file.tell())

    def _evict_files(self, name: str, rank: RetentionRank, required_bytes: int) -> None:
        """Free `required_bytes` for the file `name`, by deleting others of the same or a lower `rank`."""

        def is_over_limit() -> bool:
            return self._used_bytes + required_bytes > self._max_bytes

        if self._scan_time is None or (
            is_over_limit() and time.monotonic() > self._scan_time + RESCAN_INTERVAL_SECONDS
        ):
            self._scan_directory()
        while is_over_limit():
            groups = [self._sizes[other_rank] for other_rank in sorted(self._sizes) if other_rank <= rank]
            candidates = (other for group in groups for other in group if other != name)
            if (evicted_name := next(candidates, None)) is None:
                raise StorageFullError
            self._delete_file(evicted_name)

    def _scan_directory(self) -> None:
        self._sizes.clear()
        self._used_bytes = 0
        self._scan_time = time.monotonic()
        files = []
        for path in self.directory.iterdir():
            with suppress(FileNotFoundError):
                if match := FILE_NAME_PATTERN.fullmatch(path.name):
                    status = path.stat()
                    files.append((status.st_mtime_ns, path.name, _read_rank(path, match["kind"]), status.st_size))
        for _, name, rank, size in sorted(files):
            self._record_file(name, rank, size)

    def _delete_file(self, name: str) -> None:
        (self.directory / name).unlink(missing_ok=True)
        self._forget_file(name)

    def _record_file(self, name: str, rank: RetentionRank, size: int) -> None:
        """Make `name` the most recently written file."""
        self._forget_file(name)
        self._sizes[rank][name] = _round_up_to_block(size)
        self._used_bytes += _round_up_to_block(size)

    def _forget_file(self, name: str) -> None:
        for sizes in self._sizes.values():
            self._used_bytes -= sizes.pop(name, 0)


def _round_up_to_block(size: int) -> int:
    return size + -size % BLOCK_BYTES


def _write_rank(path: Path, rank: RetentionRank) -> None:
    with suppress(OSError):  # the file system has no extended attributes
        os.setxattr(path, RANK_ATTRIBUTE, bytes(rank[:2]), follow_symlinks=False)


def _read_rank(path: Path, kind: str) -> RetentionRank:
    """A file without the attribute, as from release 0.1, is ranked by `kind` alone."""
    flags = b""
    with suppress(OSError):
        flags = os.getxattr(path, RANK_ATTRIBUTE)
    return any(flags[:1]), any(flags[1:]), get_kind(kind).retention_priority
