"""Make docs/player.png: the player on the bundled example. Needs the `dev` extra, and Chromium on the PATH.

The turns are whowhen's. The words are the example's script, spread over its reference.
"""

import io
import sys
from pathlib import Path

import numpy as np
from make_example import SCRIPT, TARGET
from PIL import Image
from playwright.sync_api import sync_playwright

import whowhen
from whowhen.report.player import player_page
from whowhen.transcripts import SpokenWord, Transcript

ROOT = Path(__file__).parents[1]


def script_words() -> Transcript:
    lines = whowhen.read(TARGET.with_suffix(".rttm")).bridged(1.0)
    words = []
    for line, (_, _, text) in zip(lines, SCRIPT, strict=True):
        letters = np.cumsum([0, *map(len, text.split())])
        times = (line.start + line.duration * letters / letters[-1]).tolist()
        words += map(SpokenWord, times, times[1:], text.split())
    return Transcript(tuple(words))


def main() -> None:
    sys.path.insert(0, str(ROOT / "tests"))
    from browsing import chromium_path

    names = {"SPEAKER_00": "John", "SPEAKER_01": "Kristin", "SPEAKER_02": "Norman"}
    page = player_page(TARGET, whowhen.diarize(TARGET, speakers=4).renamed(names), script_words())
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path())
        tab = browser.new_page(viewport={"width": 1290, "height": 680}, device_scale_factor=1.5)
        tab.route("**/*", lambda route: route.fulfill(body=page, content_type="text/html"))
        tab.goto("http://localhost/")
        tab.wait_for_selector("#play:enabled")
        tab.get_by_text("Saturday,").click()
        tab.mouse.move(0, 0)
        picture = Image.open(io.BytesIO(tab.screenshot())).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(ROOT / "docs/player.png", optimize=True)


if __name__ == "__main__":
    main()
