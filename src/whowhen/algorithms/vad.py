"""Voice activity detection (VAD) with no network: speech is loud sound whose timbre and pitch keep moving.

Everything works in frames of 10 ms, and relative to the recording's own levels.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from whowhen.algorithms.clustering import l2_normalise
from whowhen.algorithms.filterbank import HOP
from whowhen.algorithms.spectra import mask_valleys, mfcc
from whowhen.intervals import runs, union

# The log-odds of speech for each of `speech_cues`. `python benchmarks/gmm_fit.py MEETINGS vad` fits them.
WEIGHTS = {
    "bias": -9.58,
    "timbre change nearby": 5.94,
    "first formant nearby": 2.99,
    "faintness nearby": -3.25,
    "timbre change": 13.28,
    "gliding pitch": 4.58,
    "high pitch": -3.82,
    "held note": -4.41,
    "gliding pitch around": 10.62,
    "dynamic range": -2.39,
    "crackle": -3.52,
}

# Pitch is sought at 4 kHz, in 40 ms windows every 20 ms.
_DECIMATION, _PITCH_RATE, _PITCH_WINDOW, _PITCH_HOP, _PITCH_FFT = 4, 4000, 160, 80, 256
_PERIODS = np.arange(1 / 400, 1 / 60, 0.5 / _PITCH_RATE)
_STEADY_HOPS, _STEADY_COSINE = 5, 0.99
_ENVELOPE_BINS, _HELD_COSINE = 13, 0.6
MARGIN = 12 * HOP
"""Samples of context that `track_pitch` needs on each side."""

# As shares of the mel bands.
_SPEECH_BANDS, _FIRST_FORMANT_BANDS = (0.05, 0.75), (0.075, 0.3)
_TIMBRE_CEPSTRA, _FULL_TIMBRE_CHANGE = 8, 6
_ABOVE_NOISE_DB, _BELOW_PEAK_DB = 3.5, 35
_RANGE_DB, _FULLY_AUDIBLE_DB, _FULL_CRACKLE_DB = 40, 8, 3
VOICED_CLARITY = 0.25
_UNCLEAR_PITCH, _CLEAR_PITCH, _HIGH_HZ = 0.15, 0.35, 300
_SURE_LOG_ODDS = 1.7
# In log pitch: the most that a voice moves in 20 ms, and the least that it does in 40 ms.
_PITCH_JUMP, _PITCH_GLIDE = 0.1, 0.01
# In frames.
_LEVELS_EVERY, _LEVELS_OVER = 100, 3000
_PHONE, _VOWEL, _SYLLABLE, _PHRASE, _PASSAGE = 3, 4, 21, 151, 1501
_SHORTEST_PAUSE, _PAD = 25, 3


class Pitch(NamedTuple):
    """Each is (frames,)."""

    log_hertz: np.ndarray
    clarity: np.ndarray
    """From 0 to 1. A spectrum that stands still counts as 0: tones and hum do, and voices do not."""
    held: np.ndarray
    """Whether the harmonics lie where they did 100 ms before, as a note's do."""


class Timbre(NamedTuple):
    """Each is (frames,)."""

    level: np.ndarray
    """Decibels in the bands where speech is strong."""
    change: np.ndarray
    """How far the spectrum's shape is from that of the syllable around it, from 0 to 1."""
    first_formant: np.ndarray
    """The share of the power that lies where vowels have their first formant."""


def measure_timbre(log_mels: np.ndarray) -> Timbre:
    """Measure each row of `log_mel`."""
    powers = np.exp(log_mels)

    def power_in(shares: tuple[float, float]) -> np.ndarray:
        low, high = (round(share * log_mels.shape[1]) for share in shares)
        return powers[:, low:high].sum(axis=1)

    cepstra = mfcc(mask_valleys(log_mels, np.zeros(1, np.float32)), _TIMBRE_CEPSTRA)
    change = np.linalg.norm(_smoothed(cepstra, _PHONE) - _smoothed(cepstra, _SYLLABLE), axis=1)
    return Timbre(
        10 * np.log10(power_in(_SPEECH_BANDS)),
        np.minimum(change / _FULL_TIMBRE_CHANGE, 1).astype(np.float16),
        (power_in(_FIRST_FORMANT_BANDS) / powers.sum(axis=1)).astype(np.float16),
    )


def track_pitch(samples: np.ndarray) -> Pitch:
    """Find the pitch in each frame of `samples` less `MARGIN` at either end.

    It is the peak of the autocorrelation, taken from the magnitude spectrum so that no one formant rules.
    """
    frames = (len(samples) - 2 * MARGIN) // HOP
    padded = np.pad(samples, (0, 2 * HOP - len(samples) % _DECIMATION))
    slow = np.diff(padded.reshape(-1, _DECIMATION) @ np.ones(_DECIMATION, np.float32))
    taper, band, cosines = _pitch_tables()
    windows = sliding_window_view(slow[_PITCH_HOP // 2 :], _PITCH_WINDOW)[::_PITCH_HOP]
    magnitudes = np.abs(np.fft.rfft(windows * taper, _PITCH_FFT, norm="forward")) * band
    magnitudes /= magnitudes.sum(axis=1, keepdims=True) + 1e-12
    correlations = magnitudes @ cosines
    log_hertz, clarity = -np.log(_PERIODS[correlations.argmax(axis=1)]), correlations.max(axis=1)
    steady = _similarity_to_later(np.square(magnitudes)) > _STEADY_COSINE
    clarity[:-_STEADY_HOPS][steady] = clarity[_STEADY_HOPS:][steady] = 0
    harmonics = (magnitudes / (uniform_filter1d(magnitudes, _ENVELOPE_BINS) + 1e-9) - 1) * band
    held = _similarity_to_later(harmonics) > _HELD_COSINE
    by_hop = log_hertz[_STEADY_HOPS:].astype(np.float16), clarity[_STEADY_HOPS:].astype(np.float16), held
    return Pitch(*(np.repeat(values, 2)[:frames] for values in by_hop))


def _similarity_to_later(spectra: np.ndarray) -> np.ndarray:
    unit = l2_normalise(spectra)
    return np.einsum("ij,ij->i", unit[:-_STEADY_HOPS], unit[_STEADY_HOPS:])


@cache
def _pitch_tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    hertz = np.fft.rfftfreq(_PITCH_FFT, 1 / _PITCH_RATE)
    band = np.interp(hertz, [60, 140, 1000, 1800], [0, 1, 1, 0])
    cosines = np.cos(2 * np.pi * np.outer(hertz, _PERIODS))
    return np.hanning(_PITCH_WINDOW).astype(np.float32), band.astype(np.float32), cosines.astype(np.float32)


def detect_speech(timbre: Timbre, pitch: Pitch) -> np.ndarray:
    """The (n, 2) frame spans of speech.

    A span is loud sound whose cues favour speech, and holds at least one vowel where they surely do.
    """
    if not len(timbre.level):
        return np.zeros((0, 2), int)
    loud, cues = speech_cues(timbre, pitch)
    log_odds = sum(WEIGHTS[name] * cue for name, cue in cues.items())
    spans = union(runs(loud & (log_odds > 0)), gap=_SHORTEST_PAUSE).astype(int)
    voiced = runs(loud & (log_odds > _SURE_LOG_ODDS) & (pitch.clarity > VOICED_CLARITY))
    vowel_starts = voiced[voiced[:, 1] - voiced[:, 0] >= _VOWEL, 0]
    return spans[np.diff(vowel_starts.searchsorted(spans))[:, 0] > 0]


def speech_cues(timbre: Timbre, pitch: Pitch) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Tell which frames are loud enough for speech, and give each frame's cues, from 0 to about 1.

    A cue is averaged over the audible part of a phrase, "nearby" over a syllable, or "around" over 30 s.
    """
    level = timbre.level
    noise, peak = _running_levels(level)
    loud = np.zeros(len(level), bool)
    above = runs(level > np.maximum(noise + _ABOVE_NOISE_DB, peak - _BELOW_PEAK_DB))
    for start, end in union(above + np.array([-_PAD, _PAD]), gap=_SHORTEST_PAUSE).astype(int):
        loud[max(start, 0) : end] = True
    audible = np.clip((level - np.maximum(noise, peak - _RANGE_DB)) / _FULLY_AUDIBLE_DB, 0, 1)
    # The constant keeps a lone click from filling a phrase.
    audible_in_phrase = _smoothed(audible, _PHRASE) + 0.05

    def nearby(cue: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(_smoothed(cue, _SYLLABLE), 0))

    def in_phrase(cue: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(_smoothed(cue, _PHRASE), 0) / audible_in_phrase)

    def in_passage(cue: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(_smoothed(cue, _PASSAGE), 0) / (_smoothed(audible, _PASSAGE) + 0.02))

    voiced = audible * np.clip((pitch.clarity - _UNCLEAR_PITCH) / (_CLEAR_PITCH - _UNCLEAR_PITCH), 0, 1)
    step, two_steps = (np.abs(pitch.log_hertz - np.roll(pitch.log_hertz, lag)) for lag in (2, 4))
    gliding = (step < _PITCH_JUMP) & (two_steps > _PITCH_GLIDE) & (two_steps < 2 * _PITCH_JUMP)
    floored = np.maximum(level, np.maximum(noise + _ABOVE_NOISE_DB, peak - _RANGE_DB))
    return loud, {
        "bias": np.ones(1, np.float32),
        "timbre change nearby": nearby(audible * timbre.change),
        "first formant nearby": nearby(audible * timbre.first_formant),
        "faintness nearby": nearby(np.clip((peak - level) / _RANGE_DB, 0, 1)),
        "timbre change": in_phrase(audible * timbre.change),
        "gliding pitch": in_phrase(voiced * gliding),
        "high pitch": in_phrase(voiced * (pitch.log_hertz > np.log(_HIGH_HZ))),
        "held note": in_phrase(audible * pitch.held),
        "gliding pitch around": in_passage(voiced * gliding),
        "dynamic range": np.minimum((peak - noise) / _RANGE_DB, 1),
        "crackle": in_phrase(np.minimum(np.abs(floored - _smoothed(floored, _PHONE)) / _FULL_CRACKLE_DB, 1)),
    }


def _running_levels(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, the level of the background and of the loudest sounds around it."""
    width = min(_LEVELS_OVER, len(levels))
    windows = sliding_window_view(levels, width)[::_LEVELS_EVERY]
    centres = np.arange(len(windows)) * _LEVELS_EVERY + width / 2
    ranks = [width // 30, width - 1 - width // 30]
    noise, peak = np.array([np.partition(window, ranks)[ranks] for window in windows]).T
    times = np.arange(len(levels))
    noise, peak = (np.interp(times, centres, values).astype(np.float32) for values in (noise, peak))
    return noise, peak


def _smoothed(values: np.ndarray, frames: int) -> np.ndarray:
    """A triangular moving average along time."""
    once = uniform_filter1d(values, frames, axis=0, mode="nearest")
    return uniform_filter1d(once, frames, axis=0, mode="nearest")
