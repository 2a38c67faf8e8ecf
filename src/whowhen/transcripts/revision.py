"""A recording's turns and words as people have left them, and the steps that change them.

New names and moved lines are held apart from the turns, so that they also apply to a new result.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from whowhen.formats.text import token
from whowhen.transcripts.attribution import attribute, follow_turns, seconds_within, turn_numbers
from whowhen.transcripts.merging import Words, merge, new_names
from whowhen.transcripts.transcript import SpokenWord, Transcript
from whowhen.turns import Diarization, Turn
from whowhen.voices.matching import ANONYMOUS


class Move(NamedTuple):
    """A span that a person took from one speaker, or from nobody, and gave to another."""

    start: float
    end: float
    old: str | None
    new: str


@dataclass(frozen=True)
class Relabelling:
    """What people changed about the speakers, by editing a transcript or with `--rename`."""

    names: tuple[tuple[str, str], ...] = ()
    """Each label that somebody has had, with their name now."""
    moves: tuple[Move, ...] = ()
    turns: tuple[Turn, ...] = ()
    """When the named people speak, by which they are found in another result."""
    correction: str = ""
    """The checksum of the corrected result that all this came after, if there was one."""

    def applied_to(self, result: Diarization, correction: str = "") -> Diarization:
        """Return the result with the new names and moves. A later correction gets only missing names."""
        if not self.turns:
            return result
        theirs, ours, names = result.spans(), Diarization(self.turns).spans(), {}
        same = _same_people(theirs, ours)
        for label, name in same.items():
            if ANONYMOUS.fullmatch(label) and name in dict(self.names).values() and name not in theirs:
                names[label] = name
        if correction not in ("", self.correction):
            return result.renamed(names)
        # RTTM has no spaces in names.
        labels = {token(label): label for label in theirs}
        for old, new in self.names:
            for label in filter(None, (labels.get(token(old)), labels.get(token(new)))):
                if new in ours and _share(theirs[label], ours[new]) > 0.5:
                    names[label] = new
        today = {name: names.get(label, label) for label, name in same.items() if ANONYMOUS.fullmatch(name)}
        return _moved(result.renamed(names), _renamed_moves(self.moves, today))


@dataclass(frozen=True)
class Revision:
    result: Diarization
    transcript: Transcript | None = None
    """The words, with the speakers that they have in `result`."""
    relabelling: Relabelling = Relabelling()
    correction: str = ""
    """The checksum of the corrected result that `result` stems from, if there is one."""

    def on(self, result: Diarization, correction: str) -> Self:
        """Return this revision with the turns of another result."""
        result, transcript = self.relabelling.applied_to(result, correction), self.transcript
        transcript = transcript and follow_turns(transcript, self.result, result)
        return replace(self, result=result, transcript=transcript, correction=correction)

    def with_words(self, words: Transcript) -> Self:
        return replace(self, transcript=attribute(words, self.result))

    def renamed(self, names: Mapping[str, str]) -> Self:
        if not names:
            return self
        earlier, transcript = self._current_relabelling(), self.transcript
        if transcript:
            words = (
                w._replace(speaker=w.speaker and names.get(w.speaker, w.speaker)) for w in transcript.words
            )
            transcript = replace(transcript, words=tuple(words))
        pairs = dict.fromkeys([*((old, names.get(new, new)) for old, new in earlier.names), *names.items()])
        return self._relabelled(
            self.result.renamed(names), transcript, pairs, _renamed_moves(earlier.moves, names)
        )

    def with_download(self, result: Diarization, base: Words, edited: Words) -> Self:
        """Take the player's turns and the speakers of its words, and the edits that it made to `base`."""
        transcript = follow_turns(self.transcript or Transcript(), self.result, result)
        merged = merge(transcript.words, base, edited)
        words = tuple(word._replace(speaker=now or word.speaker) for word, _, now in merged)
        return replace(self, result=result, transcript=replace(transcript, words=words))

    def with_edits(self, base: Words, edited: Words) -> Self:
        """Apply the edits that made `edited` of `base`: words, names, and the speakers of lines."""
        transcript = self.transcript or Transcript()
        merged = merge(transcript.words, base, edited)
        names, given = new_names(merged)
        words = tuple(word for word, _, _ in merged)
        revision = replace(self, transcript=replace(transcript, words=words)).renamed(names)
        return revision._with_speakers(given)

    def _with_speakers(self, given: Sequence[str | None]) -> Self:
        """Give words other speakers, and their part of the turns with them."""
        transcript = self.transcript or Transcript()
        words: list[SpokenWord] = []
        for word, speaker in zip(transcript.words, given, strict=True):
            words.append(
                word._replace(speaker=speaker or word.speaker or (words[-1].speaker if words else None))
            )
        moves = _moves_between(transcript.words, words, self.result)
        transcript, earlier = replace(transcript, words=tuple(words)), self._current_relabelling()
        if not moves:
            return replace(self, transcript=transcript)
        return self._relabelled(
            _moved(self.result, moves), transcript, earlier.names, [*earlier.moves, *moves]
        )

    def _current_relabelling(self) -> Relabelling:
        """A later correction has its own word on the speakers, so the earlier moves end with it."""
        if self.correction in ("", self.relabelling.correction):
            return self.relabelling
        return Relabelling(self.relabelling.names)

    def _relabelled(
        self,
        result: Diarization,
        transcript: Transcript | None,
        names: Iterable[tuple[str, str]],
        moves: Sequence[Move],
    ) -> Self:
        # The result that these are applied to later still has the moved spans under their old speakers.
        turns = (*result.turns, *(Turn(start, end, old) for start, end, old, _ in moves if old))
        relabelling = Relabelling(tuple(names), tuple(moves), turns, self.correction)
        return replace(self, result=result, transcript=transcript, relabelling=relabelling)


def _share(spans: np.ndarray, others: np.ndarray) -> float:
    return float(seconds_within(others, spans).sum() / max(np.diff(spans).sum(), 1e-9))


def _same_people(first: Mapping[str, np.ndarray], second: Mapping[str, np.ndarray]) -> dict[str, str]:
    """The speakers of two results who each have most of the other's time."""
    same = {}
    for label, spans in first.items():
        shares = {name: min(_share(spans, other), _share(other, spans)) for name, other in second.items()}
        if max(shares.values(), default=0) > 0.5:
            same[label] = max(shares, key=shares.__getitem__)
    return same


def _renamed_moves(moves: Iterable[Move], names: Mapping[str, str]) -> list[Move]:
    return [
        Move(start, end, old and names.get(old, old), names.get(new, new)) for start, end, old, new in moves
    ]


def _moves_between(before: Words, after: Words, result: Diarization) -> list[Move]:
    """The spans that go with the words whose speaker differs. A turn's first and last word take its edges."""
    numbers, moves = turn_numbers(before, result), []
    lasts = {number: row for row, number in enumerate(numbers)}
    firsts = {number: row for row, number in reversed(list(enumerate(numbers)))}
    for (number, old, new), group in groupby(
        range(len(before)), lambda row: (numbers[row], before[row].speaker, after[row].speaker)
    ):
        first, *_ = rows = list(group)
        last, neighbours = rows[-1], (*after[max(first - 1, 0) : first], *before[rows[-1] + 1 : rows[-1] + 2])
        # Words that were typed into a line need no turn of their own.
        if new is None or new == old or (old is None and any(word.speaker == new for word in neighbours)):
            continue
        start, end = before[first].start, max(before[last].end, before[first].start + 0.01)
        if number is not None:
            turn = result.turns[number]
            start = min(start, turn.start) if first == firsts[number] else start
            end = max(end, turn.end if last == lasts[number] else min(before[last + 1].start, turn.end))
        moves.append(Move(start, end, old, new))
    return moves


def _moved(result: Diarization, moves: Iterable[Move]) -> Diarization:
    turns, exclusive = list(result.turns), result.exclusive_turns and list(result.exclusive_turns)
    for move in moves:
        turns, exclusive = _cut(turns, move), exclusive and _cut(exclusive, move)
        if not any(who == move.new and start < move.end and move.start < end for start, end, who, _ in turns):
            turns.append(Turn(move.start, move.end, move.new))
    return replace(
        result, turns=tuple(turns), exclusive_turns=None if exclusive is None else tuple(exclusive)
    )


def _cut(turns: Iterable[Turn], move: Move) -> list[Turn]:
    pieces = []
    for turn in turns:
        if turn.speaker != move.old or turn.end <= move.start or move.end <= turn.start:
            pieces.append(turn)
            continue
        start, end = max(turn.start, move.start), min(turn.end, move.end)
        parts = turn._replace(end=start), Turn(start, end, move.new), turn._replace(start=end)
        pieces += [part for part in parts if part.duration > 0]
    return pieces
