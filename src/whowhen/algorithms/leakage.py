"""Telling a channel's own talkers from what leaks into it from the others.

Speech is sparse: even when two people talk at once, each is the louder in bins of their own. So a channel has
a talker of its own while a good share of its energy lies in bins where no other channel is as loud.
"""

import numpy as np

from whowhen.algorithms.channel_levels import decibels, top_and_floor
from whowhen.algorithms.spectra import HOP, power_of, samples_of, spectra_of
from whowhen.intervals import covered, runs, union

ECHO_FRAMES = 32
"""Half a second: how long a room rings, or a call's echo takes to come back."""
_ECHO_GAIN = 0.1
_OWN_SHARE = 0.4
_ABOVE_FLOOR_DB, _BELOW_TOP_DB = 8, 35
# In frames of 16 ms.
_SMOOTHING, _SHORTEST_SOUND, _SHORTEST_PAUSE, _MARGIN, _CONTEXT = 5, 6, 30, 6, 30
# A speech band, which leaves out the pops of a headset.
_BINS = slice(4, 160)


def own_and_total_energy(samples: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """(2, channels, frames): the energy in the bins that each channel wins, and in all of them.

    `samples` is (channels, n), and `gains` the (channels, 1) decibels that make the channels comparable.
    """
    power = power_of(spectra_of(samples)[..., _BINS])
    balanced = power * _power_ratios(gains)
    recent, span = balanced.copy(), 1
    while span < ECHO_FRAMES:
        recent[:, span:] = np.maximum(recent[:, span:], recent[:, :-span])
        span *= 2
    won = balanced > _loudest_other(np.maximum(balanced, _ECHO_GAIN * recent))
    return np.stack([(power * won).sum(axis=2), power.sum(axis=2)])


def own_spans(own: np.ndarray, total: np.ndarray) -> list[np.ndarray]:
    """For each channel, the (n, 2) samples worth listening to, from its `own_and_total_energy`.

    They hold its own sounds, and the quiet round them as far as no other channel's sound begins.
    """
    kernel = np.ones(_SMOOTHING, np.float32) / _SMOOTHING
    own, total = (np.array([np.convolve(row, kernel, "same") for row in rows]) for rows in (own, total))
    top, floor = top_and_floor(decibels(total))
    audible = decibels(own) > np.maximum(floor + _ABOVE_FLOOR_DB, top - _BELOW_TOP_DB)
    sounds = []
    for active in audible & (own > _OWN_SHARE * total):
        bursts = runs(active)
        sounds.append(union(bursts[np.diff(bursts)[:, 0] >= _SHORTEST_SOUND], gap=_SHORTEST_PAUSE))
    frames = np.arange(own.shape[1])

    def within(reach: int) -> np.ndarray:
        return np.array([covered(union(spans + np.array([-reach, reach])), frames) for spans in sounds])

    talking = within(_MARGIN)
    return [runs(row) * HOP for row in talking | (within(_CONTEXT) & ~talking.any(axis=0))]


def without_leakage(samples: np.ndarray, gains: np.ndarray, channel: int) -> np.ndarray:
    """One channel of (channels, n) samples, turned down in each bin by as much as another is louder there."""
    spectra = spectra_of(samples)
    power = power_of(spectra) * _power_ratios(gains)
    return samples_of(spectra[channel] * (power[channel] / (power.max(axis=0) + 1e-30)), samples.shape[1])


def _power_ratios(gains: np.ndarray) -> np.ndarray:
    # The earlier of two equal channels wins.
    bias = gains - 0.01 * np.arange(len(gains))[:, None]
    return (10 ** (bias / 10)).astype(np.float32)[..., None]


def _loudest_other(power: np.ndarray) -> np.ndarray:
    """For each channel, the largest value among the rest."""
    first, second = np.zeros((2, *power.shape[1:]), power.dtype)
    for own in power:
        second = np.maximum(second, np.minimum(first, own))
        first = np.maximum(first, own)
    return np.where(power == first, second, first)
