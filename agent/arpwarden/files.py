"""Size-limited reads and atomic writes of whole files."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from arpwarden.errors import InputError

MAX_FILE_BYTES = 8 << 20


def read_bytes(path: Path, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """Return the content of `path`; raise `InputError` if it is unreadable or larger than `max_bytes`."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes >> 20} MiB")
    return content


def decode_text(content: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, or the encoding that a byte order mark gives; `errors` is as for `bytes.decode`."""
    return content.decode(json.detect_encoding(content), errors)


def read_text(path: Path) -> str:
    """Return the text of a file of at most `MAX_FILE_BYTES`, or raise `InputError`."""
    content = read_bytes(path)
    try:
        return decode_text(content)
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        advice = 'save the file as UTF-8 (in Excel, as "CSV UTF-8")'
        raise InputError(f"{path}: line {line_number} is not UTF-8 text; {advice}") from None


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which durably replaces `path` unless the block raises an exception.

    After a crash, `path` holds either the old or the new content. Raises `OSError`.
    """
    temporary_path = path.with_name(f".{path.name}.part")
    try:
        yield temporary_path
        _sync_path(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    _sync_path(path.parent)


def write_atomically(path: Path, content: bytes, mode: int | None = None) -> None:
    """Replace `path` with `content`, as `replace_atomically` does.

    `mode` gives the exact permission bits; without it, the umask applies. Raises `OSError`.
    """
    with replace_atomically(path) as temporary_path:
        descriptor = os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode or 0o666)
        with os.fdopen(descriptor, "wb") as file:
            if mode is not None:
                os.fchmod(descriptor, mode)
            file.write(content)


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def require_writable_directory(path: Path) -> None:
    """Raise `InputError` unless `path` is a writable directory or can be created as one."""
    nearest = next(directory for directory in (path, *path.absolute().parents) if directory.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{path}: {nearest} is not a writable directory")
