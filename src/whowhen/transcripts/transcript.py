"""Who said what: words with their speakers, and the lines that they form."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

SEGMENT_BREAK = "\n"
_CLOSERS = r"""["'”’»」』)\]]*$"""
_SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bProf)[.?!…。？！؟۔।]" + _CLOSERS)
_CLAUSE_END = re.compile(r"[,;:–—、，；：،]" + _CLOSERS)
# Seconds.
_LONG_PAUSE, _LONG_LINE = 3.0, 30.0


class SpokenWord(NamedTuple):
    start: float
    end: float
    text: str
    speaker: str | None = None
    before: str = " "
    """What parts it from the last word: a space, nothing, or a line feed if it opens a segment or cue."""

    @property
    def ends_sentence(self) -> bool:
        return _SENTENCE_END.search(self.text[-12:]) is not None

    @property
    def ends_clause(self) -> bool:
        return _CLAUSE_END.search(self.text[-12:]) is not None


class Segment(NamedTuple):
    """Words that one speaker says in a row: a line of text, or a subtitle."""

    start: float
    end: float
    speaker: str | None
    text: str
    words: tuple[SpokenWord, ...]

    @classmethod
    def of(cls, words: Sequence[SpokenWord]) -> "Segment":
        start, end = min(word.start for word in words), max(word.end for word in words)
        return cls(start, end, words[0].speaker, joined(words), tuple(words))


@dataclass(frozen=True)
class Transcript:
    """One recording's words, in the order of speaking. A recogniser's have None for their speaker."""

    words: tuple[SpokenWord, ...] = ()
    name: str = "audio"
    duration: float | None = None
    """Length of the recording in seconds, where known."""
    language: str | None = None
    notes: tuple[str, ...] = ()
    complete: bool = True
    """False if the audio ended before its header said that it would."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "words", tuple(self.words))
        object.__setattr__(self, "notes", tuple(self.notes))

    @property
    def text(self) -> str:
        return joined(self.words)

    @property
    def speakers(self) -> tuple[str, ...]:
        """Labels in order of first appearance."""
        return tuple(dict.fromkeys(word.speaker for word in self.words if word.speaker is not None))

    @cached_property
    def lines(self) -> tuple[Segment, ...]:
        """A line ends at a change of speaker or a long pause; a long one, also where its sentence does."""
        return tuple(map(Segment.of, _lines(self.words)))


def joined(words: Sequence[SpokenWord]) -> str:
    return "".join(" " * bool(word.before) + word.text for word in words).lstrip()


def _lines(words: Sequence[SpokenWord]) -> Iterator[Sequence[SpokenWord]]:
    first = 0
    for index in range(1, len(words)):
        last, word = words[index - 1], words[index]
        length = word.start - words[first].start
        if (
            word.speaker != last.speaker
            or word.start - last.end > _LONG_PAUSE
            or (length > _LONG_LINE and last.ends_sentence)
            or length > 3 * _LONG_LINE
        ):
            yield words[first:index]
            first = index
    if words:
        yield words[first:]
