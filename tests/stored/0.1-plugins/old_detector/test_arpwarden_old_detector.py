from arpwarden import testing

import arpwarden_old_detector


def suspects(traffic):
    return {event.suspect_mac for event in testing.replay(arpwarden_old_detector, traffic) if event.kind == "spoof"}


def test_it_finds_the_attacker():
    assert suspects(testing.spoofing()) == {testing.ATTACKER.mac}


def test_it_is_silent_on_an_ordinary_network():
    assert suspects(testing.ordinary()) == set()
