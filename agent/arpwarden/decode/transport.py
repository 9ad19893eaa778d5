"""UDP and TCP headers."""

import numpy as np

from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.dispatch import Carrier
from arpwarden.headers import layout
from arpwarden.packets import Column

UDP_HEADER = layout(8, src_port=(0, ">u2"), dst_port=(2, ">u2"))
TCP_HEADER = layout(14, src_port=(0, ">u2"), dst_port=(2, ">u2"), words=(12, "u1"), flags=(13, "u1"))
MIN_TCP_HEADER_BYTES = 20


def decode_udp(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, UDP_HEADER, "UDP")
    src_port = header["src_port"].astype(np.uint16)
    dst_port = header["dst_port"].astype(np.uint16)
    batch.set_columns(cursor, dst_port=dst_port)
    if batch.packets.transport:
        batch.set_transport_columns(cursor, src_port=src_port, dst_port=dst_port, header_length=UDP_HEADER.itemsize)
    payload = cursor.advance(UDP_HEADER.itemsize)
    has_payload = payload.has_bytes(1)
    batch.dispatch(Carrier.UDP, payload.select(has_payload), dst_port[has_payload], src_port[has_payload])


def read_udp_header(payload: Cursor) -> Column:
    """Return the UDP header in front of each of `payload`."""
    return payload.advance(-UDP_HEADER.itemsize).read(UDP_HEADER)


def decode_tcp(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, TCP_HEADER, "TCP")
    src_port = header["src_port"].astype(np.uint16)
    dst_port = header["dst_port"].astype(np.uint16)
    header_length = (header["words"] >> 4) * 4
    batch.set_transport_columns(
        cursor, src_port=src_port, dst_port=dst_port, tcp_flags=header["flags"], header_length=header_length
    )
    is_valid = header_length >= MIN_TCP_HEADER_BYTES
    batch.dispatch(Carrier.TCP, cursor.advance(header_length).select(is_valid), dst_port[is_valid], src_port[is_valid])
