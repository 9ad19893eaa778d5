"""Renders the email that a real Alertmanager sends for two simulated gateways: fleet_screenshot.py OUTPUT.png"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from arpwarden import testing
from tests.support.alertmanager import Alertmanager, Mailbox
from tests.support.responders import start_responder

INCIDENTS = (
    {"sensor": "icu", "incident": "3f9a2c41d07be865", "severity": "critical", "name": "bedside monitor 7"},
    {"sensor": "ward-4", "incident": "b81c07e5a2d4963f", "name": "infusion pump 12"},
)
CHROMIUM_OPTIONS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-lcd-text"]


def receive_email(directory: Path) -> str:
    with Mailbox() as mailbox, Alertmanager(directory, mailbox) as server:
        server.start()
        for fields in INCIDENTS:
            responder = start_responder("alertmanager", {"url": server.url}, None, [])
            responder.handle(testing.event(**fields))
            responder.close()
        return str(mailbox.wait_for_message(f"FIRING:{len(INCIDENTS)}").get_body().get_content())


def main() -> None:
    with TemporaryDirectory() as directory, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_OPTIONS)
        page = browser.new_page(viewport={"width": 680, "height": 400})
        page.set_content(receive_email(Path(directory)))
        page.screenshot(path=sys.argv[1], full_page=True)


if __name__ == "__main__":
    main()
