"""Merges the flagged groups of one attack, over windows and targets, into the alerts of one incident."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from arpwarden import SECOND, Alert, Column, Moment, Segment, ip_text
from arpwarden_plugins.extractors.hosts.attribution import Suspect, is_reflection, is_smurf
from arpwarden_plugins.extractors.hosts.groups import Scope, TrafficGroup
from arpwarden_plugins.extractors.hosts.headers import TCP, UDP, PacketType, find_mode, get_address, hash_address
from arpwarden_plugins.extractors.hosts.kinds import DOS_FLOOD, HOST_SWEEP, PORT_SCAN

IDLE_TIMEOUT_US = 600 * SECOND  # after which the size of an attack is counted anew
MAX_ATTACKS = 512
MAX_VICTIMS = 64
MAX_GROUPS_PER_ATTACK = 256

KINDS = {Scope.PORT_SCAN: PORT_SCAN, Scope.HOST_SWEEP: HOST_SWEEP, Scope.FLOOD: DOS_FLOOD}
TYPE_NAMES = {
    PacketType.UDP: "UDP",
    PacketType.TCP_SYN: "TCP SYN",
    PacketType.TCP_SYN_ACK: "TCP SYN-ACK",
    PacketType.TCP_RESET: "TCP RST",
    PacketType.TCP_ACK: "TCP ACK",
    PacketType.TCP_INVALID: "TCP FIN, NULL or Xmas",
    PacketType.MQTT_CONNECT: "MQTT CONNECT",
    PacketType.MQTT_PUBLISH: "MQTT PUBLISH",
    PacketType.ICMP_REQUEST: "ICMP request",
    PacketType.ICMP_REPLY: "ICMP reply",
    PacketType.ICMP_ERROR: "ICMP error",
}


@dataclass(slots=True)
class Attack:
    first_frame: int
    first_clock: int
    last_frame: int = 0
    last_clock: int = 0
    suspect: Suspect = field(default_factory=Suspect)
    sizes: dict[int, int] = field(default_factory=dict)  # by group key
    victims: dict[int, None] = field(default_factory=dict)  # an ordered set


class AttackTracker:
    def __init__(self) -> None:
        self._attacks: dict[Hashable, Attack] = {}  # least recently flagged first

    def build_alert(self, group: TrafficGroup, suspect: Suspect, segment: Segment, at: Moment) -> Alert:
        """Add the flagged `group` to its attack, and return the alert that describes the whole attack."""
        latest = group.sample[-1]
        is_flood = group.scope is Scope.FLOOD
        target = get_address(latest, "src" if is_flood and is_smurf(group.sample) else "dst")
        key = target if is_flood else self._get_scan_key(group, suspect, segment)
        attack = self._get_attack((group.scope, segment, key), group, at.clock)
        attack.last_frame = max(attack.last_frame, int(latest["frame"]))
        attack.last_clock = max(attack.last_clock, int(latest["clock"]))
        attack.suspect = max(attack.suspect, suspect, key=Suspect.get_certainty)
        if group.key in attack.sizes or len(attack.sizes) < MAX_GROUPS_PER_ATTACK:
            previous_size = attack.sizes.get(group.key, 0)
            attack.sizes[group.key] = previous_size + group.size if is_flood else max(previous_size, group.size)
        if group.scope is Scope.HOST_SWEEP:
            victims = [get_address(header, "dst") for header in group.sample[:MAX_VICTIMS]]
        else:
            victims = [target]
        attack.victims |= dict.fromkeys(victims[: MAX_VICTIMS - len(attack.victims)])
        return Alert(
            kind=KINDS[group.scope],
            at=at._replace(frame=attack.last_frame),
            segment=segment,
            key=key,
            suspect_mac=attack.suspect.mac,
            suspect_ip=attack.suspect.ip,
            corroborated=attack.suspect.is_corroborated,
            ip=target if is_flood else None,
            victims=list(attack.victims),
            reasons=[_describe_size(attack, group, target), *_describe_sources(attack, group.sample)],
            cited_frames=[attack.first_frame, attack.last_frame],
        )

    def _get_scan_key(self, group: TrafficGroup, suspect: Suspect, segment: Segment) -> Hashable:
        """Return the Ethernet source and, if that is a router, the source address. A group keeps its first key."""
        mac = int(group.sample["src_mac"][-1])
        keys = (mac, None), (mac, get_address(group.sample[-1], "src"))
        for key in keys:
            attack = self._attacks.get((group.scope, segment, key))
            if attack and group.key in attack.sizes:
                return key
        return keys[1] if suspect.ip and not suspect.mac else keys[0]

    def _get_attack(self, key: Hashable, group: TrafficGroup, clock: int) -> Attack:
        attack = self._attacks.pop(key, None)
        if attack is None or clock - attack.last_clock > IDLE_TIMEOUT_US:
            attack = Attack(int(group.first_header["frame"]), int(group.first_header["clock"]))
        if len(self._attacks) >= MAX_ATTACKS:
            del self._attacks[next(iter(self._attacks))]
        self._attacks[key] = attack
        return attack


def _describe_size(attack: Attack, group: TrafficGroup, target: int) -> str:
    index, _ = find_mode(group.sample["type"])
    header = group.sample[index]
    type_name = TYPE_NAMES.get(header["type"], "IP")
    total = sum(attack.sizes.values())
    if group.scope is Scope.FLOOD:
        summary = f"{total:,} unsolicited packets, mostly {type_name}, were aimed at {ip_text(target)}"
    elif group.scope is Scope.PORT_SCAN:
        unit = "ports" if header["protocol"] in (TCP, UDP) else "IP protocols"
        hosts = ip_text(target) if len(attack.sizes) == 1 else f"{len(attack.sizes):,} hosts"
        summary = f"It probed {total:,} {unit} on {hosts} with {type_name} packets"
    else:
        port = f" to port {header['dst_port']}" if header["protocol"] in (TCP, UDP) else ""
        summary = f"It probed {max(attack.sizes.values()):,} addresses with {type_name} packets{port}"
        if group.unresolved_count:
            summary += f", of which {group.unresolved_count:,} got only an unanswered ARP request,"
    seconds = (attack.last_clock - attack.first_clock) / SECOND
    return f"{summary} in {seconds:,.1f} s (frames {attack.first_frame} to {attack.last_frame})."


def _describe_sources(attack: Attack, sample: Column) -> list[str]:
    reasons = []
    source_count = len(np.unique(hash_address(sample, "src")))
    if is_smurf(sample):
        reasons.append("They are echo requests to a group address, so every member replies to the source address.")
    elif source_count > 1:
        cause = "may be reflectors" if is_reflection(sample) and not attack.suspect.mac else "may be forged"
        reasons.append(f"A sample of {len(sample)} packets has {source_count} source addresses, which {cause}.")
    if attack.suspect.is_forwarded:
        reasons.append("The packets came through a router, so the sender's MAC is unknown.")
    return reasons
