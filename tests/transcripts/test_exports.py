"""Each format for another program, opened by a reader that is not ours, and the options of their layout."""

import csv
import json
import re
from dataclasses import replace
from itertools import pairwise

import pytest
import srt
import webvtt

import whowhen
from whowhen import Diarization, Turn
from whowhen.errors import UsageError
from whowhen.transcripts import FORMATS, Layout, SpokenWord, Transcript, Word, attribute, render
from whowhen.transcripts.writers import file_content

NAME, MARKUP = '=A&B "<x>"', '<w:b/> =1+1 ]]> "so"\t;; \x07é\ufffe'
CALL = Transcript(
    (
        SpokenWord(0.5, 1.0, "Who", "Ana María"),
        SpokenWord(0.9, 0.9, "mends", "Ana María"),
        SpokenWord(1.2, 2.0, "it?", "Ana María"),
        SpokenWord(3661.5, 3662.25, MARKUP, NAME),
    ),
    "my call",
    4000.0,
    "de",
)
SHOWN = '<w:b/> =1+1 ]]> "so" ;; é\ufffe'
IN_XML = SHOWN.replace("\ufffe", "\ufffd")


@pytest.fixture
def written(tmp_path):
    def written(format_name, transcript=CALL):
        whowhen.write(transcript, path := tmp_path / f"call{FORMATS[format_name]}")
        return path

    return written


def test_word(written):
    from docx2python import docx2python

    with docx2python(written("docx")) as document:
        assert document.text.split("\n\n") == [
            "my call",
            "[00:00:00] Ana María: Who mends it?",
            f"[01:01:01] {NAME}: {IN_XML}",
        ]
        assert not document.core_properties["creator"]
    with pytest.raises(UsageError, match="cannot be printed"):
        render(CALL, "docx")


def test_a_spreadsheet_runs_no_formula(written):
    path = written("csv", replace(CALL, words=(*CALL.words, SpokenWord(3700, 3701, "@SUM(A1)", "Bo"))))
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["start"], row["speaker"], row["text"]) for row in csv.DictReader(file)]
    assert rows == [
        ("0.500", "Ana María", "Who mends it?"),
        ("3661.500", f"'{NAME}", SHOWN),
        ("3700.000", "Bo", "'@SUM(A1)"),
    ]
    assert whowhen.read(path).speakers == ("Ana María", NAME, "Bo")


def test_elan(written):
    from pympi import Eaf

    document = Eaf(str(path := written("eaf")))
    assert document.get_annotation_data_for_tier("Ana María") == [(500, 2000, "Who mends it?")]
    assert document.get_annotation_data_for_tier(NAME) == [(3661500, 3662250, IN_XML)]
    words = [(500, 1000, "Who"), (1000, 1001, "mends"), (1200, 2000, "it?")]
    assert document.get_annotation_data_for_tier("Ana María - words") == words
    assert document.get_parameters_for_tier("Ana María - words")["PARENT_REF"] == "Ana María"
    assert [turn[:3] for turn in whowhen.read(path)] == [(0.5, 2, "Ana María"), (3661.5, 3662.25, NAME)]


def test_praat(written):
    from praatio import textgrid

    grid = textgrid.openTextgrid(str(path := written("textgrid")), includeEmptyIntervals=False)
    assert grid.tierNames == ("Ana María", "Ana María - words", NAME, f"{NAME} - words")
    assert [entry.label for entry in grid.getTier("Ana María - words").entries] == ["Who", "mends", "it?"]
    assert list(map(tuple, grid.getTier(NAME).entries)) == [(3661.5, 3662.25, SHOWN)]
    assert [turn[:3] for turn in whowhen.read(path)] == [(0.5, 2, "Ana María"), (3661.5, 3662.25, NAME)]


def test_meeteval(written):
    from meeteval.io import STM, SegLST

    def rows(segments):
        return [(s["session_id"], s["speaker"], float(s["start_time"]), s["words"]) for s in segments]

    assert rows(STM.load(written("stm")).to_seglst()) == [
        ("my_call", "Ana_María", 0.5, "Who mends it?"),
        ("my_call", NAME.replace(" ", "_"), 3661.5, f"<o> {SHOWN}"),
    ]
    assert rows(SegLST(json.loads(written("seglst").read_bytes()))) == [
        ("my call", "Ana María", 0.5, "Who mends it?"),
        ("my call", NAME, 3661.5, MARKUP),
    ]


def test_programs_for_qualitative_analysis(written):
    maxqda, nvivo, atlasti = (
        written(name).read_text(encoding="utf-8") for name in ("maxqda", "nvivo", "atlasti")
    )
    assert maxqda == f"Ana María: Who mends it? #00:00:02-0#\n\n{NAME}: {SHOWN} #01:01:02-2#\n\n"
    assert atlasti == f"[00:00:00] Ana María: Who mends it?\n\n[01:01:01] {NAME}: {SHOWN}\n\n"
    assert list(csv.reader(nvivo.splitlines(), "excel-tab", quoting=csv.QUOTE_NONE)) == [
        ["Timespan", "Speaker", "Content"],
        ["00:00:00.5-00:00:02.0", "Ana María", "Who mends it?"],
        ["01:01:01.5-01:01:02.2", NAME, SHOWN],
    ]


@pytest.mark.parametrize("format_name", FORMATS)
def test_no_words_and_no_speakers(format_name):
    layout = Layout(pause_seconds=1, mark_overlap=True)
    assert isinstance(file_content(Transcript(), format_name, layout), bytes)
    content = file_content(Transcript((SpokenWord(1, 1, "Hello."),)), format_name, layout)
    assert format_name == "docx" or (b"Hello." in content and b"None" not in content)


def test_stamps_and_marks():
    words = [Word(0, 1, "We"), Word(3.5, 4, "left"), Word(4, 5, "early."), Word(7.5, 8, "Right.")]
    # The second gap is speech that has no words.
    turns = Diarization((Turn(0, 1, "A"), Turn(3.5, 7.4, "A"), Turn(4.2, 4.8, "B"), Turn(7.5, 8, "B")))
    transcript = attribute(words, replace(turns, exclusive_turns=(*turns.turns[:2], turns.turns[3])))
    marked = Layout(stamps="hh:mm:ss", pause_seconds=2, mark_overlap=True)
    assert (
        render(transcript, "txt", marked)
        == "[00:00:00] A: We (2.5) left // early. //\n[00:00:07] B: Right.\n"
    )
    assert render(transcript, "txt", Layout(stamps="none")) == "A: We left early.\nB: Right.\n"


def spoken(*lines):
    pairs = [(speaker, word) for speaker, text in lines for word in text.split()]
    return Transcript(
        tuple(SpokenWord(1 + n / 4, 1.25 + n / 4, word, who) for n, (who, word) in enumerate(pairs))
    )


TALK = spoken(
    (
        "Ana",
        "When the frost had gone, we dug the lower field over, and then we sowed the beans in long rows.",
    ),
    ("Bo", "Yes."),
    ("Ana", "They came up."),
)


def test_subtitles_break_at_clauses_and_name_a_speaker_once():
    cues = list(srt.parse(render(TALK, "srt")))
    assert [cue.content for cue in cues] == [
        "Ana: When the frost had gone,\nwe dug the lower field over,",
        "and then we sowed the beans in long rows.",
        "Bo: Yes.",
        "Ana: They came up.",
    ]
    assert all((cue.end - cue.start).total_seconds() >= 1 for cue in cues)
    assert all(cue.end <= later.start for cue, later in pairwise(cues))
    assert [caption.voice for caption in webvtt.from_string(render(TALK, "vtt"))] == [
        "Ana",
        "Ana",
        "Bo",
        "Ana",
    ]


def test_width_lines_and_names_are_options():
    def shown(**options):
        return [cue.content for cue in srt.parse(render(TALK, "srt", Layout(**options)))]

    assert all(len(text) <= 32 and "\n" not in text for text in shown(width=32, lines=1))
    assert all(re.match("Ana: |Bo: ", text) for text in shown(names="always"))
    assert " ".join(shown(names="never")).split() == TALK.text.split()
    with pytest.raises(UsageError, match=r"width: .* 10, not '3'"):
        Layout.of({"width": "3"})


def test_a_reply_during_a_sentence_shows_after_it():
    words = (
        *spoken(("Ana", "We dug the lower field over in May.")).words,
        SpokenWord(1.5, 1.8, "Yes.", "Bo"),
    )
    sentence, reply = srt.parse(render(Transcript(words), "srt"))
    assert (
        sentence.start.total_seconds() > 0.7 and sentence.end <= reply.start and reply.content == "Bo: Yes."
    )


def test_an_interviews_subtitles_are_fit_for_broadcast(data):
    rows = [row.split("\t") for row in (data / "interviews/CAR0003.words.tsv").read_text().splitlines()]
    words = tuple(SpokenWord(float(row[0]), float(row[1]), row[-1], row[2]) for row in rows)
    cues = list(srt.parse(render(Transcript(words), "srt")))
    assert all(re.fullmatch(r".{1,42}(\n.{1,42})?", cue.content) for cue in cues)
    assert all((cue.end - cue.start).total_seconds() >= 1 for cue in cues)
    assert all(cue.end <= later.start for cue, later in pairwise(cues))
    assert [cue.content for cue in cues if len(cue.content.split()) == 1 and cue.content.islower()] == []
