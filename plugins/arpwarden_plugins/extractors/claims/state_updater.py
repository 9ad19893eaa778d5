"""Applies each sampled frame to the state, selects the bindings to score again, and schedules the next sample."""

from collections.abc import Iterable, Iterator

from arpwarden import SECOND, Alert, temporal
from arpwarden_plugins.extractors.claims.frame_roles import (
    ASSERTION_ROLES,
    CLAIM_ROLES,
    PACKET_ROLES,
    REQUEST_ROLES,
    SOLICITED_ROLES,
    ClassifiedFrame,
    FrameRole,
)
from arpwarden_plugins.extractors.claims.key_counter import OVERFLOW_ID
from arpwarden_plugins.extractors.claims.last_seen_cache import NEVER
from arpwarden_plugins.extractors.claims.rate_alerts import RateAlerts, get_next_sample_clock, get_next_sample_count
from arpwarden_plugins.extractors.claims.records import (
    ACTIVITY_TIMEOUT_US,
    SAMPLE_SIZE,
    ClaimBinding,
    DeviceRecord,
    FrameSeries,
    LeaseState,
    Relay,
    sample_oldest_and_newest,
)
from arpwarden_plugins.extractors.claims.relations import (
    find_competitor,
    find_own_binding,
    infer_next_hop,
    is_disputed,
    is_mostly_unsolicited,
)
from arpwarden_plugins.extractors.claims.sampling import (
    get_rescore_interval,
    get_stable_interval,
    get_suspicious_interval,
    is_suspicious,
)
from arpwarden_plugins.extractors.claims.scan_tracker import ScanTracker
from arpwarden_plugins.extractors.claims.score_budget import ScoreBudget, claims_established_address, get_due_clock
from arpwarden_plugins.extractors.claims.state import ClaimState

MAX_BURSTS_THAT_RESCORE_COMPETITORS = 3  # later bursts of a series add no information about them
ADMISSION_RETRY_US = 10 * SECOND
PROMPT_WINDOW_US = SECOND // 4  # a claim this soon after the competitor's is a response to it
ALIVE_WINDOW_US = 60 * SECOND


class ClaimStateUpdater:
    def __init__(self, state: ClaimState, scans: ScanTracker) -> None:
        self._state = state
        self._counter = state.counter
        self._rate_alerts = RateAlerts(scans)
        self._score_budget = ScoreBudget()
        self._dirty_bindings: dict[ClaimBinding, None] = {}  # ordered set of those that the current frame affects

    def process_frame(self, key_id: int, frame: ClassifiedFrame) -> Iterator[ClaimBinding | Alert]:
        """Yield the alerts that `frame` causes, and the bindings that need a new score."""
        now = frame.at.clock
        is_informative = frame.role >= FrameRole.REQUEST or (frame.role is not FrameRole.IGNORED and frame.mac != 0)
        if key_id == OVERFLOW_ID:
            series = None
        elif is_informative:
            series = self._counter.values.get(key_id) or self._state.create_series(key_id, frame)
        else:
            self._counter.schedule_sample(key_id, NEVER, NEVER)
            return
        if series is None:
            self._counter.schedule_sample(key_id, now + ADMISSION_RETRY_US, NEVER)
            yield from self._rate_alerts.report_rejected_frame(frame)
            return

        self._dirty_bindings = {}
        frame_count = self._counter.get_count(key_id)
        is_new_burst = _record_burst(series, frame, frame_count)
        for alert in self._rate_alerts.check_series(series, frame, frame_count):
            yield alert
            self._mark_dirty(_list_suspicious_claims(series.device, now))
        self._update_device(series, frame)
        if series.binding and self._update_binding(series.binding, series, frame, is_new_burst):
            interval = get_suspicious_interval(series)
        else:
            interval = get_stable_interval(series)
        next_sample_clock = now + interval
        for binding in self._dirty_bindings:
            if self._score_budget.admit_score(binding, now):
                binding.next_score_clock = now + get_rescore_interval(binding, now)
                yield binding
                continue
            binding.next_score_clock = get_due_clock(binding)
            if binding is series.binding and not claims_established_address(binding):
                next_sample_clock = max(next_sample_clock, binding.next_score_clock)
        next_sample_clock = min(next_sample_clock, get_next_sample_clock(series))
        self._counter.schedule_sample(key_id, next_sample_clock, get_next_sample_count(series))

    def _update_device(self, series: FrameSeries, frame: ClassifiedFrame) -> None:
        if frame.role is FrameRole.FHRP_HELLO:
            series.device.sends_fhrp_hellos = True
        elif frame.role is FrameRole.ROUTED:
            self._record_router(series.device, frame)
            self._record_forwarded_packet(series.device, frame)
        elif frame.role is FrameRole.IP_PACKET and not frame.is_multicast:
            earlier_macs = (mac for mac in series.receiver_macs if mac != frame.dst_mac)
            series.receiver_macs = (*earlier_macs, frame.dst_mac)[-SAMPLE_SIZE:]

    def _update_binding(
        self, binding: ClaimBinding, series: FrameSeries, frame: ClassifiedFrame, is_new_burst: bool
    ) -> bool:
        """Apply `frame` to its binding, and return whether the series needs the high sampling rate."""
        now = frame.at.clock
        if frame.role is not FrameRole.RELAYED:
            self._record_holder(binding, frame)
        is_claim = frame.role >= FrameRole.REQUEST
        has_new_recipient = is_claim and self._record_claim(binding, frame)
        is_relayed = not is_claim and self._record_relayed_packet(binding, frame)
        series.samples_without_new_recipient = 0 if has_new_recipient else series.samples_without_new_recipient + 1

        needs_high_rate = is_relayed or is_suspicious(binding, now)
        if needs_high_rate and (is_new_burst or (has_new_recipient and len(binding.device.bindings) > 1)):
            affected: Iterable[ClaimBinding] = [binding]
            if series.backoff_level <= MAX_BURSTS_THAT_RESCORE_COMPETITORS:
                affected = sample_oldest_and_newest(binding.address.bindings)
            self._mark_dirty(_filter_active(affected, now))
        elif binding.last_claim and now >= binding.next_score_clock:
            self._mark_dirty([binding])
        return needs_high_rate

    def _record_holder(self, binding: ClaimBinding, frame: ClassifiedFrame) -> None:
        """Record that the device used or claimed the address, which may change its holder."""
        address = binding.address
        at = frame.at
        is_claim = frame.role >= FrameRole.REQUEST
        previous_holder = address.current_holder if address.current_holder is not binding else None
        has_returned = previous_holder is not None and at.clock - binding.last_held.clock > ACTIVITY_TIMEOUT_US
        is_new_period = not binding.is_holder or has_returned
        if not binding.is_holder:
            binding.first_held = at
        elif not binding.first_held.frame:  # a stored owner keeps its seniority
            binding.first_held = binding.held_since = at._replace(clock=binding.first_held.clock)
        binding.is_holder = True
        binding.last_held = at
        if binding.last_claim or is_claim:
            if previous_holder:
                address.record_holder_change(frame)
                if frame.role in ASSERTION_ROLES:
                    binding.takeover_count += 1
                exact_clock = self._state.get_last_held_clock(previous_holder)
                previous_holder.last_held = previous_holder.last_held._replace(clock=exact_clock)
            address.current_holder = binding
        if is_new_period:
            _start_holding_period(binding, frame)
        is_first_claim = is_claim and not binding.first_claim
        if is_first_claim:
            _record_first_claim(binding, frame)
            if frame.follows_dhcp_ack:
                self._record_reassignment(binding, frame)
        if is_new_period or is_first_claim:
            self._resample_related_bindings(binding, at.clock)

    def _record_reassignment(self, binding: ClaimBinding, frame: ClassifiedFrame) -> None:
        """An ACK can be forged, so it is no evidence against a holder that was active at the time."""
        for other in binding.address.get_other_bindings(binding):
            if other.is_holder and frame.at.clock - self._state.get_last_held_clock(other) > ALIVE_WINDOW_US:
                other.reassigned_by = frame

    def _resample_related_bindings(self, binding: ClaimBinding, now: int) -> None:
        """A new holder affects the other bindings of its address and of its device."""
        device = binding.device
        for other in binding.address.get_other_bindings(binding):
            self._reset_backoff(other.series)
            self._reset_backoff(device.router_series)
        if len(device.bindings) == 1:
            return
        suspicious_claims = _list_suspicious_claims(device, now)
        self._mark_dirty(suspicious_claims)
        for sibling in (*suspicious_claims, device.primary_binding):
            if sibling and sibling is not binding:
                self._reset_backoff(sibling.series)

    def _record_claim(self, binding: ClaimBinding, frame: ClassifiedFrame) -> bool:
        """Record an ARP or NDP frame, and return whether it reached a new recipient."""
        binding.last_claim = frame
        binding.is_outgoing &= frame.is_outgoing
        binding.follows_resolution |= frame.follows_resolution
        binding.follows_probe |= frame.follows_probe
        binding.was_broadcast |= frame.is_multicast
        if frame.follows_dhcp_ack:
            binding.lease_state = LeaseState.GRANTED
            binding.reassigned_by = None
        elif frame.follows_dhcp_request:
            binding.lease_state = max(binding.lease_state, LeaseState.REQUESTED)
        if frame.role not in SOLICITED_ROLES:
            self._record_unsolicited_claim(binding, frame)
        device = binding.device
        if frame.role is FrameRole.NEW_REQUEST and not device.primary_binding and not is_disputed(binding):
            device.primary_binding = binding
        if frame.role in REQUEST_ROLES:
            self._record_own_request(device, frame)
        if frame.peer_ip not in (0, frame.ip):
            return binding.add_recipient(frame.peer_ip)
        recipient = device.lan.devices.get(frame.dst_mac)
        recipient_binding = find_own_binding(recipient, frame.at.clock) if recipient else None
        return recipient_binding is not None and binding.add_recipient(recipient_binding.address.ip)

    def _record_own_request(self, device: DeviceRecord, request: ClassifiedFrame) -> None:
        """A holder has no reason to resolve its own address."""
        binding = device.claims.get(request.peer_ip)
        if binding and not binding.own_request:
            binding.own_request = request
            self._mark_dirty(_filter_active([binding], request.at.clock))

    def _record_unsolicited_claim(self, binding: ClaimBinding, frame: ClassifiedFrame) -> None:
        """An owner claims its address to defend it or to send a new request. A spoofer needs no such trigger."""
        now = frame.at.clock
        competitor = find_competitor(binding, self._state, now)
        if not competitor:
            return
        binding.delay = (
            now - self._state.get_last_role_clock(competitor, *CLAIM_ROLES) if competitor.last_claim else None
        )
        is_prompted = binding.delay is not None and binding.delay < PROMPT_WINDOW_US
        alive_since = max(binding.held_since.clock, now - ALIVE_WINDOW_US)
        is_competitor_alive = self._state.get_last_held_clock(competitor) > alive_since
        if is_competitor_alive and not is_prompted and frame.role is not FrameRole.NEW_REQUEST:
            binding.unprompted_claims.add(frame.at)

    def _record_relayed_packet(self, source_binding: ClaimBinding, packet: ClassifiedFrame) -> bool:
        """Return whether `packet` is another local host's. If so, that host maps its next hop to the sender's MAC."""
        device = source_binding.device
        now = packet.at.clock
        decrements_ttl = packet.role is FrameRole.RELAYED
        origin = find_competitor(source_binding, self._state, now)
        if not origin:
            if decrements_ttl and not source_binding.last_claim:
                self._record_router(device, packet)
            return False
        if not decrements_ttl:
            is_regular_claimant = source_binding.last_claim and not is_mostly_unsolicited(source_binding, now)
            if is_regular_claimant or not origin.is_explicit or not find_own_binding(device, now, source_binding):
                return False
        next_hop = infer_next_hop(device, packet)
        primary_ip = device.primary_binding.address.ip if device.primary_binding else None
        if next_hop is None or next_hop in (packet.ip, primary_ip):
            return True
        if binding := self._state.infer_binding(device, next_hop, packet.at):
            self._record_relay(binding, source_binding, origin, packet)
        return True

    def _record_relay(
        self, binding: ClaimBinding, source: ClaimBinding, origin: ClaimBinding, packet: ClassifiedFrame
    ) -> None:
        now = packet.at.clock
        binding.is_outgoing &= packet.is_outgoing
        if not binding.relay or not binding.relay.bursts.get_count(now):
            is_diverted = any(packet.dst_mac in series.receiver_macs for series in origin.series)
            self._reset_backoff(origin.series)
            binding.relay = Relay(
                origin=origin,
                receiver_mac=packet.dst_mac,
                decrements_ttl=packet.role is FrameRole.RELAYED,
                first_clock=now,
                is_diverted=is_diverted,
                source=source,
                initial_source_count=self._state.count_frames(source, *PACKET_ROLES) - 1,
                initial_origin_count=self._state.count_frames(origin, *PACKET_ROLES),
            )
        is_new_burst = binding.relay.bursts.add(packet.at)
        has_new_recipient = binding.add_recipient(packet.ip)
        if is_new_burst or has_new_recipient:
            self._mark_dirty(_filter_active([binding], now))

    def _record_router(self, device: DeviceRecord, packet: ClassifiedFrame) -> None:
        if not device.first_routed_packet:
            device.first_routed_packet = packet
            device.lan.routers[device.mac] = device
            self._mark_dirty(_filter_active(sample_oldest_and_newest(device.claims), packet.at.clock))

    def _record_forwarded_packet(self, device: DeviceRecord, packet: ClassifiedFrame) -> None:
        binding = device.claims.get(packet.peer_ip)
        if binding and not binding.forwarded_packet and not packet.is_multicast and packet.dst_mac != device.mac:
            binding.forwarded_packet = packet
            self._mark_dirty([binding])

    def _mark_dirty(self, bindings: Iterable[ClaimBinding]) -> None:
        for binding in bindings:
            self._dirty_bindings[binding] = None

    def _reset_backoff(self, all_series: Iterable[FrameSeries]) -> None:
        for series in all_series:
            series.backoff_level = 0
            self._counter.schedule_now(series.key_id)


def _start_holding_period(binding: ClaimBinding, frame: ClassifiedFrame) -> None:
    binding.held_since = frame.at
    binding.first_claim = None
    binding.follows_resolution = False
    binding.own_request = None
    binding.follows_probe = False
    binding.lease_state = LeaseState.NONE


def _record_first_claim(binding: ClaimBinding, frame: ClassifiedFrame) -> None:
    if not binding.last_claim:
        binding.address.new_claimants.add(frame.at)
        binding.denies_probe = frame.denies_probe
        if frame.denies_probe:
            binding.device.probe_denial_count += 1
    binding.first_claim = frame
    binding.device.claims[binding.address.ip] = binding
    binding.next_score_clock = 0


def _record_burst(series: FrameSeries, frame: ClassifiedFrame, frame_count: int) -> bool:
    """Update the timing of `series`, and return whether `frame` starts a new burst."""
    elapsed = frame.at.clock - series.bursts.last_clock
    if not series.bursts.add(frame.at):
        return False
    if series.bursts.count == 1:
        series.gaps = ()
        series.count_before_first_burst = frame_count - 1
        if series.role is FrameRole.UNSOLICITED_REPLY:
            series.backoff_level = 0
    else:
        gap = elapsed / SECOND / (frame_count - series.count_at_last_burst)
        series.gaps = (*series.gaps[1 - temporal.WINDOW :], gap)
    series.count_at_last_burst = frame_count
    series.backoff_level += 1
    return True


def _filter_active(bindings: Iterable[ClaimBinding], now: int) -> list[ClaimBinding]:
    return [
        binding
        for binding in bindings
        if (clock := binding.last_activity) is not None and now - clock < ACTIVITY_TIMEOUT_US
    ]


def _list_suspicious_claims(device: DeviceRecord, now: int) -> list[ClaimBinding]:
    active_claims = _filter_active(sample_oldest_and_newest(device.claims), now)
    return [binding for binding in active_claims if is_suspicious(binding, now)]
