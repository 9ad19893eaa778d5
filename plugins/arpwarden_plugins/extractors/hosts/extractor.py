"""Turns each window of packets into feature rows, and flagged rows into alerts."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from arpwarden import Column, Extractor, Observation, Options, Packets, Rows, Segment, ip_text
from arpwarden_plugins.extractors.hosts.alerts import KINDS, AttackTracker
from arpwarden_plugins.extractors.hosts.attribution import identify_suspect
from arpwarden_plugins.extractors.hosts.contacts import ContactLog
from arpwarden_plugins.extractors.hosts.conversations import ConversationTable
from arpwarden_plugins.extractors.hosts.features import HostFeatures, compute_features
from arpwarden_plugins.extractors.hosts.groups import TrafficGroup, find_flood_groups, find_scan_groups
from arpwarden_plugins.extractors.hosts.headers import get_address, read_headers
from arpwarden_plugins.extractors.hosts.window import Window, WindowBuffer


class Hosts(Extractor):
    """Computes header statistics of the sources and targets that may be part of a scan or a flood."""

    features = dict.fromkeys(HostFeatures._fields, 0)
    identities = {"Frame": int, "Scope": str, "Source IP": str, "Destination IP": str}  # noqa: RUF012
    kinds = tuple(KINDS.values())
    wants_transport = True

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._buffer = WindowBuffer()
        self._conversations = ConversationTable()
        self._contacts = ContactLog()
        self._attacks = AttackTracker()
        self._segments: Sequence[Segment] = ()

    @property
    def contact_count(self) -> int:
        return len(self._contacts.headers)

    def extract(self, packets: Packets) -> Iterator[Rows]:
        # A batch that was decoded before a reload enabled this extractor has no transport columns.
        if packets.transport is None:
            return iter(())
        self._segments = packets.segments
        return self._process_windows(self._buffer.add(read_headers(packets, packets.transport), packets.time))

    def expire(self, clock: int | None) -> Iterator[Rows]:
        return self._process_windows(self._buffer.expire(clock))

    def _process_windows(self, windows: Iterable[Window]) -> Iterator[Rows]:
        for window in windows:
            new_count = self._contacts.add(window, self._conversations.update(window))
            groups = list(find_scan_groups(self._contacts, new_count)) if new_count else []
            groups += find_flood_groups(window)
            if groups:
                yield self.build_rows(groups, window)

    def build_rows(self, groups: list[TrafficGroup], window: Window) -> Rows:
        return Rows(
            features=np.array([compute_features(group, window) for group in groups], np.float32),
            clock=np.full(len(groups), window.end.clock),
            observation=lambda row: self._describe_group(groups[row], window),
            identities=partial(_build_identities, groups),
        )

    def _describe_group(self, group: TrafficGroup, window: Window) -> Observation:
        """Called only for flagged rows, before the next window is processed."""
        segment = self._segments[group.first_header["segment"]]
        suspect = identify_suspect(group.sample, window, self._contacts.headers)
        alert = self._attacks.build_alert(group, suspect, segment, window.end)
        return Observation(window.end, segment, (), alert.reasons[0], alert)


def _build_identities(groups: list[TrafficGroup]) -> dict[str, Column]:
    """Identify each group by its latest packet."""
    headers = [group.sample[-1] for group in groups]
    return {
        "Frame": np.array([header["frame"] for header in headers]),
        "Scope": np.array([KINDS[group.scope].name for group in groups]),
        "Source IP": np.array([ip_text(get_address(header, "src")) for header in headers]),
        "Destination IP": np.array([ip_text(get_address(header, "dst")) for header in headers]),
    }
