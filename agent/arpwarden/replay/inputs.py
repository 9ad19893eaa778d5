"""Expands the directories among a replay's inputs."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

# Captures are recognised by content and may have any name, so only files that are clearly something else are skipped.
DOCUMENT_SUFFIXES = {".csv", ".htm", ".html", ".json", ".jsonl", ".log", ".md", ".sha256", ".txt", ".yaml", ".yml"}


def is_directory(path: str) -> bool:
    return path != "-" and os.path.isdir(path)  # noqa: PTH112 (before Python 3.14, pathlib raises on EACCES)


def expand_directories(paths: Sequence[str], skips_documents: bool, on_error: Callable[[str, str], None]) -> list[str]:
    """Replace each directory in `paths` with the files under it, sorted by path. Hidden entries are skipped.

    `on_error` receives the path and a message for each directory that cannot be listed or has no file to replay.
    """
    files = []
    for path in paths:
        if not is_directory(path):
            files.append(path)
            continue
        errors: list[OSError] = []
        candidates = sorted(_walk_files(path, errors.append))
        selected = [file for file in candidates if not (skips_documents and file.suffix.lower() in DOCUMENT_SUFFIXES)]
        files += map(str, selected)
        for error in errors:
            on_error(error.filename, f"{error.filename}: {error.strerror}")
        if not selected and not errors:
            on_error(path, f"{path}: the directory holds no capture")
    return files


def _walk_files(root: str, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    for directory, subdirectory_names, file_names in os.walk(root, onerror=on_error):
        subdirectory_names[:] = [name for name in subdirectory_names if not name.startswith(".")]
        paths = (Path(directory, name) for name in file_names if not name.startswith("."))
        # Opening a FIFO would block. A broken link is kept, so that it is reported.
        yield from (path for path in paths if os.path.isfile(path) or not os.path.exists(path))  # noqa: PTH110, PTH113
