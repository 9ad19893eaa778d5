"""The dispatcher with its worker threads: reloads, stops and failing responders."""

import threading
import time
from contextlib import closing

import pytest

from arpwarden.plugin.registry import PluginConfig
from arpwarden.response import dispatcher as dispatcher_module
from arpwarden.response import worker as worker_module
from arpwarden.response.dispatcher import LiveEnvironment, ResponderDispatcher
from lab.agent import wait_until
from tests.support.dispatching import CollectingResponder, build_event, register_actors, register_responder
from tests.support.wire import ATTACK, GATEWAY, GATEWAY_IP


@pytest.fixture
def faults():
    return {}


@pytest.fixture
def network(monkeypatch):
    return register_actors(monkeypatch)


@pytest.fixture
def start_dispatcher(tmp_path, faults, monkeypatch):
    """Return a function that starts a live dispatcher, for which every incident but "closed" is open."""
    register_responder(monkeypatch, "collector", CollectingResponder)
    live = LiveEnvironment(tmp_path, lambda _: None, faults.__setitem__, "closed".__ne__, lambda _: False)
    return lambda **responders: closing(ResponderDispatcher(build_configs(**responders), "test", live=live))


def build_configs(**responders):
    return [PluginConfig("responder", name, settings) for name, settings in responders.items()]


def test_reload_reapplies_the_actions_of_open_incidents(start_dispatcher, network):
    with start_dispatcher(blocklist={}) as dispatcher:
        dispatcher.handle(build_event(incident="closed", suspect_mac="b"))
        dispatcher.handle(build_event(incident="one", suspect_mac="a", time="2020-01-01T00:00:00.000000Z"))
        wait_until(lambda: network.blocked)
        dispatcher.configure(build_configs(blocklist={"switch": "second"}), "test")
        wait_until(lambda: network.blocked == {"a": "second"})
    assert network.blocked == {}


def test_close_reaches_an_actor_whose_filter_excludes_it(start_dispatcher, network):
    with start_dispatcher(blocklist={"kinds": ["changed"]}) as dispatcher:
        dispatcher.handle(build_event("changed", incident="one", suspect_mac="a"))
        wait_until(lambda: network.blocked)
        dispatcher.handle(build_event("spoof", incident="one", event="close", why="quiet"))
        wait_until(lambda: not network.blocked)


def test_failed_undo_of_removed_actor_is_shown_and_retried(start_dispatcher, network):
    with start_dispatcher(blocklist={}) as dispatcher:
        dispatcher.handle(build_event(incident="one", suspect_mac="a"))
        wait_until(lambda: network.blocked)
        network.failing_undos.add("a")
        dispatcher.configure([], "test")
        wait_until(lambda: [status.state for status in dispatcher.list_actions()] == ["undo failed"])
        network.failing_undos.clear()
        wait_until(lambda: not network.blocked)


def test_corrupt_journal_is_kept_and_actor_is_in_dry_run_mode(start_dispatcher, faults, tmp_path):
    journal_path = tmp_path / "journal/arp_pin.json"
    journal_path.parent.mkdir()
    journal_path.write_text("{")
    with start_dispatcher(arp_pin={}) as dispatcher:
        assert list(dispatcher.workers) == ["arp_pin"]
        assert dispatcher.actor_workers == []
    assert "dry-run mode" in faults["responder arp_pin"]
    assert journal_path.read_text() == "{"


def test_no_event_is_dropped_at_shutdown(start_dispatcher, monkeypatch):
    monkeypatch.setattr(worker_module, "MAX_QUEUED_EVENTS", 10)
    release = threading.Event()
    with start_dispatcher(collector={}) as dispatcher:
        collector = dispatcher.workers["collector"].responder
        collector.before_handle = release.wait
        dispatcher.begin_shutdown()
        for number in range(100):
            dispatcher.handle(build_event(event="close", frame=number))
        release.set()
    assert len(collector.events) == 100


@pytest.mark.parametrize("is_blocked", [False, True])
def test_slow_responder_gets_its_remaining_events_at_the_next_start(start_dispatcher, monkeypatch, is_blocked):
    release = threading.Event()
    with monkeypatch.context() as patch, start_dispatcher(collector={}) as dispatcher:
        patch.setattr(dispatcher_module, "STOP_TIMEOUT_SECONDS", 0.1)
        if is_blocked:
            patch.setattr(dispatcher_module, "CLOSE_TIMEOUT_SECONDS", 0.1)
        slow = dispatcher.workers["collector"].responder
        slow.before_handle = release.wait if is_blocked else lambda: time.sleep(0.02)
        for number in range(100):
            dispatcher.handle(build_event(event="close", frame=number))
    handled = list(slow.events)
    release.set()
    assert len(handled) < 100
    for _ in range(2):
        with start_dispatcher(collector={}) as dispatcher:
            successor = dispatcher.workers["collector"].responder
        handled += successor.events
    assert [event.frame for event in handled] == list(range(100))


def test_traceback_of_failing_responder_is_logged_once(start_dispatcher, faults, caplog):
    with start_dispatcher(collector={}) as dispatcher:
        dispatcher.workers["collector"].responder.before_handle = lambda: 1 / 0
        for _ in range(3):
            dispatcher.handle(build_event())
    (record,) = caplog.records
    assert record.exc_info[0] is ZeroDivisionError
    assert "ZeroDivisionError" in faults["responder collector"]


def test_actors_are_in_dry_run_mode_in_a_replay(replay):
    result = replay(ATTACK, "--respond", "arp_pin", config=f"inventory: [{{ip: {GATEWAY_IP}, mac: '{GATEWAY}'}}]")
    (action,) = [line for line in result.lines if line["event"] == "action"]
    assert action["actor"] == "arp_pin"
    assert action["action"] == f"Dry run: would pin {GATEWAY_IP} to {GATEWAY}."
    assert result.lines[result.lines.index(action) - 1]["incident"] == action["incident"]


def test_unreachable_collector_is_a_fault_without_traceback(start_dispatcher, faults, caplog, tmp_path):
    with start_dispatcher(syslog={"path": str(tmp_path / "missing.sock")}):
        wait_until(lambda: faults)
    assert "cannot send" in faults["responder syslog"]
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
