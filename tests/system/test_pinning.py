"""`arp_pin` against real kernels' ARP tables and real attack tools, in namespaces with no uplink."""

import signal
import time

import pytest

from lab.agent import wait_until
from tests.support import wire
from tests.support.environment import require_programs
from tests.support.pinning import (
    LEARNING,
    obtain_lease,
    read_counter,
    replace_monitor,
    send_spoofed_reply,
    start_dhcp_server,
    start_keepalived,
    start_pinned_agent,
    start_tcpdump,
)

REMOTE_IP = "198.51.100.1"
VIRTUAL_IP = "192.0.2.200"


def assert_not_pinned(lab, agent, successor, ip):
    assert successor.ping(lab.gateway.address, 15) == 15
    assert lab.gateway.ping(ip, 5) == 5
    assert agent.get_pins() == {}
    assert agent.stop() == 0
    assert agent.get_actions("Pinned") == []
    assert agent.get_events(kind="spoof") == []
    assert agent.get_events(kind="changed", suspect_mac=successor.mac)


@pytest.mark.parametrize("tool", ["arpspoof", "ettercap"])
def test_learned_owner_is_pinned_and_stays_reachable(lab, start_agent, tool):
    require_programs(tool)
    agent = start_agent(**LEARNING)
    gateway_ip = lab.gateway.address
    monitor_ip = lab.monitor.address
    lab.gateway.ping(monitor_ip, 8)
    lab.laptop.set_sysctl("net.ipv4.ip_forward", 0)  # so that a diverted ping is lost
    if tool == "arpspoof":
        lab.laptop.start("arpspoof", "-i", "eth0", "-t", gateway_ip, "-r", monitor_ip)
    else:
        targets = f"/{gateway_ip}//", f"/{monitor_ip}//"
        lab.laptop.start("ettercap", "-Tqo", "-s", "s(60)q", "-i", "eth0", "-M", "arp", *targets)
    action = wait_until(lambda: agent.get_actions("Pinned"), 40)[0]
    assert action["kind"] == "spoof"
    assert action["suspect_mac"] == lab.laptop.mac
    assert action["owner_trust"] == "learned"
    assert "stay poisoned" in action["action"]

    echo_count = read_counter(lab.monitor, "Icmp", "InEchos")
    lab.gateway.ping(monitor_ip, 25)
    assert read_counter(lab.monitor, "Icmp", "InEchos") == echo_count + 25
    assert agent.get_pins() == {monitor_ip: lab.monitor.mac}
    assert {event["suspect_mac"] for event in agent.get_events(kind="spoof")} == {lab.laptop.mac}


def test_one_way_attack_is_detected_from_the_gateway(lab, start_agent):
    require_programs("arpspoof")
    lab.gateway.run_ip("link set lo up")
    lab.gateway.run_ip(f"address add {REMOTE_IP}/32 dev lo")
    for host in (lab.monitor, lab.laptop):
        host.run_ip(f"route add default via {lab.gateway.address}")
    agent = start_agent(inventory=[])
    lab.monitor.start("ping", "-n", "-i0.5", REMOTE_IP)
    wait_until(lambda: read_counter(lab.gateway, "Icmp", "InEchos") >= 6)
    lab.laptop.start("arpspoof", "-i", "eth0", "-t", lab.monitor.address, lab.gateway.address)
    spoof = wait_until(lambda: agent.get_events(kind="spoof"), 40)[0]
    assert spoof["suspect_mac"] == lab.laptop.mac
    assert spoof["ip"] == lab.gateway.address
    assert spoof["victims"] == [lab.monitor.address]
    assert spoof["owner_trust"] == "own"
    assert agent.get_pins() == {}


def test_untrusted_owner_is_not_pinned(lab, start_agent):
    agent = start_agent(inventory=[])
    lab.gateway.ping(lab.monitor.address)
    send_spoofed_reply(lab, 12, 0.6)
    assert wait_until(lambda: agent.get_events(kind="spoof"))[0]["owner_trust"] is None
    assert agent.stop() == 0
    assert agent.get_events(event="action") == []


@pytest.mark.parametrize(("settings", "keeps_old_connected"), [({}, False), ({}, True), (LEARNING, False)])
def test_device_swap_is_not_pinned(lab, start_agent, settings, keeps_old_connected):
    agent = start_agent(**settings)
    lab.gateway.ping(lab.monitor.address, 8)
    assert_not_pinned(lab, agent, replace_monitor(lab, keeps_old_connected), lab.monitor.address)


def test_new_lease_is_not_pinned(lab, start_agent):
    require_programs("dnsmasq", "udhcpc")
    agent = start_agent(**LEARNING)
    ip = "192.0.2.50"

    def lease_address(host):
        server = start_dhcp_server(lab.gateway, ip)
        obtain_lease(host)
        server.terminate()
        server.wait()
        host.run_ip(f"address add {ip}/24 dev eth0")

    first_client = lab.add_host(50, addressed=False)
    second_client = lab.add_host(51, addressed=False)
    lease_address(first_client)
    first_client.ping(lab.gateway.address, 8)
    first_client.run_ip("link set eth0 down")
    lease_address(second_client)
    assert_not_pinned(lab, agent, second_client, ip)
    assert agent.get_events(kind="changed")[0]["severity"] == "info"


def test_keepalived_failover_is_not_pinned(lab, start_agent, tmp_path):
    require_programs("keepalived", "tcpdump")
    agent = start_agent(inventory=[{"ip": VIRTUAL_IP, "mac": lab.monitor.mac}])
    master = start_keepalived(lab.monitor, tmp_path, f"{VIRTUAL_IP}/24", 150)
    wait_until(lambda: lab.gateway.ping(VIRTUAL_IP))
    start_keepalived(lab.station, tmp_path, f"{VIRTUAL_IP}/24", 100)
    lab.gateway.ping(VIRTUAL_IP, 10)
    # keepalived sends five gratuitous requests, and five more after 5 s.
    announcements = f"ether src {lab.station.mac} and arp src {VIRTUAL_IP} and arp dst {VIRTUAL_IP}"
    capture = start_tcpdump(lab.gateway, "-npc10", "-i", "eth0", announcements)
    master.terminate()
    capture.wait(30)
    assert_not_pinned(lab, agent, lab.station, VIRTUAL_IP)


@pytest.mark.parametrize("settings", [{}, LEARNING], ids=["inventory", "learned"])
def test_vrrp_router_that_replies_from_its_physical_mac_is_pinned(lab, start_agent, settings):
    require_programs("nft")
    virtual_mac = "00:00:5e:00:01:07"
    lab.station.run_ip(f"link set eth0 address {virtual_mac}")
    lab.station.run_ip(f"address add {VIRTUAL_IP}/24 dev eth0")
    rule = f"iifname {lab.station.port} arp operation reply ether saddr set {lab.station.mac}"
    lab.switch.run(
        "nft", f"table bridge vrrp {{ chain ingress {{ type filter hook prerouting priority 0; {rule}; }}; }}"
    )
    agent = start_agent(**{"inventory": [{"ip": VIRTUAL_IP, "mac": virtual_mac}]} | settings)
    lab.station.send(*[wire.build_request(virtual_mac, VIRTUAL_IP, lab.gateway.address)] * 4, interval_seconds=0.5)
    lab.laptop.ping(lab.gateway.address)
    wait_until(lambda: send_spoofed_reply(lab, 2, 0.5, ip=VIRTUAL_IP) or agent.get_pins(), 40)
    assert agent.get_pins() == {VIRTUAL_IP: virtual_mac}


def test_critical_device_is_pinned_during_attack_on_600_offline_devices(lab, start_agent):
    lab.gateway.run_ip("address add 10.8.0.1/22 dev eth0")
    offline = {f"10.8.{index >> 8}.{index & 255}": f"02000000{index:04x}" for index in range(2, 602)}
    inventory = [{"ip": ip, "mac": mac} for ip, mac in offline.items()]
    agent = start_agent(inventory=[*inventory, {"ip": lab.monitor.address, "mac": lab.monitor.mac, "critical": True}])
    lab.laptop.send(*(wire.build_reply(lab.laptop.mac, ip, lab.gateway.mac, "10.8.0.1") for ip in offline))
    send_spoofed_reply(lab)
    assert wait_until(agent.get_pins) == {lab.monitor.address: lab.monitor.mac}
    wait_until(lambda: len(agent.get_actions("the owner does not answer")) == len(offline), 30)
    assert agent.stop() == 0
    assert agent.get_pins() == {}


def test_critical_device_is_pinned_at_max_actions(lab, start_agent):
    inventory = [
        {"ip": host.address, "mac": host.mac, "critical": host is lab.monitor} for host in (lab.monitor, lab.station)
    ]
    agent = start_agent(inventory=inventory, responders={"arp_pin": {"max_actions": 1}})
    send_spoofed_reply(lab, ip=lab.station.address)
    wait_until(agent.get_pins)
    send_spoofed_reply(lab)
    wait_until(lambda: agent.get_pins() == {lab.monitor.address: lab.monitor.mac})
    assert "max_actions" in wait_until(lambda: agent.get_events(name="responder arp_pin"))[0]["reasons"][0]


def test_replacing_a_pinned_device_interrupts_it_once_for_under_10_s(lab, start_agent):
    agent = start_pinned_agent(lab, start_agent)
    replacement = replace_monitor(lab)
    start = time.monotonic()
    wait_until(lambda: replacement.ping(lab.gateway.address))
    assert time.monotonic() - start < 10
    assert replacement.ping(lab.gateway.address, 25) == 25
    assert agent.get_pins() == {}
    assert len(agent.get_actions("Pinned")) == 1
    assert agent.get_actions("Undid")[0]["action"].endswith("the owner does not answer.")


def test_pin_is_removed_after_the_attack(lab, start_agent):
    agent = start_pinned_agent(lab, start_agent, quiet_seconds=2)
    wait_until(lambda: agent.get_actions("the incident is over"))
    assert agent.get_pins() == {}
    wait_until(lambda: not any((agent.directory / "state/journal").iterdir()))


def test_flushed_pin_is_repaired_and_none_remains_after_stop(lab, start_agent):
    agent = start_pinned_agent(lab, start_agent)
    lab.gateway.run_ip("neigh flush nud permanent dev eth0")
    wait_until(lambda: agent.get_actions("Repaired"))
    lab.gateway.run_ip("link set eth0 down")
    wait_until(lambda: agent.get_actions("no interface"))
    lab.gateway.run_ip("link set eth0 up")
    assert wait_until(agent.get_pins) == {lab.monitor.address: lab.monitor.mac}
    assert agent.stop() == 0
    assert agent.get_pins() == {}
    assert agent.get_actions("is stopping")


@pytest.mark.parametrize(("command", "is_config_valid"), [("run", True), ("run", False), ("pins", False)])
def test_crash_recovery_removes_the_pin_but_no_static_entry(lab, start_agent, command, is_config_valid):
    lab.gateway.run_ip(f"neigh add {lab.station.address} lladdr {lab.station.mac} dev eth0")
    agent = start_pinned_agent(lab, start_agent)
    agent.process.kill()
    agent.process.wait()
    assert [pin["ip"] for pin in agent.query_json("pins")] == [lab.monitor.address]
    assert list(agent.get_pins()) == [lab.monitor.address]
    agent.write_config(responders={})
    if not is_config_valid:
        agent.config.write_text(agent.config.read_text() + "responders: {{{")
    if command == "run":
        agent.start()
    else:
        agent.query_json("pins", "--clear")
    assert agent.get_pins() == {}
    assert agent.query_json("pins") == []
    assert lab.station.mac in lab.gateway.run_ip("neigh show nud permanent")


@pytest.mark.parametrize("is_pinned_first", [False, True])
def test_static_entry_for_the_same_address_is_not_modified(lab, start_agent, is_pinned_first):
    agent = start_pinned_agent(lab, start_agent) if is_pinned_first else start_agent()
    lab.gateway.run_ip(f"neigh replace {lab.monitor.address} lladdr {lab.station.mac} dev eth0")
    send_spoofed_reply(lab)
    wait_until(lambda: agent.get_actions("administrator"))
    assert agent.stop() == 0
    assert f"lladdr {lab.station.mac} PERMANENT" in lab.gateway.run_ip(f"neigh show {lab.monitor.address}")


def test_dry_run_changes_nothing(lab, start_agent):
    agent = start_agent(responders={"arp_pin": {"dry_run": True}})
    send_spoofed_reply(lab)
    wait_until(lambda: agent.get_actions("Dry run: would pin 192.0.2.10"))
    assert agent.get_pins() == {}
    assert not (agent.directory / "state/journal").exists()


def test_pinning_sends_only_unicast_requests_to_the_owner(lab, start_agent):
    require_programs("tcpdump")
    agent = start_agent()
    capture = start_tcpdump(lab.switch, "-netc4", "-Qin", "-i", lab.gateway.port)
    send_spoofed_reply(lab)
    (frame,) = set(capture.communicate(timeout=20)[0].splitlines())
    assert frame.startswith(f"{lab.gateway.mac} > {lab.monitor.mac}")
    assert "Request who-has 192.0.2.10 tell 192.0.2.1," in frame
    assert agent.get_pins()


def test_accept_against_live_owner_needs_force_removes_the_pin_and_can_be_revoked(lab, start_agent):
    agent = start_pinned_agent(lab, start_agent)
    arguments = "accept", lab.monitor.address, lab.laptop.mac.upper()
    rejected = agent.run_command(*arguments)
    assert rejected.returncode == 2
    assert "--force" in rejected.stderr
    assert "The inventory" in rejected.stdout
    assert "overrides the inventory" in agent.run_command(*arguments, "--force").stdout
    wait_until(lambda: agent.get_actions("Undid"))
    assert lab.monitor.mac not in agent.get_pins().values()
    agent.stop()
    lab.monitor.run_ip("link set eth0 down")
    agent.start()
    assert "accepted (overrides the inventory)" in agent.run_command("devices").stdout
    assert agent.run_command(*arguments, "--undo").returncode == 0
    assert [event["actor"] for event in wait_until(lambda: agent.get_actions("Revoked"))] == ["root"]
    assert [event["actor"] for event in agent.get_actions("Accepted")] == ["root"]
    assert "accepted" not in agent.run_command("devices").stdout


def test_pins_clear_while_running(lab, start_agent):
    agent = start_pinned_agent(lab, start_agent)
    assert [pin["mac"] for pin in agent.query_json("pins", "--clear")] == [lab.monitor.mac]
    assert agent.get_pins() == {}
    assert agent.query_json("pins") == []


def test_reload_keeps_a_pin_unless_the_inventory_has_changed(lab, start_agent):
    agent = start_pinned_agent(lab, start_agent)
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: agent.get_actions("Reloaded"))
    assert len(agent.get_pins()) == 1
    assert agent.get_actions("Undid") == []
    agent.write_config(inventory=[])
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: agent.get_actions("inventory changed"))
    assert agent.get_pins() == {}
