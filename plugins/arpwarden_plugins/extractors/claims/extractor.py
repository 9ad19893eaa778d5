"""Classifies and counts every frame, updates the state from sampled frames, and builds a row per affected claim."""

from collections.abc import Iterator
from contextlib import closing
from functools import cached_property, partial
from struct import Struct

import numpy as np

from arpwarden import Alert, Claim, Column, Extractor, Findings, Moment, Options, Packets, temporal
from arpwarden_plugins.extractors.claims.claim_builder import build_claim
from arpwarden_plugins.extractors.claims.feature_builder import ClaimFeatureBuilder
from arpwarden_plugins.extractors.claims.feature_schema import FEATURE_DIRECTIONS, complete_features
from arpwarden_plugins.extractors.claims.frame_classifier import FrameClassifier
from arpwarden_plugins.extractors.claims.rate_alerts import FLOOD
from arpwarden_plugins.extractors.claims.reasons import Reason, build_reasons
from arpwarden_plugins.extractors.claims.records import ClaimBinding
from arpwarden_plugins.extractors.claims.renamed_features import RENAMED_FEATURES
from arpwarden_plugins.extractors.claims.scan_tracker import SCAN, ScanTracker
from arpwarden_plugins.extractors.claims.state import ClaimState
from arpwarden_plugins.extractors.claims.state_updater import ClaimStateUpdater

MAX_SUBJECTS_PER_BATCH = 1024
MISSING_GAPS = (np.nan,) * temporal.WINDOW

# `ClaimFeatures`, followed by the frame gaps. Packing a row is faster than `np.array`, and it takes less memory.
ROW = Struct(f"{len(FEATURE_DIRECTIONS) + temporal.WINDOW}d")


class Claims(Extractor):
    """Computes features of each claim that a MAC holds an IP address."""

    kinds = (SCAN, FLOOD)
    features = FEATURE_DIRECTIONS | dict.fromkeys(temporal.NAMES, 0)
    renamed_features = RENAMED_FEATURES

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._classifier = FrameClassifier()
        self._scans = ScanTracker()
        self._last_clock = 0

    @cached_property
    def state(self) -> ClaimState:
        """Created at the first batch, when `network` is set and holds the stored owners."""
        return ClaimState(self.network)

    @cached_property
    def _updater(self) -> ClaimStateUpdater:
        return ClaimStateUpdater(self.state, self._scans)

    def extract(self, packets: Packets) -> Iterator[Findings]:
        if not len(packets):
            return
        batch = self._classifier.classify(packets)
        self._scans.record_batch(packets, batch)
        self.state.arrivals.start_batch(packets)
        subjects: list[Claim | Alert] = []
        rows: list[bytes] = []
        with closing(self.state.counter.sample_frames(batch.keys, batch.groups, packets.clock)) as samples:
            for index, key_id in samples:
                frame = batch[index]
                if frame.at.clock >= self._scans.next_update:
                    subjects += self._scans.update_scans(frame.at.clock)
                for result in self._updater.process_frame(key_id, frame):
                    if isinstance(result, Alert):
                        subjects.append(result)
                    else:
                        claim, row = self._evaluate_binding(result, frame.at)
                        subjects.append(claim)
                        rows.append(row)
                if len(subjects) >= MAX_SUBJECTS_PER_BATCH:
                    yield Findings(subjects, _build_matrix(rows))
                    subjects = []
                    rows = []
        self.state.arrivals.finish_batch()
        self._last_clock = int(packets.clock[-1])
        subjects += self._scans.update_scans(self._last_clock)
        if subjects:
            yield Findings(subjects, _build_matrix(rows))

    def expire(self, clock: int | None) -> Iterator[Findings]:
        alerts = self._scans.finish_scans(self._last_clock) if clock is None else self._scans.update_scans(clock)
        subjects: list[Claim | Alert] = list(alerts)
        if subjects:
            yield Findings(subjects, _build_matrix([]))

    def _evaluate_binding(self, binding: ClaimBinding, at: Moment) -> tuple[Claim, bytes]:
        builder = ClaimFeatureBuilder(binding, self.state, at.clock)
        gaps = builder.dominant_series.gaps if builder.dominant_series else ()
        gaps = MISSING_GAPS[len(gaps) :] + gaps
        reasons = build_reasons(builder)
        claim = build_claim(builder, at)
        claim.reasons = [reason.text for reason in reasons]
        claim.cited_frames = {reason.text: reason.frames for reason in reasons}
        row = ROW.pack(*builder.features, *gaps)
        claim.counterfactuals = partial(_build_counterfactuals, reasons, row)
        return claim, row


def _build_counterfactuals(reasons: list[Reason], row: bytes) -> Column:
    """Return, for each reason, the claim's feature row with that reason's measurements set to zero."""
    values = ROW.unpack(row)
    measurements = dict(zip(FEATURE_DIRECTIONS, values, strict=False))
    variants = (measurements | dict.fromkeys(reason.measurements, 0) for reason in reasons)
    return _build_matrix([ROW.pack(*complete_features(variant), *values[-temporal.WINDOW :]) for variant in variants])


def _build_matrix(rows: list[bytes]) -> Column:
    matrix = np.frombuffer(b"".join(rows)).reshape(-1, len(FEATURE_DIRECTIONS) + temporal.WINDOW)
    features, gaps = np.hsplit(matrix, [len(FEATURE_DIRECTIONS)])
    return np.hstack([features, temporal.describe(1 / gaps, gaps)], dtype=np.float32)
