"""The settings of `whowhen adapt`, declared once."""

from typing import Any, Literal, TypedDict

from pydantic import model_validator

from whowhen.options.declare import option
from whowhen.synthesis.settings import CommandSettings

# The paper gives the epochs, the chunk and the batch. The rest are pyannote's defaults: it names no others.
_PAPER = {"epochs": 2, "chunk": 2, "batch": 16, "learning_rate": 1e-3, "decay": "none", "clip": 0}
_PAPER |= {"blend": 1, "remix": 0, "patience": 0, "hold_weight": 0}


class AdaptSettings(CommandSettings):
    method: Literal["guarded", "paper"] = option(
        "guarded",
        "'paper' only fine-tunes the segmenter, with the Indonesian paper's settings, and lets it forget.",
    )
    epochs: float | None = option(
        None,
        "The most passes over the training data. Default: 2, or for a small corpus as many as make 3 hours; "
        "mixed conversations then count as 3 hours at most.",
        gt=0,
        le=1000,
    )
    patience: int | None = option(
        None,
        "Stop after this many of the 10 checks bring no lower development loss; 0 never stops. "
        "Default: 3, or 0 for mixed conversations alone.",
        ge=0,
    )
    chunk: float = option(5.0, "Seconds in a training example.", ge=1, le=30)
    batch: int = option(8, "Examples in a step.", ge=1, le=1024)
    learning_rate: float | None = option(
        None, "Adam's. Default: 0.001, and less for over 300 steps, by their square root.", gt=0, le=1
    )
    decay: Literal["linear", "none"] = option("linear", "Whether that rate warms up and then falls to zero.")
    clip: float = option(0.5, "The largest norm of a step's gradients; 0 for any.", ge=0)
    frozen: int = option(
        0, "Leave this many layers alone: the convolutions, then each of the 4 recurrent layers.", ge=0, le=5
    )
    blend: float | None = option(
        None,
        "How far to go from the original weights to the trained ones. "
        "Default: 0.15, or 0.5 or 1 if that gains another point; 1 for mixed conversations alone.",
        gt=0,
        le=1,
    )
    remix: float | None = option(
        None,
        "The share of examples that are mixed anew from the corpus's speakers. "
        "Default: half for a corpus of under an hour, else none.",
        ge=0,
        le=1,
    )
    folds: int | None = option(
        None,
        "Cross-validate in this many folds a corpus that has no test set; 1 holds out a fifth. "
        "Default: 4 for under 2 hours, else 1.",
        ge=1,
        le=20,
    )
    unlabelled: Literal["skip", "silence"] = option(
        "skip", "Leave out long speech that has no labels, or teach that it is silence, as for songs."
    )
    hold_weight: float = option(
        2.0, "The weight of keeping the original's outputs, beside 1 for the labels.", ge=0, le=100
    )
    drift: float = option(
        5.0, "With --hold: refuse a change whose DER against the original's results there is higher.", gt=0
    )
    seed: int = option(0, "Fixes every random choice.", ge=0)

    @model_validator(mode="before")
    @classmethod
    def _with_the_methods_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        return _PAPER | values if values.get("method") == "paper" else values


class AdaptKeywords(TypedDict, total=False):
    """These are the fields of `AdaptSettings` as keywords, for editors and type checkers."""

    method: Literal["guarded", "paper"]
    epochs: float | None
    patience: int | None
    chunk: float
    batch: int
    learning_rate: float | None
    decay: Literal["linear", "none"]
    clip: float
    frozen: int
    blend: float | None
    remix: float | None
    folds: int | None
    unlabelled: Literal["skip", "silence"]
    hold_weight: float
    drift: float
    seed: int
