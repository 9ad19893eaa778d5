"""A host's automatic behaviour, modelled on Linux: address resolution, neighbour cache, replies and forwarding."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from tests.support import wire

REMOTE_IPS = {4: "203.0.113.5", 6: "2001:db8:ffff::5"}
UNSPECIFIED_IPS = {4: "0.0.0.0", 6: "::"}
INITIAL_TTLS = {"linux": 64, "windows": 128, "embedded": 255}
NEVER = float("-inf")
LOCK_TIME_SECONDS = 1  # Linux keeps the first of two ARP replies that arrive within this time


def get_ip_version(ip):
    return 6 if ":" in ip else 4


@cache
def get_network_prefix(ip):
    return wire.pack_ip(ip)[: 8 if ":" in ip else 3]


def is_link_local(ip):
    return ip.startswith(("fe80:", "169.254."))


class Packet(NamedTuple):
    src: str
    dst: str
    ttl: int
    expects_response: bool


class AnswerRule(NamedTuple):
    """How a host answers requests for an address, instead of one immediate reply with its own MAC."""

    macs: Iterator[str]  # infinite
    src: str | None
    delay: float
    repeats: tuple  # delays of further replies


@dataclass
class CacheEntry:
    mac: str
    updated_at: float
    confirmed_at: float = NEVER
    is_probing: bool = False


@dataclass(eq=False)
class IpStack:
    lan: object
    mac: str
    addresses: list
    routers: dict
    system: str = "linux"  # or windows, or embedded
    vlan: int = 0
    is_on: bool = True
    role: str = "host"  # or router, relay, nat, or bridge: a relay that does not decrement the TTL
    request_source_mac: str | None = None
    other_macs: set = field(default_factory=set)
    data_macs: list = field(default_factory=list)
    on_link: set = field(default_factory=set)
    answer_rules: dict = field(default_factory=dict)
    cache: dict = field(default_factory=dict)
    pending_packets: dict = field(default_factory=dict)  # by unresolved next hop

    @property
    def link_local(self):
        return self.select_source_ip("fe80::")

    def select_source_ip(self, peer):
        """Return the newest IPv6 address or the first IPv4 address, preferring the scope of `peer`."""
        version = get_ip_version(peer)
        candidates = [ip for ip in self.addresses if get_ip_version(ip) == version]
        if version == 6:
            candidates.reverse()
        return min(
            candidates, key=lambda ip: is_link_local(ip) != is_link_local(peer), default=UNSPECIFIED_IPS[version]
        )

    def transmit_request(self, target, ip, mac, src, dst=None, encapsulate=bytes, hardware=1):
        if get_ip_version(target) == 4:
            body = wire.build_arp_body(1, mac, ip, target, hardware)
            frame = wire.build_ethernet(src, dst or wire.BROADCAST_MAC, 0x806, body)
        else:
            is_probe = ip in UNSPECIFIED_IPS.values()
            dst_ip = target if dst else wire.get_solicited_node(target)
            body = bytes(4) + wire.pack_ip(target) + wire.build_link_option(1, None if is_probe else mac)
            frame = wire.build_icmp6(src, dst or wire.get_group_mac(dst_ip), ip, dst_ip, 135, body)
        self.lan.transmit_frame(
            self, encapsulate(frame), lambda host: host._handle_request(target, ip, mac, bool(dst)), True
        )

    def transmit_reply(self, ip, mac, src, dst, dst_ip, flags="o", encapsulate=bytes, hardware=1, extension=None):
        """`flags` are NDP's Router, Solicited and Override. Linux includes the MAC only with Override."""
        if get_ip_version(ip) == 4:
            frame = wire.build_ethernet(src, dst, 0x806, wire.build_arp_body(2, mac, ip, dst_ip, hardware, dst))
            confirms = dst != wire.BROADCAST_MAC
        else:
            bits = sum(bit for flag, bit in zip("rso", (128, 64, 32), strict=True) if flag in flags)
            body = bytes([bits, 0, 0, 0]) + wire.pack_ip(ip) + wire.build_link_option(2, mac if "o" in flags else None)
            frame = wire.build_icmp6(src, dst, ip, dst_ip, 136, body, extension)
            confirms = "s" in flags
        self.lan.transmit_frame(
            self, encapsulate(frame), lambda host: host.update_cache(ip, mac, confirms, overrides=ip == dst_ip), True
        )

    def originate_packet(self, src, dst, expects_response=True):
        self.route_packet(Packet(src, dst, INITIAL_TTLS[self.system], expects_response))

    def route_packet(self, packet):
        if not self.is_on or packet.src in UNSPECIFIED_IPS.values():
            return
        next_hop = packet.dst if self._is_on_link(packet.dst) else self.routers[get_ip_version(packet.dst)]
        entry = self.cache.get(next_hop)
        if entry and self.system == "embedded" and self.lan.now - entry.updated_at > 120:
            del self.cache[next_hop]
        if next_hop not in self.cache:
            if next_hop not in self.pending_packets:
                own_ip = packet.src if packet.src in self.addresses else self.select_source_ip(next_hop)
                self._resolve_address(next_hop, own_ip, 3)
            self.pending_packets[next_hop] = packet
            return
        if self.system != "embedded" and not entry.is_probing and self.lan.now - entry.confirmed_at > 30:
            entry.is_probing = True
            self.lan.call_later(5 if self.system == "linux" else 0.001, self._refresh_entry, next_hop, entry, 3)
        src = self.data_macs[wire.pack_ip(packet.dst)[-1] % len(self.data_macs)] if self.data_macs else self.mac
        build = wire.build_packet if get_ip_version(next_hop) == 4 else wire.build_packet6
        datagram = wire.build_udp(2575, b"")
        frame = build(src, entry.mac, packet.src, packet.dst, protocol=17, body=datagram, ttl=packet.ttl)
        self.lan.transmit_frame(self, frame, lambda host: host._handle_packet(packet))

    def update_cache(self, ip, mac, confirms=False, overrides=False, may_create=False):
        now = self.lan.now
        entry = self.cache.get(ip)
        if not entry:
            if not may_create and ip not in self.pending_packets:
                return
            entry = self.cache[ip] = CacheEntry(mac, now)
        if entry.mac != mac:
            has_lock_time = self.system == "linux" and get_ip_version(ip) == 4
            if has_lock_time and not overrides and now - entry.updated_at < LOCK_TIME_SECONDS:
                return
            entry.mac = mac
            entry.confirmed_at = NEVER
        entry.updated_at = now
        if confirms:
            entry.confirmed_at = now
        if packet := self.pending_packets.pop(ip, None):
            self.route_packet(packet)

    def _is_on_link(self, ip):
        is_in_subnet = get_network_prefix(ip) in map(get_network_prefix, self.addresses)
        return is_link_local(ip) or ip in self.on_link or is_in_subnet

    def _resolve_address(self, ip, own_ip, attempt_count):
        if ip in self.cache or not attempt_count:
            self.pending_packets.pop(ip, None)
        else:
            self.transmit_request(ip, own_ip, self.mac, self.request_source_mac or self.mac)
            self.lan.call_later(1.02, self._resolve_address, ip, own_ip, attempt_count - 1)

    def _refresh_entry(self, ip, entry, attempt_count):
        if self.lan.now - entry.confirmed_at < 30 or self.cache.get(ip) is not entry:
            entry.is_probing = False
        elif attempt_count:
            own_ip = self.select_source_ip(ip) if get_ip_version(ip) == 4 else self.link_local
            self.transmit_request(ip, own_ip, self.mac, self.request_source_mac or self.mac, entry.mac)
            self.lan.call_later(1.02, self._refresh_entry, ip, entry, attempt_count - 1)
        else:
            del self.cache[ip]

    def _handle_request(self, target, ip, mac, is_unicast):
        is_probe = ip in UNSPECIFIED_IPS.values()
        is_own_target = target in self.addresses
        if not is_probe and ip not in self.addresses and (is_own_target or get_ip_version(ip) == 4):
            self.update_cache(ip, mac, overrides=is_own_target or ip == target, may_create=is_own_target)
        # Linux drops a request whose sender is its own address; Windows defends the address.
        if ip == target or ip in self.addresses:
            if is_own_target and ip == target and self.system == "windows":
                self.transmit_reply(target, self.mac, self.mac, mac, ip)
            return
        dst, dst_ip = (wire.get_group_mac("ff02::1"), "ff02::1") if ip == "::" else (mac, ip)
        conditions = {"r": self.role == "router", "s": not is_probe, "o": not is_unicast}
        flags = "".join(flag for flag, is_set in conditions.items() if is_set)
        if rule := self.answer_rules.get(target):
            claimed_mac = next(rule.macs)
            arguments = target, claimed_mac, rule.src or claimed_mac, dst, dst_ip
            self.lan.call_later(rule.delay, self.transmit_reply, *arguments, flags + "o")
            for delay in rule.repeats:
                self.lan.call_later(rule.delay + delay, self.transmit_reply, *arguments, "ro")
        elif is_own_target:
            self.transmit_reply(target, self.mac, self.mac, dst, dst_ip, flags)

    def _handle_packet(self, packet):
        if packet.dst in self.addresses:
            if packet.expects_response:
                self.originate_packet(packet.dst, packet.src, expects_response=False)
        elif self.role == "router" and not self._is_on_link(packet.dst):
            if packet.expects_response:
                self.lan.call_later(0.02, self.route_packet, Packet(packet.dst, packet.src, 59, False))
        elif self.role == "nat":
            self.route_packet(packet._replace(src=self.select_source_ip(packet.dst), ttl=packet.ttl - 1))
            if packet.expects_response:
                self.lan.call_later(0.022, self.route_packet, Packet(packet.dst, packet.src, 58, False))
        elif self.role != "host" and packet.ttl > 1:
            self.route_packet(packet if self.role == "bridge" else packet._replace(ttl=packet.ttl - 1))
