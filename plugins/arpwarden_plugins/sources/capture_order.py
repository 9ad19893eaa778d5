"""The order in which the files of one timeline are read."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path

from arpwarden import Frames


def sort_by_start_time(names: Sequence[str], read: Callable[[str], Generator[Frames, None, None]]) -> Sequence[str]:
    """Sort `names` by the first timestamp that `read` yields. If any is a pipe, which reads once, keep the order.

    File names do not give the order: tcpdump's ring of files wraps around, and its numbers are not padded.
    """

    def read_start_time(name: str) -> int:
        with closing(read(name)) as batches:
            return next((int(frames.time[0]) for frames in batches), 0)

    if len(names) > 1 and all(Path(name).is_file() for name in names):
        return sorted(names, key=read_start_time)
    return names
