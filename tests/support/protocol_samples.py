"""A frame of each message type in the per-protocol tables, with the values that the decoder must give.

Omitted columns must be zero, except for hashes. `PRIVATE_NAME` stands wherever a protocol has a name or a payload.
"""

from typing import NamedTuple

from tests.support import wire, wire6
from tests.support import wire_protocols as protocols
from tests.support.wire import GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP, SPARE

PRIVATE_NAME = "Roe-Jane"
PRIVATE_BYTES = PRIVATE_NAME.encode()


class Sample(NamedTuple):
    frame: bytes
    table: str
    expected: dict  # an address stands for its `_ip` and `_prefix` columns


def build_ipv4_frame(protocol, body):
    return protocols.build_ip_frame(LAPTOP, MONITOR, LAPTOP_IP, MONITOR_IP, protocol, body)


def build_ipv6_frame(protocol, body):
    return protocols.build_ip_frame(LAPTOP, MONITOR, "fe80::66", "fe80::a", protocol, body, ttl=255)


def build_datagram(src_port, dst_port, payload, build_frame=build_ipv4_frame):
    return build_frame(17, wire.build_udp(dst_port, payload, src_port))


def build_ndp_frame(message):
    return wire6.build_frame(LAPTOP, MONITOR, "fe80::66", "fe80::a", message)


def _list_dhcp_samples():
    offered = {1: "255.255.255.0", 3: GATEWAY_IP, 6: LAPTOP_IP, 51: 3600, 54: "192.168.7.2"}
    offered |= {121: b"\0" + wire.pack_ip(LAPTOP_IP), 252: b"http://wpad/wpad.dat"}
    offer = protocols.build_dhcp_message(2, SPARE, offered, transaction_id=77, your_ip=MONITOR_IP, relay_ip="10.0.0.1")
    expected = {"message_type": 2, "is_reply": True, "transaction_id": 77, "client_mac": SPARE, "your_ip": MONITOR_IP}
    expected |= {"relay_ip": "10.0.0.1", "server_id": "192.168.7.2", "subnet_mask": "255.255.255.0"}
    expected |= {"router_ip": GATEWAY_IP, "dns_server_ip": LAPTOP_IP, "lease_seconds": 3600}
    expected |= {"has_classless_routes": True, "has_wpad": True}
    yield "DHCP offer", Sample(build_datagram(67, 68, offer), "dhcp", expected)
    request = protocols.build_dhcp_message(3, SPARE, {12: PRIVATE_BYTES, 50: MONITOR_IP, 61: b"\0" + PRIVATE_BYTES})
    expected = {"message_type": 3, "client_mac": SPARE, "requested_ip": MONITOR_IP}
    yield "DHCP request", Sample(build_datagram(68, 67, request), "dhcp", expected)
    release = protocols.build_dhcp_message(7, SPARE, client_ip=MONITOR_IP)
    expected = {"message_type": 7, "client_mac": SPARE, "client_ip": MONITOR_IP}
    yield "DHCP release", Sample(build_datagram(68, 67, release), "dhcp", expected)

    solicit = protocols.build_dhcpv6_message(1, 0xABCDEF, client=MONITOR)
    expected = {"message_type": 1, "transaction_id": 0xABCDEF}
    yield "DHCPv6 solicit", Sample(build_datagram(546, 547, solicit, build_ipv6_frame), "dhcpv6", expected)
    advertise = protocols.build_dhcpv6_message(2, 9, MONITOR, LAPTOP, "2001:db8::a", "fe80::66")
    expected = {"message_type": 2, "transaction_id": 9, "assigned_ip": "2001:db8::a", "dns_server_ip": "fe80::66"}
    expected |= {"lease_seconds": 600}
    yield "DHCPv6 advertise", Sample(build_datagram(547, 546, advertise, build_ipv6_frame), "dhcpv6", expected)
    relayed = protocols.build_dhcpv6_relay(protocols.build_dhcpv6_relay(advertise, True), True)
    expected = expected | {"is_relayed": True}
    yield "DHCPv6 relay", Sample(build_datagram(547, 547, relayed, build_ipv6_frame), "dhcpv6", expected)


def _list_dns_samples():
    def build_sample(src_port, dst_port, payload, **expected):
        ports = {"protocol": min(src_port, dst_port), "src_port": src_port, "dst_port": dst_port}
        return Sample(build_datagram(src_port, dst_port, payload), "dns", ports | expected)

    name = f"{PRIVATE_NAME}.example"
    answered = {"is_response": True, "answer_count": 1, "address_count": 1, "answer_ip": LAPTOP_IP}
    query = protocols.build_dns_query(7, name, 28)
    yield "DNS query", build_sample(50000, 53, query, transaction_id=7, record_type=28)
    alias = protocols.build_dns_record(5, b"\3www\xc0\x0c")
    answers = [alias, protocols.build_address_record(LAPTOP_IP, ttl=60), protocols.build_address_record(GATEWAY_IP)]
    response = protocols.build_dns_message(7, [(protocols.encode_dns_name(name), 1)], answers, 0x8180)
    expected = answered | {"answer_count": 3, "address_count": 2, "ttl_seconds": 60}
    yield "DNS response", build_sample(53, 50000, response, transaction_id=7, record_type=1, **expected)
    error = protocols.build_dns_response(8, name, rcode=3)
    yield "DNS error", build_sample(53, 50000, error, transaction_id=8, record_type=1, is_response=True, rcode=3)
    response = protocols.build_dns_response(9, "WPAD", "fe80::66")
    expected = answered | {"answer_ip": "fe80::66", "ttl_seconds": 30, "well_known_name": 1}
    yield "LLMNR response", build_sample(5355, 50000, response, transaction_id=9, record_type=28, **expected)
    response = protocols.build_mdns_response(f"{PRIVATE_NAME}.local", LAPTOP_IP)
    yield "mDNS response", build_sample(5353, 5353, response, record_type=1, ttl_seconds=120, **answered)
    query = protocols.build_nbns_query(5, "ISATAP")
    yield "NBNS query", build_sample(137, 137, query, transaction_id=5, record_type=32, well_known_name=2)
    registration = protocols.build_dns_message(6, [(protocols.encode_netbios_name(PRIVATE_NAME), 32)], flags=0x2910)
    yield "NBNS registration", build_sample(137, 137, registration, transaction_id=6, record_type=32, opcode=5)
    response = protocols.build_nbns_response(5, PRIVATE_NAME, LAPTOP_IP)
    expected = answered | {"transaction_id": 5, "record_type": 32, "ttl_seconds": 165}
    yield "NBNS response", build_sample(137, 137, response, **expected)


def _list_icmp_samples():
    yield "ICMP error", Sample(build_ipv4_frame(1, b"\3\1" + bytes(6) + PRIVATE_BYTES), "icmp", {"type": 3, "code": 1})
    echo = build_ipv6_frame(58, b"\x80" + bytes(7) + PRIVATE_BYTES)
    yield "ICMPv6 echo", Sample(echo, "icmp", {"type": 128, "is_ipv6": True})
    redirect = protocols.build_icmp_redirect(LAPTOP_IP, MONITOR_IP, "203.0.113.5", quoted_payload=PRIVATE_BYTES)
    expected = {"code": 1, "gateway_ip": LAPTOP_IP, "source_ip": MONITOR_IP, "destination_ip": "203.0.113.5"}
    yield "ICMP redirect", Sample(build_ipv4_frame(1, redirect), "redirects", expected)
    quote = wire6.build_redirected_header_option("2001:db8::a", "2001:db8:1::5", PRIVATE_BYTES)
    expected = {"gateway_ip": "fe80::b", "source_ip": "2001:db8::a", "destination_ip": "2001:db8:1::5"}
    redirect = wire6.build_redirect("fe80::b", "2001:db8:1::5", quote)
    yield "ICMPv6 redirect", Sample(build_ndp_frame(redirect), "redirects", expected)
    redirect = wire6.build_redirect("fe80::b", "2001:db8:1::5", wire6.build_target_option(SPARE) + quote)
    yield "ICMPv6 redirect with MAC", Sample(build_ndp_frame(redirect), "redirects", expected | {"gateway_mac": SPARE})


def _list_router_advertisement_samples():
    def build_option_sample(option, **expected):
        return Sample(build_ndp_frame(wire6.build_router_advertisement(option)), "router_options", expected)

    prefix = wire6.build_prefix_option("2001:db8:7::")
    route = wire6.build_route_option("2001:db8:9::", 48, flags=0x18)
    dns_servers = wire6.build_dns_server_option("2001:db8::53", "2001:db8::54")
    options = wire6.build_source_option(SPARE) + prefix * 2 + route + dns_servers
    advertisement = build_ndp_frame(wire6.build_router_advertisement(options, lifetime=900, flags=0xC8))
    expected = {"router_mac": SPARE, "lifetime_seconds": 900, "preference": 1, "is_managed": True}
    expected |= {"has_other_config": True, "prefix_count": 2, "route_count": 1, "dns_server_count": 1}
    yield "router advertisement", Sample(advertisement, "router_advertisements", expected)
    expected = {"address_ip": "2001:db8:7::", "prefix_length": 64, "lifetime_seconds": 86_400}
    yield "prefix", build_option_sample(prefix, option_type=3, is_on_link=True, is_autonomous=True, **expected)
    expected = {"address_ip": "2001:db8:9::", "prefix_length": 48, "lifetime_seconds": 1800, "preference": -1}
    yield "route", build_option_sample(route, option_type=24, **expected)
    yield "default route", build_option_sample(wire6.build_route_option("::", 0), option_type=24, lifetime_seconds=1800)
    expected = {"address_ip": "2001:db8::53", "prefix_length": 128, "lifetime_seconds": 600}
    yield "RDNSS", build_option_sample(dns_servers, option_type=25, **expected)


def _list_fhrp_samples():
    def build_hsrp_frame(group_ip, message):
        return protocols.build_udp_frame(LAPTOP, wire.get_group_mac(group_ip), LAPTOP_IP, group_ip, 1985, 1985, message)

    vrrp = {"protocol": 1, "version": 3, "group": 5, "priority": 200, "state": 16, "interval": 1_000_000}
    frame = build_ipv4_frame(112, protocols.build_vrrp_message(5, 200, *[GATEWAY_IP] * 7, version=2))
    yield "VRRP 2", Sample(frame, "fhrp", vrrp | {"version": 2, "virtual_ip": GATEWAY_IP})
    frame = build_ipv4_frame(112, protocols.build_vrrp_message(5, 0, GATEWAY_IP))
    yield "VRRP 3 resign", Sample(frame, "fhrp", vrrp | {"priority": 0, "opcode": 2, "virtual_ip": GATEWAY_IP})
    frame = build_ipv6_frame(112, protocols.build_vrrp_message(5, 200, "fe80::1"))
    yield "VRRP 3 for IPv6", Sample(frame, "fhrp", vrrp | {"virtual_ip": "fe80::1"})
    frame = build_ipv4_frame(112, protocols.build_carp_message(5, 55))
    yield "CARP", Sample(frame, "fhrp", vrrp | {"protocol": 3, "version": 2})
    hsrp = {"protocol": 2, "version": 2, "group": 9, "priority": 110, "state": 16, "interval": 3_000_000}
    frame = build_hsrp_frame("224.0.0.2", protocols.build_hsrp1_message(9, 110, GATEWAY_IP, state=4, opcode=1))
    yield "HSRP 1 coup", Sample(frame, "fhrp", hsrp | {"version": 1, "state": 4, "opcode": 1, "virtual_ip": GATEWAY_IP})
    interface_state = b"\2\4" + bytes(4)
    frame = build_hsrp_frame(
        "224.0.0.102", interface_state + protocols.build_hsrp2_message(999, 110, GATEWAY_IP, state=5)
    )
    yield "HSRP 2", Sample(frame, "fhrp", hsrp | {"group": 999, "state": 8, "virtual_ip": GATEWAY_IP})
    frame = build_datagram(2029, 2029, protocols.build_hsrp2_message(9, 110, "fe80::1"), build_ipv6_frame)
    yield "HSRP 2 for IPv6", Sample(frame, "fhrp", hsrp | {"virtual_ip": "fe80::1"})


def _list_stp_samples():
    fields = {"root_priority": 4096, "root_mac": GATEWAY, "root_path_cost": 19, "bridge_priority": 32768}
    fields |= {"bridge_mac": SPARE, "port_id": 0x8001}
    frame = protocols.build_stp_frame(SPARE, protocols.build_bpdu(GATEWAY, 4096, 19, SPARE, flags=1))
    yield "STP", Sample(frame, "bpdus", fields | {"flags": 1})
    rapid = protocols.build_bpdu(GATEWAY, 4096, 19, SPARE, version=2)
    fields = fields | {"version": 2, "bpdu_type": 2}
    yield "RSTP", Sample(protocols.build_stp_frame(SPARE, rapid), "bpdus", fields)
    yield "PVST+", Sample(protocols.build_pvst_frame(SPARE, rapid), "bpdus", fields | {"is_pvst": True})
    yield "topology change", Sample(protocols.build_stp_frame(SPARE, b"\0\0\0\x80"), "bpdus", {"bpdu_type": 0x80})


def _list_mqtt_samples():
    connect = protocols.build_tcp_segment(50000, 1883, protocols.build_mqtt_connect(PRIVATE_NAME), option_words=3)
    yield "MQTT connect", Sample(build_ipv4_frame(6, connect), "mqtt", {"packet_type": 1})
    publish = protocols.build_tcp_segment(1883, 50001, protocols.build_mqtt_publish(PRIVATE_NAME, PRIVATE_BYTES))
    yield "MQTT publish", Sample(build_ipv6_frame(6, publish), "mqtt", {"packet_type": 3})


def _list_self_report_samples():
    fields = {"field": 1, "device_mac": MONITOR, "text": b"MX450"}
    yield "LLDP", Sample(protocols.build_lldp(MONITOR, b"MX450", name=PRIVATE_BYTES), "self_reports", fields)
    yield "CDP", Sample(protocols.build_cdp(MONITOR, b"MX450", name=PRIVATE_BYTES), "self_reports", fields)


SAMPLES = dict(
    [
        *_list_dhcp_samples(),
        *_list_dns_samples(),
        *_list_icmp_samples(),
        *_list_router_advertisement_samples(),
        *_list_fhrp_samples(),
        *_list_stp_samples(),
        *_list_mqtt_samples(),
        *_list_self_report_samples(),
    ]
)
