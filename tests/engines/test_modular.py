"""The modular engine, with pretrained stages and with those of a user."""

import numpy as np
import pytest
from recordings import der

import whowhen
from whowhen import Diarization, Turn
from whowhen.algorithms.clustering import l2_normalise
from whowhen.algorithms.plda import Plda, Whitening
from whowhen.audio import RATE, open_audio
from whowhen.corpus import load_corpus
from whowhen.diarizer import ModularDiarizer
from whowhen.engines.modular.clusterers import Spectral, Vbx
from whowhen.engines.modular.resegmenters import GmmResegmenter
from whowhen.engines.modular.stages import extract_features
from whowhen.engines.modular.windows import (
    cut_at_changes,
    disjoint_windows,
    frames_in,
    nearby_speakers,
    nearest_speakers,
    sliding_windows,
    window_of_each_frame,
)
from whowhen.errors import UsageError
from whowhen.evaluation import Protocol, score, score_corpus
from whowhen.models.ivector_plda import PldaModel


@pytest.fixture(scope="module")
def modular(models):
    return whowhen.Diarizer(engine="modular")


@pytest.fixture(scope="module")
def reference(two):
    return whowhen.read(two.with_suffix(".rttm"))


@pytest.mark.parametrize(("name", "most"), [("real", 18), ("mixed", 14)])
@pytest.mark.slow
def test_the_default_stages_meet_their_targets(modular, data, name, most):
    corpus = load_corpus(data / name)
    assert score_corpus(corpus, {own.name: modular(own.audio) for own in corpus}).total.der <= most


@pytest.mark.slow
def test_fillers_in_an_interview_are_no_third_speaker(modular, data):
    """A fixed threshold makes a speaker of them, as it still does for those who ask for one."""
    analysis = modular.analyse(data / "interviews" / "CAR0003.mp3")
    assert len(modular.assign(analysis).speakers) == 2
    by_threshold = modular.assign(analysis, modular={"threshold": 0})
    assert len(by_threshold.speakers) > 2
    assert by_threshold.turns == modular.assign(analysis, modular={"clustering": "ahc"}).turns


def test_vbx_reproduces_its_published_example(data):
    folder = data / "scoring" / "vbx_example"
    stored = np.load(folder / "xvectors.npz")
    vectors = l2_normalise(stored["xvectors"] - stored["mean1"]) @ stored["lda"]
    plda = Plda(stored["plda_mean"], stored["plda_transform"].T, stored["plda_psi"])
    labels = Vbx(PldaModel(Whitening(stored["mean2"], np.eye(128)), plda))(None, vectors, 1, 1000)
    times = stored["times"].copy()
    shared = times[1:, 0] < times[:-1, 1]
    times[1:, 0][shared] = times[:-1, 1][shared] = ((times[1:, 0] + times[:-1, 1]) / 2)[shared]
    result = Diarization([Turn(*span, str(own)) for span, own in zip(times, labels, strict=True)]).bridged(0)
    found = score(whowhen.read(folder / "ref.rttm"), result, Protocol(0.25, skip_overlap=True)).der
    assert found == pytest.approx(7.06, abs=0.3)


def test_it_counts_by_itself_and_follows_hints(modular, example):
    result = modular(example)
    assert len(result.speakers) == 4 and der(whowhen.read(example.with_suffix(".rttm")), result) < 10
    assert set(result.voices) == set(result.speakers) and set(result.made_by.models) == {
        "segmentation",
        "voice",
    }
    for clustering in ("auto", "ahc", "spectral"):
        for hint, count in (({"speakers": 2}, 2), ({"min_speakers": 6}, 6), ({"max_speakers": 1}, 1)):
            assert len(modular(example, modular={"clustering": clustering}, **hint).speakers) == count


@pytest.mark.parametrize(
    "stages",
    [
        {"speech": "webrtc", "overlap": "none", "clustering": "spectral"},
        {"resegmentation": "gmm"},
        {"shift": 0.2, "most_windows": 50},
    ],
)
def test_other_stages_that_need_no_training(models, two, reference, stages):
    result = whowhen.diarize(two, engine="modular", voice_model="compact", modular=stages, max_speakers=2)
    assert score(reference, result).confusion < 5 and der(reference, result) < 25


def test_reference_regions_are_kept_exactly(models, two, reference, cli):
    result = whowhen.diarize(two, engine="modular", modular={"speech": "reference"}, speech=reference)
    np.testing.assert_allclose(result.speech(), reference.speech())
    done = cli("diarize", two, "--engine", "modular", "--set", "modular.speech=reference")
    assert done.returncode == 1 and "--speech" in done.stderr


def test_fusing_a_system_with_itself_changes_nothing(models, two):
    alone, fused = (
        whowhen.Diarizer(engine="modular", modular={"embedding": "compact", "fuse": fuse})
        .analyse(two)
        .findings
        for fuse in (None, ["compact+cosine"])
    )
    assert np.array_equal(alone.scores, fused.scores)


@pytest.mark.parametrize("seconds", [0, 0.004, 0.2, 3])
def test_short_and_silent_recordings(modular, two, seconds):
    sound = open_audio(two).mono()[RATE:][: int(seconds * RATE)]
    assert not modular(0 * sound, sample_rate=RATE)
    result = modular(sound, sample_rate=RATE, speech=[(0, 5)])
    assert result.speech().tolist() == ([[0, seconds]] if seconds else [])


def test_a_quiet_recording_gives_the_same_features(two):
    samples = open_audio(two).mono()[: 3 * RATE]
    samples *= 0.1 / np.abs(samples).max()
    loud, quiet = (extract_features(open_audio(samples * gain, RATE)).features for gain in (1, 1e-2))
    np.testing.assert_allclose(loud, quiet, atol=0.05)


def test_every_stage_can_be_the_users_own():
    """Two tones take turns, and both sound where they change."""
    tones = np.sin(2 * np.pi * np.array([[300], [2000]]) * np.arange(4 * RATE) / RATE).ravel()

    def spectrum(sound, windows):
        return np.array(
            [np.exp(sound.features[first:end].astype(float)).mean(axis=0) for first, end in windows]
        )

    stages = {
        "speech": lambda sound: np.arange(len(sound.features)) >= 100,
        "embedding": spectrum,
        "scoring": lambda vectors: l2_normalise(vectors) @ l2_normalise(vectors).T - 0.5,
        "clustering": lambda scores, vectors, least, most: scores[0] > 0,
        "resegmentation": lambda features, labels: np.where(
            np.arange(800) < 400, np.minimum(labels, 0), labels[-1]
        ),
        "overlap": lambda sound: np.abs(np.arange(800) - 399.5) < 10,
    }
    result = ModularDiarizer(stages=stages)(tones, sample_rate=RATE)
    assert [turn[:2] for turn in result] == [(1, 4.1), (3.9, 8)] and len(result.speakers) == 2
    assert result.made_by.models["embedding"].name == "spectrum"
    for name, wrong in (("scoring", lambda vectors: vectors), ("speech", lambda sound: [np.nan] * 800)):
        with pytest.raises(UsageError, match=f"the {name} stage gave"):
            ModularDiarizer(stages=stages | {name: wrong})(tones, sample_rate=RATE)
    with pytest.raises(UsageError, match="no stage is called 'vad'"):
        ModularDiarizer(stages={"vad": spectrum})


@pytest.mark.parametrize(
    ("setting", "command"),
    [
        ("speech=resnet-lstm", "speech CORPUS -o speech.onnx"),
        ("overlap=resnet-lstm", "overlap CORPUS -o overlap.onnx"),
        ("embedding=ivector", "ivector VOICES -o ivector.npz"),
        ("embedding=xvector", "voice VOICES --architecture xvector -o xvector.onnx"),
        ("scoring=plda", "plda VOICES --embedding compact -o plda-compact.npz"),
        ("clustering=vbx", "plda VOICES --embedding compact -o plda-compact.npz"),
        ("fuse=compact+lstm", "scorer CORPUS --embedding compact -o scorer-compact.onnx"),
        ("resegmentation=vb", "ivector VOICES --eigenvoices -o eigenvoices.npz"),
    ],
)
def test_a_missing_model_names_the_command_that_trains_it(cli, two, tmp_path, monkeypatch, setting, command):
    monkeypatch.chdir(tmp_path)
    flags = [
        f"--set=modular.{own}" for own in ("speech=webrtc", "embedding=compact", "overlap=none", setting)
    ]
    done = cli("diarize", two, "--engine", "modular", *flags)
    assert done.returncode == 1 and f"whowhen train {command}" in done.stderr and done.stderr.count("\n") == 1


def test_the_shipped_configs_are_the_papers_systems():
    dku, baseline = (whowhen.Diarizer(name).options.modular for name in ("dku.toml", "dihard-baseline.toml"))
    stages = ("speech", "embedding", "scoring", "clustering", "resegmentation", "overlap")
    assert (
        " ".join(getattr(dku, own) for own in stages)
        == "resnet-lstm resnet-vector lstm spectral vb resnet-lstm"
    )
    assert " ".join(getattr(baseline, own) for own in stages) == "webrtc xvector plda ahc none none"


@pytest.mark.parametrize("wrong", [{"speech": "silero"}, {"fuse": "xvector"}, {"fuse": "xvector+svm"}])
def test_an_unknown_stage_is_refused_with_the_choices(wrong):
    with pytest.raises(UsageError, match="give"):
        whowhen.Diarizer(modular=wrong)


def test_windows_cover_speech_and_split_what_they_share():
    regions, changes = np.array([[10, 310], [350, 380], [400, 600]]), np.zeros(600)
    changes[[15, 499, 500, 501]] = 1, 0.6, 0.9, 0.6
    windows = sliding_windows(cut_at_changes(regions, changes), 1.5, 0.75)
    assert windows.tolist() == [[10, 160], [85, 235], [160, 310], [350, 380], [400, 500], [500, 600]]
    parts = window_of_each_frame(windows, frames_in(regions / 100, 600))
    assert parts[[9, 10, 121, 122, 309, 310, 350, 499, 500]].tolist() == [-1, 0, 0, 1, 2, -1, 3, 4, 5]


@pytest.mark.parametrize(("windows", "growth", "speakers"), [(100, 0.5, 2), (1600, 0, 2), (1600, 0.5, 1)])
def test_with_growth_a_long_recording_needs_more_contrast_to_be_split(windows, growth, speakers):
    halves = np.arange(windows) < windows // 2
    scores = np.where(halves[:, None] == halves, 3.0, -0.3).astype(np.float32)
    assert Spectral(0.93, growth)(scores, None, 1, 10).max() + 1 == speakers


def test_disjoint_windows_share_no_frame():
    windows = sliding_windows(np.array([[0, 450], [460, 500]]), 1.5, 0.75)
    assert windows[disjoint_windows(windows)].tolist() == [[0, 150], [150, 300], [300, 450], [460, 500]]


def test_overlap_at_a_change_gets_both_speakers_and_deep_in_a_turn_gains_nobody():
    labels, overlap = np.repeat([0, 1, -1, 2], 200), np.zeros(800, bool)
    overlap[50:80] = overlap[170:185] = overlap[370:410] = True
    assert nearby_speakers(labels, overlap).tolist() == [
        [50, 80, 0],
        [170, 185, 0],
        [170, 185, 1],
        [370, 400, 1],
    ]
    assert nearest_speakers(labels, overlap).tolist() == [[50, 80, 1], [170, 185, 1], [370, 400, 0]]


def test_gmm_resegmentation_moves_displaced_boundaries_back(two, reference):
    features = extract_features(open_audio(two)).features
    truth = np.full(len(features), -1)
    for speaker, spans in enumerate(reference.spans().values()):
        truth[frames_in(spans, len(truth))] = speaker
    displaced = truth.copy()
    displaced[truth >= 0] = np.roll(truth[truth >= 0], 20)
    assert (GmmResegmenter(30)(features, displaced) != truth).sum() < (displaced != truth).sum() / 2
