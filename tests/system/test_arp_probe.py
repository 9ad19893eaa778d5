"""`arp_probe` on a gateway, in namespaces with no uplink."""

import pytest

from lab.agent import Agent, wait_until
from tests.support import wire
from tests.support.containment import get_cached_mac
from tests.support.environment import require_programs
from tests.support.pinning import replace_monitor, start_keepalived, start_tcpdump

PROBE = {"arp_probe": {}}
ATTACK_INTERVAL_SECONDS = 28  # between the second round and the third, so that no forged frame passes as a reply
OWNER_SENIORITY_SECONDS = 7
VIRTUAL_IP = "192.0.2.50"


def capture_requests(lab, count, expression="arp"):
    """Return a tcpdump process that prints the gateway's next `count` unicast ARP requests."""
    require_programs("tcpdump")
    requests = f"ether src {lab.gateway.mac} and not ether multicast and arp[6:2] == 1 and ({expression})"
    return start_tcpdump(lab.switch, "-lnett", f"-c{count}", "-Qin", "-i", lab.gateway.port, requests)


def read_requests(capture):
    """Return the time, destination MAC and target IP of each request."""
    rows = [line.split() for line in capture.communicate(timeout=40)[0].splitlines()]
    return [(float(row[0]), row[3].rstrip(","), row[row.index("who-has") + 1]) for row in rows]


def get_final_kinds(agent):
    """Stop `agent`, and return the kind of each incident by address."""
    assert agent.stop() == 0
    return {event["ip"]: event["kind"] for event in agent.get_events(event="close")}


def disable_kernel_probes(host):
    """Keep the kernel from verifying its stale entries by unicast, which would also reveal a silent owner."""
    for family in ("ipv4", "ipv6"):
        host.set_sysctl(f"net.{family}.neigh.eth0.delay_first_probe_time", 3600)


def test_slow_attacks_on_silent_owners_are_identified(lab, start_agent):
    require_programs("nping", "atk6-fake_advertise6")
    second_attacker = lab.add_host(103)
    for host in (lab.gateway, lab.station, second_attacker):
        host.enable_ipv6()
    disable_kernel_probes(lab.gateway)
    agent = start_agent(responders=PROBE, inventory=[])
    for host in (lab.monitor, lab.laptop):
        host.ping(lab.gateway.address)
    for host in (lab.station, second_attacker):
        host.ping(lab.gateway.address6)
    lab.laptop.ping(lab.gateway.address, OWNER_SENIORITY_SECONDS + 1, interval=1)

    reply = f"--arp-type ARP-reply --arp-sender-ip {lab.monitor.address} --arp-target-mac {lab.gateway.mac}"
    timing = f"-c3 --delay {ATTACK_INTERVAL_SECONDS}s"
    lab.laptop.start(*f"nping --arp {reply} --dest-mac {lab.gateway.mac} -e eth0 {timing}".split(), lab.gateway.address)
    targets = lab.station.address6, lab.gateway.address6, second_attacker.mac
    second_attacker.start("atk6-fake_advertise6", "-n3", f"-w{ATTACK_INTERVAL_SECONDS}", "eth0", *targets)

    attacks = {lab.monitor.address: (lab.laptop, lab.monitor), lab.station.address6: (second_attacker, lab.station)}
    for ip, (attacker, owner) in attacks.items():
        spoof, *_ = wait_until(lambda ip=ip: agent.get_events(kind="spoof", ip=ip), 45, f"a spoof of {ip}")
        assert spoof["suspect_mac"] == attacker.mac
        assert spoof["owner_mac"] == owner.mac
    assert agent.get_events(ip=lab.monitor.address, event="open", kind="changed")  # this starts the probes
    assert get_final_kinds(agent) == dict.fromkeys(attacks, "spoof")


def test_swap_failover_and_duplicate_are_no_spoof_on_any_sensor(lab, start_agent, tmp_path):
    require_programs("keepalived")
    (tmp_path / "mirror").mkdir()
    mirror = Agent(lab.switch, tmp_path / "mirror", responders={}).start("-i", "bridge0")
    disable_kernel_probes(lab.gateway)
    agent = start_agent(responders=PROBE, inventory=[])
    master = lab.add_host(51)
    backup = lab.add_host(52)
    master_process = start_keepalived(master, tmp_path, VIRTUAL_IP, 200, "advert_int 0.2", "version 3")
    wait_until(lambda: lab.gateway.ping(VIRTUAL_IP))
    start_keepalived(backup, tmp_path, VIRTUAL_IP, 100, "advert_int 0.2", "version 3")
    for host in (lab.monitor, lab.station, backup):
        host.ping(lab.gateway.address, 3)

    master_process.terminate()
    replace_monitor(lab).ping(lab.gateway.address)
    duplicate = lab.add_host(21, addressed=False)
    duplicate.run_ip(f"address add {lab.station.address}/24 dev eth0")
    duplicate.ping(lab.gateway.address)
    # Two rounds each for the swap and the failover, and one for the duplicate address.
    disputed_ips = lab.monitor.address, VIRTUAL_IP, lab.station.address
    requests = read_requests(capture_requests(lab, 10, " or ".join(f"arp dst {ip}" for ip in disputed_ips)))
    assert [sum(target == ip for *_, target in requests) for ip in disputed_ips] == [4, 4, 2]

    expected = {lab.monitor.address: "changed", VIRTUAL_IP: "changed", lab.station.address: "conflict"}
    for sensor in (agent, mirror):
        assert get_final_kinds(sensor) == expected
        assert sensor.get_events(kind="spoof") == []


@pytest.mark.parametrize("cached_host", ["monitor", "station"])
def test_probing_a_duplicate_leaves_the_cache_as_it_was(lab, start_agent, cached_host):
    cached_mac = getattr(lab, cached_host).mac
    lab.gateway.run_ip(f"neigh add {lab.monitor.address} lladdr {cached_mac} dev eth0 nud stale")
    lab.gateway.set_sysctl("net.ipv4.conf.eth0.drop_gratuitous_arp", 1)
    lab.station.run_ip(f"address add {lab.monitor.address}/24 dev eth0")
    agent = start_agent(responders=PROBE)
    capture = capture_requests(lab, 2)
    lab.station.send(wire.build_request(lab.station.mac, lab.monitor.address, lab.monitor.address))
    assert {mac for _, mac, _ in read_requests(capture)} == {lab.monitor.mac, lab.station.mac}
    assert agent.stop() == 0
    assert get_cached_mac(lab.gateway, lab.monitor.address) == cached_mac


def test_forged_frames_cannot_make_it_flood_a_device(lab, start_agent):
    forged_macs = {f"192.0.2.{number}": f"02:00:00:00:00:{number:02x}" for number in range(150, 180)}
    agent = start_agent(responders=PROBE, inventory=[{"ip": ip, "mac": lab.monitor.mac} for ip in forged_macs])
    capture = capture_requests(lab, 2, f"ether dst {lab.monitor.mac}")
    lab.laptop.send(*(wire.build_request(mac, ip, ip) for ip, mac in forged_macs.items()))
    (first_time, *_), (second_time, *_) = read_requests(capture)
    assert len(agent.get_actions("Asking")) == len(forged_macs)
    assert second_time - first_time > 4.9
