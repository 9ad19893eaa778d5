"""Instruction sequences that the parts of the kernel filter share. X is the offset of the current header."""

from collections.abc import Iterable
from enum import IntEnum

from arpwarden.decode.protocols import PROTOCOLS
from arpwarden_plugins.bpf import INTERFACE_INDEX_OFFSET, Instruction, Opcode, Program

PROTOCOLS_BY_NAME = {protocol.name: protocol for protocol in PROTOCOLS}
TOO_DEEP_LENGTH = 12  # a frame with more headers than the filter follows keeps only its MACs, which marks it
MAX_IP_LENGTH = 0xFFFF
UDP_HEADER_BYTES = 8


class Slot(IntEnum):
    """Scratch memory."""

    NEXT_PROTOCOL = 0
    PACKET_END = 1  # offset of the end of the IP packet
    SAVED_OFFSET = 2
    FLAGS = 3
    HOP_LIMIT = 4
    SOURCE_PREFIX = 5  # first 16 bits of the IPv6 source


def jump_to(label: str) -> Instruction:
    return Instruction(Opcode.JUMP, then=label)


def jump_if_any_equal(values: Iterable[int], label: str) -> Program:
    return [Instruction(Opcode.IF_EQUAL, value, label) for value in values]


def jump_if_shorter(byte_count: int, label: str) -> Program:
    """Jump to `label` unless the frame has `byte_count` bytes from X. X must be within the frame."""
    return [
        Instruction(Opcode.LOAD_LENGTH),
        Instruction(Opcode.SUBTRACT_X),
        Instruction(Opcode.IF_ABOVE, byte_count - 1, otherwise=label),
    ]


def advance_by(byte_count: int) -> Program:
    return [Instruction(Opcode.X_TO_A), Instruction(Opcode.ADD, byte_count), Instruction(Opcode.A_TO_X)]


def advance_by_accumulator() -> Program:
    return [Instruction(Opcode.ADD_X), Instruction(Opcode.A_TO_X)]


def keep_bytes(byte_count: int) -> Program:
    """Truncate the frame `byte_count` bytes after X."""
    return [Instruction(Opcode.X_TO_A), Instruction(Opcode.ADD, byte_count), Instruction(Opcode.RETURN_A)]


def store_field(load: Opcode, offset: int, slot: Slot) -> Program:
    return [Instruction(load, offset), Instruction(Opcode.STORE_SLOT, slot)]


def store_packet_end(length_offset: int, uncounted_bytes: int) -> Program:
    """Set `Slot.PACKET_END` from the IP header at X, whose length field omits `uncounted_bytes`."""
    return [
        Instruction(Opcode.LOAD_HALF_X, length_offset),
        Instruction(Opcode.IF_ABOVE, 0, "has length"),
        Instruction(Opcode.LOAD_CONSTANT, MAX_IP_LENGTH),  # Linux can take a zero length as the rest of the frame
        "has length",
        Instruction(Opcode.ADD, uncounted_bytes),
        Instruction(Opcode.ADD_X),
        Instruction(Opcode.STORE_SLOT, Slot.PACKET_END),
    ]


def select_interfaces(interface_indexes: Iterable[int], stp_port_indexes: Iterable[int] = ()) -> Program:
    """Drop all frames but those of `interface_indexes` and the BPDUs of `stp_port_indexes`."""
    return [
        Instruction(Opcode.LOAD_WORD, INTERFACE_INDEX_OFFSET),
        *jump_if_any_equal(interface_indexes, "selected"),
        *jump_if_any_equal(stp_port_indexes, "bridge port"),
        Instruction(Opcode.RETURN, 0),
        "bridge port",
        Instruction(Opcode.LOAD_WORD, 0),
        Instruction(Opcode.IF_EQUAL, 0x0180_C200, otherwise="drop"),  # the bridge group address
        Instruction(Opcode.LOAD_HALF, 4),
        Instruction(Opcode.IF_EQUAL, 0, "selected"),
        "drop",
        Instruction(Opcode.RETURN, 0),
        "selected",
    ]


def skip_ethernet_header(max_tag_count: int) -> Program:
    """Advance past the Ethernet header and up to `max_tag_count` VLAN tags, and load the type field into A."""
    *vlan_types, last_vlan_type = PROTOCOLS_BY_NAME["VLAN"].numbers
    skip_tag: Program = [
        Instruction(Opcode.LOAD_HALF_X),
        *jump_if_any_equal(vlan_types, "tag"),
        Instruction(Opcode.IF_EQUAL, last_vlan_type, "tag", "untagged"),
        "tag",
        *advance_by(4),
    ]
    return [
        *advance_by(12),
        *skip_tag * max_tag_count,
        "untagged",
        *store_field(Opcode.LOAD_HALF_X, 0, Slot.NEXT_PROTOCOL),
        *advance_by(2),
        Instruction(Opcode.LOAD_SLOT, Slot.NEXT_PROTOCOL),
    ]


def skip_ipv4_header() -> Program:
    """Advance past the IPv4 header, and load into A its protocol, or zero for a fragment other than the first."""
    return [
        *store_packet_end(length_offset=2, uncounted_bytes=0),
        *store_field(Opcode.LOAD_BYTE_X, 9, Slot.NEXT_PROTOCOL),
        Instruction(Opcode.LOAD_HALF_X, 6),
        Instruction(Opcode.IF_ANY_BIT, 0x1FFF, otherwise="first fragment"),
        *store_field(Opcode.LOAD_CONSTANT, 0, Slot.NEXT_PROTOCOL),
        "first fragment",
        Instruction(Opcode.LOAD_BYTE_X),
        Instruction(Opcode.AND, 0xF),
        Instruction(Opcode.SHIFT_LEFT, 2),
        *advance_by_accumulator(),
        Instruction(Opcode.LOAD_SLOT, Slot.NEXT_PROTOCOL),
    ]
