"""Forged traffic that tries to turn pinning against a live owner, in namespaces with no uplink."""

import sys
from contextlib import closing

import pytest

from arpwarden.addresses import parse_ip, parse_mac
from arpwarden.packets import Segment
from arpwarden.service.state_store import StateStore
from lab.agent import Agent, wait_until
from tests.support import wire
from tests.support.state import HOUR, build_table

FORGED_MAC = "02:00:00:00:00:99"
# Runs the agent with a detector that flags every claim, since the test is about pinning and not about the model.
AGENT_WITH_STUB_DETECTOR = """
import sys
import numpy as np
from arpwarden.cli import main
from arpwarden.plugin.registry import PluginConfig
PluginConfig("detector", "forest").factory.score = lambda _, features: np.ones(len(features))
sys.exit(main(sys.argv[1:]))
"""
# Pins an address while its true holder's port is detached, attaches the port, and prints the failing precondition.
PIN_THEN_ATTACH_PORT = """
import subprocess, sys
from arpwarden import Event
from arpwarden.plugin.registry import PluginConfig
from arpwarden_plugins.responders.neighbours import owner_verifier
_, ip, mac, trust, switch, port = sys.argv
owner_verifier.DUPLICATE_PROBE_INTERVAL_SECONDS = 0
actor = PluginConfig("responder", "arp_pin").start()
fields = {"ip": ip, "owner_mac": mac, "owner_trust": trust, "segment": "eth0"}
action = actor.plan(Event(kind="spoof", severity="high", time="", frame=1, **fields))
assert actor.check_preconditions([action]) == [None]
assert actor.apply(action).startswith("Pinned")
assert actor.holds(action)
subprocess.run(["ip", "-n", switch, "link", "set", port, "master", "bridge0"], check=True)
print(next(filter(None, (actor.check_preconditions([action])[0] for _ in range(50))), None))
"""


def test_squatter_that_stages_an_attack_on_itself_is_not_pinned_over_a_silent_owner(lab, tmp_path):
    ip = lab.monitor.address
    (tmp_path / "state").mkdir()
    table = build_table()
    with closing(StateStore(tmp_path / "state/state.db", table, pytest.fail)) as store:
        table.bind((Segment("eth0"), parse_ip(ip)), parse_mac(lab.laptop.mac), -48 * HOUR, 0)
        store.save(0, everything=True)
    lab.laptop.run_ip(f"address add {ip}/24 dev eth0")
    agent = Agent(lab.gateway, tmp_path)
    lab.gateway.start(sys.executable, "-c", AGENT_WITH_STUB_DETECTOR, "run", "--config", agent.config)
    wait_until((tmp_path / "state/control.sock").exists, 60)

    lab.laptop.send(wire.build_reply(FORGED_MAC, ip, lab.gateway.mac, lab.gateway.address))
    wait_until((tmp_path / "events.jsonl").exists)
    action = wait_until(lambda: agent.get_events(event="action"))[0]
    assert action["owner_mac"] == lab.laptop.mac
    assert "another device answers" in action["action"]
    assert agent.get_pins() == {}


@pytest.mark.parametrize(
    ("ip_version", "trust", "expected"),
    [(4, "learned", "another device answers"), (6, "learned", "another device answers"), (4, "inventory", "None")],
)
def test_only_a_learned_pin_yields_to_a_returning_holder(lab, ip_version, trust, expected):
    ip = lab.monitor.address if ip_version == 4 else lab.monitor.address6
    lab.switch.run_ip(f"link set {lab.monitor.port} nomaster")
    if ip_version == 6:
        lab.gateway.enable_ipv6()
        lab.monitor.enable_ipv6()
        lab.laptop.enable_ipv6(ip)
    else:
        lab.laptop.run_ip(f"address add {ip}/24 dev eth0")
    arguments = ip, lab.laptop.mac, trust, lab.switch.name, lab.monitor.port
    assert lab.gateway.run(sys.executable, "-c", PIN_THEN_ATTACH_PORT, *arguments).startswith(expected)
