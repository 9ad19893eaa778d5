"""The stored state of a flow. All fields are integers, so no rounding depends on batch boundaries."""

import numpy as np

from arpwarden import SECOND, Column
from arpwarden_plugins.extractors.flows.packet_groups import KEY_DTYPE, PacketGroups
from arpwarden_plugins.extractors.flows.running_stats import STATS_DTYPE, RecordRuns

TCP_FLAGS = {"FIN": 0x01, "SYN": 0x02, "RST": 0x04, "PSH": 0x08, "ACK": 0x10, "URG": 0x20}
IDLE_THRESHOLD_US = 5 * SECOND  # a longer gap is an idle period
NEVER = 1 << 62  # as `last_clock`, it makes the gap of a first packet negative, which the statistics ignore

DIRECTION_DTYPE = np.dtype(
    [("sizes", STATS_DTYPE), ("gaps", STATS_DTYPE), ("header_bytes", "i8"), ("last_clock", "i8")]
)
FLOW_DTYPE = np.dtype(
    [
        ("key", KEY_DTYPE),
        ("initiator", "i8"),  # index of the key's endpoint that sent the first packet
        ("macs", "i8", 2),  # source and destination of the first frame
        ("start_time", "i8"),  # since the Unix epoch; all other times are clock values
        ("first_frame", "i8"),
        ("last_frame", "i8"),
        ("first_clock", "i8"),
        ("last_clock", "i8"),
        ("active_since", "i8"),  # end of the last idle period
        ("limit", "i8"),  # expiry if packets keep arriving
        ("deadline", "i8"),  # expiry if no further packet arrives
        ("fin_sent", "i8", 2),  # by each endpoint of the key
        ("forward", DIRECTION_DTYPE),
        ("backward", DIRECTION_DTYPE),
        ("gaps", STATS_DTYPE),
        ("active", STATS_DTYPE),
        ("idle", STATS_DTYPE),
        ("flag_counts", "i8", len(TCP_FLAGS)),
    ]
)


def initialise_flows(flows: Column, groups: PacketGroups, starts: Column) -> None:
    """Initialise the zeroed records `flows`, whose first packets in `groups` are `starts`."""
    packets = groups.packets
    rows = groups.rows[starts]
    flows["key"] = groups.keys.take(groups.group[starts])
    flows["initiator"] = groups.sender[starts]
    flows["macs"] = np.column_stack([packets.src_mac[rows], packets.dst_mac[rows]])
    flows["start_time"] = packets.time[rows]
    flows["first_frame"] = packets.number[rows]
    flows["first_clock"] = flows["active_since"] = groups.clock[starts]
    flows["last_clock"] = flows["forward"]["last_clock"] = flows["backward"]["last_clock"] = NEVER


def update_flows(flows: Column, groups: PacketGroups, flow_index: Column) -> None:
    """Add each packet of `groups` to the record `flows[flow_index[packet]]`."""
    runs = RecordRuns(flow_index)
    flows["last_frame"][runs.records] = groups.packets.number[groups.rows[runs.lasts]]
    is_forward = groups.sender == flows["initiator"][runs.records].repeat(runs.lengths)
    _update_direction(flows["forward"], groups, flow_index, np.flatnonzero(is_forward))
    _update_direction(flows["backward"], groups, flow_index, np.flatnonzero(~is_forward))
    gaps = _update_gaps(flows, runs, groups.clock)
    _update_idle_periods(flows, groups, flow_index, gaps)
    _update_flags(flows, groups, flow_index)


def get_packet_counts(flows: Column) -> Column:
    return np.asarray(flows["gaps"]["count"] + 1)


def _update_direction(directions: Column, groups: PacketGroups, flow_index: Column, selected: Column) -> None:
    runs = RecordRuns(flow_index.take(selected))
    directions["header_bytes"][runs.records] += np.add.reduceat(groups.header_bytes.take(selected), runs.firsts)
    runs.update_stats(directions["sizes"], groups.payload_bytes.take(selected))
    _update_gaps(directions, runs, groups.clock.take(selected))


def _update_gaps(records: Column, runs: RecordRuns, clock: Column) -> Column:
    gaps = runs.compute_gaps(records["last_clock"], clock)
    runs.update_stats(records["gaps"], gaps)
    return gaps


def _update_idle_periods(flows: Column, groups: PacketGroups, flow_index: Column, gaps: Column) -> None:
    after_idle = np.flatnonzero(gaps > IDLE_THRESHOLD_US)
    if not len(after_idle):
        return
    runs = RecordRuns(flow_index[after_idle])
    idle = gaps[after_idle]
    active = runs.compute_gaps(flows["active_since"], groups.clock[after_idle]) - idle
    runs.update_stats(flows["idle"], idle)
    runs.update_stats(flows["active"], np.where(active, active, -1))  # a single packet is not an active period


def _update_flags(flows: Column, groups: PacketGroups, flow_index: Column) -> None:
    present_flags = np.bitwise_or.reduce(groups.flags)
    for counts, bit in zip(flows["flag_counts"].T, TCP_FLAGS.values(), strict=True):
        if present_flags & bit:
            counts += np.bincount(flow_index.compress(groups.flags & bit != 0), minlength=len(flows))
    fin_packets = np.flatnonzero(groups.flags & TCP_FLAGS["FIN"] != 0)
    flows["fin_sent"][flow_index[fin_packets], groups.sender[fin_packets]] = True
