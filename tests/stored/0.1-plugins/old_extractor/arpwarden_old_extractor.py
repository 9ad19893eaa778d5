from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from arpwarden import Column, Detector, Extractor, Moment, Observation, Options, Packets, Rows, hookimpl, whole_ip

ARPWARDEN_API = 1


class OldExtractorExtractor(Extractor):
    """Gives a row for each ARP request: how far the address asked for lies from the asker's own."""

    features: ClassVar = {"distance": 1}  # 1: more of it may only raise a score

    def extract(self, packets: Packets) -> Iterator[Rows]:
        # Work on whole columns. A Python loop over packets would not keep up with a busy wire.
        arp = packets.arp
        asks = ~arp.is_reply & (arp.icmp_type == 0) & (arp.sender_ip != 0)
        rows, askers, targets = arp.row[asks], arp.sender_ip[asks].astype(int), arp.target_ip[asks].astype(int)

        def observation(index: int) -> Observation:
            row = rows[index]
            at = Moment(int(packets.number[row]), int(packets.time[row]), int(packets.clock[row]))
            hosts = whole_ip(0, int(askers[index])), whole_ip(0, int(targets[index]))
            reason = f"It asked for an address far from its own (frame {at.frame})."
            return Observation(at, packets.segments[packets.segment[row]], hosts, reason)

        if len(rows):
            yield Rows(np.abs(targets - askers).astype(np.float32)[:, None], packets.clock[rows], observation)


class OldExtractorExtractorRuleOptions(Options):
    """What the configuration may say under `detectors: {old_extractor: ...}`."""

    furthest: int = 128


class OldExtractorExtractorRule(Detector):
    """Scores those rows by a rule, until there is a model for them."""

    options: OldExtractorExtractorRuleOptions
    extractor = model = "old_extractor"
    features = ("distance",)
    threshold = 0.5

    def score(self, features: Column) -> Column:
        return (features[:, 0] > self.options.furthest).astype(float)


@hookimpl
def arpwarden_extractor() -> type[Extractor]:
    return OldExtractorExtractor


@hookimpl
def arpwarden_detector() -> type[Detector]:
    return OldExtractorExtractorRule
