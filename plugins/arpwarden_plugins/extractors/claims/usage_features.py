"""Measures whether a claimant uses an address as a holder does, or only asserts it."""

from itertools import pairwise
from math import log1p

from arpwarden_plugins.extractors.claims.arrival_tracker import Arrivals
from arpwarden_plugins.extractors.claims.feature_schema import NEVER_AGE, scale_duration
from arpwarden_plugins.extractors.claims.frame_roles import ASSERTION_ROLES, PACKET_ROLES, SOLICITED_ROLES, FrameRole
from arpwarden_plugins.extractors.claims.records import ClaimBinding, Relay, sample_oldest_and_newest
from arpwarden_plugins.extractors.claims.state import ClaimState


def measure_usage(binding: ClaimBinding, state: ClaimState, now: int) -> dict[str, float]:
    last_claim_clock = binding.last_claim.at.clock if binding.last_claim else binding.held_since.clock
    return {
        "assertion_count": binding.count_bursts(now, *ASSERTION_ROLES),
        "assertion_frame_count": log1p(state.count_frames(binding, *ASSERTION_ROLES)),
        "assertion_duration": _get_assertion_duration(binding),
        "repeated_request_count": binding.count_bursts(now, FrameRole.REQUEST),
        "idle_time": scale_duration(now - last_claim_clock),
        "ip_packet_count": log1p(state.count_frames(binding, FrameRole.IP_PACKET)),
        "reply_frame_count": log1p(state.count_frames(binding, *SOLICITED_ROLES)),
        "unsolicited_frame_count": log1p(state.count_frames(binding, FrameRole.UNSOLICITED_REPLY)),
        "takeover_count": log1p(binding.takeover_count),
        "is_first_holder": next(iter(binding.address.bindings.values())) is binding,
        "requests_claimed_address": binding.follows_resolution or binding.own_request is not None,
    }


def measure_responses(
    binding: ClaimBinding, competitor: ClaimBinding | None, state: ClaimState, now: int
) -> dict[str, float]:
    """Count the frames that reached the claimant after its last response."""
    arrivals = state.arrivals.get_arrivals(binding, now)
    reply_clock = state.get_last_role_clock(binding, *SOLICITED_ROLES)
    ignored_broadcasts = _list_later_clocks(arrivals.broadcasts, reply_clock)
    ignored_polls = _list_later_clocks(arrivals.polls, reply_clock)
    packet_clock = state.get_last_role_clock(binding, FrameRole.IP_PACKET)
    ignored_packets = _list_later_clocks(arrivals.packets, packet_clock)
    competitor_arrivals = Arrivals()
    competitor_reply_clock = state.start_clock
    if competitor:
        competitor_arrivals = state.arrivals.get_arrivals(competitor, now)
        competitor_reply_clock = state.get_last_role_clock(competitor, *SOLICITED_ROLES)
    # A reply to a third host may not reach the sensor, so a broadcast counts only if the competitor's reply did.
    ignored_broadcasts = [clock for clock in ignored_broadcasts if clock <= competitor_reply_clock]
    ignored = [*ignored_packets, *ignored_polls, *ignored_broadcasts]
    last_claim_clock = binding.last_claim.at.clock if binding.last_claim else state.start_clock
    return {
        "received_packet_count": len(arrivals.packets),
        "ignored_packet_count": len(ignored_packets),
        "ignored_poll_count": len(ignored_polls),
        "ignored_broadcast_count": len(ignored_broadcasts),
        "ignored_before_claim_count": sum(clock < last_claim_clock for clock in ignored),
        "competitor_ignored_poll_count": len(_list_later_clocks(competitor_arrivals.polls, competitor_reply_clock)),
    }


def measure_competitor_usage(competitor: ClaimBinding, state: ClaimState, now: int) -> dict[str, float]:
    return {
        "competitor_assertion_count": competitor.count_bursts(now, *ASSERTION_ROLES),
        "competitor_ip_packet_count": log1p(state.count_frames(competitor, FrameRole.IP_PACKET)),
        "competitor_assertion_frame_count": log1p(state.count_frames(competitor, *ASSERTION_ROLES)),
        "competitor_reply_frame_count": log1p(state.count_frames(competitor, *SOLICITED_ROLES)),
        "competitor_relays": competitor.relay is not None or competitor.forwarded_packet is not None,
        "competitor_idle_time": scale_duration(now - state.get_last_held_clock(competitor)),
    }


def measure_relayed_packets(relay: Relay, state: ClaimState) -> dict[str, float]:
    # Eviction can remove a series, and its count with it.
    relayed_count = max(state.count_frames(relay.source, *PACKET_ROLES) - relay.initial_source_count, 1)
    direct_count = max(state.count_frames(relay.origin, *PACKET_ROLES) - relay.initial_origin_count, 0)
    return {
        "relayed_packet_count": log1p(relayed_count),
        "relayed_packet_ratio": relayed_count / (relayed_count + direct_count),
    }


def measure_succession(binding: ClaimBinding, state: ClaimState, now: int) -> dict[str, float]:
    """Tell MACs that use an address in turn from MACs that are forged one after another."""
    holders = [other for other in sample_oldest_and_newest(binding.address.bindings) if other.is_holder]
    if len(holders) < 3:
        return {}
    oldest, *successors = sorted(holders, key=lambda holder: holder.first_held.clock)
    oldest_clock = state.get_last_held_clock(oldest)
    intervals = (later.first_held.clock - earlier.first_held.clock for earlier, later in pairwise(successors))
    return {
        "single_use_claimant_count": sum(len(holder.series) == 1 for holder in successors),
        "outlived_claimant_count": sum(holder.first_held.clock < oldest_clock for holder in successors),
        "claimant_frequency": NEVER_AGE - scale_duration(min(intervals)),
    }


def _get_assertion_duration(binding: ClaimBinding) -> float:
    clocks = [series.bursts.last_clock for series in binding.series if series.role in ASSERTION_ROLES]
    return scale_duration(max(max(clocks, default=0) - binding.held_since.clock, 0))


def _list_later_clocks(clocks: tuple[int, ...], response_clock: int) -> list[int]:
    return [clock for clock in clocks if clock > response_clock]
