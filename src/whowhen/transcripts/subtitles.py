"""Writing SubRip and WebVTT, in cues that each hold one speaker and about two rows."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import accumulate, groupby
from math import ceil
from unicodedata import east_asian_width

from whowhen.formats.text import one_line
from whowhen.formats.vtt import timestamp
from whowhen.transcripts.transcript import SEGMENT_BREAK, Segment, SpokenWord, Transcript, joined

_ROW = 42
# Seconds.
_LONGEST, _SHORTEST, _PAUSE, _INSTANT = 7.0, 1.0, 1.5, 0.1
# SubRip has no escapes, and players take these for markup.
_SRT_LOOKALIKES = str.maketrans("<>{}\\", "‹›｛｝＼")


def render_srt(transcript: Transcript) -> str:
    return "".join(
        f"{number}\n{_timing(cue).replace('.', ',')}\n{_rows(cue).translate(_SRT_LOOKALIKES)}\n\n"
        for number, cue in enumerate(cues(transcript), 1)
    )


def render_vtt(transcript: Transcript) -> str:
    def payload(cue: Segment) -> str:
        text = escape(_rows(cue), quote=False)
        return text if cue.speaker is None else f"<v {escape(one_line(cue.speaker), quote=False)}>{text}"

    return "WEBVTT\n" + "".join(f"\n{_timing(cue)}\n{payload(cue)}\n" for cue in cues(transcript))


def cues(transcript: Transcript) -> list[Segment]:
    """In order of their starts. A short one stays up for a second, unless the next is due."""
    found = [Segment.of(part) for words in _stretches(transcript.words) for part in _short_enough(words)]
    found.sort(key=lambda cue: cue.start)
    limits = [*(cue.start for cue in found[1:]), transcript.duration or float("inf")]
    return [
        cue._replace(end=max(cue.end, min(cue.start + _SHORTEST, limit), cue.start + _INSTANT))
        for cue, limit in zip(found, limits, strict=False)
    ]


def _stretches(words: Sequence[SpokenWord]) -> Iterator[list[SpokenWord]]:
    """The source's own segments, parted further where the speaker changes or pauses."""
    breaks = (
        word.before == SEGMENT_BREAK or word.speaker != last.speaker or word.start - last.end > _PAUSE
        for last, word in zip([*words[:1], *words], words, strict=False)
    )
    for _, group in groupby(zip(accumulate(breaks), words, strict=True), lambda pair: pair[0]):
        yield [word for _, word in group]


def _short_enough(words: Sequence[SpokenWord]) -> Iterator[Sequence[SpokenWord]]:
    """Parts of similar length, which end with a sentence or clause where one is near."""
    places = [0, *accumulate(_width(word.text) + bool(word.before) for word in words)]
    first = 0
    while first < len(words):

        def fill(end: int, first: int = first) -> float:
            seconds = words[end - 1].end - words[first].start
            return max((places[end] - places[first] - 1) / (2 * _ROW), seconds / _LONGEST)

        last = first + 1
        while last < len(words) and fill(last + 1) <= 1:
            last += 1
        if last < len(words):
            even = fill(len(words)) / ceil(fill(len(words)) or 1)
            last = max(range(first + 1, last + 1), key=lambda end: _suits(words, end) - abs(fill(end) - even))
        yield words[first:last]
        first = last


def _suits(words: Sequence[SpokenWord], index: int) -> float:
    """How good a place to break lies before a word."""
    last, word = words[index - 1], words[index]
    within_word = not word.before and word.text.isascii()
    return 0.5 * last.ends_sentence + 0.25 * last.ends_clause - within_word


def _rows(cue: Segment) -> str:
    label, words = "" if cue.speaker is None else f"{one_line(cue.speaker)}: ", cue.words
    total = _width(label + cue.text)
    if total <= _ROW or len(words) == 1:
        return label + one_line(cue.text)
    places = list(
        accumulate((_width(word.text) + bool(word.before) for word in words), initial=_width(label))
    )
    cut = max(range(1, len(words)), key=lambda end: _suits(words, end) / 4 - abs(places[end] / total - 0.5))
    return f"{label}{one_line(joined(words[:cut]))}\n{one_line(joined(words[cut:]))}"


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (east_asian_width(char) in "WF") for char in text)


def _timing(cue: Segment) -> str:
    return f"{timestamp(cue.start)} --> {timestamp(cue.end)}"
