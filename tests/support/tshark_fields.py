"""Compares the per-protocol tables of `Packets` with the fields that tshark dissects."""

import re
import subprocess
from ipaddress import ip_address
from typing import NamedTuple

from arpwarden import whole_ip

TSHARK_FIELDS = {  # by table and column, the alternative fields
    "dhcp": {
        "message_type": "dhcp.option.dhcp",
        "transaction_id": "dhcp.id",
        "client_mac": "dhcp.hw.mac_addr",
        "client_ip": "dhcp.ip.client",
        "your_ip": "dhcp.ip.your",
        "relay_ip": "dhcp.ip.relay",
        "server_id": "dhcp.option.dhcp_server_id",
        "requested_ip": "dhcp.option.requested_ip_address",
        "subnet_mask": "dhcp.option.subnet_mask",
        "router_ip": "dhcp.option.router",
        "dns_server_ip": "dhcp.option.domain_name_server",
        "lease_seconds": "dhcp.option.ip_address_lease_time",
    },
    "dhcpv6": {
        "transaction_id": "dhcpv6.xid",
        "dns_server_ip": "dhcpv6.dns_server",
        "assigned_ip": "dhcpv6.iaaddr.ip",
        "lease_seconds": "dhcpv6.iaaddr.valid_lifetime",
    },
    "dns": {
        "transaction_id": "dns.id nbns.id",
        "is_response": "dns.flags.response nbns.flags.response",
        "opcode": "dns.flags.opcode nbns.flags.opcode",
        "rcode": "dns.flags.rcode nbns.flags.rcode",
        "record_type": "dns.qry.type dns.resp.type nbns.type",
        "answer_count": "dns.count.answers nbns.count.answers",
        "answer_ip": "dns.a dns.aaaa nbns.addr",
    },
    "icmp": {"type": "icmp.type icmpv6.type", "code": "icmp.code icmpv6.code"},
    "redirects": {
        "gateway_ip": "icmp.redir_gw icmpv6.nd.rd.target_address",
        "gateway_mac": "icmpv6.opt.target_linkaddr",
    },
    "router_advertisements": {
        "router_mac": "icmpv6.opt.src_linkaddr",
        "lifetime_seconds": "icmpv6.nd.ra.router_lifetime",
        "is_managed": "icmpv6.nd.ra.flag.m",
        "has_other_config": "icmpv6.nd.ra.flag.o",
    },
    "fhrp": {
        "group": "vrrp.virt_rtr_id hsrp.group hsrp2.group",
        "priority": "vrrp.prio hsrp.priority hsrp2.priority",
        "virtual_ip": "vrrp.ip_addr vrrp.ipv6_addr hsrp.virt_ip hsrp2.virt_ip hsrp2.virt_ip_v6",
    },
    "bpdus": {
        "version": "stp.version",
        "bpdu_type": "stp.type",
        "flags": "stp.flags",
        "root_mac": "stp.root.hw",
        "root_path_cost": "stp.root.cost",
        "bridge_mac": "stp.bridge.hw",
        "port_id": "stp.port",
    },
    "mqtt": {"packet_type": "mqtt.msgtype"},
}


class Comparison(NamedTuple):
    table: str
    column: str
    decoded: int
    expected: int


def read_tshark_fields(path, fields, occurrence="a"):
    """Return the non-empty `fields` of each packet of the capture at `path`."""
    command = ["tshark", "-nr", path, "-Tfields", f"-Eoccurrence={occurrence}", *(f"-e{field}" for field in fields)]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [{name: value for name, value in zip(fields, line.split("\t"), strict=True) if value} for line in lines]


def parse_tshark_value(text):
    """Return the first of the comma-separated values in `text` as an integer."""
    text = text.partition(",")[0]
    if re.fullmatch(r"(\w\w:){5}\w\w", text):
        return int(text.replace(":", ""), 16)
    if "." in text or ":" in text:
        return int(ip_address(text))
    return int({"True": "1", "False": "0"}.get(text, text), 0)  # Booleans depend on Wireshark's version


def compare_messages(messages, tshark_row):
    """Yield a `Comparison` for each column in `TSHARK_FIELDS` of one packet's `messages`, from `list_messages`."""
    for table, message in messages:
        for column, fields in TSHARK_FIELDS.get(table, {}).items():
            text = next((tshark_row[field] for field in fields.split() if field in tshark_row), "0")
            prefix = message.get(column.removesuffix("_ip") + "_prefix", 0)
            yield Comparison(table, column, whole_ip(prefix, message[column]), parse_tshark_value(text))
