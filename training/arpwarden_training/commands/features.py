"""`arpwarden features`"""

import os
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from arpwarden import InputError, Source
from arpwarden.errors import escape_control_characters
from arpwarden.text import format_count
from arpwarden_training.data.extraction import create_extractor, create_source, extract_from_files
from arpwarden_training.prefetch import prefetch_items

if TYPE_CHECKING:
    import polars as pl

SUFFIXES = ".csv", ".parquet"
SURROGATE = re.compile("[\ud800-\udfff]")  # stands for a byte of a path that is not UTF-8


def run(args: Namespace) -> int:
    output: Path = args.output
    _validate_output_path(output, args.files)
    source = create_source(args.source)
    timelines = [args.files] if args.continuous else [[file] for file in args.files]
    chunks = chain.from_iterable(
        _extract_chunks(files, source, args.extractor, has_capture_column=len(timelines) > 1) for files in timelines
    )
    # The first batch forks the reader process, so it must precede the threads of polars and `prefetch_items`.
    first_chunk = next(chunks)
    from arpwarden_training.data.feature_table import write_table

    row_count = write_table(chain([first_chunk], prefetch_items(chunks)), output)
    print(f"Wrote {format_count(row_count, 'row')} to {escape_control_characters(str(output))}.")
    return 0


def _validate_output_path(output: Path, input_files: Sequence[str]) -> None:
    suffix = output.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{output}: the file name must end in {' or '.join(SUFFIXES)}")
    if os.path.lexists(output) and not output.is_file():
        raise InputError(f"{output}: cannot write the table: not a regular file")
    directory = Path(os.path.realpath(output)).parent
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise InputError(f"{output}: cannot write the table: {directory} is not a writable directory")
    if suffix == ".parquet" and SURROGATE.search(str(directory)):
        raise InputError(f"{output}: polars cannot write to a directory whose name is not UTF-8")
    input_paths = (Path("/dev/stdin" if name == "-" else name) for name in input_files)
    if output.exists() and any(path.exists() and path.samefile(output) for path in input_paths):
        raise InputError(f"{output}: the output would overwrite one of the inputs")


def _extract_chunks(
    files: Sequence[str], source: Source, extractor_name: str, has_capture_column: bool
) -> "Iterator[pl.DataFrame]":
    extractor = create_extractor(extractor_name)
    batches = extract_from_files(files, source, extractor)
    first_batches = list(islice(batches, 1))
    from arpwarden_training.data.feature_table import build_chunks

    capture_name = escape_control_characters(files[0]) if has_capture_column else None
    return build_chunks(chain(first_batches, batches), extractor, capture_name)
