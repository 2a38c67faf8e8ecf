"""Training examples for the segmenter: chunks of the recordings, and remixes of their speakers."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from whowhen.audio import RATE
from whowhen.corpus.recording import is_a_name, solo_spans
from whowhen.engines.neural.segmentation import normalise_gain
from whowhen.intervals import covered
from whowhen.models.segmentation import FIRST_EDGE, HOP, SPEAKERS_OF_CLASS
from whowhen.synthesis.mixer import SPEECH_LEVEL, Style, take_turns
from whowhen.synthesis.talkers import Material, Speechless, TurnSupply
from whowhen.synthesis.voices import Clip
from whowhen.training.adapt.parts import DecodedAudio, Part, by_corpus, seconds_in
from whowhen.training.adapt.settings import AdaptSettings

_SPEAKERS = SPEAKERS_OF_CLASS.shape[1]
# Seconds.
_SHORTEST_STRETCH, _TURN, _LEAD_IN, _PAUSES = 0.5, (0.7, 6.0), 2.0, (0.2, 1.2)
_OVERLAP_SHARES = (0.0, 0.2)
_GUEST_CHANCE = 0.3
_REMIX_UNDER_SECONDS, _REMIX_SHARE = 3600, 0.5


class Chunk(NamedTuple):
    sound: np.ndarray
    activity: np.ndarray
    """(frames, 3)."""
    counted: np.ndarray
    """(frames,): zero where a fourth speaker talks, for whom the network has no place."""


def labelled_chunk(sound: np.ndarray, spans: Sequence[np.ndarray], length: int, offset: float = 0) -> Chunk:
    """Padded to `length` samples. Among each speaker's `spans`, the sound begins at `offset` seconds."""
    middles = np.arange((length - 2 * FIRST_EDGE - 1) // HOP) * HOP + FIRST_EDGE + HOP / 2
    talking = np.zeros((max(len(spans), _SPEAKERS), len(middles)), np.float32)
    for row, times in zip(talking, spans, strict=False):
        row[:] = covered(times, offset + middles / RATE) & (middles < len(sound))
    talking = talking[np.argsort(-talking.sum(axis=1), kind="stable")]
    padded = normalise_gain(np.pad(sound, (0, length - len(sound))))
    return Chunk(padded, talking[:_SPEAKERS].T, 1 - talking[_SPEAKERS:].max(axis=0, initial=0))


def stacked(rows: Sequence[tuple]) -> tuple[np.ndarray, ...]:
    return tuple(map(np.stack, zip(*rows, strict=True)))


def is_treated_as_mixed(part: Part, settings: AdaptSettings) -> bool:
    """The paper's method trusts a mixer's labels like any others."""
    return part.mixed and settings.method != "paper"


class Chunks:
    """The chunks of some parts. None reaches beyond a labelled region."""

    def __init__(self, parts: Sequence[Part], length: int) -> None:
        self._regions = [
            (part, first, end) for part in parts for first, end in np.rint(part.regions * RATE).astype(int)
        ]
        self._reach = np.cumsum([end - start for _, start, end in self._regions])
        self._length = length

    def draw(self, random: np.random.Generator) -> Chunk:
        """From a region chosen in proportion to its length, anywhere in it."""
        part, first, end = self._regions[self._reach.searchsorted(random.integers(self._reach[-1]), "right")]
        return self._at(part, random.integers(first, max(end - self._length, first), endpoint=True), end)

    def consecutive(self, most: int) -> list[Chunk]:
        """One after another; of more than `most`, that many, evenly spread."""
        places = [
            (part, start, end)
            for part, first, end in self._regions
            for start in range(first, max(end - self._length, first) + 1, self._length)
        ]
        chosen = np.linspace(0, len(places), min(most, len(places)), endpoint=False).astype(int)
        return [self._at(*places[index]) for index in chosen]

    def _at(self, part: Part, start: int, end: int) -> Chunk:
        sound = part.sound.excerpt(start, min(start + self._length, end))
        return labelled_chunk(sound, part.spans, self._length, start / RATE)


class Remixer:
    """A remix has the speakers and background of one recording, and sometimes a guest from another.

    Stretches keep their own labels, pauses and all, so that the corpus's way of labelling is what is learnt.
    """

    def __init__(self, parts: Sequence[Part], length: int) -> None:
        self._length = length
        found = ((part, solo_spans(part.as_recording(), _SHORTEST_STRETCH)) for part in parts)
        self._solos = [(part, solos) for part, solos in found if solos]
        seconds = np.array(
            [sum(np.diff(spans).sum() for spans in solos.values()) for _, solos in self._solos]
        )
        self._weights = seconds / seconds.sum()

    def draw(self, random: np.random.Generator) -> Chunk | None:
        """None if there is nothing to make one of."""
        if not self._solos:
            return None
        (host, solos), (other, guests) = (
            self._solos[n] for n in random.choice(len(self._solos), 2, p=self._weights)
        )
        speakers = {
            name: (host, solos[name]) for name in random.permutation(list(solos))[: random.integers(2, 4)]
        }
        guest = str(random.choice(list(guests)))
        # With labels that are only numbers, a guest might be one of the hosts.
        stranger = is_a_name(guest) and guest not in host.recording.reference.speakers
        if stranger and len(speakers) < 3 and (len(speakers) < 2 or random.random() < _GUEST_CHANCE):
            speakers[guest] = other, guests[guest]
        style = Style(
            seconds=_LEAD_IN + self._length / RATE,
            pause=random.uniform(*_PAUSES),
            keep_talking=0,
            overlap_share=random.uniform(*_OVERLAP_SHARES),
        )
        supplies = [
            TurnSupply(name, Material(spans, partial(_clip, part.sound, random)), style, _TURN, random, set())
            for name, (part, spans) in speakers.items()
        ]
        try:
            conversation = take_turns(supplies, style, random)
        except Speechless:
            return None
        sound = conversation.samples()[int(_LEAD_IN * RATE) :][: self._length]
        # The background stays as far below the speech as it was.
        if speech := _clip(host.sound, random, random.choice(next(iter(solos.values())))):
            sound += SPEECH_LEVEL / speech.samples.std() * _background(host, len(sound), random)
        return labelled_chunk(sound, list(conversation.reference().spans().values()), self._length, _LEAD_IN)


def _clip(sound: DecodedAudio, random: np.random.Generator, span: np.ndarray) -> Clip | None:
    first, end = (span * RATE).astype(int)
    start = random.integers(first, max(end - int(_TURN[1] * RATE), first), endpoint=True)
    samples = sound.excerpt(start, min(start + int(_TURN[1] * RATE), end))
    return Clip(samples, np.array([[0, len(samples)]])) if samples[: RATE // 4].std() > 0 else None


def _background(part: Part, length: int, random: np.random.Generator) -> np.ndarray:
    """One of the recording's pauses, going back and forth."""
    if not len(pauses := part.pauses(_SHORTEST_STRETCH)):
        return np.zeros(length, np.float32)
    # Breaths and echoes lie at a pause's edges.
    start, end = ((random.choice(pauses) + np.array([0.15, -0.1])) * RATE).astype(int)
    quiet = part.sound.excerpt(start, min(start + length, end))
    return np.pad(quiet, (0, length - len(quiet)), "reflect")


class Examples:
    """Each corpus gives as many as any other, so that a large synthetic one drowns no real one."""

    def __init__(self, parts: Sequence[Part], settings: AdaptSettings) -> None:
        length, self._batch = round(settings.chunk * RATE), settings.batch
        self._sources = []
        for corpus in by_corpus(parts).values():
            small = seconds_in(corpus) < _REMIX_UNDER_SECONDS
            share = _REMIX_SHARE * small if settings.remix is None else settings.remix
            remixer, mixed = (
                Remixer(corpus if share else (), length),
                is_treated_as_mixed(corpus[0], settings),
            )
            self._sources.append((Chunks(corpus, length), remixer, share, mixed))

    def __call__(self, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """The fields of some chunks, and for each whether it is from a mixed corpus."""
        return stacked([self._one(random) for _ in range(self._batch)])

    def _one(self, random: np.random.Generator) -> tuple:
        chunks, remixer, share, mixed = self._sources[random.integers(len(self._sources))]
        chunk = (remixer.draw(random) if random.random() < share else None) or chunks.draw(random)
        return *chunk, mixed
