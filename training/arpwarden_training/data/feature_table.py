"""Writes an extractor's rows as a CSV or Parquet table."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from arpwarden import Claim, Extractor, Findings, InputError, Rows, ip_text, mac_text
from arpwarden.config.spreadsheet import FORMULA_PATTERN
from arpwarden.errors import escape_control_characters
from arpwarden.files import replace_atomically

CLAIM_IDENTITY_TYPES = {"Frame": int, "Segment": str, "IP": str, "MAC": str}
MIN_CHUNK_ROWS = 8192  # polars has a high fixed cost per data frame


def write_table(chunks: Iterable[pl.DataFrame], output: Path) -> int:
    """Replace the file `output`, whose suffix selects the format, and return the number of rows."""
    write_chunks = _write_parquet if output.suffix.lower() == ".parquet" else _write_csv
    try:
        with replace_atomically(output.resolve()) as temporary_path:
            return write_chunks(chunks, temporary_path)
    except (OSError, pl.exceptions.ComputeError) as error:  # polars raises either for a full disk
        raise InputError(f"{output}: not written: {error}") from None


def build_chunks(
    batches: Iterable[Findings | Rows], extractor: Extractor, capture_name: str | None
) -> Iterator[pl.DataFrame]:
    """Yield the rows of one timeline in chunks. If there is no row, yield one empty chunk for the header."""
    pending_batches: list[Findings | Rows] = []
    row_count = 0
    yielded_row_count = 0
    for batch in batches:
        if len(batch.features):
            pending_batches.append(batch)
            row_count += len(batch.features)
        if row_count >= yielded_row_count + MIN_CHUNK_ROWS:
            yield _build_chunk(pending_batches, extractor, capture_name)
            pending_batches = []
            yielded_row_count = row_count
    if pending_batches or not row_count:
        yield _build_chunk(pending_batches, extractor, capture_name)


def _build_chunk(batches: Sequence[Findings | Rows], extractor: Extractor, capture_name: str | None) -> pl.DataFrame:
    features = np.concatenate([np.zeros((0, len(extractor.features))), *(batch.features for batch in batches)])
    feature_columns = [
        pl.Series(name, values, nan_to_null=True) for name, values in zip(extractor.features, features.T, strict=True)
    ]
    identities = list(map(_get_identities, batches))
    declared_types = getattr(extractor, "identities", None) or CLAIM_IDENTITY_TYPES
    schema = {name: declared_types.get(name) for name in (identities[0] if identities else declared_types)}
    values_by_name = {name: list(chain.from_iterable(batch[name] for batch in identities)) for name in schema}
    columns = [*pl.DataFrame(values_by_name, schema), *feature_columns]
    if capture_name:
        columns.insert(0, pl.Series("Capture", [capture_name] * len(features), pl.String))
    return pl.DataFrame(columns)


def _get_identities(batch: Findings | Rows) -> dict[str, list[Any]]:
    """Return the columns that identify the rows of `batch`."""
    if isinstance(batch, Rows):
        return {name: column.tolist() for name, column in batch.identities().items()}
    claims = [subject for subject in batch.subjects if isinstance(subject, Claim)]
    return {
        "Frame": [claim.at.frame for claim in claims],
        "Segment": [escape_control_characters(str(claim.segment)) for claim in claims],
        "IP": [ip_text(claim.ip) for claim in claims],
        "MAC": [mac_text(claim.mac) for claim in claims],
    }


def _write_csv(chunks: Iterable[pl.DataFrame], path: Path) -> int:
    row_count = 0
    with path.open("wb", buffering=0) as file:
        for index, chunk in enumerate(chunks):
            escaped_chunk = chunk.with_columns(pl.col(pl.String).str.replace_all(FORMULA_PATTERN, "$1'$2"))
            escaped_chunk.write_csv(file, include_header=index == 0)
            row_count += len(chunk)
    return row_count


def _write_parquet(chunks: Iterable[pl.DataFrame], path: Path) -> int:
    """Buffer the chunks in files next to `path`, since polars cannot append to a Parquet file."""
    row_count = 0
    chunk_paths = []
    with TemporaryDirectory(prefix=".arpwarden-", dir=path.parent) as directory:
        for index, chunk in enumerate(chunks):
            chunk_paths.append(Path(directory, str(index)))
            chunk.write_ipc(chunk_paths[-1], compression="lz4")
            row_count += len(chunk)
        with path.open("wb", buffering=0) as file:
            pl.scan_ipc(chunk_paths, glob=False, hive_partitioning=False).sink_parquet(file)
    return row_count
