import json
import signal
import subprocess
import sys

import pytest
from recordings import speaker_at, voice

from whowhen import Diarization, Turn
from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.formats import render


@pytest.fixture
def loaded(diarizer, monkeypatch):
    """Spares each call the loading of the models."""
    monkeypatch.setattr("whowhen.cli.live.Diarizer", lambda config, **known: diarizer)


def test_turns_come_while_the_pipe_is_open_and_ctrl_c_gives_the_rest(models, dialogue):
    command, pipe = [sys.executable, "-m", "whowhen", "live", "--format", "jsonl"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        process.stdin.write(dialogue[0][: int(2.72 * RATE)].tobytes())
        process.stdin.flush()
        steps = [json.loads(process.stdout.readline()) for _ in range(4)]
        assert steps[-1]["until"] > 1.5 and steps[-1]["turns"][0]["speaker"] == "SPEAKER_00"
        process.send_signal(signal.SIGINT)
        assert json.loads(process.stdout.read())["until"] == 2.72
        assert process.wait() == 130
        assert process.stderr.read().decode().count("--rate 16000") == 1


def test_a_file_gives_the_turns_of_its_samples_as_rttm(cli, loaded, dialogue, solo, tmp_path):
    (path := tmp_path / "our call.pcm").write_bytes(dialogue[0].repeat(2).tobytes())
    done = cli("live", path, "--channels", 2)
    turns = tuple(turn for step in solo for turn in step.turns)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == render(Diarization(turns, "our call"), "rttm")


def test_media_is_decoded_and_the_table_has_whole_turns(cli, loaded, dialogue, tmp_path):
    write_audio(path := tmp_path / "call.flac", dialogue[0][: 3 * RATE] / 32768)
    heading, first, *_ = cli("live", path, "--format", "table").stdout.splitlines()
    start, end, speaker, _ = first.replace("0:0", "").split()
    assert "confidence" in heading and speaker == "SPEAKER_00" and float(end) - float(start) > 0.8


def test_a_known_voice_is_named_once_it_is_recognised_and_a_stranger_is_not(cli, dialogue, solo, tmp_path):
    write_audio(tmp_path / "people" / "Jo Ng.wav", voice("john", 8))
    write_audio(tmp_path / "people" / "Absent.wav", voice("ljspeech", 8))
    (path := tmp_path / "call.pcm").write_bytes(dialogue[0].tobytes())
    done = cli("live", path, "--rate", RATE, "--known", tmp_path / "people", "--format", "jsonl")
    turns = [Turn(**turn) for line in done.stdout.splitlines() for turn in json.loads(line)["turns"]]
    assert done.stderr == "" and [turn[:2] for turn in turns] == [t[:2] for step in solo for t in step.turns]
    result = Diarization(tuple(turns))
    last = {who: speaker_at(result, spans[-1].mean()) for who, spans in dialogue[1].spans().items()}
    assert last["john"] == "Jo Ng" and last["kristin"].startswith("SPEAKER_")
    assert "Absent" not in result.speakers


@pytest.mark.parametrize(
    ("name", "flags", "status", "cause"),
    [
        ("missing.wav", [], 1, "No such file"),
        ("empty.raw", [], 1, "is empty"),
        ("empty.raw", ["--format", "textgrid"], 2, "table, rttm, jsonl"),
        ("empty.raw", ["--rate", "16"], 2, "16 Hz"),
    ],
)
def test_a_mistake_gets_one_line(cli, loaded, tmp_path, name, flags, status, cause):
    (tmp_path / "empty.raw").touch()
    done = cli("live", tmp_path / name, *flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1) and cause in done.stderr
