"""States a claim's evidence as sentences that can be verified in Wireshark."""

from collections.abc import Iterator
from typing import NamedTuple

from arpwarden import ip_text, is_ipv6, is_station, mac_text
from arpwarden_plugins.extractors.claims.feature_builder import ClaimFeatureBuilder
from arpwarden_plugins.extractors.claims.frame_roles import REQUEST_ROLES, ClassifiedFrame, FrameRole
from arpwarden_plugins.extractors.claims.records import ClaimBinding, LeaseState

UNPROMPTED_MEASUREMENTS = (
    "unprompted_claim_count",
    "disputed_unsolicited_claim_count",
    "assertion_count",
    "assertion_frame_count",
    "assertion_duration",
)
UNICAST_MEASUREMENTS = ("first_claim_is_unsolicited_unicast", "unicast_only_claim_count")
UNSOLICITED_MEASUREMENTS = (
    "unsolicited_reply_count",
    "unsolicited_frame_count",
    "unsolicited_reply_ratio",
    *UNICAST_MEASUREMENTS,
    *UNPROMPTED_MEASUREMENTS,
)
RELAY_MEASUREMENTS = (
    "relay_count",
    "relayed_packet_count",
    "relayed_packet_ratio",
    "relay_decrements_ttl",
    "relay_common_prefix_bits",
    "diverted_relay_count",
    "origin_age",
    "origin_last_seen",
    "origin_next_hop_match",
)
COMPETITOR_MEASUREMENTS = (
    "has_competitor",
    "competitor_seniority",
    "competitor_last_held",
    "competitor_is_alive",
    "competitor_last_ip_packet",
    "competitor_last_seen",
    "competitor_alive_without_other_address",
    "holder_change_count",
)
IGNORED_MEASUREMENTS = (
    "ignored_packet_count",
    "ignored_poll_count",
    "ignored_broadcast_count",
    "ignored_before_claim_count",
)
OWN_ADDRESS_MEASUREMENTS = ("has_own_address", "own_address_last_held", "keeps_own_address")


class Reason(NamedTuple):
    text: str
    frames: tuple[int, ...] = ()  # the frame numbers in `text`
    measurements: tuple[str, ...] = ()  # the measurements that would be zero without this evidence


def build_reasons(builder: ClaimFeatureBuilder) -> list[Reason]:
    """The first reason states the claim itself."""
    return [
        *_describe_claim(builder.binding),
        *_describe_unsolicited_claims(builder),
        *_describe_disuse(builder),
        *_describe_macs(builder.binding),
        *_describe_precursors(builder.binding),
        *_describe_competitor(builder),
        *_describe_claimant(builder),
    ]


def _cite_frame(text: str, frame: int, *measurements: str, prefix: str = "frame") -> Reason:
    return Reason(f"{text} ({prefix} {frame}).", (frame,), measurements)


def _get_message_name(claim: ClassifiedFrame) -> str:
    if claim.role is FrameRole.ROUTER_ADVERTISEMENT:
        return "a router advertisement"
    if claim.role in REQUEST_ROLES:
        return "a neighbour or router solicitation" if claim.is_ipv6 else "an ARP request"
    if claim.role is FrameRole.GRATUITOUS:
        return "a multicast neighbour advertisement" if claim.is_ipv6 else "a gratuitous ARP"
    return "a neighbour advertisement or redirect" if claim.is_ipv6 else "an ARP reply"


def _describe_claim(binding: ClaimBinding) -> Iterator[Reason]:
    ip = ip_text(binding.address.ip)
    mac = mac_text(binding.device.mac)
    if claim := binding.first_claim:
        yield _cite_frame(f"{mac} claimed {ip} in {_get_message_name(claim)}", claim.at.frame)
    if relay := binding.relay:
        origin = f"{ip_text(relay.origin.address.ip)} ({mac_text(relay.origin.device.mac)})"
        text = f"{mac} forwarded packets from {origin} to {ip}"
        if relay.decrements_ttl:
            text += " with a decremented TTL"
        yield _cite_frame(text, relay.bursts.first_frame, *RELAY_MEASUREMENTS)
    if packet := binding.forwarded_packet:
        text = f"It forwarded a packet for {ip} to {mac_text(packet.dst_mac)}"
        yield _cite_frame(text, packet.at.frame, "forwards_inbound_packets")


def _describe_unsolicited_claims(builder: ClaimFeatureBuilder) -> Iterator[Reason]:
    binding = builder.binding
    series = builder.dominant_series
    if series and series.role is FrameRole.UNSOLICITED_REPLY:
        count = series.count_at_last_burst - series.count_before_first_burst
        if is_ipv6(binding.address.ip):
            singular, plural = "neighbour advertisement", "neighbour advertisements"
        else:
            singular, plural = "ARP reply", "ARP replies"
        text = f"It sent an unsolicited {singular}" if count == 1 else f"It sent {count:,} unsolicited {plural}"
        yield _cite_frame(text, series.bursts.first_frame, *UNSOLICITED_MEASUREMENTS, prefix="from frame")
    elif builder.features.unprompted_claim_count > 1:
        text = "It repeated the claim, with no request or competing claim to trigger it"
        yield _cite_frame(text, binding.unprompted_claims.first_frame, *UNPROMPTED_MEASUREMENTS, prefix="from frame")
    elif builder.features.first_claim_is_unsolicited_unicast and binding.first_claim:
        text = "It sent the claim unsolicited, by unicast to one host"
        yield _cite_frame(text, binding.first_claim.at.frame, "last_claim_is_unicast", *UNICAST_MEASUREMENTS)


def _describe_disuse(builder: ClaimFeatureBuilder) -> Iterator[Reason]:
    features = builder.features
    if features.ignored_poll_count or features.ignored_broadcast_count:
        yield Reason("No reply from it was seen to the latest requests for the address.", (), IGNORED_MEASUREMENTS)
    elif features.ignored_packet_count and not features.sends_ip_packets:
        text = "It receives packets for the address, but originates none from it."
        yield Reason(text, (), IGNORED_MEASUREMENTS)
    if request := builder.binding.own_request:
        text = "It later requested the address"
        yield _cite_frame(text, request.at.frame, "requests_claimed_address")


def _describe_macs(binding: ClaimBinding) -> Iterator[Reason]:
    if not (claim := binding.last_claim):
        return
    if not is_station(claim.mac):
        yield Reason(f"{mac_text(claim.mac)} is not a valid unicast MAC address.", (), ("has_non_unicast_mac",))
    if claim.src_mac != claim.mac and is_station(claim.src_mac):
        text = f"The Ethernet source, {mac_text(claim.src_mac)}, differs from the claimed MAC"
        yield _cite_frame(text, claim.at.frame, "has_source_mac_mismatch")


def _describe_precursors(binding: ClaimBinding) -> Iterator[Reason]:
    denial_count = binding.device.probe_denial_count
    if binding.denies_probe and denial_count > 1:
        text = f"It claimed {denial_count:,} addresses, each in response to another host's duplicate address probe."
        yield Reason(text, (), ("denies_probe", "probe_denial_count"))
    if claim := binding.reassigned_by:
        text = f"While it was idle, {mac_text(claim.mac)} claimed the address with a DHCP lease"
        yield _cite_frame(text, claim.at.frame)
    elif binding.lease_state is LeaseState.GRANTED:
        yield Reason("A DHCP ACK assigned the address to it.", (), ("dhcp_lease_state",))
    elif binding.lease_state is LeaseState.REQUESTED:
        yield Reason("It sent a DHCP request for the address.", (), ("dhcp_lease_state",))
    elif binding.follows_probe:
        yield Reason("It sent a duplicate address probe first, as a new holder does.", (), ("probed_before_claim",))


def _describe_competitor(builder: ClaimFeatureBuilder) -> Iterator[Reason]:
    binding = builder.binding
    if not (competitor := builder.competitor):
        return
    yield _describe_holding_period(binding, competitor)
    if builder.features.duplicate_reply_count:
        all_series = (*binding.series, *competitor.series)
        frame = max(series.bursts.first_frame for series in all_series if series.role is FrameRole.DUPLICATE_REPLY)
        yield _cite_frame("Two MACs replied to the same request for the address", frame, "duplicate_reply_count")
    if (claimant_count := builder.features.new_claimant_count) > 2:
        text = f"At least {claimant_count:,} MACs claimed the address in succession"
        yield _cite_frame(text, binding.address.new_claimants.first_frame, "new_claimant_count", prefix="from frame")


def _get_claim_frame(binding: ClaimBinding) -> int:
    """Return the frame that the first reason cites, to which "before" and "afterwards" refer."""
    if binding.first_claim:
        return binding.first_claim.at.frame
    return binding.relay.bursts.first_frame if binding.relay else binding.held_since.frame


def _describe_holding_period(binding: ClaimBinding, competitor: ClaimBinding) -> Reason:
    mac = mac_text(competitor.device.mac)
    claim_frame = _get_claim_frame(binding)
    first_frame = competitor.first_held.frame
    last_frame = competitor.last_held.frame
    if not first_frame:
        return Reason(f"{mac} held the address before the agent started.", (), COMPETITOR_MEASUREMENTS)
    if first_frame > claim_frame:
        return _cite_frame(f"{mac} also holds the address", first_frame, *COMPETITOR_MEASUREMENTS)
    if last_frame <= claim_frame:
        return _cite_frame(f"{mac} held the address before", first_frame, *COMPETITOR_MEASUREMENTS)
    text = f"{mac} held the address before (frame {first_frame}), and still did afterwards (frame {last_frame})."
    return Reason(text, (first_frame, last_frame), COMPETITOR_MEASUREMENTS)


def _describe_claimant(builder: ClaimFeatureBuilder) -> Iterator[Reason]:
    binding = builder.binding
    device = binding.device
    if builder.paired_binding and builder.features.bidirectional_claim_count == 2:
        ip = ip_text(binding.address.ip)
        other_ip = ip_text(builder.paired_binding.address.ip)
        text = f"The claimant poses as {ip} to {other_ip}, and as {other_ip} to {ip} (man-in-the-middle)."
        yield Reason(text, (), ("bidirectional_claim_count",))
    router = builder.displaced_router
    if router and (before := router.first_routed_packet) and (after := device.first_routed_packet):
        text = (
            f"Routed packets came from {mac_text(before.mac)} before (frame {before.at.frame}), "
            f"and from the claimant afterwards (frame {after.at.frame})."
        )
        yield Reason(text, (before.at.frame, after.at.frame), ("took_over_routing", "routes_since_claim"))
    if (own_binding := builder.own_binding) and own_binding.first_held.frame:
        text = f"The claimant also uses {ip_text(own_binding.address.ip)}"
        yield _cite_frame(text, own_binding.first_held.frame, *OWN_ADDRESS_MEASUREMENTS)
    if device.scan_detected_at:
        yield _cite_frame("The claimant scanned the subnet", device.scan_detected_at.frame, "has_scanned")
