"""The Wazuh rules, evaluated as wazuh-analysisd does in `rules.c` and `rules_list.c`.

Sibling rules are tried by descending level, with level 0 first and ties in load order. The first that matches wins,
and is replaced by the first of its children that matches.
"""

import re
from typing import NamedTuple
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from arpwarden import Event
from arpwarden.config.loader import load_config
from arpwarden.events import SEVERITIES
from arpwarden_plugins.responders.formats import format_event
from tests.support.environment import ROOT
from tests.support.responders import RELEASE_0_1_KINDS, SPOOF, build_event, parse_line

DIRECTORY = ROOT / "integrations" / "wazuh"
# The ids, levels and conditions of the stock rules that can match our events.
STOCK_RULES = """<group>
  <rule id="1002" level="2"><match>failure|error|attack|denied|refused|failed</match></rule>
  <rule id="1007" level="7"><match>No space left on device</match></rule>
  <rule id="2501" level="5"><match>authentication failure</match></rule>
  <rule id="86600" level="0"><decoded_as>json</decoded_as><field name="event_type">.</field></rule>
  <rule id="86601" level="3"><if_sid>86600</if_sid><field name="event_type">^alert$</field></rule>
</group>"""
OUR_RULES = ElementTree.parse(DIRECTORY / "arpwarden_rules.xml").findall("rule")
RULES = ElementTree.fromstring(STOCK_RULES).findall("rule") + OUR_RULES
SENSOR_EVENT = Event(kind="sensor", severity="medium", time=SPOOF.time, frame=0, sensor="gw", name="drops")


class Message(NamedTuple):
    text: str
    fields: dict
    decoder: str
    program_name: str


def decode_event(event, route):
    text = format_event(event, "eve")
    fields = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in parse_line(text, "eve").items()
    }
    if route == "file":
        return Message(text, fields, decoder="json", program_name="")
    return Message(text, fields, decoder="arpwarden", program_name="arpwarden")


def matches_rule(rule, message):
    conditions = [(field.text, message.fields.get(field.get("name"))) for field in rule.findall("field")]
    for tag, value in (
        ("match", message.text),
        ("decoded_as", message.decoder),
        ("program_name", message.program_name),
    ):
        conditions += [(element.text, value) for element in rule.findall(tag)]
    return all(value is not None and re.search(pattern, value) for pattern, value in conditions)


def find_rule(message, parent_id=""):
    children = [rule for rule in RULES if parent_id in rule.findtext("if_sid", "").split(", ")]
    for rule in sorted(children, key=lambda rule: -(int(rule.get("level")) or 99)):
        if matches_rule(rule, message):
            child = find_rule(message, rule.get("id"))
            return rule if child is None else child
    return None


@pytest.fixture(params=["file", "syslog"])
def classify_event(request):
    """Return a function that gives the level and MITRE id of the rule that fires."""
    load_config(None)  # registers the kinds of the built-in plugins

    def classify_event(event):
        message = decode_event(event, request.param)
        rule = find_rule(message)
        assert rule in OUR_RULES
        assert set(re.findall(r"\$\((.*?)\)", rule.findtext("description"))) <= message.fields.keys()
        return int(rule.get("level")), rule.findtext("mitre/id")

    return classify_event


@pytest.mark.parametrize(
    ("event", "level", "mitre_id"),
    [
        (SPOOF, 12, "T1557.002"),
        (replace(SPOOF, severity="critical"), 14, "T1557.002"),
        (replace(SPOOF, ip="2001:db8::1"), 12, "T1557"),
        (replace(SPOOF, ip="2001:db8::1", severity="critical", event="update"), 14, "T1557"),
        (replace(SPOOF, test=True), 3, None),
        (replace(SPOOF, event="close"), 3, None),
        (replace(SPOOF, event="action", actor="arp_pin", action="Pinned."), 5, None),
        (replace(SENSOR_EVENT, event="heartbeat"), 0, None),
        (SENSOR_EVENT, 8, None),
    ],
)
def test_level_and_technique(classify_event, event, level, mitre_id):
    assert classify_event(event) == (level, mitre_id)


@pytest.mark.parametrize("kind", sorted({*RELEASE_0_1_KINDS, "not_loaded", "spoof_v2"} - {"spoof", "sensor"}))
def test_level_of_other_kinds_follows_severity(classify_event, kind):
    levels = [classify_event(build_event(1, kind=kind, severity=severity))[0] for severity in SEVERITIES]
    assert levels == [3, 4, 7, 9, 9]
    assert classify_event(build_event(1, kind=kind, test=True))[0] == 3
    assert classify_event(build_event(1, kind=kind, event="close"))[0] == 3


@pytest.mark.parametrize("text", ["No space left on device", "authentication failure", "Connection refused"])
def test_stock_rule_that_matches_text_does_not_take_precedence(classify_event, text):
    assert classify_event(replace(SENSOR_EVENT, reasons=(text,)))[0] == 8
    assert classify_event(replace(SPOOF, name=text))[0] == 12


def test_rules_load_without_decoder_and_report_its_absence():
    assert [rule.get("id") for rule in OUR_RULES if rule.find("decoded_as") is not None] == []
    rule = find_rule(Message(format_event(SPOOF, "eve"), fields={}, decoder="", program_name="arpwarden"))
    assert rule.get("level") == "3"
    assert "arpwarden_decoders.xml" in rule.findtext("description")


def test_each_parent_is_defined_before_its_children():
    defined_ids = {""}
    for rule in RULES:
        assert set(rule.findtext("if_sid", "").split(", ")) <= defined_ids
        assert rule.get("id") not in defined_ids
        defined_ids.add(rule.get("id"))
