"""`make recordings`: captures real network stacks and tools for tests/cases. Arguments select the scenarios."""

import re
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from lab import SUBNET, Host
from lab.recorded_lab import SERVER_IP, SERVER_IPV6, RecordedLab

OUTPUT_DIRECTORY = Path(__file__).parent.parent / "tests/cases/recordings"
PHASE_SECONDS = 45  # the duration of each phase of a scenario: long enough for ARP caches to be refreshed
GATEWAY_IP = f"{SUBNET}.1"
MONITOR_IP = f"{SUBNET}.10"
STATION_IP = f"{SUBNET}.20"
SHARED_IP = f"{SUBNET}.50"
ETTER_CONF = Path("/etc/ettercap/etter.conf")
DNSMASQ = "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--leasefile-ro", "--interface=eth0"


def wait_while_running(process: "subprocess.Popen[str]", seconds: float = PHASE_SECONDS) -> None:
    """Sleep for `seconds`, and raise an error if `process` has exited by then."""
    time.sleep(seconds)
    if process.poll() is not None:
        raise RuntimeError(f"process exited early: {process.args!r}")


def run_background_traffic(lab: RecordedLab) -> None:
    time.sleep(3 * PHASE_SECONDS)


def run_keepalived(lab: RecordedLab, option: str = "") -> None:
    """The VRRP master loses its link, and preempts the backup when the link returns."""
    master = lab.add_host(2)
    backup = lab.add_host(3)
    for host, priority in ((master, 150), (backup, 100)):
        instance = f"interface eth0\nvirtual_router_id 7\npriority {priority}\n{option}\n"
        config = lab.write_file(
            host.port, f"vrrp_instance ward {{\n{instance}virtual_ipaddress {{\n{SHARED_IP}/24\n}}\n}}\n"
        )
        daemon = host.start("keepalived", "-nPG", "-f", config, "-p", f"{config}.pid", "-r", f"{config}.vrrp.pid")
        lab.start_pinging(host, SERVER_IP, 5)
    for client in (lab.gateway, lab.monitor):
        lab.start_pinging(client, SHARED_IP)
    for state in ("down", "up"):
        wait_while_running(daemon)
        lab.switch.run_ip(f"link set {master.port} {state}")
    wait_while_running(daemon)


def reuse_lease(lab: RecordedLab) -> None:
    """Two clients in turn lease the only address of a DHCP pool."""
    server = lab.gateway.start(*DNSMASQ, f"--dhcp-range={SHARED_IP},{SHARED_IP},2m")
    configure_address = f"ip address add $ip/24 dev eth0; ip route add default via {GATEWAY_IP}"
    script = lab.write_file("bound", f'#!/bin/sh\nif [ "$1" = bound ]; then {configure_address}; fi\n')
    script.chmod(0o700)
    for number in (31, 32):
        host = lab.add_host(number, addressed=False)
        client = host.start("udhcpc", "-fR", "-i", "eth0", "-s", script, "-V", "")
        lab.start_pinging(host, SERVER_IP)
        wait_while_running(client)
        client.terminate()
        client.wait()
        host.run_ip("link set eth0 down")
        wait_while_running(server, 5)


def run_proxy_arp(lab: RecordedLab) -> None:
    """Two hosts treat the server's subnet as on-link, and the gateway replies for it."""
    lab.gateway.set_sysctl("net.ipv4.conf.eth0.proxy_arp", 1)
    for host in (lab.monitor, lab.station):
        host.run_ip("route add 203.0.113.16/28 dev eth0")
    for number in range(17, 23):
        lab.server.run_ip(f"address add 203.0.113.{number}/24 dev eth0")
        lab.start_pinging(lab.monitor if number % 2 else lab.station, f"203.0.113.{number}", 5)
        time.sleep(5)
    time.sleep(PHASE_SECONDS)


def run_host_with_two_nics(lab: RecordedLab) -> None:
    host = lab.add_host(50)
    second_ip = f"{SUBNET}.51"
    lab.switch.run_ip(f"link add port51 type veth peer name eth1 address 00:00:5e:00:53:33 netns {host.name}")
    lab.switch.run_ip("link set port51 master bridge0 up")
    host.run_ip("link set eth1 up")
    host.run_ip(f"address add {second_ip}/24 dev eth1")
    for scope in ("all", "eth0", "eth1"):
        host.set_sysctl(f"net.ipv4.conf.{scope}.rp_filter", 0)
    lab.start_pinging(host, SERVER_IP, 5)
    for client, address in ((lab.gateway, SHARED_IP), (lab.gateway, second_ip), (lab.monitor, second_ip)):
        lab.start_pinging(client, address)
    for _ in range(3):
        time.sleep(PHASE_SECONDS)
        lab.gateway.run_ip("neigh flush dev eth0")


def add_duplicate_address(lab: RecordedLab) -> None:
    time.sleep(PHASE_SECONDS)
    new_host = lab.add_host(11, addressed=False)
    new_host.run_ip(f"address add {MONITOR_IP}/24 dev eth0")
    new_host.run_ip(f"route add default via {GATEWAY_IP}")
    lab.start_pinging(new_host, SERVER_IP, 3)
    time.sleep(2 * PHASE_SECONDS)


def replace_device(lab: RecordedLab) -> None:
    time.sleep(PHASE_SECONDS)
    lab.switch.run_ip(f"link set {lab.monitor.port} down")
    add_duplicate_address(lab)


def start_ipv6(lab: RecordedLab, privacy: bool) -> None:
    """The gateway advertises a prefix, and the hosts configure addresses by SLAAC."""
    lab.gateway.set_sysctl("net.ipv6.conf.all.forwarding", 1)
    for namespace, device, address in (
        (lab.gateway, "eth0", "2001:db8::1"),
        (lab.gateway, "wan0", "2001:db8:ffff::1"),
        (lab.server, "eth0", SERVER_IPV6),
    ):
        namespace.set_sysctl(f"net.ipv6.conf.{device}.disable_ipv6", 0)
        namespace.run_ip(f"address add {address}/64 dev {device}")
    lab.server.run_ip("route add default via 2001:db8:ffff::1")
    time.sleep(3)
    lab.gateway.start(*DNSMASQ, "--dhcp-range=2001:db8::,ra-only")
    for host in (lab.monitor, lab.station, lab.laptop):
        if privacy:
            for key, value in {"use_tempaddr": 2, "max_desync_factor": 5, "temp_prefered_lft": 40}.items():
                host.set_sysctl(f"net.ipv6.conf.eth0.{key}", value)
        host.set_sysctl("net.ipv6.conf.eth0.disable_ipv6", 0)
        # Each ping process selects its source address again.
        host.start("sh", "-c", f"while :; do ping -n -s0 -c3 -i2 {SERVER_IPV6}; sleep 2; done")
    lab.start_pinging(lab.station, get_slaac_address(lab.monitor), 3)
    time.sleep(PHASE_SECONDS)


def get_slaac_address(host: Host, prefix: str = "2001:db8::") -> str:
    return f"{prefix}200:5eff:fe00:53{host.mac[-2:]}"


def run_ipv6_hosts(lab: RecordedLab) -> None:
    """Temporary addresses rotate, and the station fails duplicate address detection for the monitor's address."""
    start_ipv6(lab, privacy=True)
    lab.station.run_ip(f"address add {get_slaac_address(lab.monitor)}/64 dev eth0")
    time.sleep(2 * PHASE_SECONDS)


def run_rogue_router(lab: RecordedLab) -> None:
    start_ipv6(lab, privacy=False)
    lab.laptop.run_ip("address add 2001:db8:bad::1/64 dev eth0")
    wait_while_running(lab.laptop.start(*DNSMASQ, "--dhcp-range=2001:db8:bad::,ra-only"))


def run_arpspoof(lab: RecordedLab, *arguments: str) -> None:
    time.sleep(PHASE_SECONDS)
    attack = lab.laptop.start("arpspoof", "-i", "eth0", *arguments)
    wait_while_running(attack)
    attack.terminate()
    time.sleep(15)


def run_ettercap(
    lab: RecordedLab, mode: str, targets: tuple[str, str] = (f"/{MONITOR_IP}//", f"/{GATEWAY_IP}//"), **overrides: int
) -> None:
    settings = ETTER_CONF.read_text()
    for key, value in overrides.items():
        settings = re.sub(rf"(?m)^{key} = \d+", f"{key} = {value}", settings)
    time.sleep(PHASE_SECONDS)
    # Version 0.8.3.1 ignores --config, so the settings are bind-mounted on its default path, in a mount namespace.
    mount_script = f'mount --bind {lab.write_file("etter.conf", settings)} {ETTER_CONF} && exec "$@"'
    command = "unshare", "--mount", "sh", "-c", mount_script, "sh", "ettercap", "-Tq", "-i", "eth0", "-M", mode
    attack = lab.laptop.start(*command, "-s", f"s({PHASE_SECONDS})qq", *targets, stdin=subprocess.PIPE)
    wait_while_running(attack, PHASE_SECONDS / 2)
    lab.gateway.run_ip("neigh flush dev eth0")  # so that there is an ARP request to reply to
    attack.wait(2 * PHASE_SECONDS)
    time.sleep(10)


def run_ettercap_ipv6(lab: RecordedLab) -> None:
    start_ipv6(lab, privacy=False)
    run_ettercap(
        lab, "ndp:remote", (f"//{get_slaac_address(lab.monitor)}/", f"//{get_slaac_address(lab.gateway, 'fe80::')}/")
    )


SCENARIOS: dict[str, Callable[[RecordedLab], None]] = {
    "quiet-hosts": run_background_traffic,
    "keepalived": run_keepalived,
    "keepalived-virtual-mac": partial(run_keepalived, option="use_vmac"),
    "lease-reused": reuse_lease,
    "proxy-arp": run_proxy_arp,
    "two-cards": run_host_with_two_nics,
    "duplicate-address": add_duplicate_address,
    "device-swapped": replace_device,
    "ipv6-hosts": run_ipv6_hosts,
    "rogue-router": run_rogue_router,
    "arpspoof-one-way": lambda lab: run_arpspoof(lab, "-t", MONITOR_IP, GATEWAY_IP),
    "arpspoof-two-way": lambda lab: run_arpspoof(lab, "-t", MONITOR_IP, "-r", GATEWAY_IP),
    "arpspoof-broadcast": lambda lab: run_arpspoof(lab, GATEWAY_IP),
    "ettercap-between-hosts": partial(run_ettercap, mode="arp", targets=(f"/{MONITOR_IP}//", f"/{STATION_IP}//")),
    "ettercap-one-way": partial(run_ettercap, mode="arp:oneway,remote"),
    "ettercap-remote": partial(run_ettercap, mode="arp:remote"),
    "ettercap-everyone": partial(run_ettercap, mode="arp:remote", targets=("///", f"/{GATEWAY_IP}//")),
    "ettercap-by-request": partial(run_ettercap, mode="arp:remote", arp_poison_reply=0, arp_poison_request=1),
    "ettercap-smart": partial(run_ettercap, mode="arp:remote", arp_poison_smart=1),
    "ettercap-ipv6": run_ettercap_ipv6,
}


def record_scenario(name: str) -> None:
    with RecordedLab() as lab:
        lab.start_recording()
        SCENARIOS[name](lab)
        lab.save_captures(OUTPUT_DIRECTORY / name)
    print(name, flush=True)


if __name__ == "__main__":
    with ThreadPoolExecutor(10) as pool:
        for recording in [pool.submit(record_scenario, name) for name in sys.argv[1:] or SCENARIOS]:
            recording.result()
