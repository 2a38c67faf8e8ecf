"""The values of an option that tuning tries."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, get_args, get_origin

from whowhen.errors import UsageError
from whowhen.options import Options, declarations
from whowhen.options.declare import traits

MAX_TRIALS = 10_000
_GRID_POINTS = 11

Space = Mapping[str, str | Iterable[Any] | None]
"""Values by option key: a list, text such as "a,b", "0:1" or "0:1:0.25", or None for its own range."""


class Range(NamedTuple):
    low: float
    high: float
    step: float | None
    whole: bool

    def grid(self) -> list[float]:
        step = self.step or (self.high - self.low) / (_GRID_POINTS - 1)
        if (steps := (self.high - self.low) / step + 1e-9) >= MAX_TRIALS:
            raise UsageError(f"a sweep may have {MAX_TRIALS:,} points at most")
        points = (round(self.low + n * step, None if self.whole else 9) for n in range(int(steps) + 1))
        return list(dict.fromkeys(points))


def default_space(options: Options) -> Space:
    """The options of this engine that have a range to search and need no new analysis."""
    sections = {"", options.engine, options.channels}
    return {
        key: None
        for key, field in declarations()
        if traits(field)["search"] and not traits(field)["costly"] and key.rpartition(".")[0] in sections
    }


def domain(key: str, values: str | Iterable[Any] | None) -> Range | list[Any]:
    # Setting the option to its own default refuses an unknown key, with the usual suggestion.
    Options().changed({key: Options().flat().get(key)})
    field = dict(declarations())[key]
    kind = field.annotation
    whole = int in (kind, *get_args(kind))
    if isinstance(values, str) and ":" in values and (whole or float in (kind, *get_args(kind))):
        return _range(key, values, whole)
    if isinstance(values, str):
        return [value.strip() or None for value in values.split(",")]
    if values is not None:
        if not (listed := list(values)):
            raise UsageError(f"{key} is given no values to try")
        return listed
    if declared := traits(field)["search"]:
        return Range(declared[0], declared[1], None, whole)
    if kind is bool or get_origin(kind) is Literal:
        return list(get_args(kind) or (False, True))
    raise UsageError(f"{key} has no range of its own: give its values, as in {key}=1,2,3 or {key}=1:3")


def grid(key: str, values: str | Iterable[Any] | None) -> list[Any]:
    found = domain(key, values)
    return found.grid() if isinstance(found, Range) else found


def _range(key: str, text: str, whole: bool) -> Range:
    try:
        low, high, *step = map(int if whole else float, text.split(":"))
        if -math.inf < low < high < math.inf and len(step) <= 1 and all(size > 0 for size in step):
            return Range(low, high, step[0] if step else None, whole)
    except ValueError:
        pass
    raise UsageError(f"{key}={text}: a range is LOW:HIGH or LOW:HIGH:STEP, rising")
