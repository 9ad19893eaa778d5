"""`arp_restore` on a routing gateway, in namespaces with no uplink."""

import pytest

from lab.agent import Agent, wait_until
from tests.support import wire
from tests.support.containment import count_diverted_packets, get_cached_mac, start_attack
from tests.support.environment import require_programs
from tests.support.pinning import read_counter, start_tcpdump

REMOTE_IP = "198.51.100.1"
RESTORE = {"arp_restore": {}}
PING_COUNT = 800


def send_broadcast_claim(lab):
    lab.laptop.send(wire.build_request(lab.laptop.mac, lab.monitor.address, lab.monitor.address))


def route_through_gateway(lab):
    lab.gateway.run_ip("link set lo up")
    lab.gateway.run_ip(f"address add {REMOTE_IP}/32 dev lo")
    for host in (lab.monitor, lab.laptop):
        host.run_ip(f"route add default via {lab.gateway.address}")


@pytest.mark.parametrize("tool", ["arpspoof", "bettercap"])
def test_one_way_attack_diverts_under_10_percent_of_packets(lab, start_agent, tool):
    route_through_gateway(lab)
    agent = start_agent(responders=RESTORE, inventory=[])
    background_ping = lab.monitor.start("ping", "-n", "-i0.2", REMOTE_IP)
    wait_until(lambda: read_counter(lab.gateway, "Icmp", "InEchos") >= 15)
    start_attack(lab, tool, lab.monitor.address, lab.gateway.address)
    action = wait_until(lambda: agent.get_actions("Sending"), 40)[0]
    assert f"{lab.gateway.address} at {lab.gateway.mac} to {lab.monitor.address}" in action["action"]
    background_ping.terminate()

    diverted_count = count_diverted_packets(lab)
    assert lab.monitor.ping(REMOTE_IP, PING_COUNT, 0.01) == PING_COUNT
    assert count_diverted_packets(lab) - diverted_count < PING_COUNT / 10


def test_corrections_are_unicast_rate_limited_and_end_with_the_owner(lab, start_agent):
    require_programs("tcpdump")
    for host in (lab.station, lab.laptop):
        host.ping(lab.gateway.address)
    lab.station.ping(lab.monitor.address)
    agent = start_agent(responders={"arp_restore": {"max_frames_per_second": 5}})
    corrections = f"ether src {lab.gateway.mac} and arp src {lab.monitor.address}"
    capture = start_tcpdump(lab.switch, "-nettc11", "-Qin", "-i", lab.gateway.port, corrections)
    send_broadcast_claim(lab)
    frames = [line.split() for line in capture.communicate(timeout=20)[0].splitlines()]
    assert {fields[3] for fields in frames} == {f"{lab.station.mac},", f"{lab.laptop.mac},"}
    assert float(frames[-1][0]) - float(frames[0][0]) >= 1.99
    assert get_cached_mac(lab.station, lab.monitor.address) == lab.monitor.mac

    lab.monitor.run_ip("link set eth0 down")
    wait_until(lambda: agent.get_actions("the owner does not answer"))
    send_broadcast_claim(lab)
    lab.station.ping(lab.gateway.address, 5)
    assert get_cached_mac(lab.station, lab.monitor.address) == lab.laptop.mac


@pytest.mark.parametrize("has_inventory", [True, False])
@pytest.mark.parametrize("spoofed_host", ["gateway", "monitor"])
def test_corrections_raise_no_incident_on_any_sensor(lab, start_agent, tmp_path, spoofed_host, has_inventory):
    owner = getattr(lab, spoofed_host)
    (tmp_path / "mirror").mkdir()
    inventory = [{"ip": owner.address, "mac": owner.mac}]
    mirror = Agent(lab.switch, tmp_path / "mirror", responders={}, inventory=inventory if has_inventory else [])
    mirror.start("-i", "bridge0")
    agent = start_agent(responders=RESTORE, inventory=inventory)
    for host in (lab.monitor, lab.station, lab.laptop):
        host.ping(lab.gateway.address)
    lab.station.ping(owner.address)
    lab.laptop.send(*[wire.build_request(lab.laptop.mac, owner.address, owner.address)] * 4, interval_seconds=0.5)
    wait_until(lambda: agent.get_actions("Sending"))
    assert lab.station.ping(owner.address, 40) == 40
    for sensor in (mirror, agent):
        assert sensor.stop() == 0
        assert {event["suspect_mac"] for event in sensor.get_events()} == {lab.laptop.mac}
