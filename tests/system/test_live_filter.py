"""The kernel filter of the `live` source, in network namespaces with no uplink."""

import json
import random

import pytest

from tests.support import wire, wire6
from tests.support import wire_protocols as protocols
from tests.support.decoding import decode_frames, list_messages
from tests.support.encapsulations import ARP_FRAME, SWITCH_IP, build_outer_frame, list_tunnels
from tests.support.live_listener import LiveListener
from tests.support.ndp_variants import (
    ACCEPTED_BY_LINUX,
    ACCEPTED_BY_SOME_HOSTS,
    ROUTER_IP,
    VARIANT_FRAMES,
    VARIANT_NAMES,
    build_advertisement,
    find_decoded_variants,
)
from tests.support.protocol_samples import SAMPLES, build_datagram, build_ipv4_frame
from tests.support.wire import BROADCAST_MAC, LAPTOP, MONITOR

SECRET = b"PID|1||Roe^Jane " * 4
SECRET_DATAGRAM = wire.build_udp(2575, SECRET)
SECRET_FRAME = build_ipv4_frame(17, SECRET_DATAGRAM)
SAMPLE_FRAMES = [sample.frame for sample in SAMPLES.values()]


def build_ipv6_frame(protocol, body, hop_limit=64):
    return wire.build_packet6(LAPTOP, BROADCAST_MAC, "2001:db8::66", "2001:db8::1", protocol, body, hop_limit)


def build_extension_chain(length, hop_limit):
    return build_ipv6_frame(*wire6.chain_extensions([60] * length, 17, SECRET_DATAGRAM), hop_limit)


def capture_own_frames(lab, frames, **options):
    """Capture on the sending host, where the kernel leaves VLAN tags in place. Return the frames and the ring."""
    host = lab.laptop
    host.run_ip("link set eth0 mtu 9000")
    lab.switch.run_ip(f"link set {host.port} mtu 9000 nomaster")
    listener = LiveListener(host, **options)
    return listener.capture_frames(host, frames), listener.ring_content


EXPECTED_LENGTHS = {
    "ARP with trailer": (ARP_FRAME + SECRET, 42),
    "UDP": (SECRET_FRAME, 42),
    "TCP": (build_ipv4_frame(6, protocols.build_tcp_segment(50000, 2575, SECRET)), 48),
    "TCP with invalid header length": (build_ipv4_frame(6, bytes(20) + SECRET), 48),
    "MQTT": (build_ipv4_frame(6, protocols.build_tcp_segment(50000, 1883, b"\x30" + SECRET)), 55),
    "GRE": (build_ipv4_frame(47, b"\0\0\x65\x58" + SECRET_FRAME), 34),
    "ICMP echo": (build_ipv4_frame(1, b"\x08" + bytes(7) + SECRET), 36),
    "ICMP redirect": (build_ipv4_frame(1, protocols.build_icmp_redirect(*["192.0.2.9"] * 3, 1, SECRET)), 62),
    **{
        f"text on port {port}": (build_datagram(port, port, SECRET * 5), 42) for port in (53, 68, 137, 1985, 5353, 5355)
    },
    "empty datagram to port 53": (build_datagram(50000, 53, b""), 42),
    "VXLAN from port 53": (build_datagram(53, 4789, b"\x08" + bytes(7) + SECRET_FRAME), 42),
    "DNS with trailer": (SAMPLES["DNS query"].frame + SECRET, len(SAMPLES["DNS query"].frame)),
    "long DNS": (build_datagram(53, 50000, bytes(512) + SECRET), 42 + 512),
    "DHCP": (SAMPLES["DHCP offer"].frame, len(SAMPLES["DHCP offer"].frame)),
    "later IPv4 fragment": (SECRET_FRAME[:21] + b"\x09" + SECRET_FRAME[22:], 34),
    "1 tag": (wire.add_vlan_tags(SECRET_FRAME, 5), 46),
    "7 tags": (wire.add_vlan_tags(SECRET_FRAME, *range(1, 8)), 70),
    "9 tags": (wire.add_vlan_tags(SECRET_FRAME, *range(1, 10)), 12),
    "SNAP": (wire.wrap_in_snap(ARP_FRAME) + SECRET, 50),
    "other LLC": (wire.build_ethernet(LAPTOP, BROADCAST_MAC, 99, b"\xf0\xf0\x03" + SECRET), 14),
    "other EtherType": (wire.build_ethernet(LAPTOP, BROADCAST_MAC, 0x8892, SECRET), 14),
    "SCTP over IPv6": (build_ipv6_frame(132, SECRET), 54),
    "TCP over IPv6": (build_ipv6_frame(6, bytes(20) + SECRET), 68),
    "ICMPv6 echo": (build_ipv6_frame(58, b"\x80" + bytes(7) + SECRET), 56),
    "ICMPv6 error": (build_ipv6_frame(58, b"\x01" + bytes(7) + SECRET, 255), 56),
    "ICMPv6 type 139": (build_ipv6_frame(58, b"\x8b" + bytes(7) + SECRET, 255), 56),
    "ICMPv6 redirect": (
        build_ipv6_frame(58, b"\x89" + bytes(39) + wire6.build_redirected_header_option("::1", "::2", SECRET), 255),
        134,
    ),
    "NDP with trailer": (build_ipv6_frame(0, b"\x3a" + bytes(7) + b"\x88" + bytes(31), 255) + SECRET, 94),
    "routed NDP": (build_ipv6_frame(58, b"\x88" + bytes(31) + SECRET), 56),
    "first UDP fragment": (build_ipv6_frame(44, b"\x11\xff\0\1" + bytes(4) + SECRET_DATAGRAM, 255), 70),
    "later UDP fragment": (build_ipv6_frame(44, b"\x11\0\0\x08" + bytes(4) + SECRET, 255), 62),
    "first echo fragment": (build_ipv6_frame(44, b"\x3a\0\0\1" + bytes(4) + b"\x80\0" + SECRET, 255), 64),
    "later echo fragment": (build_ipv6_frame(44, b"\x3a\0\x04\xd0" + bytes(4) + b"\x88" + SECRET, 255), 62),
    "routed fragment with options": (build_ipv6_frame(44, b"\x3c\0\0\x08" + bytes(4) + SECRET), 62),
    "1 extension": (build_extension_chain(1, 64), 70),
    "9 extensions": (build_extension_chain(9, 255), 134),
    "12 extensions": (build_extension_chain(12, 255), 158),
    "13 extensions, routed": (build_extension_chain(13, 64), 150),
}


def test_kernel_passes_headers_only(lab):
    captured, ring_content = capture_own_frames(lab, [frame for frame, _ in EXPECTED_LENGTHS.values()])
    lengths = dict(zip(EXPECTED_LENGTHS, map(len, captured), strict=True))
    assert lengths == {name: length for name, (_, length) in EXPECTED_LENGTHS.items()}
    assert ARP_FRAME[:22] in ring_content
    assert b"PID|" not in ring_content


def test_tunnelled_frame_is_truncated_like_any_other(lab):
    frames = [frame for frame, _ in list_tunnels(SECRET_FRAME).values()]
    other_traffic = build_outer_frame(17, SECRET_DATAGRAM)
    captured, _ = capture_own_frames(lab, [*frames, other_traffic], tunnels_from=[SWITCH_IP])
    assert captured == [frame.removesuffix(SECRET) for frame in (*frames, other_traffic)]


def test_tunnel_from_unlisted_sender_keeps_no_inner_frame(lab):
    frames = [frame for frame, _ in list_tunnels(ARP_FRAME).values()]
    captured, _ = capture_own_frames(lab, frames, tunnels_from=["10.9.9.9"])
    assert len(captured) == len(frames)
    assert len(decode_frames(captured)[1].arp) == 0


def test_filter_fits_the_default_socket_memory_of_linux_6_1(lab):
    if not lab.laptop.run("find", "/proc/sys/net/core", "-name", "optmem_max"):
        pytest.skip("needs Linux 6.8, where a network namespace has its own optmem_max")
    lab.laptop.set_sysctl("net.core.optmem_max", 20_480)
    sender_ips = [f"198.51.100.{number}" for number in range(64)]
    assert capture_own_frames(lab, [ARP_FRAME], tunnels_from=sender_ips)[0] == [ARP_FRAME]


def test_live_and_replay_decode_the_same_messages(lab):
    fragments = [
        *wire6.split_into_fragments(build_advertisement("fe80::3", extensions=[60] * 170), 1232),
        *wire6.split_into_fragments(build_advertisement("fe80::4"), 8),
    ]
    frames = [ARP_FRAME, VARIANT_FRAMES["advertisement"], VARIANT_FRAMES["100 extensions"], *SAMPLE_FRAMES]
    frames += [outer for frame in frames for outer, _ in list_tunnels(frame).values()]
    frames += [*fragments, *(wire.add_vlan_tags(frame, 5, 6) for frame in SAMPLE_FRAMES)]
    captured, _ = capture_own_frames(lab, frames, tunnels_from=[SWITCH_IP])
    expected = list_messages(decode_frames(frames)[1])
    assert sum(not messages for messages in expected) == 1  # the fragment that ends before the ICMPv6 header
    assert list_messages(decode_frames(captured)[1]) == expected


def test_live_and_replay_decode_the_same_from_corrupt_messages(lab):
    generator = random.Random(1)
    frames = []
    for frame in SAMPLE_FRAMES * 15:
        corrupted = bytearray(frame)
        for _ in range(3):
            corrupted[generator.randrange(14, len(frame))] = generator.choice(
                [0, 1, 17, 58, 255, generator.randrange(256)]
            )
        corrupted[6:12] = len(frames).to_bytes(6)  # identifies the frame, since the filter drops some truncated ones
        frames.append(bytes(corrupted))
    captured, _ = capture_own_frames(lab, frames)
    live = dict(zip((frame[6:12] for frame in captured), list_messages(decode_frames(captured)[1]), strict=True))
    assert [live.get(frame[6:12], []) for frame in frames] == list_messages(decode_frames(frames)[1])


def test_neighbour_discovery_that_linux_accepts_is_decoded_live(lab):
    lab.gateway.run_ip("link set eth0 mtu 9000")
    lab.switch.run_ip(f"link set {lab.gateway.port} mtu 9000")
    lab.gateway.enable_ipv6()
    for ip in (*VARIANT_NAMES, ROUTER_IP):
        lab.gateway.run_ip(f"neigh add {ip} lladdr {MONITOR} nud stale dev eth0")
    lab.gateway.run_ip(f"route add default via {ROUTER_IP} dev eth0")
    # Sent on the port, because the bridge would drop some of them.
    captured = LiveListener(lab.gateway).capture_frames(lab.switch, VARIANT_FRAMES.values(), device=lab.gateway.port)

    neighbours = json.loads(lab.gateway.run_ip("-json -6 neigh"))
    accepted = {VARIANT_NAMES[entry["dst"]] for entry in neighbours if entry.get("lladdr") == LAPTOP}
    decoded = find_decoded_variants(captured)
    assert accepted >= set(ACCEPTED_BY_LINUX)
    assert decoded >= accepted
    assert decoded == {*ACCEPTED_BY_LINUX, *ACCEPTED_BY_SOME_HOSTS}
