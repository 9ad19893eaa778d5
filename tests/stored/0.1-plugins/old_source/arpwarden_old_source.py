from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from arpwarden import SECOND, Frames, InputError, Options, Source, hookimpl

ARPWARDEN_API = 1
BATCH = 10_000


class OldSourceSourceOptions(Options):
    """What the configuration may say under `source: {plugin: old_source, ...}`."""

    link_type: int = 1  # Ethernet


class OldSourceSource(Source):
    """Reads text files with a frame a line: seconds since the epoch, then its bytes in hexadecimal."""

    options: OldSourceSourceOptions

    def read(
        self, inputs: Sequence[str], warn: Callable[[str], None], progress: Callable[[int], object]
    ) -> Iterator[Frames]:
        records = (record for name in inputs for record in _records(Path(name), progress))
        while batch := list(islice(records, BATCH)):
            numbers, times, frames = zip(*batch, strict=True)
            lengths = np.array([len(frame) for frame in frames])
            yield Frames(
                data=np.frombuffer(b"".join(frames), np.uint8),
                start=lengths.cumsum() - lengths,
                length=lengths,
                number=np.array(numbers),
                time=np.array(times),
                link=np.full(len(batch), self.options.link_type),
                interface=np.zeros(len(batch), int),
            )


def _records(path: Path, progress: Callable[[int], object]) -> Iterator[tuple[int, int, bytes]]:
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            progress(len(line))
            try:
                if line.strip():
                    seconds, frame = line.decode().split(maxsplit=1)
                    yield number, round(float(seconds) * SECOND), bytes.fromhex(frame)
            except ValueError:
                raise InputError(f"{path}: line {number} is not a time and a frame") from None


@hookimpl
def arpwarden_source() -> type[Source]:
    return OldSourceSource
