"""The costly half of a live stream: at each step, both networks hear the latest ten seconds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whowhen.algorithms.filterbank import HOP as MEL_HOP
from whowhen.algorithms.filterbank import REACH, log_mel
from whowhen.audio import RATE
from whowhen.engines.neural.changes import SHORTEST_HEARD, TRUST, chances_of, steady_spans
from whowhen.engines.neural.windows import lifted
from whowhen.models.segmentation import FIRST_EDGE, FRAMES, HOP, SPEAKERS_OF_CLASS, WINDOW, Segmenter
from whowhen.models.voice import VoiceModel, unit_vectors

# In frames of 17 ms. A frame is settled once LOOKAHEAD more are heard, which is at most STEP later.
STEP, LOOKAHEAD = 40, 43
_LONGEST_SPAN = 190
_SMOOTHING = 7

Backend = Callable[[np.ndarray], np.ndarray]


class Span(NamedTuple):
    """Frames, counted from the stream's start, in which the same one or two people talk."""

    first: int
    end: int
    voices: int
    vector: np.ndarray
    """A unit voice vector, or zeros."""
    heard: float
    """The seconds behind that vector."""


@dataclass(frozen=True)
class Scene:
    """What is known after one step."""

    first: int
    """The window's first frame; negative until the stream has filled a window."""
    chances: np.ndarray
    """(FRAMES, 2): the chances of speech and of overlap."""
    activity: np.ndarray
    """(FRAMES, 3): how likely each of the window's own speakers is to be talking."""
    due: range
    """The frames to settle now."""
    spans: Sequence[Span]
    """Those not settled in an earlier step. One that outlasts `due` is cut anew in the next."""


class Listener:
    def __init__(self, segmenter: Segmenter, voice_model: VoiceModel, backend: Backend | None = None) -> None:
        self._segmenter, self._voice_model, self._backend = segmenter, voice_model, backend
        self.length = 0
        """Samples so far."""
        self._first = -WINDOW // HOP
        self._sound = np.zeros(-self._first * HOP, np.float32)
        """From frame `_first` on, with silence before the stream's start."""
        self._arrived: list[np.ndarray] = []
        self._votes = np.zeros((FRAMES, 4), np.float32)
        """For each frame, the windows' weighted sum of `chances_of`, and their weight."""
        self._open = self._settled = 0

    def add(self, samples: np.ndarray) -> None:
        self._arrived.append(samples)
        self.length += len(samples)

    @property
    def step_is_due(self) -> bool:
        return self.length >= (self._first + STEP) * HOP + WINDOW

    def next_scene(self) -> Scene:
        self._advance(STEP)
        return self._scene(self._first + FRAMES - LOOKAHEAD)

    def last_scene(self) -> Scene:
        """Settle the rest, with a window that ends where the stream does."""
        self._advance(-(-(self.length - WINDOW) // HOP) - self._first)
        self._sound = np.pad(self._sound, (0, WINDOW - len(self._sound)))
        return self._scene(self._first + FRAMES)

    def _advance(self, frames: int) -> None:
        self._first += frames
        self._sound, self._arrived = np.concatenate([self._sound, *self._arrived])[frames * HOP :], []
        self._votes = np.pad(self._votes[frames:], ((0, frames), (0, 0)))

    def _scene(self, horizon: int) -> Scene:
        due = range(self._settled, max(horizon, self._settled))
        window = lifted(self._sound[:WINDOW])
        classes = self._segmenter(window[None])[0]
        own = chances_of(classes, window)
        self._votes += TRUST[:, None] * np.column_stack([own, np.ones(FRAMES, np.float32)])
        chances = self._votes[:, :3] / self._votes[:, 3:]
        chances[:, :2] = _smoothed(chances[:, :2])
        spans = self._embedded(self._cut(chances)) if due else []
        self._settled = due.stop
        self._open = min([due.stop, *(span.first for span in spans if span.end > due.stop)])
        return Scene(self._first, chances[:, :2], classes @ SPEAKERS_OF_CLASS, due, spans)

    def _cut(self, chances: np.ndarray) -> list[tuple[int, int, int]]:
        """The first frame, end and number of voices of each span that is not settled."""
        origin, chances = self._open, chances[self._open - self._first :]
        spans = steady_spans(chances, self._sound_of(origin, origin + len(chances)), _LONGEST_SPAN)
        return [(origin + first, origin + end, count) for first, end, count in spans]

    def _sound_of(self, first: int, end: int, margin: int = 0) -> np.ndarray:
        start = (first - self._first) * HOP + FIRST_EDGE - margin
        return self._sound[start:][: (end - first) * HOP + 2 * margin]

    def _embedded(self, extents: list[tuple[int, int, int]]) -> list[Span]:
        model = self._voice_model
        features = {
            index: log_mel(lifted(self._sound_of(first, end, REACH)))
            for index, (first, end, _) in enumerate(extents)
            if end - first >= SHORTEST_HEARD
        }
        vectors, heard = np.zeros((len(extents), model.dimensions), np.float32), np.zeros(len(extents))
        if features:
            vectors[list(features)] = unit_vectors(model, features.values())
            heard[list(features)] = [len(own) * MEL_HOP / RATE for own in features.values()]
        if self._backend and extents:
            vectors = self._backend(vectors)
        return [Span(*extent, vectors[index], float(heard[index])) for index, extent in enumerate(extents)]


def _smoothed(chances: np.ndarray) -> np.ndarray:
    """A running mean over frames, against turns and pauses of a frame or two."""
    padded = np.pad(chances, ((_SMOOTHING // 2, _SMOOTHING // 2), (0, 0)), "edge")
    return sliding_window_view(padded, _SMOOTHING, axis=0).mean(axis=2)
