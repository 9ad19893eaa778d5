"""Runs tshark on a stream, and parses its PDML output with pyshark.

pyshark's capture classes are not used: live, they leave packets on disk, leak descriptors and show keys to `ps`.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from arpwarden import InputError
from arpwarden_plugins.sources.pyshark.process import ChildProcess, find_program
from arpwarden_plugins.sources.pyshark.wifi_keys import create_profile

# Without these dissectors, tshark prints everything above the link layer as bytes. So every source uses the same
# decoder, and Wireshark neither parses nor retains IP payloads.
DISABLED_PROTOCOLS = ("arp", "ip", "ipv6", "vlan", "ieee8021ad", "stp", "lldp", "cdp")
BATCH_SECONDS = 0.25
PACKET_START_TAG = b"<packet>"
PACKET_END_TAG = b"</packet>"


class Tshark:
    """`keys` are Wi-Fi pre-shared keys in hexadecimal."""

    def __init__(self, keys: Sequence[str]) -> None:
        try:
            from pyshark.tshark.output_parser.tshark_xml import packet_from_xml_packet
        except ImportError:
            raise InputError("the pyshark source needs its extra: `pip install 'arpwarden[pyshark]'`") from None
        self.keys = keys
        self._parse_packet = packet_from_xml_packet
        self._command = [find_program("tshark"), "-n", "-l", "-r", "-", "-T", "pdml"]
        self._command += [f"--disable-protocol={name}" for name in DISABLED_PROTOCOLS]

    @contextmanager
    def start(self, capture: IO[bytes]) -> Iterator[ChildProcess]:
        with create_profile(self.keys) as (directory, descriptors):
            environment = os.environ | {"WIRESHARK_CONFIG_DIR": directory}
            with ChildProcess(self._command, stdin=capture, env=environment, pass_fds=descriptors) as process:
                yield process

    def read_packets(self, process: ChildProcess) -> Iterator[list[Any]]:
        """Yield a list of pyshark packets, possibly empty, every `BATCH_SECONDS` until the output ends."""
        pending = b""
        is_at_end = False
        while not is_at_end:
            packets = []
            deadline = time.monotonic() + BATCH_SECONDS
            while not is_at_end and (timeout_seconds := deadline - time.monotonic()) > 0:
                output = process.read_stdout(timeout_seconds)
                is_at_end = output == b""
                *elements, pending = (pending + (output or b"")).split(PACKET_END_TAG)
                for element in elements:
                    packets.append(self._parse_packet(element[element.index(PACKET_START_TAG) :] + PACKET_END_TAG))
            yield packets
