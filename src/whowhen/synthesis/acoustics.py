"""What happens to a voice on its way to a file: rooms, noise, microphones, telephones and codecs."""

import io

import numpy as np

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
    response = tail * 10 ** (-direct_db / 20) / np.linalg.norm(tail)
    response[0] = 1
    return (response / np.linalg.norm(response)).astype(np.float32)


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
