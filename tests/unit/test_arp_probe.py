"""The incidents that `arp_probe` acts on, its schedule and its rate limits."""

from concurrent.futures import Future
from threading import Event
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from arpwarden.plugin.registry import PluginConfig
from arpwarden_plugins.responders import arp_probe
from arpwarden_plugins.responders.arp_probe import RoundSchedule, rounds
from arpwarden_plugins.responders.neighbours.frames import Endpoint
from tests.support.dispatching import build_event
from tests.support.wire import BROADCAST_MAC, GATEWAY, GATEWAY_IP, LAPTOP, ZERO_MAC


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    for module in (arp_probe, rounds):
        monkeypatch.setattr(module, "time", clock)
    return clock


def build_round(first_mac, last_mac):
    return rounds.Round(None, Endpoint(first_mac, bytes(4)), Endpoint(last_mac, bytes(4)), None)


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "spoof"},
        {"kind": "scan"},
        {"owner_trust": "own"},
        {"owner_mac": None},
        {"owner_mac": "01:00:5e:00:00:01"},
        {"suspect_mac": None},
        {"suspect_mac": GATEWAY},
        {"suspect_mac": BROADCAST_MAC},
        {"suspect_mac": ZERO_MAC},
        {"tunnel": "VXLAN 42"},
        {"ip": "169.254.0.9"},
    ],
    ids=str,
)
def test_no_probe_is_planned(fields):
    actor = PluginConfig("responder", "arp_probe").start()
    event = build_event("changed", ip=GATEWAY_IP, owner_mac=GATEWAY, suspect_mac=LAPTOP)
    assert actor.plan(event)
    assert actor.plan(replace(event, **fields)) is None


@pytest.mark.parametrize(("both_answer", "expected"), [(False, [0, 5, 15, 45, 105, 225]), (True, [0])])
def test_rounds_end(clock, both_answer, expected):
    schedule = RoundSchedule()
    result = Future()
    result.set_result(both_answer)
    start_times = []
    for clock.seconds in range(2000):
        if schedule.is_due():
            schedule.record_round(result)
            start_times.append(clock.seconds)
    assert start_times == expected


def test_failed_round_is_reported_once(clock):
    schedule = RoundSchedule()
    result = Future()
    result.set_exception(OSError("no such device"))
    schedule.record_round(result)
    with pytest.raises(OSError, match="no such device"):
        schedule.is_due()
    clock.seconds = 5
    assert schedule.is_due()


def test_mac_is_in_one_round_in_five_seconds(clock, monkeypatch):
    monkeypatch.setattr(rounds, "send_round", lambda _: False)
    runner = rounds.RoundRunner()
    runner.start_round(build_round(b"a", b"b")).result()
    clock.seconds = 4.9
    assert not runner.can_start(b"a", b"c")
    assert not runner.can_start(b"c", b"b")
    assert runner.can_start(b"c", b"d")
    clock.seconds = 5
    assert runner.can_start(b"a", b"b")


def test_two_rounds_run_at_a_time(monkeypatch):
    release = Event()
    monkeypatch.setattr(rounds, "send_round", lambda _: release.wait(20))
    runner = rounds.RoundRunner()
    first = runner.start_round(build_round(b"a", b"b"))
    runner.start_round(build_round(b"c", b"d"))
    assert not runner.can_start(b"e", b"f")
    release.set()
    first.result()
    assert runner.can_start(b"e", b"f")
