"""The player page, used in Chromium as a person would."""

import json
import random
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from playing import (
    HOSTILE,
    RESULT,
    WORDS,
    lines,
    names,
    on_lane,
    playhead,
    press,
    rename,
    seek,
    wait_until_stopped,
)
from playing import browser as browser
from playing import download as download
from playing import show as show
from playing import tab as tab
from playing import usual as usual
from playing import window as window
from playwright.sync_api import expect

import whowhen
from whowhen import Diarization, Turn
from whowhen.corpus import load_corpus
from whowhen.evaluation import score
from whowhen.report.player import player_data, player_page, player_shell
from whowhen.transcripts import SpokenWord, Transcript

PHONE = {"width": 360, "height": 640}
# The visible buttons that a finger could miss, and those that lie outside the window.
MISFITS = """() => [...document.querySelectorAll("button")].filter((button) => {
    const box = button.getBoundingClientRect();
    const scrolls = button.closest("#lines, #speakers");
    const outside = box.right > innerWidth || (box.bottom > innerHeight && !scrolls);
    return button.checkVisibility() && (Math.min(box.width, box.height) < 44 || outside);
}).map((button) => button.outerHTML)"""


def test_it_plays_and_seeks_and_the_transcript_follows(show, usual):
    page = show(usual)
    assert page.locator(".share").all_inner_texts() == ["74%", "23%", "3%"]
    page.mouse.click(*on_lane(page, 1, 8.7))
    assert playhead(page) == pytest.approx(8.7, abs=0.05)
    page.click("#play")
    expect(page.locator(".line span.current")).to_have_text("Four.")
    press(page, "Space")
    expect(page.locator("#play")).to_have_attribute("aria-label", "Play")
    assert 9 <= playhead(page) < 16
    page.get_by_text("Six.").click()
    press(page, "ArrowLeft", "]")
    assert playhead(page) == pytest.approx(14)
    expect(page.locator("#reassign")).to_have_text("B")
    expect(page.locator("#speed")).to_have_text("1.25×")


def test_zooming_changes_where_a_click_leads(show, usual):
    page = show(usual)
    press(page, "+")
    page.mouse.click(*on_lane(page, 0, 20))
    assert playhead(page) == pytest.approx(10, abs=0.05)


def test_an_unedited_result_comes_back_whole(show, usual, download):
    show(usual)
    path = download("json")
    assert path.name == "talk.json"
    assert whowhen.read(path) == replace(RESULT, duration=pytest.approx(37.1, abs=0.5))
    assert download("rttm").read_text() == whowhen.formats.render(RESULT, "rttm")


def test_renaming_and_merging_reach_the_transcript_and_the_downloads(show, usual, download):
    page = show(usual)
    rename(page, 0, "  Zoë  Ng ")
    page.locator("#speakers .merge").nth(1).click()
    page.locator("#choices button", has_text="Zoë Ng").click()
    assert names(page) == ["Zoë Ng", "C"]
    assert [name for name, _ in lines(page)] == ["Zoë Ng", "Zoë Ng", "C", "Zoë Ng"]
    corrected = whowhen.read(download("json"))
    assert [turn[:2] for turn in corrected] == [(0, 4), (4.5, 15), (16, 17), (18, 36)]
    assert corrected.exclusive_turns == RESULT.renamed({"A": "Zoë Ng", "B": "Zoë Ng"}).exclusive_turns
    assert whowhen.read(download("rttm")).totals == {"Zoë_Ng": 32.5, "C": 1}
    rename(page, 1, "Zoë Ng")
    assert names(page) == ["Zoë Ng"]
    rename(page, 0, " ")
    press(page, "Control+z", "Control+z", "Control+z", "Control+Shift+z")
    assert names(page) == ["Zoë Ng", "B", "C"]


def test_the_commands_take_a_download_that_lies_beside_its_audio(show, example, download, cli, tmp_path):
    audio = shutil.copy(example, tmp_path / "a talk.opus")
    rename(show(player_page(audio, replace(RESULT, name="a talk"))), 1, "Bo Li")
    rttm = download("rttm")
    assert [own.reference.speakers for own in load_corpus(tmp_path)] == [("A", "Bo_Li", "C")]
    assert json.loads(cli("score", rttm, download("json"), "--json").stdout)["total"]["der"] == 0
    (words := tmp_path / "words.ctm").write_text("talk 1 9 1 Hello.")
    assert "Bo Li: Hello." in cli("transcribe", audio, "--words", words).stdout


def test_doubtful_turns_are_settled_by_keyboard(show, usual, download):
    page = show(usual)
    assert page.locator(".unsure").all_text_contents() == ["Three.", "Five."]
    press(page, "d", "3", "d")
    # It stops at the turn's end, so that the next key still means this turn.
    wait_until_stopped(page)
    expect(page.locator("#time")).to_have_text("0:17")
    press(page, "c")
    expect(page.locator("#next-doubtful")).to_be_hidden()
    assert lines(page)[:3] == [("A", "One two."), ("C", "Three."), ("B", "Four.")]
    corrected = whowhen.read(download("json"))
    assert corrected.turns[1:4] == (Turn(4.5, 8, "C"), RESULT.turns[2], Turn(16, 17, "C"))
    assert corrected.exclusive_turns[:2] == (Turn(0, 4.5, "A", 0.8), Turn(4.5, 7.5, "C"))


def test_turns_are_reassigned_by_dragging_and_from_the_transcript(show, usual):
    page = show(usual)
    page.mouse.move(*on_lane(page, 0, 25))
    page.mouse.down()
    page.mouse.move(*on_lane(page, 1, 25))
    page.mouse.up()
    page.locator(".who").first.click()
    page.locator("#choices").get_by_text("Somebody new").click()
    page.keyboard.type("Dana 2\n")
    assert lines(page) == [("Dana 2", "One two. Three."), ("B", "Four."), ("C", "Five."), ("B", "Six.")]
    assert names(page) == ["B", "C", "Dana 2"]


def test_edits_survive_leaving_the_page(show, usual, download):
    page, asked = show(usual), []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    page.locator("#speakers input").first.click()
    page.keyboard.type("Ann\n")
    page.reload()
    assert (asked, names(page)) == (["beforeunload"], ["Ann", "B", "C"])
    download("rttm")
    page.reload()
    page.click("#undo")
    assert (len(asked), names(page)) == (1, ["A", "B", "C"])


def test_edits_that_the_page_of_release_0_2_0_stored_are_restored(show, usual, download):
    # What that page wrote for RESULT: a rename, a turn for somebody new, a merge, and then its RTTM.
    old = json.loads(Path(__file__).with_name("edits-0.2.0.json").read_bytes())
    page = show(usual)
    page.on("dialog", lambda dialog: dialog.accept())
    page.evaluate("stored => Object.assign(localStorage, stored)", old["localStorage"])
    page.reload()
    assert page.inner_text("#edit-state") == "4 edits, downloaded"
    assert lines(page)[:2] == [("Zoë", "One two."), ("Dana", "Three.")]
    assert download("rttm").read_text(encoding="utf-8") == old["rttm"]
    press(page, *["Control+z"] * 4)
    page.reload()
    assert names(page) == ["A", "B", "C"]


def test_it_says_when_edits_cannot_be_stored(show, usual):
    page = show(usual)
    expect(page.locator("#unstored")).to_be_hidden()
    page.evaluate(
        """() => { for (let size = 1 << 23; size >= 1; size /= 2) {
            try { localStorage.setItem(size, "x".repeat(size)); } catch {}
        } }"""
    )
    rename(page, 0, "Ann")
    expect(page.locator("#unstored")).to_be_visible()
    page.evaluate("localStorage.clear()")
    page.on("dialog", lambda dialog: dialog.accept())
    page.add_init_script("Storage.prototype.getItem = Storage.prototype.setItem = () => { throw Error(); }")
    page.reload()
    expect(page.locator("#unstored")).to_contain_text("cannot store your edits")
    rename(page, 0, "Ann")
    assert names(page) == ["Ann", "B", "C"]


def test_space_presses_a_focused_button_and_plays_after_a_click(show, usual):
    page = show(usual)
    page.focus("#speed")
    press(page, "Space")
    expect(page.locator("#speed")).to_have_text("1.25×")
    assert page.get_attribute("#play", "aria-label") == "Play"
    page.click("#zoom-in")
    press(page, "Space")
    expect(page.locator("#play")).to_have_attribute("aria-label", "Pause")


def test_hostile_names_and_words_stay_text(show, example, download):
    result = Diarization([Turn(5 * n, 5 * n + 4, name) for n, name in enumerate(HOSTILE)], "<!--<script> $x")
    words = Transcript(tuple(SpokenWord(5 * n + 1, 5 * n + 2, text) for n, text in enumerate(HOSTILE)))
    page = show(player_page(example, result, words, result))
    assert lines(page) == list(zip(HOSTILE, HOSTILE, strict=True))
    assert (page.title(), page.locator("img").count()) == (result.name, 0)
    assert json.loads(download("json").read_bytes())["speakers"] == dict.fromkeys(HOSTILE, 4)
    assert download("rttm").read_text(encoding="utf-8") == whowhen.formats.render(result, "rttm")


def test_the_policy_stops_requests(window, usual):
    with window.new_page() as page:
        page.route("**/*", lambda route: route.fulfill(body=usual, content_type="text/html"))
        page.goto("http://localhost/page")
        assert page.evaluate("fetch('/other').then(() => 'sent', () => 'refused')") == "refused"


def random_labels(seed, speakers):
    draw = random.Random(seed)
    starts = [round(draw.uniform(0, 34), 2) for _ in range(80)]
    return Diarization(
        [Turn(at, at + draw.randint(1, 25) / 10, f"S{draw.randrange(speakers)}") for at in starts]
    )


@pytest.mark.parametrize(("found", "expected"), [(25, 9), (6, 14)])
def test_errors_equal_the_scorers_and_follow_edits(show, example, download, found, expected):
    result, reference = random_labels(1, found), random_labels(2, expected)
    page = show(player_page(example, result, reference=reference))

    def assert_shows(tally):
        shown = [float(text.rstrip("%")) for text in page.locator("#figures dd").all_inner_texts()]
        assert shown == pytest.approx([tally.der, tally.miss, tally.false_alarm, tally.confusion], abs=0.051)

    assert_shows(score(reference, result))
    press(page, "m", "3", "n", "n", "1")
    assert len(names(page)) < len(result.speakers)
    assert_shows(score(reference, whowhen.read(download("rttm"))))
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_each_error_is_described_marked_played_and_fixed(show, example, download):
    result = Diarization([Turn(0, 6, "A"), Turn(8, 20, "B"), Turn(22, 23, "A"), Turn(24, 36, "A")])
    expected = [
        (0, 6.5, "Ann"),
        (8, 12, "Bo"),
        (12, 13, "Ann"),
        (13, 19, "Bo"),
        (21, 21.5, "Cy"),
        (24, 36, "Ann"),
    ]
    reference = Diarization([Turn(*turn) for turn in expected])
    page = show(player_page(example, result, reference=reference))
    press(page, "e")
    assert playhead(page) < 6.5 + 0.7
    wait_until_stopped(page)
    assert float(page.input_value("#seeker")) == pytest.approx(6.5 + 0.7)
    assert page.inner_text("#error-place") == "Error 1 of 5"
    # The keys work on the error, and an undo brings it back.
    press(page, "2")
    assert whowhen.read(download("json")).turns[1] == Turn(6, 6.5, "B")
    press(page, "Control+z")
    said = []
    for _ in range(5):
        expect(page.locator("#error-mark")).to_be_in_viewport()
        said.append(page.inner_text("#error-facts"))
        page.click("#fix-error")
        press(page, "e")
    assert said == [
        "Missed 0:06.0 to 0:06.5; the reference has Ann (A here)",
        "Confused 0:12.0 to 0:13.0; the reference has Ann (A here), not B",
        "False alarm 0:19.0 to 0:20.0 for B; the reference has nobody",
        "Missed 0:21.0 to 0:21.5; the reference has Cy (nobody here)",
        "False alarm 0:22.0 to 0:23.0 for A; the reference has nobody",
    ]
    assert whowhen.read(download("json")).turns == reference.renamed({"Ann": "A", "Bo": "B"}).turns
    assert (page.inner_text("#der"), page.inner_text("#error-count")) == ("0.0%", "0 errors")


@pytest.mark.slow
def test_every_stop_in_a_real_recording_can_be_fixed(show, data, diarizer, download):
    audio = data / "real/web_interview.flac"
    reference, result = whowhen.read(audio.with_suffix(".rttm")), diarizer(audio)
    page = show(player_page(audio, result, reference=reference))
    for _ in range(int(page.inner_text("#error-count").split()[0])):
        press(page, "e")
        assert "; the reference has " in page.inner_text("#error-facts")
        press(page, "f")
    assert page.inner_text("#error-count") == "0 errors"
    after = score(reference, whowhen.read(download("json")))
    assert float(page.inner_text("#der").rstrip("%")) == pytest.approx(after.der, abs=0.051)
    assert after.der < score(reference, result).der


def test_a_doubtful_turn_is_visited_only_if_it_can_be_heard(show, example):
    page = show(player_page(example, Diarization([Turn(1, 1.02, "A", 0.1), Turn(5, 5.3, "B", 0.1)])))
    assert page.inner_text("#doubtful-count") == "1 doubtful"
    page.evaluate("addEventListener('play', (event) => (window.from = event.target.currentTime), true)")
    press(page, "d")
    wait_until_stopped(page)
    assert (page.evaluate("from"), float(page.input_value("#seeker"))) == pytest.approx((4.3, 6), abs=0.4)
    assert page.inner_text("#reassign") == "B"


def test_fourteen_speakers_all_show_or_are_counted(show, example):
    result = Diarization([Turn(2 * n, 2 * n + 2, f"S{n}") for n in range(14)])
    page = show(player_page(example, result))
    expect(page.locator("#lane-names li").last).to_be_in_viewport(ratio=1)
    expect(page.locator("#speakers li").last).to_be_in_viewport(ratio=1)
    for size in ({"width": 1200, "height": 800}, PHONE):
        page.set_viewport_size(size)
        press(page, "g")
        for choice in page.locator("#choices button").all():
            expect(choice).to_be_in_viewport(ratio=1)
        press(page, "ArrowUp")
        assert page.locator("#choices :focus .name").inner_text() == "Somebody new"
        press(page, "ArrowUp", "Enter")
        assert page.inner_text("#reassign") == "S13"
        press(page, "Control+z")
    page.get_by_role("button", name="Speakers").click()
    more = page.locator("#speakers + .more")
    expect(more).to_have_text(re.compile(r"^↓ \d+ more$"))
    more.click()
    expect(more).to_have_text(re.compile(r"^↑ \d+ more$"))
    page.get_by_role("button", name="Timeline").click()
    expect(page.locator("#lane-names li").last).to_be_in_viewport(ratio=1)
    page.set_viewport_size(PHONE | {"height": 500})
    expect(page.locator("#lane-track + .more")).to_have_text(re.compile(r"^↓ \d+ more$"))


def test_a_phone_keeps_the_spoken_word_and_the_pause_button_in_sight(show, example):
    turns = [Turn(n, n + 1, "AB"[n % 2], 0.5) for n in range(36)]
    words = Transcript(tuple(SpokenWord(n / 20, (n + 1) / 20, f"word{n}") for n in range(720)))
    page = show(player_page(example, Diarization(turns), words, Diarization(turns[1:])))
    page.set_viewport_size(PHONE)
    seek(page, 20)
    page.click("#play")
    expect(page.locator("#time")).to_have_text(re.compile(r"0:(2[3-9]|3)"))
    page.click("#play")
    expect(page.locator(".line span.current")).to_be_in_viewport(ratio=0.9)
    for step in ("#find", "#panes [value=speakers]", "#next-error", "#leave-error", "#panes [value=words]"):
        page.click(step)
        assert page.evaluate(MISFITS) == []
        assert page.evaluate("document.documentElement.scrollHeight") == PHONE["height"]
        expect(page.locator("#play")).to_be_in_viewport(ratio=1)


def test_a_long_transcript_scrolls_to_the_playhead(show, example):
    turns = [Turn(n / 10, (n + 1) / 10, "AB"[n % 2]) for n in range(360)]
    words = Transcript(tuple(SpokenWord(*turn[:2], f"w{n}.") for n, turn in enumerate(turns)))
    page = show(player_page(example, Diarization(turns), words))
    page.mouse.click(*on_lane(page, 0, 30))
    expect(page.locator(".line.current")).to_be_in_viewport()
    page.locator("#lines").evaluate("lines => lines.scrollTo(0, 0)")
    page.click("#follow")
    expect(page.locator(".line.current")).to_be_in_viewport()


def test_an_empty_result_still_plays(show, example, download):
    page = show(player_page(example, Diarization(), reference=Diarization()))
    press(page, *"npdefacgrmsio1+-", "Delete", "Enter", "ArrowRight")
    assert (playhead(page), page.inner_text("#no-lines")) == (5, "Nobody was heard.")
    assert whowhen.read(download("json")).turns == ()


@pytest.fixture
def host(tab, example):
    """A page with the player in a frame, and the recording in its file field."""
    bodies = {
        "/": "<input type=file><iframe src=player width=1000 height=700></iframe>",
        "/player": player_shell(),
    }
    for path, body in bodies.items():
        tab.route(
            f"http://localhost{path}",
            lambda route, _, body=body: route.fulfill(body=body, content_type="text/html"),
        )
    tab.goto("http://localhost/")
    tab.set_input_files("input", example)
    return tab


def as_sent(data):
    return json.loads(json.dumps(data))


def test_the_shell_plays_a_file_that_the_browser_holds(host, example):
    hand_over = "(input, data) => frames[0].postMessage({file: input.files[0], data}, origin)"
    host.locator("input").evaluate(hand_over, as_sent(player_data(RESULT, example)))
    frame = host.frame_locator("iframe")
    frame.locator("#play").click()
    expect(frame.locator("#play")).to_have_attribute("aria-label", "Pause")
    assert names(frame) == ["A", "B", "C"]


def test_a_host_page_replaces_the_turns_and_offers_its_formats(host):
    three = as_sent(player_data(RESULT, None, WORDS))
    two = as_sent(
        player_data(Diarization([Turn(0, 4, "X"), Turn(4, 17, "Y"), Turn(18, 36, "X")], "talk"), None, WORDS)
    )
    del two["words"]
    opening = """(input, data) => frames[0].player.open({file: input.files[0], data, key: "kept", formats: [
        {label: "Word count", suffix: ".count", write: async (json) => String(JSON.parse(json).words.length)},
        {label: "Broken", suffix: ".x", write: async () => { throw Error("the server is gone"); }},
    ]})"""
    host.locator("input").evaluate(opening, three)
    frame = host.frame_locator("iframe")
    expect(frame.locator("#play")).to_be_enabled()
    frame.locator("#speakers input").first.fill("Ann")
    frame.get_by_text("Five.").click()
    press(host, "2")
    frame.get_by_text("Four.").dblclick()
    host.keyboard.type("Fore")
    host.evaluate("data => frames[0].player.replace(data)", two)
    assert lines(frame) == [
        ("Ann", "One two."),
        ("Y", "Three."),
        ("Y", "Fore."),
        ("Y", "Five."),
        ("Ann", "Six."),
    ]
    assert playhead(frame) == pytest.approx(9)
    host.evaluate("data => frames[0].player.replace(data)", three)
    words = json.loads(host.evaluate("frames[0].player.json()"))["words"]
    assert [(word["speaker"], word["text"]) for word in words[3:5]] == [("B", "Fore."), ("B", "Five.")]
    assert host.evaluate("Object.keys(localStorage)") == ["kept"]
    # The newest names win, also past a result that lacks somebody.
    frame.locator("#speakers input").nth(0).fill("Anne")
    frame.locator("#speakers input").nth(1).fill("Bo")
    for other in (as_sent(player_data(Diarization([Turn(0, 36, "Z")]))), two):
        host.evaluate("data => frames[0].player.replace(data)", other)
    assert names(frame) == ["Anne", "Bo"]

    frame.locator("#download").click()
    assert frame.locator("#choices .name").all_inner_texts() == ["Word count", "Broken"]
    frame.get_by_text("Broken").click()
    expect(frame.locator("#toast")).to_have_text("Nothing was downloaded: the server is gone")
    frame.locator("#download").click()
    with host.expect_download() as waiting:
        frame.get_by_text("Word count").click()
    assert (waiting.value.suggested_filename, waiting.value.path().read_text()) == ("talk.count", "6")
