"""The model and MUD URL in LLDP and CDP. Names, descriptions and locations can identify a person, and are not read."""

import numpy as np

from arpwarden.decode import stp
from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.dispatch import Signature
from arpwarden.decode.fields import UINT16, UINT32
from arpwarden.decode.options import OptionFormat, find_options
from arpwarden.headers import layout
from arpwarden.packets import Column
from arpwarden.packets.messages import SelfReports

LLDP_END = 0
LLDP_ORGANISATION_SPECIFIC = 127
# By OUI and subtype: the model name of LLDP-MED (ANSI/TIA-1057), and the MUD URL of RFC 8520.
LLDP_FIELDS = {0x0012BB_0A: SelfReports.MODEL, 0x00005E_01: SelfReports.MUD_URL}

CISCO_SIGNATURE = Signature(offset=4, value=0x000C_0000, mask=0xFFFF_0000)  # the end of Cisco's OUI in a SNAP header
CDP_SIGNATURE = Signature(offset=4, value=0x000C_2000)
CDP_OPTIONS_OFFSET = stp.SNAP_HEADER_BYTES + 4
CDP_OPTION_FORMAT = OptionFormat(layout(4, code=(0, ">u2"), length=(2, ">u2")), length_includes_header=True)
CDP_PLATFORM = 6


def decode_lldp(batch: Batch, cursor: Cursor) -> None:
    while len(cursor := cursor.select(cursor.has_bytes(UINT16.itemsize))):
        tlv_type, length = np.divmod(cursor.read(UINT16).astype(np.int64), 1 << 9)
        cursor = cursor.advance(UINT16.itemsize)
        values = cursor.truncate(length).select(tlv_type == LLDP_ORGANISATION_SPECIFIC)
        subtypes = values.read_or_zero(UINT32)
        for subtype, field in LLDP_FIELDS.items():
            texts = values.select(subtypes == subtype).advance(UINT32.itemsize)
            add_self_reports(batch, texts, field, batch.packets.src_mac[texts.rows])
        cursor = cursor.advance(length).select(tlv_type != LLDP_END)


def decode_cisco_snap(batch: Batch, cursor: Cursor) -> None:
    batch.enqueue(stp.decode_pvst, cursor.select(stp.PVST_SIGNATURE.match_frames(cursor)))
    options = cursor.select(CDP_SIGNATURE.match_frames(cursor)).advance(CDP_OPTIONS_OFFSET)
    if len(options):
        platforms = find_options(options, CDP_OPTION_FORMAT, [CDP_PLATFORM])[CDP_PLATFORM]
        add_self_reports(batch, platforms, SelfReports.MODEL, batch.packets.src_mac[platforms.rows])


def add_self_reports(batch: Batch, texts: Cursor, field: int, macs: Column) -> None:
    """Add the first `SelfReports.MAX_BYTES` of each non-empty range of `texts`."""
    is_present = texts.has_bytes(1)
    if not is_present.any():
        return
    texts = texts.select(is_present)
    offsets = texts.offset[:, None] + np.arange(SelfReports.MAX_BYTES)
    characters = np.where(offsets < texts.end[:, None], texts.data.take(offsets, mode="clip"), np.uint8(0))
    text_column = characters.view(f"S{SelfReports.MAX_BYTES}")[:, 0]
    batch.add_messages(SelfReports, texts, field=field, device_mac=macs[is_present], text=text_column)
