"""Writing all of a recording's clips in one pass over its sound."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from whowhen.audio import RATE, Audio
from whowhen.audio.encode import CONTAINER_AND_CODEC, encoder
from whowhen.audio.media import MediaAudio
from whowhen.audio.microphones import MicrophoneFiles
from whowhen.audio.resample import Resampler, frame_of
from whowhen.audio.stream import BLOCK, Downmix, reblocked
from whowhen.batch.split.clips import Clip
from whowhen.diarizer import OnProgress
from whowhen.errors import InputError

# Seconds. A cut through a wave would click.
_FADE = 0.005
_WAV_BYTES = 1 << 32
Replacing = Callable[[Path], AbstractContextManager[Path]]


class Output(NamedTuple):
    """What the files hold of the sound."""

    full_length: bool = False
    """Whether spans stay in their places amid silence, or follow one another."""
    mono: bool = False
    rate: int | None = None
    microphones: Mapping[str, int] = {}
    """The one channel that each speaker is taken from, if not from all."""


def write_clips(
    audio: Audio, clips: Mapping[Path, Clip], output: Output, replacing: Replacing, progress: OnProgress
) -> None:
    """Write each clip to its path. With a rest among them, the files add up to the recording."""
    rate, deep, pieces = _source(audio, output)
    seconds = audio.expected_duration
    # With room to spare, since the header may be wrong.
    huge = not seconds or seconds * rate * audio.channels * 4 > _WAV_BYTES

    @contextmanager
    def writer(path: Path) -> Iterator[Callable[[np.ndarray], None]]:
        with replacing(path) as temporary:
            temporary.touch()
            # FFmpeg writes the file itself. Through a Python file, PyAV prints a traceback on a full disk.
            file: Any = f"file:{temporary}"
            try:
                with encoder(file, *CONTAINER_AND_CODEC[path.suffix], rate, deep=deep, huge=huge) as add:
                    yield add
            except av.FFmpegError as error:
                if isinstance(error, OSError):
                    raise
                sound = f"{audio.channels} channels at {rate} Hz"
                raise InputError(f"{path}: this format cannot hold {sound}; try wav") from None

    spans = {path: np.round(clip.spans * rate).astype(np.int64) for path, clip in clips.items()}
    reach = {path: (0, np.inf) if output.full_length else (s[0, 0], s[-1, 1]) for path, s in spans.items()}
    waiting = sorted(spans, key=lambda path: reach[path][0], reverse=True)
    writing: dict[Path, tuple[ExitStack, Callable[[np.ndarray], None]]] = {}
    first = 0
    with ExitStack() as everything:
        for piece in pieces:
            last = first + piece.shape[1]
            while waiting and reach[waiting[-1]][0] < last:
                path, stack = waiting.pop(), everything.enter_context(ExitStack())
                writing[path] = stack, stack.enter_context(writer(path))
            gains = {path: _gain(spans[path] - first, last - first, round(_FADE * rate)) for path in writing}
            for path, sound in _sounds(piece, gains, clips, output):
                if sound.size:
                    writing[path][1](sound)
                if reach[path][1] <= last:
                    writing.pop(path)[0].close()
            first = last
            progress(0.99 * min(last / rate / (seconds or np.inf), 1))


def _source(audio: Audio, output: Output) -> tuple[int, bool, Iterator[np.ndarray]]:
    """The sample rate to write, whether 16 bits are too few, and the sound as (channels, n) pieces."""
    rate, deep, pieces = RATE, False, audio.blocks()
    if isinstance(audio, MediaAudio | MicrophoneFiles):
        rate, deep, pieces = audio.sample_rate, audio.deep, audio.source_pieces()
    if output.mono and not output.microphones:
        pieces = _mixed(pieces)
    if output.rate and output.rate != rate:
        rate, pieces = output.rate, _resampled(pieces, rate, output.rate)
    return rate, deep, pieces


def _mixed(pieces: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    downmix = None
    for block in reblocked(pieces, BLOCK):
        downmix = downmix or Downmix(len(block))
        yield downmix(block)[None]


def _resampled(pieces: Iterator[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    resampler = None
    for piece in pieces:
        frame = frame_of(piece, rate)
        resampler = resampler or Resampler(frame.layout, new_rate)
        yield from resampler(frame)
    if resampler:
        yield from resampler(None)


def _gain(spans: np.ndarray, length: int, fade: int) -> np.ndarray:
    """How much of each of a piece's samples is kept. `spans` holds (n, 2) indices, counted from its start."""
    gain = np.zeros(length, np.float32)
    for start, end in spans[spans[:, 1].searchsorted(0, "right") : spans[:, 0].searchsorted(length)]:
        times = np.arange(max(start, 0), min(end, length))
        gain[times] = np.minimum(np.minimum(times + 1 - start, end - times) / fade, 1)
    return gain


def _sounds(
    piece: np.ndarray, gains: Mapping[Path, np.ndarray], clips: Mapping[Path, Clip], output: Output
) -> Iterator[tuple[Path, np.ndarray]]:
    """What each file gets of a (channels, n) piece."""

    def channels(path: Path) -> slice:
        microphone = output.microphones.get(clips[path].speaker or "")
        return slice(None) if microphone is None else slice(microphone, microphone + 1)

    rest = next((path for path in gains if clips[path].speaker is None), None)
    if rest:
        claimed = np.zeros_like(piece)
        for path, gain in gains.items():
            claimed[channels(path)] += gain
        left = piece * np.maximum(1 - claimed, 0)
        yield rest, left.sum(axis=0, keepdims=True) if output.microphones else left
        # Tracks that hold the same moment share it, or their sum would be too loud there.
        piece = piece / np.maximum(claimed, 1)
    for path, gain in gains.items():
        if path != rest:
            sound = piece[channels(path)] * gain
            yield path, sound if output.full_length else sound.compress(gain > 0, axis=1)
