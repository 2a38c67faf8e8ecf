"""Telling telephone sound, in which strangers are more alike than elsewhere."""

from itertools import islice
from pathlib import Path

import numpy as np

from whowhen.audio import RATE, Audio, open_audio
from whowhen.audio.stream import BLOCK

_FRAME = 512
# In Hz: a band that a telephone line passes, and one that it does not.
_PASSED, _STOPPED = (2000, 3300), (4600, 6500)
_LEAST_DROP_DB = 40
_OPENING_SECONDS = 60


def opening(audio: Audio, seconds: int) -> np.ndarray:
    """A recording's first samples, mixed to one channel."""
    return np.concatenate([np.zeros(0, np.float32), *islice(audio.mono_blocks(), seconds * RATE // BLOCK)])


def is_narrowband(samples: np.ndarray) -> bool:
    """Whether (n,) samples at 16 kHz hold next to nothing above 4 kHz."""
    frames = samples[: len(samples) - len(samples) % _FRAME].reshape(-1, _FRAME)
    power = np.square(np.abs(np.fft.rfft(frames * np.hanning(_FRAME)))).sum(axis=0)
    passed, stopped = (
        power[low * _FRAME // RATE : high * _FRAME // RATE].mean() for low, high in (_PASSED, _STOPPED)
    )
    return bool(stopped < passed * 10 ** (-_LEAST_DROP_DB / 10))


def opens_narrowband(source: Audio | Path, track: int) -> bool:
    # A pipe that was opened by its path is used up.
    readable = isinstance(source, Audio) or source.is_file()
    return readable and is_narrowband(opening(open_audio(source, track=track), _OPENING_SECONDS))
