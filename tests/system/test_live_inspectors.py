"""Real attack tools against the live agent, which listens on the lab's bridge with default settings."""

import pytest

from lab.agent import Agent, wait_until
from tests.support import attacks, wire
from tests.support.environment import require_programs


@pytest.fixture
def agent(lab, tmp_path):
    lab.disable_ip_checks()
    return Agent(lab.switch, tmp_path, responders={}).start("--interface", "bridge0")


def test_macof_is_reported(lab, agent):
    require_programs("macof")
    lab.laptop.start("macof", "-i", "eth0", "-n", 1200)
    event, *_ = wait_until(lambda: agent.get_events(kind="mac_flood"))
    assert event["suspect_mac"] is None


def test_forwarding_table_identifies_port_stealing_by_ordinary_frames(lab, agent):
    lab.laptop.ping(lab.gateway.address)
    lab.monitor.ping(lab.gateway.address)
    lab.monitor.start("ping", "-n", "-i0.2", lab.gateway.address)
    forged = wire.build_packet(lab.monitor.mac, lab.laptop.mac, lab.monitor.address, lab.laptop.address)
    lab.laptop.send(*[forged] * 40, interval_seconds=0.05)
    event, *_ = wait_until(lambda: agent.get_events(kind="port_stealing"))
    assert event["suspect_mac"] == lab.laptop.mac
    assert event["owner_mac"] == lab.monitor.mac
    assert f"to and from {lab.laptop.port} " in event["reasons"][0]


def test_moved_cable_is_not_port_stealing(lab, agent):
    announcement = wire.build_request(lab.monitor.mac, lab.monitor.address, lab.monitor.address)
    for host in (lab.monitor, lab.station, lab.monitor):
        host.send(*[announcement] * 5, interval_seconds=0.05)
    lab.laptop.send(attacks.build_llmnr_response(lab.laptop.mac, lab.laptop.address, "wpad"))
    wait_until(lambda: agent.get_events(kind="name_poisoning"), description="the frame after the moves")
    agent.stop()
    assert agent.get_events(kind="port_stealing") == []
