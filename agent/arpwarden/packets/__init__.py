"""Batches of traffic as columns: raw `Frames` from a source, and decoded `Packets`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from arpwarden.packets.columns import Column as Column
from arpwarden.packets.columns import Int32, Int64, UInt8, UInt16, UInt32
from arpwarden.packets.messages import Arp as Arp
from arpwarden.packets.messages import (
    Bpdus,
    Dhcp,
    Dhcpv6,
    Dns,
    Fhrp,
    Icmp,
    Mqtt,
    Redirects,
    RouterAdvertisements,
    RouterOptions,
    SelfReports,
)
from arpwarden.packets.messages import Leases as Leases

SECOND = 1_000_000  # times are integer microseconds
LOWER_HALF = (1 << 64) - 1
ROUTER_ADVERT = 134  # ICMPv6 type


def whole_ip(prefix: int, rest: int) -> int:
    """Return the address whose upper 64 bits are `prefix` and lower 64 bits are `rest`. Both may be signed."""
    return (prefix & LOWER_HALF) << 64 | rest & LOWER_HALF


class Segment(NamedTuple):
    """One broadcast domain. Bindings on different segments are independent."""

    interface: str | None = None
    tunnel: str | None = None
    vlans: tuple[int, ...] = ()  # outermost first

    @property
    def vlan(self) -> int | None:
        """The innermost VLAN ID, or None if the segment is untagged."""
        return self.vlans[-1] if self.vlans else None

    def __str__(self) -> str:
        vlans = "VLAN " + ".".join(map(str, self.vlans)) if self.vlans else None
        return ", ".join(part for part in (self.interface, self.tunnel, vlans) if part)


@dataclass(slots=True)
class Frames:
    """Undecoded frames in one buffer. The source may reuse the buffer when the next batch is requested."""

    data: Column  # uint8
    start: Column  # offset of each frame in `data`
    length: Column  # captured bytes
    number: Column  # frame number, as in Wireshark
    time: Column  # microseconds since the Unix epoch
    link: Column  # LINKTYPE_ number
    interface: Column  # index into `interfaces`
    interfaces: Sequence[str | None] = (None,)
    vlan: Column | None = None  # VLAN ID that was stripped from the frame; 0 for none
    outgoing: Column | None = None  # true where this host sent the frame
    unwrap: bool = True  # whether to decapsulate tunnels
    dropped: int = 0  # frames lost since the previous batch


@dataclass(slots=True)
class Transport:
    """One value for each packet of a batch; zero where it has no such field. Lengths are bytes, from the headers."""

    src_port: Int32  # TCP and UDP
    dst_port: Int32
    tcp_flags: Int32
    header_length: Int32  # of TCP or UDP
    body_length: Int32  # everything after the IP header and its extensions
    ip_length: Int32


class Excerpt(NamedTuple):
    """A captured ARP or neighbour discovery frame, truncated at the end of its message."""

    number: int
    time: int  # microseconds since the Unix epoch
    link: int  # LINKTYPE_ number
    segment: Segment
    vlan: int  # VLAN ID that was stripped from the frame; 0 for none
    content: bytes
    length: int  # captured bytes before truncation
    mac: int  # sender MAC
    ips: tuple[int, int]  # sender and target address
    is_cited: bool = False  # another protocol, cited by an alert: `content` is its headers, and `ips` is (0, 0)


@dataclass(slots=True)
class Packets:
    """Header fields of the innermost frame of each packet; zero where it has no such field. Contains no payload.

    The columns that declare a dtype are read from headers, and are reset when a tunnel is decapsulated.
    """

    number: Column  # frame number, as in Wireshark
    time: Column  # microseconds since the Unix epoch
    clock: Column  # monotonic packet time: microseconds since the first packet
    segment: Column  # index into `segments`
    src_mac: Int64
    dst_mac: Int64
    src_ip: UInt32  # IPv4
    dst_ip: UInt32
    ttl: UInt8  # or IPv6 hop limit
    protocol: UInt8  # IP protocol number
    dst_port: UInt16  # UDP
    outgoing: Column  # true where this host sent the frame
    arp: Arp
    leases: Leases
    segments: Sequence[Segment]
    ipv6: Column | None = None  # int64, shape (n, 4): the halves of source and destination; None if no packet is IPv6
    transport: Transport | None = None  # may be None unless the plugin sets `wants_transport`
    excerpts: Sequence[Excerpt] = ()  # only if a responder overrides `observe`
    dhcp: Dhcp = field(default_factory=Dhcp.get_empty)
    dhcpv6: Dhcpv6 = field(default_factory=Dhcpv6.get_empty)
    dns: Dns = field(default_factory=Dns.get_empty)
    icmp: Icmp = field(default_factory=Icmp.get_empty)
    redirects: Redirects = field(default_factory=Redirects.get_empty)
    router_advertisements: RouterAdvertisements = field(default_factory=RouterAdvertisements.get_empty)
    router_options: RouterOptions = field(default_factory=RouterOptions.get_empty)
    fhrp: Fhrp = field(default_factory=Fhrp.get_empty)
    bpdus: Bpdus = field(default_factory=Bpdus.get_empty)
    self_reports: SelfReports = field(default_factory=SelfReports.get_empty)
    mqtt: Mqtt = field(default_factory=Mqtt.get_empty)  # empty if `transport` is None

    def __len__(self) -> int:
        return len(self.number)

    def get_src_ips(self, rows: Column) -> tuple[Column, Column]:
        """Return the source addresses of the packets at the indexes `rows`, as int64 columns of prefix and IP."""
        return self._get_ips(rows, self.src_ip, 0)

    def get_dst_ips(self, rows: Column) -> tuple[Column, Column]:
        """Return the destination addresses of the packets at the indexes `rows`, as int64 columns of prefix and IP."""
        return self._get_ips(rows, self.dst_ip, 2)

    def _get_ips(self, rows: Column, ipv4_column: Column, ipv6_index: int) -> tuple[Column, Column]:
        ipv4 = ipv4_column[rows].astype("int64")
        if self.ipv6 is None:
            return ipv4 & 0, ipv4
        # A packet has one IP version, and the columns of the other are zero.
        return self.ipv6[rows, ipv6_index], self.ipv6[rows, ipv6_index + 1] | ipv4
