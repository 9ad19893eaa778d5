"""Interface selection and receive modes of the `live` source, in network namespaces with no uplink."""

import sys

import pytest

from lab.agent import wait_until
from tests.support import wire, wire6
from tests.support import wire_protocols as protocols
from tests.support.decoding import decode_frames
from tests.support.live_listener import LiveListener

REPORT_ALL_DEVICES = {"responders": {}, "inventory": [], "trust_after_hours": 0}


def build_request(host):
    return wire.build_request(host.mac, "192.0.2.77", "192.0.2.78")


def test_bridge_passes_forwarded_unicast_by_default(lab):
    lab.monitor.ping(lab.station.address)  # the bridge learns both ports, and floods nothing to them afterwards
    spoofed_reply = wire.build_reply(lab.laptop.mac, lab.station.address, lab.monitor.mac, lab.monitor.address)
    captured = LiveListener(lab.switch, ["bridge0"]).capture_frames(lab.laptop, [spoofed_reply])
    assert captured.count(spoofed_reply) == 1


@pytest.mark.parametrize("stp_state", [0, 1])
def test_bridge_passes_each_bpdu_once(lab, stp_state):
    lab.switch.run_ip(f"link set bridge0 type bridge stp_state {stp_state}")
    frame = protocols.build_stp_frame(lab.laptop.mac, protocols.build_bpdu(lab.laptop.mac, 0xF000))
    _, packets = decode_frames(LiveListener(lab.switch, ["bridge0"]).capture_frames(lab.laptop, [frame]))
    assert packets.bpdus.bridge_mac.tolist().count(int.from_bytes(wire.pack_mac(lab.laptop.mac))) == 1


def test_all_multicast_is_received_by_default(lab):
    """Unlike veth, macvlan filters multicast as a NIC does."""
    lab.gateway.run_ip("link add filtered link eth0 up type macvlan")
    group_ip = wire.get_solicited_node("fe80::77")
    frame = wire6.build_frame(
        lab.laptop.mac, wire.get_group_mac(group_ip), "::", group_ip, wire6.build_solicitation("fe80::77")
    )
    listener = LiveListener(lab.gateway, ["filtered"])
    assert "promiscuity 0" in lab.gateway.run_ip("-details link show filtered")
    assert frame in listener.capture_frames(lab.laptop, [frame])


def test_interface_without_arp_is_captured_by_alternative_name(lab):
    lab.gateway.run_ip("link set eth0 arp off")
    lab.gateway.run_ip("link property add dev eth0 altname mirror")
    frame = build_request(lab.laptop)
    assert frame in LiveListener(lab.gateway, ["mirror"]).capture_frames(lab.laptop, [frame])


def test_non_ethernet_interface_is_reported(start_agent):
    agent = start_agent("-i", "lo", **REPORT_ALL_DEVICES)
    assert "lo is not Ethernet" in wait_until(lambda: agent.get_events(kind="sensor"))[0]["reasons"][0]


def test_interface_added_later_is_monitored_until_deleted(lab, start_agent):
    if lab.gateway.run("find", "/proc/sys/net/core", "-name", "optmem_max"):  # per namespace since Linux 6.8
        lab.gateway.set_sysctl("net.core.optmem_max", 12_000)  # enough for one filter, but not for two
    agent = start_agent(**REPORT_ALL_DEVICES)
    mac = "00:00:5e:00:53:77"
    lab.laptop.run_ip(f"link add late up address {mac} type veth peer eth1 netns {lab.gateway.name}")
    lab.gateway.run_ip("link set eth1 up")
    lab.gateway.run_ip("address add 198.51.100.1/24 dev eth1")
    frame = wire.build_request(mac, "198.51.100.2", "198.51.100.3")
    (event,) = wait_until(lambda: lab.laptop.send(frame, device="late") or agent.get_events(suspect_mac=mac))
    lab.gateway.run_ip("link delete eth1")
    wait_until(lambda: agent.query_json("status")[0]["interfaces"] == ["eth0"])
    assert event["segment"] == "eth1"
    assert agent.get_events(kind="sensor") == []


def test_links_tolerate_address_changes_during_a_dump(lab, tmp_path):
    commands = (f"address add 198.18.{index // 250}.{index % 250} dev eth0\n" for index in range(1500))
    (tmp_path / "commands").write_text("".join(commands))
    lab.gateway.run_ip(f"-batch {tmp_path}/commands")  # more addresses than one netlink message contains
    script = """
import subprocess
from arpwarden.links import Links
links = Links()
writer = subprocess.Popen(["sh", "-c", "for n in $(seq 100); do ip address add 198.51.100.$n dev eth0; done"])
while writer.poll() is None:
    links.refresh()
links.refresh()
print(len(links.all[0].addresses))
"""
    assert lab.gateway.run(sys.executable, "-c", script) == "1601\n"


def test_vlans_and_interfaces_are_separate_segments(lab, start_agent):
    lab.gateway.run_ip("link add eth1 up type veth peer name eth2")
    lab.gateway.run_ip("link set eth2 up")
    agent = start_agent("-i", "eth0", "-i", "eth1", **REPORT_ALL_DEVICES)
    lab.laptop.send(*(wire.add_vlan_tags(build_request(lab.laptop), *vlans) for vlans in ([10], [10, 30])))
    lab.station.send(*(wire.add_vlan_tags(build_request(lab.station), vlan) for vlan in (20, 0)))
    lab.gateway.run_ip("address add 198.51.100.1/24 dev eth1")
    lab.gateway.ping("198.51.100.2")
    segments = {event["segment"] for event in agent.get_events(kind="new_device")}
    assert segments == {"eth0", "eth0, VLAN 10", "eth0, VLAN 10.30", "eth0, VLAN 20", "eth1"}
    assert agent.stop() == 0
    assert agent.get_events(kind="changed") == []


@pytest.mark.parametrize(("senders", "expected_tunnels"), [([], {None}), (["192.0.2.102"], {None, "VXLAN 42"})])
def test_tunnels_are_decapsulated_only_for_configured_senders(lab, start_agent, senders, expected_tunnels):
    agent = start_agent(source={"plugin": "live", "tunnels_from": senders}, **REPORT_ALL_DEVICES)
    lab.laptop.run_ip(f"link add inner up type vxlan id 42 remote {lab.gateway.address} dstport 4789")
    lab.laptop.run_ip("address add 198.51.100.1/24 dev inner")
    lab.laptop.ping("198.51.100.2")
    assert {event["tunnel"] for event in agent.get_events(kind="new_device")} == expected_tunnels


def test_capture_resumes_after_interface_is_missing_down_or_recreated(lab, start_agent):
    def wait_until_captured(host):
        frame = wire.build_request(host.mac, host.address, "192.0.2.78")
        wait_until(lambda: host.send(frame) or agent.get_events(kind="new_device", suspect_mac=host.mac))

    lab.gateway.run_ip("link delete eth0")
    agent = start_agent("-i", "eth0", **REPORT_ALL_DEVICES)
    assert "eth0 does not exist" in wait_until(lambda: agent.get_events(kind="sensor"))[0]["reasons"][0]
    lab.gateway.connect_to_switch()
    wait_until_captured(lab.monitor)
    lab.gateway.run_ip("link set eth0 down")
    lab.gateway.run_ip("link set eth0 up")
    wait_until_captured(lab.station)
    lab.gateway.run_ip("link delete eth0")
    lab.gateway.connect_to_switch()
    wait_until_captured(lab.laptop)


def test_frame_with_too_many_vlan_tags_is_reported(lab, start_agent):
    agent = start_agent(**REPORT_ALL_DEVICES)
    lab.laptop.send(wire.add_vlan_tags(build_request(lab.laptop), *[0] * 9))
    (event,) = wait_until(lambda: agent.get_events(kind="sensor"))
    assert event["reasons"][0].startswith(f"{lab.laptop.mac} on eth0 sends frames with more VLAN tags")
