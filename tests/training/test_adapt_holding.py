"""What keeps `whowhen adapt` from forgetting: its losses, held audio, and what mixed corpora may change."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from recordings import clips, talk

from whowhen import Diarizer, Options, synthesise
from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.corpus import load_corpus, load_subsets
from whowhen.errors import InputError, UsageError
from whowhen.models.segmentation import FIRST_EDGE, HOP
from whowhen.options.config import read_config
from whowhen.training.adapt import adapt
from whowhen.training.adapt.holding import HeldExamples, divide_held_audio
from whowhen.training.adapt.losses import ENGINE_LAG, holding_loss, mixed_loss
from whowhen.training.adapt.parts import Inspector, seconds_in
from whowhen.training.adapt.selection import Chooser
from whowhen.training.adapt.settings import AdaptSettings

COMPACT = Options(voice_model="compact", threads=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`mixed` is a corpus from `synth`, and `held` has a minute of other audio."""
    folder = tmp_path_factory.mktemp("holding")
    for name, sentences in clips().items():
        for index, clip in enumerate(sentences):
            write_audio(folder / "people" / name / f"{index}.wav", clip.samples)
    settings = {"seconds": 15, "speakers": 2, "variants": 2, "noise": 0, "rooms": 0, "telephone": 0}
    synthesise(folder / "mixed", folder / "people", hours=0.025, split=(1, 1, 1), **settings)
    for seed in range(2):
        write_audio(folder / f"held/{seed}.wav", talk(seconds=30, seed=seed).samples())
    return folder


@pytest.fixture(scope="module")
def mixed(folder):
    return Inspector(COMPACT, None, folder / "sound").sets("mixed", load_subsets(folder / "mixed"))


@pytest.fixture(scope="module")
def held(models, folder):
    parts = Inspector(COMPACT, None, folder / "sound").unlabelled(sorted(folder.glob("held/*")))
    return parts, divide_held_audio(parts, Diarizer(COMPACT), folder / "sound")


def with_speech(probability):
    """(1, 100, 7) log-probabilities that are the same in each frame."""
    return torch.tensor([1 - probability, *[probability / 6] * 6]).log().expand(1, 100, 7)


def test_mixed_labels_teach_only_what_is_no_convention():
    """Speech is labelled up to frame 40. Faint noise follows, and digital silence from frame 70."""
    activity, sound = torch.zeros(1, 100, 3), torch.zeros(1, 100 * HOP + 2 * FIRST_EDGE)
    activity[:, :40, 0], sound[:, : 70 * HOP + FIRST_EDGE] = 1, 0.01
    logits = with_speech(0.6).clone().requires_grad_()
    mixed_loss(logits.log_softmax(2), with_speech(0.6), sound, activity, torch.ones(1, 100)).backward()
    towards_speech = 100 * logits.grad[0, :, 0].numpy()
    expected = np.repeat([0.4, 0, -0.6], [36 - ENGINE_LAG, 34, 30 + ENGINE_LAG])
    np.testing.assert_allclose(towards_speech, expected, atol=1e-5)
    assert (logits.grad[0, :40, 1:].amin(dim=1) < 0).all() and logits.grad[0, 45:65].abs().max() < 1e-6


def test_the_holding_loss_is_the_divergence_from_the_original():
    assert holding_loss(with_speech(0.6), with_speech(0.6), ENGINE_LAG) == pytest.approx(0, abs=1e-6)
    expected = 0.6 * np.log(0.6 / 0.9) + 0.4 * np.log(0.4 / 0.1)
    assert holding_loss(with_speech(0.9), with_speech(0.6)) == pytest.approx(expected, abs=1e-5)


def test_stand_ins_have_none_of_the_mixers_digital_silence(mixed):
    assert all(part.mixed for part in mixed["train"])
    assert any((part.sound.excerpt(0, part.sound.length) == 0).mean() > 0.02 for part in mixed["train"])
    examples, random = HeldExamples((), mixed["train"], 5 * RATE, 0), np.random.default_rng(0)
    sounds = np.array([examples.draw(random) for _ in range(20)])
    assert sounds.shape == (20, 5 * RATE) and sounds.reshape(-1, 200).std(axis=1).min() > 0


def test_drift_is_measured_on_minutes_that_training_never_hears(held):
    parts, (train, check) = held
    assert not any(part.mixed for part in parts) and seconds_in(train) == pytest.approx(
        0.8 * seconds_in(parts)
    )
    assert sum(recording.duration for recording in check) == pytest.approx(0.2 * seconds_in(parts), abs=0.01)


def test_thresholds_come_from_recordings_alone_and_within_the_drift(mixed, held, folder, tmp_path):
    """These labels bridge pauses of a second, which a `bridge` would suit."""
    bridged = [
        replace(part, recording=replace(part.recording, reference=part.recording.reference.bridged(1)))
        for part in (*mixed["train"], *mixed["development"])
    ]
    assert Chooser(COMPACT, 0.5, bridged).choose([], None, bridged, tmp_path / "counting.json") == {}

    for seed in range(3):
        talk(seconds=15, seed=seed, keep_talking=0.8).save(tmp_path / f"recorded/{seed}.wav")
    corpus = load_corpus(tmp_path / "recorded")
    recordings = tuple(replace(one, reference=one.reference.bridged(1)) for one in corpus)
    parts = Inspector(COMPACT, None, tmp_path).sets("", {"train": replace(corpus, recordings=recordings)})[
        "train"
    ]
    free = Chooser(COMPACT, 0.5, parts, held=held[1].check)
    changes = free.choose([], None, bridged, tmp_path / "counting.json")
    assert changes["bridge"] > 0.25 and free.drift(changes) > 0.5 and free.drift({}) == 0
    assert not (tmp_path / "counting.json").exists()
    strict = Chooser(COMPACT, 0.5, parts, held=held[1].check, max_drift=0.5)
    assert strict.drift(strict.choose([], None, bridged, tmp_path / "counting.json")) <= 0.5


@pytest.mark.slow
def test_the_command_holds_to_audio_and_reports_the_drift(models, folder, cli, tmp_path):
    shutil.copytree(folder / "held", tmp_path / "held")
    (tmp_path / "held/broken.wav").write_text("not audio")
    flags = ["--voice-model", "compact", "--threads", 1, "--batch", 2, "--epochs", 1, "--json"]
    done = cli("adapt", folder / "mixed", "--hold", tmp_path / "held", "-o", tmp_path / "out", *flags)
    report = json.loads(done.stdout)
    assert 0 <= report["drift"] <= 5 and any("broken.wav" in note for note in report["notes"])
    assert set(report["changes"]) <= {"segmentation", "neural.backend"}
    assert len(report["development_losses"]) == 11
    assert read_config(tmp_path / "out/config.toml").options.bridge == 0


@pytest.mark.slow
def test_the_papers_method_changes_the_segmenter_alone(models, folder, tmp_path):
    result = adapt(folder / "mixed", tmp_path, config=COMPACT, method="paper", batch=2, epochs=1)
    assert result.changes == {"segmentation": "segmentation.onnx"} and result.training.blend == 1
    paper = AdaptSettings.of({"method": "paper"})
    assert (paper.chunk, paper.batch, paper.epochs, paper.decay, paper.hold_weight) == (2, 16, 2, "none", 0)


def test_audio_that_cannot_serve_for_holding_is_refused(models, folder, tmp_path):
    write_audio(tmp_path / "silent.wav", np.zeros(70 * RATE))
    for words, request in (
        ("60 s of audio or more", {"hold": folder / "held/0.wav"}),
        ("both the test and the holding set", {"hold": folder / "mixed/audio/test-0000.flac"}),
        ("silent.wav: the audio for holding has no speech", {"hold": tmp_path / "silent.wav"}),
        ("nowhere: no such", {"hold": tmp_path / "nowhere"}),
        ("holds the model to no audio", {"hold": folder / "held", "method": "paper"}),
    ):
        with pytest.raises((InputError, UsageError), match=words):
            adapt(folder / "mixed", tmp_path / "out", config=COMPACT, **request)
    assert not (tmp_path / "out").exists()
