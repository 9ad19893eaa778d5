"""The `stp_takeover` inspector: an end host that makes itself the root of the spanning tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from arpwarden import (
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
from arpwarden.packets.messages import Bpdus
from arpwarden_plugins.inspectors.base import MessageInspector, build_alert, cite_frame
from arpwarden_plugins.inspectors.hosts import HostList
from arpwarden_plugins.inspectors.messages import Message
from arpwarden_plugins.inspectors.tables import PeerTable, RateWindows

STP_TAKEOVER = IncidentKind(
    name="stp_takeover",
    title="Spanning tree takeover",
    default_severity="high",
    headline="{suspect} claims the root of the spanning tree",
    technique="T1557",
    rule_id=1_557_018,
    advice="On a switch, follow the root port to the new root bridge and disconnect it, unless it is a real switch.\n"
    "Enable BPDU Guard on access ports. If the bridge is legitimate, list it in the option bridges.",
    display_filter="stp",
    retention_priority=1,
)

PRIORITY_STEP = 4096  # the lower bits of the priority field hold a VLAN
FLOOD_LIMIT = 16  # new roots on one segment within FLOOD_WINDOW
FLOOD_WINDOW = 10 * SECOND

TreeKey = tuple[Segment, bool]  # the segment, and whether the tree is PVST+


class StpTakeoverOptions(Options):
    bridges: tuple[str, ...] = ()  # the bridge MACs of all switches that may be the root


@dataclass(slots=True)
class Root:
    mac: int
    priority: int
    version: int
    first_clock: int
    last_clock: int = 0
    frame: int = 0  # of the latest BPDU that names it; 0 if that preceded a restart
    is_rogue: bool = False


class StpTakeoverInspector(MessageInspector):
    """Reports a new root bridge that does not look like a switch."""

    options: StpTakeoverOptions
    kinds = (STP_TAKEOVER,)

    def __init__(self, options: StpTakeoverOptions) -> None:
        super().__init__(options)
        self._listed_bridges = HostList("inspectors.stp_takeover.bridges", options.bridges)
        self._roots: PeerTable[TreeKey, Root] = PeerTable()
        self._new_root_rates: RateWindows[Segment] = RateWindows(FLOOD_LIMIT, FLOOD_WINDOW)

    def select_tables(self, packets: Packets) -> Sequence[Any]:
        bpdus = packets.bpdus
        return (bpdus.select(bpdus.bpdu_type != Bpdus.TOPOLOGY_CHANGE),) if len(bpdus) else ()

    def inspect_message(self, message: Message) -> Iterator[Alert | Moment]:
        body = message.body
        key = message.segment, body.is_pvst
        root = self._roots.get_peers(key).get(body.root_mac)
        is_new_bid = root is None or root.is_rogue or body.root_priority < root.priority
        if root is None:
            root = self._roots.add(
                key, body.root_mac, Root(body.root_mac, body.root_priority, body.version, message.at.clock)
            )
            yield message.at
            is_known = self.network.is_known_device(message.segment, root.mac)  # then it is examined even in a flood
            if self._new_root_rates.record(message.segment, message.at.clock) and not is_known:
                root.is_rogue = True
                reason = f"BPDUs named at least {FLOOD_LIMIT} new root bridges within 10 s (frame {message.at.frame})."
                yield build_alert(STP_TAKEOVER, message, reasons=[reason])
                return
        root.priority = body.root_priority
        root.last_clock = message.at.clock
        root.frame = message.at.frame
        if is_new_bid and not self._listed_bridges.includes(root.mac):
            others = (other for other in self._roots.list_established(key) if other is not root)
            incumbent = min(others, key=_get_bridge_id, default=None)
            if incumbent and _get_bridge_id(root) < _get_bridge_id(incumbent):
                yield message.at
                yield from self._inspect_takeover(message, root, incumbent)

    def export_state(self) -> object:
        roots = self._roots.list_peers()
        return [(key, root.mac, root.priority, root.version) for key, root in roots if not root.is_rogue]

    def restore_state(self, state: Any) -> None:
        for key, mac, priority, version in msgspec.convert(state, list[tuple[TreeKey, int, int, int]]):
            self._roots.add(key, mac, Root(mac, priority, version, -SECOND))

    def _inspect_takeover(self, message: Message, root: Root, incumbent: Root) -> Iterator[Alert]:
        body = message.body
        is_from_root = body.bridge_mac == root.mac  # otherwise a switch only passes the claim on
        sender_mac = message.src_mac if is_from_root else root.mac
        weak_signs = {
            "It claims the best possible priority.": root.priority < PRIORITY_STEP,
            "It uses one MAC for both bridge and port, unlike a switch.": is_from_root and message.src_mac == root.mac,
            "It speaks an older STP version than the switches.": is_from_root and body.version < incumbent.version,
            "Its MAC belongs to a host that uses IP.": self.network.is_known_device(message.segment, sender_mac),
        }
        strong_signs = {
            "It is not among the configured bridges.": bool(self._listed_bridges),
            "Its bridge MAC is that of the previous root, minimally lowered.": _is_lowered_copy(
                root.mac, incumbent.mac
            ),
            "Its bridge MAC is not a valid unicast address.": not is_station(root.mac),
        }
        if sum(weak_signs.values()) < 2 and not any(strong_signs.values()) and not root.is_rogue:
            return
        root.is_rogue = True
        claim = (
            f"The bridge {mac_text(root.mac)}, with priority {root.priority} (frame {message.at.frame}), displaces the "
            f"root {mac_text(incumbent.mac)}, with priority {incumbent.priority}{cite_frame(incumbent.frame)}."
        )
        yield build_alert(
            STP_TAKEOVER,
            message,
            suspect_mac=sender_mac if is_station(sender_mac) else None,
            owner_mac=incumbent.mac,
            reasons=[claim, *(sign for sign, applies in (strong_signs | weak_signs).items() if applies)],
            cited_frames=[frame for frame in (incumbent.frame, message.at.frame) if frame],
        )


def _is_lowered_copy(mac: int, original_mac: int) -> bool:
    """Attack tools decrement the third or fourth byte of the root's MAC, or the fifth if the fourth is 0."""
    has_zero_fourth_byte = original_mac & 0xFF_0000 == 0
    return original_mac - mac in (1 << 24, 1 << 8 if has_zero_fourth_byte else 1 << 16)


def _get_bridge_id(root: Root) -> tuple[int, int]:
    return root.priority, root.mac


@hookimpl
def arpwarden_inspector() -> type[Inspector]:
    return StpTakeoverInspector
