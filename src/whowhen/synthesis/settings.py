"""The settings of `whowhen synth`, declared once."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from whowhen.audio.stream import MAX_CHANNELS
from whowhen.errors import UsageError
from whowhen.options.declare import Section, option
from whowhen.synthesis.acoustics import VARIANTS

SUBSETS = ("train", "development", "test")


class CommandSettings(Section):
    """A command's own settings. Text is converted to each type."""

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """None stands for the default."""
        try:
            return cls.model_validate({key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            key, cause = str(next(iter(problem["loc"]), "")), problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                raise UsageError(
                    f"no setting is called {key!r}; there are {', '.join(cls.model_fields)}"
                ) from None
            raise UsageError(f"{key} = {values[key]!r}: {cause}" if key else cause) from None


def _as_pair(value: Any) -> Any:
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(-?[\d.]+)\s*[-:,]\s*(-?[\d.]+)\s*", value)):
        return match.groups()
    return (value, value) if isinstance(value, str | int | float) else value


def _within(least: float, most: float) -> AfterValidator:
    def check(pair: tuple[float, float]) -> tuple[float, float]:
        if not least <= pair[0] <= pair[1] <= most:
            raise ValueError(f"must be a number, or a rising range as LOW-HIGH, from {least:g} to {most:g}")
        return pair

    return AfterValidator(check)


def _as_shares(value: Any) -> Any:
    shares = re.split("[,/:]", value) if isinstance(value, str) else value
    if not isinstance(shares, list | tuple) or len(shares) != len(SUBSETS):
        raise ValueError("must be three shares, as in 80,10,10")
    return shares


_PAIR = BeforeValidator(_as_pair)
_Share = Annotated[float, Field(ge=0)]


class SynthSettings(CommandSettings):
    language: str = option("en", "The language's code, such as id.", pattern=r"^[A-Za-z]{2,3}([-_]\w+)*$")
    hours: float = option(2.0, "Of all three sets together.", gt=0, le=10_000)
    split: Annotated[tuple[_Share, _Share, _Share], BeforeValidator(_as_shares)] = option(
        (80, 10, 10), "The shares of the training, development and test sets."
    )
    seconds: float = option(60.0, "The length of a conversation.", ge=5, le=3600)
    speakers: Annotated[tuple[int, int], _PAIR, _within(1, 50)] = option(
        (2, 4), "Speakers in a conversation."
    )
    turn: Annotated[tuple[float, float], _PAIR, _within(0.3, 600)] = option(
        (2, 8), "Seconds in a regular turn. Sentences are never cut."
    )
    pause: float = option(0.4, "Mean seconds between regular turns, and between sentences.", ge=0, le=30)
    overlap: float = option(
        0.1, "With regular turns, the share of the speech in which two people talk at once.", ge=0, le=0.4
    )
    replies: float = option(0.2, "The chance that a regular turn gets a short reply.", ge=0, le=1)
    levels: float = option(4.0, "Speakers are up to this many dB louder or softer.", ge=0, le=20)
    noise: float = option(0.5, "The share of conversations with noise.", ge=0, le=1)
    snr: Annotated[tuple[float, float], _PAIR, _within(0, 80)] = option(
        (10, 30), "Speech over that noise, in dB."
    )
    rooms: float = option(0.3, "The share of conversations with reverberation.", ge=0, le=1)
    rt60: Annotated[tuple[float, float], _PAIR, _within(0.2, 1)] = option(
        (0.2, 0.7), "Simulated rooms' reverberation time, in seconds."
    )
    telephone: float = option(0.1, "The share of conversations in the telephone band.", ge=0, le=1)
    array: Literal["circle", "spread"] | None = option(
        None, "Record every conversation with an array on a table, in a simulated room with noise."
    )
    microphones: int | None = option(
        None, "In that array. Default: 8 in a circle, 6 spread.", ge=2, le=MAX_CHANNELS
    )
    variants: int | None = option(
        None,
        "Speakers made of each voice by changing its pitch, formants and rate, itself included. "
        "Default: 4 of a synthetic voice, 1 of a real one.",
        ge=1,
        le=len(VARIANTS),
    )
    sentences: int = option(60, "The most sentences that one synthetic voice reads.", ge=1)
    seed: int = option(0, "Fixes every random choice.", ge=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not sum(self.split):
            raise ValueError("split gives no set a share")
        if self.microphones and not self.array:
            raise ValueError("microphones needs an array: circle or spread")
        return self


class SynthKeywords(TypedDict, total=False):
    """These are the fields of `SynthSettings` as keywords, for editors and type checkers."""

    language: str
    hours: float
    split: tuple[float, float, float] | str
    seconds: float
    speakers: tuple[int, int] | int | str
    turn: tuple[float, float] | float | str
    pause: float
    overlap: float
    replies: float
    levels: float
    noise: float
    snr: tuple[float, float] | float | str
    rooms: float
    rt60: tuple[float, float] | float | str
    telephone: float
    array: Literal["circle", "spread"] | None
    microphones: int | None
    variants: int | None
    sentences: int
    seed: int
