"""A first pass over an array's recording: which microphones work, their noise, and the reference."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from whowhen.algorithms.gcc_phat import CHANCE_PEAK, pair_peaks
from whowhen.algorithms.wiener import noise_spectrum, spell_spectra
from whowhen.audio import RATE, Audio
from whowhen.engines.parallel import in_order

_EXCERPTS = 200
_SILENT = 1e-8
_SAME = 0.9999


@dataclass(frozen=True)
class Survey:
    """Channels are counted from 0. The arrays have a row for each one in `used`."""

    used: np.ndarray
    reference: int
    """An index into `used`."""
    gains: np.ndarray
    """Bring each channel to the same loudness."""
    noise: np.ndarray
    left_out: dict[int, str]
    """Why each other channel is of no use."""


def survey_array(audio: Audio, workers: int) -> Survey:
    products = np.zeros((audio.channels, audio.channels))

    def excerpts() -> Iterator[np.ndarray]:
        stride, due, taken = max((audio.expected_duration or 0) / _EXCERPTS, 1.0), 0.0, 0
        second = 0
        for block in audio.blocks():
            centred = block - block.mean(axis=1, keepdims=True)
            products[:] += centred @ centred.T
            for start in range(0, block.shape[1], RATE):
                if second >= due:
                    excerpt = centred[:, start : start + RATE]
                    yield np.pad(excerpt, ((0, 0), (0, RATE - excerpt.shape[1])))
                    taken += 1
                    # If the header gave no length, or a false one, the excerpts thin out.
                    due += stride * 4 ** (taken // _EXCERPTS)
                second += 1

    found = list(in_order(lambda part: (pair_peaks(part)[1], spell_spectra(part)), excerpts(), workers))
    if not found:
        return Survey(np.zeros(0, int), 0, np.zeros(0), np.zeros(0), {})
    peaks, spells = np.array([peak for peak, _ in found]), np.hstack([spell for _, spell in found])
    left_out = _useless_channels(products, peaks)
    used = np.setdiff1d(np.arange(audio.channels), list(left_out))
    if not len(used):
        return Survey(used, 0, np.zeros(0), np.zeros(0), left_out)
    loudness = np.sqrt(np.diag(products)[used])
    reference = int(peaks.mean(axis=0)[np.ix_(used, used)].sum(axis=1).argmax())
    gains = (np.median(loudness) / loudness).astype(np.float32)
    return Survey(used, reference, gains, noise_spectrum(spells[used]), left_out)


def _useless_channels(products: np.ndarray, peaks: np.ndarray) -> dict[int, str]:
    energy = np.diag(products)
    reasons = dict.fromkeys(np.flatnonzero(energy <= _SILENT * energy.max()).tolist(), "is silent")
    copies = np.triu(np.abs(products) > _SAME * np.sqrt(np.outer(energy, energy)), 1).any(axis=0)
    reasons = dict.fromkeys(np.flatnonzero(copies).tolist(), "repeats another") | reasons
    others = [channel for channel in range(len(energy)) if channel not in reasons]
    if len(others) > 1:
        shared = np.percentile(peaks, 95, axis=0)[np.ix_(others, others)].max(axis=1)
        for channel, peak in zip(others, shared, strict=True):
            if peak < CHANCE_PEAK:
                reasons[channel] = "shares no sound with the others"
    return reasons
