"""A set of clusters that is decoded, retrained and merged, a step at a time."""

from collections.abc import Iterable
from itertools import combinations, count

import numpy as np

from whowhen.algorithms.bic import cost_of_strangers, stream_weights
from whowhen.engines.gmm.hmm import Cluster, Hmm

Pair = tuple[int, int]
# Among more than this, the closest two voices are far closer than the mean two, so the tolerance fades.
_FEW_CLUSTERS = 8


class Agglomeration:
    """Clusters by number, and their pairs' scores. There stay at least `least`, if there were as many.

    A decoding moves few frames, so a pair's old score stands until the pair seems the best, or none does.
    The first `settled` clusters are known to differ, and stay apart whatever joins them.
    """

    def __init__(self, hmm: Hmm, clusters: Iterable[Cluster], least: int = 1, settled: int = 0) -> None:
        self.hmm, self.clusters = hmm, dict(enumerate(clusters))
        self._least, self._settled = least, set(range(settled))
        self._numbers = count(len(self.clusters))
        self._scores: dict[Pair, np.ndarray] = {}
        self._fresh: set[Pair] = set()

    def add(self, cluster: Cluster) -> int:
        number = next(self._numbers)
        self.clusters[number] = cluster
        return number

    def resegment(self) -> None:
        """Decode and retrain. A cluster that wins no frame is gone, unless the hints need it."""
        path = self.hmm.redecode(list(self.clusters.values()), self.hmm.options.min_duration)
        won = {number: np.flatnonzero(path == state) for state, number in enumerate(self.clusters)}
        left = [number for number in won if len(won[number])]
        if len(left) >= min(self._least, len(won)):
            self.clusters = {n: self.hmm.cluster(won[n], self.clusters[n].gmms) for n in left}
            self._fresh.clear()

    def likeliest_pair(self, threshold: float, tolerance: float = 0) -> Pair | None:
        """The two clusters that are most surely one speaker, if any are.

        One voice's clusters differ more where all voices do, so a pair also passes if it scores above
        `tolerance` times the mean pair.
        """
        if len(self.clusters) <= self._least or not (pairs := self._scored_pairs()):
            return None
        options = self.hmm.options
        if options.stream_weights == "auto" and len(self.hmm.weights) > 1:
            self.hmm.weights = stream_weights(np.array([self._scores[p] for p in pairs]), self.hmm.weights)
        tolerance *= min(_FEW_CLUSTERS / len(self.clusters), 1)
        scale = cost_of_strangers(np.array([[len(self.clusters[n].frames) for n in pair] for pair in pairs]))
        while True:
            totals = self._totals(pairs)
            bar = min(threshold, tolerance * totals.sum() / scale.sum()) if tolerance else threshold
            margins = totals - bar * scale
            best = pairs[(margins / scale if options.merge_order == "relative" else margins).argmax()]
            alike = margins.max() > 0
            if not (stale := [pair for pair in ([best] if alike else pairs) if pair not in self._fresh]):
                return best if alike else None
            self._score(stale)

    def cheapest_pair(self) -> Pair:
        """Of different speakers, the two whose merger loses least: a cough goes before a voice does."""
        pairs = self._scored_pairs()
        return pairs[self._totals(pairs).argmax()]

    def merge(self, pair: Pair) -> int:
        number = self.add(self.hmm.merged(*map(self.clusters.pop, pair)))
        if self._settled.intersection(pair):
            self._settled.add(number)
        return number

    def _scored_pairs(self) -> list[Pair]:
        pairs = [pair for pair in combinations(self.clusters, 2) if not self._settled.issuperset(pair)]
        self._score([pair for pair in pairs if pair not in self._scores])
        return pairs

    def _totals(self, pairs: list[Pair]) -> np.ndarray:
        return np.array([self._scores[pair] for pair in pairs]) @ self.hmm.weights

    def _score(self, pairs: list[Pair]) -> None:
        for a, b in pairs:
            self._scores[a, b] = self.hmm.compare(self.clusters[a], self.clusters[b])
        self._fresh.update(pairs)
