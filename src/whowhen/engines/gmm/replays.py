"""Sound that is played again, such as a jingle, an advertisement or a telephone prompt.

A model scores the copy of what it was trained on so well that each replayed sentence would seem a voice.
"""

import numpy as np

from whowhen.algorithms.clustering import l2_normalise
from whowhen.engines.gmm.features import SpeechFeatures
from whowhen.intervals import covered, union

# In frames: a piece starts at every hop, is known by the frame at every tap, and is sought at every step.
_PIECE, _HOP, _TAP, _STEP = 100, 24, 8, 2
# Different utterances seldom pass this, even of the same words.
_SAME_COSINE = 0.6
_PIECES_AT_ONCE = 100


def without_replays(speech: SpeechFeatures, frames: np.ndarray) -> np.ndarray:
    """Return the `frames` that are in no piece whose cepstra take the same course as earlier ones."""
    times, cepstra = speech.times[frames], speech.cepstra[frames].astype(np.float32)
    wanted = times[::_STEP, None] + np.arange(0, _PIECE, _TAP)
    found = np.minimum(times.searchsorted(wanted), len(times) - 1)
    present = (times[found] == wanted)[:, :, None]
    courses = cepstra[found] * present
    courses -= courses.sum(axis=1, keepdims=True) / present.sum(axis=1, keepdims=True) * present
    courses = l2_normalise(courses.reshape(len(courses), -1))
    # Too little of a piece would match by chance.
    courses[present.mean(axis=(1, 2)) < 0.5] = 0
    starts, replayed = times[::_STEP], []
    sought = np.arange(0, len(courses), _HOP // _STEP)
    for some in np.array_split(sought, len(sought) // _PIECES_AT_ONCE + 1):
        cosines = courses[some] @ courses[: some[-1]].T
        earlier = starts[: some[-1]] <= starts[some, None] - _PIECE
        replayed += starts[some[(earlier & (cosines > _SAME_COSINE)).any(axis=1)]].tolist()
    return frames[~covered(union([(start, start + _PIECE) for start in replayed]), times)]
