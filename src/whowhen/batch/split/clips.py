"""Which spans of a recording go into which file."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from whowhen.batch.split.pauses import cut_at_pauses
from whowhen.diarizer import shaped
from whowhen.errors import UsageError
from whowhen.formats.text import one_line
from whowhen.intervals import intersection, union
from whowhen.options import Options
from whowhen.turns import Diarization, Turn

By = Literal["speaker", "turn", "track"]
REST = "rest"
"""The file for what no track holds. A speaker's track ends in `.track`, so none can have this name."""
# Seconds.
_LONGEST_PAD, _LEAST_MAX_TURN = 86_400, 1
# Less than this between two overlaps would be little but fades.
_SHORTEST_PIECE = 0.02
_ROUNDING = 1e-9
_NAME_BYTES = 120
_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)\s*(?:\.|$)", re.IGNORECASE)


class Clip(NamedTuple):
    """One file to write. `spans` are sorted, disjoint (n, 2) seconds. The rest has no speaker or spans."""

    name: str
    speaker: str | None
    spans: np.ndarray
    confidence: float | None = None


@dataclass(frozen=True)
class Cutting:
    """How turns become clips. The fields are the keywords of `split_files`."""

    by: By = "speaker"
    pad: float = 0.0
    skip_overlap: bool = False
    max_turn: float | None = None
    only: tuple[str, ...] = ()
    min_confidence: float = 0.0
    rest: bool = False

    def check(self, options: Options) -> None:
        if self.by not in get_args(By):
            raise UsageError(f"audio is split by {', '.join(get_args(By))}, not by {self.by!r}")
        if not 0 <= self.pad <= _LONGEST_PAD:
            raise UsageError(f"the padding must be from 0 to {_LONGEST_PAD} seconds, not {self.pad}")
        if not 0 <= self.min_confidence <= 1:
            raise UsageError(f"--min-confidence must be from 0 to 1, not {self.min_confidence}")
        if self.rest and self.by != "track":
            raise UsageError("--rest needs --by track")
        if self.max_turn is None:
            return
        if self.by != "turn":
            raise UsageError("--max-turn needs --by turn")
        if not self.max_turn >= max(_LEAST_MAX_TURN, options.min_turn):
            raise UsageError(f"--max-turn must be at least {_LEAST_MAX_TURN} s, and no less than --min-turn")

    @property
    def avoids_others(self) -> bool:
        """Whether it needs to know of every voice, also in turns that the options drop or give to another."""
        return self.skip_overlap or self.pad > 0 or self.max_turn is not None

    def takes(self, turn: Turn) -> bool:
        """A turn with no confidence was labelled by a person, and counts as sure."""
        sure = turn.confidence is None or turn.confidence >= self.min_confidence
        return sure and (not self.only or turn.speaker in self.only)


def plan_clips(
    result: Diarization,
    cutting: Cutting,
    options: Options | None = None,
    power: Mapping[str, np.ndarray] | None = None,
) -> list[Clip]:
    """Return the clips, by name. `max_turn` needs the `power` of the sound in which each speaker is heard.

    The `options` shape the turns that are written. Overlap and padding go by the turns as they were before,
    since somebody whose turn is dropped or given to another is still audible.
    """
    options = options or Options()
    speech, turns = result.spans(), shaped(result, options)
    names, digits = file_names(turns.speakers), max(len(str(len(turns))), 4)
    shortest = max(options.min_turn, _SHORTEST_PIECE) - _ROUNDING
    # By speaker and number. Turns are numbered before any is left out, so that a clip keeps its name.
    chosen: dict[str, dict[int, Turn]] = {}
    for number, turn in enumerate(turns, 1):
        if turn.duration > 0 and cutting.takes(turn):
            chosen.setdefault(turn.speaker, {})[number] = turn
    clips = {REST: Clip(REST, None, np.empty((0, 2)))} if cutting.rest else {}
    for speaker, numbered in chosen.items():
        numbers, times = list(numbered), np.array([turn[:2] for turn in numbered.values()], float)
        others = union(np.concatenate([times[:0], *(speech[other] for other in speech if other != speaker)]))
        # Even places begin a stretch in which no other speaks, and odd ones end it.
        edges = np.r_[0.0, others.ravel(), np.inf]
        spans = times if cutting.by == "turn" else union(times)
        rows = np.arange(len(spans))
        if cutting.skip_overlap:
            spans, rows = intersection(spans, union(edges.reshape(-1, 2)))
            long_enough = spans[:, 1] - spans[:, 0] > shortest
            spans, rows = spans[long_enough], rows[long_enough]
        padded = _with_room(spans, edges, cutting.pad)
        if cutting.max_turn and power:
            room = _with_room(padded, edges, np.inf)
            spans = padded = cut_at_pauses(padded, room, power[speaker], shortest, cutting.max_turn)
            rows = np.maximum(times[:, 0].searchsorted(spans.mean(axis=1)) - 1, 0)
        if cutting.by == "turn":
            for row, start, span in zip(rows, spans[:, 0], padded, strict=True):
                name = f"{numbers[row]:0{digits}d}_{names[speaker]}_{start:.2f}s"
                clips[name] = Clip(name, speaker, span[None], numbered[numbers[row]].confidence)
        elif cutting.by == "track" or len(padded):
            name = names[speaker] + ".track" * (cutting.by == "track")
            clips[name] = Clip(name, speaker, union(padded), _mean_confidence(numbered.values()))
    return [clips[name] for name in sorted(clips)]


def _mean_confidence(turns: Iterable[Turn]) -> float | None:
    rated = np.array([(turn.confidence, turn.duration) for turn in turns if turn.confidence is not None])
    return round(float(np.average(rated[:, 0], weights=rated[:, 1])), 3) if len(rated) else None


def _with_room(spans: np.ndarray, edges: np.ndarray, margin: float) -> np.ndarray:
    """The spans with a margin that stops at the `edges` of other people's speech."""
    starts, ends = spans.T
    before, after = edges[1:].searchsorted(starts), edges[1:].searchsorted(ends, "right")
    starts = np.where(before % 2, starts, np.maximum(starts - margin, edges[before]))
    ends = np.where(after % 2, ends, np.minimum(ends + margin, edges[after + 1]))
    return np.column_stack([starts, ends])


def file_names(speakers: Iterable[str]) -> dict[str, str]:
    """A name for each that every system takes as one plain file, and that no other has in any letter case."""
    names, taken = {}, set()
    for speaker in speakers:
        plain = unicodedata.normalize("NFC", one_line(speaker))
        # Marks that reverse the text's direction could disguise the suffix.
        plain = re.sub(r'[<>:"/\\|?*\u202a-\u202e\u2066-\u2069]|^[.~-]', "_", plain)
        plain = plain.encode(errors="replace")[:_NAME_BYTES].decode(errors="ignore").rstrip(". ")
        name = plain = f"_{plain}" if _DEVICE.match(plain) else plain
        count = 1
        while name.casefold() in taken:
            name = f"{plain}_{(count := count + 1)}"
        taken.add(name.casefold())
        names[speaker] = name
    return names
