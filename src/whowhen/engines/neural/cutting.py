"""From the segmenter's windows to spans of steady speech, and the sound of those worth embedding."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from whowhen.algorithms.filterbank import REACH
from whowhen.audio import RATE
from whowhen.engines.neural.changes import SHORTEST_HEARD, TRUST, chances_of, steady_spans
from whowhen.engines.neural.pace import Pace
from whowhen.engines.neural.windows import Batch
from whowhen.intervals import covered, union
from whowhen.models.segmentation import FIRST_EDGE, FRAME_SECONDS, FRAMES, HOP, SPEAKERS_OF_CLASS, frame_edges

_TURN_PAUSE, _SURELY_SAME = round(1 / FRAME_SECONDS), 0.8


class Window(NamedTuple):
    first: int
    activity: np.ndarray
    """(FRAMES, 3): how likely each of the window's own speakers is to be talking."""


class Span(NamedTuple):
    """Frames in which the same one or two people talk."""

    first: int
    end: int
    window: int
    """The window that sees it best."""
    voices: tuple[int, ...]
    """Which of that window's speakers they are."""


class Piece(NamedTuple):
    span: int
    samples: np.ndarray
    alone: bool
    continues: bool
    """Whether the segmenter hears it go on from the span before, in the same single voice."""

    def middle(self, seconds: float) -> np.ndarray:
        length = round(seconds * RATE) + 2 * REACH
        return self.samples[max(len(self.samples) - length, 0) // 2 :][:length]


class Cutter:
    """Takes batches in order, and cuts as far as later windows can change nothing."""

    def __init__(self, pace: Pace, regions: np.ndarray | None) -> None:
        self._span = round(pace.span / FRAME_SECONDS)
        # Widened, so that every part of a region lies in a frame that counts as speech.
        self._regions = None if regions is None else union(regions + np.array([-3, 3]) * FRAME_SECONDS)
        self.windows: list[Window] = []
        self.spans: list[Span] = []
        self.frames: list[np.ndarray] = []
        """For each stretch cut, its rows of `Findings.frames`."""
        self.done = 0
        self.length = 0
        self._open: list[tuple[int, np.ndarray]] = []
        self._sound, self._sound_from = np.zeros(0, np.float32), 0

    def add(self, batch: Batch, classes: np.ndarray) -> Iterator[Piece]:
        for first, probabilities in zip(batch.firsts, classes, strict=True):
            chances = chances_of(probabilities, batch.samples[(first - batch.firsts[0]) * HOP :])
            self._open.append((len(self.windows), chances))
            self.windows.append(Window(first, (probabilities @ SPEAKERS_OF_CLASS).astype(np.float16)))
        keep = min(self.done, batch.firsts[0]) * HOP
        kept = self._sound[keep - self._sound_from : batch.firsts[0] * HOP - self._sound_from]
        self._sound, self._sound_from = np.concatenate([kept, batch.samples]), keep
        self.length = keep + len(self._sound)
        last = min(max(-(-(self.length - FIRST_EDGE) // HOP), 1), batch.firsts[-1] + FRAMES)
        yield from self._cut(batch.next_first or last, final=batch.next_first is None)
        self._open = [(n, own) for n, own in self._open if self.windows[n].first + FRAMES > self.done]

    def _cut(self, end: int, final: bool) -> Iterator[Piece]:
        origin = self.done
        chances, best_window = self._survey(origin, end)
        spans = steady_spans(chances, self._sound_of(origin, end), self._span)
        # Speech that reaches the end may go on, so its last span waits for the next batch.
        settled = spans.pop()[0] if spans and spans[-1][1] == len(chances) and not final else len(chances)
        for first, last, count in spans:
            window = int(best_window[(first + last) // 2])
            yield from self._add_span(origin + first, origin + last, window, count, chances[first:last])
        self.frames.append(chances[:settled].astype(np.float16))
        self.done = origin + settled

    def _survey(self, first: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        """For each frame, the windows' average of `chances_of`, and the window that sees it best."""
        chances, total = np.zeros((end - first, 3), np.float32), np.zeros(end - first, np.float32)
        best_trust, best_window = np.zeros_like(total), np.zeros(end - first, int)
        for index, own in self._open:
            offset = self.windows[index].first
            if offset < end:
                inside = slice(max(first - offset, 0), min(end - offset, FRAMES))
                here = slice(inside.start + offset - first, inside.stop + offset - first)
                trust = TRUST[inside]
                chances[here] += trust[:, None] * own[inside]
                total[here] += trust
                best_window[here][trust > best_trust[here]] = index
                best_trust[here] = np.maximum(trust, best_trust[here])
        chances /= total[:, None]
        if self._regions is not None:
            middles = frame_edges(first, end)[:-1] + FRAME_SECONDS / 2
            chances[:, 0] = covered(self._regions, middles)
            chances[:, 1] *= chances[:, 0]
        return chances, best_window

    def _sound_of(self, first: int, end: int, margin: int = 0) -> np.ndarray:
        return self._sound[first * HOP + FIRST_EDGE - margin - self._sound_from :][
            : (end - first) * HOP + 2 * margin
        ]

    def _add_span(self, first: int, end: int, window: int, count: int, frames: np.ndarray) -> Iterator[Piece]:
        offset, activity = self.windows[window]
        own = activity[np.clip(np.arange(first, end) - offset, 0, FRAMES - 1)].astype(np.float32)
        voices = np.argsort(-own.sum(axis=0), kind="stable")[:count]
        frames[:, 2] = own[:, voices[0]] >= own[:, voices[-1]]
        self.spans.append(Span(first, end, window, tuple(voices.tolist())))
        if end - first >= SHORTEST_HEARD:
            sound = self._sound_of(first, end, REACH).copy()
            continues = len(self.spans) > 1 and self._one_turn(*self.spans[-2:])
            yield Piece(len(self.spans) - 1, sound, count == 1, continues)

    def _one_turn(self, one: Span, other: Span) -> bool:
        if len(one.voices + other.voices) > 2 or other.first - one.end > _TURN_PAUSE:
            return False
        agreements = []
        for offset, activity in (self.windows[index] for index in {one.window, other.window}):
            parts = [activity[max(own.first - offset, 0) : max(own.end - offset, 0)] for own in (one, other)]
            if min(map(len, parts)) >= SHORTEST_HEARD:
                mine, theirs = (part.sum(axis=0, dtype=np.float32) for part in parts)
                agreements.append(mine @ theirs > _SURELY_SAME * mine.sum() * theirs.sum())
        return bool(agreements) and all(agreements)
