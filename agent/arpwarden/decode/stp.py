"""Spanning tree BPDUs (IEEE 802.1D and 802.1Q), and Cisco's PVST+."""

import numpy as np

from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.dispatch import Signature
from arpwarden.headers import layout, mac_of
from arpwarden.packets.messages import Bpdus

HEADER = layout(4, protocol_id=(0, ">u2"), version=(2, "u1"), type=(3, "u1"))
BODY = layout(
    23,
    flags=(0, "u1"),
    root_priority=(1, ">u2"),
    root_mac=(3, ">u8"),
    root_path_cost=(9, ">u4"),
    bridge_priority=(13, ">u2"),
    bridge_mac=(15, ">u8"),
    port_id=(21, ">u2"),
)
LLC_HEADER_BYTES = 3
SNAP_HEADER_BYTES = 8
PVST_SIGNATURE = Signature(offset=4, value=0x000C_010B)  # end of Cisco's OUI, and the SNAP protocol ID


def decode_stp(batch: Batch, cursor: Cursor) -> None:
    _decode_bpdus(batch, cursor.advance(LLC_HEADER_BYTES), is_pvst=False)


def decode_pvst(batch: Batch, cursor: Cursor) -> None:
    _decode_bpdus(batch, cursor.advance(SNAP_HEADER_BYTES), is_pvst=True)


def _decode_bpdus(batch: Batch, cursor: Cursor, is_pvst: bool) -> None:
    cursor, header = batch.read_header(cursor, HEADER, "BPDU")
    is_notification = header["type"] == Bpdus.TOPOLOGY_CHANGE
    body_cursor = cursor.advance(HEADER.itemsize).truncate(np.where(is_notification, 0, BODY.itemsize))
    body = body_cursor.read_or_zero(BODY)
    has_body = np.isin(header["type"], (Bpdus.CONFIGURATION, Bpdus.RAPID)) & body_cursor.has_bytes(BODY.itemsize)
    batch.add_messages(
        Bpdus,
        cursor,
        (header["protocol_id"] == 0) & (is_notification | has_body),  # GARP shares the LLC address
        is_pvst=is_pvst,
        version=header["version"],
        bpdu_type=header["type"],
        flags=body["flags"],
        root_priority=body["root_priority"],
        root_mac=mac_of(body["root_mac"]),
        root_path_cost=body["root_path_cost"],
        bridge_priority=body["bridge_priority"],
        bridge_mac=mac_of(body["bridge_mac"]),
        port_id=body["port_id"],
    )
