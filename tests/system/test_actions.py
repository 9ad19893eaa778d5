"""`arpwarden actions`, actions that stay until they are released, and incidents that outlast a restart."""

from arpwarden.service.control_messages import HandoverRequest
from arpwarden.service.control_socket import send_request
from lab.agent import wait_until
from tests.support.pinning import send_spoofed_reply, start_pinned_agent

RETAINING = {"arp_pin": {"until_released": True}}


def test_actions_lists_all_and_undoes_one(lab, start_agent):
    inventory = [{"ip": host.address, "mac": host.mac} for host in (lab.monitor, lab.station)]
    agent = start_agent(inventory=[*inventory, {"ip": "192.0.2.30", "mac": "00:00:5e:00:53:1e"}])
    for ip in (lab.monitor.address, lab.station.address, "192.0.2.30"):
        send_spoofed_reply(lab, ip=ip)
    wait_until(lambda: len(agent.get_events(event="action")) == 3)
    actions = {action["details"]["ip"]: action for action in agent.query_json("actions")}
    assert actions[lab.monitor.address]["state"] == "applied"
    assert actions["192.0.2.30"]["state"] == "pending"
    assert actions["192.0.2.30"]["error"] == "the owner does not answer"

    assert "undone" in agent.run_command("actions", "--undo", actions[lab.monitor.address]["id"][:6]).stdout
    assert agent.get_pins() == {lab.station.address: lab.station.mac}
    rejected = agent.run_command("actions", "--undo", "nonexistent")
    assert rejected.returncode == 2
    assert "found 0" in rejected.stderr


def test_retained_pin_outlasts_its_incident_and_a_crash_until_released(lab, start_agent):
    agent = start_pinned_agent(lab, start_agent, responders=RETAINING, quiet_seconds=1)
    wait_until(lambda: agent.get_events(event="close", why="quiet"))
    (action,) = agent.query_json("actions")
    assert action["until_released"]
    assert agent.get_pins()

    agent.process.kill()
    agent.process.wait()
    agent.query_json("pins", "--clear")  # as the unit does: no agent would notice a replaced device
    assert agent.get_pins() == {}
    assert wait_until(agent.start().get_pins) == {lab.monitor.address: lab.monitor.mac}
    agent.query_json("actions", "--undo", action["id"])
    assert agent.get_pins() == {}
    assert agent.stop() == 0
    assert agent.query_json("actions") == []


def test_accept_releases_a_retained_pin(lab, start_agent):
    agent = start_pinned_agent(lab, start_agent, responders=RETAINING, quiet_seconds=1)
    wait_until(lambda: agent.get_events(event="close", why="quiet"))
    assert agent.run_command("accept", lab.monitor.address, lab.station.mac, "--force").returncode == 0
    wait_until(lambda: not agent.get_pins())


def test_announced_restart_keeps_the_incident_and_pins_without_another_frame(lab, start_agent):
    agent = start_agent(responders={})
    send_spoofed_reply(lab)
    (opened, *_) = wait_until(lambda: agent.get_events(ip=lab.monitor.address))
    send_request(agent.directory / "state", HandoverRequest())
    assert agent.stop() == 0
    agent.write_config(inventory=[{"ip": lab.monitor.address, "mac": lab.monitor.mac}])
    assert wait_until(agent.start().get_pins) == {lab.monitor.address: lab.monitor.mac}
    send_spoofed_reply(lab, 3, 0.1)
    assert agent.get_events(event="close") == []

    assert agent.stop() == 0
    assert {event["incident"] for event in agent.get_events(ip=lab.monitor.address)} == {opened["incident"]}
    assert [event["why"] for event in agent.get_events(event="close")] == ["agent stopped"]
    assert agent.start().query_json("status")[0]["open_incidents"] == 0
