"""Extracts labelled rows from one benign capture, both unchanged and with injected attacks. Writes no file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, islice, pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arpwarden import SECOND, Column, Frames, Packets, ip_text, mac_text
from arpwarden.decode import Decoder
from arpwarden.decode.clock import Clock
from arpwarden_training.data.claim_dataset import ClaimDataset, ClaimIdentity, extract_claims
from arpwarden_training.data.extraction import decode_batches, read_frames
from arpwarden_training.simulator.random_source import RandomSource
from arpwarden_training.site.attack_injection import InjectedAttack, inject_attack
from arpwarden_training.site.capture_slices import CapturedFrame, CaptureSlice
from arpwarden_training.site.shipped_model import load_shipped_model, score_claims

MAX_SLICES_PER_SECTION = 12
MIN_SLICE_MICROSECONDS = 300 * SECOND
MIN_SLICE_FRAMES = 200
ATTEMPTS_PER_ATTACK = 4  # many attacks leave no evidence at the sensor
LINKTYPE_ETHERNET = 1
FRAME_COLUMNS = "start", "length", "number", "time", "link", "interface", "vlan", "outgoing"


class FlaggedClaim(NamedTuple):
    """A real claim that the shipped model scores as a spoof, with the first frame at which it does."""

    file: Path
    frame: int
    ip: str
    suspect_mac: str


class CaptureSection(NamedTuple):
    """The rows of consecutive frames. Each section has its own extractor, so no state leaks between sections."""

    real: ClaimDataset
    # Slices without an attack, serialised like the attacked ones so that the encoding does not predict the label.
    benign_slices: list[ClaimDataset]
    attacked_slices: list[ClaimDataset]
    flagged_claims: list[FlaggedClaim]


def load_sections(path: Path, boundaries: Sequence[float], max_attacks: int, seed: str) -> list[CaptureSection]:
    """Cut the capture at `boundaries`, which are fractions of its frames. Inject up to `max_attacks` per section."""
    clock = Clock()
    frame_count = 0
    for frames in read_frames(path):
        clock.advance(frames.time)
        frame_count = int(frames.number[-1])
    sections = []
    for start, stop in pairwise(boundaries):
        frame_numbers = range(1 + round(start * frame_count), 1 + round(stop * frame_count))
        duration = clock.now * len(frame_numbers) // max(frame_count, 1)
        sections.append(_load_section(path, frame_numbers, duration, max_attacks, seed))
    return sections


def _load_section(path: Path, frame_numbers: range, duration: int, max_attacks: int, seed: str) -> CaptureSection:
    slices = _create_slices(frame_numbers, duration, min(MAX_SLICES_PER_SECTION, max_attacks))
    claims, features = extract_claims(_decode_section(path, frame_numbers, slices))
    real = _build_dataset(claims, features)
    real.capture_count = 1 if frame_numbers.start == 1 else 0
    section = CaptureSection(real, [], [], _find_flagged_claims(path, claims, features))
    rng = RandomSource(f"{seed}/{frame_numbers.start}")
    attacks_per_slice = max_attacks // len(slices)
    for capture_slice in slices:
        if frames := capture_slice.get_frames():
            attempts = (inject_attack(frames, rng) for _ in range(attacks_per_slice * ATTEMPTS_PER_ATTACK))
            attacks = islice(filter(None, attempts), attacks_per_slice)
            section.attacked_slices.extend(map(_build_attack_dataset, attacks))
            section.benign_slices.append(_build_dataset(*_extract_slice_claims(frames)))
    return section


def _create_slices(frame_numbers: range, duration: int, max_count: int) -> list[CaptureSlice]:
    """Divide `frame_numbers`, which span about `duration` microseconds, into equal slices."""
    count = max(min(duration // MIN_SLICE_MICROSECONDS, len(frame_numbers) // MIN_SLICE_FRAMES, max_count), 1)
    boundaries = [frame_numbers.start + len(frame_numbers) * index // count for index in range(count + 1)]
    return [CaptureSlice(range(start, stop)) for start, stop in pairwise(boundaries)]


def _decode_section(path: Path, frame_numbers: range, slices: list[CaptureSlice]) -> Iterator[Packets]:
    """Yield the packets of `frame_numbers`, and also add them to `slices`."""
    batches = takewhile(lambda frames: frames.number[0] < frame_numbers.stop, read_frames(path, log_warnings=False))
    section_batches = (_select_frames(frames, frame_numbers) for frames in batches)
    for packets in decode_batches(section_batches, Decoder(), str(path)):
        for capture_slice in slices:
            capture_slice.add(packets)
        yield packets


def _select_frames(frames: Frames, frame_numbers: range) -> Frames:
    rows = slice(*frames.number.searchsorted([frame_numbers.start, frame_numbers.stop]))
    columns = {name: getattr(frames, name) for name in FRAME_COLUMNS}
    return replace(frames, **{name: column[rows] for name, column in columns.items() if column is not None})


def _extract_slice_claims(frames: Sequence[CapturedFrame]) -> tuple[list[ClaimIdentity], Column]:
    contents = [captured.to_bytes() for captured in frames]
    lengths = np.array(list(map(len, contents)))
    batch = Frames(
        data=np.frombuffer(b"".join(contents), np.uint8),
        start=lengths.cumsum() - lengths,
        length=lengths,
        number=np.arange(len(frames)) + 1,
        time=np.array([round(captured.time * SECOND) for captured in frames]),
        link=np.full(len(frames), LINKTYPE_ETHERNET),
        interface=np.zeros(len(frames), np.int64),
    )
    return extract_claims([Decoder().decode(batch)])


def _build_attack_dataset(attack: InjectedAttack) -> ClaimDataset:
    """Keep only the claims that the attack affects, since the section's real rows include the others."""
    claims, features = _extract_slice_claims(attack.frames)
    # As for labelled captures, an attacker's claim to a wrongly inferred next hop is excluded.
    is_affected = [
        claim.ip in attack.spoofed_ips or (claim.sender in attack.attacker_macs and claim.is_stated) for claim in claims
    ]
    return _build_dataset(list(compress(claims, is_affected)), features[np.array(is_affected, bool)], attack)


def _build_dataset(
    claims: Sequence[ClaimIdentity], features: Column, attack: InjectedAttack | None = None
) -> ClaimDataset:
    attacker_macs = attack.attacker_macs if attack else set()
    spoofed_ips = attack.spoofed_ips if attack else set()
    keys = (
        claim.ip if claim.sender in attacker_macs and claim.ip in spoofed_ips else (claim.segment, claim.ip, claim.mac)
        for claim in claims
    )
    return ClaimDataset.from_case_keys(features, keys, spoofed_ips, capture_count=0)


def _find_flagged_claims(path: Path, claims: Sequence[ClaimIdentity], features: Column) -> list[FlaggedClaim]:
    model = load_shipped_model()
    first_frames: dict[tuple[int, int], int] = {}
    for claim in compress(claims, score_claims(model, features) >= model.card.threshold):
        first_frames.setdefault((claim.ip, claim.sender), claim.frame)
    return [FlaggedClaim(path, frame, ip_text(ip), mac_text(mac)) for (ip, mac), frame in first_frames.items()]
