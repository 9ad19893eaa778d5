"""The settings `shared`, `authorised` and `suppress`, in replays and live."""

import json
import signal
import time
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arpwarden import Segment, ip_text, parse_ip
from arpwarden.config.policy import Policy, SharedAddressRule, Suppression
from arpwarden.incident_state import IncidentState
from lab.agent import wait_until
from tests.support import wire, wire6
from tests.support.environment import ROOT
from tests.support.wire import (
    ATTACK,
    GATEWAY,
    GATEWAY_IP,
    LAPTOP,
    LAPTOP_IP,
    MONITOR,
    MONITOR_IP,
    SPARE,
    build_benign_traffic,
    merge_timelines,
)

INVENTORY = [{"ip": GATEWAY_IP, "mac": GATEWAY}]
LONG_ATTACK = merge_timelines(build_benign_traffic(120), wire.build_poisoning(rounds=55))


def format_timestamp(seconds, since=wire.START):
    return datetime.fromtimestamp(since + seconds, UTC).isoformat()


def build_suppression(**rule):
    return [{"until": "2100-01-01", "reason": "maintenance"} | rule]


def build_announcements(mac, address, *times):
    return [(seconds, wire.build_request(mac, address, address)) for seconds in times]


@pytest.fixture
def dispatch_events(replay, tmp_path):
    """Return the events, other than `new_device`, that responders receive for a capture."""

    def dispatch_events(capture, **settings):
        (log := tmp_path / "log").write_text("")
        config = json.dumps({"responders": {"log": {"path": "log"}}} | settings)
        assert replay(capture, "--respond", "log", "--respond", "arp_pin", config=config).status == 0
        events = map(json.loads, log.read_text().splitlines())
        return [event for event in events if event.get("kind", "new_device") != "new_device"]

    return dispatch_events


def get_suspects(events):
    return {(event["ip"], event["suspect_mac"]) for event in events}


def get_actions(events):
    return [event["action"] for event in events if event["event"] == "action"]


def test_shared_rule_allows_failover_only_for_listed_ip(dispatch_events):
    shared = [{"ip": GATEWAY_IP, "macs": [GATEWAY, LAPTOP]}]
    turns = merge_timelines(ATTACK, build_announcements(GATEWAY, GATEWAY_IP, 12, 15, 18))
    assert (
        dispatch_events(turns, inventory=INVENTORY) != dispatch_events(turns, inventory=INVENTORY, shared=shared) == []
    )
    further = merge_timelines(turns, build_announcements(LAPTOP, MONITOR_IP, 13, 14, 15))
    events = dispatch_events(further, inventory=[{"ip": MONITOR_IP, "mac": MONITOR}], shared=shared)
    assert get_suspects(events) == {(MONITOR_IP, LAPTOP)}


def test_unlisted_mac_at_shared_address_is_reported_without_pin(dispatch_events):
    events = dispatch_events(ATTACK, inventory=INVENTORY, shared=[{"ip": GATEWAY_IP, "macs": [SPARE]}])
    assert get_suspects(events) == {(GATEWAY_IP, LAPTOP)}
    assert events[0]["owner_trust"] == "shared"
    assert get_actions(events) == []


@pytest.mark.parametrize("inventory", [[], INVENTORY])
@pytest.mark.parametrize(
    "capture",
    [
        LONG_ATTACK,
        merge_timelines(LONG_ATTACK, build_announcements(GATEWAY, GATEWAY_IP, *range(15, 100, 7))),
        wire.build_poisoning(),
        build_announcements(LAPTOP, GATEWAY_IP, 0) + build_announcements(GATEWAY, GATEWAY_IP, 5, 40),
        build_announcements(LAPTOP, LAPTOP_IP, 0)
        + build_announcements(LAPTOP, GATEWAY_IP, 1, 30)
        + build_announcements(GATEWAY, GATEWAY_IP, 35),
    ],
    ids=["owner first", "owner defends", "owner silent", "owner second", "owner last"],
)
def test_authorised_mac_raises_no_incident(dispatch_events, capture, inventory):
    assert dispatch_events(capture, inventory=inventory, authorised=[{"ip": "192.168.7.0/24", "mac": LAPTOP}]) == []


def test_own_address_of_authorised_mac_is_still_monitored(dispatch_events):
    attack = [(5 + n, wire.build_reply(SPARE, LAPTOP_IP, MONITOR, MONITOR_IP)) for n in range(20)]
    inventory = [{"ip": LAPTOP_IP, "mac": LAPTOP}]
    authorised = [{"ip": "192.168.7.0/24", "mac": LAPTOP}]
    events = dispatch_events(
        merge_timelines(build_benign_traffic(), attack), inventory=inventory, authorised=authorised
    )
    assert get_suspects(events) == {(LAPTOP_IP, SPARE)}
    assert events[0]["owner_mac"] == LAPTOP


@pytest.mark.parametrize(
    "exception", [{"authorised": [{"ip": GATEWAY_IP, "mac": LAPTOP}]}, {"suppress": build_suppression(mac=LAPTOP)}]
)
def test_exception_for_one_mac_does_not_hide_second_attacker(dispatch_events, exception):
    second = [(40 + 9 * n, wire.build_reply(SPARE, GATEWAY_IP, MONITOR, MONITOR_IP)) for n in range(8)]
    events = dispatch_events(merge_timelines(LONG_ATTACK, second), inventory=INVENTORY, **exception)
    assert get_suspects(events) == {(GATEWAY_IP, SPARE)}
    assert get_actions(events) == [f"Dry run: would pin {GATEWAY_IP} to {GATEWAY}."]


@pytest.mark.parametrize(
    ("scope", "covers"),
    [
        ({"ip": "192.168.7.0/255.255.255.254"}, True),
        ({"ip": "192.168.6.9 - 192.168.7.1", "interface": "eth1", "vlan": 7}, True),
        ({"ip": "0.0.0.0/0"}, True),
        ({"ip": "192.168.7.2-192.168.7.255"}, False),
        ({"ip": "::/0"}, False),
        ({"ip": GATEWAY_IP, "interface": "eth2"}, False),
        ({"ip": GATEWAY_IP, "vlan": 0}, False),
    ],
)
def test_rule_applies_only_within_its_scope(dispatch_events, scope, covers):
    capture = wire.build_pcapng([(time, wire.add_vlan_tags(frame, 7)) for time, frame in ATTACK], name=b"eth1")
    rules = {"shared": [scope | {"macs": [GATEWAY, LAPTOP]}], "authorised": [scope | {"mac": LAPTOP}]}
    for name, rule in (rules | {"suppress": build_suppression(**scope)}).items():
        suspects = get_suspects(dispatch_events(capture, inventory=INVENTORY, **{name: rule}))
        assert ((GATEWAY_IP, LAPTOP) not in suspects) == covers, name


def test_ipv4_rule_does_not_cover_ipv6(dispatch_events):
    both = merge_timelines(
        ATTACK, [(11 + n, wire6.build_spoofed_advertisement(LAPTOP, "fe80::1", MONITOR, "fe80::a")) for n in range(9)]
    )
    inventory = [*INVENTORY, {"ip": "fe80::1", "mac": GATEWAY}]
    for allowed, other in [("0.0.0.0/0", "fe80::1"), ("FE80::/64", GATEWAY_IP)]:
        events = dispatch_events(both, inventory=inventory, authorised=[{"ip": allowed, "mac": LAPTOP}])
        assert get_suspects(events) == {(other, LAPTOP)}


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9))), st.lists(st.integers(0, 40)))
def test_rule_index_matches_linear_search(spans, addresses):
    rules = [(first, first + more, mac) for mac, (first, more) in enumerate(spans)]
    policy = Policy([SharedAddressRule(ip=f"{ip_text(a)}-{ip_text(b)}", macs=[f"{mac:012x}"]) for a, b, mac in rules])
    for ip in addresses:
        assert policy.list_sharing_macs(Segment(), ip) == [mac for first, last, mac in rules if first <= ip <= last]


def test_suppression_matches_suspect_ip_or_flow_endpoint():
    policy = Policy(suppressions=[Suppression(ip=LAPTOP_IP, until="2100-01-01", reason="maintenance")])
    reasons = [
        policy.get_suppression_reason(IncidentState(severity="low", time=0, **fields))
        for fields in (
            {"kind": "scan", "suspect_ip": parse_ip(LAPTOP_IP)},
            {"kind": "anomaly", "hosts": (parse_ip(MONITOR_IP), parse_ip(LAPTOP_IP))},
            {"kind": "spoof", "ip": parse_ip(MONITOR_IP), "suspect_ip": parse_ip(LAPTOP_IP)},
            {"kind": "flood"},
        )
    ]
    assert reasons == ["maintenance", "maintenance", None, None]


def test_suppressed_incident_has_reason_and_does_not_fail_replay(replay):
    config = json.dumps({"suppress": build_suppression(ip=GATEWAY_IP)})
    result = replay(ATTACK, "--fail-on", "spoof", config=config)
    assert result.status == 0
    assert {event["suppressed"] for event in result.get_events("spoof")} == {"maintenance"}
    assert result.summary["incidents"]["spoof"] == 0 < result.summary["suppressed"]


@pytest.mark.parametrize(
    "rule",
    [
        {"mac": SPARE},
        {"kinds": ["scan"]},
        {"vlan": 0, "until": format_timestamp(5)},
        {"vlan": 0, "from": format_timestamp(15)},
    ],
)
def test_non_matching_suppression_has_no_effect(dispatch_events, rule):
    assert (
        dispatch_events(ATTACK, inventory=INVENTORY, suppress=build_suppression(**rule))
        == dispatch_events(ATTACK, inventory=INVENTORY)
        != []
    )


def test_incident_opens_when_suppression_expires(dispatch_events):
    events = dispatch_events(
        LONG_ATTACK, inventory=INVENTORY, suppress=build_suppression(mac=LAPTOP, until=format_timestamp(60))
    )
    assert [event["event"] for event in events if event["event"] != "update"] == ["open", "action", "close"]
    assert format_timestamp(60) < events[0]["time"] < format_timestamp(95)


@pytest.mark.parametrize(
    ("until", "is_suppressed"),
    [  # the attack is at 22:13 UTC, which is 07:13 on the next day in Tokyo
        ("2023-11-15", True),
        ("2023/11/14", False),
        ("2023-11-15 7:15", True),
        ("2023-11-15T07:13", False),
        ("2023-11-14 22:15 utc", True),
        ("2023-11-14  23:13 +01:00", False),
    ],
)
def test_suppression_time_formats(dispatch_events, monkeypatch, until, is_suppressed):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        events = dispatch_events(ATTACK, inventory=INVENTORY, suppress=build_suppression(vlan=0, until=until))
    time.tzset()
    assert (events == []) == is_suppressed


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({}, "needs a scope"),
        ({"ip": "192.0.2.10/24"}, "write 192.0.2.10 or 192.0.2.0/24"),
        ({"ip": "192.0.2.0/33"}, "not a subnet"),
        ({"ip": "192.0.2.10-20"}, "in the range '192.0.2.10-20'"),
        ({"ip": "192.0.2.10-"}, "in the range"),
        ({"ip": "192.0.2.10-192.0.2.9"}, "lower address"),
        ({"ip": "192.0.2.10-fe80::1"}, "family"),
        ({"ip": "fe80::1%eth0"}, "zone"),
        ({"mac": "00:00:5e"}, "MAC address"),
        ({"kinds": ["sensor"]}, "cannot be suppressed"),
        ({"kinds": ["spof"]}, "did you mean 'spoof'"),
        ({"vlan": 1, "until": "01/03/2027"}, "year first"),
        ({"vlan": 1, "until": "2027-03-01+01:00"}, "year first"),
        ({"vlan": 1, "from": "2100-01-02"}, "'from' must come before"),
    ],
)
def test_invalid_rule_is_rejected_with_cause(replay, rule, words):
    replay(
        ATTACK, config=json.dumps({"suppress": build_suppression(vlan=1) + build_suppression(**rule)})
    ).assert_usage_error("suppress[1]", words)


def test_documented_example_loads(replay):
    example = (ROOT / "docs/configuration.md").read_text().split("## Exceptions")[1].split("```")[1][len("yaml") :]
    assert replay(ATTACK, config=example).get_incidents("spoof")


def test_live_rules_follow_reload_and_expiry(lab, start_agent):
    agent = start_agent()
    address = lab.monitor.address
    attacker_mac = lab.laptop.mac
    inventory = [{"ip": address, "mac": lab.monitor.mac}]

    def reload(**rules):
        before = len(agent.get_actions("Reloaded"))
        agent.write_config(inventory=inventory, **rules)
        agent.process.send_signal(signal.SIGHUP)
        wait_until(lambda: agent.get_actions("Reloaded")[before:])

    def send_spoofed_reply():
        lab.laptop.send(
            wire.build_reply(attacker_mac, address, lab.gateway.mac, lab.gateway.address), interval_seconds=0.3
        )
        return agent.get_pins()

    for rules in (
        {"shared": [{"ip": address, "macs": [attacker_mac]}]},
        {"authorised": [{"ip": address, "mac": attacker_mac}]},
        {"suppress": build_suppression(ip=address)},
    ):
        reload()
        wait_until(send_spoofed_reply, 40)
        reload(**rules)
        wait_until(lambda: not agent.get_pins())
        opened = len(agent.get_events(event="open"))
        assert send_spoofed_reply() == {}, rules
        assert len(agent.get_events(event="open")) == opened, rules
    wait_until(lambda: not send_spoofed_reply() and "maintenance" in agent.run_command("incidents").stdout, 40)
    reload(suppress=build_suppression(ip=address, until=format_timestamp(1, time.time())))
    assert wait_until(send_spoofed_reply, 40) == {address: lab.monitor.mac}
    assert len(agent.get_events(event="open")) == opened + 1
