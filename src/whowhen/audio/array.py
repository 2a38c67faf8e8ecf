"""Audio that is already in memory."""

import hashlib
from collections.abc import Hashable, Iterator

import numpy as np

from whowhen.audio.resample import Resampler, frame_of
from whowhen.audio.stream import BLOCK, RATE, SAMPLE_RATES, Audio
from whowhen.errors import InputError


class ArrayAudio(Audio):
    """Samples as (n,), (channels, n) or (n, channels); floats around ±1, or integers at full scale."""

    def __init__(self, samples: np.ndarray, sample_rate: int, name: str = "audio") -> None:
        if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
            raise InputError(
                f"{name}: needs numbers in 1 or 2 dimensions, not {samples.dtype}{samples.shape}"
            )
        if sample_rate not in SAMPLE_RATES:
            raise InputError(f"{name}: a sample rate of {sample_rate} Hz is outside 1,000 to 768,000")
        samples = np.atleast_2d(samples) if samples.size else np.zeros((1, 0))
        self._samples = samples if len(samples) <= samples.shape[1] or not samples.size else samples.T
        self._rate = int(sample_rate)
        super().__init__(name, name, len(self._samples), self._samples.shape[1] / sample_rate)

    def fingerprint(self) -> Hashable:
        digest = hashlib.sha256()
        for block in self._slices():
            digest.update(np.ascontiguousarray(block).data)
        return digest.digest(), self._samples.shape, self._samples.dtype, self._rate, self.name

    def _slices(self) -> Iterator[np.ndarray]:
        return (self._samples[:, start : start + BLOCK] for start in range(0, self._samples.shape[1], BLOCK))

    def _pieces(self) -> Iterator[np.ndarray]:
        blocks = map(as_float, self._slices())
        if self._rate == RATE:
            yield from blocks
            return
        resampler = None
        for block in blocks:
            frame = frame_of(block, self._rate)
            resampler = resampler or Resampler(frame.layout)
            yield from resampler(frame)
        if resampler:
            yield from resampler(None)


def as_float(block: np.ndarray) -> np.ndarray:
    if block.dtype.kind == "f":
        return block.astype(np.float32, copy=False)
    # No sound is stored in 64-bit integers; they come from lists of 16-bit values.
    half_range = 2.0 ** (8 * block.dtype.itemsize - 1) if block.dtype.itemsize < 8 else 32768.0
    return block.astype(np.float32) / half_range - (block.dtype.kind == "u")
