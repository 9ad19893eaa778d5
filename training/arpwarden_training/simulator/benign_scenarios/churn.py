"""Scenarios in which hosts join, leave or change their addresses."""

from functools import partial

from arpwarden import BROADCAST
from arpwarden_training.simulator.background_traffic import (
    add_scenario_host,
    draw_remote_ip,
    scan_subnet,
    start_traffic,
)
from arpwarden_training.simulator.frames import LINK_LOCAL_BASE
from arpwarden_training.simulator.host import SimulatedHost
from arpwarden_training.simulator.lan import Process, SimulatedLan

FACTORY_DEFAULT_IP = 0xC0A8_0140  # 192.168.1.64


def simulate_reboot(lan: SimulatedLan) -> Process:
    rng = lan.rng
    host = add_scenario_host(lan, is_up=rng.draw_bool(0.5))
    yield lan.draw_start_delay()
    for _ in range(rng.draw_count(6)):
        yield from host.run_boot_sequence(use_dhcp=rng.draw_bool(0.6))
        yield rng.draw_log_uniform(5, 300)


def simulate_power_outage(lan: SimulatedLan) -> Process:
    yield lan.draw_start_delay()
    for host in lan.hosts:
        host.is_up = False
        downtime = lan.rng.draw_log_uniform(1, 40)
        lan.call_later(downtime, lan.start_process, host.run_boot_sequence(use_dhcp=lan.rng.draw_bool(0.6)))


def simulate_vm_migration(lan: SimulatedLan) -> Process:
    """A migrated virtual machine sends gratuitous ARP, and sometimes an unsolicited reply to each peer."""
    host = add_scenario_host(lan)
    yield lan.draw_start_delay()
    notifies_peers = lan.rng.draw_bool(0.25)
    for round_index in range(lan.rng.draw_count(5)):
        host.send_gratuitous_arp(host.ip)
        if notifies_peers:
            for ip, entry in list(host.arp_cache.items()):
                host.send_arp(ip, entry.mac, is_reply=True)
        yield 0.05 + 0.1 * round_index


def simulate_device_replacement(lan: SimulatedLan) -> Process:
    """An address moves to a new MAC: a swapped device, a reassigned lease or MAC randomisation."""
    rng = lan.rng
    old_host = add_scenario_host(lan)
    new_host = add_scenario_host(lan, is_up=rng.draw_bool(0.25))
    yield lan.draw_start_delay()
    ip = old_host.ip
    old_host.is_up = False
    if rng.draw_bool(0.2):
        old_host.set_ip(lan.allocate_ip())
        downtime = rng.draw_log_uniform(1, 100)
        lan.call_later(downtime, lan.start_process, old_host.run_boot_sequence(use_dhcp=rng.draw_bool(0.5)))
    yield rng.draw_log_uniform(0.5, 5 + lan.duration / 4)
    new_host.check_ip(ip)
    new_host.set_ip(ip)
    yield from new_host.run_boot_sequence(use_dhcp=rng.draw_bool(0.5))


def simulate_container_restarts(lan: SimulatedLan) -> Process:
    """Containers use one address in turn, each with a new MAC."""
    rng = lan.rng
    container = add_scenario_host(lan, family=rng.choice(["linux", "embedded"]))
    lifetime = rng.draw_log_uniform(5, 300)
    yield lan.draw_optional_start_delay(0.7)
    for _ in range(1 + rng.draw_count(30)):
        container.is_up = False
        yield rng.draw_log_uniform(0.2, 10)
        container.change_mac(rng.draw_mac())
        yield from container.run_boot_sequence(use_dhcp=False)
        yield lifetime * rng.uniform(0.7, 1.3)


def simulate_broadcast_sender_address(lan: SimulatedLan) -> Process:
    """Devices with faulty firmware poll the gateway with the subnet's broadcast address as the sender IP."""
    broadcast_ip = lan.subnet_base + lan.subnet_size - 1
    for _ in range(lan.rng.draw_count(3)):
        host = add_scenario_host(lan, family="embedded")
        poll_gateway = partial(host.send_arp, lan.gateway.ip, sender_ip=broadcast_ip)
        lan.start_process(host.repeat_action(lan.rng.draw_log_uniform(10, 300), poll_gateway))
    yield 0


def simulate_readdressing(lan: SimulatedLan) -> Process:
    """A host uses factory-default, link-local or stale addresses before it gets its final one."""
    rng = lan.rng
    host = add_scenario_host(lan, is_up=rng.draw_bool(0.5))
    yield lan.draw_start_delay()
    for _ in range(rng.draw_count(4)):
        candidates = [FACTORY_DEFAULT_IP, LINK_LOCAL_BASE + rng.getrandbits(16), draw_remote_ip(lan), lan.allocate_ip()]
        ip = rng.choice(candidates)
        host.check_ip(ip)
        host.set_ip(ip)
        yield from host.run_boot_sequence(use_dhcp=False)
        yield rng.draw_log_uniform(0.3, 60)
    host.set_ip(lan.allocate_ip())
    yield from host.run_boot_sequence(use_dhcp=rng.draw_bool(0.7))


def simulate_stale_lease(lan: SimulatedLan) -> Process:
    """A host resumes with an address that was reassigned, sends ARP from it, and then gets a new lease."""
    rng = lan.rng
    owner = add_scenario_host(lan)
    resumed_host = add_scenario_host(lan, is_up=False)
    yield lan.draw_start_delay()
    resumed_host.set_ip(owner.ip)
    resumed_host.is_up = True
    for _ in range(rng.draw_count(3)):
        resumed_host.send_arp(lan.gateway.ip, rng.choice([lan.gateway.mac, BROADCAST]))
        yield rng.draw_log_uniform(0.02, 1)
    resumed_host.set_ip(lan.allocate_ip())
    yield from resumed_host.run_boot_sequence(use_dhcp=True)


def simulate_duplicate_address(lan: SimulatedLan) -> Process:
    """Two or more hosts are configured with one address."""
    rng = lan.rng
    family = "router" if rng.draw_bool(0.2) else None
    owner: SimulatedHost = lan.gateway
    if not rng.draw_bool(0.12):
        owner = add_scenario_host(lan, FACTORY_DEFAULT_IP if rng.draw_bool(0.2) else None, family=family)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        host = add_scenario_host(lan, is_up=rng.draw_bool(0.3), family=family)
        yield lan.draw_start_delay()
        if rng.draw_bool(0.85 if lan.is_ipv6 else 0.1):  # its probe detects the conflict
            host.is_up = True
            host.send_arp(owner.ip, sender_ip=0)
            continue
        retained_ips = host.ips if rng.draw_bool(0.5 if family else 0.1) else []  # a mistyped secondary address
        host.check_ip(owner.ip)
        host.set_ip(owner.ip)
        host.ips += retained_ips
        yield from host.run_boot_sequence(use_dhcp=rng.draw_bool(0.15))
        if rng.draw_bool(0.3):
            lan.call_later(rng.draw_log_uniform(1, 400), setattr, host, "is_up", False)


def simulate_secondary_addresses(lan: SimulatedLan) -> Process:
    rng = lan.rng
    host = lan.gateway if rng.draw_bool(0.3) else add_scenario_host(lan)
    for _ in range(rng.draw_count(8)):
        yield lan.draw_optional_start_delay(0.5)
        ip = lan.allocate_ip() if rng.draw_bool(0.6) else draw_remote_ip(lan)
        host.check_ip(ip)
        host.add_ip(ip)
        for _ in range(rng.choice([0, 1, 3])):
            host.send_gratuitous_arp(ip)
        start_traffic(SimulatedHost(lan), [ip])


def simulate_sleep_proxy(lan: SimulatedLan) -> Process:
    """A Bonjour sleep proxy holds the address of a sleeping host."""
    rng = lan.rng
    host = add_scenario_host(lan, family="apple")
    proxy = add_scenario_host(lan, family="apple")
    time_scale = rng.choice([0.1, 1])
    announcement_interval = rng.choice([1, 2])
    yield lan.draw_start_delay()
    for _ in range(rng.draw_count(15)):
        host.is_up = False
        yield rng.draw_log_uniform(0.5, 10)
        proxy.add_ip(host.ip)
        for _ in range(rng.draw_count(4)):
            proxy.send_gratuitous_arp(host.ip)
            yield announcement_interval
        yield rng.draw_log_uniform(30, 1200) * time_scale
        proxy.ips = proxy.ips[:1]
        yield from host.run_boot_sequence(use_dhcp=rng.draw_bool(0.5))
        yield 5 + rng.draw_log_uniform(20, 600) * time_scale


def simulate_scanner(lan: SimulatedLan) -> Process:
    rng = lan.rng
    host = rng.choice(lan.scenario_hosts) if lan.scenario_hosts and rng.draw_bool(0.3) else add_scenario_host(lan)
    yield lan.draw_start_delay()
    for _ in range(rng.draw_count(2)):
        yield from scan_subnet(host)
        yield rng.draw_log_uniform(0.5, 100)
