"""Computes the features of one claim from the state."""

from math import inf

from arpwarden import SECOND, is_ipv6, is_station
from arpwarden_plugins.extractors.claims.feature_schema import (
    NEVER_AGE,
    NEVER_RELATIVE_TIME,
    REQUESTS_VISIBLE,
    ZERO_FEATURES,
    complete_features,
    scale_duration,
)
from arpwarden_plugins.extractors.claims.frame_roles import CLAIM_ROLES, REQUEST_ROLES, SOLICITED_ROLES, FrameRole
from arpwarden_plugins.extractors.claims.records import (
    ACTIVITY_TIMEOUT_US,
    SAMPLE_SIZE,
    ClaimBinding,
    FrameSeries,
    sample_oldest_and_newest,
)
from arpwarden_plugins.extractors.claims.relations import (
    count_common_prefix_bits,
    find_competitor,
    find_displaced_router,
    find_own_binding,
    is_bidirectional_pair,
    is_disputed,
    is_mostly_unsolicited,
)
from arpwarden_plugins.extractors.claims.state import ClaimState
from arpwarden_plugins.extractors.claims.usage_features import (
    measure_competitor_usage,
    measure_relayed_packets,
    measure_responses,
    measure_succession,
    measure_usage,
)


class ClaimFeatureBuilder:
    """The features of `binding` at the clock `now`, and the related records from which they were computed."""

    def __init__(self, binding: ClaimBinding, state: ClaimState, now: int) -> None:
        self.binding = binding
        self._state = state
        self._now = now
        self.competitor = find_competitor(binding, state, now)
        self.holder_clocks = state.get_holder_clocks(binding.address)
        self.own_binding = find_own_binding(binding.device, now, excluded=binding)
        self.displaced_router = find_displaced_router(binding, self.competitor)
        self.paired_binding = self._find_paired_binding()
        self.dominant_series = self._find_dominant_series()
        self.measurements = {
            **ZERO_FEATURES,
            **self._measure_frames(),
            **self._measure_claimant(),
            **self._measure_address(),
            **(self._measure_competitor(self.competitor) if self.competitor else self._measure_displaced_router()),
            **self._measure_relay(),
            **self._measure_visibility(),
            **measure_usage(binding, state, now),
        }
        if self.competitor or self.displaced_router or self.measurements["unsolicited_reply_count"]:
            self.measurements |= measure_responses(binding, self.competitor, state, now)
        if self.competitor:
            self.measurements |= measure_competitor_usage(self.competitor, state, now)
            self.measurements |= measure_succession(binding, state, now)
        self.features = complete_features(self.measurements)

    def _get_relative_time(self, clock: int) -> float:
        return scale_duration(clock - self.binding.held_since.clock)

    def _find_dominant_series(self) -> FrameSeries | None:
        """Return the active ARP or NDP series whose timing represents the claim."""
        candidates = (
            series
            for series in self.binding.series
            if series.role >= FrameRole.REQUEST and series.bursts.get_count(self._now)
        )
        return max(
            candidates,
            key=lambda series: (series.role is FrameRole.UNSOLICITED_REPLY, series.bursts.count),
            default=None,
        )

    def _find_paired_binding(self) -> ClaimBinding | None:
        """Return the claimant's binding for the opposite direction of a man-in-the-middle position."""
        siblings = self.binding.device.bindings
        if len(siblings) == 1:
            return None
        candidates = (siblings[ip] for ip in self.binding.recipient_ips[: 2 * SAMPLE_SIZE] if ip in siblings)
        return next((other for other in candidates if is_bidirectional_pair(self.binding, other)), None)

    def _measure_frames(self) -> dict[str, float]:
        binding = self.binding
        now = self._now
        first_claim = binding.first_claim
        last_claim = binding.last_claim
        unsolicited_replies = binding.count_bursts(now, FrameRole.UNSOLICITED_REPLY)
        solicited_replies = binding.count_bursts(now, *SOLICITED_ROLES)
        unsolicited_claims = binding.count_bursts(now, *CLAIM_ROLES) - solicited_replies
        unsolicited_ratio = 0.0
        if unsolicited_replies:
            unsolicited_frames = self._state.count_frames(binding, FrameRole.UNSOLICITED_REPLY)
            unsolicited_ratio = unsolicited_frames / self._state.count_frames(binding, *CLAIM_ROLES)
        has_mismatch = bool(last_claim and last_claim.src_mac != last_claim.mac)
        source_binding = binding.address.bindings.get(last_claim.src_mac) if last_claim and has_mismatch else None
        return {
            "unsolicited_reply_count": unsolicited_replies,
            "denies_probe": binding.denies_probe,
            "unsolicited_reply_ratio": unsolicited_ratio,
            "disputed_unsolicited_claim_count": unsolicited_claims if self.competitor or self.displaced_router else 0,
            "unicast_only_claim_count": 0 if binding.was_broadcast else unsolicited_claims,
            "gratuitous_count": binding.count_bursts(now, FrameRole.GRATUITOUS),
            "request_count": binding.count_bursts(now, *REQUEST_ROLES),
            "solicited_reply_count": solicited_replies,
            "is_explicit_claim": last_claim is not None,
            "sends_ip_packets": binding.has_role(FrameRole.IP_PACKET),
            "last_claim_is_unicast": bool(last_claim and is_station(last_claim.dst_mac)),
            "first_claim_is_unsolicited_unicast": bool(
                first_claim and is_station(first_claim.dst_mac) and first_claim.role not in SOLICITED_ROLES
            ),
            "recipient_count": len(binding.recipient_ips),
            "has_source_mac_mismatch": has_mismatch,
            "sent_by_competitor": bool(source_binding and source_binding.last_claim),
            "has_non_unicast_mac": not is_station(binding.device.mac),
            "probed_before_claim": binding.follows_probe,
            "dhcp_lease_state": binding.lease_state,
            "resolved_before_claim": binding.follows_resolution,
            "claim_age": self._get_relative_time(now),
            "is_ipv6": is_ipv6(binding.address.ip),
        }

    def _measure_claimant(self) -> dict[str, float]:
        binding = self.binding
        device = binding.device
        other_claims = _list_other_claims(binding, self._now)
        routed_packet = device.first_routed_packet
        routing_start = self._get_relative_time(routed_packet.at.clock) if routed_packet else 0
        pair = (binding, self.paired_binding) if self.paired_binding else ()
        own_address_last_held = NEVER_RELATIVE_TIME
        if self.own_binding:
            own_address_last_held = self._get_relative_time(self._state.get_last_held_clock(self.own_binding))
        return {
            "has_own_address": self.own_binding is not None,
            "own_address_last_held": own_address_last_held,
            "keeps_own_address": own_address_last_held > 0,
            "claimed_address_count": len(device.claims),
            "other_disputed_address_count": sum(map(is_disputed, other_claims)),
            "other_unsolicited_address_count": sum(is_mostly_unsolicited(other, self._now) for other in other_claims),
            "bidirectional_claim_count": sum(member.last_claim is not None for member in pair),
            "probe_denial_count": device.probe_denial_count,
            "has_scanned": device.scan_detected_at is not None,
            "routing_time_before_claim": max(-routing_start, 0),
            "routes_since_claim": routed_packet is not None and routing_start >= 0,
            "sends_fhrp_hellos": device.sends_fhrp_hellos,
            "own_address_sends_ip_packets": bool(self.own_binding and self.own_binding.has_role(FrameRole.IP_PACKET)),
            "other_forgery_count": sum(
                other.count_bursts(self._now, FrameRole.UNSOLICITED_REPLY, FrameRole.DUPLICATE_REPLY)
                + other.unprompted_claims.get_count(self._now)
                for other in other_claims
            ),
            "device_age": -self._get_relative_time(device.first_clock),
        }

    def _measure_address(self) -> dict[str, float]:
        address = self.binding.address
        return {
            "holder_change_count": len(address.list_holder_changes(self._now)),
            "claimant_count": len(address.bindings),
            "new_claimant_count": address.new_claimants.get_count(self._now),
            "held_address_before": self.binding.held_since != self.binding.first_held,
            "took_over_routing": self.displaced_router is not None,
        }

    def _measure_displaced_router(self) -> dict[str, float]:
        """Treat a router that is known only from its routed packets as the competitor."""
        if not self.displaced_router or not self.displaced_router.first_routed_packet:
            return {}
        routing_start = self._get_relative_time(self.displaced_router.first_routed_packet.at.clock)
        return {
            "has_competitor": True,
            "competitor_seniority": -routing_start,
            "competitor_last_held": routing_start,
            "competitor_routes": True,
        }

    def _measure_competitor(self, competitor: ClaimBinding) -> dict[str, float]:
        binding = self.binding
        state = self._state
        now = self._now
        device = competitor.device
        last_held = self._get_relative_time(state.get_last_held_clock(competitor))
        last_seen = self._get_relative_time(state.get_last_seen_clock(device))
        packet_clock = state.get_last_unicast_clock(competitor)
        request_clock = state.get_last_role_clock(competitor, *REQUEST_ROLES)
        duplicate_replies = sum(side.count_bursts(now, FrameRole.DUPLICATE_REPLY) for side in (binding, competitor))
        has_own_address = find_own_binding(device, now, excluded=competitor) is not None
        return {
            "has_competitor": True,
            "competitor_seniority": scale_duration(binding.first_held.clock - competitor.first_held.clock),
            "competitor_last_held": last_held,
            "competitor_is_alive": last_held > 0,
            "competitor_last_ip_packet": self._get_relative_time(packet_clock)
            if packet_clock > state.start_clock
            else NEVER_RELATIVE_TIME,
            "competitor_last_seen": last_seen,
            "competitor_alive_without_other_address": last_seen > 0 and not has_own_address,
            "competitor_request_age": scale_duration(now - request_clock)
            if request_clock > state.start_clock
            else NEVER_AGE,
            "follows_unsolicited_competitor": _follows_unsolicited_competitor(binding, competitor, now),
            "shares_source_with_competitor": bool(
                binding.last_claim
                and competitor.last_claim
                and binding.last_claim.src_mac == competitor.last_claim.src_mac
            ),
            "competitor_is_explicit": competitor.is_explicit,
            "competitor_unsolicited_reply_count": competitor.count_bursts(now, FrameRole.UNSOLICITED_REPLY),
            "competitor_gratuitous_count": competitor.count_bursts(now, FrameRole.GRATUITOUS),
            "competitor_has_own_address": has_own_address,
            "competitor_suspicious_address_count": sum(
                is_disputed(other) or is_mostly_unsolicited(other, now) for other in _list_other_claims(competitor, now)
            ),
            "competitor_routes": device.first_routed_packet is not None,
            "competitor_sends_fhrp_hellos": device.sends_fhrp_hellos,
            "delay_after_competitor": _scale_delay(binding),
            "unprompted_claim_count": binding.unprompted_claims.get_count(now),
            "competitor_delay": _scale_delay(competitor),
            "competitor_unprompted_claim_count": competitor.unprompted_claims.get_count(now),
            "competitor_replied_before_claim": any(
                series.role is FrameRole.FIRST_REPLY and series.first_clock < binding.held_since.clock - SECOND
                for series in competitor.series
            ),
            "competitor_shares_own_address": bool(self.own_binding and self.own_binding.address.ip in device.claims),
            "duplicate_reply_count": duplicate_replies,
            "sole_reply_count": binding.count_bursts(now, FrameRole.FIRST_REPLY) - duplicate_replies,
        }

    def _measure_relay(self) -> dict[str, float]:
        binding = self.binding
        measurements: dict[str, float] = {
            "relays_owner_packets": binding.has_role(FrameRole.RELAYED),
            "forwards_inbound_packets": binding.forwarded_packet is not None,
        }
        if not (relay := binding.relay):
            return measurements
        relay_count = relay.bursts.get_count(self._now)
        origin_clock = self._state.get_last_unicast_clock(relay.origin)
        next_hop_match = 0
        if origin_clock > relay.first_clock - SECOND:
            next_hops = [series.receiver_macs[-1] for series in relay.origin.series if series.receiver_macs]
            next_hop_match = int(binding.device.mac in next_hops) - int(relay.receiver_mac in next_hops)
        measurements |= measure_relayed_packets(relay, self._state)
        return measurements | {
            "origin_next_hop_match": next_hop_match,
            "relay_count": relay_count,
            "relay_decrements_ttl": relay.decrements_ttl,
            "relay_common_prefix_bits": count_common_prefix_bits(relay.origin.address.ip, binding.address.ip),
            "diverted_relay_count": relay_count if relay.is_diverted else 0,
            "origin_age": scale_duration(relay.first_clock - relay.origin.first_held.clock),
            "origin_last_seen": scale_duration(max(origin_clock - relay.first_clock, 0)),
        }

    def _measure_visibility(self) -> dict[str, float]:
        claim = self.binding.last_claim
        recipient_roles = {
            role for role, macs in self._state.senders_by_role.items() if claim and claim.dst_mac in macs
        }
        sees_requests = not recipient_roles.isdisjoint(REQUEST_ROLES)
        unsolicited_senders = self._count_other_senders(FrameRole.UNSOLICITED_REPLY)
        solicited_senders = self._count_other_senders(FrameRole.FIRST_REPLY)
        return {
            "recipient_visibility": REQUESTS_VISIBLE if sees_requests else bool(recipient_roles),
            "missed_request_ratio": unsolicited_senders / (unsolicited_senders + solicited_senders + 2),
            "other_unsolicited_sender_count": unsolicited_senders,
            "other_solicited_sender_count": solicited_senders,
            "other_ip_sender_count": min(self._count_other_senders(FrameRole.IP_PACKET), SAMPLE_SIZE),
            "sensor_age": scale_duration(max(self.binding.held_since.clock - self._state.start_clock, 0)),
        }

    def _count_other_senders(self, role: FrameRole) -> int:
        macs = self._state.senders_by_role[role]
        return len(macs) - 1 if self.binding.device.mac in macs else len(macs)


def _list_other_claims(binding: ClaimBinding, now: int) -> list[ClaimBinding]:
    claims = sample_oldest_and_newest(binding.device.claims)
    return [other for other in claims if other is not binding and now - other.last_held.clock < ACTIVITY_TIMEOUT_US]


def _follows_unsolicited_competitor(binding: ClaimBinding, competitor: ClaimBinding, now: int) -> bool:
    if _get_first_unsolicited_frame(competitor, now) >= _get_first_unsolicited_frame(binding, now):
        return False
    recipients = set(competitor.recipient_ips)
    has_same_recipient = not recipients or not recipients.isdisjoint(binding.recipient_ips)
    return has_same_recipient and is_mostly_unsolicited(competitor, now)


def _get_first_unsolicited_frame(binding: ClaimBinding, now: int) -> float:
    counters = (series.bursts for series in binding.series if series.role is FrameRole.UNSOLICITED_REPLY)
    return min((bursts.first_frame for bursts in counters if bursts.get_count(now)), default=inf)


def _scale_delay(binding: ClaimBinding) -> float:
    return NEVER_AGE if binding.delay is None else scale_duration(binding.delay)
