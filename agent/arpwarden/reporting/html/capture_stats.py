"""Measures what the sensor could see, for the report's section on visibility limits."""

from collections import Counter

import numpy as np

from arpwarden.addresses import GROUP_BIT
from arpwarden.packets import Column, Packets

UNSAMPLED_FRAME_COUNT = 2000  # after these, unicast endpoints are counted in one frame per `SAMPLE_STRIDE`
SAMPLE_STRIDE = 97
MAX_ENDPOINTS = 65_536
MIN_DOMINANT_SHARE = 0.98  # below 1, because a switch floods unknown unicast to every port


class CaptureStats:
    def __init__(self) -> None:
        self.has_ip = False
        self.has_requests = False
        self.has_unicast = False
        self._frame_count = 0
        self._sampled_unicast_count = 0
        self._endpoint_counts: Counter[int] = Counter()

    def add_packets(self, packets: Packets) -> None:
        self.has_ip = self.has_ip or bool(packets.src_ip.any()) or packets.ipv6 is not None
        self.has_requests = self.has_requests or not packets.arp.is_reply.all()
        self.has_unicast = self.has_unicast or bool((packets.dst_mac & GROUP_BIT == 0).any())
        if len(self._endpoint_counts) < MAX_ENDPOINTS:
            self._count_endpoints(packets, self._select_sample(len(packets)))
        self._frame_count += len(packets)

    def get_dominant_mac(self) -> int | None:
        """Return the MAC that is an endpoint of nearly all unicast, if any; 0 if the link type does not record it."""
        for mac, count in self._endpoint_counts.most_common(1):
            if count >= MIN_DOMINANT_SHARE * self._sampled_unicast_count:
                return mac
        return None

    def _select_sample(self, batch_size: int) -> Column:
        """The sample depends on frame indices in the capture, not on batch boundaries."""
        unsampled_count = min(max(UNSAMPLED_FRAME_COUNT - self._frame_count, 0), batch_size)
        first_sampled_row = unsampled_count + -(self._frame_count + unsampled_count) % SAMPLE_STRIDE
        return np.append(np.arange(unsampled_count), np.arange(first_sampled_row, batch_size, SAMPLE_STRIDE))

    def _count_endpoints(self, packets: Packets, rows: Column) -> None:
        rows = rows[(packets.dst_mac[rows] & GROUP_BIT == 0) & (packets.src_mac[rows] != 0)]
        self._sampled_unicast_count += len(rows)
        self._endpoint_counts.update(packets.src_mac[rows].tolist())
        self._endpoint_counts.update(packets.dst_mac[rows].tolist())
