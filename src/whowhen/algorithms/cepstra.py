"""The features of i-vectors and resegmentation: cepstra, their slopes, and a sliding mean."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from whowhen.algorithms.mfcc import mfcc

_SLOPE = np.arange(-2, 3, dtype=np.float32) / 10
_FRAMES_AT_ONCE = 50_000


@dataclass(frozen=True)
class Cepstra:
    count: int = 24
    deltas: int = 0
    """1 adds the slopes, and 2 theirs too."""
    mean_frames: int = 0
    """The length of the sliding mean that is taken off, or 0 for none."""

    @property
    def size(self) -> int:
        return self.count * (1 + self.deltas)

    def __call__(self, log_mels: np.ndarray) -> np.ndarray:
        """(frames, bands) to (frames, size)."""
        parts = np.array_split(log_mels, len(log_mels) // _FRAMES_AT_ONCE + 1)
        orders = [np.concatenate([mfcc(part.astype(np.float32), self.count) for part in parts])]
        for _ in range(self.deltas):
            orders.append(ndimage.correlate1d(orders[-1], _SLOPE, axis=0, mode="nearest"))
        features = np.hstack(orders)
        if self.mean_frames:
            features -= ndimage.uniform_filter1d(features, self.mean_frames, axis=0)
        return features
