"""`whowhen train voice`, on a few steps."""

import math
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from recordings import clips, der, voice
from scipy.stats import zscore

import whowhen
from whowhen.algorithms.filterbank import log_mel
from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.audio.resample import resampled
from whowhen.errors import ModelError, UsageError
from whowhen.models import store
from whowhen.models.calibration import Calibration
from whowhen.models.counting import shipped_counting_model
from whowhen.models.runtime import choose_runtime
from whowhen.models.voice_file import OnnxEmbeddingModel
from whowhen.synthesis import acoustics
from whowhen.synthesis.voices import find_voices
from whowhen.training import embedding as recipe
from whowhen.training.data.augmentation import Acoustics
from whowhen.training.data.sources import SpeechStore
from whowhen.training.embedding.calibration import calibrate, equal_error_rate
from whowhen.training.embedding.examples import SpeakerExamples, _pitch_shift
from whowhen.training.embedding.networks import ARCHITECTURES, CompactNetwork, exported, restored
from whowhen.training.loop import Schedule, Task, fit

# What `multiply_adds_in_a_second` counts in the compact of 0.2.0.
OLD_MULTIPLY_ADDS = 55_145_472


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    """Twelve speakers: each example voice at three speeds."""
    folder = tmp_path_factory.mktemp("voices")
    for name in clips():
        for rate in (12_000, 16_000, 21_000):
            write_audio(folder / f"{name} {rate}" / "clip.wav", resampled(voice(name, 7), RATE, rate))
    (folder / "john 12000" / "broken.wav").write_text("not audio")
    return folder


@pytest.fixture(scope="module")
def compact_examples():
    features = np.concatenate([log_mel(voice(name, 5))[:480].reshape(-1, 96, 80) for name in clips()])
    return features - features.mean(axis=(1, 2), keepdims=True)


@pytest.mark.slow
def test_an_interrupted_run_resumes_and_its_model_diarizes(models, voices, two, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(recipe, "_BATCH", 16)
    model, captions = tmp_path / "mine.onnx", []

    def interrupt(share, caption):
        captions.append(caption)
        if caption.startswith("step 20 "):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        whowhen.train_voice(voices, model, steps=24, threads=1, progress=interrupt)
    losses = [float(caption.split()[-1]) for caption in captions if "loss" in caption]
    assert len(losses) == 20 and not model.exists()
    with pytest.raises(UsageError, match="other settings"):
        whowhen.train_voice(voices, model, steps=25)

    done = cli("train", "voice", voices, "-o", model, "--steps", 24, "--threads", 1)
    assert done.returncode == 0 and "trained on 8 speakers" in done.stdout
    assert list(tmp_path.iterdir()) == [model] and str(tmp_path).encode() not in model.read_bytes()
    result = whowhen.diarize(two, voice_model=model, speakers=2)
    assert result.made_by.models["voice"].name == "mine.onnx"
    assert [len(vector) for vector in result.voices.values()] == [256, 256]
    assert cli("train", "voice", voices, "-o", model).returncode == 2


def test_compact_is_restored_for_training_with_its_embeddings_unchanged(compact_examples):
    network = restored(store.COMPACT, store.COMPACT.read_bytes(), compact_examples)
    shipped = OnnxEmbeddingModel(store.COMPACT, choose_runtime()).embed(list(compact_examples))
    # The last norm is measured anew, so both are compared in standard units.
    assert np.mean(zscore(network.embed(compact_examples)) * zscore(shipped)) > 0.99


def test_a_model_of_another_architecture_cannot_be_continued(compact_examples):
    path = Path(__file__).parents[1] / "models" / "0.2.0" / "voice.onnx"
    with pytest.raises(ModelError, match=r"voice\.onnx: is not a voice model of the architectures"):
        restored(path, path.read_bytes(), compact_examples)


@pytest.mark.slow
def test_going_on_from_compact_keeps_what_it_knows(models, voices, two, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "_BATCH", 48)
    whowhen.train_voice(voices, tmp_path / "more.onnx", start="compact", steps=3, threads=1)
    result = whowhen.diarize(two, voice_model=tmp_path / "more.onnx", speakers=2)
    assert der(whowhen.read(two.with_suffix(".rttm")), result) < 12


@pytest.mark.slow
def test_a_short_training_beats_the_untrained_network_on_unseen_speakers(models, data, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "_BATCH", 48)
    monkeypatch.setattr("whowhen.training.run._HELD_OUT_RANGE", (20, 20))
    monkeypatch.setattr("whowhen.training.embedding.calibration._CONVERSATIONS", 5)
    (voices := tmp_path / "voices").mkdir()
    for speaker in sorted((data / "voices" / "train").glob("libri_*"))[:200]:
        (voices / speaker.name).symlink_to(speaker)
    whowhen.train_voice(voices, tmp_path / "a.onnx", steps=200, threads=1)
    model = OnnxEmbeddingModel(tmp_path / "a.onnx", choose_runtime("cpu", "fp32"))
    assert model.counting.checksum != shipped_counting_model("compact").checksum

    speech = SpeechStore(find_voices(data / "voices" / "test"), tmp_path, lambda share: None, pauses=False)
    speakers = np.flatnonzero(speech.seconds > 4)
    unseen = SpeakerExamples(speech, speakers, 0, Acoustics(0, 2 * RATE, bank=30)).pairs(speakers, 0)[:4]
    torch.manual_seed(0)
    untrained = CompactNetwork(ARCHITECTURES["hybrid"]).eval()
    assert calibrate(model.embed, unseen)[1] < 0.7 * calibrate(untrained.embed, unseen)[1]


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path):
    class Line(Task):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 4)

        def forward(self, done, points):
            return (self.layer(points) - points.flip(1)).square().mean()

    def run(folder, stop=None):
        losses = []

        def on_step(step, loss):
            if step == stop:
                raise KeyboardInterrupt
            losses.append(loss)

        def batch(random):
            return (random.standard_normal((16, 4), np.float32),)

        return fit(Line, batch, Schedule(40, 3, 0.2), tmp_path / folder, {}, 1, on_step).layer.weight, losses

    whole, losses = run("whole")
    with pytest.raises(KeyboardInterrupt):
        run("broken", stop=25)
    resumed, later = run("broken")
    assert torch.equal(whole, resumed) and len(later) == 16 and losses[-1] < losses[0] / 2


@pytest.mark.parametrize("architecture", ["tdnn", "resnet"])
def test_the_exported_file_gives_the_networks_vectors(architecture, tmp_path):
    network, runtime = CompactNetwork(ARCHITECTURES[architecture]).eval(), choose_runtime("cpu", "fp32")
    calibration = OnnxEmbeddingModel(store.COMPACT, runtime).calibration
    (tmp_path / "a.onnx").write_bytes(exported(network, calibration))
    model = OnnxEmbeddingModel(tmp_path / "a.onnx", runtime)
    assert model.calibration == calibration
    for frames in (16, 320):
        piece = log_mel(voice("john", 4))[:frames]
        np.testing.assert_allclose(model.embed([piece]), network.embed(piece[None]), atol=1e-3)


def test_too_little_data_is_refused_and_leaves_nothing(cli, tmp_path):
    for count in (3, 12):
        for index in range(count):
            write_audio(tmp_path / "voices" / f"{index}.wav", voice("john", 2))
        done = cli("train", "voice", tmp_path / "voices", "-o", tmp_path / "a.onnx")
        assert done.returncode == 1 and "needs 12 speakers" in done.stderr
        assert [path.name for path in tmp_path.iterdir()] == ["voices"]


def multiply_adds_in_a_second(content):
    """Those of a graph's convolutions and matrix products."""
    model, second = onnx.load_from_string(content), {"features": np.zeros((1, 100, 80), np.float32)}
    values, count = ReferenceEvaluator(model).run(None, second, intermediate=True), 0
    for node in model.graph.node:
        if node.op_type in ("Conv", "MatMul", "Gemm"):
            inputs, weights = (values[name].shape for name in node.input[:2])
            each = math.prod(weights[1:]) if node.op_type == "Conv" else inputs[-1]
            count += values[node.output[0]].size * each
    return count


def test_compact_and_its_recipe_are_small_and_need_no_more_arithmetic_than_in_0_2():
    hybrid = exported(CompactNetwork(ARCHITECTURES["hybrid"]).eval(), Calibration(0.6, 1, 20))
    for content in (store.COMPACT.read_bytes(), hybrid):
        assert len(content) <= 8_000_000
        assert OLD_MULTIPLY_ADDS / 2 < multiply_adds_in_a_second(content) <= OLD_MULTIPLY_ADDS


def test_a_network_that_finds_all_speech_alike_gets_a_threshold_that_the_option_takes():
    calibration, _ = calibrate(
        lambda batch: 9 + batch[:, 0], np.random.default_rng(0).random((2, 4, 2, 8, 80))
    )
    assert whowhen.Options(neural={"threshold": calibration.threshold}).neural.threshold == 1


def test_equal_error_rate():
    assert equal_error_rate(np.arange(8), np.array([0, 0, 0, 1, 0, 1, 1, 1], bool)) == 25


def test_a_pitch_shift_moves_harmonics_and_not_formants():
    bins = np.arange(257)
    formants = 3 * np.cos(bins / 15)
    shifted = (formants + np.cos(2 * np.pi * bins / 8)) @ _pitch_shift(1.25)
    assert np.abs(shifted - formants - np.cos(2 * np.pi * bins / 10))[:200].mean() < 0.1


@pytest.mark.parametrize("codec", acoustics.CODECS)
def test_a_codec_changes_the_sound_but_not_its_timing(codec):
    sound = voice("john", 1)
    coded = acoustics.through_codec(sound, codec, np.random.default_rng(0))
    assert 0.6 < np.corrcoef(sound, coded)[0, 1] < 0.99999
