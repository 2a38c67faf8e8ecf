"""Sound that is slow to make, kept on disk as 16-bit arrays."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from whowhen.errors import InputError
from whowhen.files import replacing
from whowhen.models.store import cache_folder

CLIP_CACHE_VERSION = 1
FULL_SCALE = 32767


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


def from_pcm(pcm: np.ndarray) -> np.ndarray:
    return pcm.astype(np.float32) / FULL_SCALE
