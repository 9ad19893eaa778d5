"""Heartbeats, silence incidents, metrics and systemd notifications of an agent in the lab."""

import os
import socket
import sys

from prometheus_client.parser import text_string_to_metric_families

from lab.agent import Agent, wait_until
from tests.support import wire

FETCH_URL = """
import sys
from urllib.request import ProxyHandler, build_opener
print(build_opener(ProxyHandler({})).open(sys.argv[1]).read().decode())
"""


def parse_metrics(text):
    """Return each sample's value by its name, without the prefix, and its label values."""
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return {(sample.name.removeprefix("arpwarden_"), *sample.labels.values()): sample.value for sample in samples}


def list_listening_addresses(host):
    return [line.split()[3] for line in host.run("ss", "-Hltn").splitlines()]


def send_spoofed_request(lab):
    lab.laptop.send(wire.build_request(lab.laptop.mac, lab.monitor.address, lab.gateway.address))


def test_heartbeats_reach_only_notification_responders_and_are_not_incidents(start_agent):
    agent = start_agent(health={"heartbeat_seconds": 1})
    wait_until(lambda: len(agent.get_events(event="heartbeat")) >= 2)
    assert "Watching eth0" in agent.get_events(event="heartbeat")[0]["reasons"][0]
    (status,) = agent.query_json("status")
    delivered_counts = {responder["name"]: responder["delivered"] for responder in status["responders"]}
    assert delivered_counts["arp_pin"] == 0
    assert status["open_incidents"] == 0
    assert agent.query_json("incidents") == []
    agent.stop()
    assert agent.start().query_json("incidents") == []
    assert agent.get_events(event="close") == []


def test_silence_is_one_incident_that_outgoing_frames_do_not_close(lab, start_agent):
    agent = start_agent(health={"silence_seconds": 4})
    (opened,) = wait_until(lambda: agent.get_events(name="silence on eth0"))
    lab.gateway.send(
        *[wire.build_request(lab.gateway.mac, lab.gateway.address, "192.0.2.78")] * 5, interval_seconds=0.5
    )
    assert agent.query_json("status")[0]["troubles"] == opened["reasons"]
    assert agent.get_events(name="silence on eth0") == [opened]
    lab.monitor.ping(lab.gateway.address)
    closed = wait_until(lambda: agent.get_events(event="close"))[0]
    assert closed["incident"] == opened["incident"]
    assert closed["why"] == "capture resumed"


def test_metrics_are_off_by_default_and_contain_no_address(lab, start_agent, tmp_path):
    lab.gateway.run_ip("link set lo up")
    agent = start_agent()
    path = tmp_path / "agent.prom"
    send_spoofed_request(lab)
    wait_until(lambda: agent.get_actions("Pinned"))
    assert list_listening_addresses(lab.gateway) == []

    monitor = {"ip": lab.monitor.address, "mac": lab.monitor.mac, "name": "monitor", "critical": True}
    agent.write_config(inventory=[monitor], health={"metrics_file": path.name, "metrics_port": 9742})
    assert agent.run_command("reload").returncode == 0
    assert wait_until(lambda: list_listening_addresses(lab.gateway)) == ["127.0.0.1:9742"]
    for text in (path.read_text(), lab.gateway.run(sys.executable, "-c", FETCH_URL, "http://127.0.0.1:9742/metrics")):
        metrics = parse_metrics(text)
        assert sum(value for (name, *_), value in metrics.items() if name == "open_incidents") == 1
        assert metrics["open_incidents", "new_router"] == 0  # a kind that an inspector registers
        assert metrics["actions", "arp_pin"] == 1
        assert metrics["responder_failures_total", "log"] == 0
        assert metrics["packets_total",] >= metrics["arp_packets_total",] >= 1
        assert metrics["last_packet_age_seconds", "eth0"] < 60
        assert "192.0.2" not in text
        assert "00:00:5e" not in text

    agent.write_config()
    assert agent.run_command("reload").returncode == 0
    assert list_listening_addresses(lab.gateway) == []
    assert not path.exists()


def test_unwritable_metrics_file_is_an_incident_and_detection_continues(lab, start_agent):
    agent = start_agent(health={"metrics_file": "missing/agent.prom"})
    assert "cannot be written" in wait_until(lambda: agent.get_events(name="metrics"))[0]["reasons"][0]
    send_spoofed_request(lab)
    wait_until(lambda: agent.get_events(suspect_mac=lab.laptop.mac))


def test_reload_reports_its_result(start_agent):
    agent = start_agent()
    agent.write_config(sensr="ward")
    rejected = agent.run_command("reload")
    assert rejected.returncode == 2
    assert "did you mean 'sensor'" in rejected.stderr
    agent.write_config(sensor="ward")
    assert agent.run_command("reload").returncode == 0
    (status,) = agent.query_json("status")
    assert status["sensor"] == "ward"
    assert status["troubles"] == []


def test_systemd_is_notified_of_readiness_liveness_and_stop(lab, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(str(tmp_path / "notify"))
        notify_socket.settimeout(30)
        agent = Agent(lab.gateway, tmp_path).start(env=os.environ | {"NOTIFY_SOCKET": notify_socket.getsockname()})
        for _ in range(2):
            assert notify_socket.recv(1000).startswith(b"READY=1\nWATCHDOG=1\nSTATUS=Watching eth0; ")
        agent.process.terminate()
        wait_until(lambda: notify_socket.recv(1000).startswith(b"STOPPING=1"))
