"""A person's edit is final: of a transcript, in the player's download, or by --rename."""

import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import srt

import whowhen
from whowhen import Diarization, Turn
from whowhen.audio import RATE, open_audio
from whowhen.audio.encode import write_audio
from whowhen.batch.companions import correction_in
from whowhen.transcripts import load_words
from whowhen.transcripts.edits import edited_in
from whowhen.transcripts.transcript import as_download

LINES = [
    (0.0, "SPEAKER_00", "My code is QX4711 today."),
    (3.0, "SPEAKER_01", "Yes."),
    (4.0, "SPEAKER_00", "Yes."),
    (5.0, "SPEAKER_01", "The soil was frozen in March."),
    (9.0, "SPEAKER_00", "We sowed it late."),
]
TURNS = Diarization(
    tuple(Turn(at, at + 0.5 * len(text.split()), who, 0.9) for at, who, text in LINES), "talk", 11.0
)
WORDS = [
    {"start": at + n / 2, "end": at + n / 2 + 0.4, "word": word}
    for at, _, text in LINES
    for n, word in enumerate(text.split())
]
SAID = [(who, text) for _, who, text in LINES]


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs a command on a recording that was transcribed into `out`. No network can be loaded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("whowhen.diarizer.load_engine", None)
    monkeypatch.setattr("whowhen.transcripts.Recogniser.load", None)
    write_audio(Path("talk.wav"), np.zeros(11 * RATE, np.float32))
    whowhen.write(TURNS, "talk.json")
    Path("words.json").write_text(json.dumps(WORDS))

    def run(command="transcribe", *more, status=0):
        done = cli(command, "talk.wav", "-o", "out", *more)
        assert done.returncode == status, done.stderr
        return done.stderr

    run("transcribe", "--words", "words.json", "--format", "txt,srt,vtt,json,stm")
    return run


def edit(path, *pairs):
    text = Path(path).read_text(encoding="utf-8")
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    Path(path).write_text(text, encoding="utf-8")


def said():
    """What an output says that nobody asked for again."""
    rows = [row.split(maxsplit=5) for row in Path("out/talk.stm").read_text().splitlines()]
    return [(row[2], row[5]) for row in rows]


def holding(text):
    return sorted(
        path.name
        for path in Path("out").rglob("*.*")
        if path.is_file() and text.encode() in path.read_bytes()
    )


def download(path, change=lambda word: word, result=TURNS):
    transcript = load_words("out/talk.transcript.json")
    words = tuple(filter(None, map(change, transcript.words)))
    Path(path).write_text(json.dumps(as_download(result, replace(transcript, words=words))))


def without_code(word):
    return None if word.text == "QX4711" else word


@pytest.mark.parametrize("name", ["talk.txt", "talk.srt", "talk.vtt", "talk.transcript.json"])
def test_words_and_names_reach_every_output_and_struck_words_are_nowhere(run, name):
    edit(f"out/{name}", ("QX4711", "removed"), ("SPEAKER_01", "dr. Bo"), ("frozen", "still frozen"))
    before = Path("out", name).read_bytes()
    assert f"edits taken from out/{name}" in run("view")
    assert said()[0] == ("SPEAKER_00", "My code is removed today.")
    assert said()[3] == ("dr._Bo", "The soil was still frozen in March.")
    assert holding("QX4711") == holding("SPEAKER_01: ") == []
    assert "talk.html" in holding("removed")
    # The first command again, with the words that it had.
    assert "outdated" not in run("transcribe", "--words", "words.json", "--format", "txt,srt,vtt,json,stm")
    assert holding("QX4711") == [] and Path("out", name).read_bytes() == before
    Path("out", name).unlink()
    run()
    assert "removed" in Path("out/talk.txt").read_text()


def test_times_are_carried_over(run):
    edit("out/talk.txt", ("soil was", "ground"), ("late.", "late. Very much."), ("My code", "my Code"))
    run()
    times = {word.text: word[:2] for word in load_words("out/talk.transcript.json").words}
    assert (times["Code"], times["ground"], times["frozen"]) == ((0.5, 0.9), (5.5, 6.4), (6.5, 6.9))
    assert 10.9 <= times["Very"][0] < times["Very"][1]


@pytest.mark.parametrize(
    ("line", "left"), [("[0:03] SPEAKER_01: Yes.\n", 4.0), ("[0:04] SPEAKER_00: Yes.\n", 3.0)]
)
def test_of_two_equal_replies_the_right_one_is_struck(run, line, left):
    edit("out/talk.txt", (line, ""), ("My", "Our"), ("late", "early"))
    run()
    (yes,) = (word for word in load_words("out/talk.transcript.json").words if word.text == "Yes.")
    assert (yes.start, yes.speaker) == (left, "SPEAKER_00" if left == 4 else "SPEAKER_01")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("talk.txt", "SPEAKER_00: We", "Cy: We"),
        ("talk.txt", "[0:09] SPEAKER_00: We", "Cy : We"),
        ("talk.srt", "SPEAKER_00: We", "Cy: We"),
        ("talk.vtt", "SPEAKER_00: We", "Cy: We"),
        ("talk.vtt", "<v SPEAKER_00>SPEAKER_00: We", "<v Cy>SPEAKER_00: We"),
        ("talk.transcript.json", '"SPEAKER_00", "text": "We', '"Cy", "text": "We'),
    ],
)
def test_one_line_goes_to_another_speaker_with_its_turn(run, name, old, new):
    edit(f"out/{name}", (old, new))
    run()
    assert said() == [*SAID[:4], ("Cy", "We sowed it late.")]
    path, result = correction_in([Path("out")], "talk")
    assert result.turns == (*TURNS.turns[:4], Turn(9, 11, "Cy")) and path.name == "talk.edits"


def test_half_a_line_takes_half_its_turn_and_a_typed_line_gets_one(run):
    edit("out/talk.txt", (" in March.", "\nSPEAKER_00: in March.\n[0:08] Cy: [coughs]"))
    for _ in range(2):
        run()
        assert said()[3:6] == [
            ("SPEAKER_01", "The soil was frozen"),
            ("SPEAKER_00", "in March."),
            ("Cy", "[coughs]"),
        ]
    turns = correction_in([Path("out")], "talk")[1].turns
    assert [turn[:3] for turn in turns[3:5]] == [(5, 7, "SPEAKER_01"), (7, 8, "SPEAKER_00")]
    assert turns[5].speaker == "Cy" and 8 <= turns[5].start < turns[5].end < 9


def test_the_text_of_a_line_in_json_counts(run):
    edit("out/talk.transcript.json", ('"My code is QX4711 today."', '"My code is secret."'))
    run()
    assert said()[0][1] == "My code is secret."


def test_a_file_from_notepad_with_a_title_and_a_colon_in_its_speech(run):
    text = (
        Path("out/talk.txt")
        .read_text()
        .replace("was frozen", "was\nfrozen:")
        .replace("We sowed", "We said: sow")
    )
    Path("out/talk.txt").write_bytes(
        f"\ufeffGarden talk: checked\n\n{text}\n\n".replace("\n", "\r\n").encode()
    )
    run()
    assert said() == [
        *SAID[:3],
        ("SPEAKER_01", "The soil was frozen: in March."),
        ("SPEAKER_00", "We said: sow it late."),
    ]
    Path("out/talk.txt").write_bytes(text.replace("soil", "pâté").encode("cp1252"))
    assert "out/talk.txt: line 4: is not UTF-8" in run(status=1)


def test_a_first_line_that_lost_its_time_is_no_title_and_a_typed_phrase_is_no_name(run):
    edit("out/talk.txt", ("[0:00] SPEAKER_00:", "Cy:"), (" in March.", "\nTo be exact: in March."))
    run()
    assert (said()[0], said()[3][1]) == (("Cy", SAID[0][1]), "The soil was frozen To be exact: in March.")


def test_a_subtitle_editor_shifts_styles_and_deletes_cues(run):
    run("transcribe", "--format", "srt", "--width", "16", "--lines", "1")
    cues = list(srt.parse(Path("out/talk.srt").read_text()))
    (named,) = (cue for cue in cues if cue.content == "SPEAKER_01: The")
    cues.remove(named)
    for cue in cues:
        cue.start, cue.end = (time + srt.timedelta(seconds=0.2) for time in (cue.start, cue.end))
        cue.content = "{\\an8}" + cue.content.replace("March", "<i>May</i>")
    Path("out/talk.srt").write_text(srt.compose(cues, eol="\r\n"), newline="")
    run()
    assert said() == [*SAID[:3], ("SPEAKER_01", "soil was frozen in May."), SAID[4]]


def test_two_files_are_edited_at_once_and_an_outdated_one_brings_nothing_back(run):
    edit("out/talk.txt", (" QX4711", ""), ("SPEAKER_01", "Bo"))
    edit("out/talk.srt", ("frozen", "wet"))
    assert re.search(r"outdated by an edit.*talk\.txt", run())
    edit("out/talk.srt", ("today", "now"), ("SPEAKER_00: We", "SPEAKER_01: We"))
    assert re.search(r"outdated by an edit.*talk\.srt", run())
    assert said() == [
        ("SPEAKER_00", "My code is now."),
        ("Bo", "Yes."),
        SAID[2],
        ("Bo", "The soil was wet in March. We sowed it late."),
    ]
    assert "outdated" not in run("transcribe", "--format", "txt,srt", "--force")
    assert holding("QX4711") == [] and "wet" in Path("out/talk.txt").read_text()


def test_clips_are_named_until_they_are_cut_again(run):
    run("split", "--by", "turn")
    edit("out/talk.txt", (" QX4711", ""))
    assert re.search(r"outdated by an edit.*out/talk\n", run())
    assert "outdated" not in run("split", "--by", "turn") and holding("QX4711") == []


def test_an_edit_can_be_undone_or_dropped(run):
    for old, new in [("frozen", "wet"), ("wet", "frozen"), ("frozen", "wet")]:
        edit("out/talk.txt", (old, new))
        run()
        assert new in said()[3][1]
    anew = ("transcribe", "--redo", "--words", "words.json", "--result", "talk.json")
    assert "was edited since" in run(*anew, status=1)
    run(*anew, "--force")
    run()
    assert "frozen" in Path("out/talk.txt").read_text()


def test_edits_outlive_a_page_that_was_made_elsewhere(run, cli):
    edit("out/talk.txt", (" QX4711", ""))
    run("transcribe", "--force")
    assert cli("view", "talk.wav", "--words", "words.json").returncode == 0
    run()
    assert holding("QX4711") == []


def test_a_printed_transcript_counts_and_somebody_elses_does_not(run, cli):
    Path("talk.txt").write_text("[0:01] Ana: Something else entirely, with other words.\n")
    assert "talk.txt: has few of the recording's words" in run(status=1)
    Path("talk.txt").write_text(Path("out/talk.txt").read_text().replace(" QX4711", ""))
    run()
    assert holding("QX4711") == []


def test_outputs_of_the_last_release_have_no_copy_to_compare_with(run):
    Path("out/.whowhen/talk.edits").unlink()
    for path in Path("out/.whowhen").glob("*.made"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"options": None}))
    edit("out/talk.txt", ("frozen", "wet"), ("SPEAKER_00", "Ana"))
    shutil.move("talk.json", "out")
    found, transcript = edited_in(Path("out"), "talk")
    assert found.result.speakers == transcript.speakers == ("Ana", "SPEAKER_01") and "wet" in transcript.text
    run()
    assert said()[3:] == [("SPEAKER_01", "The soil was wet in March."), ("Ana", "We sowed it late.")]


def test_version_1_of_the_edits_still_reads(tmp_path):
    whowhen.write(TURNS, tmp_path / "talk.rttm")
    (tmp_path / ".whowhen").mkdir()
    shutil.copy(Path(__file__).with_name("version-1.edits"), tmp_path / ".whowhen/talk.edits")
    found, transcript = edited_in(tmp_path, "talk")
    assert found.result.speakers == ("Ana", "SPEAKER_01") and transcript.lines[0].text == "My code is today."


def test_a_damaged_record_of_edits_is_not_passed_over(run):
    edit("out/.whowhen/talk.edits", ('"edits": {"version": 1', '"edits": {"version": 9'))
    assert "talk.edits: has version 9" in run(status=1)


@pytest.mark.parametrize("name", ["talk.json", "talk (1).json", "out/talk(2).json", "talk-2.json"])
def test_the_players_download_is_final(run, name):
    os.utime("talk.json", (1, 1))
    # No attribution would part this sentence.
    download(
        name, lambda word: word._replace(speaker="SPEAKER_00") if word.text == "soil" else without_code(word)
    )
    for _ in range(2):
        run()
        assert said()[3:6] == [
            ("SPEAKER_01", "The"),
            ("SPEAKER_00", "soil"),
            ("SPEAKER_01", "was frozen in March."),
        ]
        assert holding("QX4711") == []


def test_a_download_from_the_server_needs_no_earlier_run(run):
    download("talk.json", without_code)
    shutil.rmtree("out")
    run("transcribe", "--format", "stm")
    assert said() == [("SPEAKER_00", "My code is today."), *SAID[1:]]


def test_another_recordings_numbered_file_is_no_download(run):
    os.utime("talk.json", (1, 1))
    download("talk-2.json", without_code, replace(TURNS, name="talk-2"))
    run()
    assert said() == SAID


def test_a_page_that_an_edit_outdated_is_named_and_brings_nothing_back(run):
    run("view")
    download("later.json", lambda word: word._replace(text="wet") if word.text == "frozen" else word)
    edit("out/talk.txt", (" QX4711", ""))
    assert re.search(r"outdated by an edit.*talk\.html", run())
    shutil.copy("later.json", "talk (1).json")
    run()
    assert (said()[0][1], said()[3][1]) == ("My code is today.", "The soil was wet in March.")


@pytest.mark.parametrize("name", ["talk.json", "talk (1).rttm"])
def test_words_follow_a_moved_turn_as_the_page_showed_them(run, name):
    def shown(turns):
        whowhen.write(replace(TURNS, turns=turns), name)
        run()
        return said()

    os.utime("talk.json", (1, 1))
    first, second = Turn(5, 6.5, "SPEAKER_01", 0.9), Turn(6.5, 7, "SPEAKER_01", 0.9)
    rest = (*TURNS.turns[:3], first, Turn(7, 8, "SPEAKER_01", 0.9), TURNS.turns[4])
    assert shown((*rest, second)) == SAID
    moved = shown((*rest, Turn(6.5, 7, "SPEAKER_00")))
    assert moved[3:6] == [
        ("SPEAKER_01", "The soil was"),
        ("SPEAKER_00", "frozen"),
        ("SPEAKER_01", "in March."),
    ]


def test_rename_lasts_and_can_be_repeated_changed_and_swapped(run):
    def speakers(command, *pairs):
        run(command, *(f"--rename={pair}" for pair in pairs))
        return [speaker for speaker, _ in said()[:2]]

    assert (
        speakers("transcribe", "SPEAKER_00=Ana")
        == speakers("view", "SPEAKER_00=Ana")
        == ["Ana", "SPEAKER_01"]
    )
    assert speakers("view", "SPEAKER_00=Anna", "SPEAKER_01=B=o") == speakers("transcribe") == ["Anna", "B=o"]
    assert (
        speakers("transcribe", "Anna=SPEAKER_01", "SPEAKER_01=Anna")
        == speakers("view")
        == ["SPEAKER_01", "Anna"]
    )
    assert "has no speaker 'Cy' to rename; there are SPEAKER_01, Anna" in run(
        "view", "--rename", "Cy=Di", status=1
    )
    assert whowhen.read("talk.json") == TURNS


@pytest.mark.parametrize("more", [["--rename", "Ana"], ["--rename", "A= "], ["--rename", "A=B", "other.wav"]])
@pytest.mark.parametrize("command", ["transcribe", "diarize"])
def test_wrong_renames(run, command, more):
    assert "--rename" in run(command, *more, status=2)


def test_diarize_renames_and_follows_a_transcripts_edits(cli, example, models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(Path("talk.wav"), open_audio(example).mono()[: 11 * RATE])
    Path("words.json").write_text(json.dumps([WORDS[1], WORDS[-2]]))
    diarize = ("diarize", "talk.wav", "-o", "out", "--format", "rttm,json,vtt")
    assert "Ana_Li" in cli("diarize", "talk.wav", "--rename", "SPEAKER_00=Ana Li").stdout
    assert cli(*diarize, "--rename", "SPEAKER_00=Ana Li").returncode == 0
    assert holding("SPEAKER_00") == ["talk.edits"]
    assert "known voices" not in cli("transcribe", "talk.wav", "-o", "out", "--words", "words.json").stderr
    edit("out/talk.txt", ("SPEAKER_01", "Bo"))
    for more in ([], ["--force"]):
        assert cli(*diarize, *more).returncode == 0
        assert whowhen.read("out/talk.json").speakers == ("Ana Li", "Bo")
        assert whowhen.read("out/talk.rttm").speakers == ("Ana_Li", "Bo")
