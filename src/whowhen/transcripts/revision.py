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
from whowhen.transcripts.merging import Words, merge, new_names, spoken, with_earlier_speakers
from whowhen.transcripts.transcript import SpokenWord, Transcript
from whowhen.turns import Diarization, Turn
from whowhen.voices.matching import ANONYMOUS

# Seconds that a word of no length gets as a turn.
_INSTANT = 0.01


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
        if self.relabelling.turns and same_turns(result, self.result):
            # It was rewritten with the new names already, perhaps in RTTM's spelling.
            result = result.renamed({token(name): name for name in self.result.speakers})
        else:
            result = self.relabelling.applied_to(result, correction)
        transcript = self.transcript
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

    def with_edits(self, bases: Sequence[Words], edits: Sequence[Words]) -> Self:
        """Apply the edits of a file, which may state its words in several ways, before and after them."""
        revision, applied = self, list[Words]()
        for base, edited in zip(bases, edits, strict=False):
            if base == edited or any(spoken(edited) == spoken(other) for other in applied):
                continue
            if any([word.text for word in edited] == [word.text for word in other] for other in applied):
                base = with_earlier_speakers(base, edited)
            revision = revision._with_edit(base, edited)
            applied.append(edited)
        return revision

    def _with_edit(self, base: Words, edited: Words) -> Self:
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
        left = {None, *_moved(self.result, moves).speakers}
        # Somebody whose turns all went to others may still have words.
        moves += [
            Move(w.start, max(w.end, w.start + _INSTANT), None, str(w.speaker))
            for w in words
            if w.speaker not in left
        ]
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


def same_turns(first: Diarization, second: Diarization) -> bool:
    """Compare two results as exactly as every format holds them."""
    one, other = (
        {(round(t.start, 3), round(t.end, 3), token(t.speaker)) for t in turns} for turns in (first, second)
    )
    return one == other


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
        rows = list(group)
        first, last = rows[0], rows[-1]
        beside = [row for row in (first - 1, last + 1) if 0 <= row < len(before) and before[row].speaker]
        # Words that were typed into a line need no turn of their own.
        if new is None or new == old or (old is None and any(after[row].speaker == new for row in beside)):
            continue
        start, end = before[first].start, max(before[last].end, before[first].start + _INSTANT)
        if number is not None:
            turn = result.turns[number]
            start = min(start, turn.start) if first == firsts[number] else start
            end = max(end, turn.end if last == lasts[number] else min(before[last + 1].start, turn.end))
        moves.append(Move(start, end, old, new))
    return moves


def _moved(result: Diarization, moves: Sequence[Move]) -> Diarization:
    """The result with the moves made. To make them a second time changes nothing."""
    turns, exclusive = result.turns, result.exclusive_turns
    for number, move in enumerate(moves):
        later = [other for other in moves[number + 1 :] if other.new == move.old and _overlap(other, move)]
        turns, exclusive = _cut(turns, move, later), exclusive and _cut(exclusive, move, later)
        if not later and not any(turn.speaker == move.new and _overlap(turn, move) for turn in turns):
            turns += (Turn(move.start, move.end, move.new),)
    return replace(result, turns=turns, exclusive_turns=exclusive)


def _cut(turns: Iterable[Turn], move: Move, later: Sequence[Move]) -> tuple[Turn, ...]:
    """Give the move's span to its new speaker, but for the turns that `later` moves give back."""
    pieces = []
    for turn in turns:
        moves = turn.speaker == move.old and _overlap(turn, move)
        if not moves or any(other.start <= turn.start and turn.end <= other.end for other in later):
            pieces.append(turn)
            continue
        start, end = max(turn.start, move.start), min(turn.end, move.end)
        parts = turn._replace(end=start), Turn(start, end, move.new), turn._replace(start=end)
        pieces += [part for part in parts if part.duration > 0]
    return tuple(pieces)


def _overlap(first: Turn | Move, second: Turn | Move) -> bool:
    return first.start < second.end and second.start < first.end
