"""A packet socket with a memory-mapped ring (TPACKET_V3). One socket serves all interfaces, which keeps frame order."""

import errno
import mmap
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from arpwarden import Column
from arpwarden.headers import gather, layout
from arpwarden_plugins.bpf import Instruction, Opcode, Program, attach_filter

# From linux/if_packet.h.
SOL_PACKET = 263
PACKET_ADD_MEMBERSHIP = 1
PACKET_RX_RING = 5
PACKET_STATISTICS = 6
PACKET_VERSION = 10
PACKET_MR_PROMISC = 1
PACKET_MR_ALLMULTI = 2
TPACKET_V3 = 2
TP_STATUS_KERNEL = 0x00
TP_STATUS_USER = 0x01
TP_STATUS_VLAN_VALID = 0x10
ETH_P_ALL = 3
BLOCK_STATUS_WORD = 2  # indexes of 32-bit words in a block descriptor
BLOCK_FRAME_COUNT_WORD = 3
BLOCK_FIRST_FRAME_WORD = 4
FRAME_HEADER = layout(  # tpacket3_hdr and sockaddr_ll
    60,
    seconds=(4, "u4"),
    nanoseconds=(8, "u4"),
    length=(12, "u4"),
    status=(20, "u4"),
    mac_offset=(24, "u2"),
    vlan_tag=(32, "u4"),
    interface_index=(52, "i4"),
    packet_type=(58, "u1"),
)

BLOCK_BYTES = max(1 << 14, mmap.PAGESIZE)  # whole pages; some ARM kernels have 64 KiB pages
BLOCK_COUNT = 256  # the kernel releases a block when it is full or times out, so the ring buffers up to 5 s
BLOCK_TIMEOUT_MILLISECONDS = 20
BLOCK_POLL_INTERVAL_SECONDS = 0.002
DROP_ALL: Program = [Instruction(Opcode.RETURN, 0)]


class RingBuffer:
    def __init__(self, packet_socket: socket.socket) -> None:
        self._socket = packet_socket
        self.set_filter(DROP_ALL)
        packet_socket.setsockopt(SOL_PACKET, PACKET_VERSION, TPACKET_V3)
        sizes = (BLOCK_BYTES, BLOCK_COUNT, BLOCK_BYTES, BLOCK_COUNT)
        packet_socket.setsockopt(
            SOL_PACKET, PACKET_RX_RING, struct.pack("7I", *sizes, BLOCK_TIMEOUT_MILLISECONDS, 0, 0)
        )
        memory = mmap.mmap(packet_socket.fileno(), BLOCK_BYTES * BLOCK_COUNT)
        self.data = np.frombuffer(memory, np.uint8)
        self._words = memoryview(memory).cast("I")
        self._next_block = 0  # index into `_words`

    @classmethod
    @contextmanager
    def open(cls) -> Iterator["RingBuffer"]:
        # Frames that arrive before the filter is attached go to the socket's queue, which creating the ring empties.
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL)) as packet_socket:
            yield cls(packet_socket)

    def set_filter(self, program: Program) -> None:
        try:
            attach_filter(self._socket, program)
        except OSError as error:
            if error.errno != errno.ENOMEM:
                raise
            # During the replacement, both the old and the new filter count against net.core.optmem_max.
            attach_filter(self._socket, DROP_ALL)
            attach_filter(self._socket, program)

    def set_receive_mode(self, interface_index: int, is_promiscuous: bool) -> None:
        """Make the interface receive all frames or all multicast frames, until the socket is closed."""
        mode = PACKET_MR_PROMISC if is_promiscuous else PACKET_MR_ALLMULTI
        self._socket.setsockopt(SOL_PACKET, PACKET_ADD_MEMBERSHIP, struct.pack("iHH8x", interface_index, mode, 0))

    def read_drop_count(self) -> int:
        """Return the number of frames that the kernel has dropped since the last call."""
        _, drop_count, _ = struct.unpack("3I", self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 12))
        return int(drop_count)

    def is_filling(self) -> bool:
        """Return whether a quarter of the ring is waiting to be read."""
        return self._is_block_ready(self._get_block(BLOCK_COUNT // 4))

    def wait_for_open_block(self) -> None:
        """Wait until the frames received so far can be read: the kernel releases their block after its timeout."""
        blocks = map(self._get_block, range(BLOCK_COUNT // 4))
        block = next((block for block in blocks if not self._is_block_ready(block)), None)
        deadline = time.monotonic() + 3 * BLOCK_TIMEOUT_MILLISECONDS / 1000
        while block is not None and self._words[block + BLOCK_FRAME_COUNT_WORD] and not self._is_block_ready(block):
            if time.monotonic() > deadline:
                return
            time.sleep(BLOCK_POLL_INTERVAL_SECONDS)

    @contextmanager
    def read_frames(self) -> Iterator[tuple[Column, Column]]:
        """Yield the offset in `data` and the `FRAME_HEADER` of each waiting frame, then release their blocks."""
        blocks: list[int] = []
        while len(blocks) < BLOCK_COUNT // 2 and self._is_block_ready(self._next_block):
            blocks.append(self._next_block)
            self._next_block = self._get_block(1)
        header_offsets = _find_frame_headers(self.data.view(np.uint32), np.array(blocks, np.int64))
        headers = gather(self.data, header_offsets, FRAME_HEADER)
        yield header_offsets + headers["mac_offset"], headers
        for block in blocks:
            self._words[block + BLOCK_STATUS_WORD] = TP_STATUS_KERNEL

    def _get_block(self, distance: int) -> int:
        """Return the index into `_words` of the block that is `distance` blocks after the next one to read."""
        return (self._next_block + distance * BLOCK_BYTES // 4) % len(self._words)

    def _is_block_ready(self, block: int) -> bool:
        return bool(self._words[block + BLOCK_STATUS_WORD] & TP_STATUS_USER)


def _find_frame_headers(words: Column, blocks: Column) -> Column:
    """Return the byte offset of each frame header in `blocks`, which are indexes into the ring's 32-bit `words`.

    A header starts with the distance to the next, which is 0 for a block's last. All blocks are followed in step.
    """
    frame_counts = words[blocks + BLOCK_FRAME_COUNT_WORD]
    offsets = np.empty((frame_counts.max(initial=0), len(blocks)), np.int64)
    offset = blocks * 4 + words[blocks + BLOCK_FIRST_FRAME_WORD]
    for row in offsets:
        row[:] = offset
        offset += words.take(offset >> 2, mode="clip")  # an empty block has no valid header
    return np.asarray(offsets.T[np.arange(len(offsets)) < frame_counts[:, None]])
