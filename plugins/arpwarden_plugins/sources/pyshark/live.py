"""Live capture: dumpcap writes to a pipe that tshark reads. On its own, tshark would buffer packets on disk."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from subprocess import DEVNULL
from typing import Any

from arpwarden import Frames, InputError
from arpwarden_plugins.sources.pyshark.batch_builder import BatchBuilder
from arpwarden_plugins.sources.pyshark.process import ChildProcess, find_program
from arpwarden_plugins.sources.pyshark.tshark import BATCH_SECONDS, Tshark

READY_MESSAGE = "File: "  # dumpcap prints this when every interface is open
SNAP_LENGTH = 9300  # a jumbo frame, since neighbour discovery can have its link-layer option at the end
START_TIMEOUT_SECONDS = 30
RETRY_INTERVAL_SECONDS = 2


def capture_interfaces(
    tshark: Tshark, names: Sequence[str], is_promiscuous: bool, warn: Callable[[str], None]
) -> Iterator[Frames]:
    """Yield batches indefinitely. A failure raises `InputError` at the start; later it is reported and retried."""
    command = _build_dumpcap_command(names, is_promiscuous, needs_decryption=bool(tshark.keys))
    interface_list = ", ".join(names)
    builder = BatchBuilder(0, names)
    has_started = False
    is_outage_reported = False
    while True:
        try:
            with closing(_run_capture(tshark, command)) as capture:
                for packets in capture:
                    if packets is not None:
                        has_started = True
                        is_outage_reported = False
                    if has_started:
                        yield builder.build_batch(packets or [], unwrap=False)
        except InputError as error:
            if not has_started:
                raise InputError(f"cannot capture on {interface_list}: {error}; see docs/replay.md") from None
            if not is_outage_reported:
                warn(f"capture on {interface_list} stopped ({error}); retrying every {RETRY_INTERVAL_SECONDS} s")
        is_outage_reported = True
        builder = BatchBuilder(builder.last_number, names)
        for _ in range(round(RETRY_INTERVAL_SECONDS / BATCH_SECONDS)):
            yield builder.build_batch([], unwrap=False)
            time.sleep(BATCH_SECONDS)


def _build_dumpcap_command(names: Sequence[str], is_promiscuous: bool, needs_decryption: bool) -> list[str]:
    snap_length = 0 if needs_decryption else SNAP_LENGTH  # only a whole frame can be decrypted
    command = [find_program("dumpcap"), "-q", "-w", "-", "-s", str(snap_length)]
    if not is_promiscuous:
        command.append("-p")  # an option before the first -i applies to all interfaces
    for name in names:
        command += ["-i", name]
    return command


def _run_capture(tshark: Tshark, command: Sequence[str]) -> Generator[list[Any] | None, None, None]:
    """Yield None while dumpcap starts, then lists of packets. Always ends in an `InputError` with the cause."""
    with ChildProcess(command, stdin=DEVNULL) as dumpcap, tshark.start(dumpcap.stdout) as dissector:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while READY_MESSAGE not in dumpcap.read_stderr():
            if dumpcap.has_exited() or time.monotonic() > deadline:
                raise InputError(_get_exit_cause(dumpcap, dissector))
            yield None
            time.sleep(BATCH_SECONDS / 5)
        yield []
        for packets in tshark.read_packets(dissector):
            dumpcap.read_stderr()
            yield packets
        raise InputError(_get_exit_cause(dumpcap, dissector))


def _get_exit_cause(*processes: ChildProcess) -> str:
    time.sleep(BATCH_SECONDS)  # a process closes its output shortly before it exits
    errors = (process.wait_for_error() for process in processes if process.has_exited())
    return next(filter(None, errors), "dumpcap delivers no packets")
