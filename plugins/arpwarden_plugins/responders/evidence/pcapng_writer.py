"""Encodes the three pcapng block types that a capture file needs."""

import struct

from arpwarden import Excerpt

SECTION_HEADER_BLOCK = 0x0A0D0D0A
INTERFACE_DESCRIPTION_BLOCK = 1
ENHANCED_PACKET_BLOCK = 6
BYTE_ORDER_MAGIC = 0x1A2B3C4D
UNKNOWN_SECTION_LENGTH = -1

OPTION_END = 0
OPTION_COMMENT = 1
OPTION_INTERFACE_NAME = 2
OPTION_APPLICATION = 4
MAX_OPTION_CHARACTERS = 0xFFFF // 4  # the length field has 16 bits, and a character has up to 4 bytes

LINKTYPE_ETHERNET = 1
ETHERTYPE_VLAN = 0x8100
ETHERTYPE_OFFSET = 12


def encode_section_header(comment: str, application: str) -> bytes:
    header = struct.pack("<IHHq", BYTE_ORDER_MAGIC, 1, 0, UNKNOWN_SECTION_LENGTH)
    return _encode_block(SECTION_HEADER_BLOCK, header, {OPTION_COMMENT: comment, OPTION_APPLICATION: application})


def encode_interface(link_type: int, name: str | None) -> bytes:
    """The interface has pcapng's default timestamp resolution of one microsecond."""
    options = {OPTION_INTERFACE_NAME: name} if name else {}
    return _encode_block(INTERFACE_DESCRIPTION_BLOCK, struct.pack("<HxxI", link_type, 0), options)


def encode_packet(frame: Excerpt, interface_id: int, comment: str) -> bytes:
    """Reinsert the VLAN tag if the kernel removed one."""
    has_tag = frame.vlan and frame.link == LINKTYPE_ETHERNET
    tag = struct.pack("!HH", ETHERTYPE_VLAN, frame.vlan) if has_tag else b""
    content = frame.content[:ETHERTYPE_OFFSET] + tag + frame.content[ETHERTYPE_OFFSET:]
    time_high, time_low = divmod(max(frame.time, 0), 1 << 32)
    header = struct.pack("<5I", interface_id, time_high, time_low, len(content), frame.length + len(tag))
    return _encode_block(ENHANCED_PACKET_BLOCK, header + _pad_to_32_bits(content), {OPTION_COMMENT: comment})


def _encode_block(block_type: int, body: bytes, options: dict[int, str]) -> bytes:
    for code, text in (*options.items(), (OPTION_END, "")):
        value = text[:MAX_OPTION_CHARACTERS].encode(errors="replace")
        body += struct.pack("<HH", code, len(value)) + _pad_to_32_bits(value)
    total_length = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", block_type) + total_length + body + total_length


def _pad_to_32_bits(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)
