"""Reads one capture file, to its end or to the first corruption."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from math import ceil

from arpwarden import Frames, InputError
from arpwarden_plugins.sources.pcap.block_stream import BlockStream, CorruptFileError
from arpwarden_plugins.sources.pcap.pcap_parser import FILE_HEADER_BYTES, VARIANTS, PcapParser
from arpwarden_plugins.sources.pcap.pcapng_parser import SECTION_MAGIC, PcapngParser

MAX_BATCH_FRAMES = 65_536  # the columns of a larger batch no longer fit in the CPU cache
FRAME_COLUMNS = "start", "length", "number", "time", "link", "interface"
OTHER_FORMATS = {b"snoop": "snoop", b"GMBU": "Network Monitor", b"XCP\0": "NetXRay", b"\x7fver": "Omnipeek"}


def read_capture(
    name: str,
    block_bytes: int,
    warn: Callable[[str], None],
    progress: Callable[[int], object],
    may_map: bool = False,
) -> Generator[Frames, None, None]:
    """Yield the frames of the file `name`. Corruption raises `InputError` before the first frame, and warns after."""
    stream = BlockStream(name, block_bytes, progress, may_map)
    parser: PcapParser | PcapngParser | None = None
    last_number = 0
    try:
        for block in stream:
            if parser is None and len(block) < FILE_HEADER_BYTES:
                continue
            parser = parser or _create_parser(block[:FILE_HEADER_BYTES].tobytes(), name)
            for frames in parser.parse(stream):
                last_number = int(frames.number[-1])
                yield from _split_frames(frames)
        if parser is None:
            raise InputError(f"{name}: {'too short to be a capture' if len(stream.pending) else 'is empty'}")
        if len(stream.pending):
            raise CorruptFileError("is truncated")
    except CorruptFileError as error:
        if not last_number:
            raise InputError(f"{name}: {error} before its first packet") from None
        warn(f"{name} {error} after frame {last_number}; nothing beyond that was read")


def _split_frames(frames: Frames) -> Iterator[Frames]:
    """Yield `frames` in batches of equal size, at most `MAX_BATCH_FRAMES`."""
    frame_count = len(frames.start)
    batch_size = ceil(frame_count / ceil(frame_count / MAX_BATCH_FRAMES))
    for first in range(0, frame_count, batch_size):
        yield replace(frames, **{name: getattr(frames, name)[first : first + batch_size] for name in FRAME_COLUMNS})


def _create_parser(file_header: bytes, name: str) -> PcapParser | PcapngParser:
    if file_header.startswith(SECTION_MAGIC):
        return PcapngParser()
    for byte_order in ("little", "big"):
        if int.from_bytes(file_header[:4], byte_order) in VARIANTS:
            return PcapParser(file_header, byte_order)
    for magic, format_name in OTHER_FORMATS.items():
        if file_header.startswith(magic):
            raise InputError(f"{name}: is in {format_name} format; read it with `--source pyshark`")
    raise InputError(f"{name}: not a pcap or pcapng capture; if Wireshark opens it, use `--source pyshark`")
