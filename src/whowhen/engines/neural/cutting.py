"""From the segmenter's windows to spans of steady speech, and the sound of those worth embedding."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from whowhen.audio import RATE
from whowhen.engines.neural.loudness import frame_power, sharpened
from whowhen.engines.neural.windows import Batch
from whowhen.intervals import covered, union
from whowhen.models.segmentation import FIRST_EDGE, FRAMES, HOP, SPEAKERS_OF_CLASS
from whowhen.options.neural import LOWEST_THRESHOLD

FRAME_SECONDS = HOP / RATE
# A window knows most about its middle.
TRUST = np.minimum(np.minimum(np.arange(FRAMES), np.arange(FRAMES)[::-1]) + 10, FRAMES // 2).astype(
    np.float32
)
SHORTEST_HEARD = round(0.2 / FRAME_SECONDS)
_SURE_CHANGE = 0.16
_TURN_PAUSE, _SURELY_SAME = round(1 / FRAME_SECONDS), 0.8
QUIET_WEIGHT = 0.1
_REACH = 8
# Samples that a filterbank frame reaches to either side of its hop.
_FRAME_REACH = 120


@dataclass(frozen=True)
class Pace:
    """How much work is spent on each second."""

    step: float
    """Seconds between windows."""
    span: float
    """Steady speech is cut into spans of at most this many seconds."""
    opening: float
    """At the start of a recording, up to this many seconds from the middle of a span are embedded."""
    glance: float
    """Later, this many are."""
    again: float
    """Where a glance leaves doubt, up to this many are."""
    passes: int = 0
    """How many spans in a row may go unheard amid one person's turn."""
    change: float = _SURE_CHANGE
    """The doubt from which speech is always cut."""

    def unsparing(self) -> "Pace":
        """The same spans, each embedded whole."""
        return Pace(self.step, self.span, self.span, self.span, self.span, 0, self.change)

    @property
    def sparing(self) -> bool:
        return self.glance < self.again or self.passes > 0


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
        length = round(seconds * RATE) + 2 * _FRAME_REACH
        return self.samples[max(len(self.samples) - length, 0) // 2 :][:length]


class Cutter:
    """Takes batches in order, and cuts as far as later windows can change nothing."""

    def __init__(self, pace: Pace, regions: np.ndarray | None) -> None:
        self._span, self._change = round(pace.span / FRAME_SECONDS), pace.change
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
            chances = chances_of(probabilities)
            power = frame_power(batch.samples[(first - batch.firsts[0]) * HOP :], FRAMES)
            chances[:, 0] = sharpened(chances[:, 0], power)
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
        count = (chances[:, :2] > LOWEST_THRESHOLD).sum(axis=1)
        # Where the segmenter gives no hint, the quietest moment is the likeliest change.
        doubt = chances[:, 2] + QUIET_WEIGHT * quietness(self._sound_of(origin, end), end - origin)
        edges = [0]
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(count)) + 1).tolist(), end - origin]):
            edges += (
                [start + cut for cut in cuts(doubt[start:stop], self._span, self._change)]
                if count[start]
                else []
            )
            edges.append(stop)
        if count[-1] and not final:
            # This speech may go on, so its last span waits for the next batch.
            edges.pop()
        for first, last in pairwise(edges):
            if count[first]:
                window = int(best_window[(first + last) // 2])
                yield from self._add_span(
                    origin + first, origin + last, window, count[first], chances[first:last]
                )
        self.frames.append(chances[: edges[-1]].astype(np.float16))
        self.done = origin + edges[-1]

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
            sound = self._sound_of(first, end, _FRAME_REACH).copy()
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


def frame_edges(first: int, end: int) -> np.ndarray:
    """The seconds at which the frames from `first` begin, and the last one ends."""
    return (np.arange(first, end + 1) * HOP + FIRST_EDGE) / RATE


def chances_of(classes: np.ndarray) -> np.ndarray:
    """For each frame of one window, the chances of speech, of overlap, and of a change of speaker."""
    speech, overlap = 1 - classes[:, 0], classes[:, 4:].sum(axis=1)
    who = classes @ SPEAKERS_OF_CLASS
    who /= who.sum(axis=1, keepdims=True) + 1e-9
    running = np.pad(who, ((_REACH + 1, _REACH), (0, 0)), "edge").cumsum(axis=0)
    after_less_before = (running[2 * _REACH :] - 2 * running[_REACH:-_REACH] + running[: -2 * _REACH])[:-1]
    shift = np.abs(after_less_before).sum(axis=1) / (2 * _REACH)
    # Between two voices that it cannot tell apart, the segmenter still wavers towards silence or overlap.
    wavering = 1 - speech + np.minimum(overlap, 1 - overlap)
    return np.column_stack([speech, overlap, shift + wavering])


def quietness(sound: np.ndarray, frames: int) -> np.ndarray:
    """From 0 for a frame as loud as its surroundings, towards 1 for a much softer one."""
    power = np.square(np.pad(sound, (0, frames * HOP - len(sound))).reshape(frames, HOP)).mean(axis=1)
    near, around = (np.convolve(power, np.ones(n) / n)[n // 2 :][:frames] + 1e-12 for n in (5, 61))
    return np.clip(np.log10(around / near) / 3, 0, 1)


def cuts(doubt: np.ndarray, longest: int, sure: float = _SURE_CHANGE) -> list[int]:
    """Where to cut speech: at clear peaks of `doubt`, then at lesser ones until no part is too long."""
    peaks = np.zeros(len(doubt), bool)
    if len(doubt) > 2 * _REACH:
        peaks[_REACH:-_REACH] = doubt[_REACH:-_REACH] >= sliding_window_view(doubt, 2 * _REACH + 1).max(
            axis=1
        )
    found, parts = [], [(0, len(doubt))]
    while parts:
        start, stop = parts.pop()
        inner = slice(start + SHORTEST_HEARD, max(stop - SHORTEST_HEARD, 0))
        if not (merit := doubt[inner] * peaks[inner]).size or merit.max() < sure:
            if stop - start <= longest:
                continue
            inner = slice(start + longest // 3, stop - longest // 3)
            merit = doubt[inner] * (1 + peaks[inner])
        found.append(cut := inner.start + int(merit.argmax()))
        parts += [(start, cut), (cut, stop)]
    return sorted(found)
