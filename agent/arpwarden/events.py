"""The output records: events and the summary of a replay. docs/events.md describes each field."""

import json
import re
import time
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec

from arpwarden.incident_kinds import SEVERITIES as SEVERITIES
from arpwarden.incident_kinds import Severity as Severity
from arpwarden.incident_kinds import get_kind, is_registered

SCHEMA = 1
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MAX_TIME = 253_402_300_799_999_999  # the last microsecond of the year 9999

Conclusion = Literal["investigating", "confirmed", "false_alarm"]
Trust = Literal["own", "accepted", "inventory", "shared", "learned"]


RetentionRank = tuple[bool, bool, int]


def get_retention_rank(kind: str, severity: Severity, owner_trust: Trust | None) -> RetentionRank:
    """Return the order in which full queues and tables drop incidents, lowest first.

    An attacker can raise any number of spoofs for invented addresses, but none of those has a trusted owner.
    """
    is_attack_on_trusted_address = owner_trust is not None and severity not in ("info", "low")
    return severity == "critical", is_attack_on_trusted_address, get_kind(kind).retention_priority


class Record(msgspec.Struct, frozen=True, kw_only=True):
    def to_json(self) -> str:
        return encode_json(self)


class Conversation(msgspec.Struct, frozen=True, kw_only=True):
    """Traffic between a client and one port of a server, in both directions, that reached a suspect."""

    client_ip: str
    server_ip: str
    protocol: str  # tcp, udp, icmp, icmpv6, or an IP protocol number
    server_port: int | None
    service: str | None  # by the port alone
    unencrypted: bool | None = None  # whether that service usually is
    packets: int
    bytes: int  # of the IP packets
    first_time: str
    last_time: str


class Event(Record, frozen=True, kw_only=True):
    """One step in the life cycle of an incident, an action by a responder or an operator, or a heartbeat."""

    event: Literal["open", "update", "close", "action", "heartbeat"] = "open"
    schema: int = SCHEMA
    sensor: str = ""
    incident: str = ""
    kind: str
    technique: str | None = None  # MITRE ATT&CK technique id, derived from `kind` and `ip`
    severity: Severity
    time: str
    frame: int
    interface: str | None = None
    vlan: int | None = None
    tunnel: str | None = None
    segment: str = ""
    ip: str | None = None
    name: str | None = None
    suspect_mac: str | None = None
    suspect_ip: str | None = None
    owner_mac: str | None = None
    owner_trust: Trust | None = None
    victims: tuple[str, ...] = ()
    broadcast: bool = False
    hosts: tuple[str, ...] = ()  # of an anomaly
    ethernet_src: str | None = None
    attribution: Literal["corroborated", "unverified"] = "unverified"
    suspect_protected: bool = False
    score: float | None = None
    threshold: float | None = None
    model: str | None = None
    suspect_device: str | None = None  # vendor, services and self-reported model
    owner_device: str | None = None
    reasons: tuple[str, ...] = ()
    cited_frames: tuple[int, ...] = ()  # numbers of the frames that `reasons` mention
    start_time: str | None = None  # of the incident's first finding
    end_time: str | None = None  # of its latest activity
    diverted: tuple[Conversation, ...] = ()  # of a man-in-the-middle attack, the largest first
    diverted_partial: bool = False  # more traffic may have been diverted than `diverted` shows
    attack_id: str | None = None  # shared by the incidents of one suspect that overlap in time
    switch: str | None = None  # the switch or local bridge that has learned `suspect_mac`
    switch_port: str | None = None
    switch_port_macs: int | None = None  # how many MACs that port has learned
    suppressed: str | None = None
    why: str | None = None
    actor: str | None = None  # of an action: a responder's name, or the operator's
    action: str | None = None
    conclusion: Conclusion | None = None  # of an acknowledgement
    test: bool = False

    def __post_init__(self) -> None:
        if not is_registered(self.kind):
            return
        kind = get_kind(self.kind)
        technique = (":" in (self.ip or "") and kind.ipv6_technique) or kind.technique
        if technique != self.technique:
            msgspec.structs.force_setattr(self, "technique", technique)

    @property
    def retention_rank(self) -> RetentionRank:
        """When a queue is full, events with a lower value are dropped first."""
        return get_retention_rank(self.kind, self.severity, self.owner_trust)

    def format_headline(self) -> str:
        """Return one line that describes the incident, from the `headline` of its kind."""
        kind = get_kind(self.kind)
        address = self.ip or "an unknown address"
        return kind.headline.format(
            title=kind.title,
            suspect=self.suspect_mac or self.suspect_ip or "an unidentified source",
            address=f"{address} ({self.name})" if self.name else address,
            hosts=f" between {' and '.join(self.hosts)}" if self.hosts else "",
        )


class Summary(Record, frozen=True, kw_only=True):
    """The totals of one replayed capture."""

    event: Literal["summary"] = "summary"
    schema: int = SCHEMA
    sensor: str
    captures: tuple[str, ...]
    time: str | None
    seconds: float
    packets: int
    arp_packets: int
    devices: int = 0  # distinct MACs in the binding table
    judged: bool
    checked: tuple[str, ...] = ()  # the kinds that the enabled plugins could raise on this input
    malformed: dict[str, int]
    not_understood: dict[str, int]
    warnings: tuple[str, ...]
    incidents: dict[str, int]
    suppressed: int = 0
    rows: int = 0
    repairs: dict[str, int] = {}
    threshold: float | None
    model: str | None


class Total(Record, frozen=True, kw_only=True):
    """The totals of all captures of a replay."""

    event: Literal["total"] = "total"
    schema: int = SCHEMA
    captures: int
    failed: tuple[str, ...]  # the inputs that could not be read
    packets: int
    incidents: dict[str, int]  # by kind
    affected_captures: dict[str, int]  # by kind, the number of captures that have such an incident


def encode_json(value: object) -> str:
    """Return `value` as one line of JSON in printable ASCII.

    Other characters are escaped, so that none can reverse a terminal's text (U+202E) or end a line (U+2028).
    """
    text = msgspec.json.encode(value).decode()
    return re.sub(r"[^ -~]+", lambda match: json.dumps(match[0])[1:-1], text)


def format_time(microseconds: int) -> str:
    """Format microseconds since the Unix epoch as RFC 3339 in UTC, clamped to the years 1970 to 9999."""
    since_epoch = timedelta(microseconds=min(max(microseconds, 0), MAX_TIME))
    return (EPOCH + since_epoch).isoformat(timespec="microseconds").replace("+00:00", "Z")


def parse_time(text: str) -> int:
    """Convert the `time` of an event to microseconds since the Unix epoch."""
    return (datetime.fromisoformat(text) - EPOCH) // timedelta(microseconds=1)


def get_current_time() -> int:
    """Return the wall-clock time in microseconds since the Unix epoch."""
    return time.time_ns() // 1000


def format_current_time() -> str:
    return format_time(get_current_time())
