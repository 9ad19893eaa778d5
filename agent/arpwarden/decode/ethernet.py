"""Ethernet, VLAN tags and LLC/SNAP."""

import numpy as np

from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.dispatch import Carrier
from arpwarden.decode.fields import UINT16
from arpwarden.headers import layout, mac_of
from arpwarden.packets import Column, Segment

HEADER = layout(14, dst=(0, ">u8"), src=(6, ">u8"), type=(12, ">u2"))
VLAN_HEADER = layout(4, tag=(0, ">u2"), type=(2, ">u2"))
SNAP_HEADER = layout(8, prefix=(0, ">u8"), type=(6, ">u2"))
SNAP_RFC_1042 = 0xAAAA03_000000
SNAP_802_1H = 0xAAAA03_0000F8
MAX_LENGTH_FIELD = 1500  # a type field up to this value is an 802.3 length, and LLC follows
VLAN_ID_MASK = 0xFFF
IPV4 = 0x0800
ARP = 0x0806
IPV6 = 0x86DD
VLAN_TYPES = (0x8100, 0x88A8, 0x9100)


def decode_ethernet(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, HEADER, "Ethernet")
    batch.set_columns(cursor, src_mac=mac_of(header["src"]), dst_mac=mac_of(header["dst"]))
    dispatch_ethertypes(batch, cursor.advance(HEADER.itemsize), header["type"])


def dispatch_ethertypes(batch: Batch, cursor: Cursor, ethertypes: Column) -> None:
    ethertypes = ethertypes.astype(np.uint16)
    batch.dispatch(Carrier.ETHERTYPE, cursor, ethertypes)
    batch.enqueue(decode_llc, cursor.select(ethertypes <= MAX_LENGTH_FIELD))


def decode_vlan(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, VLAN_HEADER, "VLAN")
    is_entered = batch.enter_segments(cursor, header["tag"] & VLAN_ID_MASK, add_vlan)
    dispatch_ethertypes(batch, cursor.advance(VLAN_HEADER.itemsize).select(is_entered), header["type"][is_entered])


def add_vlan(outer: Segment, vlan_id: int) -> Segment:
    """Return the segment of `vlan_id` inside `outer`. VLAN 0 is a priority tag, which hosts treat as untagged."""
    return Segment(outer.interface, outer.tunnel, (*outer.vlans, vlan_id)) if vlan_id else outer


def decode_llc(batch: Batch, cursor: Cursor) -> None:
    header = cursor.read_or_zero(SNAP_HEADER)
    prefix = header["prefix"] >> 16
    has_ethertype = (prefix == SNAP_RFC_1042) | (prefix == SNAP_802_1H)
    payload = cursor.advance(SNAP_HEADER.itemsize).select(has_ethertype)
    dispatch_ethertypes(batch, payload, header["type"][has_ethertype])
    other = cursor.select(~has_ethertype)
    batch.dispatch(Carrier.LLC, other, other.read_or_zero(UINT16))
