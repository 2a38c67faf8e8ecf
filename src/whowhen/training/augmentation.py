"""Rooms, microphones and noises for training: simulated, or from the user's own folders."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import scipy.fft

from whowhen.audio import RATE, open_audio
from whowhen.errors import InputError
from whowhen.synthesis import acoustics

_CHANCE = {"room": 0.5, "noise": 0.6, "talker": 0.15, "telephone": 0.2, "narrow": 0.15, "codec": 0.03}
_COLOUR_DB = 3.0
_log = logging.getLogger(__name__)


class Acoustics:
    """A bank of each, made once and applied to spectra of `length` samples, where each is cheap."""

    def __init__(
        self, seed: int, length: int, noises: Sequence[Path] = (), rooms: Sequence[Path] = (), bank: int = 600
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

        def from_direct_sound(response: np.ndarray) -> np.ndarray:
            """What comes before it would only delay the speech against its labels."""
            return response[np.abs(response).argmax() :]

        responses = _drawn(rooms, bank, from_direct_sound, random) or [room() for _ in range(bank)]
        sounds = _drawn(noises, bank, stretch, random) or (
            acoustics.noise(random, length) for _ in range(bank)
        )
        self._rooms = [scipy.fft.rfft(response, length) for response in responses]
        self._noises = [_unit(scipy.fft.rfft(sound)) for sound in sounds]
        self._microphones = [acoustics.colouring(random, hertz, _COLOUR_DB) for _ in range(bank)]
        self._telephones = [band((50, 350), (3300, 3800)) for _ in range(-(-bank // 10))]
        self._narrow_bands = [band((20, 200), (4500, 8000)) for _ in range(-(-bank // 10))]

    def recorded(
        self, voice: np.ndarray, random: np.random.Generator, talker: np.ndarray | None = None
    ) -> np.ndarray:
        """The samples of some recording of the spectrum `voice`, at times with `talker` far behind it.

        The transform is circular, so the echo of the end lies over the beginning.
        """

        def happens(what: str) -> bool:
            return random.random() < _CHANCE[what]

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
        if happens("codec"):
            samples = acoustics.through_codec(samples, str(random.choice(list(acoustics.CODECS))), random)
        return samples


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
