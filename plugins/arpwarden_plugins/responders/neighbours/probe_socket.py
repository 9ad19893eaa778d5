"""Packet sockets that send a probe and receive only its replies."""

import math
import select
import socket
import struct
import time
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from arpwarden_plugins.bpf import Instruction, Opcode, attach_filter
from arpwarden_plugins.responders.neighbours.frames import ETHER_TYPE_VLAN, Frame, Pattern, Probe
from arpwarden_plugins.responders.neighbours.interfaces import EgressInterface

LATE_REPLY_WINDOW_SECONDS = 15.0  # a reply to an earlier probe counts if that probe is no older than this
MAX_FRAMES_PER_READ = 1000
SNAPSHOT_LENGTH = 128

# Closing a packet socket waits for an RCU grace period of 10 to 30 ms, which concurrent calls share.
_close_executor = ThreadPoolExecutor(8, thread_name_prefix="close")


class ProbeSocket:
    """One socket for each probe, filtered in the kernel, so that a flood cannot displace the replies."""

    def __init__(self, interface: EgressInterface, probe: Probe) -> None:
        self.sent_at = -math.inf  # monotonic seconds
        self._frame = encode_frame(interface, probe.frame)
        self._socket = open_packet_socket(interface.name, probe.frame.ether_type, probe.replies, probe.ignored)

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self) -> None:
        self.sent_at = time.monotonic()
        with suppress(OSError):  # the link is down, so the probe times out
            self._socket.send(self._frame)

    def receive(self) -> list[bytes]:
        """Return the queued replies, without blocking."""
        replies = []
        with suppress(OSError):
            for _ in range(MAX_FRAMES_PER_READ):
                replies.append(self._socket.recv(SNAPSHOT_LENGTH))
        return replies if time.monotonic() - self.sent_at < LATE_REPLY_WINDOW_SECONDS else []

    def close(self) -> None:
        close_in_background(self._socket)


def wait_for_replies(sockets: Collection[ProbeSocket], timeout: float) -> dict[ProbeSocket, list[bytes]]:
    """Wait until each of `sockets` has a reply, or for `timeout` seconds. Return the replies by socket."""
    deadline = time.monotonic() + timeout
    waiting = {probe_socket.fileno(): probe_socket for probe_socket in sockets}
    poller = select.poll()
    for descriptor in waiting:
        poller.register(descriptor, select.POLLIN)
    replies = {}
    while waiting and (remaining := deadline - time.monotonic()) > 0:
        for descriptor, _ in poller.poll(remaining * 1000):
            if frames := waiting[descriptor].receive():
                poller.unregister(descriptor)
                replies[waiting.pop(descriptor)] = frames
    return replies


def encode_frame(interface: EgressInterface, frame: Frame) -> bytes:
    header = frame.destination + interface.source.mac + encode_vlan_tag(interface.vlan) + frame.ether_type.to_bytes(2)
    return header + frame.payload


def encode_vlan_tag(vlan: int) -> bytes:
    return struct.pack("!HH", ETHER_TYPE_VLAN, vlan) if vlan else b""


def open_packet_socket(
    interface_name: str, ether_type: int, accepted: Iterable[Pattern], ignored: Iterable[Pattern] = ()
) -> socket.socket:
    """Open a non-blocking socket that receives the frames that match one of `accepted` and none of `ignored`."""
    program: list[Instruction | str] = []
    for pattern in ignored:
        program += _compile_pattern(pattern, snapshot_length=0)
    for pattern in accepted:
        program += _compile_pattern(pattern, SNAPSHOT_LENGTH)
    packet_socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 0)
    try:
        attach_filter(packet_socket, [*program, Instruction(Opcode.RETURN, 0)])
        packet_socket.bind((interface_name, ether_type))
    except OSError:
        packet_socket.close()
        raise
    return packet_socket


def close_in_background(packet_socket: socket.socket) -> None:
    _close_executor.submit(packet_socket.close)


def _compile_pattern(pattern: Pattern, snapshot_length: int) -> Iterator[Instruction | str]:
    for offset, content in pattern.items():
        for index, (half_word,) in enumerate(struct.iter_unpack("!H", content)):
            yield Instruction(Opcode.LOAD_HALF, offset + 2 * index)
            yield Instruction(Opcode.IF_EQUAL, half_word, None, "mismatch")
    yield Instruction(Opcode.RETURN, snapshot_length)
    yield "mismatch"
