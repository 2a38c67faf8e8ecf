"""What `split` does for dataset builders and editors: manifests, pauses, choosing clips, and tracks."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import voice

import whowhen
from whowhen import Diarization, Turn
from whowhen.audio import RATE, open_audio
from whowhen.audio.encode import write_audio
from whowhen.audio.resample import resampled
from whowhen.batch.split.clips import Cutting, plan_clips
from whowhen.batch.split.manifest import rows_of
from whowhen.transcripts import SpokenWord

TURNS = Diarization((Turn(1, 4, "Ana", 0.9), Turn(3.5, 5, "Bo", 0.8), Turn(7, 8, "Ana", 0.3)), "talk")
CUES = {(1, 3): "Good morning.", (4, 5): "Hello.", (7, 8): "Bye."}


def samples_of(path):
    audio = open_audio(path)
    return np.concatenate(list(audio.source_pieces()), axis=1), audio.sample_rate


def manifest(folder="out"):
    return [json.loads(line) for line in Path(folder, "manifest.jsonl").read_text("utf-8").splitlines()]


@pytest.fixture
def sound(tmp_path, monkeypatch):
    """Nine seconds of stereo, with their turns beside them."""
    monkeypatch.chdir(tmp_path)
    whowhen.write(TURNS, "talk.json")
    write_audio(Path("talk.wav"), np.random.default_rng(0).uniform(-0.5, 0.5, (2, 9 * 44_100)), 44_100)
    return samples_of("talk.wav")[0]


def transcribe(cli):
    cues = (f"00:00:0{start},000 --> 00:00:0{end},000\n{text}\n" for (start, end), text in CUES.items())
    Path("words.srt").write_text("\n".join(cues))
    assert cli("transcribe", "talk.wav", "--words", "words.srt", "-o", "out").returncode == 0


def test_the_manifest_has_each_clip_with_its_edited_text_and_name(cli, sound):
    transcribe(cli)
    Path("out/talk.txt").write_text(Path("out/talk.txt").read_text().replace("morning", "evening"))
    done = cli("split", "talk.wav", "-o", "out", "--by", "turn", "--rename", "Bo=Bea")
    assert "wrote 3 files to out/talk" in done.stderr and "lists 3 files, with 0:06 of audio" in done.stderr
    assert manifest()[0] == {
        "path": "talk/0001_Ana_1.00s.wav",
        "recording": "talk",
        "start": 1,
        "end": 4,
        "duration": 3,
        "speaker": "Ana",
        "confidence": 0.9,
        "text": "Good evening.",
    }
    assert [(row["speaker"], row["text"]) for row in manifest()[1:]] == [("Bea", "Hello."), ("Ana", "Bye.")]
    cli("split", "talk.wav", "-o", "out")
    keys = "path", "start", "end", "duration", "confidence", "text"
    assert [manifest()[0][key] for key in keys] == ["talk/Ana.wav", 1, 8, 4, 0.75, "Good evening. Bye."]


def test_a_word_that_is_stretched_over_a_pause_or_lies_beside_its_turn_stays_in_its_clip():
    result = Diarization((Turn(1, 4, "Ana"), Turn(7, 8, "Ana")))
    times = {"So": (0.6, 0.9), "yes.": (3.6, 7.1), "Stray": (5.4, 5.6), "Bye.": (7.2, 7.2)}
    transcript = whowhen.Transcript(tuple(SpokenWord(*span, text, "Ana") for text, span in times.items()))
    clips = {Path(clip.name): clip for clip in plan_clips(result, Cutting("turn"))}
    assert [row["text"] for row in rows_of(Path(), clips, result, transcript, 9, False)] == [
        "So yes.",
        "Bye.",
    ]


def test_the_manifest_covers_every_run_and_an_edited_one_stays(cli, sound):
    shutil.copy("talk.wav", "more.wav")
    cli("split", "talk.wav", "-o", "out")
    Path("out/talk/Bo.wav").unlink()
    cli("split", "more.wav", "talk.json", "-o", "out")
    assert [row["path"] for row in manifest()] == ["more/Ana.wav", "more/Bo.wav", "talk/Ana.wav"]
    assert "text" not in manifest()[0]
    Path("out/manifest.jsonl").write_text("{}\n")
    assert "manifest.jsonl: is not as whowhen wrote it" in cli("split", "talk.wav", "-o", "out").stderr
    assert manifest() == [{}]
    cli("split", "talk.wav", "-o", "out", "--force")
    assert len(manifest()) == 4


@pytest.mark.parametrize(
    ("flags", "numbers"),
    [
        ("--speaker Ana", [1, 3]),
        ("--min-confidence 0.8", [1, 2]),
        ("--speaker Ana --min-confidence 0.5", [1]),
    ],
)
def test_choosing_clips(cli, sound, flags, numbers):
    cli("split", "talk.wav", "-o", "out", "--by", "turn")
    done = cli("split", "talk.wav", "-o", "out", "--by", "turn", *flags.split())
    assert sorted(int(path.name[:4]) for path in Path("out/talk").glob("*.wav")) == numbers
    assert len(manifest()) == len(numbers) and f"removed {3 - len(numbers)} of" in done.stderr


def test_a_misspelt_speaker_removes_nothing(cli, sound):
    cli("split", "talk.wav", "-o", "out")
    shutil.copy("talk.wav", "more.wav")
    shutil.copy("talk.json", "more.json")
    for sources in (["talk.wav"], ["talk.wav", "more.wav"]):
        done = cli("split", *sources, "-o", "out", "--speaker", "Anna")
        assert "has no speaker 'Anna', only Ana, Bo" in done.stderr
        assert done.returncode == 1 and len(manifest()) == 2 and Path("out/talk/Bo.wav").exists()


def test_mono_at_a_given_rate(cli, sound):
    cli("split", "talk.wav", "-o", "out", "--by", "turn")
    assert cli("split", "talk.wav", "-o", "out", "--by", "turn", "--mono", "--rate", 16_000).returncode == 0
    clip, rate = samples_of("out/talk/0001_Ana_1.00s.wav")
    assert (clip.shape, rate) == ((1, 48_000), 16_000)
    expected = resampled(sound.mean(axis=0), 44_100, 16_000)[16_000:64_000]
    assert np.allclose(clip[0, 100:-100], expected[100:-100], atol=1e-3)


@pytest.mark.parametrize("flags", ["", "--pad 1.5", "--skip-overlap", "--exclusive", "--speaker Bo"])
def test_tracks_and_the_rest_add_up_to_the_recording(cli, sound, flags):
    assert cli("split", "talk.wav", "-o", "out", "--by", "track", "--rest", *flags.split()).returncode == 0
    tracks = {row["speaker"]: samples_of(Path("out", row["path"]))[0] for row in manifest()}
    assert np.abs(sum(tracks.values()) - sound).max() < 2 / 32_768
    bo_alone = slice(int(4.1 * 44_100), int(4.9 * 44_100))
    assert (
        np.array_equal(tracks["Bo"][:, bo_alone], sound[:, bo_alone]) and not tracks[None][:, bo_alone].any()
    )


def test_each_person_comes_from_their_own_microphone_at_its_own_rate(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    host, guest = (resampled(voice(name, 4), RATE, 48_000)[:192_000] for name in ("john", "kristin"))
    # The guest's recorder starts a second late, and its gain is far lower.
    write_audio(Path("mics/host.wav"), np.r_[host, 0.2 * guest] / 2, 48_000)
    write_audio(Path("mics/guest.wav"), np.r_[0.2 * host, guest][48_000:] / 20, 48_000)
    whowhen.write(Diarization((Turn(0, 4, "Ana"), Turn(4, 8, "Bo")), "mics"), "mics.rttm")
    assert cli("split", "mics", "--mics", "--result", "mics.rttm", "-o", "out").returncode == 0
    for name, expected in ("Ana", host / 2), ("Bo", guest / 20):
        clip, rate = samples_of(f"out/mics/{name}.wav")
        assert (len(clip), rate) == (1, 48_000)
        assert clip.std() == pytest.approx(expected.std(), rel=0.02)
        assert np.corrcoef(clip[0, :150_000], expected[:150_000])[0, 1] > 0.9
    cli("split", "mics", "--mics", "--result", "mics.rttm", "-o", "out", "--by", "track", "--rest")
    mix = np.r_[host, 0.2 * guest] / 2 + np.r_[np.zeros(48_000), 0.2 * host[48_000:], guest] / 20
    added = sum(samples_of(Path("out", row["path"]))[0][0, : len(mix)] for row in manifest())
    assert np.abs(added - mix).mean() < 0.05 * np.abs(mix).mean()


def test_long_turns_are_cut_in_pauses_and_edges_move_into_them(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    phrases = np.array([[1, 4], [4.4, 8], [8.3, 12], [18, 19.5]])
    loud = (np.searchsorted(phrases.ravel(), np.arange(21 * RATE) / RATE) % 2).astype(float)
    write_audio(Path("talk.wav"), np.random.default_rng(0).normal(0, 0.1, len(loud)) * (loud + 0.01))
    # The turn starts late, and is wrongly broken within a phrase.
    whowhen.write(Diarization((Turn(1.15, 6, "Ana"), Turn(6.1, 19.7, "Ana")), "talk"), "talk.rttm")
    assert cli("split", "talk.wav", "-o", "out", "--by", "turn", "--max-turn", 4.5).returncode == 0
    clips = np.array([(row["start"], row["end"]) for row in manifest()])
    assert (clips[:, 0] < phrases[:, 0]).all() and (clips[:, 1] > phrases[:, 1]).all()
    assert np.diff(clips).max() <= 4.5 and np.abs(clips - phrases).max() < 0.6


@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(1, 30), st.sampled_from("ABC")), max_size=8),
    st.sampled_from([(0, 1), (2, 10), (3, 4), (5, 5)]),
    st.sampled_from([0, 1.5]),
    st.sampled_from([0, 0.1, 0.9, 1]),
)
def test_cut_clips_keep_their_limits_and_hold_no_other_voice(rows, limits, pad, silence):
    result = Diarization(tuple(Turn(start, start + length, speaker) for start, length, speaker in rows))
    power = dict.fromkeys("ABC", np.repeat(np.random.default_rng(0).random(200) >= silence, 30).astype(float))
    options = whowhen.Options(min_turn=limits[0])
    for _, speaker, ((start, end),), _ in plan_clips(
        result, Cutting("turn", pad, True, limits[1]), options, power
    ):
        assert limits[0] - 1e-6 <= end - start <= limits[1] + 1e-6
        assert all(t.speaker == speaker for t in result if t.start < end - 1e-6 and t.end > start + 1e-6)


@pytest.fixture
def dataset(cli, sound):
    """Clips whose speakers' names are no plain words, from a recording with a transcript and one without."""
    names = {"Ana": '=1+1\u2028"NA"', "Bo": "007"}
    whowhen.write(TURNS.renamed(names), "talk.json")
    transcribe(cli)
    shutil.copy("talk.wav", "2024-01-05.wav")
    whowhen.write(TURNS.renamed(names), "2024-01-05.json")
    cli("split", "talk.wav", "2024-01-05.wav", "-o", "out", "--by", "turn", "--mono", "--rate", 16_000)
    assert [row["speaker"] for row in manifest()] == [names[turn.speaker] for turn in TURNS] * 2
    return manifest()


@pytest.mark.slow
def test_the_folder_loads_with_hugging_face_datasets(dataset, tmp_path, monkeypatch):
    code = """
import json, sys, types, datasets
# The loader imports this encoder, but only uses it for arrays. Its wheels need the CUDA build of torch.
if not datasets.config.TORCHCODEC_AVAILABLE:
    sys.modules["torchcodec.encoders"] = types.SimpleNamespace(AudioEncoder=None)
clips = datasets.load_dataset("audiofolder", data_dir="out", split="train")
print(json.dumps(clips.cast_column("audio", datasets.Audio(decode=False)).to_list()))
"""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    for row, clip in zip(dataset, loaded, strict=True):
        assert Path(clip.pop("audio")["path"]).samefile(Path("out", row.pop("path")))
        assert clip == {"text": ""} | row


@pytest.mark.slow
def test_the_folder_converts_to_lhotse(cli, dataset):
    import lhotse

    cli("split", "talk.wav", "-o", "out", "--by", "turn", "--lhotse")
    cuts = lhotse.load_manifest("out/cuts.jsonl").to_eager()
    lhotse.validate(cuts, read_data=True)
    assert [cut.load_audio().shape for cut in cuts][::3] == [(1, 48_000), (2, 132_300)]
    for row, cut in zip(dataset, whowhen.lhotse_cuts("out"), strict=True):
        (said,) = cut.supervisions
        assert (said.speaker, said.text, said.duration) == (row["speaker"], row.get("text"), row["duration"])
        assert (said.source_recording, said.source_start) == (row["recording"], row["start"])


@pytest.mark.parametrize(
    "flags",
    [
        "--max-turn 5",
        "--by turn --max-turn nan",
        "--by turn --max-turn 2 --min-turn 3",
        "--rest",
        "--rate 16",
        "--min-confidence 80",
    ],
)
def test_wrong_usage(cli, sound, flags):
    assert cli("split", "talk.wav", "-o", "out", *flags.split()).returncode == 2
