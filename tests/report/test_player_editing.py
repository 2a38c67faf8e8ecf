"""Editing words and turns in the player, in Chromium, and what the Python code makes of the download."""

import json
import random
import shutil
from collections import Counter
from itertools import pairwise

import pytest
import webvtt
from playing import HOSTILE, lines, on_lane, press, rename, seek, select
from playing import browser as browser
from playing import download as download
from playing import show as show
from playing import tab as tab
from playing import usual as usual
from playing import window as window
from playwright.sync_api import expect

import whowhen
from whowhen import Diarization, Turn
from whowhen.evaluation import score
from whowhen.report.player import player_data, player_page, player_shell
from whowhen.transcripts import SpokenWord, Transcript
from whowhen.transcripts.transcript import parse_download
from whowhen.transcripts.writers import render

TURNS = [Turn(0, 6, "A", 0.9), Turn(6, 12, "B", 0.9), Turn(20, 24, "A", 0.9)]
RESULT = Diarization(TURNS, "talk", exclusive_turns=TURNS)
SAID = {0: "The cat sat on my mat.", 6: "A Cat? Which catalogue is that?", 20: "Ours, of course, yes."}
WORDS = Transcript(
    tuple(
        SpokenWord(start + n, start + n + 0.8, word)
        for start, text in SAID.items()
        for n, word in enumerate(text.split())
    ),
    language="en",
)
ORIGINAL = list(zip("ABA", SAID.values(), strict=True))
# What a paste would get.
WATCH_COPYING = """addEventListener("copy", ({clipboardData: data}) => {
    window.copied = [data.getData("text/plain"), data.getData("text/html")];
})"""


@pytest.fixture(scope="module")
def html(example):
    return player_page(example, RESULT, WORDS)


@pytest.fixture
def page(show, html):
    page = show(html)
    page.on("dialog", lambda dialog: dialog.accept())
    return page


@pytest.fixture
def corrected(download):
    """The result and the transcript in the download."""
    return lambda: parse_download((path := download("json")).read_text(encoding="utf-8"), path)


def assert_survives_a_reload_and_undoes(page, edits):
    shown = lines(page), page.inner_text("#summary")
    page.reload()
    assert (lines(page), page.inner_text("#summary")) == shown
    press(page, *["Control+z"] * edits)
    assert (lines(page), page.is_disabled("#undo")) == (ORIGINAL, True)
    press(page, *["Control+y"] * edits)
    assert (lines(page), page.inner_text("#summary")) == shown


def retype(page, word, text):
    page.get_by_text(word, exact=True).dblclick()
    press(page, "Control+a")
    page.keyboard.insert_text(text)
    press(page, "Enter")


def test_words_are_typed_in_place_and_the_others_keep_their_times(page, corrected):
    page.get_by_text("cat", exact=True).dblclick()
    page.keyboard.type("dog 2")
    # A click in another line goes on there, and keys that edit turns are now only letters.
    page.get_by_text("Ours,").click()
    press(page, "End")
    page.keyboard.type(" Truly\n")
    retype(page, "Which", "So, a Cat? Which that?")
    assert [text for _, text in lines(page)] == [
        "The dog 2 sat on my mat.",
        "So, a Cat? Which that?",
        "Ours, of course, yes. Truly",
    ]
    result, transcript = corrected()
    assert (result.turns, transcript.language) == (RESULT.turns, "en")
    times = {word.text: word[:2] for word in transcript.words}
    assert (times["dog"], times["2"], times["Truly"]) == ((1, 1.6), (1.6, 1.8), (23.8, 23.8))
    assert all(times[word.text] == word[:2] for word in WORDS.words if word.text in times)
    assert_survives_a_reload_and_undoes(page, 3)


def test_what_is_being_typed_survives_a_reload(page):
    page.locator("#speakers input").first.click()
    page.keyboard.type("Ann")
    page.reload()
    page.get_by_text("sat").click()
    press(page, "Enter")
    page.keyboard.type("slept")
    press(page, "Control+Enter")
    expect(page.locator("#play")).to_have_attribute("aria-label", "Pause")
    page.reload()
    assert lines(page)[0] == ("Ann", "The cat slept on my mat.")


def test_a_double_click_after_the_words_types_at_their_end(page):
    page.locator(".line p").first.dblclick()
    page.keyboard.type(" so it is\n")
    assert lines(page) == [("A", "The cat sat on my mat. so it is"), *ORIGINAL[1:]]


def test_typing_that_comes_to_nothing_is_no_edit(page):
    retype(page, "sat", " The cat  sat on my mat. ")
    assert (lines(page), page.is_disabled("#undo")) == (ORIGINAL, True)
    page.get_by_text("mat.").click()
    press(page, "Backspace")
    assert lines(page) == ORIGINAL
    expect(page.locator("#time")).to_have_text("0:05")


def test_words_without_spaces_keep_their_times(show, example, corrected):
    words = [SpokenWord(n, n + 1, text, before="") for n, text in enumerate(["今天", "天气", "很", "好。"])]
    retype(show(player_page(example, RESULT, Transcript(tuple(words)))), "很", "今天天气不太好。")
    words[2] = words[2]._replace(text="不太")
    assert corrected()[1].words == tuple(word._replace(speaker="A") for word in words)


def test_find_and_replace(page, corrected):
    press(page, "Control+f")
    page.keyboard.type("cat\n")
    assert (page.inner_text("#find-count"), page.inner_text(".chosen")) == ("2 of 3", "Cat?")
    page.check("#whole-words")
    assert page.locator(".found").all_inner_texts() == ["cat", "Cat?"]
    page.fill("#replace-text", "$& cat")
    page.click("#replace")
    assert page.inner_text(".chosen") == "Cat?"
    page.check("#match-case")
    assert page.inner_text("#find-count") == "1 of 1"
    page.uncheck("#whole-words")
    page.fill("#find-text", "(")
    assert page.inner_text("#find-count") == "No match"
    for old, new in (("cat", "dog"), (", of course", "")):
        page.fill("#find-text", old)
        page.fill("#replace-text", new)
        page.click("#replace-all")
    assert corrected()[1].text == "The $& dog sat on my mat. A Cat? Which dogalogue is that? Ours, yes."
    assert_survives_a_reload_and_undoes(page, 3)


def test_selected_words_go_to_another_speaker_or_are_deleted(page, corrected):
    select(page, "sat", "on")
    assert page.inner_text("#selected-count") == "2 words"
    press(page, "2")
    select(page, "mat.", "Cat?")
    page.click("#give-words")
    page.locator("#choices").get_by_text("Somebody new").click()
    page.keyboard.type("Cy\n")
    select(page, "of", "course,")
    page.click("#delete-words")
    shown = [("A", "The cat"), ("B", "sat on"), ("A", "my"), ("Cy", "mat. A Cat?")]
    assert lines(page) == [*shown, ("B", "Which catalogue is that?"), ("A", "Ours, yes.")]
    result, transcript = corrected()
    assert [(line.speaker, line.text) for line in transcript.lines] == lines(page)
    cut = [(0, 1.9, "A", 0.9), (1.9, 3.9, "B", None), (3.9, 4.9, "A", 0.9), (4.9, 6, "Cy", None)]
    assert (
        result.turns == result.exclusive_turns == (*cut, (6, 7.9, "Cy", None), (7.9, 12, "B", 0.9), TURNS[2])
    )
    assert_survives_a_reload_and_undoes(page, 4)


def test_turns_are_split_trimmed_deleted_and_added(page, corrected):
    page.get_by_text("Which").click()
    page.click("#split")
    press(page, "1")
    page.get_by_text("Ours,").click()
    page.click("#delete-turn")
    # In a pause, the turn before it grows.
    seek(page, 13)
    page.click("#trim-end")
    seek(page, 15)
    press(page, "t", "2")
    page.click("#add-words")
    page.keyboard.type("Mine too.\n")
    page.mouse.move(*on_lane(page, 1, 17))
    page.mouse.down()
    page.mouse.move(*on_lane(page, 1, 18.5), steps=2)
    page.mouse.up()
    page.mouse.dblclick(*on_lane(page, 0, 30))
    result, transcript = corrected()
    expected = [(0, 6, "A"), (6, 8, "B"), (8, 13, "A"), (15, 18.5, "B"), (30, 32, "A")]
    for turns in (result.turns, result.exclusive_turns):
        assert [turn[:3] for turn in turns] == [pytest.approx(turn, abs=0.05) for turn in expected]
    assert [(line.speaker, line.text) for line in transcript.lines] == lines(page)
    assert lines(page)[1:] == [("B", "A Cat?"), ("A", "Which catalogue is that?"), ("B", "Mine too.")]
    assert_survives_a_reload_and_undoes(page, 9)


def test_words_follow_a_boundary_that_is_moved(page):
    seek(page, 7.9)
    press(page, "i")
    assert lines(page) == ORIGINAL
    seek(page, 7.89)
    press(page, "o")
    assert lines(page)[:2] == [("A", "The cat sat on my mat. A Cat?"), ("B", "Which catalogue is that?")]


def test_typed_markup_stays_text_in_the_page_the_downloads_and_the_clipboard(page, corrected, download):
    typed = " ".join(HOSTILE[:3])
    retype(page, "sat", typed)
    rename(page, 0, "<i>Ann")
    page.reload()
    assert (lines(page)[0], page.title(), page.locator("img").count()) == (("<i>Ann", typed), "talk", 0)
    transcript = corrected()[1]
    assert transcript.lines[0].text == typed
    page.evaluate(WATCH_COPYING)
    page.click("#copy")
    text, markup = page.evaluate("copied")
    assert text == download("text").read_text(encoding="utf-8") == render(transcript, "txt")
    pasted = page.evaluate(
        """markup => [...new DOMParser().parseFromString(markup, "text/html").body.querySelectorAll("*")]
            .map((node) => [node.localName, node.textContent])""",
        markup,
    )
    assert [tag for tag, _ in pasted] == ["p", "b"] * 3
    assert [words for tag, words in pasted if tag == "p"] == text.splitlines()
    select(page, "that?", "Ours,")
    press(page, "Control+c")
    assert [line.partition("] ")[2] for line in page.evaluate("copied")[0].splitlines()] == [
        "B: that?",
        "<i>Ann: Ours,",
    ]


def test_lines_break_where_the_python_code_breaks_them(show, example, corrected, download):
    # The rule needs minutes of words, and does not mind that they outlast the sound.
    draw, words, time = random.Random(0), [], 0.0
    for number in range(1500):
        ends = ["end.", "Dr.", "so?”", "好。"] if number < 1000 else ["Mrs."]
        text = draw.choice(ends) if draw.random() < 0.1 else "word"
        words.append(SpokenWord(time, time + 0.2, text, before=draw.choice([" ", " ", "\n", ""])))
        time = round(time + (draw.choice([3.1, 3.2, 3.3]) if number % 400 == 399 else 0.3), 2)
    page = show(player_page(example, RESULT, Transcript(tuple(words))))
    transcript = corrected()[1]
    assert lines(page) == [(line.speaker, line.text) for line in transcript.lines]
    assert download("text").read_text(encoding="utf-8") == render(transcript, "txt")


def test_view_shows_the_download_as_the_page_showed_it(page, show, example, download, cli, tmp_path):
    audio = shutil.copy(example, tmp_path / "talk.opus")
    select(page, "sat")
    press(page, "2")
    retype(page, "catalogue", "A Cat? Which list is that?")
    shown = lines(page)
    download("json")
    cli("view", audio, "-o", again := tmp_path / "again.html")
    assert "catalogue" not in again.read_text(encoding="utf-8")
    assert lines(show(again.read_text(encoding="utf-8"))) == shown


# Makes random edits of every kind.
EDIT_AT_RANDOM = """(draws) => {
    const pick = (items) => items[Math.floor(draws.pop() * items.length)];
    const all = (selector) => [...document.querySelectorAll(selector)];
    while (draws.length > 10) {
        const [seeker, words] = [document.querySelector("#seeker"), all(".line p span")];
        seeker.value = 36 * draws.pop();
        seeker.dispatchEvent(new Event("input"));
        const first = words.indexOf(pick(words));
        const last = words[Math.min(first + pick([0, 1, 5]), words.length - 1)];
        if (draws.pop() < 0.4) getSelection().setBaseAndExtent(words[first], 0, last, 1);
        const key = pick(["1", "2", "3", "s", "i", "o", "t", "Delete", "Enter", "Enter", "e", "e"]);
        for (const next of key === "e" ? "ef" : [key])
            document.body.dispatchEvent(new KeyboardEvent("keydown", {key: next, bubbles: true}));
        if (key === "t") pick(all("#menu[open] button"))?.click();
        if (key === "Enter") document.execCommand("insertText", false, pick(["", "x", "x y z", " "]));
        document.activeElement.blur();
        getSelection().removeAllRanges();
    }
}"""


@pytest.mark.slow
def test_any_run_of_edits_gives_a_sound_download_and_undoes(show, example, corrected):
    reference = whowhen.read(example.with_suffix(".rttm"))
    turns = [Turn(2 * n, 2 * n + 2.4, "ABC"[n % 3], 0.9) for n in range(17)]
    result = Diarization(turns, exclusive_turns=[turn._replace(end=turn.start + 2) for turn in turns])
    words = Transcript(tuple(SpokenWord(n / 5, (n + 1) / 5, f"w{n}") for n in range(180)))
    page, draw = show(player_page(example, result, words, reference)), random.Random(0)
    before = corrected()
    page.evaluate(EDIT_AT_RANDOM, [draw.random() for _ in range(700)])
    result, transcript = corrected()
    assert [(line.speaker, line.text) for line in transcript.lines] == lines(page)
    assert set(transcript.speakers) <= set(result.speakers)
    assert all(first.start <= second.start for first, second in pairwise(transcript.words))
    assert all(first.end <= second.start for first, second in pairwise(result.exclusive_turns))
    leads = score(result, result.exclusive())
    assert (leads.false_alarm, leads.confusion) == pytest.approx((0, 0), abs=1e-6)
    assert int(page.inner_text("#edit-state").split()[0]) > 50
    page.locator("#undo").evaluate("undo => { while (!undo.disabled) undo.click(); }")
    assert corrected() == before


def interview_words(path):
    rows = [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()]
    return Transcript(tuple(SpokenWord(float(row[0]), float(row[1]), row[4]) for row in rows))


# Moves each turn in turn, and gives the speakers that the page then shows for the words, and the download.
MOVE_EACH_TURN = """(count) => {
    const press = (key, more) =>
        document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true, ...more}));
    const [first] = [...document.querySelectorAll("#speakers input")].map((field) => field.value);
    return Array.from({length: count}, () => {
        press(document.querySelector("#reassign .name").textContent === first ? "2" : "1");
        const shown = [...document.querySelectorAll(".line p span")]
            .map((word) => word.closest(".line").querySelector(".name").textContent);
        const json = player.json();
        press("z", {ctrlKey: true});
        press("n");
        return [shown.join(), json];
    });
}"""


def subtitled_speakers(text):
    cues = webvtt.from_string(text)
    return ",".join(cue.voice for cue in cues for _ in cue.text.removeprefix(f"{cue.voice}:").split())


@pytest.mark.slow
def test_moving_any_turn_gives_the_subtitles_the_speakers_that_the_page_showed(
    tab, data, diarizer, cli, tmp_path
):
    audio = shutil.copy(data / "interviews/CAR0001.mp3", tmp_path)
    result, words = diarizer(audio), interview_words(data / "interviews/CAR0001.words.tsv")
    opened = json.loads(json.dumps(player_data(result, None, words)))
    (shell := tmp_path / "shell.html").write_text(player_shell(), encoding="utf-8")
    tab.goto(shell.as_uri())
    tab.evaluate(
        "data => player.open({file: new Blob(['no sound']), data})",
        opened,
    )
    moves = tab.evaluate(MOVE_EACH_TURN, len(result))
    assert len({shown for shown, _ in moves}) > len(result) / 2
    for shown, document in moves:
        assert subtitled_speakers(render(parse_download(document, tmp_path)[1], "vtt")) == shown
    # The command is given the turns of a word or two, which attribution would hand back to their neighbours.
    counts = Counter(opened["word_turns"])
    for number in sorted(counts, key=counts.get)[:4]:
        shown, document = moves[number]
        (tmp_path / "CAR0001.json").write_text(document, encoding="utf-8")
        assert subtitled_speakers(cli("transcribe", audio, "--format", "vtt").stdout) == shown
