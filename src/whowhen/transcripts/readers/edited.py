"""Reading our own text, subtitles and JSON after a person has edited them, for `merging`.

Unlike the other readers, this one drops nothing: what somebody typed is part of the transcript. A word has
the time of its line, unless the file gives it one, and no speaker where its line or cue shows no name.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from whowhen.errors import InputError
from whowhen.formats.json import loads
from whowhen.formats.text import as_seen, one_line, seconds
from whowhen.transcripts.merging import split_text, split_words
from whowhen.transcripts.phrases import tokens
from whowhen.transcripts.readers import subtitles
from whowhen.transcripts.transcript import SpokenWord, Transcript, from_dict, is_whowhen_json, stated_lines

_STAMP = re.compile(r"\[(\d{1,4}(?::[0-5]\d){1,2}(?:[.,]\d{1,3})?)\]\s*")
_LABEL = re.compile(r"([^:：?!]{1,80}?)\s*(?:：|:(?![\d/]))\s*")
_DASH = re.compile(r"^[-–]\s+")
_MAX_NAME_WORDS = 6


class _Row(NamedTuple):
    start: float
    text: str
    opens_line: bool
    """Whether a name may stand at its start."""
    sure: bool = False
    """Whether whowhen would have put a name there."""


def looks_like_our_text(text: str) -> bool:
    rows = [row for row in text.split("\n") if row.strip()]
    return sum(_STAMP.match(row) is not None for row in rows) > len(rows) / 2


def readings(
    text: str, path: Path, transcript: Transcript, names: Iterable[str] = ()
) -> list[list[SpokenWord]]:
    """Return the file's words, once for each way in which it states them or their speakers.

    JSON has words and also lines, and WebVTT has voice tags and also visible names. People edit either.
    The `transcript`, and any other `names`, tell names from speech.
    """
    speakers = list(dict.fromkeys([*transcript.speakers, *names]))
    if text.lstrip().startswith("{") or path.suffix.lower() == ".json":
        if not is_whowhen_json(document := loads(text, path)):
            raise InputError(f"{path}: is no longer whowhen's JSON")
        lines = [split_text(line.text, line.start, line.speaker) for line in stated_lines(document, path)]
        return [split_words(from_dict(document, path).words), [word for line in lines for word in line]]
    if path.suffix.lower() == ".txt":
        return [_words(_text_rows(text, speakers, transcript.text), speakers, transcript.text)]
    cues = subtitles.shown_cues(text, path)
    rows = [
        _Row(cue.start, _DASH.sub("", row), number == 0 or _DASH.match(row) is not None)
        for cue in cues
        for number, row in enumerate(cue.rows)
    ]
    words, voices = _words(rows, speakers, transcript.text), {cue.start: cue.voice for cue in cues}
    return [
        words,
        [word._replace(speaker=voices[word.start]) for word in words] if any(voices.values()) else [],
    ]


def _text_rows(text: str, speakers: Sequence[str], speech: str) -> list[_Row]:
    """A row with no time goes on with the time above. Above the first line, what was not said is a title."""
    rows: list[_Row] = []
    stamped = looks_like_our_text(text)
    for row in filter(None, map(str.strip, text.split("\n"))):
        if stamp := _STAMP.match(row):
            rows.append(_Row(seconds(stamp[1], "time"), row[stamp.end() :], True, bool(speakers)))
        elif rows or not stamped or _known_name(row, speakers) or _was_mostly_said(row, speech):
            rows.append(_Row(rows[-1].start if rows else 0.0, row, True))
    return rows


def _was_mostly_said(text: str, speech: str) -> bool:
    said, pairs = set(pairwise(tokens(speech))), list(pairwise(tokens(text)))
    return sum(pair in said for pair in pairs) > len(pairs) / 2


def _words(rows: Sequence[_Row], speakers: Sequence[str], speech: str) -> list[SpokenWord]:
    labels = [_LABEL.match(row.text) for row in rows]
    uses = Counter(label[1] for label in labels if label)
    spoken = f" {' '.join(tokens(speech))} "

    def is_name(label: re.Match[str], row: _Row) -> bool:
        parts = label[1].split()
        if not row.opens_line or not 1 <= len(parts) <= _MAX_NAME_WORDS * (1 + row.sure):
            return False
        if not row.sure and uses[label[1]] == 1 and len(parts) > 1 and parts[-1].islower():
            return False
        # In "My advice: wait", the words before the colon were said just before those after it.
        said = f" {' '.join(tokens(label[1]) + tokens(row.text[label.end() :])[:2])} " in spoken
        return not said or (uses[label[1]] > 1 and label[0].strip() not in speech)

    words: list[SpokenWord] = []
    speaker = None
    for row, label in zip(rows, labels, strict=True):
        text = row.text
        if known := _known_name(text, speakers):
            speaker, text = known
        elif label and is_name(label, row):
            speaker, text = one_line(as_seen(label[1])), text[label.end() :]
        elif row.opens_line and not (words and words[-1].speaker != speaker):
            # A name on a row of its own waits for its words.
            speaker = None
        words += split_text(text, row.start, speaker)
    return words


def _known_name(row: str, speakers: Iterable[str]) -> tuple[str, str] | None:
    """The speaker whose name opens a row, and the rest. Such a name may hold anything, even a colon."""
    for speaker in speakers if ":" in row else ():
        for spelling in (one_line(speaker), one_line(speaker).translate(subtitles.SRT_LOOKALIKES)):
            if row.startswith(f"{spelling}:"):
                return speaker, row[len(spelling) + 1 :]
    return None
