"""A discrete-event model of a switched LAN, and the frames that a sensor captures on it."""

import heapq
import itertools
import random
from typing import NamedTuple

from tests.support import wire


class SentFrame(NamedTuple):
    time: float
    frame: bytes
    is_resolution: bool  # ARP or NDP
    reaches_gateway: bool


class ScenarioLan:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now = 0.0
        self.hosts = {}
        self._sent_frames = []
        self._event_queue = []
        self._sequence = itertools.count()

    def call_later(self, delay, action, /, *arguments, **options):
        heapq.heappush(self._event_queue, (self.now + delay, next(self._sequence), action, arguments, options))

    def run(self, seconds):
        while self._event_queue and self._event_queue[0][0] < seconds:
            self.now, _, action, arguments, options = heapq.heappop(self._event_queue)
            action(*arguments, **options)

    def transmit_frame(self, sender, frame, on_receive=None, is_resolution=False):
        """Record `frame`, and call `on_receive` with each host that accepts it."""
        if not sender.is_on:
            return
        dst = frame[:6].hex(":")
        is_multicast = frame[0] & 1
        peers = [host for host in self.hosts.values() if host.is_on and host.vlan == sender.vlan and host != sender]
        receivers = [host for host in peers if is_multicast or dst == host.mac or dst in host.other_macs]
        # A switch floods unknown unicast. The gateway's VLAN interfaces share its MAC.
        gateway_mac = self.hosts["gateway"].mac
        reaches_gateway = any(host.mac == gateway_mac for host in (sender, *(receivers or peers)))
        if sender.vlan:
            frame = wire.add_vlan_tags(frame, sender.vlan)
        self._sent_frames.append(SentFrame(self.now, frame.ljust(60, b"\0"), is_resolution, reaches_gateway))
        if on_receive:
            for host in receivers:
                self.call_later(self.random.uniform(0.0002, 0.0009), on_receive, host)

    def get_captured_frames(self, view, since=0, flaws=()):
        position, _, arp_only = view.partition("-")
        timed_frames = [
            (sent.time, sent.frame)
            for sent in self._sent_frames
            if sent.time >= since
            and (position == "mirror" or sent.reaches_gateway)
            and (sent.is_resolution or not arp_only)
        ]
        for flaw in flaws:
            timed_frames = MIRROR_FLAWS[flaw](timed_frames)
        return timed_frames


def _duplicate_frames(timed_frames, transform=bytes, delay=0.00002):
    return wire.merge_timelines(timed_frames, [(time + delay, transform(frame)) for time, frame in timed_frames])


def _delay_requests(timed_frames):
    """Merge two sensors, of which the one that captures the requests has a clock that is ahead."""
    return sorted((time + 0.6 if _is_arp_request(frame) else time, frame) for time, frame in timed_frames)


def _is_arp_request(frame):
    return frame[12:14] == b"\x08\x06" and frame[20:22] == b"\x00\x01"


MIRROR_FLAWS = {
    "duplicates": _duplicate_frames,
    "tagged copies": lambda timed: _duplicate_frames(timed, lambda frame: wire.add_vlan_tags(frame, 7)),
    "overlapping sensors": lambda timed: _duplicate_frames(timed, delay=1.3),
    "replies before requests": _delay_requests,
    "whole seconds": lambda timed: [(float(int(time)), frame) for time, frame in timed],
    "truncated": lambda timed: [(time, frame[:42]) for time, frame in timed],
    "no requests": lambda timed: [(time, frame) for time, frame in timed if not _is_arp_request(frame)],
    "no broadcasts": lambda timed: [(time, frame) for time, frame in timed if not frame[0] & 1],
    "a third lost": lambda timed: [item for index, item in enumerate(timed) if random.Random(index).random() > 1 / 3],
}
