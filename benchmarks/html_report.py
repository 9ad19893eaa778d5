"""Measures the cost of `--html` on 5 million packets, and the load time. Requires 2.5 GB of temporary space."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.timing import ARPWARDEN, measure_medians
from benchmarks.traffic import write_lan

CHROMIUM_OPTIONS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PAINT_TIME_SCRIPT = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1e3))))"


def measure_load_seconds(report: Path) -> float:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_OPTIONS).new_page()
        page.goto(report.as_uri())
        return page.evaluate(PAINT_TIME_SCRIPT)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        capture = Path(directory, "lan.pcap")
        report = Path(directory, "lan.html")
        replay = [ARPWARDEN, "replay", capture]
        for host_count in (250, 5000):
            write_lan(capture, 5_000_000, host_count)
            costs = measure_medians({"text": replay, "html": [*replay, "--html", report]}, rounds=3)
            added_seconds = costs["html"].seconds - costs["text"].seconds
            print(
                f"{host_count:5,} devices: {costs['text'].seconds:.2f} s, and --html adds {added_seconds:.2f} s;"
                f" report {report.stat().st_size / 1000:.0f} kB, and loads in {measure_load_seconds(report):.2f} s"
            )


if __name__ == "__main__":
    main()
