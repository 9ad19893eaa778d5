"""A LAN of real Linux network stacks, in network namespaces with no uplink. Requires root and iproute2."""

import subprocess
import sys
import uuid
from contextlib import ExitStack
from typing import Any

SUBNET = "192.0.2"
PREFIX = "2001:db8::"
PROCESS_TIMEOUT_SECONDS = 600  # no tool that sends frames runs longer, even if this process is killed
SEND_SCRIPT = """
import socket, sys, time
device, interval_seconds = sys.argv[1:]
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as packet_socket:
    packet_socket.bind((device, 0))
    for line in sys.stdin:
        packet_socket.send(bytes.fromhex(line))
        time.sleep(float(interval_seconds))
"""


class Namespace:
    """One network namespace and the programs that run in it. `cleanup` stops the programs and deletes it."""

    def __init__(self, name: str, cleanup: ExitStack) -> None:
        self.name = name
        self._cleanup = cleanup
        subprocess.run(["ip", "netns", "add", name], check=True)
        cleanup.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
        self.set_sysctl("net.ipv6.conf.default.disable_ipv6", 1)

    def build_command(self, *command: object) -> list[str]:
        """Return the command line that runs `command` in this namespace."""
        return ["ip", "netns", "exec", self.name, *map(str, command)]

    def run(self, *command: object, check: bool = True) -> str:
        """Run `command` and return its standard output."""
        return subprocess.run(self.build_command(*command), check=check, stdout=subprocess.PIPE, text=True).stdout

    def run_ip(self, arguments: str) -> str:
        """Run ip(8) with the space-separated `arguments`, and return its standard output."""
        return self.run("ip", *arguments.split())

    def set_sysctl(self, key: str, value: int) -> None:
        self.run("sh", "-c", f"echo {value} > /proc/sys/{key.replace('.', '/')}")

    def start(self, *command: object, bounded: bool = True, **options: Any) -> "subprocess.Popen[str]":
        """Run `command` in the background until the lab closes or, if `bounded`, for `PROCESS_TIMEOUT_SECONDS`."""
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
        if bounded:
            command = ("timeout", PROCESS_TIMEOUT_SECONDS, *command)
        process = self._cleanup.enter_context(subprocess.Popen(self.build_command(*command), text=True, **options))
        self._cleanup.callback(process.terminate)
        return process

    def send(self, *frames: bytes, interval_seconds: float = 0, device: str = "eth0") -> None:
        """Send raw Ethernet frames on `device`, sleeping `interval_seconds` after each."""
        command = self.build_command(sys.executable, "-c", SEND_SCRIPT, device, interval_seconds)
        subprocess.run(command, input="".join(f"{frame.hex()}\n" for frame in frames), text=True, check=True)


class Host(Namespace):
    """A namespace whose `eth0` is connected to the lab's switch. `number` determines its MAC and switch port."""

    def __init__(self, lab: "Lab", number: int, address: str | None) -> None:
        super().__init__(f"{lab.switch.name}-{number}", lab)
        self._switch = lab.switch
        self.port = f"port{number}"
        self.mac = f"00:00:5e:00:53:{number:02x}"
        self.address = address
        # Assigned by `enable_ipv6`.
        self.address6 = f"{PREFIX}{number}"
        self.link_local = f"fe80::{number}"
        self.connect_to_switch()

    def connect_to_switch(self) -> None:
        """Create `eth0` and its switch port."""
        self._switch.run_ip(f"link add {self.port} type veth peer name eth0 address {self.mac} netns {self.name}")
        self._switch.run_ip(f"link set {self.port} master bridge0 up")
        self.run_ip("link set eth0 up")
        if self.address:
            self.run_ip(f"address add {self.address}/24 dev eth0")

    def add_bridge(self) -> None:
        """Make `eth0` a port of `bridge1`, which takes over its MAC and its IPv4 address."""
        self.run_ip("address flush dev eth0")
        self.run_ip(f"link add bridge1 address {self.mac} up type bridge")
        self.run_ip("link set eth0 master bridge1")
        self.run_ip(f"address add {self.address}/24 dev bridge1")

    def enable_ipv6(self, *addresses: str) -> None:
        """Assign `addresses`, by default `link_local` and `address6`, without DAD or router solicitations."""
        for key, value in {"addr_gen_mode": 1, "router_solicitations": 0, "disable_ipv6": 0}.items():
            self.set_sysctl(f"net.ipv6.conf.eth0.{key}", value)
        for address in addresses or (self.link_local, self.address6):
            self.run_ip(f"address replace {address}/64 dev eth0 nodad")

    def ping(self, address: str, count: int = 1, interval: float = 0.2) -> int:
        """Send `count` echo requests, `interval` seconds apart, and return the number of replies."""
        return self.run("ping", "-n", "-W1", f"-c{count}", f"-i{interval}", address, check=False).count("bytes from")


class Lab(ExitStack):
    """A switch with a gateway, a patient monitor, a central station and a laptop that forwards packets.

    With `hub`, the switch floods every frame to all ports.
    """

    def __init__(self, hub: bool = False) -> None:
        super().__init__()
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.switch = Namespace(f"arpwarden-{uuid.uuid4().hex[:8]}", self)
            ageing_option = "ageing_time 0" if hub else ""
            self.switch.run_ip(f"link add bridge0 up type bridge mcast_snooping 0 {ageing_option}")
            self.gateway = self.add_host(1)
            self.monitor = self.add_host(10)
            self.station = self.add_host(20)
            self.laptop = self.add_host(102)
            self.laptop.set_sysctl("net.ipv4.ip_forward", 1)
            for scope in ("all", "eth0"):
                self.laptop.set_sysctl(f"net.ipv4.conf.{scope}.send_redirects", 0)
            on_failure.pop_all()

    def disable_ip_checks(self) -> None:
        """Make bridges forward IPv4 packets with an invalid checksum, which `br_netfilter` drops if it is loaded."""
        for namespace in (self.switch, self.gateway):
            namespace.run("sh", "-c", "echo 0 > /proc/sys/net/bridge/bridge-nf-call-iptables", check=False)

    def add_host(self, number: int, addressed: bool = True) -> Host:
        """Add a host, with the address `SUBNET.number` if `addressed`."""
        return Host(self, number, f"{SUBNET}.{number}" if addressed else None)
