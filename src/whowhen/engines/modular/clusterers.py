"""Clusterers of scored windows, and the steps that follow any of them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from whowhen.algorithms.clustering import (
    average_linkage,
    drop_small_clusters,
    group_sums,
    in_first_order,
    l2_normalise,
    recluster_within_hints,
)
from whowhen.algorithms.labelling import Links
from whowhen.engines.modular.stages import FRAME_RATE
from whowhen.engines.modular.windows import disjoint_windows
from whowhen.engines.neural.clustering import Slots, find_speakers
from whowhen.engines.neural.embedding import Embeddings
from whowhen.models.counting import Judge
from whowhen.models.embedding import EmbeddingModel

if TYPE_CHECKING:
    from whowhen.models.ivector_plda import PldaModel

# VBx starts from a clustering this far under the recording's own threshold, as published.
_VBX_OFFSET = 0.015
_MAX_EIGENVALUES, _TYPICAL_WINDOWS = 100, 100
_TYPICAL_SPEECH_SECONDS = 100


class WindowFacts(NamedTuple):
    """What the counting model asks about some windows, beside their embeddings."""

    frames: np.ndarray
    """(n, 2): the first frame and the end."""
    narrowband: np.ndarray
    """(n,): from 0 for full bandwidth to 1 for a telephone line."""
    mean_speech: np.ndarray
    """(n,): the mean probability of speech."""


@dataclass(frozen=True)
class Counting:
    """The neural engine's clustering, with a window for each slot. It ignores the given scores.

    Any fixed threshold makes a speaker of somebody's fillers, whose short windows are like nothing else.
    """

    model: EmbeddingModel
    windows: WindowFacts

    def __call__(
        self, scores: np.ndarray, embeddings: np.ndarray, min_speakers: int, max_speakers: int
    ) -> np.ndarray:
        calibration, (starts, ends) = self.model.calibration, self.windows.frames.T / FRAME_RATE
        every = Embeddings(embeddings, (ends - starts).astype(np.float32), calibration)
        # Windows that share sound are too alike, so only some define the speakers, and speech counts once.
        apart = disjoint_windows(self.windows.frames)
        sample = Embeddings(embeddings * apart[:, None], every.seconds * apart, calibration)
        times = np.column_stack([starts, np.minimum(ends, np.r_[starts[1:], np.inf])])
        no_votes = Links(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
        slots = Slots(
            times=times,
            voice=sample,
            quick=every,
            narrowband=self.windows.narrowband,
            mean_speech=self.windows.mean_speech,
            partners=np.arange(len(times)),
            same=no_votes,
            different=no_votes,
        )
        judge = Judge(self.model.counting, calibration.threshold)
        return find_speakers(slots, judge, min_speakers, max_speakers).labels


@dataclass(frozen=True)
class Agglomerative:
    """AHC with average linkage, down to a threshold in log-odds."""

    threshold: float

    def __call__(
        self, scores: np.ndarray, embeddings: np.ndarray, min_speakers: int, max_speakers: int
    ) -> np.ndarray:
        return average_linkage((scores + scores.T) / 2, np.ones(len(scores)), self.threshold)


@dataclass(frozen=True)
class Spectral:
    """Spectral clustering, with a speaker for each eigenvalue of the Laplacian under a threshold."""

    eigenvalue: float
    growth: float = 0.0
    """The paper has 0. The more windows, the more ways in which one voice parts, so the threshold falls."""

    def __call__(
        self, scores: np.ndarray, embeddings: np.ndarray, min_speakers: int, max_speakers: int
    ) -> np.ndarray:
        from scipy.special import expit

        from whowhen.algorithms.spectral import spectral_labels

        # The limit keeps products of two similarities out of the slow, subnormal range.
        affinity = expit(scores.clip(-20))
        threshold = 1 - (1 - self.eigenvalue) * (len(scores) / _TYPICAL_WINDOWS) ** self.growth
        return spectral_labels(affinity, threshold, min_speakers, min(max_speakers, _MAX_EIGENVALUES))


@dataclass(frozen=True)
class Vbx:
    """VBx (Landini et al. 2022). It scores with a PLDA of its own, and ignores the given scores."""

    model: "PldaModel"
    scale: float = 0.3
    regularisation: float = 17.0
    stay: float = 0.99

    def __call__(
        self, scores: np.ndarray, embeddings: np.ndarray, min_speakers: int, max_speakers: int
    ) -> np.ndarray:
        from whowhen.algorithms.plda import two_gaussian_threshold
        from whowhen.algorithms.vb_hmm import vbx

        points, plda = self.model.whitening(embeddings), self.model.plda
        similarity = points @ points.T
        start = average_linkage(
            similarity, np.ones(len(points)), two_gaussian_threshold(similarity) - _VBX_OFFSET
        )
        weights = {"acoustic_scale": self.scale, "regularisation": self.regularisation, "stay": self.stay}
        return vbx(plda.project(points), plda.between, start, **weights).speakers.argmax(axis=1)  # type: ignore[arg-type]


def settle_count(
    embeddings: np.ndarray,
    seconds: np.ndarray,
    labels: np.ndarray,
    least_speech: float,
    min_speakers: int,
    max_speakers: int,
) -> np.ndarray:
    """Return (n,) labels whose count meets the hints, with -1 for clusters too small to be a speaker."""
    labels = in_first_order(labels)
    # The longer the recording, the more stray windows happen to be alike.
    min_seconds = least_speech * np.sqrt(np.clip(seconds.sum() / _TYPICAL_SPEECH_SECONDS, 1, 25))
    without_small = drop_small_clusters(labels, seconds, min_seconds)
    if np.count_nonzero(without_small >= 0) >= min_speakers:
        labels = without_small
    kept = labels >= 0
    labels[kept] = recluster_within_hints(
        l2_normalise(embeddings[kept]), seconds[kept], labels[kept], min_speakers, max_speakers
    )
    return labels


def assign_to_centroids(
    embeddings: np.ndarray, seconds: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Replace each label -1 by the nearest centroid's. Return the labels and the (speakers, d) centroids."""
    labelled = labels >= 0
    centroids = l2_normalise(
        group_sums(l2_normalise(embeddings[labelled]) * seconds[labelled, None], labels[labelled])
    )
    return np.where(labelled, labels, (embeddings @ centroids.T).argmax(axis=1)), centroids
