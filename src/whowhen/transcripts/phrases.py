"""Splitting text in any script into words, and giving every word its times and spacing."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from whowhen.formats.text import normalized
from whowhen.transcripts.transcript import SEGMENT_BREAK, SpokenWord

INAUDIBLE = "[inaudible]"
"""The word that stands for speech in which the recogniser found no words."""
SOUND_DESCRIPTION = re.compile(r"\s*+(?:\[(?![\s_]*\])[^\[\]]{1,80}\]\s*+)+")
"""Such as [Music], which nobody says. YouTube's [ __ ] stands for a word."""
WHISPER_CPP_MARK = re.compile(r"\[(?:BLANK_AUDIO|SPEAKER_TURN|_[A-Z]+_\d*)\]|<\|\w+\|>")
_NAME_PARTICLE = re.compile("al|bin|binti|da|de|del|den|der|di|du|la|le|van|von")
# Scripts with no spaces between words, in which each character is a token.
_UNSPACED = (
    *("CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC", "BOPOMOFO", "YI "),
    *("THAI", "LAO ", "TAI ", "NEW TAI", "KHMER", "MYANMAR", "TIBETAN", "JAVANESE", "BALINESE"),
)
_APOSTROPHES = "'’ʼ`"
# Text with no spaces is parted at its punctuation, so that a speaker can change there.
_PART = re.compile(r"(\s*)(\S+?(?:[。？！，、]+[」』）”]*|(?!\S)))")
_PUNCTUATION = re.compile(r"([^\w\s]*+)(\s*+)(\W*+)")
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")
# Characters of a phrase's text that may lie between two of its words, and after words that it lacks.
_REACH, _LONGEST_REACH = 40, 2000
SECONDS_PER_CHARACTER = 0.07
_PHRASE_PAUSE = 0.5


class TimedText(NamedTuple):
    """Text as its source gives it: mostly one word, perhaps with no times."""

    start: float | None
    end: float | None
    text: str


class Phrase(NamedTuple):
    """A recogniser's segment, or a cue."""

    pieces: Sequence[TimedText]
    text: str = ""
    """The same words, perhaps with the spaces and punctuation that the pieces lack."""
    start: float | None = None
    end: float | None = None
    speaker: str | None = None
    """The name that subtitles give, if any."""

    @property
    def timed(self) -> bool:
        return self.start is not None or any(piece.start is not None for piece in self.pieces)


class ParsedWords(NamedTuple):
    """What a file of words holds."""

    phrases: list[Phrase]
    duration: float | None = None
    language: str | None = None
    notes: tuple[str, ...] = ()


class _Draft(NamedTuple):
    start: float | None
    end: float | None
    text: str
    before: str


class _Folding(dict[int, str]):
    """A table for `str.translate` that fills itself as characters turn up."""

    def __missing__(self, code: int) -> str:
        char, category = chr(code), unicodedata.category(chr(code))
        if char in _APOSTROPHES or category in ("Mn", "Cf"):
            folded = ""
        elif category[0] not in "LNM":
            folded = " "
        elif unicodedata.name(char, "").startswith(_UNSPACED):
            folded = f" {char} "
        else:
            # Turkish capitals do not say which of its two i's they are.
            folded = str(unicodedata.decimal(char, char)).replace("ı", "i")
        self[code] = folded
        return folded


_FOLDING = _Folding()


def tokens(text: str) -> list[str]:
    """Words without case, accents or punctuation."""
    return unicodedata.normalize("NFKD", text).casefold().translate(_FOLDING).split()


def is_unspaced(char: str) -> bool:
    """Whether a character belongs to a script with no spaces between words, or to its punctuation."""
    return unicodedata.name(char, "").startswith((*_UNSPACED, "FULLWIDTH"))


def looks_like_a_name(text: str) -> bool:
    """Whether text is a few words that are capitalised, or in a script without case, and no sentence."""
    words = text.partition(" (")[0].split()
    if not 1 <= len(words) <= 6 or len(text) > 60 or not any(map(str.isalpha, text)):
        return False
    if text[-1] in ".,?!…" or any(mark in text for mark in "。，、？！"):
        return False
    if is_unspaced(text[0]) and len(words[0]) > 12:
        return False
    lower_case = [word for word in words if word[0].islower()]
    return words[-1] not in lower_case and all(map(_NAME_PARTICLE.fullmatch, lower_case))


def spoken_words(phrases: Sequence[Phrase]) -> tuple[list[SpokenWord], int]:
    """The words in their given order, and how many of them had no times of their own."""
    spaced = any(piece.text[:1] == " " for phrase in phrases for piece in phrase.pieces)
    drafts: list[_Draft] = []
    for phrase in phrases:
        given = phrase.pieces or [TimedText(None, None, phrase.text)]
        pieces = _restore_punctuation(given, phrase.text, spaced)
        if words := [part for piece in pieces for part in _split_words(piece)]:
            first, last = words[0], words[-1]
            words[-1] = last._replace(end=phrase.end if last.end is None else last.end)
            words[0] = words[0]._replace(start=phrase.start if first.start is None else first.start)
            drafts += [words[0]._replace(before=SEGMENT_BREAK), *words[1:]]
    estimated = sum(draft.start is None or draft.end is None for draft in drafts)
    return list(_interpolate_times(drafts)), estimated


def interleave_channels(channels: Iterable[Sequence[TimedText]]) -> list[Phrase]:
    """Channels as one sequence, in which words that overlap stay with their phrases."""
    groups: list[list[TimedText]] = []
    for pieces in channels:
        for last, piece in zip([None, *pieces], pieces, strict=False):
            if last is None or (piece.start or 0) - (last.end or piece.start or 0) > _PHRASE_PAUSE:
                groups.append([])
            groups[-1].append(piece)
    return [Phrase(group) for group in sorted(groups, key=lambda group: group[0].start or 0)]


def _restore_punctuation(pieces: Iterable[TimedText], text: str, spaced: bool) -> list[_Draft]:
    """Take spaces and punctuation from `text`, wherever the pieces can be followed in it."""
    drafts: list[_Draft] = []
    text, place, reach = CONTROL_CHARACTER.sub("", text), 0, _REACH
    for start, end, raw in pieces:
        if not (word := CONTROL_CHARACTER.sub("", raw).strip()):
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


def _split_words(draft: _Draft) -> list[_Draft]:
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


def _interpolate_times(drafts: Sequence[_Draft]) -> Iterator[SpokenWord]:
    """Words between two known times share them by their lengths."""
    edges = [time for draft in drafts for time in draft[:2]]
    # Where each start and end lies in the text, with room for the pause that punctuation brings.
    places, place = [], 0
    for draft in drafts:
        places += [place, place := place + len(normalized("NFC", draft.text)) + 1]
        if unicodedata.category(draft.text[-1])[0] not in "LNM":
            place += 3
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
        times[left] = max(times[right] - length * SECONDS_PER_CHARACTER, 0.0)
    if right == unknown[-1]:
        times[right] = times[left] + length * SECONDS_PER_CHARACTER
    start, pace = times[left], max(times[right] - times[left], 0.0) / length
    for index in unknown:
        times[index] = start + (places[index] - places[left]) * pace
