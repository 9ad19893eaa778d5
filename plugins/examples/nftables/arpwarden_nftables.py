"""Example of an actor. For a switch or a NAC, keep `plan` and change what the other methods call."""

import json
import shutil
import subprocess
import time
from math import ceil
from typing import Annotated

from msgspec import Meta

from arpwarden import Action, Actor, Declined, Event, InputError, Options, hookimpl

ARPWARDEN_API = 1

# One table per suspect, so that `undo` leaves no rule behind. Deleting a missing table is an error, so it is added
# first. The set element's timeout ends the quarantine even if the agent has crashed.
DELETE_SCRIPT = "add table {table}; delete table {table}\n"
CREATE_SCRIPT = """
table {table} {{
    set suspect {{ type ether_addr; flags timeout; elements = {{ {mac} timeout {seconds}s }}; }}
    chain ingress {{ type filter hook prerouting priority -300; ether saddr @suspect drop; }}
}}
"""


class QuarantineOptions(Options):
    bridge: str
    minutes: Annotated[float, Meta(gt=0, le=1440)] = 30


class QuarantineActor(Actor):
    """Drops every frame that a corroborated attacker sends into a Linux bridge, for a limited time."""

    options: QuarantineOptions
    capabilities = ("CAP_NET_ADMIN",)

    def __init__(self, options: QuarantineOptions) -> None:
        super().__init__(options)
        if missing := [program for program in ("nft", "bridge") if not shutil.which(program)]:
            raise InputError(f"nftables: the program '{missing[0]}' is not on the PATH; install nftables and iproute2")
        self._expiry_times: dict[str, float] = {}  # by MAC, on the monotonic clock

    def plan(self, event: Event) -> Action | None:
        # An attacker can spoof a MAC to get its owner blocked, and blocking a router's MAC isolates a whole network.
        is_corroborated = event.kind == "spoof" and event.attribution == "corroborated"
        if not is_corroborated or event.suspect_protected or event.tunnel or not event.suspect_mac:
            return None
        return Action(f"quarantine {event.suspect_mac} on {self.options.bridge}", {"mac": event.suspect_mac})

    def apply(self, action: Action) -> str:
        mac = action.details["mac"]
        now = time.monotonic()
        duration_seconds = self.options.minutes * 60
        # The core retries while the incident is open, so an expired entry is kept as a cool-down of equal duration.
        self._expiry_times = {
            key: expiry for key, expiry in self._expiry_times.items() if now < expiry + duration_seconds
        }
        if (expiry := self._expiry_times.get(mac, now + duration_seconds)) <= now:
            raise Declined("the quarantine has expired")
        port = self._find_bridge_port(mac)
        _run_nft(
            (DELETE_SCRIPT + CREATE_SCRIPT).format(table=_build_table_name(mac), mac=mac, seconds=ceil(expiry - now))
        )
        self._expiry_times[mac] = expiry
        return (
            f"Quarantined {mac}, on port {port} of {self.options.bridge}, for up to {self.options.minutes:g} min. "
            "Poisoned hosts still send to it until their ARP caches recover."
        )

    def holds(self, action: Action) -> bool:
        mac = action.details["mac"]
        if time.monotonic() >= self._expiry_times[mac]:
            raise Declined("the quarantine has expired")
        try:
            rules = _run_nft(f"list table {_build_table_name(mac)}")
        except OSError:  # a firewall reload has flushed the table
            return False
        return mac in rules and "@suspect drop" in rules

    def undo(self, action: Action) -> None:
        mac = action.details["mac"]
        _run_nft(DELETE_SCRIPT.format(table=_build_table_name(mac)))
        if time.monotonic() < self._expiry_times.get(mac, 0):
            del self._expiry_times[mac]

    def _find_bridge_port(self, mac: str) -> str:
        for entry in json.loads(_run_command("bridge", "-json", "fdb", "show", "br", self.options.bridge)):
            if entry["mac"] == mac and "master" in entry and entry.get("state") != "permanent":  # not a local MAC
                return str(entry["ifname"])
        raise Declined(f"{mac} is not in the forwarding table of {self.options.bridge}")


def _build_table_name(mac: str) -> str:
    return "bridge arpwarden_" + bytes.fromhex(mac.replace(":", "")).hex()  # only hex digits reach nft


def _run_nft(script: str) -> str:
    return _run_command("nft", "--file", "-", script=script)


def _run_command(*command: str, script: str = "") -> str:
    process = subprocess.run(command, input=script, capture_output=True, text=True, timeout=5)
    if process.returncode:
        raise OSError(f"{command[0]}: " + process.stderr.partition("\n")[0])
    return process.stdout


@hookimpl
def arpwarden_responder() -> type[Actor]:
    return QuarantineActor
