"""The row type of the protocol table, and its matching against frames."""

from collections.abc import Callable
from enum import Flag, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from arpwarden.decode.cursor import Cursor
from arpwarden.decode.fields import UINT32
from arpwarden.packets import Column

if TYPE_CHECKING:
    from arpwarden.decode.batch import Batch

Layer = Callable[["Batch", Cursor], None]


class Carrier(Flag):
    """The header field that identifies a protocol."""

    ETHERTYPE = auto()
    LLC = auto()  # DSAP and SSAP as 16 bits; the protocol's bytes include the LLC header
    IPV4 = auto()  # protocol number
    IPV6 = auto()  # next header, after any extension headers
    ICMP = auto()  # type; the protocol's bytes include the ICMP header
    ICMPV6 = auto()  # likewise, and only with hop limit 255
    UDP = auto()  # destination port
    TCP = auto()


class Signature(NamedTuple):
    """Requires that the 32 bits at `offset`, masked with `mask`, equal `value`."""

    offset: int
    value: int
    mask: int = 0xFFFF_FFFF

    def match_frames(self, cursor: Cursor) -> Column:
        field = cursor.advance(self.offset)
        return np.asarray(field.has_bytes(UINT32.itemsize) & (field.read_or_zero(UINT32) & self.mask == self.value))


class Protocol(NamedTuple):
    """How to recognise a protocol, how many of its bytes to capture, and the function that decodes them."""

    name: str
    carrier: Carrier
    numbers: tuple[int, ...]  # values of the carrier's field; empty for any value that no other protocol has
    decode: Layer
    capture_bytes: int | None = None  # None if it carries other protocols, so the kernel filter must parse its header
    signature: Signature | None = None  # keeps out other traffic that has one of `numbers`
    matches_source_port: bool = False  # also matches by source port, if the destination port matches no protocol
    is_tunnel: bool = False  # decoded only if `Frames.unwrap` is set
    needs_transport: bool = False  # decoded only if `Decoder.wants_transport` is set

    def match_numbers(self, numbers: Column) -> Column:
        is_match = numbers == self.numbers[0]
        for number in self.numbers[1:]:
            is_match |= numbers == number
        return np.asarray(is_match)

    def select_messages(self, cursor: Cursor) -> Cursor:
        """Apply `signature` and `capture_bytes` as the kernel filter does, so that replay equals live capture."""
        if self.signature:
            cursor = cursor.select(self.signature.match_frames(cursor))
        return cursor if self.capture_bytes is None else cursor.truncate(self.capture_bytes)
