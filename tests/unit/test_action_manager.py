"""Reconciliation of actions with incidents, on a simulated clock."""

import json
from types import SimpleNamespace

import pytest

from arpwarden import Context
from arpwarden.plugin.registry import PluginConfig
from arpwarden.response import action_executor, action_manager
from arpwarden.response.action_manager import ActionManager
from arpwarden.response.journal import Journal, get_journal_settings
from arpwarden.response.recovery import list_journalled_actions, undo_journalled_actions
from tests.support.dispatching import build_event, register_actors


class Harness:
    """Drives an action manager as its worker does. Devices whose MAC starts with "critical" are critical."""

    def __init__(self, state_directory, monkeypatch):
        self.state_directory = state_directory
        self.network = register_actors(monkeypatch)
        self.network.on_apply = self._assert_journalled
        self.reports = []
        self.warnings = []
        self.now = 1.0
        for module in (action_manager, action_executor):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now))
        self.start()

    def start(self, name="blocklist", **settings):
        self.name = name
        config = PluginConfig("responder", name, {"max_actions": 2} | settings)
        self.manager = ActionManager(
            config,
            config.start(),
            Journal(self.state_directory, name, get_journal_settings(config)),
            lambda event: self.reports.append(event.action),
            lambda event: (event.suspect_mac or "").startswith("critical"),
        )
        self.manager.start(Context("test", None, self.warnings.append))

    @property
    def blocked(self):
        return set(self.network.blocked)

    @property
    def journalled(self):
        return {action.details["mac"] for action in Journal(self.state_directory, self.name).actions}

    def open_incident(self, incident, mac="a", **fields):
        self.manager.handle(build_event(incident=incident, suspect_mac=mac, **fields))
        self.reconcile_actions()

    def close_incident(self, incident, why="quiet"):
        self.manager.handle(build_event(incident=incident, event="close", why=why))
        self.reconcile_actions()

    def advance(self, seconds):
        self.now += seconds
        self.manager.tick()
        self.reconcile_actions()

    def reconcile_actions(self):
        while self.manager.reconcile_actions():
            pass

    def _assert_journalled(self, action):
        assert action.details["mac"] in self.journalled


@pytest.fixture
def harness(tmp_path, monkeypatch):
    return Harness(tmp_path, monkeypatch)


def test_action_is_undone_after_its_last_incident(harness):
    harness.open_incident("one")
    harness.open_incident("two")
    harness.close_incident("one")
    harness.advance(5)
    assert harness.blocked == {"a"}
    harness.close_incident("two")
    assert harness.blocked == set()
    assert harness.journalled == set()
    assert harness.reports == ["Blocked.", "Undid block a: the incident is over."]


def test_action_follows_a_change_of_suspect(harness):
    harness.open_incident("one", "a")
    harness.open_incident("one", "b", event="update")
    assert harness.blocked == {"b"}
    assert harness.journalled == {"b"}


def test_hold_doubles_each_time_an_attack_recurs(harness):
    harness.open_incident("first")
    harness.close_incident("first")
    assert harness.blocked == set()
    for hold_seconds in (600, 1200):
        harness.open_incident("recurrence")
        harness.close_incident("recurrence")
        harness.advance(hold_seconds - 1)
        assert harness.blocked == {"a"}
        harness.advance(1)
        assert harness.blocked == set()


def test_hold_survives_a_reload(harness):
    for _ in range(2):
        harness.open_incident("one")
        harness.close_incident("one")
    predecessor = harness.manager
    predecessor.close()
    harness.start(max_actions=3)
    harness.manager.inherit_holds(predecessor)
    harness.advance(599)
    assert harness.blocked == {"a"}
    harness.advance(1)
    assert harness.blocked == set()


def test_open_incident_is_acted_on_however_old_its_last_event(harness):
    harness.open_incident("one", time="2020-01-01T00:00:00.000000Z")
    assert harness.blocked == {"a"}


def test_test_event_applies_nothing(harness):
    harness.open_incident("one", test=True)
    assert harness.blocked == set()


def test_limit_is_reported_and_waiting_action_gets_the_next_slot(harness):
    for mac in "abc":
        harness.open_incident(mac, mac)
    harness.advance(20)
    assert harness.blocked == {"a", "b"}
    assert "max_actions (2) is reached" in harness.warnings[0]
    harness.close_incident("a", "accepted")
    harness.advance(10)
    assert harness.blocked == {"b", "c"}


def test_critical_device_preempts_only_ordinary_ones(harness):
    for mac in ("a", "b", "critical 1"):
        harness.open_incident(mac, mac)
    assert harness.blocked == {"a", "critical 1"}
    for mac in ("critical 2", "critical 3"):
        harness.open_incident(mac, mac)
    harness.advance(20)
    assert harness.blocked == {"critical 1", "critical 2"}
    assert harness.warnings


def test_declined_critical_action_preempts_nothing(harness):
    harness.network.declined.add("critical")
    for mac in ("a", "b", "critical"):
        harness.open_incident(mac, mac)
    harness.advance(20)
    assert harness.reports == ["Blocked.", "Blocked.", "Did not block critical: not now."]


def test_preconditions_are_checked_in_batches_with_critical_devices_first(harness):
    harness.start("probing")
    harness.network.offline.update(map(str, range(600)))
    for mac in (*harness.network.offline, "critical"):
        harness.manager.handle(build_event(incident=mac, suspect_mac=mac))
    harness.manager.reconcile_actions()
    assert harness.blocked == {"critical"}
    harness.reconcile_actions()
    assert len(harness.network.batch_sizes) == 10
    assert harness.journalled == {"critical"}
    harness.advance(60)
    assert harness.network.batch_sizes[10:] == [1, action_manager.MAX_RETRIES_PER_TICK]


def test_declined_action_is_reported_once_and_retried(harness):
    harness.network.declined.add("a")
    harness.open_incident("one")
    harness.advance(20)
    harness.network.declined.clear()
    harness.advance(20)
    assert harness.blocked == {"a"}
    assert harness.reports == ["Did not block a: not now.", "Blocked."]


def end_incident(harness):
    harness.close_incident("one")


def release_action(harness):
    harness.manager.release_actions(lambda *_: True, "cleared")


def fail_precondition(harness):
    harness.network.offline.add("a")
    harness.advance(1)


def restart_manager(harness):
    harness.manager.close()
    harness.start("probing")


@pytest.mark.parametrize("cause_undo", [end_incident, release_action, fail_precondition, restart_manager])
def test_failed_undo_is_shown_and_retried(harness, cause_undo):
    harness.start("probing")
    harness.open_incident("one")
    harness.network.failing_undos.add("a")
    cause_undo(harness)
    harness.advance(5)
    (status,) = harness.manager.list_actions()
    assert status.state == "undo failed"
    assert status.error == "OSError: switch unreachable"
    assert harness.journalled == {"a"}
    assert harness.warnings
    harness.network.failing_undos.clear()
    harness.advance(10)
    assert harness.blocked == set()
    assert any(report.startswith("Undid block a") for report in harness.reports)


def test_leftover_action_is_undone_with_the_options_that_applied_it(harness):
    harness.open_incident("one")
    harness.start(switch="second")
    assert harness.blocked == set()
    assert harness.journalled == set()


def test_nothing_is_applied_if_the_journal_cannot_be_written(harness):
    (harness.state_directory / "journal").write_text("not a directory")
    harness.open_incident("one")
    assert harness.blocked == set()
    assert "block a" in harness.warnings[0]


def test_recovery_continues_after_a_failed_undo(harness):
    for mac in "ab":
        harness.open_incident(mac, mac)
    harness.network.failing_undos.add("a")
    result = undo_journalled_actions(harness.state_directory)
    assert [status.action for status in result.undone] == ["block b"]
    assert result.errors == ["failed to undo 'block a': switch unreachable"]
    assert harness.journalled == {"a"}


@pytest.mark.parametrize("is_clean_stop", [True, False])
@pytest.mark.parametrize(("name", "blocked_while_stopped"), [("blocklist", {"a"}), ("probing", set())])
def test_retained_action_outlasts_incident_and_restart(harness, name, blocked_while_stopped, is_clean_stop):
    harness.start(name, until_released=True)
    harness.open_incident("one")
    harness.close_incident("one")
    harness.advance(10**6)
    assert harness.blocked == {"a"}
    if is_clean_stop:
        harness.manager.close()
    undo_journalled_actions(harness.state_directory)
    assert harness.blocked == blocked_while_stopped

    harness.start(name, until_released=True)
    harness.advance(1)
    assert harness.blocked == {"a"}
    release_action(harness)
    assert harness.blocked == set()
    assert harness.journalled == set()


def test_retained_action_is_released_by_id_while_stopped(harness):
    harness.start(until_released=True)
    for mac in "ab":
        harness.open_incident(mac, mac)
    harness.manager.close()
    first, _ = list_journalled_actions(harness.state_directory)
    undo_journalled_actions(harness.state_directory, [first.id])
    assert harness.blocked == {"b"}
    assert harness.journalled == {"b"}


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, {}), ({"until_released": True, "switch": "second"}, {"a": "second"})]
)
def test_retained_action_follows_changed_options(harness, settings, expected):
    harness.start(until_released=True)
    harness.open_incident("one")
    harness.manager.close()
    harness.start(**settings)
    harness.advance(1)
    assert harness.network.blocked == expected


def test_journal_has_only_settings_that_release_0_1_accepts(harness):
    harness.start(until_released=True, kinds=["spoof"], switch="second")
    harness.open_incident("one")
    content = json.loads((harness.state_directory / "journal/blocklist.json").read_text())
    assert content["version"] == 1
    assert content["settings"] == {"switch": "second"}
    assert content["actions"][0].items() >= {"description": "block a", "details": {"mac": "a"}}.items()


def test_journal_of_second_instance_names_its_plugin(harness):
    """Release 0.1 rejects the key `plugin`, so it never undoes these actions with a plugin of the instance's name."""
    harness.start("probing", plugin="blocklist")
    harness.open_incident("one")
    content = json.loads((harness.state_directory / "journal/probing.json").read_text())
    assert content["settings"] == {"plugin": "blocklist"}
    undo_journalled_actions(harness.state_directory)
    assert harness.blocked == set()
