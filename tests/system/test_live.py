"""The running agent and its commands, in network namespaces with no uplink."""

import errno
import json
import os
import signal
import subprocess
import sys

import pytest

from lab.agent import Agent, wait_until
from tests.support import wire
from tests.support.environment import COMMAND, Result, require_programs

REPORT_ALL_DEVICES = {"responders": {}, "inventory": [], "trust_after_hours": 0}


def build_claim(host, address="192.0.2.77"):
    return wire.build_request(host.mac, address, "192.0.2.78")


def test_own_frames_are_not_flagged_but_a_claim_to_own_address_is(lab, start_agent):
    agent = start_agent(**REPORT_ALL_DEVICES)
    lab.gateway.send(
        *[wire.build_reply(lab.gateway.mac, "192.0.2.77", lab.monitor.mac, lab.monitor.address)] * 12,
        interval_seconds=0.2,
    )
    lab.laptop.send(build_claim(lab.laptop, lab.gateway.address))
    (event,) = wait_until(lambda: agent.get_events(severity="high"))
    assert event["suspect_mac"] == lab.laptop.mac
    assert event["owner_mac"] == lab.gateway.mac
    assert event["owner_trust"] == "own"


def test_kernel_drops_are_reported(lab, start_agent):
    agent = start_agent(**REPORT_ALL_DEVICES)
    agent.process.send_signal(signal.SIGSTOP)
    lab.laptop.run("ping", "-nqf", "-c30000", "-w10", lab.gateway.address, check=False)
    agent.process.send_signal(signal.SIGCONT)
    wait_until(lambda: agent.get_events(kind="sensor", name="drops"))
    (status,) = agent.query_json("status")
    assert status["dropped"] > 0
    assert status["dropped"] + status["packets"] == pytest.approx(60_000, abs=10)


def test_live_and_replayed_traffic_give_the_same_incidents(lab, start_agent, run, tmp_path):
    require_programs("tcpdump", "arpspoof")
    capture_path = tmp_path / "capture"
    tcpdump_command = "tcpdump", "-nUZ", "root", "--immediate-mode", "-i", "eth0", "-w", capture_path
    tcpdump = lab.gateway.start(*tcpdump_command, stderr=subprocess.PIPE)
    assert "listening on" in tcpdump.stderr.readline()
    agent = start_agent(**REPORT_ALL_DEVICES)
    lab.monitor.start("ping", "-n", lab.gateway.address)
    lab.station.ping(lab.gateway.address, 10)
    lab.laptop.start("arpspoof", "-i", "eth0", "-t", lab.gateway.address, lab.monitor.address)
    scanned_ips = (f"192.0.2.{number}" for number in range(120, 220))
    lab.station.send(*(wire.build_request(lab.station.mac, lab.station.address, ip) for ip in scanned_ips))
    wait_until(lambda: agent.get_events(kind="spoof"), 40)

    # The comparison ends at a new device that both the agent and tcpdump have seen.
    last_frame = wire.build_request(wire.SPARE, "192.0.2.250", "192.0.2.251")
    lab.station.send(last_frame)
    (last_event,) = wait_until(lambda: agent.get_events(kind="new_device", suspect_mac=wire.SPARE))
    wait_until(lambda: last_frame in capture_path.read_bytes())
    tcpdump.terminate()
    tcpdump.wait()
    agent.stop()

    def list_opened_incidents(events):
        fields = ("kind", "frame", "ip", "suspect_mac", "owner_mac", "victims", "reasons")
        opened = [{field: event[field] for field in fields} for event in events if event["event"] == "open"]
        return opened[: opened.index({field: last_event[field] for field in fields})]

    live_incidents = list_opened_incidents(agent.get_events())
    assert live_incidents == list_opened_incidents(
        run("replay", "--json", "--config", agent.config, capture_path).lines
    )
    assert {incident["kind"] for incident in live_incidents} >= {"spoof", "scan", "new_device"}


def test_status_reports_visibility_limits(lab, start_agent):
    agent = start_agent(source={"plugin": "live", "promiscuous": True})
    assert "promiscuity 1" in lab.gateway.run_ip("-details link show eth0")
    assert "not observed  monitor (192.0.2.10" in (out := agent.run_command("status").stdout)
    assert "not visible" in out
    lab.switch.run_ip("link set bridge0 type bridge ageing_time 0")
    lab.monitor.ping(lab.station.address, 20, 0.02)
    (status,) = agent.query_json("status")
    assert status["sees_others_unicast"] is True
    assert status["interfaces"] == ["eth0"]
    assert status["critical_never_heard"] == []


def test_state_survives_sigkill_and_learning_period_reports_no_new_device(lab, start_agent):
    agent = start_agent(responders={})
    lab.station.ping(lab.gateway.address)
    lab.laptop.send(build_claim(lab.laptop, lab.monitor.address))
    (opened,) = wait_until(agent.get_events)
    agent.process.kill()
    agent.process.wait()
    agent.start()
    assert wait_until(lambda: agent.get_events(event="close"))[0]["why"] == "agent restarted"
    (listed,) = agent.query_json("incidents")
    assert listed["incident"] == opened["incident"]
    assert listed["event"] == "close"
    assert "The inventory gives" in agent.run_command("incidents", opened["incident"][:6]).stdout
    station = next(device for device in agent.query_json("devices") if device["mac"] == lab.station.mac)
    assert station["ip"] == lab.station.address
    assert station["trust"] == "learning"
    assert "IANA" in station["vendor"]


def test_new_device_events_are_rate_limited(lab, start_agent):
    agent = start_agent(**REPORT_ALL_DEVICES)
    lab.laptop.send(
        *(wire.build_request(f"02{index:010x}", f"192.0.2.{103 + index}", "192.0.2.78") for index in range(150))
    )
    wait_until(lambda: agent.get_events(name="new devices"))
    assert len(agent.get_events(kind="new_device")) == 100


def test_invalid_reload_keeps_the_old_configuration(lab, start_agent):
    agent = start_agent()
    agent.write_config(detectors={"forest": {"treshold": 1}})
    agent.process.send_signal(signal.SIGHUP)
    assert "did you mean 'threshold'" in wait_until(lambda: agent.get_actions("Rejected"))[0]["action"]
    lab.laptop.send(build_claim(lab.laptop, lab.monitor.address))
    assert wait_until(agent.get_pins)
    assert "The old configuration is kept" in agent.run_command("status").stdout


def test_log_is_recreated_after_rotation(lab, start_agent):
    agent = start_agent(**REPORT_ALL_DEVICES)
    (agent.directory / "events.jsonl").rename(agent.directory / "events.1")
    lab.station.ping(lab.gateway.address)
    wait_until((agent.directory / "events.jsonl").exists)
    assert wait_until(lambda: agent.get_events(suspect_mac=lab.station.mac))


def test_failing_responder_is_an_incident_and_shows_in_status(lab, start_agent):
    agent = start_agent(responders={"syslog": {"path": "missing.sock"}})
    lab.laptop.send(build_claim(lab.laptop, lab.monitor.address))
    assert wait_until(lambda: agent.get_events(kind="sensor"))[0]["name"] == "responder syslog"
    assert [bool(responder["problem"]) for responder in agent.query_json("status")[0]["responders"]] == [False, True]


def test_check_sends_a_marked_event_and_changes_nothing(lab, tmp_path):
    agent = Agent(lab.gateway, tmp_path)
    assert agent.query_json("check", "--send-test")[0]["test_sent_to"] == ["log", "arp_pin"]
    assert [event["test"] for event in agent.get_events()] == [True]
    assert not (tmp_path / "state").exists()
    agent.write_config(responders={"syslog": {"path": "missing.sock"}})
    assert agent.run_command("check", "--send-test").returncode == 2


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize("capability", ["net_raw", "net_admin"])
def test_missing_capability_is_reported(lab, tmp_path, command, capability):
    require_programs("setpriv")
    arguments = (
        "setpriv",
        f"--bounding-set=-{capability}",
        COMMAND,
        command,
        "--config",
        Agent(lab.gateway, tmp_path).config,
    )
    process = lab.gateway.start(*arguments, stderr=subprocess.PIPE)
    assert f"CAP_{capability.upper()}" in process.stderr.read()
    assert process.wait() == 2


def test_control_socket_accepts_only_root_and_the_service_group(lab, start_agent):
    state = start_agent().directory / "state"
    state.chmod(0o755)
    os.chown(state / "control.sock", 0, 4242)
    script = "import socket; print(socket.socket(socket.AF_UNIX).connect_ex('control.sock'))"

    def connect(group):
        drop_privileges = f"import os, socket; os.setgroups([]); os.setgid({group}); os.setuid(65534); "
        return json.loads(subprocess.check_output([sys.executable, "-c", drop_privileges + script], cwd=state))

    assert connect(4242) == 0
    assert connect(65534) == errno.EACCES


def test_second_agent_on_one_state_directory_is_rejected(start_agent):
    second = start_agent().run_command("run")
    assert second.returncode == 2
    assert "another arpwarden" in second.stderr


def test_commands_without_a_running_agent(run, tmp_path):
    run("status", "--state-dir", tmp_path).assert_usage_error("no agent is running")
    assert run("pins", "--clear", "--state-dir", tmp_path / "none") == Result(status=0, out="No pins.\n", err="")
