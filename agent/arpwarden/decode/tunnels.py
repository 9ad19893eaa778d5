"""Overlay and mirror encapsulations. The inner frame replaces the outer one, on a separate segment."""

from collections.abc import Callable

import numpy as np

from arpwarden.addresses import ip_text
from arpwarden.decode import arp, ethernet
from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.dispatch import Signature
from arpwarden.decode.fields import UINT32
from arpwarden.headers import layout
from arpwarden.packets import Column, Segment

GRE_HEADER = layout(4, flags=(0, ">u2"), type=(2, ">u2"))
GRE_CHECKSUM = 0x8000
GRE_KEY = 0x2000
GRE_SEQUENCE = 0x1000
GRE_ROUTING_OR_VERSION = 0x4007
TRANSPARENT_BRIDGING = 0x6558
ERSPAN_I_OR_II = 0x88BE
ERSPAN_III = 0x22EB
ERSPAN_II_HEADER = layout(8, vlan=(0, ">u2"))
ERSPAN_III_HEADER = layout(12, vlan=(0, ">u2"), flags=(10, ">u2"))
ERSPAN_III_FRAME_TYPE_MASK = 0x7C00  # zero for Ethernet
ERSPAN_III_HAS_SUBHEADER = 0x0001
ERSPAN_III_SUBHEADER_BYTES = 8
OVERLAY_HEADER = layout(8, first_byte=(0, "u1"), type=(2, ">u2"), network_id=(4, ">u4"))  # VXLAN and Geneve
VXLAN_VALID_ID = 0x08
TZSP_SIGNATURE = Signature(offset=0, value=0x01_00_0001)  # version 1, received packet, Ethernet; any port
TZSP_HEADER_BYTES = 4
TZSP_TAG = layout(2, code=(0, "u1"), length=(1, "u1"))
TZSP_PAD = 0
TZSP_END = 1
MAX_TZSP_TAGS = 32


def decode_gre(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, GRE_HEADER, "GRE")
    flags = header["flags"]
    types = np.where(flags & GRE_ROUTING_OR_VERSION, 0, header["type"])
    has_key = flags & GRE_KEY != 0
    has_sequence = flags & GRE_SEQUENCE != 0
    key_field = cursor.advance(GRE_HEADER.itemsize + np.where(flags & GRE_CHECKSUM, 4, 0))
    keys = np.where(has_key, key_field.read_or_zero(UINT32), 0)
    inner = key_field.advance(np.where(has_key, 4, 0) + np.where(has_sequence, 4, 0))

    for gre_type, layer in ((TRANSPARENT_BRIDGING, ethernet.decode_ethernet), (ethernet.ARP, arp.decode_arp)):
        is_type = types == gre_type
        batch.enqueue(layer, _enter_tunnel(batch, inner.select(is_type), keys[is_type], "GRE key {}".format))
    # ERSPAN II has a sequence number and its own header; ERSPAN I has neither.
    is_erspan = types == ERSPAN_I_OR_II
    batch.enqueue(ethernet.decode_ethernet, _enter_mirror(batch, inner.select(is_erspan & ~has_sequence), "ERSPAN"))
    batch.enqueue(decode_erspan_ii, inner.select(is_erspan & has_sequence))
    batch.enqueue(decode_erspan_iii, inner.select(types == ERSPAN_III))


def decode_erspan_ii(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, ERSPAN_II_HEADER, "ERSPAN")
    _enter_erspan(batch, cursor.advance(ERSPAN_II_HEADER.itemsize), header["vlan"])


def decode_erspan_iii(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, ERSPAN_III_HEADER, "ERSPAN")
    subheader_size = np.where(header["flags"] & ERSPAN_III_HAS_SUBHEADER, ERSPAN_III_SUBHEADER_BYTES, 0)
    is_ethernet = header["flags"] & ERSPAN_III_FRAME_TYPE_MASK == 0
    inner = cursor.advance(ERSPAN_III_HEADER.itemsize + subheader_size)
    _enter_erspan(batch, inner.select(is_ethernet), header["vlan"][is_ethernet])


def _enter_erspan(batch: Batch, inner: Cursor, vlan_field: Column) -> None:
    """Apply the VLAN of the ERSPAN header, unless the mirrored frame still has the tag of that VLAN."""
    vlan_ids = vlan_field & ethernet.VLAN_ID_MASK
    is_tagged = np.isin(inner.read_or_zero(ethernet.HEADER)["type"], ethernet.VLAN_TYPES)
    tag = inner.advance(ethernet.HEADER.itemsize).read_or_zero(ethernet.VLAN_HEADER)["tag"]
    vlan_ids[is_tagged & (tag & ethernet.VLAN_ID_MASK == vlan_ids)] = 0
    mirrored = _enter_mirror(batch, inner, "ERSPAN")
    is_entered = batch.enter_segments(mirrored, vlan_ids[np.isin(inner.rows, mirrored.rows)], ethernet.add_vlan)
    batch.enqueue(ethernet.decode_ethernet, mirrored.select(is_entered))


def decode_vxlan(batch: Batch, cursor: Cursor) -> None:
    cursor = cursor.select(cursor.has_bytes(OVERLAY_HEADER.itemsize))  # other traffic can have this port
    header = cursor.read(OVERLAY_HEADER)
    is_valid = header["first_byte"] & VXLAN_VALID_ID != 0
    inner = cursor.advance(OVERLAY_HEADER.itemsize).select(is_valid)
    network_ids = header["network_id"][is_valid] >> 8
    batch.enqueue(ethernet.decode_ethernet, _enter_tunnel(batch, inner, network_ids, "VXLAN {}".format))


def decode_geneve(batch: Batch, cursor: Cursor) -> None:
    header = cursor.read_or_zero(OVERLAY_HEADER)
    is_valid = (header["first_byte"] >> 6 == 0) & (header["type"] == TRANSPARENT_BRIDGING)
    option_bytes = (header["first_byte"] & 0x3F) * 4
    inner = cursor.advance(OVERLAY_HEADER.itemsize).advance(option_bytes).select(is_valid)
    network_ids = header["network_id"][is_valid] >> 8
    batch.enqueue(ethernet.decode_ethernet, _enter_tunnel(batch, inner, network_ids, "Geneve {}".format))


def decode_tzsp(batch: Batch, cursor: Cursor) -> None:
    """Other datagrams can match `TZSP_SIGNATURE`, so decapsulate only if a known EtherType follows the tags."""
    known_ethertypes = (ethernet.IPV4, ethernet.ARP, ethernet.IPV6, *ethernet.VLAN_TYPES)
    tags = cursor.advance(TZSP_HEADER_BYTES)
    for _ in range(MAX_TZSP_TAGS):
        tags = tags.select(tags.has_bytes(1 + ethernet.HEADER.itemsize))
        if not len(tags):
            break
        tag = tags.read(TZSP_TAG)
        inner = tags.select(tag["code"] == TZSP_END).advance(1)
        inner = inner.select(np.isin(inner.read(ethernet.HEADER)["type"], known_ethertypes))
        batch.enqueue(ethernet.decode_ethernet, _enter_mirror(batch, inner, "TZSP"))
        tag_size = np.where(tag["code"] == TZSP_PAD, 1, tag["length"].astype(np.int64) + TZSP_TAG.itemsize)
        tags = tags.advance(tag_size).select(tag["code"] != TZSP_END)


def _enter_mirror(batch: Batch, cursor: Cursor, protocol_name: str) -> Cursor:
    """The segment of a mirror is named after the IPv4 address of the switch that sends it."""

    def format_name(sender_ip: int) -> str:
        return f"{protocol_name} from {ip_text(sender_ip)}" if sender_ip else protocol_name

    return _enter_tunnel(batch, cursor, batch.packets.src_ip[cursor.rows], format_name)


def _enter_tunnel(batch: Batch, cursor: Cursor, tags: Column, format_name: Callable[[int], str]) -> Cursor:
    """Move each frame to the segment of the tunnel `format_name(its tag)`, and return the frames that were moved."""
    if not len(cursor):
        return cursor
    batch.reset_columns(cursor)
    is_entered = batch.enter_segments(cursor, tags, lambda outer, tag: Segment(outer.interface, format_name(tag)))
    return cursor.select(is_entered)
