"""What the state store keeps, when it writes, and what release 0.1 needs of its file."""

import os
import sqlite3
import subprocess
from contextlib import closing
from typing import Literal

import msgspec
import pytest
from msgspec.structs import replace

from arpwarden import SECOND, InputError
from arpwarden.service.state_store import StateStore
from tests.support.environment import ROOT, require
from tests.support.state import EVENT, HOUR, KEY, build_table


class Release01Event(msgspec.Struct):
    """The fields whose values release 0.1 restricts. It discards the file if one row of `events` is invalid."""

    event: Literal["open", "update", "close", "action", "heartbeat"]
    kind: Literal["spoof", "conflict", "changed", "scan", "flood", "new_device", "new_router", "anomaly", "sensor"]
    severity: Literal["info", "low", "medium", "high", "critical"]
    owner_trust: Literal["own", "accepted", "inventory", "shared", "learned"] | None
    attribution: Literal["corroborated", "unverified"]
    time: str
    frame: int


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.db"


def open_store(path, table=None, warn=pytest.fail, export_states=dict):
    return closing(StateStore(path, table or build_table(), warn, export_states))


def read_schema(path):
    with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as connection:
        return set(connection.execute("SELECT sql FROM sqlite_master")), *connection.execute("PRAGMA user_version")


def test_only_observed_time_counts_across_restarts(path):
    owners = []
    for _ in range(3):
        table = build_table()
        with open_store(path, table) as store:
            table.bind(KEY, 10, 0, 0)
            owners.append(table.get_learned_owner(KEY, 10 * HOUR))
            store.save(10 * HOUR)
    assert owners == [None, None, 10]


def test_all_state_is_restored(path):
    saved = build_table()
    with open_store(path, saved, export_states=lambda: {"dhcp": b"[1]"}) as store:
        saved.bind(KEY, 10, -25 * HOUR, 4)
        saved.bind(KEY, 11, 0, 5)
        saved.record_conflict(KEY, 0, 11)
        saved.record_device(KEY, 6)
        saved.accepted[KEY] = 12
        store.save(0, [EVENT], everything=True)
    loaded = build_table()
    with open_store(path, loaded) as store:
        assert store.list_unclosed_incidents() == [EVENT]
        assert store.component_states == {"dhcp": b"[1]"}
    assert loaded.bindings == saved.bindings
    assert loaded.devices == saved.devices
    assert loaded.accepted == saved.accepted
    assert loaded.bindings[KEY].owner == 10
    assert loaded.bindings[KEY].barred == (11,)


def test_state_of_disabled_inspector_is_kept(path):
    for states in ({"dhcp": b"[1]"}, {"dns": b"[2]"}):
        with open_store(path, export_states=states.copy) as store:
            store.save(HOUR)
    with open_store(path) as store:
        assert store.component_states == {"dhcp": b"[1]", "dns": b"[2]"}


def test_stable_network_is_written_once_an_hour(path):
    table = build_table()
    log_sizes = set()
    with open_store(path, table, export_states=lambda: {"dhcp": b"[1]"}) as store:
        for second in range(0, 3 * 3600, 10):
            table.bind(KEY, 10, second * SECOND, second)
            store.save(second * SECOND)
            if second >= 300:  # after the first save of the inspector's state
                log_sizes.add(path.with_name("state.db-wal").stat().st_size)
    assert len(log_sizes) == 3


def test_unknown_kind_is_stored_in_a_form_that_release_0_1_reads(path):
    event = replace(EVENT, kind="third_party_attack")
    with open_store(path, export_states=lambda: {"dhcp": b"[1]"}) as store:
        store.save(0, [event], everything=True)
    with open_store(path) as store:
        assert store.get_history("abc") == [event]

    statements, version = read_schema(path)
    expected_statements, expected_version = read_schema(ROOT / "tests/stored/0.1/state/state.db")
    assert statements >= expected_statements
    assert version == expected_version
    with closing(sqlite3.connect(path)) as connection:
        ((text,),) = connection.execute("SELECT event FROM events")
    assert msgspec.json.decode(text, type=Release01Event).kind == "anomaly"


def test_stored_event_of_unknown_kind_is_loaded(path):
    event = replace(EVENT, kind="kind_of_a_later_release")
    with open_store(path):
        pass
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("INSERT INTO events VALUES (1, 'abc', 'open', ?)", (event.to_json(),))
    with open_store(path) as store:
        assert store.list_unclosed_incidents() == [event]


def test_newer_format_is_rejected_and_not_modified(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    content = path.read_bytes()
    with pytest.raises(InputError, match="newer release"):
        open_store(path)
    assert path.read_bytes() == content


def test_events_are_listed_if_the_file_cannot_be_opened(tmp_path):
    warnings = []
    with open_store(tmp_path / "missing/state.db", warn=warnings.append) as store:
        store.save(0, [EVENT])
        assert store.list_latest_incidents(9) == [EVENT]
    assert "cannot be used" in warnings[0]


def test_events_are_listed_on_a_full_disk_and_written_once_it_has_space(tmp_path, path):
    require(os.geteuid() == 0, "root, to mount a small disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", tmp_path], check=True)
    warnings = []
    update = replace(EVENT, event="update")
    try:
        with open_store(path, warn=warnings.append) as store:
            store.save(0, [EVENT])
            subprocess.run(["dd", "if=/dev/zero", f"of={tmp_path}/filler", "count=1000"], capture_output=True)
            store.save(0, [update])
            assert "disk is full" in warnings[0]
            assert store.list_latest_incidents(9) == [update]
            assert store.get_history("a") == [EVENT, update]
            (tmp_path / "filler").unlink()
            store.save(10 * SECOND)
        with open_store(path) as store:
            assert store.get_history("a") == [EVENT, update]
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
