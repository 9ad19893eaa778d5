"""The protocol table. It drives both the decoder and the kernel filter of live capture."""

from functools import cache

from arpwarden.decode import (
    arp,
    dhcp,
    dhcpv6,
    discovery,
    dns,
    ethernet,
    fhrp,
    icmp,
    ip,
    mqtt,
    ndp,
    stp,
    transport,
    tunnels,
)
from arpwarden.decode.dispatch import Carrier, Protocol, Signature
from arpwarden.decode.reassembly import MAX_ICMPV6_FRAGMENT_OFFSET
from arpwarden.packets.messages import Dns

__all__ = ["MAX_ICMPV6_FRAGMENT_OFFSET", "PROTOCOLS", "Carrier", "Protocol", "Signature"]

ANY_IP = Carrier.IPV4 | Carrier.IPV6
MTU_BYTES = 1500
MAX_UDP_PAYLOAD_BYTES = MTU_BYTES - 28
MAX_IP_PAYLOAD_BYTES = 0xFFFF

PROTOCOLS = (
    Protocol("IPv4", Carrier.ETHERTYPE, (ethernet.IPV4,), ip.decode_ipv4),
    Protocol("IPv6", Carrier.ETHERTYPE, (ethernet.IPV6,), ip.decode_ipv6),
    Protocol("VLAN", Carrier.ETHERTYPE, ethernet.VLAN_TYPES, ethernet.decode_vlan),
    Protocol("ARP", Carrier.ETHERTYPE, (ethernet.ARP,), arp.decode_arp, 28),
    Protocol("RARP", Carrier.ETHERTYPE, (0x8035,), arp.count_rarp, 0),
    Protocol("STP", Carrier.LLC, (0x4242,), stp.decode_stp, 3 + 27),
    Protocol(
        "PVST+ and CDP", Carrier.LLC, (0xAAAA,), discovery.decode_cisco_snap, MTU_BYTES, discovery.CISCO_SIGNATURE
    ),
    Protocol("LLDP", Carrier.ETHERTYPE, (0x88CC,), discovery.decode_lldp, MTU_BYTES),
    Protocol("UDP", ANY_IP, (17,), transport.decode_udp),
    Protocol("TCP", ANY_IP, (6,), transport.decode_tcp, needs_transport=True),
    Protocol("ICMP", Carrier.IPV4, (1,), icmp.decode_icmp),
    Protocol("ICMPv6", Carrier.IPV6, (58,), icmp.decode_icmpv6),
    Protocol("VRRP", ANY_IP, (112,), fhrp.decode_vrrp, 40),
    Protocol("ICMP redirect", Carrier.ICMP, (5,), icmp.decode_redirect, 8 + 20),
    Protocol("NDP", Carrier.ICMPV6, (133, 134, 135, 136), ndp.decode_ndp, MAX_IP_PAYLOAD_BYTES),
    Protocol("NDP redirect", Carrier.ICMPV6, (137,), ndp.decode_ndp, 80),  # ends inside the quoted IPv6 header
    Protocol("DHCP", Carrier.UDP, (67, 68), dhcp.decode_dhcp, MAX_UDP_PAYLOAD_BYTES, dhcp.SIGNATURE),
    Protocol("DHCPv6", Carrier.UDP, (546, 547), dhcpv6.decode_dhcpv6, MAX_UDP_PAYLOAD_BYTES),
    Protocol("DNS", Carrier.UDP, (Dns.DNS,), dns.decode_dns, 512, dns.SIGNATURE, matches_source_port=True),
    Protocol("NBNS", Carrier.UDP, (Dns.NBNS,), dns.decode_nbns, 512, dns.SIGNATURE, matches_source_port=True),
    Protocol("mDNS", Carrier.UDP, (Dns.MDNS,), dns.decode_mdns, 512, dns.SIGNATURE, matches_source_port=True),
    Protocol("LLMNR", Carrier.UDP, (Dns.LLMNR,), dns.decode_llmnr, 512, dns.SIGNATURE, matches_source_port=True),
    Protocol("HSRP", Carrier.UDP, (1985, 2029), fhrp.decode_hsrp, 96, fhrp.HSRP_SIGNATURE),
    Protocol("MQTT", Carrier.TCP, (1883,), mqtt.decode_mqtt, 1, matches_source_port=True),
    Protocol("GRE", ANY_IP, (47,), tunnels.decode_gre, is_tunnel=True),
    Protocol("VXLAN", Carrier.UDP, (4789, 8472), tunnels.decode_vxlan, is_tunnel=True),
    Protocol("Geneve", Carrier.UDP, (6081,), tunnels.decode_geneve, is_tunnel=True),
    Protocol("TZSP", Carrier.UDP, (), tunnels.decode_tzsp, signature=tunnels.TZSP_SIGNATURE, is_tunnel=True),
)


@cache
def select_protocols(with_tunnels: bool, with_transport: bool) -> dict[Carrier, list[Protocol]]:
    """Return the enabled rows of `PROTOCOLS` for each carrier."""
    enabled = [
        protocol
        for protocol in PROTOCOLS
        if (with_tunnels or not protocol.is_tunnel) and (with_transport or not protocol.needs_transport)
    ]
    return {carrier: [protocol for protocol in enabled if carrier in protocol.carrier] for carrier in Carrier}
