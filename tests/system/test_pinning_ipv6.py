"""`arp_pin` against real kernels' IPv6 neighbour tables, in namespaces with no uplink."""

import sys

import pytest

from lab.agent import wait_until
from tests.support import wire6
from tests.support.environment import require_programs
from tests.support.pinning import start_tcpdump

PRINT_DEFAULT_INTERFACES = """
from arpwarden.plugin.registry import PluginConfig
print(*next(PluginConfig("source", "live").start().listen([], print)).interfaces)
"""


@pytest.fixture
def lab(lab):
    """A lab with IPv6 only."""
    for host in (lab.gateway, lab.monitor, lab.laptop):
        host.run_ip("address flush dev eth0")
        host.enable_ipv6()
    return lab


def build_inventory(host):
    return [{"ip": ip, "mac": host.mac} for ip in (host.link_local, host.address6)]


def send_spoofed_advertisements(lab, *ips, flags=wire6.OVERRIDE):
    for ip in ips:
        lab.laptop.send(wire6.build_spoofed_advertisement(lab.laptop.mac, ip, lab.gateway.mac, "fe80::1", flags))


def test_link_local_address_of_router_is_pinned_and_the_route_stays(lab, start_agent):
    router = lab.monitor
    remote_ip = "2001:db8:ffff::1"
    router.set_sysctl("net.ipv6.conf.all.forwarding", 1)
    router.run_ip(f"address add {remote_ip}/128 dev eth0 nodad")
    agent = start_agent(inventory=build_inventory(router))
    message = wire6.build_router_advertisement(wire6.build_source_option(router.mac))
    router.send(wire6.build_frame(router.mac, wire6.ALL_NODES_MAC, router.link_local, wire6.ALL_NODES_IP, message))
    assert lab.gateway.ping(remote_ip) == 1
    send_spoofed_advertisements(lab, router.link_local, flags=wire6.OVERRIDE | wire6.ROUTER)
    assert wait_until(agent.get_pins) == {router.link_local: router.mac}
    send_spoofed_advertisements(lab, router.link_local)  # without the pin, this would also remove the route
    assert lab.gateway.ping(remote_ip, 3) == 3

    assert [pin["ip"] for pin in agent.query_json("pins", "--clear")] == [router.link_local]
    assert agent.get_pins() == {}
    assert lab.gateway.ping(remote_ip) == 1


def test_vrrp_router_that_advertises_from_its_physical_mac_is_pinned(lab, start_agent):
    require_programs("nft")
    virtual_mac = "00:00:5e:00:02:07"
    lab.monitor.run_ip(f"link set eth0 address {virtual_mac}")
    rule = f"iifname {lab.monitor.port} ether saddr set {lab.monitor.mac}"
    lab.switch.run(
        "nft", f"table bridge vrrp {{ chain ingress {{ type filter hook prerouting priority 0; {rule}; }}; }}"
    )
    agent = start_agent(inventory=[{"ip": lab.monitor.link_local, "mac": virtual_mac}])
    send_spoofed_advertisements(lab, lab.monitor.link_local)
    assert wait_until(agent.get_pins) == {lab.monitor.link_local: virtual_mac}


def test_probe_equals_kernel_solicitation_and_never_uses_a_removed_address(lab, start_agent):
    require_programs("tcpdump")
    monitor = lab.monitor
    agent = start_agent(inventory=build_inventory(monitor))

    def capture_two_frames(trigger):
        capture = start_tcpdump(lab.switch, "-ntexx", "-c2", "-Qin", "-i", lab.gateway.port, "icmp6 or not ip6")
        trigger()
        return capture.stdout.read()

    def trigger_kernel_probes():
        for _ in range(2):
            lab.gateway.run_ip(f"neigh replace {monitor.address6} lladdr {monitor.mac} nud probe dev eth0")
            wait_until(lambda: "REACHABLE" in lab.gateway.run_ip(f"neigh show {monitor.address6}"))

    # Otherwise the monitor would probe the gateway, whose replies would be captured too.
    monitor.run_ip(f"neigh add fe80::1 lladdr {lab.gateway.mac} dev eth0")
    kernel_frames = capture_two_frames(trigger_kernel_probes)
    assert "neighbor solicitation, who has 2001:db8::10" in kernel_frames
    assert capture_two_frames(lambda: send_spoofed_advertisements(lab, monitor.address6)) == kernel_frames
    assert wait_until(agent.get_pins) == {monitor.address6: monitor.mac}

    lab.gateway.run_ip("address delete fe80::1/64 dev eth0")
    wait_until(lambda: agent.get_actions("Repaired"))
    assert capture_two_frames(lambda: None).count("2001:db8::1 > 2001:db8::10") == 2


def test_accepted_owner_is_pinned_before_and_after_a_crash(lab, start_agent):
    monitor = lab.monitor
    static_ip = "2001:db8::20"
    lab.gateway.run_ip(f"neigh add {static_ip} lladdr {lab.station.mac} dev eth0")
    monitor.set_sysctl("net.ipv6.conf.eth0.force_tllao", 1)  # some stacks put the option in every advertisement
    agent = start_agent(inventory=[{"ip": static_ip, "mac": monitor.mac}])
    assert "Accepted" in agent.run_command("accept", "FE80:0::0010", monitor.mac).stdout
    send_spoofed_advertisements(lab, monitor.link_local, static_ip)
    assert wait_until(agent.get_pins) == {monitor.link_local: monitor.mac}
    wait_until(lambda: agent.get_actions("administrator"))
    agent.process.kill()
    agent.process.wait()
    assert agent.start().get_pins() == {}

    send_spoofed_advertisements(lab, monitor.link_local)
    assert wait_until(lambda: agent.get_actions("Pinned")[1:])[0]["owner_trust"] == "accepted"
    assert agent.stop() == 0
    assert agent.get_pins() == {}
    assert lab.station.mac in lab.gateway.run_ip("-6 neigh show nud permanent")


def test_device_swap_loses_no_ping_and_ends_an_existing_pin(lab, start_agent):
    ip = lab.monitor.address6
    replacement = lab.add_host(11, addressed=False)
    agent = start_agent(inventory=build_inventory(lab.monitor))
    lab.gateway.ping(ip)
    send_spoofed_advertisements(lab, lab.monitor.link_local)
    wait_until(agent.get_pins)
    # The old device stays on the link and receives the probes, but its other frames must not count as replies.
    lab.monitor.run_ip("address flush dev eth0")
    lab.monitor.run_ip("address add fe80::99/64 dev eth0 nodad")
    replacement.enable_ipv6(lab.monitor.link_local, ip)
    assert replacement.ping(lab.gateway.address6, 10) == 10
    assert lab.gateway.ping(ip, 5) == 5
    assert wait_until(lambda: agent.get_actions("Did not"))[0]["ip"] == ip
    assert wait_until(lambda: agent.get_actions("Undid"))[0]["action"].endswith("the owner does not answer.")
    assert lab.gateway.ping(f"{lab.monitor.link_local}%eth0") == 1
    assert agent.get_pins() == {}
    assert len(agent.get_actions("Pinned")) == 1
    assert agent.get_events(kind="spoof", suspect_mac=replacement.mac) == []


def test_address_on_two_links_has_two_pins_and_bridge_port_is_pinned_on_the_bridge(lab, start_agent):
    gateway = lab.gateway
    monitor = lab.monitor
    gateway.run_ip(f"link add eth1 type veth peer name eth1 address {monitor.mac} netns {monitor.name}")
    gateway.run_ip("link add bridge1 type bridge mcast_snooping 0")
    gateway.run_ip("link set eth1 master bridge1")
    for host, device, suffix in [(gateway, "eth1", "2"), (gateway, "bridge1", "1"), (monitor, "eth1", "10")]:
        host.set_sysctl(f"net.ipv6.conf.{device}.disable_ipv6", 0)
        host.run_ip(f"link set {device} addrgenmode none")
        host.run_ip(f"link set {device} up")
        host.run_ip(f"address add fe80::{suffix}/64 dev {device} nodad")
    agent = start_agent("-i", "eth0", "-i", "eth1", inventory=build_inventory(monitor))
    send_spoofed_advertisements(lab, monitor.link_local)
    all_nodes = wire6.ALL_NODES_MAC, wire6.ALL_NODES_IP
    monitor.send(wire6.build_spoofed_advertisement(lab.laptop.mac, monitor.link_local, *all_nodes), device="eth1")
    wait_until(lambda: agent.get_actions("on eth0. Traffic") and agent.get_actions("on bridge1. Traffic"))

    accepted = agent.run_command("accept", monitor.link_local, lab.laptop.mac, "--interface", "eth0", "--force")
    assert accepted.returncode == 0
    wait_until(lambda: agent.get_actions("Undid"))
    assert gateway.run_ip("neigh show nud permanent").split()[:3] == [monitor.link_local, "dev", "bridge1"]
    assert agent.get_actions("Repaired") == []


def test_own_address_is_trusted_only_after_duplicate_address_detection(lab, start_agent):
    gateway = lab.gateway
    duplicate_ip = lab.monitor.address6
    tentative_ip = "2001:db8::77"
    assigned_ip = "2001:db8::78"
    agent = start_agent(inventory=[], trust_after_hours=0)
    gateway.set_sysctl("net.ipv6.conf.eth0.dad_transmits", 100)
    for address in (duplicate_ip, tentative_ip, f"{assigned_ip} nodad", "::5 nodad"):
        gateway.run_ip(f"address add dev eth0 {address}")
    wait_until(lambda: "dadfailed" in gateway.run_ip("address"))
    lab.monitor.ping(gateway.address6, 4)
    solicitation = wire6.build_solicitation(lab.monitor.link_local, wire6.build_source_option(lab.laptop.mac))
    for source_ip in (tentative_ip, gateway.link_local, assigned_ip):
        lab.laptop.send(
            wire6.build_frame(lab.laptop.mac, wire6.ALL_NODES_MAC, source_ip, wire6.ALL_NODES_IP, solicitation)
        )
    wait_until(lambda: agent.get_events(ip=assigned_ip, owner_trust="own"))
    assert "tentative" in gateway.run_ip(f"address show to {tentative_ip}")
    assert {event["ip"] for event in agent.get_events(owner_trust="own")} == {gateway.link_local, assigned_ip}
    assert agent.get_pins() == {}


def test_default_interfaces_with_ipv6(lab):
    host = lab.station
    host.set_sysctl("net.ipv6.conf.default.disable_ipv6", 0)
    for command in [
        "link add local up type veth peer name port",  # each has only its automatic link-local address
        "link add trunk up type veth peer name bare",
        "link add bridge1 up type bridge",
        "link set port master bridge1 up",
        "link set bare addrgenmode none",
        "link set bare up",
        "link add inner up link trunk type macvlan",
        "address add 2001:db8:1::1/64 dev inner",
        "address add 198.51.100.1/24 dev bridge1",
    ]:
        host.run_ip(command)
    wait_until(lambda: all("fe80" in host.run_ip(f"address show {name}") for name in ("local", "port", "trunk")))
    interfaces = host.run(sys.executable, "-c", PRINT_DEFAULT_INTERFACES).split()
    assert set(interfaces) == {"eth0", "local", "bridge1", "inner"}
