"""Notification responders in the live agent."""

import json
import signal

import pytest

from lab.agent import wait_until
from tests.support import wire
from tests.support.alertmanager import Alertmanager
from tests.support.responders import read_tshark_fields
from tests.support.rsyslog import Rsyslog


def build_spoofed_reply(lab):
    return wire.build_reply(lab.laptop.mac, lab.monitor.address, lab.gateway.mac, lab.gateway.address)


def test_evidence_is_saved_while_incident_is_open(lab, start_agent, tmp_path):
    agent = start_agent(responders={"evidence": {}})
    spoofed_reply = build_spoofed_reply(lab)
    lab.laptop.send(spoofed_reply + b"PID|1||Roe^Jane")
    directory = tmp_path / "state" / "responders" / "evidence"
    wait_until(lambda: list(directory.glob("*.pcapng")), description="an evidence file")
    lab.laptop.send(spoofed_reply, spoofed_reply)
    wait_until(lambda: agent.query_json("status")[0]["arp_packets"] >= 3)
    assert agent.stop() == 0
    [path] = directory.iterdir()
    claims = read_tshark_fields(path, "arp.src.hw_mac", "arp.src.proto_ipv4")
    assert claims.count((lab.laptop.mac, lab.monitor.address)) == 3
    assert b"Roe" not in path.read_bytes()


@pytest.fixture
def servers(tmp_path_factory):
    with (
        Rsyslog(tmp_path_factory.mktemp("rsyslog"), "local") as primary,
        Rsyslog(tmp_path_factory.mktemp("rsyslog"), "local") as backup,
    ):
        yield {"syslog": primary, "backup": backup}


def test_each_syslog_instance_has_its_own_spool(lab, start_agent, tmp_path, servers):
    servers["syslog"].start()
    settings = {name: server.settings | {"plugin": "syslog"} for name, server in servers.items()}
    agent = start_agent(responders=settings)
    lab.laptop.send(build_spoofed_reply(lab))
    servers["syslog"].wait_for_records(1)
    assert agent.stop() == 0
    directory = tmp_path / "state" / "responders"
    assert list(directory.glob("*/spool.jsonl")) == [directory / "backup" / "spool.jsonl"]

    servers["backup"].start()
    agent.start()
    expected = agent.get_events()
    for server in servers.values():
        assert [json.loads(record["msg"]) for record in server.wait_for_records(len(expected))] == expected


def test_alertmanager_added_by_reload_gets_open_incident_and_resolves_it(lab, start_agent, tmp_path):
    server = Alertmanager(tmp_path)
    lab.gateway.run_ip("link set lo up")
    lab.gateway.start(*server.build_command(), bounded=False)

    def list_incident_ids():
        """Return None while Alertmanager is starting."""
        output = lab.gateway.run(
            "amtool", "alert", "query", "-o", "json", "--alertmanager.url", server.url, check=False
        )
        return [alert["labels"]["incident"] for alert in json.loads(output)] if output else None

    inventory = [{"ip": lab.monitor.address, "mac": lab.monitor.mac}]
    agent = start_agent(responders={}, inventory=inventory)
    lab.laptop.send(build_spoofed_reply(lab))
    event = wait_until(lambda: agent.get_events(event="open", ip=lab.monitor.address))[0]
    wait_until(lambda: list_incident_ids() == [], description="Alertmanager to start")
    agent.write_config({"alertmanager": {"url": server.url}}, inventory=inventory)
    agent.process.send_signal(signal.SIGHUP)
    assert wait_until(list_incident_ids, description="an alert") == [event["incident"]]
    assert agent.stop() == 0
    assert list_incident_ids() == []
