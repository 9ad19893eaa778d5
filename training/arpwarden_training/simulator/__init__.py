"""Simulates a random LAN, and returns one sensor's capture with its label."""

from typing import NamedTuple

from arpwarden import ip_text, mac_text
from arpwarden.testing import pcap
from arpwarden_training.data.labels import Label
from arpwarden_training.simulator.attacker import Attacker
from arpwarden_training.simulator.background_traffic import start_traffic
from arpwarden_training.simulator.benign_scenarios import start_scenarios
from arpwarden_training.simulator.host import SimulatedHost
from arpwarden_training.simulator.lan import SimulatedLan
from arpwarden_training.simulator.prober import SimulatedProber
from arpwarden_training.simulator.random_source import RandomSource
from arpwarden_training.simulator.router import SimulatedRouter
from arpwarden_training.simulator.sensor import Sensor

MAX_LABELLED_FRAMES = 20
PROBER_TAG = "arp_probe"


class SimulatedCapture(NamedTuple):
    label: Label
    content: bytes  # a pcap file


def simulate(seed: int, network_index: int) -> SimulatedCapture:
    """Simulate one network. The result depends only on `seed` and `network_index`."""
    rng = RandomSource(f"{seed}/{network_index}")
    lan = _create_lan(rng)
    is_attacked = rng.draw_bool(0.55)
    scenario_names = start_scenarios(lan, rng.choice([0, 0, 0, 1, 2] if is_attacked else [1, 2, 2, 3, 4]))
    attacker = Attacker(lan) if is_attacked else None
    sensor_position, sensor_host = _choose_sensor_position(lan, attacker)
    sensor = Sensor(lan, sensor_host)
    label = Label(file=f"{network_index:05}.pcap", kind="benign", tags=[sensor_position, *sensor.tags])
    if sensor_position == "gateway" and rng.draw_bool(0.15):
        SimulatedProber(lan)
        label.tags.append(PROBER_TAG)
    lan.run()

    records = sensor.list_records()
    if lan.is_ipv6:
        label.tags.append("ipv6")
    if attacker and sensor.spoofed_ips:  # an attack that left no evidence in the capture is labelled benign
        label.kind = "spoof"
        label.attacker_macs = [mac_text(mac) for mac in dict.fromkeys(attacker.macs)]
        label.spoofed_ips = [ip_text(ip) for ip in sensor.spoofed_ips]
        spoofed_numbers = [number for number, record in enumerate(records, 1) if record.is_spoofed_arp]
        label.forged_frames = spoofed_numbers[:MAX_LABELLED_FRAMES]
        label.tags += attacker.variant.tags
    label.tags += scenario_names
    return SimulatedCapture(label, pcap([(record.time, record.content) for record in records]))


def _create_lan(rng: RandomSource) -> SimulatedLan:
    duration = rng.draw_log_uniform(5, 2000) if rng.draw_bool(0.85) else rng.draw_log_uniform(2000, 200_000)
    lan = SimulatedLan(rng, start=rng.uniform(0, min(duration, 100)), duration=duration)
    lan.gateway = SimulatedRouter(lan, lan.subnet_base + 1)
    max_host_count = min(lan.subnet_size // 4, 120) if rng.draw_bool(0.3) else 12
    lan.hosts = [SimulatedHost(lan) for _ in range(rng.draw_count(max_host_count))]
    for host in lan.hosts:
        start_traffic(host)
    return lan


def _choose_sensor_position(lan: SimulatedLan, attacker: Attacker | None) -> tuple[str, SimulatedHost | None]:
    """Return the position's tag and the host whose port is captured, which is None for a mirror."""
    position = lan.rng.draw_weighted(gateway=5, mirror=3, victim=2.5, attacker=1.5 if attacker else 0, bystander=1)
    victims = attacker.victims if attacker else lan.scenario_hosts or lan.hosts
    hosts = {"gateway": lan.gateway, "victim": lan.rng.choice(victims), "attacker": attacker, "bystander": lan.hosts[0]}
    return position, hosts.get(position)
