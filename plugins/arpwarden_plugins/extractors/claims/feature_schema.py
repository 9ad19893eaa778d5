"""The features of a claim. None identifies a host, a vendor, a tool or a date."""

from math import copysign, log1p
from typing import Annotated, NamedTuple, get_type_hints

from arpwarden import SECOND

BIDIRECTIONAL_WEIGHT = 3  # in bursts
MIN_SENIORITY = 2  # as a log duration: 6.4 s
MIN_INTERCEPTED_RATIO = 0.25
REQUESTS_VISIBLE = 2  # a value of `recipient_visibility`
# The values for an event that never occurred: 45 hours in the past, as a log duration.
NEVER_AGE = 12.0
NEVER_RELATIVE_TIME = -NEVER_AGE

# Monotonic constraints: the effect that a higher value may have on the score.
Increasing = Annotated[float, 1]
Decreasing = Annotated[float, -1]
Unconstrained = Annotated[float, 0]


class ClaimFeatures(NamedTuple):
    """Frames are counted in bursts. Durations are `log1p(seconds)`, and "it" is the claimant unless stated otherwise.

    A relative time is a signed duration from the start of the claim. Training drops the later of two equal features.
    """

    # Combined signals. Each split of a forest sees few features, so evidence that matters together is one feature.
    forgery_signal_count: Unconstrained  # the sum of all direct signals
    forgery_with_own_address: Unconstrained  # the same, if it keeps its own address and the competitor is alive
    verified_unsolicited_count: Unconstrained  # unsolicited replies to a host whose requests the sensor sees
    verified_unsolicited_with_own_address: Unconstrained  # the same, if it keeps its own address and was never asked
    unicast_claims_with_route_takeover: Unconstrained  # `unicast_only_claim_count`, if `took_over_routing`
    forwarding_signal_count: Increasing  # signals that it forwards traffic for the address
    # An owner sends IP packets from its address, and a spoofer need not. The next three are 0 if it sent any.
    forgery_against_older_holder: Unconstrained  # `forgery_with_own_address`, if the competitor is older
    unprompted_against_older_holder: Unconstrained  # `unprompted_claim_count`, if the competitor is older
    forgery_with_forwarding: Unconstrained  # `forgery_signal_count`, if it forwards traffic
    # The frames of the claim
    unsolicited_reply_ratio: Unconstrained
    unsolicited_lead_over_competitor: Unconstrained  # the difference of their unsolicited reply counts
    disputed_unsolicited_claim_count: Unconstrained  # claims other than solicited replies, if it has a competitor
    unprompted_claim_count: Unconstrained  # those that no competing claim triggered, while the competitor was alive
    delay_after_competitor: Unconstrained  # from the competitor's claim to its own
    gratuitous_count: Unconstrained
    request_count: Unconstrained
    solicited_reply_count: Unconstrained
    sole_reply_count: Unconstrained  # replies to broadcast requests that the competitor did not answer
    is_explicit_claim: Unconstrained  # made in ARP or NDP, not inferred from relayed packets
    sends_ip_packets: Unconstrained  # from the address
    last_claim_is_unicast: Unconstrained
    first_claim_is_unsolicited_unicast: Unconstrained
    unicast_only_claim_count: Unconstrained  # claims other than solicited replies, if none was broadcast
    recipient_count: Unconstrained
    has_source_mac_mismatch: Unconstrained  # the Ethernet source differs from the claimed MAC
    sent_by_competitor: Decreasing  # attack tools restore the owner's binding in this way
    shares_source_with_competitor: Unconstrained  # both claims have the same Ethernet source
    follows_unsolicited_competitor: Unconstrained  # the competitor sent unsolicited replies to the same host first
    has_non_unicast_mac: Unconstrained  # zero, broadcast or multicast
    probed_before_claim: Decreasing
    dhcp_lease_state: Decreasing  # 1 if requested, 2 if granted
    resolved_before_claim: Unconstrained  # it sent a request for the address
    claim_age: Unconstrained
    is_ipv6: Unconstrained
    # The claimant
    has_own_address: Unconstrained
    own_address_last_held: Unconstrained  # relative time
    keeps_own_address: Unconstrained  # it used its own address after the start of the claim
    keeps_own_address_and_owner_alive: Unconstrained
    claimed_address_count: Unconstrained
    other_disputed_address_count: Unconstrained
    other_unsolicited_address_count: Unconstrained
    bidirectional_claim_count: Unconstrained  # explicit claims in a pair of addresses that it claims towards each other
    probe_denial_count: Unconstrained  # addresses that it claimed in response to another host's probe
    has_scanned: Unconstrained
    routing_time_before_claim: Unconstrained
    routes_since_claim: Unconstrained
    sends_fhrp_hellos: Decreasing
    device_age: Unconstrained  # at the start of the claim
    # The competitor: the most likely other holder of the address
    has_competitor: Unconstrained
    competitor_seniority: Unconstrained  # how much earlier it first held the address
    competitor_last_held: Unconstrained  # relative time
    competitor_is_alive: Increasing  # it held the address after the start of the claim
    competitor_last_ip_packet: Unconstrained  # relative time
    competitor_last_seen: Unconstrained  # relative time of any frame
    competitor_alive_without_other_address: Unconstrained
    competitor_request_age: Unconstrained
    competitor_is_explicit: Unconstrained
    competitor_delay: Unconstrained  # its `delay_after_competitor`
    competitor_unprompted_claim_count: Unconstrained
    competitor_replied_before_claim: Unconstrained
    competitor_shares_own_address: Unconstrained  # it also holds the claimant's own address, as a second NIC does
    competitor_unsolicited_reply_count: Unconstrained
    competitor_gratuitous_count: Unconstrained
    competitor_has_own_address: Unconstrained
    competitor_suspicious_address_count: Unconstrained  # its other addresses that are disputed or unsolicited
    competitor_routes: Unconstrained
    competitor_sends_fhrp_hellos: Unconstrained
    duplicate_reply_count: Unconstrained
    holder_change_count: Unconstrained
    claimant_count: Unconstrained
    new_claimant_count: Unconstrained  # MACs that claimed the address in succession
    held_address_before: Unconstrained
    took_over_routing: Unconstrained  # the recipient's routed packets now come from the claimant
    # Relayed packets
    relay_count: Increasing  # packets for the address that it forwarded
    relay_decrements_ttl: Unconstrained
    relay_common_prefix_bits: Unconstrained  # of the packets' origin and the address
    diverted_relay_count: Unconstrained  # `relay_count`, if the origin used to send directly
    origin_age: Unconstrained  # at the start of relaying
    origin_last_seen: Unconstrained  # the time from the start of relaying to the origin's last direct packet
    origin_next_hop_match: Unconstrained  # 1 if its last packet went to the claimant, -1 if directly to the receiver
    forwards_inbound_packets: Unconstrained  # from other networks to the address
    relays_owner_packets: Unconstrained  # from the address
    # The sensor's visibility
    recipient_visibility: Unconstrained  # 1 if it sees frames from the recipient, 2 if it sees its requests
    missed_request_ratio: Unconstrained  # the share of other repliers whose requests it missed
    other_unsolicited_sender_count: Unconstrained
    other_solicited_sender_count: Unconstrained
    sensor_age: Unconstrained  # at the start of the claim
    other_ip_sender_count: Unconstrained  # 0 in a capture that is filtered to ARP
    # Use against assertion. An assertion is any claim other than a solicited reply.
    assertion_count: Unconstrained
    assertion_frame_count: Unconstrained  # as a logarithm, like the packet counts
    assertion_duration: Unconstrained
    repeated_request_count: Unconstrained
    idle_time: Unconstrained  # since its last claim
    ip_packet_count: Unconstrained  # from the address
    reply_frame_count: Unconstrained  # solicited
    unsolicited_frame_count: Unconstrained
    takeover_count: Unconstrained  # assertions that took the address from another holder, as a logarithm
    is_first_holder: Unconstrained
    requests_claimed_address: Unconstrained  # before or after its claim
    own_address_sends_ip_packets: Unconstrained
    other_forgery_count: Unconstrained  # unsolicited, unprompted or duplicate claims to its other addresses
    competitor_assertion_count: Unconstrained
    competitor_ip_packet_count: Unconstrained
    competitor_assertion_frame_count: Unconstrained
    competitor_reply_frame_count: Unconstrained
    competitor_relays: Unconstrained
    competitor_idle_time: Unconstrained
    # What the victims send to it, in seconds with such a frame. Ignored frames are those since its last response.
    received_packet_count: Unconstrained
    ignored_packet_count: Unconstrained
    ignored_poll_count: Unconstrained  # unicast requests
    ignored_broadcast_count: Unconstrained  # broadcast requests that the competitor answered
    ignored_before_claim_count: Unconstrained  # ignored frames of any kind, after which it claimed the address again
    competitor_ignored_poll_count: Unconstrained
    # The holders after the first, if there are several
    single_use_claimant_count: Unconstrained  # those that sent one kind of frame
    outlived_claimant_count: Unconstrained  # those after whose claim the first holder used the address
    claimant_frequency: Unconstrained  # `NEVER_AGE` minus the shortest interval between two of them
    # Inputs of the combined signals
    unsolicited_reply_count: Unconstrained
    denies_probe: Unconstrained  # its first claim answered another host's probe
    # The extent of relaying
    relayed_packet_count: Unconstrained  # from the first origin
    relayed_packet_ratio: Unconstrained  # their share of all packets from its address. A switch floods only a few.
    # Combined signals of a host that has another address, against an older holder
    intercepted_packet_count: Increasing  # `relayed_packet_count`, if it diverts much of the origin's traffic
    intercepted_with_ttl_decrement: Increasing  # the same, if it forwards as a router does
    unicast_claims_against_older_holder: Unconstrained  # `unicast_only_claim_count`
    races_for_several_addresses: Unconstrained  # `duplicate_reply_count`, if it disputes another address too


FEATURE_DIRECTIONS: dict[str, int] = {
    name: hint.__metadata__[0] for name, hint in get_type_hints(ClaimFeatures, include_extras=True).items()
}
ZERO_FEATURES: dict[str, float] = dict.fromkeys(FEATURE_DIRECTIONS, 0)


def complete_features(measurements: dict[str, float]) -> ClaimFeatures:
    """Add the combined features to `measurements`, whose keys are those of `ZERO_FEATURES` in order."""
    unsolicited_count = measurements["unsolicited_reply_count"]
    both_alive = measurements["keeps_own_address"] and measurements["competitor_is_alive"]
    is_second_nic = measurements["competitor_shares_own_address"]
    is_impersonating = bool(both_alive or measurements["has_non_unicast_mac"]) and not is_second_nic
    was_router = measurements["routing_time_before_claim"] > 0
    sends_ip_packets = measurements["sends_ip_packets"]
    has_older_holder = measurements["competitor_seniority"] > MIN_SENIORITY and not sends_ip_packets

    takeover_count = measurements["unicast_only_claim_count"] if measurements["took_over_routing"] else 0
    forgery_count = _count_forgery_signals(measurements, takeover_count, is_impersonating)
    impersonation_count = forgery_count if is_impersonating and not was_router else 0
    forwarding_count = 0 if was_router else _count_forwarding_signals(measurements)
    verified_count = 0.0
    if measurements["recipient_visibility"] == REQUESTS_VISIBLE:
        verified_count = unsolicited_count * (1 - measurements["missed_request_ratio"])
    is_unrequested_second_address = measurements["keeps_own_address"] and not measurements["solicited_reply_count"]

    combined = {
        "forgery_signal_count": forgery_count,
        "forgery_with_own_address": impersonation_count,
        "verified_unsolicited_count": verified_count,
        "verified_unsolicited_with_own_address": verified_count if is_unrequested_second_address else 0,
        "unicast_claims_with_route_takeover": takeover_count,
        "forwarding_signal_count": forwarding_count,
        "forgery_against_older_holder": impersonation_count if has_older_holder else 0,
        "unprompted_against_older_holder": measurements["unprompted_claim_count"] if has_older_holder else 0,
        "forgery_with_forwarding": forgery_count if forwarding_count and not sends_ip_packets else 0,
        "unsolicited_lead_over_competitor": unsolicited_count - measurements["competitor_unsolicited_reply_count"],
        "keeps_own_address_and_owner_alive": both_alive,
    }
    is_other_host = measurements["has_own_address"] and not was_router and not is_second_nic
    if is_other_host and measurements["competitor_seniority"] > MIN_SENIORITY:
        combined |= _combine_intrusion_signals(measurements)
    return ClaimFeatures._make((measurements | combined).values())


def _combine_intrusion_signals(measurements: dict[str, float]) -> dict[str, float]:
    is_intercepting = (
        measurements["diverted_relay_count"] and measurements["relayed_packet_ratio"] > MIN_INTERCEPTED_RATIO
    )
    intercepted_count = measurements["relayed_packet_count"] if is_intercepting else 0
    disputes_others = measurements["other_disputed_address_count"] > 0
    return {
        "intercepted_packet_count": intercepted_count,
        "intercepted_with_ttl_decrement": intercepted_count if measurements["relay_decrements_ttl"] else 0,
        "unicast_claims_against_older_holder": measurements["unicast_only_claim_count"],
        "races_for_several_addresses": measurements["duplicate_reply_count"] if disputes_others else 0,
    }


def scale_duration(microseconds: int) -> float:
    return copysign(log1p(abs(microseconds) / SECOND), microseconds)


def _count_forgery_signals(measurements: dict[str, float], takeover_count: float, is_impersonating: bool) -> float:
    unsolicited_count = measurements["unsolicited_reply_count"]
    count = unsolicited_count + takeover_count + measurements["diverted_relay_count"]
    count += max(measurements["new_claimant_count"] - 2, 0)
    if measurements["bidirectional_claim_count"] == 2:
        count += BIDIRECTIONAL_WEIGHT
    if is_impersonating:
        count += max(measurements["unprompted_claim_count"] - unsolicited_count, 0)
        count += measurements["duplicate_reply_count"]
    if measurements["denies_probe"]:
        count += measurements["probe_denial_count"] - 1
    return count


def _count_forwarding_signals(measurements: dict[str, float]) -> float:
    if not measurements["has_own_address"]:
        return 0
    return (
        measurements["took_over_routing"]
        + measurements["forwards_inbound_packets"]
        + measurements["relay_decrements_ttl"]
        + measurements["relays_owner_packets"]
    )
