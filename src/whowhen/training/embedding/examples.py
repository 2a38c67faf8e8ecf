"""Training examples for a voice model: the same few clips, never heard the same way twice."""

from collections.abc import Callable

import numpy as np
import scipy.fft

from whowhen.algorithms.filterbank import HOP, WINDOW, frame_count, log_mel
from whowhen.audio import RATE
from whowhen.training.data.augmentation import Acoustics, through_a_call, with_vocal_effort
from whowhen.training.data.sources import SpeechStore

# A voice that is played faster is higher and smaller: another person, with the same microphone.
SPEEDS = (1.0, 0.9, 1.1, 0.8, 1.2)
_FRAMES = np.array([60, 100, 100, 148, 148, 196])
"""The lengths of examples, where the acoustics are two seconds long."""
_RECORDINGS = 12
_EXAMPLES_PER_CENTRE = 4
_PITCH_CHANCE = 0.7
# The largest changes, as logarithms.
_PITCH, _PACE = 0.2, 0.2
# Fewer cosines than this cannot follow the harmonics of any voice under 400 Hz.
_ENVELOPE_TERMS = 36


class SpeakerExamples:
    """Makes batches of log-mel excerpts, (batch, frames, 80), and their classes.

    `harshness` scales the chances of rooms, noises, lines and changes of pitch.
    """

    def __init__(
        self, store: SpeechStore, speakers: np.ndarray, batch: int, acoustics: Acoustics, harshness: float = 1
    ) -> None:
        self._store, self._speakers, self._batch = store, speakers, batch
        self._acoustics, self._harshness = acoustics, harshness
        self._pitch_shifts = [_pitch_shift(factor) for factor in np.exp(np.linspace(-_PITCH, _PITCH, 20))]
        # Two seconds are soon learnt by heart, and only several clips show how a voice varies.
        weights = np.minimum(store.seconds[speakers], 40) ** 1.2
        self._shares = weights / weights.sum()
        self.classes = len(speakers) * len(SPEEDS)

    def __call__(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        frames = random.choice(_FRAMES) * self._acoustics.length // (2 * RATE)
        chosen = random.choice(len(self._speakers), self._batch, p=self._shares)
        classes = chosen * len(SPEEDS) + random.integers(len(SPEEDS), size=self._batch)
        return self.of_classes(classes, frames, random), classes

    def centres(self, embed: Callable[[np.ndarray], np.ndarray], seed: int) -> np.ndarray:
        """The sum of a few examples' embeddings for each class."""
        random, embeddings = np.random.default_rng(seed), []
        classes = np.tile(np.arange(self.classes), _EXAMPLES_PER_CENTRE)
        for batch in np.array_split(classes, max(len(classes) // self._batch, 1)):
            embeddings.append(embed(self.of_classes(batch, _FRAMES.max(), random)))
        return np.concatenate(embeddings).reshape(_EXAMPLES_PER_CENTRE, self.classes, -1).sum(axis=0)

    def of_classes(self, classes: np.ndarray, frames: int, random: np.random.Generator) -> np.ndarray:
        """Speakers share a recording in twos, so that its room and microphone cannot tell them apart."""
        chosen, speeds = np.divmod(classes, len(SPEEDS))
        voices = [
            self._voice(self._speakers[n], SPEEDS[s], random) for n, s in zip(chosen, speeds, strict=True)
        ]
        recordings = random.integers(2**31, size=len(classes)).repeat(2)
        examples = []
        for index, voice in enumerate(voices):
            recording = np.random.default_rng(recordings[index])
            # Real codecs take longer than all the rest; `through_a_call` imitates them.
            samples = self._acoustics.recorded(
                voice, recording, voices[index - 2], codec_chance=0, harshness=self._harshness
            )
            features = with_vocal_effort(self._intoned(samples, frames, random), random)
            features = through_a_call(features, recording)
            _mask(features, random)
            examples.append(features - features.mean())
        return np.stack(examples)

    def of_speaker(
        self, speaker: int, count: int, frames: int, random: np.random.Generator
    ) -> list[np.ndarray]:
        """Excerpts of one speaker at their own speed and pitch, each in another recording."""
        voices = (self._voice(speaker, 1.0, random) for _ in range(count))
        return [log_mel(self._acoustics.recorded(voice, random))[:frames] for voice in voices]

    def pairs(self, speakers: np.ndarray, seed: int) -> np.ndarray:
        """For `calibrate`: two pieces of each speaker, far apart, in each of a few made-up recordings."""
        random = np.random.default_rng(seed)

        def heard(speaker: int, recording: int) -> list[np.ndarray]:
            length = int(self._store.seconds[speaker] * RATE)
            starts = random.integers(length // 2 - 2 * RATE + 1) + np.array([0, length // 2])
            excerpts = (self._store.excerpt(speaker, start, self._acoustics.length) for start in starts)
            # The same random choices are the same room, noise and microphone.
            sounds = (
                self._acoustics.recorded(own, np.random.default_rng(recording), 0 * own)
                for own in map(scipy.fft.rfft, excerpts)
            )
            return [log_mel(sound[: 2 * RATE]) for sound in sounds]

        return np.array(
            [[heard(speaker, recording) for speaker in speakers] for recording in range(_RECORDINGS)]
        )

    def _voice(self, speaker: int, speed: float, random: np.random.Generator) -> np.ndarray:
        """The spectrum of an excerpt. Reading it at another length is what changes its speed."""
        start = int(random.integers(int(self._store.seconds[speaker] * RATE)))
        spectrum = scipy.fft.rfft(self._store.excerpt(speaker, start, round(self._acoustics.length * speed)))
        bins = self._acoustics.length // 2 + 1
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
        if random.random() > self._harshness * _PITCH_CHANCE:
            return log_mel(samples)[steps]
        shift = self._pitch_shifts[random.integers(len(self._pitch_shifts))]
        return log_mel(samples, alter=lambda power: np.exp(np.log(power + 1e-15) @ shift))[steps]


def _pitch_shift(factor: float) -> np.ndarray:
    """A matrix for log spectra, which moves the harmonics and leaves the formants."""
    bins = np.arange(257)
    cosines = scipy.fft.dct(np.eye(257), norm="ortho")[:, :_ENVELOPE_TERMS]
    envelope = cosines @ cosines.T
    moved = np.maximum(1 - np.abs(bins[:, None] - bins / factor), 0)
    return (envelope + (np.eye(257) - envelope) @ moved).astype(np.float32)


def _mask(features: np.ndarray, random: np.random.Generator) -> None:
    """Blank a few bands, so that no single one is relied on."""
    if random.random() < 0.5:
        first = random.integers(features.shape[1])
        bands = features[:, first : first + random.integers(1, 10)]
        bands[:] = bands.mean(axis=0)
