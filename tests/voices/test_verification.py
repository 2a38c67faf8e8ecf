"""`embed` and `same_speaker`, on sentences of the bundled voices."""

import json

import numpy as np
import pytest
from recordings import clips, voice

import whowhen
from whowhen.audio import RATE, open_audio
from whowhen.audio.encode import write_audio
from whowhen.errors import InputError, UsageError
from whowhen.voices.enrolment import opening


def sentences(name, which=slice(1, 3)):
    return np.concatenate([clip.samples for clip in clips()[name][which]])


def test_an_embedding_is_the_voiceprint_and_the_command_goes_on_after_a_bad_clip(
    cli, diarizer, clip_of, tmp_path
):
    path = clip_of("john", tmp_path / "b.wav")
    write_audio(tmp_path / "a.wav", np.zeros(3 * RATE, np.float32))
    embedding = whowhen.embed(path)
    assert np.linalg.norm(embedding) == pytest.approx(1, abs=1e-5)
    np.testing.assert_allclose(embedding, diarizer.enrol({"John": path}).prints[0].embedding, atol=1e-6)
    done = cli("embed", tmp_path)
    assert done.returncode == 1 and "a.wav: has 0.0 s of speech" in done.stderr
    line = json.loads(done.stdout)
    assert (line["audio"], line["model"]["name"]) == (str(path), "campplus")
    np.testing.assert_allclose(line["embedding"], embedding, atol=1e-5)


@pytest.mark.parametrize("model", ["campplus", "compact"])
def test_one_voice_is_likely_the_same_and_two_are_not(models, model):
    diarizer, john = whowhen.Diarizer(voice_model=model), sentences("john", slice(1))
    same, other = (
        diarizer.same_speaker(john, sentences(name), sample_rate=RATE) for name in ("john", "kristin")
    )
    assert 0 < other < 0.1 and 0.5 < same < 1
    assert diarizer.same_speaker(sentences("john"), john, sample_rate=RATE) == pytest.approx(same)


def test_a_second_voice_in_a_clip_is_left_out_although_it_is_similar(data, diarizer, caplog):
    samples = opening(open_audio(data / "interviews" / "GAS0002.mp3"), 90)
    voices = diarizer(samples, sample_rate=RATE).voices.values()
    embedding = diarizer.embed(samples, sample_rate=RATE)
    assert max(embedding @ other for other in voices) > 0.999 and "several voices" in caplog.text


def test_the_command_prints_the_probability(cli, diarizer, clip_of, tmp_path):
    paths = clip_of("john", tmp_path / "a.wav"), clip_of("norman", tmp_path / "b.wav")
    assert float(cli("verify", *paths).stdout) == pytest.approx(diarizer.same_speaker(*paths), abs=1e-3)


@pytest.mark.parametrize("seconds", [0, 0.6])
def test_too_little_speech_is_refused(diarizer, seconds):
    with pytest.raises(InputError, match="of speech, too little to know a voice by"):
        diarizer.same_speaker(voice("john", seconds), voice("john", 3), sample_rate=RATE)


def test_an_engine_without_embeddings_is_refused():
    with pytest.raises(UsageError, match="no speaker embeddings"):
        whowhen.embed(voice("john", 3), sample_rate=RATE, engine="gmm")
