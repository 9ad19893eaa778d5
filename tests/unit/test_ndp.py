"""IPv6 neighbour discovery."""

from ipaddress import IPv6Address

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arpwarden import SECOND, mac_text
from arpwarden.decode import Decoder, reassembly
from tests.support import wire6
from tests.support.decoding import build_frames, corrupt_frame, decode_frames
from tests.support.ndp_variants import (
    ACCEPTED_BY_LINUX,
    ACCEPTED_BY_SOME_HOSTS,
    REMOTE_IP,
    ROUTER_IP,
    TARGET_OPTION,
    VARIANT_FRAMES,
    VICTIM_IP,
    build_advertisement,
    build_victim_frame,
    find_decoded_variants,
    list_claims,
)
from tests.support.wire import GATEWAY, LAPTOP, SPARE
from tests.support.wire6 import ALL_NODES_IP, DESTINATION, FRAGMENT, HOP_BY_HOP, ROUTING, split_into_fragments

PADDED_ADVERTISEMENT = build_advertisement("fe80::3", extensions=[DESTINATION] * 4)
unicast_ips = st.integers(1 << 64, (0xFF << 120) - 1).map(lambda number: str(IPv6Address(number)))
macs = st.integers(1, (1 << 48) - 1).map(mac_text)
padding_options = st.lists(st.integers(1, 20).map(wire6.build_unknown_option), max_size=8).map(b"".join)
extension_chains = st.lists(st.sampled_from([HOP_BY_HOP, ROUTING, FRAGMENT, DESTINATION]), max_size=30)


def test_exactly_the_variants_that_hosts_accept_are_decoded():
    assert find_decoded_variants(list(VARIANT_FRAMES.values())) == {*ACCEPTED_BY_LINUX, *ACCEPTED_BY_SOME_HOSTS}


@pytest.mark.parametrize(
    ("src_ip", "dst_ip", "message", "expected_claims"),
    [
        ("fe80::2", VICTIM_IP, wire6.build_advertisement("2001::2", TARGET_OPTION), [(LAPTOP, "2001::2", VICTIM_IP)]),
        ("fe80::2", VICTIM_IP, wire6.build_advertisement("2001::2"), []),
        ("fe80::2", VICTIM_IP, wire6.build_advertisement("2001::2", TARGET_OPTION, wire6.SOLICITED), []),
        ("fe80::2", ALL_NODES_IP, wire6.build_advertisement("fe80::3", TARGET_OPTION), [(LAPTOP, *["fe80::3"] * 2)]),
        (
            "::",
            "ff02::1:ff00:3",
            wire6.build_solicitation("fe80::3", wire6.build_unknown_option()),
            [(SPARE, "::", "fe80::3")],
        ),
        ("fe80::2", VICTIM_IP, wire6.build_router_advertisement(), [(SPARE, "fe80::2", "fe80::2")]),
        ("::", "ff02::2", wire6.build_router_solicitation(), []),
        (ROUTER_IP, VICTIM_IP, b"\x80" + bytes(39), []),
    ],
)
def test_message_is_mapped_to_arp_fields(src_ip, dst_ip, message, expected_claims):
    assert list_claims([wire6.build_frame(SPARE, GATEWAY, src_ip, dst_ip, message)]) == expected_claims


@pytest.mark.parametrize(
    ("message", "counter", "cause"),
    [
        (wire6.build_advertisement(ROUTER_IP)[:-2], "malformed", "short neighbour discovery message"),
        *(
            (
                wire6.build_advertisement(ip, TARGET_OPTION),
                "not_understood",
                "neighbour discovery for no unicast address",
            )
            for ip in (ALL_NODES_IP, "::192.0.2.1")
        ),
        (wire6.build_redirect("fe80::2", REMOTE_IP, TARGET_OPTION), "not_understood", "IPv6 redirect to a third party"),
        (wire6.build_redirect(REMOTE_IP, REMOTE_IP), "not_understood", "IPv6 redirect to a third party"),
    ],
)
def test_message_that_is_no_claim_is_counted(message, counter, cause):
    decoder, packets = decode_frames([build_victim_frame(ROUTER_IP, message)])
    assert getattr(decoder, counter) == {cause: 1}
    assert len(packets.arp) == 0


def test_advertisement_whose_option_was_not_captured_is_a_claim_by_its_ethernet_source():
    frame = build_advertisement("fe80::3")
    first_fragment, _ = split_into_fragments(frame, 24)
    assert list_claims([frame[:-8], first_fragment]) == [(SPARE, "fe80::3", VICTIM_IP)] * 2


def test_link_type_without_macs_gives_no_claim():
    _, packets = decode_frames([build_victim_frame(ROUTER_IP, wire6.build_router_advertisement())[14:]], [101])
    assert len(packets.arp) == 0


@given(
    st.lists(
        st.tuples(st.booleans(), macs, unicast_ips, padding_options, extension_chains, st.binary(max_size=16)),
        min_size=1,
    )
)
def test_claim_is_decoded_with_any_extensions_options_and_trailer(messages):
    frames = []
    for is_advertisement, mac, ip, options, extensions, trailer in messages:
        if is_advertisement:
            frame = build_advertisement(ip, options + wire6.build_target_option(mac), extensions=extensions)
        else:
            solicitation = wire6.build_solicitation(VICTIM_IP, options + wire6.build_source_option(mac))
            frame = build_victim_frame(ip, solicitation, extensions=extensions)
        frames.append(frame + trailer)
    assert list_claims(frames) == [(mac, ip, VICTIM_IP) for _, mac, ip, *_ in messages]


SHORT_FRAMES = [frame for name, frame in VARIANT_FRAMES.items() if len(frame) < 200 and "fragment" not in name]


@given(st.lists(st.sampled_from(SHORT_FRAMES).flatmap(lambda frame: corrupt_frame(frame, 14)), min_size=1, max_size=8))
def test_corrupt_frame_does_not_read_adjacent_frames(frames):
    assert list_claims(frames) == [claim for frame in frames for claim in list_claims([frame])]


@given(st.sets(st.sampled_from([8, 16, 24, 32, 40]), min_size=1), st.randoms(), st.integers(0, 6))
def test_fragments_are_reassembled_in_any_order_and_across_batches(offsets, random, batch_boundary):
    fragments = split_into_fragments(PADDED_ADVERTISEMENT, *sorted(offsets))
    random.shuffle(fragments)
    decoder = Decoder()
    decoder.wants_excerpts = True
    batches = [decoder.decode(build_frames(part)) for part in (fragments[:batch_boundary], fragments[batch_boundary:])]
    assert [mac_text(mac) for packets in batches for mac in packets.arp.sender_mac.tolist()] == [LAPTOP]
    assert [excerpt.content for packets in batches for excerpt in packets.excerpts] == [fragments[-1]]
    assert decoder.malformed["fragmented neighbour discovery"] == 1


def test_fragmented_router_advertisement_reaches_its_table():
    message = wire6.build_router_advertisement(wire6.build_prefix_option("2001:db8::"))
    _, packets = decode_frames(split_into_fragments(build_victim_frame(ROUTER_IP, message), 8))
    assert packets.router_advertisements.row.tolist() == [1]
    assert packets.router_advertisements.prefix_count.tolist() == [1]


def test_overlapping_fragments_are_discarded():
    first, _ = split_into_fragments(PADDED_ADVERTISEMENT, 16)
    _, overlapping, _, last = split_into_fragments(PADDED_ADVERTISEMENT, 8, 16, 24)
    assert list_claims([first, overlapping, last]) == []


def test_incomplete_datagram_expires():
    frames = build_frames(split_into_fragments(PADDED_ADVERTISEMENT, 16))
    frames.time = np.array([0, 61 * SECOND])
    assert len(Decoder().decode(frames).arp) == 0


def test_flood_of_incomplete_datagrams_evicts_the_oldest_and_hides_no_later_one():
    datagrams = [
        split_into_fragments(PADDED_ADVERTISEMENT, 16, identification=number)
        for number in range(reassembly.MAX_DATAGRAMS + 1)
    ]
    first_fragments = [first for first, _ in datagrams]
    assert list_claims([*first_fragments, datagrams[0][1]]) == []
    assert list_claims([*first_fragments, datagrams[-1][1]]) == [(LAPTOP, "fe80::3", VICTIM_IP)]


def test_fragmented_echo_request_is_not_counted():
    decoder, _ = decode_frames(split_into_fragments(build_victim_frame(ROUTER_IP, b"\x80" + bytes(1999)), 1232))
    assert decoder.malformed == {}
