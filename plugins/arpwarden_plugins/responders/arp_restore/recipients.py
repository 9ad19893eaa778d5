"""Finds the MACs of the poisoned hosts."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing

from arpwarden import is_station
from arpwarden_plugins.responders.neighbours.binding import IpAddress
from arpwarden_plugins.responders.neighbours.frames import build_resolution_probe, get_resolved_mac
from arpwarden_plugins.responders.neighbours.interfaces import EgressInterface
from arpwarden_plugins.responders.neighbours.probe_socket import ProbeSocket, wait_for_replies

REPLY_TIMEOUT_SECONDS = 0.2
LATE_REPLY_SECONDS = 0.02
MAX_MACS_PER_ADDRESS = 4


def resolve_addresses(interface: EgressInterface, ips: Sequence[IpAddress]) -> dict[IpAddress, list[bytes]]:
    """Return the MACs that answer for each of `ips`, omitting those for which none does.

    The kernel's cache may be poisoned, and the attacker may answer first, so every reply counts.
    """
    with ExitStack() as stack:
        sockets = {
            ip: stack.enter_context(
                closing(ProbeSocket(interface, build_resolution_probe(interface.source, ip.packed)))
            )
            for ip in ips
        }
        for probe_socket in sockets.values():
            probe_socket.send()
        first_replies = wait_for_replies(sockets.values(), REPLY_TIMEOUT_SECONDS)
        time.sleep(LATE_REPLY_SECONDS)
        resolved = {}
        for ip, probe_socket in sockets.items():
            macs = dict.fromkeys(map(get_resolved_mac, first_replies.get(probe_socket, []) + probe_socket.receive()))
            if unicast_macs := [mac for mac in macs if is_station(int.from_bytes(mac))]:
                resolved[ip] = unicast_macs[:MAX_MACS_PER_ADDRESS]
        return resolved
