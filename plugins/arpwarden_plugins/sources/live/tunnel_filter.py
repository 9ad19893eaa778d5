"""The part of the kernel filter that skips an encapsulation, so that the inner frame is truncated like any other."""

from collections.abc import Iterable

from arpwarden_plugins.bpf import Instruction, Opcode, Program
from arpwarden_plugins.sources.live.filter_blocks import (
    PROTOCOLS_BY_NAME,
    TOO_DEEP_LENGTH,
    UDP_HEADER_BYTES,
    Slot,
    advance_by,
    advance_by_accumulator,
    jump_if_any_equal,
    jump_if_shorter,
    jump_to,
    skip_ethernet_header,
    skip_ipv4_header,
    store_field,
)

MAX_OUTER_VLAN_TAGS = 2  # besides the one that the kernel strips
MAX_TZSP_TAGS = 8
OVERLAY_HEADER_BYTES = 8
TRANSPARENT_BRIDGING = 0x6558
GRE_CHECKSUM = 0x8000
GRE_KEY = 0x2000
GRE_SEQUENCE = 0x1000


def skip_tunnel(sender_ips: Iterable[int]) -> Program:
    """If the Ethernet frame at X is a tunnel from an IPv4 address in `sender_ips`, advance to its inner frame."""
    tzsp_signature = PROTOCOLS_BY_NAME["TZSP"].signature
    assert tzsp_signature
    return [
        Instruction(Opcode.X_TO_A),
        Instruction(Opcode.STORE_SLOT, Slot.SAVED_OFFSET),
        *skip_ethernet_header(MAX_OUTER_VLAN_TAGS),
        Instruction(Opcode.IF_EQUAL, PROTOCOLS_BY_NAME["IPv4"].numbers[0], otherwise="no tunnel"),
        Instruction(Opcode.LOAD_WORD_X, 12),
        *jump_if_any_equal(sender_ips, "from sender"),
        jump_to("no tunnel"),
        "from sender",
        *skip_ipv4_header(),
        *jump_if_any_equal(PROTOCOLS_BY_NAME["GRE"].numbers, "GRE"),
        Instruction(Opcode.IF_EQUAL, PROTOCOLS_BY_NAME["UDP"].numbers[0], otherwise="no tunnel"),
        *store_field(Opcode.LOAD_HALF_X, 2, Slot.NEXT_PROTOCOL),
        *advance_by(UDP_HEADER_BYTES),
        *jump_if_shorter(OVERLAY_HEADER_BYTES, "no tunnel"),
        Instruction(Opcode.LOAD_SLOT, Slot.NEXT_PROTOCOL),
        *jump_if_any_equal(PROTOCOLS_BY_NAME["VXLAN"].numbers, "VXLAN"),
        *jump_if_any_equal(PROTOCOLS_BY_NAME["Geneve"].numbers, "Geneve"),
        Instruction(Opcode.LOAD_WORD_X),
        Instruction(Opcode.IF_EQUAL, tzsp_signature.value, otherwise="no tunnel"),
        *_skip_tzsp(),
        *_skip_overlays(),
        *_skip_gre(),
        "no tunnel",
        Instruction(Opcode.LOAD_SLOT, Slot.SAVED_OFFSET),
        Instruction(Opcode.A_TO_X),
        "inner frame",
    ]


def _skip_tzsp() -> Program:
    skip_tag: Program = [
        Instruction(Opcode.LOAD_BYTE_X),
        Instruction(Opcode.IF_EQUAL, 1, "end tag"),
        Instruction(Opcode.IF_EQUAL, 0, "padding tag"),
        Instruction(Opcode.LOAD_BYTE_X, 1),
        Instruction(Opcode.ADD, 1),
        "padding tag",
        Instruction(Opcode.ADD, 1),
        *advance_by_accumulator(),
    ]
    return [
        *advance_by(4),
        *skip_tag * MAX_TZSP_TAGS,
        Instruction(Opcode.RETURN, TOO_DEEP_LENGTH),
        "end tag",
        *advance_by(1),
        jump_to("inner frame"),
    ]


def _skip_overlays() -> Program:
    return [
        "VXLAN",
        Instruction(Opcode.LOAD_BYTE_X),
        Instruction(Opcode.IF_ANY_BIT, 0x08, "overlay header", "no tunnel"),  # the network identifier is valid
        "Geneve",
        Instruction(Opcode.LOAD_HALF_X, 2),
        Instruction(Opcode.IF_EQUAL, TRANSPARENT_BRIDGING, otherwise="no tunnel"),
        Instruction(Opcode.LOAD_BYTE_X),
        Instruction(Opcode.IF_ANY_BIT, 0xC0, "no tunnel"),  # version; the other bits are the option length in words
        Instruction(Opcode.SHIFT_LEFT, 2),
        *advance_by_accumulator(),
        "overlay header",
        *advance_by(OVERLAY_HEADER_BYTES),
        jump_to("inner frame"),
    ]


def _skip_gre() -> Program:
    return [
        "GRE",
        *store_field(Opcode.LOAD_HALF_X, 2, Slot.NEXT_PROTOCOL),
        *store_field(Opcode.LOAD_HALF_X, 0, Slot.FLAGS),
        Instruction(Opcode.IF_ANY_BIT, 0x4007, "no tunnel"),  # source routing, or a version other than 0
        *advance_by(4),
        *_advance_if_flag(GRE_CHECKSUM, 4),
        *_advance_if_flag(GRE_KEY, 4),
        *_advance_if_flag(GRE_SEQUENCE, 4),
        Instruction(Opcode.LOAD_SLOT, Slot.NEXT_PROTOCOL),
        Instruction(Opcode.IF_EQUAL, TRANSPARENT_BRIDGING, "inner frame"),
        *jump_if_any_equal(PROTOCOLS_BY_NAME["ARP"].numbers, "ARP"),
        Instruction(Opcode.IF_EQUAL, 0x22EB, "ERSPAN III"),
        Instruction(Opcode.IF_EQUAL, 0x88BE, otherwise="no tunnel"),
        *_advance_if_flag(GRE_SEQUENCE, 8),  # ERSPAN II has a header; ERSPAN I has none
        jump_to("inner frame"),
        "ERSPAN III",
        *store_field(Opcode.LOAD_HALF_X, 10, Slot.FLAGS),
        Instruction(Opcode.IF_ANY_BIT, 0x7C00, "no tunnel"),  # the mirrored frame is not Ethernet
        *advance_by(12),
        *_advance_if_flag(0x0001, 8),  # platform-specific subheader
        jump_to("inner frame"),
    ]


def _advance_if_flag(flag: int, byte_count: int) -> Program:
    return [
        Instruction(Opcode.LOAD_SLOT, Slot.FLAGS),
        Instruction(Opcode.IF_ANY_BIT, flag, otherwise="flag clear"),
        *advance_by(byte_count),
        "flag clear",
    ]
