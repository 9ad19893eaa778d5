"""Corrupt state files, including corruption that SQLite's integrity check does not detect."""

import sqlite3
from contextlib import closing

import pytest

from arpwarden import InputError
from arpwarden.response.journal import Journal
from arpwarden.service.state_store import StateStore
from tests.support.state import EVENT, KEY, build_table


@pytest.mark.parametrize("corrupt", [lambda content: b"junk" * 999, lambda content: content[:4096] + b"\xff" * 9000])
def test_corrupt_file_is_renamed(tmp_path, corrupt):
    path = tmp_path / "db"
    StateStore(path, build_table(), pytest.fail).close()
    corrupt_content = corrupt(path.read_bytes())
    path.write_bytes(corrupt_content)
    warnings = []
    with closing(StateStore(path, build_table(), warnings.append)) as store:
        store.save(0, [EVENT])
        assert store.list_unclosed_incidents() == [EVENT]
    assert [renamed.read_bytes() for renamed in tmp_path.glob("db.damaged-*[0-9]")] == [corrupt_content]
    assert "is kept as" in warnings[0]


@pytest.mark.parametrize(
    "update",
    [
        "events SET event = CAST(x'ff' AS TEXT)",
        "events SET event = NULL",
        "events SET event = '{', step = 'close'",
        "events SET event = json_set(event, '$.overrides', 1)",
        "holdings SET mac = -1",
        "holdings SET undisputed = 'a'",
        "holdings SET former = '[-1]'",
        "holdings SET ip = x'01'",
        "devices SET first_seen = NULL",
        "agent SET observed = 9223372036854775807",
        "component_states SET state = 1",
    ],
)
def test_file_with_invalid_cell_is_renamed(tmp_path, update):
    table = build_table()
    with closing(StateStore(tmp_path / "db", table, pytest.fail, lambda: {"dhcp": b"[]"})) as store:
        table.bind(KEY, 10, 0, 0)
        table.record_device(KEY, 0)
        store.save(0, [EVENT], everything=True)
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        connection.executescript(f"UPDATE {update}")
    table = build_table()
    warnings = []
    with closing(StateStore(tmp_path / "db", table, warnings.append)) as store:
        assert store.list_latest_incidents(9) == []
    assert table.bindings == {}
    (warning,) = warnings
    assert "was corrupt" in warning


@pytest.mark.parametrize("settings", [b'"\xff"', b"[" * 100_000], ids=["not UTF-8", "deeply nested"])
def test_error_names_the_corrupt_journal(tmp_path, settings):
    (tmp_path / "journal").mkdir()
    (tmp_path / "journal/arp_pin.json").write_bytes(b'{"settings": {"a": ' + settings + b"}}")
    with pytest.raises(InputError, match=r"arp_pin\.json: is corrupt"):
        Journal(tmp_path, "arp_pin")
