"""A simulated router, which also stands in for the remote hosts behind it."""

from dataclasses import replace

from arpwarden import BROADCAST
from arpwarden_training.simulator.arp_stack import draw_stack
from arpwarden_training.simulator.frames import ArpFrame, IpPacket
from arpwarden_training.simulator.host import SimulatedHost
from arpwarden_training.simulator.lan import SimulatedLan


class SimulatedRouter(SimulatedHost):
    def __init__(self, lan: SimulatedLan, ip: int | None = None, mac: int | None = None) -> None:
        rng = lan.rng
        super().__init__(lan, ip, draw_stack(rng, rng.draw_weighted(linux=3, router=2)), mac)
        self.upstream_router: SimulatedHost | None = None  # its default route, if that is on the same LAN
        self._resets_ttl = rng.draw_bool(0.1)  # as a hypervisor's NAT does
        if lan.is_ipv6 and rng.draw_bool(0.7):
            lan.start_process(self.repeat_action(rng.draw_log_uniform(3, 600), self.send_router_advertisement))

    def send_router_advertisement(self) -> None:
        frame = ArpFrame(
            src_mac=self.mac,
            dst_mac=BROADCAST,
            is_reply=False,
            sender_mac=self.mac,
            sender_ip=self.ip,
            target_ip=self.ip,
            is_router_advertisement=True,
        )
        self.send(frame)

    def forward(self, packet: IpPacket) -> None:
        """Route `packet` within the LAN, or generate the response of its remote destination."""
        if self.upstream_router:
            self.router_ip = self.upstream_router.ip
        if self.upstream_router or self.lan.is_local(packet.dst_ip):
            if packet.ttl > 1:
                self.route_packet(replace(packet, ttl=packet.ttl - 1, spoofed_ip=None))
        elif packet.expects_reply:
            remote_ip = packet.dst_ip
            is_on_site = remote_ip >> 16 == self.ip >> 16
            hop_count = 1 + remote_ip % 2 if is_on_site else 3 + remote_ip % 17
            ttl = 128 if self._resets_ttl else (64, 128, 255)[remote_ip % 3] - hop_count
            response = IpPacket(src_mac=0, dst_mac=0, src_ip=remote_ip, dst_ip=packet.src_ip, ttl=ttl)
            self.lan.call_later(0.02, self.route_packet, response)
