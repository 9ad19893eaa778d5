"""The role of a frame: how it relates a MAC to an IP address."""

from bisect import bisect_left
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from arpwarden import Column, Moment, Packets, Segment, is_station, whole_ip


class FrameRole(IntEnum):
    """The order matters: from `IP_PACKET` on a frame has a local IP, and from `REQUEST` on it is ARP or NDP."""

    IGNORED = 0
    ROUTED = 1  # a forwarded packet from another network
    FHRP_HELLO = 2  # VRRP, HSRP or GLBP
    IP_PACKET = 3  # a packet from the address, with an initial TTL
    RELAYED = 4  # a forwarded packet from the address, one hop from its origin
    REQUEST = 5  # a repeated request
    NEW_REQUEST = 6  # a request for a target that the sender has not requested recently
    GRATUITOUS = 7
    ROUTER_ADVERTISEMENT = 8
    UNSOLICITED_REPLY = 9
    FIRST_REPLY = 10  # the first reply to a broadcast request
    DUPLICATE_REPLY = 11  # a further reply to a broadcast request, from another MAC
    UNICAST_POLL_REPLY = 12  # a reply to a unicast request


ROLES = tuple(FrameRole)
PACKET_ROLES = (FrameRole.IP_PACKET, FrameRole.RELAYED)
REQUEST_ROLES = (FrameRole.REQUEST, FrameRole.NEW_REQUEST)
SOLICITED_ROLES = (FrameRole.FIRST_REPLY, FrameRole.DUPLICATE_REPLY, FrameRole.UNICAST_POLL_REPLY)
CLAIM_ROLES = ROLES[FrameRole.REQUEST :]
ASSERTION_ROLES = ROLES[FrameRole.REQUEST : FrameRole.FIRST_REPLY]  # claims that no host asked for


class ClassifiedFrame(NamedTuple):
    at: Moment
    segment: Segment
    role: FrameRole
    is_ipv6: bool
    mac: int  # the ARP or NDP sender; for other frames, the Ethernet source
    src_mac: int
    dst_mac: int
    is_outgoing: bool
    ip: int  # the ARP or NDP sender, or a local IP source; otherwise 0
    peer_ip: int  # the ARP or NDP target, or the IP destination
    # Precursors of a claim: recent frames about the same `mac` and `ip`
    follows_resolution: bool = False  # `mac` requested `ip`
    follows_probe: bool = False
    follows_dhcp_request: bool = False
    follows_dhcp_ack: bool = False
    denies_probe: bool = False  # another MAC has just probed for `ip`

    @property
    def is_multicast(self) -> bool:
        """Includes broadcast. A Linux cooked capture has `dst_mac` 0 for any frame that is not broadcast."""
        return self.dst_mac != 0 and not is_station(self.dst_mac)


class ClassifiedBatch:
    """The classification of `packets`. Indexing it builds the `ClassifiedFrame` of one row.

    Frames with the same segment, role and IP have the same value in `groups`; with the same MAC too, also in `keys`.
    `arp_targets` (in 32 bits) and each of the `precursor_flags` have a row per ARP or NDP frame.
    """

    def __init__(
        self,
        packets: Packets,
        *,
        keys: Column,
        groups: Column,
        roles: Column,
        is_ipv6: Column,
        macs: Column,
        arp_targets: Column,
        precursor_flags: Sequence[Column],
    ) -> None:
        self.keys = keys
        self.groups = groups
        self.roles = roles
        self.arp_targets = arp_targets
        self._segments = packets.segments
        self._ipv6_halves = packets.ipv6
        # Memory views return single items faster than arrays do, and as Python values.
        leading_columns = (packets.number, packets.time, packets.clock, packets.segment, roles, is_ipv6)
        address_columns = (macs, packets.src_mac, packets.dst_mac, packets.outgoing, packets.src_ip, packets.dst_ip)
        self._columns = [column.data for column in (*leading_columns, *address_columns)]
        arp = packets.arp
        self._arp_rows = arp.row.data
        self._arp_halves = [
            column.data for column in (arp.sender_prefix, arp.sender_ip, arp.target_prefix, arp.target_ip)
        ]
        self._precursor_flags = [column.data for column in precursor_flags]

    def __getitem__(self, row: int) -> ClassifiedFrame:
        number, time, clock, segment_index, role, is_ipv6, mac, src_mac, dst_mac, is_outgoing, ip, peer_ip = [
            column[row] for column in self._columns
        ]
        halves: list[int] = []
        flags: list[int] = []
        if role >= FrameRole.REQUEST:
            arp_index = bisect_left(self._arp_rows, row)
            halves = [column[arp_index] for column in self._arp_halves]
            flags = [column[arp_index] for column in self._precursor_flags]
        elif is_ipv6 and self._ipv6_halves is not None:
            halves = self._ipv6_halves[row].tolist()
        if halves:
            ip = whole_ip(*halves[:2])
            peer_ip = whole_ip(*halves[2:])
        if role < FrameRole.IP_PACKET:
            ip = 0
        at = Moment(number, time, clock)
        segment = self._segments[segment_index]
        link_fields = _intern(mac), _intern(src_mac), _intern(dst_mac), is_outgoing
        ips = _intern(ip), _intern(peer_ip)
        return ClassifiedFrame(at, segment, ROLES[role], is_ipv6, *link_fields, *ips, *flags)  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def _intern(address: int) -> int:
    """Return one object for equal addresses, since the state keeps several frames of each host."""
    return address
