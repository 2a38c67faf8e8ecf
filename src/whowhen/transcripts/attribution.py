"""Giving each word a speaker.

A recogniser's times are off by a few tenths of a second, most of all beside a pause, which is where speakers
change. So the words' speakers are chosen together: as the sequence with the most seconds inside their
turns, less a cost for each change that is small between sentences and large within one.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from whowhen.intervals import covered
from whowhen.transcripts.phrases import Phrase, TimedText, spoken_words
from whowhen.transcripts.transcript import SEGMENT_BREAK, SpokenWord, Transcript, Word
from whowhen.turns import Diarization

# All in seconds of speech. A word counts as no shorter than the first, and as no longer than the second.
_SHORTEST, _LONGEST = 0.2, 0.6
_BETWEEN_SENTENCES, _BETWEEN_CLAUSES, _WITHIN_CLAUSE, _WITHIN_WORD = 0.02, 0.35, 0.45, 0.9
_PAUSE = 0.25
_NEAREST = 0.06
# In overlap, the share of the evidence that only the leading speaker gets.
_LEAD = 0.3
# Evidence that outweighs a change of speaker on each side.
_CERTAIN = 10.0
_Known = dict[int, str | None]
"""The speakers that are not open to choice, by the place of their word."""


def attribute(words: Transcript | Sequence[Word], diarization: Diarization) -> Transcript:
    """Every word with a speaker, which is None only if there are no turns. Order, text and times stay."""
    if not isinstance(words, Transcript):
        words = Transcript(tuple(spoken_words([Phrase([TimedText(*word[:3]) for word in words])])[0]))
    if words.speakers_final:
        return _with_speakers(words, diarization, {n: word.speaker for n, word in enumerate(words.words)})
    known = _pinned_speakers(words.words, diarization) if words.pinned else {}
    return _with_speakers(words, diarization, known | _in_corrected_turns(words.words, diarization))


def follow_turns(transcript: Transcript, before: Diarization, after: Diarization) -> Transcript:
    """Carry the words' speakers over to corrected turns, as the player does: a word stays with its turn.

    A word also goes to a turn that now reaches over it. Only the words of turns that are gone get attributed.
    """
    heirs, words = _heirs(before, after), transcript.words
    if len(heirs) < len(before) / 2:
        return attribute(transcript, after)
    known = _in_corrected_turns(words, after)
    known |= {row: heirs[turn] for row, turn in enumerate(turn_numbers(words, before)) if turn in heirs}
    carried = Diarization(tuple(before.turns[n]._replace(speaker=heir) for n, heir in heirs.items()))
    unchanged = _alone_in(words, carried, after)
    known |= {row: who for row, who in _alone_in(words, after, after).items() if row not in unchanged}
    return _with_speakers(transcript, after, known)


def turn_numbers(words: Sequence[SpokenWord], diarization: Diarization) -> list[int | None]:
    """Return the place in `diarization.turns` of each word's turn: the nearest of its speaker's, if any."""
    turns, numbers = diarization.turns, defaultdict[str | None, list[int]](list)
    for number, turn in enumerate(turns):
        numbers[turn.speaker].append(number)

    def nearest(word: SpokenWord) -> int | None:
        candidates, middle = numbers[word.speaker], (word.start + word.end) / 2
        later = bisect_right(candidates, middle, key=lambda number: turns[number].start)
        beside = candidates[max(later - 1, 0) : later + 1]
        return min(beside, key=lambda n: max(turns[n].start - middle, middle - turns[n].end), default=None)

    return list(map(nearest, words))


def _with_speakers(words: Transcript, diarization: Diarization, known: _Known) -> Transcript:
    speakers = [known.get(row) for row in range(len(words.words))]
    if len(known) < len(speakers) and len(diarization.speech()):
        evidence = _evidence(_times(words.words), diarization)
        for row, speaker in known.items():
            evidence[row] = {} if speaker is None else {speaker: _CERTAIN}
        speakers = _viterbi(evidence, _change_costs(words.words))
    return replace(
        words,
        words=tuple(SpokenWord(*w[:3], who, w.before) for w, who in zip(words.words, speakers, strict=True)),
        name=diarization.name,
        duration=diarization.duration or words.duration,
        complete=words.complete and diarization.complete,
        pinned=False,
        turns=diarization.turns,
    )


def _times(words: Sequence[SpokenWord]) -> np.ndarray:
    return np.array([word[:2] for word in words], float).reshape(-1, 2)


def _pinned_speakers(words: Sequence[SpokenWord], diarization: Diarization) -> _Known:
    """Labels may have changed since recognition, so each counts for whoever now has most of its words."""
    times, spans, known = _times(words), diarization.spans(), _Known()
    for label in {word.speaker for word in words} - {None} if spans else ():
        rows = np.flatnonzero([word.speaker == label for word in words])
        seconds = {who: (seconds_within(spans[who], times[rows]).sum(), who == label) for who in spans}
        ranked = sorted(spans, key=seconds.__getitem__)
        known |= dict.fromkeys(rows.tolist(), ranked[-1])
        # A turn that went to somebody else takes its words along.
        for speaker in ranked:
            known |= dict.fromkeys(rows[covered(spans[speaker], times[rows].mean(axis=1))].tolist(), speaker)
    return known


def _in_corrected_turns(words: Sequence[SpokenWord], diarization: Diarization) -> _Known:
    """A turn that a person has set has no confidence, where the engine's turns have one."""
    corrected = tuple(turn for turn in diarization if turn.confidence is None)
    return _alone_in(words, Diarization(corrected), diarization) if len(corrected) < len(diarization) else {}


def _alone_in(words: Sequence[SpokenWord], chosen: Diarization, everybody: Diarization) -> _Known:
    """The speakers of the words whose middle lies in a `chosen` turn, while nobody else speaks."""
    middles, spans, known = _times(words).mean(axis=1), everybody.spans(), _Known()
    alone = sum(covered(spoken, middles) for spoken in spans.values()) == 1
    for speaker, spoken in chosen.spans().items():
        known |= dict.fromkeys(np.flatnonzero(covered(spoken, middles) & alone).tolist(), speaker)
    return known


def _heirs(before: Diarization, after: Diarization) -> dict[int, str]:
    """The speaker that each of the turns `before` has `after`, unless it was cut or deleted."""
    old, new = (np.array([turn[:2] for turn in turns], float).reshape(-1, 2) for turns in (before, after))
    # RTTM keeps milliseconds.
    old, new = (np.round(spans * 1000).astype(int) for spans in (old, new))
    were, are = defaultdict[tuple, list[str]](list), defaultdict[tuple, list[str]](list)
    for speakers, spans, turns in ((were, old, before), (are, new, after)):
        for span, turn in zip(spans.tolist(), turns, strict=True):
            speakers[tuple(span)].append(turn.speaker)
    changed = np.array([tuple(span) not in were for span in new.tolist()], bool)
    heirs = {}
    for number, ((start, end), turn) in enumerate(zip(old.tolist(), before, strict=True)):
        if same := are[start, end]:
            heirs[number] = max(same, key=lambda who: (who == turn.speaker, who not in were[start, end]))
            continue
        # The player joins a moved turn with any that its new speaker has at that time.
        around = (new[:, 0] <= start) & (end <= new[:, 1])
        if (touched := changed & (new[:, 0] < end) & (start < new[:, 1])).any():
            around &= touched
        if around.sum() == 1:
            heirs[number] = after.turns[int(around.argmax())].speaker
    return heirs


def seconds_within(spans: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """How much of each of the (n, 2) `windows` the sorted, disjoint `spans` cover."""
    if not len(spans):
        return np.zeros(len(windows))
    elapsed = np.cumsum(np.diff(spans, prepend=spans[:, :1]))
    return np.diff(np.interp(windows, spans.ravel(), elapsed))[:, 0]


def _evidence(times: np.ndarray, diarization: Diarization) -> list[dict[str, float]]:
    """For each word, the seconds that speak for each speaker who is at it, or nearest to it."""
    windows = times + np.maximum(_SHORTEST - np.diff(times), 0) * [-0.5, 0.5]
    speech, leads = diarization.speech(), diarization.exclusive().spans()
    speech_seconds = seconds_within(speech, windows)
    scale = _LONGEST / np.maximum(speech_seconds, _LONGEST)
    # A word in a gap leans towards whoever speaks at the gap's nearer edge.
    in_gap, edges = speech_seconds < 1e-6, speech.ravel()
    middles = times[in_gap].mean(axis=1)
    after = edges.searchsorted(middles).clip(1, len(edges) - 1)
    nearest = after - (middles - edges[after - 1] <= edges[after] - middles)
    windows[in_gap] = edges[nearest, None] + [-_NEAREST, _NEAREST]
    evidence: list[dict[str, float]] = [{} for _ in times]
    for speaker, spans in sorted(diarization.spans().items()):
        inside = seconds_within(spans, windows)
        rows = np.flatnonzero(inside > 1e-9)
        # Turns that were corrected by hand count above the engine's choice in overlap.
        leading = np.minimum(seconds_within(leads.get(speaker, spans[:0]), windows[rows]), inside[rows])
        weights = scale[rows] * ((1 - _LEAD) * inside[rows] + _LEAD * leading)
        for row, weight in zip(rows.tolist(), weights.tolist(), strict=True):
            evidence[row][speaker] = weight
    return evidence


def _change_costs(words: Sequence[SpokenWord]) -> list[float]:
    """What a change of speaker costs before each word."""
    ends = [word.ends_sentence for word in words]
    # Without punctuation, nothing says that a sentence goes on.
    punctuated = sum(ends[:-1]) > len(words) / 100
    costs = [0.0]
    for (last, word), ended in zip(pairwise(words), ends, strict=False):
        pause = word.start - last.end >= _PAUSE
        if ended or not punctuated:
            costs.append(_BETWEEN_SENTENCES / (1 + pause))
        elif pause or last.ends_clause or word.before == SEGMENT_BREAK:
            costs.append(_BETWEEN_CLAUSES / (1 + pause))
        else:
            costs.append(_WITHIN_CLAUSE if word.before or not word.text.isascii() else _WITHIN_WORD)
    return costs


def _viterbi(evidence: Sequence[dict[str, float]], costs: Sequence[float]) -> list[str | None]:
    """Viterbi's search over only the speakers in reach, so that its time does not grow with their number."""
    # Each speaker's score, and the changes that led to it as (word, speaker, earlier changes).
    paths: dict[str | None, tuple[float, tuple | None]] = {None: (0.0, None)}
    # The best way in for any other speaker, which may lie some words before there is evidence for them.
    floor, opening, earlier = -1.0, 0, None
    for index, (weights, cost) in enumerate(zip(evidence, costs, strict=True)):
        best, changes = max(paths.values(), key=lambda path: path[0])
        if best - cost > floor:
            floor, opening, earlier = best - cost, index, changes
        paths = {speaker: path for speaker, path in paths.items() if path[0] > floor}
        for speaker, weight in weights.items():
            score, history = paths.get(speaker) or (floor, (opening, speaker, earlier))
            paths[speaker] = score + weight, history
        paths = paths or {None: (best, changes)}
    speakers: list[str | None] = [None] * len(evidence)
    end, changes = len(speakers), max(paths.values(), key=lambda path: path[0])[1]
    while changes:
        first, speaker, changes = changes
        speakers[first:end], end = [speaker] * (end - first), first
    return speakers
