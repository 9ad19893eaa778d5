"""Forwards the announcements that the filter dropped, once it is known that they came from the owner's successor.

A replacement device or a failover announces itself only a few times. If the filter discarded all of those frames, other
hosts would keep the old MAC until their cache entries expire.
"""

import socket
import time
from contextlib import suppress

from arpwarden_plugins.responders.bridge_filter.rules import BridgeScope
from arpwarden_plugins.responders.neighbours.forwarding_table import read_bridge_ports
from arpwarden_plugins.responders.neighbours.frames import Endpoint, build_announcement_patterns
from arpwarden_plugins.responders.neighbours.interfaces import EgressInterface
from arpwarden_plugins.responders.neighbours.probe_socket import (
    MAX_FRAMES_PER_READ,
    SNAPSHOT_LENGTH,
    close_in_background,
    encode_vlan_tag,
    open_packet_socket,
)

MAX_SENDERS = 4
TIME_MARGIN_SECONDS = 1.5  # announcements and the owner's replies are both read only once a second


class AnnouncementBuffer:
    """Holds each sender's latest broadcast or multicast claim to the owner's address."""

    def __init__(self, interface: EgressInterface, owner: Endpoint) -> None:
        self._socket = open_packet_socket(interface.name, *build_announcement_patterns(owner))
        self._frames: dict[bytes, tuple[float, bytes]] = {}  # the monotonic time and the frame, by Ethernet source

    def receive(self) -> None:
        with suppress(OSError):
            for _ in range(MAX_FRAMES_PER_READ):
                frame, (_, _, packet_type, *_) = self._socket.recvfrom(SNAPSHOT_LENGTH)
                if packet_type != socket.PACKET_OTHERHOST:  # which marks a frame of another VLAN
                    self._frames.pop(frame[6:12], None)
                    self._frames[frame[6:12]] = time.monotonic(), frame
        self._frames = dict(list(self._frames.items())[-MAX_SENDERS:])

    def forward_frames(self, scope: BridgeScope, owner_left_at: float) -> None:
        """Send the frames received since the monotonic time `owner_left_at` to every port but their sender's."""
        self.receive()
        since = owner_left_at - TIME_MARGIN_SECONDS
        frames = {source: frame for source, (received_at, frame) in self._frames.items() if received_at >= since}
        if not frames:
            return
        sender_ports = read_bridge_ports(scope.number)
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as packet_socket:
            for source, frame in frames.items():
                tagged_frame = frame[:12] + encode_vlan_tag(scope.vlan) + frame[12:]
                for port in scope.ports:
                    if source in sender_ports and port != sender_ports[source]:
                        with suppress(OSError):  # the port is down
                            packet_socket.sendto(tagged_frame, (socket.if_indextoname(port), 0))

    def close(self) -> None:
        close_in_background(self._socket)
