"""The parts of agglomerative clustering with GMMs, after Anguera's thesis, 2006.

Clusters are compared by the penalty-free delta-BIC of Ajmera and Wooters, 2003. Each of the ways to make
the initial clusters labels the frames from 0, and gives -1 to any that it skips.
Frames are (N, D), 10 ms apart, and their labels are (N,).
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from whowhen.algorithms.clustering import l2_normalise
from whowhen.algorithms.gmm import Gmm, Trainer, by_column, take

_PURIFICATION_SMOOTHING = 10

Closeness = Literal["pooled", "mean", "relative"]
FirstSegment = Literal["typical", "central", "longest"]
_UBM_GAUSSIANS, _SEGMENT_GAUSSIANS = 16, 5
# In frames.
_WINDOW, _STEP, _CHANGES_APART, _SEGMENT = 200, 50, 300, 300
_SEGMENTS_PER_CLUSTER, _SHORTEST_SEGMENT = 1.5, 0.4
# The MAP relevance factor: the frames that a component must see in a segment to shift half way.
_RELEVANCE = 10


class Modelled(NamedTuple):
    """Frames, a mixture trained on them, and their log-likelihood under it."""

    frames: np.ndarray
    gmm: Gmm
    score: float

    @classmethod
    def of(cls, frames: np.ndarray, gmm: Gmm) -> "Modelled":
        return cls(frames, gmm, gmm.log_likelihood(frames))


def delta_bic(a: Modelled, b: Modelled, trainer: Trainer) -> float:
    """What one mixture for both gains over one each: positive means one speaker.

    It has as many components as the two together, so the usual penalty for parameters cancels.
    """
    frames = np.concatenate([a.frames.T, b.frames.T], axis=1).T
    return trainer.refit(a.gmm.joined(b.gmm), frames).log_likelihood(frames) - a.score - b.score


def delta_bic_scale(counts: np.ndarray) -> np.ndarray:
    """Minus the delta-BIC of two sources that share nothing, from (pairs, 2) frame counts.

    It is the scale of delta-BIC: on it, such sources score -1 whatever their lengths.
    """
    return -(counts * np.log(counts / counts.sum(axis=1, keepdims=True))).sum(axis=1)


def purest_frames(frames: np.ndarray, gmm: Gmm, keep: float, gaussians: float = 1.0) -> np.ndarray:
    """Indices of the share `keep` of the frames that score lowest: leftover silence scores high.

    Scores are averaged over 100 ms, and come from the share `gaussians` of the components that are narrowest.
    All of them give the first metric of Anguera's thesis, and fewer the second.
    """
    narrowest = np.argsort(gmm.variances.sum(axis=1), kind="stable")[: max(round(gaussians * len(gmm)), 1)]
    scores = gmm.only(narrowest).log_likelihoods(frames)
    padded = np.pad(scores, (_PURIFICATION_SMOOTHING // 2, (_PURIFICATION_SMOOTHING - 1) // 2), mode="edge")
    smooth = np.convolve(padded, np.ones(_PURIFICATION_SMOOTHING), "valid")
    kept = max(round(keep * len(frames)), 1)
    return np.sort(np.argpartition(smooth, kept - 1)[:kept])


def stream_weights(scores: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Weights that give each stream's delta-BIC the same spread, from (pairs, streams) `scores`."""
    if len(scores) < 3 or not (spread := scores.std(axis=0)).all():
        return previous
    return (1 / spread) / (1 / spread).sum()


def change_points(frames: np.ndarray, trainer: Trainer) -> np.ndarray:
    """Frames at which the speaker seems to change: negative minima of delta-BIC between adjacent windows."""
    frames = by_column(frames)
    starts = range(0, len(frames) - _WINDOW + 1, _STEP)
    segments = (take(frames, np.arange(start, start + _WINDOW)) for start in starts)
    windows = [Modelled.of(segment, trainer.fit(segment, _SEGMENT_GAUSSIANS)) for segment in segments]
    pairs = zip(windows, windows[_WINDOW // _STEP :], strict=False)
    scores = np.array([delta_bic(before, after, trainer) for before, after in pairs])
    reach = _CHANGES_APART // _STEP
    lowest = [
        i for i, score in enumerate(scores) if 0 > score == scores[max(i - reach, 0) : i + reach + 1].min()
    ]
    return np.array(lowest, int) * _STEP + _WINDOW


def linear_start(frames: int, clusters: int, parts: int = 1) -> np.ndarray:
    """Cut the speech into `parts`, and each into `clusters` segments, of which the kth is cluster k."""
    return np.arange(frames) * (clusters * parts) // frames % clusters


def similar_segments(frames: np.ndarray, pauses: np.ndarray, clusters: int, trainer: Trainer) -> np.ndarray:
    """Cut (N, D) frames into segments of about 3 s, at `pauses` where it can, and cluster them.

    A segment is described by its supervector, under a UBM of all the speech.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    length = min(_SEGMENT, len(frames) / (_SEGMENTS_PER_CLUSTER * clusters))
    cuts = _cuts(np.append(pauses, len(frames)), length)
    if len(cuts) - 1 <= clusters:
        return np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))
    ubm = trainer.fit(frames, _UBM_GAUSSIANS)
    vectors = l2_normalise(supervectors(ubm, [frames[start:end] for start, end in pairwise(cuts)]))
    return np.repeat(fcluster(linkage(vectors, "ward"), clusters, "maxclust") - 1, np.diff(cuts))


def supervectors(ubm: Gmm, segments: Sequence[np.ndarray], relevance: float = _RELEVANCE) -> np.ndarray:
    """A row for each segment's frames: the MAP shift of the means of `ubm`, in standard deviations."""
    sums = np.array([ubm.statistics(frames) for frames in segments])
    counts, totals = sums[:, :, :1], sums[:, :, 1 : 1 + ubm.means.shape[1]]
    shifts = (totals - counts * ubm.means) / (counts + relevance)
    return (shifts * np.sqrt(ubm.weights[:, None] / ubm.variances)).reshape(len(sums), -1)


def _cuts(ends: np.ndarray, length: float) -> list[int]:
    """From 0 to the last of `ends`. Short runs are joined to the next, and long ones are divided evenly."""
    cuts = [0]
    for end in ends.tolist():
        if (run := end - cuts[-1]) >= _SHORTEST_SEGMENT * length:
            cuts += np.linspace(cuts[-1], end, max(round(run / length), 1) + 1)[1:].astype(int).tolist()
    return [*cuts[:-1], int(ends[-1])]


def friends_and_enemies(
    frames: np.ndarray,
    changes: np.ndarray,
    clusters: int,
    trainer: Trainer,
    friends: int = 3,
    closeness: Closeness = "pooled",
    first: FirstSegment = "typical",
) -> np.ndarray:
    """Anguera's start: a segment and its closest `friends` are a cluster, and their enemy founds the next.

    Segments run between `changes`. If they run out, there are fewer clusters.
    """
    starts = np.r_[0, changes].astype(int)
    lengths = np.diff(starts, append=len(frames))
    segment_of = np.repeat(np.arange(len(starts)), lengths)

    def explained_by(segments: np.ndarray | list[int], gaussians: int = _SEGMENT_GAUSSIANS) -> np.ndarray:
        """Each segment's log-likelihood under a mixture trained on `segments`."""
        gmm = trainer.fit(take(frames, np.flatnonzero(np.isin(segment_of, segments))), gaussians)
        return np.add.reduceat(gmm.log_likelihoods(frames), starts, dtype=np.float64)

    close = _closeness(np.column_stack([explained_by([s]) for s in range(len(starts))]), lengths, closeness)
    if first == "typical":
        appeal = explained_by(np.arange(len(starts)), _UBM_GAUSSIANS) / lengths
    else:
        appeal = lengths if first == "longest" else close.sum(axis=1) - close.diagonal()
    labels, strangeness = np.full(len(starts), -1), np.zeros(len(starts))
    for cluster in range(clusters):
        if not len(unused := np.flatnonzero(labels < 0)):
            break
        founder = unused[appeal[unused].argmax()]
        others = unused[unused != founder]
        members = np.r_[founder, others[np.argsort(-close[founder, others], kind="stable")[:friends]]]
        labels[members] = cluster
        appeal = strangeness = strangeness - explained_by(members) / lengths
    return labels[segment_of]


def _closeness(scores: np.ndarray, lengths: np.ndarray, kind: Closeness) -> np.ndarray:
    """`scores[a, b]` is segment a's log-likelihood under segment b's mixture."""
    if kind == "pooled":
        return (scores + scores.T) / np.add.outer(lengths, lengths)
    per_frame = (scores - (kind == "relative") * scores.diagonal()[:, None]) / lengths[:, None]
    return per_frame + per_frame.T
