"""How much of each segment is embedded, how crops are packed, and how loudness refines the VAD."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from recordings import voice

from whowhen.algorithms.clustering import l2_normalise
from whowhen.audio import RATE
from whowhen.audio.resample import resampled
from whowhen.engines.neural.embedding import Crop, fbank, narrowband, pack_calls, sample_crops
from whowhen.engines.neural.segmentation import Window, average_windows, refine_vad, window_batches
from whowhen.models.campplus import CamPlusPlus
from whowhen.models.segmentation import FRAME_SECONDS


def sampled(speakers, sampling=2.0):
    """How many of each speaker's 2 s crops go to the costly model."""
    random = np.random.default_rng(0)
    embeddings = l2_normalise(np.eye(32)[speakers] + 0.05 * random.standard_normal((len(speakers), 32)))
    crops = (Crop(n, True, np.zeros((200, 0)), embedding) for n, embedding in enumerate(embeddings))
    chosen = [crop.segment for crop in sample_crops(crops, CamPlusPlus.calibration, sampling)]
    assert len(set(chosen)) == len(chosen)
    return np.bincount(np.array(speakers)[chosen]).tolist()


def test_the_sample_grows_with_the_root_of_each_speakers_speech():
    assert sampled([0, 1] * 50) == [10, 10]
    assert sampled([0, 1] * 800) == [40, 40]


def test_a_rare_voice_and_a_short_recording_are_embedded_whole():
    assert sampled([0] * 900 + [1, 1] + [0] * 100)[1] == 2
    assert sampled([0, 1] * 10) == [10, 10]
    assert sampled([0, 1] * 300, np.inf) == [300, 300]


def test_a_telephone_line_is_told_from_full_bandwidth():
    speech = voice("john", 3)
    line = resampled(resampled(speech, RATE, 8000), 8000, RATE)
    assert narrowband(fbank(speech)) < 0.4 and narrowband(fbank(line)) > 0.7


@given(st.lists(st.floats(0.01, 1)))
def test_packing_loses_nothing_and_overfills_no_call(shares):
    packs = list(pack_calls(range(len(shares)), shares.__getitem__))
    assert sorted(index for pack in packs for index in pack) == list(range(len(shares)))
    assert all(sum(shares[index] for index in pack) <= 1 + 1e-9 for pack in packs)


def test_the_order_in_which_crops_arrive_does_not_change_the_sample():
    embeddings = l2_normalise(1 + 0.1 * np.random.default_rng(0).standard_normal((200, 32)))
    crops = [Crop(n, True, np.zeros((200, 0)), embedding) for n, embedding in enumerate(embeddings)]
    forward, backward = (
        {crop.segment for crop in sample_crops(order, CamPlusPlus.calibration, 1.0)}
        for order in (iter(crops), reversed(crops))
    )
    assert forward == backward and len(forward) < 20


def test_a_step_is_longer_only_where_it_ends_in_a_pause():
    samples = np.random.default_rng(0).standard_normal(100 * RATE).astype(np.float32)
    samples[int(9.0 * RATE) : int(9.5 * RATE)] = 0
    for block, size in ((len(samples), 4), (5000, 4), (RATE, 1), (RATE, 32)):
        blocks = np.split(samples, range(block, len(samples), block))
        firsts = [first for batch in window_batches(blocks, 500, size, 575) for first in batch.firsts]
        assert 9.3 < firsts[1] * FRAME_SECONDS < 9.5
        assert set(np.diff(firsts[1:-1])) == {500} and firsts[-1] * FRAME_SECONDS == approx(90, abs=0.02)


def test_windows_are_averaged_by_their_weights():
    windows = [Window(0, np.zeros((3, 1))), Window(2, np.full((3, 1), 8.0)), Window(9, np.ones((3, 1)))]
    assert average_windows(windows, 1, 5, np.array([3.0, 2.0, 1.0]))[:, 0].tolist() == [0, 6, 8, 8]


def test_loudness_decides_only_what_the_segmenter_doubts():
    power = np.tile(np.repeat([1, 1e-5], 50), 3)
    speech = refine_vad(np.repeat([0.999, 0.5, 0.001], 100), power)[25::50]
    assert (speech > 0.5).tolist() == [True, True, True, False, False, False]
    np.testing.assert_allclose(
        refine_vad(np.full(300, 0.5), power * 1e-6), refine_vad(np.full(300, 0.5), power)
    )
