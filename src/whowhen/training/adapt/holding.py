"""The audio on which the segmenter is held to the original's outputs, so that it does not forget.

It needs no labels. Real recordings come from the user. Beside them, or in their place, mixed conversations
are made to sound like other recordings: with knocks and breaths, distant talkers, rooms and telephone lines.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.fft

from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.corpus import Corpus, Recording
from whowhen.diarizer import Diarizer
from whowhen.engines.neural.segmentation import normalise_gain
from whowhen.errors import InputError
from whowhen.synthesis.acoustics import colouring
from whowhen.training.adapt.examples import Chunks
from whowhen.training.adapt.parts import Part, seconds_in
from whowhen.training.data.augmentation import Acoustics

LEAST_SECONDS = 60
# Drift is measured on the ends of a few recordings, which training never hears.
_CHECKED_RECORDINGS, _CHECKED_SHARE, _CHECKED_SECONDS = 8, 0.2, 120
_SUPPLIED_SHARE, _UNTOUCHED_SHARE = 0.6, 0.5
_ROOMS = 60
_MOST_BURSTS, _BURST_SECONDS, _BURST_DB, _BURST_COLOUR_DB = 5, (0.03, 1.5), (-30, 0), 9
_PAUSE_CHANCE, _PAUSE_SECONDS = 0.5, (0.5, 3.0)
_HISS_DB = (-70, -30)


class HeldAudio(NamedTuple):
    """A user's unlabelled recordings."""

    train: Sequence[Part] = ()
    check: Corpus | None = None
    """Other minutes of them, with the original's results as their references."""


def divide_held_audio(parts: Sequence[Part], original: Diarizer, folder: Path) -> HeldAudio:
    """Set excerpts of the longest recordings aside in `folder`, and diarize them."""
    if (seconds := seconds_in(parts)) < LEAST_SECONDS:
        raise InputError(f"holding takes {LEAST_SECONDS} s of audio or more, and finds {seconds:.0f} s")
    train, check = sorted(parts, key=lambda part: -part.seconds), []
    for index, part in enumerate(train[:_CHECKED_RECORDINGS]):
        start = part.seconds - min(_CHECKED_SHARE * part.seconds, _CHECKED_SECONDS)
        path = folder / f"{part.sound.checksum[:32]}.wav"
        if not path.exists():
            write_audio(path, normalise_gain(part.sound.excerpt(int(start * RATE), part.sound.length)))
        check.append(Recording(path.stem, original(path), path))
        train[index] = replace(part, regions=np.array([[0, start]]))
    if not any(recording.reference.turns for recording in check):
        raise InputError(f"{train[0].recording.audio}: the audio for holding has no speech near its end")
    return HeldAudio(train, Corpus(tuple(check), "held audio"))


class HeldExamples:
    """Draws (length,) samples from the `supplied` recordings, and from stand-ins made of `mixed` ones."""

    def __init__(self, supplied: Sequence[Part], mixed: Sequence[Part], length: int, seed: int) -> None:
        self._supplied, self._mixed = Chunks(supplied, length), Chunks(mixed, length)
        self._supplied_share = _SUPPLIED_SHARE if supplied and mixed else float(bool(supplied))
        self._acoustics = Acoustics(seed, length, bank=_ROOMS)

    def draw(self, random: np.random.Generator) -> np.ndarray:
        chunks = self._supplied if random.random() < self._supplied_share else self._mixed
        sound = chunks.draw(random).sound
        if chunks is self._mixed:
            sound = _with_other_sounds(sound, random)
        elif random.random() < _UNTOUCHED_SHARE:
            return sound
        voice, talker = scipy.fft.rfft(sound), scipy.fft.rfft(chunks.draw(random).sound)
        return normalise_gain(self._acoustics.recorded(voice, random, talker, codec_chance=0))


def _with_other_sounds(speech: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Add what a mix of clips lacks: long pauses, short sounds that are no speech, and a noise floor."""
    sound, level = speech.copy(), speech.std()
    if random.random() < _PAUSE_CHANCE:
        sound[random.integers(len(sound)) :][: int(random.uniform(*_PAUSE_SECONDS) * RATE)] = 0
    for _ in range(random.integers(_MOST_BURSTS, endpoint=True)):
        burst = _burst(random)[: len(sound)]
        start = random.integers(len(sound) - len(burst), endpoint=True)
        sound[start : start + len(burst)] += level * 10 ** (random.uniform(*_BURST_DB) / 20) * burst
    hiss = random.standard_normal(len(sound), np.float32)
    return sound + level * 10 ** (random.uniform(*_HISS_DB) / 20) * hiss


def _burst(random: np.random.Generator) -> np.ndarray:
    """Coloured noise that swells like a breath, or dies away like a knock."""
    length = scipy.fft.next_fast_len(int(np.exp(random.uniform(*np.log(_BURST_SECONDS))) * RATE), real=True)
    gains = colouring(random, scipy.fft.rfftfreq(length, 1 / RATE), _BURST_COLOUR_DB)
    noise = scipy.fft.irfft(scipy.fft.rfft(random.standard_normal(length)) * gains, length)
    envelope = np.hanning(length) if random.random() < 0.5 else np.exp(np.linspace(0, -6, length))
    return envelope * noise / noise.std()
