"""What holds for every attack that an inspector detects."""

import json

import pytest

from arpwarden import get_kind
from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.plugin.registry import PluginConfig
from tests.support import attacks, wire
from tests.support.attacks import ATTACKS, SECRET_NAME
from tests.support.wire import GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, SPARE

each_attack = pytest.mark.parametrize("attack", ATTACKS.values(), ids=ATTACKS)


def run_pipeline(path, timeline, states=None):
    """Return the events of `timeline` and the inspectors' states, starting from `states`."""
    path.write_bytes(wire.build_pcap(timeline))
    pipeline = Pipeline(load_config(None), [])
    pipeline.restore_state(states or {})
    events = list(pipeline.replay(PluginConfig("source", "pcap").start(), [str(path)], pytest.fail, int))
    return events, pipeline.export_state()


@each_attack
def test_attack_is_one_incident_with_its_suspect(replay, attack):
    result = replay(attack.timeline, "--fail-on", attack.kind)
    (incident,) = result.get_incidents(attack.kind)
    assert result.status == 1
    assert incident["suspect_mac"] == attack.suspect_mac
    assert incident["suspect_ip"] in (None, LAPTOP_IP, "fe80::66")
    assert incident["severity"] in ("medium", "high")
    assert incident["technique"].startswith("T1")
    assert incident["cited_frames"]
    assert all(str(frame) in " ".join(incident["reasons"]) for frame in incident["cited_frames"])


@each_attack
def test_background_alone_raises_nothing(replay, attack):
    assert replay(attack.background).get_events(attack.kind) == []


@each_attack
def test_events_do_not_depend_on_batch_boundaries(replay, attack):
    assert replay(attack.timeline, config="source: {plugin: pcap, batch_bytes: 200}") == replay(attack.timeline)


@each_attack
def test_inspector_can_be_disabled(replay, attack):
    assert replay(attack.timeline, config=f"inspectors: {{{attack.kind}: off}}").get_events(attack.kind) == []


@each_attack
def test_reports_name_the_kind_and_no_name_from_the_wire(replay, tmp_path, attack):
    page = tmp_path / "report.html"
    text = replay(attack.timeline, "--html", page, as_json=False).out
    events, states = run_pipeline(tmp_path / "a.pcap", attack.timeline)
    assert get_kind(attack.kind).title in text
    assert get_kind(attack.kind).title in page.read_text()
    assert SECRET_NAME not in f"{text} {page.read_text()} {events} {states}".lower()


@pytest.mark.parametrize(
    "name",
    ["dhcp server appears later", "forged withdrawal", "vrrp from a physical mac", "host claims root with priority 0"],
)
def test_learned_state_survives_a_restart(tmp_path, name):
    attack = ATTACKS[name]
    _, states = run_pipeline(tmp_path / "before.pcap", attack.background)
    without_state, _ = run_pipeline(tmp_path / "after.pcap", attack.frames)
    with_state, _ = run_pipeline(tmp_path / "after.pcap", attack.frames, states)
    assert attack.kind not in {event.kind for event in without_state}
    assert {event.suspect_mac for event in with_state if event.kind == attack.kind} == {LAPTOP}


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("dhcp server names itself router", "servers"),
        ("redirect in the router's name", "routers"),
        ("rogue router seen first", "routers"),
        ("llmnr answer for wpad", "responders"),
        ("hsrp coup", "routers"),
        ("host claims root with priority 0", "bridges"),
    ],
)
def test_listed_host_is_not_reported(replay, name, option):
    attack = ATTACKS[name]
    config = {"inspectors": {attack.kind: {option: [GATEWAY, GATEWAY_IP, LAPTOP]}}}
    assert replay(attack.timeline, config=json.dumps(config)).get_events(attack.kind) == []


def test_unlisted_server_is_reported_even_with_the_same_settings(replay):
    timeline = [*attacks.SERVER, (2, attacks.build_dhcp_reply(LAPTOP, LAPTOP_IP))]
    result = replay(timeline, config=f"inspectors: {{rogue_dhcp: {{servers: [{GATEWAY_IP}]}}}}")
    assert [incident["suspect_mac"] for incident in result.get_incidents("rogue_dhcp")] == [LAPTOP]


def test_server_that_forges_a_listed_address_is_reported(replay):
    timeline = [*attacks.HOSTS, *attacks.SERVER, (2, attacks.build_dhcp_reply(LAPTOP, GATEWAY_IP, LAPTOP_IP))]
    result = replay(timeline, config=f"inspectors: {{rogue_dhcp: {{servers: [{GATEWAY_IP}]}}}}")
    (incident,) = result.get_incidents("rogue_dhcp")
    assert incident["suspect_mac"] == LAPTOP
    assert incident["suspect_ip"] is None


def build_list_config(kind, option, ip, **settings):
    return json.dumps({"inspectors": {kind: {option: [ip]}}} | settings)


@pytest.mark.parametrize(
    ("kind", "option", "ip", "build_frame"),
    [
        ("fhrp_hijack", "routers", GATEWAY_IP, lambda mac, ip: attacks.build_vrrp(mac, ip, 200)),
        ("name_poisoning", "responders", GATEWAY_IP, lambda mac, ip: attacks.build_llmnr_response(mac, ip, "wpad")),
        ("rogue_ra", "routers", "fe80::1", lambda mac, ip: attacks.build_advertisement(mac, ip, f"fd{mac[-2:]}::")),
    ],
    ids=["fhrp_hijack", "name_poisoning", "rogue_ra"],
)
@pytest.mark.parametrize("has_inventory", [False, True])
def test_host_that_forges_a_listed_address_is_reported(replay, kind, option, ip, build_frame, has_inventory):
    config = build_list_config(kind, option, ip, inventory=[{"ip": ip, "mac": GATEWAY}] if has_inventory else [])
    background = attacks.HOSTS + attacks.repeat(build_frame(GATEWAY, ip), 1, 10)
    assert replay(background, config=config).get_events(kind) == []
    timeline = wire.merge_timelines(background, attacks.repeat(build_frame(LAPTOP, ip), 5.5))
    result = replay(timeline, config=config)
    assert {(event["suspect_mac"], event["suspect_ip"]) for event in result.get_events(kind)} == {(LAPTOP, None)}


def test_advertisement_in_the_name_of_a_silent_inventory_router_is_reported(replay):
    config = build_list_config("rogue_ra", "routers", "fe80::1", inventory=[{"ip": "fe80::1", "mac": GATEWAY}])
    (incident,) = replay([(1, attacks.build_advertisement(LAPTOP, "fe80::1"))], config=config).get_incidents("rogue_ra")
    assert incident["suspect_mac"] == LAPTOP
    assert incident["suspect_ip"] is None


def test_failover_pair_may_share_a_listed_link_local_address(replay):
    timeline = attacks.ROUTER + attacks.repeat(attacks.build_advertisement(SPARE, "fe80::1"), 900)
    assert replay(timeline, config=build_list_config("rogue_ra", "routers", "fe80::1")).get_events("rogue_ra") == []


def test_listed_router_may_send_from_the_virtual_mac(replay):
    config = build_list_config("fhrp_hijack", "routers", GATEWAY_IP)
    assert replay(attacks.HOSTS + attacks.VRRP_MASTER, config=config).get_events("fhrp_hijack") == []


def test_invalid_list_entry_is_rejected(replay):
    result = replay(attacks.SERVER, config="inspectors: {rogue_dhcp: {servers: [dhcp-1]}}")
    result.assert_usage_error("rogue_dhcp.servers", "'dhcp-1'")


def test_real_attacker_is_identified_among_forged_servers(replay):
    forged = [
        (
            2 + index / 100,
            attacks.build_dhcp_reply(f"02:00:00:00:{index >> 8:02x}:{index & 255:02x}", "192.168.7.99", "192.168.7.99"),
        )
        for index in range(2000)
    ]
    real = attacks.repeat(attacks.build_dhcp_reply(LAPTOP, LAPTOP_IP, LAPTOP_IP), 10, 5)
    incidents = replay(wire.merge_timelines(attacks.SERVER, forged, real)).get_incidents("rogue_dhcp")
    assert LAPTOP in [incident["suspect_mac"] for incident in incidents]
    assert GATEWAY not in [incident["suspect_mac"] for incident in incidents]
    assert len(incidents) <= 10
