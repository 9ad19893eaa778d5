"""The inventory and its exports in a running agent."""

import csv

from lab.agent import wait_until
from tests.support import wire
from tests.support.environment import require_programs


def test_agent_exports_observed_devices(lab, start_agent):
    agent = start_agent()
    lab.laptop.send(wire.build_request(lab.laptop.mac, lab.laptop.address, lab.gateway.address))
    wait_until(lambda: lab.laptop.mac in agent.run_command("devices").stdout)
    output = agent.run_command("devices", "--csv").stdout.removeprefix("\ufeff")
    exported = {row["ip"]: (row["mac"], row["name"]) for row in csv.DictReader(output.splitlines())}
    assert exported[lab.laptop.address] == (lab.laptop.mac, "")
    assert exported[lab.monitor.address] == (lab.monitor.mac, "monitor")


def test_net_tools_loads_ethers_export(lab, start_agent, tmp_path):
    require_programs("arp")
    agent = start_agent(responders={})
    (tmp_path / "ethers").write_text(agent.run_command("devices", "--ethers").stdout)
    lab.gateway.run("arp", "-f", tmp_path / "ethers")
    (entry,) = lab.gateway.run_ip("neigh show nud permanent").splitlines()
    assert entry.split()[:5] == [lab.monitor.address, "dev", "eth0", "lladdr", lab.monitor.mac]


def test_row_of_asset_export_is_pinned_and_unused_input_is_reported(lab, start_agent, tmp_path):
    (tmp_path / "assets.csv").write_text(
        "Asset No,IP Address,MAC Address,Critical,Interface,VLAN\n"
        f"#1001,{lab.monitor.address},{lab.monitor.mac},yes,Gi1/0/12,30\n"
        "#1002,192.0.2.20,TBD,yes,,\n"
        "#1003,DHCP,00:00:5e:00:53:15,yes,,\n"
    )
    agent = start_agent(inventory="assets.csv")
    for command in ("check", "status"):
        output = agent.run_command(command).stdout
        assert "line 1: columns not used: 'Asset No'" in output
        assert "line 3: not used: no MAC address" in output
        assert "None" not in output
        assert len(agent.query_json(command)[0]["inventory_warnings"]) == 4

    lab.gateway.ping(lab.monitor.address)
    lab.laptop.send(wire.build_reply(lab.laptop.mac, lab.monitor.address, lab.gateway.mac, lab.gateway.address))
    assert wait_until(agent.get_pins, description="a pin") == {lab.monitor.address: lab.monitor.mac}
