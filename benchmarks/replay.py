"""Compares replay speed with Suricata and arpwatch: `python -m benchmarks.replay [NAME...]`.

A `NAME` selects the `TRAFFIC_PROFILES` whose titles contain it. Requires two idle cores, and 4 GB of temporary space.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import ARPWARDEN, OFFLINE, Command, Cost, call_in_subprocess, measure_medians
from benchmarks.traffic import write_lan

DEMO_CAPTURE = Path(__file__).parent.parent / "demo/ward.pcap"
MILLION = 1_000_000
TRAFFIC_PROFILES = {
    "5 million mixed packets": {"packet_count": 5 * MILLION},
    "5 million small frames": {"packet_count": 5 * MILLION, "frame_sizes": {66: 1}},
    "5 million on a trunk of 50 VLANs": {"packet_count": 5 * MILLION, "vlan_count": 50},
    "5 million of 20,000 hosts": {"packet_count": 5 * MILLION, "host_count": 20_000},
    "2 million ARP frames": {"packet_count": 2 * MILLION, "arp_share": 1},
}
# Suricata's fastest mode on two cores, with no rules, checksums or event log.
SURICATA_OPTIONS = "--runmode", "single", "-S", os.devnull, "-k", "none", "--set", "outputs.1.eve-log.enabled=no"
ARPWATCH_WITH_EMPTY_DATABASE = ': > "$0"; exec arpwatch -d -N -a -f "$0" -r "$1" 2>&1'


def build_replay_command(capture: Path) -> Command:
    return [ARPWARDEN, "replay", capture]


def build_baseline_commands(capture: Path, directory: Path) -> dict[str, Command]:
    """Return the commands of the other tools that are installed. They write to `directory`."""
    commands = {
        "suricata": [*OFFLINE, "suricata", "-r", capture, "-l", directory, *SURICATA_OPTIONS],
        "arpwatch": [*OFFLINE, "sh", "-c", ARPWATCH_WITH_EMPTY_DATABASE, directory / "arp.dat", capture],
    }
    return {name: command for name, command in commands.items() if shutil.which(name)}


def compare_commands(title: str, command: Command, baselines: dict[str, Command]) -> dict[str, Cost]:
    costs = measure_medians({"arpwarden": command, **baselines})
    print(title)
    for name, cost in costs.items():
        print(f"  {name:12}{cost}  ratio {cost.seconds / costs['arpwarden'].seconds:5.2f}", flush=True)
    return costs


def compare_sizes_and_formats(capture: Path) -> None:
    directory = capture.parent
    converted_capture = directory / "converted"
    replay_original = build_replay_command(capture)
    replay_converted = build_replay_command(converted_capture)
    baselines = build_baseline_commands(capture, directory)

    call_in_subprocess(write_lan, capture, MILLION)
    small_costs = compare_commands("1 million mixed packets", replay_original, baselines)
    for compressor in filter(shutil.which, ("gzip", "zstd")):
        with converted_capture.open("wb") as file:
            subprocess.run([compressor, "-1c", capture], stdout=file, check=True)
        integrity_test = {f"{compressor} -t": [compressor, "-qt", converted_capture]}
        compare_commands(f"The same, compressed with {compressor}", replay_converted, integrity_test)

    call_in_subprocess(write_lan, capture, 5 * MILLION)
    large_costs = compare_commands("5 million mixed packets", replay_original, baselines)
    for name, cost in large_costs.items():
        seconds_per_packet = (cost.seconds - small_costs[name].seconds) / (4 * MILLION)
        print(f"  {name:12}{seconds_per_packet * 1e9:6.0f} ns per additional packet")
    replay_from_pipe = ["sh", "-c", 'cat "$1" | "$0" replay -', ARPWARDEN, capture]
    compare_commands("The same, from a pipe", replay_from_pipe, {"file": replay_original})
    if shutil.which("editcap"):
        subprocess.run(["editcap", "-F", "pcapng", capture, converted_capture], check=True)
        os.sync()
        baselines = {"pcap": replay_original} | build_baseline_commands(converted_capture, directory)
        compare_commands("The same, as pcapng", replay_converted, baselines)


def main() -> None:
    name_filters = sys.argv[1:]
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        capture = directory / "lan.pcap"
        if not name_filters:
            compare_commands("--help", [ARPWARDEN, "--help"], {})
            demo_baselines = build_baseline_commands(DEMO_CAPTURE, directory)
            compare_commands("The demo", build_replay_command(DEMO_CAPTURE), demo_baselines)
            compare_sizes_and_formats(capture)
        for title, profile in TRAFFIC_PROFILES.items():
            if not name_filters or any(name_filter in title for name_filter in name_filters):
                call_in_subprocess(write_lan, capture, **profile)
                compare_commands(title, build_replay_command(capture), build_baseline_commands(capture, directory))


if __name__ == "__main__":
    main()
