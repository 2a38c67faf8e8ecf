"""Who spoke when: the immutable result that every engine, format and score shares."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from whowhen.errors import require_extra
from whowhen.intervals import union
from whowhen.timeline import as_svg, timeline
from whowhen.version import VERSION

if TYPE_CHECKING:
    from pyannote.core import Annotation

CLOSE_CALL = "the number of speakers is a close call"
"""Begins the note that tells of a result's `runner_up`."""


class Turn(NamedTuple):
    """One speaker from `start` to `end`, in seconds. Confidence runs from 0 to 1; references have none."""

    start: float
    end: float
    speaker: str
    confidence: float | None = None

    @property
    def duration(self) -> float:
        """The turn's length in seconds."""
        return self.end - self.start


class FrozenDict(dict):
    """A dict that refuses changes and, unlike a mapping proxy, can be pickled and written as JSON."""

    def __init__(self, items: Any = ()) -> None:
        super().__init__({key: _frozen(value) for key, value in dict(items).items()})

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a result cannot be changed; make a new one with dataclasses.replace")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[type, tuple[dict]]:
        return FrozenDict, (dict(self),)


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.copy()
        value.flags.writeable = False
    elif isinstance(value, Mapping):
        return FrozenDict(value)
    return tuple(value) if isinstance(value, list) else value


class ModelId(NamedTuple):
    """A model's name, with the checksum of its file."""

    name: str
    sha256: str


@dataclass(frozen=True)
class Provenance:
    """What made a result. `models` is keyed by role; `options` holds no absolute path."""

    engine: str
    models: Mapping[str, ModelId] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    version: str = VERSION

    def __post_init__(self) -> None:
        object.__setattr__(self, "models", FrozenDict(self.models))
        object.__setattr__(self, "options", FrozenDict(self.options))


@dataclass(frozen=True)
class Diarization:
    """The turns of one recording, sorted by time. Turns of different speakers may overlap."""

    turns: tuple[Turn, ...] = ()
    name: str = "audio"
    duration: float | None = None
    """Length of the recording in seconds, where known."""
    exclusive_turns: tuple[Turn, ...] | None = field(default=None, repr=False)
    """The engine's choice of one speaker at a time; see `exclusive`."""
    voices: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False, compare=False)
    """Each speaker's embedding, of unit length, if the engine has an embedding model."""
    made_by: Provenance | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()
    """What the user should know about this recording."""
    complete: bool = True
    """False if the audio ended before its header said that it would."""
    runner_up: int | None = field(default=None, repr=False)
    """The next likeliest number of speakers, if the engine found the count a close call."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "turns", _in_order(self.turns))
        if self.exclusive_turns is not None:
            object.__setattr__(self, "exclusive_turns", _in_order(self.exclusive_turns))
        object.__setattr__(self, "voices", FrozenDict(self.voices))
        object.__setattr__(self, "notes", tuple(self.notes))

    def __hash__(self) -> int:
        return hash((self.name, self.turns))

    def __iter__(self) -> Iterator[Turn]:
        return iter(self.turns)

    def __len__(self) -> int:
        return len(self.turns)

    @property
    def speakers(self) -> tuple[str, ...]:
        """The speakers' labels, in order of first appearance."""
        return tuple(dict.fromkeys(turn.speaker for turn in self.turns))

    @property
    def totals(self) -> dict[str, float]:
        """The seconds for which each speaker talks."""
        return {speaker: float(np.diff(spans).sum()) for speaker, spans in self.spans().items()}

    def spans(self) -> dict[str, np.ndarray]:
        """Return each speaker's time as sorted, disjoint (n, 2) spans."""
        return {
            speaker: union([turn[:2] for turn in turns]) for speaker, turns in _by_speaker(self.turns).items()
        }

    def speech(self) -> np.ndarray:
        """Return the (n, 2) spans in which anybody speaks."""
        return union([turn[:2] for turn in self.turns])

    def exclusive(self) -> Diarization:
        """Keep one speaker at a time: the engine's choice in overlap, or else whoever started last."""
        turns = _latest_speaker(self.turns) if self.exclusive_turns is None else self.exclusive_turns
        return self._with_turns(turns, None)

    def bridged(self, pause: float) -> Diarization:
        """Join a speaker's turns across pauses of at most `pause` seconds in which nobody else starts."""
        exclusive = self.exclusive_turns and _bridged(self.exclusive_turns, pause)
        return self._with_turns(_bridged(self.turns, pause), exclusive)

    def without_turns_under(self, seconds: float) -> Diarization:
        """Drop the turns that are shorter than `seconds`, and any speaker who then has none."""

        def long_enough(turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
            return tuple(turn for turn in turns if turn.duration >= seconds - _ROUNDING)

        kept = long_enough(self.turns)
        speakers = {turn.speaker for turn in kept}
        exclusive = self.exclusive_turns and long_enough(self.exclusive_turns)
        return self._with_turns(kept, exclusive and tuple(t for t in exclusive if t.speaker in speakers))

    def renamed(self, names: Mapping[str, str]) -> Diarization:
        """Give speakers new labels. Two speakers with the same new label become one."""

        def rename(turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
            return tuple(turn._replace(speaker=names.get(turn.speaker, turn.speaker)) for turn in turns)

        return replace(
            self,
            turns=rename(self.turns),
            exclusive_turns=self.exclusive_turns and rename(self.exclusive_turns),
            voices={names.get(speaker, speaker): voice for speaker, voice in self.voices.items()},
        )

    def numbered(self) -> Diarization:
        """Label the speakers SPEAKER_00, SPEAKER_01 and so on, by first appearance."""
        return self.renamed({speaker: f"SPEAKER_{n:02d}" for n, speaker in enumerate(self.speakers)})

    @classmethod
    def from_pyannote(cls, annotation: Annotation) -> Diarization:
        """Convert a pyannote `Annotation`. Its labels become text, and its `uri` becomes the name."""
        turns = (
            Turn(max(segment.start, 0.0), max(segment.end, 0.0), str(label))
            for segment, *_, label in annotation.itertracks(yield_label=True)
        )
        return cls(tuple(turns), str(annotation.uri or cls.name))

    def to_pyannote(self) -> Annotation:
        """Convert the turns to a pyannote `Annotation`. This needs the `pyannote` extra."""
        require_extra("pyannote", "pyannote")
        from pyannote.core import Annotation, Segment

        annotation = Annotation(uri=self.name)
        for track, turn in enumerate(self.turns):
            annotation[Segment(turn.start, turn.end), track] = turn.speaker
        return annotation

    def _repr_svg_(self) -> str:
        duration = self.duration or max((turn.end for turn in self), default=0.0)
        return as_svg(timeline(self.spans(), duration))

    def _with_turns(self, turns: tuple[Turn, ...], exclusive: tuple[Turn, ...] | None) -> Diarization:
        speakers = {turn.speaker for turn in turns}
        voices = {speaker: voice for speaker, voice in self.voices.items() if speaker in speakers}
        return replace(self, turns=turns, exclusive_turns=exclusive, voices=voices)


_ROUNDING = 1e-9


def _in_order(turns: Iterable[Turn]) -> tuple[Turn, ...]:
    return tuple(sorted(turns, key=lambda turn: turn[:3]))


def _by_speaker(turns: Iterable[Turn]) -> dict[str, list[Turn]]:
    grouped: dict[str, list[Turn]] = {}
    for turn in turns:
        grouped.setdefault(turn.speaker, []).append(turn)
    return grouped


def _bridged(turns: tuple[Turn, ...], pause: float) -> tuple[Turn, ...]:
    starts = np.array([turn.start for turn in turns])
    joined: list[Turn] = []
    for said in _by_speaker(turns).values():
        opens = opens_turn(np.array([turn[:2] for turn in said]), starts, pause)
        for turn, is_new in zip(said, opens.tolist(), strict=True):
            if is_new:
                joined.append(turn)
            else:
                last = joined[-1]
                joined[-1] = last._replace(
                    end=max(last.end, turn.end), confidence=_mean_confidence(last, turn)
                )
    return tuple(joined)


def opens_turn(spans: np.ndarray, starts: np.ndarray, pause: float) -> np.ndarray:
    """Tell which of a speaker's sorted (n, 2) spans follow a pause that is longer than `pause` seconds.

    A pause in which anybody else starts counts too. `starts` has everybody's starts, sorted.
    """
    ended, resumed = np.maximum.accumulate(spans[:-1, 1]), spans[1:, 0]
    others_start = starts.searchsorted(resumed) > starts.searchsorted(ended - _ROUNDING)
    return np.append(True, (resumed - ended > pause + _ROUNDING) | others_start)


def _mean_confidence(first: Turn, second: Turn) -> float | None:
    if first.confidence is None or second.confidence is None:
        return None
    weighted = first.confidence * first.duration + second.confidence * second.duration
    return round(weighted / max(first.duration + second.duration, _ROUNDING), 3)


def _latest_speaker(turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
    """Give each moment to the open turn that began last, so that a long turn swallows no short one."""
    pieces: list[Turn] = []
    open_turns: list[tuple[float, float, int]] = []
    upcoming = 0
    for start, end in pairwise(sorted({time for turn in turns for time in turn[:2]})):
        while upcoming < len(turns) and turns[upcoming].start <= start:
            heapq.heappush(open_turns, (-turns[upcoming].start, turns[upcoming].end, upcoming))
            upcoming += 1
        while open_turns and open_turns[0][1] <= start:
            heapq.heappop(open_turns)
        if open_turns:
            pieces.append(turns[open_turns[0][2]]._replace(start=start, end=end))
    return _bridged(tuple(pieces), 0.0)
