"""The conversations that a man-in-the-middle incident lists in `diverted`."""

import pytest

from tests.support import attacks, wire
from tests.support import wire_protocols as protocols
from tests.support.environment import require_public_data
from tests.support.wire import ATTACK, GATEWAY, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP, merge_timelines

SERVER_IP = "203.0.113.5"
PAYLOAD = b"MSH|patient"
PACKET_BYTES = 40 + len(PAYLOAD)


def build_segment(src, dst, src_ip=MONITOR_IP, dst_ip=SERVER_IP, ports=(50_000, 2575), ttl=64):
    return protocols.build_ip_frame(src, dst, src_ip, dst_ip, 6, protocols.build_tcp_segment(*ports, PAYLOAD), ttl)


BEFORE_ATTACK = attacks.repeat(build_segment(MONITOR, GATEWAY), 2, 5)
TO_SUSPECT = attacks.repeat(build_segment(MONITOR, LAPTOP), 15, 10)
RELAYED = attacks.repeat(build_segment(LAPTOP, GATEWAY, ttl=63), 15.001, 10)
SUSPECTS_OWN = attacks.repeat(build_segment(LAPTOP, GATEWAY, LAPTOP_IP, ports=(50_001, 443)), 15, 10)


def get_hl7_rows(incident):
    return [row for row in incident["diverted"] if row["server_port"] == 2575]


@pytest.mark.parametrize(
    ("traffic", "is_partial"), [(TO_SUSPECT + RELAYED, False), (TO_SUSPECT, False), (RELAYED, True)]
)
def test_diverted_packets_count_once(replay, traffic, is_partial):
    (incident,) = replay(merge_timelines(ATTACK, BEFORE_ATTACK, SUSPECTS_OWN, traffic)).get_incidents("spoof")
    (row,) = incident["diverted"]
    assert row["client_ip"] == MONITOR_IP
    assert row["server_ip"] == SERVER_IP
    assert row["service"] == "HL7"
    assert row["unencrypted"] is True
    assert row["packets"] == 10
    assert row["bytes"] == 10 * PACKET_BYTES
    assert incident["start_time"] <= row["first_time"] < row["last_time"] <= incident["end_time"]
    assert incident["diverted_partial"] is is_partial


def test_each_direction_belongs_to_the_incident_that_diverted_it(replay):
    poisoning = attacks.repeat(wire.build_reply(LAPTOP, MONITOR_IP, GATEWAY, wire.GATEWAY_IP), 10.6, 10, 2)
    responses = attacks.repeat(build_segment(LAPTOP, MONITOR, SERVER_IP, MONITOR_IP, (2575, 50_000), 55), 15.5, 4)
    incidents = replay(merge_timelines(ATTACK, poisoning, TO_SUSPECT, responses)).get_incidents("spoof")
    counts = {incident["ip"]: [row["packets"] for row in get_hl7_rows(incident)] for incident in incidents}
    assert counts == {wire.GATEWAY_IP: [10], MONITOR_IP: [4]}


def test_diverted_is_bounded_and_independent_of_batches(replay):
    ports = [(15 + port // 100, build_segment(MONITOR, LAPTOP, ports=(60_000, port))) for port in range(1, 1300)]
    capture = merge_timelines(ATTACK, ports)
    result = replay(capture)
    (incident,) = result.get_incidents("spoof")
    assert len(incident["diverted"]) == 32
    assert incident["diverted_partial"]
    assert replay(capture, config="source: {plugin: pcap, batch_bytes: 3000}") == result


def test_forged_name_lists_connections_to_the_suspect(replay):
    connection = attacks.repeat(build_segment(MONITOR, LAPTOP, dst_ip=LAPTOP_IP, ports=(50_000, 445)), 3)
    timeline = merge_timelines(attacks.ATTACKS["llmnr answer for wpad"].timeline, connection)
    (incident,) = replay(timeline).get_incidents("name_poisoning")
    assert [(row["service"], row["packets"]) for row in incident["diverted"]] == [("SMB", 3)]


def test_reports_show_the_conversation_and_no_payload(replay, tmp_path):
    page = tmp_path / "report.html"
    text = replay(merge_timelines(ATTACK, RELAYED), "--html", page, as_json=False).out
    for report in (text, page.read_text()):
        assert "HL7 (TCP 2575, usually unencrypted)" in report
        assert "saw only part" in report
        assert "MSH" not in report


def test_packet_count_matches_tshark_on_a_public_capture(run):
    incidents = run("replay", require_public_data("captures/spoof/iti-c37_pmu.pcap"), "--json").get_incidents("spoof")
    counts = [sum(row["packets"] for row in item["diverted"] if row["server_port"] == 4712) for item in incidents]
    assert counts == pytest.approx([2381, 4718], rel=0.05)  # to the server, and from it
