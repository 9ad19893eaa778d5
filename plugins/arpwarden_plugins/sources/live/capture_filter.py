"""The kernel filter. It truncates each frame to the bytes that the decoder reads, so that no patient data is copied.

It is generated from the decoder's protocol table. A protocol that carries others has a parser here, under a label
with its name. A filter cannot loop, so each repeated header has a limit.
"""

from collections.abc import Collection, Iterable

from arpwarden.decode.protocols import MAX_ICMPV6_FRAGMENT_OFFSET, PROTOCOLS, Carrier, Protocol
from arpwarden_plugins.bpf import Instruction, Opcode, Program
from arpwarden_plugins.sources.live.filter_blocks import (
    MAX_IP_LENGTH,
    PROTOCOLS_BY_NAME,
    TOO_DEEP_LENGTH,
    UDP_HEADER_BYTES,
    Slot,
    advance_by,
    advance_by_accumulator,
    jump_if_any_equal,
    jump_if_shorter,
    jump_to,
    keep_bytes,
    select_interfaces,
    skip_ethernet_header,
    skip_ipv4_header,
    store_field,
    store_packet_end,
)
from arpwarden_plugins.sources.live.tunnel_filter import skip_tunnel

MAX_VLAN_TAGS = 7  # besides the one that the kernel strips
MAX_TUNNEL_DEPTH = 2
MAX_EXTENSIONS_BEFORE_FRAGMENT = 12
MAX_EXTENSIONS_AFTER_FRAGMENT = 4
SIZED_EXTENSIONS = (0, 43, 60)  # hop-by-hop options, routing and destination options
FRAGMENT = 44
ON_LINK_HOP_LIMIT = 255
IPV6_HEADER_BYTES = 40
ICMP_TYPE_AND_CODE_BYTES = 2
TCP_BYTES_THROUGH_FLAGS = 14


def build_filter(
    interface_indexes: Iterable[int], stp_port_indexes: Iterable[int], tunnel_sender_ips: Collection[int]
) -> Program:
    """Accept the frames of `interface_indexes` and the BPDUs of `stp_port_indexes`."""
    return [
        *select_interfaces(interface_indexes, stp_port_indexes),
        Instruction(
            Opcode.LOAD_CONSTANT, MAX_IP_LENGTH
        ),  # the kernel requires that every slot is written before it is read
        *(Instruction(Opcode.STORE_SLOT, slot) for slot in Slot),
        Instruction(Opcode.SET_X, 0),
        *(skip_tunnel(tunnel_sender_ips) * MAX_TUNNEL_DEPTH if tunnel_sender_ips else ()),
        *_parse_ethernet(),
        "IPv4",
        *skip_ipv4_header(),
        *_dispatch_protocols(Carrier.IPV4),
        jump_to("keep headers"),
        *_parse_ipv6(),
        *_parse_icmp(),
        *_parse_tcp(),
        *_parse_udp(),
        *(instruction for protocol in PROTOCOLS for instruction in _keep_message(protocol)),
        "keep message",  # A bytes from X, but no trailer after the IP packet
        *advance_by_accumulator(),
        Instruction(Opcode.LOAD_SLOT, Slot.PACKET_END),
        Instruction(Opcode.IF_ABOVE_X, then="keep headers"),
        Instruction(Opcode.RETURN_A),
        "keep headers",
        *keep_bytes(0),
    ]


def _dispatch_protocols(carrier: Carrier, by_source_port: bool = False) -> Program:
    """Jump to the protocol of `carrier` that has the number in A. A tunnel that is still unopened keeps no payload."""
    return [
        instruction
        for protocol in PROTOCOLS
        if carrier in protocol.carrier and (protocol.matches_source_port or not by_source_port)
        for instruction in jump_if_any_equal(protocol.numbers, "keep headers" if protocol.is_tunnel else protocol.name)
    ]


def _keep_message(protocol: Protocol) -> Program:
    if protocol.capture_bytes is None:
        return []
    program: Program = [protocol.name]
    if signature := protocol.signature:
        program += [
            *jump_if_shorter(signature.offset + 4, "keep headers"),
            Instruction(Opcode.LOAD_WORD_X, signature.offset),
            Instruction(Opcode.AND, signature.mask),
            Instruction(Opcode.IF_EQUAL, signature.value, otherwise="keep headers"),
        ]
    return [*program, Instruction(Opcode.LOAD_CONSTANT, protocol.capture_bytes), jump_to("keep message")]


def _parse_ethernet() -> Program:
    return [
        *skip_ethernet_header(MAX_VLAN_TAGS),
        Instruction(Opcode.IF_ABOVE, 1500, "EtherType"),
        *jump_if_shorter(4, "keep headers"),
        Instruction(Opcode.LOAD_WORD_X),
        Instruction(Opcode.IF_EQUAL, 0xAAAA_0300, otherwise="LLC"),
        Instruction(Opcode.LOAD_HALF_X, 4),
        Instruction(Opcode.IF_EQUAL, 0x0000, "SNAP"),  # the organisation codes of RFC 1042 and 802.1H
        Instruction(Opcode.IF_EQUAL, 0x00F8, "SNAP"),
        "LLC",
        Instruction(Opcode.LOAD_HALF_X),
        *_dispatch_protocols(Carrier.LLC),
        jump_to("keep headers"),
        "SNAP",
        *store_field(Opcode.LOAD_HALF_X, 6, Slot.NEXT_PROTOCOL),
        *advance_by(8),
        Instruction(Opcode.LOAD_SLOT, Slot.NEXT_PROTOCOL),
        "EtherType",
        *_dispatch_protocols(Carrier.ETHERTYPE),
        jump_to("keep headers"),
        "VLAN",
        Instruction(Opcode.RETURN, TOO_DEEP_LENGTH),
    ]


def _parse_ipv6() -> Program:
    return [
        "IPv6",
        *store_field(Opcode.LOAD_BYTE_X, 7, Slot.HOP_LIMIT),
        *store_field(Opcode.LOAD_HALF_X, 8, Slot.SOURCE_PREFIX),
        *store_packet_end(length_offset=4, uncounted_bytes=IPV6_HEADER_BYTES),
        *store_field(Opcode.LOAD_BYTE_X, 6, Slot.NEXT_PROTOCOL),
        *advance_by(IPV6_HEADER_BYTES),
        Instruction(Opcode.LOAD_SLOT, Slot.NEXT_PROTOCOL),
        *_skip_extensions(MAX_EXTENSIONS_BEFORE_FRAGMENT),
        Instruction(Opcode.IF_EQUAL, FRAGMENT, otherwise="upper layer"),
        *_skip_fragment_header(),
        *_skip_extensions(MAX_EXTENSIONS_AFTER_FRAGMENT),
        Instruction(Opcode.IF_EQUAL, FRAGMENT, "long chain"),
        "upper layer",
        *_dispatch_protocols(Carrier.IPV6),
        jump_to("keep headers"),
        # No IP stack sends such a chain, so the packet is crafted. If it is from this link, the decoder gets all of it.
        "long chain",
        Instruction(Opcode.LOAD_SLOT, Slot.HOP_LIMIT),
        Instruction(Opcode.IF_EQUAL, ON_LINK_HOP_LIMIT, "keep packet"),
        Instruction(Opcode.LOAD_SLOT, Slot.SOURCE_PREFIX),
        Instruction(Opcode.IF_EQUAL, 0xFE80, otherwise="keep headers"),
        "keep packet",
        Instruction(Opcode.LOAD_SLOT, Slot.PACKET_END),
        Instruction(Opcode.RETURN_A),
    ]


def _skip_extensions(max_count: int) -> Program:
    """Advance past up to `max_count` extension headers. A is the type of the header at X, before and after."""
    skip_extension: Program = [
        *jump_if_any_equal(SIZED_EXTENSIONS[:-1], "extension"),
        Instruction(Opcode.IF_EQUAL, SIZED_EXTENSIONS[-1], otherwise="end of extensions"),
        "extension",
        *store_field(Opcode.LOAD_HALF_X, 0, Slot.NEXT_PROTOCOL),
        Instruction(Opcode.AND, 0xFF),
        Instruction(Opcode.SHIFT_LEFT, 3),
        Instruction(Opcode.ADD, 8),
        *advance_by_accumulator(),
        Instruction(Opcode.LOAD_SLOT, Slot.NEXT_PROTOCOL),
        Instruction(Opcode.SHIFT_RIGHT, 8),
    ]
    return [*skip_extension * max_count, *jump_if_any_equal(SIZED_EXTENSIONS, "long chain"), "end of extensions"]


def _skip_fragment_header() -> Program:
    """Keep the fragments that the decoder reassembles. Continue with a first fragment, its next header in A."""
    offset_mask = 0xFFF8
    return [
        *store_field(Opcode.LOAD_WORD_X, 0, Slot.FLAGS),
        *advance_by(8),
        Instruction(Opcode.LOAD_SLOT, Slot.HOP_LIMIT),
        Instruction(Opcode.IF_EQUAL, ON_LINK_HOP_LIMIT, otherwise="ordinary fragment"),
        Instruction(Opcode.LOAD_SLOT, Slot.FLAGS),
        Instruction(
            Opcode.IF_ANY_BIT, offset_mask | 1, otherwise="ordinary fragment"
        ),  # with neither, it is the whole packet
        Instruction(Opcode.SHIFT_RIGHT, 24),
        *jump_if_any_equal((*SIZED_EXTENSIONS, FRAGMENT), "keep packet"),
        Instruction(Opcode.IF_EQUAL, PROTOCOLS_BY_NAME["ICMPv6"].numbers[0], otherwise="ordinary fragment"),
        Instruction(Opcode.LOAD_SLOT, Slot.FLAGS),
        Instruction(Opcode.AND, offset_mask),
        Instruction(Opcode.IF_EQUAL, 0, "ordinary fragment"),
        Instruction(Opcode.IF_ABOVE, MAX_ICMPV6_FRAGMENT_OFFSET - 1, otherwise="keep packet"),
        "ordinary fragment",
        Instruction(Opcode.LOAD_SLOT, Slot.FLAGS),
        Instruction(Opcode.IF_ANY_BIT, offset_mask, "keep headers"),
        Instruction(Opcode.SHIFT_RIGHT, 24),
    ]


def _parse_icmp() -> Program:
    """Errors quote other packets and echoes carry data, so other types keep only their type and code."""
    return [
        "ICMP",
        Instruction(Opcode.LOAD_BYTE_X),
        *_dispatch_protocols(Carrier.ICMP),
        jump_to("keep type"),
        "ICMPv6",
        Instruction(Opcode.LOAD_SLOT, Slot.HOP_LIMIT),
        Instruction(Opcode.IF_EQUAL, ON_LINK_HOP_LIMIT, otherwise="keep type"),
        Instruction(Opcode.LOAD_BYTE_X),
        *_dispatch_protocols(Carrier.ICMPV6),
        "keep type",
        *keep_bytes(ICMP_TYPE_AND_CODE_BYTES),
    ]


def _parse_tcp() -> Program:
    """Advances to the payload to dispatch it, and returns to the header if no protocol has either port."""
    return [
        "TCP",
        *jump_if_shorter(TCP_BYTES_THROUGH_FLAGS, "keep flags"),
        *store_field(Opcode.LOAD_WORD_X, 0, Slot.NEXT_PROTOCOL),
        Instruction(Opcode.X_TO_A),
        Instruction(Opcode.STORE_SLOT, Slot.SAVED_OFFSET),
        Instruction(Opcode.LOAD_BYTE_X, 12),
        Instruction(Opcode.SHIFT_RIGHT, 4),
        Instruction(Opcode.IF_ABOVE, 4, otherwise="keep flags"),  # a valid header has at least five words
        Instruction(Opcode.SHIFT_LEFT, 2),
        *advance_by_accumulator(),
        *_dispatch_ports(Carrier.TCP),
        Instruction(Opcode.LOAD_SLOT, Slot.SAVED_OFFSET),
        Instruction(Opcode.A_TO_X),
        "keep flags",
        *keep_bytes(TCP_BYTES_THROUGH_FLAGS),
    ]


def _parse_udp() -> Program:
    return [
        "UDP",
        *store_field(Opcode.LOAD_WORD_X, 0, Slot.NEXT_PROTOCOL),
        *advance_by(UDP_HEADER_BYTES),
        *_dispatch_ports(Carrier.UDP),
        jump_to("keep headers"),
    ]


def _dispatch_ports(carrier: Carrier) -> Program:
    """`Slot.NEXT_PROTOCOL` holds the source and destination port."""
    return [
        Instruction(Opcode.LOAD_SLOT, Slot.NEXT_PROTOCOL),
        Instruction(Opcode.AND, 0xFFFF),
        *_dispatch_protocols(carrier),
        Instruction(Opcode.LOAD_SLOT, Slot.NEXT_PROTOCOL),
        Instruction(Opcode.SHIFT_RIGHT, 16),
        *_dispatch_protocols(carrier, by_source_port=True),
    ]
