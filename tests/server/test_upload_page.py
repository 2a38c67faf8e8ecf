"""The pages at `/` and `/docs`, in Chromium, against a real server."""

import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import requests
from browsing import browser as browser
from browsing import firefox as firefox
from docx import Document
from playwright.sync_api import expect
from recordings import talk, voice, write_media
from serving import running, wait_until
from whisper_files import obtain_whisper

from whowhen import Diarizer, formats
from whowhen.audio import RATE, open_audio
from whowhen.audio.encode import encode, write_audio
from whowhen.transcripts import writers
from whowhen.transcripts.transcript import parse_download

DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.querySelector("#drop").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""
FIRST_SOUND = """async () => {
    const [{ sound }] = await (await import("./static/results.js")).allResults()
        .then((results) => results.filter(({ id }) => `#${id}` === location.hash));
    const decoded = await new OfflineAudioContext(1, 1, 16000).decodeAudioData(await sound.arrayBuffer());
    return decoded.getChannelData(0).findIndex((sample) => Math.abs(sample) > 0.2) / 16000;
}"""
KEEP = """async ([result, answer]) => {
    const { keep } = await import("./static/results.js");
    await keep({ ...result, sound: new Blob(), answer: new Blob([answer]) });
}"""
WOULD_ASK = "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"


@pytest.fixture
def page(browser, monkeypatch):
    """A tab with storage of its own. It must raise no error, and ask nothing of any other host."""
    monkeypatch.setenv("WHOWHEN_OFFLINE", "1")
    expect.set_options(timeout=120_000)
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        page, errors = context.new_page(), []
        page.asked, page.player = [], page.frame_locator("iframe")
        context.on("request", lambda request: page.asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        yield page
    assert not errors
    assert all(url.startswith(("http://127.0.0.1:", "blob:", "data:")) for url in page.asked)


def visit(page, server):
    page.goto(server.url)
    page.uncheck("#words")


def uploads(page):
    return sum(url.endswith("/page/recordings") for url in page.asked)


def expect_speakers(page, count):
    expect(page.player.locator("#speakers li")).to_have_count(count)
    expect(page.locator("#recount")).to_have_value(str(count))


def rename_first_speaker(page, name):
    page.player.locator("#speakers input").first.fill(name)
    page.keyboard.press("Enter")


def downloaded(page, label):
    page.player.locator("#download").click()
    with page.expect_download() as download:
        page.player.locator("#choices button").filter(has=page.get_by_text(label, exact=True)).click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def test_a_wrong_token_is_called_wrong_and_the_right_one_lasts_for_the_tab(page, diarizer, short):
    with running(diarizer, token="sésame-秘密") as server:
        page.goto(server.url)
        expect(page.locator("#lock-message")).to_have_text("This server needs its token.")
        page.set_input_files("#file", short)
        page.fill("#token", "sesame")
        page.keyboard.press("Enter")
        expect(page.locator("#lock-message")).to_have_text("That token is wrong.")
        assert not uploads(page)
        page.fill("#token", "sésame-秘密")
        page.keyboard.press("Enter")
        expect(page.player.locator("#play")).to_be_enabled()
        with page.expect_response("**/abilities") as answer:
            page.reload()
        assert answer.value.ok

        other = page.context.new_page()
        other.goto(page.url)
        expect(other.locator("#lock-message")).to_have_text("This server needs its token.")
        expect(other.frame_locator("iframe").locator("#play")).to_be_enabled()


def test_failures_are_told_in_sentences_and_the_next_file_goes_on(page, diarizer, short):
    with running(diarizer, max_megabytes=0.2) as server:
        visit(page, server)
        page.fill("#count", "0")
        expect(page.locator("#notice")).to_have_text("Speakers must be a whole number from 1 to 1,000.")
        for file in (["<img src=x>.wav", "junk"], ["empty.wav", ""], ["large.wav", "x" * 300_000]):
            page.evaluate(DROP, file)
        page.set_input_files("#file", short)
        expect(page.locator("#results .name")).to_have_text(["short.wav"])
    page.goto(page.url + "#unknown")
    expect(page.locator("#notice")).to_have_text("That result is not in this browser.")
    page.set_input_files("#file", short)
    expect(page.locator("#jobs .name").first).to_have_text("<img src=x>.wav")
    expect(page.locator("#jobs .failed")).to_have_text(
        [
            "This file is not audio that can be decoded, or is cut short.",
            "This file is empty.",
            "This file is larger than the limit of 0.2 MB.",
            "The server cannot be reached. Check that it is running.",
        ]
    )


def test_files_go_in_turn_with_progress_and_each_can_be_cancelled(page, held, short, monkeypatch):
    def analyse(self, audio, progress, **rest):
        return plain(self, audio, lambda share: progress(max(share, 0.25)), **rest)

    files = [{"name": f"{name}.wav", "mimeType": "", "buffer": short.read_bytes()} for name in "abc"]
    with running(held) as server:
        plain = type(held).analyse
        monkeypatch.setattr(type(held), "analyse", analyse)
        visit(page, server)
        page.set_input_files("#file", files)
        states = page.locator("#jobs .state")
        expect(states).to_have_text(["Finding the speakers: 25%", *["Waiting for its turn"] * 2])
        assert page.locator("progress").first.evaluate("bar => bar.value") == 0.25
        assert page.evaluate(WOULD_ASK)
        page.locator(".cancel").nth(1).click()
        page.locator(".cancel").first.click()
        expect(states).to_have_text(["Finding the speakers: 25%"])
        wait_until(lambda: held.ended == ["a"])
        held.release.set()
        expect(page.locator("#results .name")).to_have_text(["c.wav"])
        expect(states).to_have_count(0)
        assert held.begun == ["a", "c"]
        assert not page.evaluate(WOULD_ASK)


def test_a_busy_server_is_tried_again(page, held, post, short):
    with running(held, at_once=1, queue=0) as server, ThreadPoolExecutor() as pool:
        pool.submit(post, server, short)
        wait_until(lambda: held.begun)
        visit(page, server)
        page.set_input_files("#file", short)
        expect(page.locator("#jobs .state")).to_contain_text("The server is busy. Trying again in")
        held.release.set()
        expect(page.player.locator("#play")).to_be_enabled()


@pytest.mark.slow
def test_a_count_that_is_typed_during_the_work_holds_and_changes_with_no_upload(page, held, diarizer, two):
    with running(held) as server:
        visit(page, server)
        page.set_input_files("#file", two)
        expect(page.locator("#jobs .state")).to_contain_text("Finding the speakers")
        # Too far from the two that are found to be in the answer anyway.
        with page.expect_response(re.compile("speakers=8")):
            page.fill("#count", "8")
        held.release.set()
        expect_speakers(page, 8)
        page.select_option("#recount", label="2 (found)")
        expect_speakers(page, 2)
        page.select_option("#recount", "3")
        expect_speakers(page, 3)
        rttm = formats.render(diarizer(two, speakers=3), "rttm")
        assert downloaded(page, "RTTM") == ("two.rttm", rttm.encode())
        page.reload()
        expect_speakers(page, 3)
    assert (uploads(page), held.begun) == (1, ["two"])


def test_known_people_are_named(page, diarizer, two):
    knowing = Diarizer(known=diarizer.enrol({"John": [open_audio(voice("john", 10), RATE)]}))
    knowing.engine = diarizer.engine
    with running(knowing) as server:
        visit(page, server)
        page.set_input_files("#file", two)
        expect(page.player.locator(".line .name", has_text="John").first).to_be_visible()


def test_a_count_that_cannot_be_met_says_so(page, server, short):
    visit(page, server)
    page.fill("#count", "40")
    page.set_input_files("#file", short)
    expect(page.locator("#stage-note")).to_contain_text(
        "You asked for 40 speakers, and the nearest result has"
    )


def test_a_result_and_its_edits_outlast_reload_and_back_until_it_is_removed(page, server, short):
    name = page.player.locator("#speakers input").first
    visit(page, server)
    page.set_input_files("#file", short)
    rename_first_speaker(page, "Ana")
    page.reload()
    expect(name).to_have_value("Ana")
    name.fill("Ana, typed without Enter")
    page.go_back()
    page.click("#results >> text=short.wav")
    expect(name).to_have_value("Ana, typed without Enter")
    page.click("text=All recordings")
    other = page.context.new_page()
    other.goto(server.url)
    expect(other.locator("#results .facts")).to_contain_text("4 s")

    page.once("dialog", lambda question: question.dismiss())
    page.click(".remove")
    assert page.evaluate("localStorage.length") == 1
    page.once("dialog", lambda question: question.accept())
    page.click(".remove")
    for tab in (page, other):
        expect(tab.locator("#results li")).to_have_count(0)
    assert (page.evaluate("localStorage.length"), uploads(page)) == (0, 1)


def test_a_result_that_was_kept_in_version_1_opens(page, server):
    """Browsers hold this very shape, so a change to the player's data must go on reading it."""
    turns = [{"start": 0, "end": 1, "speaker": "Ana", "confidence": 0.9}]
    result = {"format": "whowhen", "version": 1, "name": "old", "duration": 1, "notes": [], "turns": turns}
    answer = {
        "found": 1,
        "runner_up": None,
        "counts": {"1": {"result": result, "word_turns": [0], "language": "en"}},
        "words": [[0.1, 0.5, "Hello.", " "]],
        "waveform": {"per_second": 3, "levels": "AAAA"},
    }
    kept = {
        "version": 1,
        "id": "old",
        "name": "old.wav",
        "added": 0,
        "duration": 1,
        "count": 1,
        "hasWords": True,
    }
    visit(page, server)
    page.evaluate(KEEP, [kept, json.dumps(answer)])
    page.click("#results >> text=old.wav")
    expect(page.player.locator(".line p")).to_have_text(["Hello."])


def test_a_browser_that_cannot_keep_a_result_says_so_and_asks_before_leaving(page, server, short):
    page.add_init_script(
        "IDBObjectStore.prototype.put = () => { throw new DOMException('', 'QuotaExceededError') }"
    )
    visit(page, server)
    page.set_input_files("#file", short)
    expect(page.locator("#stage-note")).to_contain_text("cannot keep this result")
    expect(page.player.locator("#play")).to_be_enabled()
    page.go_back()
    expect(page.locator("#results .unkept")).to_contain_text("cannot keep this result")
    assert page.evaluate(WOULD_ASK)


@pytest.mark.slow
def test_sound_that_browsers_lack_plays_on_the_turns_clock(page, server, tmp_path):
    beep = np.r_[np.zeros(3 * RATE), 0.5 * np.sin(np.arange(RATE) / 4), np.zeros(RATE)].astype(np.float32)
    codecs = {"a.mkv": "ac3", "b.wma": "wmav2", "c.aiff": "pcm_s16be", "d.m4a": "alac"}
    files = [write_media(tmp_path / name, [beep], codec) for name, codec in codecs.items()]
    with (variable := tmp_path / "variable.mp3").open("wb") as file:
        encode(file, beep, "mp3", "libmp3lame", codec_options={"flags": "+qscale", "global_quality": "590"})
    names = [file.name for file in (*files, variable)]
    visit(page, server)
    page.set_input_files("#file", [*files, variable])
    expect(page.locator("#results .name")).to_have_text(names[::-1])
    for name in names:
        page.click(f"#results >> text={name}")
        page.player.locator("#play").click()
        expect(page.player.locator("#time")).not_to_have_text("0:00")
        assert page.evaluate(FIRST_SOUND) == pytest.approx(3, abs=0.05)
        page.go_back()


@pytest.mark.slow
def test_from_a_dropped_file_to_a_corrected_named_transcript_in_every_format(page, diarizer, tmp_path):
    name, typed = "=Ana<b>", "<img/src=x>&amp;"
    write_audio(clip := tmp_path / "talk.wav", talk().samples()[: 14 * RATE])
    with running(diarizer, whisper_model=str(obtain_whisper())) as server:
        page.goto(server.url)
        page.fill("#language", "en")
        page.fill("#count", "2")
        page.set_input_files("#file", clip)
        line = page.player.locator(".line p").first
        expect(line).to_contain_text(re.compile(r"\w+ \w+ \w+"))
        rename_first_speaker(page, name)
        line.locator("span").first.dblclick()
        page.keyboard.type(typed + "\n")
        for count in "12":
            page.select_option("#recount", count)
            expect_speakers(page, int(count))
            expect(line).to_contain_text(typed)
        assert page.player.locator("img").count() == 0

        menu = requests.get(f"{server.url}/page/abilities").json()["downloads"]["with_words"]
        files = {entry["name"]: downloaded(page, entry["label"]) for entry in menu}
    result, transcript = parse_download(files["whole"][1].decode(), Path("talk.json"))
    text = transcript.lines[0].text
    assert (transcript.lines[0].speaker, text[: len(typed)], transcript.language) == (name, typed, "en")
    assert files["turns/rttm"][1].decode() == formats.render(result, "rttm")
    for format_name, suffix in writers.FORMATS.items():
        file_name, content = files[f"words/{format_name}"]
        assert file_name == f"talk{suffix}"
        # These two hold the time of writing.
        assert format_name in ("docx", "eaf") or content == writers.file_content(transcript, format_name)
    assert Document(io.BytesIO(files["words/docx"][1])).paragraphs[1].text.endswith(f"{name}: {text}")
    assert text in [value.text for value in ElementTree.XML(files["words/eaf"][1]).iter("ANNOTATION_VALUE")]
    assert b",=Ana" not in files["words/csv"][1]
    assert json.loads(files["words/json"][1])["lines"][0]["text"] == text
    assert b"<img" not in b"".join(files[f"words/{kind}"][1] for kind in ("md", "srt", "vtt"))


@pytest.mark.slow
def test_firefox_uploads_keeps_and_plays(firefox, server, short):
    def run(script):
        return firefox.execute_script(f"const player = frames[0]?.document; return {script}")

    firefox.navigate(server.url)
    wait_until(lambda: firefox.find_element("id", "words").is_displayed())
    firefox.find_element("id", "words").click()
    firefox.find_element("id", "file").send_keys(str(short))
    wait_until(lambda: "#" in firefox.get_url(), 120)
    firefox.refresh()
    wait_until(lambda: run("player?.getElementById('play')?.disabled === false"), 120)
    # Where there is no sound card, Firefox plays only what is muted.
    run("player.querySelector('audio').muted = true")
    firefox.switch_to_frame(0)
    firefox.find_element("id", "play").click()
    wait_until(lambda: firefox.find_element("id", "time").text != "0:00", 120)


def test_a_phone_needs_no_sideways_scrolling(page, server, short):
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, server)
    page.set_input_files("#file", {"name": "x" * 150 + ".wav", "mimeType": "", "buffer": short.read_bytes()})
    expect(page.player.locator("#play")).to_be_in_viewport()
    assert page.evaluate("[document.documentElement.scrollWidth, document.body.scrollHeight]") == [360, 700]
    for link, shown in (("All recordings", "#results"), ("The API", "section >> nth=0")):
        page.click(f"text={link}")
        expect(page.locator(shown)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_docs_shows_every_route_and_field_without_a_token(page, diarizer):
    with running(diarizer, token="sesame") as server:
        api = requests.get(f"{server.url}/openapi.json").json()
        page.goto(f"{server.url}/docs")
        expect(page.locator("h2")).to_contain_text(list(api["paths"]))
    for route, form in (("/v1/diarize", "DiarizeForm"), ("/v1/audio/transcriptions", "TranscriptionForm")):
        section = page.locator("section", has=page.locator("h2", has_text=route))
        fields = section.locator("dl").first.locator("dt").all_inner_texts()
        assert fields == list(api["components"]["schemas"][form]["properties"])
        assert f'Bearer $WHOWHEN_TOKEN" -F file=@talk.mp3 {server.url}{route}' in section.inner_text()
    assert "segments: [{start: number, end: number, speaker: string}" in page.inner_text("main")
    assert not re.search("undefined|null|object Object", page.inner_text("main"))
