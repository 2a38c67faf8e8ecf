from itertools import groupby, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whowhen.algorithms.viterbi import min_duration_viterbi, viterbi

seeds = st.integers(0, 2**32 - 1)


def changes(path):
    return np.count_nonzero(np.diff(path))


@given(seeds, st.integers(1, 5), st.integers(1, 3), st.booleans())
def test_dense_path_matches_exhaustive_search(seed, steps, states, varying):
    random = np.random.default_rng(seed)
    emissions = random.normal(size=(steps, states))
    transitions = random.normal(size=(steps - 1, states, states) if varying else (states, states))
    each = np.broadcast_to(transitions, (steps - 1, states, states))

    def score(path):
        return emissions[range(steps), path].sum() + each[range(steps - 1), path[:-1], path[1:]].sum()

    assert tuple(viterbi(emissions, transitions)) == max(product(range(states), repeat=steps), key=score)


def test_a_forbidden_step_is_never_taken():
    assert viterbi([[5, 0], [0, 9]], [[0, -np.inf], [0, 0]]).tolist() == [1, 1]


def test_transitions_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        viterbi(np.zeros((4, 2)), np.zeros((4, 2, 2)))


@given(seeds, st.integers(3, 7), st.integers(2, 3), st.integers(1, 3), st.floats(-1, 0))
def test_min_duration_path_matches_exhaustive_search(seed, steps, states, least, stay):
    random = np.random.default_rng(seed)
    emissions, switch = random.normal(size=(steps, states)), random.normal(size=steps)

    def score(path):
        visits = np.array([len(list(run)) for _, run in groupby(path)])
        if visits.min() < least:
            return -np.inf
        entries = switch[np.cumsum(visits)[:-1]].sum()
        return emissions[range(steps), path].sum() + entries + stay * (visits - least).sum()

    best = max(map(score, product(range(states), repeat=steps)))
    assert score(min_duration_viterbi(emissions, least, switch, stay)) == pytest.approx(best, abs=1e-4)


def test_on_flat_emissions_the_older_weights_keep_switching_and_the_newer_never():
    flat = np.zeros((2500, 4))
    assert changes(min_duration_viterbi(flat, 250, np.log(0.1 / 4), np.log(0.9))) == 9
    assert changes(min_duration_viterbi(flat, 250, np.log(1 / 4))) == 0


@given(seeds)
def test_changes_never_fall_as_the_transition_weight_rises(seed):
    emissions = np.random.default_rng(seed).normal(size=(400, 3))
    counts = [changes(min_duration_viterbi(emissions, 10, weight)) for weight in (-np.inf, -9, -3, 0, 1, 5)]
    assert counts[0] == 0
    assert counts == sorted(counts)


def test_fewer_frames_than_the_minimum_go_to_the_best_state():
    assert min_duration_viterbi([[0, 1], [3, 0]], 250).tolist() == [0, 0]
    assert min_duration_viterbi(np.zeros((0, 2)), 250).size == 0
