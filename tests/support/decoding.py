"""Runs the decoder on frames given as bytes, and converts its tables to plain values."""

from dataclasses import fields

import numpy as np
from hypothesis import strategies as st

from arpwarden import Frames, Packets, ip_text, mac_text
from arpwarden.decode import Decoder
from arpwarden.packets.columns import MessageTable

TABLE_NAMES = [
    field.name for field in fields(Packets) if isinstance(field.type, type) and issubclass(field.type, MessageTable)
]


def build_frames(frames, link_types=None):
    """Return `frames` as one batch, in a buffer with no gaps. `link_types` defaults to Ethernet."""
    lengths = np.array(list(map(len, frames)), np.int64)
    zeros = np.zeros_like(lengths)
    links = zeros + 1 if link_types is None else np.array(link_types)
    data = np.frombuffer(b"".join(frames), np.uint8)
    return Frames(data, lengths.cumsum() - lengths, lengths, zeros, zeros, links, zeros)


def decode_frames(frames, link_types=None, wants_transport=True):
    """Return a new decoder and its `Packets` for `frames`."""
    decoder = Decoder()
    decoder.wants_transport = wants_transport
    return decoder, decoder.decode(build_frames(frames, link_types))


def list_arp(packets):
    """Return the segment, Ethernet source, sender MAC, sender IP and target IP of each IPv4 ARP message."""
    arp = packets.arp
    columns = (packets.segment[arp.row], packets.src_mac[arp.row], arp.sender_mac, arp.sender_ip, arp.target_ip)
    return [
        (str(packets.segments[segment]), mac_text(src), mac_text(sender), ip_text(sender_ip), ip_text(target_ip))
        for segment, src, sender, sender_ip, target_ip in zip(*(column.tolist() for column in columns), strict=True)
    ]


def list_messages(packets):
    """Return, for each packet, its messages as pairs of a table name and a dictionary of the columns but `row`."""
    messages = [[] for _ in range(len(packets))]
    for table_name in TABLE_NAMES:
        table = getattr(packets, table_name)
        columns = {field.name: getattr(table, field.name).tolist() for field in fields(table)}
        for values in zip(*columns.values(), strict=True):
            message = dict(zip(columns, values, strict=True))
            messages[message.pop("row")].append((table_name, message))
    return messages


@st.composite
def corrupt_frame(draw, frame, first_offset=0):
    """Strategy: `frame` with up to four bytes replaced and possibly truncated, all from `first_offset` on."""
    corrupted = bytearray(frame)
    changes = st.tuples(st.integers(first_offset, len(frame) - 1), st.integers(0, 255))
    for offset, value in draw(st.lists(changes, max_size=4)):
        corrupted[offset] = value
    return bytes(corrupted[: draw(st.just(len(frame)) | st.integers(first_offset, len(frame)))])
