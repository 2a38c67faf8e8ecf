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
from whowhen.synthesis.voices import Clip, Voice, read_clip
from whowhen.turns import Diarization, Turn

_SPEECH_LEVEL = 0.05
_FADE = RATE // 100
_REPLY_SECONDS = (0.35, 1.0)
_OVERLAP_SECONDS = (0.2, 1.5)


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

    def blocks(self, speaker: str | None = None) -> Iterator[np.ndarray]:
        """The mix, or one speaker's part of it, block by block."""
        parts = [utterance for utterance in self.utterances if speaker in (None, utterance.speaker)]
        starts, ends = np.array([(part.start, part.end) for part in parts]).reshape(-1, 2).T
        length = self.length
        for first in range(0, length, BLOCK):
            block = np.zeros(min(BLOCK, length - first), np.float32)
            for index in np.flatnonzero((starts < first + BLOCK) & (ends > first)):
                part = parts[index]
                sound = part.gain * _faded(part.clip.samples)[max(first - part.start, 0) :]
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
    """A conversation from each speaker's clips. Everyone gets a turn early on, if time allows."""
    style = style or Style()
    random = np.random.default_rng(seed)
    supply = {name: _Supply(name, own, style, random) for name, own in clips.items()}
    unheard = [str(name) for name in random.permutation(list(supply))]
    utterances: list[Utterance] = []
    speaker, floor_free = None, 0
    while floor_free < style.seconds * RATE and (able := [name for name in supply if supply[name].left]):
        others = [name for name in able if name != speaker]
        changes = bool(others) and (speaker not in able or random.random() > style.keep_talking)
        if changes:
            unheard = [name for name in unheard if name in others]
            speaker = unheard.pop() if unheard else _by_talkativeness(others, supply, random)
        start = floor_free + int(random.gamma(2, style.pause / 2) * RATE)
        if changes and utterances and random.random() < style.overlap:
            early = min(random.uniform(*_OVERLAP_SECONDS) * RATE, len(utterances[-1].clip.samples) / 2)
            start = floor_free - int(early)
        turn = supply[speaker or ""].say(start)
        utterances.append(turn)
        listeners = [name for name in able if name != speaker and name not in unheard]
        if listeners and random.random() < style.replies:
            moment = turn.end + RATE // 5 if random.random() < 0.5 else random.uniform(turn.start, turn.end)
            listener = supply[_by_talkativeness(listeners, supply, random)]
            utterances.append(listener.say(int(moment), random.uniform(*_REPLY_SECONDS)))
        floor_free = max(floor_free, turn.end, utterances[-1].end)
    return Conversation(tuple(sorted(utterances, key=lambda utterance: utterance.start)))


class _Supply:
    """What one speaker still has to say."""

    def __init__(self, name: str, clips: Sequence[Clip], style: Style, random: np.random.Generator) -> None:
        self._name, self._repeat, self._random = name, style.repeat, random
        self._clips = [clip for clip in clips if len(clip.speech)]
        if not self._clips:
            raise InputError(f"{name}: none of this voice's clips holds any sound")
        self._level = _SPEECH_LEVEL * 10 ** (random.uniform(-style.level_db, style.level_db) / 20)
        self._silent_from = 0
        self.talkativeness = random.uniform(0.3, 1)
        self.left = random.permutation(len(self._clips)).tolist()

    def say(self, start: int, seconds: float | None = None) -> Utterance:
        """The next clip or, given `seconds`, the opening of any."""
        clip = self._clips[self.left.pop() if seconds is None else self._random.integers(len(self._clips))]
        if not self.left and self._repeat:
            self.left = self._random.permutation(len(self._clips)).tolist()
        if seconds is not None:
            end = min(int(seconds * RATE), clip.speech[0, 1])
            clip = Clip(clip.samples[:end], np.array([[0, end]]))
        gain = self._level / float(clip.samples.std())
        utterance = Utterance(self._name, max(start, self._silent_from), clip, gain)
        self._silent_from = utterance.end
        return utterance


def _by_talkativeness(names: list[str], supply: Mapping[str, _Supply], random: np.random.Generator) -> str:
    weights = np.array([supply[name].talkativeness for name in names])
    return names[random.choice(len(names), p=weights / weights.sum())]


def _faded(samples: np.ndarray) -> np.ndarray:
    """Without the clicks that cut edges would make."""
    ramp = np.linspace(0, 1, min(_FADE, len(samples) // 2), dtype=np.float32)
    faded = samples.copy()
    faded[: len(ramp)] *= ramp
    faded[len(faded) - len(ramp) :] *= ramp[::-1]
    return faded
