"""The decoder must read the same values as tshark."""

import random
import struct
from ipaddress import ip_address

import numpy as np
import pytest

from arpwarden import ip_text, mac_text, whole_ip
from tests.support import wire, wire6
from tests.support.decoding import decode_frames, list_arp, list_messages
from tests.support.encapsulations import ENCAPSULATIONS
from tests.support.environment import require_programs
from tests.support.ndp_variants import IGNORED_BY_HOSTS, VARIANT_FRAMES, list_claims
from tests.support.protocol_samples import SAMPLES
from tests.support.tshark_fields import TSHARK_FIELDS, compare_messages, read_tshark_fields

RANDOM_FRAME_COUNT = 2000
TCP = 6
UDP = 17
NO_NEXT_HEADER = 59
EXPERIMENTAL = 253
HEADER_FIELDS = """eth.src eth.dst vlan.id ip.src ip.dst ip.ttl ip.len ipv6.src ipv6.dst ipv6.hlim ipv6.plen tcp.srcport
    tcp.dstport tcp.hdr_len tcp.flags udp.srcport udp.dstport arp.opcode arp.src.hw_mac arp.src.proto_ipv4
    arp.dst.proto_ipv4"""


@pytest.fixture
def run_tshark(tmp_path):
    """Return a function that gives, for each packet of the file content `capture`, its non-empty `fields`."""
    require_programs("tshark")

    def run_tshark(capture, fields, occurrence="a"):
        (tmp_path / "capture").write_bytes(capture)
        return read_tshark_fields(tmp_path / "capture", fields, occurrence)

    return run_tshark


def generate_mac(generator):
    return (b"\2" + generator.randbytes(5)).hex(":")


def generate_ip(generator, size=4):
    return str(ip_address(b"\x20" + generator.randbytes(size - 1)))


def generate_transport(generator):
    """Return an IP protocol number and its payload."""
    protocol = generator.choice([TCP, UDP, NO_NEXT_HEADER, EXPERIMENTAL])
    payload = bytes(generator.choice([0, 0, 1, 5, 90]))
    ports = (generator.randrange(61_000, 61_400) for _ in range(2))
    if protocol == NO_NEXT_HEADER or generator.random() < 0.1:
        return protocol, b""
    if protocol == TCP:
        word_count = generator.randint(5, 15)
        header = struct.pack("!HH8xBB6x", *ports, word_count << 4, generator.randrange(256))
        return protocol, header.ljust(4 * word_count, b"\1") + payload
    return protocol, struct.pack("!HHH2x", *ports, 8 + len(payload)) + payload


def generate_arp(generator, src, dst):
    addresses = generate_mac(generator), generate_ip(generator), generate_ip(generator)
    return wire.build_ethernet(src, dst, 0x806, wire.build_arp_body(generator.randint(1, 2), *addresses))


def generate_ipv4(generator, src, dst):
    protocol, body = generate_transport(generator)
    options = b"\1" * 4 * generator.choice([0, 0, 1, 10])
    addresses = generate_ip(generator), generate_ip(generator)
    packet = bytearray(wire.build_ipv4(*addresses, protocol, options + body, generator.randrange(256)))
    packet[0] = 0x45 + len(options) // 4
    packet[6:8] = generator.choice([0, 0, 0, 0x4000, 185]).to_bytes(2)
    return wire.build_ethernet(src, dst, 0x800, bytes(packet))


def generate_ipv6(generator, src, dst):
    extensions = generator.choice([(), (), (0,), (0, 60, 43), (44,)])
    next_header, body = wire6.chain_extensions(extensions, *generate_transport(generator))
    addresses = generate_ip(generator, 16), generate_ip(generator, 16)
    return wire.build_packet6(src, dst, *addresses, next_header, body, generator.randrange(256))


def generate_frame(generator):
    generate = generator.choice([generate_arp, generate_ipv4, generate_ipv6])
    frame = generate(generator, generate_mac(generator), generate_mac(generator))
    if generator.random() < 0.1:
        frame = wire.wrap_in_snap(frame)
    frame += generator.randbytes(max(60 - len(frame), 0) + generator.choice([0, 4]))  # padding, and possibly an FCS
    return wire.add_vlan_tags(frame, *(generator.randint(1, 4094) for _ in range(generator.choice([0, 0, 1, 2]))))


def format_header_fields(packets, row):
    """Return the header columns of one packet as tshark names and prints them."""
    arp = packets.arp
    transport = packets.transport
    fields = {"eth.src": mac_text(int(packets.src_mac[row])), "eth.dst": mac_text(int(packets.dst_mac[row]))}
    fields["vlan.id"] = ",".join(map(str, packets.segments[packets.segment[row]].vlans))
    if packets.src_ip[row]:
        fields |= {"ip.src": ip_text(int(packets.src_ip[row])), "ip.dst": ip_text(int(packets.dst_ip[row]))}
        fields |= {"ip.ttl": packets.ttl[row], "ip.len": transport.ip_length[row]}
    if any(halves := packets.ipv6[row].tolist()):
        fields |= {"ipv6.src": ip_text(whole_ip(*halves[:2])), "ipv6.dst": ip_text(whole_ip(*halves[2:]))}
        fields |= {"ipv6.hlim": packets.ttl[row], "ipv6.plen": transport.ip_length[row] - 40}
    if transport.src_port[row]:
        name = {TCP: "tcp", UDP: "udp"}[packets.protocol[row]]
        fields |= {f"{name}.srcport": transport.src_port[row], f"{name}.dstport": transport.dst_port[row]}
        if name == "tcp":
            fields |= {"tcp.hdr_len": transport.header_length[row], "tcp.flags": f"{transport.tcp_flags[row]:#06x}"}
    for index in np.flatnonzero(arp.row == row):
        fields |= {"arp.opcode": 1 + arp.is_reply[index], "arp.src.hw_mac": mac_text(int(arp.sender_mac[index]))}
        fields |= {"arp.src.proto_ipv4": ip_text(int(arp.sender_ip[index]))}
        fields |= {"arp.dst.proto_ipv4": ip_text(int(arp.target_ip[index]))}
    return {name: str(value) for name, value in fields.items() if str(value)}


def test_header_fields_of_random_frames_match(run_tshark):
    generator = random.Random(8)
    frames = [generate_frame(generator) for _ in range(RANDOM_FRAME_COUNT)]
    expected = run_tshark(wire.build_pcap(enumerate(frames)), HEADER_FIELDS.split())
    _, packets = decode_frames(frames)
    assert [format_header_fields(packets, row) for row in range(len(packets))] == expected


def test_arp_in_every_encapsulation_matches(run_tshark):
    link_types, frames, _ = zip(*ENCAPSULATIONS.values(), strict=True)
    capture = wire.build_section_block() + b"".join(map(wire.build_interface_block, link_types))
    capture += b"".join(wire.build_packet_block(0, frame, index) for index, frame in enumerate(frames))
    rows = run_tshark(capture, ["arp.src.hw_mac", "arp.src.proto_ipv4", "arp.dst.proto_ipv4"])
    _, packets = decode_frames(frames, link_types)
    assert [message[2:] for message in list_arp(packets)] == [tuple(row.values()) for row in rows]


def test_neighbour_discovery_matches(run_tshark):
    # tshark does not dissect a packet of zero length, and marks as malformed what hosts ignore.
    frames = [frame for name, frame in VARIANT_FRAMES.items() if name not in ("zero length", *IGNORED_BY_HOSTS)]
    mac_fields = ["icmpv6.opt.target_linkaddr", "icmpv6.opt.src_linkaddr"]
    ip_fields = ["icmpv6.nd.na.target_address", "icmpv6.nd.rd.target_address", "ipv6.src"]
    rows = run_tshark(wire.build_pcap(enumerate(frames)), [*mac_fields, *ip_fields, "icmpv6.checksum.status"], "f")
    expected = [
        tuple(next(row[field] for field in fields if field in row) for fields in (mac_fields, ip_fields))
        for row in rows
    ]
    assert [(mac, ip) for mac, ip, _ in list_claims(frames)] == expected
    assert {row["icmpv6.checksum.status"] for row in rows} == {"1"}


def test_protocol_messages_match(run_tshark):
    # tshark tells CARP from VRRP by the checksum, which the samples lack.
    frames = [sample.frame for name, sample in SAMPLES.items() if name != "CARP"]
    fields = {
        field for table in TSHARK_FIELDS.values() for column_fields in table.values() for field in column_fields.split()
    }
    rows = run_tshark(wire.build_pcap(enumerate(frames)), sorted(fields))
    comparisons = [
        comparison
        for messages, row in zip(list_messages(decode_frames(frames)[1]), rows, strict=True)
        for comparison in compare_messages(messages, row)
    ]
    assert [comparison for comparison in comparisons if comparison.decoded != comparison.expected] == []
    compared_columns = {(comparison.table, comparison.column) for comparison in comparisons if comparison.expected}
    assert compared_columns == {(name, column) for name, table in TSHARK_FIELDS.items() for column in table}
