"""Trying values of options: on a grid, or where a model of the trials so far expects a gain."""

import itertools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from whowhen.errors import UsageError, require_extra
from whowhen.evaluation.tuning.space import MAX_TRIALS, Range, Space, default_space, domain, grid
from whowhen.evaluation.tuning.tuner import Changes, Trial, Tuned, Tuner

if TYPE_CHECKING:
    import optuna


@dataclass(frozen=True)
class Sweep:
    trials: tuple[Trial, ...]
    tuned: Tuned

    def as_dict(self) -> dict[str, Any]:
        return self.tuned.as_dict() | {"trials": [trial.as_dict() for trial in self.trials]}


def grid_points(tuner: Tuner, space: Space, base: Changes | None = None) -> list[dict[str, Any]]:
    """Every combination of the values, on top of `base`."""
    axes = {key: grid(key, values) for key, values in space.items()}
    if math.prod(map(len, axes.values())) > MAX_TRIALS:
        raise UsageError(f"a sweep may have {MAX_TRIALS:,} points at most")
    points = (dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values()))
    return [tuner.check({**(base or {}), **point}) for point in points]


def best_of(trials: list[Trial]) -> Trial:
    """Of several that tie, the middle one: the edge of a plateau is the likeliest to fail on other data."""
    lowest = min(trials, key=lambda trial: trial.der)
    tied = [trial for trial in trials if not lowest.beats(trial)]
    return tied[(len(tied) - 1) // 2]


def sweep(tuner: Tuner, space: Space) -> Sweep:
    """Try every value of one option, or every pair of values of two."""
    if not 1 <= len(space) <= 2:
        raise UsageError("a sweep takes one or two options; search for more")
    points, trials = grid_points(tuner, space), []
    # Points that share an analysis run together, so that none is made twice.
    for done, point in enumerate(
        sorted(points, key=lambda point: repr(tuner.options.changed(point).costly()))
    ):
        tuner.advance(done / len(points))
        trials.append(tuner.trial(point))
    trials.sort(key=lambda trial: points.index(dict(trial.changes)))
    return Sweep(tuple(trials), tuner.conclude(best_of(trials)))


def search(tuner: Tuner, space: Space | None = None, trials: int = 60, seed: int = 0) -> Sweep:
    """Search with Optuna's tree-structured Parzen estimator; by default, the cheap options with ranges."""
    require_extra("tune", "optuna")
    import optuna

    if not 1 <= trials <= MAX_TRIALS:
        raise UsageError(f"the number of trials must be from 1 to {MAX_TRIALS:,}")
    domains = {key: domain(key, values) for key, values in (space or default_space(tuner.options)).items()}
    for key, values in domains.items():
        for value in values[:2] if isinstance(values, Range) else values:
            tuner.check({key: value})
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    # Each of the first trials moves one option and leaves the rest at their start, which is usually good.
    start = _starting_values(tuner, domains)
    for key in list(domains)[: trials // 3]:
        sampler.enqueue_trial({other: value for other, value in start.items() if other != key})
    done = []
    for number in range(trials):
        tuner.advance(number / trials)
        proposal = sampler.ask()
        try:
            changes = tuner.check({key: _suggested(proposal, key, values) for key, values in domains.items()})
        except UsageError:
            # Values that are fine alone may contradict each other.
            sampler.tell(proposal, state=optuna.trial.TrialState.FAIL)
            continue
        done.append(tuner.trial(changes))
        sampler.tell(proposal, done[-1].der)
    return Sweep(tuple(done), tuner.conclude(best_of(done or [tuner.trial({})])))


def _starting_values(tuner: Tuner, domains: dict[str, Range | list[Any]]) -> dict[str, float]:
    current = tuner.options.flat()
    return {
        key: current[key]
        for key, values in domains.items()
        if isinstance(values, Range) and not values.step and isinstance(current[key], int | float)
        if values.low <= current[key] <= values.high
    }


def _suggested(proposal: "optuna.Trial", key: str, values: Range | list[Any]) -> Any:
    if not isinstance(values, Range):
        return values[int(proposal.suggest_categorical(key, range(len(values))))]
    if values.step:
        points = values.grid()
        return points[proposal.suggest_int(key, 0, len(points) - 1)]
    if values.whole:
        return proposal.suggest_int(key, int(values.low), int(values.high))
    # Digits beyond these would only make the config hard to read.
    digits = 3 - math.ceil(math.log10(values.high - values.low))
    return min(
        max(round(proposal.suggest_float(key, values.low, values.high), digits), values.low), values.high
    )
