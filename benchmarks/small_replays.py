"""Measures replays in which start-up counts: the demo, and an archive with `--jobs`. Requires two idle cores."""

import tempfile
from pathlib import Path

from benchmarks.replay import DEMO_CAPTURE
from benchmarks.timing import ARPWARDEN, call_in_subprocess, measure_medians
from benchmarks.traffic import write_lan

CAPTURE_COUNT = 200
PACKETS_PER_CAPTURE = 5000


def write_archive(directory: Path) -> None:
    for seed in range(CAPTURE_COUNT):
        write_lan(directory / f"{seed}.pcap", PACKETS_PER_CAPTURE, seed=seed)


def main() -> None:
    (cost,) = measure_medians({"demo": [ARPWARDEN, "replay", DEMO_CAPTURE]}, rounds=15).values()
    print(f"The demo  {cost}", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        call_in_subprocess(write_archive, Path(directory))
        commands = {f"--jobs {count}": [ARPWARDEN, "replay", "--jobs", count, directory] for count in (1, 2)}
        costs = measure_medians(commands, rounds=3)
    print(f"{CAPTURE_COUNT} captures of {PACKETS_PER_CAPTURE:,} packets")
    for name, cost in costs.items():
        print(f"{name}  {cost}  ratio {costs['--jobs 1'].seconds / cost.seconds:5.2f}")


if __name__ == "__main__":
    main()
