"""Transcripts with `Name: text` on each line."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from whowhen.errors import InputError
from whowhen.formats.text import normalized, one_line, read_text

_TIMESTAMP = re.compile(r"[\[(]\d{1,3}(?::\d\d){1,2}(?:[.,]\d+)?[\])]|^\s*+\d{1,3}(?::\d\d){1,2}(?:[.,]\d+)?")
_ASIDE = re.compile(r"\[[^\[\]]{0,80}\]")
# Neither 10:30 nor https:// opens a turn.
_LABEL = re.compile(r"([^:：?!。]{1,60})(?!(?<=\d):\d\d\b|://)[:：](.*)")
_MAX_NAME_WORDS = 6


class Line(NamedTuple):
    speaker: str
    text: str


def read_transcript(path: str | os.PathLike[str]) -> list[Line]:
    if not (lines := parse_transcript(read_text(Path(path)))):
        raise InputError(f"{path}: has no line of the form 'Name: text'")
    return lines


def parse_transcript(text: str) -> list[Line]:
    """A line with no name continues the turn above. Titles, timestamps and [asides] are left out."""
    rows = [_TIMESTAMP.sub("", row).strip() for row in normalized("NFC", text).splitlines()]
    labelled = [_labelled(row) for row in rows]
    uses = Counter(line.speaker.casefold() for line in labelled if line)
    spellings: dict[str, str] = {}
    turns: list[tuple[str, list[str]]] = []
    for row, line in zip(rows, labelled, strict=True):
        if line and (uses[line.speaker.casefold()] > 1 or not _reads_as_a_phrase(line.speaker)):
            turns.append((spellings.setdefault(line.speaker.casefold(), line.speaker), [line.text]))
        elif turns:
            turns[-1][1].append(row)
    return [Line(speaker, " ".join(_ASIDE.sub(" ", " ".join(parts)).split())) for speaker, parts in turns]


def _labelled(row: str) -> Line | None:
    if not (match := _LABEL.fullmatch(row)):
        return None
    # Lists, quotes and bold type from Markdown are no part of a name.
    name = match[1].lstrip("-–•>*_ \t").rstrip("*_ \t")
    return Line(one_line(name), match[2]) if 1 <= len(name.split()) <= _MAX_NAME_WORDS else None


def _reads_as_a_phrase(label: str) -> bool:
    """As in "Here is the thing: ...". Names are short, or end in a capitalised word."""
    words = label.split()
    return len(words) > 2 and words[-1].islower()
