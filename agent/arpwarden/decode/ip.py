"""IPv4, and IPv6 with its extension headers."""

from collections.abc import Iterator

import numpy as np

from arpwarden.decode.batch import Batch
from arpwarden.decode.cursor import Cursor
from arpwarden.decode.dispatch import Carrier
from arpwarden.headers import layout
from arpwarden.packets import Column

IPV4_HEADER = layout(
    20,
    version_and_words=(0, "u1"),
    total_length=(2, ">u2"),
    fragment=(6, ">u2"),
    ttl=(8, "u1"),
    protocol=(9, "u1"),
    src=(12, ">u4"),
    dst=(16, ">u4"),
)
IPV6_HEADER = layout(
    40,
    version=(0, "u1"),
    payload_length=(4, ">u2"),
    next_header=(6, "u1"),
    hop_limit=(7, "u1"),
    addresses=(8, "(4,)>i8"),
)
EXTENSION_HEADER = layout(8, next_header=(0, "u1"), length=(1, "u1"), fragment=(2, ">u2"), identification=(4, ">u4"))
FRAGMENT = 44
EXTENSION_TYPES = (0, 43, FRAGMENT, 60)  # the others are hop-by-hop options, routing and destination options
IPV4_FRAGMENT_OFFSET_MASK = 0x1FFF
IPV6_FRAGMENT_OFFSET_MASK = 0xFFF8  # gives bytes
MORE_FRAGMENTS = 0x0001
ON_LINK_HOP_LIMIT = 255  # a packet with this hop limit has passed no router
MAX_PADDING_BYTES = 10  # Ethernet padding and checksum after an IPv6 header with no payload


def decode_ipv4(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, IPV4_HEADER, "IPv4")
    version_and_words = header["version_and_words"].copy()
    is_valid = (version_and_words >= 0x45) & (version_and_words <= 0x4F)
    if not is_valid.all():
        cursor = batch.drop_malformed(cursor, is_valid, "bad IPv4 version or length")
        header = header[is_valid]
        version_and_words = version_and_words[is_valid]
    protocol = header["protocol"].copy()
    batch.set_columns(cursor, src_ip=header["src"], dst_ip=header["dst"], ttl=header["ttl"], protocol=protocol)

    header_length = (version_and_words & 0xF) * 4
    total_length = header["total_length"].astype(np.int64)
    if not total_length.all():  # segmentation offload leaves it zero
        total_length = np.where(total_length, total_length, cursor.end - cursor.offset)
    if batch.packets.transport:
        batch.set_transport_columns(cursor, ip_length=total_length, body_length=(total_length - header_length).clip(0))
    protocol[header["fragment"] & IPV4_FRAGMENT_OFFSET_MASK != 0] = 0  # only a first fragment has the next header
    batch.dispatch(Carrier.IPV4, cursor.truncate(total_length).advance(header_length), protocol)


def decode_ipv6(batch: Batch, cursor: Cursor) -> None:
    cursor, header = batch.read_header(cursor, IPV6_HEADER, "IPv6")
    is_valid = header["version"] >> 4 == 6
    cursor = batch.drop_malformed(cursor, is_valid, "bad IPv6 version")
    header = header[is_valid]
    if batch.packets.ipv6 is None:
        batch.packets.ipv6 = np.zeros((len(batch.packets), 4), np.int64)
    batch.set_columns(cursor, ipv6=header["addresses"], ttl=header["hop_limit"])

    payload = cursor.advance(IPV6_HEADER.itemsize)
    captured_length = payload.end - payload.offset
    # The length is zero in a jumbogram, with segmentation offload, and in a packet with no payload.
    implied_length = np.where(captured_length > MAX_PADDING_BYTES, captured_length, 0)
    length = np.where(header["payload_length"], header["payload_length"], implied_length)
    batch.is_partial_ipv6[cursor.rows] = length > captured_length
    if batch.packets.transport:
        batch.set_transport_columns(cursor, ip_length=length + IPV6_HEADER.itemsize, body_length=length)
    for upper_layer, protocols in skip_extensions(batch, payload.truncate(length), header["next_header"]):
        batch.dispatch(Carrier.IPV6, upper_layer, protocols)


def skip_extensions(batch: Batch, cursor: Cursor, next_headers: Column) -> Iterator[tuple[Cursor, Column]]:
    """Yield packets at their upper-layer header, with its protocol. Like a host, follows any number of extensions."""
    while len(cursor):
        batch.set_columns(cursor, protocol=next_headers)
        is_extension = is_extension_type(next_headers)
        if not is_extension.all():
            yield cursor.select(~is_extension), next_headers[~is_extension]
        if not is_extension.any():
            return
        cursor, next_headers = _skip_extension(batch, cursor.select(is_extension))


def is_extension_type(next_headers: Column) -> Column:
    return np.asarray((next_headers[:, None] == EXTENSION_TYPES).any(axis=1))


def _skip_extension(batch: Batch, cursor: Cursor) -> tuple[Cursor, Column]:
    cursor, header = batch.read_header(cursor, EXTENSION_HEADER, "IPv6 extension")
    is_fragment = batch.packets.protocol[cursor.rows] == FRAGMENT
    if is_fragment.any():
        batch.fragments.append(cursor.select(is_fragment))
        batch.is_partial_ipv6[cursor.rows[is_fragment & (header["fragment"] & MORE_FRAGMENTS != 0)]] = True
    length = np.where(is_fragment, 1, header["length"].astype(np.int64) + 1) * EXTENSION_HEADER.itemsize
    if transport := batch.packets.transport:
        batch.set_transport_columns(cursor, body_length=(transport.body_length[cursor.rows] - length).clip(0))
    batch.set_columns(cursor, protocol=header["next_header"])
    has_next_header = ~is_fragment | (header["fragment"] & IPV6_FRAGMENT_OFFSET_MASK == 0)
    return cursor.advance(length).select(has_next_header), header["next_header"][has_next_header]
