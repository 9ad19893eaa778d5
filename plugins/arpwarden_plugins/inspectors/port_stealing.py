"""The `port_stealing` inspector: frames with another host's source MAC, which make a switch deliver its traffic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from arpwarden import (
    BROADCAST,
    SECOND,
    Alert,
    IncidentKind,
    Inspector,
    Moment,
    Options,
    Packets,
    Segment,
    hookimpl,
    is_station,
    mac_text,
)
from arpwarden_plugins.inspectors.base import MAX_VICTIMS, MessageInspector
from arpwarden_plugins.inspectors.forwarding_table import Entry, ForwardingTable, Move, get_interface_name
from arpwarden_plugins.inspectors.messages import Message
from arpwarden_plugins.inspectors.tables import MAX_GROUPS, BoundedDict, RateWindows

PORT_STEALING = IncidentKind(
    name="port_stealing",
    title="Port stealing",
    default_severity="high",
    headline="Port stealing by {suspect}",
    technique="T1557",
    rule_id=1_557_020,
    advice="In the switch's log of MAC moves, find the port on which the stolen MAC does not belong.\n"
    "Disconnect that port, unless it leads to a medical device. A switching loop also makes MACs move.\n"
    "Bind MAC addresses to access ports (port security).",
    display_filter="arp",
    retention_priority=1,
)

WINDOW = 10 * SECOND
FRAME_LIMIT = 20  # in WINDOW, from one source to one destination
MOVE_LIMIT = 6  # in WINDOW; a roaming device stays on each access point for longer
ATTACK_TIMEOUT = 60 * SECOND
MAX_ATTACKS = 256
MULTICAST_BIT = 1 << 40


@dataclass(slots=True)
class Attack:
    """The evidence on one segment, from the frames and from the forwarding table."""

    last_clock: int = 0
    stolen_macs: list[int] = field(default_factory=list)
    destination_mac: int | None = None  # of the forged frames
    suspect_mac: int | None = None
    reasons: dict[str, tuple[str, int]] = field(default_factory=dict)  # sentence and frame, by type of evidence


class PortStealingInspector(MessageInspector):
    """Reports frames that serve only to update a switch's table and, live, MACs that flap between bridge ports."""

    kinds = (PORT_STEALING,)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._attacks: BoundedDict[Segment, Attack] = BoundedDict(MAX_ATTACKS)
        self._frame_rates: RateWindows[tuple[Segment, int, int]] = RateWindows(FRAME_LIMIT, WINDOW)
        self._move_rates: RateWindows[Entry] = RateWindows(MOVE_LIMIT, WINDOW)
        # The port that each MAC had before its current series of moves, and the clock of its latest move.
        self._original_ports: BoundedDict[Entry, tuple[int, int]] = BoundedDict(MAX_GROUPS)

    @cached_property
    def _forwarding_table(self) -> ForwardingTable:
        return ForwardingTable()

    def inspect(self, packets: Packets) -> Iterator[Alert | Moment]:
        yield from super().inspect(packets)
        if self.network.is_live():
            yield from self._inspect_forwarding_table(packets)

    def expire(self, clock: int | None) -> Iterator[Alert]:
        if self.network.is_live():
            self._forwarding_table  # noqa: B018  # subscribe before the first batch, which may already hold an attack
        return iter(())

    def select_tables(self, packets: Packets) -> Sequence[Any]:
        arp = packets.arp
        if not len(arp):
            return ()
        src_macs = packets.src_mac[arp.row]
        dst_macs = packets.dst_mac[arp.row]
        is_unicast = (dst_macs & MULTICAST_BIT == 0) & (dst_macs != 0) & (src_macs != 0) & ~packets.outgoing[arp.row]
        # Such a message resolves nothing: it has no sender address, or is addressed to its own sender.
        is_void = is_unicast & ((arp.sender_ip == 0) | (dst_macs == src_macs) | (dst_macs == arp.sender_mac))
        if not self._attacks and not is_void.any():
            return ()
        destinations = [
            *dst_macs[is_void].tolist(),
            *(attack.destination_mac or 0 for attack in self._attacks.values()),
        ]
        is_request = (dst_macs == BROADCAST) & ~arp.is_reply & np.isin(src_macs, destinations)
        return (arp.select((is_void | is_request) & (arp.icmp_type == 0)),)

    def inspect_message(self, message: Message) -> Iterator[Alert | Moment]:
        if message.dst_mac == BROADCAST:
            yield from self._inspect_request(message)
        elif self._frame_rates.record((message.segment, message.src_mac, message.dst_mac), message.at.clock):
            attack = self._record_attack(message.segment, message.at, message.src_mac)
            attack.destination_mac = message.dst_mac
            reason = (
                f"At least {FRAME_LIMIT} ARP frames in 10 s went from {mac_text(message.src_mac)} to "
                f"{mac_text(message.dst_mac)}, with no effect but on the switch's table (frame {message.at.frame})."
            )
            attack.reasons["frames"] = reason, message.at.frame
            yield _build_alert(attack, message.segment, message.at)

    def _inspect_request(self, message: Message) -> Iterator[Alert | Moment]:
        """To relay a stolen packet, the attacker first makes the victim answer, which restores the switch's entry."""
        attack = self._attacks.get(message.segment)
        if not attack or attack.suspect_mac or attack.destination_mac != message.src_mac or message.outgoing:
            return
        yield message.at
        target_mac = self.network.get_holder_mac(message.segment, message.body.target_ip)
        is_current = message.at.clock - attack.last_clock < WINDOW
        if is_current and target_mac in attack.stolen_macs and message.src_mac not in attack.stolen_macs:
            attack.suspect_mac = message.src_mac
            reason = (
                f"{mac_text(message.src_mac)}, to which those frames are addressed, also solicits replies from the "
                f"stolen MAC, as it must to relay packets (frame {message.at.frame})."
            )
            attack.reasons["request"] = reason, message.at.frame
            yield _build_alert(attack, message.segment, message.at)

    def _inspect_forwarding_table(self, packets: Packets) -> Iterator[Alert | Moment]:
        at = Moment.from_row(packets, len(packets) - 1)
        flapping = {move.entry: move for move in self._forwarding_table.read_moves() if self._record_move(move, at)}
        for entry, move in list(flapping.items())[:MAX_VICTIMS]:
            segment = Segment(get_interface_name(entry.bridge_index))
            if segment not in packets.segments:
                continue  # the bridge is not monitored
            tagged_segment = segment._replace(vlans=(entry.vlan,))
            segment = tagged_segment if tagged_segment in packets.segments else segment
            attack = self._record_attack(segment, at, entry.mac)
            self._describe_move(attack, move, at)
            yield from self._limit_alert(_build_alert(attack, segment, at))

    def _record_move(self, move: Move, at: Moment) -> bool:
        """Return whether the MAC has reached `MOVE_LIMIT`."""
        port_index, last_clock = self._original_ports.get(move.entry, (move.old_port_index, at.clock))
        if at.clock - last_clock > WINDOW:
            port_index = move.old_port_index
        self._original_ports.add(move.entry, (port_index, at.clock))
        return self._move_rates.record(move.entry, at.clock)

    def _describe_move(self, attack: Attack, move: Move, at: Moment) -> None:
        """Add the move to the reasons, and identify the suspect if it is the only other host on the new port."""
        original_index, _ = self._original_ports.get(move.entry, (move.old_port_index, 0))
        other_index = move.old_port_index if move.new_port_index == original_index else move.new_port_index
        reason = (
            f"{mac_text(move.entry.mac)}, first on bridge port {get_interface_name(original_index)}, moved to and from "
            f"{get_interface_name(other_index)} at least {MOVE_LIMIT} times in 10 s (up to frame {at.frame})."
        )
        attack.reasons["moves"] = reason, at.frame
        if attack.suspect_mac is None:
            entries = self._forwarding_table.list_entries(other_index)
            macs = {entry.mac for entry in entries if entry not in self._original_ports and is_station(entry.mac)}
            if len(macs) == 1:
                (attack.suspect_mac,) = macs
                reason = f"{mac_text(attack.suspect_mac)} was the only other host on that port (at frame {at.frame})."
                attack.reasons["port"] = reason, at.frame

    def _record_attack(self, segment: Segment, at: Moment, stolen_mac: int) -> Attack:
        attack = self._attacks.get(segment)
        if attack is None or at.clock - attack.last_clock > ATTACK_TIMEOUT:
            attack = self._attacks.add(segment, Attack())
        attack.last_clock = at.clock
        if stolen_mac not in attack.stolen_macs and len(attack.stolen_macs) < MAX_VICTIMS:
            attack.stolen_macs.append(stolen_mac)
        return attack


def _build_alert(attack: Attack, segment: Segment, at: Moment) -> Alert:
    return Alert(
        kind=PORT_STEALING,
        at=at,
        segment=segment,
        severity="high" if attack.suspect_mac else "medium",  # a rise is reported at once
        suspect_mac=attack.suspect_mac,
        owner_mac=attack.stolen_macs[0],
        reasons=[reason for reason, _ in attack.reasons.values()],
        cited_frames=sorted({frame for _, frame in attack.reasons.values()}),
    )


@hookimpl
def arpwarden_inspector() -> type[Inspector]:
    return PortStealingInspector
