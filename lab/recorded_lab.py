"""A lab with background traffic and a server behind the gateway, captured at the gateway and at a mirror port."""

import lzma
import subprocess
import tempfile
import time
from pathlib import Path

from lab import Host, Lab, Namespace
from lab.agent import wait_until

SERVER_IP = "203.0.113.5"
SERVER_IPV6 = "2001:db8:ffff::5"
TCPDUMP_FLUSH_SECONDS = 1.5  # tcpdump reads the kernel's buffer once per second


class RecordedLab(Lab):
    def __init__(self) -> None:
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._recorders: dict[str, subprocess.Popen[str]] = {}  # by capture point

    def start_recording(self) -> None:
        """Start tcpdump at both capture points, and then the background traffic."""
        self._connect_server()
        # A promiscuous bridge device receives every frame that it switches, once.
        for capture_point, device in {"mirror": "bridge0", "gateway": self.gateway.port}.items():
            path = self.directory / capture_point
            self._recorders[capture_point] = self.switch.start("tcpdump", "-nU", "-Zroot", "-i", device, "-w", path)
            wait_until(path.exists, description=f"tcpdump to create {path}")
        self.start_pinging(self.monitor, SERVER_IP, 2)
        self.start_pinging(self.station, SERVER_IP, 3)
        self.start_pinging(self.laptop, SERVER_IP, 7)
        self.start_pinging(self.monitor, self.station.address, 1.5)

    def start_pinging(self, host: Host, destination: str | None, interval_seconds: float = 2) -> None:
        """Send echo requests without payload until the lab closes, retrying while `host` has no address or route."""
        if host is not self.gateway and host.address:
            host.run_ip(f"route replace default via {self.gateway.address}")
        host.start("sh", "-c", f"while :; do ping -n -s0 -i{interval_seconds} {destination}; sleep 1; done")

    def write_file(self, name: str, text: str) -> Path:
        path = self.directory / name
        path.write_text(text)
        return path

    def save_captures(self, stem: Path) -> None:
        """Stop recording, and write `STEM.mirror.pcap.xz` and `STEM.gateway.pcap.xz`."""
        time.sleep(TCPDUMP_FLUSH_SECONDS)
        for capture_point, recorder in self._recorders.items():
            recorder.terminate()
            recorder.wait()
            capture = (self.directory / capture_point).read_bytes()
            stem.with_suffix(f".{capture_point}.pcap.xz").write_bytes(lzma.compress(capture))

    def _connect_server(self) -> None:
        self.server = Namespace(f"{self.switch.name}-server", self)
        self.gateway.run_ip(f"link add wan0 up type veth peer name eth0 netns {self.server.name}")
        self.gateway.run_ip("address add 203.0.113.1/24 dev wan0")
        self.gateway.set_sysctl("net.ipv4.ip_forward", 1)
        self.server.run_ip("link set eth0 up")
        self.server.run_ip(f"address add {SERVER_IP}/24 dev eth0")
        self.server.run_ip("route add default via 203.0.113.1")
