"""A study's conditions and candidates in a TOML file."""

import os
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field

from whowhen.evaluation.toml_file import Table, read_toml
from whowhen.evaluation.tuning.greedy import Candidate
from whowhen.evaluation.tuning.tuner import Condition
from whowhen.options import flatten


class Plan(NamedTuple):
    conditions: list[Condition]
    candidates: list[Candidate]


class _Condition(Table):
    options: dict[str, Any] = Field(default_factory=dict)
    development: str | None = None
    held_out: str | None = None


class _Candidate(Table):
    options: dict[str, Any] = Field(default_factory=dict)
    sweep: dict[str, Any] = Field(default_factory=dict)


class _Plan(Table):
    version: Literal[1] = 1
    conditions: dict[str, _Condition] = Field(default_factory=dict)
    candidates: dict[str, _Candidate] = Field(default_factory=dict)


def read_plan(path: str | os.PathLike[str]) -> Plan:
    """The paths of corpora start from the plan's own folder."""
    plan = read_toml(Path(path), _Plan)

    def located(corpus: str | None) -> Path | None:
        return Path(path).parent / corpus if corpus else None

    def swept(sweep: dict[str, Any]) -> dict[str, Any]:
        return {
            key: (own or None) if isinstance(own, str | list) else [own]
            for key, own in flatten(sweep).items()
        }

    return Plan(
        [
            Condition(name, c.options, located(c.development), located(c.held_out))
            for name, c in plan.conditions.items()
        ],
        [Candidate(name, c.options, swept(c.sweep)) for name, c in plan.candidates.items()],
    )
