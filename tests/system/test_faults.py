"""The live agent under kills, a full disk, a read-only disk, a failing plugin and a burst of events."""

import subprocess
import sys
from contextlib import closing

import pytest

from arpwarden import Event
from arpwarden.plugin.registry import PluginConfig
from arpwarden.service.state_store import StateStore
from benchmarks import soak
from lab.agent import Agent, wait_until
from tests.support import wire
from tests.support.pinning import send_spoofed_reply
from tests.support.state import build_table

LARGE_EVENT = Event(kind="spoof", severity="high", time="", frame=1, incident="abc", reasons=("long" * 500,))
AGENT_WITH_FAILING_DETECTOR = """
import sys
from arpwarden.cli import main
from arpwarden.plugin.registry import PluginConfig
PluginConfig("detector", "forest").factory.score = lambda *_: 1 / 0
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def disk(lab, tmp_path):
    """A file system of 1 MB, mounted as the state directory."""
    directory = tmp_path / "state"
    directory.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", directory], check=True)
    yield directory
    subprocess.run(["umount", "--lazy", directory], check=True)


def fill_disk(disk):
    subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "count=9000"], capture_output=True)


def remount_read_only(disk):
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)


@pytest.mark.parametrize("break_disk", [fill_disk, remount_read_only])
def test_unwritable_disk_after_a_kill_stops_neither_undo_nor_detection(lab, start_agent, disk, break_disk):
    agent = start_agent()
    assert agent.run_command("accept", lab.station.address, lab.station.mac).returncode == 0
    send_spoofed_reply(lab)
    wait_until(agent.get_pins)
    agent.process.kill()
    agent.process.wait()
    break_disk(disk)
    assert "listening on" in agent.start().stderr
    assert agent.get_pins() == {}

    send_spoofed_reply(lab, ip=lab.station.address)
    event = wait_until(lambda: agent.get_events(ip=lab.station.address, suspect_mac=lab.laptop.mac))[0]
    assert event["owner_trust"] == "accepted"
    wait_until(
        lambda: any("pin 192.0.2.20" in fault["reasons"][0] for fault in agent.get_events(name="responder arp_pin"))
    )
    assert agent.get_events(kind="sensor", name="state")
    assert agent.get_pins() == {}
    assert agent.stop() == 0
    assert "Traceback" not in agent.stderr


def test_incidents_are_listed_while_the_disk_is_full(lab, start_agent, disk):
    agent = start_agent()
    fill_disk(disk)
    send_spoofed_reply(lab)
    wait_until(lambda: agent.get_events(name="state"))
    incident_id = wait_until(lambda: agent.get_events(ip=lab.monitor.address))[0]["incident"]
    assert incident_id in [event["incident"] for event in agent.query_json("incidents")]
    assert agent.query_json("incidents", incident_id)[0]["suspect_mac"] == lab.laptop.mac


def test_every_one_of_1500_incidents_is_listed_and_closed_at_stop(lab, start_agent):
    ips = [f"10.8.{index >> 8}.{index & 255}" for index in range(2, 1502)]
    agent = start_agent(responders={}, inventory=[{"ip": ip, "mac": lab.monitor.mac} for ip in ips])
    lab.laptop.send(
        *(wire.build_reply(lab.laptop.mac, ip, lab.gateway.mac, "10.8.0.1") for ip in ips), interval_seconds=0.001
    )
    wait_until(lambda: {event["ip"] for event in agent.query_json("incidents")} >= set(ips))
    assert agent.stop() == 0
    assert {event["ip"] for event in agent.get_events(event="close")} >= set(ips)


def test_cleanly_closed_store_is_read_from_a_read_only_disk(disk):
    with closing(StateStore(disk / "db", build_table(), pytest.fail)) as store:
        store.save(0, [LARGE_EVENT])
    remount_read_only(disk)
    with closing(StateStore(disk / "db", build_table(), pytest.fail)) as store:
        assert store.list_unclosed_incidents() == [LARGE_EVENT]


def test_full_disk_leaves_no_partial_line_in_the_log(disk):
    log = PluginConfig("responder", "log", {"path": str(disk / "log")}).start()
    log.handle(LARGE_EVENT)
    fill_disk(disk)
    with pytest.raises(OSError, match="No space"):
        log.handle(LARGE_EVENT)
    (disk / "filler").unlink()
    log.handle(LARGE_EVENT)
    assert (disk / "log").read_text().splitlines() == [LARGE_EVENT.to_json()] * 3  # the failed write is retried


def test_failing_detector_is_an_incident_and_the_inventory_is_still_enforced(lab, tmp_path):
    agent = Agent(lab.gateway, tmp_path, inventory=[{"ip": lab.monitor.address, "mac": lab.monitor.mac}])
    process = lab.gateway.start(sys.executable, "-c", AGENT_WITH_FAILING_DETECTOR, "run", "--config", agent.config)
    wait_until((tmp_path / "state/control.sock").exists, 60)
    send_spoofed_reply(lab)
    wait_until((tmp_path / "events.jsonl").exists)
    assert "ZeroDivisionError" in wait_until(lambda: agent.get_events(kind="sensor"))[0]["reasons"][0]
    assert wait_until(agent.get_pins) == {lab.monitor.address: lab.monitor.mac}
    assert process.poll() is None


def test_simulated_day_of_the_soak_detects_its_attacks(capsys):
    assert soak.run_simulated_days(days=1, guests=4)["spoof"] == 8  # four attacks, each in both directions
    assert capsys.readouterr().out.startswith("day 1: ")
