"""The options, declared once. The library, the command line, TOML files and the reference derive from here.

An option's key is its name, after its section's if it has one: `bridge`, `neural.threshold`.
"""

import difflib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, get_origin

from pydantic import Field, ValidationError, model_validator
from pydantic.fields import FieldInfo

from whowhen.errors import UsageError
from whowhen.options.declare import Section, names_file, option, traits
from whowhen.options.sections import (
    ENGINES,
    ArrayOptions,
    EngineName,
    GeminiOptions,
    GmmOptions,
    ModularOptions,
    NeuralOptions,
    RemoteOptions,
)

MAX_SPEAKERS = 1000
# One thread decodes for all of them, so more would only take memory.
_MOST_WORKERS = 8
Preset = Literal["fast", "balanced", "accurate"]
ChannelLayout = Literal["auto", "mix", "speakers", "array"]
Device = Literal["auto", "cpu", "cuda", "coreml"]
Precision = Literal["auto", "fp32", "bf16", "int8"]
# What pyannote.audio, WhisperX, NeMo, scikit-learn and the cloud services call the speaker counts.
_FOREIGN_NAMES = {
    "speakers": "num_speakers n_speakers nb_speakers number_of_speakers speaker_count speakers_expected "
    "oracle_num_speakers num_spks num_clusters n_clusters",
    "min_speakers": "min_num_speakers min_speaker_count min_speakers_expected min_clusters",
    "max_speakers": "max_num_speakers max_speaker_count max_speakers_expected max_clusters",
}


class Options(Section):
    engine: EngineName = option(
        "neural",
        "neural is the fastest and best; gmm needs no pretrained model; modular has stages to choose and "
        "train; remote and gemini send the audio away.",
        costly=True,
    )
    preset: Preset = option("balanced", "How the neural engine trades speed for accuracy.", costly=True)
    speakers: int | None = option(None, "The number of speakers, if you know it.", ge=1, le=MAX_SPEAKERS)
    min_speakers: int | None = option(None, "Find at least this many speakers.", ge=1, le=MAX_SPEAKERS)
    max_speakers: int | None = option(None, "Find at most this many speakers.", ge=1, le=MAX_SPEAKERS)
    exclusive: bool = option(False, "One speaker at a time, with no overlapping turns.")
    bridge: float = option(
        0.0, "Join a speaker's turns across pauses of up to this many seconds.", ge=0, search=(0, 1)
    )
    min_turn: float = option(0.0, "Drop turns shorter than this many seconds.", ge=0, search=(0, 0.5))
    voice_model: str = option(
        "auto",
        "auto, campplus, compact, or a file from 'whowhen train voice'.",
        costly=True,
        path=("auto", "campplus", "compact"),
    )
    segmentation: str | None = option(
        None, "An ONNX file to use in place of segmentation-3.0.", costly=True, path=True
    )
    channels: ChannelLayout = option(
        "auto",
        "What several channels are: one sound to mix, a channel per person or side, or a microphone array.",
        costly=True,
    )
    name_mics: bool = option(False, "With --mics, name each microphone's main speaker after its file.")
    track: int = option(
        0,
        "Which audio track of a video to use, counted from 1. 0 uses every track that adds speech.",
        costly=True,
        ge=0,
    )
    threads: int | None = option(
        None, "CPU threads. Default: the cores that it may use, up to 8.", ge=1, le=1024, recorded=False
    )
    device: Device = option(
        "auto", "Where the networks run. auto takes CUDA if it works, else the CPU.", costly=True
    )
    precision: Precision = option(
        "auto", "Arithmetic on the CPU. auto takes the fastest that this CPU does safely.", costly=True
    )
    neural: NeuralOptions = Field(default_factory=NeuralOptions)
    gmm: GmmOptions = Field(default_factory=GmmOptions)
    modular: ModularOptions = Field(default_factory=ModularOptions)
    remote: RemoteOptions = Field(default_factory=RemoteOptions)
    gemini: GeminiOptions = Field(default_factory=GeminiOptions)
    array: ArrayOptions = Field(default_factory=ArrayOptions)

    @model_validator(mode="after")
    def _hints_agree(self) -> Self:
        least, most = self.min_speakers or 1, self.max_speakers or MAX_SPEAKERS
        if least > most:
            raise ValueError(f"min_speakers ({least}) is above max_speakers ({most})")
        if self.speakers and not least <= self.speakers <= most:
            raise ValueError(f"speakers ({self.speakers}) lies outside min_speakers and max_speakers")
        return self

    @model_validator(mode="after")
    def _device_suits_engine(self) -> Self:
        if self.engine == "gmm" and self.device not in ("auto", "cpu"):
            raise ValueError(f"the gmm engine runs on the CPU alone, not on {self.device}")
        return self

    @property
    def speaker_range(self) -> tuple[int, int]:
        """The fewest and the most speakers that the hints allow."""
        return self.speakers or self.min_speakers or 1, self.speakers or self.max_speakers or MAX_SPEAKERS

    @property
    def workers(self) -> int:
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.threads or min(usable or 1, _MOST_WORKERS)

    def flat(self) -> dict[str, Any]:
        """Every value by its key."""
        return flatten(self.model_dump())

    def changed(self, changes: Mapping[str, Any]) -> "Options":
        """A copy with new values, given by key or in nested sections. Text is converted to each type.

        None restores a default.
        """
        if not changes:
            return self
        values = self.model_dump()
        known = dict(declarations())
        for key, value in flatten(changes).items():
            if key not in known:
                near = [ours for ours, theirs in _FOREIGN_NAMES.items() if key in theirs.split()]
                near = near or difflib.get_close_matches(key, known, n=1, cutoff=0.5)
                raise UsageError(f"no option is called {key!r}" + "".join(f"; try {k!r}" for k in near))
            if isinstance(value, str) and get_origin(known[key].annotation) is Literal:
                value = value.lower()
            value = known[key].default if value is None else value
            section, _, name = key.rpartition(".")
            (values[section] if section else values)[name] = value
        try:
            return Options.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key, cause = ".".join(map(str, problem["loc"][:2])), problem["msg"].removeprefix("Value error, ")
            raise UsageError(f"{key} = {problem['input']!r}: {cause}" if key else cause) from None

    def costly(self) -> dict[str, Any]:
        """The values that an analysis depends on: where these are equal, it can be reused."""
        values = self.flat()
        return {key: values[key] for key, field in declarations() if traits(field)["costly"]}

    def for_record(self) -> dict[str, Any]:
        """The values that shaped a result, by key, with file names in place of paths."""
        unused, values = set(ENGINES) - {self.engine}, self.flat()
        return {
            key: Path(values[key]).name if names_file(field, values[key]) else values[key]
            for key, field in declarations()
            if traits(field)["recorded"] and key.partition(".")[0] not in unused
        }


class AssignKeywords(TypedDict, total=False):
    """The options that may change from call to call, as keywords. None restores a default.

    A section is given as a mapping, such as `neural={"threshold": 0.6}`.
    """

    speakers: int | None
    min_speakers: int | None
    max_speakers: int | None
    exclusive: bool | None
    bridge: float | None
    min_turn: float | None
    name_mics: bool | None
    threads: int | None
    neural: Mapping[str, Any]
    gmm: Mapping[str, Any]
    modular: Mapping[str, Any]
    array: Mapping[str, Any]


class StreamKeywords(AssignKeywords, total=False):
    """Every option as a keyword but `channels`, which for a live stream is a count."""

    engine: EngineName | None
    preset: Preset | None
    voice_model: str | Path | None
    segmentation: str | Path | None
    track: int | None
    device: Device | None
    precision: Precision | None
    remote: Mapping[str, Any]
    gemini: Mapping[str, Any]


class OptionKeywords(StreamKeywords, total=False):
    """Every option as a keyword, for editors and type checkers: `**options: Unpack[OptionKeywords]`."""

    channels: ChannelLayout | None


def declarations(section: type[Section] = Options, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Each option's key and declaration."""
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from declarations(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            flat[key] = value
    return flat
