"""Records every ARP and NDP claim of a capture for the report's timelines, in bounded memory."""

import numpy as np

from arpwarden.addresses import GROUP_BIT, is_ipv6
from arpwarden.packets import Column, Packets

MAX_CLAIMS = 400_000  # above this, the log is reduced to half as many
CLAIM = np.dtype([("segment", "i4"), ("prefix", "u8"), ("ip", "u8"), ("mac", "i8"), ("time", "i8")])


class ClaimLog:
    """Detection scores only a sample of the claims, so a true timeline needs its own record of the frames."""

    def __init__(self) -> None:
        self._chunks = [np.empty(0, CLAIM)]
        self._claim_count = 0
        self.is_complete = True

    def add_packets(self, packets: Packets) -> None:
        arp = packets.arp
        claims = np.empty(len(arp.row), CLAIM)
        claims["segment"] = packets.segment[arp.row]
        claims["prefix"] = arp.sender_prefix
        claims["ip"] = arp.sender_ip
        is_unicast = (arp.sender_mac != 0) & (arp.sender_mac & GROUP_BIT == 0)
        claims["mac"] = np.where(is_unicast, arp.sender_mac, packets.src_mac[arp.row])  # as in `Claim.sender`
        claims["time"] = packets.time[arp.row]
        is_probe = (claims["prefix"] == 0) & (claims["ip"] == 0)
        self.add_claims(claims[~is_probe])

    def add_claims(self, claims: Column) -> None:
        """Append rows of dtype `CLAIM`, in frame order."""
        if not len(claims):
            return
        self._chunks.append(claims)
        self._claim_count += len(claims)
        if self._claim_count > MAX_CLAIMS:
            self._chunks = [_select_claims(np.concatenate(self._chunks), MAX_CLAIMS // 2)]
            self._claim_count = MAX_CLAIMS // 2
            self.is_complete = False

    def get_claims(self, segment_index: int, ip: int) -> Column:
        """Return the claims to `ip`, in frame order."""
        if len(self._chunks) > 1:
            self._chunks = [np.concatenate(self._chunks)]
        (claims,) = self._chunks
        prefix, lower_half = divmod(ip, 1 << 64) if is_ipv6(ip) else (0, ip)
        claims = claims[claims["ip"] == lower_half]
        return np.asarray(claims[(claims["segment"] == segment_index) & (claims["prefix"] == prefix)])


def _select_claims(claims: Column, max_count: int) -> Column:
    """Return the `max_count` claims that matter most to a timeline, in their original order.

    A run is a series of claims to one address by one MAC. Claims inside a run are dropped first, since they do not
    change who claimed the address last. Within that rule, addresses with one claimant go before disputed ones, and the
    oldest claims of the busiest addresses go first. So the remaining history of an address has no gap.
    """
    order = np.lexsort((claims["ip"], claims["prefix"], claims["segment"]))  # stable, so frames stay in order
    starts_address = np.zeros(len(order), bool)
    for field in ("segment", "prefix", "ip"):
        starts_address |= _differs_from_previous(claims[field][order])
    starts_run = starts_address | _differs_from_previous(claims["mac"][order])
    is_inside_run = ~starts_run & ~np.append(starts_run[1:], True)

    address_index = np.cumsum(starts_address) - 1
    is_undisputed = (np.bincount(address_index, starts_run) == 1)[address_index]
    address_ends = np.cumsum(np.bincount(address_index))
    newer_claim_count = address_ends[address_index] - 1 - np.arange(len(order))

    ranking = np.lexsort((newer_claim_count, is_undisputed, is_inside_run))
    return claims[np.sort(order[ranking[:max_count]])]


def _differs_from_previous(values: Column) -> Column:
    return np.append(True, values[1:] != values[:-1])
