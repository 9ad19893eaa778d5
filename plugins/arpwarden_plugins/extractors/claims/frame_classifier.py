"""Assigns a role and a key to each frame of a batch, vectorised."""

from ipaddress import IPv4Network
from random import SystemRandom

import numpy as np

from arpwarden import ROUTER_ADVERT, SECOND, Column, Packets
from arpwarden_plugins.extractors.claims.frame_roles import ClassifiedBatch, FrameRole
from arpwarden_plugins.extractors.claims.last_seen_cache import NEVER, LastSeenCache, hash_pairs

REPLY_WINDOW_US = 3 * SECOND  # a Wi-Fi client in power-save mode can take seconds
RACE_WINDOW_US = SECOND
REPEAT_WINDOW_US = 120 * SECOND  # the same request within this time is not a `NEW_REQUEST`
PRECURSOR_WINDOW_US = 120 * SECOND

PRIVATE_NETWORKS = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "100.64.0.0/10")
LINK_LOCAL_PREFIX = -0x0180 << 48  # fe80::/64, as a signed integer
INITIAL_TTLS = np.array([30, 32, 60, 64, 128, 255])
DISCOVERY_TTLS = np.array([1, 2, 4])  # initial TTLs of multicast discovery protocols
VRRP_PROTOCOL = 112
HSRP_PORT = 1985
GLBP_PORT = 3222
BLOCK_COUNT = 1 << 16  # per IP version; see `_get_block_index`

# The scope of a source address. Scope plus TTL is the index into `ROLE_BY_SCOPE_AND_TTL`.
REMOTE = 0
LOCAL = 256
UNSPECIFIED = 512


def _build_role_table() -> Column:
    roles = np.full(UNSPECIFIED + 256, FrameRole.IGNORED, np.uint8)
    roles[REMOTE:UNSPECIFIED] = FrameRole.ROUTED
    for ttls in INITIAL_TTLS, DISCOVERY_TTLS:
        roles[REMOTE + ttls] = FrameRole.IGNORED
        roles[LOCAL + ttls] = FrameRole.IP_PACKET
    roles[LOCAL + INITIAL_TTLS - 1] = FrameRole.RELAYED
    return roles


ROLE_BY_SCOPE_AND_TTL = _build_role_table()


class FrameClassifier:
    def __init__(self) -> None:
        self._broadcast_requests = LastSeenCache()
        self._unicast_requests = LastSeenCache()
        self._replies = LastSeenCache()
        self._replies_by_mac = LastSeenCache()
        self._resolutions = LastSeenCache()
        self._probes = LastSeenCache()
        self._probes_by_mac = LastSeenCache()
        self._dhcp_requests = LastSeenCache()
        self._dhcp_acks = LastSeenCache()
        # An attacker who could compute keys could hide an attack behind benign frames with the same key.
        self._secret = SystemRandom().getrandbits(64) | 1
        # The netmask is unknown, so a block is local if it is private or contains a claimed address.
        self._block_scopes = np.full(2 * BLOCK_COUNT, REMOTE, np.uint16)
        for network in map(IPv4Network, PRIVATE_NETWORKS):
            self._block_scopes[int(network[0]) >> 16 : (int(network[-1]) >> 16) + 1] = LOCAL
        self._block_scopes[_get_block_index(np.array([LINK_LOCAL_PREFIX]), np.array([0]))] = LOCAL
        self._block_scopes[0] = UNSPECIFIED

    def classify(self, packets: Packets) -> ClassifiedBatch:
        ips, blocks, is_ipv6 = self._get_ip_sources(packets)
        roles = ROLE_BY_SCOPE_AND_TTL.take(self._get_scopes(packets, blocks) + packets.ttl)
        is_hello = (
            (packets.protocol == VRRP_PROTOCOL) | (packets.dst_port == HSRP_PORT) | (packets.dst_port == GLBP_PORT)
        )
        roles[is_hello] = FrameRole.FHRP_HELLO
        macs = np.where(roles != FrameRole.IGNORED.value, packets.src_mac, 0)
        ips = np.where(roles >= FrameRole.IP_PACKET.value, ips, 0)

        arp = packets.arp
        senders = fold_ips(arp.sender_prefix, arp.sender_ip)
        targets = fold_ips(arp.target_prefix, arp.target_ip)
        roles[arp.row] = self._classify_arp(packets, senders, targets)
        macs[arp.row] = arp.sender_mac
        ips[arp.row] = self._fold_key_ips(arp.sender_prefix, arp.sender_ip)
        is_ipv6[arp.row] = arp.icmp_type != 0

        groups = _build_groups(packets, roles, is_ipv6, ips)
        return ClassifiedBatch(
            packets,
            keys=hash_pairs(macs, groups, self._secret),
            groups=groups,
            roles=roles,
            is_ipv6=is_ipv6,
            macs=macs,
            arp_targets=targets,
            precursor_flags=self._find_precursors(packets, senders, targets),
        )

    def _get_ip_sources(self, packets: Packets) -> tuple[Column, Column, Column]:
        """Return each packet's source IP in 32 bits, its block index, and whether it is IPv6."""
        ips = packets.src_ip
        blocks = packets.src_ip >> 16
        is_ipv6 = np.zeros(len(packets), bool)
        if packets.ipv6 is not None:
            rows = np.flatnonzero(packets.ipv6[:, 0] | packets.ipv6[:, 2])
            upper = packets.ipv6[rows, 0]
            lower = packets.ipv6[rows, 1]
            lower[upper == 0] = 0
            ips = ips.copy()
            ips[rows] = self._fold_key_ips(upper, lower)
            blocks[rows] = _get_block_index(upper, lower)
            is_ipv6[rows] = True
        return ips, blocks, is_ipv6

    def _fold_key_ips(self, upper: Column, lower: Column) -> Column:
        """Like `fold_ips`, but an attacker cannot compute a decoy address with the same result."""
        if not upper.any():
            return lower
        # `hash_pairs` is linear in its second argument, so each half is the first argument once.
        hashes = hash_pairs(upper, hash_pairs(lower, upper, self._secret), self._secret)
        return np.where(upper, (hashes >> 32 | 1).view(np.int64), lower)

    def _get_scopes(self, packets: Packets, blocks: Column) -> Column:
        """Return each packet's scope. A claim makes its block local from the next row on."""
        arp = packets.arp
        scopes = self._block_scopes.take(blocks)
        claimed_blocks = _get_block_index(arp.sender_prefix, arp.sender_ip)
        is_new = self._block_scopes[claimed_blocks] == REMOTE
        if is_new.any():
            first_claim_rows = np.full(len(self._block_scopes), len(packets))
            np.minimum.at(first_claim_rows, claimed_blocks[is_new], arp.row[is_new])
            scopes[first_claim_rows[blocks] < np.arange(len(packets))] = LOCAL
            self._block_scopes[first_claim_rows < len(packets)] = LOCAL
        return scopes

    def _classify_arp(self, packets: Packets, senders: Column, targets: Column) -> Column:
        """Requests and replies are matched across segments, because some mirror ports tag only one direction."""
        arp = packets.arp
        if not len(arp):  # as in most live batches of a quiet network
            return np.zeros(0, np.uint8)
        clock = packets.clock
        is_reply = arp.is_reply
        dst_macs = packets.dst_mac[arp.row]
        # A request and its reply have the same exchange key: (requester, requested address).
        exchanges = hash_pairs(np.where(is_reply, targets, senders), np.where(is_reply, senders, targets))
        # Only its destination can answer a unicast request; otherwise polling would make spoofed replies solicited.
        mac_exchanges = hash_pairs(exchanges, np.where(is_reply, arp.sender_mac, dst_macs))
        is_unicast = (dst_macs != 0) & (dst_macs >> 40 & 1 == 0)
        broadcasts = np.flatnonzero(~is_reply & ~is_unicast)
        unicasts = np.flatnonzero(~is_reply & is_unicast)
        broadcast_ages = self._broadcast_requests.compute_ages(
            clock, exchanges, arp.row, exchanges[broadcasts], arp.row[broadcasts]
        )
        unicast_ages = self._unicast_requests.compute_ages(
            clock, mac_exchanges, arp.row, mac_exchanges[unicasts], arp.row[unicasts]
        )
        solicited = np.flatnonzero(is_reply & (broadcast_ages <= REPLY_WINDOW_US))
        duplicates = self._find_duplicate_replies(
            clock, arp.row[solicited], exchanges[solicited], mac_exchanges[solicited], broadcast_ages[solicited]
        )

        roles = np.where(is_reply, FrameRole.UNSOLICITED_REPLY.value, FrameRole.REQUEST.value)
        roles[~is_reply & (np.minimum(broadcast_ages, unicast_ages) > REPEAT_WINDOW_US)] = FrameRole.NEW_REQUEST
        roles[is_reply & (unicast_ages <= REPLY_WINDOW_US)] = FrameRole.UNICAST_POLL_REPLY
        roles[solicited] = FrameRole.FIRST_REPLY
        roles[solicited[duplicates]] = FrameRole.DUPLICATE_REPLY
        roles[senders == targets] = FrameRole.GRATUITOUS
        roles[arp.icmp_type == ROUTER_ADVERT] = FrameRole.ROUTER_ADVERTISEMENT
        return roles

    def _find_duplicate_replies(
        self, clock: Column, rows: Column, exchanges: Column, mac_exchanges: Column, request_ages: Column
    ) -> Column:
        """Return the indices of the replies whose request another MAC has answered, and their own MAC has not."""
        reply_ages = self._replies.compute_ages(clock, exchanges, rows, exchanges, rows)
        later = np.flatnonzero(reply_ages <= np.minimum(request_ages, RACE_WINDOW_US))
        own_reply_ages = self._replies_by_mac.compute_ages(
            clock, mac_exchanges[later], rows[later], mac_exchanges, rows
        )
        return np.asarray(later[own_reply_ages > request_ages[later]])

    def _find_precursors(self, packets: Packets, senders: Column, targets: Column) -> list[Column]:
        """Return the precursor flags of each claim, in the field order of `ClassifiedFrame`."""
        arp = packets.arp
        leases = packets.leases
        if not len(arp) and not len(leases):
            return []
        claim_keys = hash_pairs(arp.sender_mac, senders)
        request_keys = hash_pairs(arp.sender_mac, targets)
        lease_keys = hash_pairs(leases.mac, leases.ip)
        is_request = ~arp.is_reply & (senders != targets)
        resolutions = np.flatnonzero(is_request & (senders != 0))
        probes = np.flatnonzero(is_request & (senders == 0))

        def compute_claim_ages(cache: LastSeenCache, keys: Column, rows: Column, selection: Column) -> Column:
            return cache.compute_ages(packets.clock, claim_keys, arp.row, keys[selection], rows[selection])

        resolution_ages = compute_claim_ages(self._resolutions, request_keys, arp.row, resolutions)
        own_probe_ages = compute_claim_ages(self._probes_by_mac, request_keys, arp.row, probes)
        dhcp_request_ages = compute_claim_ages(self._dhcp_requests, lease_keys, leases.row, ~leases.granted)
        dhcp_ack_ages = compute_claim_ages(self._dhcp_acks, lease_keys, leases.row, leases.granted)
        probed_ips = targets[probes]
        probe_ages = self._probes.compute_ages(
            packets.clock, hash_pairs(senders, senders), arp.row, hash_pairs(probed_ips, probed_ips), arp.row[probes]
        )
        return [
            resolution_ages <= PRECURSOR_WINDOW_US,
            own_probe_ages <= PRECURSOR_WINDOW_US,
            dhcp_request_ages <= PRECURSOR_WINDOW_US,
            dhcp_ack_ages <= PRECURSOR_WINDOW_US,
            (probe_ages <= RACE_WINDOW_US) & (own_probe_ages == NEVER),
        ]


def _build_groups(packets: Packets, roles: Column, is_ipv6: Column, ips: Column) -> Column:
    """Pack the segment, three flags, the role and the 32-bit IP of each frame into one integer."""
    arp = packets.arp
    # For IP, this flag marks a multicast destination; for ARP, a sender that differs from the Ethernet source.
    variant = (packets.dst_mac >> 40).astype(np.uint8) & 1
    variant[arp.row] = arp.sender_mac != packets.src_mac[arp.row]
    groups: Column = packets.segment << 8
    groups |= roles | variant << 7 | packets.outgoing.view(np.uint8) << 6 | is_ipv6.view(np.uint8) << 5
    groups <<= 32
    groups |= ips
    return groups


def fold_ips(upper: Column, lower: Column) -> Column:
    """Return IPv4 addresses unchanged, and a non-zero 32-bit hash of each IPv6 address."""
    if not upper.any():
        return lower
    return np.where(upper, (hash_pairs(upper, lower) >> 32 | 1).view(np.int64), lower)


def _get_block_index(upper: Column, lower: Column) -> Column:
    """Return the index of each address's IPv4 /16 or hashed IPv6 /64."""
    return np.where(upper, BLOCK_COUNT + (hash_pairs(upper, upper) >> 48).view(np.int64), lower >> 16)
