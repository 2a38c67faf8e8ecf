import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import av
import pytest
from browsing import browser  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from whowhen.transcripts import SpokenWord, Transcript, load_words, parse_transcript, render
from whowhen.transcripts.cues import cues

NAME, MARKUP = "<b>A&B</b> *x*\n\n--> [y](z)", r"<script>alert(1)</script> {\an8} _a_ &amp; --> `c`"


def spoken(*lines):
    """Each line is a speaker and their text, at three words a second."""
    pairs = [(speaker, word) for speaker, text in lines for word in text.split()]
    words = [SpokenWord(round(n / 3, 3), round((n + 1) / 3, 3), w, who) for n, (who, w) in enumerate(pairs)]
    return Transcript(tuple(words), "call", 60.0, "en")


CALL = spoken(("Ana María", "Who mends the fence?"), ("SPEAKER_01", "I do."))
HOSTILE = spoken((NAME, MARKUP))


def test_a_question_and_its_answer_are_two_cues():
    assert render(CALL, "srt") == (
        "1\n00:00:00,000 --> 00:00:01,333\nAna María: Who mends the fence?\n\n"
        "2\n00:00:01,333 --> 00:00:02,333\nSPEAKER_01: I do.\n\n"
    )


def test_times_that_step_back_leave_the_words_in_order(tmp_path):
    words = (SpokenWord(1.02, 1.4, "first", "Ana", "\n"), SpokenWord(1, 1.6, "second", "Bo", "\n"))
    (path := tmp_path / "t.srt").write_text(render(Transcript(words), "srt"))
    assert load_words(path).text == "first second"


def test_text_is_what_align_reads():
    assert parse_transcript(render(CALL, "txt")) == [(line.speaker, line.text) for line in CALL.lines]


def test_json_reads_back(tmp_path):
    for transcript in (CALL, HOSTILE, Transcript(), spoken((None, "Nobody."))):
        (path := tmp_path / "t.json").write_text(render(transcript, "json"), encoding="utf-8")
        assert load_words(path) == transcript


def test_version_1_still_reads():
    transcript = load_words(Path(__file__).with_name("version-1.json"))
    assert transcript.lines == CALL.lines


def test_openais_client_takes_the_diarized_json():
    from openai.types.audio import TranscriptionDiarized

    transcript = replace(CALL, words=(*CALL.words, SpokenWord(3, 4, "Hm.")))
    answer = TranscriptionDiarized.model_validate_json(render(transcript, "diarized_json"), strict=True)
    assert [segment.speaker for segment in answer.segments] == ["Ana María", "B", "unknown"]
    assert answer.text == "Who mends the fence? I do. Hm."


def test_an_anonymous_speaker_does_not_take_a_persons_letter():
    document = json.loads(render(spoken(("A", "One."), ("SPEAKER_00", "Two.")), "diarized_json"))
    assert [segment["speaker"] for segment in document["segments"]] == ["A", "SPEAKER_00"]


def test_markdown_shows_markup_as_text():
    *_, paragraph, _ = MarkdownIt().enable("strikethrough").parse(render(HOSTILE, "md"))
    assert {part.type for part in paragraph.children} == {"text", "strong_open", "strong_close"}
    assert (
        "".join(part.content for part in paragraph.children) == f"{' '.join(NAME.split())} (0:00): {MARKUP}"
    )


def test_ffmpeg_finds_no_markup_in_the_srt(tmp_path):
    (path := tmp_path / "t.srt").write_text(render(HOSTILE, "srt"), encoding="utf-8")
    with av.open(str(path)) as file:
        shown = " ".join(part.ass.decode() for packet in file.demux() for part in packet.decode())
    assert "{" not in shown
    assert "‹b›A&B‹/b›" in shown and "‹script›alert(1)‹/script›" in shown


def test_chromium_shows_the_vtt_as_text(browser):  # noqa: F811
    page = browser.new_page()
    shown = page.evaluate(
        """text => new Promise(done => {
            const video = document.createElement("video"), track = document.createElement("track");
            track.src = URL.createObjectURL(new Blob([text], {type: "text/vtt"}));
            track.onload = () => done([...track.track.cues].map(cue => cue.getCueAsHTML())
                .map(html => [html.querySelectorAll("*").length, html.textContent]));
            video.append(track);
            track.track.mode = "hidden";
        })""",
        render(HOSTILE, "vtt"),
    )
    page.close()
    # The line is too long for one cue. Each has only its voice tag.
    assert [tags for tags, _ in shown] == [1, 1]
    assert " ".join(text for _, text in shown).split() == f"{NAME}: {MARKUP}".split()


def test_our_vtt_reads_back_without_the_names(tmp_path):
    (path := tmp_path / "t.vtt").write_text(render(HOSTILE, "vtt"), encoding="utf-8")
    assert load_words(path).text == MARKUP


@pytest.mark.parametrize("format_name", ["txt", "md", "srt", "vtt"])
def test_no_speaker_is_no_label(format_name):
    assert "None" not in render(spoken((None, "Hello there.")), format_name)


@given(
    st.lists(
        st.tuples(
            st.sampled_from("AB"), st.lists(st.sampled_from(["a", "rather", "long,", "sentence.", "日本語"]))
        )
    )
)
def test_cues_are_short_in_order_and_lose_no_word(lines):
    transcript = spoken(*((speaker, " ".join(words * 5)) for speaker, words in lines))
    found = cues(transcript)
    assert [word for cue in found for word in cue.words] == list(transcript.words)
    assert all(0.999 < cue.end - cue.start <= 7.001 for cue in found)
    assert all(len(cue.rows) <= 2 and max(map(len, cue.rows)) <= 42 for cue in found)
    assert all(word.speaker == cue.speaker for cue in found for word in cue.words)
    assert all(cue.end <= later.start for cue, later in pairwise(found))
