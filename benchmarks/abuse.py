"""Replays floods, each with a real attack in the middle: `python -m benchmarks.abuse [FRAME_COUNT [NAME...]]`."""

import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arpwarden import BROADCAST, SECOND, Column, Segment, ip_text, mac_text
from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.plugin.registry import PluginConfig
from benchmarks.pcap_writer import RecordBlock, write_pcap
from benchmarks.timing import get_cpu_seconds

# Host N has the address SUBNET + N and the MAC BASE_MAC + N.
SUBNET = 0x0A00_0000
BASE_MAC = 0x0200_5E00_0000
HOST_COUNT = 50
GATEWAY = 1
VICTIM = 2
ATTACKER = HOST_COUNT
FLOOD_IP = SUBNET + 0x1_0000
FLOOD_MAC = 0x0600_0000_0000

# Times are in microseconds.
HOUR = 3600 * SECOND
START_TIME = 1_750_000_000 * SECOND
FLOOD_DELAY = 600 * SECOND
FLOOD_DURATION = 200 * SECOND
ATTACK_INTERVAL = 2_030_000

REQUEST = 1
REPLY = 2
FRAME_BYTES = 46


class ArpFrames(NamedTuple):
    """The fields of many ARP frames. Each is a column, or one value for all frames. VLAN 0 means untagged."""

    sender_mac: Column | int
    sender_ip: Column | int
    operation: Column | int = REPLY
    target_ip: Column | int = SUBNET + VICTIM
    dst_mac: Column | int = BASE_MAC + VICTIM
    vlan: Column | int = 0


class Flood(NamedTuple):
    build_frames: Callable[[Column], ArpFrames]  # from the indices of the flood's frames
    distort_times: Callable[[Column, Column], Column] = lambda _, times: times  # from all indices and true times


def build_request_storm(indices: Column) -> ArpFrames:
    hosts = 3 + indices % 40
    return ArpFrames(BASE_MAC + hosts, SUBNET + hosts, REQUEST, SUBNET + GATEWAY, BROADCAST)


def build_subnet_forgery(indices: Column) -> ArpFrames:
    """Claim 250 addresses towards each host in turn, as ettercap does without targets."""
    victims = 1 + indices // 250 % HOST_COUNT
    return ArpFrames(FLOOD_MAC, SUBNET + 3 + indices % 250, REPLY, SUBNET + victims, BASE_MAC + victims)


def draw_random_times(count: int, max_seconds: int) -> Column:
    return np.random.default_rng(0).integers(0, max_seconds * SECOND, count)


FLOODS = {
    "new MACs, each with an address": Flood(lambda i: ArpFrames(FLOOD_MAC + i, FLOOD_IP + i)),
    "new MACs for one address": Flood(lambda i: ArpFrames(FLOOD_MAC + i, SUBNET + 5)),
    "new MACs for 100 addresses": Flood(lambda i: ArpFrames(FLOOD_MAC + i, SUBNET + 3 + i % 100)),
    "new MACs for the attacked address": Flood(lambda i: ArpFrames(FLOOD_MAC + i, SUBNET + GATEWAY)),
    "new MACs for 10,000 addresses": Flood(lambda i: ArpFrames(FLOOD_MAC + i, FLOOD_IP + i % 10_000)),
    "new MACs on 4,000 VLANs": Flood(lambda i: ArpFrames(FLOOD_MAC + i, FLOOD_IP + i, vlan=1 + i % 4000)),
    "addresses disputed by two MACs": Flood(lambda i: ArpFrames(FLOOD_MAC + i % 2, FLOOD_IP + i // 2)),
    "addresses disputed by new MACs": Flood(lambda i: ArpFrames(FLOOD_MAC + i, FLOOD_IP + i // 2)),
    "the same 5,000 disputes": Flood(lambda i: ArpFrames(FLOOD_MAC + i % 10_000, FLOOD_IP + i % 5000)),
    "one MAC forges the subnet to a host": Flood(lambda i: ArpFrames(FLOOD_MAC, SUBNET + 3 + i % 250)),
    "one MAC forges the subnet to all": Flood(build_subnet_forgery),
    "time steps back by an hour": Flood(
        build_request_storm, lambda _, times: times - (times - START_TIME) // (7 * SECOND) * HOUR
    ),
    "time runs backwards for a while": Flood(
        build_request_storm, lambda _, times: times - 2 * (times - START_TIME - FLOOD_DELAY).clip(0, 90 * SECOND)
    ),
    "time jitters by seconds": Flood(build_request_storm, lambda i, times: times + draw_random_times(len(i), 4)),
    "time leaps by a year": Flood(
        build_request_storm, lambda i, times: times + np.where(i % 1000 == 0, 8760 * HOUR, 0)
    ),
    "time is random": Flood(build_request_storm, lambda i, _: draw_random_times(len(i), 2**31)),
}


def write_capture(path: Path, flood: Flood, frame_count: int) -> None:
    """Write `frame_count` flood frames and an attack, on a LAN whose hosts resolve their gateway twice per minute."""
    request_times = np.arange(0, FLOOD_DELAY + FLOOD_DURATION, 30 * SECOND // (HOST_COUNT - 1))
    hosts = 2 + np.arange(len(request_times)) % (HOST_COUNT - 1)
    flood_indices = np.arange(frame_count)
    attack_times = FLOOD_DELAY + FLOOD_DURATION // 2 + ATTACK_INTERVAL * np.arange(1, 31)
    parts = [
        (request_times, ArpFrames(BASE_MAC + hosts, SUBNET + hosts, REQUEST, SUBNET + GATEWAY, BROADCAST)),
        (request_times + 200, ArpFrames(BASE_MAC + GATEWAY, SUBNET + GATEWAY, REPLY, SUBNET + hosts, BASE_MAC + hosts)),
        (FLOOD_DELAY + flood_indices * FLOOD_DURATION // frame_count, flood.build_frames(flood_indices)),
        (attack_times, ArpFrames(BASE_MAC + ATTACKER, SUBNET + GATEWAY)),
    ]
    columns = np.hstack([np.broadcast_arrays(START_TIME + times, *frames) for times, frames in parts])
    times, *fields = columns[:, columns[0].argsort(kind="stable")]
    arp = ArpFrames(*fields)

    block = RecordBlock(flood.distort_times(np.arange(len(times)), times), np.full(len(times), FRAME_BYTES))
    block.write_fields(0, (arp.dst_mac, 6), (arp.sender_mac, 6), (0x8100, 2), (arp.vlan, 2), (0x0806, 2))
    block.write_fields(18, (0x0001_0800_0604, 6), (arp.operation, 2))
    block.write_fields(26, (arp.sender_mac, 6), (arp.sender_ip, 4), (0, 6), (arp.target_ip, 4))
    write_pcap(path, [block])


class Outcome(NamedTuple):
    event_count: int
    identified: str  # "attacker", with the address and its owner; only the "address" and its owner; or "nothing"
    lost_binding_count: int
    pipeline: Pipeline


def replay(path: Path) -> Outcome:
    config = load_config(None)
    pipeline = Pipeline(config, [detector.start() for detector in config.detectors])
    source = PluginConfig("source", "pcap").start()
    event_count = 0
    suspects = set()
    for event in pipeline.replay(source, [str(path)], sys.exit, lambda _: None):
        event_count += 1
        is_for_gateway = event.ip == ip_text(SUBNET + GATEWAY) and event.owner_mac == mac_text(BASE_MAC + GATEWAY)
        if event.kind == "spoof" and is_for_gateway:
            suspects.add(event.suspect_mac)
    if mac_text(BASE_MAC + ATTACKER) in suspects:
        identified = "attacker"
    elif suspects:
        identified = "address"
    else:
        identified = "nothing"
    lost_binding_count = sum(not has_binding(pipeline, host) for host in range(1, HOST_COUNT + 1))
    return Outcome(event_count, identified, lost_binding_count, pipeline)


def has_binding(pipeline: Pipeline, host: int) -> bool:
    binding = pipeline.network.bindings.get((Segment(), SUBNET + host))
    return binding is not None and BASE_MAC + host in (binding.mac, binding.owner, *binding.former)


def write_named_capture(path: Path, name: str, frame_count: int) -> None:
    """`write_capture` for a worker process: a `Flood` cannot be pickled."""
    write_capture(path, FLOODS[name], frame_count)


def measure_replay(path: Path) -> str:
    outcome = replay(path)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    cost = f"{get_cpu_seconds():6.1f} s of CPU {megabytes:5.0f} MB {outcome.event_count:8,} events"
    return f"{cost}  {outcome.identified} identified, {outcome.lost_binding_count} bindings lost"


def main() -> None:
    frame_count, *name_filters = sys.argv[1:] or ["1_000_000"]
    # A new process for each step, so that each replay's peak memory is measured separately.
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as directory:
        capture = Path(directory, "flood.pcap")
        for name in FLOODS:
            if not name_filters or any(name_filter in name for name_filter in name_filters):
                pool.submit(write_named_capture, capture, name, int(frame_count)).result()
                print(f"{name:36}{pool.submit(measure_replay, capture).result()}", flush=True)


if __name__ == "__main__":
    main()
