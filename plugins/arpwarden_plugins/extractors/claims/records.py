"""The records of the extractor's state. Times are clock values in microseconds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from arpwarden import SECOND, Moment, Segment
from arpwarden_plugins.extractors.claims.frame_roles import ClassifiedFrame, FrameRole
from arpwarden_plugins.extractors.claims.token_bucket import TokenBucket

BURST_WINDOW_US = SECOND // 20  # closer frames are one burst, or copies from a mirror port
ACTIVITY_TIMEOUT_US = 300 * SECOND  # a longer pause resets a `BurstCounter`
DEFENCE_WINDOW_US = 10 * SECOND  # a holder that returns this soon has not given up its address
MAX_RECIPIENTS = 128
SAMPLE_SIZE = 4  # see `sample_oldest_and_newest`


class LeaseState(IntEnum):
    NONE = 0
    REQUESTED = 1
    GRANTED = 2


@dataclass(slots=True, eq=False)
class BurstCounter:
    """Counts bursts of frames since the last pause longer than `ACTIVITY_TIMEOUT_US`."""

    count: int = 0
    first_frame: int = 0
    last_clock: int = -ACTIVITY_TIMEOUT_US - 1

    def add(self, at: Moment) -> bool:
        """Record a frame, and return whether it starts a new burst."""
        if at.clock - self.last_clock < BURST_WINDOW_US:
            return False
        if not self.get_count(at.clock):
            self.count = 0
            self.first_frame = at.frame
        self.count += 1
        self.last_clock = at.clock
        return True

    def get_count(self, now: int) -> int:
        return self.count if now - self.last_clock <= ACTIVITY_TIMEOUT_US else 0


@dataclass(slots=True, eq=False)
class FrameSeries:
    """All frames with one key."""

    key_id: int
    role: FrameRole
    has_source_mismatch: bool  # the Ethernet source differs from the ARP sender
    device: "DeviceRecord"
    binding: "ClaimBinding | None"
    first_clock: int
    bursts: BurstCounter = field(default_factory=BurstCounter)
    gaps: tuple[float, ...] = ()  # seconds per frame, for each of the latest bursts
    count_at_last_burst: int = 0
    count_before_first_burst: int = 0
    backoff_level: int = 0  # bursts since the last relevant change
    samples_without_new_recipient: int = 0
    receiver_macs: tuple[int, ...] = ()  # the latest unicast destinations of its IP packets, newest last
    rate_samples: tuple["RateSample", ...] = ()


class RateSample(NamedTuple):
    at: Moment
    frame_count: int
    target_ip: int


@dataclass(slots=True, eq=False)
class Relay:
    """Packets for an address that were forwarded by a MAC other than their origin."""

    origin: "ClaimBinding"
    receiver_mac: int
    decrements_ttl: bool
    first_clock: int
    is_diverted: bool  # the origin used to send directly to `receiver_mac`
    source: "ClaimBinding"  # the forwarder with the origin's address, whose series count the forwarded packets
    # The packet counts of `source` and `origin` before the first forwarded packet
    initial_source_count: int
    initial_origin_count: int
    bursts: BurstCounter = field(default_factory=BurstCounter)

    @property
    def is_confirmed(self) -> bool:
        """One packet with an initial TTL can be the sender's own, with a forged source address."""
        return self.decrements_ttl or self.bursts.count > 1


@dataclass(slots=True, eq=False)
class ClaimBinding:
    """The history of one MAC with one IP address."""

    address: "AddressRecord"
    device: "DeviceRecord"
    first_held: Moment  # frame 0 until a stored owner is observed
    held_since: Moment  # the start of its current period as holder
    last_held: Moment  # as of its latest sample; `ClaimState.get_last_held_clock` is exact
    series: tuple[FrameSeries, ...] = ()
    is_holder: bool = False  # it has claimed or used the address, not only relayed packets
    is_stored: bool = False  # it was the trusted owner before the agent started
    first_claim: ClassifiedFrame | None = None  # ARP or NDP, since `held_since`
    last_claim: ClassifiedFrame | None = None
    relay: Relay | None = None
    recipient_ips: tuple[int, ...] = ()
    was_broadcast: bool = False
    is_outgoing: bool = True  # the sensor's host sent every frame of the claim
    follows_resolution: bool = False
    follows_probe: bool = False
    denies_probe: bool = False  # its first claim answered another MAC's probe
    lease_state: LeaseState = LeaseState.NONE
    reassigned_by: ClassifiedFrame | None = None  # a claim by another MAC, which got a DHCP ACK while this was idle
    delay: int | None = None  # from the competitor's last claim to its own latest unsolicited one
    # Unsolicited claims that no competing claim triggered, made while the competitor was alive.
    unprompted_claims: BurstCounter = field(default_factory=BurstCounter)
    forwarded_packet: ClassifiedFrame | None = None  # a routed packet for the address that it sent to another MAC
    takeover_count: int = 0  # how often an assertion took the address from another holder
    own_request: ClassifiedFrame | None = None  # a request for the address that it sent after its claim
    next_score_clock: int = 0
    last_score_clock: int = -1
    score_count: int = 0

    @property
    def is_explicit(self) -> bool:
        """Whether it has claimed the address in ARP or NDP."""
        return self.last_claim is not None or self.is_stored

    @property
    def last_activity(self) -> int | None:
        """The clock of the latest claim or relayed packet; None if there is neither."""
        claim_clock = self.last_claim.at.clock if self.last_claim else None
        if not self.relay or not self.relay.is_confirmed:
            return claim_clock
        relay_clock = self.relay.bursts.last_clock
        return relay_clock if claim_clock is None else max(claim_clock, relay_clock)

    def has_role(self, *roles: FrameRole) -> bool:
        return any(series.role in roles for series in self.series)

    def count_bursts(self, now: int, *roles: FrameRole) -> int:
        count = 0
        for series in self.series:  # this is the hottest method, and a generator takes three times as long
            if series.role in roles:
                count += series.bursts.get_count(now)
        return count

    def add_recipient(self, ip: int) -> bool:
        """Record that the host `ip` received the claim, and return whether it is new."""
        if ip in (0, self.address.ip) or len(self.recipient_ips) >= MAX_RECIPIENTS or ip in self.recipient_ips:
            return False
        self.recipient_ips += (ip,)
        return True


@dataclass(slots=True, eq=False)
class AddressRecord:
    ip: int
    first_clock: int
    bindings: dict[int, ClaimBinding] = field(default_factory=dict)  # by MAC, oldest first
    current_holder: ClaimBinding | None = None
    holder_change_clocks: tuple[int, ...] = ()
    last_takeover_clock: int = -ACTIVITY_TIMEOUT_US  # of a change of holder that was not an announced handover
    new_claimants: BurstCounter = field(default_factory=BurstCounter)
    # Both are created on demand; see `AdmissionControl`.
    claimant_limit: TokenBucket | None = None
    reserved_claimant_limit: TokenBucket | None = None

    def get_other_bindings(self, binding: ClaimBinding) -> list[ClaimBinding]:
        return [other for other in sample_oldest_and_newest(self.bindings) if other is not binding]

    def record_holder_change(self, frame: ClassifiedFrame) -> None:
        now = frame.at.clock
        is_defence = bool(self.holder_change_clocks) and now - self.holder_change_clocks[-1] < DEFENCE_WINDOW_US
        if is_defence or frame.role is not FrameRole.GRATUITOUS:
            self.last_takeover_clock = now
        self.holder_change_clocks = (*self.holder_change_clocks[-3:], now)

    def list_holder_changes(self, now: int) -> list[int]:
        return [clock for clock in self.holder_change_clocks if now - clock < ACTIVITY_TIMEOUT_US]


@dataclass(slots=True, eq=False)
class DeviceRecord:
    lan: "LanRecord"
    mac: int
    first_clock: int
    bindings: dict[int, ClaimBinding] = field(default_factory=dict)  # by IP, oldest first
    claims: dict[int, ClaimBinding] = field(default_factory=dict)  # the bindings that it claimed in ARP or NDP
    primary_binding: ClaimBinding | None = None  # the first undisputed sender address of a new request
    first_routed_packet: ClassifiedFrame | None = None
    sends_fhrp_hellos: bool = False
    scan_detected_at: Moment | None = None
    series_count: int = 0
    router_series: tuple[FrameSeries, ...] = ()  # routed packets and hellos, which show it alive without an address
    probe_denial_count: int = 0
    score_limit: TokenBucket | None = None  # created on demand; see `ScoreBudget`


@dataclass(slots=True, eq=False)
class LanRecord:
    """One IP version on one segment. A host's addresses of the other version are no evidence."""

    segment: Segment
    index: int  # in the order of first appearance
    addresses: dict[int, AddressRecord] = field(default_factory=dict)
    devices: dict[int, DeviceRecord] = field(default_factory=dict)
    routers: dict[int, DeviceRecord] = field(default_factory=dict)
    # Large enough for a campus that powers up at once. Claims on known addresses do not consume it.
    new_address_limit: TokenBucket = field(default_factory=lambda: TokenBucket(30_000, SECOND // 50))

    def has_holder(self, ip: int) -> bool:
        address = self.addresses.get(ip)
        return address is not None and any(binding.is_holder for binding in sample_oldest_and_newest(address.bindings))


def sample_oldest_and_newest(bindings: dict[int, ClaimBinding]) -> Iterable[ClaimBinding]:
    """Return at most the `SAMPLE_SIZE` oldest and `SAMPLE_SIZE` newest bindings, which bounds the work per frame."""
    values = bindings.values()
    if len(bindings) <= SAMPLE_SIZE:
        return values
    newest_count = min(len(bindings) - SAMPLE_SIZE, SAMPLE_SIZE)
    return [*islice(values, SAMPLE_SIZE), *islice(reversed(values), newest_count)]
