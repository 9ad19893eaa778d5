"""Reads and decodes a large input in a child process, while the caller analyses the earlier batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from arpwarden.decode import Decoder
from arpwarden.engine.child_process import ChildKilledError, is_fork_safe, iterate_in_child
from arpwarden.errors import InputError
from arpwarden.packets import Frames, Packets
from arpwarden.plugin.base import Source


class ReaderUpdate(NamedTuple):
    """What the child process has read since its previous update."""

    packets: Packets | None
    warnings: list[str]
    byte_counts: list[int]
    decoder_statistics: dict[str, Any]


def decode_batches(decoder: Decoder, batches: Iterable[Frames]) -> Iterator[Packets]:
    """Decode the non-empty `batches` in this process."""
    return (decoder.decode(frames) for frames in batches if len(frames.start))


def read_packets(
    decoder: Decoder,
    source: Source,
    files: Sequence[str],
    warn: Callable[[str], None],
    progress: Callable[[int], object],
) -> Iterator[Packets]:
    """Yield the decoded batches of `files`, which are the whole timeline of `decoder`."""
    # The header history, which excerpts are taken from, must be in this process.
    if decoder.wants_excerpts or not source.prefers_child_process(files) or not is_fork_safe():
        yield from decode_batches(decoder, source.read(files, warn, progress))
        return
    try:
        for update in iterate_in_child(_generate_updates(decoder, source, files)):
            for warning in update.warnings:
                warn(warning)
            progress(sum(update.byte_counts))
            decoder.import_statistics(update.decoder_statistics)
            if update.packets:
                yield update.packets
    except ChildKilledError:
        raise InputError(
            f"{', '.join(files)}: the reader process has been killed, or the file has shrunk or become unreadable"
        ) from None


def _generate_updates(decoder: Decoder, source: Source, files: Sequence[str]) -> Iterator[ReaderUpdate]:
    source.is_in_child_process = True
    warnings: list[str] = []
    byte_counts: list[int] = []
    for packets in decode_batches(decoder, source.read(files, warnings.append, byte_counts.append)):
        yield ReaderUpdate(packets, warnings, byte_counts, decoder.export_statistics())
        warnings.clear()
        byte_counts.clear()
    yield ReaderUpdate(None, warnings, byte_counts, decoder.export_statistics())
