"""Scenarios in which several NICs or hosts serve one address."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import cycle, product

from arpwarden_training.simulator.arp_stack import draw_stack
from arpwarden_training.simulator.background_traffic import (
    add_scenario_host,
    draw_remote_ip,
    start_traffic,
    start_vrrp,
)
from arpwarden_training.simulator.frames import ArpFrame, IpPacket, SimulatedFrame
from arpwarden_training.simulator.host import SimulatedHost
from arpwarden_training.simulator.lan import Process, SimulatedLan
from arpwarden_training.simulator.random_source import MULTICAST_BIT
from arpwarden_training.simulator.router import SimulatedRouter

VRRP_VIRTUAL_MAC_BASE = 0x0000_5E00_0100


def simulate_floating_address(lan: SimulatedLan) -> Process:
    """keepalived, Pacemaker or MetalLB: addresses fail over between nodes that keep their own MACs."""
    rng = lan.rng
    is_router = rng.draw_bool(0.4)
    node_count = rng.choice([2, 2, 3])
    nodes = _add_routers(lan, node_count) if is_router else _add_linux_hosts(lan, node_count)
    floating_ips = [lan.allocate_ip() for _ in range(rng.choice([1, 1, 1, 2, 4]))]
    lan.scenario_hosts += nodes
    for ip in floating_ips:
        nodes[0].add_ip(ip)
        if is_router:
            _add_router_client(lan, ip)
        else:
            start_traffic(SimulatedHost(lan), [ip], is_busy=True)

    def is_master(node: SimulatedHost) -> bool:
        return floating_ips[0] in node.ips

    def announce_floating_ips(node: SimulatedHost) -> None:
        for ip in set(floating_ips) & set(node.ips):
            node.send_gratuitous_arp(ip)

    if rng.draw_bool(0.6):
        for node in nodes:
            start_vrrp(node, partial(is_master, node))
    is_reply_values = rng.choice([[False], [False], [True], [False, True]])
    burst = list(product(floating_ips, is_reply_values)) * rng.draw_count(5)
    burst_interval = rng.choice([0.2, 1.1, 5])
    if rng.draw_bool(0.2):  # periodic announcements, as kube-vip sends
        for node in nodes:
            lan.start_process(node.repeat_action(rng.choice([3, 10, 60]), partial(announce_floating_ips, node)))
    yield lan.draw_start_delay()
    for _ in range(rng.draw_count(3)):
        old_master, new_master = nodes[:2]
        old_master.ips = old_master.ips[:1]
        old_master.is_up = rng.draw_bool(0.5)
        yield rng.draw_log_uniform(0.01, 4)
        new_master.is_up = True
        for ip in floating_ips:
            new_master.check_ip(ip)
            new_master.add_ip(ip)
        for _ in range(rng.choice([1, 2, 2, 5])):
            for ip, is_reply in burst:
                new_master.send_arp(ip, is_reply=is_reply, sender_ip=ip)
            yield burst_interval
        nodes = [*nodes[1:], old_master]
        yield rng.draw_log_uniform(10, 10 + lan.duration / 2)


def simulate_virtual_router(lan: SimulatedLan) -> Process:
    """VRRP or HSRP: the virtual MAC moves with the address. ARP may have the master's MAC as Ethernet source."""
    rng = lan.rng
    master, backup = _add_routers(lan, 2)
    virtual_router = SimulatedRouter(lan, mac=VRRP_VIRTUAL_MAC_BASE + rng.randrange(1, 255))
    for _ in range(rng.choice([0, 0, 1, 3])):
        virtual_router.add_ip(draw_remote_ip(lan))
    clients = [_add_router_client(lan, virtual_router.ip) for _ in range(rng.draw_count(3))]
    lan.scenario_hosts += [virtual_router, clients[-1]]
    start_vrrp(virtual_router)
    uses_physical_mac = rng.draw_bool(0.4)
    interval = rng.choice([1, 2, 3])
    for _ in range(rng.draw_count(8)):
        _set_master(virtual_router, master, uses_physical_mac)
        yield lan.draw_start_delay() + rng.draw_log_uniform(3, 30)
        for _ in range(rng.draw_count(4)):
            for ip in virtual_router.ips:
                virtual_router.send_gratuitous_arp(ip)
            yield interval
        master, backup = backup, master
    if rng.draw_bool(0.3):  # the group is removed, and one router keeps the address
        virtual_router.is_up = False
        master.add_ip(virtual_router.ip)
        master.send_gratuitous_arp(virtual_router.ip)


def simulate_redundant_gateway(lan: SimulatedLan) -> Process:
    """The LAN's default gateway is a virtual router."""
    rng = lan.rng
    gateway = lan.gateway
    master, backup = _add_routers(lan, 2)
    uses_physical_mac = rng.draw_bool(0.4)

    def is_master(router: SimulatedHost) -> bool:
        return router is master

    for router in (master, backup):
        start_vrrp(router, partial(is_master, router), gateway.mac)
    for _ in range(rng.draw_count(3)):
        _set_master(gateway, master, uses_physical_mac)
        yield lan.draw_start_delay() + rng.draw_log_uniform(3, 30)
        master, backup = backup, master
        if rng.draw_bool(0.3):  # keepalived sends a request with the virtual IP and the physical MAC
            master.send_arp(rng.choice(lan.hosts).ip, sender_ip=gateway.ip)
        for _ in range(rng.draw_count(5)):
            gateway.send_gratuitous_arp(gateway.ip)


def simulate_glbp(lan: SimulatedLan) -> Process:
    """One router replies for the group, and assigns the forwarders' virtual MACs to clients round-robin."""
    rng = lan.rng
    virtual_router = SimulatedRouter(lan)
    routers = _add_routers(lan, rng.choice([2, 2, 3, 4]))
    forwarder_macs = [virtual_router.mac, *(virtual_router.add_nic() for _ in routers[1:])]
    round_robin = cycle(forwarder_macs)
    virtual_router.data_src_macs = [router.mac for router in routers]
    src_mac = rng.choice([None, routers[0].mac])
    for router, forwarder_mac in zip(routers, forwarder_macs, strict=True):
        start_vrrp(router, src_mac=forwarder_mac)

    def send_arp_reply(request: ArpFrame) -> None:
        keeps_forwarder = request.dst_mac in forwarder_macs and rng.draw_bool(0.5)
        mac = request.dst_mac if keeps_forwarder else next(round_robin)
        virtual_router.send_arp(request.sender_ip, request.sender_mac, is_reply=True, sender_mac=mac, src_mac=src_mac)

    virtual_router.send_arp_reply = send_arp_reply  # type: ignore[method-assign]
    virtual_router.resolve = routers[0].resolve  # type: ignore[method-assign]
    for _ in range(1 + rng.draw_count(6)):
        lan.scenario_hosts.append(_add_router_client(lan, virtual_router.ip))
    yield 0


def simulate_alb_bond(lan: SimulatedLan) -> Process:
    """Linux balance-alb: each peer is assigned one NIC's MAC, which the bond resends after its own requests."""
    rng = lan.rng
    bond = add_scenario_host(lan, family="linux")
    bond.data_src_macs = [bond.mac, *(bond.add_nic() for _ in range(rng.choice([1, 1, 1, 3])))]
    round_robin = cycle(bond.data_src_macs)
    copy_count = rng.choice([1, 2, 2])
    round_count = rng.choice([1, 3, 3])
    macs_by_peer_ip: defaultdict[int, int] = defaultdict(lambda: next(round_robin))
    update_time = -1e9

    def send_assigned_mac(peer_ip: int, peer_mac: int) -> None:
        bond.send_arp(peer_ip, peer_mac, is_reply=True, sender_mac=macs_by_peer_ip[peer_ip])

    def update_peers() -> Process:
        for _ in range(round_count):
            for ip, entry in list(bond.arp_cache.items()) * copy_count:
                send_assigned_mac(ip, entry.mac)
            yield 0.1

    def schedule_update(frame: SimulatedFrame, sender: SimulatedHost, _receivers: object) -> None:
        nonlocal update_time
        if sender is bond and isinstance(frame, ArpFrame) and not frame.is_reply and lan.now > update_time:
            update_time = lan.now + 2
            lan.call_later(2, lan.start_process, update_peers())

    def send_arp_reply(request: ArpFrame) -> None:
        send_assigned_mac(request.sender_ip, request.sender_mac)

    bond.send_arp_reply = send_arp_reply  # type: ignore[method-assign]
    lan.taps.append(schedule_update)
    for _ in range(rng.draw_count(4)):
        lan.scenario_hosts.append(start_traffic(SimulatedHost(lan), [bond.ip], is_busy=True))
    for _ in range(rng.choice([0, 1, 3])):  # a link goes down or up, and the peers are rebalanced
        yield lan.draw_start_delay() + rng.draw_log_uniform(5, 60)
        macs_by_peer_ip.clear()
        next(round_robin)
        yield from update_peers()


def simulate_nlb_cluster(lan: SimulatedLan) -> Process:
    """Microsoft NLB: every node replies with the cluster's unicast or multicast MAC, from its own Ethernet source."""
    rng = lan.rng
    cluster_ip = lan.allocate_ip()
    cluster_mac = rng.draw_mac()
    if rng.draw_bool(0.5):
        cluster_mac |= MULTICAST_BIT
    for _ in range(rng.choice([2, 2, 4])):
        node = SimulatedHost(lan, cluster_ip, replace(draw_stack(rng, "windows"), defence_interval=None), cluster_mac)
        node.arp_src_mac = start_traffic(SimulatedHost(lan)).mac if rng.draw_bool(0.5) else rng.draw_mac()
        node.data_src_macs = [node.arp_src_mac]
        lan.scenario_hosts.append(start_traffic(node))
    for _ in range(rng.draw_count(3)):
        start_traffic(SimulatedHost(lan), [cluster_ip], is_busy=True)
    yield 0


def simulate_arp_flux(lan: SimulatedLan) -> Process:
    """A Linux host with two NICs replies on both for either address, and may send all packets through one."""
    first_nic, second_nic = _add_linux_hosts(lan, 2)
    if lan.rng.draw_bool(0.6):
        second_nic.data_src_macs = [first_nic.mac]
    if lan.rng.draw_bool(0.4):  # Wi-Fi comes up beside Ethernet
        second_nic.is_up = False
        yield lan.draw_start_delay()
        lan.start_process(second_nic.run_boot_sequence(use_dhcp=lan.rng.draw_bool(0.5)))
    _accept_address_of(first_nic, second_nic)
    _accept_address_of(second_nic, first_nic)


def simulate_nic_teaming(lan: SimulatedLan) -> Process:
    """A host sends ARP from one MAC, and IP packets from the MAC of any team member."""
    host = add_scenario_host(lan)
    host.data_src_macs = [host.mac, *(lan.rng.draw_mac() for _ in range(lan.rng.draw_count(3)))]
    if lan.rng.draw_bool(0.3):  # after a reboot, another member sends the ARP frames
        yield lan.draw_start_delay()
        host.is_up = False
        yield lan.rng.draw_log_uniform(10, 200)
        host.change_mac(host.data_src_macs[1])
        yield from host.run_boot_sequence(use_dhcp=False)


def _add_routers(lan: SimulatedLan, count: int) -> list[SimulatedHost]:
    return [start_traffic(SimulatedRouter(lan)) for _ in range(count)]


def _add_linux_hosts(lan: SimulatedLan, count: int) -> list[SimulatedHost]:
    return [add_scenario_host(lan, family="linux") for _ in range(count)]


def _add_router_client(lan: SimulatedLan, router_ip: int) -> SimulatedHost:
    client = SimulatedHost(lan)
    client.router_ip = router_ip
    return start_traffic(client, [draw_remote_ip(lan)], is_busy=True)


def _set_master(virtual_router: SimulatedHost, master: SimulatedHost, uses_physical_mac: bool) -> None:
    virtual_router.arp_src_mac = master.mac if uses_physical_mac else None
    virtual_router.data_src_macs = [master.mac]


def _accept_address_of(nic: SimulatedHost, other_nic: SimulatedHost) -> None:
    def forward(packet: IpPacket) -> None:
        if packet.dst_ip == other_nic.ip:
            other_nic.receive(packet)

    nic.should_proxy = lambda request: request.target_ip == other_nic.ip and request.sender_ip != other_nic.ip
    nic.forward = forward  # type: ignore[method-assign]
    nic.listen_for_arp(other_nic.ip)
