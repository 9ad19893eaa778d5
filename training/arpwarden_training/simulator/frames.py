"""Simulated frames and their serialisation as Ethernet."""

import struct
from collections.abc import Callable
from dataclasses import dataclass

ETHERTYPE_IPV4, ETHERTYPE_ARP, ETHERTYPE_VLAN, ETHERTYPE_IPV6 = 0x0800, 0x0806, 0x8100, 0x86DD
ICMP, UDP, ICMPV6, VRRP = 1, 17, 58, 112
ROUTER_SOLICITATION, ROUTER_ADVERTISEMENT, NEIGHBOUR_SOLICITATION, NEIGHBOUR_ADVERTISEMENT = range(133, 137)
ARP_REQUEST, ARP_REPLY = 1, 2
SOURCE_LINK_LAYER_OPTION, TARGET_LINK_LAYER_OPTION = 1, 2
OVERRIDE_FLAG = 0x20
BOOTREQUEST, BOOTREPLY = 1, 2
DHCP_REQUEST, DHCP_ACK = 3, 5
DHCP_SERVER_PORT, DHCP_CLIENT_PORT = 67, 68
DHCP_MAGIC_COOKIE = 0x6382_5363
LINK_LOCAL_BASE = 0xA9FE_0000  # 169.254.0.0/16, which maps to fe80::/64 in IPv6
BROADCAST_IP = 0xFFFF_FFFF  # maps to the all-nodes group in IPv6

Ipv6Mapper = Callable[[int], bytes]  # from a simulated address to a packed IPv6 address


@dataclass(slots=True, kw_only=True)
class SimulatedFrame:
    src_mac: int
    dst_mac: int
    spoofed_ip: int | None = None  # ground truth: this frame is evidence that the address is spoofed

    def build_ipv4_body(self) -> bytes:
        """Return the bytes from the EtherType on, for an IPv4 network."""
        raise NotImplementedError

    def build_ipv6_body(self, to_ipv6: Ipv6Mapper) -> bytes:
        """Return the bytes from the EtherType on, for an IPv6 network."""
        raise NotImplementedError

    def to_bytes(self, vlan: int = 0, to_ipv6: Ipv6Mapper | None = None) -> bytes:
        """Serialise the frame: tagged unless `vlan` is 0, and as IPv6 if `to_ipv6` is given."""
        tag = struct.pack("!HH", ETHERTYPE_VLAN, vlan) if vlan else b""
        body = self.build_ipv6_body(to_ipv6) if to_ipv6 else self.build_ipv4_body()
        return self.dst_mac.to_bytes(6) + self.src_mac.to_bytes(6) + tag + body


@dataclass(slots=True, kw_only=True)
class ArpFrame(SimulatedFrame):
    """An ARP frame or, in IPv6, the equivalent neighbour discovery message."""

    is_reply: bool
    sender_mac: int
    sender_ip: int
    target_ip: int
    is_router_advertisement: bool = False

    def build_ipv4_body(self) -> bytes:
        operation = ARP_REPLY if self.is_reply else ARP_REQUEST
        target_mac = self.dst_mac if self.is_reply else 0
        addresses = self.sender_mac.to_bytes(6), self.sender_ip, target_mac.to_bytes(6), self.target_ip
        return struct.pack("!HHHBBH6sI6sI", ETHERTYPE_ARP, 1, ETHERTYPE_IPV4, 6, 4, operation, *addresses)

    def build_ipv6_body(self, to_ipv6: Ipv6Mapper) -> bytes:
        option_type = SOURCE_LINK_LAYER_OPTION
        if self.is_router_advertisement:
            header = struct.pack("B15x", ROUTER_ADVERTISEMENT)
        elif self.is_reply or self.target_ip == self.sender_ip:
            header = struct.pack("B3xB3x", NEIGHBOUR_ADVERTISEMENT, OVERRIDE_FLAG) + to_ipv6(self.sender_ip)
            option_type = TARGET_LINK_LAYER_OPTION
        elif self.target_ip:
            header = struct.pack("B7x", NEIGHBOUR_SOLICITATION) + to_ipv6(self.target_ip)
        else:
            header = struct.pack("B7x", ROUTER_SOLICITATION)
        option = struct.pack("BB6s", option_type, 1, self.sender_mac.to_bytes(6))
        dst_ip = BROADCAST_IP if self.target_ip in (0, self.sender_ip) else self.target_ip
        return _build_ipv6(to_ipv6(self.sender_ip), to_ipv6(dst_ip), 255, ICMPV6, header + option)


@dataclass(slots=True, kw_only=True)
class IpPacket(SimulatedFrame):
    src_ip: int
    dst_ip: int
    ttl: int
    protocol: int = ICMP
    payload: bytes = bytes(8)
    expects_reply: bool = False
    next_hop: int = 0  # the IP that the sender resolved to `dst_mac`

    def build_ipv4_body(self) -> bytes:
        fields = 20 + len(self.payload), self.ttl, self.protocol, self.src_ip, self.dst_ip
        return struct.pack("!HBxH4xBB2xII", ETHERTYPE_IPV4, 0x45, *fields) + self.payload

    def build_ipv6_body(self, to_ipv6: Ipv6Mapper) -> bytes:
        return _build_ipv6(to_ipv6(self.src_ip), to_ipv6(self.dst_ip), self.ttl, self.protocol, self.payload)


def _build_ipv6(src_ip: bytes, dst_ip: bytes, hop_limit: int, protocol: int, payload: bytes) -> bytes:
    return struct.pack("!HB3xHBB", ETHERTYPE_IPV6, 0x60, len(payload), protocol, hop_limit) + src_ip + dst_ip + payload


def build_udp(port: int, payload: bytes = b"") -> bytes:
    """Return a UDP datagram with `port` as both source and destination."""
    return struct.pack("!HHH2x", port, port, 8 + len(payload)) + payload


def build_dhcp(message_type: int, client_mac: int, ip: int) -> bytes:
    """Return a UDP datagram with a `DHCP_REQUEST` or `DHCP_ACK` for `ip`."""
    is_ack = message_type == DHCP_ACK
    operation = BOOTREPLY if is_ack else BOOTREQUEST
    assigned_ip = ip if is_ack else 0
    bootp = struct.pack("!BBB13xI8x6s202xI", operation, 1, 6, assigned_ip, client_mac.to_bytes(6), DHCP_MAGIC_COOKIE)
    options = struct.pack("!BBBBBIB", 53, 1, message_type, 50, 4, ip, 255)  # message type, requested IP, end
    return build_udp(DHCP_CLIENT_PORT if is_ack else DHCP_SERVER_PORT, bootp + options)
