"""What the player's tests share: a small result, fixtures that open its page, and the moves of a user."""

import pytest
from browsing import browser as browser
from playwright.sync_api import expect

from whowhen import Diarization, Turn
from whowhen.report.player import player_page
from whowhen.transcripts import SpokenWord, Transcript
from whowhen.turns import ModelId, Provenance

expect.set_options(timeout=60_000)

LATER = [Turn(16, 17, "C", 0.5), Turn(18, 36, "A", 1)]
RESULT = Diarization(
    [Turn(0, 4, "A", 0.9), Turn(4.5, 8, "A", 0.4), Turn(7, 15, "B", 0.95), *LATER],
    "talk",
    exclusive_turns=[Turn(0, 7.5, "A", 0.8), Turn(7.5, 15, "B", 0.95), *LATER],
    made_by=Provenance("neural", {"voice": ModelId("compact", "00")}, {"speakers": 3}),
    notes=("a note",),
)
STARTS = {"One": 0.2, "two.": 3, "Three.": 5, "Four.": 9, "Five.": 16.2, "Six.": 19}
WORDS = Transcript(tuple(SpokenWord(start, start + 0.4, text) for text, start in STARTS.items()))
HOSTILE = [
    "</script><script>document.title='run'</script>",
    "<img src=x>",
    "__proto__",
    "a b",
    "a_b",
    "$title\n\u202e",
]


@pytest.fixture(scope="session")
def usual(example):
    return player_page(example, RESULT, WORDS)


@pytest.fixture(scope="module")
def window(browser):
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        # The window stays open with it, which saves most of each test's time.
        context.new_page()
        yield context


@pytest.fixture
def tab(window):
    """A tab that must end with no error, and no request but for its own documents and sound."""
    with window.new_page() as tab:
        requests, complaints = [], []
        tab.on("request", lambda request: requests.append(request))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.on("pageerror", lambda error: complaints.append(error.stack))
        yield tab
        # Leaving would store whatever is still being typed.
        tab.evaluate("document.activeElement.blur(); localStorage.clear()")
    assert [own.url for own in requests if not own.is_navigation_request() and own.url[:5] != "blob:"] == []
    assert complaints == [], complaints


@pytest.fixture
def show(tab, tmp_path):
    def open_page(html):
        (path := tmp_path / "page.html").write_text(html, encoding="utf-8")
        tab.goto(path.as_uri())
        expect(tab.locator("#play")).to_be_enabled()
        return tab

    return open_page


@pytest.fixture
def download(tab, tmp_path):
    def save(format_name):
        with tab.expect_download() as waiting:
            tab.click("#download")
            tab.locator("#choices button", has_text=format_name).click()
        waiting.value.save_as(path := tmp_path / waiting.value.suggested_filename)
        return path

    return save


def names(page):
    return page.locator("#speakers input").evaluate_all("fields => fields.map(field => field.value)")


def lines(page):
    texts = (page.locator(f".line {part}").all_text_contents() for part in (".name", "p"))
    return [(name, text.strip()) for name, text in zip(*texts, strict=True)]


def playhead(page):
    return page.locator("audio").evaluate("audio => audio.currentTime")


def on_lane(page, lane, seconds):
    box, length = page.locator("#lanes").bounding_box(), float(page.get_attribute("#seeker", "max"))
    return box["x"] + box["width"] * seconds / length, box["y"] + box["height"] * (lane + 0.5) / len(
        names(page)
    )


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def rename(page, place, name):
    page.locator("#speakers input").nth(place).fill(name)
    press(page, "Enter")


def select(page, first, last=None):
    """Drag over the words from `first` to `last`."""
    start, end = (page.get_by_text(word, exact=True).bounding_box() for word in (first, last or first))
    page.mouse.move(start["x"] + 2, start["y"] + 8)
    page.mouse.down()
    page.mouse.move(end["x"] + end["width"] - 2, end["y"] + 8, steps=2)
    page.mouse.up()
    expect(page.locator("#selection-bar")).to_be_visible()


def seek(page, seconds):
    page.locator("#seeker").fill(str(seconds))


def wait_until_stopped(page):
    page.locator("audio").evaluate(
        "audio => audio.paused || new Promise((resolve) => audio.addEventListener('pause', resolve))"
    )
