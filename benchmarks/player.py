"""Making, opening and using the page of a three-hour recording, in headless Chromium with no GPU.

`--same-page` reuses the last run's page.
The recording is ten minutes of real speech, repeated, with its turns, 30,000 words, and a reference.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from measuring import prepare, ten_minutes
from playwright.sync_api import Browser, Page, sync_playwright
from senko_runner import CACHE

import whowhen
from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.report.player import player_page
from whowhen.transcripts import SpokenWord, Transcript

REPEATS = 18
WORDS = 30_000
TEXT = ("so", "I", "think", "that", "the", "second", "proposal,", "really,", "deserves", "another", "look.")
WHEN_PLAYABLE = """
    window.playable = new Promise((resolve) => {
        addEventListener("canplay", () => resolve(performance.now()), true);
    });
"""
WHEN_PAINTED = "performance.getEntriesByName('first-contentful-paint')[0].startTime"
# Does something in each of 120 frames, and gives the milliseconds between them.
FRAMES = """async () => {
    const times = [];
    for (let frame = 0; frame <= 120; frame++) {
        times.push(await new Promise(requestAnimationFrame));
        %s;
    }
    return times.slice(1).map((time, frame) => time - times[frame]);
}"""
WHEEL = "document.getElementById('lanes').dispatchEvent(new WheelEvent('wheel', {%s}))"
MOTIONS = {
    "scrolling the transcript": "document.getElementById('lines').scrollTop += 60",
    "zooming from three hours": WHEEL % "deltaY: -2, ctrlKey: true, clientX: 600",
    "panning": WHEEL % "deltaX: 8",
}
NEXT_FRAME = "new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))"


def make_page(data: Path, page: Path) -> None:
    samples, recording = ten_minutes(data), CACHE / "three_hours.flac"
    length = len(samples) / RATE
    if not recording.exists():
        write_audio(recording, [samples] * REPEATS)
    turns = [
        turn._replace(start=turn.start + repeat * length, end=turn.end + repeat * length)
        for turn in whowhen.diarize(samples, sample_rate=RATE)
        for repeat in range(REPEATS)
    ]
    result = whowhen.Diarization(tuple(turns), recording.stem)
    starts = [round(number * REPEATS * length / WORDS, 2) for number in range(WORDS)]
    spoken = (SpokenWord(at, round(at + 0.3, 2), TEXT[n % len(TEXT)]) for n, at in enumerate(starts))
    words = Transcript(tuple(spoken))
    reference = result.without_turns_under(0.5).bridged(0.5)
    began, cpu = time.perf_counter(), time.process_time()
    page.write_text(player_page(recording, result, words, reference), encoding="utf-8")
    print(f"{REPEATS * length / 3600:.2f} hours, {len(result):,} turns, {len(starts):,} words")
    print(f"made in {time.perf_counter() - began:.1f} s ({time.process_time() - cpu:.1f} s of CPU)")


def cpu_meter(tab: Page) -> Callable[[], float]:
    """A function that gives the milliseconds of CPU that the page's thread has used so far."""
    session = tab.context.new_cdp_session(tab)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return 1000 * next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    return busy


def edit(tab: Page, busy: Callable[[], float]) -> None:
    """Time real keys, each until the frame that shows its effect."""

    def press(what: str, *keys: str) -> None:
        waits, before = [], busy()
        for key in keys:
            began = time.perf_counter()
            tab.keyboard.press(key)
            tab.evaluate(NEXT_FRAME)
            waits.append(1000 * (time.perf_counter() - began))
        cpu = (busy() - before) / len(keys)
        print(
            f"{what}: {statistics.median(waits):.0f} ms a key, the slowest {max(waits):.0f}, {cpu:.0f} of CPU"
        )

    tab.locator("#seeker").fill("5400")
    press("going to the next turn", *"nnnn")
    press("opening a line", "Enter")
    press("typing in it", *"the quick brown fox jumps over it")
    press("ending the typing", "Enter")
    other = "2" if tab.locator("#speakers li:first-child.current").count() else "1"
    press("moving a turn, and undoing", *[other, "Control+z"] * 3)
    tab.keyboard.press("Control+f")
    press("typing in the search", *"proposal")
    tab.fill("#replace-text", "plan")
    tab.focus("#replace-all")
    press(f"replacing {tab.inner_text('#find-count').split()[-1]} matches", "Enter")
    tab.locator("#speakers input").first.fill("Renamed")
    press("renaming a speaker", "Enter")


def use_page(browser: Browser, page: Path) -> None:
    openings = []
    for run in range(5):
        with browser.new_page(viewport={"width": 1440, "height": 900}) as tab:
            # A new window is busy with its own toolbar at first.
            tab.wait_for_timeout(1000)
            tab.add_init_script(WHEN_PLAYABLE)
            busy = cpu_meter(tab)
            before = busy()
            tab.goto(page.as_uri())
            playable = tab.evaluate("playable")
            openings.append((tab.evaluate(WHEN_PAINTED), playable, busy() - before))
            if run == 0:
                for name, motion in MOTIONS.items():
                    gaps = tab.evaluate(FRAMES % motion)
                    rate = 1000 / statistics.mean(gaps)
                    print(f"{name}: {rate:.0f} frames a second, the slowest {max(gaps):.0f} ms")
                edit(tab, busy)
    painted, playable, cpu = (statistics.median(times) / 1000 for times in zip(*openings, strict=True))
    print(f"{page.stat().st_size / 1e6:.0f} MB, shown after {painted:.2f} s, playable after {playable:.2f} s")
    print(f"opening takes {cpu:.2f} s of CPU in the page's thread")


def main() -> None:
    data, page = prepare(), CACHE / "three_hours.html"
    from browsing import chromium_path

    if "--same-page" not in sys.argv:
        make_page(data, page)
    with sync_playwright() as playwright:
        use_page(playwright.chromium.launch(executable_path=chromium_path()), page)


if __name__ == "__main__":
    main()
