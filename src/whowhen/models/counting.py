"""The counting model: the odds that two clusters of speech are one person.

It is a network of one small hidden layer over the evidence in `ClusterStats.evidence`. A cluster is either
one of the larger clusters, with the odds that the model gives for each, or somebody new, with odds of 1.
`engines.neural.fitting` fits it, for any embedding model.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whowhen.algorithms.clustering import group_sums, in_first_order
from whowhen.errors import ModelError
from whowhen.models.calibration import Calibration

COUNTING_VERSION = 1
EVIDENCE = (
    "similarity",
    "similarity against both spreads",
    "tightness of the smaller",
    "tightness of the larger",
    "smaller against the rest",
    "larger against the rest",
    "speech of the smaller",
    "speech of the larger",
    "speech of the recording",
    "crop length of the smaller",
    "same votes",
    "different votes",
    "balance of votes",
    "difference in bandwidth",
    "both narrowband",
    "speech probability of the smaller",
    "separation in time",
    "constant",
)
LABEL_EVIDENCE = 11
"""The number of matrices that `engines.neural.clustering.label_evidence` yields."""
# A mean over few pairs leans on a neutral value, which weighs as much as one pair of 2 s crops.
_PRIOR_WEIGHT = 4.0
# More speech than this tells no more, so a guest is judged in ten hours as in ten minutes.
_AMPLE_SECONDS = 300
# About the slope of a fitted model near even odds. Far from them it levels off, and a threshold must not.
_LOG_ODDS_PER_SHIFT = 30
_MAX_FILE_BYTES = 1 << 20


class Moments(NamedTuple):
    """Sums over the members of each cluster, all (clusters,). A member weighs its embedded seconds."""

    weight: np.ndarray
    squared_weight: np.ndarray
    self_product: np.ndarray
    """Each weighted embedding's dot product with itself."""
    seconds: np.ndarray
    """All of the speech, embedded or not. It weighs the sums below."""
    speech_probability: np.ndarray
    narrowband: np.ndarray
    time: np.ndarray
    squared_time: np.ndarray


class ClusterStats:
    """All that the model knows of some clusters. It consists of sums, so a merge only adds rows."""

    def __init__(self, sums: np.ndarray, moments: Moments, votes: np.ndarray | None = None) -> None:
        """`sums` is (clusters, d): duration-compensated embeddings, summed with their weights.

        `votes` is (2, clusters, clusters): the segmenter's votes for one voice, and for two.
        """
        self._moments = np.array(moments, float)
        self.moments = Moments(*self._moments)
        products = (sums @ sums.T).astype(float)
        self._pairs = np.stack([products, *(np.zeros((2, *products.shape)) if votes is None else votes)])
        self._product_with_all = products.sum(axis=1)
        self._total_weight, self._total_seconds = self.moments.weight.sum(), self.moments.seconds.sum()
        self.alive = np.ones(len(sums), bool)

    def merge(self, gone: int, kept: int) -> None:
        self._moments[:, kept] += self._moments[:, gone]
        self._product_with_all[kept] += self._product_with_all[gone]
        self._pairs[:, kept] += self._pairs[:, gone]
        self._pairs[:, :, kept] += self._pairs[:, :, gone]
        self.alive[gone] = False

    def is_smaller(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        seconds = self.moments.seconds
        return (seconds[one] < seconds[other]) | ((seconds[one] == seconds[other]) & (one > other))

    def evidence(self, one: np.ndarray, other: np.ndarray, threshold: float, shift: float = 0) -> np.ndarray:
        """Return (..., EVIDENCE) for pairs of cluster indices, in units that make each about 1 in size.

        Similarities are measured from the embedding model's `threshold`, so that one model's weights suit
        another tolerably. `shift` makes every pair seem that much less similar.
        """
        swap = self.is_smaller(one, other)
        small, large = np.where(swap, one, other), np.where(swap, other, one)
        a, b = Moments(*self._moments[:, small]), Moments(*self._moments[:, large])
        product, same, different = self._pairs[:, small, large]

        def tightness(cluster: np.ndarray, moments: Moments) -> np.ndarray:
            """The mean similarity of two different members, less the threshold."""
            pair_weight = moments.weight**2 - moments.squared_weight
            pair_sum = self._pairs[0, cluster, cluster] - moments.self_product
            return (pair_sum - threshold * pair_weight) / (pair_weight + _PRIOR_WEIGHT)

        def against_rest(cluster: np.ndarray, moments: Moments) -> np.ndarray:
            """The mean similarity to the rest of the recording, less the threshold."""
            pair_weight = moments.weight * np.maximum(self._total_weight - a.weight - b.weight, 0)
            pair_sum = self._product_with_all[cluster] - self._pairs[0, cluster, cluster] - product
            return (pair_sum - threshold * pair_weight) / (pair_weight + _PRIOR_WEIGHT * moments.weight)

        def time_variance(moments: Moments) -> np.ndarray:
            return np.maximum(
                moments.squared_time / moments.seconds - (moments.time / moments.seconds) ** 2, 0
            )

        similarity = product / (a.weight * b.weight) - shift
        tight_a, tight_b = tightness(small, a), tightness(large, b)
        spread = np.sqrt(np.maximum((tight_a + threshold) * (tight_b + threshold), 0.01))
        narrow_a, narrow_b = a.narrowband / a.seconds, b.narrowband / b.seconds
        time_apart = np.abs(a.time / a.seconds - b.time / b.seconds)
        columns = [
            10 * (similarity - threshold),
            10 * (similarity / spread - 1),
            10 * tight_a,
            10 * tight_b,
            5 * against_rest(small, a),
            5 * against_rest(large, b),
            np.log(np.minimum(a.seconds, _AMPLE_SECONDS) / 10),
            np.log(np.minimum(b.seconds, _AMPLE_SECONDS) / 30),
            np.log(min(self._total_seconds, _AMPLE_SECONDS) / 100),
            2 * np.log(a.squared_weight / a.weight / 2),
            np.log1p(same),
            np.log1p(different),
            2 * (same - different) / (same + different + 1),
            2 * np.abs(narrow_a - narrow_b),
            2 * np.minimum(narrow_a, narrow_b),
            10 * (a.speech_probability / a.seconds - 1),
            np.log1p(time_apart / np.sqrt(time_variance(a) + time_variance(b) + 100)),
            1.0,
        ]
        return np.stack(np.broadcast_arrays(*columns), axis=-1).astype(np.float32)


def grouped(moments: Moments, labels: np.ndarray) -> Moments:
    return Moments(*group_sums(np.column_stack(moments), labels).T)


@dataclass(frozen=True, eq=False)
class CountingModel:
    linear: np.ndarray
    """(EVIDENCE,)"""
    hidden: np.ndarray
    """(EVIDENCE, units)"""
    output: np.ndarray
    """(units,)"""
    labelling: np.ndarray
    """(LABEL_EVIDENCE,): the weights with which a slot then chooses among the speakers."""

    def log_odds(self, evidence: np.ndarray) -> np.ndarray:
        """From (..., EVIDENCE) to the (...) log-odds of one person."""
        return evidence @ self.linear + np.tanh(evidence @ self.hidden) @ self.output

    def as_record(self) -> dict[str, Any]:
        weights = {field.name: getattr(self, field.name).astype(float).round(4) for field in fields(self)}
        return {"version": COUNTING_VERSION} | {name: array.tolist() for name, array in weights.items()}

    @property
    def checksum(self) -> str:
        return hashlib.sha256(json.dumps(self.as_record()).encode()).hexdigest()

    @classmethod
    def from_record(cls, record: Mapping[str, Any], origin: Path) -> "CountingModel":
        try:
            if (version := record["version"]) != COUNTING_VERSION:
                raise ModelError(f"{origin}: has format version {version}; upgrade whowhen to use it")
            weights = [np.array(record[field.name], float) for field in fields(cls)]
            units = len(weights[2])
            shapes = [(len(EVIDENCE),), (len(EVIDENCE), units), (units,), (LABEL_EVIDENCE,)]
            if [array.shape for array in weights] != shapes or not all((abs(w) < 1e4).all() for w in weights):
                raise ValueError
        except (KeyError, TypeError, ValueError, OverflowError):
            raise ModelError(f"{origin}: holds no counting model, or a damaged one") from None
        return cls(*(array.astype(np.float32) for array in weights))


def read_counting_model(path: Path) -> CountingModel:
    try:
        with path.open("rb") as file:
            record = json.loads(file.read(_MAX_FILE_BYTES))
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError):
        record = {}
    return CountingModel.from_record(record, path)


def shipped_counting_model(voice_model: str) -> CountingModel:
    """Return what `benchmarks/counting.py fit` has fitted for `campplus` or `compact`."""
    return read_counting_model(Path(__file__).with_name(f"{voice_model}.counting.json"))


class Judge(NamedTuple):
    """A counting model, with the scale of the embedding model that it judges by."""

    model: CountingModel
    threshold: float
    shift: float = 0.0
    """How far the user has raised the threshold."""

    def odds(self, stats: ClusterStats, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        log_odds = self.model.log_odds(stats.evidence(one, other, self.threshold))
        return np.exp(np.clip(log_odds - _LOG_ODDS_PER_SHIFT * self.shift, -40, 40), dtype=float)


class CentroidJudge:
    """The counting model, for speakers of whom only a unit centroid is known, such as a voiceprint.

    It is asked about two usual speakers, with neutral values for the rest of its evidence. Their true
    seconds would mislead it: it was fitted within recordings, where much speech makes a small difference
    telling, and where a short speaker has few others to be.
    """

    USUAL_SECONDS = 10
    PLAINLY_TWO = 0.03
    """Odds of one person at which two are taken for granted."""
    # A usual speaker's crop length, tightness above the threshold, and mean probability of speech.
    _CROP_SECONDS, _TIGHTNESS, _SPEECH_PROBABILITY = 2, 0.1, 0.97
    # Such evidence is rare in fitting, so each refit would move the cosine of even odds. It is averaged with
    # a usual one, and has a floor at a share of the voice model's threshold.
    _USUAL_SIMILARITY, _LEAST_SHARE = 0.68, 0.9

    def __init__(self, model: CountingModel, calibration: Calibration) -> None:
        self.calibration = calibration
        seconds, zeros = np.full(2, float(self.USUAL_SECONDS)), np.zeros(2)
        squared_weight = seconds * self._CROP_SECONDS
        self_product = squared_weight / calibration.reliability(np.array(self._CROP_SECONDS)) ** 2
        pair_sum = (seconds**2 - squared_weight) * (calibration.threshold + self._TIGHTNESS)
        lengths = np.sqrt(np.maximum(self_product + pair_sum, 0))
        moments = Moments(
            weight=seconds,
            squared_weight=squared_weight,
            self_product=self_product,
            seconds=seconds,
            speech_probability=seconds * self._SPEECH_PROBABILITY,
            narrowband=zeros,
            time=zeros,
            squared_time=zeros,
        )
        # The two centroids coincide, and each shift parts them to one of the cosines from 0 to 1.
        stats = ClusterStats(lengths[:, None], moments)
        shifts = (1 - np.arange(0.005, 1, 0.01)) * (lengths / seconds).prod()
        log_odds = model.log_odds(stats.evidence(np.array(0), np.array(1), calibration.threshold, shifts))
        # A share of the range is defined even where the odds do not rise steadily.
        even = (float((log_odds < 0).mean()) + self._USUAL_SIMILARITY) / 2
        self._even_similarity = max(even, self._LEAST_SHARE * calibration.threshold)

    def similarity_at(self, odds: float) -> float:
        """Return the cosine at which two centroids have these odds of being one person."""
        # The model's own odds level off away from even, where fitting has nothing to gain.
        return self._even_similarity + float(np.log(odds)) / max(self.calibration.sharpness, 1)


class Agglomeration:
    """Clusters on their way to being speakers, with the odds of each joining each larger one."""

    def __init__(self, stats: ClusterStats, judge: Judge) -> None:
        self.stats, self._judge = stats, judge
        self._indices, self._parent = np.arange(len(stats.alive)), np.arange(len(stats.alive))
        self.odds = np.zeros((len(self._indices),) * 2)
        """(clusters, clusters): that the row joins the column, or 0 where that is no larger or is gone."""
        small, large = np.nonzero(stats.is_smaller(self._indices[:, None], self._indices))
        self.odds[small, large] = judge.odds(stats, small, large)

    @property
    def labels(self) -> np.ndarray:
        """For each of the first clusters, the speaker that it is now a part of."""
        return in_first_order(self._parent)

    def likeliest_merge(self) -> tuple[int, int] | None:
        """Return the surest pair among the clusters that are likelier to be somebody larger than new."""
        best_odds = self.odds.max(axis=1) * (self.odds.sum(axis=1) > 1)
        small = int(best_odds.argmax())
        return (small, int(self.odds[small].argmax())) if best_odds[small] else None

    def merge(self, small: int, large: int) -> None:
        self.stats.merge(small, large)
        self._parent[self._parent == small] = large
        self.odds[[small, large]] = self.odds[:, [small, large]] = 0
        others = self._indices[self.stats.alive & (self._indices != large)]
        odds = self._judge.odds(self.stats, others, np.array(large))
        smaller = self.stats.is_smaller(others, np.array(large))
        self.odds[others[smaller], large], self.odds[large, others[~smaller]] = odds[smaller], odds[~smaller]


class Count(NamedTuple):
    labels: np.ndarray
    """(clusters,): the speaker of each."""
    one_more: float
    """The odds against the least sure of the merges."""
    one_fewer: float
    """The odds for the likeliest merge that was not made."""


def count_speakers(stats: ClusterStats, judge: Judge) -> Count:
    """Merge clusters, the surest pair first, until each is likelier to be a speaker than a part of one."""
    agglomeration, one_more = Agglomeration(stats, judge), 0.0
    while pair := agglomeration.likeliest_merge():
        one_more = max(one_more, 1 / agglomeration.odds[pair[0]].sum())
        agglomeration.merge(*pair)
    return Count(agglomeration.labels, float(one_more), float(agglomeration.odds.sum(axis=1).max()))
