"""A recorded lab with the daemons, clients and attack tools that the inspectors' scenarios share."""

import subprocess
import sys
import time
from pathlib import Path

from lab import SUBNET, Host
from lab.record_cases import DNSMASQ, GATEWAY_IP, SHARED_IP
from lab.recorded_lab import SERVER_IP, RecordedLab

ATTACK_SECONDS = 15
CLIENT_NAME = "jane-doe-pump"  # in DHCP requests and name queries; it must never reach arpwarden's output
QUERY_SCRIPT = r"""
import socket, sys, time
server_ip, port, *names = sys.argv[1:]
for transaction_id, name in enumerate(names * 60, 1):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.bind(("", 5353 if port == "5353" else 0))
        header = transaction_id.to_bytes(2, "big") + bytes([port == "53", 0, 0, 1]) + bytes(6)
        client.sendto(header + labels + b"\0\0\1\0\1", (server_ip, int(port)))
        time.sleep(1)
"""


class AttackLab(RecordedLab):
    attack_start_time: float | None = None  # of `time.monotonic`

    def start_attack(
        self, *command: object, seconds: float = ATTACK_SECONDS, files: dict[str, str] | None = None
    ) -> None:
        """Run `command` on the laptop for at most `seconds`. It sees the contents in `files` at their paths."""
        contents = {"/etc/resolv.conf": ""} | (files or {})  # so that the tool queries no name server
        mounts = [f"mount --bind {self.write_file(Path(path).name, text)} {path}" for path, text in contents.items()]
        script = " && ".join([*mounts, 'exec "$@"'])
        self.attack_start_time = time.monotonic()
        wrapper = "unshare", "--mount", "sh", "-c", script, "sh", "timeout", "-k1", seconds
        self.laptop.start(*wrapper, *command, stdin=subprocess.PIPE, cwd=self.directory)

    def start_dhcp_server(self, host: Host, first_number: int, router_ip: str | None = GATEWAY_IP) -> None:
        host.start(*build_dhcp_server_command(first_number, router_ip))

    def start_dhcp_clients(self, count: int = 1) -> None:
        """Add `count` hosts, each of which requests a lease every three seconds."""
        client = f"udhcpc -fqn -t2 -T1 -i eth0 -s /bin/true -x hostname:{CLIENT_NAME}"
        for number in range(31, 31 + count):
            self.add_host(number, addressed=False).start("sh", "-c", f"while :; do {client}; sleep 3; done")

    def start_dns_server(self) -> None:
        """Serve example.org from behind the gateway."""
        options = "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"
        self.server.start("dnsmasq", *options, f"--address=/example.org/{SERVER_IP}")

    def start_queries(self, server_ip: str, port: int, *names: str) -> None:
        """Make the monitor query the IPv4 address of one of `names` each second."""
        self.monitor.start(sys.executable, "-c", QUERY_SCRIPT, server_ip, port, *names)

    def start_radvd(self, host: Host, options: str = "", prefix: str = "2001:db8::") -> None:
        host.set_sysctl("net.ipv6.conf.all.forwarding", 1)
        host.enable_ipv6()
        settings = f"AdvSendAdvert on; MinRtrAdvInterval 3; MaxRtrAdvInterval 4; {options} prefix {prefix}/64 {{}};"
        config = self.write_file(f"radvd-{host.port}", f"interface eth0 {{ {settings} }};\n")
        host.start("radvd", "-n", "-m", "stderr", "-C", config, "-p", f"{config}.pid")

    def build_keepalived_command(self, host: Host, priority: int, option: str = "") -> tuple[object, ...]:
        instance = f"interface eth0\nvirtual_router_id 7\npriority {priority}\n{option}\n"
        text = f"vrrp_instance ward {{\n{instance}virtual_ipaddress {{\n{SHARED_IP}/24\n}}\n}}\n"
        config = self.write_file(f"keepalived-{host.port}", text)
        return "keepalived", "-nPG", "-f", config, "-p", f"{config}.pid", "-r", f"{config}.vrrp.pid"

    def start_switch(self, number: int, priority: int) -> None:
        """Add a Linux bridge that runs STP and, like a switch, has a bridge MAC other than its port's."""
        host = self.add_host(number, addressed=False)
        host.run_ip(
            f"link add bridge1 address 00:00:5e:00:53:{number + 128:02x} type bridge stp_state 1 priority {priority}"
        )
        host.run_ip("link set eth0 master bridge1")
        host.run_ip("link set bridge1 up")


def build_dhcp_server_command(first_number: int, router_ip: str | None) -> tuple[str, ...]:
    """Return a dnsmasq command that leases 40 addresses, with `router_ip` as the router and DNS server."""
    pool = f"--dhcp-range={SUBNET}.{first_number},{SUBNET}.{first_number + 39},12h"
    return *DNSMASQ, "--no-ping", pool, f"--dhcp-option=3,{router_ip}", f"--dhcp-option=6,{router_ip}"
