"""The typed state of an incident. It becomes an `Event`, whose addresses and times are text, only on output."""

from typing import Literal, NamedTuple

import msgspec

from arpwarden.addresses import ip_text, mac_text
from arpwarden.events import Event, RetentionRank, Trust, format_time, get_retention_rank
from arpwarden.incident_kinds import Severity
from arpwarden.packets import Segment


class SwitchPort(NamedTuple):
    switch: str
    name: str
    mac_count: int  # MACs learned on the port


class IncidentState(msgspec.Struct, frozen=True, kw_only=True):
    """The fields have the meaning of those of `Event`."""

    kind: str
    severity: Severity
    time: int  # microseconds since the Unix epoch
    frame: int = 0
    segment: Segment = Segment()
    ip: int | None = None
    name: str | None = None
    claimed_mac: int | None = None  # of a disputed address; not in `Event`
    suspect_mac: int | None = None
    suspect_ip: int | None = None
    owner_mac: int | None = None
    owner_trust: Trust | None = None
    victims: tuple[int, ...] = ()
    broadcast: bool = False
    hosts: tuple[int, ...] = ()
    ethernet_src: int | None = None
    corroborated: bool = False
    suspect_protected: bool = False
    score: float | None = None
    threshold: float | None = None
    model: str | None = None
    suspect_device: str | None = None
    owner_device: str | None = None
    reasons: tuple[str, ...] = ()
    cited_frames: tuple[int, ...] = ()
    suppressed: str | None = None

    @property
    def retention_rank(self) -> RetentionRank:
        return get_retention_rank(self.kind, self.severity, self.owner_trust)

    def to_event(
        self, sensor: str = "", incident_id: str = "", step: Literal["open", "update", "close"] = "open"
    ) -> Event:
        return Event(
            event=step,
            sensor=sensor,
            incident=incident_id,
            kind=self.kind,
            severity=self.severity,
            time=format_time(self.time),
            frame=self.frame,
            interface=self.segment.interface,
            vlan=self.segment.vlan,
            tunnel=self.segment.tunnel,
            segment=str(self.segment),
            ip=_format_ip(self.ip),
            name=self.name,
            suspect_mac=_format_mac(self.suspect_mac),
            suspect_ip=_format_ip(self.suspect_ip),
            owner_mac=_format_mac(self.owner_mac),
            owner_trust=self.owner_trust,
            victims=tuple(map(ip_text, self.victims)),
            broadcast=self.broadcast,
            hosts=tuple(map(ip_text, self.hosts)),
            ethernet_src=_format_mac(self.ethernet_src),
            attribution="corroborated" if self.corroborated else "unverified",
            suspect_protected=self.suspect_protected,
            score=self.score,
            threshold=self.threshold,
            model=self.model,
            suspect_device=self.suspect_device,
            owner_device=self.owner_device,
            reasons=self.reasons,
            cited_frames=self.cited_frames,
            suppressed=self.suppressed,
        )


def _format_ip(ip: int | None) -> str | None:
    return None if ip is None else ip_text(ip)


def _format_mac(mac: int | None) -> str | None:
    return None if mac is None else mac_text(mac)
