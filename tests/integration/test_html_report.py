"""`replay --html`, read as text and in a real browser."""

import re
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from tests.support import wire
from tests.support.environment import COMMAND, ROOT, require_programs
from tests.support.reports import read_html_text, read_tone
from tests.support.wire import ATTACK, GATEWAY, GATEWAY_IP, LAPTOP, LAPTOP_IP, MONITOR, MONITOR_IP

BROWSER_OPTIONS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
HOSTILE_TEXT = "<img src=x onerror=alert(1)>{{7*7}}'\"&amp;"
INVENTORY = f"inventory: [{{ip: {GATEWAY_IP}, mac: '{GATEWAY}', name: ward gateway, critical: true}}]"
BENIGN = wire.build_benign_traffic()
BENIGN_WITHOUT_ARP = BENIGN[4:]


@pytest.fixture(scope="module")
def browser():
    require_programs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_OPTIONS)


@pytest.fixture
def html_path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def open_report(browser, html_path):
    """Return a function that opens the report, which must make no request and cause no console message."""
    tab = browser.new_page()
    requested_urls = []
    console_messages = []
    tab.on("request", lambda request: requested_urls.append(request.url))
    tab.on("console", lambda message: console_messages.append(message.text))

    def open_report():
        tab.goto(html_path.as_uri())
        return tab

    yield open_report
    tab.close()
    assert set(requested_urls) == {html_path.as_uri()}
    assert console_messages == []


def measure_content_width(tab, viewport_width):
    tab.set_viewport_size({"width": viewport_width, "height": 800})
    return tab.evaluate("document.documentElement.scrollWidth")


def test_report_of_spoof_shows_verdict_parties_evidence_and_timeline(replay, html_path, open_report):
    result = replay(ATTACK, "--html", html_path, config=INVENTORY)
    assert result.out == replay(ATTACK, config=INVENTORY).out
    (incident,) = result.get_incidents("spoof")
    tab = open_report()
    assert tab.inner_text("h1") == "ARP spoofing found: 1 incident."
    verdict = tab.inner_text(".verdict.alarm")
    assert f"{LAPTOP}, at {LAPTOP_IP}, impersonated ward gateway ({GATEWAY_IP})" in verdict
    assert "A critical device is affected" in verdict
    victim, attacker, owner = tab.locator(".party").all_inner_texts()
    assert MONITOR_IP in victim
    assert LAPTOP in attacker
    assert GATEWAY in owner
    assert tab.locator(".reasons li").all_inner_texts() == incident["reasons"]
    assert "which switch port" in tab.inner_text(".advice")
    assert tab.locator(".devices tbody td:nth-child(2)").all_inner_texts() == [LAPTOP, GATEWAY, MONITOR]
    assert tab.locator("h2").all_inner_texts() == ["Devices observed", "What this capture could not show"]

    owner_bar = tab.locator(".track.owner .bars").bounding_box()
    suspect_bar = tab.locator(".track.suspect .bars").bounding_box()
    axis_width = tab.locator(".axis svg").bounding_box()["width"]
    assert suspect_bar["x"] == pytest.approx(owner_bar["x"] + owner_bar["width"], abs=1)
    assert owner_bar["width"] / axis_width == pytest.approx(10.5 / 28.5, abs=0.01)
    assert measure_content_width(tab, 360) <= 360
    assert 1 <= len(re.findall(rb"/Type /Page\b", tab.pdf(format="A4"))) <= 3


def test_timeline_draws_every_claim_of_a_long_attack(replay, html_path):
    """Detection samples a steady attack with a back-off, which must not show as the owner holding the address."""
    owner_replies = [(time, wire.build_reply(GATEWAY, GATEWAY_IP, MONITOR, MONITOR_IP)) for time in range(40, 200, 40)]
    replay(wire.merge_timelines(BENIGN, wire.build_poisoning(rounds=100), owner_replies), "--html", html_path)
    page = html_path.read_text()
    assert f'"100 claims by {LAPTOP}"' in page
    assert f'"6 claims by {GATEWAY}"' in page
    owner_bars = re.search(r'class="bars" d="(.*?)"', page)[1]
    seconds = [int(width) * 208.5 / 1000 for width in re.findall(r"h(\d+)", owner_bars)]
    assert seconds == pytest.approx([10.5, 0.5, 0.5, 0.5, 0.5], abs=0.25)


def test_text_and_html_reports_count_the_same_devices(replay, html_path):
    """The inventory has one of the three, and another appears on two VLANs."""
    tagged_request = wire.add_vlan_tags(wire.build_request(MONITOR, MONITOR_IP, GATEWAY_IP), 20)
    text = replay([*ATTACK, (30, tagged_request)], "--html", html_path, config=INVENTORY, as_json=False).out
    assert text.splitlines()[0].endswith(", 3 devices")
    assert "packets3 devices" in read_html_text(html_path)
    assert set(re.findall(r"<td>(00:00:5e[0-9a-f:]+)</td>", html_path.read_text())) == {GATEWAY, MONITOR, LAPTOP}


def test_hostile_text_is_escaped(run, tmp_path, html_path, open_report):
    capture = tmp_path / f"{HOSTILE_TEXT}\u202e\udcff.pcapng"
    tagged_frames = [(time, wire.add_vlan_tags(frame, 20)) for time, frame in ATTACK]
    capture.write_bytes(wire.build_pcapng(tagged_frames, name=b'"></style><script>alert(1)</script>\x1b[2J\xff')[:-5])
    invalid_file = tmp_path / f"{HOSTILE_TEXT}.txt"
    invalid_file.write_text("no capture at all")
    (tmp_path / "devices.csv").write_text(f"ip;mac;name\n{GATEWAY_IP};{GATEWAY};{HOSTILE_TEXT[:-1]}{'w' * 300}")
    (tmp_path / "site.yaml").write_text("inventory: devices.csv")
    assert run("replay", capture, invalid_file, "--config", tmp_path / "site.yaml", "--html", html_path).status == 2
    tab = open_report()
    assert tab.locator("img, script, [onerror]").count() == 0
    assert f"{HOSTILE_TEXT}\\u202e\\udcff.pcapng" in tab.inner_text(".captures")
    assert HOSTILE_TEXT[:-1] in tab.inner_text(".party.owner")
    assert "<script>alert(1)</script>\\x1b[2J" in tab.inner_text("article .source")
    assert measure_content_width(tab, 800) <= 800


def test_long_device_list_is_collapsed(replay, html_path, open_report):
    ips = [f"10.1.{index >> 8}.{index & 255}" for index in range(5000)]
    requests = [(index, wire.build_request(f"02{index:010x}", ip, "10.1.255.1")) for index, ip in enumerate(ips)]
    replay(requests, "--html", html_path)
    tab = open_report()
    assert "5,000 devices" in tab.inner_text(".verdict")
    assert tab.eval_on_selector_all(".devices td:first-child", "cells => cells.map(cell => cell.textContent)") == ips
    assert tab.eval_on_selector_all("tbody tr", "rows => rows.filter(row => row.checkVisibility()).length") == 100
    assert html_path.stat().st_size < 1_000_000


@pytest.mark.parametrize(
    ("names", "tone", "expected_text"),
    [
        (["benign", "invalid", "attack"], "alarm", "Incidents to investigate in 1 of 3 captures"),
        (["benign", "invalid", "attack"], "alarm", "invalidCould not be read"),
        (["benign", "no-arp", "invalid"], "unknown", "2 of 3 captures could not be fully checked"),
        (["benign", "benign"], "clear", "No attack found in 2 captures"),
        (["invalid"], "unknown", "No capture could be analysed"),
        (["benign"], "clear", "No attack found."),
        (["no-arp"], "unknown", "Not checked: ARP spoofing (no ARP or NDP packets to analyse)"),
    ],
)
def test_overall_verdict(run, tmp_path, html_path, names, tone, expected_text):
    (tmp_path / "benign").write_bytes(wire.build_pcap(BENIGN))
    (tmp_path / "no-arp").write_bytes(wire.build_pcap(BENIGN_WITHOUT_ARP))
    (tmp_path / "attack").write_bytes(wire.build_pcap(ATTACK))
    (tmp_path / "invalid").write_bytes(b"no capture")
    run("replay", *(tmp_path / name for name in names), "--html", html_path)
    assert read_tone(html_path) == tone
    assert expected_text in read_html_text(html_path)


def test_suppressed_spoof_does_not_raise_verdict(replay, html_path):
    config = f"suppress: [{{mac: '{LAPTOP}', until: 2030-01-01, reason: planned test}}]"
    replay(ATTACK, "--html", html_path, config=config)
    text = read_html_text(html_path)
    assert read_tone(html_path) == "clear"
    assert "No attack found, apart from suppressed incidents." in text
    assert "Reason: planned test" in text
    assert "not found: ARP spoofing" not in text
    assert "impersonated" not in text
    assert 'class="flagged"' not in html_path.read_text()


def test_visibility_limits_depend_on_capture(replay, html_path):
    def read_limits(capture, config=None):
        replay(capture, "--html", html_path, config=config)
        return read_html_text(html_path).partition("What this capture could not show")[2]

    assert f"to or from {GATEWAY}" in read_limits(BENIGN)
    assert "to or from" not in read_limits([*wire.build_benign_traffic(3), *wire.build_poisoning()])
    assert "only broadcast and multicast" in read_limits(BENIGN[:1])
    assert "no IP packets" in read_limits(BENIGN[:4])
    assert "no requests" in read_limits(wire.build_poisoning())
    assert "Part of the file." in read_limits(wire.build_pcap(ATTACK)[:-5])
    assert f"not observed: ward gateway ({GATEWAY_IP})" in read_limits(BENIGN[:1], INVENTORY)
    assert "No inventory" in read_limits(ATTACK)
    assert "No inventory" not in read_limits(ATTACK, INVENTORY)


def test_html_option_never_overwrites_capture(run, tmp_path):
    content = wire.build_pcap(ATTACK)
    capture = tmp_path / "monday.pcap"
    capture.write_bytes(content)
    run("replay", "--html", capture, capture).assert_usage_error("monday.pcap", "not overwritten")
    assert capture.read_bytes() == content
    run("replay", capture, "--html", tmp_path / "absent/report.html").assert_usage_error("absent", "existing directory")
    assert run("replay", capture, "--html", tmp_path / "report").status == 0
    assert run("replay", capture, "--html", tmp_path / "report").status == 0


def test_html_on_standard_output(replay):
    assert replay(ATTACK, "--html", "-", as_json=False).out.startswith("<!doctype html>")
    replay(ATTACK, "--html", "-").assert_usage_error("--json", "--html")


def test_html_on_full_disk(replay):
    result = replay(ATTACK, "--html", "/dev/full")
    assert result.status == 2
    assert result.err == "arpwarden: /dev/full: No space left on device\n"


def test_html_is_written_after_broken_pipe(html_path):
    command = f"'{COMMAND}' replay demo/ward.pcap --json --html '{html_path}' | true"
    assert subprocess.run(command, shell=True, cwd=ROOT, capture_output=True).stderr == b""
    assert "impersonated" in read_html_text(html_path)
