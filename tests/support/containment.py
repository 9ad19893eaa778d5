"""Attack tools, agents and measurements for the lab tests of `bridge_filter` and `arp_restore`."""

import json

from lab.agent import Agent
from tests.support.environment import require_programs
from tests.support.pinning import read_counter

ALL_ACTORS = {"arp_pin": {}, "bridge_filter": {}, "arp_restore": {}}


def start_bridge_agent(lab, directory, responders, bridge_ip=None, interfaces=("bridge0",), **settings):
    """Start an agent on the lab's switch, with the monitor and the station in its inventory."""
    require_programs("nft")
    if bridge_ip:
        lab.switch.run_ip(f"address add {bridge_ip}/24 dev bridge0")
    settings.setdefault("inventory", [{"ip": host.address, "mac": host.mac} for host in (lab.monitor, lab.station)])
    agent = Agent(lab.switch, directory, responders=responders, **settings)
    agent.start(*(f"--interface={name}" for name in interfaces))
    assert "listening on" in agent.stderr
    return agent


def start_attack(lab, tool, victim_ip, spoofed_ip):
    """From the laptop, poison the cache of `victim_ip` for `spoofed_ip`. ettercap also poisons the other direction."""
    require_programs(tool)
    if tool == "arpspoof":
        return lab.laptop.start("arpspoof", "-i", "eth0", "-t", victim_ip, spoofed_ip)
    if tool == "ettercap":
        targets = f"/{victim_ip}//", f"/{spoofed_ip}//"
        return lab.laptop.start("ettercap", "-Tqo", "-s", "s(120)q", "-i", "eth0", "-M", "arp", *targets)
    for ip in (victim_ip, spoofed_ip):  # bettercap reads their MACs from the kernel's cache
        lab.laptop.ping(ip)
    script = f"set arp.spoof.targets {victim_ip}; arp.spoof on; sleep 120; quit"
    options = "-no-history", "-env-file", "", "-autostart", "", "-iface", "eth0", "-gateway-override", spoofed_ip
    return lab.laptop.start("bettercap", *options, "-eval", script)


def get_cached_mac(host, ip):
    return next((entry.get("lladdr") for entry in json.loads(host.run_ip(f"-json neigh show {ip}"))), None)


def count_diverted_packets(lab):
    """Return how many IPv4 packets the laptop has received."""
    return read_counter(lab.laptop, "Ip", "InReceives")


def list_tables(namespace):
    return namespace.run("nft", "list", "tables").splitlines()
