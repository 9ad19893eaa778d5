import subprocess

from arpwarden_training.simulator import simulate
from tests.support.environment import require_programs

PCAP_HEADER_BYTES = 24


def test_seed_determines_capture():
    capture = simulate(3, 4)
    assert simulate(3, 4) == capture
    assert simulate(4, 4) != capture


def test_tshark_finds_no_malformed_arp_or_dhcp(tmp_path):
    require_programs("tshark")
    first, *others = (simulate(0, network_index).content for network_index in range(30))
    (tmp_path / "all").write_bytes(first + b"".join(content[PCAP_HEADER_BYTES:] for content in others))
    command = ["tshark", "-nr", tmp_path / "all", "-Y", "arp || dhcp", "-Tfields", "-eframe.protocols"]
    protocol_stacks = subprocess.check_output(command, text=True).split()
    assert {stack.rpartition(":")[2] for stack in protocol_stacks} == {"arp", "dhcp"}
