"""Recorded attacks amid forged copies. `python -m benchmarks.forged_senders` runs them at full size."""

import pytest

from benchmarks.forged_senders import ATTACKER_MAC, FORGERIES, list_suspects, write_capture
from tests.support.wire import GATEWAY, MONITOR


@pytest.mark.parametrize("name", FORGERIES)
def test_attacker_is_identified_among_forged_senders(name, tmp_path):
    write_capture(tmp_path / "capture", name, 5000)
    suspects = list_suspects(tmp_path / "capture", FORGERIES[name].kind)
    assert ATTACKER_MAC in suspects
    assert {GATEWAY, MONITOR}.isdisjoint(suspects)
    assert len(suspects) < 50
