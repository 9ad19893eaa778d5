"""Converts pyshark's packets to batches of frames."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from arpwarden import SECOND, Frames
from arpwarden_plugins.sources.interface_names import get_interface_name
from arpwarden_plugins.sources.pyshark.frame_builder import (
    EMPTY_FRAME,
    ENCRYPTED_FRAME,
    LINKTYPE_ETHERNET,
    LINKTYPE_RAW_IP,
    Frame,
    build_frame,
)

MAX_TIME = 1 << 61  # microseconds; the difference of two timestamps must not overflow
IP_AND_ARP_ETHERTYPES = (b"\x08\x00", b"\x86\xdd", b"\x08\x06")


class BatchBuilder:
    """Builds the batches of one run of tshark. Adds `number_offset` to its frame numbers."""

    def __init__(self, number_offset: int = 0, interfaces: Sequence[str] = ()) -> None:
        self.last_number = number_offset
        self.readable_count = 0
        self.encrypted_count = 0
        self.ip_or_arp_count = 0
        self.unsupported_links: Counter[str] = Counter()  # frame count by Wireshark's name for the link type
        self._number_offset = number_offset
        self._interface_indexes: dict[str | None, int] = {name: index for index, name in enumerate(interfaces)}
        self._last_time = 0

    def build_batch(self, packets: Sequence[Any], unwrap: bool = True) -> Frames:
        rows = []
        data = bytearray()
        for packet in packets:
            self.last_number = self._number_offset + int(packet.number)
            if packet.frame_info.get_field("frame.encap_type") is None:  # a numbered record that is not a packet
                continue
            frame = self._convert_packet(packet)
            interface = self._interface_indexes.setdefault(_get_interface_name(packet), len(self._interface_indexes))
            self._last_time = _parse_time(packet) or self._last_time  # a packet can lack a timestamp
            rows.append((len(data), len(frame.data), self.last_number, self._last_time, frame.link_type, interface))
            data += frame.data
        start, length, number, time, link, interfaces = np.array(rows, np.int64).reshape(-1, 6).T.copy()
        names = list(self._interface_indexes)
        return Frames(
            np.frombuffer(data, np.uint8), start, length, number, time, link, interfaces, names, unwrap=unwrap
        )

    def _convert_packet(self, packet: Any) -> Frame:
        frame = build_frame(packet.layers)
        if frame is None:
            protocols = str(packet.frame_info.get_field("frame.protocols") or "unknown")
            self.unsupported_links[protocols.partition(":")[0]] += 1
            return EMPTY_FRAME
        if frame is ENCRYPTED_FRAME:
            self.encrypted_count += 1
        if frame.link_type in (LINKTYPE_ETHERNET, LINKTYPE_RAW_IP):
            self.readable_count += 1
        if frame.link_type == LINKTYPE_ETHERNET and frame.data[12:14] in IP_AND_ARP_ETHERTYPES:
            self.ip_or_arp_count += 1
        return frame


def _parse_time(packet: Any) -> int:
    """tshark prints seconds and nanoseconds as two integers. In a corrupt record, the second can be negative."""
    seconds, _, nanoseconds = (packet.sniff_timestamp or "0.0").partition(".")
    return max(0, min(int(seconds) * SECOND + max(int(nanoseconds), 0) // 1000, MAX_TIME))


def _get_interface_name(packet: Any) -> str | None:
    """Return the name that the `pcap` source would give."""
    is_cooked = packet.layers and packet.layers[0].layer_name == "sll"
    if is_cooked and (index := packet.layers[0].get_field("sll.ifindex")):
        return f"ifindex {index}"
    if (number := packet.frame_info.get_field("frame.interface_id")) is None:
        return None
    name = packet.frame_info.get_field("frame.interface_name")
    return get_interface_name("" if name in (None, "unknown") else str(name), int(number))
