"""Whose each slot is: cluster the clearest, settle the count, then label them all."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whowhen.algorithms.clustering import (
    MOST_TIGHTER,
    group_sums,
    linkage_in_blocks,
    merged_alike,
    merged_down,
    split_up,
    unit,
)
from whowhen.algorithms.labelling import Links, best_labels, neighbours, votes
from whowhen.engines.neural.listening import Findings
from whowhen.models.calibration import Calibration
from whowhen.models.segmentation import frame_edges

# Shorter pieces get labels, but have no say in who the speakers are.
_ANCHOR_SECONDS = 0.8
_SHORT_TO_LONG_SECONDS, _FEW_TO_MANY_SPEAKERS = (50, 100), (2.5, 5)
# Where the usual speaker says this much, a crowd's higher threshold would only split a voice's moods.
_AMPLE_SECONDS = (120, 300)
# The more speech, the more chances for a cough or a laugh to look like a person.
_LEAST_SHARE, _ENOUGH_SECONDS = 0.04, (0.8, 4.0)
# Where many people say a little each, less will do: a share of what the usual speaker says.
_SHARE_OF_USUAL, _ENOUGH_IN_A_CROWD = 0.1, 3.0
# Log-odds for the speakers whom the segmenter hears as the same voice, and as another.
_SAME, _DIFFERENT = 0.7, 3.0
# Whoever spoke nearby is likelier; in an overlap, whoever speaks right beside it.
_NEAR_WEIGHT, _NEAR_SECONDS = (2.0, 0.6), (0.2, 3.0)
_NEAR_SLOTS, _FAR_CHANCE = 6, 0.05
_OTHERS_SECONDS = 1.0
_TURN_PAUSE, _SURELY_SAME = 1.0, 0.8
_ROUNDS = 4
# A speaker's mean is steadier than the single piece that a calibration compares with.
_VOICE_WEIGHT = 1.3


@dataclass(frozen=True)
class Evidence:
    """What is known of each slot; see `Findings`."""

    spans: np.ndarray
    """(slots, 2) seconds."""
    vectors: np.ndarray
    heard: np.ndarray
    partners: np.ndarray
    links: Links
    speech: np.ndarray
    """(slots,): the mean chance of speech."""

    @property
    def alone(self) -> np.ndarray:
        return self.partners == np.arange(len(self.partners))

    @property
    def seconds(self) -> np.ndarray:
        return (self.spans[:, 1] - self.spans[:, 0]).astype(np.float32)

    @property
    def clear(self) -> np.ndarray:
        return self.alone & (self.heard >= _ANCHOR_SECONDS)

    @property
    def say(self) -> np.ndarray:
        """Each slot's weight in its speaker's voice. An overlap's blend counts only for want of better."""
        return self.heard * np.where(self.alone, 1, np.float32(1e-3))

    @classmethod
    def of(cls, findings: Findings) -> "Evidence":
        spans = frame_edges(0, len(findings.frames))[findings.extents]
        running = np.r_[0, findings.frames[:, 0].cumsum(dtype=float)]
        speech = (np.diff(running[findings.extents]) / np.diff(findings.extents))[:, 0]
        return cls(spans, findings.vectors, findings.heard, findings.partners, findings.links, speech)

    def lengthened(self, chosen: np.ndarray, calibration: Calibration) -> np.ndarray:
        """Vectors whose dot products estimate what long stretches of the same voices would give."""
        return self.vectors[chosen] / calibration.reliability(self.heard[chosen])[:, None]

    def pairs_in_one_turn(self) -> np.ndarray:
        """(n, 2) clear slots that follow closely, and that the segmenter hears as one voice."""
        source, target, same, _ = self.links
        clear = self.clear
        gap = self.spans[target, 0] - self.spans[source, 1]
        chosen = clear[source] & clear[target] & (gap >= 0) & (gap < _TURN_PAUSE) & (same > _SURELY_SAME)
        return np.column_stack([source, target])[chosen]


class Labelling(NamedTuple):
    labels: np.ndarray
    belief: np.ndarray
    """How likely each label is to be right."""


def find_speakers(evidence: Evidence, calibration: Calibration, least: int, most: int) -> Labelling:
    """Hints act only when the free count breaks them, so a hint that agrees with it changes nothing."""
    free = _labelled(evidence, _groups(evidence, calibration), calibration)
    found = len(np.unique(free.labels))
    if least <= found <= most:
        return free
    members = _anchors(evidence, least)
    if not members.any():
        return free
    vectors, weights = evidence.lengthened(members, calibration), evidence.heard[members]
    labels = np.unique(free.labels[members], return_inverse=True)[1]
    groups = np.full(len(members), -1)
    groups[members] = split_up(
        vectors, weights, merged_down(vectors, weights, labels, most), min(least, most)
    )
    return _labelled(evidence, groups, calibration, keep_all=True)


def _anchors(evidence: Evidence, least: int = 1) -> np.ndarray:
    """The slots to cluster: the long ones with a single voice or, where those are too few, lesser ones."""
    heard = evidence.heard > 0
    for anchors in (evidence.clear, evidence.alone & heard):
        if anchors.sum() >= least:
            return anchors
    return heard & (evidence.partners >= np.arange(len(heard)))


def _groups(evidence: Evidence, calibration: Calibration) -> np.ndarray:
    """A speaker for each slot that helps to define one, and -1 for the others."""
    anchors = _anchors(evidence)
    groups = np.full(len(anchors), -1)
    if not anchors.any():
        return groups
    vectors, heard = evidence.lengthened(anchors, calibration), evidence.heard[anchors]

    def clustered(threshold: float) -> np.ndarray:
        labels = linkage_in_blocks(vectors, heard, threshold + MOST_TIGHTER * calibration.strictness)
        return merged_alike(vectors, heard, labels, threshold, calibration.leniency, calibration.strictness)

    labels = clustered(calibration.threshold)
    if rise := _rise(group_sums(evidence.seconds[anchors], labels), calibration):
        labels = clustered(calibration.threshold + rise)
    # Noises that barely pass for speech sound like nobody, and must not add up to a person.
    seconds = group_sums((evidence.seconds * evidence.speech**2)[anchors], labels)
    enough = seconds >= _least_speech(seconds)
    groups[anchors] = np.where(enough, np.cumsum(enough) - 1, -1)[labels]
    return groups


def _rise(seconds: np.ndarray, calibration: Calibration) -> float:
    """How much more similarity to ask for, given each speaker's seconds in a first clustering.

    In a short recording a voice has varied less, and among many people two are likelier to sound alike.
    """
    shortness = np.interp(np.log(seconds.sum()), np.log(_SHORT_TO_LONG_SECONDS), [1, 0])
    doublings = _doublings(seconds)
    care = max(shortness, np.interp(doublings, np.log2(_FEW_TO_MANY_SPEAKERS), [0, 1]))
    crowd = max(doublings - 1, 0) * np.interp(seconds.sum() / 2**doublings, _AMPLE_SECONDS, [1, 0])
    return float(calibration.rise * care + calibration.crowding * crowd)


def _least_speech(seconds: np.ndarray) -> float:
    """What a group needs to count as a speaker, given each group's seconds."""
    total, usual = seconds.sum(), seconds.sum() / 2 ** _doublings(seconds)
    in_a_crowd = max(_SHARE_OF_USUAL * usual, _ENOUGH_IN_A_CROWD)
    return float(min(np.clip(_LEAST_SHARE * total, *_ENOUGH_SECONDS), in_a_crowd, seconds.max()))


def _doublings(seconds: np.ndarray) -> float:
    """Log2 of the number of speakers, where those who say little count for little."""
    shares = seconds / seconds.sum()
    return float(-shares @ np.log2(shares))


def _labelled(
    evidence: Evidence, groups: np.ndarray, calibration: Calibration, keep_all: bool = False
) -> Labelling:
    """Label every slot by its voice and its neighbours, and refit the speakers, a few times over.

    With `keep_all`, each group's most typical member stays in it, so that no speaker fades away.
    """
    alone, links, vectors, say = evidence.alone, evidence.links, evidence.vectors, evidence.say
    count, slots = max(groups.max() + 1, 1), np.arange(len(groups))
    labels, belief = np.maximum(groups, 0), (groups >= 0).astype(float)
    near = neighbours(evidence.spans, _NEAR_SLOTS, np.take(_NEAR_SECONDS, alone))
    same, different = (own / np.maximum(np.bincount(links.source, own), 1)[links.source] for own in links[2:])
    sharpness = _VOICE_WEIGHT * calibration.sharpness * calibration.reliability(evidence.heard)
    kept = None
    for _ in range(_ROUNDS):
        shares = vectors * (say * belief).astype(np.float32)[:, None]
        sums = group_sums(shares, labels, count)
        similarity = vectors @ unit(sums).T
        if kept is None:
            kept = _most_typical(groups, similarity[slots, labels]) if keep_all else slots[:0]
        # A slot must not vouch for itself, unless its speaker has little else.
        others = np.where(
            np.linalg.norm(sums[labels] - shares, axis=1, keepdims=True) > _OTHERS_SECONDS, shares, 0
        )
        similarity[slots, labels] = np.einsum("ij,ij->i", vectors, unit(sums[labels] - others))
        scores = sharpness[:, None] * similarity
        scores += votes(links, _SAME * same - _DIFFERENT * different, labels, belief, count)
        nearness = np.log(_FAR_CHANCE + votes(near, near.same, labels, belief, count))
        scores += np.take(_NEAR_WEIGHT, alone)[:, None] * nearness
        labels, belief = best_labels(scores, evidence.partners)
        moved = kept[labels[kept] != groups[kept]]
        labels[moved], belief[moved] = groups[moved], 1 / count
    return Labelling(labels, belief)


def _most_typical(groups: np.ndarray, similarity: np.ndarray) -> np.ndarray:
    order = np.flatnonzero(groups >= 0)
    order = order[np.argsort(-similarity[order], kind="stable")]
    return order[np.unique(groups[order], return_index=True)[1]]
