"""Selection of the frames of a flood that are copied as evidence."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arpwarden import SECOND
from arpwarden.decode.frame_sampler import (
    MAX_FRAMES_PER_CLAIM,
    MAX_FRAMES_PER_CLASS,
    MAX_FRAMES_PER_SENDER,
    UNSAMPLED_FRAMES_PER_SECOND,
    FrameSampler,
    hash_columns,
)


def sample_frames(seconds, senders, claims, batch_boundaries=()):
    sampler = FrameSampler()
    clock = (np.array(seconds) * SECOND).astype(np.int64)
    columns = clock, hash_columns(np.array(senders)), hash_columns(np.array(senders), np.array(claims))
    batches = pairwise(sorted({0, *batch_boundaries, len(seconds)}))
    return np.concatenate([sampler.sample_frames(*(column[start:end] for column in columns)) for start, end in batches])


def sample_frames_scalar(seconds, senders, claims):
    counts = Counter()
    known_senders = set()
    first_seconds = {}
    for second, sender, claim in zip(map(int, seconds), senders, zip(senders, claims, strict=True), strict=True):
        counts[second] += 1
        if counts[second] <= UNSAMPLED_FRAMES_PER_SECOND:
            known_senders.add(sender)
            yield True
            continue
        is_repeated = first_seconds.setdefault(claim, second) < second
        limits = {
            ("claim", claim): MAX_FRAMES_PER_CLAIM,
            ("sender", sender, is_repeated): MAX_FRAMES_PER_SENDER,
            ("class", is_repeated): MAX_FRAMES_PER_CLASS,
        }
        is_selected = is_repeated or sender in known_senders
        for key, limit in limits.items():
            if is_selected:
                counts[second, key] += 1
                is_selected = counts[second, key] <= limit
        yield is_selected


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 20), st.integers(1, 6), st.lists(st.integers(0, 3000), max_size=9))
def test_sampler_matches_scalar_version_for_any_batch_boundaries(seed, sender_count, claim_count, batch_boundaries):
    random = np.random.default_rng(seed)
    columns = (
        np.sort(random.exponential(2, 3000)).tolist(),
        random.integers(sender_count, size=3000).tolist(),
        random.integers(claim_count, size=3000).tolist(),
    )
    assert sample_frames(*columns, batch_boundaries).tolist() == list(sample_frames_scalar(*columns))


@pytest.mark.parametrize(
    ("sender_count", "claim_count", "min_attack_frames"),
    [(1, 1, 7), (1, 1 << 32, 7), (1 << 46, 1 << 32, 7), (1, 254, 7), (5000, 1, 0)],  # the last hides one more repeater
)
def test_flood_sample_is_bounded_and_includes_a_repeated_claim(sender_count, claim_count, min_attack_frames):
    random = np.random.default_rng(0)
    frame_count = 200_000
    senders = random.integers(sender_count, size=frame_count)
    claims = random.integers(claim_count, size=frame_count)
    attack = slice(15_000, None, 20_000)
    senders[attack] = -1
    claims[attack] = 1 << 40
    is_selected = sample_frames(np.arange(frame_count) / 20_000, senders, claims)
    assert is_selected.sum() <= 10 * (UNSAMPLED_FRAMES_PER_SECOND + 2 * MAX_FRAMES_PER_CLASS)
    assert is_selected[attack].sum() >= min_attack_frames
