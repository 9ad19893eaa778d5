"""The state of a batch during decoding. Each layer reads its header in many frames at once and queues the next."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from arpwarden.decode.cursor import Cursor, concatenate_cursors
from arpwarden.decode.dispatch import Carrier, Layer, Protocol
from arpwarden.decode.segments import MAX_SEGMENTS, SegmentFactory, SegmentRegistry
from arpwarden.packets import Arp, Column, Frames, Leases, Packets, Transport
from arpwarden.packets.columns import MessageTable, get_column_dtypes

MAX_LAYERS = 24
TABLE_FIELD_NAMES = {field.type: field.name for field in fields(Packets)}


class Batch:
    """Fills `packets` from `frames`. `protocols` has the enabled rows of the protocol table for each carrier."""

    def __init__(
        self,
        frames: Frames,
        clock: Column,
        segments: SegmentRegistry,
        protocols: Mapping[Carrier, Sequence[Protocol]],
        with_transport: bool,
    ) -> None:
        row_count = len(frames.start)
        self.all_frames = Cursor(frames.data, np.arange(row_count), frames.start, frames.start + frames.length)
        self.packets = Packets(
            number=frames.number,
            time=frames.time,
            clock=clock,
            segment=segments.register_interfaces(frames.interfaces).take(frames.interface),
            outgoing=np.zeros(row_count, bool) if frames.outgoing is None else frames.outgoing,
            arp=Arp.get_empty(),
            leases=Leases.get_empty(),
            segments=segments.segments,
            transport=Transport(**_allocate_columns(Transport, row_count)) if with_transport else None,
            **_allocate_columns(Packets, row_count),
        )
        self.malformed: Counter[str] = Counter()
        self.unsupported: Counter[str] = Counter()
        self.arp_frame_count = 0
        self.arp_message_ends: list[Cursor] = []  # the rows of `packets.arp`, each at the end of its message
        self.fragments: list[Cursor] = []  # IPv6 packets, each at a fragment header
        self.dispatch_log: list[tuple[Carrier, Cursor, Column]] | None = None  # if a list, `dispatch` appends to it
        self.is_partial_ipv6 = np.zeros(row_count, bool)  # a fragment, or truncated by the capture
        self._segments = segments
        self._protocols = protocols
        self._queued: defaultdict[Layer, list[Cursor]] = defaultdict(list)
        self._table_parts: defaultdict[type[MessageTable], list[dict[str, Column]]] = defaultdict(list)

    def read_header(self, cursor: Cursor, header: np.dtype[Any], protocol_name: str) -> tuple[Cursor, Column]:
        """Return the frames that contain the whole `header`, and its values. Count the others as malformed."""
        cursor = self.drop_malformed(cursor, cursor.has_bytes(header.itemsize), f"short {protocol_name} header")
        return cursor, cursor.read(header)

    def drop_malformed(self, cursor: Cursor, is_valid: Column, cause: str) -> Cursor:
        """Return the frames for which `is_valid` is true, and count the others under `cause`."""
        valid = cursor.select(is_valid)
        if len(valid) < len(cursor):
            self.malformed[cause] += len(cursor) - len(valid)
        return valid

    def count_unsupported(self, mask: Column, cause: str) -> None:
        if frame_count := int(np.count_nonzero(mask)):
            self.unsupported[cause] += frame_count

    def set_columns(self, cursor: Cursor, **values: Column | int) -> None:
        """Write `values` to the columns of `packets` with the same names."""
        self._write_columns(self.packets, cursor, values)

    def set_transport_columns(self, cursor: Cursor, **values: Column | int) -> None:
        """Write `values` to the columns of `packets.transport` with the same names."""
        self._write_columns(self.packets.transport, cursor, values)

    def _write_columns(self, table: object, cursor: Cursor, values: Mapping[str, Column | int]) -> None:
        for name, value in values.items():
            column = getattr(table, name)
            if cursor.rows is self.all_frames.rows:
                column[:] = value
            else:  # an indexed assignment that also converts takes three times as long
                column[cursor.rows] = np.asarray(value, column.dtype, order="C")

    def reset_columns(self, cursor: Cursor) -> None:
        """Zero the header columns, so that a tunnel's values are not attributed to its inner frame."""
        self.set_columns(cursor, **dict.fromkeys(get_column_dtypes(Packets), 0))
        if self.packets.ipv6 is not None:
            self.set_columns(cursor, ipv6=0)
        if self.packets.transport:
            self.set_transport_columns(cursor, **dict.fromkeys(get_column_dtypes(Transport), 0))

    def add_messages(
        self, table_type: type[MessageTable], cursor: Cursor, mask: Column | None = None, /, **values: Column | int
    ) -> None:
        """Add a message to the table for each frame of `cursor` that `mask` selects. Omitted columns are zero."""
        if not len(cursor):
            return
        columns = _allocate_columns(table_type, len(cursor))
        for name, value in {"row": cursor.rows, **values}.items():
            columns[name][:] = value
        if mask is not None and not mask.all():
            columns = {name: column[mask] for name, column in columns.items()}
        self._table_parts[table_type].append(columns)

    def enter_segments(self, cursor: Cursor, tags: Column, create_segment: SegmentFactory) -> Column:
        """Move each frame to `create_segment(its segment, its tag)`. Return false where `MAX_SEGMENTS` prevents it."""
        inner = self._segments.register_inner_segments(self.packets.segment[cursor.rows], tags, create_segment)
        is_entered = np.asarray(inner >= 0)
        self.count_unsupported(~is_entered, f"more than {MAX_SEGMENTS:,} segments")
        self.set_columns(cursor.select(is_entered), segment=inner[is_entered])
        return is_entered

    def dispatch(self, carrier: Carrier, cursor: Cursor, numbers: Column, source_ports: Column | None = None) -> None:
        """Queue each frame for the protocol of `carrier` that its value in `numbers` or `source_ports` identifies."""
        if self.dispatch_log is not None:
            self.dispatch_log.append((carrier, cursor, numbers))
        protocols = self._protocols[carrier]
        candidates = [(protocol, numbers) for protocol in protocols if protocol.numbers]
        if source_ports is not None:
            candidates += [(protocol, source_ports) for protocol in protocols if protocol.matches_source_port]
        is_unmatched = np.ones(len(cursor), bool)
        unmatched_count = len(cursor)
        for protocol, values in candidates:
            if not unmatched_count:
                return
            is_match = protocol.match_numbers(values) & is_unmatched
            if match_count := int(np.count_nonzero(is_match)):
                self.enqueue(protocol.decode, protocol.select_messages(cursor.select(is_match)))
                is_unmatched ^= is_match
                unmatched_count -= match_count
        for protocol in protocols:
            if not protocol.numbers:
                self.enqueue(protocol.decode, protocol.select_messages(cursor.select(is_unmatched)))

    def enqueue(self, layer: Layer, cursor: Cursor) -> None:
        if len(cursor):
            self._queued[layer].append(cursor)

    def run_layers(self) -> None:
        """Decode the queued frames. Frames that reach a layer at the same depth go through it in one call."""
        for _ in range(MAX_LAYERS):
            if not self._queued:
                return
            queued = list(self._queued.items())
            self._queued.clear()
            for layer, cursors in queued:
                layer(self, concatenate_cursors(cursors))
        for cursors in self._queued.values():
            self.unsupported[f"more than {MAX_LAYERS} layers"] += sum(map(len, cursors))
        self._queued.clear()

    def finish(self) -> Packets:
        """Sort the messages of each table into packet order, and return `packets`."""
        for table_type, parts in self._table_parts.items():
            table = table_type(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
            if (table.row[1:] < table.row[:-1]).any():
                table = table.select(np.argsort(table.row, kind="stable"))
            setattr(self.packets, TABLE_FIELD_NAMES[table_type], table)
        return self.packets


def _allocate_columns(table_type: type[Any], row_count: int) -> dict[str, Any]:
    return {name: np.zeros(row_count, dtype) for name, dtype in get_column_dtypes(table_type).items()}
