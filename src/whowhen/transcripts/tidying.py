"""Recognised words as people want to read them: without hesitations, and with each sentence in one piece."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from whowhen.transcripts.transcript import SEGMENT_BREAK, SpokenWord
from whowhen.turns import Diarization

_HESITATION = re.compile(r"[Uu](h+m*|m+)[,.?!…]*")
# Seconds. At a longer pause, what somebody else said meanwhile may come between a sentence's words.
_BREATH = 1.0


def is_hesitation(word: SpokenWord) -> bool:
    return _HESITATION.fullmatch(word.text) is not None


def without_hesitations(words: Sequence[SpokenWord], turns: Diarization) -> list[SpokenWord]:
    """English words without "um" and "uh". One stays if it is all that was said in its turn."""
    found = list(map(is_hesitation, words))
    times = np.array([word[:2] for word in words]).reshape(-1, 2).mean(axis=1)
    places = np.sort([turn.start for turn in turns]).searchsorted(times).tolist()
    with_words = {place for place, hesitation in zip(places, found, strict=True) if not hesitation}
    kept: list[SpokenWord] = []
    dropped = None
    for word, place, hesitation in zip(words, places, found, strict=True):
        if hesitation and place in with_words:
            dropped = dropped or word
            # The commas round it go too, and the end of a sentence moves to the word before.
            if kept and word.text[0].islower() and not kept[-1].ends_sentence and not is_hesitation(kept[-1]):
                kept[-1] = kept[-1]._replace(text=kept[-1].text.rstrip(",") + word.text.strip("uhm,"))
            continue
        if dropped:
            opens = kept[-1].ends_sentence if kept else dropped.text[0].isupper()
            text = word.text[0].upper() + word.text[1:] if opens else word.text
            before = SEGMENT_BREAK if SEGMENT_BREAK in (dropped.before, word.before) else " "
            word, dropped = word._replace(text=text, before=before), None
        with_words.add(place)
        kept.append(word)
    return kept


def sentences(words: Iterable[SpokenWord]) -> Iterator[list[SpokenWord]]:
    """One channel's words, parted at the ends of sentences, at long pauses and where the speaker changes."""
    sentence: list[SpokenWord] = []
    for word in words:
        if sentence:
            last = sentence[-1]
            if last.ends_sentence or word.start - last.end > _BREATH or word.speaker != last.speaker:
                yield sentence
                sentence = []
        sentence.append(word)
    if sentence:
        yield sentence


def in_reading_order(channels: Iterable[Sequence[SpokenWord]]) -> list[list[SpokenWord]]:
    """The sentences of all channels by their starts, so that an interjection follows what it interrupts."""
    ordered = sorted((one for words in channels for one in sentences(words)), key=lambda one: one[0].start)
    for last, sentence in pairwise(ordered):
        if sentence[0].speaker != last[-1].speaker:
            sentence[0] = sentence[0]._replace(before=SEGMENT_BREAK)
    return ordered
