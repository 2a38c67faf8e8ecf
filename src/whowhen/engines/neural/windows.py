"""Overlapping windows over a stream of audio, for the segmenter."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from whowhen.models.segmentation import HOP, WINDOW

_LEAST_PEAK, _NOTHING = 0.1, 1e-7


def lifted(sound: np.ndarray) -> np.ndarray:
    """Very quiet sound, made loud enough to clear the small constants inside both networks."""
    peak = max(sound.max(), -sound.min())
    return sound * (_LEAST_PEAK / peak) if _NOTHING < peak < _LEAST_PEAK else sound


class Batch(NamedTuple):
    firsts: list[int]
    """The first frame of each window."""
    samples: np.ndarray
    """The audio from the first window's start to the last one's end, or to the end of the recording."""
    next_first: int | None
    """Where the next batch begins, at the earliest; None after the last."""

    def windows(self) -> np.ndarray:
        """(n, WINDOW) samples, padded with silence."""
        windows = np.zeros((len(self.firsts), WINDOW), np.float32)
        for window, first in zip(windows, self.firsts, strict=True):
            sound = self.samples[(first - self.firsts[0]) * HOP :][:WINDOW]
            window[: len(sound)] = lifted(sound)
        return windows


def batches(blocks: Iterable[np.ndarray], step: int, size: int) -> Iterator[Batch]:
    """`size` windows at a time, `step` frames apart. The last ends with the audio, since padding hurts."""
    held: list[np.ndarray] = []
    first = length = 0
    for block in blocks:
        held.append(block)
        length += len(block)
        # Waiting until the next window is whole too leaves the last batch something to move back into.
        while length >= size * step * HOP + WINDOW:
            samples = np.concatenate(held)
            firsts = list(range(first, first + size * step, step))
            first += size * step
            yield Batch(firsts, samples[: (size - 1) * step * HOP + WINDOW], first)
            held = [samples[size * step * HOP :]]
            length = len(held[0])
    if length:
        last = first + max(-(-(length - WINDOW) // HOP), 0)
        firsts, samples = [*range(first, last, step), last], np.concatenate(held)
        # In halves, a short recording has two cores, and no batch outgrows the runtime's buffers.
        if half := len(firsts) // 2 if len(firsts) >= size else 0:
            yield Batch(firsts[:half], samples[: (half - 1) * step * HOP + WINDOW], firsts[half])
        yield Batch(firsts[half:], samples[(firsts[half] - first) * HOP :], None)
