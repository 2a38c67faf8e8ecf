"""From what a recogniser or a subtitle file says to words that all have times and spacing."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from whowhen.transcripts.tokens import is_unspaced
from whowhen.transcripts.transcript import SEGMENT_BREAK, SpokenWord

# Text with no spaces is parted at its punctuation, so that a speaker can change there.
_PART = re.compile(r"(\s*)(\S+?(?:[。？！，、]+[」』）”]*|(?!\S)))")
_PUNCTUATION = re.compile(r"([^\w\s]*+)(\s*+)(\W*+)")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")
# Characters of a phrase's text that may lie between two of its words, and after words that it lacks.
_REACH, _LONGEST_REACH = 40, 2000
_SECONDS_PER_CHARACTER = 0.07
_PHRASE_PAUSE = 0.5


class Piece(NamedTuple):
    """Text as its source gives it: mostly one word, perhaps with no times."""

    start: float | None
    end: float | None
    text: str


class Phrase(NamedTuple):
    """A recogniser's segment, or a cue."""

    pieces: Sequence[Piece]
    text: str = ""
    """The same words, perhaps with the spaces and punctuation that the pieces lack."""
    start: float | None = None
    end: float | None = None

    @property
    def timed(self) -> bool:
        return self.start is not None or any(piece.start is not None for piece in self.pieces)


class Heard(NamedTuple):
    """What a file of words holds."""

    phrases: list[Phrase]
    duration: float | None = None
    language: str | None = None


class _Draft(NamedTuple):
    start: float | None
    end: float | None
    text: str
    before: str


def spoken_words(phrases: Sequence[Phrase]) -> tuple[list[SpokenWord], int]:
    """The words in their given order, and how many of them had no times of their own."""
    spaced = any(piece.text[:1] == " " for phrase in phrases for piece in phrase.pieces)
    drafts: list[_Draft] = []
    for phrase in phrases:
        pieces = _respelled(phrase.pieces or [Piece(None, None, phrase.text)], phrase.text, spaced)
        if own := [part for piece in pieces for part in _parts(piece)]:
            first, last = own[0], own[-1]
            own[-1] = last._replace(end=phrase.end if last.end is None else last.end)
            own[0] = own[0]._replace(start=phrase.start if first.start is None else first.start)
            drafts += [own[0]._replace(before=SEGMENT_BREAK), *own[1:]]
    estimated = sum(draft.start is None or draft.end is None for draft in drafts)
    return list(_timed(drafts)), estimated


def interleaved(channels: Sequence[Sequence[Piece]]) -> list[Phrase]:
    """Channels as one sequence, in which words that overlap stay with their own phrases."""
    groups: list[list[Piece]] = []
    for pieces in channels:
        for last, piece in zip([None, *pieces], pieces, strict=False):
            if last is None or (piece.start or 0) - (last.end or piece.start or 0) > _PHRASE_PAUSE:
                groups.append([])
            groups[-1].append(piece)
    return [Phrase(group) for group in sorted(groups, key=lambda group: group[0].start or 0)]


def _respelled(pieces: Iterable[Piece], text: str, spaced: bool) -> list[_Draft]:
    """Take spaces and punctuation from `text`, wherever the pieces can be followed in it."""
    drafts: list[_Draft] = []
    text, place, reach = _CONTROL.sub("", text), 0, _REACH
    for start, end, raw in pieces:
        if not (word := _CONTROL.sub("", raw).strip()):
            continue
        found = text.find(word, place, place + min(reach, _LONGEST_REACH) + len(word))
        between = _PUNCTUATION.fullmatch(text, place, found) if found >= 0 and reach == _REACH else None
        place, reach = (place, reach + len(word) + 1) if found < 0 else (found + len(word), _REACH)
        if not drafts:
            word, before = (between[0].lstrip() if between else "") + word, " "
        elif between:
            drafts[-1] = drafts[-1]._replace(text=drafts[-1].text + between[1])
            word, before = between[3] + word, " " * bool(between[2])
        elif spaced:
            before = " " * raw[0].isspace()
        else:
            before = " " * (not is_unspaced(drafts[-1].text[-1]) or not is_unspaced(word[0]))
        drafts.append(_Draft(start, end, word, before))
    if drafts and reach == _REACH and (tail := _PUNCTUATION.fullmatch(text, place)):
        drafts[-1] = drafts[-1]._replace(text=drafts[-1].text + tail[0].rstrip())
    return drafts


def _parts(draft: _Draft) -> list[_Draft]:
    """The words of a piece. Of several, the first keeps the start and the last the end."""
    groups: list[list[str]] = []
    has_word = False
    for space, text in _PART.findall(draft.text):
        # A dash or a French question mark is no word.
        is_word = any(map(str.isalnum, text))
        if not groups or (is_word and has_word):
            groups.append([])
        groups[-1] += " " * bool(space), text
        has_word |= is_word
    parts = [_Draft(None, None, "".join(texts), before) for before, *texts in groups]
    parts[0] = parts[0]._replace(start=draft.start, before=draft.before)
    parts[-1] = parts[-1]._replace(end=draft.end)
    return parts


def _timed(drafts: Sequence[_Draft]) -> Iterator[SpokenWord]:
    """Words between two known times share them by their lengths."""
    edges = [time for draft in drafts for time in draft[:2]]
    # Where each start and end lies in the text, with room for the pause that punctuation brings.
    places, place = [], 0
    for draft in drafts:
        places += [place, place := place + len(draft.text) + 1]
        place += 3 * (not draft.text[-1].isalnum())
    times = [time or 0.0 for time in edges]
    for unknown, group in groupby(range(len(edges)), lambda index: edges[index] is None):
        if unknown:
            _fill(times, places, list(group))
    for draft, start, end in zip(drafts, times[::2], times[1::2], strict=True):
        yield SpokenWord(round(start, 3), round(max(start, end), 3), draft.text, None, draft.before)


def _fill(times: list[float], places: Sequence[int], unknown: Sequence[int]) -> None:
    left, right = max(unknown[0] - 1, 0), min(unknown[-1] + 1, len(times) - 1)
    length = max(places[right] - places[left], 1)
    if left == unknown[0]:
        times[left] = max(times[right] - length * _SECONDS_PER_CHARACTER, 0.0)
    if right == unknown[-1]:
        times[right] = times[left] + length * _SECONDS_PER_CHARACTER
    start, pace = times[left], max(times[right] - times[left], 0.0) / length
    for index in unknown:
        times[index] = start + (places[index] - places[left]) * pace
