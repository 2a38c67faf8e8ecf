"""Who can take part in a made-up conversation, and how each fills a turn."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whowhen.audio import RATE
from whowhen.errors import InputError
from whowhen.intervals import union
from whowhen.synthesis.acoustics import VARIANTS, varied
from whowhen.synthesis.mixer import Style, Supply, Utterance, faded, opening
from whowhen.synthesis.script import Text
from whowhen.synthesis.tts import SpeechError, TtsVoice, sound_of
from whowhen.synthesis.voices import Clip, cached_recording, cached_sound, from_pcm, trimmed

_LONGEST_CLIP = 12 * RATE
_MOST_FAILURES = 3
_CHOICES = 3
# Seconds. Labels bridge pauses as short within a clip.
BRIDGED_PAUSE = 0.19
_SHORTEST_ADDITION = 1.0
_log = logging.getLogger(__name__)


class Stretch(NamedTuple):
    """Part of a recording in which one person talks, in seconds."""

    path: Path
    start: float = 0.0
    end: float | None = None


@dataclass(frozen=True, eq=False)
class Talker:
    """A synthetic voice with its text, or a person with their recordings; either perhaps as a variant."""

    name: str
    family: str
    """Shared by the talkers who are, or may be, the same voice."""
    voice: TtsVoice | None = None
    text: Text = field(default=Text((), ()))
    stretches: tuple[Stretch, ...] = ()
    variant: int = 0
    failed: set[str | Stretch] = field(default_factory=set)
    """What could not be said or read. Variants share this set."""

    def supply(
        self, style: Style, turn: tuple[float, float], random: np.random.Generator, spoken: set[str]
    ) -> "TurnSupply":
        items = self.text.sentences or self.stretches
        material = Material(items, partial(self.clip, random), self.text.replies)
        return TurnSupply(self.name, material, style, turn, random, spoken)

    def clip(self, random: np.random.Generator, item: str | Stretch) -> Clip | None:
        """None, and a notice, if there is no speech to be had from the item."""
        if item in self.failed:
            return None
        try:
            if isinstance(item, Stretch):
                return self._recorded(item, random)
            assert self.voice
            return trimmed(
                self._varied((self.voice.identity, item), partial(sound_of, item, self.voice)), item
            )
        except (InputError, SpeechError) as error:
            self.failed.add(item)
            if self.voice and len(self.failed) > _MOST_FAILURES:
                raise SpeechError(f"{error}. It keeps failing; the same command goes on from here") from None
            _log.warning("%s; left out", error)
            return None

    def _recorded(self, stretch: Stretch, random: np.random.Generator) -> Clip:
        key, whole = cached_recording(stretch.path)
        pcm = whole[round(stretch.start * RATE) : None if stretch.end is None else round(stretch.end * RATE)]
        chunks = np.array_split(pcm, max(math.ceil(len(pcm) / _LONGEST_CLIP), 1))
        index = int(random.integers(len(chunks)))
        if not chunks[index].any() and len(chunks) == 1:
            place = f" at {stretch.start:.1f} s" if stretch.end else ""
            raise InputError(f"{stretch.path}: holds only silence{place}")
        return trimmed(self._varied((key, stretch[1:], index), lambda: from_pcm(chunks[index])))

    def _varied(self, key: object, make: Callable[[], np.ndarray]) -> np.ndarray:
        if not self.variant:
            return make()
        variant = VARIANTS[self.variant]
        return cached_sound((key, tuple(variant)), lambda: varied(make(), variant))


class Speechless(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name}: none of this voice's clips holds any speech")
        self.name = name


class Material(NamedTuple):
    items: Sequence
    """Sentences, or stretches of recordings."""
    clip_of: Callable[..., Clip | None]
    replies: Sequence[str] = ()


class TurnSupply(Supply):
    """Joins clips into turns of a drawn length. It asks for each clip only when it needs it.

    The speakers of a conversation share `spoken`, so that they seldom repeat each other.
    """

    def __init__(
        self,
        name: str,
        material: Material,
        style: Style,
        turn: tuple[float, float],
        random: np.random.Generator,
        spoken: set[str],
    ) -> None:
        super().__init__(name, style, random)
        self._items, self._clip_of, self._replies = material
        self._turn_seconds, self._spoken = turn, spoken
        self._left: list = []
        self._seconds_a_letter = 0.07

    def saying(self, start: int, seconds: float) -> Utterance:
        """Speech of about this length, as far as whole sentences allow."""
        is_short = seconds < _SHORTEST_ADDITION
        return self._placed(self._reply(seconds) if is_short else self._lasting(seconds), start)

    def _turn(self) -> Clip:
        return self._lasting(math.exp(self._random.uniform(*np.log(self._turn_seconds))))

    def _lasting(self, seconds: float) -> Clip:
        wanted = round(seconds * RATE)
        parts: list[tuple[int, Clip]] = []
        length = 0
        while not parts or wanted - length > _SHORTEST_ADDITION * RATE:
            clip = self._next((wanted - length) / RATE)
            parts.append((length, clip if clip.text else _cut(clip, wanted - length)))
            length += len(parts[-1][1].samples) + int(self._random.gamma(2, self._style.pause / 2) * RATE)
        return _joined(parts)

    def _reply(self, seconds: float) -> Clip:
        if self._replies:
            clip = self._clip_of(self._replies[int(self._random.integers(len(self._replies)))])
            if clip and len(clip.speech):
                return clip
        return opening(self._next(seconds), seconds)

    def _next(self, seconds: float) -> Clip:
        """A clip not yet used, while any is left."""
        for _ in range(2 * len(self._items)):
            if not self._left:
                self._left = [self._items[n] for n in self._random.permutation(len(self._items))]
            item = self._sentence(seconds) if isinstance(self._left[-1], str) else self._left.pop()
            if (clip := self._clip_of(item)) and len(clip.speech):
                if clip.text:
                    self._seconds_a_letter = len(clip.samples) / RATE / len(clip.text)
                return clip
        raise Speechless(self.name)

    def _sentence(self, seconds: float) -> str:
        """Sentences are never cut, so the one of a few that comes nearest in length."""
        fresh = [line for line in self._left if line not in self._spoken] or self._left
        choices = [fresh[n] for n in self._random.permutation(len(fresh))[:_CHOICES]]
        chosen = min(choices, key=lambda line: abs(len(line) * self._seconds_a_letter - seconds))
        self._left.remove(chosen)
        self._spoken.add(chosen)
        return chosen


def _cut(clip: Clip, length: int) -> Clip:
    """At most `length` samples, and up to a pause if the second half has one."""
    ends = clip.speech[:, 1]
    end = max(ends[(ends <= length) & (ends >= min(length // 2, ends[-1]))], default=length)
    speech = np.minimum(clip.speech[clip.speech[:, 0] < end], end)
    return Clip(clip.samples[: speech[-1, 1]], speech)


def _joined(parts: list[tuple[int, Clip]]) -> Clip:
    samples = np.zeros(parts[-1][0] + len(parts[-1][1].samples), np.float32)
    for start, clip in parts:
        samples[start : start + len(clip.samples)] = faded(clip.samples) / (clip.samples.std() + 1e-9)
    speech = union(np.vstack([clip.speech + start for start, clip in parts]), gap=BRIDGED_PAUSE * RATE)
    return Clip(samples, speech.astype(int), " ".join(clip.text for _, clip in parts).strip())
