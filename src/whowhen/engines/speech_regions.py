"""Reference speech regions, in any form that a user may give them."""

import os

import numpy as np
from numpy.typing import ArrayLike

from whowhen.audio import Audio
from whowhen.errors import InputError
from whowhen.intervals import union
from whowhen.turns import Diarization

SpeechLike = Diarization | str | os.PathLike[str] | ArrayLike


def speech_regions(speech: SpeechLike | None, audio: Audio) -> np.ndarray | None:
    """Sorted, disjoint (n, 2) seconds."""
    if speech is None:
        return None
    if isinstance(speech, str | os.PathLike):
        from whowhen.formats import read

        speech = read(speech, name=audio.name)
    if isinstance(speech, Diarization):
        return speech.speech()
    spans = np.asarray(speech, dtype=float)
    if spans.size and (spans.shape[1:] != (2,) or not np.isfinite(spans).all() or (np.diff(spans) < 0).any()):
        raise InputError(f"{audio.origin}: speech regions must be (start, end) pairs in seconds")
    return union(spans)
