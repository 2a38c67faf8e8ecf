"""From the segmenter's classes to the chances of speech, overlap and change, and from those to spans."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whowhen.engines.neural.loudness import frame_power, sharpened
from whowhen.models.segmentation import FRAME_SECONDS, FRAMES, HOP, SPEAKERS_OF_CLASS
from whowhen.options.neural import LOWEST_THRESHOLD

# A window knows most about its middle.
TRUST = np.minimum(np.minimum(np.arange(FRAMES), np.arange(FRAMES)[::-1]) + 10, FRAMES // 2).astype("f")
SHORTEST_HEARD = round(0.2 / FRAME_SECONDS)
_SURE_CHANGE = 0.16
_QUIET_WEIGHT = 0.1
_REACH = 8


def chances_of(classes: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """For each frame of the window that `sound` begins with, the chances of speech, overlap and a change."""
    speech, overlap = 1 - classes[:, 0], classes[:, 4:].sum(axis=1)
    who = classes @ SPEAKERS_OF_CLASS
    who /= who.sum(axis=1, keepdims=True) + 1e-9
    running = np.pad(who, ((_REACH + 1, _REACH), (0, 0)), "edge").cumsum(axis=0)
    after_less_before = (running[2 * _REACH :] - 2 * running[_REACH:-_REACH] + running[: -2 * _REACH])[:-1]
    shift = np.abs(after_less_before).sum(axis=1) / (2 * _REACH)
    # Between two voices that it cannot tell apart, the segmenter still wavers towards silence or overlap.
    wavering = 1 - speech + np.minimum(overlap, 1 - overlap)
    return np.column_stack([sharpened(speech, frame_power(sound, FRAMES)), overlap, shift + wavering])


def steady_spans(chances: np.ndarray, sound: np.ndarray, longest: int) -> list[tuple[int, int, int]]:
    """The first frame, end and number of voices of each span in which the same one or two people talk."""
    count = (chances[:, :2] > LOWEST_THRESHOLD).sum(axis=1)
    # Where the segmenter gives no hint, the quietest moment is the likeliest change.
    doubt = chances[:, 2] + _QUIET_WEIGHT * _quietness(sound, len(chances))
    return [
        (start + first, start + end, int(count[start]))
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(count)) + 1).tolist(), len(count)])
        if count[start]
        for first, end in pairwise([0, *_cuts(doubt[start:stop], longest), stop - start])
    ]


def _quietness(sound: np.ndarray, frames: int) -> np.ndarray:
    """From 0 for a frame as loud as its surroundings, towards 1 for a much softer one."""
    power = np.square(np.pad(sound, (0, frames * HOP - len(sound))).reshape(frames, HOP)).mean(axis=1)
    near, around = (np.convolve(power, np.ones(n) / n)[n // 2 :][:frames] + 1e-12 for n in (5, 61))
    return np.clip(np.log10(around / near) / 3, 0, 1)


def _cuts(doubt: np.ndarray, longest: int) -> list[int]:
    """Where to cut speech: at clear peaks of `doubt`, then at lesser ones until no part is too long."""
    peaks = np.zeros(len(doubt), bool)
    if len(doubt) > 2 * _REACH:
        peaks[_REACH:-_REACH] = doubt[_REACH:-_REACH] >= sliding_window_view(doubt, 2 * _REACH + 1).max(
            axis=1
        )
    found, parts = [], [(0, len(doubt))]
    while parts:
        start, stop = parts.pop()
        inner = slice(start + SHORTEST_HEARD, max(stop - SHORTEST_HEARD, 0))
        if not (merit := doubt[inner] * peaks[inner]).size or merit.max() < _SURE_CHANGE:
            if stop - start <= longest:
                continue
            inner = slice(start + longest // 3, stop - longest // 3)
            merit = doubt[inner] * (1 + peaks[inner])
        found.append(cut := inner.start + int(merit.argmax()))
        parts += [(start, cut), (cut, stop)]
    return sorted(found)
