"""The per-protocol tables of `Packets`."""

import subprocess
import sys
from ipaddress import ip_address

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arpwarden import ip_text, mac_text, whole_ip
from tests.support import wire
from tests.support import wire_protocols as protocols
from tests.support.decoding import TABLE_NAMES, corrupt_frame, decode_frames, list_messages
from tests.support.encapsulations import list_tunnels
from tests.support.environment import ROOT
from tests.support.protocol_samples import SAMPLES, build_datagram, build_ipv4_frame
from tests.support.wire import GATEWAY_IP, LAPTOP_IP, MONITOR, MONITOR_IP, SPARE

SAMPLE_FRAMES = [sample.frame for sample in SAMPLES.values()]
labels = st.text("abcXYZ09-", min_size=1, max_size=20)
names = st.lists(labels, min_size=1, max_size=5).map(".".join)


def decode_message(frame, table_name):
    """Return the non-zero columns of the only message of `frame` in that table, with whole addresses."""
    (messages,) = list_messages(decode_frames([frame])[1])
    (message,) = (columns for name, columns in messages if name == table_name)
    for name in [name for name in message if name.endswith("_prefix")]:
        ip_name = name.removesuffix("_prefix") + "_ip"
        message[ip_name] = whole_ip(message.pop(name), message[ip_name])
    return {name: value for name, value in message.items() if value}


def parse_value(name, value):
    if not isinstance(value, str):
        return value
    return int(value.replace(":", ""), 16) if name.endswith("_mac") else int(ip_address(value))


def decode_dns(payloads, port=53):
    return decode_frames([build_datagram(port, port, payload) for payload in payloads])[1].dns


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_message_has_expected_columns(sample):
    message = decode_message(sample.frame, sample.table)
    expected = {name: parse_value(name, value) for name, value in sample.expected.items() if value}
    assert {name: value for name, value in message.items() if not name.endswith("_hash")} == expected


def test_every_table_has_a_sample():
    _, packets = decode_frames(SAMPLE_FRAMES)
    assert [name for name in TABLE_NAMES if not len(getattr(packets, name))] == []


def test_messages_are_the_same_with_padding_tags_and_tunnels():
    expected = list_messages(decode_frames(SAMPLE_FRAMES)[1])
    variants = [
        [frame + b"\x30" * 9, wire.add_vlan_tags(frame, 5, 6), *(outer for outer, _ in list_tunnels(frame).values())]
        for frame in SAMPLE_FRAMES
    ]
    _, packets = decode_frames([frame for frames in variants for frame in frames])
    assert list_messages(packets) == [messages for messages in expected for _ in variants[0]]
    assert all((np.diff(getattr(packets, name).row) >= 0).all() for name in TABLE_NAMES)


def test_only_mqtt_depends_on_transport_decoding():
    with_transport = list_messages(decode_frames(SAMPLE_FRAMES)[1])
    expected = [[message for message in messages if message[0] != "mqtt"] for messages in with_transport]
    assert list_messages(decode_frames(SAMPLE_FRAMES, wants_transport=False)[1]) == expected


@given(st.lists(st.sampled_from(SAMPLE_FRAMES).flatmap(corrupt_frame), min_size=1, max_size=12))
def test_corrupt_message_does_not_read_adjacent_frames(frames):
    separately = [list_messages(decode_frames([frame])[1])[0] for frame in frames]
    assert list_messages(decode_frames(frames)[1]) == separately


def test_truncated_message_does_not_read_adjacent_bytes():
    frames = [frame[:length] for frame in SAMPLE_FRAMES for length in range(len(frame))]
    assert list_messages(decode_frames(frames)[1]) == list_messages(decode_frames(frames[::-1])[1])[::-1]


def test_source_and_destination_addresses_of_both_ip_versions():
    _, packets = decode_frames([SAMPLES["ICMP error"].frame, SAMPLES["ICMPv6 echo"].frame])
    sources = map(whole_ip, *(half.tolist() for half in packets.get_src_ips(packets.icmp.row)))
    destinations = map(whole_ip, *(half.tolist() for half in packets.get_dst_ips(packets.icmp.row)))
    assert list(map(ip_text, sources)) == [LAPTOP_IP, "fe80::66"]
    assert list(map(ip_text, destinations)) == [MONITOR_IP, "fe80::a"]


def test_dhcp_message_type_is_found_after_other_options():
    _, packets = decode_frames([wire.build_dhcp_ack(SPARE, MONITOR_IP, options=b"\0\x0c\x03\x35\x01\x03")])
    assert packets.leases.granted.tolist() == [True]
    assert list(map(mac_text, packets.leases.mac.tolist())) == [SPARE]
    assert list(map(ip_text, packets.leases.ip.tolist())) == [MONITOR_IP]


ROUTER_OPTION = protocols.build_dhcp_options({3: LAPTOP_IP})
BOOTP_REPLY = wire.build_bootp(2, SPARE)


@pytest.mark.parametrize(
    "message",
    [
        BOOTP_REPLY + bytes(1000) + ROUTER_OPTION,
        BOOTP_REPLY + b"\xe0\1\0" * 300 + ROUTER_OPTION,
        BOOTP_REPLY[:108] + ROUTER_OPTION + BOOTP_REPLY[114:] + b"\x34\1\1\xff",
        BOOTP_REPLY[:44] + ROUTER_OPTION + BOOTP_REPLY[50:] + b"\x34\1\2\xff",
    ],
    ids=["after padding", "after 300 options", "in file", "in sname"],
)
def test_dhcp_router_option_cannot_be_hidden(message):
    assert ip_text(decode_message(build_datagram(67, 68, message), "dhcp")["router_ip"]) == LAPTOP_IP


@pytest.mark.parametrize("options", [b"\xff\0" + ROUTER_OPTION, b"\xfc\1\n"], ids=["after end", "empty WPAD"])
def test_dhcp_option_without_effect_is_ignored(options):
    assert set(decode_message(build_datagram(67, 68, BOOTP_REPLY + options), "dhcp")) == {"is_reply", "client_mac"}


@given(st.lists(st.binary(min_size=1, max_size=40), min_size=2, max_size=8))
def test_client_id_hashes_are_equal_only_for_equal_identifiers(identifiers):
    identifiers += [identifiers[0], identifiers[0] + b"\0"]
    messages = [protocols.build_dhcp_message(1, SPARE, {61: identifier}) for identifier in identifiers]
    hashes = decode_frames([build_datagram(68, 67, message) for message in messages])[1].dhcp.client_id_hash.tolist()
    assert [hashes.index(value) for value in hashes] == [identifiers.index(value) for value in identifiers]


def test_dhcpv6_duid_has_one_hash_in_every_message():
    solicit = decode_message(SAMPLES["DHCPv6 solicit"].frame, "dhcpv6")
    relayed = decode_message(SAMPLES["DHCPv6 relay"].frame, "dhcpv6")
    assert "server_id_hash" not in solicit
    assert relayed["client_id_hash"] == solicit["client_id_hash"]
    assert relayed["server_id_hash"] != solicit["client_id_hash"]


@given(st.lists(names, min_size=1, max_size=8))
def test_name_hashes_are_equal_only_for_names_that_differ_in_case(query_names):
    query_names += [name.swapcase() for name in query_names]
    hashes = decode_dns([protocols.build_dns_query(1, name) for name in query_names]).name_hash.tolist()
    lowercase_names = [name.lower() for name in query_names]
    assert [hashes.index(value) for value in hashes] == [lowercase_names.index(name) for name in lowercase_names]


@pytest.mark.parametrize("name", ["a", "FileServer", "fifteen-letters"])
def test_host_name_has_one_hash_in_llmnr_mdns_and_nbns(name):
    (expected,) = decode_dns([protocols.build_dns_query(1, name)], 5355).name_hash
    assert decode_dns([protocols.build_mdns_response(f"{name}.Local", LAPTOP_IP)], 5353).name_hash[0] == expected
    assert decode_dns([protocols.build_nbns_query(1, name.upper(), suffix=0)], 137).name_hash[0] == expected
    assert decode_dns([protocols.build_nbns_response(1, name, LAPTOP_IP)], 137).name_hash[0] == expected


def test_name_hash_differs_between_processes():
    script = (
        "from tests.support.decoding import decode_frames; from tests.support.protocol_samples import SAMPLES;"
        "print(decode_frames([SAMPLES['DNS query'].frame])[1].dns.name_hash[0])"
    )
    other_hash = int(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT))
    assert other_hash != decode_message(SAMPLES["DNS query"].frame, "dns")["name_hash"]


def test_well_known_name_is_the_whole_first_label():
    query_names = ["wpad", "Wpad.example", "isatap.example", "wpad2", "www.wpad", "wpa"]
    dns = decode_dns([protocols.build_dns_query(1, name) for name in query_names])
    assert dns.well_known_name.tolist() == [dns.WPAD, dns.WPAD, dns.ISATAP, 0, 0, 0]


def test_addresses_hash_ignores_order_and_ttl():
    original, reordered, changed = decode_dns(
        [
            protocols.build_dns_response(1, "a", GATEWAY_IP, MONITOR_IP),
            protocols.build_dns_response(1, "a", MONITOR_IP, GATEWAY_IP, ttl=5),
            protocols.build_dns_response(1, "a", GATEWAY_IP, LAPTOP_IP),
        ]
    ).addresses_hash
    assert reordered == original
    assert changed != original


@given(st.lists(names, max_size=2), st.lists(st.ip_addresses(v=4) | st.binary(max_size=20), max_size=6))
def test_address_records_are_found_among_other_records(question_names, records):
    questions = [(protocols.encode_dns_name(name), 1) for name in question_names]
    answers = [
        protocols.build_dns_record(16, record, name=b"\1a\0")
        if isinstance(record, bytes)
        else protocols.build_address_record(str(record), name=b"\3www\xc0\x0c")
        for record in records
    ]
    addresses = [int(record) for record in records if not isinstance(record, bytes)]
    dns = decode_dns([protocols.build_dns_message(1, questions, answers, 0x8000)])
    assert dns.address_count.tolist() == [len(addresses)]
    assert dns.answer_ip.tolist() == (addresses[:1] or [0])


@pytest.mark.parametrize(
    "frame",
    [
        *(build_datagram(port, port, b"MSH|^~\\&|monitor|" * 20) for port in (53, 67, 137, 1985, 5353, 5355)),
        build_ipv4_frame(6, protocols.build_tcp_segment(50000, 1883)) + b"\x10" * 6,
        build_ipv4_frame(6, protocols.build_tcp_segment(50000, 1883, b"MSH|")),
        build_ipv4_frame(58, b"\x88" + bytes(23)),
        build_datagram(1985, 1985, b"\0\3\0\1\0\x0e" + bytes(14)),
        wire.build_ethernet(MONITOR, "01:80:c2:00:00:21", 38, b"\x42\x42\3\0\1" + bytes(33)),
    ],
    ids=[
        *["DNS", "DHCP", "NBNS", "HSRP", "mDNS", "LLMNR"],
        "padding",
        "MQTT",
        "ICMPv6 in IPv4",
        "HSRP advertise",
        "GARP",
    ],
)
def test_other_traffic_on_a_protocols_number_gives_no_message(frame):
    assert list_messages(decode_frames([frame])[1]) == [[]]
