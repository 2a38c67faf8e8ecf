"""The cheap half of a live stream: whose each span is, and the label that it goes out under."""

from collections import Counter
from dataclasses import replace

import numpy as np

from whowhen.algorithms.labelling import best_labels
from whowhen.live.listening import Scene, Span
from whowhen.live.memory import Memory
from whowhen.live.slots import Slots, slots_in
from whowhen.models.calibration import Calibration
from whowhen.models.segmentation import FRAMES
from whowhen.options import Options

# Shorter spans get labels, but have no say in who the speakers are.
_ANCHOR_SECONDS = 0.8
# A stream's speakers all start small, so leniency to small groups is capped; the threshold falls instead.
_MOST_LENIENCY, _FALL_PER_LENIENCY = 0.4, 0.13
# How far under the threshold a span is as likely a stranger's as a speaker's; an overlap resembles nobody.
_STRANGER, _STRANGER_IN_OVERLAP = 0.1, 0.27
_SHARPNESS_GAIN = 1.35
# Log-odds before the voice is heard: who has said much will say more, and strangers grow rarer with time,
# but less so where many have come.
_PER_LOG_SECOND, _NO_LABEL_YET = 0.3, -1.0
_NEWCOMER, _PER_LOG_SPEAKER, _OPENING_SECONDS = 0.7, 0.8, 5.0
_NOBODY = -1
_ROUNDS = 2
# Frames. A label that no speaker has earned goes to the next stranger if it covers little, or was just used.
_LITTLE, _JUST_NOW = 90, 60


class Tracker:
    """Speakers are the memory's clusters, which come and go. Labels are numbers, given out in order."""

    def __init__(self, calibration: Calibration, options: Options) -> None:
        self._options = options
        threshold = calibration.threshold if options.neural.threshold is None else options.neural.threshold
        leniency = min(calibration.leniency, _MOST_LENIENCY)
        threshold -= _FALL_PER_LENIENCY * (calibration.leniency - leniency)
        self._calibration = replace(calibration, threshold=threshold, leniency=leniency)
        self._most_labels = options.speaker_range[1]
        self._memory = Memory(self._calibration, self._most_labels)
        self._recent: list[Span] = []
        """The window's settled spans of one voice."""
        self._sent = np.full(FRAMES, _NOBODY)
        """A ring of the latest frames' labels."""
        self._newest = _NOBODY
        self._newest_frames = self._newest_end = 0

    def settle(self, scene: Scene) -> dict[int, np.ndarray]:
        """For each label that talks, its confidence in every due frame; 0 where it is silent."""
        due = scene.due
        self._recent = [span for span in self._recent if span.first >= scene.first]
        self._sent[np.arange(due.start, due.stop) % FRAMES] = _NOBODY
        speech_is_due = any(span.first < due.stop and span.end > due.start for span in scene.spans)
        talk = self._talk(slots_in([*self._recent, *scene.spans], scene), scene) if speech_is_due else {}
        for span in scene.spans:
            if span.end <= due.stop and span.voices == 1:
                self._recent.append(span)
                if span.heard >= _ANCHOR_SECONDS:
                    sent = self._sent[np.arange(span.first, span.end) % FRAMES]
                    self._memory.add(span.vector, span.heard, Counter(sent[sent != _NOBODY].tolist()))
        return talk

    def _talk(self, slots: Slots, scene: Scene) -> dict[int, np.ndarray]:
        due, options = scene.due, self._options
        speakers, belief = best_labels(self._scores(slots, due), slots.partners)
        frames, rows = np.arange(due.start, due.stop), slice(due.start - scene.first, due.stop - scene.first)
        speech, overlap = scene.chances[rows].T
        both = (overlap > options.neural.overlap_threshold) & (not options.exclusive)
        margin = (slots.who - slots.who[slots.partners]) @ scene.activity[rows].T
        leads = np.where((slots.partners >= np.arange(len(margin)))[:, None], margin >= 0, margin > 0)
        inside = (slots.extents[:, :1] <= frames) & (frames < slots.extents[:, 1:])
        active = inside & (speech > options.neural.speech_threshold) & (leads | both)
        talk: dict[int, np.ndarray] = {}
        for slot in np.flatnonzero(active.any(axis=1)):
            label, own = self._label(int(speakers[slot]), due), active[slot]
            talk[label] = np.maximum(talk.get(label, 0), own * np.maximum(belief[slot] * speech, 1e-3))
            self._sent[frames[own] % FRAMES] = label
            if label == self._newest:
                self._newest_frames, self._newest_end = self._newest_frames + int(own.sum()), due.stop
        return talk

    def _scores(self, slots: Slots, due: range) -> np.ndarray:
        """(slots, speakers + 1) log-odds. The last column is for a stranger."""
        memory, calibration = self._memory, self._calibration
        if not memory.labels:
            return np.zeros((len(slots.heard), 1))
        reliability = calibration.reliability(slots.heard)[:, None]
        bar = calibration.threshold - np.where(slots.overlapped, _STRANGER_IN_OVERLAP, _STRANGER)[:, None]
        sharpness = _SHARPNESS_GAIN * calibration.sharpness * reliability
        unnamed = np.array([label is None for label in [*memory.labels, None]])
        known = sharpness * (slots.vectors @ memory.means.T - bar * reliability)
        known += _PER_LOG_SECOND * np.log(memory.seconds) + _NO_LABEL_YET * unnamed[:-1]
        stranger = _NEWCOMER + _PER_LOG_SPEAKER * np.log1p(len(memory.labels))
        stranger -= np.log(memory.seconds.sum() + _OPENING_SECONDS)
        own = np.column_stack([known, np.full(len(known), stranger)])
        if self._spare_label(due) is None:
            own[:, unnamed] = -1e3
        pulls, scores = slots.pulls(), own
        for _ in range(_ROUNDS):
            odds = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores = own + pulls @ (odds / odds.sum(axis=1, keepdims=True))
        return scores

    def _label(self, speaker: int, due: range) -> int:
        known = speaker < len(self._memory.labels)
        if known and (label := self._memory.labels[speaker]) is not None:
            return label
        if (label := self._spare_label(due)) is None:
            return self._newest
        if known:
            self._memory.name(speaker, label)
        if label > self._newest:
            self._newest, self._newest_frames = label, 0
        return label

    def _spare_label(self, due: range) -> int | None:
        """The label for somebody who has none, unless the most speakers allowed all have theirs."""
        taken, newest = self._memory.labels, self._newest
        reusable = self._newest_frames < _LITTLE or due.start - self._newest_end < _JUST_NOW
        if newest != _NOBODY and newest not in taken and reusable:
            return newest
        if newest + 1 < self._most_labels:
            return newest + 1
        return next((label for label in range(newest, -1, -1) if label not in taken), None)
