"""Link types, tunnels and ARP."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arpwarden import ip_text
from tests.support import wire
from tests.support.decoding import corrupt_frame, decode_frames, list_arp
from tests.support.encapsulations import (
    ARP_FRAME,
    ENCAPSULATIONS,
    SNAP_ARP,
    SWITCH_IP,
    TO_DS_HEADER,
    build_outer_frame,
    build_radiotap_header,
    list_tunnels,
    wrap_in_erspan_ii,
    wrap_in_erspan_iii,
)
from tests.support.wire import BROADCAST_MAC, GATEWAY_IP, LAPTOP, MONITOR_IP, add_vlan_tags


def test_arp_is_decoded_in_every_encapsulation_in_packet_order():
    link_types, frames, segments = zip(*ENCAPSULATIONS.values(), strict=True)
    decoder, packets = decode_frames(frames, link_types)
    assert list_arp(packets) == [(segment, LAPTOP, LAPTOP, GATEWAY_IP, MONITOR_IP) for segment in segments]
    assert decoder.malformed == {}
    assert decoder.not_understood == {}


def test_tunnel_headers_are_not_attributed_to_the_inner_frame():
    _, packets = decode_frames([frame for frame, _ in list_tunnels(ARP_FRAME).values()])
    transport = packets.transport
    for column in (packets.src_ip, packets.ttl, packets.dst_port, transport.src_port, transport.ip_length):
        assert not column.any()


@pytest.mark.parametrize("wrap_frame", [wrap_in_erspan_ii, wrap_in_erspan_iii])
@pytest.mark.parametrize(
    ("header_vlan", "frame_tags", "expected_vlans"),
    [(10, (), (10,)), (10, (10,), (10,)), (10, (0,), (10,)), (10, (20,), (10, 20)), (0, (20,), (20,)), (0, (), ())],
)
def test_vlan_of_erspan_header_is_applied_once(wrap_frame, header_vlan, frame_tags, expected_vlans):
    _, packets = decode_frames([wrap_frame(add_vlan_tags(ARP_FRAME, *frame_tags), header_vlan)])
    assert packets.segments[packets.segment[0]].vlans == expected_vlans


@pytest.mark.parametrize(
    ("link_type", "frame", "counter", "cause"),
    [
        (1, ARP_FRAME[:10], "malformed", "short Ethernet header"),
        (1, ARP_FRAME[:-1], "malformed", "short ARP header"),
        (1, wire.build_ethernet(LAPTOP, BROADCAST_MAC, 0x800, bytes(20)), "malformed", "bad IPv4 version or length"),
        (127, build_radiotap_header(0x40) + TO_DS_HEADER + SNAP_ARP, "malformed", "bad 802.11 checksum"),
        (1, ARP_FRAME[:15] + b"\x09" + ARP_FRAME[16:], "not_understood", "ARP that is not for IPv4 over Ethernet"),
        (105, b"\x08\x41" + TO_DS_HEADER[2:] + SNAP_ARP, "not_understood", "encrypted 802.11"),
        (1, add_vlan_tags(ARP_FRAME, *range(1, 40)), "not_understood", "more than 24 layers"),
        (9, ARP_FRAME, "not_understood", "link type 9 (PPP)"),
    ],
)
def test_undecodable_frame_is_counted_by_cause(link_type, frame, counter, cause):
    decoder, packets = decode_frames([frame, ARP_FRAME], [link_type, 1])
    assert getattr(decoder, counter) == {cause: 1}
    assert packets.arp.row.tolist() == [1]


def test_datagram_with_only_the_tzsp_signature_is_not_decapsulated():
    _, packets = decode_frames([build_outer_frame(17, wire.build_udp(3222, b"\1\0\0\1\1" + bytes(40)))])
    assert ip_text(int(packets.src_ip[0])) == SWITCH_IP
    assert packets.dst_port[0] == 3222


@st.composite
def corrupt_encapsulation(draw):
    link_type, frame, _ = draw(st.sampled_from(list(ENCAPSULATIONS.values())))
    return draw(corrupt_frame(frame)), link_type


@given(st.lists(corrupt_encapsulation(), min_size=1, max_size=20))
def test_corrupt_frame_does_not_read_adjacent_frames(frames_and_link_types):
    batch_decoder, batch_packets = decode_frames(*zip(*frames_and_link_types, strict=True))
    single_results = [decode_frames([frame], [link_type]) for frame, link_type in frames_and_link_types]
    assert list_arp(batch_packets) == [message for _, packets in single_results for message in list_arp(packets)]
    assert batch_decoder.malformed.total() == sum(decoder.malformed.total() for decoder, _ in single_results)


@pytest.mark.parametrize("operation", [0, 3, 9, 255])
def test_arp_with_unknown_operation_still_states_its_sender(operation):
    _, packets = decode_frames([ARP_FRAME[:21] + bytes([operation]) + ARP_FRAME[22:]])
    assert list_arp(packets) == [("", LAPTOP, LAPTOP, GATEWAY_IP, MONITOR_IP)]
