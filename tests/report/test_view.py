"""`whowhen view`, and what its pages hold."""

import json
import re
import shutil
import sys
from base64 import b64decode

import numpy as np
import pytest
from recordings import write_media

import whowhen
from whowhen import Diarization, Turn
from whowhen.audio import RATE, open_audio
from whowhen.audio.encode import write_audio
from whowhen.errors import InputError
from whowhen.report.player import player_page

TURNS = (Turn(0, 1.4, "Ann"), Turn(1.5, 3, "Bo"))
GREETINGS = [(0.2, "Hello.", 0), (2, "Hi.", 1)]


def data_in(page):
    text = page if isinstance(page, str) else page.read_text(encoding="utf-8")
    return json.loads(re.search('id="recording" type="application/json">(.*?)</script>', text)[1])


def words_in(data):
    """Each word's start and text, and the number of its turn."""
    return [(word[0], word[2], turn) for word, turn in zip(data["words"], data["word_turns"], strict=True)]


def speakers_in(page):
    return list(data_in(page)["result"]["speakers"])


def sound_in(page):
    return b"".join(map(b64decode, re.findall('class="sound" type="text/plain">(.*?)<', page)))


def burst():
    """Three seconds, with noise from 1 to 2."""
    return np.pad(np.random.default_rng(0).normal(0, 0.1, RATE), RATE).astype(np.float32)


@pytest.fixture(autouse=True)
def talk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "talk.wav", burst())
    whowhen.write(Diarization(TURNS, "talk"), "given/talk.rttm")


def test_a_page_needs_no_model_and_no_extra(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("whowhen.diarizer.load_engine", None)
    for package in ("jinja2", "matplotlib"):
        monkeypatch.setitem(sys.modules, package, None)
    done = cli("view", "talk.wav", "given/talk.rttm")
    assert (done.returncode, done.stdout, done.stderr) == (0, "talk.html\n", "")
    assert speakers_in(tmp_path / "talk.html") == ["Ann", "Bo"]
    assert str(tmp_path) not in (tmp_path / "talk.html").read_text(encoding="utf-8")
    assert "up to date" in cli("view", "talk.wav", "given/talk.rttm").stderr


def test_it_diarizes_what_has_no_result_and_never_mistakes_the_reference_for_one(
    cli, models, example, tmp_path
):
    for source in (example, example.with_suffix(".rttm")):
        shutil.copy(source, tmp_path)
    assert cli("view", example.name, "--reference", "conversation.rttm").returncode == 0
    data = data_in(tmp_path / "conversation.html")
    assert (data["result"]["turns"][0]["speaker"], data["reference"][0][0]) == ("SPEAKER_00", "john")


def test_a_folder_goes_on_past_a_bad_file_and_takes_up_a_correction(cli, tmp_path):
    (tmp_path / "in/day").mkdir(parents=True)
    (tmp_path / "in/bad.wav").write_text("not audio")
    shutil.copy("talk.wav", "in/day")
    done = cli("view", "in", "given", "-o", "out")
    assert (done.returncode, done.stderr.count("\n"), "bad.wav" in done.stderr) == (1, 1, True)
    whowhen.write(Diarization(TURNS).renamed({"Bo": "Cy"}), "out/day/talk.json")
    cli("view", "in", "-o", "out")
    assert speakers_in(tmp_path / "out/day/talk.html") == ["Ann", "Cy"]


def test_words_come_from_a_file_or_from_an_earlier_transcribe(cli, tmp_path):
    (tmp_path / "talk.ctm").write_text("talk 1 0.2 0.5 Hello.\ntalk 1 2 0.5 Hi.\n")
    cli("view", "talk.wav", "given", "--words", "talk.ctm", "-o", "given.html")
    cli("transcribe", "talk.wav", "--result", "given", "--words", "talk.ctm", "-o", "out")
    cli("view", "talk.wav", "given", "-o", "out")
    for page in ("given.html", "out/talk.html"):
        assert words_in(data_in(tmp_path / page)) == GREETINGS


@pytest.mark.parametrize("result", ["out", "out/talk.json", "out/talk.transcript.json"])
def test_a_result_brings_the_words_that_transcribe_kept_with_it(cli, tmp_path, monkeypatch, result):
    monkeypatch.setattr("whowhen.diarizer.load_engine", None)
    whowhen.write(Diarization(TURNS, "talk"), "out/talk.json")
    (tmp_path / "talk.ctm").write_text("talk 1 0.2 0.5 Hello.\ntalk 1 2 0.5 Hi.\n")
    cli("transcribe", "talk.wav", "--words", "talk.ctm", "-o", "out", "--format", "json")
    assert cli("view", "talk.wav", result).returncode == 0
    data = data_in(tmp_path / "talk.html")
    assert words_in(data) == GREETINGS
    assert [turn["end"] for turn in data["result"]["turns"]] == [1.4, 3]


@pytest.mark.parametrize("beside", [False, True])
def test_a_transcript_without_its_result_has_its_lines_for_turns(cli, tmp_path, monkeypatch, beside):
    monkeypatch.setattr("whowhen.diarizer.load_engine", None)
    (tmp_path / "talk.ctm").write_text("talk 1 0.2 0.5 Hello.\ntalk 1 2 0.5 Hi.\n")
    said = cli("transcribe", "talk.wav", "given/talk.rttm", "--words", "talk.ctm", "--format", "json")
    (tmp_path / "said.json").write_text(said.stdout)
    if beside:
        whowhen.write(Diarization([Turn(0, 3, "Somebody else")]), "talk.rttm")
    assert cli("view", "talk.wav", "said.json").stderr == ""
    data = data_in(tmp_path / "talk.html")
    assert [(turn["end"], turn["speaker"]) for turn in data["result"]["turns"]] == [(0.7, "Ann"), (2.5, "Bo")]
    assert words_in(data) == GREETINGS


def test_a_result_or_reference_with_another_name_is_questioned(cli):
    whowhen.write(Diarization(TURNS, "other"), "other.rttm")
    for arguments in (["other.rttm"], ["given", "--reference", "other.rttm"]):
        assert "other.rttm is about a recording called 'other'" in cli("view", "talk.wav", *arguments).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["long.rttm"], 1, "long.rttm: goes on until 60.0 s"),
        (["short.json"], 1, "short.json: is about 1.0 s of audio"),
        (["given", "--reference", "long.rttm"], 1, "long.rttm: goes on until 60.0 s"),
        (["given", "--words", "long.srt"], 1, "is it another recording's?"),
        (["long.srt"], 2, "--words"),
        (["missing.rttm"], 1, "missing.rttm: No such file"),
        (["given", "-o", "page.pdf.json"], 2, "must be one of .html"),
        (["talk.wav"], 2, "add -o DIR"),
    ],
)
def test_what_does_not_fit_gets_one_line(cli, tmp_path, arguments, status, cause):
    whowhen.write(Diarization([Turn(0, 60, "A")]), "long.rttm")
    whowhen.write(Diarization([Turn(0, 1, "A")], duration=1), "short.json")
    (tmp_path / "long.srt").write_text("1\n00:01:00,000 --> 00:01:02,000\nHello there.\n")
    done = cli("view", "talk.wav", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1)
    assert cause in done.stderr
    assert not list(tmp_path.glob("*.html"))


def test_somebody_elses_page_stays(cli, tmp_path):
    (page := tmp_path / "talk.html").write_text("mine")
    assert (cli("view", "talk.wav", "given").returncode, page.read_text()) == (1, "mine")
    assert cli("view", "talk.wav", "given", "--force").returncode == 0


def test_sound_and_waveform_keep_the_players_clock(tmp_path):
    video = write_media(tmp_path / "late.mkv", [burst()], "libopus", video=True, start=2.0)
    page = player_page(video, Diarization())
    assert np.argmax(np.abs(open_audio(sound_in(page)).mono()) > 0.05) / RATE == pytest.approx(3, abs=0.02)
    waveform = data_in(page)["waveform"]
    loud = np.flatnonzero(np.frombuffer(b64decode(waveform["levels"]), np.uint8) > 100)
    assert loud[[0, -1]] / waveform["per_second"] == pytest.approx([3, 4], abs=0.03)


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(1), np.zeros(RATE), 1e6 * burst()], ids=len)
def test_odd_sound_makes_a_page(samples):
    page = player_page(samples, Diarization(), sample_rate=RATE)
    assert data_in(page)["result"]["duration"] == len(samples) / RATE


def test_embeddings_stay_out_of_the_page():
    assert (
        "voices"
        not in data_in(player_page("talk.wav", Diarization(TURNS, voices={"Ann": np.ones(4)})))["result"]
    )


def test_the_library_refuses_what_a_page_cannot_show():
    with pytest.raises(InputError, match="another recording's"):
        player_page("talk.wav", Diarization([Turn(0, 60, "A")]))
    with pytest.raises(InputError, match="at most 1,000 speakers"):
        player_page("talk.wav", Diarization([Turn(0, 1, str(number)) for number in range(1001)]))
