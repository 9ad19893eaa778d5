"""Normal traffic between hosts, and building blocks that scenarios and the attacker share."""

from collections.abc import Callable

from arpwarden import BROADCAST
from arpwarden_training.simulator.arp_stack import draw_stack
from arpwarden_training.simulator.frames import BROADCAST_IP, UDP, VRRP, IpPacket, build_udp
from arpwarden_training.simulator.host import SimulatedHost
from arpwarden_training.simulator.lan import Process, SimulatedLan

VRRP_GROUP_MAC = 0x0100_5E00_0012
VRRP_GROUP_IP = 0xE000_0012
INTERNET_BASE = 0xCB00_7100  # 203.0.113.0/24
NBNS_PORT = 137
MAX_EXCHANGES = 600  # in one capture, which bounds the size of long captures


def draw_remote_ip(lan: SimulatedLan) -> int:
    """Return an address on the internet or on another subnet of the site."""
    if lan.rng.draw_bool(0.7):
        return INTERNET_BASE + lan.rng.randrange(256)
    other_subnet_base = lan.subnet_base ^ (lan.subnet_size << lan.rng.randrange(4))
    return other_subnet_base + lan.rng.randrange(2, 60)


def start_traffic(host: SimulatedHost, peer_ips: list[int] | None = None, is_busy: bool = False) -> SimulatedHost:
    """Start the periodic ARP of `host` and its IP traffic to `peer_ips` (random by default). Return `host`."""
    lan = host.lan
    rng = host.rng
    neighbours = rng.sample(lan.hosts[:8], min(len(lan.hosts), rng.choice([0, 0, 1, 2])))
    if not peer_ips:
        neighbour_ips = [neighbour.ip for neighbour in neighbours if neighbour is not host]
        peer_ips = [*neighbour_ips, draw_remote_ip(lan), draw_remote_ip(lan), host.router_ip]
    if rng.draw_bool(0.1):
        peer_ips.append(lan.allocate_ip())  # a peer that no longer exists
    # Fill the caches, since the network was running before the capture started.
    for neighbour in (lan.gateway, *neighbours):
        if neighbour is not host and host.is_up and rng.draw_bool(0.85):
            host.update_cache(neighbour.ip, neighbour.mac, rng.uniform(0, host.stack.cache_lifetime))
            neighbour.update_cache(host.ip, host.mac, rng.uniform(0, neighbour.stack.cache_lifetime))
    interval = rng.draw_log_uniform(0.1, 15) if is_busy else rng.draw_log_uniform(1, 600)
    min_interval = lan.duration / MAX_EXCHANGES * (4 if is_busy else max(len(lan.hosts), 4))
    lan.start_process(_generate_traffic(host, peer_ips, max(interval, min_interval)))
    host.start_periodic_arp()
    if lan.is_ipv6 and rng.draw_bool(0.4):  # a privacy address
        host.add_ip(lan.allocate_ip())
    return host


def add_scenario_host(
    lan: SimulatedLan, ip: int | None = None, is_up: bool = True, family: str | None = None
) -> SimulatedHost:
    """Add a host with traffic, and usually a client of it. The sensor or an attacker may choose it."""
    host = SimulatedHost(lan, ip, draw_stack(lan.rng, family))
    host.is_up = is_up
    lan.scenario_hosts.append(host)
    if lan.rng.draw_bool(0.6):
        start_traffic(SimulatedHost(lan), [host.ip], is_busy=True)
    return start_traffic(host, is_busy=lan.rng.draw_bool(0.7))


def start_vrrp(host: SimulatedHost, is_master: Callable[[], bool] = lambda: True, src_mac: int | None = None) -> None:
    """Send a VRRP advertisement every second while `is_master()`."""
    advertisement = IpPacket(
        src_mac=src_mac or host.mac,
        dst_mac=VRRP_GROUP_MAC,
        src_ip=host.ip,
        dst_ip=VRRP_GROUP_IP,
        ttl=255,
        protocol=VRRP,
    )

    def send_advertisement() -> None:
        if is_master():
            host.send(advertisement)

    host.lan.start_process(host.repeat_action(1, send_advertisement))


def scan_subnet(host: SimulatedHost) -> Process:
    """Send an ARP request for each of the subnet's first 254 addresses."""
    lan = host.lan
    target_ips = list(range(lan.subnet_base + 1, lan.subnet_base + min(lan.subnet_size, 256) - 1))
    if host.rng.draw_bool(0.4):
        host.rng.shuffle(target_ips)
    interval = host.rng.draw_log_uniform(0.0005, 0.3)
    for target_ip in target_ips:
        if target_ip != host.ip:
            host.send_arp(target_ip)
            yield interval


def _generate_traffic(host: SimulatedHost, peer_ips: list[int], interval: float) -> Process:
    rng = host.rng
    is_periodic = rng.draw_bool(0.4)
    yield rng.uniform(0, interval)
    while True:
        if host.link_local_ip and rng.draw_bool(0.15):
            host.send_arp(host.router_ip, rng.choice([BROADCAST, host.lan.gateway.mac]), sender_ip=host.link_local_ip)
        elif rng.draw_bool(0.08):
            name_query = IpPacket(
                src_mac=host.mac,
                dst_mac=BROADCAST,
                src_ip=host.ip,
                dst_ip=BROADCAST_IP,
                ttl=host.stack.ttl,
                protocol=UDP,
                payload=build_udp(NBNS_PORT),
            )
            host.send(name_query)
        else:
            host.send_ip(rng.choice(peer_ips), src_ip=rng.choice(host.ips))
        yield interval if is_periodic else rng.expovariate(1 / interval)
