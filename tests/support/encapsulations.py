"""One ARP reply in every link type and tunnel that the decoder supports."""

import struct

from tests.support import wire
from tests.support.wire import GATEWAY, GATEWAY_IP, LAPTOP, MONITOR, MONITOR_IP, SPARE, add_vlan_tags, pack_mac

SWITCH_IP = "10.9.9.1"
ARP_BODY = wire.build_arp_body(2, LAPTOP, GATEWAY_IP, MONITOR_IP)
ARP_FRAME = wire.build_ethernet(LAPTOP, MONITOR, 0x806, ARP_BODY)
SNAP_ARP = b"\xaa\xaa\x03\0\0\0\x08\x06" + ARP_BODY
TO_DS_HEADER = b"\x08\x01\0\0" + pack_mac(GATEWAY) + pack_mac(LAPTOP) + pack_mac(MONITOR) + bytes(2)
QOS_FROM_DS_HEADER = b"\x88\x02\0\0" + pack_mac(MONITOR) + pack_mac(GATEWAY) + pack_mac(LAPTOP) + bytes(4)
WDS_HEADER = b"\x08\x03\0\0" + pack_mac(GATEWAY) + pack_mac(SPARE) + pack_mac(MONITOR) + bytes(2) + pack_mac(LAPTOP)


def build_outer_frame(protocol, body):
    return wire.build_packet(GATEWAY, SPARE, SWITCH_IP, "10.9.9.2", protocol=protocol, body=body)


def build_radiotap_header(flags):
    """Has a second bitmap and a TSFT field, so that the offset of `flags` must be computed."""
    return struct.pack("<HHII4xQB", 0, 25, 0x8000_0003, 0, 0, flags)


def build_vxlan_datagram(frame):
    return wire.build_udp(4789, b"\x08\0\0\0\0\0\x2a\0" + frame)


def wrap_in_erspan_ii(frame, vlan=0):
    return build_outer_frame(47, b"\x10\0\x88\xbe" + bytes(4) + struct.pack("!H6x", 0x1000 | vlan) + frame)


def wrap_in_erspan_iii(frame, vlan=0):
    """Has the platform-specific subheader."""
    return build_outer_frame(47, b"\0\0\x22\xeb" + struct.pack("!H8xH8x", 0x2000 | vlan, 1) + frame)


def list_tunnels(frame):
    """Return, by name, `frame` in each tunnel over IPv4 and Ethernet, with the segment that results."""
    geneve = wire.build_udp(6081, b"\x01\0\x65\x58\0\0\x07\0" + bytes(4) + frame)
    tzsp = wire.build_udp(37008, b"\1\0\0\1\0\x0a\1\xc4\1" + add_vlan_tags(frame, 4))
    vxlan_frame = build_outer_frame(17, build_vxlan_datagram(frame))
    return {
        "vxlan": (add_vlan_tags(vxlan_frame, 7), "VXLAN 42"),
        "geneve": (build_outer_frame(17, geneve), "Geneve 7"),
        "gretap": (build_outer_frame(47, b"\xa0\0\x65\x58" + struct.pack("!II", 0, 9) + frame), "GRE key 9"),
        "erspan i": (build_outer_frame(47, b"\0\0\x88\xbe" + frame), f"ERSPAN from {SWITCH_IP}"),
        "erspan ii": (wrap_in_erspan_ii(frame), f"ERSPAN from {SWITCH_IP}"),
        "erspan iii": (wrap_in_erspan_iii(frame), f"ERSPAN from {SWITCH_IP}"),
        "vxlan in erspan": (wrap_in_erspan_ii(vxlan_frame), "VXLAN 42"),
        "tzsp": (build_outer_frame(17, tzsp), f"TZSP from {SWITCH_IP}, VLAN 4"),
    }


_VXLAN = build_vxlan_datagram(ARP_FRAME)
_VXLAN_OVER_IPV6 = struct.pack("!IHBB32x", 6 << 28, len(_VXLAN), 17, 64) + _VXLAN
ENCAPSULATIONS = (
    {  # link type, frame and expected segment
        "ethernet": (1, ARP_FRAME, ""),
        "priority tag": (1, add_vlan_tags(ARP_FRAME, 0xE000), ""),
        "stacked tags": (1, add_vlan_tags(add_vlan_tags(ARP_FRAME, 20, 30), 10, kind=0x88A8), "VLAN 10.20.30"),
        "snap": (1, add_vlan_tags(wire.wrap_in_snap(ARP_FRAME), 5), "VLAN 5"),
        "hardware type 6": (1, wire.build_ethernet(LAPTOP, MONITOR, 0x806, b"\0\6" + ARP_BODY[2:]), ""),
        "cooked": (113, struct.pack("!HHH8sH", 0, 1, 6, pack_mac(LAPTOP), 0x806) + ARP_BODY, ""),
        "cooked v2": (276, struct.pack("!H2xIHBB8s", 0x806, 3, 1, 0, 6, pack_mac(LAPTOP)) + ARP_BODY, "ifindex 3"),
        "802.11": (105, TO_DS_HEADER + SNAP_ARP, ""),
        "802.11 four addresses": (105, WDS_HEADER + SNAP_ARP, ""),
        "radiotap": (127, build_radiotap_header(0) + QOS_FROM_DS_HEADER + SNAP_ARP, ""),
        "radiotap padded": (127, build_radiotap_header(0x20) + QOS_FROM_DS_HEADER + bytes(2) + SNAP_ARP, ""),
        "ppi": (192, struct.pack("<HHI", 0, 8, 105) + TO_DS_HEADER + SNAP_ARP, ""),
        "vxlan over raw ip": (101, build_outer_frame(17, _VXLAN)[14:], "VXLAN 42"),
        "vxlan over ipv6 on loopback": (0, struct.pack("<I", 30) + _VXLAN_OVER_IPV6, "VXLAN 42"),
    }
    | {name: (1, frame, segment) for name, (frame, segment) in list_tunnels(ARP_FRAME).items()}
)
