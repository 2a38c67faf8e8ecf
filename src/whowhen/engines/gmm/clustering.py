"""The thesis's loop on a stretch of speech: start with too many clusters, then decode, retrain and merge."""

from threading import Event

import numpy as np

from whowhen.algorithms.bic import change_points
from whowhen.algorithms.initial_clusters import friends_and_enemies, linear_start, similar_pieces
from whowhen.engines.gmm.agglomeration import Agglomeration
from whowhen.engines.gmm.hmm import Cluster, Hmm
from whowhen.engines.gmm.purification import Purifier

_MOST_CLUSTERS, _SPARE_CLUSTERS = 64, 8
_OPENING_ROUNDS = 2
# The least speech in an initial cluster, and in one that a hint demands.
_CLUSTER_SECONDS, _HINTED_SECONDS = 1.5, 0.5


def cluster_stretch(hmm: Hmm, least: int = 1, abandoned: Event | None = None) -> list[Cluster]:
    labels = _initial_labels(hmm, least)
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels[labels >= 0])]
    agglomeration = Agglomeration(hmm, map(hmm.cluster, groups), least)
    purifier = Purifier(agglomeration)
    for _ in range(_OPENING_ROUNDS):
        agglomeration.resegment()
    while pair := agglomeration.likeliest_pair(hmm.options.merge_threshold, hmm.options.merge_tolerance):
        if abandoned and abandoned.is_set():
            break
        agglomeration.merge(pair)
        agglomeration.resegment()
        if hmm.options.purify_segments and purifier.expel_one():
            agglomeration.resegment()
    return list(agglomeration.clusters.values())


def initial_count(hmm: Hmm, least: int = 1) -> int:
    options, seconds = hmm.options, hmm.stretch.seconds
    by_ccr = min(round(seconds / (options.gaussians * hmm.ccr)), _MOST_CLUSTERS) if hmm.ccr else 0
    count = min(
        max(by_ccr, options.clusters, least + min(least - 1, _SPARE_CLUSTERS)),
        int(seconds / _CLUSTER_SECONDS),
    )
    return max(count, min(least, int(seconds / _HINTED_SECONDS)), 1)


def _initial_labels(hmm: Hmm, least: int) -> np.ndarray:
    options, cepstra, trainer = hmm.options, hmm.stretch.streams[0], hmm.trainers[0]
    count = initial_count(hmm, least)
    if count > 1 and options.start != "linear":
        if options.start == "similar":
            labels = similar_pieces(cepstra, np.flatnonzero(hmm.stretch.after_pause), count, trainer)
        else:
            changes = change_points(cepstra, trainer)
            variant = options.friends, options.closeness, options.first_segment
            labels = friends_and_enemies(cepstra, changes, count, trainer, *variant)
        if labels.max() + 1 >= min(least, count):
            return labels
    return linear_start(len(cepstra), count, options.parts)
