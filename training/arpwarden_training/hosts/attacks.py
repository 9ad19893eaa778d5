"""Scans and floods. Each function adds one attack with random parameters."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from arpwarden import Column
from arpwarden_plugins.extractors.hosts.groups import Scope
from arpwarden_training.hosts.benign_traffic import draw_packet_count
from arpwarden_training.hosts.network import (
    ACK,
    ECHO_REPLY,
    ECHO_REQUEST,
    FIN,
    ICMP,
    MQTT_CONNECT,
    MQTT_PORT,
    MQTT_PUBLISH,
    MULTICAST_IP,
    PSH,
    RST,
    SUBNET,
    SYN,
    TCP,
    UDP,
    UNREACHABLE,
    URG,
    Endpoint,
    SimulatedNetwork,
    Values,
    get_mac,
    is_local,
)

MIN_FLOOD_RATE = 150  # packets per second
MAX_FLOOD_RATE = 200_000
MIN_FLOOD_PACKETS = 500
SCTP = 132


class Probe(NamedTuple):
    protocol: Values
    flags: int = 0
    payload_bytes: int = 0


def _draw_scan_rate(network: SimulatedNetwork, is_slow: bool) -> float:
    return network.rng.draw_log_uniform(1 / 120, 1) if is_slow else network.rng.draw_log_uniform(1, 50_000)


def _draw_tcp_probe(network: SimulatedNetwork, is_stealth: bool) -> Probe:
    return Probe(TCP, network.rng.choice([ACK, ACK, 0, FIN, FIN | PSH | URG, FIN | ACK]) if is_stealth else SYN)


def _draw_udp_probe(network: SimulatedNetwork) -> Probe:
    return Probe(UDP, 0, network.rng.choice([0, 0, 1, 8, 40, 60]))


def _send_probes(
    network: SimulatedNetwork, times: Column, scanner_ip: int, target: Endpoint, probe: Probe, is_up: Values
) -> None:
    """Send `probe` to `target`, with the replies of a host that `is_up`: few ports are open, or all are filtered."""
    rng = network.rng
    count = len(times)
    port = rng.choice([rng.randrange(32_768, 65_000)] * 8 + [53, 20])
    scanner = Endpoint(scanner_ip, port if rng.draw_bool(0.6) else network.draw_ephemeral_ports(count))
    ttl = rng.choice([64, 128, 255, network.array_rng.integers(37, 60, count)])
    network.send(times, scanner, target, *probe, ttl=ttl)
    if np.ndim(probe.protocol):
        return
    is_open = network.draw_mask(count, rng.choice([0, 0.01, 0.1, 0.3]) if np.ndim(target.port) else rng.random())
    if probe.protocol == TCP:
        is_open &= probe.flags == SYN
        network.send_reply(times, scanner, target, TCP, np.where(is_open, SYN | ACK, RST | ACK), where=is_up)
        network.send(times + 0.051, scanner, target, TCP, rng.choice([RST, ACK]), where=is_open & is_up)
    elif probe.protocol == UDP:
        is_reported = network.draw_mask(count, rng.choice([0.02, 1]))  # hosts limit the rate of ICMP errors
        network.send_reply(times, scanner, target, ICMP, UNREACHABLE, 28, where=is_up & ~is_open & is_reported)
        network.send_reply(times, scanner, target, UDP, 0, 80, where=is_up & is_open & (probe.payload_bytes > 1))
    else:
        network.send_reply(times, scanner, target, ICMP, ECHO_REPLY, probe.payload_bytes, where=is_up)


def simulate_port_scan(network: SimulatedNetwork, method: str) -> None:
    """`method` is "syn", "stealth", "udp", "protocol" or "slow"."""
    rng = network.rng
    is_slow = method == "slow"
    count = int(rng.draw_log_uniform(20, 200 if is_slow else 3000))
    selection = rng.draw_weighted(common=5, range=3, all=1.5)
    if selection == "common":  # as in nmap's list, the share of well-known ports falls with the length
        ports = np.unique(np.exp(network.array_rng.uniform(3, rng.uniform(7, 11), count)).astype(int))
    elif selection == "range":
        ports = rng.choice([1, 1, rng.randrange(1, 30_000)]) + np.arange(count)
    else:
        ports = network.array_rng.integers(1, 65_536, max(count, rng.choice([100, 8000])))[: 200 if is_slow else None]
    if rng.draw_bool(0.7):
        network.array_rng.shuffle(ports)
    if method == "protocol":
        probe = Probe(network.array_rng.permutation(256))
        ports = np.zeros(256, int)
    elif method == "udp" or (is_slow and rng.draw_bool(0.2)):
        probe = _draw_udp_probe(network)
    else:
        probe = _draw_tcp_probe(network, is_stealth=method == "stealth" or (is_slow and rng.draw_bool(0.2)))
    times = network.draw_times(len(ports), _draw_scan_rate(network, is_slow))
    scanner_ip = network.draw_ip(0.8)
    target = Endpoint(network.draw_ip(0.85), ports)
    _send_probes(network, times, scanner_ip, target, probe, is_up=rng.draw_bool(0.7))
    if rng.draw_bool(0.1):
        for decoy_ip in network.draw_remote_ips(rng.draw_count(6)):
            network.send(times, Endpoint(decoy_ip, 40_000), target, *probe, src_mac=get_mac(scanner_ip))


def simulate_host_sweep(network: SimulatedNetwork, method: str) -> None:
    """`method` is "icmp", "tcp", "udp" or "worm", which probes random addresses."""
    rng = network.rng
    is_on_link = method != "worm" and rng.draw_bool(0.4)
    count = rng.choice([254, 254, rng.randrange(30, 254)] + ([] if is_on_link else [1022, 4000]))
    target_ips = SUBNET + 1 + np.arange(count) + (0 if is_on_link else 256 * rng.randrange(1, 100))
    port = rng.choice([22, 23, 80, 161, 443, 445, 502, 1883, 3389, 40_125])
    if method == "worm":
        target_ips = network.draw_remote_ips(rng.randrange(400, 4000))
        port = rng.choice([22, 23, 445])
    elif rng.draw_bool(0.25):
        network.array_rng.shuffle(target_ips)
    if method == "icmp":
        probe = Probe(ICMP, rng.choice([ECHO_REQUEST] * 4 + [13]), rng.choice([0, 32, 56]))
        port = 0
    elif method == "udp":
        probe = _draw_udp_probe(network)
    else:
        probe = _draw_tcp_probe(network, is_stealth=method == "tcp" and rng.draw_bool(0.3))
    times = network.draw_times(len(target_ips), _draw_scan_rate(network, is_slow=rng.draw_bool(0.15)))
    is_up = network.draw_mask(len(times), rng.uniform(0, 0.03) if method == "worm" else rng.draw_log_uniform(0.02, 0.4))
    scanner_ip = network.draw_ip(1 if is_on_link else 0.8)
    if is_on_link:
        is_up[:4] = True
        network.resolve_addresses(times, scanner_ip, target_ips, is_up)
        if rng.draw_bool(0.4):  # nmap resolves all addresses first
            times = times[-1] + (times - times[0]) / 10 + 0.5
        times, target_ips, is_up = (column[is_up] for column in (times, target_ips, is_up))
    _send_probes(network, times, scanner_ip, Endpoint(target_ips, port), probe, is_up)


def _draw_flood_times(network: SimulatedNetwork, min_rate: float = MIN_FLOOD_RATE) -> Column:
    rate = network.rng.draw_log_uniform(min_rate, MAX_FLOOD_RATE)
    return network.draw_times(draw_packet_count(network, rate, MIN_FLOOD_PACKETS), rate)


def _send_flood(network: SimulatedNetwork, probe: Probe, is_forged: bool, times: Column | None = None) -> None:
    """Send `probe` from one or a few hosts, or from random addresses. Source ports change with every packet."""
    rng = network.rng
    times = _draw_flood_times(network) if times is None else times
    count = len(times)
    sender_ips = np.array([network.draw_ip() for _ in range(rng.choice([1, 1, 1, 4, 10]))])
    senders = network.array_rng.choice(sender_ips, count)
    has_fixed_port = probe.protocol == TCP and not probe.flags & ACK and rng.draw_bool(0.2)
    source = Endpoint(
        network.draw_remote_ips(count) if is_forged else senders,
        rng.choice([80, 20, 40_000]) if has_fixed_port else network.draw_ephemeral_ports(count),
    )
    target = Endpoint(network.draw_ip(0.9), rng.choice([0, 53, 80, 443, MQTT_PORT, rng.randrange(65_536)]))
    if (is_forged or probe.payload_bytes > 100) and rng.draw_bool(0.25):
        target = target._replace(port=network.array_rng.integers(1, 65_536, count))
    network.send(times, source, target, *probe, src_mac=get_mac(senders), ttl=np.where(is_local(senders), 64, 52))
    is_answered = network.draw_mask(count, rng.choice([0, 1, 1, rng.random()]))
    if probe.protocol == TCP and not probe.flags & RST:
        flags = SYN | ACK if probe.flags == SYN and rng.draw_bool(0.6) else RST | ACK
        network.send_reply(times, source, target, TCP, flags, where=is_answered)
        if flags == SYN | ACK and not is_forged:  # the attacker's kernel resets the connections that it did not open
            network.send(times + 0.051, source, target, TCP, RST, where=is_answered & rng.draw_bool(0.7))
    elif probe.protocol == UDP:
        is_reported = network.draw_mask(count, rng.choice([0, 0.002, 1]))
        network.send_reply(times, source, target, ICMP, UNREACHABLE, 28, where=is_reported)
    elif probe.protocol == ICMP:
        network.send_reply(times, source, target, ICMP, ECHO_REPLY, probe.payload_bytes, where=is_answered)


def _draw_flood_probe(network: SimulatedNetwork, method: str) -> Probe:
    rng = network.rng
    payload_bytes = rng.choice([0, int(rng.draw_log_uniform(1, 1472))])
    if method == "syn":
        return Probe(TCP, SYN, rng.choice([0, 0, payload_bytes]))
    if method == "tcp":
        return Probe(TCP, rng.choice([ACK, RST, 0, FIN, PSH | ACK, FIN | PSH | URG]), payload_bytes)
    return Probe(UDP, 0, payload_bytes) if method == "udp" else Probe(ICMP, ECHO_REQUEST, payload_bytes)


def simulate_flood(network: SimulatedNetwork, method: str) -> None:
    """`method` is "syn", "tcp" (other flags), "udp" or "icmp"."""
    rng = network.rng
    if method == "udp" and rng.draw_bool(0.25):  # from one socket: faster than any cyclic data or video
        is_small = rng.draw_bool(0.7)
        times = _draw_flood_times(network, min_rate=8000 if is_small else 40_000)
        source = Endpoint(network.draw_ip(), rng.randrange(1024, 65_536))
        target = Endpoint(network.draw_ip(0.9), rng.choice([80, rng.randrange(65_536)]))
        protocol = rng.choice([UDP, UDP, SCTP]) if is_small else UDP
        network.send(times, source, target, protocol, 0, rng.randrange(100) if is_small else rng.randrange(100, 1472))
    else:
        _send_flood(network, _draw_flood_probe(network, method), is_forged=False)


def simulate_forged_flood(network: SimulatedNetwork) -> None:
    method = network.rng.draw_weighted(syn=4, tcp=1, udp=2, icmp=1)
    _send_flood(network, _draw_flood_probe(network, method), is_forged=True)


def simulate_reflection(network: SimulatedNetwork) -> None:
    """Replies from many reflectors to a victim, or the forged echo requests of a smurf attack."""
    rng = network.rng
    times = _draw_flood_times(network)
    count = len(times)
    victim_ip = network.draw_ip(0.9)
    method = rng.draw_weighted(udp=5, syn_ack=1, echo_reply=1, smurf=1.5)
    if method == "smurf":
        sender_mac = get_mac(network.draw_ip(1))
        network.send(times, Endpoint(victim_ip), Endpoint(MULTICAST_IP), ICMP, ECHO_REQUEST, 32, src_mac=sender_mac)
        return
    reflector_ips = network.draw_remote_ips(int(rng.draw_log_uniform(30, 5000)))
    if method == "echo_reply" and rng.draw_bool(0.5):
        reflector_ips = network.draw_local_ips(rng.draw_count(100))
    reflectors = Endpoint(
        network.array_rng.choice(reflector_ips, count), rng.choice([19, 53, 123, 161, 389, 500, 1900, 3702, 11_211])
    )
    victim_port = rng.choice([80, 443, rng.randrange(1024, 65_536), network.array_rng.integers(1024, 65_536, count)])
    probe = {
        "udp": Probe(UDP, 0, int(rng.draw_log_uniform(60, 1472))),
        "syn_ack": Probe(TCP, SYN | ACK),
        "echo_reply": Probe(ICMP, ECHO_REPLY, rng.choice([8, 56, 1000])),
    }[method]
    network.send(times, reflectors, Endpoint(victim_ip, victim_port), *probe)


def simulate_mqtt_flood(network: SimulatedNetwork, method: str) -> None:
    """`method` is "connect" or "publish"."""
    rng = network.rng
    client_count = rng.choice([1, 1, 1, 2, 4, 8])
    rate_per_client = rng.draw_log_uniform(40, 3000) if method == "connect" else rng.draw_log_uniform(200, 30_000)
    rate = client_count * rate_per_client
    times = network.draw_times(draw_packet_count(network, rate, 300 if method == "connect" else 1000), rate)
    clients = network.array_rng.integers(client_count, size=len(times))
    client_ips = np.array([network.draw_ip() for _ in range(client_count)])[clients]
    broker = Endpoint(network.draw_ip(0.9), MQTT_PORT)
    if method == "connect":
        client = Endpoint(client_ips, network.draw_ephemeral_ports(len(times)))
        network.open_connections(times, client, broker, first_byte=MQTT_CONNECT)
        if rng.draw_bool(0.5):
            network.send(times + 0.1, client, broker, TCP, PSH | ACK, 30, first_byte=MQTT_PUBLISH)
        return
    ports = network.draw_ephemeral_ports(rng.choice([1, 1, 20]))
    client = Endpoint(client_ips, network.array_rng.choice(ports, len(times)))
    network.send(times, client, broker, TCP, PSH | ACK, int(rng.draw_log_uniform(10, 1448)), first_byte=MQTT_PUBLISH)
    network.send_reply(times, client, broker, TCP, ACK)


class AttackFamily(NamedTuple):
    scope: Scope  # of the rows that must detect it
    simulate: Callable[[SimulatedNetwork], None]


ATTACK_FAMILIES = {
    **{
        f"{method}_scan": AttackFamily(Scope.PORT_SCAN, partial(simulate_port_scan, method=method))
        for method in ("syn", "stealth", "udp", "protocol", "slow")
    },
    **{
        f"{method}_sweep": AttackFamily(Scope.HOST_SWEEP, partial(simulate_host_sweep, method=method))
        for method in ("icmp", "tcp", "udp", "worm")
    },
    **{
        f"{method}_flood": AttackFamily(Scope.FLOOD, partial(simulate_flood, method=method))
        for method in ("syn", "tcp", "udp", "icmp")
    },
    "forged_flood": AttackFamily(Scope.FLOOD, simulate_forged_flood),
    "reflection": AttackFamily(Scope.FLOOD, simulate_reflection),
    **{
        f"mqtt_{method}_flood": AttackFamily(Scope.FLOOD, partial(simulate_mqtt_flood, method=method))
        for method in ("connect", "publish")
    },
}
