"""Short-time spectra that can be turned back into sound."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

HOP = 256
FRAME = 2 * HOP
# Its squares, half a frame apart, add up to one.
_WINDOW = np.sin(np.pi * (np.arange(FRAME) + 0.5) / FRAME).astype(np.float32)


def spectra_of(samples: np.ndarray) -> np.ndarray:
    """(..., n) samples as (..., frames, HOP + 1) spectra. Frame i is centred on sample i * HOP."""
    length = samples.shape[-1]
    padded = np.zeros((*samples.shape[:-1], length + FRAME + -length % HOP), np.float32)
    padded[..., HOP : HOP + length] = samples
    return fft.rfft(sliding_window_view(padded, FRAME, axis=-1)[..., ::HOP, :] * _WINDOW)


def samples_of(spectra: np.ndarray, length: int) -> np.ndarray:
    """The inverse of `spectra_of`."""
    frames = fft.irfft(spectra)
    frames *= _WINDOW
    joined = frames[..., :-1, HOP:] + frames[..., 1:, :HOP]
    return joined.reshape(*spectra.shape[:-2], -1)[..., :length]


def power_of(spectra: np.ndarray) -> np.ndarray:
    return np.square(spectra.real) + np.square(spectra.imag)
