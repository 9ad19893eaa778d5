"""The `live` source."""

import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from ipaddress import IPv4Address
from typing import Annotated

import msgspec
import numpy as np

from arpwarden import SECOND, Column, Frames, Options, Source, hookimpl
from arpwarden_plugins.sources.live.capture_filter import build_filter
from arpwarden_plugins.sources.live.claim_trigger import ClaimTrigger
from arpwarden_plugins.sources.live.filter_blocks import TOO_DEEP_LENGTH
from arpwarden_plugins.sources.live.interface_monitor import InterfaceMonitor
from arpwarden_plugins.sources.live.ring_buffer import TP_STATUS_VLAN_VALID, RingBuffer

MIN_BATCH_INTERVAL_SECONDS = 0.02
MAX_BATCH_INTERVAL_SECONDS = 1.0
RING_CHECK_INTERVAL_SECONDS = 0.1
LINKTYPE_ETHERNET = 1


class LiveOptions(Options):
    interfaces: list[str] = msgspec.field(default_factory=list)
    promiscuous: bool = False
    tunnels_from: Annotated[list[str], msgspec.Meta(max_length=64)] = msgspec.field(default_factory=list)

    def __post_init__(self) -> None:
        for sender in self.tunnels_from:
            IPv4Address(sender)


class Live(Source):
    """Captures the headers of live traffic, through a packet socket."""

    options: LiveOptions
    capabilities = ("CAP_NET_RAW",)

    def listen(self, interfaces: Sequence[str], warn: Callable[[str], None]) -> Iterator[Frames]:
        frame_count = 0
        monitor = InterfaceMonitor(interfaces or self.options.interfaces, warn)
        with closing(monitor), RingBuffer.open() as ring, closing(ClaimTrigger(self.network)) as trigger:
            while True:
                start_time = time.monotonic()
                if monitor.update():
                    self._configure_capture(ring, trigger, monitor)
                with ring.read_frames() as (starts, headers):
                    frames = self._build_frames(ring.data, starts, headers, monitor, frame_count)
                    frames.dropped = ring.read_drop_count()
                    frame_count += len(frames.start)
                    _warn_of_unparsed_frames(frames, warn)
                    yield frames
                self._wait_for_next_batch(ring, trigger, start_time)

    def _wait_for_next_batch(self, ring: RingBuffer, trigger: ClaimTrigger, last_batch_time: float) -> None:
        """Return when a claim changes a binding, the ring is filling, a flush is requested, or the interval ends."""
        deadline = last_batch_time + MAX_BATCH_INTERVAL_SECONDS
        while not ring.is_filling() and (remaining_seconds := deadline - time.monotonic()) > 0:
            if self.is_flush_requested() or trigger.wait_for_change(
                min(remaining_seconds, RING_CHECK_INTERVAL_SECONDS)
            ):
                ring.wait_for_open_block()
                time.sleep(max(last_batch_time + MIN_BATCH_INTERVAL_SECONDS - time.monotonic(), 0))
                return

    def _configure_capture(self, ring: RingBuffer, trigger: ClaimTrigger, monitor: InterfaceMonitor) -> None:
        indexes = [link.number for link in monitor.links.values()]
        trigger.set_interfaces(indexes, {link.name: name for name, link in monitor.links.items()})
        sender_ips = [int(IPv4Address(sender)) for sender in self.options.tunnels_from]
        ring.set_filter(build_filter(indexes, monitor.stp_ports, sender_ips))
        for link in monitor.links.values():
            # A bridge passes the unicast that it forwards to a packet socket only in promiscuous mode. Any other
            # interface needs all multicast, or its NIC drops VRRP and other hosts' neighbour solicitations.
            with suppress(OSError):  # the interface has been deleted again
                ring.set_receive_mode(link.number, is_promiscuous=self.options.promiscuous or link.is_bridged)

    def _build_frames(
        self, data: Column, starts: Column, headers: Column, monitor: InterfaceMonitor, previous_number: int
    ) -> Frames:
        name_indexes = monitor.get_name_indexes(headers["interface_index"])
        if not (is_monitored := name_indexes >= 0).all():
            starts = starts[is_monitored]
            headers = headers[is_monitored]
            name_indexes = name_indexes[is_monitored]
        return Frames(
            data=data,
            start=starts,
            length=headers["length"].astype(np.int64),
            number=np.arange(previous_number + 1, previous_number + len(starts) + 1),
            time=headers["seconds"].astype(np.int64) * SECOND + headers["nanoseconds"] // 1000,
            link=np.full(len(starts), LINKTYPE_ETHERNET),
            interface=name_indexes,
            interfaces=monitor.names,
            vlan=np.where(headers["status"] & TP_STATUS_VLAN_VALID, headers["vlan_tag"] & 0xFFF, 0),
            outgoing=headers["packet_type"] == socket.PACKET_OUTGOING,
            unwrap=bool(self.options.tunnels_from),
        )


def _warn_of_unparsed_frames(frames: Frames, warn: Callable[[str], None]) -> None:
    """A host can act on a frame whose headers the filter could not follow, so such a frame must be reported."""
    for row in np.flatnonzero(frames.length == TOO_DEEP_LENGTH)[:1]:
        src_mac = frames.data[frames.start[row] + 6 :][:6].tobytes().hex(":")
        warn(
            f"{src_mac} on {frames.interfaces[frames.interface[row]]} sends frames with more VLAN tags or TZSP tags"
            " than live capture follows. They can hide a spoofed message."
        )


@hookimpl
def arpwarden_source() -> type[Source]:
    return Live
