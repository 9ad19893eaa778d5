"""Counts the inspectors' alarms on benign simulated networks: `python -m benchmarks.inspector_false_alarms [COUNT]`."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from arpwarden import SECOND
from arpwarden_training.simulator import simulate
from benchmarks.forged_senders import FORGERIES, read_frames, replay

SEED = 7001  # not that of any training set
DAY = 86_400 * SECOND
KINDS = {forgery.kind for forgery in FORGERIES.values()} | {"mac_flood"}


def count_alarms(path: Path) -> Counter[str]:
    """Return the number of incidents of each of `KINDS` that reach the severity `medium`."""
    alarms = (event for event in replay(path) if event.kind in KINDS and event.severity not in ("info", "low"))
    return Counter({event.incident: event.kind for event in alarms}.values())


def main() -> None:
    (network_count,) = map(int, sys.argv[1:] or ["10000"])
    alarm_counts: Counter[str] = Counter()
    durations = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "network.pcap")
        for network_index in range(network_count):
            label, capture = simulate(SEED, network_index)
            times = [frame_time for frame_time, _ in read_frames(capture)]
            if label.kind != "benign" or not times:
                continue
            durations.append(max(times) - min(times))
            path.write_bytes(capture)
            if counts := count_alarms(path):
                print(f"network {network_index} ({', '.join(label.tags)}): {dict(counts)}", flush=True)
                alarm_counts += counts
    day_count = sum(durations) / DAY
    rate = 100 * alarm_counts.total() / day_count
    print(f"{len(durations)} networks, {day_count:.1f} days, {alarm_counts.total()} alarms: {rate:.2f} in 100 days")


if __name__ == "__main__":
    main()
