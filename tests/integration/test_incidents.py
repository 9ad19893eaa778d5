"""The incidents that a replay raises for ARP attacks and for benign scenarios."""

import pytest

from arpwarden import mac_text
from arpwarden_plugins.extractors.claims import state as claim_state
from arpwarden_training.simulator import simulate
from tests.support import wire
from tests.support.wire import (
    ATTACK,
    GATEWAY,
    GATEWAY_IP,
    LAPTOP,
    LAPTOP_IP,
    MONITOR,
    MONITOR_IP,
    SPARE,
    add_vlan_tags,
    build_benign_traffic,
    build_packet,
    build_poisoning,
    build_reply,
    build_request,
    merge_timelines,
)

INVENTORY = f"inventory: [{{ip: {MONITOR_IP}, mac: '{MONITOR}', name: bed 4, critical: true}}]"
SWAP = [(100 + n, build_request(SPARE, MONITOR_IP if n > 2 else "0.0.0.0", MONITOR_IP)) for n in range(5)]
AGAINST_MONITOR = [(10.5 + 2 * n, build_reply(LAPTOP, MONITOR_IP, GATEWAY, GATEWAY_IP)) for n in range(10)]


def get_fields(event, *fields):
    return tuple(event[field] for field in fields)


def count_kinds(result):
    return {kind: count for kind, count in result.summary["incidents"].items() if count and kind != "new_device"}


def test_benign_lan_raises_only_new_device(replay):
    result = replay(build_benign_traffic(), "--fail-on", "spoof")
    assert result.status == 0
    assert count_kinds(result) == {}
    assert [event["suspect_mac"] for event in result.get_events("new_device")] == [MONITOR, GATEWAY, LAPTOP]


def test_attack_is_one_incident_with_all_parties(replay):
    result = replay(ATTACK, "--fail-on", "spoof")
    first, *_, last = events = result.get_events("spoof")
    assert result.status == 1
    assert count_kinds(result) == {"spoof": 1}
    assert len({event["incident"] for event in events}) == 1
    assert first["event"] == "open"
    assert last["event"] == "close"
    assert last["why"] == "end of capture"
    parties = get_fields(
        last, "ip", "suspect_mac", "suspect_ip", "owner_mac", "victims", "ethernet_src", "suspect_protected"
    )
    assert parties == (GATEWAY_IP, LAPTOP, LAPTOP_IP, GATEWAY, [MONITOR_IP], LAPTOP, False)
    assert f"(frame {ATTACK.index(build_poisoning()[0]) + 1})" in last["reasons"][0]
    assert first["time"].startswith("2023-11-14T22:13:3")


def test_every_victim_is_listed(replay):
    victims = [f"192.168.7.{n}" for n in range(100, 130)]
    spoofed_replies = [
        (10 + 2 * round + n / 1000, build_reply(LAPTOP, GATEWAY_IP, mac_text(n + 1), victim))
        for round in range(6)
        for n, victim in enumerate(victims)
    ]
    assert (
        replay(merge_timelines(build_benign_traffic(), spoofed_replies)).get_incidents("spoof")[0]["victims"] == victims
    )


def test_first_claimant_is_not_assumed_to_be_owner(replay):
    late_owner = [(seconds + 15, frame) for seconds, frame in build_benign_traffic()]
    (incident,) = replay(merge_timelines(build_poisoning(start=0, rounds=20), late_owner)).get_incidents("spoof")
    assert get_fields(incident, "suspect_mac", "owner_mac") == (LAPTOP, GATEWAY)


@pytest.mark.parametrize("source", [LAPTOP, GATEWAY])
def test_restoring_frames_do_not_make_owner_the_suspect(replay, source):
    restoring = [(31 + n, build_reply(GATEWAY, GATEWAY_IP, MONITOR, MONITOR_IP, src=source)) for n in range(5)]
    result = replay(merge_timelines(ATTACK, restoring))
    assert {event["suspect_mac"] for event in result.get_events("spoof")} == {LAPTOP}
    assert count_kinds(result) == {"spoof": 1}


def test_forged_ethernet_source_is_not_the_suspect(replay):
    spoofed_replies = [
        (seconds, build_reply(LAPTOP, GATEWAY_IP, MONITOR, MONITOR_IP, src=SPARE)) for seconds, _ in build_poisoning()
    ]
    (incident,) = replay(merge_timelines(build_benign_traffic(), spoofed_replies)).get_incidents("spoof")
    assert get_fields(incident, "suspect_mac", "ethernet_src", "attribution") == (LAPTOP, SPARE, "unverified")


def test_gateway_detects_one_way_attack_from_relayed_packets(replay):
    lookups = [(99, build_request(LAPTOP, LAPTOP_IP, MONITOR_IP)), (99.1, build_request(LAPTOP, LAPTOP_IP, GATEWAY_IP))]
    relayed = [(100 + n, build_packet(LAPTOP, GATEWAY, MONITOR_IP, "203.0.113.5", ttl=63)) for n in range(30)]
    (incident,) = replay(merge_timelines(build_benign_traffic(100), lookups, relayed)).get_incidents("spoof")
    assert get_fields(incident, "ip", "suspect_mac", "victims", "attribution") == (
        GATEWAY_IP,
        LAPTOP,
        [MONITOR_IP],
        "corroborated",
    )


def test_polling_the_owner_does_not_hide_attacker(replay):
    polls = [(n, build_request(MONITOR, MONITOR_IP, GATEWAY_IP, dst=GATEWAY)) for n in range(2, 30)]
    answers = [(n + 0.001, build_reply(GATEWAY, GATEWAY_IP, MONITOR, MONITOR_IP)) for n in range(2, 30)]
    (incident,) = replay(merge_timelines(ATTACK, polls, answers)).get_incidents("spoof")
    assert incident["suspect_mac"] == LAPTOP


def test_idle_incident_closes_and_next_attack_opens_another(replay):
    first, second = replay(
        merge_timelines(build_benign_traffic(1200), build_poisoning(), build_poisoning(start=1100))
    ).get_incidents("spoof")
    assert first["why"] == "quiet"
    assert first["time"][11:16] == "22:23"
    assert second["why"] == "end of capture"
    assert first["incident"] != second["incident"]


def test_device_swap_is_changed(replay):
    result = replay(build_benign_traffic() + SWAP)
    assert count_kinds(result) == {"changed": 1}
    assert get_fields(result.get_events("changed")[0], "suspect_mac", "owner_mac", "severity") == (
        SPARE,
        MONITOR,
        "low",
    )


def test_new_lease_has_severity_info(replay):
    (incident,) = replay([*build_benign_traffic(), (99, wire.build_dhcp_ack(SPARE, MONITOR_IP)), *SWAP]).get_incidents(
        "changed"
    )
    assert incident["severity"] == "info"


def test_two_live_holders_are_a_conflict(replay):
    both = [(30 + 8 * n, build_request((SPARE, MONITOR)[n % 2], MONITOR_IP, GATEWAY_IP)) for n in range(10)]
    result = replay(build_benign_traffic() + both)
    assert count_kinds(result) == {"conflict": 1}
    assert get_fields(result.get_incidents("conflict")[0], "suspect_mac", "owner_mac") == (SPARE, MONITOR)


def test_probes_create_no_binding(replay):
    assert len(replay([(n, build_request(mac_text(n + 1), "0.0.0.0", MONITOR_IP)) for n in range(20)]).lines) == 1


def test_each_vlan_has_its_own_bindings(replay):
    both = [
        (n, add_vlan_tags(build_request((SPARE, MONITOR)[n % 2], MONITOR_IP, GATEWAY_IP), 10 + n % 2))
        for n in range(10)
    ]
    result = replay(both)
    assert count_kinds(result) == {}
    assert [event["vlan"] for event in result.get_events("new_device")] == [10, 11]


def test_reply_matches_request_if_only_one_direction_is_tagged(replay):
    requests = [(2 * n, build_request(MONITOR, MONITOR_IP, GATEWAY_IP)) for n in range(30)]
    answers = [
        (2 * n + 0.01, add_vlan_tags(build_reply(GATEWAY, GATEWAY_IP, MONITOR, MONITOR_IP), 7)) for n in range(30)
    ]
    assert count_kinds(replay(merge_timelines(requests, answers))) == {}


def test_scan_requires_many_addresses(replay):
    def build_requests(addresses):
        return [(30 + n / 10, build_request(LAPTOP, LAPTOP_IP, f"192.168.7.{100 + n % addresses}")) for n in range(400)]

    (incident,) = replay(build_benign_traffic() + build_requests(150)).get_incidents("scan")
    assert get_fields(incident, "suspect_mac", "suspect_ip") == (LAPTOP, LAPTOP_IP)
    assert count_kinds(replay(build_benign_traffic() + build_requests(10))) == {}


def test_storm_from_one_sender_is_one_flood(replay):
    result = replay(
        build_benign_traffic() + [(30 + n / 2000, build_request(LAPTOP, LAPTOP_IP, GATEWAY_IP)) for n in range(9000)]
    )
    assert count_kinds(result) == {"flood": 1}
    assert len(result.get_events("flood")) == 2


def test_attacker_is_identified_during_mac_flood(replay, monkeypatch):
    monkeypatch.setattr(claim_state, "MAX_SERIES", 2000)
    flood = [
        (5 + n / 500, build_request(mac_text(0x0200_0000_0000 + n), "192.168.7.200", GATEWAY_IP)) for n in range(15_000)
    ]
    result = replay(merge_timelines(ATTACK, flood))
    assert result.summary["incidents"]["flood"] == 1
    assert (GATEWAY_IP, LAPTOP, GATEWAY) in [
        get_fields(e, "ip", "suspect_mac", "owner_mac") for e in result.get_incidents("spoof")
    ]
    assert len(result.lines) < 100


def test_unlisted_mac_on_inventory_address_is_immediate_changed(replay):
    result = replay(build_benign_traffic() + SWAP, config=INVENTORY)
    first = result.get_events("changed")[0]
    assert count_kinds(result) == {"changed": 1}
    assert get_fields(first, "severity", "frame", "owner_mac", "name") == (
        "high",
        len(build_benign_traffic()) + 4,
        MONITOR,
        "bed 4",
    )


def test_attack_on_critical_device_is_critical(replay):
    result = replay(merge_timelines(build_benign_traffic(), AGAINST_MONITOR), config=INVENTORY)
    assert count_kinds(result) == {"spoof": 1}
    assert get_fields(result.get_incidents("spoof")[0], "severity", "owner_mac") == ("critical", MONITOR)


def test_inventory_mac_is_never_suspect_for_its_address(replay):
    config = f"inventory: [{{ip: {GATEWAY_IP}, mac: '{LAPTOP}'}}, {{ip: {GATEWAY_IP}, mac: '{GATEWAY}'}}]"
    assert count_kinds(replay(ATTACK, config=config)) == {}


def test_critical_suspect_is_protected(replay):
    config = f"inventory: [{{ip: {LAPTOP_IP}, mac: '{LAPTOP}', critical: true}}]"
    assert replay(ATTACK, config=config).get_incidents("spoof")[0]["suspect_protected"]


def test_configured_threshold_applies_and_appears_in_events(replay):
    result = replay(build_benign_traffic() + SWAP, config="detectors: {forest: {threshold: 0.0001}}")
    assert {event["threshold"] for event in [*result.get_events("spoof"), result.summary]} == {0.0001}
    assert count_kinds(result)["spoof"]
    assert "spoof" not in count_kinds(
        replay(
            merge_timelines(build_benign_traffic(), build_poisoning(rounds=3)),
            config="detectors: {forest: {threshold: 1}}",
        )
    )


@pytest.mark.parametrize("number", range(25))
def test_events_do_not_depend_on_batch_boundaries(replay, number):
    content = simulate(7, number).content
    whole = replay(content)
    for size in (211, 5000):
        assert replay(content, config=f"source: {{plugin: pcap, batch_bytes: {size}}}") == whole


@pytest.mark.parametrize("number", range(10))
def test_events_do_not_depend_on_later_frames(replay, number):
    content = simulate(8, number).content
    early = [event for event in replay(content[: len(content) // 2]).lines[:-1] if event["kind"] in ("spoof", "scan")]
    whole = replay(content).lines
    assert [event for event in early if event["event"] == "open" and event not in whole] == []


@pytest.mark.parametrize("start", [0.1, 1, 2.5, 4, 300])
def test_attacker_without_address_is_identified_at_any_start_time(replay, start):
    resolution = [
        (0, wire.build_request(MONITOR, MONITOR_IP, GATEWAY_IP)),
        (0.001, wire.build_reply(GATEWAY, GATEWAY_IP, MONITOR, MONITOR_IP)),
    ]
    assert [
        incident["suspect_mac"] for incident in replay(resolution + wire.build_poisoning(start)).get_incidents("spoof")
    ] == [LAPTOP]


def test_suspect_of_conflict_is_the_earlier_claimant_if_it_scores_higher(replay):
    """The attack starts before the owner is observed, and the threshold keeps it from becoming a `spoof`."""
    forged = [(2 * index, wire.build_reply(wire.LAPTOP, MONITOR_IP, GATEWAY, GATEWAY_IP)) for index in range(30)]
    owner_requests = [(9 + 7 * index, wire.build_request(MONITOR, MONITOR_IP, GATEWAY_IP)) for index in range(6)]
    result = replay(wire.merge_timelines(forged, owner_requests), config="detectors: {forest: {threshold: 1}}")
    (incident,) = result.get_incidents("conflict")
    assert incident["suspect_mac"] == wire.LAPTOP
    assert incident["owner_mac"] == MONITOR


def test_report_shows_ethernet_source_that_differs_from_suspect(run, tmp_path):
    reply = wire.build_reply(wire.LAPTOP, GATEWAY_IP, MONITOR, MONITOR_IP, src=wire.SPARE)
    frames = wire.merge_timelines(wire.build_benign_traffic(), [(10.5 + index, reply) for index in range(10)])
    (tmp_path / "capture").write_bytes(wire.build_pcap(frames))
    assert f"sent by    {wire.SPARE}" in run("replay", tmp_path / "capture").out
