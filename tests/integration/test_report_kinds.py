"""The text and HTML reports take all they say about a kind from the registry."""

import re

import pytest

from arpwarden import IncidentKind, incident_kinds, list_kinds
from arpwarden.config.loader import load_config
from arpwarden.reporting.html.view_model import MAX_INCIDENTS_PER_KIND
from tests.support.reports import build_event, read_filter, read_html_text, read_tone, write_reports
from tests.support.wire import GATEWAY_IP, LAPTOP, LAPTOP_IP, MONITOR_IP

ROGUE_CLOCK = IncidentKind(
    name="rogue_clock",
    title="Rogue <time> server",
    headline="{suspect} serves a false time as {address}",
    technique="T1070.006",
    advice="Check the clocks. Compare them with a watch.\nFind the server.",
    display_filter="ntp or ptp",
)


@pytest.fixture
def html_path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def render(html_path, capsys, monkeypatch):
    """Return a function that gives the text of both reports for a list of events."""
    load_config(None)  # registers the kinds of the built-in plugins
    monkeypatch.setitem(incident_kinds._registry, ROGUE_CLOCK.name, ROGUE_CLOCK)

    def render(events, **summary_fields):
        write_reports(html_path, events, **summary_fields)
        return capsys.readouterr().out, read_html_text(html_path)

    return render


def test_third_party_kind_is_described_from_registry(render, html_path):
    parties = {"ip": GATEWAY_IP, "suspect_mac": LAPTOP, "suspect_ip": LAPTOP_IP, "victims": (MONITOR_IP,)}
    event = build_event("rogue_clock", "high", reasons=("See frame 99.",), cited_frames=(3, 7), **parties)
    for report in render([event]):
        assert "Rogue <time> server found: 1 incident." in report
        assert f"{LAPTOP} serves a false time as {GATEWAY_IP}" in report
        assert "T1070.006" in report
        assert "Check the clocks. Compare them with a watch." in report
        assert LAPTOP_IP in report
        assert MONITOR_IP in report
    assert read_tone(html_path) == "alarm"
    assert read_filter(html_path, "Frames from the suspect") == f"(ntp or ptp) && eth.src == {LAPTOP}"
    assert read_filter(html_path, "The frames cited") == "frame.number in {3, 7}"


def test_unregistered_kind_gets_generic_title(render):
    for report in render([build_event("removed_plugin")]):
        assert "Removed plugin found: 1 incident." in report


def test_every_built_in_kind_renders_with_no_optional_field(render, html_path):
    kinds = [kind for kind in list_kinds() if kind.name not in ("new_device", "sensor")]
    required_fields = {name: {"ip": MONITOR_IP, "suspect_mac": LAPTOP} for name in ("spoof", "conflict", "changed")}
    text, html_text = render([build_event(kind.name, **required_fields.get(kind.name, {})) for kind in kinds])
    for kind in kinds:
        assert f"\n{kind.title} found: 1 incident.\n" in text
        assert f"{kind.title}1 incident" in html_text
    assert f"{len(kinds)} incidents of {len(kinds)} kinds found." in html_text
    assert html_text.count("What to do next") == len(kinds)
    assert text.count("\n  advice ") == len(kinds)
    assert "None" not in text + html_text


def test_verdict_lists_kinds_by_severity_and_those_not_found(render):
    events = [build_event("scan", "low"), build_event("conflict"), build_event("rogue_clock", "high")]
    text, html_text = render(events, checked=("spoof", "conflict", "scan", "rogue_clock"))
    assert text.splitlines()[1:5] == [
        "Rogue <time> server found: 1 incident.",
        "Address conflict found: 1 incident.",
        f"Low severity: {incident_kinds.get_kind('scan').title} (1).",
        "Checked and not found: ARP spoofing.",
    ]
    assert "2 incidents of 2 kinds found." in html_text
    assert "Checked and not found: ARP spoofing." in html_text


@pytest.mark.parametrize(("ips", "title"), [(["fe80::1"], "NDP"), (["fe80::1", GATEWAY_IP], "ARP and NDP")])
def test_spoof_verdict_names_forged_protocols(render, ips, title):
    events = [build_event("spoof", "high", frame=frame, ip=ip, suspect_mac=LAPTOP) for frame, ip in enumerate(ips)]
    for report in render(events):
        assert f"{title} spoofing found" in report


def test_protected_suspect_gets_warning(render):
    for report in render([build_event("rogue_clock", suspect_mac=LAPTOP, suspect_protected=True)]):
        assert "belongs to a router, a critical device or several hosts" in report


def test_table_input_has_rows_and_no_frames(render):
    anomaly = build_event("anomaly", time="1970", hosts=(MONITOR_IP, GATEWAY_IP))
    text, html_text = render([anomaly], rows=40, packets=0)
    for report in (text, html_text.partition("Terms.")[0]):
        assert "40 rows" in report
        assert "row 7" in report
        assert [word for word in ("frame", "Wireshark", "1970") if word in report] == []


def test_most_severe_incidents_are_shown_and_rest_counted(render, html_path):
    scans = [build_event("scan", "high" if frame == 1500 else "low", frame=frame) for frame in range(3000)]
    text, html_text = render(scans)
    assert html_path.read_text().count("<article") == MAX_INCIDENTS_PER_KIND
    assert re.search(r"UTC ?frame (\d+)", html_text)[1] == "1500"
    assert f"{3000 - MAX_INCIDENTS_PER_KIND:,} more (scan)" in html_text
    assert re.search(r"UTC, frame (\d+)", text)[1] == "1500"
    assert "2,990 more (scan)" in text
