"""Who has spoken so far: a bounded store of voice vectors, clustered anew whenever it grows."""

from collections import Counter

import numpy as np

from whowhen.algorithms.clustering import (
    MOST_TIGHTER,
    group_sums,
    linkage_in_blocks,
    merged_alike,
    merged_down,
)
from whowhen.models.calibration import Calibration

MOST_ITEMS = 200
MOST_SPEAKERS = 100
# Beyond this much of one speaker, older speech fades, so that the model follows the voice.
_MOST_SECONDS = 120.0
_LABELS_PER_ITEM = 3


class Memory:
    """An item is one span of speech or, later, the weighted mean of several like it."""

    def __init__(self, calibration: Calibration, most_speakers: int) -> None:
        self._calibration, self._most_speakers = calibration, most_speakers
        self._vectors = np.zeros((0, 0), np.float32)
        self._seconds = np.zeros(0, np.float32)
        self._sent: list[Counter[int]] = []
        """For each item, the frames that went out under each label."""
        self._groups = np.zeros(0, int)
        self.means, self.seconds = self._vectors, self._seconds
        """For each speaker, the mean of their lengthened vectors, and the speech behind it."""
        self.labels: list[int | None] = []
        """For each speaker, the label under which most of their speech went out, unless another has it."""

    def add(self, vector: np.ndarray, seconds: float, sent: Counter[int]) -> None:
        if len(self._sent) >= MOST_ITEMS:
            self._condense()
        weight = np.array([seconds], np.float32)
        lengthened = vector / self._calibration.reliability(weight)
        self._vectors = np.vstack([self._vectors.reshape(-1, len(vector)), lengthened])
        self._seconds = np.append(self._seconds, weight)
        self._sent.append(sent)
        self._cluster()
        self._hand_out_labels()

    def name(self, speaker: int, label: int) -> None:
        """Give a label to a speaker who had none."""
        self.labels[speaker] = label
        self._sent[np.flatnonzero(self._groups == speaker)[-1]][label] += 1

    def _cluster(self) -> None:
        vectors, seconds, calibration = self._vectors, self._seconds, self._calibration
        threshold, strictness = calibration.threshold, calibration.strictness
        groups = linkage_in_blocks(vectors, seconds, threshold + MOST_TIGHTER * strictness)
        groups = merged_alike(vectors, seconds, groups, threshold, calibration.leniency, strictness)
        if groups.max() >= self._most_speakers:
            groups = merged_down(vectors, seconds, groups, self._most_speakers)
        self._groups = groups
        self.means, self.seconds = _pooled(vectors, seconds, groups)

    def _hand_out_labels(self) -> None:
        claims: Counter[tuple[int, int]] = Counter()
        for speaker, sent in zip(self._groups.tolist(), self._sent, strict=True):
            for label, frames in sent.items():
                claims[speaker, label] += frames
        self.labels = [None] * len(self.seconds)
        for (speaker, label), _ in claims.most_common():
            if self.labels[speaker] is None and label not in self.labels:
                self.labels[speaker] = label

    def _condense(self) -> None:
        """Halve each speaker's items, and forget the speakers who have been silent for longest."""
        members = [np.flatnonzero(self._groups == speaker) for speaker in range(len(self.seconds))]
        merged: list[np.ndarray] = []
        for own in sorted(members, key=max)[-MOST_SPEAKERS:]:
            parts = merged_down(
                self._vectors[own], self._seconds[own], np.arange(len(own)), -(-len(own) // 2)
            )
            merged += [own[parts == part] for part in range(parts.max() + 1)]
        # Items stay in the order in which they were last heard.
        merged.sort(key=max)
        kept, into = np.concatenate(merged), np.repeat(np.arange(len(merged)), list(map(len, merged)))
        faded = self._seconds * np.minimum(_MOST_SECONDS / self.seconds, 1)[self._groups]
        self._vectors, self._seconds = _pooled(self._vectors[kept], faded[kept], into)
        totals = (sum((self._sent[item] for item in items), Counter[int]()) for items in merged)
        self._sent = [Counter(dict(total.most_common(_LABELS_PER_ITEM))) for total in totals]


def _pooled(vectors: np.ndarray, seconds: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    totals = group_sums(seconds, groups)
    return group_sums(vectors * seconds[:, None], groups) / totals[:, None], totals
