"""Detects the ARP and NDP frames that must be processed at once. All other frames wait in the ring.

A batch costs about the same whatever its size, so the batch rate decides the CPU load of a quiet network. This second
packet socket only affects when the ring is read: a frame that it misses is processed with the next regular batch.
"""

import select
import socket
import struct
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from arpwarden import NetworkView, Segment
from arpwarden_plugins.bpf import Instruction, Opcode, Program, attach_filter
from arpwarden_plugins.sources.live.filter_blocks import select_interfaces
from arpwarden_plugins.sources.live.ring_buffer import DROP_ALL, ETH_P_ALL, SOL_PACKET

PACKET_AUXDATA = 8
AUXDATA_VLAN_TAG = struct.Struct("16xH2x")  # tpacket_auxdata; zero for an untagged frame
ARP_FRAME_BYTES = 42
NDP_FRAME_BYTES = 86  # with one link-layer address option
NEIGHBOUR_SOLICITATION = 135
NEIGHBOUR_ADVERTISEMENT = 136
MAX_QUEUED_CLAIMS = 64  # a longer queue is a flood, which can overflow the socket and hide a claim
MAX_NEW_BINDINGS = 1024
# A wake-up costs more than a claim, so a sustained stream of claims is read at intervals.
READ_INTERVAL_SECONDS = 0.02
READ_BURST_SECONDS = 1.0  # how far the reads can run ahead of that rate


class ClaimTrigger:
    def __init__(self, network: NetworkView) -> None:
        self._network = network
        self._interface_names: Mapping[str, str] = {}
        self._new_bindings: dict[tuple[Segment, int], int] = {}  # MACs that `network` may not have yet, by address
        self._next_read_time = 0.0
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.htons(ETH_P_ALL))
        attach_filter(self._socket, DROP_ALL)
        with suppress(BlockingIOError):
            while self._socket.recv(1):  # discard the frames that arrived before the filter
                pass
        self._socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)

    def set_interfaces(self, indexes: Iterable[int], names: Mapping[str, str]) -> None:
        """`names` maps the kernel's name of each interface to the name that its segments have."""
        self._interface_names = names
        attach_filter(self._socket, _build_filter(indexes))

    def wait_for_change(self, timeout_seconds: float) -> bool:
        """Wait until claims arrive or the timeout expires. Return whether one of them changes or disputes a binding."""
        if (delay_seconds := self._next_read_time - time.monotonic()) > 0:
            time.sleep(delay_seconds)
        if not self._poller.poll(timeout_seconds * 1000):
            return False
        self._next_read_time = max(self._next_read_time, time.monotonic() - READ_BURST_SECONDS) + READ_INTERVAL_SECONDS
        has_change = False
        for _ in range(MAX_QUEUED_CLAIMS):
            has_change |= self._is_change(*self._receive_claim())
            if not self._poller.poll(0):
                return has_change
        return True

    def close(self) -> None:
        self._socket.close()

    def _receive_claim(self) -> tuple[Segment, int, int]:
        """Return the segment, the claimed IP and the MAC of the next frame."""
        frame, ancillary, _, address = self._socket.recvmsg(NDP_FRAME_BYTES, socket.CMSG_SPACE(AUXDATA_VLAN_TAG.size))
        vlan_id = AUXDATA_VLAN_TAG.unpack(ancillary[0][2])[0] & 0xFFF
        segment = Segment(self._interface_names.get(address[0]), vlans=(vlan_id,) if vlan_id else ())
        return segment, *_parse_claim(frame)

    def _is_change(self, segment: Segment, ip: int, mac: int) -> bool:
        if not ip:  # an address probe
            return False
        owner_macs = self._network.get_owner_macs(segment, ip)
        if owner_macs and mac not in owner_macs:
            return True
        if (holder_mac := self._network.get_holder_mac(segment, ip)) is not None:
            return mac != holder_mac
        if len(self._new_bindings) >= MAX_NEW_BINDINGS:
            self._new_bindings.clear()
        return mac != self._new_bindings.setdefault((segment, ip), mac)


def _parse_claim(frame: bytes) -> tuple[int, int]:
    """Return the claimed IP and the MAC of a frame that `_build_filter` has passed."""
    if len(frame) < NDP_FRAME_BYTES:
        return int.from_bytes(frame[28:32]), int.from_bytes(frame[22:28])
    ip = frame[62:78] if frame[54] == NEIGHBOUR_ADVERTISEMENT else frame[22:38]
    return int.from_bytes(ip), int.from_bytes(frame[80:86])


def _build_filter(interface_indexes: Iterable[int]) -> Program:
    """Pass ARP, and neighbour solicitations and advertisements that have an option and no extension header."""
    return [
        *select_interfaces(interface_indexes),
        Instruction(Opcode.LOAD_HALF, 12),
        Instruction(Opcode.IF_EQUAL, 0x0806, "ARP"),
        Instruction(Opcode.IF_EQUAL, 0x86DD, otherwise="drop"),
        Instruction(Opcode.LOAD_HALF, 20),
        Instruction(Opcode.IF_EQUAL, 58 << 8 | 255, otherwise="drop"),  # ICMPv6, with hop limit 255
        Instruction(Opcode.LOAD_HALF, NDP_FRAME_BYTES - 2),  # drops a shorter frame
        Instruction(Opcode.LOAD_HALF, 54),
        Instruction(Opcode.IF_EQUAL, NEIGHBOUR_SOLICITATION << 8, "NDP"),
        Instruction(Opcode.IF_EQUAL, NEIGHBOUR_ADVERTISEMENT << 8, "NDP"),
        "drop",
        Instruction(Opcode.RETURN, 0),
        "ARP",
        Instruction(Opcode.RETURN, ARP_FRAME_BYTES),
        "NDP",
        Instruction(Opcode.RETURN, NDP_FRAME_BYTES),
    ]
