"""Link types: the first header of a frame."""

from collections import Counter

import numpy as np

from arpwarden.addresses import BROADCAST
from arpwarden.decode import ethernet, ip, wifi
from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.dispatch import Layer
from arpwarden.decode.fields import UINT8
from arpwarden.headers import layout, mac_of
from arpwarden.packets import Column, Segment

COOKED_HEADER = layout(16, packet_type=(0, ">u2"), address_length=(4, ">u2"), address=(6, ">u8"), type=(14, ">u2"))
COOKED_V2_HEADER = layout(
    20,
    type=(0, ">u2"),
    interface_index=(4, ">u4"),
    packet_type=(10, "u1"),
    address_length=(11, "u1"),
    address=(12, ">u8"),
)
COOKED_BROADCAST = 1
COOKED_LLC = 4
PPI_HEADER = layout(8, length=(2, "<u2"), link_type=(4, "<u4"))
LOOPBACK_HEADER_BYTES = 4

UNSUPPORTED_LINK_NAMES = {
    6: "Token Ring",
    8: "SLIP",
    9: "PPP",
    10: "FDDI",
    50: "PPP in HDLC",
    104: "Cisco HDLC",
    107: "Frame Relay",
    119: "802.11 with Prism header",
    163: "802.11 with AVS header",
    187: "Bluetooth HCI",
    189: "USB",
    195: "IEEE 802.15.4",
    197: "Endace ERF",
    201: "Bluetooth HCI",
    220: "USB",
    227: "CAN",
    239: "Netfilter log",
    249: "USB",
    251: "Bluetooth LE",
    253: "Netlink",
}


def get_distinct_types(link_types: Column) -> list[int]:
    is_uniform = (link_types == link_types[:1]).all()  # the usual case, and much faster than sorting
    return list(map(int, link_types[:1] if is_uniform else np.unique(link_types)))


def dispatch_link_types(batch: Batch, cursor: Cursor, link_types: Column) -> Counter[str]:
    """Queue each frame for the layer of its link type. Return the frame count of each unsupported type."""
    unsupported: Counter[str] = Counter()
    for link_type in get_distinct_types(link_types):
        frames = cursor.select(link_types == link_type)
        if link_type in LINK_LAYERS:
            batch.enqueue(LINK_LAYERS[link_type], frames)
        elif link_type in UNSUPPORTED_LINK_NAMES:
            unsupported[f"link type {link_type} ({UNSUPPORTED_LINK_NAMES[link_type]})"] = len(frames)
        else:
            unsupported[f"link type {link_type}"] = len(frames)
    batch.unsupported.update(unsupported)
    return unsupported


def decode_cooked(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, COOKED_HEADER, "Linux cooked")
    _dispatch_cooked(batch, cursor, header)


def decode_cooked_v2(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, COOKED_V2_HEADER, "Linux cooked")
    is_entered = batch.enter_segments(cursor, header["interface_index"], lambda _, index: Segment(f"ifindex {index}"))
    _dispatch_cooked(batch, cursor.select(is_entered), header[is_entered])


def _dispatch_cooked(batch: Batch, cursor: Cursor, header: Column) -> None:
    """A cooked header has the source address, but of the destination only whether it is the broadcast address."""
    batch.set_columns(
        cursor,
        src_mac=np.where(header["address_length"] == 6, mac_of(header["address"]), 0),
        dst_mac=np.where(header["packet_type"] == COOKED_BROADCAST, BROADCAST, 0),
    )
    is_supported = (header["type"] == COOKED_LLC) | (header["type"] > ethernet.MAX_LENGTH_FIELD)
    payload = cursor.advance(header.itemsize).select(is_supported)
    ethernet.dispatch_ethertypes(batch, payload, header["type"][is_supported])


def decode_loopback(batch: Batch, cursor: Cursor) -> None:
    # The value and byte order of the address family depend on the operating system, so use the IP version instead.
    batch.enqueue(decode_raw_ip, cursor.advance(LOOPBACK_HEADER_BYTES))


def decode_raw_ip(batch: Batch, cursor: Cursor) -> None:
    cursor, first_byte = batch.read_header(cursor, UINT8, "IP")
    version = first_byte >> 4
    batch.enqueue(ip.decode_ipv4, cursor.select(version == 4))
    batch.enqueue(ip.decode_ipv6, cursor.select(version == 6))


def decode_ppi(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, PPI_HEADER, "PPI")
    dispatch_link_types(batch, cursor.advance(header["length"]), header["link_type"])


LINK_LAYERS: dict[int, Layer] = {  # by LINKTYPE_ number
    0: decode_loopback,
    1: ethernet.decode_ethernet,
    12: decode_raw_ip,
    14: decode_raw_ip,
    101: decode_raw_ip,
    105: wifi.decode_dot11,
    108: decode_loopback,
    113: decode_cooked,
    127: wifi.decode_radiotap,
    192: decode_ppi,
    228: decode_raw_ip,
    229: decode_raw_ip,
    276: decode_cooked_v2,
}
