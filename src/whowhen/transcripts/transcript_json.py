"""whowhen's JSON for a transcript. Every later release must read every earlier version."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from whowhen.errors import InputError
from whowhen.formats.json import Seconds
from whowhen.transcripts.transcript import SpokenWord, Transcript

TRANSCRIPT_VERSION = 1
_FORMAT = "whowhen-transcript"


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)


class _Word(_Record):
    start: Seconds
    end: Seconds
    text: str
    speaker: str | None = None
    before: Literal["", " ", "\n"] = " "


class _Line(_Record):
    words: list[_Word]


class _Document(_Record):
    name: str | None = None
    duration: Seconds | None = None
    language: str | None = None
    complete: bool = True
    notes: tuple[str, ...] = ()
    lines: list[_Line]


def as_dict(transcript: Transcript) -> dict[str, Any]:
    return {
        "format": _FORMAT,
        "version": TRANSCRIPT_VERSION,
        "name": transcript.name,
        "duration": transcript.duration,
        "language": transcript.language,
        "complete": transcript.complete,
        "notes": transcript.notes,
        "speakers": transcript.speakers,
        "lines": [
            line._asdict() | {"words": [word._asdict() for word in line.words]} for line in transcript.lines
        ],
    }


def is_ours(document: Any) -> bool:
    return isinstance(document, dict) and document.get("format") in (_FORMAT, "whowhen")


def from_dict(values: dict[str, Any], path: Path) -> Transcript:
    """The lines' own times and text are left unread, since the words give them."""
    if values["format"] != _FORMAT:
        raise InputError(f"{path}: holds speakers' turns, and no words")
    if (version := values.get("version")) != TRANSCRIPT_VERSION:
        raise InputError(f"{path}: has version {version!r}, and this whowhen reads {TRANSCRIPT_VERSION}")
    try:
        document = _Document.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    words = (
        SpokenWord(word.start, max(word.start, word.end), word.text, word.speaker, word.before)
        for line in document.lines
        for word in line.words
        if word.text.strip()
    )
    name = document.name or path.stem
    return Transcript(
        tuple(words), name, document.duration, document.language, document.notes, document.complete
    )
