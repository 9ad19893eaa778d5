"""Replays recorded attacks amid forged copies: `python -m benchmarks.forged_senders [FRAME_COUNT [RECORDING...]]`.

The frame that opens the attack's incident is copied `FRAME_COUNT` times, each copy with its own MAC, address or name.
"""

import lzma
import resource
import struct
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from heapq import merge
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from arpwarden import SECOND, Event
from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.plugin.registry import PluginConfig
from benchmarks.timing import get_cpu_seconds

RECORDINGS_DIRECTORY = Path(__file__).parent.parent / "tests/cases/recordings"
ATTACKER_MAC = "00:00:5e:00:53:66"
FILE_HEADER_BYTES = 24
RECORD_HEADER = struct.Struct("<4I")
# The offsets of three-byte fields in an untagged frame.
SOURCE_MAC = 9
SOURCE_IPV4 = 27
SOURCE_IPV6 = 35
DHCP_CLIENT_MAC = 73
DNS_NAME = 55
STP_ROOT_MAC = 27
STP_BRIDGE_MAC = 39


class Forgery(NamedTuple):
    kind: str
    field_offsets: tuple[int, ...]  # of the fields that differ in each copy


FORGERIES = {  # by recording
    "dnsmasq-rogue": Forgery("rogue_dhcp", (SOURCE_MAC, SOURCE_IPV4)),
    "dhcpstarv": Forgery("dhcp_starvation", (SOURCE_MAC, DHCP_CLIENT_MAC)),
    "ettercap-icmp": Forgery("icmp_redirect", (SOURCE_MAC,)),
    "thc-fake-router": Forgery("rogue_ra", (SOURCE_MAC, SOURCE_IPV6)),
    "llmnrd-wpad": Forgery("name_poisoning", (SOURCE_MAC, DNS_NAME)),
    "dnsspoof": Forgery("dns_spoof", (SOURCE_MAC, DNS_NAME)),
    "keepalived-rogue": Forgery("fhrp_hijack", (SOURCE_MAC, SOURCE_IPV4)),
    "bridge-rogue": Forgery("stp_takeover", (SOURCE_MAC, STP_ROOT_MAC, STP_BRIDGE_MAC)),
    "ettercap-port": Forgery("port_stealing", (SOURCE_MAC,)),
}


def replay(path: Path) -> Iterator[Event]:
    config = load_config(None)
    pipeline = Pipeline(config, [detector.start() for detector in config.detectors])
    return pipeline.replay(PluginConfig("source", "pcap").start(), [str(path)], sys.exit, lambda _: None)


def read_frames(capture: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the time in microseconds and the bytes of each frame."""
    offset = FILE_HEADER_BYTES
    while offset < len(capture):
        seconds, microseconds, length, _ = RECORD_HEADER.unpack_from(capture, offset)
        offset += RECORD_HEADER.size + length
        yield seconds * SECOND + microseconds, capture[offset - length : offset]


def forge_frame(template: bytes, field_offsets: tuple[int, ...], index: int) -> bytes:
    frame = bytearray(template)
    for offset in field_offsets:
        frame[offset : offset + 3] = (0x10_0000 + index).to_bytes(3)
    return bytes(frame)


def write_capture(path: Path, name: str, frame_count: int) -> None:
    """Write the recording `name` with forged frames, from two seconds before its incident opens until its end."""
    kind, field_offsets = FORGERIES[name]
    capture = lzma.decompress((RECORDINGS_DIRECTORY / f"{name}.mirror.pcap.xz").read_bytes())
    path.write_bytes(capture)
    frames = list(read_frames(capture))
    frame_number = next(event.frame for event in replay(path) if event.kind == kind and event.frame)
    open_time, template = frames[frame_number - 1]
    start_time = open_time - 2 * SECOND
    duration = frames[-1][0] - start_time
    forged_frames = (
        (start_time + index * duration // frame_count, forge_frame(template, field_offsets, index))
        for index in range(frame_count)
    )
    with path.open("wb") as file:
        file.write(capture[:FILE_HEADER_BYTES])
        for frame_time, frame in merge(frames, forged_frames):
            file.write(RECORD_HEADER.pack(*divmod(frame_time, SECOND), len(frame), len(frame)) + frame)


def list_suspects(path: Path, kind: str) -> list[str | None]:
    """Return the suspect of each event of `kind` in the capture at `path`."""
    return [event.suspect_mac for event in replay(path) if event.kind == kind]


def measure_replay(path: Path, kind: str) -> str:
    suspects = list_suspects(path, kind)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    outcome = "attacker identified" if ATTACKER_MAC in suspects else "attacker not identified"
    return f"{get_cpu_seconds():6.1f} s of CPU {megabytes:5.0f} MB {len(suspects):4} events  {outcome}"


def main() -> None:
    frame_count, *names = sys.argv[1:] or ["1_000_000"]
    # A new process for each step, so that each replay's peak memory is measured separately.
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "flood.pcap")
        for name in names or FORGERIES:
            kind = FORGERIES[name].kind
            pool.submit(write_capture, path, name, int(frame_count)).result()
            print(f"{kind:16}{pool.submit(measure_replay, path, kind).result()}", flush=True)


if __name__ == "__main__":
    main()
