"""Input that exceeds a limit is rejected with a clear error, within limits on CPU time and memory."""

import bz2
import lzma
import struct
import zlib
from functools import partial

import pytest

from arpwarden import InputError
from arpwarden.config.loader import load_config
from arpwarden.decode import Decoder
from arpwarden.model import Model
from arpwarden.model.sandbox import run_sandboxed
from arpwarden_plugins.sources.pcap.decompression import DECOMPRESSORS
from arpwarden_plugins.sources.pcap.reader import read_capture
from tests.support import wire
from tests.support.wire import GATEWAY, LAPTOP, MONITOR_IP, SPARE

CPU_SECONDS = 10
MEMORY_BYTES = 400 << 20
FRAME = wire.ATTACK[0][1]
PCAP = wire.build_pcap(wire.ATTACK)
PCAPNG = wire.build_pcapng(wire.ATTACK)


def decode_capture(path):
    def raise_error(message):
        raise InputError(message)

    decoder = Decoder()
    for frames in read_capture(str(path), 8 << 20, raise_error, lambda _: None):
        decoder.decode(frames)
    if decoder.not_understood:
        raise_error(f"counted: {dict(decoder.not_understood)}")


def load_inventory(path):
    config_path = path.with_name("site.yaml")
    config_path.write_text(f"inventory: {path.name}")
    load_config(config_path)


def build_decompression_bomb():
    """Return a bzip2 file that expands to 16 GiB of large frames."""
    record = wire.build_pcap([(0, bytes((1 << 20) - 16))])[24:]
    return bz2.compress(PCAP) + bz2.compress(record * 4) * (1 << 12)


def build_xz_with_dictionary(code):
    """Return an xz file whose dictionary size has the encoded value `code`; 40 is 4 GiB."""
    compressed = bytearray(lzma.compress(PCAP, preset=0))
    compressed[16] = code
    compressed[20:24] = struct.pack("<I", zlib.crc32(compressed[12:20]))
    return bytes(compressed)


def build_zstd_with_large_window():
    """Return a Zstandard frame with a window of 2 GiB."""
    (magic,) = (start for start, module in DECOMPRESSORS.items() if "zstd" in module)
    return magic + bytes([0, 21 << 3]) + (len(PCAP) << 3 | 1).to_bytes(3, "little") + PCAP


def build_nested_tunnels(depth):
    frame = FRAME
    for _ in range(depth):
        frame = wire.build_packet(GATEWAY, SPARE, "10.9.9.1", "10.9.9.2", protocol=47, body=b"\0\0\x65\x58" + frame)
    return wire.build_pcap([(0, frame)])


def build_many_segments():
    return wire.build_pcap((0, wire.add_vlan_tags(FRAME, 1 + n // 4000, 1 + n % 4000)) for n in range(66_000))


CASES = {
    "packet": (decode_capture, lambda: PCAP + struct.pack("<4I", 0, 0, (1 << 20) + 1, 0), "the limit is 1,048,576"),
    "block": (decode_capture, lambda: PCAPNG + struct.pack("<3I", 6, (16 << 20) + 4, 0), "the limit is 16,777,216"),
    "interfaces": (decode_capture, lambda: PCAPNG + wire.build_interface_block() * 4096, "more than 4,096"),
    "pcapng version": (decode_capture, lambda: PCAPNG[:12] + b"\2" + PCAPNG[13:], "another version"),
    "tunnels": (decode_capture, lambda: build_nested_tunnels(1500), "more than 24 layers': 1"),
    "segments": (decode_capture, build_many_segments, "more than 65,536 segments"),
    "decompression": (decode_capture, build_decompression_bomb, "1,000 times its size"),
    "xz dictionary": (decode_capture, lambda: build_xz_with_dictionary(40), "Memory usage limit"),
    "zstd window": (decode_capture, build_zstd_with_large_window, "too much memory"),
    "yaml size": (load_config, lambda: b"#" * (8 << 20) + b"\n", "limit of 8 MiB"),
    "yaml values": (load_config, lambda: b"[" + b"a," * 4_000_000 + b"]", "500,000 values"),
    "yaml text": (
        load_config,
        lambda: b"[&a " + b"a" * 100_000 + b", *a" * 100_000 + b"]",
        "8 MiB with its aliases expanded",
    ),
    "yaml depth": (load_config, lambda: b"- " * 4_000_000, "nest"),
    "inventory size": (load_inventory, lambda: b"\n" * (9 << 20), "limit of 8 MiB"),
    "inventory": (
        load_inventory,
        lambda: b"ip,mac\n" + f"{MONITOR_IP},{LAPTOP}\n".encode() * 100_001,
        "100,000 entries",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_input_over_limit_is_rejected(tmp_path, name):
    read, build_content, cause = CASES[name]
    (tmp_path / "input").write_bytes(build_content())
    with pytest.raises(InputError, match=cause):
        run_sandboxed(partial(read, tmp_path / "input"), CPU_SECONDS, MEMORY_BYTES)


def test_oversized_model_is_rejected(tmp_path):
    with (tmp_path / "large.onnx").open("wb") as file:
        file.truncate(1 << 36)
    with pytest.raises(InputError, match="limit of 256 MiB"):
        run_sandboxed(partial(Model, tmp_path / "large.onnx"), CPU_SECONDS, MEMORY_BYTES)


def test_xz_with_largest_preset_dictionary_and_stream_padding_is_read(replay):
    compressed = build_xz_with_dictionary(28) + bytes(8) + lzma.compress(PCAP[24:], preset=0) + bytes(4)
    summary = replay(compressed).summary
    assert summary["packets"] == 2 * len(wire.ATTACK)
    assert summary["warnings"] == []
    assert "truncated" in replay(compressed[:-20]).summary["warnings"][0]


def test_pcapng_options_after_end_of_options_are_ignored(replay):
    interface_block = wire.build_interface_block(options=[(2, b"eth0"), (0, b""), (2, b"junk")])
    capture = wire.build_section_block() + interface_block + wire.build_packet_block(0, FRAME)
    assert replay(capture).get_events("new_device")[0]["interface"] == "eth0"


def build_column_names(count):
    return [f"c{number}" for number in range(count)]


@pytest.mark.parametrize(
    ("build_content", "cause"),
    [
        (lambda: ",".join(build_column_names(2001)) + "\n" + "1," * 2000 + "1\n", "limit of 2,000 columns"),
        (lambda: ",".join(build_column_names(2000)) + ("\n" + "1," * 1999 + "1") * 2 + "\n" * 4_000_000, "far shorter"),
        (lambda: "a,b\n1,2\n1,2\n3," + "4" * (9 << 20), "longer than the limit of 4 MiB"),
        (None, "limit of 2,000 columns"),
    ],
    ids=["width", "cells", "row", "parquet"],
)
def test_table_over_limit_is_rejected(tmp_path, build_content, cause):
    """Runs outside the sandbox, because polars reserves more address space than `MEMORY_BYTES`."""
    # Imported here, because each sandbox process imports this module.
    import polars as pl

    from arpwarden_plugins.sources.table.reader import read_table

    if build_content:
        (tmp_path / "table").write_text(build_content())
    else:
        pl.DataFrame(dict.fromkeys(build_column_names(2001), 1)).write_parquet(tmp_path / "table")
    with pytest.raises(InputError, match=cause):
        list(read_table(str(tmp_path / "table")))
