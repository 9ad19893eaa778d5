"""Sends one round of requests to the two holders of an address, within the rate limits."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import NamedTuple

from arpwarden_plugins.responders.neighbours.frames import Endpoint, build_holder_probe
from arpwarden_plugins.responders.neighbours.interfaces import EgressInterface
from arpwarden_plugins.responders.neighbours.probe_socket import ProbeSocket, wait_for_replies

# Linux ignores an ARP reply for 1 s after an entry has changed, and the last reply must be able to change it back.
REQUEST_INTERVAL_SECONDS = 1.2
REPLY_TIMEOUT_SECONDS = 1.0
MAX_CONCURRENT_ROUNDS = 2  # at most 5 frames per second; Dynamic ARP Inspection disables a port at 15
MIN_INTERVAL_PER_MAC_SECONDS = 5.0


class Round(NamedTuple):
    interface: EgressInterface
    first_holder: Endpoint
    last_holder: Endpoint  # its reply is the one that stays in this host's neighbour table
    suspect_own_address: Endpoint | None


class RoundRunner:
    """A round that has started always completes, so that it leaves this host's neighbour table as it was."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(MAX_CONCURRENT_ROUNDS, thread_name_prefix="arp_probe")
        self._running: list[Future[bool]] = []
        self._blocked_until: dict[bytes, float] = {}  # monotonic seconds, by MAC

    def can_start(self, *macs: bytes) -> bool:
        """Return whether the rate limits allow a round that sends to `macs`."""
        now = time.monotonic()
        self._running = [future for future in self._running if not future.done()]
        self._blocked_until = {mac: deadline for mac, deadline in self._blocked_until.items() if deadline > now}
        return len(self._running) < MAX_CONCURRENT_ROUNDS and self._blocked_until.keys().isdisjoint(macs)

    def start_round(self, probe_round: Round) -> Future[bool]:
        """The result is whether both holders answered for the address. Call `can_start` first."""
        for holder in (probe_round.first_holder, probe_round.last_holder):
            self._blocked_until[holder.mac] = time.monotonic() + MIN_INTERVAL_PER_MAC_SECONDS
        self._running.append(self._executor.submit(send_round, probe_round))
        return self._running[-1]


def send_round(probe_round: Round) -> bool:
    """Return whether both holders answered for the address."""
    interface = probe_round.interface
    with ExitStack() as sockets:

        def send_request(holder: Endpoint) -> ProbeSocket:
            probe_socket = ProbeSocket(interface, build_holder_probe(interface.source, holder))
            sockets.enter_context(closing(probe_socket)).send()
            return probe_socket

        if probe_round.suspect_own_address:
            send_request(probe_round.suspect_own_address)
        first_socket = send_request(probe_round.first_holder)
        time.sleep(REQUEST_INTERVAL_SECONDS)
        last_socket = send_request(probe_round.last_holder)
        return len(wait_for_replies([first_socket, last_socket], REPLY_TIMEOUT_SECONDS)) == 2
