"""Scenarios in which routers, bridges and switches send ARP for other hosts or forward their packets."""

from dataclasses import replace
from functools import partial

from arpwarden import is_station
from arpwarden_training.simulator.background_traffic import add_scenario_host, start_traffic
from arpwarden_training.simulator.frames import LINK_LOCAL_BASE, ArpFrame, IpPacket, SimulatedFrame
from arpwarden_training.simulator.host import SimulatedHost
from arpwarden_training.simulator.lan import ANY_IP, Process, SimulatedLan
from arpwarden_training.simulator.router import SimulatedRouter


def simulate_proxy_arp(lan: SimulatedLan) -> Process:
    """A router replies for the hosts behind it and, with port isolation, for hosts on the same LAN."""
    rng = lan.rng
    router = lan.gateway if rng.draw_bool(0.6) else start_traffic(SimulatedRouter(lan))
    proxied_ips = [lan.allocate_ip() for _ in range(rng.draw_count(12))]
    isolated_hosts = [start_traffic(SimulatedHost(lan), is_busy=True) for _ in range(rng.choice([0, 0, 2, 3]))]
    isolated_ips = {host.ip for host in isolated_hosts}
    already_proxies = router.should_proxy

    def should_proxy(request: ArpFrame) -> bool:
        is_between_isolated_hosts = {request.sender_ip, request.target_ip} <= isolated_ips
        return request.target_ip in proxied_ips or is_between_isolated_hosts or already_proxies(request)

    router.should_proxy = should_proxy
    router.listen_for_arp(ANY_IP)
    for host in isolated_hosts:
        _drop_frames_from(host, {neighbour.mac for neighbour in isolated_hosts})
        start_traffic(host, list(isolated_ips - {host.ip}), is_busy=True)
    client = start_traffic(SimulatedHost(lan), proxied_ips, is_busy=True)
    lan.scenario_hosts += [client, *isolated_hosts]
    while True:
        yield max(rng.expovariate(0.1), lan.duration / 100)
        router.route_packet(IpPacket(src_mac=0, dst_mac=0, src_ip=rng.choice(proxied_ips), dst_ip=client.ip, ttl=63))


def _drop_frames_from(host: SimulatedHost, blocked_macs: set[int]) -> None:
    receive = host.receive

    def receive_unless_blocked(frame: SimulatedFrame) -> None:
        if frame.src_mac not in blocked_macs:
            receive(frame)

    host.receive = receive_unless_blocked  # type: ignore[method-assign]


def simulate_wireless_controller(lan: SimulatedLan) -> Process:
    """A controller replies with its clients' addresses from its own Ethernet source. The clients may reply too."""
    controller_mac = lan.rng.draw_mac()
    for client in lan.rng.sample(lan.hosts, min(len(lan.hosts), lan.rng.draw_count(10))):
        proxy = SimulatedHost(lan, stack=replace(client.stack, defence_interval=None))
        proxy.mac = client.mac
        proxy.arp_src_mac = controller_mac
        proxy.set_ip(client.ip)
    yield 0


def simulate_wifi_extender(lan: SimulatedLan) -> Process:
    """A Wi-Fi bridge substitutes its own MAC for those of its clients, which roam to and from it."""
    rng = lan.rng
    bridge = add_scenario_host(lan)
    clients = [add_scenario_host(lan) for _ in range(rng.draw_count(4))]
    original_macs = {client: client.mac for client in clients}
    for client in clients[1:]:
        client.change_mac(bridge.mac)
    if rng.draw_bool(0.3):  # the sensor captures broadcasts on both sides of the bridge

        def repeat_arp(frame: SimulatedFrame, sender: SimulatedHost, _receivers: object) -> None:
            if sender is clients[0] and isinstance(frame, ArpFrame) and sender.mac != bridge.mac:
                lan.call_later(0.0002, bridge.send, replace(frame, src_mac=bridge.mac, sender_mac=bridge.mac))

        lan.taps.append(repeat_arp)
        return
    yield lan.draw_start_delay()
    for _ in range(rng.draw_count(5)):
        client = rng.choice(clients)
        client.change_mac(original_macs[client] if client.mac == bridge.mac else bridge.mac)
        yield from client.run_boot_sequence(use_dhcp=rng.draw_bool(0.5))
        yield rng.draw_log_uniform(10, 10 + lan.duration / 3)


def simulate_device_tracking(lan: SimulatedLan) -> Process:
    """A switch polls each host with unicast ARP, from 0.0.0.0, its own address or a link-local one."""
    switch = SimulatedHost(lan)
    sender_ip = lan.rng.choice([0, 0, switch.ip, LINK_LOCAL_BASE + 1])

    def poll(host: SimulatedHost) -> None:
        switch.send_arp(host.ip, host.mac, sender_ip=sender_ip)

    for host in lan.hosts[:10]:
        lan.start_process(switch.repeat_action(30, partial(poll, host)))
    yield 0


def simulate_second_router(lan: SimulatedLan) -> Process:
    """Hosts send to a router that forwards their packets to the gateway on the same LAN."""
    router = SimulatedRouter(lan)
    router.upstream_router = lan.gateway
    start_traffic(router)
    for _ in range(lan.rng.draw_count(4)):
        client = SimulatedHost(lan)
        client.router_ip = router.ip
        lan.scenario_hosts.append(start_traffic(client, is_busy=True))
    yield 0


def simulate_hairpin_routing(lan: SimulatedLan) -> Process:
    """A host with too long a prefix reaches a neighbour through the gateway."""
    host = add_scenario_host(lan)
    neighbour = add_scenario_host(lan)

    def send_through_gateway() -> None:
        packet = IpPacket(
            src_mac=host.mac,
            dst_mac=lan.gateway.mac,
            src_ip=host.ip,
            dst_ip=neighbour.ip,
            ttl=host.stack.ttl,
            expects_reply=True,
        )
        host.send(packet)

    yield lan.draw_optional_start_delay(0.5)
    yield from host.repeat_action(lan.rng.draw_log_uniform(1, 30), send_through_gateway)


def simulate_flooded_unicast_forwarding(lan: SimulatedLan) -> Process:
    """The switch floods some unicast packets, and a router forwards them although they are not for its MAC."""
    router = start_traffic(SimulatedRouter(lan))
    host = add_scenario_host(lan)
    flood_probability = lan.rng.draw_log_uniform(0.005, 0.1)

    def forward_if_flooded(frame: SimulatedFrame, sender: SimulatedHost, _receivers: object) -> None:
        if sender is not host or not isinstance(frame, IpPacket) or not is_station(frame.dst_mac):
            return
        if lan.rng.draw_bool(flood_probability):
            lan.call_later(0.001, router.send, replace(frame, src_mac=router.mac, ttl=frame.ttl - 1))

    lan.taps.append(forward_if_flooded)
    yield 0
