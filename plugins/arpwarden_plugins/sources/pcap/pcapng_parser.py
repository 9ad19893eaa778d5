"""The pcapng format."""

import struct
from collections.abc import Generator, Iterator

import numpy as np

from arpwarden import Column, Frames
from arpwarden.headers import at_every_byte, gather, layout
from arpwarden_plugins.sources.pcap.block_stream import BlockStream, CorruptFileError
from arpwarden_plugins.sources.pcap.pcapng_interface import MIN_BODY_BYTES, Interface, parse_interface
from arpwarden_plugins.sources.pcap.record_scanner import RecordFormat, find_matches, scan_records, view_windows

SECTION_MAGIC = b"\x0a\x0d\x0d\x0a"
BYTE_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
MAJOR_VERSION = 1
SECTION_BLOCK = 0x0A0D0D0A
INTERFACE_BLOCK = 1
OBSOLETE_PACKET_BLOCK = 2
SIMPLE_PACKET_BLOCK = 3
PACKET_BLOCK = 6
OTHER_NUMBERED_BLOCKS = (9, 0x0BAD, 0x4000_0BAD)  # Wireshark gives journal and custom blocks a frame number
PACKET_HEADER_BYTES = 28
SIMPLE_PACKET_HEADER_BYTES = 12
MIN_BLOCK_BYTES = 12
MAX_BLOCK_BYTES = 16 << 20
MAX_INTERFACES = 4096


class PcapngParser:
    def __init__(self) -> None:
        self._byte_order = "<"
        self._interfaces: list[Interface] = []
        self._frame_count = 0
        self._last_time = 0

    def parse(self, stream: BlockStream) -> Iterator[Frames]:
        """Consume the complete blocks in `stream.pending`, and yield their packets."""
        while len(data := stream.pending) >= MIN_BLOCK_BYTES:
            if data[:4].tobytes() == SECTION_MAGIC:
                self._byte_order = BYTE_ORDERS.get(data[8:12].tobytes(), "")
                if not self._byte_order:
                    raise CorruptFileError("is corrupt (a section header without a byte order)")
            block_size = at_every_byte(data, self._byte_order + "u4")[4]
            if not MIN_BLOCK_BYTES <= block_size <= MAX_BLOCK_BYTES:
                raise CorruptFileError(
                    f"is corrupt (a block of {block_size:,} bytes; the limit is {MAX_BLOCK_BYTES:,})"
                )
            block_format = RecordFormat(self._byte_order, 4, 0, MIN_BLOCK_BYTES, MAX_BLOCK_BYTES, self._guess_starts)
            starts, end = scan_records(data, block_format)
            if not end:
                return
            stream.consume((yield from self._parse_blocks(data, starts, end)))

    def _parse_blocks(self, data: Column, starts: Column, end: int) -> Generator[Frames, None, int]:
        """Yield each run of packet blocks. Return `end`, or the offset of a section with another byte order."""
        words = at_every_byte(data, self._byte_order + "u4")
        types = words[starts].astype(np.uint32)
        ends = np.append(starts[1:], end)
        lengths_differ = words[ends - 4] != ends - starts
        ends_run = (types == SECTION_BLOCK) | (types == INTERFACE_BLOCK) | lengths_differ
        run_start = 0
        for index in [*np.flatnonzero(ends_run).tolist(), len(starts)]:
            if index > run_start:
                run = slice(run_start, index)
                yield from self._parse_packets(data, types[run], starts[run], ends[run])
            if index == len(starts):
                break
            run_start = index + 1
            body = data[starts[index] + 8 : ends[index] - 4].tobytes()
            if types[index] == SECTION_BLOCK and BYTE_ORDERS.get(body[:4]) != self._byte_order and index:
                return int(starts[index])
            if lengths_differ[index]:
                raise CorruptFileError("is corrupt (a block whose two lengths differ)")
            if types[index] == SECTION_BLOCK:
                self._start_section(body)
            else:
                self._add_interface(body)
        return end

    def _start_section(self, body: bytes) -> None:
        if body[4:6] != struct.pack(self._byte_order + "H", MAJOR_VERSION):
            raise CorruptFileError(f"has a section in another version of pcapng than {MAJOR_VERSION}")
        self._interfaces = []

    def _add_interface(self, body: bytes) -> None:
        if len(body) < MIN_BODY_BYTES or len(self._interfaces) == MAX_INTERFACES:
            raise CorruptFileError(f"is corrupt (an empty interface block, or more than {MAX_INTERFACES:,})")
        self._interfaces.append(parse_interface(body, self._byte_order, len(self._interfaces)))

    def _parse_packets(self, data: Column, types: Column, starts: Column, ends: Column) -> Iterator[Frames]:
        if (types == PACKET_BLOCK).all():
            numbers = np.arange(self._frame_count + 1, self._frame_count + len(types) + 1)
            self._frame_count += len(types)
        else:
            is_packet = np.isin(types, (OBSOLETE_PACKET_BLOCK, SIMPLE_PACKET_BLOCK, PACKET_BLOCK))
            numbers = self._frame_count + (is_packet | np.isin(types, OTHER_NUMBERED_BLOCKS)).cumsum()
            self._frame_count = int(numbers[-1])
            types, starts, ends, numbers = (column[is_packet] for column in (types, starts, ends, numbers))
        is_simple = types == SIMPLE_PACKET_BLOCK
        frame_starts = starts + np.where(is_simple, SIMPLE_PACKET_HEADER_BYTES, PACKET_HEADER_BYTES)
        interface, ticks, length = self._read_packet_headers(data, types, starts, is_simple | (frame_starts > ends))
        is_invalid = (interface >= len(self._interfaces)) | (frame_starts + length + 4 > ends)
        valid_count = int(is_invalid.argmax()) if is_invalid.any() else len(types)
        if valid_count:
            interface = interface[:valid_count]
            yield Frames(
                data=data,
                start=frame_starts[:valid_count],
                length=length[:valid_count],
                number=numbers[:valid_count],
                time=self._convert_times(interface, ticks[:valid_count], is_simple[:valid_count]),
                link=np.array([entry.link_type for entry in self._interfaces], np.uint16).take(interface),
                interface=interface,
                interfaces=[entry.name for entry in self._interfaces],
            )
        if valid_count < len(types):
            raise CorruptFileError("is corrupt (a packet that overruns its block or names no interface)")

    def _read_packet_headers(
        self, data: Column, types: Column, starts: Column, is_short: Column
    ) -> tuple[Column, Column, Column]:
        """Return interface index, ticks and captured length. A simple packet block has only the original length."""
        word = self._byte_order + "u4"
        header = layout(
            24,
            interface=(8, word),
            obsolete_interface=(8, self._byte_order + "u2"),
            ticks_high=(12, word),
            ticks_low=(16, word),
            length=(20, word),
        )
        if is_short.any():
            headers = np.zeros(len(starts), header)
            headers[~is_short] = gather(data, starts[~is_short], header)
            snap_length = (self._interfaces[0].snap_length or MAX_BLOCK_BYTES) if self._interfaces else 0
            headers["length"][is_short] = at_every_byte(data, word)[starts[is_short] + 8].clip(max=snap_length)
        else:
            headers = gather(data, starts, header)
        interface = np.where(types == OBSOLETE_PACKET_BLOCK, headers["obsolete_interface"], headers["interface"])
        ticks = headers["ticks_high"].astype(np.uint64) << 32 | headers["ticks_low"]
        return interface.astype(np.int64), ticks, headers["length"].astype(np.int64)

    def _convert_times(self, interface: Column, ticks: Column, has_no_time: Column) -> Column:
        """A packet with no timestamp takes that of the previous packet."""
        times = self._interfaces[0].convert_ticks(ticks)
        for index in np.flatnonzero(np.bincount(interface)[1:]) + 1:
            times[interface == index] = self._interfaces[index].convert_ticks(ticks[interface == index])
        if has_no_time.any():
            source_indexes = np.maximum.accumulate(np.where(has_no_time, 0, np.arange(1, len(times) + 1)))
            times = np.append(self._last_time, times)[source_indexes]
        self._last_time = int(times[-1])
        return times

    def _guess_starts(self, data: Column, offsets: Column, width: int) -> Column:
        """A packet block is likely where a word equals its type, and the length after it is repeated at its end."""
        native_words = data[: len(data) // 4 * 4].view(np.uint32)
        native_type = np.array(PACKET_BLOCK, self._byte_order + "u4").view(np.uint32)
        indexes = find_matches(view_windows(native_words, offsets // 4, width // 4) == native_type, offsets // 4)
        words = native_words.view(self._byte_order + "u4")
        sizes = words[indexes + 1]
        trailing_sizes = words[np.minimum(indexes + sizes // 4, len(words)) - 1]
        return np.asarray(indexes[(sizes > PACKET_HEADER_BYTES) & (trailing_sizes == sizes)] * 4)
