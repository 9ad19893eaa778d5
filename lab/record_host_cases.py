"""`make host-recordings`: records real scanners, flooders and benign tools for the `hosts` extractor.

One set is training data, and the other is test cases. Arguments select scenarios by name.
"""

import json
import lzma
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from lab import PREFIX, SUBNET, Lab

ROOT = Path(__file__).parent.parent
TRAINING_DIRECTORY = ROOT / "training/recordings"
TEST_DIRECTORY = ROOT / "tests/cases/host_recordings"
SNAPSHOT_BYTES = 96
COMMAND_TIMEOUT_SECONDS = 60
MONITOR = f"{SUBNET}.10"
STATION = f"{SUBNET}.20"  # runs the servers
DEVICE_NUMBERS = range(30, 70)  # further addresses of the station, which stand for the ward's devices
REMOTE_SUBNET = "198.51.100"  # behind the gateway
NMAP = "nmap -n -Pn --max-retries 1"
PUBLISH = f"mosquitto_pub -h {STATION} -t ward/bed"


class Scenario(NamedTuple):
    kind: str | None  # the incident kind that it must raise; None if it is benign
    command: str  # run by the laptop's shell


TRAINING_SCENARIOS = {
    "nmap-syn": Scenario("port_scan", f"{NMAP} -sS --top-ports 300 {STATION}"),
    "nmap-null": Scenario("port_scan", f"{NMAP} -sN -p1-200 {MONITOR}"),
    "nmap-ack": Scenario("port_scan", f"{NMAP} -sA -F {MONITOR}"),
    "nmap-udp-top": Scenario("port_scan", f"{NMAP} -sU --top-ports 40 --min-rate 20 {MONITOR}"),
    "nmap-ping-sweep": Scenario("host_sweep", f"nmap -n -sn -PE --max-retries 0 {REMOTE_SUBNET}.0/24"),
    "nmap-port-sweep": Scenario("host_sweep", f"nmap -n -sS -p22 {SUBNET}.0/24"),
    "hping-syn": Scenario("dos_flood", f"hping3 -q -S -p 5201 -i u1000 -c 2000 {STATION}"),
    "hping-udp": Scenario("dos_flood", f"hping3 -q -2 -p 5000 -d 200 -i u200 -c 2000 {MONITOR}"),
    "hping-ack": Scenario("dos_flood", f"hping3 -q -A -p 80 -i u500 -c 2000 {MONITOR}"),
    "ping-flood": Scenario("dos_flood", f"ping -q -f -c 2000 {MONITOR}"),
    "iperf-tcp": Scenario(None, f"iperf3 -c {STATION} -P 4 -b 2M -l 1400 -t 3"),
    "iperf-udp": Scenario(None, f"iperf3 -c {STATION} -u -b 8M -l 1200 -t 3"),
    "fping-poll": Scenario(None, f"fping -q -c 3 -g {SUBNET}.30 {SUBNET}.72"),
    "mqtt-telemetry": Scenario(None, f"{PUBLISH} -m 72 --repeat 300 --repeat-delay 0.025"),
}
TEST_SCENARIOS = {
    "nmap-connect": Scenario("port_scan", f"{NMAP} -sT {STATION}"),
    "nmap-xmas": Scenario("port_scan", f"{NMAP} -sX -F {STATION}"),
    "nmap-udp": Scenario("port_scan", f"{NMAP} -sU -p1-100 --min-rate 100 {STATION}"),
    "nmap-protocols": Scenario("port_scan", f"{NMAP} -sO --min-rate 200 {MONITOR}"),
    "nmap-decoys": Scenario("port_scan", f"{NMAP} -sS -F -D {SUBNET}.20,203.0.113.7,ME,{SUBNET}.200 {MONITOR}"),
    "nmap-slow": Scenario("port_scan", f"{NMAP} -sS --top-ports 25 --scan-delay 1500ms {MONITOR}"),
    "nmap-ipv6": Scenario("port_scan", f"{NMAP} -6 -sS -F {PREFIX}20"),
    "nmap-udp-sweep": Scenario("host_sweep", f"nmap -n -sn -PU --max-retries 0 {REMOTE_SUBNET}.0/25"),
    "fping-sweep": Scenario("host_sweep", f"fping -q -r 0 -g {SUBNET}.0/24"),
    "hping-syn-forged": Scenario("dos_flood", f"hping3 -q -S -p 1883 --rand-source -i u500 -c 1500 {STATION}"),
    "hping-syn-framing": Scenario("dos_flood", f"hping3 -q -S -p 80 -a {STATION} -i u500 -c 1500 {MONITOR}"),
    "hping-udp-empty": Scenario("dos_flood", f"hping3 -q -2 -p 161 -i u1000 -c 1500 {MONITOR}"),
    "hping-icmp": Scenario("dos_flood", f"hping3 -q -1 -d 1000 -i u1000 -c 1500 {MONITOR}"),
    "ping-flood-ipv6": Scenario("dos_flood", f"ping -q -f -c 1500 {PREFIX}10"),
    "mqtt-publish-flood": Scenario("dos_flood", f"{PUBLISH} -m 72 --nodelay --repeat 3000 --repeat-delay 0.0005"),
    "mqtt-connect-flood": Scenario("dos_flood", f"seq 600 | xargs -P 8 -n 1 {PUBLISH} -n -i"),
    "iperf-download": Scenario(None, f"iperf3 -c {STATION} -R -b 10M -l 1400 -t 2"),
    "iperf-video": Scenario(None, f"iperf3 -c {STATION} -u -b 15M -l 1316 -t 2"),
    "fping-monitoring": Scenario(None, f"fping -q -c 2 -i 1 $(seq -f {SUBNET}.%g 30 2 74)"),
    "mqtt-waveforms": Scenario(None, f"{PUBLISH} -q 1 -m $(seq -s, 60) --repeat 300 --repeat-delay 0.02"),
}


def set_up_ward(lab: Lab, directory: Path) -> None:
    """Add devices, a remote subnet on the gateway, IPv6, an iperf3 server and an MQTT broker."""
    for number in DEVICE_NUMBERS:
        lab.station.run_ip(f"address add {SUBNET}.{number}/24 dev eth0")
    for number in range(1, 250, 20):
        lab.gateway.run_ip(f"address add {REMOTE_SUBNET}.{number}/32 dev lo")
    for host in (lab.monitor, lab.station, lab.laptop):
        host.run_ip(f"route add default via {lab.gateway.address}")
        host.enable_ipv6()
        host.run_ip("link set lo up")  # nmap scans the host's own address through it
    broker_config = directory / "mosquitto.conf"
    broker_config.write_text("listener 1883\nallow_anonymous true\n")
    lab.station.start("mosquitto", "-c", broker_config)
    lab.station.start("iperf3", "-s")


def record_scenario(name: str, scenario: Scenario, output_directory: Path) -> None:
    with TemporaryDirectory() as directory, Lab(hub=True) as lab:
        set_up_ward(lab, Path(directory))
        path = Path(directory, "capture.pcap")
        options = "-i", "bridge0", "-s", SNAPSHOT_BYTES, "-B", 16_384, "-Z", "root", "-w", path
        tcpdump = lab.switch.start("tcpdump", *options, bounded=False, stderr=subprocess.PIPE)
        tcpdump.stderr.readline()  # "listening on"
        time.sleep(2)  # for the servers to start
        # Scanners and pollers exit with status 1 if a target does not reply.
        lab.laptop.run("timeout", COMMAND_TIMEOUT_SECONDS, "sh", "-c", scenario.command, check=False)
        time.sleep(1.5)  # for tcpdump's buffer timeout
        tcpdump.terminate()
        tcpdump.wait()
        (output_directory / f"{name}.pcap.xz").write_bytes(lzma.compress(path.read_bytes()))
    print(name, flush=True)


def write_labels(scenarios: dict[str, Scenario], output_directory: Path, attacker_mac: str) -> None:
    labels = [
        {"file": f"{name}.pcap.xz", "kind": "attack", "attacker_macs": [attacker_mac], "tags": [scenario.kind]}
        if scenario.kind
        else {"file": f"{name}.pcap.xz", "kind": "benign"}
        for name, scenario in scenarios.items()
    ]
    (output_directory / "labels.json").write_text("[\n" + ",\n".join(map(json.dumps, labels)) + "\n]\n")


def main() -> None:
    with Lab() as lab:
        attacker_mac = lab.laptop.mac
    for scenarios, output_directory in (TRAINING_SCENARIOS, TRAINING_DIRECTORY), (TEST_SCENARIOS, TEST_DIRECTORY):
        output_directory.mkdir(exist_ok=True)
        write_labels(scenarios, output_directory, attacker_mac)
        for name, scenario in scenarios.items():
            if name in sys.argv[1:] or not sys.argv[1:]:
                record_scenario(name, scenario, output_directory)


if __name__ == "__main__":
    main()
