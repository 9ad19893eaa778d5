"""EVE, ECS and CEF, and the shortening of syslog messages."""

import json
from datetime import datetime
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import convert
from msgspec.structs import replace

from arpwarden import Event, get_kind
from arpwarden.config.loader import load_config
from arpwarden_plugins.responders.formats import format_event
from arpwarden_plugins.responders.syslog.message import FREE_TEXT_FIELDS, build_message
from arpwarden_plugins.responders.syslog.options import SyslogOptions
from tests.support.environment import ROOT
from tests.support.event_schema import assert_matches_schema
from tests.support.responders import (
    INJECTION_TEXT,
    PLUGIN_KIND,
    RELEASE_0_1_KINDS,
    SPOOF,
    build_event,
    parse_cef,
    parse_line,
    register_kind,
)
from tests.support.wire import ATTACK, GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP

FORMATS = ("json", "eve", "ecs", "cef")
KINDS = (*RELEASE_0_1_KINDS, "not_loaded")
EVENT_TYPES = ("open", "update", "close", "action", "heartbeat")
IPV6_PREFIX = "2001:db8:aaaa:bbbb:cccc:dddd:eeee:"
IPV6_SPOOF = replace(SPOOF, ip=IPV6_PREFIX + "1001", suspect_ip=IPV6_PREFIX + "1066", victims=(IPV6_PREFIX + "1009",))
MINIMAL_EVENT = Event(kind="sensor", severity="info", time=SPOOF.time, frame=0)
SOURCE_FIELDS = {"eve": ("src_ip", "ether.src_mac"), "ecs": ("source.ip", "source.mac"), "cef": ("src", "c6a2", "smac")}


@pytest.fixture(autouse=True, scope="module")
def register_built_in_kinds():
    load_config(None)


def get_fields(event, output_format):
    return parse_line(format_event(event, output_format), output_format)


@pytest.mark.parametrize(
    ("output_format", "expected"),
    [
        ("json", {"kind": "spoof", "suspect_mac": LAPTOP, "technique": "T1557.002"}),
        ("cef", {"src": LAPTOP_IP, "smac": LAPTOP, "dst": GATEWAY_IP, "dmac": GATEWAY, "cat": "T1557.002"}),
        (
            "eve",
            {"event_type": "alert", "src_ip": LAPTOP_IP, "dest_ip": GATEWAY_IP, "ether.src_mac": LAPTOP}
            | {"alert.signature": "ARPWARDEN ARP spoofing", "alert.signature_id": 1557001, "alert.severity": 1}
            | {"alert.metadata.mitre_technique_id": ["T1557.002"], "arpwarden.suspect_protected": False},
        ),
        (
            "ecs",
            {"event.kind": "alert", "event.category": ["intrusion_detection", "network"], "event.severity": 73}
            | {"source.ip": LAPTOP_IP, "source.mac": "00-00-5E-00-53-66", "destination.ip": GATEWAY_IP}
            | {"threat.technique.id": ["T1557"], "threat.technique.subtechnique.id": ["T1557.002"]},
        ),
    ],
)
def test_log_of_replay_has_expected_fields(replay, tmp_path, output_format, expected):
    result = replay(ATTACK, "--respond", "log", config=f"responders: {{log: {{path: out, format: {output_format}}}}}")
    lines = (tmp_path / "out").read_text().splitlines()
    assert len(lines) == len(result.lines if output_format == "json" else result.lines[:-1])
    open_index = result.lines.index(result.get_events("spoof")[0])
    assert parse_line(lines[open_index], output_format).items() >= expected.items()


@pytest.mark.parametrize("output_format", FORMATS)
def test_every_event_is_one_printable_line(output_format):
    injected = replace(SPOOF, hosts=(INJECTION_TEXT, "::1"), **dict.fromkeys(FREE_TEXT_FIELDS, INJECTION_TEXT))
    for base, kind, event_type in product((SPOOF, IPV6_SPOOF, MINIMAL_EVENT, injected), KINDS, EVENT_TYPES):
        line = format_event(replace(base, kind=kind, event=event_type, technique=None), output_format)
        assert line.isprintable()
        assert parse_line(line, output_format)
        if event_type == "open":
            assert ("T1557" in line) == (kind == "spoof")
        if base is IPV6_SPOOF:
            assert "T1557.002" not in line


@pytest.mark.parametrize("output_format", SOURCE_FIELDS)
@pytest.mark.parametrize("spoof", [SPOOF, IPV6_SPOOF], ids=["IPv4", "IPv6"])
def test_impersonated_address_is_never_source(output_format, spoof):
    assert len(get_fields(spoof, output_format).keys() & SOURCE_FIELDS[output_format]) == 2
    for kind in KINDS:
        event = replace(
            spoof, kind=kind, suspect_ip=spoof.ip, suspect_mac=spoof.owner_mac, ethernet_src=spoof.owner_mac
        )
        assert get_fields(event, output_format).keys().isdisjoint(SOURCE_FIELDS[output_format])


@pytest.mark.parametrize(
    ("kind", "rule_id", "title", "category"),
    [
        ("spoof", 1557001, "ARP spoofing", "Misc Attack"),
        ("conflict", 1557002, "Address conflict", "Potentially Bad Traffic"),
        ("changed", 1557003, "Address changed holder", "Misc activity"),
        ("scan", 1557004, "ARP scan", "Detection of a Network Scan"),
        ("flood", 1557005, "ARP flood", "Attempted Denial of Service"),
        ("new_device", 1557006, "New device", "Misc activity"),
        ("new_router", 1557007, "New IPv6 router", "Potentially Bad Traffic"),
        ("anomaly", 1557008, "Anomalous traffic", "Potentially Bad Traffic"),
        ("sensor", 1557009, "Sensor trouble", "Misc activity"),
    ],
)
def test_rules_of_release_0_1_are_unchanged_and_documented(kind, rule_id, title, category):
    fields = get_fields(build_event(1, kind=kind), "eve")
    assert fields["alert.signature_id"] == rule_id
    assert fields["alert.signature"] == f"ARPWARDEN {title}"
    assert fields["alert.category"] == category
    assert fields["proto"] == "ARP"
    assert f"| {rule_id} | `{kind}` |" in (ROOT / "docs" / "events.md").read_text()


def test_plugin_kind_gets_rule_and_technique_from_registry(monkeypatch):
    register_kind(monkeypatch, PLUGIN_KIND)
    event = build_event(1, kind=PLUGIN_KIND.name)
    eve = get_fields(event, "eve")
    assert eve["alert.signature_id"] == 1_900_001
    assert eve["alert.signature"] == "ARPWARDEN Replayed HL7 session"
    assert eve["alert.metadata.mitre_technique_name"] == ["DHCP_Spoofing"]
    assert "proto" not in eve
    ecs = get_fields(event, "ecs")
    assert ecs["rule.id"] == "1900001"
    assert ecs["threat.technique.id"] == ["T1557"]
    assert ecs["threat.technique.subtechnique.id"] == ["T1557.003"]
    header, cef = parse_cef(format_event(event, "cef"))
    assert header[4:6] == ["hl7-replay_v2:open", "Replayed HL7 session"]
    assert cef["cat"] == "T1557.003"


@pytest.mark.parametrize(
    ("technique", "category", "tactic_ids"),
    [
        (None, "Potentially Bad Traffic", None),
        ("T1046", "Detection of a Network Scan", ["TA0007"]),
        ("T1499.999", "Attempted Denial of Service", ["TA0040"]),
        ("T9999", "Misc Attack", None),
    ],
)
def test_unregistered_kind_gets_generic_rule_and_category_of_its_technique(technique, category, tactic_ids):
    event = build_event(1, kind="not_loaded", technique=technique)
    eve = get_fields(event, "eve")
    assert eve["alert.signature_id"] == get_kind("not_loaded").rule_id
    assert eve["alert.category"] == category
    assert eve.get("alert.metadata.mitre_technique_id") == ([technique] if technique else None)
    assert get_fields(event, "ecs").get("threat.tactic.id") == tactic_ids


def test_cef_fields():
    header, fields = parse_cef(format_event(replace(SPOOF, name="a|b=c\\\n\x00 src=x"), "cef"))
    assert header[4:] == ["spoof:open", "ARP spoofing", "8"]
    expected = {"rt": "1772600767123", "src": "192.0.2.66", "smac": SPOOF.suspect_mac, "dst": "192.0.2.1", "cn1": "0"}
    assert fields.items() >= (expected | {"cs2": "a|b=c\\\n\\x00 src=x"}).items()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("suspect_ip", [None, SPOOF.ip])
def test_cef_has_disputed_address_only_as_destination(kind, suspect_ip):
    fields = get_fields(replace(SPOOF, kind=kind, suspect_ip=suspect_ip, suspect_mac=SPOOF.owner_mac), "cef")
    assert [key for key, value in fields.items() if value in (SPOOF.ip, SPOOF.owner_mac)] == ["dst", "dmac"]


def test_cef_marks_action_and_test():
    event = replace(SPOOF, event="action", actor="arp_pin", action="pin", test=True)
    header, fields = parse_cef(format_event(event, "cef"))
    assert header[4] == "test:spoof:action"
    assert fields["act"] == "pin"
    assert fields["flexString2"] == "arp_pin"


def test_cef_omits_empty_fields():
    header, fields = parse_cef(format_event(replace(MINIMAL_EVENT, reasons=("x",)), "cef"))
    assert header[4] == "sensor:open"
    assert fields.keys() == {"rt", "msg", "cn2", "cn2Label"}


def test_cef_keeps_ipv6_out_of_ipv4_fields():
    fields = get_fields(IPV6_SPOOF, "cef")
    assert fields["c6a2"] == IPV6_SPOOF.suspect_ip
    assert fields["c6a3"] == IPV6_SPOOF.ip
    assert fields.keys().isdisjoint({"src", "dst"})


def test_cef_lists_hosts_of_anomaly():
    fields = get_fields(replace(MINIMAL_EVENT, kind="anomaly", hosts=("192.0.2.1", "192.0.2.2")), "cef")
    assert fields["cs3Label"] == "hosts"
    assert fields["cs3"] == "192.0.2.1,192.0.2.2"


def test_ecs_related_ip_holds_only_addresses():
    event = replace(MINIMAL_EVENT, kind="anomaly", hosts=("pump", "2001:db8::1"))
    assert get_fields(event, "ecs")["related.ip"] == ["2001:db8::1"]


def test_eve_timestamp_has_suricata_format():
    assert get_fields(SPOOF, "eve")["timestamp"] == f"{datetime.fromisoformat(SPOOF.time):%Y-%m-%dT%H:%M:%S.%f%z}"


@pytest.mark.parametrize("event_type", ["close", "action", "heartbeat"])
def test_eve_has_alert_only_for_open_and_update(event_type):
    record = json.loads(format_event(replace(SPOOF, event=event_type), "eve"))
    assert record["event_type"] == "arpwarden"
    assert "alert" not in record


@pytest.mark.parametrize("output_format", SOURCE_FIELDS)
def test_heartbeat_does_not_have_title_of_sensor_incident(output_format):
    assert get_kind("sensor").title not in format_event(replace(MINIMAL_EVENT, event="heartbeat"), output_format)


@settings(max_examples=60)
@given(
    st.sampled_from([SPOOF, IPV6_SPOOF]),
    st.text(st.characters(), max_size=30),
    st.integers(1, 100),
    st.sampled_from(FORMATS),
    st.booleans(),
)
def test_largest_event_fits_datagram_and_stays_parseable(base, text, repeat_count, body, is_test):
    text = (text + INJECTION_TEXT) * repeat_count
    event = replace(
        base,
        ethernet_src=LAPTOP,
        test=is_test,
        victims=base.victims * 300,
        hosts=(text, text),
        reasons=(text,) * 9,
        cited_frames=tuple(range(10**9, 10**9 + 300)),
        **dict.fromkeys(FREE_TEXT_FIELDS, text),
    )
    message = build_message(event, SyslogOptions(host="127.0.0.1", transport="udp", body=body), "")
    assert len(message) <= (1024 if body in ("json", "cef") else 2048)
    assert message.decode().isprintable()
    *header, content = message.decode().split(" ", 7)
    assert header[3:] == ["arpwarden", "-", "spoof", "-"]
    fields = parse_line(content, body)
    assert base.suspect_ip in fields.values()
    if body == "cef":
        assert fields["cn3Label"] == "truncated"
    else:
        record = json.loads(content)
        record = record.get("arpwarden", record)
        assert record["truncated"] is True
        assert_matches_schema(record)


@pytest.mark.parametrize("body", ["json", "ecs"])
def test_datagram_keeps_victims_and_reasons_of_a_typical_spoof(run, body):
    options = SyslogOptions(host="127.0.0.1", transport="udp", body=body)
    records = run("replay", ROOT / "demo/ward.pcap", "--json").get_events("spoof")
    assert any(record["diverted"] for record in records)
    for record in records:
        message = build_message(convert(record, Event), options, "")
        received = json.loads(message.split(b" ", 7)[-1])
        received = received.get("arpwarden", received)
        changed_fields = {name for name, value in record.items() if value and received.get(name) != value}
        assert changed_fields <= {
            "cited_frames",
            "diverted",
            "start_time",
            "end_time",
            "suspect_device",
            "owner_device",
        }
