"""The interface description block of pcapng."""

import struct
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from arpwarden import SECOND, Column
from arpwarden_plugins.sources.interface_names import get_interface_name

MIN_BODY_BYTES = 8
END_OF_OPTIONS = 0
IF_NAME = 2
IF_TSRESOL = 9
IF_TSOFFSET = 14
MAX_NAME_BYTES = 200
MAX_TIME = 1 << 61  # microseconds; the difference of two timestamps must not overflow


class Interface(NamedTuple):
    name: str | None
    link_type: int
    snap_length: int  # zero for no limit
    tick: Fraction  # microseconds
    time_offset: int  # microseconds

    def convert_ticks(self, ticks: Column) -> Column:
        """Return the timestamps `ticks` as microseconds since the Unix epoch."""
        if self.tick.numerator == 1 and self.tick.denominator < MAX_TIME:
            microseconds = np.minimum(ticks // self.tick.denominator, MAX_TIME)
        else:
            microseconds = np.minimum(ticks * float(self.tick), MAX_TIME)
        return np.asarray(microseconds.astype(np.int64) + self.time_offset)


def parse_interface(body: bytes, byte_order: str, index: int) -> Interface:
    """Parse the `body` of a block, of at least `MIN_BODY_BYTES`. `index` is its position in the section."""
    link_type, snap_length = struct.unpack_from(byte_order + "H2xI", body)
    options = _parse_options(body[MIN_BODY_BYTES:], byte_order)
    name = options.get(IF_NAME, b"")[:MAX_NAME_BYTES].rstrip(b"\0").decode(errors="replace")
    resolution = (options.get(IF_TSRESOL) or b"\6")[0]
    tick = Fraction(SECOND, (2 if resolution & 0x80 else 10) ** (resolution & 0x7F))
    offset_field = options.get(IF_TSOFFSET, b"")[:8]
    offset_seconds = int.from_bytes(offset_field, "little" if byte_order == "<" else "big", signed=True)
    time_offset = max(-MAX_TIME, min(offset_seconds * SECOND, MAX_TIME))
    return Interface(get_interface_name(name, index), link_type, snap_length, tick, time_offset)


def _parse_options(data: bytes, byte_order: str) -> dict[int, bytes]:
    options = {}
    offset = 0
    while offset + 4 <= len(data):
        code, length = struct.unpack_from(byte_order + "HH", data, offset)
        if code == END_OF_OPTIONS:
            break
        options[code] = data[offset + 4 : offset + 4 + length]
        offset += 4 + length + -length % 4
    return options
