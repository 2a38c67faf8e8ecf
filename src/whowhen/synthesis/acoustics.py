"""What can be done to a voice: rooms, noise, microphones, codecs, and changes of pitch, formants and rate."""

import io
from functools import cache
from typing import NamedTuple

import numpy as np

from whowhen.algorithms.spectra import FRAME, HOP, istft, stft
from whowhen.audio import RATE, open_audio
from whowhen.audio.encode import encode
from whowhen.audio.resample import resampled

# Container, encoder, sample rate and the range of bit rates.
CODECS = {
    "mulaw": ("au", "pcm_mulaw", 8_000, (64_000, 64_000)),
    "adpcm": ("wav", "adpcm_ima_wav", 16_000, (64_000, 64_000)),
    "mp3": ("mp3", "libmp3lame", 16_000, (16_000, 40_000)),
    "opus": ("ogg", "libopus", 16_000, (7_000, 16_000)),
}


def room_response(random: np.random.Generator, rt60: float, direct_db: float) -> np.ndarray:
    """An impulse response: the direct sound, early reflections, and a tail whose highs die first.

    `rt60` is the seconds in which the tail falls by 60 dB; `direct_db` is the direct sound's lead over it.
    """
    times = np.arange(int(rt60 * RATE)) / RATE
    noise = random.standard_normal(len(times))
    lows = np.convolve(noise, np.hanning(9) / 4, "same")
    tail = lows * 1e-3 ** (times / rt60) + (noise - lows) * 1e-3 ** (times / (rt60 * random.uniform(0.5, 1)))
    tail[random.integers(0, min(RATE // 25, len(tail)), 8)] += 6 * random.standard_normal(8)
    tail[: random.integers(RATE // 1000, RATE // 200)] = 0
    return with_direct_sound(tail, direct_db)


def with_direct_sound(tail: np.ndarray, direct_db: float) -> np.ndarray:
    """An impulse response of unit power, whose first sample leads the reflections by `direct_db`."""
    response = tail * 10 ** (-direct_db / 20) / (np.linalg.norm(tail) or 1)
    response[0] = 1
    return (response / np.linalg.norm(response)).astype(np.float32)


def from_direct_sound(response: np.ndarray) -> np.ndarray:
    """An impulse response from its peak on. Anything earlier would delay speech against its labels."""
    return response[np.abs(response).argmax() :]


def colouring(random: np.random.Generator, hertz: np.ndarray, spread_db: float) -> np.ndarray:
    """The gain at each frequency of some microphone: a tilt, with bumps of about `spread_db`."""
    points = random.integers(4, 14)
    decibels = spread_db * (
        random.standard_normal(points) + random.standard_normal() * np.linspace(-1, 1, points)
    )
    pitch = np.log1p(hertz / 400)
    return (10 ** (np.interp(pitch, np.linspace(0, pitch[-1], points), decibels) / 20)).astype(np.float32)


def band(hertz: np.ndarray, low: float = 300, high: float = 3400) -> np.ndarray:
    """The gain at each frequency of a band-pass filter; by default, a telephone line."""
    gain = 1 / np.sqrt((1 + (low / np.maximum(hertz, 1)) ** 6) * (1 + (hertz / high) ** 60))
    return gain.astype(np.float32)


def noise(random: np.random.Generator, length: int) -> np.ndarray:
    """Background of unit power, from rumble to hiss, sometimes with hum, and sometimes swelling."""
    hertz = np.fft.rfftfreq(length, 1 / RATE)
    shape = colouring(random, hertz, 4) * np.maximum(hertz, 60) ** -random.uniform(0, 1)
    sound = np.fft.irfft(np.fft.rfft(random.standard_normal(length)) * shape, length)
    times = np.arange(length) / RATE
    if random.random() < 0.2:
        pitch = random.choice([50, 60, random.uniform(80, 600)])
        for harmonic in range(1, 6):
            sound += sound.std() * random.random() * np.sin(2 * np.pi * pitch * harmonic * times)
    if random.random() < 0.3:
        knots = np.arange(0, times[-1] + 1, 0.1)
        sound *= np.interp(times, knots, random.lognormal(0, 0.8, len(knots)))
    return (sound / sound.std()).astype(np.float32)


def through_codec(samples: np.ndarray, name: str, random: np.random.Generator) -> np.ndarray:
    """The same stretch of sound, after lossy coding."""
    container, codec, rate, (least, most) = CODECS[name]
    file = io.BytesIO()
    bit_rate = int(random.integers(least, most, endpoint=True))
    encode(file, resampled(samples, RATE, rate), container, codec, rate, bit_rate)
    decoded = open_audio(file.getvalue()).mono()[: len(samples)]
    return np.pad(decoded, (0, len(samples) - len(decoded)))


class Variant(NamedTuple):
    """Factors; 1 changes nothing."""

    pitch: float = 1
    formants: float = 1
    rate: float = 1


# Far enough from each other to pass for different people.
VARIANTS = (
    Variant(),
    Variant(1.2, 1.12, 1.08),
    Variant(0.82, 0.89, 0.96),
    Variant(0.85, 1.1, 1.14),
    Variant(1.2, 0.91, 0.92),
    Variant(1.38, 1.03, 1.0),
    Variant(0.72, 0.99, 1.06),
    Variant(1.02, 1.19, 0.9),
)
_GRAIN_HOP, _SEARCH = 240, 130
# Cepstral coefficients: enough for formants, and too few for the harmonics of any voice.
_ENVELOPE_TERMS = 28
_MOST_GAIN = np.log(8)


def varied(samples: np.ndarray, variant: Variant) -> np.ndarray:
    """Stretch the sound, play it faster, which moves pitch and formants, and move the formants again."""
    longer = _stretched(samples, variant.pitch / variant.rate)
    higher = resampled(longer, round(RATE * variant.pitch), RATE)
    spectra = stft(higher)
    levels = np.log(np.abs(spectra) + 1e-4 * np.abs(spectra).max(initial=1e-9))
    gains = np.clip(levels @ _envelope_change(variant.formants / variant.pitch), -_MOST_GAIN, _MOST_GAIN)
    return istft(spectra * np.exp(gains), len(higher))


def _stretched(samples: np.ndarray, factor: float) -> np.ndarray:
    """Longer at the same pitch, by waveform-similarity overlap-add (Verhelst and Roelands 1993)."""
    hop, length = _GRAIN_HOP, round(len(samples) * factor)
    window = np.hanning(2 * hop + 1)[:-1].astype(np.float32)
    padded = np.pad(samples, (hop + _SEARCH, 8 * hop))
    result, follower = np.zeros(length + 3 * hop, np.float32), _SEARCH
    for place in range(0, length + hop, hop):
        first = round(place / factor)
        candidates = padded[first : first + 2 * (hop + _SEARCH)]
        best = first + int(np.correlate(candidates, padded[follower : follower + 2 * hop]).argmax())
        result[place : place + 2 * hop] += window * padded[best : best + 2 * hop]
        follower = best + hop
    return result[hop : hop + length]


@cache
def _envelope_change(factor: float) -> np.ndarray:
    """The matrix from a log spectrum to the log gain that moves its envelope up by `factor`."""
    cepstra = np.fft.irfft(np.eye(HOP + 1))
    cepstra[:, _ENVELOPE_TERMS : FRAME - _ENVELOPE_TERMS + 1] = 0
    envelopes, bins = np.fft.rfft(cepstra).real, np.arange(HOP + 1)
    moved = np.array([np.interp(bins / factor, bins, envelope) for envelope in envelopes])
    return (moved - envelopes).astype(np.float32)
