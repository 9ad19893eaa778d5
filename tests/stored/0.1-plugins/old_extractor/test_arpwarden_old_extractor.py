from arpwarden import testing

import arpwarden_old_extractor


def askers(traffic):
    return {event.hosts[0] for event in testing.replay(arpwarden_old_extractor, traffic) if event.kind == "anomaly"}


def test_a_sweep_is_an_anomaly():
    assert askers(testing.scanning()) == {testing.ATTACKER.ip}


def test_it_is_silent_on_an_ordinary_network():
    assert askers(testing.ordinary()) == set()
