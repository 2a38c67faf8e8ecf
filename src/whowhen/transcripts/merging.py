"""Carrying a person's edits of one file into a transcript, whose words keep their times.

This is a three-way merge. The file is compared with what it held before, and only the difference is applied.
So two files can be edited at once, and an outdated one brings no struck-out word back.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from math import inf
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from whowhen.formats.text import as_seen
from whowhen.transcripts.phrases import CONTROL_CHARACTER, SECONDS_PER_CHARACTER, is_unspaced, tokens
from whowhen.transcripts.transcript import SEGMENT_BREAK, SpokenWord

Words = Sequence[SpokenWord]
# Punctuation that stands apart, as in French, belongs to the word before it.
_WORD = re.compile(r"\S+(?: [^\w\s/]+(?!\S))*")


class Merged(NamedTuple):
    """One word of the outcome. It still has the speaker that it had, or None if it is new."""

    word: SpokenWord
    was: str | None = None
    """The speaker that the file gave it before the edit."""
    now: str | None = None
    """The speaker that the file gives it, or None if it does not say."""


class _Standing(NamedTuple):
    """A current word, with the time of its line and its speaker in the file, if the file had it."""

    word: SpokenWord
    stamp: float | None
    was: str | None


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
    pairs = _unchanged(base, edited)
    was, now = _speakers(base, edited, pairs)
    stands = [
        _Standing(word, None, None)
        if origin % 1
        else _Standing(word, base[int(origin)].start, was[int(origin)])
        for word, origin in zip(current, origins, strict=True)
    ]
    kept = {place: Merged(word) for place, word in enumerate(current)}
    for old, new in pairs:
        for place in places[old]:
            respelled = base[old].text != edited[new].text and len(places[old]) == 1
            word = current[place]._replace(text=edited[new].text) if respelled else current[place]
            if not _untimed(edited[new]) and edited[new][:2] != base[old][:2]:
                word = word._replace(start=edited[new].start, end=edited[new].end)
            kept[place] = Merged(word, was[old], now[new])
    added = defaultdict[int, list[Merged]](list)
    # Where a word goes that is typed before each of the base's.
    after = [0]
    for old in range(len(base)):
        after.append(places[old][-1] + 1 if places[old] else after[-1])
    for olds, news in _gaps(pairs, len(base), len(edited)):
        struck = {place for old in olds for place in places[old]}
        struck |= {place for old in olds[1:] for place in places[old - 0.5]}
        # Another file may have brought the same words already.
        spellings = {_spelling(edited[new]) for new in news}
        beside = (*places[olds.start - 0.5], *places[olds.stop - 0.5])
        struck |= {place for place in beside if _spelling(current[place]) in spellings}
        for place in struck:
            kept.pop(place, None)
        first, last = (min(struck), max(struck) + 1) if struck else (after[olds.start], after[olds.start])
        room = current[first - 1].end if first else 0.0, current[last].start if last < len(current) else inf
        added[first] += _typed(edited, now, news, [stands[place] for place in sorted(struck)], *room)
    merged = []
    for place in range(len(current) + 1):
        merged += added[place] + ([kept[place]] if place in kept else [])
    return merged


def spoken(words: Words) -> list[tuple[str, str | None]]:
    """Return each word's text and speaker. A name holds until the next, as a viewer would take it."""
    speaker = None
    return [(word.text, speaker := word.speaker or speaker) for word in words]


def with_earlier_speakers(base: Words, edited: Words) -> list[SpokenWord]:
    """Return the `edited` words with the speakers of `base`, so that the two differ in nothing else."""
    speakers = {new: base[old].speaker for old, new in _unchanged(base, edited)}
    return [word._replace(speaker=speakers.get(new, word.speaker)) for new, word in enumerate(edited)]


def matching_share(first: Words, second: Words) -> float:
    """Return the share of the `second` words that are among the `first`, in their order."""
    return len(_pairs(split_words(first), second, _spelling)) / max(len(second), 1)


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


def _unchanged(base: Words, edited: Words) -> list[tuple[int, int]]:
    """The places of the words that an edit left, but for case and punctuation.

    Those on their own line come first, so that of two replies "Yes." the right one is struck.
    """
    pairs = _pairs(base, edited, lambda word: (_spelling(word), word.start))
    for olds, news in list(_gaps(pairs, len(base), len(edited))):
        moved = _pairs(base[olds.start : olds.stop], edited[news.start : news.stop], _spelling)
        # Lines that were written anew share a few words with their neighbours by chance.
        if len(moved) > min(len(olds), len(news)) / 2:
            pairs += [(olds[old], news[new]) for old, new in moved]
    return sorted(pairs)


def _pairs(first: Words, second: Words, key: Callable[[SpokenWord], Hashable]) -> list[tuple[int, int]]:
    """The places of the words that match, in order."""
    ids: dict[Hashable, int] = {}
    one, other = ([ids.setdefault(key(word), len(ids)) for word in side] for side in (first, second))
    # The hint lets the search start in a narrow band around the diagonal.
    blocks = Levenshtein.opcodes(one, other, score_hint=len(one) // 8 + 1).as_matching_blocks()
    return [(a + step, b + step) for a, b, size in blocks for step in range(size)]


def _gaps(pairs: Sequence[tuple[int, int]], first: int, second: int) -> Iterator[tuple[range, range]]:
    """The places on each side that lie between the pairs, of sequences with these lengths."""
    for (a, b), (c, d) in pairwise([(-1, -1), *pairs, (first, second)]):
        if c - a > 1 or d - b > 1:
            yield range(a + 1, c), range(b + 1, d)


def _origins(current: Words, base: Words) -> list[float]:
    """For each current word, the place of the `base` word that it stems from, or halfway between two."""
    pairs = _pairs(current, base, _spelling)
    origins: dict[int, float] = dict(pairs)
    gaps = list(_gaps(pairs, len(current), len(base)))
    # Subtitles may show a phrase at another place.
    lone, missing = ([place for gap in gaps if not gap[1 - side] for place in gap[side]] for side in (0, 1))
    moved = _pairs([current[place] for place in lone], [base[place] for place in missing], _spelling)
    for places, olds in gaps:
        for share, place in enumerate(places):
            origins[place] = olds[share * len(olds) // len(places)] if olds else olds.start - 0.5
    origins |= {lone[a]: missing[b] for a, b in moved}
    return [origins[place] for place in range(len(current))]


def _speakers(
    base: Words, edited: Words, pairs: Sequence[tuple[int, int]]
) -> tuple[list[str | None], list[str | None]]:
    """Each word's speaker before and after the edit. None after it stands for no change."""
    was = [speaker for _, speaker in spoken(base)]
    sources, now = {new: old for old, new in pairs}, []
    # The last name, and the speaker that the words under it had, once any of them is an old one.
    speaker = had = None
    for new, word in enumerate(edited):
        if word.speaker:
            speaker, had = word.speaker, None
        if (old := sources.get(new)) is not None:
            # The cue that bore the name was struck, which gives its speaker's other cues to nobody else.
            if had and had != was[old] and base[old].speaker is None:
                speaker = None
            had = was[old]
        now.append(speaker)
    return was, now


def _typed(
    edited: Words,
    speakers: Sequence[str | None],
    news: range,
    struck: Sequence[_Standing],
    earliest: float,
    latest: float,
) -> Iterator[Merged]:
    """The words at the places `news`, which stand for the `struck` ones, or lie between two times.

    They take the time of those that they replace on their line, or else lie beside the rest of that line.
    """
    for stamp, line in groupby(news, lambda new: edited[new].start if _untimed(edited[new]) else None):
        numbers = list(line)
        words = [edited[number] for number in numbers]
        follows = numbers[0] > 0 and edited[numbers[0] - 1].start == stamp
        precedes = numbers[-1] + 1 < len(edited) and edited[numbers[-1] + 1].start == stamp
        replaced = [old for old in struck if stamp is not None and old.stamp in (None, stamp)]
        if not replaced and len(numbers) == len(news) and (follows or precedes):
            replaced = list(struck)
        if replaced:
            words = _in_place_of(words, [old.word for old in replaced])
        elif stamp is not None:
            length = SECONDS_PER_CHARACTER * sum(len(word.text) + 1 for word in words)
            wanted = earliest if follows else latest if precedes and latest < inf else stamp
            start = max(min(wanted, latest - length), earliest)
            # A line of its own may be said while another speaks.
            end = min(start + length, max(latest, start)) if follows or precedes else start + length
            words = _spread(words, start, end)
        earliest = words[-1].end
        for share, (word, number) in enumerate(zip(words, numbers, strict=True)):
            old = replaced[share * len(replaced) // len(words)] if replaced else None
            word = word._replace(speaker=old.word.speaker if old else None)
            yield Merged(word, old.was if old else None, speakers[number])


def _in_place_of(words: Words, replaced: Words) -> list[SpokenWord]:
    if replaced[0].before == SEGMENT_BREAK:
        words = [words[0]._replace(before=SEGMENT_BREAK), *words[1:]]
    if len(words) == len(replaced):
        return [new._replace(start=old.start, end=old.end) for new, old in zip(words, replaced, strict=True)]
    return _spread(words, replaced[0].start, max(replaced[0].start, replaced[-1].end))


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
