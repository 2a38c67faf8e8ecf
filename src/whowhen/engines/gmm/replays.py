"""Sound that is played again, such as a jingle, an advertisement or a telephone prompt.

A model scores the copy of what it was trained on so well that each replayed sentence would seem a voice.
"""

import numpy as np

from whowhen.engines.gmm.features import SpeechFeatures
from whowhen.intervals import covered, union

# In frames: a piece starts at every hop, is known by the frame at every tap, and is sought at every step.
_PIECE, _HOP, _TAP, _STEP = 100, 24, 8, 2
# Different utterances seldom pass this, even of the same words.
_SAME_COSINE = 0.6
_PIECES_AT_ONCE = 100


def without_replays(speech: SpeechFeatures, frames: np.ndarray) -> np.ndarray:
    """Return the `frames` that are in no piece whose cepstra take the same course as earlier ones."""
    times = speech.times[frames]
    starts, courses = times[::_STEP], _courses(times, speech.cepstra[frames])
    sought, replayed = np.arange(0, len(courses), _HOP // _STEP), []
    for some in np.array_split(sought, len(sought) // _PIECES_AT_ONCE + 1):
        earlier = starts.searchsorted(starts[some] - _PIECE, "right")
        cosines = courses[some] @ courses[: earlier[-1]].T
        for start, row, count in zip(starts[some], cosines, earlier, strict=True):
            if count and row[:count].max() > _SAME_COSINE:
                replayed.append((start, start + _PIECE))
    return frames[~covered(union(replayed), times)]


def _courses(times: np.ndarray, cepstra: np.ndarray) -> np.ndarray:
    """Return a unit vector for the piece at each step: its cepstra less their mean, and zeros in pauses."""
    wanted = times[::_STEP, None] + np.arange(0, _PIECE, _TAP)
    rows = np.minimum(times.searchsorted(wanted), len(times) - 1)
    absent = times[rows] != wanted
    courses = cepstra.astype(np.float32).take(rows, axis=0)
    shares = (~absent / (~absent).sum(axis=1, keepdims=True)).astype(np.float32)
    courses -= shares[:, None] @ courses
    # Too little of a piece would match by chance.
    courses[absent | (absent.mean(axis=1, keepdims=True) > 0.5)] = 0
    courses = courses.reshape(len(courses), -1)
    courses /= np.sqrt(np.einsum("ij,ij->i", courses, courses))[:, None] + 1e-12
    return courses
