"""Evidence for an incident kind that a plugin adds."""

import struct

import numpy as np
import pytest

from arpwarden import Alert, Inspector, Moment
from arpwarden.decode import header_history
from arpwarden.plugin import registry
from tests.support import wire
from tests.support.responders import PLUGIN_KIND, read_tshark_fields, register_kind
from tests.support.wire import GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP

PAYLOAD = b"Roe^Jane|" * 30
TCP_HEADER = struct.pack("!HHIIBBHHH", 40000, 2575, 1, 1, 5 << 4, 0x18, 1024, 0, 0)
UDP_FRAME = wire.build_packet(LAPTOP, GATEWAY, LAPTOP_IP, GATEWAY_IP, protocol=17, body=wire.build_udp(53, PAYLOAD))
TCP_FRAME = wire.build_packet(LAPTOP, GATEWAY, LAPTOP_IP, GATEWAY_IP, protocol=6, body=TCP_HEADER + PAYLOAD)
ICMPV6_FRAME = wire.build_packet6(LAPTOP, GATEWAY, "2001:db8::66", "2001:db8::1", body=b"\x80" + bytes(7) + PAYLOAD)
UNKNOWN_ETHERTYPE_FRAME = UDP_FRAME[:12] + b"\x88\xb5" + PAYLOAD
UNKNOWN_PROTOCOL_FRAME = wire.build_packet(LAPTOP, GATEWAY, LAPTOP_IP, GATEWAY_IP, protocol=253, body=PAYLOAD)
VXLAN_DATAGRAM = wire.build_udp(4789, b"\x08\0\0\0\0\0\x07\0" + TCP_FRAME)
VXLAN_FRAME = wire.build_packet(MONITOR, GATEWAY, MONITOR_IP, GATEWAY_IP, protocol=17, body=VXLAN_DATAGRAM)
UNRELATED_FRAME = wire.build_packet(MONITOR, GATEWAY, MONITOR_IP, GATEWAY_IP, body=PAYLOAD * 4)


@pytest.fixture
def replay_with_alert(replay, monkeypatch):
    """Return a function that replays `frames` with an inspector that raises one alert, at the last frame."""
    register_kind(monkeypatch, PLUGIN_KIND)

    def replay_with_alert(frames, cited_frames, responder="evidence", options="{path: out}", config=""):
        class CitingInspector(Inspector):
            kinds = (PLUGIN_KIND,)

            def inspect(self, packets):
                for row in np.flatnonzero(packets.number == len(frames)):
                    moment = Moment(packets.number[row], packets.time[row], packets.clock[row])
                    segment = packets.segments[packets.segment[row]]
                    suspect_mac = packets.src_mac[row]
                    yield Alert(
                        kind=PLUGIN_KIND, at=moment, segment=segment, suspect_mac=suspect_mac, cited_frames=cited_frames
                    )

        monkeypatch.setitem(registry.loaded, "citing", {"inspector": CitingInspector})
        config += f"inspectors: {{citing: {{}}}}\nresponders: {{{responder}: {options}}}"
        timeline = [(index / 10, frame) for index, frame in enumerate(frames)]
        result = replay(timeline, "--respond", responder, config=config)
        assert result.status == 0, result.err
        assert len(result.get_incidents(PLUGIN_KIND.name)) == 1

    return replay_with_alert


def find_evidence_file(tmp_path):
    [path] = (tmp_path / "out").glob(f"*-{PLUGIN_KIND.name}-*.pcapng")
    return path


@pytest.mark.parametrize(
    ("frame", "header_length"),
    [
        (UDP_FRAME, 14 + 20 + 8),
        (TCP_FRAME, 14 + 20 + 20),
        (wire.add_vlan_tags(TCP_FRAME, 7), 18 + 20 + 20),
        (ICMPV6_FRAME, 14 + 40 + 8),
        (UNKNOWN_ETHERTYPE_FRAME, 14),
        (UNKNOWN_PROTOCOL_FRAME, 14 + 20),
        (VXLAN_FRAME, 14 + 20 + 8 + 8 + 14 + 20 + 20),
    ],
    ids=["UDP", "TCP", "VLAN", "ICMPv6", "unknown EtherType", "unknown protocol", "VXLAN"],
)
def test_cited_frame_is_saved_without_payload(replay_with_alert, tmp_path, frame, header_length):
    replay_with_alert([UNRELATED_FRAME, frame], cited_frames=[2])
    path = find_evidence_file(tmp_path)
    rows = read_tshark_fields(path, "frame.comment", "frame.cap_len", "frame.len")
    assert rows == [("Frame 2: cited by the incident", str(header_length), str(len(frame)))]
    assert frame[:header_length] in path.read_bytes()
    assert b"Roe" not in path.read_bytes()


@pytest.mark.parametrize("config", ["", "source: {plugin: pcap, batch_bytes: 4096}\n"], ids=["one batch", "many"])
def test_file_has_cited_frames_in_window_and_arp_of_suspect(replay_with_alert, tmp_path, monkeypatch, config):
    monkeypatch.setattr(header_history, "HISTORY_FRAME_COUNT", 32)
    arp_frame = wire.build_request(LAPTOP, LAPTOP_IP, GATEWAY_IP)
    frames = [*[UNRELATED_FRAME] * 7, UDP_FRAME, UDP_FRAME, arp_frame, *[UNRELATED_FRAME] * 29, TCP_FRAME]
    replay_with_alert(frames, cited_frames=[40, 8, 9, 10, 999], config=config)
    rows = read_tshark_fields(find_evidence_file(tmp_path), "frame.comment")
    assert rows == [("Frame 9: cited by the incident",), ("Frame 10",), ("Frame 40: cited by the incident",)]
