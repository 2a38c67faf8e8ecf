"""Cutting a transcript into subtitles that people can read: where cues and rows break, and when they show."""

import re
from collections.abc import Sequence
from itertools import accumulate, combinations, pairwise
from math import inf
from typing import NamedTuple
from unicodedata import east_asian_width

import numpy as np

from whowhen.formats.text import one_line
from whowhen.transcripts.layout import Layout
from whowhen.transcripts.transcript import SEGMENT_BREAK, SpokenWord, Transcript, joined

# Seconds.
_SHORTEST, _LONGEST, _MOST_EARLY = 1.0, 7.0, 1.0
_BREATH, _PAUSE, _LONG_PAUSE = 0.4, 1.5, 3.0
_FASTEST_READING = 25
"""Characters a second."""
# The costs of a cut, by where it falls.
_AT_SENTENCE, _AT_CLAUSE, _AT_BREATH, _AT_PHRASE = 0, 1.5, 2.5, 3
_ANYWHERE, _AFTER_LEADER, _IN_WORD = 5, 8, 30
# The cost of any cue, and what each of its faults adds.
_CUE, _ORPHAN, _FLASH, _OVER_PAUSE, _OVER_SEGMENT, _OVER_SENTENCE = 1.5, 9, 3, 4, 2, 1
# English words that open a phrase, and so should not end a row. Other languages go by punctuation and pauses.
_OPENER = re.compile(
    "about|after|although|and|as|at|because|before|but|by|for|from|if|in|into|of|on|or|since|so|than|that|to"
    "|unless|until|when|where|whether|which|while|who|with|without",
    re.IGNORECASE,
)
_LEADER = re.compile(
    rf"{_OPENER.pattern}|an?|any|her|his|i|its|my|our|some|the|their|your|(?:mrs?|ms|dr)\.", re.IGNORECASE
)


class Cue(NamedTuple):
    start: float
    end: float
    speaker: str | None
    rows: tuple[str, ...]
    """What is shown, with the speaker's name if it is."""
    words: Sequence[SpokenWord]


def cues(transcript: Transcript, layout: Layout | None = None) -> list[Cue]:
    """Return cues of one speaker each, which follow one another and show for a second or more."""
    layout, found = layout or Layout(), list[Cue]()
    for words in _stretches(transcript.words):
        speaker = words[0].speaker
        label = "" if speaker is None or layout.names == "never" else f"{one_line(speaker)}:"
        later = label if layout.names == "always" else ""
        opening = later if found and found[-1].speaker == speaker else label
        for first, last in pairwise(_cuts(words, opening, later, layout)):
            part = words[first:last]
            rows = _rows(part, later if first else opening, layout)
            found.append(Cue(part[0].start, max(word.end for word in part), speaker, rows, part))
    return _timed(found, transcript.duration or inf)


def _stretches(words: Sequence[SpokenWord]) -> list[list[SpokenWord]]:
    """What one speaker says with no long pause, in order of time."""
    stretches: list[list[SpokenWord]] = []
    for index, word in enumerate(words):
        last = words[index - 1]
        jumps = word.start - last.end > _LONG_PAUSE or word.start < last.start - _SHORTEST
        if index == 0 or jumps or word.speaker != last.speaker:
            stretches.append([])
        stretches[-1].append(word)
    # Times that step back a little must not change the order of the words.
    starts = [stretch[0].start for stretch in stretches]
    for index in range(1, len(starts)):
        if 0 < starts[index - 1] - starts[index] < _SHORTEST:
            starts[index] = starts[index - 1]
    return [stretches[index] for index in sorted(range(len(starts)), key=starts.__getitem__)]


def _cuts(words: Sequence[SpokenWord], opening: str, later: str, layout: Layout) -> list[int]:
    """The cheapest way to cut the words into cues that fit, by dynamic programming."""
    widths = [_width(word.text) for word in words]
    cutting = [*(_cut_cost(last, word) for last, word in pairwise(words)), 0]
    joining = [0, *(_join_cost(last, word) for last, word in pairwise(words))]
    costs, previous = [0.0] + [inf] * len(words), [0] * (len(words) + 1)
    for first in range(len(words)):
        rows, used, cost = 1, _width(later if first else opening), costs[first] + _CUE
        for last in range(first, len(words)):
            needed = used + widths[last] + bool(used and (words[last].before or last == first))
            rows, used = (rows + 1, widths[last]) if used and needed > layout.width else (rows, needed)
            seconds = words[last].end - words[first].start
            if last > first and (rows > layout.lines or seconds > _LONGEST):
                break
            cost += joining[last] if last > first else 0
            total = cost + cutting[last] + _ORPHAN * (last == first) + _FLASH * (seconds < _SHORTEST)
            # Of cuts that are equally good, those that give cues of one size win.
            total += ((rows - 1 + used / layout.width) / layout.lines) ** 2 / 2
            if total < costs[last + 1]:
                costs[last + 1], previous[last + 1] = total, first
    cuts = [len(words)]
    while cuts[-1]:
        cuts.append(previous[cuts[-1]])
    return cuts[::-1]


def _cut_cost(last: SpokenWord, word: SpokenWord) -> float:
    if not word.before and word.text.isascii():
        return _IN_WORD
    if last.ends_sentence:
        return _AT_SENTENCE
    if last.ends_clause:
        return _AT_CLAUSE
    if _LEADER.fullmatch(last.text):
        return _AFTER_LEADER
    if word.start - last.end >= _BREATH:
        return _AT_BREATH
    return _AT_PHRASE if _OPENER.fullmatch(word.text) else _ANYWHERE


def _join_cost(last: SpokenWord, word: SpokenWord) -> float:
    return max(
        _OVER_PAUSE * (word.start - last.end > _PAUSE),
        _OVER_SEGMENT * (word.before == SEGMENT_BREAK),
        _OVER_SENTENCE * last.ends_sentence,
    )


def _rows(words: Sequence[SpokenWord], label: str, layout: Layout) -> tuple[str, ...]:
    """The fewest rows that hold the words, broken at a good place and of like length."""
    if label:
        words = [SpokenWord(0, 0, label), words[0]._replace(before=" "), *words[1:]]
    places = list(accumulate((_width(word.text) + bool(word.before) for word in words), initial=0))

    def cost(cuts: tuple[int, ...]) -> float:
        spans = list(pairwise((0, *cuts, len(words))))
        widths = [places[last] - places[first] - bool(words[first].before) for first, last in spans]
        # Only a word that is too long by itself may stand out.
        if any(
            width > layout.width and last - first > 1
            for width, (first, last) in zip(widths, spans, strict=True)
        ):
            return inf
        orphans = sum(last - first == 1 for first, last in spans) if cuts else 0
        uneven = _ANYWHERE * (max(widths) - min(widths)) / layout.width
        return sum(_cut_cost(words[cut - 1], words[cut]) for cut in cuts) + _ORPHAN * orphans + uneven

    for count in range(min(layout.lines, len(words))):
        if cost(best := min(combinations(range(1, len(words)), count), key=cost)) < inf:
            break
    return tuple(one_line(joined(words[first:last])) for first, last in pairwise((0, *best, len(words))))


def _timed(found: Sequence[Cue], duration: float) -> list[Cue]:
    """Where cues crowd, move them apart as little as gives each its time. Short ones move the most."""
    if not found:
        return []
    from scipy.optimize import isotonic_regression

    lengths = np.array([sum(map(len, cue.rows)) for cue in found])
    starts, ends = np.array([cue[:2] for cue in found]).T
    needs = np.maximum(np.minimum(ends - starts, lengths / _FASTEST_READING), _SHORTEST).round(3)
    # With the needs of the earlier cues taken off, the starts must only never fall.
    offsets = np.cumsum(needs) - needs
    slack = isotonic_regression(starts - offsets, weights=lengths).x.clip(max=duration - needs.sum())
    slack = np.maximum.accumulate(np.maximum(slack, (starts - _MOST_EARLY).clip(0) - offsets))
    starts = slack.round(3) + offsets
    ends = np.minimum(np.maximum(ends, starts + needs), np.r_[starts[1:], inf])
    times = zip(starts.round(3).tolist(), ends.round(3).tolist(), strict=True)
    return [cue._replace(start=start, end=end) for cue, (start, end) in zip(found, times, strict=True)]


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (east_asian_width(char) in "WF") for char in text)
