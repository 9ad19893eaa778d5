"""Detects the separator, header and decimal mark of a CSV file from its first lines."""

import re
from collections import Counter
from collections.abc import Iterable
from statistics import median_high
from typing import NamedTuple

from arpwarden import InputError
from arpwarden.tables import MAX_HEADER, SEPARATORS, split_csv_line

SAMPLE_LINE_COUNT = 300
MAX_COLUMNS = 2000
NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
# Captures a mark that cannot be a thousands separator, so it does not match 1,234.
DECIMAL_NUMBER = re.compile(r"[-+]?(?:0([.,])\d+|[\d.,]*\d([.,])(?:\d{1,2}|\d{4,}))(?:e[-+]?\d+)?", re.IGNORECASE)

Row = list[str]


class CsvDialect(NamedTuple):
    separator: str
    decimal_mark: str
    header: Row
    data_offset: int  # of the first data row, in bytes


def detect_dialect(sample: bytes, file: str) -> CsvDialect:
    """`sample` is the start of `file`. Raises `InputError` if it has no header row."""
    lines = sample.splitlines(keepends=True)[:SAMPLE_LINE_COUNT]
    texts = [line[:MAX_HEADER].decode("utf-8-sig", "replace") for line in lines]
    rows_by_separator = {separator: [split_csv_line(text, separator) for text in texts] for separator in SEPARATORS}
    separator = max(rows_by_separator, key=lambda separator: _measure_consistency(rows_by_separator[separator]))
    rows = rows_by_separator[separator]
    header_index = _find_header_index(rows)
    if header_index is None:
        raise InputError(f"{file}: found no header row with column names")
    header = rows[header_index]
    require_column_limit(len(header), file)
    data_rows = rows[header_index + 1 :]
    data_index = header_index + 2 if _starts_with_units_row(data_rows) else header_index + 1
    return CsvDialect(separator, _detect_decimal_mark(data_rows, separator), header, sum(map(len, lines[:data_index])))


def require_column_limit(column_count: int, file: str) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(f"{file}: {column_count:,} columns exceed the limit of {MAX_COLUMNS:,} columns")


def make_headings_unique(header: Iterable[str]) -> list[str]:
    """Name empty headings by position, and append .1, .2 and so on to repeated ones, as pandas does."""
    headings: dict[str, None] = {}  # an ordered set
    for position, cell in enumerate(header, 1):
        heading = base_name = cell.strip() or f"column {position}"
        repeat_count = 0
        while heading in headings:
            repeat_count += 1
            heading = f"{base_name}.{repeat_count}"
        headings[heading] = None
    return list(headings)


def _measure_consistency(rows: list[Row]) -> tuple[int, int]:
    """Return the number of rows of the most common width, and that width.

    Decimal commas split the data rows too, but not the header, so the real separator has the higher count.
    """
    width_counts = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in width_counts.items()), default=(0, 0))


def _find_header_index(rows: list[Row]) -> int | None:
    """Return the index of the first row that is too wide for a title, or None if that row is mostly numbers."""
    cell_counts = list(map(_count_filled_cells, rows))
    typical_count = median_high([count for count in cell_counts if count] or [0])
    for index, count in enumerate(cell_counts):
        if count > max(typical_count / 2, 1):
            return index if 2 * _count_numbers(rows[index]) < count else None
    return None


def _detect_decimal_mark(rows: list[Row], separator: str) -> str:
    cells = (cell for row in rows for cell in row if cell.count(".") < 3)  # excludes IPv4 addresses
    mark_counts = Counter(match[1] or match[2] for match in map(DECIMAL_NUMBER.fullmatch, cells) if match)
    marks_by_preference = ",." if separator == ";" else ".,"
    return max(marks_by_preference, key=lambda mark: mark_counts[mark])


def _starts_with_units_row(rows: list[Row]) -> bool:
    return len(rows) > 1 and _count_numbers(rows[0]) == 0 and _count_numbers(rows[1]) > 1


def _count_filled_cells(row: Row) -> int:
    is_comment = bool(row) and row[0].startswith("# ")
    return 0 if is_comment else sum(map(bool, row))


def _count_numbers(row: Row) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in row)
