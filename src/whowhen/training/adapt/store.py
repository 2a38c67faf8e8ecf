"""Recordings decoded once to disk, so that training reads any excerpt at once and holds none."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whowhen.audio import RATE, open_audio
from whowhen.files import replacing, sha256_of

# Half the size of float32, and unlike integers as exact for a quiet recording as for a loud one.
_TYPE = np.dtype(np.float16)


class Sound(NamedTuple):
    path: Path
    length: int
    """In samples."""
    checksum: str

    @property
    def seconds(self) -> float:
        return self.length / RATE

    def excerpt(self, start: int, end: int) -> np.ndarray:
        """Read, not mapped: mapped pages would pile up in the process's memory."""
        count = max(min(end, self.length) - start, 0)
        return np.fromfile(self.path, _TYPE, count, offset=start * _TYPE.itemsize).astype(np.float32)


def decode(audio: Path, track: int, folder: Path) -> Sound:
    """The recording in mono, decoded into `folder` unless it is there already."""
    opened = open_audio(audio, track=track)
    status = audio.stat()
    key = ascii((str(audio.resolve()), status.st_size, status.st_mtime_ns, track))
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.pcm"
    if not path.exists():
        with replacing(path) as temporary, temporary.open("wb") as file:
            for block in opened.mono_blocks():
                file.write(np.clip(block, -1e4, 1e4).astype(_TYPE).tobytes())
    return Sound(path, path.stat().st_size // _TYPE.itemsize, sha256_of(path))
