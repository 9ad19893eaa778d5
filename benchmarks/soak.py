"""Tracks memory, descriptors and state size over simulated days in the pipeline, and over minutes live (as root)."""

import argparse
import os
import random
import shutil
import signal
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.service.state_store import StateStore
from benchmarks.live import ACTORS, build_device_swap, build_spoofed_reply, start_monitored_lab
from benchmarks.traffic import write_lan
from lab.process_stats import ProcessStats
from tests.support import wire
from tests.support.wire import GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP

SECONDS_PER_HOUR = 3600
RESIDENT_HOSTS = [(f"02:00:5e:00:00:{number:02x}", f"192.168.7.{number}") for number in range(100, 200)]
GUEST_IPS = [f"192.168.7.{number}" for number in range(200, 240)]
REMOTE_IP = "203.0.113.5"

LIVE_PACKETS_PER_SECOND = 2000
LIVE_ROUND_SECONDS = 30
LIVE_ADDRESS_COUNT = 40
SYSLOG_COLLECTOR = """
import socket
server = socket.create_server(("", 514))
while True:
    for _ in server.accept()[0].makefile("rb"):
        pass
"""
HTTP_COLLECTOR = """
import http.server, socketserver
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
socketserver.ThreadingTCPServer(("127.0.0.1", 80), Handler).serve_forever()
"""

TimedFrames = Iterator[tuple[float, bytes]]


def report_usage(title: str, pid: int, database: Path) -> None:
    """Print resource use. Events are counted separately, since their history is meant to grow up to its limit."""
    # The database is locked, and closing it in this process would release the lock, so a copy is read.
    with tempfile.TemporaryDirectory() as directory:
        copies = [Path(shutil.copy(path, directory)) for path in database.parent.glob(f"{database.name}*")]
        state_megabytes = sum(path.stat().st_size for path in copies) / 1e6
        with closing(sqlite3.connect(Path(directory, database.name))) as connection:
            (device_count,) = connection.execute("SELECT count(*) FROM devices").fetchone()
            (event_count,) = connection.execute("SELECT count(*) FROM events").fetchone()
    stats = ProcessStats(pid)
    print(
        f"{title}: {stats.get_memory_megabytes():.1f} MB, {stats.count_descriptors()} descriptors,",
        f"{stats.count_threads()} threads; state {state_megabytes:.2f} MB",
        f"with {device_count:,} devices, {event_count:,} events",
        flush=True,
    )


def build_exchange(start: float, mac: str, ip: str) -> TimedFrames:
    """A host resolves the gateway, and exchanges one packet with a remote host."""
    yield start, wire.build_request(mac, ip, GATEWAY_IP)
    yield start + 0.001, wire.build_reply(GATEWAY, GATEWAY_IP, mac, ip)
    yield start + 0.002, wire.build_packet(mac, GATEWAY, ip, REMOTE_IP)
    yield start + 0.02, wire.build_packet(GATEWAY, mac, REMOTE_IP, ip, ttl=52)


def build_hour(hour: int, guest_count: int, random_source: random.Random) -> TimedFrames:
    """Resident hosts' traffic, a lease for the next guest, and every sixth hour a scan and a two-way attack."""
    for mac, ip in [*RESIDENT_HOSTS, (LAPTOP, LAPTOP_IP)]:
        for start in range(0, SECONDS_PER_HOUR, 600):
            yield from build_exchange(start + random_source.uniform(0, 590), mac, ip)
    guest_mac = f"06:{(hour % guest_count).to_bytes(5).hex(':')}"
    guest_ip = GUEST_IPS[hour % len(GUEST_IPS)]
    yield 100, wire.build_dhcp_ack(guest_mac, guest_ip)
    yield from build_exchange(101, guest_mac, guest_ip)
    if hour % 6 == 5:
        for number in range(1, 255):
            yield 900 + number / 100, wire.build_request(LAPTOP, LAPTOP_IP, f"192.168.7.{number}")
        victim_mac, victim_ip = random_source.choice(RESIDENT_HOSTS)
        for seconds in range(1000, 1120, 2):
            yield seconds, wire.build_reply(LAPTOP, GATEWAY_IP, victim_mac, victim_ip)
            yield seconds, wire.build_reply(LAPTOP, victim_ip, GATEWAY, GATEWAY_IP)


def run_simulated_days(days: int, guests: int) -> Counter[str]:
    """Pass `days` of traffic through the pipeline and the state store, and return the incident counts by kind."""
    config = load_config(None)
    random_source = random.Random(0)
    pipeline = Pipeline(config, [detector.start() for detector in config.detectors])
    source = config.source_named("pcap").start()
    with tempfile.TemporaryDirectory() as directory:
        capture = Path(directory, "hour.pcap")
        database = Path(directory, "state.db")
        store = StateStore(database, pipeline.network, sys.exit)
        for hour in range(24 * days):
            timeline = wire.merge_timelines(build_hour(hour, guests, random_source))
            offset = hour * SECONDS_PER_HOUR
            capture.write_bytes(wire.build_pcap((offset + seconds, frame) for seconds, frame in timeline))
            for frames in source.read([str(capture)], sys.exit, lambda _: None):
                events = list(pipeline.process_packets(pipeline.decoder.decode(frames)))
                store.save(pipeline.decoder.clock.now, events)
            if hour % 24 == 23:
                report_usage(f"day {hour // 24 + 1}", os.getpid(), database)
        store.close()
    print(f"{pipeline.decoder.packets:,} packets; incidents: {dict(+pipeline.incidents.counts)}")
    return pipeline.incidents.counts


def run_live(minutes: int) -> None:
    """Send benign traffic throughout. Each round has a reload, an attack, a device swap and a `status`."""
    with start_monitored_lab(LIVE_ADDRESS_COUNT, quiet_seconds=5) as (lab, agent, inventory_ips):
        agent.stop()
        lab.gateway.add_bridge()
        lab.disable_ip_checks()
        lab.gateway.run_ip("link set lo up")
        lab.station.start(sys.executable, "-c", SYSLOG_COLLECTOR, bounded=False)
        lab.gateway.start(sys.executable, "-c", HTTP_COLLECTOR, bounded=False)
        http = {"url": "http://127.0.0.1/"}
        syslog = {"host": lab.station.address, "port": 514, "transport": "tcp"}
        inventory = [{"ip": ip, "mac": lab.monitor.mac} for ip in inventory_ips]
        responders = ACTORS | {"evidence": {}, "syslog": syslog, "webhook": http, "alertmanager": http}
        agent.write_config(responders, inventory=inventory, quiet_seconds=5)
        agent.start()
        capture = agent.directory / "lan.pcap"
        write_lan(capture, LIVE_PACKETS_PER_SECOND * LIVE_ROUND_SECONDS)
        tcpreplay = "tcpreplay", "-q", "-Tnano", "-i", lab.gateway.port, f"--pps={LIVE_PACKETS_PER_SECOND}", capture
        start_time = time.monotonic()
        for round_number in range(1, minutes * 60 // LIVE_ROUND_SECONDS + 1):
            agent.process.send_signal(signal.SIGHUP)
            traffic = lab.switch.start(*tcpreplay)
            spoofed_reply = build_spoofed_reply(lab, inventory_ips[round_number % len(inventory_ips)])
            lab.laptop.send(*build_device_swap(lab, round_number), *[spoofed_reply] * 5, interval_seconds=1)
            (status,) = agent.query_json("status")
            elapsed_seconds = round_number * LIVE_ROUND_SECONDS
            time.sleep(max(start_time + elapsed_seconds - time.monotonic(), 0))
            traffic.terminate()
            if elapsed_seconds % 60 == 0:
                report_usage(f"minute {elapsed_seconds // 60}", agent.process.pid, agent.directory / "state/state.db")
        print(f"{status['packets']:,} packets, {status['dropped']:,} dropped; {len(agent.get_actions('Pinned'))} pins")
        print("action events:", dict(Counter(event["actor"] for event in agent.get_events(event="action"))))
        faults = [event["reasons"] for event in agent.get_events(kind="sensor", event="open")]
        print(f"exit status {agent.stop()}; {len(agent.get_pins())} pins left; sensor incidents: {faults}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--guests", type=int, default=80, help="the number of MACs that get a lease, one per hour")
    args = parser.parse_args()
    if args.days:
        run_simulated_days(args.days, args.guests)
    if args.minutes:
        run_live(args.minutes)
