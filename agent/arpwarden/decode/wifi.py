"""Unencrypted 802.11 data frames, with or without a radiotap header."""

import numpy as np

from arpwarden.decode import ethernet
from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.fields import UINT8
from arpwarden.headers import layout, mac_of

RADIOTAP_HEADER = layout(8, length=(2, "<u2"), present=(4, "<u4"))
RADIOTAP_HAS_TSFT = 0x01
RADIOTAP_HAS_FLAGS = 0x02
RADIOTAP_PADDED = 0x20
RADIOTAP_BAD_CHECKSUM = 0x40
MAX_PRESENT_BITMAPS = 16
FRAME_CONTROL = layout(2, type=(0, "u1"), flags=(1, "u1"))
DATA_HEADER = layout(
    32,
    type=(0, "u1"),
    flags=(1, "u1"),
    address1=(4, ">u8"),
    address2=(10, ">u8"),
    address3=(16, ">u8"),
    address4=(24, ">u8"),
)
TO_DS = 0x01
FROM_DS = 0x02
PROTECTED = 0x40
ORDER = 0x80
QOS_SUBTYPE = 0x80
AMSDU_PRESENT = 0x80


def decode_radiotap(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, RADIOTAP_HEADER, "radiotap")
    radiotap = cursor.truncate(header["length"])
    offset = np.full(len(cursor), RADIOTAP_HEADER.itemsize)
    for _ in range(MAX_PRESENT_BITMAPS):
        has_next_bitmap = radiotap.advance(offset - 1).read_or_zero(UINT8) >= 0x80
        if not has_next_bitmap.any():
            break
        offset[has_next_bitmap] += 4
    offset = np.where(header["present"] & RADIOTAP_HAS_TSFT, (offset + 7) // 8 * 8 + 8, offset)
    flags = np.where(header["present"] & RADIOTAP_HAS_FLAGS, radiotap.advance(offset).read_or_zero(UINT8), 0)
    is_valid = flags & RADIOTAP_BAD_CHECKSUM == 0
    cursor = batch.drop_malformed(cursor.advance(header["length"]), is_valid, "bad 802.11 checksum")
    is_padded = flags[is_valid] & RADIOTAP_PADDED != 0
    batch.enqueue(decode_dot11, cursor.select(~is_padded))
    batch.enqueue(decode_padded_dot11, cursor.select(is_padded))


def decode_padded_dot11(batch: Batch, cursor: Cursor) -> None:
    decode_dot11(batch, cursor, payload_alignment=4)


def decode_dot11(batch: Batch, cursor: Cursor, payload_alignment: int = 1) -> None:
    cursor, control = batch.read_header(cursor, FRAME_CONTROL, "802.11")
    has_data = control["type"] & 0x4F == 0x08  # version 0, type data, not a null subtype
    is_encrypted = control["flags"] & PROTECTED != 0
    batch.count_unsupported(has_data & is_encrypted, "encrypted 802.11")
    cursor, header = batch.read_header(cursor.select(has_data & ~is_encrypted), DATA_HEADER, "802.11")

    to_ds = header["flags"] & TO_DS != 0
    from_ds = header["flags"] & FROM_DS != 0
    source = np.where(from_ds, np.where(to_ds, header["address4"], header["address3"]), header["address2"])
    destination = np.where(to_ds, header["address3"], header["address1"])
    batch.set_columns(cursor, src_mac=mac_of(source), dst_mac=mac_of(destination))

    header_size = np.where(to_ds & from_ds, 30, 24)
    has_qos = header["type"] & QOS_SUBTYPE != 0
    is_aggregate = has_qos & (cursor.advance(header_size).read(UINT8) & AMSDU_PRESENT != 0)
    batch.count_unsupported(is_aggregate, "aggregated 802.11 (A-MSDU)")
    header_size[has_qos] += 2
    header_size[has_qos & (header["flags"] & ORDER != 0)] += 4  # HT control
    padding = -header_size % payload_alignment
    batch.enqueue(ethernet.decode_llc, cursor.advance(header_size + padding).select(~is_aggregate))
