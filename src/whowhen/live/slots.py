"""The voices in a scene, and what the segmenter and their timing say about who is who."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whowhen.live.listening import Scene, Span
from whowhen.models.segmentation import FRAME_SECONDS

# Log-odds for the speakers whom the segmenter hears as the same voice, and as another.
_SAME, _DIFFERENT = 2.0, 1.0
# Whoever speaks right beside a slot is likelier, above all in an overlap.
_NEAR, _NEAR_OVERLAP, _NEAR_SECONDS = 1.0, 5.0, 0.5


class Slots(NamedTuple):
    """A slot is one voice in one span; an overlap has two, side by side."""

    extents: np.ndarray
    """(slots, 2): first frame and end."""
    vectors: np.ndarray
    heard: np.ndarray
    partners: np.ndarray
    """(slots,): the other slot of the same span, or the slot itself."""
    who: np.ndarray
    """(slots, 3): its shares of the window's own speakers."""

    @property
    def overlapped(self) -> np.ndarray:
        return self.partners != np.arange(len(self.partners))

    def pulls(self) -> np.ndarray:
        """(slots, slots): the log-odds that a row gains for the speaker of each column."""
        first, end = self.extents.T * FRAME_SECONDS
        gap = np.maximum(first[:, None] - end, first - end[:, None])
        apart, talks = gap >= 0, self.who.sum(axis=1)
        same = self.who @ self.who.T * apart
        different = np.outer(talks, talks) * apart - same
        same, different = (own / np.maximum(own.sum(axis=1, keepdims=True), 1) for own in (same, different))
        near = np.exp(-np.abs(gap) / _NEAR_SECONDS) * apart * ~self.overlapped
        near *= np.where(self.overlapped, _NEAR_OVERLAP, _NEAR)[:, None]
        return _SAME * same - _DIFFERENT * different + near


def slots_in(spans: Sequence[Span], scene: Scene) -> Slots:
    voices = np.array([span.voices for span in spans])
    span = np.repeat(np.arange(len(spans)), voices)
    slots = np.arange(len(span))
    rank, overlapped = slots - span.searchsorted(span), voices[span] == 2
    extents = np.array([own[:2] for own in spans])[span]
    who = np.stack([scene.activity[first:end].mean(axis=0) for first, end in extents - scene.first])
    strongest = np.argsort(-who, axis=1, kind="stable")[slots, rank]
    # Where the window hears nobody, it gets no vote.
    who /= np.maximum(who.sum(axis=1, keepdims=True), 0.5)
    who[overlapped] = np.eye(3)[strongest[overlapped]]
    return Slots(
        extents,
        np.stack([own.vector for own in spans])[span],
        np.array([own.heard for own in spans])[span],
        slots + overlapped * (1 - 2 * rank),
        who,
    )
