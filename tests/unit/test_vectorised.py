"""`LastSeenCache`, `KeyCounter` and the grouping of hashes, against scalar reference implementations."""

from collections import Counter
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arpwarden_plugins.extractors.claims.key_counter import OVERFLOW_ID, KeyCounter
from arpwarden_plugins.extractors.claims.last_seen_cache import NEVER, SLOT_BITS, LastSeenCache, hash_pairs
from arpwarden_plugins.extractors.hosts import hash_groups
from arpwarden_plugins.extractors.hosts.headers import hash_columns

BATCH_RANGES = st.lists(st.integers(0, 60), max_size=6).map(lambda bounds: list(pairwise([0, *sorted(bounds), 60])))
CACHE_ACCESSES = st.lists(st.tuples(st.integers(0, 2), st.integers(1, 2), st.booleans()), min_size=60, max_size=60)


def hash_values(values):
    return hash_pairs(np.array(values, np.int64), np.zeros(len(values), np.int64))


@given(CACHE_ACCESSES, BATCH_RANGES)
def test_last_seen_cache_matches_reference(accesses, batch_ranges):
    slots = {}
    expected = []
    for now, (slot, tag, is_write) in enumerate(accesses):
        stored_tag, stored_clock = slots.get(slot, (None, 0))
        expected.append(now - stored_clock if stored_tag == tag else NEVER)
        if is_write:
            slots[slot] = tag, now

    keys = np.array([slot << (64 - SLOT_BITS) | tag for slot, tag, _ in accesses], np.uint64)
    write_mask = np.array([is_write for *_, is_write in accesses])
    cache = LastSeenCache()
    actual = []
    for start, end in batch_ranges:
        writes = np.flatnonzero(write_mask[start:end])
        batch = keys[start:end]
        ages = cache.compute_ages(np.arange(start, end), batch, np.arange(end - start), batch[writes], writes)
        actual += ages.tolist()
    assert actual == expected


@given(st.lists(st.integers(0, 4), min_size=60, max_size=60), st.integers(0, 20), st.integers(1, 9), BATCH_RANGES)
def test_key_counter_samples_on_schedule_and_answers_as_of_sampled_frame(values, interval, step, batch_ranges):
    schedule = {}
    expected = []
    for now, value in enumerate(values):
        count = values[: now + 1].count(value)
        due_clock, due_count = schedule.get(value, (0, 0))
        if now >= due_clock or count >= due_count:
            expected.append((now, count, max(row for row in range(now + 1) if values[row] == values[0])))
            schedule[value] = now + interval, count + step
            if value == 4:
                schedule[values[0]] = 0, 0

    counter = KeyCounter(16, print)
    actual = []
    first_id = None
    for start, end in batch_ranges:
        rows = np.arange(start, end)
        for row, key_id in counter.sample_frames(hash_values(values[start:end]), rows, rows):
            first_id = key_id if first_id is None else first_id
            actual.append((start + row, counter.get_count(key_id), counter.get_last_clock(first_id)))
            counter.schedule_sample(key_id, start + row + interval, counter.get_count(key_id) + step)
            if values[start + row] == 4:
                counter.schedule_now(first_id)
    assert actual == expected


@pytest.mark.parametrize("batch_count", [1, 7, 100])
def test_full_key_counter_evicts_flood_and_keeps_established_key(batch_count):
    values = [0, 0, *range(1, 1000), 0]
    clock = np.array([0, *range(10**6, 10**6 + 1001)])
    evicted = []
    counter = KeyCounter(40, evicted.append)
    for rows in np.array_split(np.arange(len(values)), batch_count):
        for row, key_id in counter.sample_frames(hash_values(values)[rows], rows, clock[rows]):
            counter.values[key_id] = values[rows[row]]
            last_count = counter.get_count(key_id)
    assert last_count == 3
    assert len(counter.values) == 40
    assert sorted([*evicted, *counter.values.values()]) == list(range(1000))


@pytest.mark.parametrize("batch_count", [1, 7, 100])
def test_new_keys_are_rate_limited_per_group(batch_count):
    values = np.arange(3000) % 600
    groups = (values == 599).astype(int)
    counter = KeyCounter(1000, print)
    admitted_rows = []
    for rows in np.array_split(np.arange(3000), batch_count):
        for row, key_id in counter.sample_frames(hash_values(values[rows]), groups[rows], rows * 1000):
            counter.schedule_sample(key_id, NEVER, NEVER)
            if key_id != OVERFLOW_ID:
                admitted_rows.append(rows[row])
    assert admitted_rows == [*range(256), 599, *range(1000, 1199), *range(1456, 1513), *range(2113, 2200)]


def test_key_counter_stays_consistent_after_an_exception_of_its_caller():
    counter = KeyCounter(16, print)
    rows = np.arange(6)
    with closing(counter.sample_frames(hash_values([1, 2, 3, 1, 2, 3]), rows, rows)) as samples:
        _, first_id = next(samples)
        counter.schedule_sample(first_id, NEVER, NEVER)
    assert counter.get_count(first_id) == 2
    rows = np.arange(3)
    samples = counter.sample_frames(hash_values([3, 1, 2]), rows, rows + 6)
    assert [(row, counter.get_count(key_id)) for row, key_id in samples] == [(0, 3), (2, 3)]


@given(st.lists(st.integers(0, 20), max_size=60), st.lists(st.integers(0, 20), max_size=5))
def test_hash_groups_match_reference(values, members):
    hashes = hash_columns(np.array(values, np.int64))
    counts = Counter(values)
    first_indices, group_indices = hash_groups.group_hashes(hashes)
    assert first_indices[group_indices].tolist() == [values.index(value) for value in values]
    assert hash_groups.get_group_sizes(hashes).tolist() == [counts[value] for value in values]
    frequent_indices = {index for index, value in enumerate(values) if counts[value] >= 3}
    assert frequent_indices <= set(hash_groups.find_possibly_frequent(hashes, 3).tolist())
    member_indices = {index for index, value in enumerate(values) if value in members}
    member_hashes = hash_columns(np.array(members, np.int64))
    assert member_indices <= set(hash_groups.find_possible_members(hashes, member_hashes).tolist())
