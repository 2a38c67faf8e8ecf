"""`whowhen transcribe`, and the reuse of results that it shares with `split` and `view`."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from known_script import count_right, judged, performed
from recordings import voice
from whisper_files import obtain_whisper

import whowhen
from whowhen import Diarization, Turn
from whowhen.audio import RATE, open_audio
from whowhen.audio.encode import write_audio
from whowhen.errors import InputError, UsageError
from whowhen.transcripts import Recogniser, load_words
from whowhen.transcripts.transcriber import transcribe, transcribe_files
from whowhen.voices.library import Library

SRT = "1\n00:00:00,400 --> 00:00:05,700\nGood morning.\n\n2\n00:00:06,200 --> 00:00:10,900\nIt was frozen.\n"
SAID = "[0:00] {}: Good morning.\n[0:06] {}: It was frozen.\n"
NUMBERED = SAID.format("SPEAKER_00", "SPEAKER_01")
CORRECTED = Diarization((Turn(0.4, 5.7, "Ana"), Turn(6.1, 10.9, "Bo")), "talk")


@pytest.fixture(scope="module")
def tiny():
    return Recogniser(obtain_whisper(), threads=1)


@pytest.fixture(scope="module")
def opening(example, tmp_path_factory):
    """The example's first two turns."""
    write_audio(
        path := tmp_path_factory.mktemp("opening") / "talk.wav", open_audio(example).mono()[: 11 * RATE]
    )
    return path


@pytest.fixture
def here(opening, tmp_path, monkeypatch, models):
    monkeypatch.chdir(tmp_path)
    shutil.copy(opening, tmp_path)
    (tmp_path / "words.srt").write_text(SRT)
    return tmp_path


@pytest.fixture
def run(here, cli):
    return lambda *more: cli("transcribe", "talk.wav", "--words", "words.srt", *more)


@pytest.fixture
def forbid_networks(monkeypatch):
    def forbid():
        monkeypatch.setattr("whowhen.diarizer.load_engine", lambda options: pytest.fail("loaded the engine"))
        monkeypatch.setattr(Recogniser, "load", lambda self: pytest.fail("loaded the recogniser"))

    return forbid


@pytest.mark.slow
def test_a_known_script_goes_to_the_right_speakers(diarizer, tiny):
    conversation = performed(("john", "kristin", "norman"), lines=10, pauses=(-0.3, 0.6))
    transcript = transcribe(conversation.samples(), diarizer, tiny, sample_rate=RATE)
    truth, alone = judged(conversation, transcript.words)
    assert transcript.language == "en" and alone.sum() > 120
    speakers = np.array([word.speaker for word in transcript.words])
    assert count_right(truth[alone], speakers[alone]) >= 0.98 * alone.sum()


def test_a_correction_regenerates_every_format_with_no_network(here, cli, tiny, forbid_networks):
    formats = ("--format", "txt,md,srt,vtt,json,diarized_json")
    first = cli("transcribe", "talk.wav", "-o", "out", "--model", tiny.model, "--language", "EN", *formats)
    assert first.returncode == 0
    assert "SPEAKER_01: The soil was frozen" in (here / "out/talk.srt").read_text()
    forbid_networks()
    again = cli("transcribe", "talk.wav", "-o", "out", *formats)
    assert "up to date" in again.stderr and "words taken from an earlier run" in again.stderr
    whowhen.write(whowhen.read("out/talk.json").renamed({"SPEAKER_01": "Bo"}), "out/talk.json")
    correction = (here / "out/talk.json").read_bytes()
    assert cli("transcribe", "talk.wav", "-o", "out", *formats).returncode == 0
    written = [path for path in (here / "out").glob("talk.*") if path.name != "talk.json"]
    assert len(written) == 6 and all("Bo" in path.read_text() for path in written)
    assert (here / "out/talk.json").read_bytes() == correction
    # Another language needs other words.
    with pytest.raises(pytest.fail.Exception, match="recogniser"):
        cli("transcribe", "talk.wav", "-o", "out", "--model", tiny.model, "--language", "de")


def test_printing_leaves_no_file(run, here):
    assert run().stdout == NUMBERED
    assert sorted(path.name for path in here.iterdir()) == ["talk.wav", "words.srt"]


@pytest.mark.parametrize("format_name", ["rttm", "json", "audacity"])
def test_diarizes_result_is_reused(run, cli, here, forbid_networks, format_name):
    cli("diarize", "talk.wav", "-o", "out", "--format", format_name, "--speakers", "1")
    forbid_networks()
    done = run("-o", "out", "--format", "md")
    assert "made with speakers=1" in done.stderr
    assert "SPEAKER_01" not in (here / "out/talk.md").read_text()
    assert "made with" not in run("-o", "out", "--format", "md", "--speakers", "1").stderr


def test_other_options_other_audio_and_redo_diarize_again(run, cli, here, opening):
    def speakers(*more):
        assert run("-o", "out", *more).returncode == 0
        return len(whowhen.read("out/talk.json").speakers)

    assert [speakers(), speakers("--speakers", "1"), speakers(), speakers("--redo")] == [2, 1, 1, 2]
    write_audio(here / "talk.wav", voice("john", 11))
    assert speakers() == 1


def test_shaping_keeps_an_earlier_result_and_its_hints(run, cli, here, forbid_networks):
    cli("diarize", "talk.wav", "-o", "out", "--format", "json", "--speakers", "1")
    before = (here / "out/talk.json").read_bytes()
    forbid_networks()
    assert (
        cli("split", "talk.wav", "-o", "out", "--by", "turn", "--bridge", "5", "--exclusive").returncode == 0
    )
    assert len(list((here / "out/talk").glob("*.wav"))) == 1 < len(whowhen.read("out/talk.json"))
    assert (here / "out/talk.json").read_bytes() == before


def test_a_redo_that_fails_loses_no_result(run, here, monkeypatch):
    def fail(*arguments, **keywords):
        raise InputError("the engine failed")

    run("-o", "out")
    before = (here / "out/talk.json").read_bytes()
    monkeypatch.setattr(whowhen.Diarizer, "analyse", fail)
    assert "the engine failed" in run("-o", "out", "--redo").stderr
    assert (here / "out/talk.json").read_bytes() == before
    assert run("-o", "out").returncode == 0


def test_a_named_result_brings_the_words_that_lie_with_it(run, cli, forbid_networks):
    run("-o", "out")
    forbid_networks()
    assert cli("transcribe", "talk.wav", "--result", "out/talk.json").stdout == NUMBERED
    assert cli("split", "talk.wav", "out/talk.json", "-o", "clips").returncode == 0


@pytest.mark.parametrize("place", ["talk.rttm", "talk.JSON", "out/talk.rttm", "out/talk.json"])
def test_a_correction_wins_over_a_newer_result_and_outlives_force(run, cli, here, place):
    whowhen.write(CORRECTED, place)
    before = (here / place).read_bytes()
    assert run("-o", "out", "--redo", "--force").returncode == 0
    assert (here / "out/talk.txt").read_text() == NUMBERED
    done = run("-o", "out", "--speakers", "3")
    assert place in done.stderr and "speakers=3 cannot change" in done.stderr
    assert (here / "out/talk.txt").read_text() == SAID.format("Ana", "Bo")
    assert (here / place).read_bytes() == before


def test_the_newest_correction_wins(run):
    whowhen.write(CORRECTED, "talk.json")
    whowhen.write(CORRECTED.renamed({"Bo": "Cy"}), "talk.rttm")
    os.utime("talk.json", (1, 1))
    assert run().stdout == SAID.format("Ana", "Cy")


def test_results_of_other_audio_are_refused(run, here):
    whowhen.write(replace(CORRECTED, duration=60.0), "talk.json")
    assert "talk.json: is about 60.0 s of audio, but talk.wav lasts 11.0 s" in run().stderr
    whowhen.write(Diarization((Turn(0, 30, "A"),)), "other.rttm")
    assert "other.rttm: goes on until 30.0 s" in run("--result", "other.rttm").stderr
    (here / "talk.json").write_text('{"format": "whowhen", "turns": [')
    assert "talk.json: line 1" in run().stderr


def test_a_correction_of_audio_that_has_changed_is_refused(run, here):
    run("-o", "out")
    whowhen.write(CORRECTED, "out/talk.json")
    write_audio(here / "talk.wav", voice("john", 11))
    assert "other audio" in run("-o", "out").stderr
    assert run("-o", "out", "--result", "out").returncode == 0


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ({"duration": 95.0, "words": [{"word": "a", "start": 1, "end": 2}]}, 1, "is about 95.0 s"),
        ([{"word": "a", "start": n, "end": n + 1} for n in range(40)], 1, "goes on until"),
        ([{"word": "a", "start": 1, "end": 2}], 0, "cover only"),
        ({"text": "Good morning."}, 1, "no times"),
    ],
)
def test_words_of_other_audio_get_a_message(here, cli, words, status, message):
    whowhen.write(CORRECTED, "talk.rttm")
    (here / "words.json").write_text(json.dumps(words))
    done = cli("transcribe", "talk.wav", "--words", "words.json")
    assert done.returncode == status and message in done.stderr


def test_words_that_are_out_of_step_get_a_message(tmp_path):
    turns = Diarization(tuple(Turn(start, start + 3.0, "A") for start in range(0, 60, 4)), "audio")
    whowhen.write(turns, result := tmp_path / "audio.rttm")

    def notes(shift):
        rows = (f"a 1 {turn.start + shift + n / 2} 0.5 word\n" for turn in turns.turns[:-1] for n in range(6))
        (words := tmp_path / "a.ctm").write_text("".join(rows))
        return " ".join(transcribe(np.zeros(60 * RATE), sample_rate=RATE, words=words, result=result).notes)

    assert not notes(0.1) and "out of step" in notes(1.5)


def test_words_kept_for_the_first_track_serve_a_file_that_has_no_other(run, cli, here, forbid_networks):
    assert run("-o", "out", "--track", "1").returncode == 0
    forbid_networks()
    assert (
        cli("transcribe", "talk.wav", "--result", "out/talk.json", "-o", "out", "--format", "srt").returncode
        == 0
    )


def test_nobody_elses_file_is_replaced(run, cli, here):
    whowhen.write(CORRECTED, "talk.rttm")
    (here / "talk.txt").write_text("my notes")
    assert "was not written by whowhen" in run("-o", ".").stderr
    assert "one of the inputs" in run("-o", "words.srt", "--force").stderr
    assert ((here / "talk.txt").read_text(), (here / "words.srt").read_text()) == ("my notes", SRT)
    run("-o", "out", "--format", "vtt")
    assert "'whowhen transcribe'" in cli("diarize", "talk.wav", "-o", "out", "--format", "vtt").stderr


def test_one_named_file_is_all_that_appears(run, here):
    assert run("-o", "out/said.json").returncode == run("-o", "out/a.diarized.json").returncode == 0
    assert sorted(path.name for path in (here / "out").iterdir()) == [
        ".whowhen",
        "a.diarized.json",
        "said.json",
    ]
    assert load_words("out/said.json").speakers == ("SPEAKER_00", "SPEAKER_01")
    assert json.loads((here / "out/a.diarized.json").read_text())["segments"][1]["speaker"] == "B"


def test_a_folder_beside_whispers_own_files(here, diarizer):
    for place in ("in/a.wav", "in/deep/a.wav", "in/lost.wav"):
        os.renames(shutil.copy("talk.wav", "copy"), place)
    (here / "in/a.json").write_text('{"segments": [{"start": 1, "end": 10, "text": "One two."}]}')
    (here / "in/deep/a.SRT").write_text(SRT)
    for skipped in (False, True):
        outcomes = transcribe_files("in", "in", diarizer, words="in", formats=["vtt", "txt"])
        assert [(own.ok, own.skipped) for own in outcomes] == [(True, skipped)] * 2 + [(False, False)]
    assert "holds no words for 'lost'" in outcomes[2].error
    assert "One" in (here / "in/a.txt").read_text() and "segments" in (here / "in/a.json").read_text()
    assert (here / "in/deep/a.txt").read_text() == NUMBERED


def test_known_voices_name_an_earlier_result_too(run, here):
    write_audio(here / "known/Kristin.wav", voice("kristin", 8))
    run("-o", "out")
    assert run("-o", "out", "--known", "known").returncode == 0
    assert (here / "out/talk.txt").read_text() == SAID.format("SPEAKER_00", "Kristin")
    assert "made with known voices" in run("-o", "out").stderr


def test_split_names_its_files_after_known_voices(cli, here):
    write_audio(here / "known/Kristin.wav", voice("kristin", 8))
    assert cli("split", "talk.wav", "-o", "out", "--known", "known").returncode == 0
    assert sorted(path.stem for path in (here / "out/talk").glob("*.wav")) == ["Kristin", "SPEAKER_00"]
    whowhen.write(CORRECTED, "talk.rttm")
    assert "its labels stay" in cli("split", "talk.wav", "-o", "out", "--known", "known").stderr


def test_every_command_links_one_episode_and_follows_a_rename(run, cli, here):
    linking = ("--known", "library", "--link")
    assert run(*linking).stdout == SAID.format("VOICE_001", "VOICE_002")
    assert (
        run("-o", "out", *linking).returncode
        == cli("split", "talk.wav", "-o", "out", *linking).returncode
        == 0
    )
    whowhen.write(CORRECTED.renamed({"Bo": "SPEAKER_01"}), "mended.rttm")
    assert run("--result", "mended.rttm", *linking).stdout == SAID.format("Ana", "VOICE_002")
    assert len(Library("library").appearances()) == 2
    cli("diarize", "--known", "library", "--rename", "VOICE_002=Bo")
    run("-o", "out", *linking)
    cli("split", "talk.wav", "-o", "out", *linking)
    assert (here / "out/talk.txt").read_text() == SAID.format("Ana", "Bo")
    assert sorted(path.stem for path in (here / "out/talk").glob("*.wav")) == ["Ana", "Bo"]


def test_a_microphone_for_each_speaker(cli, here, forbid_networks):
    samples = open_audio("talk.wav").mono()
    first = np.arange(len(samples)) < 6 * RATE
    write_audio(here / "mics/talk_1.wav", samples * np.where(first, 1, 0.05))
    write_audio(here / "mics/talk_2.wav", samples * np.where(first, 0.05, 1))
    command = ("transcribe", "--mics", "mics/talk_1.wav", "mics/talk_2.wav", "-o", "out")
    assert cli(*command, "--words", "words.srt").returncode == 0
    assert (here / "out/talk.txt").read_text() == NUMBERED
    forbid_networks()
    whowhen.write(CORRECTED, "out/talk.json")
    assert cli(*command).returncode == 0
    assert (here / "out/talk.txt").read_text() == SAID.format("Ana", "Bo")


@pytest.mark.parametrize(
    "more",
    [("--format", "rttm"), ("--format", "srt,vtt"), ("--model", "tiny"), ("words.srt",), ("-o", "a.rttm")],
)
def test_wrong_usage(run, more):
    assert run(*more).returncode == 2


def test_a_name_at_the_limit_of_the_file_system_keeps_its_words(here):
    path = (here / "talk.wav").rename(here / f"{'n' * 251}.wav")
    (first,) = transcribe_files(path, "out", words="words.srt")
    assert first.ok and first.files[0].read_text() == NUMBERED
    (again,) = transcribe_files(path, "out")
    assert again.ok and again.skipped


def test_keywords_choose_the_model_and_the_speakers(here, tiny):
    transcript = transcribe("talk.wav", speakers=1, model=tiny.model, language="en")
    assert transcript.speakers == ("SPEAKER_00",) and "frozen" in transcript.text


def test_keywords_beside_a_diarizer_need_no_new_analysis(here, diarizer, tiny):
    assert len(transcribe("talk.wav", diarizer, words="words.srt", speakers=1).speakers) == 1
    assert len(transcribe("talk.wav", diarizer, words="words.srt").speakers) == 2
    for wrong in ({"preset": "fast"}, {"known": "people"}):
        with pytest.raises(UsageError, match="new Diarizer"):
            transcribe("talk.wav", diarizer, words="words.srt", **wrong)
    with pytest.raises(UsageError, match="model and language already"):
        transcribe("talk.wav", diarizer, tiny, language="en")


def test_a_diarization_gives_the_speakers(here, forbid_networks):
    forbid_networks()
    transcript = transcribe("talk.wav", words="words.srt", result=Diarization(CORRECTED.turns))
    assert (transcript.speakers, transcript.name) == (("Ana", "Bo"), "talk")
    assert transcript.notes == load_words("words.srt").notes
    assert transcribe("talk.wav", words="words.srt", result=Diarization()).speakers == ()
    (outcome,) = transcribe_files("talk.wav", "out", words="words.srt", result=CORRECTED)
    assert outcome.files[0].read_text() == SAID.format("Ana", "Bo")
    with pytest.raises(InputError, match="the given result: goes on until 90"):
        transcribe("talk.wav", words="words.srt", result=Diarization((Turn(0, 90, "Ana"),)))
    with pytest.raises(UsageError, match="several recordings"):
        transcribe_files(["talk.wav", shutil.copy("talk.wav", "other.wav")], "out", result=CORRECTED)


def test_the_recogniser_gets_all_the_turns_and_runs_again_only_for_new_speech(here, tiny, monkeypatch):
    heard, recognise = [], Recogniser.__call__

    def watched(self, audio, turns, **more):
        heard.append(len(turns))
        return recognise(self, audio, turns=turns, **more)

    def run(turns, **options):
        diarizer, result = whowhen.Diarizer(**options), Diarization(turns)
        (outcome,) = transcribe_files("talk.wav", "out", diarizer, tiny, result=result, rename={"Ana": "Cy"})
        return outcome.files[0].read_text()

    monkeypatch.setattr(Recogniser, "__call__", watched)
    run(CORRECTED.turns[:1])
    assert "Bo" not in run(CORRECTED.turns, min_turn=5)
    text = run(CORRECTED.turns)
    assert heard == [1, 2] and "] Cy: " in text and "] Bo: The soil was frozen" in text
