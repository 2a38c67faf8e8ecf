import pickle
import subprocess
import sys

import numpy as np
import pytest
from recordings import der, talk, voice

import whowhen
from whowhen.audio import RATE, media_files, open_audio
from whowhen.errors import UsageError
from whowhen.evaluation import Tally, score
from whowhen.intervals import covered

pytestmark = pytest.mark.filterwarnings("error")
TIMES = np.arange(30 * RATE) / RATE


@pytest.fixture(scope="module")
def gmm():
    return whowhen.Diarizer(engine="gmm", threads=1)


@pytest.fixture(scope="module")
def conversation():
    return talk()


def test_two_voices_with_no_model_and_no_download(two, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("WHOWHEN_MODELS", str(tmp_path))
    monkeypatch.setenv("WHOWHEN_OFFLINE", "1")
    assert cli("diarize", two, "--engine", "gmm", "-o", tmp_path / "out").returncode == 0
    result = whowhen.read(tmp_path / "out/two.rttm")
    assert len(result.speakers) == 2
    assert der(whowhen.read(two.with_suffix(".rttm")), result, collar=0.25) < 5


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(0),
        np.ones(1),
        0 * TIMES,
        np.random.default_rng(0).normal(0, 0.1, len(TIMES)),
        np.sin(2 * np.pi * 220 * TIMES) * (TIMES % 4 < 2),
    ],
    ids=["empty", "one sample", "zeros", "hiss", "beeps"],
)
def test_no_speech_gives_no_speaker(gmm, samples):
    assert not gmm(samples, sample_rate=RATE)
    assert not gmm(samples, sample_rate=RATE, speakers=2)


@pytest.mark.parametrize("seconds", [0.8, 2.0037, 10 - 1 / RATE, 10, 10 + 1 / RATE])
def test_one_voice_briefly_is_one_speaker_within_the_clip(gmm, seconds):
    result = gmm(voice("john", seconds), sample_rate=RATE)
    assert len(result.speakers) == 1
    assert all(0 <= turn.start < turn.end <= result.duration for turn in result)


def test_three_seconds_each_of_two_voices_gives_two(gmm):
    result = gmm(np.r_[voice("john", 3), voice("kristin", 3)], sample_rate=RATE)
    assert len(result.speakers) == 2
    assert result.spans()["SPEAKER_01"][0, 0] == pytest.approx(3, abs=0.3)


def test_level_and_leading_silence_change_nothing(gmm, conversation):
    samples = conversation.samples()
    plain = gmm(samples, sample_rate=RATE)
    later = gmm(np.r_[np.zeros(7 * RATE), 0.1 * samples], sample_rate=RATE)
    assert der(plain, whowhen.Diarization([t._replace(start=t.start - 7, end=t.end - 7) for t in later])) < 3


@pytest.mark.parametrize(
    "regions", [[(0.123, 9.5), (12, 12.003), (14, 25.001)], [(3.001, 3.002)], [(20, 900)], [(800, 900)], []]
)
def test_reference_regions_are_labelled_exactly(gmm, conversation, regions):
    result = gmm(conversation.samples(), sample_rate=RATE, speech=regions)
    expected = [[start, min(end, result.duration)] for start, end in regions if start < result.duration]
    assert result.speech().tolist() == expected


def test_digital_silence_inside_reference_regions_is_nobody_new(gmm):
    samples = np.r_[voice("john", 8), np.zeros(6 * RATE), voice("kristin", 8)]
    assert len(gmm(samples, sample_rate=RATE, speech=[(0, 22)]).speakers) == 2
    assert gmm(0 * samples, sample_rate=RATE, speech=[(0, 22)]).totals == {"SPEAKER_00": 22}


def test_a_conversation_played_eight_times_has_the_same_two_speakers(gmm, conversation):
    samples = np.tile(np.r_[conversation.samples(), np.zeros(RATE + 37)], 8)
    result = gmm(samples + np.random.default_rng(0).normal(0, 1e-3, len(samples)), sample_rate=RATE)
    assert len(result.speakers) == 2


def test_hints(gmm, conversation):
    analysis = gmm.analyse(conversation.samples(), sample_rate=RATE)
    plain = gmm.assign(analysis)
    assert gmm.assign(analysis, speakers=2).turns == plain.turns
    assert [len(gmm.assign(analysis, speakers=count).speakers) for count in (1, 3, 7)] == [1, 3, 7]
    assert len(gmm.assign(analysis, min_speakers=4).speakers) >= 4
    assert "asked for 200" in gmm.assign(analysis, speakers=200).notes[-1]
    with pytest.raises(UsageError, match="200 speakers at most"):
        gmm.assign(analysis, speakers=201)
    assert gmm.assign(pickle.loads(pickle.dumps(analysis))).turns == plain.turns


def test_options_changed_later_equal_options_given_first(gmm, conversation):
    samples, changes = conversation.samples(), {"gmm.merge_threshold": 2, "gmm.merge_tolerance": 0}
    later = gmm(samples, sample_rate=RATE, **changes)
    assert later.turns == whowhen.diarize(samples, sample_rate=RATE, engine="gmm", threads=2, **changes).turns
    assert len(later.speakers) > 2


def test_higher_merge_odds_find_more_speakers(gmm, conversation):
    analysis = gmm.analyse(conversation.samples(), sample_rate=RATE)
    counts = [len(gmm.assign(analysis, gmm={"merge_odds": odds}).speakers) for odds in (-50, 0, 50)]
    assert 1 == counts[0] < counts[1] == 2 < counts[2]


def test_a_negative_transition_weight_is_refused():
    with pytest.raises(UsageError, match="transition_weight"):
        whowhen.Diarizer(engine="gmm", gmm={"transition_weight": -1})


def test_progress_covers_clustering_and_can_cancel_it(gmm, conversation):
    samples, shares = 0.9 * conversation.samples(), []

    def cancel(share):
        if share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gmm(samples, sample_rate=RATE, progress=cancel)
    assert gmm(samples, sample_rate=RATE, progress=shares.append)
    assert shares == sorted(shares)
    assert 0 < shares[0] < 0.4 < shares[-2] < shares[-1] == 1


def test_an_array_parts_one_voice_in_two_seats_if_the_delays_weigh_enough():
    samples = voice("john", 32)
    left = np.arange(len(samples)) // (4 * RATE) % 2 == 0
    array = np.array([np.where(left, np.roll(samples, lag), np.roll(samples, -lag)) for lag in (0, 3, 6, 9)])
    array += np.random.default_rng(0).normal(0, 1e-3, array.shape)
    weights = {"stream_weights": "fixed", "acoustic_weight": 0.1}
    result = whowhen.diarize(array, sample_rate=RATE, engine="gmm", channels="array", gmm=weights)
    seats = whowhen.Diarization([whowhen.Turn(4 * n, 4 * n + 4, str(n % 2)) for n in range(8)])
    assert score(seats, result).confusion < 10


def test_a_new_process_compiles_nothing(gmm, two):
    gmm(two)
    script = f"""
import whowhen
from whowhen.algorithms.gmm import expect, maximise
from whowhen.algorithms.viterbi import _chained
whowhen.diarize({str(two)!r}, engine="gmm")
print([(len(k.stats.cache_hits) > 0, len(k.stats.cache_misses)) for k in (expect, maximise, _chained)])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == str([(True, 0)] * 3)


@pytest.fixture(scope="module")
def results(gmm, data):
    return {
        name: [(whowhen.read(path.with_suffix(".rttm")), gmm(path)) for path in media_files(data / name)]
        for name in ("real", "mixed")
    }


@pytest.mark.parametrize(("name", "most"), [("real", 27), ("mixed", 22)])
def test_accuracy(results, name, most):
    assert sum((score(*pair) for pair in results[name]), Tally()).der <= most


@pytest.mark.parametrize("name", ["CAR0001", "GAS0002", "MSK0001"])
def test_an_interview_that_delta_bic_takes_for_one_speaker_has_two(gmm, data, name):
    path = data / "interviews" / f"{name}.mp3"
    result = gmm(path)
    assert len(result.speakers) == 2
    assert score(whowhen.read(path.with_suffix(".rttm")), result).confusion < 4


@pytest.mark.parametrize(("kind", "most"), [("noise", 0.1), ("music", 0.02)])
def test_little_of_real_noise_or_instrumental_music_is_speech(gmm, data, kind, most):
    results = [gmm(path) for path in media_files(data / "sounds" / kind) if path.stem != "song"]
    assert sum(sum(r.totals.values()) for r in results) < most * sum(r.duration for r in results)


def test_a_lone_word_in_a_quiet_minute_is_found(gmm):
    samples = np.r_[np.zeros(30 * RATE), voice("john", 0.8), np.zeros(30 * RATE)]
    result = gmm(samples + np.random.default_rng(0).normal(0, 1e-3, len(samples)), sample_rate=RATE)
    assert result.speech().tolist() == [pytest.approx([30, 30.8], abs=0.2)]


def test_music_between_turns_is_left_out_but_for_its_edges(gmm, data):
    music = open_audio(data / "sounds/music/strings.opus").mono()[5 * RATE : 15 * RATE]
    first, second = voice("john", 10), voice("kristin", 10)
    result = gmm(np.r_[first, music * first.std() / music.std(), second], sample_rate=RATE)
    assert not covered(result.speech(), np.arange(13, 18, 0.1)).any()


def test_the_least_confident_turns_are_wrong_more_often(results):
    judged = []
    for reference, result in results["mixed"]:
        truth = reference.spans().values()
        shared = np.array(
            [[covered(s, np.arange(t.start, t.end, 0.01)).sum() for s in truth] for t in result]
        )
        names = np.array([turn.speaker for turn in result])
        person = {name: shared[names == name].sum(axis=0).argmax() for name in result.speakers}
        judged += [
            (t.confidence, row.argmax() != person[t.speaker]) for t, row in zip(result, shared, strict=True)
        ]
    confidence, wrong = np.array(sorted(judged, key=lambda pair: pair[0])).T
    tenth = len(wrong) // 10
    assert 0 <= confidence[0] < confidence[-1] <= 1
    assert wrong[:tenth].mean() > 2 * wrong[-tenth:].mean()
