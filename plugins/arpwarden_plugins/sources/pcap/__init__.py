"""The `pcap` source."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec

from arpwarden import Frames, Options, Source, hookimpl
from arpwarden_plugins.sources.capture_order import sort_by_start_time
from arpwarden_plugins.sources.pcap.reader import read_capture

MIN_SUBPROCESS_FILE_BYTES = 32 << 20


class PcapOptions(Options):
    batch_bytes: Annotated[int, msgspec.Meta(ge=1, le=1 << 28)] = 16 << 20


class PcapSource(Source):
    """Reads pcap and pcapng files, compressed or not, and standard input."""

    options: PcapOptions

    def prefers_child_process(self, inputs: Sequence[str]) -> bool:
        return any(map(_may_be_large, inputs))

    def read(
        self, inputs: Sequence[str], warn: Callable[[str], None], progress: Callable[[int], object]
    ) -> Iterator[Frames]:
        read_start = partial(read_capture, block_bytes=1 << 12, warn=lambda _: None, progress=lambda _: None)
        last_number = 0
        for name in sort_by_start_time(inputs, read_start):
            number_offset = last_number
            for frames in read_capture(name, self.options.batch_bytes, warn, progress, self.is_in_child_process):
                frames.number += number_offset
                last_number = int(frames.number[-1])
                yield frames


def _may_be_large(name: str) -> bool:
    return name == "-" or (os.access(name, os.R_OK) and Path(name).stat().st_size >= MIN_SUBPROCESS_FILE_BYTES)


@hookimpl
def arpwarden_source() -> type[Source]:
    return PcapSource
