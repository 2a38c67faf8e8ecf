"""The rooms and background noise of made-up conversations: recorded ones if a user has any, or simulated."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from whowhen.audio import RATE, media_files
from whowhen.errors import InputError
from whowhen.synthesis import acoustics
from whowhen.synthesis.mixer import faded
from whowhen.synthesis.voices import cached_recording, from_pcm

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
_NOISE_LENGTH = 1 << 18
_DIRECT_DB = (0, 12)
_LONGEST_RESPONSE = 2 * RATE
# Recorded noises often have stretches of digital silence, which no room has.
_FLOOR_DB = -20
_log = logging.getLogger(__name__)


def audio_files(sources: Paths) -> list[Path]:
    """Return the files that are named, and the audio files under the folders that are."""
    found = []
    for path in map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources or ()):
        if not os.path.exists(path):
            raise InputError(f"{path}: no such file or folder")
        if not (files := media_files(path) if path.is_dir() else [path]):
            raise InputError(f"{path}: holds no audio files")
        found += files
    return list(dict.fromkeys(found))


class SoundFiles:
    """Each is decoded when it is first drawn, so a large collection costs only what is used of it."""

    def __init__(self, sources: Paths) -> None:
        self.paths = audio_files(sources)
        self._failed: set[Path] = set()
        if self.paths:
            # A collection with nothing to draw is refused before any work.
            self.draw(np.random.default_rng(0))

    @property
    def identity(self) -> list[tuple[str, int]]:
        return [(path.name, path.stat().st_size) for path in self.paths if path.exists()]

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """Return the 16-bit samples of one that can be read."""
        for index in random.permutation(len(self.paths)):
            if (path := self.paths[index]) in self._failed:
                continue
            try:
                if (pcm := cached_recording(path)[1]).any():
                    return pcm
                raise InputError(f"{path}: holds only silence")
            except InputError as error:
                if len(self._failed | {path}) == len(self.paths):
                    raise
                self._failed.add(path)
                _log.warning("%s; left out", error)
        raise InputError(f"{self.paths[0].parent}: holds no sound that can be read")


def background(noises: SoundFiles, length: int, random: np.random.Generator) -> np.ndarray:
    """Return (length,) samples of about unit power. Recorded noises follow one another."""
    simulated = np.resize(acoustics.noise(random, _NOISE_LENGTH), length)
    if not noises.paths:
        return simulated
    sound, filled = 10 ** (_FLOOR_DB / 20) * simulated, 0
    while filled < length:
        pcm, wanted = noises.draw(random), length - filled
        part = from_pcm(pcm[random.integers(max(len(pcm) - wanted, 0) + 1) :][:wanted])
        # Files have a peak of one. The floor keeps a quiet stretch from being raised to full power.
        sound[filled : filled + len(part)] += faded(part) / max(float(part.std()), 0.03)
        filled += len(part)
    return sound


def room_responses(
    rooms: SoundFiles, speakers: Sequence[str], rt60: float, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return an impulse response for each speaker, who are at different distances in one room."""
    if not rooms.paths:
        return {name: acoustics.room_response(random, rt60, random.uniform(*_DIRECT_DB)) for name in speakers}
    tail = acoustics.from_direct_sound(from_pcm(rooms.draw(random)))[:_LONGEST_RESPONSE]
    tail[: RATE // 1000] = 0
    return {name: acoustics.with_direct_sound(tail, random.uniform(*_DIRECT_DB)) for name in speakers}
