import json

import pytest

from arpwarden_plugins.responders.spool import Spool
from tests.support.responders import (
    INJECTION_TEXT,
    PLUGIN_KIND,
    RELEASE_0_1_KINDS,
    build_event,
    limit_file_size,
    register_kind,
)


def fill_spool(spool, events):
    for event in events:
        spool.add(event)
        spool.save()
    return spool


def load_events(directory):
    return Spool(directory, 100, pytest.fail).events


def test_full_disk_corrupts_neither_file_nor_queue(tmp_path):
    warnings = []
    events = [build_event(frame) for frame in range(5)]
    spool = fill_spool(Spool(tmp_path, 100, warnings.append), events[:2])
    with limit_file_size((tmp_path / "spool.jsonl").stat().st_size + 100):
        fill_spool(spool, events[2:])
        spool.save(final=True)
    assert len(warnings) == 1
    assert spool.unsaved_count == 3
    assert [path.name for path in tmp_path.iterdir()] == ["spool.jsonl"]
    assert Spool(tmp_path, 100, warnings.append).events == events[:2]
    spool.save(final=True)
    assert load_events(tmp_path) == events


def test_final_save_removes_delivered_events(tmp_path):
    events = [build_event(frame, name=INJECTION_TEXT + "\udcff") for frame in range(5)]
    spool = fill_spool(Spool(tmp_path, 100, pytest.fail), events)
    spool.remove_oldest(2)
    spool.save(final=True)
    assert load_events(tmp_path) == events[2:]


@pytest.mark.parametrize("content", [b'{"version":2}\n{}\n', b"\xff\x00", b""])
def test_unreadable_file_is_renamed(tmp_path, content):
    warnings = []
    (tmp_path / "spool.jsonl").write_bytes(content)
    assert Spool(tmp_path, 10, warnings.append).events == []
    assert (tmp_path / "spool.unread").read_bytes() == content
    assert "spool.unread" in warnings[0]


@pytest.mark.parametrize(
    "line", [b"[]", b"7", b'{"actual_kind":7}', b"\xff", b"[" * 100_000], ids=lambda line: line[:9]
)
def test_corrupt_line_is_counted_and_others_are_kept(tmp_path, line):
    warnings = []
    fill_spool(Spool(tmp_path, 10, pytest.fail), [build_event(1)])
    with (tmp_path / "spool.jsonl").open("ab") as file:
        file.write(line)
    assert Spool(tmp_path, 10, warnings.append).events == [build_event(1)]
    assert warnings[0].endswith("were lost: 1")


def test_unknown_kind_is_kept_in_form_that_release_0_1_reads(tmp_path):
    events = [build_event(1), build_event(2, kind="not_loaded", technique="T1046", cited_frames=(1, 2))]
    fill_spool(Spool(tmp_path, 10, pytest.fail), events)
    assert load_events(tmp_path) == events
    header, *records = map(json.loads, (tmp_path / "spool.jsonl").read_text().splitlines())
    assert header["version"] == 1
    assert {record["kind"] for record in records} <= set(RELEASE_0_1_KINDS)


def test_full_spool_drops_test_events_first_and_then_by_retention_priority(monkeypatch):
    register_kind(monkeypatch, PLUGIN_KIND)
    events = [build_event(frame, kind=PLUGIN_KIND.name) for frame in range(8)]
    events += [build_event(8), build_event(9), build_event(10, kind=PLUGIN_KIND.name, test=True)]
    spool = fill_spool(Spool(None, 10, lambda _: None), events)
    assert [event.frame for event in spool.events] == [*range(8), 9]
    assert spool.dropped_count == 2
