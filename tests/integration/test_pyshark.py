"""The `pyshark` source, compared with the `pcap` source."""

import gzip
import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from arpwarden import InputError
from arpwarden.decode import Decoder
from arpwarden_plugins.sources.pyshark import PysharkOptions, PysharkSource
from arpwarden_plugins.sources.pyshark.wifi_keys import WifiNetwork
from lab.agent import wait_until
from tests.support import wire, wire6
from tests.support.decoding import decode_frames, list_arp, list_messages
from tests.support.encapsulations import (
    ARP_BODY,
    ARP_FRAME,
    ENCAPSULATIONS,
    SNAP_ARP,
    TO_DS_HEADER,
    build_outer_frame,
    build_radiotap_header,
    build_vxlan_datagram,
)
from tests.support.environment import COMMAND, ROOT, require_programs, require_public_data
from tests.support.ndp_variants import (
    ACCEPTED_BY_LINUX,
    ACCEPTED_BY_SOME_HOSTS,
    ROUTER_IP,
    VARIANT_FRAMES,
    VARIANT_NAMES,
)
from tests.support.protocol_samples import SAMPLES
from tests.support.wire import ATTACK, GATEWAY_IP, LAPTOP, MONITOR, MONITOR_IP, SPARE, pack_mac

PYSHARK = ("--source", "pyshark")
WPA_CAPTURE = "captures/formats/ws-wpa_gzip-encrypted-wifi.pcap.gz"
WIFI_CONFIG = "source: {plugin: pyshark, wifi: [{ssid: Coherer, passphrase_file: secret}]}"
INDUCTION_KEY = "a288fcf0caaacda9a9f58633ff35e8992a01d9c10ba5e02efdf8cb5d730ce7bc"

# Prints a line for each batch or warning until its input is closed, then what the capture left behind.
LISTENER_SCRIPT = """
import json, os, select, sys, time
from pathlib import Path
from arpwarden import InputError, mac_text
from arpwarden.decode import Decoder
from arpwarden_plugins.sources.pyshark import PysharkOptions, PysharkSource

def print_line(**fields):
    print(json.dumps(fields), flush=True)

source = PysharkSource(PysharkOptions(interfaces=(sys.argv[1],)))
decoder = Decoder()
before = len(os.listdir("/proc/self/fd"))
batches = source.listen([], lambda text: print_line(warning=text))
try:
    for frames in batches:
        packets = decoder.decode(frames)
        arp = [[mac_text(int(sender)), int(packets.number[row]), str(packets.segments[packets.segment[row]])]
               for row, sender in zip(packets.arp.row, packets.arp.sender_mac)]
        files = [str(path) for path in Path(os.environ["TMPDIR"]).rglob("*") if path.is_file()]
        print_line(at=time.monotonic(), interfaces=frames.interfaces, arp=arp, files=files)
        if select.select([0], [], [], 0)[0]:
            break
except InputError as error:
    print_line(error=str(error))
batches.close()
try:
    children = bool(os.waitpid(-1, os.WNOHANG))
except ChildProcessError:
    children = False
leaked = len(os.listdir("/proc/self/fd")) - before
print_line(children=children, leaked=leaked, left=os.listdir(os.environ["TMPDIR"]))
"""
NO_LEAKS = {"children": False, "leaked": 0, "left": []}


@pytest.fixture(autouse=True)
def require_tshark():
    require_programs("tshark")


def read_frames(*paths, **options):
    return PysharkSource(PysharkOptions(**options)).read(list(map(str, paths)), pytest.fail, lambda _: None)


@pytest.mark.parametrize(
    "name",
    [
        "baalcat_start.pcap",
        "brospects_ettercap-restore.pcap",
        "daudet_arping.pcapng",
        "frankwxu_scapy-restore.pcapng",
        "gorvbjaj_arpspoof.pcap",
        "mertcd_ettercap-scan-mitm.pcapng",
        "sanders_arppoison.pcapng",
        "tristanp_mitm.pcapng",
    ],
)
def test_public_attack_output_matches_pcap_source(run, name):
    native = run("replay", "--json", require_public_data(f"captures/spoof/{name}"))
    assert native.summary["judged"]
    assert run("replay", "--json", *PYSHARK, require_public_data(f"captures/spoof/{name}")) == native


def test_every_encapsulation_matches_pcap_source(replay):
    links_and_frames = (
        [(link, frame) for link, frame, _ in ENCAPSULATIONS.values()]
        + [
            (1, wire.build_dhcp_ack(MONITOR, MONITOR_IP)),
            (1, ARP_FRAME[:30]),
            (127, build_radiotap_header(0x40) + TO_DS_HEADER + SNAP_ARP),  # a bad checksum
            (105, b"\x08\x41" + TO_DS_HEADER[2:] + bytes(40)),  # encrypted
        ]
    )
    blocks = [wire.build_interface_block(link) for link, _ in links_and_frames]
    blocks += [
        wire.build_packet_block(wire.START * 10**6 + index, frame, index)
        for index, (_, frame) in enumerate(links_and_frames)
    ]
    blocks.insert(-3, wire.build_block(0x0BAD, bytes(8)))  # a custom block takes a frame number
    capture = wire.build_section_block() + b"".join(blocks)
    native = replay(capture)
    assert native.summary["arp_packets"] == len(ENCAPSULATIONS) + 1
    assert replay(capture, *PYSHARK) == native


def test_protocol_messages_match_pcap_source(tmp_path):
    frames = [sample.frame for sample in SAMPLES.values()]
    (tmp_path / "capture").write_bytes(wire.build_pcap(enumerate(frames)))
    decoder = Decoder()
    decoder.wants_transport = True
    batches = map(decoder.decode, read_frames(tmp_path / "capture"))
    assert [messages for packets in batches for messages in list_messages(packets)] == list_messages(
        decode_frames(frames)[1]
    )


def test_neighbour_discovery_incidents_match_pcap_source(replay):
    message = wire6.build_router_advertisement(wire6.build_source_option(SPARE))
    advertisement = wire6.build_frame(SPARE, wire6.ALL_NODES_MAC, ROUTER_IP, wire6.ALL_NODES_IP, message)
    tagged = wire.add_vlan_tags(VARIANT_FRAMES["advertisement"], 7)
    capture = list(enumerate([advertisement, *VARIANT_FRAMES.values(), tagged]))
    config = f"inventory: {json.dumps([{'ip': ip, 'mac': MONITOR} for ip in VARIANT_NAMES])}"
    native = replay(capture, config=config)
    disputed_ips = {event["ip"] for event in native.lines if event.get("owner_mac") == MONITOR and event["ip"]}
    assert {VARIANT_NAMES[ip] for ip in disputed_ips} >= {*ACCEPTED_BY_LINUX, *ACCEPTED_BY_SOME_HOSTS}
    assert native.get_events("new_router")
    assert replay(capture, *PYSHARK, config=config) == native


@pytest.mark.parametrize("file_format", ["snoop", "netmon2"])
def test_format_that_pcap_source_rejects_is_read(replay, file_format, tmp_path):
    require_programs("editcap")
    subprocess.run(
        ["editcap", "-F", file_format, "-", tmp_path / file_format], input=wire.build_pcap(ATTACK), check=True
    )
    capture = (tmp_path / file_format).read_bytes()
    replay(capture).assert_usage_error("--source pyshark")
    expected = replay(ATTACK).get_incidents("spoof")
    assert expected
    assert replay(capture, *PYSHARK).get_incidents("spoof") == expected


@pytest.mark.parametrize(
    ("link", "frame"),
    [
        (6, b"\x10\x40" + pack_mac(MONITOR) + pack_mac(LAPTOP) + SNAP_ARP),  # Token Ring
        (163, b"\x80\x21\x10\x01\0\0\0\x40" + bytes(56) + TO_DS_HEADER + SNAP_ARP),  # 802.11 with an AVS header
    ],
    ids=["token ring", "avs"],
)
def test_link_type_that_only_wireshark_supports_is_read(tmp_path, link, frame):
    (tmp_path / "capture").write_bytes(wire.build_pcap([(0, frame)], link))
    (frames,) = read_frames(tmp_path / "capture")
    assert list_arp(Decoder().decode(frames)) == [("", LAPTOP, LAPTOP, GATEWAY_IP, MONITOR_IP)]


def test_files_are_sorted_by_time_into_one_timeline(run, tmp_path):
    (tmp_path / "a").write_bytes(wire.build_pcapng(ATTACK[20:], name=b"ward0"))
    (tmp_path / "b").write_bytes(gzip.compress(wire.build_pcapng(ATTACK[:20], name=b"ward0")))
    command = ("replay", "--json", "--continuous", tmp_path / "a", tmp_path / "b")
    native = run(*command)
    assert native.get_incidents("spoof")
    assert run(*command, *PYSHARK) == native


def test_standard_input_is_read():
    script = (
        "from arpwarden_plugins.sources.pyshark import PysharkOptions, PysharkSource\n"
        "print(sum(len(frames.number) for frames in PysharkSource(PysharkOptions()).read(['-'], print, int)))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script], input=wire.build_pcap(ATTACK))) == len(ATTACK)


def test_truncated_file_gives_complete_frames_and_a_warning(replay):
    capture = wire.build_pcap(ATTACK)[:-9]
    result = replay(capture, *PYSHARK)
    assert result.get_incidents("spoof")
    assert "truncated" in result.err
    assert result == replay(capture)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no packet"),
        (wire.build_pcap([]), "no packets"),
        (rb"time,source,destination,protocol\n", "capinfos"),
        (wire.build_pcap([(0, ARP_BODY)], link=195), "no LAN traffic, only wpan"),
    ],
    ids=["empty", "header", "text", "zigbee"],
)
def test_file_without_readable_frames_is_rejected(replay, content, cause):
    replay(content, *PYSHARK).assert_usage_error("capture", cause)


def test_frames_of_unsupported_link_type_are_reported(replay):
    capture = (
        wire.build_pcapng(ATTACK)
        + wire.build_interface_block(195)
        + wire.build_packet_block((wire.START + 30) * 10**6, ARP_BODY, 1)
    )
    result = replay(capture, *PYSHARK)
    assert result.get_incidents("spoof")
    assert "frames of wpan" in result.err


@pytest.mark.parametrize("secret", ["Induction\n", INDUCTION_KEY])
def test_wifi_is_decrypted(replay, tmp_path, secret):
    (tmp_path / "secret").write_text(secret)
    summary = replay(require_public_data(WPA_CAPTURE).read_bytes(), *PYSHARK, config=WIFI_CONFIG).summary
    assert summary["packets"] == 1093
    assert summary["judged"]
    assert summary["arp_packets"] > 10


@pytest.mark.parametrize(("secret", "cause"), [("Deduction", "passphrase"), ("Indu", "8 to 63")])
def test_wrong_passphrase_is_rejected_and_not_printed(replay, tmp_path, secret, cause):
    (tmp_path / "secret").write_text(secret)
    result = replay(require_public_data(WPA_CAPTURE).read_bytes(), *PYSHARK, config=WIFI_CONFIG)
    result.assert_usage_error(cause)
    assert secret not in result.err


def test_keys_are_not_exposed_and_early_close_leaks_nothing(tmp_path, monkeypatch):
    started = []

    def record_popen(command, **options):
        started.append((subprocess.Popen(command, **options), options["env"]))
        return started[-1][0]

    monkeypatch.setattr("arpwarden_plugins.sources.pyshark.process.Popen", record_popen)
    (tmp_path / "secret").write_text("Induction")
    (tmp_path / "long").write_bytes(wire.build_pcap(ATTACK * 500))
    before = len(list(Path("/proc/self/fd").iterdir()))
    batches = read_frames(tmp_path / "long", wifi=(WifiNetwork("Coherer", tmp_path / "secret"),))
    next(batches)
    ((process, environment),) = started
    directory = Path(environment["WIRESHARK_CONFIG_DIR"])
    assert [secret for secret in ("Induction", INDUCTION_KEY) if secret in str((process.args, environment))] == []
    assert [path.is_symlink() for path in directory.iterdir()] == [True]
    batches.close()
    assert process.returncode is not None
    assert not directory.exists()
    assert len(list(Path("/proc/self/fd").iterdir())) == before


def test_missing_tshark_is_reported(replay, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    replay(ATTACK, *PYSHARK).assert_usage_error("apt install tshark")


def test_plugin_without_its_extra_is_listed_and_reports_the_extra(tmp_path):
    (tmp_path / "pyshark.py").write_text("raise ImportError")
    options = {"env": os.environ | {"PYTHONPATH": str(tmp_path)}, "capture_output": True, "text": True}
    assert "Uses Wireshark to read" in subprocess.run([COMMAND, "plugins"], **options).stdout
    result = subprocess.run([COMMAND, "replay", *PYSHARK, ROOT / "demo/ward.pcap"], **options)
    assert result.returncode == 2
    assert result.stderr.count("\n") == 1
    assert "arpwarden[pyshark]" in result.stderr


def test_listening_needs_an_interface():
    with pytest.raises(InputError, match="'interfaces'"):
        PysharkSource(PysharkOptions()).listen([], pytest.fail)


class Listener:
    def __init__(self, host, interface, directory):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": None}
        command = ("env", f"TMPDIR={directory}", sys.executable, "-c", LISTENER_SCRIPT, interface)
        self._process = host.start(*command, **options)
        self.lines = []

    def read_line(self):
        self.lines.append(json.loads(self._process.stdout.readline()))
        return self.lines[-1]

    def wait_for_field(self, name):
        return wait_until(lambda: self.read_line().get(name), description=f"a line with the field {name}")

    def close(self):
        self._process.stdin.close()
        return json.loads(self._process.stdout.readlines()[-1])


def test_live_capture_yields_regularly_survives_an_outage_and_leaks_nothing(lab, tmp_path):
    listener = Listener(lab.monitor, "eth0", tmp_path)
    assert listener.wait_for_field("interfaces") == ["eth0"]
    tunnelled = pack_mac(MONITOR) + build_outer_frame(17, build_vxlan_datagram(ARP_FRAME))[6:]
    lab.laptop.send(tunnelled, wire.add_vlan_tags(ARP_FRAME, 7))
    ((sender, first_number, segment),) = listener.wait_for_field("arp")
    assert sender == LAPTOP
    assert segment == "eth0, VLAN 7"

    lab.monitor.run_ip("link delete eth0")
    assert "capture on eth0 stopped" in listener.wait_for_field("warning")
    lab.monitor.connect_to_switch()

    def send_and_read_arp():
        lab.laptop.send(ARP_FRAME)
        return listener.read_line().get("arp")

    _, later_number, segment = wait_until(send_and_read_arp, description="capture to resume")[0]
    assert later_number > first_number
    assert segment == "eth0"

    batches = [line for line in listener.lines if "at" in line]
    assert max(after["at"] - before["at"] for before, after in pairwise(batches)) < 1
    assert [batch["files"] for batch in batches if batch["files"]] == []
    assert listener.close() == NO_LEAKS


def test_missing_interface_is_rejected(lab, tmp_path):
    listener = Listener(lab.monitor, "ward9", tmp_path)
    error = listener.wait_for_field("error")
    assert len(listener.lines) == 1
    assert "\n" not in error
    assert "cannot capture on ward9: dumpcap: " in error
    assert listener.close() == NO_LEAKS


def test_corrupt_timestamp_fraction_is_ignored(replay):
    capture = bytearray(wire.build_pcap([(5.25, ARP_FRAME)]))
    original_time = replay(bytes(capture)).summary["time"]
    capture[28:32] = (3_000_000).to_bytes(4, "little")  # as nanoseconds, it overflows tshark's integer
    assert ".25" in original_time
    assert replay(bytes(capture), *PYSHARK).summary["time"] == original_time.replace(".25", ".00")
