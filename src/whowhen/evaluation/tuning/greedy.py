"""The greedy study in Anguera, "Robust Speaker Diarization for Meetings", 2006.

Candidates are ranked by their gain alone, and join in that order. One stays if it lowers the mean DER of the
conditions on development data. Held-out data is reported, and decides nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from whowhen.errors import UsageError
from whowhen.evaluation.tuning.searching import best_of, grid_points
from whowhen.evaluation.tuning.space import Space
from whowhen.evaluation.tuning.tuner import Changes, Trial, Tuned, Tuner


@dataclass(frozen=True)
class Candidate:
    """A named set of changes, with the options to sweep whenever it is tried."""

    name: str
    changes: Changes = field(default_factory=dict)
    sweep: Space = field(default_factory=dict)


class Step(NamedTuple):
    name: str
    alone: Trial
    prior: Trial
    new: Trial

    @property
    def kept(self) -> bool:
        return self.new.beats(self.prior)


@dataclass(frozen=True)
class Study:
    steps: tuple[Step, ...]
    tuned: Tuned
    """Its `before` is the baseline."""

    def as_dict(self) -> dict[str, Any]:
        steps = [
            {"name": step.name, "kept": step.kept}
            | {role: getattr(step, role).as_dict() for role in ("alone", "prior", "new")}
            for step in self.steps
        ]
        return self.tuned.as_dict() | {"steps": steps}


def study(tuner: Tuner, candidates: Sequence[Candidate]) -> Study:
    if not candidates:
        raise UsageError("a study needs at least one candidate")
    total = 2 * sum(len(grid_points(tuner, own.sweep, own.changes)) for own in candidates)
    done = 0

    def joined(candidate: Candidate, prior: Changes) -> Trial:
        nonlocal done
        trials = []
        for point in grid_points(tuner, candidate.sweep, {**prior, **tuner.check(candidate.changes)}):
            tuner.advance(done / total)
            trials.append(tuner.trial(point))
            done += 1
        return best_of(trials)

    ranked = sorted(((joined(own, {}), own) for own in candidates), key=lambda pair: pair[0].der)
    prior, steps = tuner.trial({}, with_held_out=True), []
    for alone, candidate in ranked:
        new = tuner.trial(joined(candidate, prior.changes).changes, with_held_out=True)
        steps.append(Step(candidate.name, alone, prior, new))
        prior = new if steps[-1].kept else prior
    return Study(tuple(steps), tuner.conclude(prior))
