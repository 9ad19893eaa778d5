"""Measures the live agent in the lab. Requires root, tcpreplay, arpspoof, Suricata, and two idle cores."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path

from benchmarks.replay import SURICATA_OPTIONS
from benchmarks.traffic import write_lan
from lab import Lab
from lab.agent import Agent, wait_until
from lab.process_stats import ProcessStats
from tests.support import wire, wire6

ATTACK_COUNT = 50
LOAD_SECONDS = 30
PACKET_RATES = (100, 1000, 10_000, 50_000)
LATENCY_PACKET_RATES = (0, 10_000)
LARGE_HOST_COUNT = 20_000
LARGE_GATEWAY_IP = "10.8.0.1"
DISPUTE_COUNT = 8000
SWAP_ADDRESS_COUNT = 60
ACTORS: dict[str, object] = {name: {} for name in ("arp_pin", "arp_probe", "arp_restore", "bridge_filter")}
HOSTS_PER_SECOND = 500
# Runs in the laptop's namespace: opens a packet socket there, and passes it to a script in the gateway's namespace.
SOCKET_HANDOVER_SCRIPT = """
import os, socket, sys
packet_socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
packet_socket.bind(("eth0", 0))
packet_socket.set_inheritable(True)
_, gateway, script, *frames = sys.argv
os.execvp("ip", ["ip", "netns", "exec", gateway, sys.executable, "-c", script, str(packet_socket.fileno()), *frames])
"""
# Sends each spoofed reply, and prints the seconds until netlink reports a permanent entry for its sender IP.
PIN_LATENCY_SCRIPT = """
import os, socket, sys, time
RTMGRP_NEIGH, NUD_PERMANENT = 4, 0x80
netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
netlink.bind((0, RTMGRP_NEIGH))
netlink.settimeout(5)
packet_socket = socket.socket(fileno=int(sys.argv[1]))
for frame in map(bytes.fromhex, sys.argv[2:]):
    start_time = time.perf_counter()
    packet_socket.send(frame)
    while not ((message := netlink.recv(4096))[24] & NUD_PERMANENT and frame[28:32] in message):
        pass
    print(time.perf_counter() - start_time)
    time.sleep(0.3 + os.urandom(1)[0] / 2000)
"""


@contextmanager
def start_monitored_lab(address_count: int = 1, **settings: object) -> Iterator[tuple[Lab, Agent, list[str]]]:
    """Yield a lab, the agent on its gateway, and the `address_count` inventory addresses that the monitor holds."""
    with tempfile.TemporaryDirectory() as directory, Lab() as lab:
        extra_ips = [f"192.0.2.{150 + number}" for number in range(1, address_count)]
        batch_file = Path(directory, "addresses")
        batch_file.write_text("".join(f"address add {ip}/24 dev eth0\n" for ip in extra_ips))
        lab.monitor.run("ip", "-batch", batch_file)
        inventory_ips = [lab.monitor.address, *extra_ips]
        inventory = [{"ip": ip, "mac": lab.monitor.mac} for ip in inventory_ips]
        agent = Agent(lab.gateway, Path(directory), inventory=inventory, **settings).start()
        lab.gateway.ping(lab.monitor.address)
        yield lab, agent, inventory_ips


def build_spoofed_reply(lab: Lab, ip: str) -> bytes:
    """Return the ARP reply with which the laptop claims `ip` to the gateway."""
    return wire.build_reply(lab.laptop.mac, ip, lab.gateway.mac, lab.gateway.address)


def build_device_swap(lab: Lab, number: int) -> list[bytes]:
    """Return ARP requests with which one absent device, then another, claims an address outside the inventory."""
    ip = f"192.0.2.{30 + number % SWAP_ADDRESS_COUNT}"
    macs = (f"{prefix}:{number.to_bytes(5).hex(':')}" for prefix in ("02", "06"))
    return [wire.build_request(mac, ip, lab.gateway.address) for mac in macs]


def format_memory(stats: ProcessStats) -> str:
    return f"{stats.get_memory_megabytes():.0f} MB (peak {stats.get_memory_megabytes('VmHWM'):.0f})"


@contextmanager
def report_usage(title: str, agent: Agent) -> Iterator[None]:
    """Print the agent's CPU share, memory and packet rate during the block."""
    stats = ProcessStats(agent.process.pid)
    start_cpu_seconds = stats.get_cpu_seconds()
    start_time = time.monotonic()
    yield
    seconds = time.monotonic() - start_time
    cpu_share = (stats.get_cpu_seconds() - start_cpu_seconds) / seconds
    memory = format_memory(stats)
    (status,) = agent.query_json("status")
    rate = (status["packets"] + status["dropped"]) / seconds
    print(f"{title}: {cpu_share:.2%} of a core, {memory}, {rate:,.0f} frames/s, {status['dropped']:,} dropped")


def start_tcpreplay(lab: Lab, capture: Path, packets_per_second: int) -> "subprocess.Popen[str]":
    limits = (
        f"--pps={packets_per_second}",
        f"--pps-multi={max(packets_per_second // 1000, 1)}",
        f"--limit={packets_per_second * LOAD_SECONDS}",
    )
    return lab.switch.start("tcpreplay", "-qK", "-i", lab.gateway.port, *limits, "--loop=100", capture)


def measure_pin_latency(packets_per_second: int) -> None:
    with start_monitored_lab(ATTACK_COUNT) as (lab, agent, inventory_ips):
        if packets_per_second:
            capture = agent.directory / "lan.pcap"
            write_lan(capture, 300_000)
            start_tcpreplay(lab, capture, packets_per_second)
        frames = [build_spoofed_reply(lab, ip).hex() for ip in inventory_ips]
        command = sys.executable, "-c", SOCKET_HANDOVER_SCRIPT, lab.gateway.name, PIN_LATENCY_SCRIPT, *frames
        milliseconds = [float(line) * 1e3 for line in lab.laptop.run(*command).split()]
    summary = f"median {statistics.median(milliseconds):.0f} ms, maximum {max(milliseconds):.0f} ms"
    print(f"spoofed frame to pin, {len(milliseconds)} attacks, {packets_per_second:,} packets per second: {summary}")


def measure_idle_lan() -> None:
    with start_monitored_lab() as (lab, agent, _):
        lab.monitor.start("ping", "-n", lab.gateway.address)
        with report_usage("idle LAN", agent):
            time.sleep(2 * LOAD_SECONDS)


def start_suricata(lab: Lab, directory: Path) -> ProcessStats:
    """Start Suricata on the gateway's interface, and wait until it captures."""
    pid_file = directory / "suricata.pid"
    log = directory / "suricata.log"
    lab.gateway.start("suricata", "--af-packet=eth0", "-l", directory, "--pidfile", pid_file, *SURICATA_OPTIONS)
    wait_until(lambda: log.exists() and "Engine started" in log.read_text(), 60, "Suricata to start")
    return ProcessStats(int(pid_file.read_text()))


def compare_with_suricata(packets_per_second: int) -> None:
    """Both capture the same benign traffic at once, from their start, so the figures include learning the hosts."""
    with start_monitored_lab() as (lab, agent, _):
        capture = agent.directory / "lan.pcap"
        write_lan(capture, 300_000)
        suricata = start_suricata(lab, agent.directory)
        start_cpu_seconds = suricata.get_cpu_seconds()
        start_time = time.monotonic()
        with report_usage(f"{packets_per_second:,} benign packets per second", agent):
            start_tcpreplay(lab, capture, packets_per_second).wait()
            cpu_share = (suricata.get_cpu_seconds() - start_cpu_seconds) / (time.monotonic() - start_time)
        print(f"  Suricata: {cpu_share:.2%} of a core, {suricata.get_memory_megabytes():.0f} MB")


def measure_flood(mac_count: int) -> None:
    with start_monitored_lab() as (lab, agent, _):
        macs = (f"02{index % mac_count:010x}" for index in range(1_000_000))
        frames = ((0, wire.build_reply(mac, "192.0.2.222", lab.gateway.mac, lab.gateway.address)) for mac in macs)
        capture = agent.directory / "flood.pcap"
        capture.write_bytes(wire.build_pcap(frames))
        with report_usage(f"flood from {mac_count:,} MACs", agent):
            flood = start_tcpreplay(lab, capture, 100_000)
            time.sleep(10)
            lab.laptop.start("arpspoof", "-i", "eth0", "-t", lab.gateway.address, lab.monitor.address)
            flood.wait()
            spoofs = agent.get_events(kind="spoof", suspect_mac=lab.laptop.mac, ip=lab.monitor.address)
        event_count = len(agent.get_events())
        print(f"  {event_count} events; attacker identified: {bool(spoofs)}; pinned: {bool(agent.get_pins())}")


def build_host_frames(lab: Lab, mac: str, ip: str, number: int) -> Iterator[bytes]:
    """A host resolves the gateway, sends it a packet, uses two IPv6 addresses, and polls its own IPv4 address."""
    gateway_mac = lab.gateway.mac
    yield wire.build_request(mac, ip, LARGE_GATEWAY_IP, gateway_mac)
    yield wire.build_packet(mac, gateway_mac, ip, LARGE_GATEWAY_IP)
    for prefix in ("fe80::", "2001:db8::"):
        solicitation = wire6.build_solicitation(f"{prefix}1", wire6.build_source_option(mac))
        yield wire6.build_frame(mac, "33:33:ff:00:00:01", f"{prefix}{number:x}", "ff02::1:ff00:1", solicitation)
    yield wire.build_request(mac, ip, ip, gateway_mac)


def send_paced_frames(lab: Lab, agent: Agent, frames_by_host: Iterable[Iterable[bytes]]) -> None:
    """Send the frames of `HOSTS_PER_SECOND` hosts each second, and wait until the agent has processed them."""
    capture = agent.directory / "paced.pcap"
    timeline = ((index / HOSTS_PER_SECOND, frame) for index, frames in enumerate(frames_by_host) for frame in frames)
    capture.write_bytes(wire.build_pcap(timeline))
    lab.switch.start("tcpreplay", "-q", "-Tnano", "-i", lab.gateway.port, capture).wait()
    agent.query_json("status")


def measure_large_network() -> None:
    """Print the memory after each step, on a network whose dual-stack hosts are all in the inventory."""
    hosts = [
        (f"02:{number.to_bytes(5).hex(':')}", str(IPv4Address(LARGE_GATEWAY_IP) + number - 1), number)
        for number in range(2, LARGE_HOST_COUNT + 2)
    ]
    with tempfile.TemporaryDirectory() as directory, Lab() as lab:
        rows = (f"{ip},{mac},pump {number}\n" for mac, ip, number in hosts)
        Path(directory, "inventory.csv").write_text("ip,mac,name\n" + "".join(rows))
        agent = Agent(lab.gateway, Path(directory), inventory="inventory.csv").start()
        stats = ProcessStats(agent.process.pid)
        send_paced_frames(lab, agent, (build_host_frames(lab, *host) for host in hosts))
        print(f"{LARGE_HOST_COUNT:,} dual-stack hosts: {format_memory(stats)}")
        send_paced_frames(lab, agent, ([build_spoofed_reply(lab, ip)] for _, ip, _ in hosts[:DISPUTE_COUNT]))
        print(f"  after {DISPUTE_COUNT:,} spoofed replies: {format_memory(stats)}")
        for command in ("incidents", "devices", "devices --csv", "reload"):
            agent.run_command(*command.split()).check_returncode()
            print(f"  after `{command}`: {format_memory(stats)}")
        start_time = time.monotonic()
        print(f"  exit status {agent.stop()} after {time.monotonic() - start_time:.1f} s")


def main() -> None:
    parts: dict[str, list[Callable[[], None]]] = {
        "pin": [partial(measure_pin_latency, rate) for rate in LATENCY_PACKET_RATES],
        "idle": [measure_idle_lan],
        "rates": [partial(compare_with_suricata, rate) for rate in PACKET_RATES],
        "hosts": [measure_large_network],
        "floods": [partial(measure_flood, mac_count) for mac_count in (1, 1_000_000)],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}; default: all")
    for name in parser.parse_args().parts:
        for measure in parts[name]:
            measure()


if __name__ == "__main__":
    main()
