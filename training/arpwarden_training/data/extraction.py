"""Runs an extractor without detectors, on the same source and decoder as the agent."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from arpwarden import Extractor, Findings, Frames, Packets, Rows, Source
from arpwarden.decode import Decoder
from arpwarden.engine import read_ahead
from arpwarden.plugin.registry import PluginConfig
from arpwarden.reporting.progress import progress_bar

MAX_REPORTED_CAUSES = 5

logger = logging.getLogger(__name__)


def create_source(name: str = "pcap") -> Source:
    source: Source = PluginConfig("source", name).start()
    return source


def create_extractor(name: str) -> Extractor:
    extractor: Extractor = PluginConfig("extractor", name).start()
    return extractor


def read_frames(path: Path, log_warnings: bool = True) -> Iterator[Frames]:
    """Yield the batches of one capture file, without a progress bar."""
    return create_source().read([str(path)], logger.warning if log_warnings else lambda _: None, lambda _: None)


def decode_batches(batches: Iterable[Frames], decoder: Decoder, origin: str) -> Iterator[Packets]:
    """Decode the non-empty `batches`. Raises `InputError`, which names `origin`, if no frame can be decoded."""
    yield from read_ahead.decode_batches(decoder, batches)
    decoder.raise_if_unreadable(origin)


def run_extractor(extractor: Extractor, batches: Iterable[Packets]) -> Iterator[Findings | Rows]:
    """Yield the output of `extractor` for `batches`, which are one whole timeline."""
    for packets in batches:
        yield from extractor.extract(packets)
    yield from extractor.expire(None)


def extract_from_files(files: Sequence[str], source: Source, extractor: Extractor) -> Iterator[Findings | Rows]:
    """Run `extractor` on `files` as one timeline, with a progress bar and a warning about undecoded packets."""
    origin = ", ".join(files)
    decoder = Decoder()
    decoder.wants_transport = extractor.wants_transport
    with progress_bar(files) as progress:
        yield from run_extractor(extractor, read_ahead.read_packets(decoder, source, files, logger.warning, progress))
    decoder.raise_if_unreadable(origin)
    if failures := decoder.malformed + decoder.not_understood:
        causes = ", ".join(f"{cause} ({count:,})" for cause, count in failures.most_common(MAX_REPORTED_CAUSES))
        logger.warning(f"{origin}: {failures.total():,} of {decoder.packets:,} packets not fully decoded: {causes}")
