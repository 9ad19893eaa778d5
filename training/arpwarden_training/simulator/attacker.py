"""An ARP spoofer whose targets, method, rate and evasion are drawn at random."""

from dataclasses import replace
from typing import NamedTuple

from arpwarden import BROADCAST
from arpwarden_training.simulator.arp_stack import draw_stack
from arpwarden_training.simulator.attack_variant import draw_variant
from arpwarden_training.simulator.background_traffic import scan_subnet, start_traffic, start_vrrp
from arpwarden_training.simulator.frames import ArpFrame, IpPacket, SimulatedFrame
from arpwarden_training.simulator.host import SimulatedHost
from arpwarden_training.simulator.lan import ANY_IP, Process, SimulatedLan
from arpwarden_training.simulator.random_source import MULTICAST_BIT

MAX_SPOOFED_FRAMES = 600


class SpoofTarget(NamedTuple):
    owner: SimulatedHost  # of the spoofed address
    poisoned_host: SimulatedHost


class Attacker(SimulatedHost):
    """Each frame that the attack does not need is optional: look-ups, sweeps, its own traffic and restoration."""

    def __init__(self, lan: SimulatedLan) -> None:
        rng = lan.rng
        super().__init__(lan, stack=draw_stack(rng, rng.draw_weighted(linux=8, windows=1, apple=1)))
        self.variant = draw_variant(lan)
        self.macs = [self.mac]  # every MAC that identifies the attacker
        self._claimed_mac = self.mac if self.variant.mac_mode == "own_mac" else self._create_mac()
        self._sends_from_claimed_mac = self.variant.mac_mode == "second_mac" or (
            self.variant.mac_mode != "impossible_mac" and rng.draw_bool(0.4)
        )
        self.victims = self._choose_victims(1 if rng.draw_bool(0.8) else rng.draw_count(20))
        self.targets = self._choose_targets()
        self._is_poisoning = False
        self._replies_to_refreshes = rng.draw_bool(0.3)
        self._reply_delay = rng.draw_log_uniform(0.00005, 0.05)
        self._reply_count = rng.choice([1, 1, 1, 3])
        self._replies_to_any_host = rng.draw_bool(0.3)
        self._alternates_methods = rng.draw_bool(0.5)
        if self.variant.source_mode == "framing":
            self.arp_src_mac = rng.choice(lan.hosts).mac
            if self.variant.mac_mode == "impossible_mac":  # its spoofed frames then hold no other usable MAC
                self.macs.append(self.arp_src_mac)
        if self.variant.mac_mode == "second_mac":
            self.data_src_macs = [self._claimed_mac]
        if rng.draw_bool(0.5) and self.variant.mac_mode != "second_mac":
            start_traffic(self)
        for target in self.targets:
            self.listen_for_arp(target.owner.ip)
        lan.start_process(self._run_probe_denial() if self.variant.is_denial else self._run_spoofing())

    def _create_mac(self) -> int:
        if self.variant.mac_mode == "impossible_mac":
            mac = self.rng.choice([0, BROADCAST, self.rng.draw_mac() | MULTICAST_BIT])
        elif self.variant.mac_mode == "dead_mac":
            mac = self.rng.draw_mac()
        else:
            mac = self.add_nic()
        self.macs.append(mac)
        return mac

    def _choose_victims(self, count: int) -> list[SimulatedHost]:
        return [start_traffic(SimulatedHost(self.lan), is_busy=self.rng.draw_bool(0.8)) for _ in range(count)]

    def _choose_peer(self) -> SimulatedHost:
        """Return the host whose traffic with the victims is intercepted."""
        lan = self.lan
        role = self.rng.draw_weighted(gateway=6.5, new_host=2.5, scenario_host=1 if lan.scenario_hosts else 0)
        if role == "gateway":
            return lan.gateway
        peer = start_traffic(SimulatedHost(lan)) if role == "new_host" else self.rng.choice(lan.scenario_hosts)
        for victim in self.victims:
            start_traffic(victim, [peer.ip], is_busy=True)
        if role == "new_host":
            peer.is_up = self.rng.draw_bool(0.9)
        return peer

    def _choose_targets(self) -> list[SpoofTarget]:
        peer = self._choose_peer()
        targets = []
        if self.variant.direction != "to_other":
            targets += [SpoofTarget(peer, victim) for victim in self.victims]
        if self.variant.direction != "to_victim":
            targets += [SpoofTarget(victim, peer) for victim in self.victims]
        return targets

    def _run_spoofing(self) -> Process:
        rng = self.rng
        yield self.lan.draw_optional_start_delay(0.8)
        yield from self._discover_targets()
        yield from self._forge_ownership_evidence()
        if rng.draw_bool(0.15):  # it starts on the victim's request, which a forged ping can provoke
            for owner, poisoned_host in self.targets:
                poisoned_host.send_arp(owner.ip)
            yield rng.draw_log_uniform(0.002, 3)
        if rng.draw_bool(0.1):  # a forged ping, which creates the cache entry
            for owner, poisoned_host in self.targets:
                self.send_ip(poisoned_host.ip, src_ip=owner.ip)
        self._is_poisoning = True
        if "race" in self.variant.methods:
            self._schedule_cache_flushes()
        if rng.draw_bool(0.2):  # the kernel's own entry for the owner expires during the attack
            self.lan.call_later(rng.draw_log_uniform(1, 60), self.send_arp, self.targets[0].owner.ip)
        yield from self._poison_caches()
        if rng.draw_bool(0.55):
            self._is_poisoning = False
            yield from self._restore_caches()

    def _run_probe_denial(self) -> Process:
        """Reply to every ARP probe, so that no host can acquire an address."""
        lan = self.lan
        yield lan.draw_start_delay()
        self._is_poisoning = True
        self.listen_for_arp(ANY_IP)
        interval = self.rng.draw_log_uniform(0.5, 30)
        for _ in range(self.rng.draw_count(30)):
            victim = self.rng.choice(self.victims)
            victim.set_ip(lan.allocate_ip())
            if not lan.is_ipv6:
                yield from victim.request_lease(victim.ip)
            victim.is_up = True
            victim.send_arp(victim.ip, sender_ip=0)
            yield 0.2
            victim.is_up = False
            yield interval

    def _discover_targets(self) -> Process:
        hosts = dict.fromkeys(host for target in self.targets for host in target)
        discovery = self.rng.draw_weighted(scan=2.5, lookup=3.5, none=4)
        if discovery == "scan":
            yield from scan_subnet(self)
        for host in hosts:
            self.update_cache(host.ip, host.mac)
            if discovery == "lookup":
                self.send_arp(host.ip)
        delay = self.rng.draw_log_uniform(0.01, 3 if discovery == "lookup" else 40)
        yield 0 if discovery == "none" else delay

    def _forge_ownership_evidence(self) -> Process:
        """Send the VRRP, DHCP or probe frames that would make a claim look legitimate."""
        if self.variant.evasion == "advert":
            start_vrrp(self)
        for ip in dict.fromkeys(target.owner.ip for target in self.targets):
            if self.variant.evasion == "lease":
                yield from self.request_lease(ip, server=self)
            elif self.variant.evasion == "probe":
                self.send_arp(ip, sender_ip=0)

    def _schedule_cache_flushes(self) -> None:
        """Make the targets send the requests that a reply race needs, as after a restart or cache expiry."""
        for _, poisoned_host in self.targets:
            flush_cache = poisoned_host.arp_cache.clear
            self.lan.call_later(self.rng.draw_log_uniform(1, 30), flush_cache)
            if self.rng.draw_bool(0.5):
                self.lan.start_process(self.repeat_action(self.rng.draw_log_uniform(10, 300), flush_cache))

    def _poison_caches(self) -> Process:
        rng = self.rng
        interval = rng.choice(
            [1, 2, rng.draw_log_uniform(0.01, 2), rng.draw_log_uniform(1, 10), rng.draw_log_uniform(5, 60)]
        )
        if self.variant.rate == "slow":
            interval = rng.draw_log_uniform(30, 900)
        fast_round_count = rng.choice([0, 0, 0, 5])
        copy_count = rng.choice([1] * 8 + [2, 5])
        resolves_each_round = rng.draw_bool(0.15)
        jitter = rng.draw_log_uniform(0.0001, 0.3)
        if not self.lan.has_timer_drift:
            jitter = 0
        round_count = rng.draw_count(3) if self.variant.rate == "brief" else int(rng.draw_log_uniform(4, 400))
        max_round_count = MAX_SPOOFED_FRAMES // len(self.targets) // copy_count + 1
        for round_index in range(min(round_count, max_round_count)):
            for owner, poisoned_host in self.targets:
                if resolves_each_round:
                    self.send_arp(poisoned_host.ip)
                    yield 0.04
                methods = self.variant.methods
                for method in ((rng.choice(methods),) if self._alternates_methods else methods) * copy_count:
                    self._send_spoofed_arp(method, owner.ip, poisoned_host)
                yield rng.draw_log_uniform(0.0001, 0.02) if len(self.targets) > 2 else interval * jitter
            delay = min(interval, 1) if round_index < fast_round_count else interval
            yield delay * (1 + jitter * rng.random())

    def _send_spoofed_arp(self, method: str, ip: int, poisoned_host: SimulatedHost) -> None:
        reply = self._build_spoofed_reply(ip, poisoned_host.ip, poisoned_host.mac)
        if method in ("request", "both"):
            self.send(replace(reply, is_reply=False))
        if method in ("reply", "both"):
            self.send(reply)
        elif method == "broadcast_reply":
            self.send(replace(reply, dst_mac=BROADCAST))
        elif method == "broadcast_request":
            self.send(replace(reply, dst_mac=BROADCAST, is_reply=False))
        elif method == "gratuitous":  # the attacker's random MAC selects the variant
            dst_mac = poisoned_host.mac if self.mac % 8 == 1 else BROADCAST
            self.send(replace(reply, dst_mac=dst_mac, target_ip=ip, is_reply=self.mac % 3 > 0))

    def _build_spoofed_reply(self, ip: int, target_ip: int, dst_mac: int) -> ArpFrame:
        sender_mac = self._create_mac() if self.variant.mac_mode == "rotating_macs" else self._claimed_mac
        return ArpFrame(
            src_mac=self.arp_src_mac or (sender_mac if self._sends_from_claimed_mac else self.mac),
            dst_mac=dst_mac,
            is_reply=True,
            sender_mac=sender_mac,
            sender_ip=ip,
            target_ip=target_ip,
            spoofed_ip=ip,
        )

    def _restore_caches(self) -> Process:
        """Send the owners' real MACs, as attack tools do on exit."""
        rng = self.rng
        sends_from_owner_mac = rng.draw_bool(0.35)
        interval = rng.choice([0.001, 1, 1, 2])
        copy_count = rng.choice([1, 1, 4, 7])
        is_broadcast = rng.draw_bool(0.2)
        for _ in range(rng.choice([1, 3, 5])):
            for owner, poisoned_host in self.targets * copy_count:
                dst_mac = BROADCAST if is_broadcast else poisoned_host.mac
                src_mac = owner.mac if sends_from_owner_mac else self.mac
                reply = self._build_spoofed_reply(owner.ip, poisoned_host.ip, dst_mac)
                self.send(replace(reply, sender_mac=owner.mac, src_mac=src_mac, spoofed_ip=None))
            yield interval

    def send(self, frame: SimulatedFrame) -> None:
        is_kernel_arp = isinstance(frame, ArpFrame) and not frame.spoofed_ip and frame.sender_mac == self.mac
        if self.variant.source_mode == "framing" and is_kernel_arp:  # only the attack tool forges the Ethernet source
            frame = replace(frame, src_mac=self.mac)
        super().send(frame)

    def receive_arp(self, frame: ArpFrame) -> None:
        if self._should_spoof_reply(frame):
            for copy_index in range(self._reply_count):
                delay = self._reply_delay * (1 + copy_index + self.rng.random())
                reply = self._build_spoofed_reply(frame.target_ip, frame.sender_ip, frame.sender_mac)
                self.lan.call_later(delay, self.send, reply)
        super().receive_arp(frame)

    def _should_spoof_reply(self, frame: ArpFrame) -> bool:
        if not self._is_poisoning or frame.is_reply:
            return False
        if self.variant.is_denial:
            return not frame.sender_ip
        if frame.sender_mac in self.macs or not ("race" in self.variant.methods or self._replies_to_refreshes):
            return False
        poisoned_ips = [host.ip for owner, host in self.targets if owner.ip == frame.target_ip]
        is_resolution = frame.sender_ip not in (0, frame.target_ip)
        return frame.sender_ip in poisoned_ips or (self._replies_to_any_host and is_resolution and bool(poisoned_ips))

    def forward(self, packet: IpPacket) -> None:
        if self.variant.relay_mode == "drop" or packet.ttl <= 1:
            return
        if self.variant.relay_mode == "impersonate":
            if packet.expects_reply:
                self.send_ip(packet.src_ip, expects_reply=False, src_ip=packet.dst_ip)
            return
        if self.variant.relay_mode == "nat":
            self.route_packet(replace(packet, src_ip=self.ip, ttl=packet.ttl - 1))
            return
        # Only a packet from a local host shows which address its sender resolved to the attacker.
        spoofed_ip = packet.next_hop if self.lan.is_local(packet.src_ip) else None
        ttl = packet.ttl - 1 if self.variant.relay_mode == "kernel" else packet.ttl
        self.route_packet(replace(packet, ttl=ttl, spoofed_ip=spoofed_ip))
