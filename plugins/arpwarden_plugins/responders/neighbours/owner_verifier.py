"""Verifies that the owners of trusted bindings still hold their addresses, by probing them concurrently."""

import math
import time
from collections.abc import Callable, Sequence

from arpwarden import Declined
from arpwarden_plugins.responders.neighbours.binding import OwnerBinding
from arpwarden_plugins.responders.neighbours.frames import build_duplicate_address_probe, build_reachability_probe
from arpwarden_plugins.responders.neighbours.interfaces import EgressInterface
from arpwarden_plugins.responders.neighbours.probe_socket import ProbeSocket, wait_for_replies

REPLY_TIMEOUTS_SECONDS = (0.05, 0.1, 0.2)  # one for each attempt; a slower reply counts at the next verification
OWNER_TIMEOUT_SECONDS = 5.0  # a replaced device is unreachable for this long, plus one or two ticks
DUPLICATE_TIMEOUT_SECONDS = 0.2
DUPLICATE_PROBE_INTERVAL_SECONDS = 5.0
MAX_UNVERIFIED_OWNERS = 128  # whose sockets stay open for a late reply

NO_REPLY = "the owner does not answer"
DUPLICATE_ADDRESS = "another device answers for the address too; resolve the conflict with `arpwarden accept`"


class OwnerMonitor:
    """The probe sockets and reply times of one binding. Times are monotonic seconds."""

    def __init__(self, binding: OwnerBinding, interface: EgressInterface) -> None:
        self.interface = interface
        self.replied_at = -math.inf
        self.last_reply = b""
        self.error: str | None = NO_REPLY
        self.reachability = ProbeSocket(interface, build_reachability_probe(interface.source, binding.owner))
        # An attacker can become the learned owner while the true one is silent, so any other live holder overrules it.
        self.duplicate: ProbeSocket | None = None
        if binding.trust == "learned":
            self.duplicate = ProbeSocket(interface, build_duplicate_address_probe(interface.source, binding.owner))

    @property
    def has_timed_out(self) -> bool:
        return time.monotonic() - self.replied_at > OWNER_TIMEOUT_SECONDS

    @property
    def needs_duplicate_probe(self) -> bool:
        if self.duplicate is None:
            return False
        return bool(self.error) or time.monotonic() - self.duplicate.sent_at > DUPLICATE_PROBE_INTERVAL_SECONDS

    def record_replies(self, replies: Sequence[bytes]) -> None:
        if replies:
            self.replied_at = time.monotonic()
            self.last_reply = replies[-1]

    def close(self) -> None:
        self.reachability.close()
        if self.duplicate:
            self.duplicate.close()


class OwnerVerifier:
    """Enforcing a binding defeats the hosts' own unreachability detection, so this sends the same probes."""

    def __init__(self, find_interface: Callable[[OwnerBinding], EgressInterface]) -> None:
        """`find_interface` raises `Declined` if the owner cannot be probed."""
        self._find_interface = find_interface
        self.monitors: dict[OwnerBinding, OwnerMonitor] = {}  # least recently verified first

    def verify_owners(self, bindings: Sequence[OwnerBinding]) -> dict[OwnerBinding, str]:
        """Return the reason for each binding that fails. Takes at most 0.55 s, for any number of `bindings`."""
        self._evict_monitors()
        errors = {}
        monitors = {}
        for binding in bindings:
            try:
                monitors[binding] = self._get_monitor(binding)
            except (Declined, OSError) as error:
                errors[binding] = str(error)
        _probe_owners(list(monitors.values()))
        return errors | {binding: monitor.error for binding, monitor in monitors.items() if monitor.error}

    def remove(self, binding: OwnerBinding) -> None:
        if monitor := self.monitors.pop(binding, None):
            monitor.close()

    def _get_monitor(self, binding: OwnerBinding) -> OwnerMonitor:
        interface = self._find_interface(binding)
        monitor = self.monitors.pop(binding, None)
        if monitor and monitor.interface != interface:  # a probe from an address that has failed over would spoof it
            monitor.close()
            monitor = None
        self.monitors[binding] = monitor or OwnerMonitor(binding, interface)
        return self.monitors[binding]

    def _evict_monitors(self) -> None:
        unverified = [binding for binding, monitor in self.monitors.items() if monitor.error or monitor.has_timed_out]
        for binding in unverified[:-MAX_UNVERIFIED_OWNERS]:
            self.remove(binding)


def _probe_owners(monitors: Sequence[OwnerMonitor]) -> None:
    """Probe each owner, and set each monitor's `error`."""
    blocking = []
    for monitor in monitors:
        monitor.record_replies(monitor.reachability.receive())
        # A host that is still configuring the address would abandon it on a duplicate address probe.
        # One that replies now has finished, so that probe always follows a fresh reply.
        if monitor.has_timed_out or monitor.needs_duplicate_probe:
            blocking.append(monitor)
        else:
            monitor.reachability.send()
    silent = _wait_for_owners(blocking)

    first_probes = []
    for monitor in monitors:
        if monitor in silent:
            monitor.error = NO_REPLY
            continue
        if monitor.duplicate and monitor.needs_duplicate_probe:
            monitor.duplicate.send()
            if monitor.error:
                first_probes.append(monitor.duplicate)
        monitor.error = None
    duplicates = wait_for_replies(first_probes, DUPLICATE_TIMEOUT_SECONDS)
    for monitor in monitors:
        if monitor.duplicate and (monitor.duplicate in duplicates or monitor.duplicate.receive()):
            monitor.error = DUPLICATE_ADDRESS


def _wait_for_owners(monitors: Sequence[OwnerMonitor]) -> set[OwnerMonitor]:
    """Probe each owner until it replies. Return the monitors of those that never did."""
    waiting = {monitor.reachability: monitor for monitor in monitors}
    for timeout in REPLY_TIMEOUTS_SECONDS:
        for probe_socket in waiting:
            probe_socket.send()
        for probe_socket, replies in wait_for_replies(waiting, timeout).items():
            waiting.pop(probe_socket).record_replies(replies)
    return set(waiting.values())
