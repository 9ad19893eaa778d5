"""The `pcap` source: formats, compression, corruption and pipes."""

import bz2
import gzip
import lzma
import struct
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from random import Random

import lz4.frame
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arpwarden import InputError
from arpwarden_plugins.sources.pcap import PcapOptions, PcapSource
from tests.support import wire
from tests.support.environment import COMMAND
from tests.support.wire import ATTACK, START

zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

WRITERS = {
    "pcap": wire.build_pcap,
    "big-endian": lambda timeline: wire.build_pcap(timeline, order=">"),
    "nanoseconds": lambda timeline: wire.build_pcap(timeline, nano=True),
    "big-endian nanoseconds": lambda timeline: wire.build_pcap(timeline, order=">", nano=True),
    "pcapng": wire.build_pcapng,
    "big-endian pcapng": lambda timeline: wire.build_pcapng(timeline, order=">"),
    "sections": lambda timeline: wire.build_pcapng(timeline[:9]) + wire.build_pcapng(timeline[9:], order=">"),
}
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress, lz4.frame.compress]


@pytest.fixture
def read(tmp_path):
    """Return a function that reads `content`, and returns its frames as (number, time, bytes) and the warnings."""

    def read(content, batch_bytes=1 << 20):
        (tmp_path / "file").write_bytes(content)
        records = []
        warnings = []
        for frames in PcapSource(PcapOptions(batch_bytes)).read([str(tmp_path / "file")], warnings.append, int):
            columns = (frames.number, frames.time, frames.start, frames.length)
            for number, time, start, length in zip(*(column.tolist() for column in columns), strict=True):
                records.append((number, time, frames.data[start : start + length].tobytes()))
        return records, warnings

    return read


def build_expected_records(timeline):
    return [
        (index, START * 10**6 + round(seconds * 10**6), frame) for index, (seconds, frame) in enumerate(timeline, 1)
    ]


@pytest.mark.parametrize("batch_bytes", [1, 100, 1 << 20])
@pytest.mark.parametrize("file_format", WRITERS)
def test_format_gives_frames_and_times(read, file_format, batch_bytes):
    assert read(WRITERS[file_format](ATTACK), batch_bytes) == (build_expected_records(ATTACK), [])


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compressed_file_is_read(read, compress):
    assert read(compress(wire.build_pcap(ATTACK))) == (build_expected_records(ATTACK), [])


@given(seed=st.integers(), file_format=st.sampled_from(list(WRITERS)), decoy_fraction=st.sampled_from([0, 0.05, 1]))
def test_scanner_finds_every_record_when_payloads_contain_captures(read, seed, file_format, decoy_fraction):
    random = Random(seed)
    inner_capture = WRITERS[file_format](ATTACK)
    max_payload_bytes = random.choice([1, 80, 600])

    def build_payload():
        size = random.randrange(max_payload_bytes)
        return (
            inner_capture[random.randrange(99) * 4 :][:size]
            if random.random() < decoy_fraction
            else random.randbytes(size)
        )

    timeline = [(index / 100, build_payload()) for index in range(5000)]
    assert read(WRITERS[file_format](timeline), random.choice([600_000, 1 << 22])) == (
        build_expected_records(timeline),
        [],
    )


@given(data=st.data(), file_format=st.sampled_from(["pcap", "pcapng"]))
def test_truncated_file_gives_complete_frames_and_a_warning(read, data, file_format):
    ends = [len(WRITERS[file_format](ATTACK[:count])) for count in range(1, len(ATTACK) + 1)]
    size = data.draw(st.integers(ends[0], ends[-1]))
    records, warnings = read(WRITERS[file_format](ATTACK)[:size])
    assert records == build_expected_records(ATTACK[: sum(end <= size for end in ends)])
    assert len(warnings) == (0 if size in ends else 1)
    assert all(f"truncated after frame {len(records)}" in warning for warning in warnings)


def test_truncated_gzip_file_gives_the_decompressible_frames(read):
    timeline = [(index, Random(index).randbytes(100)) for index in range(1000)]
    records, (warning,) = read(gzip.compress(wire.build_pcap(timeline))[:50_000])
    assert 400 < len(records) < 500
    assert records == build_expected_records(timeline[: len(records)])
    assert "truncated" in warning


@given(
    file_format=st.sampled_from(list(WRITERS)), changes=st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)))
)
def test_corruption_gives_a_warning_or_an_input_error(read, file_format, changes):
    content = bytearray(WRITERS[file_format](ATTACK))
    for position, value in changes:
        content[position] = value
    with suppress(InputError):
        records, _ = read(bytes(content))
        assert sum(len(frame) for *_, frame in records) < len(content)


@pytest.mark.parametrize(
    ("options", "ticks"),
    [
        ([(9, b"\x03")], START * 1000 + 500),
        ([(9, b"\x09")], START * 10**9 + 5 * 10**8),
        ([(9, b"\x8a")], START * 1024 + 512),
        ([(9, b"\x0c"), (14, struct.pack("<q", START))], 5 * 10**11),
    ],
)
def test_pcapng_time_resolution_and_offset(read, options, ticks):
    content = (
        wire.build_section_block()
        + wire.build_interface_block()
        + wire.build_interface_block(options=options)
        + wire.build_packet_block(ticks, b"x", index=1)
    )
    assert read(content) == ([(1, START * 10**6 + 500_000, b"x")], [])


@pytest.mark.parametrize(
    ("recorded_name", "expected_name"),
    [
        (b"br-lan", "br-lan"),
        (None, "0"),
        (b"-", None),
        (b"Unknown/not available in original file format(libpcap)", None),
        (b"Fake IF, Import from Hex Dump", None),
    ],
)
def test_pcapng_interface_name_is_never_a_placeholder(replay, recorded_name, expected_name):
    events = replay(wire.build_pcapng(ATTACK, name=recorded_name)).get_events("spoof")
    assert {event["interface"] for event in events} == {expected_name}


def test_pcapng_simple_obsolete_and_custom_blocks(read):
    simple = wire.build_block(3, struct.pack("<I", 3) + b"abc")
    obsolete = wire.build_block(2, struct.pack("<HHIIII", 0, 9, 0, 8, 2, 2) + b"de")
    blocks = [
        wire.build_packet_block(7, b"x"),
        wire.build_block(0xBAD, bytes(4)),
        simple,
        wire.build_block(4, bytes(4)),
        obsolete,
    ]
    assert read(wire.build_section_block() + wire.build_interface_block() + b"".join(blocks))[0] == [
        (1, 7, b"x"),
        (3, 7, b"abc"),
        (4, 8, b"de"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\xd4\xc3\xb2\xa1", "too short"),
        (rb"time,source,destination,protocol\n", "not a pcap"),
        (gzip.compress(b"only text, but compressed at length"), "not a pcap"),
        (b"\x1f\x8b" + bytes(99), "corrupt"),
        (wire.build_pcap(ATTACK, link=107), "Frame Relay"),
        (wire.build_pcap([]) + b"\xff" * 99, "limit"),
    ],
)
def test_unreadable_file_gives_one_error_line_and_status_2(replay, content, cause):
    replay(content).assert_usage_error("capture", cause)


def test_unreadable_file_does_not_prevent_replay_of_others(run, tmp_path):
    (tmp_path / "good").write_bytes(wire.build_pcap(ATTACK))
    (tmp_path / "empty").touch()
    result = run("replay", "--json", tmp_path / "absent", tmp_path / "empty", tmp_path / "good")
    assert result.status == 2
    assert result.summary["incidents"]["spoof"] == 1
    assert [line.rpartition(": ")[2] for line in result.err.splitlines()] == [
        "No such file or directory",
        "is empty",
    ]


def test_replay_warns_on_truncated_capture(replay):
    result = replay(wire.build_pcap(wire.build_benign_traffic())[:-5], as_json=False)
    assert result.status == 0
    assert "in the part that could be read" in result.out
    assert "truncated" in result.err


def test_rotated_files_are_sorted_by_time_into_one_timeline(run, replay, tmp_path):
    for name, timeline in {"ring2": ATTACK[:15], "ring10": ATTACK[15:30], "ring0": ATTACK[30:]}.items():
        (tmp_path / name).write_bytes(wire.build_pcap(timeline))
    files = sorted(tmp_path.glob("ring*"))
    assert run("replay", "--json", "--continuous", *files).lines[:-1] == replay(ATTACK).lines[:-1]
    assert [line["event"] for line in run("replay", "--json", *files).lines].count("summary") == 3


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_standard_input_is_read(replay, compress):
    piped = subprocess.run(
        [COMMAND, "replay", "--json", "-"], input=compress(wire.build_pcap(ATTACK)), capture_output=True
    )
    assert piped.stdout.decode().splitlines()[:-1] == replay(ATTACK).out.splitlines()[:-1]


def test_open_pipe_gives_events_before_end_of_file():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["timeout", "20", COMMAND, "replay", "--json", "-"], **pipes) as process:
        process.stdin.write(wire.build_pcap(ATTACK))
        process.stdin.flush()
        assert any(b'"kind":"spoof"' in line for line in process.stdout)
        process.stdin.close()
