"""Builds the `Claim` from which the core identifies an incident's suspect, owner and victims."""

from arpwarden import SECOND, Claim, Moment, is_ipv6
from arpwarden_plugins.extractors.claims.feature_builder import ClaimFeatureBuilder
from arpwarden_plugins.extractors.claims.frame_roles import ASSERTION_ROLES
from arpwarden_plugins.extractors.claims.records import (
    DEFENCE_WINDOW_US,
    ClaimBinding,
    LeaseState,
    sample_oldest_and_newest,
)
from arpwarden_plugins.extractors.claims.relations import is_disputed, is_mostly_unsolicited

MIN_STABLE_CLAIM_AGE_US = 60 * SECOND


def build_claim(builder: ClaimFeatureBuilder, at: Moment) -> Claim:
    binding = builder.binding
    device = binding.device
    last_claim = binding.last_claim
    competitor = builder.competitor.device if builder.competitor else builder.displaced_router
    ethernet_src = last_claim.src_mac if last_claim else device.mac
    forwards_traffic = builder.features.relay_count or builder.features.relays_owner_packets or builder.displaced_router
    return Claim(
        at=at,
        segment=device.lan.segment,
        ip=binding.address.ip,
        mac=device.mac,
        ethernet_src=ethernet_src,
        active=binding.last_activity or 0,
        stated=last_claim.at.clock if last_claim else None,
        rival=competitor.mac if competitor else None,
        holders=builder.holder_clocks,
        own_ip=builder.own_binding.address.ip if builder.own_binding else None,
        told=binding.recipient_ips,
        broadcast=binding.was_broadcast,
        contested=_is_contested(binding, builder.competitor, at.clock),
        ours=binding.is_outgoing,
        leased=binding.lease_state is not LeaseState.NONE,
        corroborated=ethernet_src == device.mac and bool(forwards_traffic),
        is_reassigned=bool(binding.reassigned_by and competitor and binding.reassigned_by.mac == competitor.mac),
        is_multihomed=_is_multihomed(builder),
        shared=_serves_other_hosts(builder, at.clock),
    )


def _is_contested(binding: ClaimBinding, competitor: ClaimBinding | None, now: int) -> bool:
    """Return whether the holder changed back at once or keeps changing.

    A failover and its failback do neither. A sleep proxy and its client do, but announce each handover.
    """
    changes = binding.address.list_holder_changes(now)
    if len(changes) < 2 or binding.address.last_takeover_clock < changes[0]:
        return False
    if competitor and (_is_team_successor(binding, competitor) or _is_team_successor(competitor, binding)):
        return False
    return len(changes) > 2 or changes[1] - changes[0] < DEFENCE_WINDOW_US


def _is_team_successor(successor: ClaimBinding, predecessor: ClaimBinding) -> bool:
    """Return whether `successor` had long sent packets from the address, and is now the only one that claims it."""
    if not successor.first_claim or not predecessor.last_claim:
        return False
    claim_clock = successor.first_claim.at.clock
    sent_packets_before = successor.first_held.clock < claim_clock - MIN_STABLE_CLAIM_AGE_US
    return sent_packets_before and predecessor.last_claim.at.clock < claim_clock


def _is_multihomed(builder: ClaimFeatureBuilder) -> bool:
    """Return whether claimant and competitor each reply for the other's address, as two NICs of a Linux host do."""
    if not builder.competitor:
        return False
    siblings = sample_oldest_and_newest(builder.binding.device.claims)
    counterparts = builder.competitor.device.claims
    pairs = [(claim, counterparts[claim.address.ip]) for claim in siblings if claim.address.ip in counterparts]
    # Each NIC sends requests and announcements only for its own address.
    assertions = {(claim.has_role(*ASSERTION_ROLES), other.has_role(*ASSERTION_ROLES)) for claim, other in pairs}
    return len(pairs) > 1 and (True, True) not in assertions


def _serves_other_hosts(builder: ClaimFeatureBuilder, now: int) -> bool:
    """Return whether the claimant is a router, bridge or server for several hosts, which blocking it would cut off."""
    binding = builder.binding
    if builder.features.routing_time_before_claim or binding.device.sends_fhrp_hellos:
        return True
    stable_claims = [
        other
        for other in sample_oldest_and_newest(binding.device.claims)
        if other.first_held.clock < binding.held_since.clock - MIN_STABLE_CLAIM_AGE_US
        and not (is_disputed(other) or is_mostly_unsolicited(other, now))
    ]
    return len(stable_claims) > 1 and not is_ipv6(binding.address.ip)
