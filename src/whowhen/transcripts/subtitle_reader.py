"""Reading SubRip and WebVTT."""

import re
from html import unescape
from pathlib import Path

from whowhen.formats.text import line_error, seconds, span
from whowhen.transcripts.phrases import Phrase, Piece

_TIMING = re.compile(r"\s*(-?\d[\d:.,]*)\s*-->\s*(\S*)")
_INNER_TIME = re.compile(r"<((?:\d{1,4}:)?[0-5]\d:[0-5]\d\.\d{3})>")
_TAG = re.compile(r"</?(?:[bcisuv]|font|lang|ruby|rt)(?:[. ][^<>]{0,200})?>", re.IGNORECASE)
_SRT_STYLE = re.compile(r"\{\\[^{}\n]{0,200}\}")
_VOICE = re.compile(r"<v(?:\.\S{0,200})? ([^<>]{1,200})>(?:\1: )?")
# A dialogue's dash, or the label that WhisperX or whowhen gave. A name and a colon might be speech.
_NEW_SPEAKER = re.compile(r"^(?:[-–](?!\d)|\[?SPEAKER_\d+\]?:)\s*")
# No character has so long a number, and Python refuses to convert a very long one.
_LONG_ENTITY = re.compile(r"&#\d{20,};?")


def looks_like_subtitles(text: str) -> bool:
    return text.lstrip().startswith("WEBVTT") or any(map(_TIMING.match, text[:2000].split("\n")))


def parse(text: str, path: Path) -> list[Phrase]:
    """A phrase for each cue, or for each of the speakers that dashes or voice spans set apart in one."""
    is_vtt, rolls = text.lstrip().startswith("WEBVTT"), _INNER_TIME.search(text) is not None
    phrases, shown = [], ""
    for start, end, rows in _cues(text if is_vtt else _SRT_STYLE.sub("", text), path, is_vtt):
        plain = [_INNER_TIME.sub("", _TAG.sub("", row)).strip() for row in rows]
        # Automatic captions repeat the last row above each new one.
        if rolls and plain[:1] == [shown] and not _INNER_TIME.search(rows[0]):
            rows = rows[1:]
        shown = plain[-1] if plain else shown
        speeches: list[list[str]] = []
        for row in rows:
            words = _TAG.sub("", _VOICE.sub("", row)).strip()
            if not speeches or _NEW_SPEAKER.match(words) or _VOICE.match(row):
                speeches.append([])
            speeches[-1].append(" " + _NEW_SPEAKER.sub("", words))
        for number, speech in enumerate(speeches, 1):
            parts = _INNER_TIME.split("".join(speech))
            inner = [seconds(time, "time") for time in parts[1::2]]
            starts = [start if number == 1 else None, *inner]
            ends = [*inner, end if number == len(speeches) else None]
            texts = [unescape(_LONG_ENTITY.sub("\ufffd", part)) for part in parts[::2]]
            phrases.append(Phrase(list(map(Piece, starts, ends, texts)), "".join(texts)))
    return phrases


def _cues(text: str, path: Path, is_vtt: bool) -> list[tuple[float, float, list[str]]]:
    cues: list[tuple[float, float, list[str]]] = []
    rows: list[str] = []
    previous = ""
    for number, row in enumerate(text.replace("\ufeff", "").split("\n"), 1):
        if timing := _TIMING.match(row):
            # The row above is this cue's number, even where no empty row comes before it.
            if rows and rows[-1].isdecimal() and not is_vtt:
                rows.pop()
            try:
                cues.append((*span(timing[1], timing[2]), rows := []))
            except ValueError as error:
                raise line_error(path, number, error) from None
        elif re.match(r"\s*\d+:\d\d:\d\d[.,]\d+\s*[-–—>]", row):
            raise line_error(path, number, "a cue's times must be parted by -->")
        elif row.strip():
            rows.append(row.strip())
        elif is_vtt and (rows or not row) and not _TIMING.match(previous):
            # What follows is a comment, a style, or the next cue's name.
            rows = []
        previous = row.strip()
    return cues
