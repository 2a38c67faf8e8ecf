"""The errors of one output against its reference.

Time is cut at every boundary into cells in which nothing changes, so DER is exact, and the work grows
with the number of turns alone.
"""

import math
import os
from dataclasses import dataclass
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from whowhen.errors import InputError, UsageError
from whowhen.evaluation.tally import Detection, Tally
from whowhen.formats import PathLike, read
from whowhen.intervals import expanded, runs, union
from whowhen.turns import Diarization

if TYPE_CHECKING:
    from pyannote.core import Annotation, Timeline

MAX_PAIRS = 20_000_000
_JER_FRAME = 0.01
# Seconds. A shorter cell is only the rounding between two boundaries that meet.
_ROUNDING = 1e-8


@dataclass(frozen=True)
class Protocol:
    """The rules that decide which time is scored. The defaults score all of it."""

    collar: float = 0.0
    """Seconds left unscored on each side of a reference boundary, as in md-eval."""
    skip_overlap: bool = False
    """Whether time in which the reference has two or more speakers is left unscored."""

    def __post_init__(self) -> None:
        if not 0 <= self.collar < math.inf:
            raise UsageError(f"the collar must be zero or more seconds, not {self.collar}")

    def changed(self, collar: float | None, skip_overlap: bool | None) -> "Protocol":
        """Return the protocol with each value that is not None in place of its present one."""
        return Protocol(
            self.collar if collar is None else collar,
            self.skip_overlap if skip_overlap is None else skip_overlap,
        )


STRICT = Protocol()
LabelsLike: TypeAlias = "Diarization | Annotation | PathLike"


def score(
    reference: LabelsLike,
    output: LabelsLike,
    protocol: Protocol = STRICT,
    uem: "ArrayLike | Timeline | PathLike | None" = None,
    duration: float | None = None,
    *,
    collar: float | None = None,
    skip_overlap: bool | None = None,
) -> Tally:
    """Score one recording's output against its reference. `score_corpus` scores many.

    Each may be a `Diarization`, a pyannote `Annotation` or the path of a label file. `collar` (seconds on
    each side of a boundary) and `skip_overlap` take the place of the protocol's. `uem` limits the score to
    some regions: (start, end) pairs, a pyannote `Timeline` or a UEM file. The recording's `duration` changes
    no error, but adds the silence after the last turn to the true negatives.
    """
    # A file of several recordings gives the one that the other side is named after.
    if isinstance(reference, str | os.PathLike) and not isinstance(output, str | os.PathLike):
        output = as_diarization(output)
        reference = as_diarization(reference, output.name)
    else:
        reference = as_diarization(reference)
        output = as_diarization(output, reference.name)
    if isinstance(uem, str | os.PathLike):
        uem = read(uem, reference.name).speech()
    regions: Any = uem
    # NumPy cannot read a pyannote `Timeline`, which is told by its `extent` method.
    if hasattr(regions, "extent"):
        regions = [(segment.start, segment.end) for segment in regions]
    return Overlay(reference, output, protocol.changed(collar, skip_overlap), regions, duration).tally()


def as_diarization(labels: LabelsLike, name: str | None = None) -> Diarization:
    """Return labels of any accepted kind as a `Diarization`. `name` picks from a file of several."""
    if isinstance(labels, Diarization):
        return labels
    if isinstance(labels, str | os.PathLike):
        if os.path.isdir(labels):
            raise UsageError(f"{labels}: is a folder; score_corpus scores many recordings")
        return read(labels, name)
    # A pyannote.audio 4 pipeline wraps the annotation that version 3 returns.
    annotation = getattr(labels, "speaker_diarization", labels)
    if not hasattr(annotation, "itertracks"):
        kind = type(labels).__name__
        raise UsageError(f"labels must be a Diarization, a pyannote Annotation or a path, not a {kind}")
    return Diarization.from_pyannote(annotation)


class _Turns(NamedTuple):
    names: list[str]
    speaker: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, labels: Diarization) -> "_Turns":
        starts, ends, speakers = (list(map(itemgetter(field), labels.turns)) for field in range(3))
        number = {name: index for index, name in enumerate(dict.fromkeys(speakers))}
        speaker = np.fromiter(map(number.__getitem__, speakers), int, len(speakers))
        times = np.array((starts, ends), float).T
        # Other scorers add RTTM's start and duration, and the sum's last bit can decide a frame of JER.
        times[:, 1] = times[:, 0] + (times[:, 1] - times[:, 0]).round(9)
        real = times[:, 1] > times[:, 0]
        return cls(list(number), speaker[real], times[real])


class _Activity:
    """The reference or the output as spans of cells, sorted by start. No speaker overlaps themself."""

    def __init__(self, names: list[str], speaker: np.ndarray, turns: np.ndarray, cells: int) -> None:
        self.names, self.turns = names, turns
        # Laid end to end, all speakers are merged in one pass.
        merged = union(turns + speaker[:, None] * (cells + 1)).astype(int)
        merged = merged[np.argsort(merged[:, 0] % (cells + 1))]
        self.speaker, self.spans = merged[:, 0] // (cells + 1), merged % (cells + 1)
        self.speaker_count = _coverage(self.spans, cells)

    def totals(self, elapsed: np.ndarray) -> np.ndarray:
        return np.bincount(self.speaker, _lengths(self.spans, elapsed), len(self.names))


class Overlay:
    """An output laid over its reference, which tells where the errors lie and who was taken for whom."""

    def __init__(
        self,
        reference: Diarization,
        output: Diarization,
        protocol: Protocol = STRICT,
        uem: ArrayLike | None = None,
        duration: float | None = None,
    ) -> None:
        ref, out = _Turns.of(reference), _Turns.of(output)
        end = max(duration or 0.0, ref.times.max(initial=0), out.times.max(initial=0))
        regions = union([0, end] if uem is None else uem)
        boundaries = ref.times.reshape(-1, 1) if protocol.collar else np.empty((0, 1))
        collars = union(boundaries + np.array([-protocol.collar, protocol.collar]))
        self._edges = np.sort(np.concatenate([ref.times, out.times, regions, collars, [[0, 0]]], axis=None))
        self._edges = self._edges[np.diff(self._edges, append=np.inf) > 0]
        cells, place = len(self._edges) - 1, self._edges.searchsorted
        self._ref = _Activity(ref.names, ref.speaker, place(ref.times), cells)
        self._out = _Activity(out.names, out.speaker, place(out.times), cells)
        self._labelled = _coverage(place(regions), cells) > 0
        self._outside_collars = self._labelled & (_coverage(place(collars), cells) == 0)
        self._scored = self._outside_collars & ((self._ref.speaker_count < 2) | (not protocol.skip_overlap))
        self._pair, self._shared = _overlapping_pairs(self._ref, self._out, reference.name)
        self._seconds = np.diff(self._edges)
        self._seconds[self._seconds < _ROUNDING] = 0
        self._cooccurrence = self._cooccurrence_in(_cumulative(self._seconds * self._scored))
        self._matched = best_matching(self._cooccurrence)

    def mapping(self) -> dict[str, str]:
        """Return the reference speaker that each output speaker stands for, if any."""
        pairs = zip(*self._matched, strict=True)
        return {self._out.names[o]: self._ref.names[r] for r, o in pairs if self._cooccurrence[r, o] > 0}

    def speaker_matrix(self) -> tuple[list[str], list[str], np.ndarray]:
        """Return the reference's speakers, the output's, and the scored seconds that each pair shares."""
        return self._ref.names, self._out.names, self._cooccurrence

    def spans(self) -> dict[str, np.ndarray]:
        """Return where each kind of error lies, and what is not scored, as (n, 2) seconds."""
        masks = {kind: (count > 0) & self._scored for kind, count in self._errors().items()}
        masks["unscored"] = ~self._scored
        return {
            kind: union(self._edges[runs(mask & (self._seconds > 0))], gap=_ROUNDING)
            for kind, mask in masks.items()
        }

    def tally(self) -> Tally:
        """Count the errors, speakers and turns."""
        ref, out = self._ref, self._out
        scored, labelled = self._seconds * self._scored, _cumulative(self._seconds * self._labelled)
        present = ref.totals(labelled) > 0
        speakers, found = int(present.sum()), int((out.totals(labelled) > 0).sum())
        errors = {kind: float(scored @ count) for kind, count in self._errors().items()}
        return Tally(
            scored_seconds=float(scored @ ref.speaker_count),
            miss_seconds=errors["miss"],
            false_alarm_seconds=errors["false_alarm"],
            confusion_seconds=errors["confusion"],
            jaccard_errors=self._jaccard_errors(present),
            files=1,
            reference_speakers=speakers,
            output_speakers=found,
            miscounted_speakers=abs(found - speakers),
            counted_right=int(found == speakers),
            reference_turns=int((_lengths(ref.turns, labelled) > 0).sum()),
            output_turns=int((_lengths(out.turns, labelled) > 0).sum()),
            speech=self._detection(at_least=1),
            overlap=self._detection(at_least=2),
            output_seconds=float(scored @ out.speaker_count),
            pure_seconds=float(self._cooccurrence.max(axis=0, initial=0).sum()),
            covered_seconds=float(self._cooccurrence.max(axis=1, initial=0).sum()),
        )

    def _errors(self) -> dict[str, np.ndarray]:
        """How many speakers are wrong in each cell, by kind."""
        is_matched = np.zeros(self._cooccurrence.shape, bool)
        is_matched[self._matched] = True
        right = _coverage(self._shared[is_matched.ravel()[self._pair]], len(self._seconds))
        both = np.minimum(self._ref.speaker_count, self._out.speaker_count)
        return {
            "miss": self._ref.speaker_count - both,
            "false_alarm": self._out.speaker_count - both,
            "confusion": both - right,
        }

    def _cooccurrence_in(self, elapsed: np.ndarray) -> np.ndarray:
        shape = len(self._ref.names), len(self._out.names)
        return np.bincount(self._pair, _lengths(self._shared, elapsed), math.prod(shape)).reshape(shape)

    def _jaccard_errors(self, present: np.ndarray) -> float:
        """As DIHARD's scorer has it: on 10 ms frames, with its own mapping, no collar, and overlap scored."""
        nearest = np.rint(self._edges / _JER_FRAME)
        frames = _cumulative(np.diff(nearest + (nearest * _JER_FRAME < self._edges)) * self._labelled)
        both = self._cooccurrence_in(frames)
        either = self._ref.totals(frames)[:, None] + self._out.totals(frames) - both
        # A speaker who falls between two frames differs in nothing from another who does.
        similarity = np.divide(both, either, out=np.ones(both.shape), where=either > 0)[present]
        return float(len(similarity) - similarity[best_matching(similarity)].sum())

    def _detection(self, at_least: int) -> Detection:
        outcome = 2 * (self._out.speaker_count < at_least) + (self._ref.speaker_count < at_least)
        return Detection(*map(float, np.bincount(outcome, self._seconds * self._outside_collars, 4)))


def _coverage(spans: np.ndarray, cells: int) -> np.ndarray:
    """How many spans cover each cell."""
    opened, closed = (np.bincount(edge, minlength=cells + 1) for edge in spans.T)
    return np.cumsum(opened - closed)[:-1]


def _cumulative(weights: np.ndarray) -> np.ndarray:
    """The weight that has passed at each edge."""
    return np.concatenate([[0.0], np.cumsum(weights)])


def _lengths(spans: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
    return elapsed[spans[:, 1]] - elapsed[spans[:, 0]]


def _overlapping_pairs(ref: _Activity, out: _Activity, name: str) -> tuple[np.ndarray, np.ndarray]:
    """For each reference span and output span that meet: their speakers' flat index, and the shared cells.

    Of two spans that meet, one starts within the other.
    """
    later_out = out.spans[:, 0].searchsorted(ref.spans)
    later_ref = ref.spans[:, 0].searchsorted(out.spans + np.array([1, 0]))
    if max(np.diff(later_out).sum() + np.diff(later_ref).sum(), len(ref.names) * len(out.names)) > MAX_PAIRS:
        raise InputError(f"{name}: has over {MAX_PAIRS:,} pairs of speakers, or of turns that overlap")
    (ref_first, out_second), (out_first, ref_second) = expanded(later_out), expanded(later_ref)
    r, o = np.concatenate([ref_first, ref_second]), np.concatenate([out_second, out_first])
    starts = np.maximum(ref.spans[r, 0], out.spans[o, 0])
    ends = np.minimum(ref.spans[r, 1], out.spans[o, 1])
    return ref.speaker[r] * len(out.names) + out.speaker[o], np.column_stack([starts, ends])


def best_matching(gain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the one-to-one mapping whose total gain is highest.

    Jonker and Volgenant, "A shortest augmenting path algorithm for dense and sparse linear assignment
    problems", 1987. SciPy has this too, but importing it takes longer than scoring nine hours of meetings.
    """
    if gain.shape[0] > gain.shape[1]:
        return best_matching(gain.T)[::-1]
    rows = np.arange(len(gain))
    if not gain.size:
        return rows, rows
    cost = gain.max(axis=1, keepdims=True) - gain
    # Each row takes its favourite column where that is free, which settles most speakers at once.
    row_of = np.full(cost.shape[1], -1)
    row_of[cost.argmin(axis=1)] = rows
    price = np.zeros(cost.shape[1])
    for row in set(rows.tolist()) - set(row_of.tolist()):
        _augment(cost, price, row_of, row)
    columns = np.flatnonzero(row_of >= 0)
    return row_of[columns], columns


def _augment(cost: np.ndarray, price: np.ndarray, row_of: np.ndarray, row: int) -> None:
    """Give `row` a column, moving other rows along the cheapest chain that ends at a free one."""
    distance = cost[row] - price
    previous = np.full(len(price), -1)
    settled = np.zeros(len(price), bool)
    while True:
        reach = np.where(settled, np.inf, distance)
        nearest = np.flatnonzero(reach == reach.min())
        column = nearest[row_of[nearest].argmin()]
        if row_of[column] < 0:
            break
        settled[column] = True
        onward = cost[row_of[column]] - price
        onward += distance[column] - onward[column]
        shorter = (onward < distance) & ~settled
        distance[shorter], previous[shorter] = onward[shorter], column
    price[settled] += distance[settled] - distance[column]
    while previous[column] >= 0:
        row_of[column] = row_of[previous[column]]
        column = previous[column]
    row_of[column] = row
