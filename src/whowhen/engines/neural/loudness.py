"""Sharper edges: the segmenter knows what is speech, and loudness knows when it starts and stops."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whowhen.models.segmentation import FIRST_EDGE, HOP

# A word fades more slowly than it begins, so evidence lingers for some frames.
_LINGER, _HOLD = 4, 5
# Log-odds of speech for a frame as loud as speech, and their fall for each decibel under that.
_LOUD, _PER_DB = 1.2, 0.1
# The fall starts and stops here, so that a soft voice beside a loud one is still heard.
_SOFT_DB = (7, 37)


def frame_power(sound: np.ndarray, frames: int) -> np.ndarray:
    """The power of each frame of a window, which is padded with silence."""
    rows = np.zeros((frames, HOP), np.float32)
    inside = sound[FIRST_EDGE:][: rows.size]
    rows.ravel()[: len(inside)] = inside
    return np.maximum(np.einsum("ij,ij->i", rows, rows) / HOP - rows.mean(axis=1) ** 2, 0)


def sharpened(speech: np.ndarray, power: np.ndarray) -> np.ndarray:
    """One window's chances of speech, raised where the sound is loud and lowered where it is soft."""
    usual = power @ speech / (speech.sum() + 1e-3)
    under = 10 * np.log10((usual + 1e-20) / (_recent(power, _HOLD).max(axis=1) + 1e-20))
    odds = np.exp(_LOUD - _PER_DB * (np.clip(under, *_SOFT_DB) - _SOFT_DB[0]))
    chance = _recent(speech, _LINGER).mean(axis=1)
    return chance * odds / (chance * odds + 1 - chance)


def _recent(values: np.ndarray, count: int) -> np.ndarray:
    return sliding_window_view(np.pad(values, (count - 1, 0), "edge"), count)
