"""How an owner becomes trusted by learning."""

import numpy as np
import pytest

from arpwarden import SECOND
from arpwarden.bindings import table as table_module
from arpwarden.decode import clock as clock_module
from tests.support import wire
from tests.support.state import HOUR, KEY, build_table
from tests.support.wire import GATEWAY, GATEWAY_IP, LAPTOP, MONITOR, MONITOR_IP, SPARE


def build_hourly_requests(mac, ip, start_hour, end_hour):
    return [(hour * 3600 + 7, wire.build_request(mac, ip, "192.168.7.250")) for hour in range(start_hour, end_hour)]


@pytest.mark.parametrize(("hours", "expected_trust"), [(23, None), (25, "learned")])
def test_owner_is_trusted_after_24_hours(replay, hours, expected_trust):
    requests = build_hourly_requests(GATEWAY, GATEWAY_IP, 0, hours)
    (incident,) = replay(wire.merge_timelines(requests, wire.build_poisoning(hours * 3600))).get_incidents("spoof")
    assert incident["owner_mac"] == GATEWAY
    assert incident["owner_trust"] == expected_trust


def test_attacker_is_not_trusted_after_the_learning_period(replay):
    requests = build_hourly_requests(LAPTOP, GATEWAY_IP, 1, 40)
    reply = wire.build_reply(SPARE, GATEWAY_IP, MONITOR, MONITOR_IP)
    second_attack = [(40 * 3600 + 2 * index, reply) for index in range(10)]
    traffic = wire.merge_timelines(wire.build_poisoning(0), requests, second_attack)
    first, second = replay(traffic).get_incidents("spoof")
    assert first["suspect_mac"] == LAPTOP
    assert second["suspect_mac"] == SPARE
    assert second["owner_trust"] is None


def test_neither_party_to_a_conflict_becomes_trusted():
    table = build_table()
    table.bind(KEY, 10, 0, 0)
    table.bind(KEY, 11, HOUR, 0)
    table.record_conflict(KEY, HOUR, 10, 11)
    assert table.get_learned_owner(KEY, 100 * HOUR) is None


def test_undisputed_successor_is_trusted_after_another_24_hours():
    table = build_table()
    table.bind(KEY, 10, 0, 0)
    table.bind(KEY, 11, 30 * HOUR, 0)
    assert [table.get_learned_owner(KEY, hours * HOUR) for hours in (30, 31, 53, 54)] == [10, None, None, 11]


def test_flood_does_not_evict_established_binding(monkeypatch):
    monkeypatch.setattr(table_module, "CAPACITY", 100)
    table = build_table()
    table.bind(KEY, 10, 0, 0)
    for number in range(2, 1000):
        for clock in (25 * HOUR + number, 25 * HOUR + number + SECOND):
            table.bind((KEY[0], number), number, clock, 0)
    assert len(table.bindings) <= 100
    assert table.get_learned_owner(KEY, 26 * HOUR) == 10


def test_setting_the_date_does_not_move_the_live_clock(monkeypatch):
    steady_clock = clock_module.SteadyClock()
    today = clock_module.get_current_time()
    for date in (today, today + 10**15, 0):
        monkeypatch.setattr(clock_module, "get_current_time", lambda date=date: date)
        assert 0 <= steady_clock.advance(np.array([today, date])).max() < 5 * SECOND
