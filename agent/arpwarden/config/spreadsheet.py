"""Reads and writes tables as spreadsheet programs save them.

The reader accepts CSV with any common separator and .xlsx, with title rows, blank rows and additional columns.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple, TextIO

from arpwarden.config.validation import ConfigLocation
from arpwarden.errors import InputError, escape_control_characters
from arpwarden.files import read_text

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 50
MAX_HEADER = 100_000  # characters
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
# Text that a spreadsheet program would evaluate; a program that expects another separator starts a cell there too.
# An apostrophe between the two groups makes it literal. There is no lookaround, so that polars accepts the pattern.
FORMULA_PATTERN = rf"""(^|[{SEPARATORS}])(['" ]*[-=+@])"""
ESCAPED_FORMULA_PATTERN = re.compile(rf"""(^|[{SEPARATORS}])'(['" ]*[-=+@])""")
# First cells that start with # but are data: asset numbers such as #1001 and #BME-17, and Excel's error values.
NUMBER_SIGN_PATTERN = re.compile(r"#([A-Z-]*\d|N/A$|[A-Z]+[!?]$)")

WarningHandler = Callable[[ConfigLocation, str], None]


class TableSchema(NamedTuple):
    """The columns to read. Headings are given in lower case, without spaces or punctuation."""

    headings: Mapping[str, Collection[str]]  # for each column, the headings that select it
    required_columns: Sequence[str]
    ignored_headings: Collection[str] = ()  # not read, and not reported as unused

    def find_column(self, heading: str) -> str | None:
        normalised_heading = _normalise_heading(heading)
        return next((column for column, headings in self.headings.items() if normalised_heading in headings), None)

    def is_header(self, cells: Iterable[str]) -> bool:
        return set(map(self.find_column, filter(None, cells))).issuperset(self.required_columns)


class Row(NamedTuple):
    cells: list[str]
    location: ConfigLocation


class Table(NamedTuple):
    header: Row
    rows: Iterator[Row]
    separator: str | None = None  # None in a workbook


def write_rows(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write CSV in which no cell is evaluated as a formula."""
    file.write("\N{BYTE ORDER MARK}")  # without it, Excel neither reads nor saves the file as UTF-8
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_format_cell, row) for row in rows)


def split_csv_line(line: str, separator: str) -> list[str]:
    """Return the stripped cells of a single line."""
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def read_rows(path: Path, schema: TableSchema, warn: WarningHandler) -> Iterator[tuple[dict[str, str], ConfigLocation]]:
    """Yield the non-empty cells of each data row, keyed by column, with the location of the row.

    Call `warn` for the sheets, columns and rows that are skipped. Raise `InputError` if the file is ambiguous.
    """
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    tables = _find_workbook_tables(path, schema, warn) if is_workbook else _find_csv_table(path, schema)
    has_table = False
    for table in tables:
        has_table = True
        yield from _read_table(table, schema, warn)
    if not has_table:
        raise InputError(f"{path}: found no header row with the columns {' and '.join(schema.required_columns)}")


def _format_cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = "" if value is None else escape_control_characters(" ".join(str(value).split()))
    return re.sub(FORMULA_PATTERN, r"\1'\2", text)


def _normalise_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _find_workbook_tables(path: Path, schema: TableSchema, warn: WarningHandler) -> Iterator[Table]:
    """Yield a table for each visible sheet that has a header."""
    from arpwarden.config.workbook import read_sheets  # importing openpyxl takes 0.2 s

    for sheet in read_sheets(path):
        location = ConfigLocation(f"{path}: sheet '{sheet.name}'")
        rows = (Row(cells, location._replace(keys=f"row {number}")) for number, cells in sheet.rows.items())
        header = next((row for row in islice(rows, MAX_TITLE_ROWS) if schema.is_header(row.cells)), None)
        if header and sheet.is_visible:
            yield Table(header, rows)
        elif header:
            warn(location, "not used: the sheet is hidden")
        elif sheet.rows:
            warn(location, f"not used: no header row with the columns {' and '.join(schema.required_columns)}")


def _find_csv_table(path: Path, schema: TableSchema) -> Iterator[Table]:
    """Yield one table, or none if the file has no header."""
    lines = io.StringIO(read_text(path), newline="").readlines()
    for separator in SEPARATORS:
        # Each line is parsed separately: a title, or the wrong separator, can leave a quote unbalanced.
        for index, line in enumerate(lines[:MAX_TITLE_ROWS]):
            if schema.is_header(split_csv_line(line[:MAX_HEADER], separator)):
                rows = _parse_csv(path, lines, index, separator)
                yield Table(next(rows), rows, separator)
                return


def _parse_csv(path: Path, lines: list[str], header_index: int, separator: str) -> Iterator[Row]:
    reader = csv.reader(lines[header_index:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            location = ConfigLocation(str(path), f"line {header_index + reader.line_num}")
            yield Row([cell.strip() for cell in cells], location)
    except csv.Error as error:
        line_number = header_index + reader.line_num
        raise InputError(f"{path}: line {line_number}: misplaced or unclosed quotes ({error})") from None


def _read_table(
    table: Table, schema: TableSchema, warn: WarningHandler
) -> Iterator[tuple[dict[str, str], ConfigLocation]]:
    header = table.header
    column_indices = _map_columns(header, schema, warn)
    required_indices = [column_indices[column] for column in schema.required_columns]
    for cells, location in table.rows:
        if not any(cells) or cells == header.cells:
            continue
        values = {
            column: ESCAPED_FORMULA_PATTERN.sub(r"\1\2", cells[index])
            for column, index in column_indices.items()
            if index < len(cells) and cells[index]
        }
        is_number = 0 not in required_indices and NUMBER_SIGN_PATTERN.match(cells[0])
        if cells[0].startswith("#") and not is_number:
            if values.keys() >= set(schema.required_columns):
                warn(location, "not used: commented out with #")
            continue
        if table.separator and any(cells[len(header.cells) :]):
            raise location.build_error(f"more cells than the header has; quote text that contains '{table.separator}'")
        if any(cell and not heading for cell, heading in zip_longest(cells, header.cells)):
            warn(location, "cells in a column without a heading are not used")
        yield values, location


def _map_columns(header: Row, schema: TableSchema, warn: WarningHandler) -> dict[str, int]:
    """Return the index of each column of `schema` that `header` has, and warn about its other columns."""
    column_indices: dict[str, int] = {}
    unused_headings = []
    for index, heading in enumerate(header.cells):
        column = schema.find_column(heading)
        if column in column_indices and column in schema.required_columns:
            raise header.location.build_error(f"two columns match '{column}'; rename one")
        if column and column not in column_indices:
            column_indices[column] = index
        elif heading and _normalise_heading(heading) not in schema.ignored_headings:
            unused_headings.append(heading)

    absent_columns = schema.headings.keys() - column_indices.keys()
    for heading in unused_headings:
        if close_matches := get_close_matches(_normalise_heading(heading), absent_columns, n=1, cutoff=0.85):
            raise header.location.build_error(f"unknown column '{heading}'; did you mean '{close_matches[0]}'?")
    if unused_headings:
        warn(header.location, f"columns not used: {', '.join(map(repr, unused_headings)):.2000}")
    return column_indices
