"""Injects a simulated attack into a slice of a real capture.

Each real host gets a simulated counterpart that only replies to the attacker and maintains an ARP cache. While that
cache is poisoned, the real host's packets are redirected to the attacker.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from arpwarden import is_link_local, is_station
from arpwarden_training.simulator.attacker import Attacker
from arpwarden_training.simulator.frames import BROADCAST_IP, LINK_LOCAL_BASE, ArpFrame, IpPacket, SimulatedFrame
from arpwarden_training.simulator.host import SimulatedHost
from arpwarden_training.simulator.lan import SimulatedLan
from arpwarden_training.simulator.random_source import RandomSource
from arpwarden_training.simulator.router import SimulatedRouter
from arpwarden_training.site.capture_slices import CapturedFrame

MAX_SIMULATED_HOSTS = 250
MIN_SENSOR_PORT_FRACTION = 0.9  # a MAC that is an endpoint of this fraction of unicast frames is the sensor's port
REMOTE_IP_BASE = 0x6400_0000  # simulator addresses for IPv6 addresses that belong to no simulated host
LINK_LOCAL_PREFIX = 0xFE80 << 112
DOCUMENTATION_PREFIX = 0x3FFF << 112


class InjectedAttack(NamedTuple):
    frames: list[CapturedFrame]  # real and simulated, in time order
    attacker_macs: set[int]
    spoofed_ips: set[int]  # those with evidence in `frames`


def inject_attack(frames: Sequence[CapturedFrame], rng: RandomSource) -> InjectedAttack | None:
    """Attack one segment and IP version of `frames`.

    Return None if it has fewer than two hosts, or if the sensor would have captured no evidence of the attack.
    """
    arp_frames = [captured for captured in frames if isinstance(captured.frame, ArpFrame)]
    if not arp_frames:
        return None
    sample = rng.choice(arp_frames)
    scope = sample.segment, sample.is_ipv6
    scope_frames = [captured for captured in frames if (captured.segment, captured.is_ipv6) == scope]
    other_frames = [captured for captured in frames if (captured.segment, captured.is_ipv6) != scope]
    ips_by_mac = _discover_hosts([captured.frame for captured in scope_frames], sample.is_ipv6)
    if len(ips_by_mac) < 2:
        return None
    simulation = AttackSimulation(scope_frames, ips_by_mac, rng, frames[0].time, frames[-1].time)
    simulation.lan.run()
    if not simulation.spoofed_ips:
        return None
    merged_frames = sorted(other_frames + simulation.captured_frames, key=lambda captured: captured.time)
    return InjectedAttack(merged_frames, set(simulation.attacker.macs), simulation.spoofed_ips)


def _discover_hosts(frames: Sequence[SimulatedFrame], is_ipv6: bool) -> dict[int, list[int]]:
    """Return each MAC's undisputed addresses, most requested first. The first MAC is the probable gateway."""
    claimants_by_ip: defaultdict[int, set[int]] = defaultdict(set)
    requesters_by_ip: defaultdict[int, set[int]] = defaultdict(set)
    src_ips_by_mac: defaultdict[int, set[int]] = defaultdict(set)
    for frame in frames:
        if isinstance(frame, IpPacket):
            src_ips_by_mac[frame.src_mac].add(frame.src_ip)
        elif isinstance(frame, ArpFrame) and frame.sender_ip and is_station(frame.sender_mac):
            claimants_by_ip[frame.sender_ip].add(frame.sender_mac)
            if frame.is_reply:
                requesters_by_ip[frame.sender_ip].add(frame.dst_mac)
            else:
                requesters_by_ip[frame.target_ip].add(frame.sender_mac)
    ips_by_mac: defaultdict[int, list[int]] = defaultdict(list)
    for ip in sorted(claimants_by_ip, key=lambda ip: -len(requesters_by_ip[ip])):
        if len(claimants_by_ip[ip]) == 1 and (is_ipv6 or not is_link_local(ip)):
            (mac,) = claimants_by_ip[ip]
            ips_by_mac[mac].append(ip)
    # The gateway forwards packets from the most source addresses that are not its own.
    macs = sorted(ips_by_mac, key=lambda mac: -len(src_ips_by_mac[mac] - {0, *ips_by_mac[mac]}))
    # In IPv4, only hosts in the gateway's /16 are kept.
    return {mac: ips_by_mac[mac] for mac in macs if is_ipv6 or ips_by_mac[mac][0] >> 16 == ips_by_mac[macs[0]][0] >> 16}


class SensorVisibility:
    """Infers from the real `frames` which simulated frames the site's sensor would have captured."""

    def __init__(self, frames: Sequence[SimulatedFrame], rng: RandomSource) -> None:
        unicast_frames = [frame for frame in frames if not frame.dst_mac or is_station(frame.dst_mac)]
        endpoint_counts = Counter(mac for frame in unicast_frames for mac in (frame.src_mac, frame.dst_mac))
        self._captures_ip = any(isinstance(frame, IpPacket) for frame in frames)
        self._captures_unicast = bool(unicast_frames)
        self._is_cooked_capture = bool(endpoint_counts.pop(0, 0))  # Linux's `any` device omits the destination MAC
        candidates = [
            mac
            for mac, count in endpoint_counts.most_common(2)
            if count >= MIN_SENSOR_PORT_FRACTION * len(unicast_frames) or self._is_cooked_capture
        ]
        self.port_mac = rng.choice(candidates) if candidates else None  # None for a mirror of the whole switch

    def observe(self, frame: ArpFrame | IpPacket) -> ArpFrame | IpPacket | None:
        """Return `frame` as the sensor would record it, or None if the sensor would not."""
        if isinstance(frame, IpPacket) and not self._captures_ip:
            return None
        if not is_station(frame.dst_mac):
            return frame
        if not self._captures_unicast or self.port_mac not in (None, frame.src_mac, frame.dst_mac):
            return None
        return replace(frame, dst_mac=0) if self._is_cooked_capture else frame


class SiteGateway(SimulatedRouter):
    def send_router_advertisement(self) -> None:
        """Send nothing, since the capture has the real router's advertisements."""


class SiteAttacker(Attacker):
    """An attacker that targets the first of the existing hosts instead of creating its victims."""

    def _choose_victims(self, count: int) -> list[SimulatedHost]:
        return super()._choose_victims(count) if self.variant.is_denial else self.lan.hosts[:count]

    def _choose_peer(self) -> SimulatedHost:
        candidates = [host for host in self.lan.hosts if host not in self.victims]
        return candidates[0] if candidates and self.rng.draw_bool(0.25) else self.lan.gateway


class AttackSimulation:
    """Replays `real_frames`, of one segment and IP version, on a simulated LAN with an attacker.

    `start` and `end` are seconds of capture time.
    """

    def __init__(
        self,
        real_frames: Sequence[CapturedFrame],
        ips_by_mac: dict[int, list[int]],
        rng: RandomSource,
        start: float,
        end: float,
    ) -> None:
        self.lan = lan = SimulatedLan(rng, start=rng.uniform(0, min(end - start, 100)), duration=end - start + 0.001)
        lan.is_ipv6 = real_frames[0].is_ipv6
        self.captured_frames: list[CapturedFrame] = []
        self.spoofed_ips: set[int] = set()
        self._time_offset = start - lan.start  # capture time minus simulated time
        self._segment = real_frames[0].segment
        self._visibility = SensorVisibility([captured.frame for captured in real_frames], rng)
        # The mapping between real IPv6 addresses and the simulator's 32-bit ones.
        self._simulated_ips = {0: 0}
        self._real_ips = {0: 0, BROADCAST_IP: BROADCAST_IP}
        self._ipv6_prefix = min(map(min, ips_by_mac.values())) >> 64 << 64  # global prefixes sort before link-local
        self._create_hosts(ips_by_mac, {ip for captured in real_frames for ip in _get_used_ips(captured.frame)})
        self.attacker = SiteAttacker(lan)
        self.attacker.router_ip = lan.gateway.ip
        for owner, poisoned_host in self.attacker.targets:
            poisoned_host.update_cache(owner.ip, owner.mac)
        lan.taps.append(self._capture_simulated_frame)
        for captured in real_frames:
            lan.call_later(captured.time - self._time_offset, self._replay_real_frame, captured)

    def _create_hosts(self, ips_by_mac: dict[int, list[int]], used_ips: set[int]) -> None:
        lan = self.lan
        gateway_mac, *host_macs = ips_by_mac
        lan.rng.shuffle(host_macs)
        # The host at the sensor's port is the first victim, since attacks on other hosts are mostly invisible there.
        host_macs.sort(key=lambda mac: mac != self._visibility.port_mac)
        if not lan.is_ipv6:
            gateway_ip = ips_by_mac[gateway_mac][0]
            host_bits = max(ips[0] ^ gateway_ip for ips in ips_by_mac.values()).bit_length()
            lan.set_subnet(gateway_ip, max(1 << host_bits, 256), used_ips)

        def map_ips(mac: int) -> list[int]:
            return [self._to_simulated_ip(ip, is_local=True) for ip in ips_by_mac[mac]]

        lan.gateway = SiteGateway(lan, map_ips(gateway_mac)[0], gateway_mac)
        lan.hosts = [SimulatedHost(lan, map_ips(mac)[0], mac=mac) for mac in host_macs[:MAX_SIMULATED_HOSTS]]
        for host in (lan.gateway, *lan.hosts):
            host.router_ip = lan.gateway.ip
            for ip in map_ips(host.mac)[1:]:
                host.add_ip(ip)

    def _to_simulated_ip(self, real_ip: int, is_local: bool = False) -> int:
        if self.lan.is_ipv6 and real_ip not in self._simulated_ips:
            simulated_ip = self.lan.allocate_ip() if is_local else REMOTE_IP_BASE + len(self._simulated_ips)
            self._simulated_ips[real_ip] = simulated_ip
            self._real_ips[simulated_ip] = real_ip
        return self._simulated_ips.get(real_ip, real_ip)

    def _to_real_ip(self, simulated_ip: int) -> int:
        if not self.lan.is_ipv6:
            return simulated_ip
        if simulated_ip in self._real_ips:
            return self._real_ips[simulated_ip]
        if simulated_ip >> 16 == LINK_LOCAL_BASE >> 16:
            return LINK_LOCAL_PREFIX | simulated_ip
        return (self._ipv6_prefix if self.lan.is_local(simulated_ip) else DOCUMENTATION_PREFIX) | simulated_ip

    def _replay_real_frame(self, captured: CapturedFrame) -> None:
        frame = captured.frame
        if isinstance(frame, IpPacket) and self._redirect_if_poisoned(frame):
            return
        self.captured_frames.append(captured)
        if isinstance(frame, ArpFrame):
            self._deliver_real_arp(frame)

    def _redirect_if_poisoned(self, packet: IpPacket) -> bool:
        """If the sender's cache entry for the next hop is poisoned, send `packet` to that MAC and return True."""
        for owner, poisoned_host in self.attacker.targets:
            entry = poisoned_host.arp_cache.get(owner.ip)
            if packet.src_mac == poisoned_host.mac and packet.dst_mac == owner.mac and entry and entry.mac != owner.mac:
                redirected = replace(packet, dst_mac=entry.mac, next_hop=owner.ip)
                poisoned_host.send(_map_ips(redirected, self._to_simulated_ip))
                return True
        return False

    def _deliver_real_arp(self, frame: ArpFrame) -> None:
        is_broadcast = not is_station(frame.dst_mac)
        sender_ip = self._to_simulated_ip(frame.sender_ip)
        for owner, poisoned_host in self.attacker.targets:
            if sender_ip == owner.ip and (is_broadcast or frame.dst_mac == poisoned_host.mac):
                poisoned_host.update_cache(owner.ip, frame.sender_mac)
        if is_broadcast:
            self.attacker.receive(_map_ips(frame, self._to_simulated_ip))

    def _capture_simulated_frame(self, frame: SimulatedFrame, _sender: object, _receivers: object) -> None:
        assert isinstance(frame, ArpFrame | IpPacket)
        if self.lan.now >= self.lan.start and (observed := self._visibility.observe(frame)):
            time = self.lan.now + self._time_offset
            real_frame = _map_ips(observed, self._to_real_ip)
            self.captured_frames.append(CapturedFrame(time, self._segment, self.lan.is_ipv6, real_frame))
            if frame.spoofed_ip:
                self.spoofed_ips.add(self._to_real_ip(frame.spoofed_ip))


def _get_used_ips(frame: ArpFrame | IpPacket) -> tuple[int, ...]:
    return (frame.sender_ip,) if isinstance(frame, ArpFrame) else (frame.src_ip, frame.dst_ip)


def _map_ips(frame: ArpFrame | IpPacket, map_ip: Callable[[int], int]) -> ArpFrame | IpPacket:
    if isinstance(frame, ArpFrame):
        return replace(frame, sender_ip=map_ip(frame.sender_ip), target_ip=map_ip(frame.target_ip))
    return replace(frame, src_ip=map_ip(frame.src_ip), dst_ip=map_ip(frame.dst_ip))
