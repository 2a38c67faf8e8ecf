"""The conversation mixer: seeded, labelled conversations from clips of single speakers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whowhen.audio import RATE
from whowhen.audio.encode import write_audio
from whowhen.audio.stream import BLOCK
from whowhen.errors import InputError
from whowhen.formats import write
from whowhen.intervals import intersection, union
from whowhen.synthesis.voices import Clip, Voice, read_clip
from whowhen.timeline import clock
from whowhen.turns import Diarization, Turn

SPEECH_LEVEL = 0.05
_FADE = RATE // 100
_REPLY_SECONDS = (0.35, 1.0)
_OVERLAP_SECONDS = (0.2, 1.5)
# Overlap is planned for the speech to come too, or it would always lag behind its share.
_SECONDS_AHEAD = 8
# A new utterance can overlap only the last few.
_RECENT = 6


@dataclass(frozen=True)
class Style:
    """How people take turns."""

    seconds: float = 120
    """The last turn starts before this time."""
    pause: float = 0.4
    """Mean silence between clips, in seconds."""
    keep_talking: float = 0.35
    """Chance that a speaker goes on with another clip."""
    overlap: float = 0.2
    """Chance that a new speaker cuts in early."""
    replies: float = 0.15
    """Chance that a listener says something short, during a clip or after it."""
    level_db: float = 4
    """Speakers are up to this much louder or softer than average."""
    repeat: bool = True
    """Reuse a speaker's clips when they run out. Otherwise that speaker falls silent."""
    overlap_share: float | None = None
    """In place of `overlap`: cut in whenever less than this share of the speech so far is overlapped."""


class Utterance(NamedTuple):
    speaker: str
    start: int
    """In samples."""
    clip: Clip
    gain: float

    @property
    def end(self) -> int:
        return self.start + len(self.clip.samples)


@dataclass(frozen=True)
class Conversation:
    utterances: tuple[Utterance, ...]

    @property
    def length(self) -> int:
        """In samples, with a little silence at the end."""
        return max((utterance.end for utterance in self.utterances), default=0) + RATE // 4

    def reference(self, name: str = "conversation") -> Diarization:
        turns = [
            Turn((utterance.start + start) / RATE, (utterance.start + end) / RATE, utterance.speaker)
            for utterance in self.utterances
            for start, end in utterance.clip.speech.tolist()
        ]
        return Diarization(tuple(turns), name, self.length / RATE)

    def lines(self) -> list[tuple[float, float, str, str]]:
        """Each utterance's start and end in seconds, its speaker, and its text if that is known."""
        return [
            (part.start / RATE, part.end / RATE, part.speaker, part.clip.text) for part in self.utterances
        ]

    def transcript(self) -> str:
        """A line `[0:01.25] Name: text` for each utterance, as `whowhen align` reads them."""
        return "".join(
            f"[{clock(start, 2)}] {speaker}: {text or '[speech]'}\n"
            for start, _, speaker, text in self.lines()
        )

    def blocks(self, speaker: str | None = None) -> Iterator[np.ndarray]:
        """The mix, or one speaker's part of it, block by block."""
        parts = [utterance for utterance in self.utterances if speaker in (None, utterance.speaker)]
        starts, ends = np.array([(part.start, part.end) for part in parts]).reshape(-1, 2).T
        length = self.length
        for first in range(0, length, BLOCK):
            block = np.zeros(min(BLOCK, length - first), np.float32)
            for index in np.flatnonzero((starts < first + BLOCK) & (ends > first)):
                part = parts[index]
                sound = part.gain * faded(part.clip.samples)[max(first - part.start, 0) :]
                target = block[max(part.start - first, 0) :][: len(sound)]
                target += sound[: len(target)]
            yield block

    def samples(self, speaker: str | None = None) -> np.ndarray:
        return np.concatenate(list(self.blocks(speaker)))

    def save(self, path: Path) -> None:
        """Write the audio, and the reference as RTTM beside it."""
        write_audio(path, self.blocks())
        write(self.reference(path.stem), path.with_suffix(".rttm"))


def mix_voices(voices: Sequence[Voice], speakers: int, seed: int, style: Style | None = None) -> Conversation:
    """A conversation among some of `voices`, chosen by the seed."""
    if not 1 <= speakers <= len(voices):
        raise InputError(f"cannot choose {speakers} speakers from {len(voices)} voices")
    chosen = [voices[index] for index in np.random.default_rng(seed).permutation(len(voices))[:speakers]]
    return converse({voice.name: list(map(read_clip, voice.clips)) for voice in chosen}, seed, style)


def converse(clips: Mapping[str, Sequence[Clip]], seed: int, style: Style | None = None) -> Conversation:
    """A conversation from each speaker's clips."""
    style, random = style or Style(), np.random.default_rng(seed)
    return take_turns(
        [_ClipSupply(name, speech, style, random) for name, speech in clips.items()], style, random
    )


def take_turns(speakers: Sequence["Supply"], style: Style, random: np.random.Generator) -> Conversation:
    """Everyone gets a turn early on, if time allows."""
    supply = {source.name: source for source in speakers}
    waiting = [str(name) for name in random.permutation(list(supply))]
    utterances: list[Utterance] = []
    speaker, floor_free, airtime = None, 0, _Airtime()
    while floor_free < style.seconds * RATE and (able := [name for name in supply if supply[name].can_go_on]):
        others = [name for name in able if name != speaker]
        changes = bool(others) and (speaker not in able or random.random() > style.keep_talking)
        if changes:
            waiting = [name for name in waiting if name in others]
            speaker = waiting.pop() if waiting else by_talkativeness(others, supply, random)
        start = floor_free + int(random.gamma(2, style.pause / 2) * RATE)
        if changes and utterances and (early := _cut_in(utterances, airtime, style, random)):
            start = floor_free - early
        turn = supply[speaker or ""].utterance(start)
        utterances.append(airtime.add(turn))
        listeners = [name for name in able if name != speaker and name not in waiting]
        if listeners and random.random() < style.replies:
            after = random.random() < 0.5 or not airtime.wants_overlap(style.overlap_share)
            moment = turn.end + RATE // 5 if after else random.uniform(turn.start, turn.end)
            listener = supply[by_talkativeness(listeners, supply, random)]
            utterances.append(airtime.add(listener.utterance(int(moment), random.uniform(*_REPLY_SECONDS))))
        floor_free = max(floor_free, turn.end, utterances[-1].end)
    return Conversation(tuple(sorted(utterances, key=lambda utterance: utterance.start)))


class Supply:
    """What one speaker has to say. A subclass provides `_turn` and `_reply`."""

    can_go_on = True

    def __init__(self, name: str, style: Style, random: np.random.Generator) -> None:
        self.name, self._style, self._random = name, style, random
        self._level = SPEECH_LEVEL * 10 ** (random.uniform(-style.level_db, style.level_db) / 20)
        self._silent_from = 0
        self.talkativeness = random.uniform(0.3, 1)

    def utterance(self, start: int, seconds: float | None = None) -> Utterance:
        """The next turn or, given `seconds`, a short reply."""
        return self._placed(self._turn() if seconds is None else self._reply(seconds), start)

    def _placed(self, clip: Clip, start: int) -> Utterance:
        gain = self._level / float(clip.samples.std())
        utterance = Utterance(self.name, max(start, self._silent_from), clip, gain)
        self._silent_from = utterance.end
        return utterance

    def _turn(self) -> Clip:
        raise NotImplementedError

    def _reply(self, seconds: float) -> Clip:
        raise NotImplementedError


class _ClipSupply(Supply):
    """Each clip is a turn, and the opening of any is a reply."""

    def __init__(self, name: str, clips: Sequence[Clip], style: Style, random: np.random.Generator) -> None:
        super().__init__(name, style, random)
        self._clips = [clip for clip in clips if len(clip.speech)]
        if not self._clips:
            raise InputError(f"{name}: none of this voice's clips holds any sound")
        self._left = random.permutation(len(self._clips)).tolist()

    def _turn(self) -> Clip:
        clip = self._clips[self._left.pop()]
        if not self._left and self._style.repeat:
            self._left = self._random.permutation(len(self._clips)).tolist()
        self.can_go_on = bool(self._left)
        return clip

    def _reply(self, seconds: float) -> Clip:
        return opening(self._clips[self._random.integers(len(self._clips))], seconds)


def opening(clip: Clip, seconds: float) -> Clip:
    """The start of a clip, up to its first pause at most."""
    end = min(int(seconds * RATE), clip.speech[0, 1])
    return Clip(clip.samples[:end], np.array([[0, end]]))


class _Airtime:
    """The samples so far in which somebody speaks, and in which several do."""

    def __init__(self) -> None:
        self._recent: list[np.ndarray] = []
        self.speech = self.overlap = 0.0

    def add(self, utterance: Utterance) -> Utterance:
        spans = utterance.clip.speech + utterance.start
        shared = np.diff(intersection(spans, union(np.vstack([spans[:0], *self._recent])))[0]).sum()
        self.speech += np.diff(spans).sum() - shared
        self.overlap += shared
        self._recent = [*self._recent[-_RECENT:], spans]
        return utterance

    def wants_overlap(self, share: float | None) -> bool:
        return share is None or self.overlap < share * self.speech


def _cut_in(utterances: list[Utterance], airtime: _Airtime, style: Style, random: np.random.Generator) -> int:
    """How many samples before the floor is free a new speaker starts."""
    if style.overlap_share is None:
        if random.random() >= style.overlap:
            return 0
        return int(min(random.uniform(*_OVERLAP_SECONDS) * RATE, len(utterances[-1].clip.samples) / 2))
    owed = style.overlap_share * (airtime.speech + _SECONDS_AHEAD * RATE) - airtime.overlap
    if owed < random.uniform(*_OVERLAP_SECONDS) * RATE:
        return 0
    longest = max(len(utterance.clip.samples) for utterance in utterances[-2:])
    return int(min(owed * random.uniform(0.7, 1.6), 0.8 * longest))


def by_talkativeness(names: list[str], supply: Mapping[str, Supply], random: np.random.Generator) -> str:
    weights = np.array([supply[name].talkativeness for name in names])
    return names[random.choice(len(names), p=weights / weights.sum())]


def faded(samples: np.ndarray) -> np.ndarray:
    """Without the clicks that cut edges would make."""
    ramp = np.linspace(0, 1, min(_FADE, len(samples) // 2), dtype=np.float32)
    faded = samples.copy()
    faded[: len(ramp)] *= ramp
    faded[len(faded) - len(ramp) :] *= ramp[::-1]
    return faded
