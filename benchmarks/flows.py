"""Compares `arpwarden features` with NFStream. Requires two idle cores, and 1 GB of temporary space."""

import sys
import tempfile
from pathlib import Path

from benchmarks.timing import ARPWARDEN, OFFLINE, call_in_subprocess, measure_medians
from benchmarks.traffic import write_lan

PACKET_COUNT = 1_000_000
ROUNDS = 3
HOST_COUNTS = {"long flows": 250, "short flows": 2500}
# The closest equivalent of arpwarden's timeouts. Payload dissection is off, since it would slow NFStream down.
NFSTREAM_SCRIPT = """
import sys, nfstream
settings = dict(statistical_analysis=True, n_dissections=0, idle_timeout=120, active_timeout=120)
nfstream.NFStreamer(sys.argv[1], **settings).to_csv(sys.argv[2])
"""


def compare_exporters(capture: Path) -> None:
    tables = {name: capture.with_name(f"{name}.csv") for name in ("arpwarden", "NFStream")}
    commands = {
        "arpwarden": [ARPWARDEN, "features", capture, "-o", tables["arpwarden"]],
        "NFStream": [*OFFLINE, sys.executable, "-c", NFSTREAM_SCRIPT, capture, tables["NFStream"]],
    }
    costs = measure_medians(commands, ROUNDS)
    for name, cost in costs.items():
        with tables[name].open("rb") as lines:
            flow_count = sum(1 for _ in lines) - 1
        print(f"  {name:12}{cost} {flow_count:8,} flows  ratio {cost.seconds / costs['arpwarden'].seconds:5.2f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        capture = Path(directory, "lan.pcap")
        for name, host_count in HOST_COUNTS.items():
            call_in_subprocess(write_lan, capture, PACKET_COUNT, host_count)
            print(f"{PACKET_COUNT:,} packets in {name}, {host_count:,} hosts")
            compare_exporters(capture)


if __name__ == "__main__":
    main()
