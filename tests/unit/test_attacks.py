"""`attack_id` and `switch_port` in the incident tracker, and the order of an attack's incidents in reports."""

import re

import pytest

from arpwarden import SECOND, Moment, Segment, testing
from arpwarden.engine.incident_tracker import IncidentTracker
from arpwarden.incident_state import IncidentState, SwitchPort
from arpwarden.service import handover
from tests.support import wire

PORT = SwitchPort("ward", "Gi1/0/7", 1)


@pytest.fixture
def tracker():
    return IncidentTracker("gw", 60 * SECOND)


def upsert_incident(tracker, key, second=0, severity="medium", **fields):
    """Return the incident's last reported event."""
    at = Moment(second, second * SECOND, second * SECOND)
    state = IncidentState(kind="conflict", severity=severity, time=at.time, name=key, **fields)
    list(tracker.advance(at.clock))
    list(tracker.upsert_incident(key, state, at, at.clock))
    return tracker.open[key].last_reported_event


def test_attack_lasts_while_any_incident_of_suspect_is_open(tracker):
    ids = [upsert_incident(tracker, str(second), second, suspect_mac=1).attack_id for second in (0, 50, 100, 200)]
    assert ids[:3] == [ids[0]] * 3
    assert ids[3] not in (ids[0], None)


def test_suspect_is_mac_or_else_ip_on_its_segment(tracker):
    other_segment = Segment(vlans=(7,))
    by_mac = upsert_incident(tracker, "a", suspect_mac=1).attack_id
    by_ip = upsert_incident(tracker, "b", suspect_ip=1).attack_id
    assert upsert_incident(tracker, "c", suspect_mac=1, segment=other_segment).attack_id == by_mac
    assert upsert_incident(tracker, "d", suspect_mac=2).attack_id != by_mac
    assert upsert_incident(tracker, "e", suspect_ip=1).attack_id == by_ip
    assert upsert_incident(tracker, "f", suspect_ip=1, segment=other_segment).attack_id not in (by_ip, by_mac)
    assert upsert_incident(tracker, "g").attack_id is None


def test_new_suspect_gets_neither_attack_nor_port_of_previous_one(tracker):
    first = upsert_incident(tracker, "a", suspect_mac=1)
    [update] = tracker.set_switch_port(first.incident, 1, PORT, 0)
    assert update.switch_port == PORT.name
    assert list(tracker.set_switch_port(first.incident, 1, PORT, 0)) == []
    second = upsert_incident(tracker, "a", 1, severity="high", suspect_mac=2)
    assert second.attack_id != first.attack_id
    assert second.switch_port is None
    assert list(tracker.set_switch_port(first.incident, 1, PORT, 0)) == []


def test_attack_id_and_port_survive_handover(tracker):
    event = upsert_incident(tracker, "a", suspect_mac=1)
    list(tracker.set_switch_port(event.incident, 1, PORT, 0))
    successor = IncidentTracker("gw", 60 * SECOND)
    handover.resume_incidents(successor, handover.suspend_incidents(tracker), 0)
    assert upsert_incident(successor, "b", suspect_mac=1).attack_id == event.attack_id
    [closing] = successor.close("a", "quiet", 0)
    assert closing.switch_port == PORT.name


def test_reports_present_scan_before_spoof_of_same_suspect(replay, tmp_path):
    attacker = testing.ATTACKER
    spoofing = testing.spoofing()
    start_time = spoofing[0][0]
    scan = [
        (start_time + number / 100, wire.build_request(attacker.mac, attacker.ip, f"192.0.2.{number}"))
        for number in range(130, 250)
    ]
    capture = testing.pcap(sorted([*scan, *spoofing]))
    result = replay(capture)
    [attack_id] = {event["attack_id"] for kind in ("scan", "spoof") for event in result.get_events(kind)}
    text = replay(capture, as_json=False).out
    steps = re.findall(rf"^(\w+) \[.*\n  attack +{attack_id}, step (\d)", text, re.MULTILINE)
    assert steps[:2] == [("SCAN", "1"), ("SPOOF", "2")]
    page = replay(capture, "--html", "-", as_json=False).out
    assert re.findall(rf'<article class="kind-(\w+)".*?attack {attack_id}, step', page, re.DOTALL)[:2] == [
        "scan",
        "spoof",
    ]
