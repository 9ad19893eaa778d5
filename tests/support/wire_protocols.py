"""Builds the messages that inspectors read, byte by byte. Shares no code with the product."""

import struct

from tests.support import wire
from tests.support.wire import pack_ip, pack_mac

STP_GROUP_MAC = "01:80:c2:00:00:00"
PVST_GROUP_MAC = "01:00:0c:cc:cc:cd"


def build_ip_frame(src, dst, src_ip, dst_ip, protocol, body, ttl=64):
    """Return an IPv4 or IPv6 frame, by the version of `src_ip`."""
    if ":" in src_ip:
        return wire.build_packet6(src, dst, src_ip, dst_ip, protocol, body, ttl)
    return wire.build_packet(src, dst, src_ip, dst_ip, protocol=protocol, body=body, ttl=ttl)


def build_udp_frame(src, dst, src_ip, dst_ip, src_port, dst_port, payload, ttl=64):
    return build_ip_frame(src, dst, src_ip, dst_ip, 17, wire.build_udp(dst_port, payload, src_port), ttl)


def build_tcp_segment(src_port, dst_port, payload=b"", flags=0x18, option_words=0):
    header = struct.pack("!HH8xBBH4x", src_port, dst_port, 5 + option_words << 4, flags, 8192)
    return header + b"\1\1\1\1" * option_words + payload


def build_dhcp_options(options):
    """`options` maps each code to bytes, an IPv4 address, or a 32-bit integer."""
    packed = b""
    for code, value in options.items():
        if not isinstance(value, bytes):
            value = pack_ip(value) if isinstance(value, str) else value.to_bytes(4)
        packed += bytes([code, len(value)]) + value
    return packed


def build_dhcp_message(message_type, client, options=None, **bootp_fields):
    """Return a UDP payload. `options` is as for `build_dhcp_options`, and `bootp_fields` as for `wire.build_bootp`."""
    op = 2 if message_type in (2, 5, 6) else 1
    packed_options = build_dhcp_options({53: bytes([message_type])} | (options or {}))
    return wire.build_bootp(op, client, **bootp_fields) + packed_options + b"\xff"


def build_dhcpv6_option(code, value):
    return struct.pack("!HH", code, len(value)) + value


def build_dhcpv6_message(message_type, transaction_id, client=None, server=None, address=None, dns_server=None):
    """Return a UDP payload. `client` and `server` are the MACs of link-layer DUIDs."""
    message = bytes([message_type]) + transaction_id.to_bytes(3)
    for code, mac in ((1, client), (2, server)):
        if mac:
            message += build_dhcpv6_option(code, b"\0\3\0\1" + pack_mac(mac))
    if address:
        address_option = build_dhcpv6_option(5, pack_ip(address) + struct.pack("!II", 300, 600))
        message += build_dhcpv6_option(3, bytes(12) + address_option)
    if dns_server:
        message += build_dhcpv6_option(23, pack_ip(dns_server))
    return message


def build_dhcpv6_relay(message, is_reply=False):
    header = bytes([13 if is_reply else 12, 0]) + pack_ip("2001:db8::1") + pack_ip("fe80::a")
    return header + build_dhcpv6_option(9, message)


def encode_dns_name(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def encode_netbios_name(name, suffix=0x20):
    characters = name.encode().ljust(15) + bytes([suffix])
    return b"\x20" + bytes(65 + nibble for character in characters for nibble in divmod(character, 16)) + b"\0"


def build_dns_record(record_type, data, ttl=30, name=b"\xc0\x0c"):
    """`name` is encoded, and by default points to the first name of the message."""
    return name + struct.pack("!HHIH", record_type, 1, ttl, len(data)) + data


def build_address_record(address, **fields):
    return build_dns_record(28 if ":" in address else 1, pack_ip(address), **fields)


def build_dns_message(transaction_id, questions=(), answers=(), flags=0):
    """`questions` has pairs of an encoded name and a type. `answers` has encoded records."""
    header = struct.pack("!HHHH4x", transaction_id, flags, len(questions), len(answers))
    packed_questions = (name + struct.pack("!HH", record_type, 1) for name, record_type in questions)
    return header + b"".join(packed_questions) + b"".join(answers)


def build_dns_query(transaction_id, name, record_type=1):
    """Return a DNS, LLMNR or mDNS payload."""
    return build_dns_message(transaction_id, [(encode_dns_name(name), record_type)])


def build_dns_response(transaction_id, name, *addresses, ttl=30, rcode=0):
    """Return a DNS or LLMNR payload, which repeats the question."""
    record_type = 28 if addresses and ":" in addresses[0] else 1
    answers = [build_address_record(address, ttl=ttl) for address in addresses]
    return build_dns_message(transaction_id, [(encode_dns_name(name), record_type)], answers, 0x8000 | rcode)


def build_mdns_response(name, address, ttl=120):
    answer = build_address_record(address, ttl=ttl, name=encode_dns_name(name))
    return build_dns_message(0, answers=[answer], flags=0x8400)


def build_nbns_query(transaction_id, name, suffix=0x20):
    return build_dns_message(transaction_id, [(encode_netbios_name(name, suffix), 32)], flags=0x0110)


def build_nbns_response(transaction_id, name, address, ttl=165):
    answer = build_dns_record(32, bytes(2) + pack_ip(address), ttl, encode_netbios_name(name))
    return build_dns_message(transaction_id, answers=[answer], flags=0x8500)


def build_icmp_redirect(gateway_ip, source_ip, destination_ip, code=1, quoted_payload=bytes(8)):
    quoted_packet = wire.build_ipv4(source_ip, destination_ip, 253, quoted_payload)
    return struct.pack("!BB2x", 5, code) + pack_ip(gateway_ip) + quoted_packet


def build_vrrp_message(group, priority, *addresses, version=3):
    """Return an IP payload with an interval of 1 s."""
    interval = 100 if version == 3 else 1
    header = struct.pack("!BBBBH2x", version << 4 | 1, group, priority, len(addresses), interval)
    return header + b"".join(map(pack_ip, addresses)) + (bytes(8) if version == 2 else b"")


def build_carp_message(group, advskew):
    return struct.pack("!BBBBBB2x", 0x21, group, advskew, 7, 0, 1) + bytes(range(28))


def build_hsrp1_message(group, priority, address, state=16, opcode=0):
    return struct.pack("!xBBBBBBx8s", opcode, state, 3, 10, priority, group, b"cisco") + pack_ip(address)


def build_hsrp2_message(group, priority, address, state=6, opcode=0):
    """`state` has the numbering of version 2, in which 6 is active."""
    ip_version = 6 if ":" in address else 4
    fields = (2, opcode, state, ip_version, group, priority, 3000, 10_000, pack_ip(address))
    return b"\1\x28" + struct.pack("!BBBBH6xIII16s", *fields) + b"\3\x08cisco\0\0\0"


def build_bpdu(root, root_priority=32768, cost=0, bridge=None, bridge_priority=32768, version=0, flags=0):
    """Return a configuration BPDU, or a rapid one if `version` is 2. `bridge` defaults to `root`."""
    header = struct.pack("!2xBBB", version, 2 if version else 0, flags)
    identifiers = (root_priority, pack_mac(root), cost, bridge_priority, pack_mac(bridge or root), 0x8001)
    timers = struct.pack("!4H", 0, 20 << 8, 2 << 8, 15 << 8)
    return header + struct.pack("!H6sIH6sH", *identifiers) + timers + (b"\0" if version else b"")


def build_stp_frame(src, bpdu):
    return wire.build_ethernet(src, STP_GROUP_MAC, 3 + len(bpdu), b"\x42\x42\x03" + bpdu)


def build_pvst_frame(src, bpdu, vlan=1):
    body = bytes.fromhex("aaaa 03 00000c 010b") + bpdu.ljust(36, b"\0") + struct.pack("!HHH", 0, 2, vlan)
    return wire.build_ethernet(src, PVST_GROUP_MAC, len(body), body)


def build_mqtt_connect(client_id="pump"):
    body = b"\0\4MQTT\4\2\0\x3c" + len(client_id).to_bytes(2) + client_id.encode()
    return bytes([0x10, len(body)]) + body


def build_mqtt_publish(topic="ward", message=b"1"):
    body = len(topic).to_bytes(2) + topic.encode() + message
    return bytes([0x30, len(body)]) + body


def build_lldp(mac, model, mud_url=b"", name=b"Roe-Jane"):
    values = [(1, b"\4" + wire.pack_mac(mac)), (2, b"\7a"), (3, b"\0x"), (5, name), (6, name)]
    values += [(127, b"\x00\x12\xbb\x0a" + model), (127, b"\x00\x00\x5e\x01" + mud_url), (0, b"")]
    body = b"".join(struct.pack("!H", tlv_type << 9 | len(value)) + value for tlv_type, value in values)
    return wire.build_ethernet(mac, "01:80:c2:00:00:0e", 0x88CC, body)


def build_cdp(mac, platform, name=b"Roe-Jane"):
    options = b"".join(struct.pack("!HH", code, 4 + len(value)) + value for code, value in [(1, name), (6, platform)])
    body = bytes.fromhex("aaaa 03 00000c 2000 02 b4 0000") + options
    return wire.build_ethernet(mac, "01:00:0c:cc:cc:cc", len(body), body)
