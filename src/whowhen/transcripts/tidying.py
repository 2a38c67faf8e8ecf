"""Recognised words as people want to read them: without hesitations, and with each sentence in one piece."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from whowhen.transcripts.transcript import SEGMENT_BREAK, SpokenWord
from whowhen.turns import Diarization

_MARKS = ",.?!…"
_HESITATION = re.compile(f"[Uu](h+m*|m+)[{_MARKS}]*")
_ENDS_NO_CLAUSE = re.compile(
    "an?|the|any|some|my|your|his|her|our|their|and|but|or|if|because|that|to|of|in|on|at|for|with|from|about"
    "|i|you|he|she|it|we|they|is|are|was|were|be|been|have|has|had|do|does|did|just|very|[a-z]+'[a-z]+"
)
# Seconds. At a longer pause, what somebody else said meanwhile may come between a sentence's words.
_BREATH = 1.0
# Seconds. Whoever is silent for longer then begins anew.
_NEW_UTTERANCE = 3.0


def is_hesitation(word: SpokenWord) -> bool:
    return _HESITATION.fullmatch(word.text) is not None


def without_hesitations(words: Sequence[SpokenWord], turns: Diarization) -> list[SpokenWord]:
    """English words without "um" and "uh". One stays if it is all that was said in its turn."""
    middles = np.array([word[:2] for word in words]).reshape(-1, 2).mean(axis=1)
    numbers = np.searchsorted([turn.start for turn in turns.turns[1:]], middles).tolist()
    spoken_in = [turns.turns[number] for number in numbers]
    with_words = {turn for turn, word in zip(spoken_in, words, strict=True) if not is_hesitation(word)}
    kept: list[SpokenWord] = []
    for index, (word, turn) in enumerate(zip(words, spoken_in, strict=True)):
        opens = not kept or kept[-1].ends_sentence
        if not is_hesitation(word):
            if opens and index and is_hesitation(words[index - 1]):
                word = word._replace(text=_capitalised(word.text))
            kept.append(word)
        elif turn not in with_words:
            with_words.add(turn)
            sound = word.text.rstrip(_MARKS).lower()
            goes_on = index + 1 < len(words) and spoken_in[index + 1].speaker == turn.speaker
            goes_on = goes_on and words[index + 1].start - word.end <= _NEW_UTTERANCE
            kept.append(
                word._replace(text=(sound.capitalize() if opens else sound) + ("," if goes_on else "."))
            )
        elif not opens and not is_hesitation(kept[-1]):
            kept[-1] = kept[-1]._replace(text=_before_hesitation(kept[-1].text, word))
    return kept


def _before_hesitation(text: str, hesitation: SpokenWord) -> str:
    """The word before takes over a sentence's end, and loses a comma that only the hesitation brought."""
    bare = text.rstrip(",")
    if hesitation.ends_sentence:
        return bare + hesitation.text.lstrip("Uuhm,")
    return bare if _ENDS_NO_CLAUSE.fullmatch(bare.lower()) else text


def without_false_capitals(words: Sequence[SpokenWord]) -> list[SpokenWord]:
    """Whisper begins even half a sentence with a capital. A word that is small elsewhere is no name."""
    small = {word.text.rstrip(_MARKS) for word in words if word.text.islower()}
    mended = list(words[:1])
    for last, word in pairwise(words):
        begins_window = word.before == SEGMENT_BREAK or is_hesitation(last)
        unfinished = not last.ends_sentence and (is_hesitation(last) or word.start - last.end <= _BREATH)
        if begins_window and unfinished and word.text.rstrip(_MARKS).lower() in small:
            word = word._replace(text=word.text.lower())
        mended.append(word)
    return mended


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
    ends: dict[str | None, float] = {}
    for last, sentence in pairwise(ordered):
        first, ends[last[-1].speaker] = sentence[0], last[-1].end
        if first.speaker != last[-1].speaker:
            # Whisper heard one side's answers in a row, and may have made one sentence of them.
            silent = first.start - ends.get(first.speaker, first.start)
            if first.speaker is not None and silent > _NEW_UTTERANCE:
                first = first._replace(text=_capitalised(first.text))
            sentence[0] = first._replace(before=SEGMENT_BREAK)
    return ordered


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:] if text.islower() else text
