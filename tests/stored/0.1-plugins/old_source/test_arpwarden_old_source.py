from pathlib import Path

import pytest
from arpwarden import InputError, testing

import arpwarden_old_source


def test_the_attacker_is_found_in_what_it_reads():
    events = testing.replay(arpwarden_old_source, Path(__file__).with_name("attack.txt"))
    assert {event.suspect_mac for event in events if event.kind == "spoof"} == {testing.ATTACKER.mac}


def test_a_bad_line_is_named(tmp_path):
    (tmp_path / "bad.txt").write_text("noon ffff\n")
    with pytest.raises(InputError, match="line 1"):
        testing.replay(arpwarden_old_source, tmp_path / "bad.txt")
