"""Labelled feature rows of the `claims` extractor."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from arpwarden import Claim, Column, Findings, Packets, Segment
from arpwarden.decode import Decoder
from arpwarden_training.data.extraction import create_extractor, decode_batches, read_frames, run_extractor
from arpwarden_training.data.labels import Label, LabelledCapture, list_labelled_captures
from arpwarden_training.parallel import run_jobs

CLAIMS_EXTRACTOR = "claims"


class ClaimIdentity(NamedTuple):
    """The fields of a `Claim` that labelling needs. A `Claim` would keep all its evidence in memory."""

    frame: int
    segment: Segment
    ip: int
    mac: int
    sender: int
    own_ip: int | None
    is_stated: bool  # in ARP or NDP, rather than inferred from relayed packets

    @classmethod
    def from_claim(cls, claim: Claim) -> "ClaimIdentity":
        is_stated = claim.stated is not None
        return cls(claim.at.frame, claim.segment, claim.ip, claim.mac, claim.sender, claim.own_ip, is_stated)


@dataclass
class ClaimDataset:
    """Feature rows grouped into cases. Metrics count cases, as incidents do.

    A case is either one spoofed address with all attackers' claims to it, or one benign claim.
    """

    features: Column
    case_indices: Column  # per row
    is_spoofed: Column  # per case; a spoofed address without any row is still a case, and counts as a miss
    capture_count: int = 1

    @property
    def labels(self) -> Column:
        """Per row, whether its case is spoofed."""
        return np.asarray(self.is_spoofed[self.case_indices])

    def score_cases(self, row_scores: Column) -> Column:
        """Return each case's maximum of `row_scores`, since one row at the threshold opens an incident."""
        scores = np.zeros(len(self.is_spoofed))
        np.maximum.at(scores, self.case_indices, row_scores)
        return scores

    def select_rows(self, rows: Column) -> "ClaimDataset":
        return ClaimDataset(self.features[rows], self.case_indices[rows], self.is_spoofed, self.capture_count)

    @classmethod
    def from_case_keys(
        cls, features: Column, keys: Iterable[Hashable], spoofed_ips: set[int], capture_count: int = 1
    ) -> "ClaimDataset":
        """Group the rows that have equal `keys`. The key of a spoofed case is its item of `spoofed_ips`."""
        indices_by_key: dict[Hashable, int] = {ip: index for index, ip in enumerate(sorted(spoofed_ips))}
        case_indices = np.array([indices_by_key.setdefault(key, len(indices_by_key)) for key in keys], np.int64)
        return cls(features, case_indices, np.arange(len(indices_by_key)) < len(spoofed_ips), capture_count)

    @classmethod
    def concatenate(cls, datasets: Sequence["ClaimDataset"]) -> "ClaimDataset":
        offsets = np.cumsum([0, *(len(dataset.is_spoofed) for dataset in datasets[:-1])])
        return cls(
            np.concatenate([dataset.features for dataset in datasets]),
            np.concatenate([dataset.case_indices + offset for dataset, offset in zip(datasets, offsets, strict=True)]),
            np.concatenate([dataset.is_spoofed for dataset in datasets]),
            sum(dataset.capture_count for dataset in datasets),
        )


def get_feature_directions() -> Mapping[str, int]:
    """Return each claim feature's monotonic constraint (-1, 0 or 1) by name, in column order."""
    return create_extractor(CLAIMS_EXTRACTOR).features


def select_features(features: Column, names: Sequence[str]) -> Column:
    """Return the columns `names` of the extractor's rows `features`."""
    all_names = list(get_feature_directions())
    return features[:, [all_names.index(name) for name in names]]


def load_networks(directories: Sequence[Path]) -> list[ClaimDataset]:
    """Return one dataset per network in the labelled `directories`."""
    captures = list_labelled_captures(directories)
    datasets = run_jobs(load_capture, [(capture,) for capture in captures], "reading")
    datasets_by_network = defaultdict(list)
    for capture, dataset in zip(captures, datasets, strict=True):
        datasets_by_network[capture.network].append(dataset)
    return list(map(ClaimDataset.concatenate, datasets_by_network.values()))


def load_capture(capture: LabelledCapture) -> ClaimDataset:
    attacker_macs = capture.parse_attacker_macs()
    spoofed_ips = capture.parse_spoofed_ips()
    if capture.label.kind != "spoof":
        attacker_macs.clear()
        spoofed_ips.clear()
    claims, features = extract_claims_from_file(capture.path)
    if not spoofed_ips:  # by default, every address that an attacker claims except its own
        attacker_claims = [claim for claim in claims if claim.sender in attacker_macs]
        spoofed_ips = {claim.ip for claim in attacker_claims} - {claim.own_ip for claim in attacker_claims}
    # An attacker's claim to a wrongly inferred next hop is neither spoofed nor benign, so it is excluded.
    has_label = [claim.sender not in attacker_macs or claim.ip in spoofed_ips or claim.is_stated for claim in claims]
    keys = (
        claim.ip if claim.sender in attacker_macs and claim.ip in spoofed_ips else (claim.ip, claim.mac)
        for claim in compress(claims, has_label)
    )
    return ClaimDataset.from_case_keys(features[np.array(has_label, bool)], keys, spoofed_ips)


def load_capture_bytes(label: Label, content: bytes) -> ClaimDataset:
    """Like `load_capture`, for a capture file's `content`."""
    with TemporaryDirectory() as directory:
        capture = LabelledCapture(Path(directory), label)
        capture.path.write_bytes(content)
        return load_capture(capture)


def extract_claims_from_file(path: Path) -> tuple[list[ClaimIdentity], Column]:
    return extract_claims(decode_batches(read_frames(path), Decoder(), str(path)))


def extract_claims(batches: Iterable[Packets]) -> tuple[list[ClaimIdentity], Column]:
    """Return the claims of one timeline, and one feature row per claim."""
    extractor = create_extractor(CLAIMS_EXTRACTOR)
    claims: list[ClaimIdentity] = []
    features = [np.zeros((0, len(extractor.features)), np.float32)]
    for findings in run_extractor(extractor, batches):
        assert isinstance(findings, Findings)
        claims += [ClaimIdentity.from_claim(subject) for subject in findings.subjects if isinstance(subject, Claim)]
        features.append(findings.features)
    return claims, np.concatenate(features)
