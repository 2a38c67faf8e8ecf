"""Finding how two recordings of one event lie against each other, from their sounds or their pauses."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from whowhen.audio.stream import BLOCK, RATE

MOST_MINUTES_APART = 10
# An outline keeps one sample in four, and so the band under 2 kHz, where speech is strongest.
_STEP = 4
_RUMBLE = 150 * BLOCK // RATE
_REACH = MOST_MINUTES_APART * 60 * RATE // _STEP
_NEAR = 3 * RATE // _STEP
_STRETCH, _MOST_STRETCHES = 6 * RATE // _STEP, 24
# In standard deviations of the correlation between unrelated sounds.
_CERTAIN = 7.5
_TOLERANCE = 0.02 * RATE
# Ten times what the clocks of cheap recorders differ by.
_MOST_DRIFT = 1e-3
_MOMENT = RATE // 10
# As shares of a loud moment's power, and of a quiet one's.
_UNDER_TOP, _OVER_FLOOR = 10**-2.5, 10
# In less talk than this, pauses fit each other by chance, or at a wrong offset.
_LEAST_MOMENTS = 120 * RATE // _MOMENT
# Overlap, as a share of what chance gives; and the fit, as a share of the best at any offset.
_MOST_OVERLAP, _LEAST_FIT = 0.4, 0.9


class Clock(NamedTuple):
    """Sample n of one recording is sample `offset + n * (1 + drift)` of the other."""

    offset: float = 0.0
    drift: float = 0.0


class Outline(NamedTuple):
    sound: np.ndarray
    """4 kB a second, with the spectrum and the loudness evened out."""
    talking: np.ndarray
    """Whether each tenth of a second is loud."""


def outline(blocks: Iterable[np.ndarray]) -> Outline:
    """What aligning needs of mono blocks."""
    from scipy import fft

    parts, powers = [np.zeros(0, np.int8)], []
    for block in blocks:
        spectrum = fft.rfft(block - block.mean(), BLOCK)[: BLOCK // _STEP // 2 + 1]
        spectrum[:_RUMBLE] = 0
        white = fft.irfft(spectrum / (np.abs(spectrum) + 1e-20), norm="ortho")[: len(block) // _STEP]
        parts.append((127 * np.tanh(2 * white)).astype(np.int8))
        powers.append(block[: len(block) - len(block) % _MOMENT].reshape(-1, _MOMENT).var(axis=1))
    power = np.concatenate([*powers, [0]])
    floor, top = np.percentile(power, [5, 99])
    return Outline(np.concatenate(parts), power > max(_UNDER_TOP * top, _OVER_FLOOR * floor))


def take_turns(own: np.ndarray, other: np.ndarray) -> bool:
    """Whether one recording's `talking` fits the other's pauses best if they start together.

    The separate tracks of a call share no sound, so this is all that ties them.
    """
    from scipy.signal import correlate

    length = min(len(own), len(other))
    one, two = own[:length].astype(float), other[:length].astype(float)
    if length < _LEAST_MOMENTS or (one * two).mean() >= _MOST_OVERLAP * one.mean() * two.mean():
        return False
    fits = -correlate(one - one.mean(), two - two.mean())
    return bool(fits[length - 1] >= _LEAST_FIT * fits.max())


def find_clock(own: np.ndarray, other: np.ndarray) -> Clock | None:
    """Where one outline's `sound` lies in another's, or None if no single clock fits."""
    count = min(-(-len(own) // _STRETCH), _MOST_STRETCHES)
    starts = np.linspace(0, max(len(own) - _STRETCH, 0), count).astype(int).tolist()
    # A wide search is slow, so it only makes guesses, and only until one holds.
    guesses = chain([0], (_offset(own, other, start, 0, _REACH) for start in starts))
    for guess in (guess for guess in guesses if guess is not None):
        found = ((start, _offset(own, other, start, guess, _NEAR)) for start in starts)
        matches = [(start + _STRETCH / 2, offset) for start, offset in found if offset is not None]
        if matches and (clock := _line_through(_STEP * np.array(matches), count)):
            return clock
    return None


def _offset(own: np.ndarray, other: np.ndarray, start: int, guess: int, reach: int) -> int | None:
    """How much later the stretch at `start` comes in `other`, if it lies within `reach` of the guess."""
    from scipy import fft

    first, end = np.maximum([start + guess - reach, start + guess + _STRETCH + reach], 0)
    part, searched = own[start : start + _STRETCH].astype(np.float32), other[first:end].astype(np.float32)
    if not len(searched):
        return None
    size = fft.next_fast_len(len(part) + len(searched), True)
    curve = np.abs(fft.irfft(fft.rfft(searched, size) * fft.rfft(part[::-1], size), size))
    best = int(curve.argmax())
    # Chance is judged near the peak: elsewhere the other recording may be silent.
    near = curve[max(best - _STRETCH // 8, 0) : best + _STRETCH // 8]
    certain = curve[best] > _CERTAIN * near.mean() * np.sqrt(np.pi / 2)
    return int(first) + best - (len(part) - 1) - start if certain else None


def _line_through(matches: np.ndarray, tried: int) -> Clock | None:
    """The line that most (time, offset) matches lie on, if they are a clear majority."""
    times, offsets = matches.T
    first, second = np.triu_indices(len(times))
    slopes = (offsets[second] - offsets[first]) / np.maximum(times[second] - times[first], 1)
    lines = offsets[first, None] + slopes[:, None] * (times - times[first, None])
    fits = (np.abs(lines - offsets) < _TOLERANCE) & (np.abs(slopes) < _MOST_DRIFT)[:, None]
    on_line = fits[fits.sum(axis=1).argmax()]
    if on_line.sum() <= 2 * (len(times) - on_line.sum()) or on_line.sum() < min(tried / 2, 2):
        return None
    times, offsets = times[on_line], offsets[on_line]
    # Talkers in different places move the offset a little too, and that is no drift.
    if np.ptp(offsets) <= _TOLERANCE:
        return Clock(float(np.median(offsets)))
    drift, offset = np.polyfit(times, offsets, 1)
    return Clock(float(offset), float(drift))
