"""The endpoints of expired flows, formatted for an incident or a feature table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from socket import AF_INET6, inet_ntoa, inet_ntop
from typing import NamedTuple

import numpy as np

from arpwarden import SECOND, Column, Moment, Observation, Segment, as_ipv6, mac_text, whole_ip
from arpwarden_plugins.extractors.flows.flow_record import get_packet_counts

PROTOCOL_NAMES = {1: "ICMP", 2: "IGMP", 6: "TCP", 17: "UDP", 58: "ICMPv6"}
IDENTITY_TYPES = {
    "Flow ID": str,
    "Source IP": str,
    "Destination IP": str,
    "Source Port": int,
    "Destination Port": int,
    "Timestamp": str,
    "Source MAC": str,
    "Destination MAC": str,
}

_format_mac_cached = lru_cache(4096)(mac_text)


class Endpoints(NamedTuple):
    """One endpoint of each flow."""

    ip: Column  # upper and lower 64 bits
    port: Column


@dataclass(slots=True)
class ExpiredFlows:
    flows: Column
    clock: Column  # when each flow expired
    segments: Sequence[Segment]

    def build_observation(self, row: int) -> Observation:
        flows = self.flows[[row]]
        flow = flows[0]
        clock = int(self.clock[row])
        hosts = [whole_ip(*endpoint.ip[0].tolist()) for endpoint in _get_endpoints(flows)]
        return Observation(
            Moment(int(flow["last_frame"]), int(flow["start_time"] + clock - flow["first_clock"]), clock),
            self.segments[flow["key"]["segment"]],
            tuple(map(as_ipv6, hosts) if flow["key"]["is_ipv6"] else hosts),
            _format_reason(flows),
        )

    def build_identities(self) -> dict[str, Column]:
        keys = self.flows["key"]
        source, destination = _get_endpoints(self.flows)
        source_ips = _format_ips(source, keys["is_ipv6"])
        destination_ips = _format_ips(destination, keys["is_ipv6"])
        numbers = (column.tolist() for column in (source.port, destination.port, keys["protocol"]))
        flow_ids = list(map("{}-{}-{}-{}-{}".format, source_ips, destination_ips, *numbers))
        start_times = self.flows["start_time"].astype("M8[us]")
        return {
            "Flow ID": np.array(flow_ids, object),
            "Source IP": np.array(source_ips, object),
            "Destination IP": np.array(destination_ips, object),
            "Source Port": source.port,
            "Destination Port": destination.port,
            "Timestamp": np.datetime_as_string(start_times, timezone="UTC").astype(object),
            "Source MAC": _format_macs(self.flows["macs"][:, 0]),
            "Destination MAC": _format_macs(self.flows["macs"][:, 1]),
        }


def _format_reason(flows: Column) -> str:
    """Describe the single flow in `flows`."""
    flow = flows[0]
    key = flow["key"]
    source, destination = (_format_endpoint(endpoint, flows["key"]) for endpoint in _get_endpoints(flows))
    protocol = PROTOCOL_NAMES.get(int(key["protocol"]), f"IP protocol {key['protocol']}")
    payload_bytes = flow["forward"]["sizes"]["total"] + flow["backward"]["sizes"]["total"]
    packet_count = get_packet_counts(flows)[0]
    if packet_count == 1:
        volume = f"one packet with {payload_bytes:,} bytes of payload (frame {flow['first_frame']})"
    else:
        volume = (
            f"{packet_count:,} packets with {payload_bytes:,} bytes of payload"
            f" in {flow['gaps']['total'] / SECOND:.3f} s (frames {flow['first_frame']} to {flow['last_frame']})"
        )
    return f"The {protocol} flow from {source} to {destination} had {volume}."


def _format_endpoint(endpoint: Endpoints, keys: Column) -> str:
    (ip,) = _format_ips(endpoint, keys["is_ipv6"])
    return f"{ip} port {endpoint.port[0]}" if keys["port"].any() else ip


def _get_endpoints(flows: Column) -> list[Endpoints]:
    """Return the initiators and the responders."""
    keys = flows["key"]
    rows = np.arange(len(flows))
    initiator = flows["initiator"]
    return [Endpoints(keys["ip"][rows, side], keys["port"][rows, side]) for side in (initiator, 1 - initiator)]


def _format_ips(endpoints: Endpoints, is_ipv6: Column) -> list[str]:
    """Format addresses with the `socket` functions, which are faster than `ip_text`."""
    packed_ips = endpoints.ip.astype(">i8").view("V16").ravel().tolist()
    return [
        inet_ntop(AF_INET6, packed) if is_ipv6_address else inet_ntoa(packed[-4:])
        for packed, is_ipv6_address in zip(packed_ips, is_ipv6.tolist(), strict=True)
    ]


def _format_macs(macs: Column) -> Column:
    distinct_macs, inverse = np.unique(macs, return_inverse=True)
    texts = np.array(list(map(_format_mac_cached, distinct_macs.tolist())), object)
    return np.asarray(texts[inverse])
