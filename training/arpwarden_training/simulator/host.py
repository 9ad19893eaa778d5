"""A simulated host: an ARP cache with its timers, a DHCP client and minimal IP."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from arpwarden import BROADCAST
from arpwarden_training.simulator.arp_stack import ArpStack, draw_stack
from arpwarden_training.simulator.frames import (
    BROADCAST_IP,
    DHCP_ACK,
    DHCP_REQUEST,
    LINK_LOCAL_BASE,
    UDP,
    ArpFrame,
    IpPacket,
    SimulatedFrame,
    build_dhcp,
)
from arpwarden_training.simulator.lan import Process, SimulatedLan

MAX_ARP_ATTEMPTS = 3
MAX_REPETITIONS = 300  # of a periodic action in one capture, which bounds the size of long captures


class CacheEntry(NamedTuple):
    mac: int
    confirmed_time: float


NO_ENTRY = CacheEntry(0, 0.0)


class SimulatedHost:
    """A host on `lan`. `ip`, `stack` and `mac` are drawn at random unless given."""

    def __init__(
        self, lan: SimulatedLan, ip: int | None = None, stack: ArpStack | None = None, mac: int | None = None
    ) -> None:
        self.lan = lan
        self.rng = rng = lan.rng
        self.stack = stack or draw_stack(rng)
        if lan.is_ipv6:  # duplicate address detection is mandatory, and an address is not defended afterwards
            probe_count = min(self.stack.probe_count + 1, 2)
            self.stack = replace(self.stack, probe_count=probe_count, defence_interval=None, keepalive_interval=None)
        self.link_local_ip = LINK_LOCAL_BASE + rng.getrandbits(16) if lan.is_ipv6 and rng.draw_bool(0.8) else None
        self.is_up = True
        self.mac = mac or rng.draw_mac()
        self.arp_src_mac: int | None = None  # Ethernet source of its ARP frames, if not `mac`
        self.data_src_macs: list[int] = []  # Ethernet sources of its IP packets, if not `mac`
        self.ips: list[int] = []
        self.router_ip = lan.subnet_base + 1
        self.should_proxy: Callable[[ArpFrame], bool] = lambda request: False
        self.arp_cache: dict[int, CacheEntry] = {}
        self._pending_callbacks: dict[int, list[Callable[[int], None]]] = {}  # by the IP that is being resolved
        self._last_defence_time = -1e9
        lan.hosts_by_mac[self.mac].append(self)
        self.add_ip(ip or lan.allocate_ip())

    @property
    def ip(self) -> int:
        return self.ips[0]

    def add_ip(self, ip: int) -> None:
        self.ips = [*self.ips, ip]
        self.listen_for_arp(ip)

    def set_ip(self, ip: int) -> None:
        """Replace all of the host's addresses with `ip`."""
        self.ips = [ip]
        self.listen_for_arp(ip)

    def check_ip(self, ip: int) -> None:
        """Before taking `ip`, some hosts and tools look for a holder with an ordinary request instead of a probe."""
        if self.rng.draw_bool(0.25):
            self.send_arp(ip)

    def listen_for_arp(self, ip: int) -> None:
        self.lan.arp_listeners[ip][self] = None

    def change_mac(self, mac: int) -> None:
        self.lan.hosts_by_mac[self.mac].remove(self)
        self.mac = mac
        self.lan.hosts_by_mac[mac].append(self)

    def add_nic(self) -> int:
        """Also receive frames for a new MAC address, and return it."""
        mac = self.rng.draw_mac()
        self.lan.hosts_by_mac[mac].append(self)
        return mac

    def update_cache(self, ip: int, mac: int, age: float = 0) -> None:
        """Store an entry that was confirmed `age` seconds ago, and run the callbacks that wait for `ip`."""
        self.arp_cache[ip] = CacheEntry(mac, self.lan.now - age)
        self.listen_for_arp(ip)
        for callback in self._pending_callbacks.pop(ip, ()):
            callback(mac)

    def send(self, frame: SimulatedFrame) -> None:
        if self.is_up:
            self.lan.deliver(frame, self)

    def send_arp(
        self,
        target_ip: int,
        dst_mac: int = BROADCAST,
        *,
        is_reply: bool = False,
        sender_ip: int | None = None,
        sender_mac: int | None = None,
        src_mac: int | None = None,
    ) -> None:
        """Send an ARP frame. The sender fields default to the host's addresses; a `sender_ip` of 0 is a probe."""
        sender_mac = sender_mac or self.mac
        frame = ArpFrame(
            src_mac=src_mac or self.arp_src_mac or sender_mac,
            dst_mac=dst_mac,
            is_reply=is_reply,
            sender_mac=sender_mac,
            sender_ip=self.ip if sender_ip is None else sender_ip,
            target_ip=target_ip,
        )
        self.send(frame)

    def send_gratuitous_arp(self, ip: int) -> None:
        self.send_arp(ip, is_reply=self.stack.announces_by_reply, sender_ip=ip)

    def send_arp_reply(self, request: ArpFrame) -> None:
        dst_mac = BROADCAST if self.stack.broadcasts_replies else request.sender_mac
        self.send_arp(request.sender_ip, dst_mac, is_reply=True, sender_ip=request.target_ip)

    def send_ip(self, dst_ip: int, expects_reply: bool = True, src_ip: int | None = None) -> None:
        src_ip = src_ip or self.ip
        ttl = self.stack.ttl
        self.route_packet(
            IpPacket(src_mac=0, dst_mac=0, src_ip=src_ip, dst_ip=dst_ip, ttl=ttl, expects_reply=expects_reply)
        )

    def route_packet(self, packet: IpPacket) -> None:
        """Fill in the Ethernet addresses of `packet`, and send it once its next hop is resolved."""
        packet.next_hop = self._get_next_hop(packet.dst_ip)
        packet.src_mac = self.rng.choice(self.data_src_macs) if self.data_src_macs else self.mac

        def send_to(mac: int) -> None:
            packet.dst_mac = mac
            self.send(packet)

        if self.is_up and packet.next_hop not in self.ips:
            self.resolve(packet.next_hop, send_to, packet.src_ip if packet.src_ip in self.ips else self.ip)

    def _get_next_hop(self, ip: int) -> int:
        return ip if self.lan.is_local(ip) else self.router_ip

    def resolve(self, ip: int, callback: Callable[[int], None], sender_ip: int) -> None:
        """Call `callback` with the MAC of `ip`, from the cache or after ARP requests from `sender_ip`."""
        mac, confirmed_time = self.arp_cache.get(ip, NO_ENTRY)
        is_stale = self.lan.now - confirmed_time > self.stack.cache_lifetime
        if mac and (not is_stale or self.stack.refreshes_by_unicast):
            callback(mac)
            if is_stale and ip not in self._pending_callbacks:
                self._pending_callbacks[ip] = []
                refresh = self._send_requests(ip, mac, sender_ip)
                self.lan.call_later(self.rng.choice([0, 5]), self.lan.start_process, refresh)
        elif ip in self._pending_callbacks:
            self._pending_callbacks[ip][2:] = [callback]  # the queue keeps the two oldest packets and the newest
        else:
            self._pending_callbacks[ip] = [callback]
            self.lan.start_process(self._send_requests(ip, BROADCAST, sender_ip))

    def _send_requests(self, ip: int, dst_mac: int, sender_ip: int) -> Process:
        for _ in range(MAX_ARP_ATTEMPTS):
            if ip not in self._pending_callbacks:
                return
            self.send_arp(ip, dst_mac, sender_ip=sender_ip if sender_ip in self.ips else None)
            yield 1
        if self._pending_callbacks.pop(ip, None) is not None:
            self.arp_cache.pop(ip, None)

    def receive(self, frame: SimulatedFrame) -> None:
        if isinstance(frame, ArpFrame):
            self.receive_arp(frame)
        elif isinstance(frame, IpPacket):
            self._receive_ip(frame)

    def _receive_ip(self, packet: IpPacket) -> None:
        if packet.dst_ip not in self.ips:
            self.forward(packet)
        elif packet.expects_reply:
            self.send_ip(packet.src_ip, expects_reply=False, src_ip=packet.dst_ip)
        elif self.stack.confirms_by_traffic:
            next_hop = self._get_next_hop(packet.src_ip)
            if next_hop in self.arp_cache:
                self.arp_cache[next_hop] = CacheEntry(self.arp_cache[next_hop].mac, self.lan.now)

    def forward(self, packet: IpPacket) -> None:
        """Handle a packet for another IP address. A host drops it."""

    def receive_arp(self, frame: ArpFrame) -> None:
        if frame.sender_ip in self.ips:
            self._defend_address(frame)
            return
        is_target = frame.target_ip in self.ips
        if frame.sender_ip and (is_target or frame.sender_ip in self.arp_cache):
            if frame.is_reply:
                self.update_cache(frame.sender_ip, frame.sender_mac)
            elif self.arp_cache.get(frame.sender_ip, NO_ENTRY).mac != frame.sender_mac:
                # A request does not confirm reachability, so the new entry may be stale at once.
                age = self.rng.choice([0, self.stack.cache_lifetime])
                self.update_cache(frame.sender_ip, frame.sender_mac, age)
        if not frame.is_reply and frame.sender_ip != frame.target_ip and (is_target or self.should_proxy(frame)):
            self._schedule_replies(frame)

    def _defend_address(self, frame: ArpFrame) -> None:
        interval = self.stack.defence_interval
        if interval and frame.sender_mac != self.mac and self.lan.now - self._last_defence_time >= interval * 0.98:
            self._last_defence_time = self.lan.now
            self.send_gratuitous_arp(frame.sender_ip)

    def _schedule_replies(self, request: ArpFrame) -> None:
        delay = self.rng.draw_log_uniform(0.1, 8) if self.rng.draw_bool(self.stack.late_reply_probability) else 0
        reply_count = 2 if self.rng.draw_bool(self.stack.duplicate_reply_probability) else 1
        for _ in range(reply_count):
            self.lan.call_later(delay, self.send_arp_reply, request)
            delay += self.rng.draw_log_uniform(0.0001, 1)

    def run_boot_sequence(self, use_dhcp: bool) -> Process:
        """Clear the cache, then lease, probe for and announce the host's address."""
        self.arp_cache = {}
        self.is_up = False
        if use_dhcp and not self.lan.is_ipv6:
            yield from self.request_lease(self.ip)
        for _ in range(self.stack.probe_count):
            probe = ArpFrame(
                src_mac=self.mac, dst_mac=BROADCAST, is_reply=False, sender_mac=self.mac, sender_ip=0, target_ip=self.ip
            )
            self.lan.deliver(probe, self)
            yield self.rng.uniform(0.2, 1.5)
        self.is_up = True
        if self.link_local_ip:
            self.send_arp(0, sender_ip=self.link_local_ip)  # a router solicitation
        interval = self.rng.choice([0.001, 0.3, 1, 2])
        for _ in range(self.stack.announcement_count):
            self.send_gratuitous_arp(self.ip)
            yield interval
        self.send_ip(self.router_ip)

    def request_lease(self, ip: int, server: "SimulatedHost | None" = None) -> Process:
        """Exchange a DHCP REQUEST and ACK for `ip` with `server`, by default the gateway."""
        server = server or self.lan.gateway
        packet = IpPacket(src_mac=self.mac, dst_mac=BROADCAST, src_ip=0, dst_ip=BROADCAST_IP, ttl=64, protocol=UDP)
        self.lan.deliver(replace(packet, payload=build_dhcp(DHCP_REQUEST, self.mac, ip)), self)
        yield 0.01
        ack = replace(packet, src_mac=server.mac, src_ip=server.ip, payload=build_dhcp(DHCP_ACK, self.mac, ip))
        server.send(ack if self.rng.draw_bool(0.3) else replace(ack, dst_mac=self.mac))
        yield self.rng.draw_log_uniform(0.02, 2)

    def start_periodic_arp(self) -> None:
        for interval, action in (
            (self.stack.announcement_interval, lambda: self.send_gratuitous_arp(self.ip)),
            (self.stack.gateway_poll_interval, self._poll_gateway),
            (self.stack.keepalive_interval, self._send_keepalive),
        ):
            if interval:
                self.lan.start_process(self.repeat_action(interval, action))

    def repeat_action(self, interval: float, action: Callable[[], object]) -> Process:
        interval = max(interval, self.lan.duration / MAX_REPETITIONS)
        yield self.rng.uniform(0, interval)
        while True:
            action()
            yield interval

    def _poll_gateway(self) -> None:
        entry = self.arp_cache.get(self.router_ip)
        self.send_arp(self.router_ip, entry.mac if entry and self.stack.refreshes_by_unicast else BROADCAST)

    def _send_keepalive(self) -> None:
        if entry := self.arp_cache.get(self.router_ip):
            self.send_arp(self.router_ip, entry.mac, is_reply=True)
