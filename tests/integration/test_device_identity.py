"""Passive device identity: the decoded self-reports, the services, `devices`, and the parties of an incident."""

import json

import msgspec
import pytest
from netaddr import OUI

from arpwarden import Segment
from arpwarden.plugin import identities
from arpwarden.plugin.vendors import get_vendor
from tests.support import wire
from tests.support.environment import require_public_data
from tests.support.wire import GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP
from tests.support.wire_protocols import build_cdp, build_dhcp_options, build_lldp, build_tcp_segment

PERSON = b"Roe-Jane"  # also the system name in LLDP and CDP frames
SYN = 0x02
SYN_ACK = 0x12
RST_ACK = 0x14


def build_discover(mac, options):
    message = wire.build_bootp(1, mac) + build_dhcp_options({53: b"\1", 12: PERSON} | options)
    datagram = wire.build_udp(67, message, source=68)
    return wire.build_packet(mac, wire.BROADCAST_MAC, "0.0.0.0", "255.255.255.255", protocol=17, body=datagram)


def build_to_server(port, payload=b"", flags=0x18):
    segment = build_tcp_segment(50000, port, payload, flags)
    return wire.build_packet(MONITOR, LAPTOP, MONITOR_IP, LAPTOP_IP, protocol=6, body=segment)


def build_from_server(port, flags=SYN_ACK):
    segment = build_tcp_segment(port, 50000, flags=flags)
    return wire.build_packet(LAPTOP, MONITOR, LAPTOP_IP, MONITOR_IP, protocol=6, body=segment)


@pytest.fixture
def list_devices(run, tmp_path):
    def list_devices(*frames):
        (tmp_path / "capture").write_bytes(wire.build_pcap(enumerate(frames)))
        result = run("devices", "--json", tmp_path / "capture")
        assert PERSON.decode() not in result.out
        return {row["ip"]: row for row in result.lines}

    return list_devices


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (build_lldp(MONITOR, b"MX450", b"https://a.test/m"), {"model": "MX450", "mud_url": "https://a.test/m"}),
        (build_cdp(MONITOR, b"AP 1700"), {"model": "AP 1700"}),
        (build_discover(MONITOR, {60: b"udhcp 1.36"}), {"vendor_class": "udhcp 1.36"}),
        (build_discover(MONITOR, {161: b"https://Roe-Jane@a.test/m?Roe-Jane"}), {"mud_url": "https://a.test/m"}),
        (build_lldp(MONITOR, b'\x1b[2J"\xe2\n' + b"x" * 400), {"model": "?[2J???" + "x" * 121}),
        (build_lldp(MONITOR, b"MX450")[:-10], {"model": "MX4"}),
    ],
    ids=["lldp", "cdp", "vendor class", "private URL parts", "hostile text", "truncated"],
)
def test_self_report_is_listed_as_unverified(list_devices, frame, expected):
    devices = list_devices(wire.build_request(MONITOR, MONITOR_IP, GATEWAY_IP), frame)
    assert devices[MONITOR_IP]["unverified"] == expected


def test_both_ends_of_service_are_listed_without_arp(list_devices):
    devices = list_devices(build_to_server(2575, flags=SYN), build_from_server(2575), build_to_server(2575, PERSON))
    assert devices[LAPTOP_IP]["offers"] == ["HL7"]
    assert devices[LAPTOP_IP]["uses"] == []
    assert devices[LAPTOP_IP]["mac"] == LAPTOP
    assert devices[MONITOR_IP]["uses"] == ["HL7"]
    assert devices[MONITOR_IP]["first_seen"] < devices[MONITOR_IP]["last_seen"]


def test_probe_of_closed_port_shows_no_service(list_devices):
    assert list_devices(build_to_server(104, flags=SYN), build_from_server(104, RST_ACK)) == {}


def test_remote_server_is_not_listed_with_router_mac(list_devices):
    segment = build_tcp_segment(443, 50000, flags=SYN_ACK)
    response = wire.build_packet(GATEWAY, MONITOR, "203.0.113.5", MONITOR_IP, protocol=6, body=segment, ttl=52)
    devices = list_devices(wire.build_request(MONITOR, MONITOR_IP, GATEWAY_IP), response)
    assert list(devices) == [MONITOR_IP]
    assert devices[MONITOR_IP]["uses"] == ["HTTPS"]


@pytest.mark.parametrize(
    ("name", "client_ip", "server_ip", "service"),
    [
        ("tapirx_hl7-adt.pcap", "10.0.0.155", "10.0.0.126", "HL7"),
        ("tapirx_dicom-associate.pcapng", "127.0.0.1", "127.0.0.1", "DICOM"),
    ],
)
def test_public_medical_captures_show_both_ends(run, name, client_ip, server_ip, service):
    rows = run("devices", "--json", require_public_data(f"captures/no-spoof/{name}")).lines
    devices = {row["ip"]: row for row in rows}
    assert devices[client_ip]["uses"] == [service]
    assert devices[server_ip]["offers"] == [service]


def test_incident_describes_suspect_independently_of_batch_size(replay):
    reports = [(2, build_lldp(LAPTOP, b"Before")), (3, build_from_server(22)), (500, build_lldp(LAPTOP, b"After"))]
    traffic = wire.merge_timelines(wire.ATTACK, reports)
    result = replay(traffic)
    (spoof, *_) = result.get_incidents("spoof")
    assert spoof["suspect_device"].endswith('offers SSH; unverified: model "Before"')
    assert replay(traffic, config="source: {plugin: pcap, batch_bytes: 100}").lines == result.lines


@pytest.mark.parametrize("oui", ["00:00:00", "00:00:5e", "00:03:b1", "00:09:fb", "08:00:30", "fc:ff:aa"])
def test_vendor_matches_netaddr(oui):
    assert get_vendor(f"{oui}:00:00:01") == OUI(oui.replace(":", "-")).registration().org


def test_flood_evicts_no_established_identity_and_state_is_restored(monkeypatch):
    monkeypatch.setattr(identities, "CAPACITY", 8)
    table = identities.IdentityTable()
    key = Segment("eth0", vlans=(7,)), 0xFE80 << 112 | 1
    table.record_host(*key, time=1).local_mac = 1
    table.hosts[key].offered_services.add("HL7")
    table.record_self_report(1, "model", "MX450")
    for number in range(2, 100):
        table.record_host(Segment(), number, time=number)
        table.record_self_report(number, "model", "forged")
    assert len(table.hosts) <= 8
    assert len(table.self_reports) <= 8

    restored = identities.IdentityTable()
    restored.restore_state(json.loads(msgspec.json.encode(table.export_state())))
    assert restored.hosts == {key: table.hosts[key]}
    assert restored.self_reports[1] == {"model": "MX450"}
