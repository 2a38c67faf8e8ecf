"""A threshold from a recording's own scores, with no labels."""

import numpy as np
from scipy.special import expit

_ITERATIONS, _BINS = 20, 1000


def two_gaussian_threshold(scores: np.ndarray) -> float:
    """Where two Gaussians of one variance, fitted to the scores, are equally likely (Brümmer et al. 2014)."""
    counts, edges = np.histogram(scores.astype(float), _BINS)
    values, shares = (edges[:-1] + edges[1:]) / 2, counts / counts.sum()
    middle = float(shares @ values)
    slope = 2 / np.sqrt(shares @ (values - middle) ** 2 + 1e-12)
    for _ in range(_ITERATIONS):
        upper = expit(slope * (values - middle))
        parts = np.array([1 - upper, upper]) * shares
        weights = parts.sum(axis=1) + 1e-12
        means = parts @ values / weights
        slope = max(means[1] - means[0], 1e-6) / max(shares @ values**2 - weights @ means**2, 1e-12)
        middle = float(means.mean() + np.log(weights[0] / weights[1]) / slope)
    return middle
