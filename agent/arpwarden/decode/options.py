"""Type-length-value options, parsed in many messages at once."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from arpwarden.decode.cursor import Cursor
from arpwarden.packets import Column


class OptionFormat(NamedTuple):
    header: np.dtype[Any]  # with the fields `code` and `length`
    length_unit: int = 1  # bytes
    length_includes_header: bool = False
    pad_code: int = -1  # a one-byte option with no length
    end_code: int = -1


def iterate_options(options: Cursor, option_format: OptionFormat) -> Iterator[tuple[Column, Cursor]]:
    """Yield the code and value of each message's first option, then of its second, and so on.

    The `rows` of a yielded cursor are indexes into `options`. Like a host, this reads to the end of the message:
    with a limit, padding could hide an option.
    """
    header_size = option_format.header.itemsize
    cursor = options.renumber_rows()
    while len(cursor := cursor.select(cursor.has_bytes(header_size))):
        header = cursor.read(option_format.header)
        codes = header["code"].astype(np.int64)
        lengths = header["length"].astype(np.int64) * option_format.length_unit
        if option_format.length_includes_header:
            lengths -= header_size
        lengths[codes == option_format.pad_code] = 1 - header_size
        values = cursor.advance(header_size)
        yield codes, values.truncate(lengths)
        has_next = (codes != option_format.end_code) & (lengths > -header_size)
        cursor = values.advance(lengths).select(has_next)


def find_options(options: Cursor, option_format: OptionFormat, codes: Sequence[int]) -> dict[int, Cursor]:
    """Return, for each of `codes`, the value of each message's first such option. An absent option has no bytes."""
    offsets = np.zeros((len(codes), len(options)), np.int64)
    ends = np.zeros_like(offsets)
    code_column = np.array(codes)[:, None]
    for option_codes, values in iterate_options(options, option_format):
        code_indexes, indexes = np.nonzero((option_codes == code_column) & (offsets[:, values.rows] == 0))
        offsets[code_indexes, values.rows[indexes]] = values.offset[indexes]
        ends[code_indexes, values.rows[indexes]] = values.end[indexes]
    return {code: Cursor(options.data, options.rows, offsets[index], ends[index]) for index, code in enumerate(codes)}
