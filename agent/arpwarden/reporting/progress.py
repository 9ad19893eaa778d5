"""A progress bar for reading files."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

DELAY_SECONDS = 0.5


@contextmanager
def progress_bar(files: Sequence[str]) -> Iterator[Callable[[int], object]]:
    """Yield a callback that takes a count of bytes read. The bar is shown only if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # with a monitor thread, the reader process could not be forked
    paths = list(map(Path, files))
    total_bytes = sum(path.stat().st_size for path in paths) if all(path.is_file() for path in paths) else None
    with tqdm(total=total_bytes, unit="B", unit_scale=True, delay=DELAY_SECONDS, leave=False) as bar:
        yield bar.update
