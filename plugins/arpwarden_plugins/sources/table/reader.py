"""Reads a CSV or Parquet file in chunks, so that memory does not grow with its length."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from arpwarden import InputError
from arpwarden_plugins.sources.pcap.block_stream import BlockStream, CorruptFileError
from arpwarden_plugins.sources.table.chunk import TableChunk
from arpwarden_plugins.sources.table.csv_dialect import (
    CsvDialect,
    detect_dialect,
    make_headings_unique,
    require_column_limit,
)

BLOCK_BYTES = 4 << 20
MAX_CELLS_PER_BLOCK = 4 * BLOCK_BYTES  # complete rows have at most one cell per byte
PARQUET_CHUNK_ROWS = 16_384
PARQUET_MAGIC = b"PAR1"
TOTALS_LABEL = r"(?i)^(grand |sub)?(totals?|sum):?$"
OVERFLOW_COLUMN = "\0"  # an additional column, which is filled only in rows that are longer than the header
ERRORS_BY_MAGIC = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or an archive; save or extract it as CSV",
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text; save it as UTF-8",
    (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2", b"\x4d\x3c\xb2\xa1", b"\x0a\x0d\x0d\x0a"): "is a capture, not a table",
}


class ParsedBlock(NamedTuple):
    frame: pl.DataFrame
    skipped_row_count: int = 0
    decimal_mark: str = "."


def read_table(file: str, progress: Callable[[int], object] = lambda _: None) -> Iterator[TableChunk]:
    """Yield the non-empty chunks of `file`, and pass the bytes read to `progress`. Raises `InputError`."""
    row_count = 0
    repairs: Counter[str] = Counter()
    try:
        for block in _read_blocks(file, progress):
            repairs += Counter({"rows skipped": block.skipped_row_count})
            if len(block.frame):
                yield TableChunk(file, block.frame, row_count, repairs, block.decimal_mark)
                row_count += len(block.frame)
                repairs = Counter()
    except CorruptFileError as error:
        raise InputError(f"{file}: {error}") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):  # their messages could expose patient data
        raise InputError(f"{file}: is corrupt, or has misplaced quotes, after row {row_count:,}") from None
    if not row_count:
        raise InputError(f"{file}: contains no rows")


def _read_blocks(file: str, progress: Callable[[int], object]) -> Iterator[ParsedBlock]:
    stream = BlockStream(file, BLOCK_BYTES, progress)
    full_blocks = (block.tobytes() for block in stream if len(block) >= BLOCK_BYTES)  # a pipe yields shorter ones too
    first_block = next(full_blocks, None) or stream.pending.tobytes()
    if first_block.startswith(PARQUET_MAGIC):
        yield from _read_parquet(file)
        return
    _reject_other_formats(first_block, file)
    dialect = detect_dialect(first_block, file)
    line_end = b"\n" if b"\n" in first_block else b"\r"
    stream.consume(dialect.data_offset)
    for block in chain(full_blocks, [None]):  # None stands for the remainder at the end of the file
        content = stream.pending.tobytes() if block is None else _trim_partial_row(block, line_end, file)
        stream.consume(len(content))
        yield _parse_csv(content, dialect, line_end, file)


def _reject_other_formats(first_block: bytes, file: str) -> None:
    for magic_numbers, error_message in ERRORS_BY_MAGIC.items():
        if first_block.startswith(magic_numbers):
            raise InputError(f"{file}: {error_message}")
    if b"\0" in first_block[:4096]:
        raise InputError(f"{file}: is neither CSV in UTF-8 nor Parquet")


def _trim_partial_row(block: bytes, line_end: bytes, file: str) -> bytes:
    """Return `block` up to its last `line_end` that is outside quotes."""
    end = len(block)
    quote_count = block.count(b'"')  # before `end`
    while (offset := block.rfind(line_end, 0, end)) >= 0:
        quote_count -= block.count(b'"', offset, end)
        end = offset
        if quote_count % 2 == 0:
            return block[: end + 1]
    raise InputError(f"{file}: has an unclosed quote, or a row longer than the limit of {BLOCK_BYTES >> 20} MiB")


def _parse_csv(content: bytes, dialect: CsvDialect, line_end: bytes, file: str) -> ParsedBlock:
    headings = make_headings_unique(dialect.header)
    if content.count(line_end) * len(headings) > MAX_CELLS_PER_BLOCK:  # a short row's missing cells take memory too
        raise InputError(f"{file}: has too many rows that are empty, or far shorter than the header")
    empty_row = dialect.separator.encode() * len(headings) + line_end  # polars takes the width from the first row
    frame = pl.read_csv(
        empty_row + content,
        has_header=False,
        schema=dict.fromkeys([*headings, OVERFLOW_COLUMN], pl.String),
        separator=dialect.separator,
        eol_char=line_end.decode(),
        encoding="utf8-lossy",
        truncate_ragged_lines=True,
    ).select(pl.all().str.strip_chars().replace("", None))
    if frame[OVERFLOW_COLUMN].count():
        raise InputError(
            f"{file}: a row has more cells than the header; quote text that contains '{dialect.separator}'"
        )
    return _filter_data_rows(frame.select(frame.get_columns()[:-1]), dialect)


def _filter_data_rows(frame: pl.DataFrame, dialect: CsvDialect) -> ParsedBlock:
    """Drop empty rows, rows with a single cell, totals and repeated headers. Empty rows do not count as skipped."""
    cell_counts = frame.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    is_header = pl.all_horizontal(pl.nth(index).eq_missing(name) for index, name in enumerate(dialect.header) if name)
    is_total = pl.coalesce(pl.all()).str.contains(TOTALS_LABEL).fill_null(False)
    data_rows = frame.filter((cell_counts > 1) & ~frame.select(is_header | is_total).to_series())
    return ParsedBlock(data_rows, int((cell_counts > 0).sum()) - len(data_rows), dialect.decimal_mark)


def _read_parquet(file: str) -> Iterator[ParsedBlock]:
    if not Path(file).is_file():
        raise InputError(f"{file}: Parquet cannot be read from a pipe")
    scan = pl.scan_parquet(Path(file).resolve(), glob=False, hive_partitioning=False)
    require_column_limit(len(scan.collect_schema()), file)
    for frame in scan.collect_batches(chunk_size=PARQUET_CHUNK_ROWS):
        frame.columns = make_headings_unique(frame.columns)
        scalar_columns = (column for column in frame if not column.dtype.is_nested() and column.dtype != pl.Binary)
        columns = [column if column.dtype.is_numeric() else column.cast(pl.String) for column in scalar_columns]
        yield ParsedBlock(pl.DataFrame(columns))
