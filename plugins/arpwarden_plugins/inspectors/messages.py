"""Row-wise access to the message tables of a batch. Control protocols are rare, so a Python loop is affordable."""

from collections import namedtuple
from collections.abc import Iterator
from dataclasses import fields
from functools import cache
from heapq import merge
from typing import Any, NamedTuple

from arpwarden import Moment, Packets, Segment, whole_ip

INITIAL_TTLS = (64, 128, 255)


class Message(NamedTuple):
    """One protocol message with its packet's header fields."""

    at: Moment
    segment: Segment
    src_mac: int
    dst_mac: int
    src_ip: int
    dst_ip: int
    ttl: int
    outgoing: bool
    table: type  # the class of the table, such as `Dhcp`
    body: Any  # has the table's columns as attributes, with Python values

    @property
    def is_unrouted(self) -> bool:
        """Whether the TTL shows that `src_mac` created the packet rather than forwarded it."""
        return self.ttl in INITIAL_TTLS


def iterate_messages(packets: Packets, *tables: Any) -> Iterator[Message]:
    """Yield the messages of `tables`, which belong to `packets`, in frame order."""
    return merge(*(_iterate_table(packets, table) for table in tables if len(table)), key=lambda item: item.at.frame)


def _iterate_table(packets: Packets, table: Any) -> Iterator[Message]:
    rows = table.row
    table_type: Any = type(table)
    body_type = _get_body_type(table_type)
    columns = (
        map(Moment, packets.number[rows].tolist(), packets.time[rows].tolist(), packets.clock[rows].tolist()),
        map(packets.segments.__getitem__, packets.segment[rows].tolist()),
        packets.src_mac[rows].tolist(),
        packets.dst_mac[rows].tolist(),
        map(whole_ip, *(half.tolist() for half in packets.get_src_ips(rows))),
        map(whole_ip, *(half.tolist() for half in packets.get_dst_ips(rows))),
        packets.ttl[rows].tolist(),
        packets.outgoing[rows].tolist(),
        [table_type] * len(rows),
        map(body_type, *(getattr(table, name).tolist() for name in body_type._fields)),
    )
    return map(Message._make, zip(*columns, strict=True))


@cache
def _get_body_type(table_type: Any) -> Any:
    return namedtuple("Body", [field.name for field in fields(table_type)])
