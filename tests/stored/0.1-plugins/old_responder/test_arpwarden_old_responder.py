from arpwarden import testing

import arpwarden_old_responder


def test_it_names_the_suspect_once(capsys):
    testing.replay(arpwarden_old_responder, testing.spoofing(), {"prefix": "ICU"})
    assert capsys.readouterr().out == f"ICU: {testing.ATTACKER.mac} impersonates {testing.MONITOR.ip}\n"


def test_it_is_silent_on_an_ordinary_network(capsys):
    testing.replay(arpwarden_old_responder, testing.ordinary())
    assert capsys.readouterr().out == ""
