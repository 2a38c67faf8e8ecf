"""Which known voice, if any, each speaker is, and putting the names on a result.

The counting model says how similar a usual speaker and voiceprint must be. It knows nothing of how many
strangers a library holds, so the allowances for short speech and for the cohort are made here.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from whowhen.algorithms.clustering import l2_normalise
from whowhen.checksums import digest
from whowhen.errors import UsageError
from whowhen.formats.text import as_seen, one_line
from whowhen.intervals import intersection
from whowhen.models.counting import CentroidJudge
from whowhen.turns import CLOSE_CALL, Diarization, ModelId

LEAST_SECONDS = 1.0
# Little speech gives a noisy embedding, and lower similarities. Below the floor, allowing for that lets
# strangers in. A score equals the similarity for a long speaker, a usual voiceprint and a usual cohort.
_FLOOR_SECONDS, _SPEAKER_POWER = 3.0, 1.5
# The cohort is the nearest other voices. Where they too are near, as in one room or in a large library,
# being near means less. Voices that nobody enrolled belong to it too: far ones, but near on a telephone.
_COHORT_SIZE, _COHORT_WEIGHT = 3, 0.6
# These are shares of the similarity at which the counting model gives even odds.
_UNSEEN_IMPOSTOR, _USUAL_IMPOSTOR, _NEAREST_IMPOSTOR = 0.44, 0.51, 0.91
# How far above the threshold a second speaker must score to share a name with the first.
_MERGE_MARGIN = 0.05
# How far below it an unclaimed voice may be, and still hide in a speaker who is two people.
_HIDDEN_MARGIN = 0.3
TWO_IN_ONE_RECORDING = 0.1
"""Odds of one person below which two voices from one recording count as two."""
ANONYMOUS = re.compile(r"SPEAKER_\d+")


class Voiceprint(NamedTuple):
    name: str
    embedding: np.ndarray
    seconds: float
    """The speech behind the embedding."""
    narrowband: bool = False
    """All of it came over a telephone line."""

    def to_bytes(self) -> bytes:
        """The embedding, as a library stores it."""
        return self.embedding.astype("<f4").tobytes()

    @classmethod
    def from_bytes(cls, name: str, embedding: bytes, seconds: float, narrowband: int) -> "Voiceprint":
        return cls(name, np.frombuffer(embedding, "<f4"), seconds, bool(narrowband))


class Match(NamedTuple):
    nearest: int
    """The index of the most similar voiceprint."""
    score: float
    accepted: bool


def pooled(name: str, prints: Sequence[Voiceprint], most_seconds: float = np.inf) -> Voiceprint:
    """One voiceprint from several, none of which weighs more than `most_seconds`."""
    seconds = [voiceprint.seconds for voiceprint in prints]
    embedding = l2_normalise(np.minimum(seconds, most_seconds) @ embeddings_of(prints)).astype(np.float32)
    return Voiceprint(name, embedding, sum(seconds), all(voiceprint.narrowband for voiceprint in prints))


def embeddings_of(prints: Sequence[Voiceprint]) -> np.ndarray:
    """(voiceprints, dimensions) unit vectors."""
    return np.array([voiceprint.embedding for voiceprint in prints])


def voiceprints_of(result: Diarization) -> list[Voiceprint]:
    totals = result.totals
    return [Voiceprint(who, result.voices[who], totals[who]) for who in totals if who in result.voices]


def check_model(theirs: ModelId, ours: ModelId | None) -> None:
    if ours is None or theirs.sha256 != ours.sha256:
        using = ours and ours.name
        raise UsageError(
            f"the known voices were made by the voice model {theirs.name}, and mean nothing to "
            f"{'another of that name' if using == theirs.name else using or 'this engine'}; "
            f"use --voice-model {theirs.name}, or enrol them again"
        )


@dataclass(frozen=True, eq=False)
class KnownVoices:
    """Voiceprints from one embedding model, as `Diarizer.enrol` makes them. Several may have one name."""

    model: ModelId
    threshold: float
    prints: tuple[Voiceprint, ...]
    judge: CentroidJudge

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(voiceprint.name for voiceprint in self.prints))

    @property
    def checksum(self) -> str:
        prints = [voiceprint._replace(embedding=voiceprint.embedding.tolist()) for voiceprint in self.prints]
        return digest(self.threshold, prints)

    def named(self, result: Diarization, least: int = 1, kept: Collection[str] = ()) -> Diarization:
        """The result with the names of those who are in it, and no fewer than `least` speakers.

        The speakers in `kept` keep their labels.
        """
        self.check(result)
        matches = self.matches(voiceprints_of(result), len(result.speakers) - least)
        names = {who: self.prints[match.nearest].name for who, match in matches.items() if match.accepted}
        # Any two speakers who might be one then include a known person, whom the other one is not.
        strangers = [match for match in matches.values() if match.score < self.threshold]
        all_told_apart = len(strangers) <= 1 and len(names) + len(strangers) == len(result.speakers)
        if all_told_apart and result.runner_up and result.runner_up < len(result.speakers):
            result = _without_close_call(result)
        return with_names(result, names | {speaker: speaker for speaker in kept}, self.names)

    def check(self, result: Diarization) -> None:
        if result.turns and not result.voices:
            raise UsageError(f"{result.name}: this result holds no speaker embeddings; --voices stores them")
        if result.made_by:
            check_model(self.model, result.made_by.models.get("voice"))

    def told_apart(
        self, result: Diarization, most: int, recount: Callable[[int], Diarization]
    ) -> Diarization:
        """Add speakers for as long as each proves to be another known voice: an engine merges similar ones.

        Then settle a close call for one more, if that parts a stranger from a known voice. `recount` gives
        the result for a number of speakers.
        """
        while len(result.speakers) < most and self._may_hide_another(result):
            finer = recount(len(result.speakers) + 1)
            if not self._present(finer) > self._present(result):
                break
            result = finer
        if result.runner_up and len(result.speakers) < result.runner_up <= most and self._present(result):
            finer = recount(result.runner_up)
            if self._present(finer) >= self._present(result) and self._named_a_stranger(result, finer):
                return finer
        return result

    def matches(self, speakers: Sequence[Voiceprint], merges: int = 0) -> dict[str, Match]:
        """Each speaker is the nearest voiceprint or nobody. At most `merges` get a name that is taken."""
        speakers = [speaker for speaker in speakers if speaker.seconds >= LEAST_SECONDS]
        if not speakers or not self.prints:
            return {}
        nearest, scores = self._scores(speakers)
        matches, taken = {}, set()
        for index in np.argsort(-scores, kind="stable"):
            name, score = self.prints[nearest[index]].name, float(scores[index])
            again = name in taken
            accepted = (
                score >= self.threshold + _MERGE_MARGIN and merges > 0 if again else score >= self.threshold
            )
            if accepted:
                taken.add(name)
                merges -= again
            matches[speakers[index].name] = Match(int(nearest[index]), score, accepted)
        return matches

    def _scores(self, speakers: Sequence[Voiceprint]) -> tuple[np.ndarray, np.ndarray]:
        """Each speaker's nearest voiceprint, and the similarity, allowing for lengths and the cohort."""
        similarity, even = self._similarity(speakers), self.judge.similarity_at(1)
        far, usual, near = even * _UNSEEN_IMPOSTOR, even * _USUAL_IMPOSTOR, even * _NEAREST_IMPOSTOR
        nearest = similarity.argmax(axis=1)
        other_prints = np.where(self._names == self._names[nearest, None], -1, similarity)
        # A speaker who is as near as that may be the same person, split in two.
        other_speakers = similarity[:, nearest].T.copy()
        other_speakers[(other_speakers > near) | np.eye(len(speakers), dtype=bool)] = -1
        unseen = [near if self.prints[index].narrowband else far for index in nearest]
        missing = np.tile(unseen, (_COHORT_SIZE, 1)).T
        cohort = np.sort(np.hstack([other_prints, other_speakers, missing]))[:, -_COHORT_SIZE:]
        expected = self._reliability([speaker.seconds for speaker in speakers]) ** _SPEAKER_POWER
        enrolled = [min(self.prints[index].seconds, self.judge.USUAL_SECONDS) for index in nearest]
        expected *= self._reliability(enrolled) / self._reliability([self.judge.USUAL_SECONDS])
        crowding = np.minimum(cohort, near).mean(axis=1) - usual
        return nearest, similarity.max(axis=1) / expected - _COHORT_WEIGHT * crowding

    def _similarity(self, speakers: Sequence[Voiceprint]) -> np.ndarray:
        return embeddings_of(speakers) @ self._embeddings.T

    @cached_property
    def _embeddings(self) -> np.ndarray:
        return embeddings_of(self.prints)

    @cached_property
    def _names(self) -> np.ndarray:
        return np.array([voiceprint.name for voiceprint in self.prints], object)

    def _present(self, result: Diarization) -> set[str]:
        matches = self.matches(voiceprints_of(result)).values()
        return {self.prints[match.nearest].name for match in matches if match.accepted}

    def _named_a_stranger(self, result: Diarization, finer: Diarization) -> bool:
        """Whether a part of some speaker who gets a name in `result` is plainly nobody known."""
        whole, parts = self.matches(voiceprints_of(result)), self.matches(voiceprints_of(finer))
        limit = min(self.judge.similarity_at(TWO_IN_ONE_RECORDING), self.threshold)
        return any(
            part in parts and parts[part].score < limit and speaker in whole and whole[speaker].accepted
            for part, speaker in main_labels(finer, result)
        )

    def _may_hide_another(self, result: Diarization) -> bool:
        if not (speakers := voiceprints_of(result)) or not self.prints:
            return False
        near = np.flatnonzero(self._similarity(speakers).max(axis=0) > self.threshold - _HIDDEN_MARGIN)
        return bool({self.prints[index].name for index in near} - self._present(result))

    def _reliability(self, seconds: Sequence[float]) -> np.ndarray:
        return self.judge.calibration.reliability(np.maximum(seconds, _FLOOR_SECONDS))


def as_name(text: str) -> str:
    """One line of text that any file can hold, though a file's name may be no valid text."""
    return one_line(as_seen(text.encode(errors="replace").decode()))


def with_names(result: Diarization, names: Mapping[str, str], reserved: Collection[str] = ()) -> Diarization:
    """Speakers who get one name become one. The others keep their labels, unless somebody is called so."""
    taken = {*names.values(), *reserved}
    numbered = (f"SPEAKER_{n:02d}" for n in count())
    free = (label for label in numbered if label not in taken and label not in result.speakers)
    labels = {old: names.get(old) or (next(free) if old in taken else old) for old in result.speakers}
    if len(set(labels.values())) == len(labels):
        return result.renamed(labels)
    sums: dict[str, np.ndarray] = {}
    for speaker, seconds in result.totals.items():
        if speaker in result.voices:
            sums[labels[speaker]] = sums.get(labels[speaker], 0) + seconds * result.voices[speaker]
    merged = _without_close_call(result).renamed(labels).bridged(0)
    return replace(merged, voices={name: l2_normalise(total) for name, total in sums.items()})


def _without_close_call(result: Diarization) -> Diarization:
    notes = tuple(note for note in result.notes if not note.startswith(CLOSE_CALL))
    return replace(result, notes=notes, runner_up=None)


def with_names_from(result: Diarization, named: Diarization, names: Collection[str]) -> Diarization:
    """Name the anonymous speakers of `result` after whoever `named` has for most of their time.

    `result` may be somebody's correction, so its speakers stay apart, and its own names stay.
    """
    given: dict[str, str] = {}
    for speaker, name in main_labels(result, named):
        taken = (*given.values(), *result.speakers)
        if ANONYMOUS.fullmatch(speaker) and speaker not in given and name in names and name not in taken:
            given[speaker] = name
    return result.renamed(given)


def main_labels(result: Diarization, other: Diarization) -> list[tuple[str, str]]:
    """Each speaker of `result` with any label that `other` has for most of their time, the longest first."""
    theirs = other.spans()
    claims = [
        (shared, speaker, label)
        for speaker, spoken in result.spans().items()
        for label, spans in theirs.items()
        if (shared := np.diff(intersection(spoken, spans)[0]).sum()) > np.diff(spoken).sum() / 2
    ]
    return [(speaker, label) for _, speaker, label in sorted(claims, reverse=True)]
