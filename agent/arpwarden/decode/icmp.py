"""ICMP and ICMPv6 headers, and ICMP redirects (RFC 792)."""

from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.dispatch import Carrier
from arpwarden.decode.ip import ON_LINK_HOP_LIMIT
from arpwarden.headers import layout
from arpwarden.packets import Column
from arpwarden.packets.messages import Icmp, Redirects

HEADER = layout(2, type=(0, "u1"), code=(1, "u1"))
REDIRECT = layout(28, code=(1, "u1"), gateway=(4, ">u4"), source=(8 + 12, ">u4"), destination=(8 + 16, ">u4"))


def decode_icmp(batch: Batch, cursor: Cursor) -> None:
    cursor, types = _add_headers(batch, cursor, is_ipv6=False)
    batch.dispatch(Carrier.ICMP, cursor, types)


def decode_icmpv6(batch: Batch, cursor: Cursor) -> None:
    cursor, types = _add_headers(batch, cursor, is_ipv6=True)
    is_on_link = batch.packets.ttl[cursor.rows] == ON_LINK_HOP_LIMIT  # hosts ignore routed neighbour discovery
    batch.dispatch(Carrier.ICMPV6, cursor.select(is_on_link), types[is_on_link])


def _add_headers(batch: Batch, cursor: Cursor, is_ipv6: bool) -> tuple[Cursor, Column]:
    cursor = cursor.select(cursor.has_bytes(HEADER.itemsize))  # a capture of IP headers only is not malformed
    header = cursor.read(HEADER)
    batch.add_messages(Icmp, cursor, is_ipv6=is_ipv6, type=header["type"], code=header["code"])
    return cursor, header["type"]


def decode_redirect(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, REDIRECT, "ICMP redirect")
    batch.add_messages(
        Redirects,
        cursor,
        code=header["code"],
        gateway_ip=header["gateway"],
        source_ip=header["source"],
        destination_ip=header["destination"],
    )
