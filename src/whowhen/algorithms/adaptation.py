"""Fitting voice vectors to one recording."""

import numpy as np

from whowhen.algorithms.clustering import unit

# With this many pairs, the recording's spread is half trusted.
_TELLING_PAIRS = 150


def adapted(vectors: np.ndarray, seconds: np.ndarray, pairs: np.ndarray, strength: float) -> np.ndarray:
    """Unit (n, d) vectors, with less of what all of them share, and of what varies within one voice.

    `pairs` is (m, 2) indices of pieces from one turn. Their differences show the second, which is whitened
    (within-class covariance normalisation; Hatch et al. 2006). Rows of zeros stay so.
    """
    if not strength or not len(pairs):
        return vectors
    trust = strength * len(pairs) / (len(pairs) + _TELLING_PAIRS)
    differences = unit(vectors[pairs[:, 0]] - vectors[pairs[:, 1]])
    variances, axes = np.linalg.eigh(differences.T @ differences * (vectors.shape[1] / len(pairs)))
    centred = vectors - trust * np.average(vectors, axis=0, weights=seconds)
    whitened = unit(centred @ axes / np.sqrt(1 - trust + trust * variances))
    return (whitened * (seconds > 0)[:, None]).astype(vectors.dtype)
