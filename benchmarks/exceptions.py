"""Compares a replay with the maximum number of exception rules to one with none."""

import json
import tempfile
from pathlib import Path

from arpwarden import ip_text, mac_text
from arpwarden.config.policy import MAX_RULES
from benchmarks.timing import ARPWARDEN, call_in_subprocess, measure_medians
from benchmarks.traffic import BASE_MAC, LOCAL_SUBNET, write_lan

PACKET_COUNT = 500_000
HOST_COUNT = 2000


def build_full_config() -> str:
    """Return a configuration in which each list has `MAX_RULES` rules, each for another host of the capture."""
    hosts = [(ip_text(LOCAL_SUBNET + number), mac_text(BASE_MAC + number)) for number in range(1, MAX_RULES + 1)]
    rules = {
        "shared": [{"ip": ip, "macs": [mac]} for ip, mac in hosts],
        "authorised": [{"ip": ip, "mac": mac} for ip, mac in hosts],
        "suppress": [{"ip": ip, "until": "2100-01-01", "reason": "maintenance"} for ip, _ in hosts],
    }
    return json.dumps(rules)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        capture = Path(directory, "lan.pcap")
        call_in_subprocess(write_lan, capture, PACKET_COUNT, HOST_COUNT)
        empty_config = Path(directory, "empty.yaml")
        empty_config.write_text("")
        full_config = Path(directory, "full.yaml")
        full_config.write_text(build_full_config())
        replay = [ARPWARDEN, "replay", capture, "--config"]
        commands = {"no rules": [*replay, empty_config], f"{MAX_RULES:,} in each list": [*replay, full_config]}
        for name, cost in measure_medians(commands).items():
            print(f"{name:20}{cost}")


if __name__ == "__main__":
    main()
