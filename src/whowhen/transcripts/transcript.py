"""Who said what: words with their speakers, the lines that they form, and whowhen's JSON for them.

Every later release must read every earlier version of that JSON.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from whowhen.errors import InputError
from whowhen.formats import json as result_json
from whowhen.formats.json import Seconds, Stored
from whowhen.turns import Diarization, Turn

TRANSCRIPT_VERSION = 1
SEGMENT_BREAK = "\n"
_FORMAT = "whowhen-transcript"
_CLOSERS = r"""["'”’»」』)\]]*$"""
_SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bProf)[.?!…。？！؟۔।]" + _CLOSERS)
_CLAUSE_END = re.compile(r"[,;:–—、，；：،]" + _CLOSERS)
# Seconds.
_LONG_PAUSE, _LONG_LINE = 3.0, 30.0


class Word(NamedTuple):
    """One recognised word, from `start` to `end` in seconds."""

    start: float
    end: float
    text: str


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
    pinned: bool = field(default=False, repr=False, compare=False, kw_only=True)
    """Whether the words that have a speaker were heard in that speaker's turn or channel alone."""
    speakers_final: bool = field(default=False, repr=False, compare=False, kw_only=True)
    """Whether the words' speakers are settled, so that `attribute` leaves them."""
    turns: tuple[Turn, ...] = field(default=(), repr=False, compare=False, kw_only=True)
    """The turns that gave the words their speakers, which tell of pauses and overlap."""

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
        too_long = length > 3 * _LONG_LINE or (length > _LONG_LINE and last.ends_sentence)
        if word.speaker != last.speaker or word.start - last.end > _LONG_PAUSE or too_long:
            yield words[first:index]
            first = index
    if words:
        yield words[first:]


class _StoredWord(Stored):
    start: Seconds
    end: Seconds
    text: str
    speaker: str | None = None
    before: Literal["", " ", "\n"] = " "


class _StoredLine(Stored):
    words: list[_StoredWord]


class StatedLine(Stored):
    """What a line says of itself, which is where people edit rather than in its words."""

    start: Seconds = 0
    speaker: str | None = None
    text: str = ""


class _StatedLines(Stored):
    lines: list[StatedLine]


class _StoredTranscript(Stored):
    name: str | None = None
    duration: Seconds | None = None
    language: str | None = None
    complete: bool = True
    notes: tuple[str, ...] = ()
    pinned: bool = False
    lines: list[_StoredLine]


class _DownloadedWords(Stored):
    language: str | None = None
    words: list[_StoredWord] | None = None


def as_dict(transcript: Transcript) -> dict[str, Any]:
    return {
        "format": _FORMAT,
        "version": TRANSCRIPT_VERSION,
        "name": transcript.name,
        "duration": transcript.duration,
        "language": transcript.language,
        "complete": transcript.complete,
        "notes": transcript.notes,
        **({"pinned": True} if transcript.pinned else {}),
        "speakers": transcript.speakers,
        "lines": [
            line._asdict() | {"words": [word._asdict() for word in line.words]} for line in transcript.lines
        ],
    }


def is_whowhen_json(document: Any) -> bool:
    return isinstance(document, dict) and document.get("format") in (_FORMAT, "whowhen")


def from_dict(values: dict[str, Any], path: Path) -> Transcript:
    """The lines' own times and text are left unread, since the words give them."""
    if values["format"] != _FORMAT:
        transcript = parse_download(json.dumps(values), path)[1] if "words" in values else None
        if transcript is None:
            raise InputError(f"{path}: holds speakers' turns, and no words")
        return transcript
    document = _StoredTranscript.read(values, TRANSCRIPT_VERSION, path)
    return Transcript(
        _spoken(word for line in document.lines for word in line.words),
        document.name or path.stem,
        document.duration,
        document.language,
        document.notes,
        document.complete,
        pinned=document.pinned,
    )


def stated_lines(values: dict[str, Any], path: Path) -> list[StatedLine]:
    return _StatedLines.read(values, TRANSCRIPT_VERSION, path).lines


def as_download(result: Diarization, transcript: Transcript | None) -> dict[str, Any]:
    """Return the document that the player downloads: a result's JSON, with any words and their speakers."""
    document = result_json.as_dict(result)
    if transcript is not None:
        document |= {"language": transcript.language, "words": [word._asdict() for word in transcript.words]}
    return document


def parse_download(text: str, path: Path) -> tuple[Diarization, Transcript | None]:
    """Read what `as_download` gives. `path` is where it came from, for messages."""
    result = result_json.parse_text(text, path)
    document = _DownloadedWords.read(result_json.loads(text, path), result_json.JSON_VERSION, path)
    if document.words is None:
        return result, None
    return result, Transcript(
        _spoken(document.words),
        result.name,
        result.duration,
        document.language,
        complete=result.complete,
        turns=result.turns,
    )


def _spoken(words: Iterable[_StoredWord]) -> tuple[SpokenWord, ...]:
    return tuple(
        SpokenWord(word.start, max(word.start, word.end), word.text, word.speaker, word.before)
        for word in words
        if word.text.strip()
    )
