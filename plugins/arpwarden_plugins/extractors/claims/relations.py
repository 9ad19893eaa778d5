"""Queries on the state around a binding: its competitor, its device's own address, a relayed packet's next hop."""

from itertools import islice

from arpwarden import SECOND, is_ipv6, is_link_local, is_station
from arpwarden_plugins.extractors.claims.frame_roles import SOLICITED_ROLES, ClassifiedFrame, FrameRole
from arpwarden_plugins.extractors.claims.records import (
    SAMPLE_SIZE,
    ClaimBinding,
    DeviceRecord,
    sample_oldest_and_newest,
)
from arpwarden_plugins.extractors.claims.state import ClaimState

COMPETITOR_TIMEOUT_US = 3600 * SECOND  # a claim that has been unopposed for this long has no competitor
MAX_PREFIX_BITS = 24  # a longer common prefix is coincidence


def is_mostly_unsolicited(binding: ClaimBinding, now: int) -> bool:
    return binding.count_bursts(now, FrameRole.UNSOLICITED_REPLY) > binding.count_bursts(now, *SOLICITED_ROLES)


def is_disputed(binding: ClaimBinding) -> bool:
    """Return whether another device has claimed the address, and `binding` is not its oldest holder."""
    oldest = next((other for other in sample_oldest_and_newest(binding.address.bindings) if other.is_holder), binding)
    return oldest is not binding and any(other.is_explicit for other in binding.address.get_other_bindings(binding))


def is_bidirectional_pair(first: ClaimBinding, second: ClaimBinding) -> bool:
    """Return whether each of two addresses was claimed towards the other, as in a man-in-the-middle attack."""
    return first.address.ip in second.recipient_ips and second.address.ip in first.recipient_ips


def find_competitor(binding: ClaimBinding, state: ClaimState, now: int) -> ClaimBinding | None:
    """Return the most likely other holder: not mostly unsolicited, then with an explicit claim, then last seen."""
    if len(binding.address.bindings) == 1:
        return None
    min_clock = (
        now - COMPETITOR_TIMEOUT_US if now - binding.held_since.clock > COMPETITOR_TIMEOUT_US else state.start_clock
    )
    candidates = [
        other
        for other in binding.address.get_other_bindings(binding)
        if other.is_holder and state.get_last_held_clock(other) >= min_clock
    ]
    if len(candidates) == 1:
        return candidates[0]

    def get_rank(other: ClaimBinding) -> tuple[bool, bool, int]:
        return not is_mostly_unsolicited(other, now), other.is_explicit, state.get_last_held_clock(other)

    return max(candidates, key=get_rank, default=None)


def find_own_binding(device: DeviceRecord, now: int, excluded: ClaimBinding | None = None) -> ClaimBinding | None:
    """Return a binding, other than `excluded`, that `device` uses as a host uses its own address."""
    if excluded and len(device.bindings) == 1:
        return None
    claims = sample_oldest_and_newest(device.claims)
    for binding in (device.primary_binding, *claims, *sample_oldest_and_newest(device.bindings)):
        if not binding or binding is excluded or not binding.is_holder or is_mostly_unsolicited(binding, now):
            continue
        # Every IPv6 host has a link-local address in addition to its others, so only the same scope is evidence.
        if excluded and _is_ipv6_link_local(binding.address.ip) != _is_ipv6_link_local(excluded.address.ip):
            continue
        if is_disputed(binding) and binding is not device.primary_binding:
            continue
        if not (excluded and is_bidirectional_pair(binding, excluded)):
            return binding
    return None


def identify_sender(device: DeviceRecord, frame: ClassifiedFrame) -> tuple[int | None, int | None]:
    """Return the MAC and the own IP of the host that sent the ARP or NDP `frame`, as far as they are known."""
    if is_station(device.mac):
        own_binding = find_own_binding(device, frame.at.clock)
        return device.mac, own_binding.address.ip if own_binding else None
    # Only the Ethernet source is left, and an attacker can set it to that of the address's owner.
    address = device.lan.addresses.get(frame.ip)
    is_holder = address is not None and frame.src_mac in address.bindings
    return frame.src_mac if is_station(frame.src_mac) and not is_holder else None, None


def infer_next_hop(relayer: DeviceRecord, packet: ClassifiedFrame) -> int | None:
    """Return the address that the origin of a relayed `packet` must have resolved to the MAC of `relayer`."""
    if packet.is_multicast or packet.dst_mac == relayer.mac:
        return None
    receiver = relayer.lan.devices.get(packet.dst_mac)
    destination = receiver.bindings.get(packet.peer_ip) if receiver else None
    if (destination and destination.is_holder) or _get_subnet(packet.peer_ip) == _get_subnet(packet.ip):
        return packet.peer_ip
    if not receiver:
        return None

    # The receiver is a router. A host uses the router address that is closest to its own.
    def get_rank(binding: ClaimBinding) -> tuple[int, bool, bool]:
        prefix_bits = count_common_prefix_bits(binding.address.ip, packet.ip)
        return prefix_bits, binding.has_role(FrameRole.ROUTER_ADVERTISEMENT), binding.has_role(*SOLICITED_ROLES)

    claims = sample_oldest_and_newest(receiver.claims)
    candidates = [binding for binding in claims if not is_mostly_unsolicited(binding, packet.at.clock)]
    return max(candidates, key=get_rank).address.ip if candidates else None


def find_displaced_router(binding: ClaimBinding, competitor: ClaimBinding | None) -> DeviceRecord | None:
    """Return the router whose routing the claimant took over after its claim. It may have no known address."""
    claim = binding.last_claim
    packet = binding.device.first_routed_packet
    start = binding.held_since.clock
    if not claim or not packet or packet.at.clock < start:
        return None
    if is_station(claim.dst_mac) and packet.dst_mac != claim.dst_mac:
        return None
    if competitor:
        routers = [competitor.device]
    else:
        routers = [router for router in islice(binding.device.lan.routers.values(), SAMPLE_SIZE) if not router.claims]
    for router in routers:
        if router.first_routed_packet and router.first_routed_packet.at.clock < start:
            return router
    return None


def count_common_prefix_bits(first_ip: int, second_ip: int) -> int:
    """Return the common prefix length, up to `MAX_PREFIX_BITS`. IPv6 is mapped to the same range."""
    if not is_ipv6(first_ip):
        return min(32 - (first_ip ^ second_ip).bit_length(), MAX_PREFIX_BITS)
    if is_link_local(first_ip) or is_link_local(second_ip):  # hosts on every subnet use a router's link-local address
        return MAX_PREFIX_BITS
    return MAX_PREFIX_BITS - 1 if _get_subnet(first_ip) == _get_subnet(second_ip) else 0


def _is_ipv6_link_local(ip: int) -> bool:
    return is_ipv6(ip) and is_link_local(ip)


def _get_subnet(ip: int) -> int:
    """Return the IPv4 /24 or IPv6 /64 prefix."""
    return ip >> (64 if is_ipv6(ip) else 8)
