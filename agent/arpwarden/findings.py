"""The results of extractors and inspectors. Each is a snapshot, so no verdict depends on later frames of its batch."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from arpwarden.addresses import is_station
from arpwarden.incident_kinds import SEVERITIES, IncidentKind, Severity, is_registered
from arpwarden.packets import Column, Packets, Segment

MAX_ALERT_ITEMS = 64  # victims, reasons or cited frames in one alert


class Moment(NamedTuple):
    """The position of one frame in a capture."""

    frame: int  # as Wireshark numbers it
    time: int  # microseconds since the Unix epoch
    clock: int  # microseconds of packet time since the first frame; never decreases

    @classmethod
    def from_row(cls, packets: Packets, row: int) -> "Moment":
        """Return the position of the packet at index `row` of a batch."""
        return cls(int(packets.number[row]), int(packets.time[row]), int(packets.clock[row]))


@dataclass(slots=True)
class Claim:
    """An assertion that `mac` holds `ip` on `segment`. Times are values of `Moment.clock`."""

    at: Moment
    segment: Segment
    ip: int
    mac: int
    ethernet_src: int
    active: int  # when the claim was last made or acted on
    stated: int | None  # when it was last made in ARP or NDP; None if it is inferred from relayed packets
    rival: int | None = None  # MAC of the most likely other holder
    own_ip: int | None = None  # another address that the claimant uses as its own
    told: Sequence[int] = ()  # IPs of the hosts that received it
    broadcast: bool = False  # it was sent to all hosts
    contested: bool = False  # claimant and rival both keep using the address
    ours: bool = False  # the sensor's host sent it
    leased: bool = False  # DHCP assigned the address to this MAC
    corroborated: bool = False  # frames other than the claim tie it to this MAC
    shared: bool = False  # the MAC belongs to a router or serves several hosts
    holders: Mapping[int, int] = field(default_factory=dict)  # for a disputed address, when each MAC last used it
    reasons: Sequence[str] = ()  # sentences; the first states the claim
    counterfactuals: Callable[[], Column] | None = None  # for each reason, the feature row without that evidence
    cited_frames: Mapping[str, Sequence[int]] = field(default_factory=dict)  # the frames that each reason mentions
    is_reassigned: bool = False  # DHCP assigned the address to `rival` while `mac` was idle
    is_multihomed: bool = False  # `mac` and `rival` reply for each other's address, as two NICs of one host do
    scorer: Callable[[Column], Column] | None = None  # set by the core on a flagged claim, until `rank_reasons`

    def rank_reasons(self) -> None:
        """Call `weigh` with `scorer`. The core does so only for the claims whose reasons an event shows."""
        if scorer := self.scorer:
            self.scorer = None
            self.weigh(scorer)

    def weigh(self, score: Callable[[Column], Column]) -> None:
        """Sort `reasons`, after the first, by how far `score` falls without each."""
        if self.counterfactuals and len(self.reasons) > 2:
            reduced_scores = score(self.counterfactuals()[1:]).tolist()
            ranked = sorted(zip(reduced_scores, self.reasons[1:], strict=True), key=lambda pair: pair[0])
            self.reasons = [self.reasons[0], *(reason for _, reason in ranked)]

    @property
    def place(self) -> tuple[Segment, int]:
        """The key of the claimed address in the binding table."""
        return self.segment, self.ip

    @property
    def sender(self) -> int:
        """`mac` if it is a unicast address, and otherwise `ethernet_src`."""
        return self.mac if is_station(self.mac) else self.ethernet_src


@dataclass(slots=True, kw_only=True)
class Alert:
    """A detection of one kind. Alerts with the same `kind`, `segment` and `key` form one incident.

    Each alert replaces the incident's details and keeps it open for another `quiet_seconds`. Addresses are integers.
    """

    kind: IncidentKind  # one of the plugin's `kinds`
    at: Moment
    segment: Segment
    key: Hashable = None
    severity: Severity | None = None  # None for the kind's default; an incident's severity never falls
    suspect_mac: int | None = None  # the attacker's and never a victim's; None if the frames do not show it
    suspect_ip: int | None = None
    corroborated: bool = False  # frames other than the forged ones tie the attack to `suspect_mac`
    ip: int | None = None  # the address under attack
    owner_mac: int | None = None  # the legitimate holder of that address or role
    victims: Sequence[int] = ()  # IPs of the hosts that were deceived or targeted
    reasons: Sequence[str] = ()  # sentences, the most important first
    cited_frames: Sequence[int] = ()  # the frames that `reasons` mention; `at.frame` if empty
    stays_open: bool = False  # a lasting condition: `quiet_seconds` does not close the incident
    close_reason: str | None = None  # closes the incident, if it is open, with this `why`; details are ignored

    def __post_init__(self) -> None:
        """Validate in the plugin's own call, so that an error is attributed to it, and convert NumPy scalars."""
        if not isinstance(self.kind, IncidentKind) or not is_registered(self.kind.name):
            raise ValueError(f"kind must be an IncidentKind that the plugin lists in 'kinds', got {self.kind!r}")
        if self.severity not in (None, *SEVERITIES):
            raise ValueError(f"severity must be one of {', '.join(SEVERITIES)}, got {self.severity!r}")
        if isinstance(self.reasons, str):
            raise TypeError("reasons must be a list of sentences, got a string")
        hash(self.key)
        self.at = Moment(*map(int, self.at))
        for name in ("suspect_mac", "suspect_ip", "ip", "owner_mac"):
            if (address := getattr(self, name)) is not None:
                setattr(self, name, int(address))
        self.corroborated = bool(self.corroborated)
        self.victims = tuple(map(int, self.victims[:MAX_ALERT_ITEMS]))
        self.reasons = tuple(map(str, self.reasons[:MAX_ALERT_ITEMS]))
        self.cited_frames = tuple(map(int, self.cited_frames[:MAX_ALERT_ITEMS])) or (self.at.frame,)


@dataclass(slots=True)
class Findings:
    """Claims and alerts in packet order, with one row of `features` for each claim."""

    subjects: list[Claim | Alert]
    features: Column


class Observation(NamedTuple):
    """The description of one row of `Rows`."""

    at: Moment  # when the row was complete
    segment: Segment
    hosts: tuple[int, ...]  # the IPs of a flow's endpoints, the initiator first
    reason: str
    alert: Alert | None = None  # raised, with the row's score, in place of an `anomaly`


@dataclass(slots=True)
class Rows:
    """Feature rows other than claims, such as flows, in packet order. A row is described only if it is flagged."""

    features: Column
    clock: Column  # when each row was complete
    observation: Callable[[int], Observation]  # describes the row at an index
    identities: Callable[[], Mapping[str, Column]] = dict  # columns that identify the rows in a table; never features
