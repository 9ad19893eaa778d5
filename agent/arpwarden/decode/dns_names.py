"""The first name of a DNS-format message. Only its keyed hash and a flag for well-known names leave the decoder."""

import numpy as np

from arpwarden.decode.cursor import Cursor
from arpwarden.decode.fields import UINT8
from arpwarden.decode.hashing import WORD, hash_bytes, read_word
from arpwarden.headers import layout
from arpwarden.packets import Column
from arpwarden.packets.messages import Dns

MAX_LABEL_BYTES = 63  # a larger length byte starts a compression pointer
WELL_KNOWN_LABELS = {Dns.WPAD: b"\x04wpad", Dns.ISATAP: b"\x06isatap"}
LOCAL_LABEL = b"\x05local"
NETBIOS_NAME_BYTES = 15  # without the suffix
NETBIOS_LABEL = layout(33, length=(0, "u1"), nibbles=(1, f"({NETBIOS_NAME_BYTES},2)u1"))


def find_labels(name: Cursor) -> Cursor:
    """Return each `name` truncated before its root label or compression pointer, or empty if it has neither."""
    ends = name.offset.copy()
    cursor = name.renumber_rows()
    while len(cursor := cursor.select(cursor.has_bytes(1))):
        length = cursor.read(UINT8).astype(np.int64)
        is_last = (length == 0) | (length > MAX_LABEL_BYTES)
        ends[cursor.rows[is_last]] = cursor.offset[is_last]
        cursor = cursor.advance(length + 1).select(~is_last)
    return Cursor(name.data, name.rows, name.offset, ends)


def hash_names(labels: Cursor, protocol: int) -> tuple[Column, Column]:
    """Return `Dns.name_hash` and `Dns.well_known_name` for the result of `find_labels`."""
    if protocol == Dns.NBNS:
        labels = _decode_netbios_names(labels)
    elif protocol == Dns.MDNS:
        labels = _remove_local_label(labels)
    well_known_name = np.zeros(len(labels), np.int64)
    for value, label in WELL_KNOWN_LABELS.items():
        well_known_name[_starts_with(labels, label)] = value
    return hash_bytes(labels, ignore_case=True), well_known_name


def _starts_with(cursor: Cursor, lowercase_prefix: bytes) -> Column:
    is_match = cursor.has_bytes(len(lowercase_prefix))
    words = read_word(cursor.select(is_match).truncate(len(lowercase_prefix)), ignore_case=True)
    is_match[is_match.copy()] = words == int.from_bytes(lowercase_prefix, "little")
    return is_match


def _remove_local_label(labels: Cursor) -> Cursor:
    shortened_length = np.maximum(labels.end - labels.offset - len(LOCAL_LABEL), 0)
    is_local = _starts_with(labels.advance(shortened_length), LOCAL_LABEL)
    return labels.truncate(np.where(is_local, shortened_length, labels.end - labels.offset))


def _decode_netbios_names(labels: Cursor) -> Cursor:
    """Undo the first-level encoding (RFC 1001) into a new buffer, as one DNS label without padding or suffix."""
    encoded = labels.read_or_zero(NETBIOS_LABEL)
    nibbles = (encoded["nibbles"] - 1) & 0xF  # "A" and "a" are zero
    characters = nibbles[:, :, 0] << 4 | nibbles[:, :, 1]
    is_padding = (characters == ord(" ")) | (characters == 0)
    lengths = np.where(is_padding, 0, np.arange(1, NETBIOS_NAME_BYTES + 1)).max(axis=1, initial=0)
    margin = np.zeros((len(labels), WORD.itemsize), np.uint8)  # `read_word` reads before a short range
    buffer = np.column_stack([margin, lengths.astype(np.uint8), characters])
    offsets = np.arange(len(labels)) * buffer.shape[1] + WORD.itemsize
    is_valid = encoded["length"] == NETBIOS_LABEL.itemsize - 1
    return Cursor(buffer.ravel(), labels.rows, offsets, offsets + np.where(is_valid, lengths + 1, 0))
