"""Rooms, microphones and noises for training: simulated, or from the user's own folders."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from whowhen.audio import RATE, open_audio
from whowhen.errors import InputError
from whowhen.synthesis import acoustics

_CHANCE = {
    "room": 0.5,
    "noise": 0.6,
    "talker": 0.15,
    "telephone": 0.2,
    "narrow": 0.15,
    "suppression": 0.3,
    "gain control": 0.3,
    "holes": 0.25,
}
_COLOUR_DB = 3.0
_CUTS_PER_NOISE = 2
_MOST_SOUNDS, _LONGEST_SOUND = 300, 60 * RATE
_log = logging.getLogger(__name__)


class Acoustics:
    """A bank of each, made once and applied to spectra of `length` samples, where each is cheap."""

    def __init__(
        self,
        seed: int,
        length: int,
        noises: Sequence[Path] = (),
        rooms: Sequence[Path] = (),
        bank: int = 600,
    ) -> None:
        self.length = length
        random = np.random.default_rng(seed)
        hertz = scipy.fft.rfftfreq(length, 1 / RATE)

        def room() -> np.ndarray:
            return acoustics.room_response(random, random.uniform(0.15, 0.8), random.uniform(-5, 12))

        def band(lows: tuple[int, int], highs: tuple[int, int]) -> np.ndarray:
            return acoustics.band(hertz, random.uniform(*lows), random.uniform(*highs))

        def stretch(sound: np.ndarray) -> np.ndarray:
            return np.resize(sound[random.integers(max(len(sound) - length, 0) + 1) :], length)

        responses = _drawn(rooms, bank, acoustics.from_direct_sound, random) or [room() for _ in range(bank)]
        # A few recorded noises would be learnt by heart, so simulated ones make up for what they lack.
        sounds = _drawn(noises, min(bank, _CUTS_PER_NOISE * len(noises)), stretch, random)
        sounds += [acoustics.noise(random, length) for _ in range(bank - len(sounds))]
        self._rooms = [scipy.fft.rfft(response, length) for response in responses]
        self._noises = [_unit(scipy.fft.rfft(sound)) for sound in sounds]
        self._microphones = [acoustics.colouring(random, hertz, _COLOUR_DB) for _ in range(bank)]
        self._telephones = [band((50, 350), (3300, 3800)) for _ in range(-(-bank // 10))]
        self._narrow_bands = [band((20, 200), (4500, 8000)) for _ in range(-(-bank // 10))]

    def recorded(
        self,
        voice: np.ndarray,
        random: np.random.Generator,
        talker: np.ndarray | None = None,
        codec_chance: float = 0.03,
        harshness: float = 1.0,
    ) -> np.ndarray:
        """The samples of some recording of the spectrum `voice`, at times with `talker` far behind it.

        `harshness` scales the chance of each degradation.
        The transform is circular, so the echo of the end lies over the beginning.
        """

        def happens(what: str) -> bool:
            return random.random() < harshness * _CHANCE[what]

        def one_of(bank: list[np.ndarray]) -> np.ndarray:
            return bank[random.integers(len(bank))]

        sound = _unit(voice)
        if talker is not None and happens("talker"):
            sound += _unit(talker) * 10 ** (-random.uniform(12, 25) / 20)
        if happens("room"):
            sound = _unit(sound * one_of(self._rooms))
        if happens("noise"):
            sound += one_of(self._noises) * 10 ** (-random.uniform(5, 30) / 20)
        sound *= one_of(self._microphones)
        if happens("telephone"):
            sound *= one_of(self._telephones)
        elif happens("narrow"):
            sound *= one_of(self._narrow_bands)
        samples = scipy.fft.irfft(sound, self.length)
        samples *= 10 ** (-random.uniform(0, 30) / 20) / (np.abs(samples).max() + 1e-12)
        if random.random() < codec_chance:
            samples = acoustics.through_codec(samples, str(random.choice(list(acoustics.CODECS))), random)
        return samples


def whole_sounds(files: Sequence[Path], seed: int) -> list[np.ndarray]:
    """The samples of up to 300 of the files, and of up to a minute of each."""
    count, random = min(len(files), _MOST_SOUNDS), np.random.default_rng(seed)
    return _drawn(files, count, lambda sound: sound[:_LONGEST_SOUND].copy(), random)


def _drawn(
    files: Sequence[Path], count: int, cut: Callable[[np.ndarray], np.ndarray], random: np.random.Generator
) -> list[np.ndarray]:
    """About `count` cuts, from as many of the files as possible."""
    cuts: list[np.ndarray] = []
    for index in random.permutation(len(files)):
        if len(cuts) >= count:
            break
        try:
            sound = open_audio(files[index]).mono()
            if not sound.any():
                raise InputError(f"{files[index]}: is silent")
        except InputError as error:
            _log.warning("%s; left out", error)
            continue
        cuts += [cut(sound) for _ in range(max(count // len(files), 1))]
    if files and not cuts:
        raise InputError(f"{files[0].parent}: holds no sound that can be read")
    return cuts


def _unit(spectrum: np.ndarray) -> np.ndarray:
    return spectrum / (float(np.linalg.norm(spectrum.view(np.float32))) + 1e-12)


def with_vocal_effort(features: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(frames, bands) log-mel energies of a louder or softer voice, whose effort drifts within a phrase.

    Effort lifts the harmonics above the first few; it hardly changes the slope further up.
    """
    knots = np.arange(0, len(features) + 60, 60)
    drift = np.interp(np.arange(len(features)), knots, random.normal(0, 0.4, len(knots)))
    tilt = np.minimum(np.linspace(-0.7, 1.3, features.shape[1]), 0.5)
    return features + np.outer(random.normal(0, 0.7) + drift, tilt).astype(np.float32)


def through_a_call(features: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(frames, bands) log-mel energies, after some of what video calls and low bit rates do to speech."""
    frames, bands = features.shape
    level = np.log(np.exp(features).sum(axis=1))
    if random.random() < _CHANCE["suppression"]:
        noise = np.partition(features, frames // 8, axis=0)[frames // 8]
        nearness = np.clip(1 - (features - noise) / random.uniform(1.5, 4), 0, 1)
        features = features - random.uniform(1, 6) * nearness
    if random.random() < _CHANCE["gain control"]:
        envelope = uniform_filter1d(np.maximum(level, level.max() - 5), int(random.integers(10, 50)))
        features = features - random.uniform(-0.3, 0.7) * (envelope - envelope.mean())[:, None]
    if random.random() < _CHANCE["holes"]:
        # A codec that is short of bits drops weak patches of the upper bands, and all above some band.
        patches = random.standard_normal((frames // 4 + 1, bands // 4), np.float32)
        strength = uniform_filter1d(features, 4, axis=0) + 0.7 * patches.repeat(4, 0).repeat(4, 1)[:frames]
        height = np.linspace(-1, 1, bands, dtype=np.float32)
        least = uniform_filter1d(level, 4)[:, None] - random.uniform(8, 14) + random.uniform(1, 4) * height
        dropped = (strength < least) & (height > -0.3) | (height > random.uniform(0.5, 1.1))
        features = features - np.float32(random.uniform(4, 12)) * dropped
    return features
