"""Copies of ARP and neighbour discovery frames, for responders that store evidence."""

from functools import cached_property

import numpy as np

from arpwarden.decode.batch import Batch
from arpwarden.decode.frame_sampler import FrameSampler, hash_columns
from arpwarden.packets import Excerpt, Frames, whole_ip

MAX_EXCERPT_BYTES = 512  # only padding options make a message longer


class ExcerptCollector:
    @cached_property
    def _sampler(self) -> FrameSampler:
        return FrameSampler()  # allocates 3 MB, so it is created on first use

    def collect_excerpts(self, frames: Frames, batch: Batch) -> list[Excerpt]:
        """Return a sample of the frames in `batch.packets.arp`."""
        packets = batch.packets
        arp = packets.arp
        if not len(arp):
            return []
        sender_keys = hash_columns(packets.segment[arp.row], arp.sender_mac)
        claim_keys = hash_columns(sender_keys, arp.sender_prefix, arp.sender_ip, arp.is_reply)
        arp = arp.select(self._sampler.sample_frames(packets.clock[arp.row], sender_keys, claim_keys))

        message_ends = frames.start + frames.length  # a reassembled message keeps its last fragment whole
        for cursor in batch.arp_message_ends:
            if cursor.data is frames.data:
                message_ends[cursor.rows] = cursor.offset
        starts = frames.start[arp.row]
        ends = np.minimum(message_ends[arp.row], starts + MAX_EXCERPT_BYTES)
        buffer = frames.data.data
        sender_ips = map(whole_ip, arp.sender_prefix.tolist(), arp.sender_ip.tolist())
        target_ips = map(whole_ip, arp.target_prefix.tolist(), arp.target_ip.tolist())
        columns = (
            frames.number[arp.row].tolist(),
            frames.time[arp.row].tolist(),
            frames.link[arp.row].tolist(),
            [packets.segments[index] for index in packets.segment[arp.row].tolist()],
            [0] * len(arp) if frames.vlan is None else frames.vlan[arp.row].tolist(),
            [buffer[start:end].tobytes() for start, end in zip(starts.tolist(), ends.tolist(), strict=True)],
            frames.length[arp.row].tolist(),
            arp.sender_mac.tolist(),
            zip(sender_ips, target_ips, strict=True),
        )
        return [Excerpt(*values) for values in zip(*columns, strict=True)]
