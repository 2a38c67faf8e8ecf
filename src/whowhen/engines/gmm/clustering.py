"""The thesis's loop on a stretch of speech: start with too many clusters, then decode, retrain and merge.

The thesis compares two clusters by their delta-BIC, which is positive where one model suits both better than
two. By default, their `odds` of being one person take its place.
"""

import itertools
from collections.abc import Iterable
from threading import Event

import numpy as np

from whowhen.algorithms.bic import (
    change_points,
    delta_bic_scale,
    friends_and_enemies,
    linear_start,
    similar_segments,
    stream_weights,
)
from whowhen.algorithms.gmm import take
from whowhen.engines.gmm.hmm import Cluster, Hmm
from whowhen.engines.gmm.odds import log_odds, pair_cues
from whowhen.options.sections import GmmOptions

Pair = tuple[int, int]

_MAX_CLUSTERS, _SPARE_CLUSTERS = 64, 8
INITIAL_RESEGMENTATIONS = 2
# The least speech in an initial cluster, and in one that a hint demands.
_CLUSTER_SECONDS, _HINTED_SECONDS = 1.5, 0.5
# Among more than this, the closest two voices are far closer than the mean two, so the tolerance fades.
_FEW_CLUSTERS = 8
# A segment that scores under this against its cluster's most typical one does not belong there.
_FOREIGN_DELTA_BIC = -50
# In log-odds: a merge that need not wait for its turn, and a loss that later merges do not make up for.
_SURE, _HOPELESS = 3, -8
# Whoever changes one of these means merges to go by delta-BIC.
_DELTA_BIC_OPTIONS = ("merge_threshold", "merge_tolerance", "merge_order", "keep_frames", "held_out_decoding")


def cluster_stretch(hmm: Hmm, min_speakers: int = 1, abandoned: Event | None = None) -> list[Cluster]:
    """Return a cluster for each speaker. The work stops early once `abandoned` is set."""
    options = hmm.options
    agglomeration = Agglomeration(hmm, initial_clusters(hmm, min_speakers), min_speakers)
    purifier = Purifier(agglomeration)
    for _ in range(INITIAL_RESEGMENTATIONS):
        agglomeration.resegment()

    def merge(pairs: Iterable[Pair]) -> None:
        for pair in pairs:
            agglomeration.merge(pair)
        agglomeration.resegment()
        if options.purify_segments and purifier.expel_one():
            agglomeration.resegment()

    abandoned = abandoned or Event()
    if not merges_by_odds(options, has_delays=len(hmm.stretch.streams) > 1):
        limits = options.merge_threshold, options.merge_tolerance
        while not abandoned.is_set() and (pair := agglomeration.likeliest_pair(*limits)):
            merge([pair])
        return list(agglomeration.clusters.values())
    # An unlikely merge may open the way to likely ones, so the clustering with the best sum of log-odds wins.
    best, balance = list(agglomeration.clusters.values()), 0.0
    while not abandoned.is_set() and len(agglomeration.clusters) > min_speakers:
        pairs, cues = agglomeration.cues()
        margins = log_odds(cues) - options.merge_odds
        chosen = next_merges(pairs, margins)[: len(agglomeration.clusters) - min_speakers]
        balance += margins[chosen].sum()
        is_last = len(agglomeration.clusters) - len(chosen) <= min_speakers
        if balance <= (0 if is_last else _HOPELESS):
            break
        merge(pairs[index] for index in chosen)
        if balance > 0:
            best, balance = list(agglomeration.clusters.values()), 0.0
    return best


def next_merges(pairs: list[Pair], margins: np.ndarray) -> list[int]:
    """Return the index of the likeliest pair and, to save decodings, of any sure pairs of other clusters."""
    best, *others = np.argsort(-margins, kind="stable").tolist()
    chosen, taken = [best], set(pairs[best])
    for index in others:
        if margins[index] < _SURE:
            break
        if taken.isdisjoint(pairs[index]):
            chosen.append(index)
            taken.update(pairs[index])
    return chosen


def merges_by_odds(options: GmmOptions, has_delays: bool) -> bool:
    """The odds were fitted on the voice alone, so `auto` leaves an array's delays to delta-BIC."""
    if options.merging != "auto":
        return options.merging == "odds"
    defaults = GmmOptions()
    unchanged = all(getattr(options, name) == getattr(defaults, name) for name in _DELTA_BIC_OPTIONS)
    return unchanged and not (has_delays and options.delays)


def initial_clusters(hmm: Hmm, min_speakers: int = 1) -> list[Cluster]:
    labels = _initial_labels(hmm, min_speakers)
    return [hmm.cluster(np.flatnonzero(labels == label)) for label in np.unique(labels[labels >= 0])]


def initial_count(hmm: Hmm, min_speakers: int = 1) -> int:
    """Return how many clusters to start with: more than there can be speakers, if the speech allows."""
    options, seconds = hmm.options, hmm.stretch.seconds
    by_ccr = min(round(seconds / (options.gaussians * hmm.ccr)), _MAX_CLUSTERS) if hmm.ccr else 0
    count = min(
        max(by_ccr, options.clusters, min_speakers + min(min_speakers - 1, _SPARE_CLUSTERS)),
        int(seconds / _CLUSTER_SECONDS),
    )
    return max(count, min(min_speakers, int(seconds / _HINTED_SECONDS)), 1)


def _initial_labels(hmm: Hmm, min_speakers: int) -> np.ndarray:
    options, cepstra, trainer = hmm.options, hmm.stretch.streams[0], hmm.trainers[0]
    count = initial_count(hmm, min_speakers)
    if count > 1 and options.start != "linear":
        if options.start == "similar":
            labels = similar_segments(cepstra, np.flatnonzero(hmm.stretch.after_pause), count, trainer)
        else:
            changes = change_points(cepstra, trainer)
            variant = options.friends, options.closeness, options.first_segment
            labels = friends_and_enemies(cepstra, changes, count, trainer, *variant)
        if labels.max() + 1 >= min(min_speakers, count):
            return labels
    return linear_start(len(cepstra), count, options.parts)


class Agglomeration:
    """Clusters by number, and their pairs' scores. It never goes below `min_speakers` clusters.

    A decoding moves few frames, so a pair's old score stands until the pair seems the best, or none does.
    The first `settled` clusters are known to differ, and stay apart whatever joins them.
    """

    def __init__(
        self, hmm: Hmm, clusters: Iterable[Cluster], min_speakers: int = 1, settled: int = 0
    ) -> None:
        self.hmm, self.clusters = hmm, dict(enumerate(clusters))
        self._min_speakers, self._settled = min_speakers, set(range(settled))
        self._numbers = itertools.count(len(self.clusters))
        self._scores: dict[Pair, np.ndarray] = {}
        self._fresh: set[Pair] = set()
        self._likelihoods: dict[Cluster, np.ndarray] = {}

    def add(self, cluster: Cluster) -> int:
        number = next(self._numbers)
        self.clusters[number] = cluster
        return number

    def resegment(self) -> None:
        """Decode and retrain. A cluster that wins no frame is gone, unless the hints need it."""
        path = self.hmm.decode(self._emissions(), self.hmm.options.min_duration)
        frames_won = {number: np.flatnonzero(path == state) for state, number in enumerate(self.clusters)}
        survivors = [number for number in frames_won if len(frames_won[number])]
        if len(survivors) >= min(self._min_speakers, len(frames_won)):
            self.clusters = {n: self.hmm.cluster(frames_won[n], self.clusters[n].gmms) for n in survivors}
            self._fresh.clear()
        self._likelihoods.clear()

    def cues(self) -> tuple[list[Pair], dict[str, np.ndarray]]:
        """Return every pair, and the cues from which their odds of being one speaker follow."""
        frames = [cluster.frames for cluster in self.clusters.values()]
        pairs = list(itertools.combinations(self.clusters, 2))
        return pairs, pair_cues(self.hmm.stretch, frames, self._emissions())

    def pair_by_odds(self, threshold: float) -> Pair | None:
        """Return the two clusters with the best log-odds of being one speaker, if those pass `threshold`."""
        if len(self.clusters) <= self._min_speakers:
            return None
        pairs, cues = self.cues()
        odds = np.where([self._settled.issuperset(pair) for pair in pairs], -np.inf, log_odds(cues))
        return pairs[odds.argmax()] if odds.max() > threshold else None

    def likeliest_pair(self, threshold: float, tolerance: float = 0) -> Pair | None:
        """Return the two clusters that by delta-BIC are most surely one speaker, if any are.

        One voice's clusters differ more where all voices do, so a pair also passes if it scores above
        `tolerance` times the mean pair.
        """
        if len(self.clusters) <= self._min_speakers or not (pairs := self._scored_pairs()):
            return None
        options = self.hmm.options
        if options.stream_weights == "auto" and len(self.hmm.weights) > 1:
            self.hmm.weights = stream_weights(np.array([self._scores[p] for p in pairs]), self.hmm.weights)
        tolerance *= min(_FEW_CLUSTERS / len(self.clusters), 1)
        scale = delta_bic_scale(np.array([[len(self.clusters[n].frames) for n in pair] for pair in pairs]))
        while True:
            totals = self._totals(pairs)
            pair_threshold = threshold
            if tolerance:
                pair_threshold = min(threshold, tolerance * totals.sum() / scale.sum())
            margins = totals - pair_threshold * scale
            best = pairs[(margins / scale if options.merge_order == "relative" else margins).argmax()]
            mergeable = margins.max() > 0
            # A merge rests on its own pair's score, and the decision to stop on all of them.
            stale = [pair for pair in ([best] if mergeable else pairs) if pair not in self._fresh]
            if not stale:
                return best if mergeable else None
            self._score(stale)

    def cheapest_pair(self) -> Pair:
        """Return the two clusters whose merger loses least: a cough goes before a voice does."""
        pairs = self._scored_pairs()
        return pairs[self._totals(pairs).argmax()]

    def merge(self, pair: Pair) -> int:
        number = self.add(self.hmm.merged(*map(self.clusters.pop, pair)))
        if self._settled.intersection(pair):
            self._settled.add(number)
        return number

    def _emissions(self) -> np.ndarray:
        """A merge changes one cluster, so the decoding after it reuses what the odds needed of the others."""
        for cluster in self.clusters.values():
            if cluster not in self._likelihoods:
                self._likelihoods[cluster] = self.hmm.own_emissions(cluster)
        return np.column_stack([self._likelihoods[cluster] for cluster in self.clusters.values()])

    def _scored_pairs(self) -> list[Pair]:
        pairs = [
            pair for pair in itertools.combinations(self.clusters, 2) if not self._settled.issuperset(pair)
        ]
        self._score([pair for pair in pairs if pair not in self._scores])
        return pairs

    def _totals(self, pairs: list[Pair]) -> np.ndarray:
        return np.array([self._scores[pair] for pair in pairs]) @ self.hmm.weights

    def _score(self, pairs: list[Pair]) -> None:
        for a, b in pairs:
            self._scores[a, b] = self.hmm.compare(self.clusters[a], self.clusters[b])
        self._fresh.update(pairs)


class Purifier:
    """Segment purification: a segment that does not belong in its cluster gets one of its own.

    It makes at most as many moves as there were clusters at first, so that clustering ends.
    """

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
        self._pure.update(number for number, (score, _) in suspects.items() if score > _FOREIGN_DELTA_BIC)
        impure = [number for number in suspects if number not in self._pure]
        if not impure:
            return False
        number = min(impure, key=lambda number: suspects[number][0])
        home, foreign = clusters.pop(number), suspects[number][1]
        self._agglomeration.add(hmm.cluster(np.setdiff1d(home.frames, foreign.frames), home.gmms))
        self._agglomeration.add(foreign)
        self._moves_left -= 1
        return True


def _most_foreign(hmm: Hmm, cluster: Cluster) -> tuple[float, Cluster]:
    """Return the lowest delta-BIC of any segment against the cluster's most typical one, and that segment."""
    starts = np.flatnonzero(np.diff(cluster.frames, prepend=-2) > 1)
    if len(starts) < 2:
        return np.inf, cluster
    likelihoods = cluster.gmms[0].log_likelihoods(take(hmm.stretch.streams[0], cluster.frames))
    fit = np.add.reduceat(likelihoods, starts) / np.diff(starts, append=len(likelihoods))
    segments = [hmm.cluster(frames) for frames in np.split(cluster.frames, starts[1:])]
    typical = segments.pop(fit.argmax())
    scores = np.array([hmm.compare(typical, segment) for segment in segments]) @ hmm.weights
    return scores.min(), segments[scores.argmin()]
