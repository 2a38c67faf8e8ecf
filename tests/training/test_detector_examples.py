"""A detector's examples: whatever is done to the sound, the labels must stay true to it."""

import numpy as np
import pytest

import whowhen
from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.corpus import load_corpus
from whowhen.training.data.augmentation import Acoustics
from whowhen.training.detector import examples
from whowhen.training.detector.examples import CHUNK_SAMPLES, DetectorExamples, LabelledAudio

WHISTLE_BANDS = slice(60, 72)


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    """One "speaker", a 1 kHz tone, who talks for a second in every two."""
    folder, times = tmp_path_factory.mktemp("tones"), np.arange(30 * RATE) / RATE
    hiss = np.random.default_rng(0).normal(0, 1e-4, len(times))
    write_audio(folder / "a.wav", 0.5 * np.sin(2 * np.pi * 1000 * times) * (times % 2 < 1) + hiss)
    turns = [whowhen.Turn(start, start + 1, "tone") for start in range(0, 30, 2)]
    whowhen.write(whowhen.Diarization(turns, "a"), folder / "a.rttm")
    return LabelledAudio(load_corpus(folder), folder, lambda share: None)


def batch(audio, monkeypatch, changes, least=1, sounds=()):
    monkeypatch.setattr(examples, "_CHANCE", {name: name in changes for name in examples._CHANCE})
    make = DetectorExamples(audio, least, 40, Acoustics(0, CHUNK_SAMPLES, bank=2), sounds)
    return make(np.random.default_rng(0))


@pytest.mark.parametrize("changes", [(), ("long pause",), ("distance",)])
def test_labels_follow_the_speech_at_any_speed(audio, monkeypatch, changes):
    features, labels = batch(audio, monkeypatch, changes)
    assert np.mean((features.max(axis=2) > -9) == labels) > 0.96


def test_a_chunk_without_speech_stays_as_quiet_as_it_was_in_its_recording(audio, monkeypatch):
    features, labels = batch(audio, monkeypatch, ["long pause"])
    silent = ~labels.any(axis=1)
    assert 10 < silent.sum() < 35 and np.median(features[silent].max(axis=(1, 2))) < -12


def test_a_recorded_sound_is_heard_and_is_no_speech(audio, monkeypatch):
    whistle = np.sin(2 * np.pi * 5000 * np.arange(RATE) / RATE).astype(np.float32)
    features, labels = batch(audio, monkeypatch, ["sound"], sounds=[whistle])
    assert np.mean(features[..., WHISTLE_BANDS].max(axis=2) > -9) > 0.15
    assert labels.mean() == pytest.approx(0.5, abs=0.03)


def test_overlap_is_labelled_only_where_a_second_talker_was_added(audio, monkeypatch):
    assert not batch(audio, monkeypatch, [], least=2)[1].any()
    features, labels = batch(audio, monkeypatch, ["second talker"], least=2)
    assert 0.03 < labels.mean() < 0.2 and np.mean(features.max(axis=2)[labels > 0] > -9) > 0.95
