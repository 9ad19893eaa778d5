"""An unedited inspector scaffold, whose incident kind the core has never seen, reaches every output and filter."""

import json
import socket
from pathlib import Path

import pytest

from arpwarden.testing import ATTACKER

KIND = "ward_decoy"
TITLE = "Decoy address lookup"
DECOY_IP = "192.0.2.200"


@pytest.fixture
def replay_attack(run_isolated):
    """Scaffold and install the inspector, and replay its capture with its configuration followed by `config`."""
    assert run_isolated("plugins", "new", KIND, "--kind", "inspector").status == 0
    assert run_isolated("plugins", "add", KIND).status == 0
    scaffold_config = Path(KIND, "config.yaml").read_text()

    def replay_capture(*arguments, config=""):
        Path("site.yaml").write_text(scaffold_config + config)
        return run_isolated("replay", f"{KIND}/attack.pcap", "--config", "site.yaml", *arguments)

    return replay_capture


def read_logged_kinds():
    return {json.loads(line).get("kind") for line in Path("events.jsonl").read_text().splitlines()} - {None}


def test_json_output(replay_attack):
    result = replay_attack("--json")
    (incident,) = result.get_incidents(KIND)
    assert incident["severity"] == "medium"
    assert incident["suspect_mac"] == ATTACKER.mac
    assert incident["suspect_ip"] == ATTACKER.ip
    assert incident["ip"] == DECOY_IP
    assert incident["technique"] == "T1018"
    assert incident["cited_frames"] == [incident["frame"]]
    assert result.summary["incidents"][KIND] == 1


def test_text_report(replay_attack):
    output = replay_attack().out
    (headline,) = (line for line in output.splitlines() if f"looked up the decoy address {DECOY_IP}" in line)
    assert ATTACKER.mac in headline
    assert f"It sent an ARP request for {DECOY_IP}" in output


def test_html_report(replay_attack):
    page = replay_attack("--html", "-").out
    assert TITLE in page
    assert "looked up the decoy address" in page
    assert "No device uses the decoy address." in page


@pytest.mark.parametrize(("body", "expected_text"), [("json", KIND), ("eve", TITLE), ("ecs", TITLE), ("cef", TITLE)])
def test_syslog(replay_attack, body, expected_text):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        collector.settimeout(10)
        options = f"host: 127.0.0.1, port: {collector.getsockname()[1]}, transport: udp, body: {body}, kinds: [{KIND}]"
        assert replay_attack("--respond", "syslog", config=f"responders: {{syslog: {{{options}}}}}").status == 0
        message = collector.recv(65535).decode()
    assert expected_text in message
    assert ATTACKER.mac in message.lower().replace("-", ":")


def test_fail_on(replay_attack):
    assert replay_attack("--fail-on", KIND).status == 1
    assert replay_attack("--fail-on", "spoof").status == 0
    replay_attack("--fail-on", "ward_decoi").assert_usage_error(f"did you mean '{KIND}'")


@pytest.mark.parametrize("selected_kind", [KIND, "scan"])
def test_responder_kinds_filter(replay_attack, selected_kind):
    replay_attack("--respond", "log", config=f"responders: {{log: {{path: events.jsonl, kinds: [{selected_kind}]}}}}")
    assert read_logged_kinds() == {selected_kind}


def test_suppress(replay_attack):
    config = (
        "responders: {log: {path: events.jsonl}}\n"
        f"suppress: [{{kinds: [{KIND}], reason: planned audit, until: 2099-01-01}}]"
    )
    result = replay_attack("--json", "--respond", "log", "--fail-on", KIND, config=config)
    assert result.status == 0
    (incident,) = result.get_incidents(KIND)
    assert incident["suppressed"] == "planned audit"
    assert read_logged_kinds() == {"new_device", "scan"}


def test_invalid_option_is_rejected(replay_attack, run_isolated):
    Path("invalid.yaml").write_text(f"inspectors: {{{KIND}: {{decoy_ip: nowhere}}}}")
    result = run_isolated("replay", f"{KIND}/attack.pcap", "--config", "invalid.yaml")
    result.assert_usage_error("decoy_ip", "'nowhere'")
