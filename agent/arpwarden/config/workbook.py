"""Reads the cells of an .xlsx workbook as text, within size limits."""

import io
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl

from arpwarden.errors import InputError
from arpwarden.files import read_bytes

MAX_UNPACKED_BYTES = 64 << 20
MAX_CELLS = 5_000_000  # in all sheets, with the empty cells between values; an empty row counts as one


class Sheet(NamedTuple):
    name: str
    is_visible: bool
    rows: dict[int, list[str]]  # the non-empty rows, by row number


def read_sheets(path: Path) -> list[Sheet]:
    """Return the worksheets of `path`, or raise `InputError`. A formula gives the result that was saved with it."""
    content = io.BytesIO(read_bytes(path))
    try:
        with zipfile.ZipFile(content) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path}: unpacked size exceeds the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
        # openpyxl warns about each formatting feature that it does not support.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)) as workbook,
        ):
            return _read_worksheets(path, workbook.worksheets)
    except InputError:
        raise
    except Exception as error:  # openpyxl has no common exception type for a corrupt file
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: not a valid .xlsx workbook ({cause:.200}); save it without a password") from None


def _read_worksheets(path: Path, worksheets: list[Any]) -> list[Sheet]:
    sheets = []
    cell_count = 0
    for worksheet in worksheets:
        worksheet.reset_dimensions()  # some programs store a range that omits rows, and openpyxl would trust it
        rows = {}
        for number, values in enumerate(worksheet.iter_rows(values_only=True), start=1):
            cell_count += len(values) or 1
            if cell_count > MAX_CELLS:
                raise InputError(f"{path}: exceeds the limit of {MAX_CELLS:,} cells")
            cells = ["" if value is None else str(value).strip() for value in values]
            if any(cells):
                rows[number] = cells
        sheets.append(Sheet(worksheet.title, worksheet.sheet_state == "visible", rows))
    return sheets
