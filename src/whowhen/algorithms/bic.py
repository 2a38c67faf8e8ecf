"""Whether two stretches of speech are one speaker: the penalty-free delta-BIC of Ajmera and Wooters."""

from typing import NamedTuple

import numpy as np

from whowhen.algorithms.gmm import Gmm, Trainer, by_column, take

_PURIFICATION_SMOOTHING = 10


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


def cost_of_strangers(counts: np.ndarray) -> np.ndarray:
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


def change_points(
    frames: np.ndarray, trainer: Trainer, window: int = 200, step: int = 50, apart: int = 300, size: int = 5
) -> np.ndarray:
    """Frames at which the speaker seems to change.

    They are negative minima of delta-BIC between adjacent windows, none lower within `apart` frames.
    """
    frames = by_column(frames)
    starts = range(0, len(frames) - window + 1, step)
    pieces = (take(frames, np.arange(start, start + window)) for start in starts)
    windows = [Modelled.of(piece, trainer.fit(piece, size)) for piece in pieces]
    pairs = zip(windows, windows[window // step :], strict=False)
    scores = np.array([delta_bic(before, after, trainer) for before, after in pairs])
    reach = apart // step
    lowest = [
        i for i, score in enumerate(scores) if 0 > score == scores[max(i - reach, 0) : i + reach + 1].min()
    ]
    return np.array(lowest, int) * step + window
