"""The decoder that all sources share: raw frames in, columns of header fields out. No payload passes it."""

from collections import Counter
from typing import Any

from arpwarden.decode import ethernet, link
from arpwarden.decode.batch import Batch
from arpwarden.decode.clock import Clock
from arpwarden.decode.excerpts import ExcerptCollector
from arpwarden.decode.header_history import HeaderHistory
from arpwarden.decode.protocols import select_protocols
from arpwarden.decode.reassembly import Reassembler
from arpwarden.decode.segments import SegmentRegistry
from arpwarden.errors import InputError
from arpwarden.packets import Frames, Packets

MAX_REPORTED_LINK_TYPES = 5
STATISTICS = (
    "clock",
    "packets",
    "arp_packets",
    "readable_arp",
    "malformed",
    "not_understood",
    "links",
    "_unsupported_links",
)


class Decoder:
    """Decodes the batches of one timeline, and counts by cause the frames that it cannot decode."""

    def __init__(self, clock: Clock | None = None) -> None:
        self.clock = clock or Clock()
        self.wants_transport = False
        self.wants_excerpts = False
        self.packets = 0
        self.arp_packets = 0  # ARP and RARP frames, as Wireshark counts them
        self.readable_arp = 0  # rows of `Packets.arp`
        self.malformed: Counter[str] = Counter()
        self.not_understood: Counter[str] = Counter()
        self.links: set[int] = set()  # LINKTYPE_ numbers seen
        self.header_history = HeaderHistory()  # filled only if `wants_excerpts` is set
        self._unsupported_links: Counter[str] = Counter()
        self._segments = SegmentRegistry()
        self._reassembler = Reassembler()
        self._excerpt_collector = ExcerptCollector()

    def decode(self, frames: Frames) -> Packets:
        protocols = select_protocols(frames.unwrap, self.wants_transport)
        batch = Batch(frames, self.clock.advance(frames.time), self._segments, protocols, self.wants_transport)
        if self.wants_excerpts:
            batch.dispatch_log = []
        self._dispatch_frames(batch, frames)
        batch.run_layers()
        self._reassembler.decode_fragments(batch)
        packets = batch.finish()
        if self.wants_excerpts:
            packets.excerpts = self._excerpt_collector.collect_excerpts(frames, batch)
            self.header_history.record_batch(frames, batch)
        self.packets += len(packets)
        self.arp_packets += batch.arp_frame_count
        self.readable_arp += len(packets.arp)
        self.malformed.update(batch.malformed)
        self.not_understood.update(batch.unsupported)
        return packets

    def export_statistics(self) -> dict[str, Any]:
        """Return the attributes that describe the frames decoded so far, for `import_statistics` in another process."""
        return {name: getattr(self, name) for name in STATISTICS}

    def import_statistics(self, statistics: dict[str, Any]) -> None:
        vars(self).update(statistics)

    def raise_if_unreadable(self, name: str) -> None:
        """Raise `InputError` if every frame of the input `name` had an unsupported link type."""
        if self.packets and self._unsupported_links.total() == self.packets:
            link_types = " or ".join(sorted(self._unsupported_links)[:MAX_REPORTED_LINK_TYPES])
            raise InputError(f"{name}: cannot read {link_types}; try --source pyshark")

    def _dispatch_frames(self, batch: Batch, frames: Frames) -> None:
        cursor = batch.all_frames
        link_types = frames.link
        self.links.update(link.get_distinct_types(link_types))
        if frames.vlan is not None and frames.vlan.any():
            is_entered = batch.enter_segments(cursor, frames.vlan, ethernet.add_vlan)
            cursor = cursor.select(is_entered)
            link_types = link_types[is_entered]
        self._unsupported_links += link.dispatch_link_types(batch, cursor, link_types)
