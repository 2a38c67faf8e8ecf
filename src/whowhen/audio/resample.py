"""FFmpeg's resampler, for decoded frames and arrays alike, so that both give the same samples."""

import gc
import weakref
from collections.abc import Iterator
from typing import Any

import av
import av.filter
import numpy as np

from whowhen.audio.stream import RATE

# By default, each resampler starts idle threads. A forked process that collects one waits on them for ever.
_NO_THREADS: dict[str, Any] = {"threads": 1} if hasattr(av.AudioResampler, "threads") else {}


class Resampler:
    """Turns frames of one kind into (channels, n) float32 arrays."""

    def __init__(self, layout: av.AudioLayout, rate: int = RATE) -> None:
        self._resampler = av.AudioResampler(format="flt", layout=layout, rate=rate, **_NO_THREADS)
        self._channels = layout.nb_channels
        weakref.finalize(self, _release, self._resampler).atexit = False

    def __call__(self, frame: av.AudioFrame | None) -> Iterator[np.ndarray]:
        """Pass None at the end, to get the samples that the filter still holds."""
        for out in self._resampler.resample(frame):
            plane: Any = out.planes[0]
            interleaved = np.frombuffer(plane, np.float32, out.samples * self._channels)
            yield np.ascontiguousarray(interleaved.reshape(-1, self._channels).T)


def _release(resampler: av.AudioResampler) -> None:
    """PyAV's hidden graph and its filters refer to each other, which would keep megabytes for each file."""
    for graph in gc.get_referents(resampler):
        if isinstance(graph, av.filter.Graph):
            for filters in gc.get_referents(graph):
                if isinstance(filters, dict | list):
                    filters.clear()


def frame_of(samples: np.ndarray, rate: int) -> av.AudioFrame:
    """A frame that holds (channels, n) samples."""
    interleaved = np.ascontiguousarray(samples.T, np.float32).reshape(1, -1)
    layout = {1: "mono", 2: "stereo"}.get(len(samples), f"{len(samples)} channels")
    frame = av.AudioFrame.from_ndarray(interleaved, format="flt", layout=layout)
    frame.sample_rate = rate
    return frame


def resampled(samples: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """A mono signal at another sample rate."""
    if rate == new_rate or not len(samples):
        return samples
    frame = frame_of(samples[None], rate)
    resampler = Resampler(frame.layout, new_rate)
    return np.concatenate([np.zeros((1, 0), np.float32), *resampler(frame), *resampler(None)], axis=1)[0]
