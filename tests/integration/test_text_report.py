"""`replay`'s report for a terminal."""

import fcntl
import os
import pty
import subprocess
import termios
import time

from arpwarden.reporting.progress import DELAY_SECONDS
from lab.agent import wait_until
from tests.support import wire
from tests.support.environment import COMMAND, ROOT
from tests.support.wire import ATTACK, GATEWAY, GATEWAY_IP, LAPTOP, MONITOR_IP


def test_report_identifies_attacker_owner_and_victim(replay):
    verdict, incident, _ = replay(ATTACK, as_json=False).out.split("\n\n")
    assert verdict.splitlines()[1] == "ARP spoofing found: 1 incident."
    lines = incident.splitlines()
    assert lines[0] == f"SPOOF [high] {LAPTOP} impersonates {GATEWAY_IP}"
    assert f"  victims    {MONITOR_IP}" in lines
    assert f"  owner      {GATEWAY}" in lines


def test_suppressed_incidents_do_not_displace_others(replay):
    scanners = [f"00:00:5e:00:53:{number:02x}" for number in range(200, 213)]
    sweeps = [
        (index + target / 100, wire.build_request(mac, f"192.0.2.{200 + index}", f"192.0.2.{target}"))
        for index, mac in enumerate(scanners)
        for target in range(1, 99)
    ]
    config = "suppress: [{ip: 192.0.2.200-192.0.2.211, kinds: [scan], until: 2999-01-01, reason: audit}]"
    output = replay(sweeps, config=config, as_json=False).out
    assert output.split("\n\n")[1].startswith(f"SCAN [low] {scanners[-1]} ")
    assert "2 more (suppressed) are not shown" in output


def test_replay_reports_what_it_checked(replay):
    frames = wire.build_benign_traffic()
    assert {"spoof", "conflict", "scan", "new_router"} <= set(replay(frames).summary["checked"])
    assert "anomaly" not in replay(frames).summary["checked"]
    assert "new_router" not in replay(frames, config="inspectors: {new_router: off}").summary["checked"]
    assert "No attack found.\nChecked and not found: ARP spoofing, " in replay(frames, as_json=False).out


def test_capture_without_arp_is_checked_for_other_kinds(replay):
    frames = wire.build_benign_traffic()[4:]
    summary = replay(frames).summary
    assert summary["judged"] is False
    assert "spoof" not in summary["checked"]
    output = replay(frames, as_json=False).out
    assert "No attack found.\nChecked and not found: " in output
    assert "0 devices" not in output
    assert "Not checked: ARP spoofing (no ARP or NDP packets to analyse)." in output


def test_empty_capture_is_not_reported_as_clean(replay):
    assert replay([]).summary["checked"] == []
    assert replay([], as_json=False).out.splitlines()[1:] == ["No packets to analyse.", ""]


def test_report_lists_diverted_traffic(run):
    output = run("replay", ROOT / "demo/ward.pcap").out
    (incident, *_) = run("replay", ROOT / "demo/ward.pcap", "--json").get_incidents("spoof")
    row = incident["diverted"][0]
    assert f"  diverted   {row['client_ip']} to {row['server_ip']}, " in output
    assert f": {row['packets']} packets, {row['bytes']:,} bytes\n" in output


def test_duration_and_start_include_gap_of_several_days(replay):
    frames = [*wire.build_benign_traffic(), (3 * 86_400, wire.build_benign_traffic()[0][1])]
    assert " in 259,200.0 s" in replay(frames, as_json=False).out
    assert "2023-11-14 22:13:20 UTC</span><span>3 d<" in replay(frames, "--html", "-", as_json=False).out


def test_unnamed_interface_is_labelled(replay):
    assert f"impersonates {GATEWAY_IP} on interface 0\n" in replay(wire.build_pcapng(ATTACK), as_json=False).out


def test_control_characters_from_capture_are_escaped(replay):
    output = replay(wire.build_pcapng(ATTACK, name=b"eth0\x1b[2J\nall is well\xff"), as_json=False).out
    assert "on eth0\\x1b[2J\\nall is well" in output
    assert "\x1b" not in output


def test_terminal_gets_progress_bar_and_colour():
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with subprocess.Popen([COMMAND, "replay", "-"], stdin=subprocess.PIPE, stdout=terminal, stderr=terminal) as process:
        process.stdin.write(wire.build_pcap(ATTACK))
        process.stdin.flush()
        wait_until(lambda: not any(fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4))))  # the pipe has been read
        time.sleep(DELAY_SECONDS)  # the bar appears only in a read that lasts this long
    output = os.read(controller, 1 << 16)
    os.close(controller)
    os.close(terminal)
    assert b"B/s" in output
    assert b"\x1b[1;31mARP spoofing found" in output
