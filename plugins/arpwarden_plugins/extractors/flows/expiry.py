"""Splits the packets of each key into flows, by timeouts and TCP termination."""

from bisect import bisect_left

import numpy as np

from arpwarden import SECOND, Column
from arpwarden_plugins.extractors.flows.flow_record import NEVER, TCP_FLAGS
from arpwarden_plugins.extractors.flows.packet_groups import PacketGroups

ACTIVE_TIMEOUT_US = 120 * SECOND
IDLE_TIMEOUT_US = 30 * SECOND  # not for TCP, which signals its end and whose idle periods reveal slow attacks
TCP_LINGER_US = SECOND  # after a close, for the final ACK and retransmissions
TCP = 6


def split_flows(
    groups: PacketGroups, resumed: Column, resumed_limits: Column, resumed_fin_sent: Column
) -> tuple[Column, Column, Column]:
    """Return the first packet, the `limit` and the `deadline` of each flow in `groups`.

    The packets `resumed` continue stored flows, whose fields `limit` and `fin_sent` are given.
    """
    limits = _compute_limits(groups, resumed, resumed_limits, resumed_fin_sent)
    idle_timeouts = np.where(groups.keys["protocol"] == TCP, ACTIVE_TIMEOUT_US, IDLE_TIMEOUT_US).take(groups.group)
    idle_deadlines = groups.clock + idle_timeouts
    is_last = np.append(groups.clock[1:] >= idle_deadlines[:-1], True)
    is_last[groups.starts - 1] = True
    starts = _find_flow_starts(groups.clock, limits, np.flatnonzero(is_last) + 1)
    last_packets = np.append(starts[1:], len(groups)) - 1
    return starts, limits[starts], np.minimum(limits[starts], idle_deadlines[last_packets])


def _compute_limits(groups: PacketGroups, resumed: Column, resumed_limits: Column, resumed_fin_sent: Column) -> Column:
    """Return, for each packet, the clock at which a flow that starts with it ends even if it is never idle."""
    limits = groups.clock + ACTIVE_TIMEOUT_US
    limits[resumed] = resumed_limits
    if not (groups.flags & (TCP_FLAGS["FIN"] | TCP_FLAGS["RST"])).any():
        return np.asarray(limits)
    is_fin = groups.flags & TCP_FLAGS["FIN"] != 0
    fin_clocks = [_find_next_clock(groups, is_fin & (groups.sender == side)) for side in (0, 1)]
    for fin_clock, fin_sent in zip(fin_clocks, resumed_fin_sent.T, strict=True):
        half_closed = resumed[fin_sent != 0]
        fin_clock[half_closed] = groups.clock[half_closed]
    reset_clock = _find_next_clock(groups, groups.flags & TCP_FLAGS["RST"] != 0)
    close_clock = np.minimum(reset_clock, np.maximum(*fin_clocks))
    return np.asarray(np.minimum(limits, close_clock + TCP_LINGER_US))


def _find_next_clock(groups: PacketGroups, is_selected: Column) -> Column:
    """Return, for each packet, the clock of the first selected packet at or after it in its group, or `NEVER`."""
    count = len(groups)
    next_index = np.minimum.accumulate(np.where(is_selected, np.arange(count), count - 1)[::-1])[::-1]
    is_found = is_selected[next_index] & (groups.group[next_index] == groups.group)
    return np.where(is_found, groups.clock[next_index], NEVER)


def _find_flow_starts(clock: Column, limits: Column, stops: Column) -> Column:
    """Return the start of each packet range that ends at one of `stops`, and the first packet past each limit."""
    starts = np.append(0, stops[:-1])
    exceeds_limit = clock[stops - 1] >= limits[starts]
    later_starts = []
    clock_view = clock.data
    limit_view = limits.data
    for start, stop in zip(starts[exceeds_limit].tolist(), stops[exceeds_limit].tolist(), strict=True):
        while (start := bisect_left(clock_view, limit_view[start], start, stop)) < stop:
            later_starts.append(start)
    return np.sort(np.append(starts, np.array(later_starts, np.int64)))
