"""Scalar reference implementation of the `flows` extractor. It shares no code with the product."""

from itertools import pairwise
from statistics import fmean, stdev
from typing import NamedTuple

SECOND = 1_000_000
FIN, SYN, RST, PSH, ACK, URG = (1 << bit for bit in range(6))


class ReferencePacket(NamedTuple):
    frame: int
    clock: int
    segment: object
    protocol: int
    source: tuple  # address and port
    destination: tuple
    flags: int
    header_bytes: int
    payload_bytes: int


class ReferenceFlow(list):
    close_clock = None

    def add(self, packet):
        self.append(packet)
        fin_senders = {earlier.source for earlier in self if earlier.flags & FIN}
        if self.close_clock is None and (packet.flags & RST or len(fin_senders) == 2):
            self.close_clock = packet.clock

    @property
    def deadline(self):
        deadlines = [self[0].clock + 120 * SECOND]
        if self[0].protocol != 6:
            deadlines.append(self[-1].clock + 30 * SECOND)
        if self.close_clock is not None:
            deadlines.append(self.close_clock + SECOND)
        return min(deadlines)


def build_flows(packets, end_clock, max_flows=50_000, eviction_interval=32_768):
    """Return (expiry clock, flow) pairs in order. `end_clock` is the clock at the last frame, IP or not."""
    table = {}
    expired = []

    def expire_flows(keys, now):
        flows = sorted(map(table.pop, list(keys)), key=lambda flow: (flow.deadline, flow[0].frame))
        expired.extend((min(flow.deadline, now), flow) for flow in flows)

    for count, packet in enumerate(packets, 1):
        expire_flows((key for key in table if table[key].deadline <= packet.clock), packet.clock)
        key = packet.segment, packet.protocol, frozenset([packet.source, packet.destination])
        table.setdefault(key, ReferenceFlow()).add(packet)
        if count % eviction_interval == 0:
            eviction_order = sorted(table, key=lambda key: (len(table[key]), table[key][0].frame))
            expire_flows(eviction_order[:-max_flows], packet.clock)
    expire_flows(table, end_clock)
    return expired


def compute_statistics(prefix, values, *names):
    available = {
        "Total": sum(values),
        "Max": max(values, default=0),
        "Min": min(values, default=0),
        "Mean": fmean(values) if values else 0,
        "Std": stdev(values) if len(values) > 1 else 0,
    }
    return {f"{prefix} {name}": available[name] for name in names}


def compute_gaps(packets):
    return [later.clock - earlier.clock for earlier, later in pairwise(packets)]


def compute_active_and_idle_periods(flow):
    active = []
    idle = []
    active_since = flow[0].clock
    for earlier, later in pairwise(flow):
        if later.clock - earlier.clock > 5 * SECOND:
            idle.append(later.clock - earlier.clock)
            if earlier.clock > active_since:
                active.append(earlier.clock - active_since)
            active_since = later.clock
    return active, idle


def compute_features(flow):
    forward = [packet for packet in flow if packet.source == flow[0].source]
    backward = [packet for packet in flow if packet.source != flow[0].source]
    sizes = [packet.payload_bytes for packet in flow]
    duration = flow[-1].clock - flow[0].clock
    active, idle = compute_active_and_idle_periods(flow)
    row = {
        "Protocol": flow[0].protocol,
        "Flow Duration": duration,
        "Total Fwd Packets": len(forward),
        "Total Backward Packets": len(backward),
        "Max Packet Length": max(sizes),
        "Min Packet Length": min(sizes),
        "Average Packet Size": fmean(sizes),
        "Flow Bytes/s": sum(sizes) * SECOND / duration if duration else 0,
        "Flow Packets/s": len(flow) * SECOND / duration if duration else 0,
        "Down/Up Ratio": len(backward) // len(forward),
        **compute_statistics("Flow IAT", compute_gaps(flow), "Mean", "Std", "Max", "Min"),
        **compute_statistics("Packet Length", sizes, "Mean", "Std"),
        **compute_statistics("Active", active, "Mean", "Std"),
        **compute_statistics("Idle", idle, "Mean", "Std"),
    }
    for direction, packets in ("Fwd", forward), ("Bwd", backward):
        direction_sizes = [packet.payload_bytes for packet in packets]
        row[f"Total Length of {direction} Packets"] = sum(direction_sizes)
        row[f"{direction} Header Length"] = sum(packet.header_bytes for packet in packets)
        row |= compute_statistics(f"{direction} Packet Length", direction_sizes, "Max", "Min", "Mean", "Std")
        row |= compute_statistics(f"{direction} IAT", compute_gaps(packets), "Total", "Mean", "Std")
    for name, bit in {"FIN": FIN, "SYN": SYN, "RST": RST, "PSH": PSH, "ACK": ACK, "URG": URG}.items():
        row[f"{name} Flag Count"] = sum(1 for packet in flow if packet.flags & bit)
    return row
