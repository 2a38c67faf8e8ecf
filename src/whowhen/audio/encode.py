"""Writing sound."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import av
import numpy as np

from whowhen.audio.resample import frame_of
from whowhen.audio.stream import RATE
from whowhen.errors import UsageError
from whowhen.files import replacing

_CONTAINER_AND_CODEC = {
    ".wav": ("wav", "pcm_s16le"),
    ".flac": ("flac", "flac"),
    ".mp3": ("mp3", "libmp3lame"),
    ".opus": ("ogg", "libopus"),
    ".m4a": ("ipod", "aac"),
}


def write_audio(path: Path, blocks: np.ndarray | Iterable[np.ndarray], rate: int = RATE) -> None:
    """Write (n,) or (channels, n) samples, whole or in blocks, in the format that the suffix names."""
    if path.suffix.lower() not in _CONTAINER_AND_CODEC:
        raise UsageError(f"{path}: audio is written as {', '.join(_CONTAINER_AND_CODEC)}")
    with replacing(path) as temporary, temporary.open("wb") as file:
        encode(file, blocks, *_CONTAINER_AND_CODEC[path.suffix.lower()], rate=rate)


def encode(
    file: IO[bytes],
    blocks: np.ndarray | Iterable[np.ndarray],
    container_name: str,
    codec: str,
    rate: int = RATE,
    bit_rate: int | None = None,
) -> None:
    with av.open(file, "w", format=container_name, options={"fflags": "+bitexact"}) as container:
        stream: Any = None
        for block in [blocks] if isinstance(blocks, np.ndarray) else blocks:
            frame = frame_of(np.atleast_2d(block), rate)
            if stream is None:
                stream = container.add_stream(codec, rate=rate, layout=frame.layout, bit_rate=bit_rate or 0)
            container.mux(stream.encode(frame))
        if stream is not None:
            container.mux(stream.encode(None))
