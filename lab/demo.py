"""`make demo-live`: arpspoof impersonates a monitor; arpwarden on the gateway identifies it and pins the owner."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from lab import Lab
from lab.agent import Agent, wait_until

PING_COUNT = 10


def run_demo(lab: Lab, directory: Path) -> None:
    monitor = {"ip": lab.monitor.address, "mac": lab.monitor.mac, "name": "bedside monitor", "critical": True}
    agent = Agent(lab.gateway, directory, inventory=[monitor]).start()
    print(agent.stderr, end="")
    lab.gateway.ping(lab.monitor.address)

    print(f"\nThe laptop ({lab.laptop.mac}) spoofs the monitor's address to the gateway, and drops its traffic.")
    lab.laptop.set_sysctl("net.ipv4.ip_forward", 0)
    lab.laptop.start("arpspoof", "-i", "eth0", "-t", lab.gateway.address, lab.monitor.address)
    spoof, *_ = wait_until(lambda: agent.get_events(kind="spoof"), 60, "a spoof incident")
    wait_until(lambda: agent.get_events(event="action"), description="the pin")

    for arguments in (["incidents", spoof["incident"]], ["pins"], ["status"]):
        print(f"\n$ arpwarden {' '.join(arguments)}\n{agent.run_command(*arguments).stdout}", end="")
    reply_count = lab.gateway.ping(lab.monitor.address, PING_COUNT)
    print(f"\nThe monitor replied to {reply_count} of the gateway's {PING_COUNT} pings.")
    agent.stop()
    print(f"Pins left after the agent has stopped: {len(agent.get_pins())}.")


if __name__ == "__main__":
    if os.geteuid() or not all(map(shutil.which, ("ip", "ping", "arpspoof"))):
        sys.exit("This demo requires root, and Debian's iproute2, iputils-ping and dsniff. It touches no real network.")
    with tempfile.TemporaryDirectory() as directory, Lab() as lab:
        run_demo(lab, Path(directory))
