"""`incidents` and `ack`, against the agent's real handler, state store and control socket, with no live capture."""

import json
import os
import pwd
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pytest
import yaml
from msgspec.structs import replace

from arpwarden import SECOND, Event, IncidentKind, incident_kinds
from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.events import format_time, get_current_time
from arpwarden.reporting.exception_advice import format_exception
from arpwarden.service.control_messages import AckRequest
from arpwarden.service.control_socket import serve_control_socket
from arpwarden.service.publisher import EventPublisher
from arpwarden.service.triage import TriageHandler
from lab.agent import read_events, wait_until
from tests.support import wire
from tests.support.reports import read_html_text, read_tone
from tests.support.wire import ATTACK, GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP, SPARE

USER = pwd.getpwuid(os.getuid()).pw_name
HOUR = 3600 * SECOND
ROGUE_CLOCK = IncidentKind(name="rogue_clock", title="Rogue time server", advice="Check the clocks.")


class Sensor:
    """The parts of an agent that triage uses."""

    def __init__(self, directory):
        self.directory = directory
        self.log_path = directory / "events.jsonl"
        settings = {
            "state_dir": str(directory),
            "responders": {"log": {"path": str(self.log_path)}},
            "inventory": [{"ip": MONITOR_IP, "mac": MONITOR, "name": "bed 4"}],
        }
        (directory / "agent.yaml").write_text(json.dumps(settings))
        self.config = load_config(directory / "agent.yaml")
        self.pipeline = Pipeline(self.config, [detector.start() for detector in self.config.detectors])
        self.publisher = EventPublisher(self.config, self.pipeline)
        self._handler = TriageHandler(self.pipeline, self.publisher)

    def handle_request(self, request, user_id):
        if isinstance(request, AckRequest):
            return self._handler.acknowledge(request, USER)
        return self._handler.query_incidents(request)

    def open_spoof(self):
        """Process the frames of an attack in 2023, whose incident stays open, and return its id."""
        (self.directory / "capture").write_bytes(wire.build_pcap(ATTACK))
        source = self.config.source_named("pcap").start()
        for frames in source.read([str(self.directory / "capture")], print, lambda _: None):
            self.publisher.publish_events(self.pipeline.process_packets(self.pipeline.decoder.decode(frames)))
        (event,) = self.publisher.list_open_incidents()
        return event.incident

    def store_closed(self, kind, severity, age_hours=0, count=1):
        time = format_time(get_current_time() - age_hours * HOUR)
        event = Event(event="close", kind=kind, severity=severity, time=time, frame=0, suspect_mac=SPARE)
        events = [self.pipeline.incidents.assign_id(replace(event, frame=frame)) for frame in range(count)]
        self.publisher.store.save(0, events)
        return [event.incident for event in events]


@pytest.fixture
def sensor(tmp_path, monkeypatch):
    monkeypatch.delenv("SUDO_USER", raising=False)
    sensor = Sensor(tmp_path)
    with closing(sensor.publisher), serve_control_socket(tmp_path, sensor.handle_request, pytest.fail):
        yield sensor


@pytest.fixture
def query(run, sensor):
    return lambda *arguments: run(*arguments, "--state-dir", sensor.directory)


@pytest.mark.parametrize(
    ("filters", "expected_kinds"),
    [
        ([], ["spoof", "conflict", "removed_plugin", "scan"]),
        (["--open"], ["spoof"]),
        (["--kind", "scan", "--kind", "conflict"], ["conflict", "scan"]),
        (["--kind", "removed_plugin"], ["removed_plugin"]),
        (["--kind", "anomaly"], []),
        (["--min-severity", "high"], ["spoof", "removed_plugin"]),
        (["--since", "90m"], ["spoof", "scan"]),
        (["--since", "1d", "--min-severity", "medium"], ["spoof", "removed_plugin"]),
        (["--since", "2999-01-01"], ["spoof"]),
        (["--open", "--kind", "scan"], []),
    ],
    ids=str,
)
def test_filters(sensor, query, filters, expected_kinds):
    sensor.open_spoof()
    sensor.store_closed("conflict", "medium", age_hours=48)
    sensor.store_closed("removed_plugin", "high", age_hours=2)
    sensor.store_closed("scan", "low", age_hours=1)
    assert [line["kind"] for line in query("incidents", "--json", *filters).lines] == expected_kinds


def test_since_accepts_time_with_zone(sensor, query):
    sensor.store_closed("conflict", "medium", age_hours=3)
    expected_ids = sensor.store_closed("scan", "low", age_hours=1)
    since = f"{datetime.now(UTC) + timedelta(hours=3):%Y-%m-%d %H:%M}+05:00"  # two hours ago
    assert [line["incident"] for line in query("incidents", "--json", "--since", since).lines] == expected_ids


def test_filter_applies_before_limit(sensor, query):
    expected_ids = sensor.store_closed("conflict", "medium", count=2)
    sensor.store_closed("scan", "low", count=150)
    unfiltered = query("incidents", "--json")
    assert len(unfiltered.lines) == 100
    assert "--limit" in unfiltered.err
    filtered = query("incidents", "--json", "--kind", "conflict")
    assert [line["incident"] for line in filtered.lines] == expected_ids
    assert filtered.err == ""
    assert len(query("incidents", "--json", "--limit", "152").lines) == 152


def test_invalid_filters_are_rejected(query, capsys):
    query("incidents", "--kind", "spof").assert_usage_error("did you mean 'spoof'")
    query("incidents", "3fa8", "--open").assert_usage_error("cannot be combined")
    with pytest.raises(SystemExit):
        query("incidents", "--since", "yesterday")
    assert "such as 12h" in capsys.readouterr().err


def test_incident_shows_fields_of_alert_procedure(sensor, query):
    output = query("incidents", sensor.open_spoof()[:6]).out
    fields = dict(line.split(maxsplit=1) for line in output.split("\n\n")[1].splitlines() if line[0] != " ")
    assert fields["ip"] == GATEWAY_IP
    assert fields["suspect_mac"] == LAPTOP
    assert fields["suspect_ip"] == LAPTOP_IP
    assert fields["owner_mac"] == GATEWAY
    assert fields["victims"] == f"{MONITOR_IP} (bed 4)"
    assert fields["attribution"] == "unverified"
    assert fields["suspect_protected"] == "false"
    assert LAPTOP in fields["reasons"]
    assert fields["advice"].startswith("Patients first.")


def test_html_report_of_live_incidents(sensor, query, tmp_path, monkeypatch):
    monkeypatch.setitem(incident_kinds._registry, ROGUE_CLOCK.name, ROGUE_CLOCK)
    incident_id = sensor.open_spoof()
    sensor.store_closed("rogue_clock", "medium")
    query("ack", incident_id, "--note", "<b>on my way</b>")
    path = tmp_path / "report.html"
    assert query("incidents", "--html", path).status == 0
    text = read_html_text(path)
    assert read_tone(path) == "alarm"
    assert "2 incidents of 2 kinds found." in text
    assert f"{LAPTOP}, at {LAPTOP_IP}, impersonated {GATEWAY_IP}" in text
    assert f"bed 4{MONITOR_IP}" in text
    assert f"arp.src.proto_ipv4 == {GATEWAY_IP}" in text
    assert "Acknowledged: <b>on my way</b>" in text
    assert "Check the clocks." in text
    assert "frame.number" not in text
    page = query("incidents", incident_id, "--html", "-").out
    assert page.startswith("<!doctype html>")
    assert page.count("<article") == 1


def test_ack_is_stored_listed_and_sent_to_responders(sensor, query, monkeypatch):
    incident_id = sensor.open_spoof()
    assert query("ack", incident_id[:6]).out == f"{incident_id}: Acknowledged.\n"
    monkeypatch.setenv("SUDO_USER", "night-shift")
    query("ack", incident_id, "--confirmed", "--note", "port 7 isolated")
    first, second = query("incidents", incident_id, "--json").lines[-2:]
    assert first["actor"] == USER
    assert first["conclusion"] == "investigating"
    assert second["event"] == "action"
    assert second["actor"] == f"night-shift (as {USER})"
    assert second["action"] == "Acknowledged as a real incident: port 7 isolated"
    (listed,) = query("incidents", "--open", "--json").lines
    assert listed["conclusion"] == "confirmed"
    assert query("incidents").out.split()[-1] == "confirmed"
    assert wait_until(lambda: read_events(sensor.log_path, conclusion="confirmed")) == [second]


def test_ack_rejects_unknown_id_and_long_note(query, capsys):
    query("ack", "ffff").assert_usage_error("no incident", "ffff")
    with pytest.raises(SystemExit):
        query("ack", "ffff", "--note", "x" * 301)
    assert "at most 300" in capsys.readouterr().err


def test_exception_for_false_alarm_covers_only_that_incident(sensor, query, replay):
    output = query("ack", sensor.open_spoof(), "--false-alarm", "--note", "failover: 'A' # test").out
    (rule,) = yaml.safe_load(output)["suppress"]
    assert rule["until"] == date.today() + timedelta(30)
    events = replay(ATTACK, config=output).get_events("spoof")
    assert {event["suppressed"] for event in events} == {rule["reason"]}
    assert rule["reason"].endswith("failover: 'A' # test")

    other_attacker = [(time, frame.replace(wire.pack_mac(LAPTOP), wire.pack_mac(SPARE))) for time, frame in ATTACK]
    other_address = [
        (time, frame.replace(wire.pack_ip(GATEWAY_IP), wire.pack_ip("192.168.7.2"))) for time, frame in ATTACK
    ]
    other_vlan = [(time, wire.add_vlan_tags(frame, 20)) for time, frame in ATTACK]
    for frames in (other_attacker, other_address, other_vlan):
        assert replay(frames, config=output).summary["incidents"]["spoof"] == 1


def test_exception_omits_value_that_changed():
    first = Event(kind="flood", severity="medium", time="", frame=0, suspect_mac=LAPTOP, interface="eth0")
    text = format_exception([first, replace(first, suspect_mac=SPARE)], None, date(2027, 1, 1))
    (rule,) = yaml.safe_load(text)["suppress"]
    assert rule.keys() == {"kinds", "interface", "vlan", "until", "reason"}
    assert "applies to every host" in text


def test_no_exception_is_offered_for_sensor_incident():
    event = Event(kind="sensor", severity="medium", time="", frame=0)
    assert yaml.safe_load(format_exception([event], None, date(2027, 1, 1))) is None
