"""Carrying a person's edits of one file into a transcript, whose words keep their times.

This is a three-way merge. The file is compared with what it held before, and only the difference is applied.
So two files can be edited at once, and an outdated one brings no struck-out word back.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from whowhen.formats.text import as_seen
from whowhen.transcripts.phrases import CONTROL_CHARACTER, SECONDS_PER_CHARACTER, is_unspaced, tokens
from whowhen.transcripts.transcript import SEGMENT_BREAK, SpokenWord

Words = Sequence[SpokenWord]
_Key = Callable[[SpokenWord], Hashable]
# Punctuation that stands apart, as in French, belongs to the word before it.
_WORD = re.compile(r"\S+(?: [^\w\s/]+(?!\S))*")


class Merged(NamedTuple):
    """One word of the outcome. It still has the speaker that it had, or None if it is new."""

    word: SpokenWord
    was: str | None = None
    """The speaker that the file gave it before the edit."""
    now: str | None = None
    """The speaker that the file gives it, or None if it does not say."""


def split_text(text: str, start: float, speaker: str | None) -> list[SpokenWord]:
    """Return a line's words, all at its start."""
    return split_words([SpokenWord(start, start, text, speaker)])


def split_words(words: Words) -> list[SpokenWord]:
    """Part words as a reader of their text would: at spaces, and between characters where there are none."""
    whole: list[SpokenWord] = []
    for word in words:
        glued = whole and not word.before and word.speaker == whole[-1].speaker
        if glued and not (_stands_alone(word.text[0]) or _stands_alone(whole[-1].text[-1])):
            whole[-1] = whole[-1]._replace(end=max(word.end, whole[-1].end), text=whole[-1].text + word.text)
        else:
            whole.append(word)
    split = []
    for word in whole:
        texts = _WORD.findall(as_seen(CONTROL_CHARACTER.sub("", word.text)))
        parts = [
            SpokenWord(0, 0, part, word.speaker, before) for text in texts for before, part in _parts(text)
        ]
        if parts:
            split += _spread([parts[0]._replace(before=word.before), *parts[1:]], word.start, word.end)
    return split


def merge(current: Words, base: Words, edited: Words) -> list[Merged]:
    """Apply to the `current` words what makes `edited` differ from `base`. Where they clash, it wins."""
    current = split_words(current)
    origins = _origins(current, base)
    places = defaultdict[float, list[int]](list)
    for place, origin in enumerate(origins):
        places[origin].append(place)
    # The same word on the same line comes first, so that of two replies "Yes." the right one is struck.
    pairs = _pairs(base, edited, [lambda word: (word.text, word.start), _spelling])
    was, now = _speakers(base, edited, pairs)
    outcome = [[Merged(word)] for word in current]
    for old, new in pairs:
        for place in places[old]:
            word = current[place]
            if base[old].text != edited[new].text and len(places[old]) == 1:
                word = word._replace(text=edited[new].text)
            outcome[place] = [Merged(word, was[old], now[new])]
    added = defaultdict[int, list[Merged]](list)
    after = list(
        accumulate(range(len(base)), lambda last, old: max(places[old], default=last - 1) + 1, initial=0)
    )
    for olds, news in _gaps(pairs, len(base), len(edited)):
        spellings = {_spelling(edited[new]) for new in news}
        struck = [place for old in olds for place in places[old]]
        struck += [place for old in olds[1:] for place in places[old - 0.5]]
        # Another file may have brought the same words already.
        beside = {*places[olds.start - 0.5], *places[olds.stop - 0.5]}
        struck = sorted(struck + [place for place in beside if _spelling(current[place]) in spellings])
        for place in struck:
            outcome[place] = []
        at = struck[0] if struck else after[olds.start]
        for stamp, line in groupby(news, lambda new: edited[new].start if _untimed(edited[new]) else None):
            numbers = list(line)
            replaced = [p for p in struck if origins[p] % 1 or base[int(origins[p])].start == stamp]
            if len(numbers) == len(news) and not (replaced or _opens_and_ends_line(edited, numbers)):
                replaced = struck
            timed = _timed(
                edited, numbers, [current[place] for place in replaced], current[:at][-1:], current[at:][:1]
            )
            for share, (word, new) in enumerate(zip(timed, numbers, strict=True)):
                source = replaced[share * len(replaced) // len(numbers)] if replaced else None
                speaker = None if source is None else current[source].speaker
                earlier = None if source is None or origins[source] % 1 else was[int(origins[source])]
                added[at].append(Merged(word._replace(speaker=speaker), earlier, now[new]))
    return [item for place, kept in enumerate([*outcome, []]) for item in (*added[place], *kept)]


def matching_share(first: Words, second: Words) -> float:
    """Return the share of the `second` words that are among the `first`, in their order."""
    return len(_pairs(split_words(first), second, [_spelling])) / max(len(second), 1)


def _stands_alone(char: str) -> bool:
    return not char.isascii() and char.isalnum() and is_unspaced(char)


def _parts(text: str) -> list[tuple[str, str]]:
    """A word's parts, each with what comes before it."""
    cuts, alone = [0], False
    for place, char in enumerate("" if text.isascii() else text):
        if char.isalnum():
            if (alone or _stands_alone(char)) and any(map(str.isalnum, text[cuts[-1] : place][-8:])):
                cuts.append(place)
            alone = _stands_alone(char)
    return [("" if first else " ", text[first:last]) for first, last in pairwise([*cuts, len(text)])]


def _spread(words: Words, start: float, end: float) -> list[SpokenWord]:
    """The words, sharing a span by their lengths."""
    places = list(accumulate((len(word.text) + 1 for word in words), initial=0))
    times = [round(start + (end - start) * place / places[-1], 3) for place in places]
    return [word._replace(start=times[n], end=times[n + 1]) for n, word in enumerate(words)]


def _spelling(word: SpokenWord) -> str:
    return "".join(tokens(word.text)) or word.text


def _untimed(word: SpokenWord) -> bool:
    return word.start == word.end


def _pairs(first: Words, second: Words, keys: Sequence[_Key]) -> list[tuple[int, int]]:
    """The places of the words that match, in order. Each later key searches the gaps that the last left."""
    if not (first and second and keys):
        return []
    ids: dict[Hashable, int] = {}
    one, other = ([ids.setdefault(keys[0](word), len(ids)) for word in side] for side in (first, second))
    blocks = Levenshtein.opcodes(one, other, score_hint=len(one) // 8 + 1).as_matching_blocks()
    pairs = [(a + step, b + step) for a, b, size in blocks for step in range(size)]
    for left, right in list(_gaps(pairs, len(first), len(second))):
        inner = _pairs(first[left.start : left.stop], second[right.start : right.stop], keys[1:])
        pairs += [(left[a], right[b]) for a, b in inner]
    return sorted(pairs)


def _gaps(pairs: Sequence[tuple[int, int]], first: int, second: int) -> Iterator[tuple[range, range]]:
    """The places on each side that lie between the pairs, of sequences with these lengths."""
    for (a, b), (c, d) in pairwise([(-1, -1), *pairs, (first, second)]):
        if c - a > 1 or d - b > 1:
            yield range(a + 1, c), range(b + 1, d)


def _origins(current: Words, base: Words) -> list[float]:
    """For each current word, the place of the `base` word that it stems from, or halfway between two."""
    pairs = _pairs(current, base, [_spelling])
    origins: dict[int, float] = dict(pairs)
    gaps = list(_gaps(pairs, len(current), len(base)))
    # Subtitles may show a phrase at another place.
    lone, missing = ([place for gap in gaps if not gap[1 - side] for place in gap[side]] for side in (0, 1))
    moved = _pairs([current[place] for place in lone], [base[place] for place in missing], [_spelling])
    for places, olds in gaps:
        for share, place in enumerate(places):
            origins[place] = olds[share * len(olds) // len(places)] if olds else olds.start - 0.5
    origins |= {lone[a]: missing[b] for a, b in moved}
    return [origins[place] for place in range(len(current))]


def _speakers(
    base: Words, edited: Words, pairs: Sequence[tuple[int, int]]
) -> tuple[list[str | None], list[str | None]]:
    """Each word's speaker before and after. A name holds until the next, as a viewer would take it."""
    was: list[str | None] = []
    for word in base:
        was.append(word.speaker or (was[-1] if was else None))
    sources, now = {new: old for old, new in pairs}, []
    speaker = last_was = None
    for new, word in enumerate(edited):
        old = sources.get(new)
        # The cue that bore the name was struck, which gives its speaker's other cues to nobody else.
        if old is not None and base[old].speaker is None and was[old] != last_was:
            speaker = None
        speaker, last_was = word.speaker or speaker, last_was if old is None else was[old]
        now.append(speaker)
    return was, now


def _opens_and_ends_line(edited: Words, numbers: Sequence[int]) -> bool:
    return not any(_line_neighbours(edited, numbers))


def _line_neighbours(edited: Words, numbers: Sequence[int]) -> tuple[bool, bool]:
    """Whether the words have another of their line before them, and after them."""
    first, last = numbers[0], numbers[-1]
    before = first > 0 and edited[first - 1].start == edited[first].start
    return before, last + 1 < len(edited) and edited[last + 1].start == edited[last].start


def _timed(edited: Words, numbers: Sequence[int], replaced: Words, left: Words, right: Words) -> Words:
    """New words take the time of those that they replace, or else lie beside the rest of their line."""
    words = [edited[number] for number in numbers]
    if not _untimed(words[0]):
        return words
    if replaced and replaced[0].before == SEGMENT_BREAK:
        words[0] = words[0]._replace(before=SEGMENT_BREAK)
    if len(replaced) == len(words):
        return [
            word._replace(start=old.start, end=old.end) for word, old in zip(words, replaced, strict=True)
        ]
    if replaced:
        return _spread(words, replaced[0].start, max(replaced[0].start, replaced[-1].end))
    length = SECONDS_PER_CHARACTER * sum(len(word.text) + 1 for word in words)
    earliest = left[0].end if left else 0.0
    latest = max(right[0].start, earliest) if right else float("inf")
    follows, precedes = _line_neighbours(edited, numbers)
    if follows or precedes:
        start = earliest if follows or not right else max(latest - length, earliest)
        return _spread(words, start, min(start + length, latest))
    start = min(max(words[0].start, earliest), max(latest - length, earliest))
    return _spread(words, start, start + length)


def new_names(merged: Sequence[Merged]) -> tuple[dict[str, str], list[str | None]]:
    """Return the speakers whom the edit renames, and each word's speaker if the edit gives it another.

    Whoever has no word left under their name was renamed. Names are those of the current words.
    """
    became, stands_for = defaultdict[str, Counter](Counter), defaultdict[str, Counter](Counter)
    for word, was, now in merged:
        if was and now and word.speaker:
            became[was][now] += 1
            stands_for[was][word.speaker] += 1
    renamed = {was: max(nows, key=nows.__getitem__) for was, nows in became.items() if was not in nows}
    # The file may still have a name that was changed elsewhere.
    today = {was: max(speakers, key=speakers.__getitem__) for was, speakers in stands_for.items()}
    meant = {was: speaker for was, speaker in today.items() if was not in renamed}
    renames = {today[was]: meant.get(now, now) for was, now in renamed.items()}
    moved = [
        meant.get(now, now) if now and (was is None or now != renamed.get(was, was)) else None
        for _, was, now in merged
    ]
    return {old: new for old, new in renames.items() if old != new}, moved
