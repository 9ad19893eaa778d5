"""The actions of a script. `Scenario._convert_argument` converts each argument according to its parameter name."""

import itertools
import struct

from tests.support import wire
from tests.support.scenario.stack import REMOTE_IPS, UNSPECIFIED_IPS, AnswerRule, IpStack, Packet, get_ip_version

ENCAPSULATIONS = {
    None: bytes,
    "priority-tag": lambda frame: wire.add_vlan_tags(frame, 0),
    "stacked-tags": lambda frame: wire.add_vlan_tags(frame, 0, 0),
    "snap": wire.wrap_in_snap,
    "trailer": lambda frame: frame + b"\xa5" * 200,
}
DHCP_DISCOVER = 1
DHCP_OFFER = 2
DHCP_REQUEST = 3
DHCP_ACK = 5
DHCP_RELEASE = 7


class ScriptedHost(IpStack):
    def power_on(self):
        self.is_on = True

    def power_off(self):
        self.is_on = False
        self.flush_cache()

    def flush_cache(self):
        self.cache.clear()

    def add_address(self, ip):
        self.addresses.append(ip)

    def remove_address(self, ip):
        self.addresses = [address for address in self.addresses if address != ip]
        self.answer_rules.pop(ip, None)

    def set_role(self, role):
        self.role = role

    def set_mac(self, mac):
        self.mac = mac

    def add_mac(self, mac):
        """Also receive frames that are sent to `mac`."""
        self.other_macs.add(mac)

    def remove_mac(self, mac):
        self.other_macs.discard(mac)

    def set_data_macs(self, macs):
        """Send IP packets from `macs`, selected by destination."""
        self.data_macs = macs

    def set_source_mac(self, src):
        """Send requests and IP packets from the Ethernet address `src`."""
        self.request_source_mac = src
        self.data_macs = [src]

    def set_router(self, ip):
        self.routers = self.routers | {get_ip_version(ip): ip}

    def add_on_link(self, ip):
        self.on_link.add(ip)

    def send_packet(self, ip):
        """Send an IP packet to which the destination responds."""
        self.originate_packet(self.select_source_ip(ip), ip)

    def forward_inbound(self, ip, origin=None):
        """As a router, forward a packet from another network to `ip`."""
        self.route_packet(Packet(origin or REMOTE_IPS[get_ip_version(ip)], ip, 59, True))

    def send_request(self, ip, claim=None, mac=None, src=None, to=None, encapsulation=None, hardware=1):
        """Send a request or solicitation for `ip`, whose sender fields state that `claim` is at `mac`."""
        claim = claim or self.select_source_ip(ip)
        mac = mac or self.mac
        self.transmit_request(ip, claim, mac, src or mac, to and to.mac, ENCAPSULATIONS[encapsulation], hardware)

    def send_reply(self, to, claim, mac=None, src=None, flags="o", encapsulation=None, **options):
        """Send an unsolicited reply or advertisement to the host `to`."""
        mac = mac or self.mac
        dst_ip = to.select_source_ip(claim)
        self.transmit_reply(claim, mac, src or mac, to.mac, dst_ip, flags, ENCAPSULATIONS[encapsulation], **options)

    def send_gratuitous(self, ip, mac=None, src=None, by="request", flags="o"):
        mac = mac or self.mac
        if get_ip_version(ip) == 6:
            self.transmit_reply(ip, mac, src or mac, wire.get_group_mac("ff02::1"), "ff02::1", flags)
        elif by == "reply":
            self.transmit_reply(ip, mac, src or mac, wire.BROADCAST_MAC, ip)
        else:
            self.send_request(ip, ip, mac, src)

    def send_probe(self, ip, **options):
        self.send_request(ip, UNSPECIFIED_IPS[get_ip_version(ip)], **options)

    def acquire_address(self, ip):
        """Take `ip` after conflict detection (RFC 5227) or duplicate address detection."""
        self.power_on()
        self.remove_address(ip)
        if get_ip_version(ip) == 6:
            self.lan.call_later(0, self.send_probe, ip)
            self.lan.call_later(1, self.add_address, ip)
            return
        for delay in 0, 1.3, 2.9:
            self.lan.call_later(delay, self.send_probe, ip)
        self.lan.call_later(4.9, self.add_address, ip)
        for delay in 4.9, 6.9:
            self.lan.call_later(delay, self.send_gratuitous, ip)

    def answer_requests(self, ip, macs=None, src=None, delay=0, repeats=()):
        """From now on, answer requests for `ip` with each of `macs` in rotation."""
        self.answer_rules[ip] = AnswerRule(itertools.cycle(macs or [self.mac]), src, delay, repeats)

    def request_lease(self, ip, client=None, by="unicast"):
        """Obtain `ip` from the gateway by DHCP."""
        self.power_on()
        client = client or self
        server = self.lan.hosts["gateway"]
        for delay, request_type, response_type in (0, DHCP_DISCOVER, DHCP_OFFER), (0.02, DHCP_REQUEST, DHCP_ACK):
            datagram = wire.build_dhcp(request_type, client.mac, ip)
            self.lan.call_later(delay, self._send_udp, wire.BROADCAST_MAC, "0.0.0.0", "255.255.255.255", datagram)
            self.lan.call_later(delay + 0.01, server.grant_lease, client, ip, by=by, message_type=response_type)

    def grant_lease(self, to, ip, origin=None, by="unicast", message_type=DHCP_ACK):
        dst, dst_ip = (to.mac, ip) if by == "unicast" else (wire.BROADCAST_MAC, "255.255.255.255")
        self._send_udp(dst, origin or self.select_source_ip(ip), dst_ip, wire.build_dhcp(message_type, to.mac, ip))

    def release_lease(self, ip, client=None):
        server = self.lan.hosts["gateway"]
        datagram = wire.build_dhcp(DHCP_RELEASE, (client or self).mac, ip)
        self._send_udp(server.mac, ip, server.select_source_ip(ip), datagram)

    def send_hello(self, protocol, ip, src=None, group=1, priority=100):
        """Send the hello message of a first-hop redundancy protocol."""
        is_ipv4 = get_ip_version(ip) == 4
        vrrp = struct.pack("!BBBBH2x", 0x31, group, priority, 1, 100) + wire.pack_ip(ip)
        hsrp = struct.pack("!8B8s", 0, 0, 16, 3, 10, priority, group, 0, b"cisco") + wire.pack_ip(ip)
        glbp = struct.pack("!BxH2x6s", 1, group, wire.pack_mac(self.mac))
        dst_ip, ip_protocol, body, ttl = {
            "vrrp": ("224.0.0.18" if is_ipv4 else "ff02::12", 112, vrrp, 255),
            "hsrp": ("224.0.0.2", 17, wire.build_udp(1985, hsrp, 1985), 1),
            "glbp": ("224.0.0.102", 17, wire.build_udp(3222, glbp, 3222), 255),
        }[protocol]
        build = wire.build_packet if is_ipv4 else wire.build_packet6
        src_ip = self.select_source_ip(ip) if is_ipv4 else self.link_local
        dst = wire.get_group_mac(dst_ip)
        frame = build(src or self.mac, dst, src_ip, dst_ip, protocol=ip_protocol, body=body, ttl=ttl)
        self.lan.transmit_frame(self, frame)

    def advertise_router(self, claim=None, mac=None, lifetime=1800):
        """Send an IPv6 router advertisement."""
        claim = claim or self.link_local
        mac = mac or self.mac
        prefix = struct.pack("!BBBBII4x", 3, 4, 64, 0xC0, 86400, 14400) + wire.pack_ip("2001:db8:7::")
        body = struct.pack("!BxH8x", 64, lifetime) + wire.build_link_option(1, mac) + prefix
        frame = wire.build_icmp6(mac, wire.get_group_mac("ff02::1"), claim, "ff02::1", 134, body)
        self.lan.transmit_frame(self, frame, lambda host: host.update_cache(claim, mac, may_create=True), True)

    def send_redirect(self, to, origin):
        """Send an ICMP redirect from the address `origin` that makes this host the next hop."""
        own_ip = self.select_source_ip(origin)
        victim_ip = to.select_source_ip(origin)
        body = b"\x05\x01\0\0" + wire.pack_ip(own_ip) + wire.build_ipv4(victim_ip, REMOTE_IPS[4])
        frame = wire.build_packet(self.mac, to.mac, origin, victim_ip, body=body)
        self.lan.transmit_frame(self, frame, lambda host: host.set_router(own_ip))

    def send_rarp(self):
        body = wire.build_arp_body(3, self.mac, "0.0.0.0", "0.0.0.0", target=self.mac)
        frame = wire.build_ethernet(self.mac, wire.BROADCAST_MAC, 0x8035, body)
        self.lan.transmit_frame(self, frame, is_resolution=True)

    def _send_udp(self, dst, src_ip, dst_ip, datagram):
        self.lan.transmit_frame(self, wire.build_packet(self.mac, dst, src_ip, dst_ip, protocol=17, body=datagram))
