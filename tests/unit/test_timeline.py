"""The claim log, and the chart that is built from it."""

from itertools import groupby

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from arpwarden import SECOND
from arpwarden.reporting.html import claim_log
from arpwarden.reporting.html.claim_log import CLAIM, ClaimLog
from arpwarden.reporting.html.timeline import MAX_TICKS, WIDTH, TimeRange, build_timeline

TIMES = st.integers(0, 1 << 62) | st.integers(0, 100 * SECOND)
MACS = st.integers(1, 8)


def build_claims(rows):
    """`rows` are tuples of IP, MAC and time."""
    return np.array([(0, 0, *row) for row in rows], CLAIM)


def list_run_boundaries(claims):
    """Return the first and last (MAC, time) of each series of claims by one MAC."""
    runs = [list(run) for _, run in groupby(claims[["mac", "time"]].tolist(), key=lambda claim: claim[0])]
    return sorted({claim for run in runs for claim in (run[0], run[-1])}, key=lambda claim: claim[1])


def test_flood_of_addresses_does_not_evict_disputed_address(monkeypatch):
    monkeypatch.setattr(claim_log, "MAX_CLAIMS", 200)
    log = ClaimLog()
    disputed_claims = build_claims((1, 2 if time // 10 % 2 else 4, time) for time in range(100))
    log.add_claims(disputed_claims)
    for time in range(100, 1100):
        log.add_claims(build_claims([(time, 6, time)]))
    assert list_run_boundaries(log.get_claims(0, 1)) == list_run_boundaries(disputed_claims)
    assert sum(len(log.get_claims(0, ip)) for ip in range(1100)) <= 200
    assert not log.is_complete


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3)), min_size=1, max_size=60), st.integers(1, 30))
def test_reduced_history_is_suffix_of_changes(ips_and_macs, max_count):
    claims = build_claims((ip, mac, time) for time, (ip, mac) in enumerate(ips_and_macs))
    selected = claim_log._select_claims(claims, max_count)
    assert len(selected) == min(len(claims), max_count)
    for ip in (1, 2, 3):
        all_boundaries = list_run_boundaries(claims[claims["ip"] == ip])
        kept_boundaries = list_run_boundaries(selected[selected["ip"] == ip])
        assert kept_boundaries == all_boundaries[len(all_boundaries) - len(kept_boundaries) :]


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, WIDTH)), unique_by=lambda claim: claim[1]))
def test_bars_match_scalar_reference(macs_and_seconds):
    """The suspect, MAC 1, claims at both ends, so that one position is one second."""
    mac_by_second = {second: mac for mac, second in macs_and_seconds} | {0: 1, WIDTH: 1}
    claims = build_claims((1, mac, second * SECOND) for second, mac in mac_by_second.items())
    timeline = build_timeline(claims, 1, None, TimeRange(0, WIDTH * SECOND))
    expected = {}
    for second in range(WIDTH):
        expected[second] = mac_by_second.get(second) or expected[second - 1]
    drawn = [
        (position, track.mac)
        for track in timeline.tracks
        for bar in track.bars
        for position in range(bar.position, bar.position + bar.width)
    ]
    assert sorted(drawn) == list(expected.items())


@given(st.lists(st.tuples(st.just(1), MACS, TIMES), min_size=1), TIMES, TIMES)
def test_chart_stays_in_bounds_for_any_clock(rows, start, end):
    suspect_mac = rows[0][1]
    timeline = build_timeline(build_claims(rows), suspect_mac, None, TimeRange(start, end))
    assert timeline.tracks[0].mac == suspect_mac
    assert timeline.tracks[0].claim_count == sum(mac == suspect_mac for _, mac, _ in rows)
    assert all(0 <= bar.position < bar.position + bar.width <= WIDTH for track in timeline.tracks for bar in track.bars)
    assert len(timeline.ticks) <= MAX_TICKS + 1
