"""A channel per person, or per side of a call: each is diarized without what leaks in from the others."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from whowhen.engines import Engine, Progress
from whowhen.engines.side_speakers import (
    SEPARATOR,
    combined,
    home_of,
    linked,
    merged_down_to,
    split_up_to,
    without_phantoms,
)
from whowhen.intervals import covered, union
from whowhen.options import Options
from whowhen.turns import Diarization, Turn

if TYPE_CHECKING:
    from whowhen.engines.own_sound import OwnSound

_SLIVER = 1e-3


@dataclass(frozen=True)
class Side:
    number: int
    """The channel, counted from 1."""
    spans: np.ndarray
    """The (n, 2) seconds that the engine heard."""
    starts: np.ndarray
    """When each of them began for the engine."""
    findings: Any

    def placed(self, result: Diarization) -> Diarization:
        """The engine's result on the recording's clock, with the channel in each label."""
        heard = np.column_stack([self.starts, self.starts + np.diff(self.spans)[:, 0]])
        exclusive = _cut(result.exclusive().turns, heard, self.spans)
        moved = replace(result, turns=_cut(result.turns, heard, self.spans), exclusive_turns=exclusive)
        return moved.renamed({name: f"{self.number}{SEPARATOR}{name}" for name in result.speakers})


@dataclass(frozen=True)
class Sides:
    sides: tuple[Side, ...]
    speech: np.ndarray | None


def analyse_sides(
    engine: Engine, parts: list["OwnSound"], duration: float, speech: np.ndarray | None, progress: Progress
) -> Sides:
    """The engine hears only each channel's own stretches, so eight headsets cost little more than one."""
    scale = duration / sum(part.expected_duration or 0 for part in parts)
    sides, done = [], 0.0

    def report(seconds: float) -> None:
        progress(scale * (done + seconds))

    for part in parts:
        findings = engine.analyse(part, None, report)
        sides.append(Side(part.number, part.spans, part.starts, findings))
        done += part.expected_duration or 0
    return Sides(tuple(sides), None if speech is None else union(np.clip(speech, 0, duration)))


def assign_sides(engine: Engine, analysis: Sides, options: Options) -> Diarization:
    def on_side(index: int, least: int | None = None) -> Diarization:
        side = analysis.sides[index]
        hints = {"speakers": None, "min_speakers": least, "max_speakers": None}
        result = side.placed(engine.assign(side.findings, options.model_copy(update=hints)))
        result = without_phantoms(result, least or 1)
        return result if analysis.speech is None else _within(result, analysis.speech)

    least, most = options.speaker_range
    results = split_up_to([on_side(index) for index in range(len(analysis.sides))], least, on_side)
    if analysis.speech is not None:
        results = _filled(results, analysis.sides, analysis.speech)
    result = merged_down_to(linked(combined(results), least), most)
    homes = list(map(home_of, result.speakers))
    counts = ", ".join(f"{homes.count(home)} on channel {home}" for home in sorted(set(homes), key=int))
    notes = (f"diarized each channel alone; speakers: {counts}",) if counts else ()
    exclusive = Diarization(result.exclusive().turns).exclusive().turns
    return replace(result, exclusive_turns=exclusive, notes=(*result.notes, *notes))


def _cut(turns: Iterable[Turn], spans: np.ndarray, moved_to: np.ndarray) -> tuple[Turn, ...]:
    """The parts of the turns that lie in `spans`, each moved along with its span."""
    starts, ends = np.ascontiguousarray(spans.T)
    parts = []
    for turn in turns:
        for index in range(ends.searchsorted(turn.start, "right"), starts.searchsorted(turn.end)):
            shift = moved_to[index, 0] - starts[index]
            start, end = np.clip(np.add(turn[:2], shift).round(6), *moved_to[index]).tolist()
            if end - start > _SLIVER:
                parts.append(turn._replace(start=start, end=end))
    return tuple(parts)


def _within(result: Diarization, speech: np.ndarray) -> Diarization:
    exclusive = _cut(result.exclusive().turns, speech, speech)
    return replace(result, turns=_cut(result.turns, speech, speech), exclusive_turns=exclusive)


def _filled(results: list[Diarization], sides: tuple[Side, ...], speech: np.ndarray) -> list[Diarization]:
    """Give the speech that nobody has yet to the nearest turn on the channel that sounds nearest."""
    named = union([turn[:2] for result in results for turn in result])
    edges = np.union1d(speech, named)
    pieces = np.column_stack([edges[:-1], edges[1:]])
    middles = pieces.mean(axis=1)
    gaps = pieces[covered(speech, middles) & ~covered(named, middles)]
    times = [np.array([turn[:2] for turn in result]).reshape(-1, 2) for result in results]
    added: list[list[Turn]] = [[] for _ in results]
    for start, end in gaps.tolist():
        middle = (start + end) / 2
        index = min(
            range(len(sides)),
            key=lambda n: (
                not len(times[n]),
                _distances(sides[n].spans, middle).min(),
                _distances(times[n], middle).min(initial=np.inf),
            ),
        )
        nearest = Turn(0, 0, f"{sides[index].number}{SEPARATOR}", 0.0)
        if len(times[index]):
            nearest = results[index].turns[_distances(times[index], middle).argmin()]
        added[index].append(nearest._replace(start=start, end=end))
    return [
        replace(result, turns=(*result, *more), exclusive_turns=(*result.exclusive(), *more)).bridged(0)
        for result, more in zip(results, added, strict=True)
    ]


def _distances(spans: np.ndarray, time: float) -> np.ndarray:
    return np.abs(np.clip(time, spans[:, 0], spans[:, 1]) - time)
