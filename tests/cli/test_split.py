import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import whowhen
from whowhen import Diarization, Turn
from whowhen.audio import open_audio
from whowhen.audio.encode import encoder, write_audio
from whowhen.batch.split import split_files
from whowhen.batch.split.clips import Cutting, file_names, plan_clips

RATE = 44_100
TURNS = Diarization((Turn(1, 4, "Ana"), Turn(3.5, 5, "Bo"), Turn(7, 8, "Ana")), "talk")


def samples_of(path):
    audio = open_audio(path)
    return np.concatenate(list(audio.source_pieces()), axis=1), audio.sample_rate


def record(path, channels=2, seconds=9):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (channels, seconds * RATE))
    with path.open("wb") as file, encoder(file, "wav", "pcm_s16le", RATE, deep=True) as add:
        add(noise)
    return samples_of(path)[0]


@pytest.fixture
def sound(tmp_path, monkeypatch):
    """Nine seconds of 24-bit stereo, with their turns beside them."""
    monkeypatch.chdir(tmp_path)
    whowhen.write(TURNS, "talk.rttm")
    return record(tmp_path / "talk.wav")


def listed(folder):
    return sorted(path.name for path in Path(folder).iterdir() if path.name != ".whowhen")


@pytest.mark.parametrize("format_name", ["wav", "flac"])
def test_tracks_are_the_source_sample_for_sample_amid_silence(cli, sound, format_name):
    assert cli("split", "talk.wav", "-o", "out", "--by", "track", "--format", format_name).returncode == 0
    track, rate = samples_of(f"out/talk/Ana.track.{format_name}")
    assert (track.shape, rate) == (sound.shape, RATE)
    inside = slice(int(1.01 * RATE), int(3.99 * RATE))
    assert np.array_equal(track[:, inside], sound[:, inside])
    assert not track[:, :RATE].any() and not track[:, 4 * RATE : 7 * RATE].any()


@pytest.mark.parametrize(
    ("flags", "seconds"),
    [
        ((), {"Ana.wav": 4, "Bo.wav": 1.5}),
        (("--skip-overlap",), {"Ana.wav": 3.5, "Bo.wav": 1}),
        (("--exclusive",), {"Ana.wav": 3.5, "Bo.wav": 1.5}),
        (("--pad", "2.5"), {"Ana.wav": 8, "Bo.wav": 3.5}),
        (("--by", "turn"), {"0001_Ana_1.00s.wav": 3, "0002_Bo_3.50s.wav": 1.5, "0003_Ana_7.00s.wav": 1}),
    ],
)
def test_lengths(cli, sound, flags, seconds):
    assert cli("split", "talk.wav", "-o", "out", *flags).returncode == 0
    assert {name: samples_of(f"out/talk/{name}")[0].shape[1] / RATE for name in listed("out/talk")} == seconds


@pytest.mark.parametrize("format_name", ["mp3", "opus", "m4a"])
def test_lossy_formats(sound, format_name):
    (outcome,) = split_files("talk.wav", "out", format=format_name)
    assert len(open_audio(outcome.files[1]).mono()) / 16_000 == pytest.approx(1.5, abs=0.1)


def test_many_channels(sound, tmp_path):
    record(tmp_path / "talk.wav", channels=12)
    assert open_audio(split_files("talk.wav", "out")[0].files[0]).channels == 12
    assert "cannot hold 12 channels" in split_files("talk.wav", "out", format="mp3")[0].error
    assert listed("out/talk") == ["Ana.wav", "Bo.wav"]


def test_a_rename_replaces_our_files_and_nobody_elses(cli, sound, tmp_path):
    cli("split", "talk.wav", "-o", ".")
    cli("split", "talk.wav", "-o", ".", "--by", "track")
    assert "1 of 1 were up to date" in cli("split", ".", "-o", ".").stderr
    (tmp_path / "talk/Bo.wav").write_bytes(b"edited")
    assert "was edited" in cli("split", "talk.wav", "-o", ".").stderr
    whowhen.write(TURNS.renamed({"Ana": "Cy", "Bo": "Di"}), "talk.rttm")
    assert cli("split", "talk.wav", "-o", ".").returncode == 0
    assert listed("talk") == ["Ana.track.wav", "Bo.track.wav", "Bo.wav", "Cy.wav", "Di.wav"]


def test_it_diarizes_a_folder_and_keeps_the_result(cli, models, two, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "two.wav").write_bytes(two.read_bytes())
    (folder / "bad.wav").write_text("not audio")
    done = cli("split", folder, "-o", tmp_path / "out")
    assert done.returncode == 1 and "bad.wav" in done.stderr
    assert listed(tmp_path / "out") == ["manifest.jsonl", "metadata.jsonl", "two", "two.json"]
    assert listed(tmp_path / "out/two") == ["SPEAKER_00.wav", "SPEAKER_01.wav"]


def test_names_stay_inside_the_folder(sound):
    names = ["../../up", "ana", "Ana", "CON", "a\nb:c", ".", "é" * 300, "-rf"]
    whowhen.write(
        Diarization(tuple(Turn(n, n + 1, name) for n, name in enumerate(names)), "talk"), "talk.json"
    )
    (outcome,) = split_files("talk.wav", "out", result="talk.json")
    wanted = ["_._.._up", "ana", "Ana_2", "_CON", "a b_c", "_", "é" * 60, "_rf"]
    assert outcome.ok and listed("out/talk") == sorted(f"{name}.wav" for name in wanted)


@given(st.lists(st.text(), unique=True, max_size=6))
def test_every_speaker_gets_a_plain_name_of_their_own(speakers):
    names = list(file_names(speakers).values())
    assert len({name.casefold() for name in names}) == len(speakers)
    assert all(name and name[0] != "." and not set(name) & set("/\\\0") for name in names)


def test_overlap_cuts_a_turn_in_two_and_a_turn_wholly_in_it_gets_no_file():
    result = Diarization((Turn(0, 9, "A"), Turn(2, 3, "B")))
    found = plan_clips(result, Cutting("turn", skip_overlap=True))
    assert {clip.name: clip.spans.tolist() for clip in found} == {
        "0001_A_0.00s": [[0, 2]],
        "0001_A_3.00s": [[3, 9]],
    }


@pytest.mark.parametrize(
    ("flags", "seconds"),
    [
        ("--by turn", {"0001_Ana_0.00s": 1, "0001_Ana_2.00s": 3, "0001_Ana_5.50s": 2.5}),
        ("--by turn --min-turn 2", {"0001_Ana_2.00s": 3, "0001_Ana_5.50s": 2.5}),
        ("--by turn --min-turn 2 --pad 0.5", {"0001_Ana_2.00s": 3, "0001_Ana_5.50s": 3}),
        ("--by speaker", {"Ana": 6.5}),
        ("--by speaker --exclusive", {"Ana": 6.5}),
        ("--by speaker --min-turn 2", {"Ana": 5.5}),
        ("--by track", {"Ana.track": 6.5, "Bo.track": 0}),
        ("--by track --min-turn 2", {"Ana.track": 5.5}),
    ],
)
def test_overlap_is_skipped_even_where_the_other_turn_is_dropped(cli, sound, flags, seconds):
    whowhen.write(Diarization((Turn(0, 8, "Ana"), Turn(1, 2, "Bo"), Turn(5, 5.5, "Bo")), "talk"), "talk.rttm")
    assert cli("split", "talk.wav", "-o", "out", "--skip-overlap", *flags.split()).returncode == 0
    sounding = {path.stem: samples_of(path)[0].any(axis=0).sum() for path in Path("out/talk").glob("*.wav")}
    assert {name: round(count / RATE, 2) for name, count in sounding.items()} == seconds


@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(1, 20), st.sampled_from("ABC")), max_size=8),
    st.sampled_from(["speaker", "turn", "track"]),
    st.sampled_from([0, 1.5]),
    st.fixed_dictionaries(
        {"exclusive": st.booleans(), "bridge": st.integers(0, 3), "min_turn": st.integers(0, 4)}
    ),
)
def test_no_clean_clip_holds_another_voice(rows, by, pad, shaping):
    result = Diarization(tuple(Turn(start, start + length, speaker) for start, length, speaker in rows))
    for name, _, spans, _ in plan_clips(result, Cutting(by, pad, True), whowhen.Options(**shaping)):
        assert by != "turn" or len(spans) == 1
        for start, end in spans:
            assert end - start >= shaping["min_turn"]
            assert all(turn.speaker in name for turn in result if turn.start < end and turn.end > start)


def leftovers(folder):
    return list(Path(folder).rglob("*.part"))


@contextmanager
def a_split_under_way():
    """A process that has begun to write the tracks of a long recording."""
    write_audio(Path("talk.wav"), [np.random.default_rng(0).uniform(-0.5, 0.5, 160_000)] * 120)
    command = "-m whowhen split talk.wav -o out --by track --format mp3"
    with subprocess.Popen([sys.executable, *command.split()], stderr=subprocess.PIPE) as running:
        while len(leftovers("out")) < 2 and running.poll() is None:
            time.sleep(0.01)
        yield running


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_terminated_split_leaves_no_audio(sound):
    with a_split_under_way() as running:
        running.terminate()
        assert b"Traceback" not in running.communicate()[1] and running.returncode
    assert not leftovers("out") and not listed("out/talk")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_later_run_clears_what_a_kill_left_but_not_what_is_being_written(sound):
    record(Path("short.wav"))
    with a_split_under_way() as running:
        running.send_signal(signal.SIGSTOP)
        Path("short.wav").replace("talk.wav")
        try:
            assert split_files("talk.wav", "out")[0].ok and len(leftovers("out")) == 2
        finally:
            running.kill()
    assert split_files("talk.wav", "out")[0].skipped and not leftovers("out")


@pytest.mark.parametrize("format_name", ["wav", "flac", "mp3", "opus", "m4a"])
def test_a_disk_that_takes_no_more_is_one_line(process, sound, format_name):
    resource = pytest.importorskip("resource")
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (9_000, 9_000))
    flags = "-o", "out", "--result", "talk.rttm", "--format", format_name
    done = process("split", "talk.wav", *flags, preexec_fn=limit, env={"PYTHONDONTWRITEBYTECODE": 1})
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert f".{format_name}: cannot be written: File too large" in done.stderr
    assert not leftovers("out") and not listed("out/talk")


@pytest.mark.parametrize(
    "flags", [("--by", "word"), ("--format", "ogg"), ("--pad", "-1"), ("--pad", "1e300"), ("-o", "a.wav")]
)
def test_wrong_usage(cli, sound, flags):
    assert cli("split", "talk.wav", "-o", "out", *flags).returncode == 2
