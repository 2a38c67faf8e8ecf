"""The odds that two clusters are one person, by logistic regression on what the recording itself shows.

Delta-BIC alone depends too much on how long two clusters are and on what was said in them. Here the GMMs'
verdict stands beside pitch, turn-taking, and a comparison of the voices that leaves out the channel.
"""

from collections.abc import Sequence

import numpy as np

from whowhen.algorithms.bic import supervectors
from whowhen.algorithms.clustering import l2_normalise
from whowhen.algorithms.gmm import Trainer, take
from whowhen.engines.gmm.features import FRAMES_PER_SECOND, Stretch

# The log-odds for each of `pair_cues`. `python benchmarks/gmm_fit.py MEETINGS merging` fits them.
WEIGHTS = {
    "bias": 3.63,
    "seconds": -1.43,
    "seconds in all": 0.59,
    "likelihood ratio": -1.49,
    "voice distance": -2.38,
    "changes in mid speech": 0.65,
    "shared time": 1.04,
    "trust": 6.12,
    "trusted pitch distance": -1.8,
    "trusted voice similarity": 5.83,
    "trusted crowd": -3.56,
    "trusted shared time": -3.24,
}

# More clusters than this count as this many.
_CROWD = 12
# In log-likelihood: the most that one frame can count.
_MAX_RATIO = 4
_PITCH_BINS = np.linspace(np.log(60), np.log(400), 49)
# Some cues need much speech. They count half for a pair whose voiced frames amount to this many.
_HALF_TRUSTED_FRAMES = 300
# Voices are compared on every other frame, since neighbours say much the same. The counts are of those.
_UBM_GAUSSIANS, _UBM_ITERATIONS, _RELEVANCE = 32, 3, 5
_FOLD_FRAMES, _PRIOR_FRAMES = 50, 10


def log_odds(cues: dict[str, np.ndarray]) -> np.ndarray:
    return np.sum([WEIGHTS[name] * cue for name, cue in cues.items()], axis=0)


def pair_cues(
    stretch: Stretch, clusters: Sequence[np.ndarray], emissions: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each cue for every pair of clusters, in the order of `itertools.combinations`.

    `clusters` hold each one's sorted frames, and `emissions` are (frames, clusters) held-out log-likelihoods.
    """
    voiced = [frames[~np.isnan(stretch.log_pitch[frames])] for frames in clusters]
    seconds = _effective_size(np.array(list(map(len, clusters))) / FRAMES_PER_SECOND)
    voiced_frames = _effective_size(np.array(list(map(len, voiced))) + _PRIOR_FRAMES)
    trust = voiced_frames / (voiced_frames + _HALF_TRUSTED_FRAMES)
    voices = [_without_channel(take(stretch.streams[0], frames[::2])) for frames in clusters]
    similarity, distance = _compare_voices(voices)
    shared_time = _shared_time(clusters)
    cues = {
        "bias": np.ones_like(seconds),
        "seconds": np.log(seconds),
        "seconds in all": np.full_like(seconds, np.log(stretch.seconds)),
        "likelihood ratio": _cross_likelihood_ratio(emissions, voiced),
        "voice distance": distance,
        "changes in mid speech": _changes_in_mid_speech(stretch.after_pause, clusters),
        "shared time": shared_time,
        "trust": trust,
        "trusted pitch distance": trust * _pitch_distance(stretch.log_pitch, voiced),
        "trusted voice similarity": trust * similarity,
        # The more supervectors there are, the closer the closest two.
        "trusted crowd": trust * np.log(min(len(clusters), _CROWD)),
        "trusted shared time": trust * shared_time,
    }
    pairs = np.triu_indices(len(clusters), 1)
    return {name: cue[pairs] for name, cue in cues.items()}


def _without_channel(cepstra: np.ndarray) -> np.ndarray:
    """Zero mean and unit variance take out most of what a microphone and a room do to a voice."""
    centred = cepstra - cepstra.mean(axis=0)
    variance = (np.square(centred).sum(axis=0) + _PRIOR_FRAMES) / (len(centred) + _PRIOR_FRAMES)
    return centred / np.sqrt(variance)


# Each of these gives a (clusters, clusters) matrix.


def _effective_size(sizes: np.ndarray) -> np.ndarray:
    """The difference of two means is as sure as the mean of one sample of this size."""
    return np.outer(sizes, sizes) / np.add.outer(sizes, sizes)


def _cross_likelihood_ratio(emissions: np.ndarray, clusters: Sequence[np.ndarray]) -> np.ndarray:
    """By how much a frame's own model beats the other one, on average."""
    ratios = np.empty((len(clusters), len(clusters)))
    for state, frames in enumerate(clusters):
        scores = emissions[frames]
        margins = np.clip(scores[:, [state]] - scores, -_MAX_RATIO, _MAX_RATIO)
        ratios[state] = margins.sum(axis=0) / (len(frames) + 1)
    return (ratios + ratios.T) / 2


def _pitch_distance(log_pitch: np.ndarray, clusters: Sequence[np.ndarray]) -> np.ndarray:
    """The logarithm of the squared Hellinger distance between smoothed histograms of pitch."""
    counts = [
        np.diff(np.sort(log_pitch[frames].astype(np.float32)).searchsorted(_PITCH_BINS)) + 0.02
        for frames in clusters
    ]
    roots = l2_normalise(np.sqrt([np.convolve(row, [1, 2, 1], "same") for row in counts]))
    return np.log(1.01 - roots @ roots.T)


def _compare_voices(voices: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The cosine and the distance between the supervectors of each cluster's features.

    The distance is cross-validated: chance differences, which two folds do not share, add nothing to it.
    """
    together = np.concatenate([voice.T for voice in voices], axis=1).T
    ubm = Trainer(iterations=_UBM_ITERATIONS).fit(together, _UBM_GAUSSIANS)

    def fold(features: np.ndarray, number: int) -> np.ndarray:
        run = min(_FOLD_FRAMES, max(len(features) // 2, 1))
        return take(features, np.flatnonzero(np.arange(len(features)) // run % 2 == number))

    first, second = (supervectors(ubm, [fold(each, n) for each in voices], _RELEVANCE) for n in (0, 1))
    products = first @ second.T
    squared = np.add.outer(products.diagonal(), products.diagonal()) - products - products.T
    unit = l2_normalise(first + second)
    return unit @ unit.T, np.sqrt(np.maximum(squared, 0))


def _changes_in_mid_speech(after_pause: np.ndarray, clusters: Sequence[np.ndarray]) -> np.ndarray:
    """The log-odds that a change between the two comes with no pause, as it seldom does between people."""
    # One more state holds any frames that are in no cluster.
    states = np.full(len(after_pause), len(clusters))
    for state, frames in enumerate(clusters):
        states[frames] = state
    changes = np.flatnonzero(np.diff(states)) + 1
    counts = np.zeros((2, len(clusters) + 1, len(clusters) + 1))
    np.add.at(counts, (after_pause[changes].astype(int), states[changes - 1], states[changes]), 1)
    in_speech, at_pauses = (counts + counts.transpose(0, 2, 1))[:, :-1, :-1]
    return np.log((in_speech + 1) / (at_pauses + 1))


def _shared_time(clusters: Sequence[np.ndarray]) -> np.ndarray:
    """How much of the shorter one's span lies in the other's. A voice that changes its sound shares none."""
    start, end = np.array([frames[[len(frames) // 20, -1 - len(frames) // 20]] for frames in clusters]).T
    shared = np.minimum.outer(end, end) - np.maximum.outer(start, start)
    return np.maximum(shared, 0) / (np.minimum.outer(end - start, end - start) + 1)
