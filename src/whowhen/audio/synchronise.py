"""Finding how two recordings of one event lie against each other, from the sounds that they share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from whowhen.audio.stream import BLOCK, RATE

MOST_MINUTES_APART = 10
# An outline keeps one sample in four, and so the band under 2 kHz, where speech is strongest.
_STEP = 4
_RUMBLE = 150 * BLOCK // RATE
_REACH = MOST_MINUTES_APART * 60 * RATE // _STEP
_STRETCH, _MOST_STRETCHES = 6 * RATE // _STEP, 24
# In standard deviations of the correlation between unrelated sounds.
_CERTAIN = 7.5
_TOLERANCE = 0.02 * RATE
# Ten times what the clocks of cheap recorders differ by.
_MOST_DRIFT = 1e-3


class Clock(NamedTuple):
    """Sample n of one recording is sample `offset + n * (1 + drift)` of the other."""

    offset: float = 0.0
    drift: float = 0.0


def outline(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Mono blocks as 4 kB a second, with the spectrum and the loudness evened out."""
    from scipy import fft

    parts = [np.zeros(0, np.int8)]
    for block in blocks:
        spectrum = fft.rfft(block - block.mean(), BLOCK)[: BLOCK // _STEP // 2 + 1]
        spectrum[:_RUMBLE] = 0
        white = fft.irfft(spectrum / (np.abs(spectrum) + 1e-20), norm="ortho")[: len(block) // _STEP]
        parts.append((127 * np.tanh(2 * white)).astype(np.int8))
    return np.concatenate(parts)


def find_clock(own: np.ndarray, other: np.ndarray) -> Clock | None:
    """Where one recording's `outline` lies in another's, or None if no single clock fits."""
    from scipy import fft

    count = min(-(-len(own) // _STRETCH), _MOST_STRETCHES)
    matches = []
    for start in np.linspace(0, max(len(own) - _STRETCH, 0), count).astype(int):
        first = max(start - _REACH, 0)
        part = own[start : start + _STRETCH].astype(np.float32)
        searched = other[first : start + _STRETCH + _REACH].astype(np.float32)
        size = fft.next_fast_len(len(part) + len(searched), True)
        curve = np.abs(fft.irfft(fft.rfft(searched, size) * fft.rfft(part[::-1], size), size))
        best = int(curve.argmax())
        # Chance is judged near the peak: elsewhere the other recording may be silent.
        near = curve[max(best - _STRETCH // 8, 0) : best + _STRETCH // 8]
        if curve[best] > _CERTAIN * near.mean() * np.sqrt(np.pi / 2):
            matches.append((start + len(part) / 2, first + best - (len(part) - 1) - start))
    return _line_through(_STEP * np.array(matches), count) if matches else None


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
