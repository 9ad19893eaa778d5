"""Identifies the sender of a scan or a flood. A router that forwards it, a reflector and a forged address are not."""

from typing import NamedTuple

import numpy as np

from arpwarden import Column, is_station
from arpwarden_plugins.extractors.hosts.headers import (
    ARP,
    REPLY_TYPES,
    PacketType,
    find_mode,
    get_address,
    get_subnets,
    hash_address,
    is_multicast,
    match_types,
)
from arpwarden_plugins.extractors.hosts.window import Window

INITIAL_TTLS = 64, 128, 255
LINK_LOCAL_PREFIX = (0xFE80 << 48) - (1 << 64)  # as a signed integer
MIN_SENDER_SHARE = 0.1  # of the packets; below it, the Ethernet sources are random or too many to name one
MIN_SINGLE_SOURCE_SHARE = 0.9
MIN_ON_LINK_SHARE = 0.05  # up to 20 decoys


class Suspect(NamedTuple):
    mac: int | None = None
    ip: int | None = None
    is_corroborated: bool = False  # ARP or the victim's replies tie `ip` to `mac`
    is_forwarded: bool = False  # the packets came through a router

    def get_certainty(self) -> tuple[bool, ...]:
        """Return a sort key that is higher for a more specific identification."""
        return self.is_corroborated, self.mac is not None, self.ip is not None, self.is_forwarded


def identify_suspect(sample: Column, window: Window, contacts: Column) -> Suspect:
    """`sample` has packets of the attack. `window` and the logged `contacts` provide evidence about its sender."""
    index, mac_share = find_mode(sample["src_mac"])
    mac = int(sample["src_mac"][index])
    if mac_share < MIN_SENDER_SHARE:
        return Suspect()
    is_reflected = is_reflection(sample)
    sample = sample.compress(sample["src_mac"] == mac)
    sources = hash_address(sample, "src")
    evidence = _collect_evidence(mac, sample, window, contacts)
    index, source_share = find_mode(sources)
    is_single_source = source_share >= MIN_SINGLE_SOURCE_SHARE

    is_claimed = np.isin(sources, evidence.claimed_addresses)
    is_delivered = np.isin(sources, evidence.delivered_addresses)
    is_local = get_subnets(sample, "src") == get_subnets(sample, "dst")
    is_on_link = is_claimed | is_local | is_multicast(sample) | np.isin(sources, evidence.unrouted_addresses)

    if evidence.is_router:
        is_forwarded = not (is_single_source and is_claimed[index])
    else:
        is_forwarded = bool(is_on_link.mean() < MIN_ON_LINK_SHARE)
    if is_forwarded or not is_station(mac):
        ip = get_address(sample[index], "src") if is_single_source and not is_reflected else None
        return Suspect(ip=ip, is_forwarded=is_forwarded)

    if is_reflected and is_single_source:
        return Suspect()
    is_confirmed = is_claimed if is_claimed.any() else is_delivered
    if len(np.unique(sources[is_confirmed])) == 1:
        return Suspect(mac, get_address(sample[is_confirmed.argmax()], "src"), is_corroborated=True)
    is_forged = sources[index] in evidence.foreign_addresses or is_smurf(sample)
    return Suspect(mac, get_address(sample[index], "src") if is_single_source and not is_forged else None)


def is_reflection(sample: Column) -> bool:
    """Return whether the packets are replies, which their senders may have sent to a forged request."""
    if np.mean(match_types(sample["type"], REPLY_TYPES)) > 0.5:
        return True
    is_udp = np.mean(sample["type"] == PacketType.UDP) > 0.5
    ports = sample["src_port"][sample["src_port"] != 0]  # later fragments have no port
    if not is_udp or not len(ports):
        return False
    index, port_share = find_mode(ports)
    has_many_sources = len(np.unique(hash_address(sample, "src"))) > 1
    is_service_port = (
        ports[index] < 1024 and np.median(sample["dst_port"]) >= 1024 and sample["payload_bytes"].mean() > 64
    )
    return bool(port_share > 0.5 and (has_many_sources or is_service_port) and sample["payload_bytes"].any())


def is_smurf(sample: Column) -> bool:
    """Return whether the packets are echo requests to a group address, whose source is then the victim."""
    return bool(np.mean(is_multicast(sample) & (sample["type"] == PacketType.ICMP_REQUEST)) > 0.5)


class SenderEvidence(NamedTuple):
    claimed_addresses: Column  # that the MAC uses in ARP or NDP
    delivered_addresses: Column  # that other hosts send to the MAC
    foreign_addresses: Column  # that other MACs use in ARP or NDP, or receive
    unrouted_addresses: Column  # from which the MAC sends packets with an initial TTL
    is_router: bool  # it receives packets for several subnets


def _collect_evidence(mac: int, sample: Column, window: Window, contacts: Column) -> SenderEvidence:
    names = "segment", "protocol", "ttl", "src_mac", "dst_mac", "src_prefix", "src_ip", "dst_prefix", "dst_ip"
    columns = {name: np.concatenate([contacts[name], window.columns[name]]) for name in names}
    # Hosts have several IPv6 prefixes, so each IP version is examined separately.
    is_same_version = (columns["dst_prefix"] != 0) == (sample["dst_prefix"][0] != 0)
    is_relevant = (columns["segment"] == sample["segment"][0]) & (columns["dst_ip"] != 0) & is_same_version
    is_arp = is_relevant & (columns["protocol"] == ARP)
    is_unicast_ip = is_relevant & ~is_arp & (columns["dst_mac"] >> 40 & 1 == 0) & (columns["dst_mac"] != 0)
    is_sent = is_relevant & (columns["src_mac"] == mac)
    is_claim = is_arp & is_sent
    is_delivery = is_unicast_ip & (columns["dst_mac"] == mac)
    sources = hash_address(columns, "src")
    targets = hash_address(columns, "dst")
    claimed_addresses = np.unique(sources[is_claim])
    is_transit = is_delivery & ~np.isin(targets, claimed_addresses) & (columns["dst_prefix"] != LINK_LOCAL_PREFIX)
    transit_subnet_count = len(np.unique(get_subnets(columns, "dst")[is_transit]))
    return SenderEvidence(
        claimed_addresses=claimed_addresses,
        delivered_addresses=targets[is_delivery],
        foreign_addresses=np.concatenate(
            [sources[is_arp & ~is_claim], targets[is_unicast_ip & ~is_delivery & ~is_sent]]
        ),
        unrouted_addresses=sources[is_sent & np.isin(columns["ttl"], INITIAL_TTLS)],
        is_router=transit_subnet_count > 1,
    )
