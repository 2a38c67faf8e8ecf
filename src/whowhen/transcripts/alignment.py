"""A reference from a transcript that has speakers and a recogniser's words that have times."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from whowhen.errors import InputError, UsageError
from whowhen.intervals import runs
from whowhen.transcripts.script import Line, read_transcript
from whowhen.transcripts.tokens import tokens
from whowhen.transcripts.words import Word, read_words
from whowhen.turns import Diarization, Turn

MAX_TOKENS = 1_000_000
# Unrelated texts in one language still match in about a tenth of their words.
_UNRELATED = 0.2
_DOUBTFUL = 0.7
_WORD_SECONDS = 0.4


@dataclass(frozen=True)
class Alignment:
    reference: Diarization
    words: int
    """In the transcript. In a script with no spaces, each character counts as one."""
    matched: int
    substituted: int

    @property
    def aligned_share(self) -> float:
        """The share of words that have a recogniser's times. The rest are placed between their neighbours."""
        return (self.matched + self.substituted) / self.words


def align(
    transcript: Sequence[Line] | str | os.PathLike[str],
    words: Sequence[Word] | str | os.PathLike[str],
    name: str | None = None,
    max_pause: float | None = None,
) -> Alignment:
    """Time each speaker's words by the cheapest edit script, and join them into turns.

    A turn includes its pauses, unless they are longer than `max_pause` seconds.
    """
    if max_pause is not None and not max_pause >= 0:
        raise UsageError(f"the longest pause must be zero or more seconds, not {max_pause}")
    origin = "the transcript"
    if isinstance(transcript, str | os.PathLike):
        origin, name, transcript = str(transcript), name or Path(transcript).stem, read_transcript(transcript)
    if isinstance(words, str | os.PathLike):
        words = read_words(words, name or "")
    by_line = [tokens(line.text) for line in transcript]
    written = [token for line in by_line for token in line]
    heard, heard_times = _timed_tokens(words)
    if max(len(written), len(heard)) > MAX_TOKENS:
        raise InputError(f"{origin}: it or its recogniser's output has over {MAX_TOKENS:,} words")
    source, matched = _sources(written, heard)
    if matched <= _UNRELATED * len(written):
        raise InputError(
            f"{origin}: only {matched} of its {len(written)} words match; is it the same recording?"
        )
    names = list(dict.fromkeys(line.speaker for line in transcript))
    number = {speaker: index for index, speaker in enumerate(names)}
    speaker = np.repeat([number[line.speaker] for line in transcript], list(map(len, by_line)))
    times, aligned = heard_times[source], source >= 0
    for first, last in runs(~aligned):
        _interpolate(times, speaker, first, last)
    # A label such as "Date:" has no word at or after the first that was heard.
    real = np.isin(speaker, speaker[aligned.argmax() :])
    turns = _turns(times[real], speaker[real], names, max_pause)
    notes = []
    if lost := sorted(set(names) - {turn.speaker for turn in turns}):
        notes.append(f"no time was found for any word of {', '.join(map(repr, lost[:10]))}")
    if matched < _DOUBTFUL * max(len(written), len(heard)):
        notes.append(
            f"only {matched} of {len(written)} written and {len(heard)} heard words match: check by ear"
        )
    reference = Diarization(tuple(turns), name or "audio", notes=tuple(notes))
    return Alignment(reference, len(written), matched, int(aligned.sum()) - matched)


def _timed_tokens(words: Sequence[Word]) -> tuple[list[str], np.ndarray]:
    """A word of several tokens shares its time evenly between them."""
    heard, times = [], []
    for start, end, text in words:
        own = tokens(text)
        step = (end - start) / max(len(own), 1)
        heard += own
        times += [(start + n * step, start + (n + 1) * step) for n in range(len(own))]
    return heard, np.array(times)


def _sources(written: list[str], heard: list[str]) -> tuple[np.ndarray, int]:
    """The heard token that each written one takes its time from, or -1; and how many are the same."""
    ids: dict[str, int] = {}
    first, second = ([ids.setdefault(token, len(ids)) for token in side] for side in (written, heard))
    source, matched = np.full(len(written), -1), 0
    # The hint lets the search start in a narrow band around the diagonal.
    for step in Levenshtein.opcodes(first, second, score_hint=len(first) // 8 + 1):
        if step.tag in ("equal", "replace"):
            source[step.src_start : step.src_end] = range(step.dest_start, step.dest_end)
            matched += (step.src_end - step.src_start) * (step.tag == "equal")
    return source, matched


def _interpolate(times: np.ndarray, speaker: np.ndarray, first: int, last: int) -> None:
    """Place unheard words between their aligned neighbours, each close to the rest of its own turn."""
    count, own = last - first, speaker[first:last]
    has_left, has_right = first > 0, last < len(times)
    left = times[first - 1, 1] if has_left else max(times[last, 0] - count * _WORD_SECONDS, 0.0)
    right = max(times[last, 0], left) if has_right else left + count * _WORD_SECONDS
    length = min((right - left) / count, _WORD_SECONDS)
    lean = np.full(count, 0.5)
    if has_right:
        lean[np.logical_and.accumulate(own[::-1] == speaker[last])[::-1]] = 1
    if has_left:
        lean[np.logical_and.accumulate(own == speaker[first - 1])] = 0
    times[first:last, 0] = left + np.arange(count) * length + lean * (right - left - count * length)
    times[first:last, 1] = times[first:last, 0] + length


def _turns(times: np.ndarray, speaker: np.ndarray, names: list[str], max_pause: float | None) -> list[Turn]:
    breaks = np.diff(speaker) != 0
    if max_pause is not None:
        breaks |= times[1:, 0] - times[:-1, 1] > max_pause + 1e-9
    firsts = np.flatnonzero(np.r_[True, breaks])
    starts = np.minimum.reduceat(times[:, 0], firsts).round(3).tolist()
    ends = np.maximum.reduceat(times[:, 1], firsts).round(3).tolist()
    turns = (
        Turn(start, end, names[who]) for start, end, who in zip(starts, ends, speaker[firsts], strict=True)
    )
    return [turn for turn in turns if turn.end > turn.start]
