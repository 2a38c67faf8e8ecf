"""What adaptation did on held-out recordings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from whowhen.corpus import Recording
from whowhen.diarizer import Diarizer
from whowhen.evaluation.metrics import score
from whowhen.evaluation.tally import Tally, bootstrap_interval, paired_difference
from whowhen.training.adapt.parts import Part
from whowhen.turns import Diarization

ADAPT_REPORT_VERSION = 1
# Points of DER.
_LEAST_GAIN = 0.05


class Judge:
    """Scores parts with one system, which diarizes each recording once and whole."""

    def __init__(self, diarizer: Diarizer) -> None:
        self._diarizer = diarizer
        self._outputs: dict[Recording, Diarization] = {}

    def tallies(
        self, parts: Sequence[Part], progress: Callable[[float], object] = lambda share: None
    ) -> list[Tally]:
        for done, part in enumerate(parts):
            progress(done / len(parts))
            if part.recording not in self._outputs:
                self._outputs[part.recording] = self._diarizer(str(part.recording.audio))
        return [
            score(part.recording.reference, self._outputs[part.recording], uem=part.regions) for part in parts
        ]


class HeldOut(NamedTuple):
    """One corpus's held-out parts, each scored by a system that was not adapted on it."""

    name: str
    seconds: float
    folds: int
    before: list[Tally]
    after: list[Tally]

    @property
    def gain(self) -> float:
        """Points of DER."""
        return (sum(self.before, Tally()).der or 0.0) - (sum(self.after, Tally()).der or 0.0)

    def as_dict(self) -> dict[str, Any]:
        def figures(tallies: list[Tally]) -> dict[str, Any]:
            errors = [tally.error_seconds for tally in tallies]
            scored = [tally.scored_seconds for tally in tallies]
            return sum(tallies, Tally()).as_dict() | {"der_interval": bootstrap_interval(errors, scored)}

        return {
            "name": self.name,
            "seconds": self.seconds,
            "folds": self.folds,
            "before": figures(self.before),
            "after": figures(self.after),
            "difference": paired_difference(self.after, self.before).as_dict(),
        }


class Training(NamedTuple):
    losses: Sequence[tuple[int, float]]
    """On development data, by step."""
    blend: float
    """How far the chosen segmenter lies from the original towards the trained one."""
    drift: float | None = None
    """The DER of the chosen changes against the original's results on held audio, if there was any."""


@dataclass(frozen=True)
class Adapted:
    config: Path
    """For `Diarizer` and `--config`."""
    held_out: tuple[HeldOut, ...]
    changes: Mapping[str, Any]
    """What development data chose. The config has these only if they `helped`."""
    training: Training
    settings: Mapping[str, Any]
    notes: tuple[str, ...]

    @property
    def helped(self) -> bool:
        """A gain on one corpus excuses no loss on another."""
        gains = [corpus.gain for corpus in self.held_out]
        return bool(self.changes) and max(gains) > _LEAST_GAIN and min(gains) > -_LEAST_GAIN

    @property
    def verdict(self) -> str:
        if not self.helped:
            cause = "Held-out DER did not improve" if self.changes else "Nothing improved on development data"
            if self.changes and max(corpus.gain for corpus in self.held_out) > _LEAST_GAIN:
                cause += " on every corpus"
            return f"Adaptation did not help. {cause}, so the config keeps the original models and options."
        before = [tally for corpus in self.held_out for tally in corpus.before]
        after = [tally for corpus in self.held_out for tally in corpus.after]
        old, new = sum(before, Tally()).der, sum(after, Tally()).der
        return (
            f"Adaptation helped: held-out DER {old:.2f}% before, {new:.2f}% after. "
            f"The gain: {paired_difference(after, before).verdict}."
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "version": ADAPT_REPORT_VERSION,
            "helped": self.helped,
            "verdict": self.verdict,
            "held_out": [corpus.as_dict() for corpus in self.held_out],
            "changes": dict(self.changes),
            "development_losses": [{"step": step, "loss": loss} for step, loss in self.training.losses],
            "blend": self.training.blend,
            "drift": self.training.drift,
            "settings": dict(self.settings),
            "notes": list(self.notes),
        }
