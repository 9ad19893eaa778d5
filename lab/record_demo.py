"""Records the captures in demo/. Run as root: `python -m lab.record_demo ward` or `... attacks`."""

import lzma
import sys
import time
from pathlib import Path

from lab import Lab
from lab.attack_lab import AttackLab
from lab.attack_scenarios import SCENARIOS, SETTLE_SECONDS


def record_ward() -> None:
    """arpspoof between a monitor and its station."""
    with Lab() as lab:
        lab.switch.start("tcpdump", "-n", "-Z", "root", "-U", "-i", lab.station.port, "-w", "demo/ward.pcap")
        time.sleep(1)
        lab.station.ping(lab.gateway.address)
        lab.monitor.start("ping", "-n", lab.station.address)
        time.sleep(8)
        attack = lab.laptop.start("arpspoof", "-i", "eth0", "-t", lab.monitor.address, "-r", lab.station.address)
        time.sleep(12)
        attack.terminate()
        time.sleep(12)


def record_attacks() -> None:
    """One laptop runs a DHCP server and answers LLMNR queries for wpad."""
    scenarios = SCENARIOS["dnsmasq-rogue"], SCENARIOS["llmnrd-wpad"]
    with AttackLab() as lab:
        lab.start_recording()
        for scenario in scenarios:
            scenario.set_up(lab)
        time.sleep(SETTLE_SECONDS)
        for scenario in scenarios:
            scenario.act(lab)
            time.sleep(SETTLE_SECONDS)
        lab.save_captures(lab.directory / "attacks")
        capture = lzma.decompress((lab.directory / "attacks.mirror.pcap.xz").read_bytes())
        Path("demo/attacks.pcap").write_bytes(capture)


if __name__ == "__main__":
    {"ward": record_ward, "attacks": record_attacks}[sys.argv[1]]()
