"""Selects the groups of packets that are large enough to be a scan or a flood. Each group becomes one feature row."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from arpwarden import SECOND, Column
from arpwarden_plugins.extractors.hosts.contacts import HOST_SWEEP_KEY, PORT_SCAN_KEY, ContactLog, get_services
from arpwarden_plugins.extractors.hosts.conversations import ACCEPTED
from arpwarden_plugins.extractors.hosts.hash_groups import find_possibly_frequent, group_hashes
from arpwarden_plugins.extractors.hosts.headers import (
    ARP,
    REPLY_TYPES,
    PacketType,
    get_subnets,
    hash_address,
    hash_columns,
    match_types,
)
from arpwarden_plugins.extractors.hosts.window import Window

MIN_SCAN_PORTS = 12
MIN_SWEEP_TARGETS = 16
MIN_PROBED_TARGETS = 3  # of a sweep whose other targets did not answer ARP; with fewer it is only an ARP `scan`
ARP_MARGIN_US = 10 * SECOND  # around the probes of a sweep, within which ARP requests count as part of it
MIN_FLOOD_PACKETS = 100  # per window
MAX_FLOOD_STATIONS = 256  # Ethernet sources, unless they average `MIN_PACKETS_PER_STATION`
MIN_PACKETS_PER_STATION = 10
MAX_GROUPS_PER_SCOPE = 16  # per window, which bounds the time spent on it
MAX_SAMPLE_SIZE = 256

NON_IP_TYPES = PacketType.NOT_IP, PacketType.ARP_REQUEST, PacketType.ARP_OTHER


class Scope(IntEnum):
    """What the packets of a group have in common, and so which attack they may be."""

    PORT_SCAN = 0  # contacts from one Ethernet source to one target
    HOST_SWEEP = 1  # contacts from one source to one service
    FLOOD = 2  # the unsolicited packets of one protocol to one target in one window


class TrafficGroup(NamedTuple):
    scope: Scope
    key: int
    size: int  # ports, addresses or packets
    sample: Column  # of `HEADER`: the latest contacts, or evenly spaced packets with the first and the last
    first_header: np.void
    unresolved_count: int = 0  # of a sweep: the addresses, included in `size`, that only got an ARP request


def find_scan_groups(log: ContactLog, new_count: int) -> Iterator[TrafficGroup]:
    """Yield the groups that the last `new_count` contacts of `log` have enlarged."""
    services = get_services(log.headers)
    is_arp = services >> 16 == ARP
    is_new_probe = ~is_arp
    is_new_probe[:-new_count] = False
    scan_keys = log.keys[PORT_SCAN_KEY]
    for key in _rank_groups(scan_keys, is_new_probe, MIN_SCAN_PORTS, services):
        contacts = log.headers.compress(scan_keys == key)
        port_count = len(np.unique(get_services(contacts)))
        if port_count >= MIN_SCAN_PORTS:
            yield TrafficGroup(Scope.PORT_SCAN, key, port_count, contacts[-MAX_SAMPLE_SIZE:], contacts[0])
    yield from _find_sweep_groups(log, new_count, is_new_probe, is_arp)


def _find_sweep_groups(log: ContactLog, new_count: int, is_new_probe: Column, is_arp: Column) -> Iterator[TrafficGroup]:
    """On its own subnet, a sweep reaches only live hosts, and shows as unanswered ARP requests for the others."""
    keys = log.keys[HOST_SWEEP_KEY]
    arp_headers = log.headers.compress(is_arp)
    unanswered = arp_headers.compress(arp_headers["reply"] == 0)
    unanswered_sources = _hash_sources(unanswered)
    recent_clock = int(log.headers["clock"][-new_count]) - ARP_MARGIN_US
    requesters, request_counts = np.unique(unanswered_sources[unanswered["clock"] >= recent_clock], return_counts=True)
    requesters = requesters[request_counts >= MIN_SWEEP_TARGETS - MIN_PROBED_TARGETS]
    candidate_keys = _rank_groups(keys, is_new_probe, MIN_SWEEP_TARGETS)
    if len(requesters):
        sources = _hash_sources(log.headers)
        is_active = np.isin(sources, np.intersect1d(requesters, sources[-new_count:])) & ~is_arp
        is_active[: log.count_contacts_before(recent_clock)] = False
        candidate_keys += _rank_groups(keys, is_active, MIN_PROBED_TARGETS)
    for key in dict.fromkeys(candidate_keys):
        contacts = log.headers.compress(keys == key)
        sample = contacts[-MAX_SAMPLE_SIZE:]
        requests = unanswered.compress(unanswered_sources == _hash_sources(contacts[:1]))
        unresolved_count = _count_unresolved(requests, contacts) if len(requests) else 0
        size = len(contacts) + unresolved_count
        if size >= MIN_SWEEP_TARGETS:
            yield TrafficGroup(Scope.HOST_SWEEP, key, size, sample, contacts[0], unresolved_count)


def _hash_sources(headers: Column) -> Column:
    return hash_columns(hash_address(headers, "src"), headers["segment"])


def _count_unresolved(requests: Column, contacts: Column) -> int:
    """Count the ARP `requests` for other addresses in the subnets of `contacts`, at about the same time."""
    first_clock, last_clock = contacts["clock"][[0, -1]]
    is_concurrent = (requests["clock"] >= first_clock - ARP_MARGIN_US) & (
        requests["clock"] <= last_clock + ARP_MARGIN_US
    )
    is_nearby = np.isin(get_subnets(requests, "dst"), get_subnets(contacts, "dst"))
    is_contacted = np.isin(hash_address(requests, "dst"), hash_address(contacts, "dst"))
    return int((is_concurrent & is_nearby & ~is_contacted).sum())


def _rank_groups(keys: Column, is_active: Column, min_size: int, members: Column | None = None) -> list[int]:
    """Return the `keys` of at least `min_size` rows, most active rows first. With `members`, distinct ones count."""
    rows = find_possibly_frequent(keys, min_size)
    is_active = is_active[rows]
    if not is_active.any():
        return []
    keys = keys[rows]
    active_keys, activity = np.unique(keys[is_active], return_counts=True)
    if members is not None:
        keys = keys[group_hashes(hash_columns(keys, members[rows])).first_indices]
    sorted_keys = np.sort(keys)
    is_large = sorted_keys.searchsorted(active_keys, "right") - sorted_keys.searchsorted(active_keys) >= min_size
    order = np.argsort(-activity[is_large], kind="stable")[:MAX_GROUPS_PER_SCOPE]
    return list(active_keys[is_large][order].tolist())


def find_flood_groups(window: Window) -> Iterator[TrafficGroup]:
    columns = window.columns
    if len(columns["type"]) < MIN_FLOOD_PACKETS:
        return
    rows = np.flatnonzero(is_unsolicited(window))
    targets = hash_address({name: columns[name][rows] for name in ("dst_prefix", "dst_ip")}, "dst")
    keys = hash_columns(targets, columns["segment"][rows], columns["protocol"][rows])
    distinct_keys, sizes = np.unique(keys[find_possibly_frequent(keys, MIN_FLOOD_PACKETS)], return_counts=True)
    is_large = sizes >= MIN_FLOOD_PACKETS
    order = np.argsort(-sizes[is_large], kind="stable")[:MAX_GROUPS_PER_SCOPE]
    for key in distinct_keys[is_large][order].tolist():
        group_rows = rows[keys == key]
        if _is_from_many_stations(columns["src_mac"][group_rows]):
            continue
        sample_indices = np.linspace(0, len(group_rows) - 1, min(len(group_rows), MAX_SAMPLE_SIZE)).round().astype(int)
        sample = window.select_headers(group_rows[sample_indices])
        yield TrafficGroup(Scope.FLOOD, key, len(group_rows), sample, sample[0])


def _is_from_many_stations(src_macs: Column) -> bool:
    """A few packets from each of very many MACs are a large network that starts up, or else a `mac_flood`."""
    station_count = np.count_nonzero(np.diff(np.sort(src_macs))) + 1
    return bool(station_count > max(MAX_FLOOD_STATIONS, len(src_macs) / MIN_PACKETS_PER_STATION))


def is_unsolicited(window: Window) -> Column:
    """Return whether each packet is IP, and neither part of an established TCP connection nor a solicited reply."""
    columns = window.columns
    types = columns["type"]
    is_established = (types == PacketType.TCP_ACK.value) & (columns["reply"] & ACCEPTED != 0)
    is_udp_reply = (types == PacketType.UDP.value) & (columns["src_port"] < columns["dst_port"])
    is_solicited = (columns["reply"] != 0) & (match_types(types, REPLY_TYPES) | is_udp_reply)
    return ~(match_types(types, NON_IP_TYPES) | is_established | is_solicited)
