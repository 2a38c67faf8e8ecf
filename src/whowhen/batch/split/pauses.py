"""Cutting speech where it pauses, as the sound's level tells."""

import numpy as np

from whowhen.audio import RATE, Audio
from whowhen.intervals import union

FRAMES_PER_SECOND = 100
# A pause is this many frames whose mean power is under this share of the speech around them. The silence
# inside a word, before a consonant such as p or t, is shorter.
_PAUSE_FRAMES, _PAUSE_POWER = 15, 0.01
_SPEECH_PERCENTILE = 80
# Seconds that an edge may move to reach a pause: outwards to finish a word, or else inwards to leave it out.
_OUTWARDS, _INWARDS = 0.3, 1.0
# A piece keeps this much of the pause that it was cut in. A cut nearer to an edge would only shave that off.
_NEAR_EDGE = 0.5
_ROUNDING = 1e-9


def frame_power(audio: Audio) -> np.ndarray:
    """Return the (channels, frames) power of the sound, pre-emphasised so that hum fills no pause."""
    size, powers = RATE // FRAMES_PER_SECOND, [np.zeros((audio.channels, 0), np.float32)]
    for block in audio.blocks():
        whole = block[:, : block.shape[1] // size * size].reshape(len(block), -1, size)
        powers.append(np.square(np.diff(whole)).mean(axis=2))
    return np.concatenate(powers, axis=1)


def frames_of(spans: np.ndarray) -> np.ndarray:
    return np.round(spans * FRAMES_PER_SECOND).astype(int)


def cut_at_pauses(
    spans: np.ndarray, room: np.ndarray, power: np.ndarray, shortest: float, longest: float
) -> np.ndarray:
    """Return sorted pieces of one speaker's (n, 2) spans that begin and end in pauses, where there are any.

    Each lasts from `shortest` to `longest` seconds. A span may grow within its row of `room`, and two that
    have no pause between them become one. `power` has a value for each frame.
    """
    if len(power) < _PAUSE_FRAMES:
        return spans[:0]
    level = np.convolve(power, np.ones(_PAUSE_FRAMES) / _PAUSE_FRAMES, "same")
    spans = np.minimum(spans, (len(level) - 1) / FRAMES_PER_SECOND)
    moved = [_between_pauses(span, free, level) for span, free in _joined(spans, room, level)]
    waiting, pieces = union(moved).tolist(), []
    while waiting:
        start, end = waiting.pop()
        if end - start > longest + _ROUNDING:
            cut = _best_cut(start, end, level, shortest, longest)
            waiting += _either_side(start, cut, end, level)
        elif end - start >= shortest - _ROUNDING:
            pieces.append((start, end))
    return np.array(sorted(pieces)).reshape(-1, 2)


def _pause_level(start: float, end: float, level: np.ndarray) -> float:
    first, last = frames_of(np.array([start, end]))
    return _PAUSE_POWER * float(np.percentile(level[first : last + 1], _SPEECH_PERCENTILE))


def _joined(spans: np.ndarray, room: np.ndarray, level: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The spans, each with its room, joined across any short gap that holds no pause and nobody else."""
    joined: list[tuple[np.ndarray, np.ndarray]] = []
    for span, free in zip(spans, room, strict=True):
        if joined:
            (start, end), (earliest, latest) = joined[-1]
            first, last = frames_of(np.array([end, span[0]]))
            near = end < span[0] <= min(end + _OUTWARDS, latest)
            if near and level[first : last + 1].min() >= _pause_level(start, span[1], level):
                joined[-1] = np.array([start, span[1]]), np.array([earliest, free[1]])
                continue
        joined.append((span, free))
    return joined


def _between_pauses(span: np.ndarray, room: np.ndarray, level: np.ndarray) -> tuple[float, float]:
    start, end = span
    threshold = _pause_level(start, end, level)
    first, last = frames_of(span + np.array([-_OUTWARDS, _OUTWARDS])).clip(0)
    quiet = (first + np.flatnonzero(level[first : last + 1] < threshold)) / FRAMES_PER_SECOND

    def moved(edge: float, limit: float, direction: int) -> float:
        beyond = direction * (quiet - edge)
        if (abs(beyond) < 1 / FRAMES_PER_SECOND).any():
            return edge
        outside = beyond[(beyond > 0) & (beyond <= direction * (limit - edge))]
        inside = beyond[(beyond < 0) & (beyond >= -_INWARDS)]
        return edge + direction * (outside.min() if len(outside) else inside.max() if len(inside) else 0)

    return moved(start, room[0], -1), moved(end, room[1], 1)


def _either_side(start: float, cut: float, end: float, level: np.ndarray) -> list[list[float]]:
    """The two pieces of a span, without the middle of a long pause at the cut."""
    first, last = frames_of(np.array([start, end]))
    speech = (
        first + np.flatnonzero(level[first : last + 1] > _pause_level(start, end, level))
    ) / FRAMES_PER_SECOND
    before, after = speech[speech <= cut], speech[speech >= cut]
    pieces = [[start, min(cut, before[-1] + _NEAR_EDGE)]] if len(before) else []
    return pieces + ([[max(cut, after[0] - _NEAR_EDGE), end]] if len(after) else [])


def _best_cut(start: float, end: float, level: np.ndarray, shortest: float, longest: float) -> float:
    """The quietest moment that leaves two clips. If that is no pause, a pause near an end is better."""

    def quietest(earliest: float, latest: float) -> tuple[float, float]:
        first, last = frames_of(np.array([earliest, latest]))
        levels = level[first : last + 1]
        # Of equally quiet frames, as in digital silence, the middle one.
        ties = np.flatnonzero(levels == levels.min())
        time = (first + ties[len(ties) // 2]) / FRAMES_PER_SECOND
        return float(np.clip(time, earliest, latest)), float(levels.min())

    margin = max(shortest, longest / 4)
    if end - start < 2 * margin:
        return quietest(start + shortest, start + longest)[0]
    threshold = _pause_level(start, end, level)
    choices = [quietest(start + kept, end - kept) for kept in (margin, min(margin, _NEAR_EDGE))]
    return next((time for time, power in choices if power < threshold), choices[0][0])
