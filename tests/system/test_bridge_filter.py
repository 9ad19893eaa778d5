"""`bridge_filter`, alone and with the other actors, on a real Linux bridge in namespaces with no uplink."""

import re
import subprocess
import time
from itertools import pairwise

import pytest

from lab.agent import wait_until
from tests.support import wire, wire6
from tests.support.containment import (
    ALL_ACTORS,
    count_diverted_packets,
    get_cached_mac,
    list_tables,
    start_attack,
    start_bridge_agent,
)
from tests.support.environment import require_programs
from tests.support.pinning import LEARNING, obtain_lease, start_dhcp_server, start_keepalived, start_tcpdump

FILTER = {"bridge_filter": {}}
BRIDGE_IP = "192.0.2.2"
VIRTUAL_IP = "192.0.2.200"


def send_spoofed_request(lab, ip, victim_mac, victim_ip, source=None):
    lab.laptop.send(wire.build_request(source or lab.laptop.mac, ip, victim_ip, victim_mac))


def start_filtering(lab, tmp_path, responders, ip=None, **settings):
    agent = start_bridge_agent(lab, tmp_path, responders, **settings)
    send_spoofed_request(lab, ip or lab.monitor.address, lab.station.mac, lab.station.address)
    outcome = "Dropping" if "bridge_filter" in responders else "Sending"
    wait_until(lambda: agent.get_actions(outcome), description="the action")
    return agent


def measure_outages(host, ip, trigger):
    """Ping `ip` from `host` while `trigger` runs and until it answers again. Return the gaps of over 1 s."""
    ping = host.start("ping", "-nD", "-i0.1", ip, stdout=subprocess.PIPE)
    first_reply = next(line for line in ping.stdout if "bytes from" in line)
    trigger()
    wait_until(lambda: host.ping(ip, 15) == 15, 60)  # a single reply can precede the outage
    ping.terminate()
    times = [float(text) for text in re.findall(r"\[([\d.]+)\] \d+ bytes from", first_reply + ping.stdout.read())]
    return [later - earlier for earlier, later in pairwise(times) if later - earlier > 1]


@pytest.mark.parametrize("tool", ["arpspoof", "ettercap", "bettercap"])
def test_device_to_device_attack_is_contained_and_its_incident_stays_open(lab, tmp_path, tool):
    quiet_seconds = 12 if tool == "ettercap" else 4  # longer than the tool's interval
    agent = start_bridge_agent(lab, tmp_path, {"bridge_filter": {}, "arp_restore": {}}, quiet_seconds=quiet_seconds)
    lab.monitor.ping(lab.station.address, 3)
    start_attack(lab, tool, lab.monitor.address, lab.station.address)
    for text in ("Dropping", "Sending"):
        wait_until(lambda text=text: [event for event in agent.get_actions(text) if event["ip"] == lab.station.address])
    wait_until(lambda: get_cached_mac(lab.monitor, lab.station.address) == lab.station.mac, 1)
    wait_until(lambda: get_cached_mac(lab.station, lab.monitor.address) == lab.monitor.mac, 1)

    diverted_count = count_diverted_packets(lab)
    assert lab.monitor.ping(lab.station.address, 600, 0.01) == 600
    assert count_diverted_packets(lab) == diverted_count
    assert lab.laptop.ping(lab.monitor.address, 3) == 3
    assert agent.get_events(event="close", ip=lab.station.address) == []
    assert {event["suspect_mac"] for event in agent.get_events(event="open")} == {lab.laptop.mac}


def test_only_contradicting_claims_are_dropped(lab, tmp_path):
    require_programs("tcpdump")
    start_filtering(lab, tmp_path, FILTER, bridge_ip=BRIDGE_IP, interfaces=[lab.laptop.port])
    claim = wire.build_reply(lab.laptop.mac, lab.monitor.address, lab.station.mac, lab.station.address)
    capture = start_tcpdump(lab.station, "-netc2", "-i", "eth0", "ether src", lab.laptop.mac)
    lab.laptop.send(claim, wire.add_vlan_tags(claim, 0), wire.add_vlan_tags(claim, 7))
    lab.laptop.send(wire.build_request(lab.laptop.mac, lab.laptop.address, lab.station.address))
    other_vlan, own_address = capture.communicate(timeout=20)[0].splitlines()
    assert "vlan 7" in other_vlan
    assert f"tell {lab.laptop.address}" in own_address

    lab.switch.run("ping", "-nc1", lab.monitor.address)
    send_spoofed_request(lab, lab.monitor.address, wire.BROADCAST_MAC, BRIDGE_IP)
    assert get_cached_mac(lab.switch, lab.monitor.address) == lab.monitor.mac


def test_framed_host_loses_nothing(lab, tmp_path):
    agent = start_bridge_agent(lab, tmp_path, ALL_ACTORS, BRIDGE_IP)
    lab.station.ping(lab.monitor.address)
    frame = wire.build_reply(lab.gateway.mac, lab.monitor.address, lab.station.mac, lab.station.address, lab.laptop.mac)
    lab.laptop.send(frame)
    wait_until(lambda: agent.get_actions("Dropping") and agent.get_actions("Sending"))
    for peer in (lab.monitor, lab.station, lab.laptop):
        assert lab.gateway.ping(peer.address, 3) == 3
    assert lab.station.ping(lab.monitor.address, 3) == 3


def test_ipv6_attack_is_contained_and_the_route_stays(lab, tmp_path):
    router = lab.station
    for host in (lab.monitor, router, lab.laptop):
        host.enable_ipv6()
    router.set_sysctl("net.ipv6.conf.all.forwarding", 1)
    inventory = [{"ip": router.link_local, "mac": router.mac}]
    agent = start_bridge_agent(lab, tmp_path, {"bridge_filter": {}, "arp_restore": {}}, inventory=inventory)
    message = wire6.build_router_advertisement(wire6.build_source_option(router.mac))
    router.send(wire6.build_frame(router.mac, wire6.ALL_NODES_MAC, router.link_local, wire6.ALL_NODES_IP, message))
    addresses = lab.laptop.mac, lab.monitor.mac, router.link_local, lab.monitor.link_local
    option = wire6.build_target_option(lab.laptop.mac)
    flags = wire6.OVERRIDE | wire6.ROUTER
    lab.laptop.send(wire6.build_frame(*addresses, wire6.build_advertisement(router.link_local, option, flags)))
    wait_until(lambda: agent.get_actions("Dropping") and agent.get_actions("Sending"))
    wait_until(lambda: get_cached_mac(lab.monitor, router.link_local) == router.mac, 1)

    (restore_id,) = [action["id"] for action in agent.query_json("actions") if action["responder"] == "arp_restore"]
    agent.query_json("actions", "--undo", restore_id)
    source_option = wire6.build_source_option(lab.laptop.mac)
    for message, extensions in [
        (wire6.build_advertisement(router.link_local, option), ()),
        (wire6.build_advertisement(router.link_local, wire6.build_unknown_option() + option), ()),
        (wire6.build_advertisement(router.link_local, option), (wire6.HOP_BY_HOP, wire6.DESTINATION)),
        (wire6.build_solicitation(lab.monitor.link_local, source_option), ()),
        (wire6.build_router_advertisement(source_option), ()),
    ]:
        lab.laptop.send(wire6.build_frame(*addresses, message, extensions))
        assert get_cached_mac(lab.monitor, router.link_local) == router.mac
    assert f"default via {router.link_local}" in lab.monitor.run_ip("-6 route")
    lab.monitor.run_ip("neigh flush dev eth0")
    assert lab.monitor.ping(f"{router.link_local}%eth0", 2) == 2


@pytest.mark.parametrize("responders", [FILTER, {"arp_restore": {}}, ALL_ACTORS], ids="+".join)
def test_device_swap_during_an_action_interrupts_it_once_for_under_10_s(lab, tmp_path, responders):
    replacement = lab.add_host(11, addressed=False)
    lab.station.ping(lab.monitor.address)
    agent = start_filtering(lab, tmp_path, responders, bridge_ip=BRIDGE_IP)
    lab.monitor.send(wire.build_request(lab.monitor.mac, lab.monitor.address, lab.station.address))

    def swap_device():
        lab.monitor.run_ip("link set eth0 down")
        replacement.run_ip(f"address add {lab.monitor.address}/24 dev eth0")
        replacement.send(wire.build_request(replacement.mac, lab.monitor.address, lab.monitor.address))

    (outage_seconds,) = measure_outages(lab.station, lab.monitor.address, swap_device)
    assert outage_seconds < 10
    assert list_tables(lab.switch) == []
    assert len(agent.get_actions("Undid")) == len(responders)


def test_new_lease_causes_no_action(lab, tmp_path):
    require_programs("dnsmasq", "udhcpc")
    ip = "192.0.2.50"
    agent = start_bridge_agent(lab, tmp_path, ALL_ACTORS, BRIDGE_IP, **LEARNING)
    for number in (50, 51):
        client = lab.add_host(number, addressed=False)
        server = start_dhcp_server(lab.gateway, ip)
        assert f"lease of {ip}" in obtain_lease(client)
        server.terminate()
        server.wait()
        client.run_ip(f"address add {ip}/24 dev eth0")
        assert client.ping(lab.station.address, 8) == 8
        client.run_ip("link set eth0 down")
    assert agent.stop() == 0
    assert agent.get_events(kind="changed")
    assert agent.get_events(event="action") == []


def test_failover_under_the_filter_interrupts_clients_once_for_under_10_s(lab, tmp_path):
    require_programs("keepalived")
    master = start_keepalived(lab.monitor, tmp_path, f"{VIRTUAL_IP}/24", 150)
    wait_until(lambda: lab.station.ping(VIRTUAL_IP))
    start_keepalived(lab.gateway, tmp_path, f"{VIRTUAL_IP}/24", 100)
    inventory = [{"ip": VIRTUAL_IP, "mac": lab.monitor.mac}]
    agent = start_filtering(lab, tmp_path, ALL_ACTORS, VIRTUAL_IP, bridge_ip=BRIDGE_IP, inventory=inventory)
    wait_until(lambda: agent.get_actions("Sending"))

    def fail_over():
        master.terminate()
        wait_until(lambda: VIRTUAL_IP in lab.gateway.run_ip("address"))

    (outage_seconds,) = measure_outages(lab.station, VIRTUAL_IP, fail_over)
    assert outage_seconds < 10


@pytest.mark.parametrize("stop_method", ["terminate", "kill"])
def test_no_rule_outlasts_the_agent_and_other_rules_are_untouched(lab, tmp_path, stop_method):
    require_programs("nft")
    lab.switch.run("nft", "table bridge site { chain on_forward { type filter hook forward priority 0; accept; }; }")
    ruleset = lab.switch.run("nft", "list", "ruleset")
    agent = start_filtering(lab, tmp_path, FILTER, bridge_ip=BRIDGE_IP)
    assert len(list_tables(lab.switch)) == 3
    getattr(agent.process, stop_method)()
    agent.process.wait()
    assert lab.switch.run("nft", "list", "ruleset") == ruleset
    agent.query_json("pins", "--clear")
    assert agent.query_json("actions") == []


def test_filter_survives_a_firewall_reload_and_covers_a_new_port(lab, tmp_path):
    agent = start_filtering(lab, tmp_path, FILTER)
    lab.switch.run("nft", "flush ruleset")
    assert len(list_tables(lab.switch)) == 2
    new_host = lab.add_host(30)
    wait_until(lambda: agent.get_actions("Repaired"))
    lab.gateway.ping(lab.monitor.address)
    new_host.send(wire.build_request(new_host.mac, lab.monitor.address, lab.gateway.address))
    assert get_cached_mac(lab.gateway, lab.monitor.address) == lab.monitor.mac


def test_dry_run_changes_nothing(lab, tmp_path):
    agent = start_bridge_agent(lab, tmp_path, {"bridge_filter": {"dry_run": True}, "arp_restore": {"dry_run": True}})
    send_spoofed_request(lab, lab.monitor.address, lab.station.mac, lab.station.address)
    wait_until(lambda: len(agent.get_actions("Dry run: would")) >= 2)
    assert list_tables(lab.switch) == []
    assert get_cached_mac(lab.station, lab.monitor.address) == lab.laptop.mac


def test_interface_without_a_bridge_is_declined(lab, start_agent):
    agent = start_agent(responders=FILTER)
    send_spoofed_request(lab, lab.monitor.address, lab.gateway.mac, lab.gateway.address)
    wait_until(lambda: agent.get_actions("eth0 is neither a bridge"))


def test_rogue_dhcp_replies_are_dropped_only_while_another_server_answers(lab, tmp_path):
    require_programs("dnsmasq", "udhcpc", "nft")
    client = lab.add_host(50, addressed=False)

    start_dhcp_server(lab.laptop, "192.0.2.66")
    trusted_server = start_dhcp_server(lab.gateway, "192.0.2.50")
    agent = start_bridge_agent(lab, tmp_path, FILTER)
    obtain_lease(client)
    assert wait_until(lambda: agent.get_actions("Dropping the DHCP replies"))[0]["suspect_mac"] == lab.laptop.mac
    for _ in range(3):
        assert "lease of 192.0.2.50" in obtain_lease(client)
    assert lab.laptop.ping(lab.monitor.address, 2) == 2

    trusted_server.terminate()
    trusted_server.wait()
    start = time.monotonic()
    assert "lease of 192.0.2.66" in obtain_lease(client)
    assert time.monotonic() - start < 10
    wait_until(lambda: agent.get_actions("no other DHCP server answers"))
    assert "lease of 192.0.2.66" in obtain_lease(client)
    assert len(agent.get_actions("Dropping")) == 1
