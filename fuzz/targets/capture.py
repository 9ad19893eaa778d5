"""The capture reader. Frames must lie inside the file, and be the same for every block size."""

import bz2
import gzip
import lzma
import struct
from importlib import import_module

import lz4.frame

from arpwarden.decode.clock import Clock
from arpwarden_plugins.sources.pcap.decompression import DECOMPRESSORS
from arpwarden_plugins.sources.pcap.reader import read_capture
from tests.support import wire

ZSTANDARD = import_module(DECOMPRESSORS[b"\x28\xb5\x2f\xfd"])


def build_seeds(directory):
    short_traffic = wire.ATTACK[:3]
    frame = wire.ATTACK[0][1]
    options = [(2, b"eth0"), (9, b"\x89"), (14, struct.pack("<q", -5))]
    simple_packet = struct.pack("<I", len(frame)) + frame
    obsolete_packet = struct.pack("<HH4I", 0, 0, 1, 2, *[len(frame)] * 2) + frame
    uncommon_blocks = (
        wire.build_interface_block(113, options=options)
        + wire.build_packet_block(7, frame, 1)
        + wire.build_block(3, simple_packet)
    )
    yield from (wire.build_pcap(short_traffic), wire.build_pcap(short_traffic, order=">", nano=True))
    yield (
        wire.build_pcapng(short_traffic)
        + uncommon_blocks
        + wire.build_block(2, obsolete_packet)
        + wire.build_block(9, b"journal")
        + wire.build_pcapng(short_traffic, ">")
    )
    long_traffic = [(seconds, b"four") for seconds in range(1700)]  # enough for the vectorised record scanner
    yield from (wire.build_pcap(long_traffic), wire.build_pcapng(long_traffic))
    for module in (gzip, bz2, lzma, ZSTANDARD, lz4.frame):
        yield module.compress(wire.build_pcap(short_traffic)) + module.compress(wire.build_pcap(short_traffic)[24:])


def run_input(data, directory):
    path = directory / "capture"
    path.write_bytes(data)
    from_one_block = read_frame_records(path, 1 << 20)
    from_small_blocks = read_frame_records(path, len(data) // 3 + 7)
    if data.startswith(tuple(DECOMPRESSORS)):  # on corrupt data, a decompressor discards its whole last read
        common_count = min(len(from_one_block), len(from_small_blocks))
        del from_one_block[common_count:], from_small_blocks[common_count:]
    assert from_one_block == from_small_blocks


def read_frame_records(path, block_bytes):
    records = []
    clock = Clock()
    for frames in read_capture(str(path), block_bytes, warn=lambda _: None, progress=lambda _: None):
        assert frames.start.min() >= 0
        assert frames.length.min() >= 0
        assert (frames.start + frames.length).max() <= len(frames.data)
        assert frames.interface.max() < len(frames.interfaces)
        columns = frames.number, frames.time, clock.advance(frames.time), frames.length, frames.link
        records += zip(*(column.tolist() for column in columns), strict=True)
    return records
