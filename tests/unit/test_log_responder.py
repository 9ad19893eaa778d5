import json

import pytest

from tests.support.responders import build_event, limit_file_size, start_responder


def test_events_are_written_in_order_after_disk_was_full(tmp_path):
    path = tmp_path / "events.jsonl"
    responder = start_responder("log", {"path": str(path)}, tmp_path, [])
    responder.handle(build_event(0))
    content = path.read_bytes()
    with limit_file_size(len(content) + 100):
        for frame in (1, 2):
            with pytest.raises(OSError, match="too large"):
                responder.handle(build_event(frame))
        responder.tick()
    assert path.read_bytes() == content
    responder.tick()
    assert [json.loads(line)["frame"] for line in path.read_text().splitlines()] == [0, 1, 2]
