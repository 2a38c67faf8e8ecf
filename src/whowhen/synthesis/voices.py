"""Folders of voices, their clips trimmed to the speech, and a cache of audio that is slow to make."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from whowhen.audio import RATE, open_audio
from whowhen.errors import InputError
from whowhen.files import replacing
from whowhen.intervals import runs, union
from whowhen.models.store import cache_folder
from whowhen.voices.enrolment import clips_in

_STEP = RATE // 100
_ABOVE_NOISE_DB, _BELOW_PEAK_DB = 10, 32
_SILENT_DB = -90
# In steps of 10 ms.
_SHORTEST_PAUSE, _SHORTEST_SOUND, _MARGIN = 25, 15, 3
CLIP_CACHE_VERSION = 1
FULL_SCALE = 32767


@dataclass(frozen=True)
class Voice:
    name: str
    clips: tuple[Path, ...]


@dataclass(frozen=True)
class Clip:
    """One speaker's sound, trimmed to where the speech begins and ends."""

    samples: np.ndarray
    speech: np.ndarray
    """(n, 2) sample indices of the audible speech."""
    text: str = ""
    """What is said, where that is known."""


def find_voices(folder: Path) -> list[Voice]:
    """Return the voices in a folder, which has a clip or a subfolder of clips for each speaker."""
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder of voices")
    if not (clips := clips_in(folder)):
        raise InputError(f"{folder}: holds no audio files")
    return [Voice(name, tuple(paths)) for name, paths in clips.items()]


def read_clip(path: Path) -> Clip:
    return trimmed(open_audio(path).mono())


def trimmed(samples: np.ndarray, text: str = "") -> Clip:
    speech = audible_spans(samples)
    if not len(speech):
        return Clip(samples[:0], speech)
    return Clip(samples[speech[0, 0] : speech[-1, 1]], speech - speech[0, 0], text)


def audible_spans(samples: np.ndarray) -> np.ndarray:
    """Where a clean clip stands out from its own background, as (n, 2) sample indices."""
    steps = len(samples) // _STEP
    if not steps:
        return np.zeros((0, 2), int)
    level = 10 * np.log10(samples[: steps * _STEP].reshape(steps, _STEP).var(axis=1) + 1e-12)
    noise, peak = np.percentile(level, [5, 95])
    # A clip that was already trimmed has no background, and its quietest frames are speech.
    threshold = max(min(noise + _ABOVE_NOISE_DB, peak - 15), peak - _BELOW_PEAK_DB, _SILENT_DB)
    spans = union(runs(level > threshold), gap=_SHORTEST_PAUSE)
    spans = spans[spans[:, 1] - spans[:, 0] >= _SHORTEST_SOUND] + [-_MARGIN, _MARGIN]
    return np.clip(spans, 0, steps).astype(int) * _STEP


def cached_sound(key: object, make: Callable[[], np.ndarray]) -> np.ndarray:
    """What `make` gives, scaled to a peak of one. The first call gives the same samples as later ones."""
    return from_pcm(cached_pcm(key, make))


def cached_pcm(key: object, make: Callable[[], np.ndarray]) -> np.ndarray:
    """The same as integers, mapped from the file, so that a part of a long recording costs little."""
    name = hashlib.sha256(ascii(key).encode()).hexdigest()[:32]
    path = cache_folder() / f"clips-{CLIP_CACHE_VERSION}" / name[:2] / f"{name}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(path, mmap_mode="r"))
    samples = make()
    stored = np.rint(samples * (FULL_SCALE / np.abs(samples).max(initial=1e-9))).astype(np.int16)
    # With a read-only cache, the clip is just made again.
    with suppress(InputError), replacing(path) as temporary, temporary.open("wb") as file:
        np.save(file, stored)
    return stored


def cached_recording(path: Path) -> tuple[object, np.ndarray]:
    """A file's key in the cache, and its samples in mono as `cached_pcm` gives them."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    key = str(path.resolve()), status.st_size, status.st_mtime_ns
    return key, cached_pcm(key, lambda: open_audio(path).mono())


def from_pcm(pcm: np.ndarray) -> np.ndarray:
    return pcm.astype(np.float32) / FULL_SCALE
