"""The GMM-HMM's clustering, on planted sources."""

import threading
from itertools import pairwise

import numpy as np
import pytest

from whowhen.engines.gmm import speakers as whole_recording
from whowhen.engines.gmm.clustering import (
    Agglomeration,
    Purifier,
    cluster_stretch,
    initial_count,
    merges_by_odds,
    next_merges,
)
from whowhen.engines.gmm.features import SpeechFeatures
from whowhen.engines.gmm.hmm import Hmm
from whowhen.engines.gmm.odds import WEIGHTS
from whowhen.engines.gmm.replays import without_replays
from whowhen.engines.gmm.speakers import decode_turns, find_speakers, hmm_of, within_hints
from whowhen.options.sections import GmmOptions

TURN = 400
THESIS = {
    "ccr": 0,
    "gaussians": 5,
    "start": "linear",
    "merge_threshold": 0,
    "merge_tolerance": 0,
    "merge_order": "total",
    "held_out_decoding": False,
    "min_duration": 2.5,
    "mid_speech_cost": 0,
}


def planted(order, apart=1.5, seats=None, accent=0):
    """Turns of 4 s, each followed by a pause. A source has many sounds, as a voice does.

    With no `accent`, one source is another plus a constant, which is all that a new microphone does.
    """
    random, truth = np.random.default_rng(0), np.repeat(order, TURN)
    sounds, voices = random.normal(size=(60, 8)), apart * random.normal(size=(max(order) + 1, 8))
    said = random.integers(60, size=len(truth))
    frames = sounds[said] + voices[truth] + 0.3 * random.normal(size=(len(truth), 8))
    starts = 5 * np.arange(len(order))
    times = (100 * starts[:, None] + np.arange(TURN)).ravel()
    delays = None
    if seats is not None:
        delays = np.repeat(np.array(seats)[order], 20, axis=0) + random.normal(0, 0.3, (20 * len(order), 2))
    frames += accent * random.normal(size=(len(voices), 60, 8))[truth, said]
    log_pitch = np.log(120) + 0.2 * apart * truth
    log_pitch += 0.1 * random.normal(size=len(truth))
    regions = np.c_[starts, starts + 4.0]
    return SpeechFeatures(5.0 * len(order), regions, times, frames.astype(np.float16), log_pitch, delays)


def hmm_for(speech, **options):
    return hmm_of(speech, np.arange(len(speech)), GmmOptions(**options))


def diarized(speech, **options):
    options = GmmOptions(**options)
    return decode_turns(speech, find_speakers(speech, options, 1), options, 1, 1)


def labels(result):
    return [result.speakers.index(turn.speaker) for turn in result]


by_each_rule = pytest.mark.parametrize(("merging", "accent"), [("bic", 0), ("auto", 1)])
THREE = [0, 0, 1, 1, 2, 2, 0, 1, 1, 2, 0, 0, 2, 2, 1, 0, 1, 2]


@pytest.mark.parametrize(
    "options",
    [
        {},
        THESIS,
        THESIS | {"parts": 2},
        {"start": "friends", "friends": 1},
        {"cv_folds": 25},
        {"keep_frames": 0.7, "purify_gaussians": 0.5},
        {"purify_segments": True},
        {"transition_weight": 3},
    ],
    ids=lambda options: "-".join(list(options)[-2:]),
)
@by_each_rule
def test_three_separate_sources_end_as_three_and_every_frame_is_labelled(options, merging, accent):
    speech = planted(THREE, accent=accent)
    result = diarized(speech, merging=merging, **options)
    assert labels(result) == THREE
    assert result.speech().tolist() == speech.regions.tolist()


@pytest.mark.parametrize(
    ("options", "has_delays", "by_odds"),
    [
        ({}, False, True),
        ({"transition_weight": 3, "final_min_duration": 1}, False, True),
        ({}, True, False),
        ({"delays": False}, True, True),
        ({"merging": "odds", "merge_threshold": 0}, True, True),
        ({"merging": "bic"}, False, False),
        ({"merge_threshold": -0.3}, False, False),
        ({"keep_frames": 0.9}, False, False),
        (THESIS, False, False),
    ],
)
def test_delays_and_the_options_of_delta_bic_select_it(options, has_delays, by_odds):
    assert merges_by_odds(GmmOptions(**options), has_delays) is by_odds


def test_sure_merges_of_other_clusters_join_the_likeliest():
    pairs = [(0, 1), (0, 2), (2, 3), (4, 5)]
    assert next_merges(pairs, np.array([9, 8, 7, 1])) == [0, 2]
    assert next_merges(pairs, np.array([-3, -1, -2, -4])) == [1]


def test_the_cues_tell_two_halves_of_one_source_from_another_source():
    order = np.repeat([0, 1] * 8, TURN)
    hmm, early = hmm_for(planted([0, 1] * 8, accent=1)), np.arange(len(order)) < 8 * TURN
    groups = (order == 0) & early, (order == 0) & ~early, order == 1
    pairs, cues = Agglomeration(hmm, [hmm.cluster(np.flatnonzero(group)) for group in groups]).cues()
    assert pairs[0] == (0, 1)
    assert cues.keys() == WEIGHTS.keys()
    for name in ("likelihood ratio", "voice distance", "trusted pitch distance", "shared time"):
        assert cues[name][0] < cues[name][1:].min(), name
    assert cues["trusted voice similarity"][0] > cues["trusted voice similarity"][1:].max()


def test_a_replayed_turn_counts_once():
    speech, frames = planted([0, 1, 0, 1]), np.arange(4 * TURN)
    assert without_replays(speech, frames).tolist() == frames.tolist()
    speech.cepstra[2 * TURN : 3 * TURN] = speech.cepstra[:TURN]
    # The first piece of the replay starts at the next multiple of 24 frames.
    assert np.setdiff1d(frames, without_replays(speech, frames)).tolist() == list(range(816, 3 * TURN))
    assert without_replays(speech, frames[:1]).tolist() == [0]


def test_ccr_sets_the_initial_count_and_each_models_size():
    thesis = {"ccr": 7, "ccr_growth": 0, "gaussians": 5}
    long, short = planted([0] * 150), planted([0] * 10)
    assert initial_count(hmm_for(long, clusters=1, **thesis)) == 17
    assert len(hmm_for(long, **thesis).cluster(np.arange(7000)).gmms[0]) == 10
    assert initial_count(hmm_for(short, clusters=1, **thesis)) == 1
    assert initial_count(hmm_for(short, **thesis)) == 16


def test_without_ccr_a_merged_model_has_both_parents_gaussians():
    hmm = hmm_for(planted([0, 0], seats=[[0, 0]]), ccr=0, gaussians=5)
    merged = hmm.merged(*map(hmm.cluster, np.arange(2 * TURN).reshape(2, -1)))
    assert list(map(len, merged.gmms)) == [10, 2]


def test_a_planted_foreign_segment_leaves_and_purification_ends():
    order = np.array([0, 2, 0, 2, 1, 2, 0, 2])
    hmm, turn_of = hmm_for(planted(order), ccr=7), np.repeat(np.arange(8), TURN)
    agglomeration = Agglomeration(hmm, [hmm.cluster(np.flatnonzero(turn_of % 2 == side)) for side in (0, 1)])
    purifier = Purifier(agglomeration)
    assert purifier.expel_one()
    assert {tuple(np.unique(turn_of[c.frames])) for c in agglomeration.clusters.values()} == {
        (0, 2, 6),
        (1, 3, 5, 7),
        (4,),
    }
    assert not purifier.expel_one()


def test_purification_makes_no_more_moves_than_there_were_clusters():
    hmm = hmm_for(planted(np.arange(12), apart=4))
    purifier = Purifier(Agglomeration(hmm, [hmm.cluster(np.flatnonzero(np.arange(12 * TURN) // TURN % 2))]))
    assert [purifier.expel_one() for _ in range(3)] == [True, False, False]


def test_a_constant_of_one_over_m_is_the_thesis_weight_and_zero_leaves_one_speaker():
    speech, emissions = planted([0] * 3), 0.2 * np.random.default_rng(0).normal(size=(3 * TURN, 4))

    def path(weight):
        return hmm_for(speech, transition_weight=weight, mid_speech_cost=0).decode(emissions, 0.2).tolist()

    assert path("1/M") == path(0.25) != path(3)
    assert len(cluster_stretch(hmm_for(planted(THREE), transition_weight=0))) == 1


@pytest.mark.parametrize("weights", ["auto", "fixed"])
def test_delays_part_sources_that_sound_the_same(weights):
    speech = planted(THREE, apart=0, seats=[[0, 4], [4, -2], [-4, -2]])
    assert labels(diarized(speech, stream_weights=weights, acoustic_weight=0.3)) == THREE
    assert len(diarized(speech, delays=False).speakers) == 1


def test_a_fixed_acoustic_weight_of_one_reproduces_the_voice_alone():
    speech = planted(THREE, apart=0.4, seats=[[0, 4], [4, -2], [-4, -2]])
    assert diarized(speech, stream_weights="fixed", acoustic_weight=1) == diarized(speech, delays=False)


def test_pair_scores_are_reused_between_merges(monkeypatch):
    calls, compare = [], Hmm.compare
    monkeypatch.setattr(Hmm, "compare", lambda *arguments: calls.append(1) or compare(*arguments))
    cluster_stretch(hmm_for(planted(THREE * 2), clusters=24, held_out_decoding=False))
    every_pair_at_every_merge = sum(count * (count - 1) // 2 for count in range(3, 25))
    assert 0 < len(calls) < every_pair_at_every_merge / 3


@pytest.fixture
def short_blocks(monkeypatch):
    monkeypatch.setattr(whole_recording, "_BLOCK_FRAMES", 12 * TURN)
    monkeypatch.setattr(whole_recording, "_SAMPLE_FRAMES", 5 * TURN)


@by_each_rule
def test_blocks_keep_their_labels_whatever_the_threads(short_blocks, merging, accent):
    order = [0, 1] * 6 + [1, 2] * 12 + [3, 3, 0] * 4
    speech, options, shares = planted(order, accent=accent), GmmOptions(merging=merging), []
    result = decode_turns(speech, find_speakers(speech, options, 2, shares.append), options, 1, 2)
    assert labels(result) == order
    assert result == diarized(speech, merging=merging)
    assert shares == [0.25, 0.5, 0.75, 1]


def test_cancelling_drops_the_blocks_that_wait_and_leaves_no_thread(short_blocks, monkeypatch):
    begun, threads = [], threading.active_count()
    monkeypatch.setattr(whole_recording, "cluster_stretch", lambda *a: begun.append(a) or cluster_stretch(*a))

    def cancel(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        find_speakers(planted(THREE * 20), GmmOptions(), 2, cancel)
    assert len(begun) < 30
    assert threading.active_count() == threads


@pytest.mark.parametrize("count", [1, 2, 5, 20])
def test_hints_are_met_across_blocks(short_blocks, count):
    speech, options = planted(THREE * 2), GmmOptions()
    found = within_hints(speech, find_speakers(speech, options, 1), options, count, count)
    result = decode_turns(speech, found, options, count, 1)
    assert len(result.speakers) == count
    assert all(before.end <= after.start for before, after in pairwise(result))


@by_each_rule
def test_asking_for_fewer_merges_the_briefest_source_and_keeps_the_voices_apart(merging, accent):
    order = [0, 1] * 8 + [2]
    speech, options = planted(order, accent=accent), GmmOptions(merging=merging)
    found = find_speakers(speech, options, 1)
    assert len(found.speakers) == 3
    assert (
        labels(decode_turns(speech, within_hints(speech, found, options, 2, 2), options, 2, 1))[:-1]
        == order[:-1]
    )
