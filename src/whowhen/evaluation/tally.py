"""Counts of errors, and how far their rates could move on other recordings of the same kind.

Counts add up, so that rates are pooled over seconds and never averaged over files. Every draw is seeded.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

BOOTSTRAP_DRAWS = 2000
CONFIDENCE_LEVEL = 95
FEWEST_RECORDINGS = 6
"""With five, even a system that wins on each gets p = 1/16."""
_BLOCK = 1 << 20


def percent(part: float, whole: float) -> float | None:
    """Return a part as a percentage of the whole, or None where there is nothing to score."""
    return 100 * part / whole if whole > 0 else None


class Additive:
    """A dataclass whose fields add up one by one."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class Detection(Additive):
    """A confusion matrix in seconds."""

    true_positive: float = 0.0
    false_positive: float = 0.0
    false_negative: float = 0.0
    true_negative: float = 0.0

    def as_dict(self) -> dict[str, Any]:
        """Return precision, recall, F1 and accuracy in percent, with the seconds behind them."""
        hit, false, missed, rejected = vars(self).values()
        return {
            "precision": percent(hit, hit + false),
            "recall": percent(hit, hit + missed),
            "f1": percent(2 * hit, 2 * hit + false + missed),
            "accuracy": percent(hit + rejected, hit + false + missed + rejected),
            "seconds": asdict(self),
        }


@dataclass(frozen=True)
class Tally(Additive):
    """The errors in any number of recordings. Rates are in percent."""

    scored_seconds: float = 0.0
    """Reference speaker time: two people who talk for a second make two."""
    miss_seconds: float = 0.0
    false_alarm_seconds: float = 0.0
    confusion_seconds: float = 0.0
    jaccard_errors: float = 0.0
    """Summed over the reference speakers, each from 0 to 1."""
    files: int = 0
    reference_speakers: int = 0
    output_speakers: int = 0
    miscounted_speakers: int = 0
    counted_right: int = 0
    reference_turns: int = 0
    output_turns: int = 0
    speech: Detection = Detection()
    overlap: Detection = Detection()
    output_seconds: float = 0.0
    """The output's speaker time in the scored regions."""
    pure_seconds: float = 0.0
    covered_seconds: float = 0.0

    @property
    def error_seconds(self) -> float:
        """The seconds of miss, false alarm and confusion together."""
        return self.miss_seconds + self.false_alarm_seconds + self.confusion_seconds

    @property
    def der(self) -> float | None:
        """The diarization error rate: miss, false alarm and confusion as a share of the scored time."""
        return percent(self.error_seconds, self.scored_seconds)

    @property
    def miss(self) -> float | None:
        """The share of the scored time for which the output has too few speakers."""
        return percent(self.miss_seconds, self.scored_seconds)

    @property
    def false_alarm(self) -> float | None:
        """The time for which the output has too many speakers, as a share of the scored time."""
        return percent(self.false_alarm_seconds, self.scored_seconds)

    @property
    def confusion(self) -> float | None:
        """The share of the scored time that the output gives to the wrong speaker."""
        return percent(self.confusion_seconds, self.scored_seconds)

    @property
    def jer(self) -> float | None:
        """The Jaccard error rate, in which each reference speaker weighs the same."""
        return percent(self.jaccard_errors, self.reference_speakers)

    @property
    def purity(self) -> float | None:
        """The share of each output speaker's time that is one reference speaker's. Merging lowers it."""
        return percent(self.pure_seconds, self.output_seconds)

    @property
    def coverage(self) -> float | None:
        """The share of each reference speaker's time that one output speaker has. Splitting lowers it."""
        return percent(self.covered_seconds, self.scored_seconds)

    def as_dict(self) -> dict[str, Any]:
        """Return the rates and counts as the JSON report holds them."""
        parts = ("miss", "false_alarm", "confusion")
        return {
            **{name: getattr(self, name) for name in ("der", *parts, "jer")},
            "seconds": {name: getattr(self, f"{name}_seconds") for name in ("scored", *parts)},
            "recordings": self.files,
            "reference_speakers": self.reference_speakers,
            "output_speakers": self.output_speakers,
            "speaker_count_error": self.miscounted_speakers / self.files if self.files else None,
            "speaker_count_right": percent(self.counted_right, self.files),
            "segments_per_turn": self.output_turns / self.reference_turns if self.reference_turns else None,
            "speech": self.speech.as_dict(),
            "overlap": self.overlap.as_dict(),
            "purity": self.purity,
            "coverage": self.coverage,
        }


class Difference(NamedTuple):
    """One system's DER less another's, in points, on the same recordings."""

    points: float | None
    interval: tuple[float, float] | None
    p_value: float
    recordings: int

    @property
    def exceeds_noise(self) -> bool:
        """Whether the bootstrap interval and the permutation test both find a difference."""
        clear = self.interval is not None and self.interval[0] * self.interval[1] > 0
        return clear and self.p_value < 1 - CONFIDENCE_LEVEL / 100

    @property
    def verdict(self) -> str:
        """The finding in a few words, for reports."""
        if self.recordings < FEWEST_RECORDINGS:
            return "too few recordings to tell"
        return "exceeds noise" if self.exceeds_noise else "within noise"

    def as_dict(self) -> dict[str, Any]:
        """Return the difference as the JSON report holds it."""
        return self._asdict() | {"exceeds_noise": self.exceeds_noise, "verdict": self.verdict}


def bootstrap_interval(parts: Sequence[float], wholes: Sequence[float]) -> tuple[float, float] | None:
    """Return the percentile bootstrap interval of 100 * sum(parts) / sum(wholes), over whole recordings."""
    part, whole = np.array(parts, float), np.array(wholes, float)
    if np.count_nonzero(whole) < 2:
        return None
    sums = np.hstack([[part[drawn].sum(1), whole[drawn].sum(1)] for drawn in _draws(len(part), len(part))])
    rates = np.sort(100 * sums[0, sums[1] > 0] / sums[1, sums[1] > 0])
    tail = len(rates) * (100 - CONFIDENCE_LEVEL) // 200
    return float(rates[tail]), float(rates[-1 - tail])


def paired_difference(first: Sequence[Tally], second: Sequence[Tally]) -> Difference:
    """Compare two systems' errors, recording by recording.

    The bootstrap alone is too sure of itself on a few recordings, so a permutation test must agree: how
    often does swapping the two systems on random recordings give as large a gap?
    """
    gaps = np.array([a.error_seconds - b.error_seconds for a, b in zip(first, second, strict=True)])
    scored = [tally.scored_seconds for tally in first]
    observed = abs(gaps.sum()) - 1e-6
    as_large = sum(int((abs((2 * swaps - 1) @ gaps) >= observed).sum()) for swaps in _draws(2, len(gaps)))
    # No sample of swaps may claim more than all of them could.
    p_value = min(max((as_large + 1) / (BOOTSTRAP_DRAWS + 1), 2.0 ** (1 - np.count_nonzero(gaps))), 1.0)
    points = float(100 * gaps.sum() / sum(scored)) if sum(scored) else None
    return Difference(points, bootstrap_interval(gaps.tolist(), scored), float(p_value), len(gaps))


def _draws(choices: int, size: int) -> Iterator[np.ndarray]:
    """BOOTSTRAP_DRAWS rows of `size` random integers, in blocks of bounded memory."""
    generator, rows = np.random.default_rng(0), max(_BLOCK // max(size, 1), 1)
    for done in range(0, BOOTSTRAP_DRAWS, rows):
        yield generator.integers(choices, size=(min(rows, BOOTSTRAP_DRAWS - done), size))
