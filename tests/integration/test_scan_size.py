"""The size of a reported scan, and ARP requests that DHCP explains."""

import pytest

from arpwarden import mac_text
from arpwarden_plugins.extractors.claims import scan_tracker
from tests.support import wire
from tests.support.environment import require_public_data
from tests.support.wire import BROADCAST_MAC, GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, SPARE, merge_timelines

DISCOVER, OFFER, REQUEST, ACK = 1, 2, 3, 5
SMALL_BATCHES = "source: {plugin: pcap, batch_bytes: 256}"


def get_target(index):
    return f"10.1.{index // 250}.{1 + index % 250}"


def build_sweep(target_count, start=30, interval=0.01, mac=LAPTOP, ip=LAPTOP_IP):
    return [(start + index * interval, wire.build_request(mac, ip, get_target(index))) for index in range(target_count)]


def build_dhcp_messages(message_type, start, interval, count=100):
    frames = []
    for index in range(count):
        client = mac_text(0x0200_0000_0000 + index)
        sender, ip = (GATEWAY, GATEWAY_IP) if message_type in (OFFER, ACK) else (client, "0.0.0.0")
        datagram = wire.build_dhcp(message_type, client, "0.0.0.0" if message_type == DISCOVER else get_target(index))
        frame = wire.build_packet(sender, BROADCAST_MAC, ip, "255.255.255.255", protocol=17, body=datagram)
        frames.append((start + index * interval, frame))
    return frames


@pytest.mark.parametrize("target_count", [49, 50, 245, 1000])
@pytest.mark.parametrize("has_later_traffic", [False, True])
def test_scan_reports_number_of_distinct_targets(replay, target_count, has_later_traffic):
    retries = build_sweep(target_count, start=30.005)
    later_traffic = [(100, wire.build_request(SPARE, "192.168.7.99", GATEWAY_IP))] if has_later_traffic else []
    (scan,) = replay(merge_timelines(build_sweep(target_count), retries, later_traffic)).get_incidents("scan")
    last_frame = 2 * target_count - 1
    seconds = (target_count - 1) / 100
    assert scan["reasons"] == [
        f"It sent ARP requests for {target_count:,} addresses in {seconds:.1f} s (frames 1 to {last_frame})."
    ]
    assert scan["cited_frames"] == [1, last_frame]


def test_scan_size_excludes_old_requests_and_includes_first_targets(replay):
    old_request = [(0, wire.build_request(LAPTOP, LAPTOP_IP, GATEWAY_IP))]
    (scan,) = replay(old_request + build_sweep(200, start=1000)).get_incidents("scan")
    assert scan["reasons"] == ["It sent ARP requests for 200 addresses in 2.0 s (frames 2 to 201)."]


def test_scan_longer_than_repeat_window_is_counted_whole(replay):
    (scan,) = replay(build_sweep(400, interval=1)).get_incidents("scan")
    assert "for 400 addresses in 399.0 s" in scan["reasons"][0]


@pytest.mark.parametrize("pause_seconds", [130, 6 * 3600])
def test_every_repeated_scan_is_reported(replay, pause_seconds):
    sweeps = [build_sweep(60, start=30 + number * pause_seconds) for number in range(6)]
    scans = replay(merge_timelines(*sweeps), config="quiet_seconds: 60").get_incidents("scan")
    assert len(scans) == len(sweeps)


def test_final_size_does_not_reopen_scan(replay):
    frames = [*build_sweep(245), (100, wire.build_request(SPARE, "192.168.7.99", GATEWAY_IP))]
    (scan,) = replay(frames, config="quiet_seconds: 1").get_incidents("scan")
    assert "for 245 addresses" in scan["reasons"][0]


def test_scan_events_are_independent_of_batch_size(replay):
    second_sweep = build_sweep(300, start=30.5, interval=0.02, mac=SPARE, ip="192.168.7.99")
    frames = merge_timelines(build_sweep(245), second_sweep, build_dhcp_messages(DISCOVER, 31, 0.1))
    events = replay(frames).get_events("scan")
    assert len(events) == 4
    assert replay(frames, config=SMALL_BATCHES).get_events("scan") == events


def test_scan_over_tracking_limit_is_still_reported(replay, monkeypatch):
    monkeypatch.setattr(scan_tracker, "MAX_SCANS", 1)
    second_sweep = build_sweep(100, start=30.1, mac=SPARE, ip="192.168.7.99")
    frames = merge_timelines(build_sweep(100), second_sweep, build_dhcp_messages(DISCOVER, 20, 0.1))
    assert {scan["suspect_mac"] for scan in replay(frames).get_incidents("scan")} == {LAPTOP, SPARE}


def test_public_nmap_sweep_has_size_that_tshark_counts(run):
    path = require_public_data("captures/no-spoof/zeek-nmap_nmap-sweep.pcap")
    (scan,) = run("replay", "--json", path).get_incidents("scan")
    assert "for 245 addresses" in scan["reasons"][0]


@pytest.mark.parametrize("interval", [0.002, 0.5])
@pytest.mark.parametrize("visible_message", [OFFER, REQUEST])
def test_dhcp_server_that_probes_before_offering_is_not_a_scanner(replay, interval, visible_message):
    frames = merge_timelines(
        build_dhcp_messages(DISCOVER, 30, interval),
        build_sweep(100, 30.001, interval, GATEWAY, GATEWAY_IP),
        build_dhcp_messages(visible_message, 31.001, interval),
    )
    assert replay(frames).get_events("scan") == []


def test_router_that_resolves_new_leases_is_not_a_scanner(replay):
    frames = merge_timelines(build_dhcp_messages(ACK, 30, 0.1), build_sweep(100, 30.01, 0.1, SPARE, "192.168.7.254"))
    assert replay(frames).get_events("scan") == []


def test_dhcp_traffic_does_not_hide_scan(replay):
    dhcp = merge_timelines(build_dhcp_messages(DISCOVER, 20, 0.1), build_dhcp_messages(ACK, 21, 0.1, count=10))
    (scan,) = replay(merge_timelines(dhcp, build_sweep(245))).get_incidents("scan")
    assert scan["suspect_mac"] == LAPTOP
    assert "for 245 addresses" in scan["reasons"][0]
