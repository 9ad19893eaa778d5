"""Reads capture files through tshark, each to its end or to the first corruption."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import IO

from arpwarden import Frames, InputError
from arpwarden_plugins.sources.capture_order import sort_by_start_time
from arpwarden_plugins.sources.pyshark.batch_builder import BatchBuilder
from arpwarden_plugins.sources.pyshark.tshark import Tshark

MAX_REPORTED_LINK_TYPES = 5


def read_files(
    tshark: Tshark, names: Sequence[str], warn: Callable[[str], None], progress: Callable[[int], object]
) -> Iterator[Frames]:
    def read_silently(name: str) -> Generator[Frames, None, None]:
        return _read_file(tshark, name, BatchBuilder(), warn=lambda _: None, progress=lambda _: None)

    last_number = 0
    for name in sort_by_start_time(names, read_silently):
        builder = BatchBuilder(last_number)
        yield from _read_file(tshark, name, builder, warn, progress)
        _report_unreadable_frames(name, builder, warn)
        last_number = builder.last_number


def _read_file(
    tshark: Tshark, name: str, builder: BatchBuilder, warn: Callable[[str], None], progress: Callable[[int], object]
) -> Generator[Frames, None, None]:
    last_number = 0
    position = 0
    with _open_input(name) as file, tshark.start(file) as process:
        for packets in tshark.read_packets(process):
            if len((frames := builder.build_batch(packets)).number):
                last_number = int(packets[-1].number)
                yield frames
            if file.seekable():  # tshark shares the file offset
                byte_count = max(file.tell() - position, 0)
                position += byte_count
                progress(byte_count)
        error = process.wait_for_error()
    if error and not last_number:
        raise InputError(f"{name}: no packet could be read ({error}); check the file with `capinfos`")
    if error:
        cause = "is truncated" if "cut short" in error else f"is corrupt ({error})"
        warn(f"{name} {cause} after frame {last_number}; nothing beyond that was read")
    if not last_number:
        raise InputError(f"{name}: contains no packets")


def _report_unreadable_frames(name: str, builder: BatchBuilder, warn: Callable[[str], None]) -> None:
    """An unreadable capture must not be reported as a network without incidents."""
    if builder.encrypted_count and not builder.ip_or_arp_count:  # the Wi-Fi handshake is readable without a key
        raise InputError(
            f"{name}: no Wi-Fi frame could be decrypted; give the right SSID and passphrase in the source's "
            "option 'wifi', and capture the stations as they join"
        )
    link_names = " or ".join(sorted(builder.unsupported_links)[:MAX_REPORTED_LINK_TYPES])
    if not builder.readable_count:
        detail = f", only {link_names}" if link_names else ""
        raise InputError(f"{name}: contains no LAN traffic{detail}; capture on Ethernet or Wi-Fi")
    if link_names:
        frame_count = builder.unsupported_links.total()
        warn(f"{name}: skipped {frame_count:,} frames of {link_names} that have no MAC or IP address")


def _open_input(name: str) -> IO[bytes]:
    try:
        return os.fdopen(0, "rb", 0, closefd=False) if name == "-" else Path(name).open("rb", 0)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
