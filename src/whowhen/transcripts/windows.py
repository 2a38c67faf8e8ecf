"""Packing speech into Whisper's windows, and putting the words that it hears there back on the clock.

Whisper's encoder costs the same for any window up to 30 s, and invents words in silence. So the speech is
joined without its pauses, and cut where a cut splits no sentence.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whowhen.audio import RATE, Audio
from whowhen.audio.views import Excerpts
from whowhen.intervals import union
from whowhen.transcripts.transcript import SpokenWord, Word
from whowhen.turns import Diarization

# What a cut is worth, in seconds of pause: at most, at a change of speaker, and for a window that is full.
_LONGEST_PAUSE, _SPEAKER_CHANGE, _FULL_WINDOW = 1.5, 1.5, 9.0
# Speech without a pause is cut at the quietest of its stretches of so many samples.
_LULL = RATE // 5
# Seconds. Few people pause for longer than the second after a sentence's first word.
_SHORTEST_WORD, _STRAYED = 0.1, 2.0


class Packing(NamedTuple):
    """How speech is packed, in seconds."""

    window: float
    margin: float
    """The sound that is kept on each side of the speech."""
    silence: float
    """What parts two stretches."""


class Window(NamedTuple):
    start: float
    """Seconds into the packed speech."""
    samples: np.ndarray


class PackedSpeech:
    """Some (n, 2) seconds of one channel's `speech`, joined. `turns` show where sentences may end."""

    def __init__(self, audio: Audio, speech: np.ndarray, turns: Diarization, packing: Packing) -> None:
        widened = union(np.maximum(speech + np.array([-packing.margin, packing.margin]), 0))
        samples = np.round(widened * RATE).astype(int)
        self._excerpts = Excerpts(audio, samples, round(packing.silence * RATE))
        self._stretches, self._starts = samples / RATE, self._excerpts.starts / RATE
        self._size = round(packing.window * RATE)
        self.speech = speech
        self._packed_speech = self._packed(speech)
        self._cuts, self._cut_values = self._possible_cuts(turns)

    @property
    def seconds(self) -> float:
        return self._excerpts.expected_duration or 0.0

    def windows(self) -> Iterator[Window]:
        """Read the audio once, and hold no more of it than a window and a block."""
        waiting, done = np.zeros(0, np.float32), 0
        for block in self._excerpts.blocks():
            waiting = np.append(waiting, block[0])
            while len(waiting) > self._size:
                length = self._best_length(waiting, done)
                yield Window(done / RATE, waiting[:length])
                waiting, done = waiting[length:], done + length
        if len(waiting):
            yield Window(done / RATE, waiting)

    def on_the_clock(self, words: Sequence[Word], window: Window) -> list[Word]:
        """A window's words with their times in the recording."""
        placed = [self._unpacked(Word(window.start + a, window.start + b, text)) for a, b, text in words]
        for index, (word, following) in enumerate(pairwise(placed)):
            # A sentence's first word tends to be aligned with any sound that comes before it.
            opens = index == 0 or SpokenWord(*placed[index - 1]).ends_sentence
            if opens and word.text[-1].isalnum() and following.start - word.end > _STRAYED:
                placed[index] = Word(
                    following.start, min(following.start + _SHORTEST_WORD, following.end), word.text
                )
        return placed

    def _unpacked(self, word: Word) -> Word:
        """A packed word on the recording's clock: inside the stretch of speech that holds most of it."""
        starts, ends = self._packed_speech.T
        reach = ends.searchsorted(word.start) - 1, starts.searchsorted(word.end) + 1
        nearby = np.arange(*np.clip(reach, 0, len(starts)))
        overlaps = np.minimum(ends[nearby], word.end) - np.maximum(starts[nearby], word.start)
        holding = nearby == nearby[overlaps.argmax()]
        # A number that is read out digit by digit is one word, whatever the pauses.
        if sum(map(str.isdigit, word.text)) > 1:
            holding |= overlaps > (ends[nearby] - starts[nearby]) / 3
        first, last = nearby[holding][[0, -1]]
        opens, closes = self.speech[first, 0], self.speech[last, 1]
        shortest = min(_SHORTEST_WORD, closes - opens)
        start = np.clip(word.start - starts[first] + opens, opens, closes - shortest)
        end = np.clip(word.end - ends[last] + closes, opens + shortest, closes)
        return Word(float(start), float(end), word.text)

    def _packed(self, times: np.ndarray) -> np.ndarray:
        index = np.maximum(self._stretches[:, 0].searchsorted(times + 1 / RATE) - 1, 0)
        return np.minimum(times, self._stretches[index, 1]) - self._stretches[index, 0] + self._starts[index]

    def _possible_cuts(self, turns: Diarization) -> tuple[np.ndarray, np.ndarray]:
        """The packed sample in the middle of each pause, and what a cut there is worth."""
        middles = (self._packed_speech[:-1, 1] + self._packed_speech[1:, 0]) / 2
        pauses = self.speech[1:, 0] - self.speech[:-1, 1]
        leading = turns.exclusive().turns
        starts, speakers = np.array([t.start for t in leading]), np.array([t.speaker for t in leading])

        def speaker_at(times: np.ndarray) -> np.ndarray:
            return speakers[np.maximum(starts.searchsorted(times) - 1, 0)]

        changes = speaker_at(self.speech[:-1, 1]) != speaker_at(self.speech[1:, 0] + 0.01)
        values = np.minimum(pauses, _LONGEST_PAUSE) + _SPEAKER_CHANGE * changes
        return np.round(middles * RATE).astype(int), values

    def _best_length(self, waiting: np.ndarray, done: int) -> int:
        """How many of the waiting samples go into the next window: at least a third of its size."""
        reach = slice(*self._cuts.searchsorted([done + self._size // 3, done + self._size]))
        if len(lengths := self._cuts[reach] - done):
            return int(lengths[(self._cut_values[reach] + _FULL_WINDOW * lengths / self._size).argmax()])
        count = self._size // 3 // _LULL
        first = self._size - count * _LULL
        loudness = waiting[first : self._size].reshape(count, _LULL).var(axis=1)
        return first + int(loudness.argmin()) * _LULL + _LULL // 2
