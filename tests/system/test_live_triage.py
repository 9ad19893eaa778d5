"""`incidents` and `ack` during an attack on an agent in the lab."""

import yaml

from lab.agent import wait_until
from tests.support import wire


def test_ack_keeps_incident_open_and_its_exception_ends_it(lab, start_agent):
    agent = start_agent()
    lab.laptop.send(wire.build_request(lab.laptop.mac, lab.monitor.address, lab.gateway.address))
    wait_until(lambda: agent.get_actions("Pinned"))
    (incident,) = agent.query_json("incidents", "--open", "--min-severity", "high")
    exception = yaml.safe_load(agent.run_command("ack", incident["incident"], "--false-alarm").stdout)
    wait_until(lambda: agent.get_events(event="action", incident=incident["incident"], conclusion="false_alarm"))
    (listed,) = agent.query_json("incidents", "--open")
    assert listed["conclusion"] == "false_alarm"
    assert lab.monitor.address in agent.get_pins()

    (rule,) = exception["suppress"]
    monitor = {"ip": lab.monitor.address, "mac": lab.monitor.mac, "name": "monitor", "critical": True}
    agent.write_config(inventory=[monitor], suppress=[rule | {"until": str(rule["until"])}])
    assert agent.run_command("reload").returncode == 0
    wait_until(lambda: not agent.get_pins())
    agent.stop()
    assert agent.start().query_json("incidents")[0]["conclusion"] == "false_alarm"
