"""Mel-frequency cepstral coefficients."""

from functools import cache

import numpy as np


@cache
def _cosines(bands: int, count: int) -> np.ndarray:
    angles = np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(1, count + 1))
    return (np.sqrt(2 / bands) * np.cos(angles)).astype(np.float32)


def masked(log_mels: np.ndarray, average: np.ndarray, depth_db: float = 15) -> np.ndarray:
    """Each frame over the `average` one, with a floor `depth_db` under its mean power.

    Valleys hold noise, echo and codec holes. Filled, they no longer set one voice's sounds apart.
    """
    powers = np.exp(log_mels - average, dtype=np.float32)
    return np.log(powers + 10 ** (-depth_db / 10) * powers.mean(axis=1, keepdims=True))


def mfcc(log_mels: np.ndarray, count: int = 19) -> np.ndarray:
    """(frames, bands) from `log_mel` to (frames, count). The zeroth, which is loudness, is left out."""
    return log_mels @ _cosines(log_mels.shape[1], count)
