"""Training examples for a voice model: the same few clips, never heard the same way twice."""

import numpy as np
import scipy.fft

from whowhen.algorithms.filterbank import HOP, WINDOW, frame_count, log_mel
from whowhen.audio import RATE
from whowhen.synthesis import acoustics
from whowhen.training.speech_store import SpeechStore

# A voice that is played faster is higher and smaller: another person, with the same microphone.
SPEEDS = (1.0, 0.9, 1.1, 0.8, 1.2)
_SAMPLES = 32_000
_FRAMES = (100, 148, 196)
_BANK = 600
_RECORDINGS = 12
_CHANCE = {
    "room": 0.5,
    "noise": 0.6,
    "talker": 0.15,
    "telephone": 0.2,
    "narrow": 0.15,
    "codec": 0.03,
    "pitch": 0.7,
}
_COLOUR_DB = 3.0
# The largest changes, as logarithms.
_PITCH, _PACE = 0.2, 0.2
# Fewer cosines than this cannot follow the harmonics of any voice under 400 Hz.
_ENVELOPE_TERMS = 36


class Acoustics:
    """Rooms, microphones and noises, made once and applied in the frequency domain, where each is cheap."""

    def __init__(self, seed: int) -> None:
        random = np.random.default_rng(seed)
        hertz = scipy.fft.rfftfreq(_SAMPLES, 1 / RATE)

        def room() -> np.ndarray:
            return acoustics.room_response(random, random.uniform(0.15, 0.8), random.uniform(-5, 12))

        def band(lows: tuple[int, int], highs: tuple[int, int]) -> np.ndarray:
            return acoustics.band(hertz, random.uniform(*lows), random.uniform(*highs))

        self.rooms = [scipy.fft.rfft(room(), _SAMPLES) for _ in range(_BANK)]
        self.noises = [_unit(scipy.fft.rfft(acoustics.noise(random, _SAMPLES))) for _ in range(_BANK)]
        self.microphones = [acoustics.colouring(random, hertz, _COLOUR_DB) for _ in range(_BANK)]
        self.telephones = [band((50, 350), (3300, 3800)) for _ in range(_BANK // 10)]
        self.narrow_bands = [band((20, 200), (4500, 8000)) for _ in range(_BANK // 10)]


class VoiceExamples:
    """Makes batches of log-mel excerpts, (batch, frames, 80), and their classes."""

    def __init__(self, store: SpeechStore, speakers: np.ndarray, batch: int, seed: int) -> None:
        self._store, self._speakers, self._batch = store, speakers, batch
        self._acoustics = Acoustics(seed)
        self._pitch_shifts = [_pitch_shift(factor) for factor in np.exp(np.linspace(-_PITCH, _PITCH, 20))]
        # By duration, up to a point: a speaker with two seconds is soon learnt by heart.
        weights = np.minimum(store.seconds[speakers], 30)
        self._shares = weights / weights.sum()
        self.classes = len(speakers) * len(SPEEDS)

    def __call__(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        frames = random.choice(_FRAMES)
        chosen = random.choice(len(self._speakers), self._batch, p=self._shares)
        speeds = random.integers(len(SPEEDS), size=self._batch)
        voices = [
            self._voice(self._speakers[n], SPEEDS[s], random) for n, s in zip(chosen, speeds, strict=True)
        ]
        sounds = (self._recorded(voice, voices[index - 1], random) for index, voice in enumerate(voices))
        features = np.stack([self._intoned(sound, frames, random) for sound in sounds])
        features -= features.mean(axis=(1, 2), keepdims=True)
        for example in features:
            _mask(example, random)
        return features, chosen * len(SPEEDS) + speeds

    def pairs(self, speakers: np.ndarray, seed: int) -> np.ndarray:
        """For `calibrate`: two pieces of each speaker, far apart, in each of a few made-up recordings."""
        random = np.random.default_rng(seed)

        def heard(speaker: int, recording: int) -> list[np.ndarray]:
            length = int(self._store.seconds[speaker] * RATE)
            starts = random.integers(length // 2 - _SAMPLES + 1) + np.array([0, length // 2])
            voices = [scipy.fft.rfft(self._store.excerpt(speaker, start, _SAMPLES)) for start in starts]
            # The same random choices are the same room, noise and microphone.
            return [log_mel(self._recorded(own, 0 * own, np.random.default_rng(recording))) for own in voices]

        return np.array(
            [[heard(speaker, recording) for speaker in speakers] for recording in range(_RECORDINGS)]
        )

    def _voice(self, speaker: int, speed: float, random: np.random.Generator) -> np.ndarray:
        """The spectrum of an excerpt. Reading it at another length is what changes its speed."""
        start = int(random.integers(int(self._store.seconds[speaker] * RATE)))
        spectrum = scipy.fft.rfft(self._store.excerpt(speaker, start, round(_SAMPLES * speed)))
        bins = _SAMPLES // 2 + 1
        # A slowed voice lacks the top band, which would give it away: mirror its highest sounds into it.
        missing = max(bins - len(spectrum), 0)
        return np.concatenate([spectrum[:bins], spectrum[len(spectrum) - missing :][::-1].conj()])

    def _intoned(self, samples: np.ndarray, frames: int, random: np.random.Generator) -> np.ndarray:
        """Log-mel frames, at another pitch and pace.

        One clip hardly shows how far these vary in one person, so a network would trust them too much.
        """
        steps = np.arange(frames) * np.exp(random.uniform(-_PACE, _PACE))
        steps = (steps * min(1, (frame_count(len(samples)) - 1) / steps[-1])).astype(int)
        samples = samples[: steps[-1] * HOP + WINDOW]
        if random.random() > _CHANCE["pitch"]:
            return log_mel(samples)[steps]
        shift = self._pitch_shifts[random.integers(len(self._pitch_shifts))]
        return log_mel(samples, alter=lambda power: np.exp(np.log(power + 1e-15) @ shift))[steps]

    def _recorded(self, voice: np.ndarray, other: np.ndarray, random: np.random.Generator) -> np.ndarray:
        def happens(what: str) -> bool:
            return random.random() < _CHANCE[what]

        def one_of(bank: list[np.ndarray]) -> np.ndarray:
            return bank[random.integers(len(bank))]

        sound = _unit(voice)
        if happens("talker"):
            sound += _unit(other) * 10 ** (-random.uniform(12, 25) / 20)
        if happens("room"):
            sound = _unit(sound * one_of(self._acoustics.rooms))
        if happens("noise"):
            sound += one_of(self._acoustics.noises) * 10 ** (-random.uniform(5, 30) / 20)
        sound *= one_of(self._acoustics.microphones)
        if happens("telephone"):
            sound *= one_of(self._acoustics.telephones)
        elif happens("narrow"):
            sound *= one_of(self._acoustics.narrow_bands)
        samples = scipy.fft.irfft(sound, _SAMPLES)
        samples *= 10 ** (-random.uniform(0, 30) / 20) / (np.abs(samples).max() + 1e-12)
        if happens("codec"):
            samples = acoustics.through_codec(samples, str(random.choice(list(acoustics.CODECS))), random)
        return samples


def _pitch_shift(factor: float) -> np.ndarray:
    """A matrix for log spectra, which moves the harmonics and leaves the formants."""
    bins = np.arange(257)
    cosines = scipy.fft.dct(np.eye(257), norm="ortho")[:, :_ENVELOPE_TERMS]
    envelope = cosines @ cosines.T
    moved = np.maximum(1 - np.abs(bins[:, None] - bins / factor), 0)
    return (envelope + (np.eye(257) - envelope) @ moved).astype(np.float32)


def _unit(spectrum: np.ndarray) -> np.ndarray:
    return spectrum / (float(np.linalg.norm(spectrum.view(np.float32))) + 1e-12)


def _mask(features: np.ndarray, random: np.random.Generator) -> None:
    """Blank a few bands, so that no single one is relied on."""
    if random.random() < 0.5:
        first = random.integers(features.shape[1])
        bands = features[:, first : first + random.integers(1, 10)]
        bands[:] = bands.mean(axis=0)
