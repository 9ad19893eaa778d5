"""The link, IP and transport headers of recent frames, so that evidence can include the frames that an alert cites."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from arpwarden.decode.batch import Batch
from arpwarden.decode.dispatch import Carrier
from arpwarden.headers import gather
from arpwarden.packets import Column, Excerpt, Frames, Segment

HISTORY_FRAME_COUNT = 1 << 15
MAX_HEADER_BYTES = 128
HEADER_BYTES_BY_IP_PROTOCOL = np.zeros(256, np.int64)
HEADER_BYTES_BY_IP_PROTOCOL[[1, 6, 17, 58]] = 8, 20, 8, 8  # ICMP, TCP without options, UDP, ICMPv6
HEADER_BYTES = np.dtype((np.void, MAX_HEADER_BYTES))
RECORD = np.dtype(
    [
        ("number", np.int64),
        ("time", np.int64),
        ("src_mac", np.int64),
        ("link", np.int32),
        ("segment", np.int32),
        ("length", np.int32),
        ("vlan", np.uint16),
        ("header_length", np.uint16),
        ("header", np.uint8, MAX_HEADER_BYTES),
    ]
)


class HeaderHistory:
    """Holds the current batch and the `HISTORY_FRAME_COUNT` frames before it, except for ARP and NDP."""

    def __init__(self) -> None:
        self._current = np.zeros(0, RECORD)
        self._segments: Sequence[Segment] = ()

    @cached_property
    def _ring(self) -> Column:
        """Indexed by frame number modulo its length. It takes 5 MB, so it is created on first use."""
        return np.zeros(HISTORY_FRAME_COUNT, RECORD)

    def record_batch(self, frames: Frames, batch: Batch) -> None:
        previous = self._current[-HISTORY_FRAME_COUNT:]
        self._ring[previous["number"] % HISTORY_FRAME_COUNT] = previous
        records = np.empty(len(frames.start), RECORD)
        records["number"] = frames.number
        records["time"] = frames.time
        records["src_mac"] = batch.packets.src_mac
        records["link"] = frames.link
        records["segment"] = batch.packets.segment
        records["length"] = frames.length
        records["vlan"] = 0 if frames.vlan is None else frames.vlan
        records["header_length"] = _measure_headers(frames, batch)
        records["header"] = _copy_headers(frames, records["header_length"])
        self._current = records
        self._segments = batch.packets.segments

    def find_frames(self, numbers: Iterable[int], citing_number: int) -> list[Excerpt]:
        """Return those of the frames `numbers` that are within the history's length of the frame `citing_number`.

        That window is always available, so the result does not depend on batch boundaries.
        """
        excerpts = []
        for number in numbers:
            if 0 <= citing_number - number < HISTORY_FRAME_COUNT:
                record = self._find_record(number)
                if record["number"] == number and record["header_length"]:
                    excerpts.append(self._build_excerpt(record))
        return excerpts

    def _find_record(self, number: int) -> Column:
        """Return the only record that can have `number`."""
        numbers = self._current["number"]
        if len(numbers) and numbers[0] <= number <= numbers[-1]:
            return np.asarray(self._current[bisect_left(numbers, number)])
        return np.asarray(self._ring[number % HISTORY_FRAME_COUNT])

    def _build_excerpt(self, record: Column) -> Excerpt:
        return Excerpt(
            number=int(record["number"]),
            time=int(record["time"]),
            link=int(record["link"]),
            segment=self._segments[int(record["segment"])],
            vlan=int(record["vlan"]),
            content=record["header"][: record["header_length"]].tobytes(),
            length=int(record["length"]),
            mac=int(record["src_mac"]),
            ips=(0, 0),
            is_cited=True,
        )


def _measure_headers(frames: Frames, batch: Batch) -> Column:
    """Return the length of each frame up to the end of its innermost link, IP or transport header."""
    header_ends = frames.start.astype(np.int64)
    for carrier, cursor, numbers in batch.dispatch_log or ():  # outer layers come first
        if carrier in Carrier.ETHERTYPE | Carrier.LLC:
            header_ends[cursor.rows] = np.minimum(cursor.offset, cursor.end)
        elif carrier in Carrier.IPV4 | Carrier.IPV6 and cursor.data is frames.data:
            header_ends[cursor.rows] = np.minimum(cursor.offset + HEADER_BYTES_BY_IP_PROTOCOL[numbers], cursor.end)
    lengths = np.minimum(header_ends - frames.start, MAX_HEADER_BYTES)
    lengths[batch.packets.arp.row] = 0  # `ExcerptCollector` copies these with their message
    return np.asarray(lengths)


def _copy_headers(frames: Frames, lengths: Column) -> Column:
    """Return a matrix with the first `lengths` bytes of each frame, padded with zeros."""
    data = frames.data
    if frames.start.max(initial=0) + MAX_HEADER_BYTES > len(data):
        data = np.concatenate([data, np.zeros(MAX_HEADER_BYTES, np.uint8)])
    headers = gather(data, frames.start, HEADER_BYTES).view(np.uint8).reshape(-1, MAX_HEADER_BYTES)
    return np.where(np.arange(MAX_HEADER_BYTES) < lengths[:, None], headers, 0)
