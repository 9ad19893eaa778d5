"""The suspect's switch port in the events of a live agent."""

from lab.agent import Agent, wait_until
from tests.support import wire
from tests.support.snmpd import COMMUNITY, build_snmpd_command, is_snmpd_running


def send_spoofed_reply(lab):
    lab.laptop.send(wire.build_reply(lab.laptop.mac, lab.monitor.address, lab.gateway.mac, lab.gateway.address))


def test_port_of_local_bridge_follows_alert(lab, tmp_path):
    inventory = [{"ip": lab.monitor.address, "mac": lab.monitor.mac}]
    agent = Agent(lab.switch, tmp_path, responders={}, inventory=inventory).start("-i", "bridge0")
    send_spoofed_reply(lab)
    [update] = wait_until(lambda: agent.get_events(switch="bridge0"), description="the port")
    assert update["event"] == "update"
    assert update["switch_port"] == lab.laptop.port
    assert update["switch_port_macs"] == 1
    assert agent.stop() == 0
    events = agent.get_events(incident=update["incident"])
    assert [event["switch_port"] for event in events] == [None, lab.laptop.port, lab.laptop.port]


def test_port_is_found_by_snmp_while_another_switch_is_unreachable(lab, start_agent, tmp_path):
    lab.gateway.run_ip("link set lo up")
    lab.gateway.start(*build_snmpd_command(tmp_path, 1161, {"Gi1/0/7": [lab.laptop.mac]}), bounded=False)
    wait_until(lambda: is_snmpd_running(tmp_path, 1161), description="snmpd to start")
    (tmp_path / "community").write_text(COMMUNITY)
    settings = {"host": "127.0.0.1", "community": {"file": "community"}}
    switches = [settings | {"name": "down", "port": 1162}, settings | {"name": "ward", "port": 1161}]
    agent = start_agent(responders={}, switches=switches)
    wait_until(lambda: agent.get_events(kind="sensor", name="switch down"), description="a sensor incident")
    send_spoofed_reply(lab)
    [update] = wait_until(lambda: agent.get_events(switch="ward"), description="the port")
    assert update["switch_port"] == "Gi1/0/7"
    assert agent.get_events(incident=update["incident"])[0]["switch"] is None
