"""Training examples for a voice model: the same few clips, never heard the same way twice."""

import numpy as np
import scipy.fft

from whowhen.algorithms.filterbank import HOP, WINDOW, log_mel
from whowhen.audio import RATE
from whowhen.synthesis import acoustics
from whowhen.training.speech_store import SpeechStore

# A voice that is played faster is higher and smaller: another person, with the same microphone.
SPEEDS = (1.0, 0.9, 1.1, 0.8, 1.2)
_SAMPLES = 32_000
_FRAMES = (100, 148, 196)
_BANK = 600
_CHANCE = {"room": 0.5, "noise": 0.6, "talker": 0.15, "telephone": 0.2, "narrow": 0.15, "codec": 0.03}
_COLOUR_DB = 3.0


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
        # Between even and by duration: a speaker with two seconds is soon learnt by heart.
        weights = np.minimum(store.seconds[speakers], 60) ** 0.7
        self._shares = weights / weights.sum()
        self.classes = len(speakers) * len(SPEEDS)

    def __call__(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        frames = random.choice(_FRAMES)
        chosen = random.choice(len(self._speakers), self._batch, p=self._shares)
        speeds = random.integers(len(SPEEDS), size=self._batch)
        voices = [
            self._voice(self._speakers[n], SPEEDS[s], random) for n, s in zip(chosen, speeds, strict=True)
        ]
        features = np.stack(
            [
                log_mel(self._recorded(voice, voices[index - 1], random)[: (frames - 1) * HOP + WINDOW])
                for index, voice in enumerate(voices)
            ]
        )
        features -= features.mean(axis=(1, 2), keepdims=True)
        for example in features:
            _mask(example, random)
        return features, chosen * len(SPEEDS) + speeds

    def _voice(self, speaker: int, speed: float, random: np.random.Generator) -> np.ndarray:
        """The spectrum of an excerpt. Reading it at another length is what changes its speed."""
        start = random.integers(int(self._store.seconds[speaker] * RATE))
        spectrum = scipy.fft.rfft(self._store.excerpt(speaker, start, round(_SAMPLES * speed)))
        bins = _SAMPLES // 2 + 1
        # A slowed voice lacks the top band, which would give it away: mirror its highest sounds into it.
        missing = max(bins - len(spectrum), 0)
        return np.concatenate([spectrum[:bins], spectrum[len(spectrum) - missing :][::-1].conj()])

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


def _unit(spectrum: np.ndarray) -> np.ndarray:
    return spectrum / (float(np.linalg.norm(spectrum.view(np.float32))) + 1e-12)


def _mask(features: np.ndarray, random: np.random.Generator) -> None:
    """Blank a few bands, so that no single one is relied on."""
    if random.random() < 0.5:
        first = random.integers(features.shape[1])
        bands = features[:, first : first + random.integers(1, 10)]
        bands[:] = bands.mean(axis=0)
