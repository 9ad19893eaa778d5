"""A replay connects nowhere and writes no file. No payload or name reaches any output, live or in replay."""

import lzma
import os
import re
import subprocess

import pytest

from lab.agent import wait_until
from lab.attack_lab import CLIENT_NAME
from lab.record_cases import OUTPUT_DIRECTORY
from tests.support import wire
from tests.support.attacks import build_llmnr_response
from tests.support.environment import COMMAND, require_programs
from tests.support.protocol_samples import PRIVATE_NAME, SAMPLES
from tests.support.wire import ATTACK, GATEWAY, GATEWAY_IP, MONITOR, MONITOR_IP

RECORDINGS_WITH_NAMES = {
    "dnsmasq-rogue": "rogue_dhcp",
    "dnsspoof": "dns_spoof",
    "ettercap-mdns": "name_poisoning",
    "llmnrd-wpad": "name_poisoning",
}
WRITE_CALL_PATTERN = r"O_WRONLY|O_RDWR|O_CREAT|\b(mkdir|rename|unlink|link|symlink|creat|truncate|mknod|chmod)\w*\("


def test_replay_opens_no_socket_and_writes_only_its_output(tmp_path):
    require_programs("strace")
    (tmp_path / "attack").write_bytes(wire.build_pcap(ATTACK))
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "PYTHONDONTWRITEBYTECODE": "1"}
    trace = ["strace", "-f", "-o", "calls", "-e", "trace=%network,%file"]
    out = subprocess.check_output([*trace, COMMAND, "replay", "attack"], cwd=tmp_path, env=environment, text=True)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert "ARP spoofing found" in out
    assert any("claims.onnx" in call for call in calls)
    assert [call for call in calls if re.search(rf"\b(socket|connect|send\w*)\(|{WRITE_CALL_PATTERN}", call)] == []


@pytest.mark.parametrize("name", RECORDINGS_WITH_NAMES)
def test_names_in_recorded_attacks_reach_no_report_or_evidence_file(replay, tmp_path, name):
    capture = lzma.decompress((OUTPUT_DIRECTORY / f"{name}.mirror.pcap.xz").read_bytes())
    output_directory = tmp_path / "output"
    output_directory.mkdir()
    text = replay(capture, "--verbose", "--html", output_directory / "report.html", as_json=False)
    lines = replay(capture, "--respond", "evidence", config="responders: {evidence: {path: output}}")
    assert CLIENT_NAME.encode() in capture
    assert lines.get_events(RECORDINGS_WITH_NAMES[name])
    assert list(output_directory.rglob("*.pcapng"))
    assert CLIENT_NAME not in text.out + text.err + lines.out + lines.err
    assert find_files_with_text(output_directory, CLIENT_NAME) == []


def test_live_agent_stores_and_logs_no_name(lab, start_agent, tmp_path):
    agent = start_agent("--verbose", responders={"evidence": {}}, source={"plugin": "live", "promiscuous": True})
    lab.switch.run_ip("link set bridge0 type bridge ageing_time 0")
    lab.disable_ip_checks()
    poisoned_names = [f"{PRIVATE_NAME}-{index}" for index in range(3)]
    responses = [build_llmnr_response(lab.laptop.mac, lab.laptop.address, name) for name in poisoned_names]
    lab.laptop.send(*(sample.frame for sample in SAMPLES.values()), *responses)
    wait_until(lambda: agent.get_events(kind="name_poisoning", suspect_mac=lab.laptop.mac))
    assert agent.stop() == 0
    assert list(tmp_path.rglob("*.pcapng"))
    assert find_files_with_text(tmp_path, PRIVATE_NAME) == []


def find_files_with_text(directory, text):
    """Return the files that contain `text` in any case, also in the half-byte encoding of NetBIOS."""
    netbios_text = "".join(chr(ord("A") + nibble) for byte in text.upper().encode() for nibble in divmod(byte, 16))
    pattern = re.compile(f"{text}|{netbios_text}".encode(), re.IGNORECASE)
    return [path for path in directory.rglob("*") if path.is_file() and pattern.search(path.read_bytes())]


def test_no_payload_or_host_name_reaches_the_output(replay):
    secret = b"PID|1||Roe^Jane"
    hl7 = wire.build_packet(MONITOR, GATEWAY, MONITOR_IP, GATEWAY_IP, protocol=17, body=wire.build_udp(2575, secret))
    dhcp_with_name = wire.build_dhcp_ack(MONITOR, MONITOR_IP, options=bytes([12, len(secret)]) + secret)
    samples = [(30 + index, sample.frame) for index, sample in enumerate(SAMPLES.values())]
    result = replay(wire.merge_timelines(ATTACK, [(3, hl7), (4, dhcp_with_name)], samples))
    assert result.get_events("spoof")
    assert "Roe" not in result.out + result.err
    assert PRIVATE_NAME.lower() not in (result.out + result.err).lower()
