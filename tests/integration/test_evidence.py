"""Evidence files, as tshark reads them."""

import random

import pytest
from msgspec.structs import replace

from arpwarden import SECOND, Event, Excerpt, Segment
from arpwarden.decode.excerpts import ExcerptCollector
from arpwarden.decode.header_history import HeaderHistory
from arpwarden.events import format_time
from arpwarden_plugins.responders import evidence
from tests.support import wire
from tests.support.responders import PLUGIN_KIND, limit_file_size, read_tshark_fields, register_kind, start_responder
from tests.support.wire import ATTACK, GATEWAY, GATEWAY_IP, LAPTOP, MONITOR, MONITOR_IP, SPARE

PATIENT_DATA = b"PID|1||Roe^Jane"
SUSPECT_COMMENT = f": the suspect claims {GATEWAY_IP}"


@pytest.fixture
def save_evidence(replay, tmp_path):
    """Return a function that replays a capture with one spoof, and returns the path of its evidence file."""

    def save_evidence(capture, config=""):
        result = replay(capture, "--respond", "evidence", config="responders: {evidence: {path: out}}\n" + config)
        assert result.status == 0, result.err
        [incident] = result.get_incidents("spoof")
        [path] = (tmp_path / "out").glob(f"*-spoof-{incident['incident']}.pcapng")
        return path

    return save_evidence


def test_file_has_attack_frames_and_no_payload(save_evidence):
    datagram = wire.build_udp(2575, PATIENT_DATA)
    hl7 = wire.build_packet(MONITOR, GATEWAY, MONITOR_IP, GATEWAY_IP, protocol=17, body=datagram)
    unrelated = [(3, hl7), (4, wire.build_request(SPARE, "192.168.7.11", "192.168.7.12"))]
    untagged = wire.merge_timelines(ATTACK, unrelated)
    tagged = [(time, wire.add_vlan_tags(frame, 7) + PATIENT_DATA) for time, frame in untagged]
    other_vlan = [(5, ATTACK[0][1])]
    after_close = [(9000, wire.add_vlan_tags(ATTACK[0][1], 7))]
    timeline = wire.merge_timelines(tagged, other_vlan, after_close)
    path = save_evidence(wire.build_pcapng(timeline, name=b"eth3"))
    expected = []
    for number, (time, frame) in enumerate(timeline, 1):
        if frame[16:18] == b"\x08\x06" and time not in (4, 9000):
            comment = f"Frame {number}{SUSPECT_COMMENT}" if time > 10 else f"Frame {number}"
            expected.append((comment, f"{wire.START + time:.6f}000", "eth3", "7", "46", "61", ""))
    names = "frame.comment", "frame.time_epoch", "frame.interface_name", "vlan.id", "frame.cap_len", "frame.len"
    assert read_tshark_fields(path, *names, "_ws.malformed") == expected
    assert len(expected) == 14
    assert b"Roe" not in path.read_bytes()
    assert path.stat().st_mode & 0o007 == 0


def test_ndp_frame_is_saved_up_to_link_layer_option(save_evidence):
    router_ip = "2001:db8::1"
    monitor_ip = "2001:db8::a"

    def build_advertisement(mac):
        options = wire.build_link_option(2, mac) + b"\xfd\x02" + PATIENT_DATA[:14]
        return wire.build_icmp6(
            mac, MONITOR, router_ip, monitor_ip, 136, b"\x60\0\0\0" + wire.pack_ip(router_ip) + options
        )

    group = wire.get_solicited_node(router_ip)
    solicitation = bytes(4) + wire.pack_ip(router_ip) + wire.build_link_option(1, MONITOR)
    benign = [
        (0, wire.build_icmp6(MONITOR, wire.get_group_mac(group), monitor_ip, group, 135, solicitation)),
        (0.001, build_advertisement(GATEWAY)),
    ]
    echo = wire.build_packet6(GATEWAY, MONITOR, router_ip, monitor_ip, body=b"\x80\0" + PATIENT_DATA)
    echoes = [(time, echo) for time in range(1, 30)]
    spoofed = [(10.5 + 2 * index, build_advertisement(LAPTOP)) for index in range(10)]
    path = save_evidence(wire.merge_timelines(benign, echoes, spoofed))
    rows = read_tshark_fields(path, "icmpv6.type", "icmpv6.opt.linkaddr", "_ws.malformed")
    assert rows == [("135", MONITOR, ""), ("136", GATEWAY, ""), *[("136", LAPTOP, "")] * 10]
    assert path.read_bytes().count(f"claims {router_ip}".encode()) == 10
    assert b"Roe" not in path.read_bytes()


def test_file_is_independent_of_batches_and_reproduces_incident(save_evidence, replay):
    packet = wire.build_packet(MONITOR, GATEWAY, MONITOR_IP, GATEWAY_IP, body=bytes(1400))
    capture = wire.merge_timelines(ATTACK, [(index / 3, packet) for index in range(90)])
    content = save_evidence(capture).read_bytes()
    assert save_evidence(capture, "source: {plugin: pcap, batch_bytes: 4096}").read_bytes() == content
    assert [incident["suspect_mac"] for incident in replay(content).get_incidents("spoof")] == [LAPTOP]


@pytest.mark.parametrize("sender", ["suspect", "random"])
def test_flood_does_not_displace_attack_frames(save_evidence, sender):
    generator = random.Random(1)

    def build_flood_frame():
        mac = LAPTOP if sender == "suspect" else (b"\x02" + generator.randbytes(5)).hex(":")
        return wire.build_request(mac, "0.0.0.0", f"10.{generator.randrange(256)}.{generator.randrange(256)}.9")

    flood = [(9 + index / 500, build_flood_frame()) for index in range(4000)]
    content = save_evidence(wire.merge_timelines(ATTACK, flood)).read_bytes()
    assert content.count(SUSPECT_COMMENT.encode()) == 10
    assert content.count(b"Frame ") < 1000


def test_frames_are_not_copied_unless_responder_observes_them(replay, monkeypatch):
    monkeypatch.delattr(ExcerptCollector, "collect_excerpts")
    monkeypatch.delattr(HeaderHistory, "record_batch")
    assert replay(ATTACK, "--respond", "log", config="responders: {log: {path: out}}").get_events("spoof")


def test_replay_reports_output_directory(replay, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert replay(wire.build_benign_traffic(), "--respond", "evidence").err == ""
    assert not (tmp_path / "arpwarden-evidence").exists()
    assert "saved in 'arpwarden-evidence': 1" in replay(ATTACK, "--respond", "evidence").err


def test_unwritable_directory_is_rejected(replay):
    result = replay(ATTACK, "--respond", "evidence", config="responders: {evidence: {path: capture/x}}")
    result.assert_usage_error("capture/x")


def build_excerpt(number, ip=0xC0A8_0701, vlan=0):
    content = wire.build_reply(LAPTOP, GATEWAY_IP, MONITOR, MONITOR_IP)
    return Excerpt(number, number, 1, Segment(), vlan, content, 60, 0x5E00_5366, (ip, 0))


def build_incident(number, kind="spoof", **fields):
    addresses = {"ip": GATEWAY_IP, "suspect_mac": LAPTOP}
    time = format_time(10 * SECOND)
    return Event(incident=f"{number:016x}", kind=kind, severity="high", time=time, frame=0, **addresses | fields)


def list_files(directory):
    """Return the evidence files by incident number."""
    return {int(path.stem[-16:], 16): path for path in sorted(directory.glob("1970*.pcapng"))}


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def start_evidence(tmp_path, monkeypatch, warnings):
    monkeypatch.setattr(evidence, "WRITE_INTERVAL_SECONDS", 0)
    return lambda **settings: start_responder("evidence", settings, tmp_path, warnings)


@pytest.mark.parametrize(("high", "low"), [("spoof", "scan"), (PLUGIN_KIND.name, "spoof")])
def test_size_limit_evicts_by_priority_across_restarts(start_evidence, tmp_path, warnings, monkeypatch, high, low):
    register_kind(monkeypatch, PLUGIN_KIND)
    (tmp_path / "unrelated.pcapng").write_bytes(bytes(2_000_000))
    kept_numbers = []
    warning_counts = []
    for number, kind in enumerate((high, low, low, low, high, high, low, high)):
        responder = start_evidence(max_megabytes=1)
        responder.observe([build_excerpt(frame) for frame in range(2400)])
        responder.handle(build_incident(number, kind))
        assert sum(path.stat().st_size for path in list_files(tmp_path).values()) <= 1_000_000
        kept_numbers.append(sorted(list_files(tmp_path)))
        warning_counts.append(len(warnings))
    assert kept_numbers[3:] == [[0, 2, 3], [0, 3, 4], [0, 4, 5], [0, 4, 5], [4, 5, 7]]
    assert warning_counts[3:] == [0, 0, 0, 1, 1]
    assert (tmp_path / "unrelated.pcapng").exists()


@pytest.mark.parametrize("is_restarted", [False, True])
def test_spoofs_of_invented_addresses_evict_no_attack_on_a_trusted_one(start_evidence, tmp_path, is_restarted):
    frames = [build_excerpt(frame) for frame in range(2400)]
    responder = start_evidence(max_megabytes=1)
    responder.observe(frames)
    responder.handle(build_incident(0, owner_trust="inventory"))
    responder.handle(build_incident(1))
    responder.handle(build_incident(1, event="update", owner_trust="accepted"))
    if is_restarted:
        responder = start_evidence(max_megabytes=1)
        responder.observe(frames)
    for number in range(2, 6):
        responder.handle(build_incident(number))
    assert sorted(list_files(tmp_path)) == [0, 1, 5]


def test_file_grows_is_renamed_and_reserves_space_for_claims(start_evidence, tmp_path):
    responder = start_evidence()
    responder.observe([build_excerpt(1, vlan=9)])
    incident = build_incident(1, "changed")
    responder.handle(incident)
    responder.observe([build_excerpt(number, ip=5) for number in range(2, 6000)])
    responder.handle(replace(incident, event="update", kind="spoof"))
    responder.observe([build_excerpt(6000)])
    responder.tick()
    [path] = tmp_path.iterdir()
    rows = read_tshark_fields(path, "frame.comment", "vlan.id", "arp.src.hw_mac")
    assert path.name == "19700101T000010Z-spoof-0000000000000001.pcapng"
    assert len(rows) == 5002
    assert rows[0] == ("Frame 1" + SUSPECT_COMMENT, "9", LAPTOP)
    assert rows[-1] == ("Frame 6000" + SUSPECT_COMMENT, "", LAPTOP)


def test_full_disk_leaves_valid_file_and_deleted_file_is_not_recreated(start_evidence, tmp_path, warnings):
    responder = start_evidence()
    responder.observe([build_excerpt(1)])
    for number in (1, 2):
        responder.handle(build_incident(number))
    list_files(tmp_path)[2].unlink()
    content = list_files(tmp_path)[1].read_bytes()
    with limit_file_size(len(content) + 50):
        responder.observe([build_excerpt(2)])
        responder.close()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]
    assert len(warnings) == 1
    assert warnings[0].startswith("cannot write")


def test_higher_priority_incident_displaces_open_capture(start_evidence, tmp_path, warnings, monkeypatch):
    monkeypatch.setattr(evidence, "MAX_OPEN_CAPTURES", 2)
    responder = start_evidence()
    responder.observe([build_excerpt(1)])
    for number, kind in enumerate(("scan", "new_device", "scan", "scan", "spoof")):
        responder.handle(build_incident(number, kind))
    responder.handle(build_incident(9, test=True))
    assert sorted(list_files(tmp_path)) == [0, 2, 4]
    assert len(warnings) == 1
