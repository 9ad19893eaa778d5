"""The capture file of one incident: which frames belong in it, and its bytes."""

import re
from collections import Counter
from collections.abc import Iterable
from ipaddress import ip_address
from typing import Literal, NamedTuple

from arpwarden import Event, Excerpt, parse_mac
from arpwarden_plugins.responders.evidence import pcapng_writer
from arpwarden_plugins.responders.formats.common import VERSION, get_rule

MAX_FRAMES_PER_ROLE = 5000  # so that the suspect's other traffic cannot displace its claims

FrameRole = Literal["claim", "cited", "other"]


class MatchKey(NamedTuple):
    """A frame belongs to an incident if they share a key."""

    interface: str | None
    tunnel: str | None
    vlan: int | None
    field: Literal["mac", "ip", "any"]
    value: int


def list_match_keys(frame: Excerpt) -> list[MatchKey]:
    segment = frame.segment.interface, frame.segment.tunnel, frame.segment.vlan
    sender_ip, target_ip = frame.ips
    return [
        MatchKey(*segment, "mac", frame.mac),
        MatchKey(*segment, "ip", sender_ip),
        MatchKey(*segment, "ip", target_ip),
        MatchKey(*segment, "any", 0),
    ]


class IncidentCapture:
    def __init__(self, event: Event) -> None:
        self.match_keys: set[MatchKey] = set()
        self.buffer = bytearray(pcapng_writer.encode_section_header(_build_comment(event), f"arpwarden {VERSION}"))
        self.saved_name: str | None = None
        self.saved_rank = event.retention_rank
        digits = re.sub(r"\D", "", event.time)
        self._open_time = f"{digits[:8]}T{digits[8:14]}Z"
        self._interface_ids: dict[tuple[int, str | None], int] = {}
        self._frame_counts: Counter[FrameRole] = Counter()
        self._cited_numbers: set[int] = set()  # of the cited frames in the file
        self.update(event)

    @property
    def file_name(self) -> str:
        return f"{self._open_time}-{self.event.kind}-{self.event.incident}.pcapng"

    @property
    def is_empty(self) -> bool:
        return not self._interface_ids

    def update(self, event: Event) -> None:
        """Match later frames against the addresses in `event`, or against its whole segment if it has none."""
        self.event = event
        segment = event.interface, event.tunnel, event.vlan
        self._disputed_ip = int(ip_address(event.ip)) if event.ip else None
        self._suspect_mac = parse_mac(event.suspect_mac) if event.suspect_mac else None
        ip_keys = {MatchKey(*segment, "ip", int(ip_address(ip))) for ip in (event.ip, event.suspect_ip) if ip}
        mac_keys = {MatchKey(*segment, "mac", parse_mac(mac)) for mac in (event.suspect_mac, event.owner_mac) if mac}
        self.match_keys = ip_keys | mac_keys or {MatchKey(*segment, "any", 0)}

    def matches_frame(self, frame: Excerpt) -> bool:
        return not self.match_keys.isdisjoint(list_match_keys(frame))

    def add_earlier_frames(self, frames: Iterable[Excerpt]) -> None:
        """Add the latest of `frames` in capture order, up to half of the limit. The rest is for later frames."""
        frames = sorted(frames, key=lambda frame: frame.number)
        remaining_counts = Counter(map(self._get_role, frames))
        for frame in frames:
            role = self._get_role(frame)
            remaining_counts[role] -= 1
            if remaining_counts[role] < MAX_FRAMES_PER_ROLE // 2:
                self.add_frame(frame)

    def add_frame(self, frame: Excerpt) -> None:
        role = self._get_role(frame)
        if self._frame_counts[role] == MAX_FRAMES_PER_ROLE or (frame.is_cited and frame.number in self._cited_numbers):
            return
        self._frame_counts[role] += 1
        interface = frame.link, frame.segment.interface
        if interface not in self._interface_ids:
            self._interface_ids[interface] = len(self._interface_ids)
            self.buffer += pcapng_writer.encode_interface(*interface)
        comment = f"Frame {frame.number}"
        if role == "cited":
            self._cited_numbers.add(frame.number)
            comment += ": cited by the incident"
        elif role == "claim" and frame.mac == self._suspect_mac:
            comment += f": the suspect claims {self.event.ip}"
        self.buffer += pcapng_writer.encode_packet(frame, self._interface_ids[interface], comment)

    def _get_role(self, frame: Excerpt) -> FrameRole:
        if frame.is_cited:
            return "cited"
        return "claim" if frame.ips[0] == self._disputed_ip else "other"


def _build_comment(event: Event) -> str:
    fields = {"Sensor": event.sensor, "Address": event.ip, "Suspect": event.suspect_mac, "Owner": event.owner_mac}
    lines = (f"{label}: {value}" for label, value in fields.items() if value)
    return "\n".join((f"Incident {event.incident}, as it opened: {get_rule(event).title}", *lines, *event.reasons))
