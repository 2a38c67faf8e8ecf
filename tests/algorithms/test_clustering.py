import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage

from whowhen.algorithms.clustering import (
    average_linkage,
    in_first_order,
    merged_alike,
    merged_down,
    split_up,
    unit,
)
from whowhen.algorithms.labelling import best_labels

seeds = st.integers(0, 10_000)


def voices(seed, speakers, pieces, noise=0.08):
    random = np.random.default_rng(seed)
    truth = in_first_order(random.permutation(np.arange(pieces) % speakers))
    return unit(np.eye(32)[truth] + noise * random.standard_normal((pieces, 32))), truth


@given(seeds, st.integers(2, 40), st.floats(-0.2, 0.9))
def test_average_linkage_agrees_with_scipy_where_a_weight_is_a_repeat(seed, count, threshold):
    vectors, _ = voices(seed, 4, count, noise=0.2)
    weights = np.random.default_rng(seed).integers(1, 4, count)
    tree = linkage(np.repeat(vectors, weights, axis=0), "average", "cosine")
    expected = in_first_order(fcluster(tree, 1 - threshold, "distance")[weights.cumsum() - 1])
    assert average_linkage(vectors @ vectors.T, weights, threshold).tolist() == expected.tolist()


@given(seeds, st.integers(1, 4))
def test_merging_and_splitting_both_reach_the_true_groups(seed, speakers):
    vectors, truth = voices(seed, speakers, 36, noise=0.04)
    seconds, apart, together = np.full(36, 2.0), np.arange(36), np.zeros(36, int)
    assert merged_alike(vectors, seconds, apart, 0.7, 0.5).tolist() == truth.tolist()
    assert merged_down(vectors, seconds, apart, speakers).tolist() == truth.tolist()
    assert split_up(vectors, seconds, together, speakers).tolist() == truth.tolist()


@given(seeds, st.integers(1, 12), st.sampled_from([0, 0.1]))
def test_splitting_gives_the_count_or_single_items(seed, count, noise):
    vectors, _ = voices(seed, 2, 8, noise)
    assert split_up(vectors, np.ones(8), np.zeros(8, int), count).max() + 1 == min(count, 8)


@given(seeds, st.integers(2, 5), st.sampled_from([0, 1, 1000]))
def test_two_voices_at_once_are_never_one_speaker(seed, speakers, spread):
    scores = spread * np.repeat(np.random.default_rng(seed).standard_normal((5, speakers)), 2, axis=0)
    labels, belief = best_labels(scores, np.arange(10) ^ 1)
    assert (labels[::2] != labels[1::2]).all() and ((belief >= 0) & (belief <= 1)).all()
