"""The `alertmanager` responder, against a real Alertmanager."""

import json
import os
import socket
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from arpwarden import InputError
from arpwarden_plugins.responders import alertmanager as plugin
from arpwarden_plugins.responders import retrying_responder
from arpwarden_plugins.responders.alertmanager import AlertmanagerOptions
from lab.agent import wait_until
from tests.support.alertmanager import Alertmanager, Mailbox
from tests.support.certificates import write_certificates
from tests.support.environment import ROOT, require
from tests.support.responders import (
    INJECTION_TEXT,
    PLUGIN_KIND,
    SPOOF,
    create_responder,
    register_kind,
    start_responder,
)

PASSWORD = "correct horse"
PASSWORD_HASH = "$2y$04$aaaaaaaaaaaaaaaaaaaaaeAvoiAN0Q2Sfoi3U2KKQfNxgICjO1Gci"  # bcrypt


def build_incident(number, **changes):
    return replace(SPOOF, incident=f"{number:016x}", **changes)


@pytest.fixture
def server(tmp_path):
    with Alertmanager(tmp_path) as server:
        server.start()
        yield server


@pytest.fixture
def warnings():
    return []


@pytest.fixture(autouse=True)
def remove_delays(monkeypatch):
    """Make each `tick` retry, and each `handle` deliver."""
    monkeypatch.setattr(retrying_responder, "MAX_RETRY_DELAY_SECONDS", 1e-9)
    monkeypatch.setattr(retrying_responder, "HANDLE_BUDGET_SECONDS", 60)


@pytest.fixture
def refresh_on_every_tick(monkeypatch):
    monkeypatch.setattr(plugin, "REFRESH_INTERVAL_SECONDS", 0)


@pytest.fixture
def start_sensor(tmp_path, warnings):
    responders = []

    def start_sensor(url, name="gw", open_incidents=None, **settings):
        get_open_incidents = None if open_incidents is None else open_incidents.copy
        settings |= {"url": url}
        responder = start_responder(
            "alertmanager", settings, tmp_path / name, warnings, get_open_incidents=get_open_incidents
        )
        responders.append(responder)
        return responder

    yield start_sensor
    for responder in responders:
        responder.disconnect()


def test_incident_fires_sends_email_and_resolves(tmp_path, start_sensor, warnings):
    with Mailbox() as mailbox, Alertmanager(tmp_path, mailbox) as server:
        server.start()
        responder = start_sensor(server.url)
        responder.handle(replace(SPOOF, name=INJECTION_TEXT + "<script>"))
        [alert] = server.list_alerts()
        assert alert["labels"] == {
            "alertname": "ArpwardenIncident",
            "sensor": "gw-1",
            "incident": SPOOF.incident,
            "kind": "spoof",
            "severity": "high",
            "ip": "192.0.2.1",
        }
        assert alert["annotations"]["summary"].startswith("02:00:00:00:00:66")
        assert alert["annotations"]["description"] == "the owner still answers"
        assert alert["annotations"]["name"] == INJECTION_TEXT + "<script>"
        message = mailbox.wait_for_message("FIRING:1")
        assert message["To"] == "on-call@example.org"
        assert SPOOF.suspect_mac in message.get_body().get_content()
        assert "<script>" not in message.get_body().get_content()

        responder.handle(replace(SPOOF, event="close", why="quiet"))
        assert server.list_alerts() == []
        assert "why = quiet" in mailbox.wait_for_message("RESOLVED").get_body().get_content()
    assert warnings == []


def test_incident_has_one_alert_through_updates_and_actions(server, start_sensor, monkeypatch):
    register_kind(monkeypatch, PLUGIN_KIND)
    responder = start_sensor(server.url + "/api/v2/alerts")
    responder.handle(replace(SPOOF, kind="changed", severity="low"))
    responder.handle(replace(SPOOF, event="action", actor="arp_pin", action="Pinned."))
    responder.handle(replace(SPOOF, event="update", kind=PLUGIN_KIND.name, reasons=("first", "second")))
    responder.handle(build_incident(2, event="heartbeat", kind="sensor"))
    responder.handle(build_incident(3, event="action", kind="sensor", action="Reloaded."))
    [alert] = server.list_alerts()
    assert alert["labels"]["kind"] == PLUGIN_KIND.name
    assert alert["labels"]["severity"] == "high"
    assert alert["annotations"]["description"] == "first\nsecond"
    assert alert["annotations"]["advice"] == PLUGIN_KIND.advice
    assert alert["annotations"]["action"] == "Pinned."


@pytest.mark.parametrize("days", [-400, 400])
def test_alert_fires_whatever_time_gateway_has(server, start_sensor, days):
    event = replace(SPOOF, time=f"{datetime.now(UTC) + timedelta(days):%Y-%m-%dT%H:%M:%S.%fZ}")
    start_sensor(server.url).handle(event)
    assert server.list_label_values("incident") == [SPOOF.incident]


def test_forty_sensors_restore_each_open_incident_once_after_restart(server, start_sensor, warnings, monkeypatch):
    responders = []
    expected_ids = []
    for sensor in range(40):
        incidents = [build_incident(sensor * 100 + index, sensor=f"gw-{sensor}") for index in range(100)]
        expected_ids += [incident.incident for incident in incidents]
        responders.append(start_sensor(server.url, f"gw-{sensor}", incidents))
    assert server.list_label_values("incident") == expected_ids

    server.process.kill()
    server.stop()
    server.start()
    assert server.list_alerts() == []
    refresh_time = plugin.time.monotonic() + plugin.REFRESH_INTERVAL_SECONDS
    with monkeypatch.context() as patch:
        patch.setattr("time.monotonic", lambda: refresh_time)
        for responder in responders:
            responder.tick()
    assert server.list_label_values("incident") == expected_ids
    assert warnings == []


def test_changes_during_outage_and_agent_restart_are_delivered(tmp_path, server, start_sensor, warnings):
    responder = start_sensor(server.url)
    responder.handle(build_incident(1))
    responder.handle(build_incident(2))
    server.stop()
    responder.handle(build_incident(1, event="close", why="quiet"))
    responder.handle(build_incident(3))
    responder.handle(build_incident(3, event="close", why="quiet"))
    responder.handle(build_incident(4, kind="changed"))
    responder.handle(build_incident(4, event="update"))
    responder.close()
    assert len(warnings) == 1
    assert warnings[0].endswith("Connection refused")

    server.start()
    start_sensor(server.url, open_incidents=[build_incident(2), build_incident(4)])
    alerts = {int(alert["labels"]["incident"], 16): alert for alert in server.list_alerts()}
    assert server.list_label_values("kind") == ["spoof"] * 3
    assert sorted(alerts) == [2, 3, 4]
    assert alerts[3]["annotations"]["why"] == "quiet"  # it fires once, so that the attack is notified
    assert list((tmp_path / "gw").iterdir()) == []


def test_alert_of_previous_process_is_resolved(server, start_sensor):
    start_sensor(server.url).handle(SPOOF)
    start_sensor(server.url).handle(replace(SPOOF, event="close", why="agent restarted"))
    assert server.list_alerts() == []


def test_alert_without_open_incident_is_not_refreshed(server, start_sensor, refresh_on_every_tick):
    open_incidents = [build_incident(1), build_incident(2)]
    responder = start_sensor(server.url, open_incidents=open_incidents)
    responder.handle(build_incident(3, kind="new_device"))
    open_incidents.pop()  # as if `min_severity` had filtered out its `close`
    assert len(server.list_alerts()) == 3
    server.stop()
    server.start()
    responder.tick()
    assert server.list_label_values("incident") == [build_incident(1).incident]


def test_tls_and_basic_authentication(tmp_path, start_sensor, warnings):
    write_certificates(tmp_path)
    tls_config = {
        "cert_file": "server.pem",
        "key_file": "server.key",
        "client_ca_file": "ca.pem",
        "client_auth_type": "RequireAndVerifyClientCert",
    }
    web_config = {"tls_server_config": tls_config, "basic_auth_users": {"gateway": PASSWORD_HASH}}
    (tmp_path / "password").write_text(PASSWORD)
    (tmp_path / "wrong").write_text("wrong horse")
    paths = {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"}
    settings = {name: str(tmp_path / path) for name, path in paths.items()}
    settings |= {"username": "gateway", "password": {"file": str(tmp_path / "password")}}
    failures = {
        "certificate verify failed": {"ca_file": str(tmp_path / "untrusted_ca.pem")},
        "HTTP 401": {"password": {"file": str(tmp_path / "wrong")}},
    }
    with Alertmanager(tmp_path, web_config=web_config) as server:
        server.start()
        url = server.url.replace("http", "https")
        for number, (cause, overrides) in enumerate(failures.items()):
            responder = start_sensor(url, **settings | overrides)
            responder.handle(build_incident(number))
            wait_until(lambda responder=responder: responder.tick() or warnings, description="a warning")
            assert "horse" not in warnings[0]
            assert cause in warnings.pop()
        assert (tmp_path / "gw" / "spool.jsonl").read_text().count('"kind":"spoof"') == 2
        start_sensor(url, **settings)
    assert list((tmp_path / "gw").iterdir()) == []
    assert warnings == []


def test_check_sends_test_alert(server, run, tmp_path):
    config = {"state_dir": "state", "responders": {"alertmanager": {"url": server.url}}}
    (tmp_path / "site.yaml").write_text(json.dumps(config))
    require(os.geteuid() == 0, "root, since `check` tests the capture privilege")
    assert run("check", "--send-test", "--config", tmp_path / "site.yaml").status == 0
    assert server.list_label_values("test") == ["true"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": None}, "must be a URL"),
        ({"url": "alertmanager.example.org:9093"}, "must be a URL"),
        ({"username": "gateway"}, "must be given together"),
        ({"username": "gateway", "password": PASSWORD}, "not be written inline"),
        ({"username": "gateway", "password": {"file": "s"}, "authorization": {"file": "s"}}, "either"),
        ({"url": "http://alertmanager.example.org", "username": "a", "password": {"file": "s"}}, "credentials need"),
        ({"url": "http://alertmanager.example.org", "authorization": {"file": "s"}}, "credentials need"),
    ],
)
def test_invalid_settings_are_rejected_offline(tmp_path, monkeypatch, settings, message):
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("the network was used"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s").write_text(PASSWORD)
    with pytest.raises(InputError, match=message) as caught:
        create_responder("alertmanager", {"url": "https://alertmanager.example.org"} | settings)
    assert PASSWORD not in str(caught.value)


def test_manual_lists_every_option():
    section = (ROOT / "docs" / "responders.md").read_text().partition("\n## alertmanager\n")[2].partition("\n## ")[0]
    assert [name for name in AlertmanagerOptions.__struct_fields__ if f"`{name}`" not in section] == []
