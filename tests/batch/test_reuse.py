"""Which earlier results `split`, `view` and `transcribe` build on, and how a batch finds its files."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from recordings import talk, voice, write_media

import whowhen
from whowhen import Diarization, Diarizer, Turn, diarize_files, split_files
from whowhen.audio import open_audio
from whowhen.audio.encode import write_audio
from whowhen.batch import companions

# The files that releases 0.1.0 and 0.2.0 wrote for the bundled conversation, by the options that they had.
OLD_RESULTS = json.loads(Path(__file__).with_name("old_results.json").read_text())


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, models):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def call(two):
    """A recording of two people, with no labels beside it."""
    whowhen.write(Diarization((Turn(0, 2, "x"),), "call"), "opening.rttm")
    return Path(shutil.copy(two, "call.wav"))


def seconds_of(path):
    return len(open_audio(path).mono()) / 16_000


def seconds_in(outcome):
    assert outcome.ok, outcome.error
    return {path.stem: seconds_of(path) for path in outcome.files}


def restore(case, example):
    for name, text in OLD_RESULTS[case].items():
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        Path("out", name).write_bytes(text.encode())
    return shutil.copy(example, ".")


@pytest.mark.parametrize("format_name", ["rttm", "json"])
def test_a_result_for_given_speech_stays_but_is_not_built_on(call, diarizer, format_name):
    diarize_files(call, "out", diarizer, formats=[format_name], speech="opening.rttm")
    before = Path(f"out/call.{format_name}").read_bytes()
    (outcome,) = split_files(call, "out", diarizer)
    assert sum(seconds_in(outcome).values()) > 20 and "was made with --speech" in outcome.notes[0]
    assert Path(f"out/call.{format_name}").read_bytes() == before
    (again,) = split_files(call, "out", diarizer)
    assert again.skipped and not again.notes
    (named,) = split_files(call, "out", diarizer, result=f"out/call.{format_name}")
    assert sum(seconds_in(named).values()) == pytest.approx(2, abs=0.1)


def test_a_correction_of_a_partial_result_counts_with_a_notice(call, diarizer):
    diarize_files(call, "out", diarizer, speech="opening.rttm")
    whowhen.write(whowhen.read("out/call.rttm").renamed({"SPEAKER_00": "Ana"}), "out/call.rttm")
    (outcome,) = split_files(call, "out", diarizer)
    assert list(seconds_in(outcome)) == ["Ana"] and "may lack speech" in outcome.notes[1]


@pytest.mark.parametrize("shaping", [{"min_turn": 1000}, {"exclusive": True}, {"bridge": 5}])
def test_shaped_turns_serve_only_those_who_ask_for_that_shape(call, diarizer, shaping):
    diarize_files(call, "out", Diarizer(**shaping), formats=["json"])
    before = Path("out/call.json").read_bytes()
    assert not any("again" in note for note in split_files(call, "out", Diarizer(**shaping))[0].notes)
    (outcome,) = split_files(call, "out", diarizer)
    assert seconds_in(outcome) == pytest.approx(diarizer(call).totals, abs=0.01)
    assert "diarized again" in outcome.notes[0] and Path("out/call.json").read_bytes() == before


def test_skipping_overlap_keeps_a_result_that_nothing_has_shaped(call, diarizer):
    split_files(call, "out", Diarizer(min_turn=3), skip_overlap=True)
    assert whowhen.read("out/call.json").turns == diarizer(call).turns


def test_names_outlive_a_result_that_cannot_be_reused(call, diarizer):
    write_audio(Path("known/Kristin.wav"), voice("kristin", 8))
    diarize_files(call, "out", Diarizer(known="known", exclusive=True))
    for _ in range(2):
        assert "Kristin" in seconds_in(split_files(call, "out", diarizer)[0])
    assert "Kristin" not in seconds_in(split_files(call, "out", diarizer, redo=True)[0])


@pytest.mark.parametrize(("made", "asked"), [(1, 2), (2, 1), (2, 0), (1, 0), (0, 1)])
def test_a_result_for_one_track_serves_no_other(made, asked):
    first, second = voice("john", 12), voice("kristin", 12)
    first[4 * 16_000 :] = second[: 4 * 16_000] = 0
    write_media("screen.mkv", [first, second], "libopus")
    diarize_files("screen.mkv", "out", Diarizer(track=made))
    (outcome,) = split_files("screen.mkv", "out", diarizer := Diarizer(track=asked))
    assert seconds_in(outcome) == pytest.approx(diarizer("screen.mkv").totals, abs=0.01)


def test_an_incomplete_result_is_made_again(call, diarizer):
    diarize_files(call, "out", diarizer)
    entry = Path("out/.whowhen/call.rttm.made")
    entry.write_text(json.dumps(json.loads(entry.read_text()) | {"complete": False}))
    assert split_files(call, "out", diarizer)[0].ok and Path("out/call.json").exists()


@pytest.mark.parametrize("case", [case for case in OLD_RESULTS if "speakers" not in case])
def test_an_old_release_s_partial_result_is_not_built_on(case, example, diarizer):
    (outcome,) = split_files(restore(case, example), "out", diarizer)
    assert seconds_in(outcome) == pytest.approx(diarizer(example).totals, abs=0.01)
    assert all(Path("out", name).read_text() == text for name, text in OLD_RESULTS[case].items())


@pytest.mark.parametrize(
    ("case", "speakers"),
    [
        ("0.1.0 speakers json", 2),
        ("0.2.0 speakers json", 2),
        ("0.2.0 speakers rttm", 2),
        ("0.1.0 speakers rttm", 4),
    ],
)
def test_an_old_release_s_whole_result_is_reused_if_its_options_are_known(case, speakers, example, diarizer):
    (outcome,) = split_files(restore(case, example), "out", diarizer)
    assert len(outcome.files) == speakers
    assert ("made with speakers=2" if speakers == 2 else "no record of its options") in outcome.notes[0]


def complaints(done):
    """The notices, but for those in which `split` tells what it wrote."""
    lines = done.stderr.splitlines()
    return [line for line in lines if not re.search(r": wrote \d+ files? to |manifest\.jsonl lists ", line)]


@pytest.mark.parametrize("stem", ["n" * 247, "n" * 251, "é" * 125, "語" * 83], ids=len)
def test_names_up_to_the_limit_of_the_file_system(cli, stem):
    # Two names that differ only at their very end.
    for seed, name in enumerate([stem, stem[:-1] + "x"]):
        write_audio(Path(f"in/{name}.wav"), talk(seconds=8, seed=seed).samples())
    diarize = "diarize", "in", "-o", "out", "--format", "rttm,textgrid", "--plot", "svg"
    assert cli(*diarize).returncode == 0 and "skipped 2" in cli(*diarize).stderr
    assert len(list(Path("out").iterdir())) == 7 and Path(f"out/{stem}.svg").exists()
    for command in ("split", "view"):
        done = cli(command, "in", "-o", "out")
        assert (done.returncode, complaints(done)) == (0, [])
    assert list(Path("out", stem).glob("*.wav")) and not list(Path("out").glob("*.json"))
    assert cli("diarize", "in", "-o", "again", "--speech", "out").returncode == 0
    assert complaints(cli("split", "in", "-o", "clips", "--result", "out")) == []


def test_one_label_file_for_a_batch_is_parsed_once(diarizer, monkeypatch):
    for name in "abc":
        write_audio(Path(f"in/{name}.wav"), voice("john", 4))
    Path("all.rttm").write_text(
        "".join(f"SPEAKER {name} 1 1 2 <NA> <NA> {name}1 <NA> <NA>\n" for name in "abc")
    )
    parsed = []
    read_all = companions.read_all
    monkeypatch.setattr(companions, "read_all", lambda *file: parsed.append(file) or read_all(*file))
    outcomes = split_files("in", "clips", result="all.rttm")
    assert [seconds_in(outcome) for outcome in outcomes] == [{"a1": 2}, {"b1": 2}, {"c1": 2}]
    assert all(outcome.ok for outcome in diarize_files("in", "out", diarizer, speech="all.rttm"))
    assert len(parsed) == 2


@pytest.mark.parametrize("labels", ["labels/call.TextGrid", "labels"])
def test_tiers_are_picked_from_a_file_or_a_folder(cli, call, labels):
    turns = Turn(0, 3, "Ana"), Turn(4, 6, "Ben"), Turn(8, 12, "Cleo")
    whowhen.write(Diarization(turns, "call", seconds_of(call)), "labels/call.TextGrid")
    whowhen.write(Diarization((Turn(0, 20, "Dan"),), "call"), "labels/call.rttm")
    (outcome,) = split_files(call, "clips", result=f"{labels}#Ana,Cleo")
    assert seconds_in(outcome) == {"Ana": 3, "Cleo": 4}
    assert cli("view", call, f"{labels}#Ana", "--reference", f"{labels}#Ben", "-o", "a.html").returncode == 0
    page = Path("a.html").read_text()
    assert '"reference":[["Ben",[[4.0,6.0]]]]' in page and '"Ana"' in page and '"Cleo"' not in page
    assert cli("diarize", call, "--speech", f"{labels}#Cleo", "-o", "out").returncode == 0
    assert whowhen.read("out/call.rttm").speech().tolist() == [pytest.approx([8, 12], abs=0.02)]
    missing = cli("split", call, "-o", "clips", "--result", f"{labels}#Eve")
    assert missing.returncode != 0 and "Eve" in missing.stderr


def test_a_label_file_with_tiers_may_follow_the_recording(cli, call):
    turns = Turn(0, 3, "Ana"), Turn(4, 6, "Ben")
    whowhen.write(Diarization(turns, "call", seconds_of(call)), "call.TextGrid")
    assert cli("split", call, "call.TextGrid#Ben", "-o", "clips").returncode == 0
    assert [path.name for path in Path("clips/call").glob("*.wav")] == ["Ben.wav"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
def test_a_new_file_with_voiceprints_is_private(cli, call):
    assert cli("diarize", call, "-o", "out", "--format", "json,rttm", "--voices").returncode == 0
    diarize_files(call, "plain", formats=["json"])
    modes = [
        Path(name).stat().st_mode & 0o777 for name in ("out/call.json", "out/call.rttm", "plain/call.json")
    ]
    assert modes == [0o600, *[call.stat().st_mode & 0o777] * 2]
    Path("out/call.json").chmod(0o640)
    diarize_files(call, "out", formats=["json"], voices=True, force=True)
    assert Path("out/call.json").stat().st_mode & 0o777 == 0o640


def test_a_plot_needs_no_drawing_function_but_takes_one(call, diarizer):
    diarize_files(call, "out", diarizer, plot="svg")
    assert "SPEAKER_01" in Path("out/call.svg").read_text()
    diarize_files(call, "other", diarizer, plot="svg", draw=lambda result, suffix: suffix.encode())
    assert Path("other/call.svg").read_text() == "svg"
