"""Segment purification: a segment that does not belong in its cluster gets one of its own."""

import numpy as np

from whowhen.algorithms.gmm import take
from whowhen.engines.gmm.agglomeration import Agglomeration
from whowhen.engines.gmm.hmm import Cluster, Hmm

_LEAST_DELTA_BIC = -50


class Purifier:
    """Makes at most as many moves as there were clusters at first, so that clustering ends."""

    def __init__(self, agglomeration: Agglomeration) -> None:
        self._agglomeration = agglomeration
        self._moves_left = len(agglomeration.clusters)
        self._pure: set[int] = set()

    def expel_one(self) -> bool:
        """Move the most foreign segment of all, if there is one."""
        if not self._moves_left:
            return False
        hmm, clusters = self._agglomeration.hmm, self._agglomeration.clusters
        suspects = {n: _most_foreign(hmm, cluster) for n, cluster in clusters.items() if n not in self._pure}
        self._pure.update(number for number, (score, _) in suspects.items() if score > _LEAST_DELTA_BIC)
        if not (impure := [number for number in suspects if number not in self._pure]):
            return False
        number = min(impure, key=lambda number: suspects[number][0])
        home, foreign = clusters.pop(number), suspects[number][1]
        self._agglomeration.add(hmm.cluster(np.setdiff1d(home.frames, foreign.frames), home.gmms))
        self._agglomeration.add(foreign)
        self._moves_left -= 1
        return True


def _most_foreign(hmm: Hmm, cluster: Cluster) -> tuple[float, Cluster]:
    """The segment with the lowest delta-BIC against the one that fits the cluster best, and that score."""
    starts = np.flatnonzero(np.diff(cluster.frames, prepend=-2) > 1)
    if len(starts) < 2:
        return np.inf, cluster
    likelihoods = cluster.gmms[0].log_likelihoods(take(hmm.stretch.streams[0], cluster.frames))
    fit = np.add.reduceat(likelihoods, starts) / np.diff(starts, append=len(likelihoods))
    segments = [hmm.cluster(frames) for frames in np.split(cluster.frames, starts[1:])]
    typical = segments.pop(fit.argmax())
    scores = np.array([hmm.compare(typical, segment) for segment in segments]) @ hmm.weights
    return scores.min(), segments[scores.argmin()]
