"""Takes a screenshot of an HTML report, down to its first timeline: picture.py REPORT.html OUTPUT.png"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

WIDTH_PIXELS = 920
SCALE = 1.5
COLOUR_COUNT = 96
CHROMIUM_OPTIONS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

report_path, output_path = map(Path, sys.argv[1:])
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=[*CHROMIUM_OPTIONS, "--disable-lcd-text"]
    )
    page = browser.new_page(viewport={"width": WIDTH_PIXELS, "height": 1200}, device_scale_factor=SCALE)
    page.goto(report_path.resolve().as_uri())
    box = page.locator(".timeline").first.bounding_box()
    screenshot = page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH_PIXELS, "height": box["y"] + box["height"] + 12})
Image.open(io.BytesIO(screenshot)).convert("RGB").quantize(COLOUR_COUNT, Image.Quantize.MAXCOVERAGE).save(
    output_path, optimize=True
)
