"""Training examples for a detector: chunks of labelled audio, with the pauses and sounds of real rooms."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from whowhen.algorithms.filterbank import HOP, WINDOW, log_mel
from whowhen.audio import RATE
from whowhen.corpus import Corpus, Recording
from whowhen.engines.modular.detectors import CHUNK_FRAMES, USUAL_PEAK_QUANTILE
from whowhen.engines.modular.stages import FRAME_RATE
from whowhen.errors import InputError
from whowhen.intervals import covered, runs
from whowhen.synthesis.acoustics import colouring
from whowhen.synthesis.mixer import faded
from whowhen.training.data.augmentation import Acoustics, through_a_call
from whowhen.training.data.sources import Excerpts, SpeechStore, labelled_part

# These frames come before each chunk and are dropped, so that the chunk starts with its own echo.
_LEAD_FRAMES = 48
_FRAMES = _LEAD_FRAMES + CHUNK_FRAMES + 2
_KEPT = slice(_LEAD_FRAMES, _LEAD_FRAMES + CHUNK_FRAMES)
CHUNK_SAMPLES = _FRAMES * HOP
# Reading more or fewer frames into a chunk changes its speed, and so its voices.
_SOURCE_FRAMES = (384, 400, _FRAMES, _FRAMES, _FRAMES, 480, 512, 540)
_CHANCE = {
    "long pause": 0.3,
    "second talker": 0.75,
    "distance": 0.4,
    "sound": 0.35,
    "far voices": 0.15,
    "recorded": 0.7,
    "quiet surroundings": 0.25,
}
# Labels are unsure this many frames to either side of speech.
_EDGE_FRAMES = 10
_CREST_FACTOR = 6
_MOST_CHECKED = 400


class LabelledAudio:
    """The labelled parts of each recording, end to end."""

    def __init__(self, corpus: Corpus, folder: Path, progress: Callable[[float], object]) -> None:
        parts = [Excerpts(item.name, (item.audio or Path(),), (labelled_part(item),)) for item in corpus]
        self._store = SpeechStore(parts, folder, progress)
        self.talkers = [_talkers(*pair) for pair in zip(corpus, self._store.seconds, strict=True)]
        """For each recording, how many people talk in each frame."""
        if not any(map(len, self.talkers)):
            raise InputError(
                f"{corpus.source}: none of {len(corpus)} recordings has labelled sound that can be read"
            )
        self._sizes = np.array(list(map(len, self.talkers)))
        pauses = [runs(counts == 0) + np.array([_EDGE_FRAMES, -_EDGE_FRAMES]) for counts in self.talkers]
        self._pauses = [spans[spans[:, 1] - spans[:, 0] >= _EDGE_FRAMES] for spans in pauses]
        self.peaks = [self._usual_peak(recording) for recording in range(len(self._sizes))]
        """For each recording, the amplitude that its louder moments reach."""

    def _usual_peak(self, recording: int) -> float:
        if not (frames := min(self._sizes[recording], 60 * FRAME_RATE)):
            return 0.0
        samples, _ = self.chunk(recording, (self._sizes[recording] - frames) // 2, frames)
        return float(np.quantile(np.abs(samples).reshape(frames, HOP).max(axis=1), USUAL_PEAK_QUANTILE))

    def chunk(self, recording: int, first: int, frames: int = _FRAMES) -> tuple[np.ndarray, np.ndarray]:
        """The samples of some frames, and the talkers in each frame."""
        talkers = self.talkers[recording].take(first + np.arange(frames), mode="wrap")
        return self._store.excerpt(recording, first * HOP, frames * HOP), talkers

    def random_recording(self, random: np.random.Generator) -> int:
        return int(random.choice(len(self._sizes), p=self._sizes / self._sizes.sum()))

    def random_chunk(
        self, recording: int, frames: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        first = int(random.integers(max(self._sizes[recording] - frames, 0) + 1))
        return self.chunk(recording, first, frames)

    def room_tone(self, recording: int, frames: int, random: np.random.Generator) -> np.ndarray:
        """The samples of some of a recording's pauses, with their breaths and bumps, end to end."""
        pauses, samples, filled = self._pauses[recording], np.zeros(frames * HOP, np.float32), 0
        while len(pauses) and filled < frames:
            first, end = pauses[random.integers(len(pauses))]
            length = min(end - first, frames - filled)
            first += random.integers(end - first - length + 1)
            samples[filled * HOP :][: length * HOP] = self.chunk(recording, first, length)[0]
            filled += length
        return samples

    def in_order(self) -> tuple[np.ndarray, np.ndarray]:
        """Features and talkers of chunks from all over, as they are, to validate with."""
        starts = [
            (recording, first)
            for recording, size in enumerate(self._sizes)
            for first in range(0, max(size - _FRAMES, min(size, 1)), CHUNK_FRAMES)
        ]
        features, talkers = [], []
        for recording, first in starts[:: len(starts) // _MOST_CHECKED + 1]:
            samples, counts = self.chunk(recording, first)
            features.append(_under_peak(_features(samples), _headroom(samples, self.peaks[recording])))
            talkers.append(counts[_KEPT])
        return np.stack(features), np.stack(talkers)


class DetectorExamples:
    """Makes batches of (batch, frames, 80) features, and whether each frame has at least `least` talkers.

    `sounds` are the samples of recorded noises and music, if there are any.
    """

    def __init__(
        self, audio: LabelledAudio, least: int, batch: int, acoustics: Acoustics, sounds: Sequence[np.ndarray]
    ) -> None:
        self._audio, self._least, self._batch, self._acoustics = audio, least, batch, acoustics
        self._sounds, self._sound_lengths = sounds, np.array([len(sound) for sound in sounds])

    def __call__(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        features, talkers = zip(*(self._example(random) for _ in range(self._batch)), strict=True)
        return np.stack(features), (np.stack(talkers) >= self._least).astype(np.float32)

    def _example(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        def happens(what: str) -> bool:
            return random.random() < _CHANCE[what]

        recording, frames = self._audio.random_recording(random), int(random.choice(_SOURCE_FRAMES))
        samples, talkers = self._audio.random_chunk(recording, frames, random)
        peak = self._audio.peaks[recording]
        level = peak / _CREST_FACTOR
        if self._least == 1 and happens("long pause"):
            self._silence_speech(samples, talkers, recording, random)
        if self._least > 1 and happens("second talker"):
            self._add_talker(samples, talkers, level, random)
        if happens("distance"):
            samples *= _distance_gains(talkers, random).repeat(HOP)
        if happens("sound"):
            self._add_sound(samples, level, random)
        if happens("far voices"):
            voices, _ = self._audio.random_chunk(self._audio.random_recording(random), frames, random)
            samples += _at_level(voices, level, random.uniform(-45, -30))
        headroom = _headroom(samples, peak) * (random.random() if happens("quiet surroundings") else 1)

        bins = CHUNK_SAMPLES // 2 + 1
        spectrum = scipy.fft.rfft(samples)[:bins]
        spectrum = np.pad(spectrum, (0, bins - len(spectrum)))
        if happens("recorded"):
            features = through_a_call(_features(self._acoustics.recorded(spectrum, random)), random)
        else:
            features = _features(scipy.fft.irfft(spectrum))
        talkers = talkers[np.arange(_FRAMES) * frames // _FRAMES]
        return _under_peak(features, headroom + random.normal(0, 0.7)), talkers[_KEPT]

    def _silence_speech(
        self, samples: np.ndarray, talkers: np.ndarray, recording: int, random: np.random.Generator
    ) -> None:
        """Put room tone in the place of some utterances, or of all. Few corpora have long pauses."""
        share = random.choice([0.5, 1])
        for first, end in runs(talkers > 0):
            if random.random() < share:
                first, end = max(first - _EDGE_FRAMES, 0), min(end + _EDGE_FRAMES, len(talkers))
                samples[first * HOP : end * HOP] = self._audio.room_tone(recording, end - first, random)
                talkers[first:end] = 0

    def _add_talker(
        self, samples: np.ndarray, talkers: np.ndarray, level: float, random: np.random.Generator
    ) -> None:
        """Overlap is rare, so some is made. Real overlap is brief, and so is this."""
        first, end = _random_span(len(talkers), random)
        more, others = self._audio.random_chunk(self._audio.random_recording(random), end - first, random)
        if others.any():
            samples[first * HOP : end * HOP] += _at_level(more, level, random.uniform(-10, 3))
            talkers[first:end] += others

    def _add_sound(self, samples: np.ndarray, level: float, random: np.random.Generator) -> None:
        """A noise or music that comes and goes, at times louder than the speech."""
        if self._sounds and random.random() < 0.6:
            first, end = _random_span(len(samples) // HOP, random, longest=1000)
            shares = self._sound_lengths / self._sound_lengths.sum()
            sound = self._sounds[random.choice(len(shares), p=shares)]
            sound = sound.take(random.integers(len(sound)) + np.arange((end - first) * HOP), mode="wrap")
            samples[first * HOP : end * HOP] += _at_level(sound, level, random.uniform(-20, 0))
            return
        for start in random.integers(len(samples) - RATE // 2, size=random.integers(1, 8)):
            bump = _bump(random)
            samples[start : start + len(bump)] += _at_level(bump, level, random.uniform(-20, 5))


def _random_span(frames: int, random: np.random.Generator, longest: int = 300) -> tuple[int, int]:
    length = min(int(np.exp(random.uniform(np.log(40), np.log(longest)))), frames)
    first = int(random.integers(frames - length + 1))
    return first, first + length


def _at_level(samples: np.ndarray, level: float, decibels: float) -> np.ndarray:
    return faded(samples) * float(level * 10 ** (decibels / 20) / (samples.std() + 1e-6))


def _bump(random: np.random.Generator) -> np.ndarray:
    """A click, knock or rustle: coloured noise that dies away."""
    length = RATE // 2
    hertz = scipy.fft.rfftfreq(length, 1 / RATE)
    spectrum = scipy.fft.rfft(random.standard_normal(length, np.float32)) * colouring(random, hertz, 9)
    decay_seconds = np.exp(random.uniform(np.log(0.005), np.log(0.2)))
    return (scipy.fft.irfft(spectrum) * np.exp(-np.arange(length) / RATE / decay_seconds)).astype(np.float32)


def _distance_gains(talkers: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A gain for each frame that makes some utterances soft, as of somebody far from the microphone."""
    gains = np.ones(len(talkers), np.float32)
    for first, end in runs(talkers > 0):
        gains[first:end] = 10 ** (-random.uniform(0, 18) / 20)
    return uniform_filter1d(gains, _EDGE_FRAMES)


def _features(samples: np.ndarray) -> np.ndarray:
    """Without the lead, and centred on their frames, as the engine's are."""
    return log_mel(samples[_LEAD_FRAMES * HOP - (WINDOW - HOP) // 2 :])[:CHUNK_FRAMES]


def _headroom(samples: np.ndarray, peak: float) -> float:
    """The log-energy by which a chunk stays under its recording's usual peak."""
    return 2 * float(np.log((peak + 1e-6) / (np.abs(samples).max() + 1e-6)))


def _under_peak(features: np.ndarray, headroom: float) -> np.ndarray:
    """Relative to the chunk's peak or its surroundings', whichever is higher, as the engine has them."""
    return features - features.max() - np.float32(max(headroom, 0))


def _talkers(recording: Recording, seconds: float) -> np.ndarray:
    parts, kept = labelled_part(recording), (np.arange(round(seconds * RATE) // HOP) + 0.5) / FRAME_RATE
    ends = np.cumsum(np.diff(parts))
    times = kept + (parts[:, 1] - ends)[ends.searchsorted(kept).clip(max=len(ends) - 1)]
    return sum(
        (covered(spans, times) for spans in recording.reference.spans().values()),
        np.zeros(len(times), np.uint8),
    )
