"""Assigns each segment a small integer index."""

from collections.abc import Callable, Sequence
from typing import SupportsIndex

import numpy as np

from arpwarden.errors import InputError
from arpwarden.packets import Column, Segment

MAX_SEGMENTS = 1 << 16

SegmentFactory = Callable[[Segment, int], Segment]  # from an outer segment and a 32-bit tag to the inner segment


class SegmentList(list[Segment]):
    """Distinct segments, which `index` and `in` find without a search. A flood can create thousands."""

    def __init__(self) -> None:
        self.indexes: dict[object, int] = {}

    def __contains__(self, segment: object) -> bool:
        return segment in self.indexes

    def index(self, segment: Segment, *bounds: SupportsIndex) -> int:
        if bounds or segment not in self:
            return super().index(segment, *bounds)
        return self.indexes[segment]


class SegmentRegistry:
    def __init__(self) -> None:
        self.segments = SegmentList()

    def register(self, segment: Segment) -> int:
        """Return the index of `segment` in `segments`, or -1 if it is new and `MAX_SEGMENTS` is reached."""
        indexes = self.segments.indexes
        if segment not in indexes and len(indexes) < MAX_SEGMENTS:
            indexes[segment] = len(self.segments)
            self.segments.append(segment)
        return indexes.get(segment, -1)

    def register_interfaces(self, names: Sequence[str | None]) -> Column:
        indexes = np.array([self.register(Segment(name)) for name in names], np.int64)
        if (indexes < 0).any():
            raise InputError(f"the capture has more than {MAX_SEGMENTS:,} interfaces, VLANs and tunnels")
        return indexes

    def register_inner_segments(self, outer_indexes: Column, tags: Column, create_segment: SegmentFactory) -> Column:
        """Return the index of each frame's inner segment. Calls `create_segment` once for each distinct pair."""
        pairs, inverse = _find_distinct_values(outer_indexes << 32 | tags)
        inner = (create_segment(self.segments[pair >> 32], pair & 0xFFFF_FFFF) for pair in pairs.tolist())
        return np.array(list(map(self.register, inner)), np.int64)[inverse]


def _find_distinct_values(values: Column) -> tuple[Column, Column]:
    """Like `np.unique` with `return_inverse`, but counts a narrow range, such as one trunk's VLANs, without sorting."""
    if not len(values) or np.ptp(values) > len(values):
        return np.unique(values, return_inverse=True)
    minimum = values.min()
    offsets = values - minimum
    is_present = np.bincount(offsets) > 0
    return np.flatnonzero(is_present) + minimum, (is_present.cumsum() - 1).take(offsets)
