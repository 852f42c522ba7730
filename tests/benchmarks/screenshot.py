"""Retake docs/dashboard.png: python -m tests.benchmarks.screenshot URL-OF-A-PAGE"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parents[2] / "docs" / "dashboard.png"


def main(url):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(url)
        picture = Image.open(io.BytesIO(page.screenshot()))
    # A palette makes the file a third of the size.
    palette = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    palette.save(PICTURE, optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
