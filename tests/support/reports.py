"""Builds reports from given events, and reads HTML reports."""

import html
import re

from msgspec.structs import replace

from arpwarden import Event
from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.engine.summary import build_summary
from arpwarden.events import Total
from arpwarden.reporting.html.capture_recorder import CaptureRecorder
from arpwarden.reporting.html.report import HtmlReport
from arpwarden.reporting.text_report import TextReport

TIME = "2027-01-04T22:09:46.000000Z"


def build_event(kind, severity="medium", time=TIME, frame=7, **fields):
    return Event(kind=kind, severity=severity, time=time, frame=frame, incident=f"{kind}-{frame}", **fields)


def write_reports(html_path, events, **summary_fields):
    """Print the text report and write the HTML report of one event for each incident."""
    config = load_config(None)
    detectors = [detector.start() for detector in config.detectors]
    pipeline = Pipeline(config, detectors)
    counts = {kind: sum(event.kind == kind for event in events) for kind in {event.kind for event in events}}
    summary = build_summary(pipeline, detectors, ["ward.pcap"], [])
    summary = replace(summary, **{"incidents": counts, "packets": 100, "checked": tuple(counts)} | summary_fields)

    text_report = TextReport()
    recorder = CaptureRecorder(pipeline)
    for event in events:
        text_report.handle(event)
        recorder.add_event(event)
    text_report.summarise(summary)
    html_report = HtmlReport(str(html_path))
    html_report.add_view(recorder.build_view(summary))
    html_report.finish_report(Total(captures=1, failed=(), packets=0, incidents=counts, affected_captures={}))


def read_html_text(path):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*</style>|<.*?>", "", path.read_text())).split())


def read_tone(path):
    """Return the CSS class that colours the first verdict."""
    return re.search(r'class="verdict (\w+)', path.read_text())[1]


def read_filter(path, title):
    """Return the first display filter whose title starts with `title`."""
    return html.unescape(re.search(f"<dt>{title}.*?<code>(.*?)</code>", path.read_text())[1])
