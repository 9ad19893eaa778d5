"""The pcap format."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from arpwarden import SECOND, Column, Frames
from arpwarden.headers import gather, layout
from arpwarden_plugins.sources.pcap.block_stream import BlockStream, CorruptFileError
from arpwarden_plugins.sources.pcap.record_scanner import RecordFormat, find_matches, scan_records, view_windows

FILE_HEADER_BYTES = 24
MAX_PACKET_BYTES = 1 << 20
LENGTH_OFFSET = 8  # in a record header
VARIANTS = {  # timestamp ticks in a microsecond and the size of a record header, by magic number
    0xA1B2C3D4: (1, 16),
    0xA1B23C4D: (1000, 16),
    0xA1B2CD34: (1, 24),  # Kuznetzov's variant, which some routers still write
}


class PcapParser:
    def __init__(self, file_header: bytes, byte_order: Literal["little", "big"]) -> None:
        self._ticks_per_microsecond, header_size = VARIANTS[int.from_bytes(file_header[:4], byte_order)]
        self._link_type = int.from_bytes(file_header[20:24], byte_order) & 0xFFFF  # the upper bits describe the FCS
        self._high_byte_index = 3 if byte_order == "little" else 0
        order = "<" if byte_order == "little" else ">"
        word = order + "u4"
        self._record_header = layout(
            header_size, seconds=(0, word), ticks=(4, word), length=(LENGTH_OFFSET, word), original_length=(12, word)
        )
        self._record_format = RecordFormat(
            order, LENGTH_OFFSET, header_size, header_size, header_size + MAX_PACKET_BYTES, self._guess_starts
        )
        self._unconsumed_header_bytes = FILE_HEADER_BYTES
        self._frame_count = 0

    def parse(self, stream: BlockStream) -> Iterator[Frames]:
        """Consume the complete records in `stream.pending`, and yield them."""
        stream.consume(self._unconsumed_header_bytes)
        self._unconsumed_header_bytes = 0
        data = stream.pending
        starts, end = scan_records(data, self._record_format)
        stream.consume(end)
        if count := len(starts):
            headers = gather(data, starts, self._record_header)
            microseconds = headers["ticks"].astype(np.int64)
            if self._ticks_per_microsecond > 1:
                microseconds //= self._ticks_per_microsecond
            yield Frames(
                data=data,
                start=starts + self._record_header.itemsize,
                length=headers["length"].astype(np.int64),
                number=np.arange(self._frame_count + 1, self._frame_count + count + 1),
                time=headers["seconds"].astype(np.int64) * SECOND + microseconds,
                link=np.full(count, self._link_type, np.uint16),
                interface=np.zeros(count, np.int64),
            )
            self._frame_count += count
        if len(stream.pending) >= self._record_header.itemsize:
            length = gather(data, np.array([end]), self._record_header)["length"][0]
            if length > MAX_PACKET_BYTES:
                raise CorruptFileError(f"is corrupt (a packet of {length:,} bytes; the limit is {MAX_PACKET_BYTES:,})")

    def _guess_starts(self, data: Column, offsets: Column, width: int) -> Column:
        """A header is likely where the timestamp has the high byte of the block's first, and the lengths are valid."""
        high_byte = self._high_byte_index
        is_match = view_windows(data, offsets + high_byte, width) == data[high_byte]
        is_match &= view_windows(data, offsets + LENGTH_OFFSET + high_byte, width) == 0
        if not data[high_byte]:  # a timestamp near 1970 resembles padding, so require a non-zero low length byte
            is_match &= view_windows(data, offsets + LENGTH_OFFSET + 3 - high_byte, width) != 0
        starts = find_matches(is_match, offsets)
        headers = gather(data, starts, self._record_header)
        length = headers["length"]
        is_valid = (length > 0) & (length <= headers["original_length"]) & (headers["original_length"] < 1 << 16)
        is_valid &= headers["ticks"] < SECOND * self._ticks_per_microsecond
        starts = starts[is_valid]
        # A header that is read one byte early or late can also be valid, but does not lead to another header.
        next_starts = starts + self._record_header.itemsize + length[is_valid]
        return np.asarray(starts[data.take(next_starts + high_byte, mode="clip") == data[high_byte]])
