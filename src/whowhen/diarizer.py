"""The library's entry points. A diarizer runs its engine in two halves: `analyse`, then `assign`."""

import importlib
import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from whowhen.audio import Audio, AudioLike, open_audio
from whowhen.channels import ChannelEngine
from whowhen.checksums import digest
from whowhen.engines import REMOTE_ENGINES, Engine, SpeechLike, hinted, speech_regions
from whowhen.errors import UsageError
from whowhen.options import AssignKeywords, OptionKeywords, Options
from whowhen.options.config import Config, read_config
from whowhen.threads import one_blas_thread
from whowhen.turns import CLOSE_CALL, Diarization, ModelId, Provenance
from whowhen.version import VERSION
from whowhen.voices import KnownVoices
from whowhen.voices.enrolment import Enroller
from whowhen.voices.matching import ANONYMOUS, with_names_from
from whowhen.voices.microphones import channel_names, named_after_files
from whowhen.voices.naming import KnownLike, Linker, check_known, check_outside, enrolled

if TYPE_CHECKING:
    from whowhen.engines.modular.stages import Stages
    from whowhen.voices.library import Library

ConfigLike = Config | Options | str | os.PathLike[str]
OnProgress = Callable[[float], object]
_ENGINE_CLASSES = {"neural": "NeuralEngine", "gmm": "GmmEngine", "modular": "ModularEngine"}


@dataclass(frozen=True)
class Analysis:
    """What an engine's costly part found in one recording. It holds no audio, and can be pickled."""

    findings: Any
    """What the engine's `analyse` returned."""
    name: str
    duration: float
    notes: tuple[str, ...]
    complete: bool
    channel_names: tuple[str, ...] = ()
    """For a file for each microphone, the name of each channel's file."""


class DiarizerKeywords(OptionKeywords, total=False):
    """Every keyword of `Diarizer` but `config`, for the functions that pass theirs on to one."""

    known: KnownLike | None
    link: bool
    known_threshold: float | None


class Diarizer:
    """Loads the models once, for any number of recordings. One object may serve several threads.

    It can be pickled, or used in a forked process. The copy loads the models again when it needs them.

    `config` is a TOML file or an `Options`; keywords change single options. `known` names speakers: it is
    a folder of clips, each person's clips by name, or what `enrol` gave. With `link`, that folder is a
    library, which each recording joins.
    """

    def __init__(
        self,
        config: ConfigLike | None = None,
        *,
        known: KnownLike | None = None,
        link: bool = False,
        known_threshold: float | None = None,
        **options: Unpack[OptionKeywords],
    ) -> None:
        if isinstance(config, str | os.PathLike):
            config = read_config(Path(config))
        self._config = config if isinstance(config, Config) else Config(config or Options())
        self.options = self._config.options.changed(options)
        self._latest: tuple[Hashable, Analysis] | None = None
        check_known(known, link, known_threshold, self.options)
        self.knows_voices, self.link = known is not None, link
        self._known, self._known_threshold = known, known_threshold
        self._library_folder = Path(known) if link and isinstance(known, str | os.PathLike) else None

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = vars(self) | {"_latest": None}
        # A copy need not embed the clips again. It still checks that its model is the one that did.
        if (voices := state.get("known")) is not None:
            state["_known"] = voices
        for loaded in ("engine", "known", "recipe", "_linker"):
            state.pop(loaded, None)
        return state

    @cached_property
    def engine(self) -> Engine:
        """The loaded engine. Asking loads it."""
        from whowhen.models.model_file import replaces

        engine = load_engine(self.options)
        for role, checksum in self._config.tuned_for.items():
            if (
                (model := engine.models.get(role))
                and model.sha256 != checksum
                and not replaces(model, checksum)
            ):
                raise UsageError(
                    f"the config was tuned for another {role} model than {model.name}; "
                    "use that model, tune again, or delete the config's [tuned_for] table"
                )
        return engine

    @property
    def models(self) -> Mapping[str, ModelId]:
        """The models in use, by role. Asking loads them."""
        return self.engine.models

    @cached_property
    def known(self) -> KnownVoices | None:
        """The voices that it names, unless it links. Asking embeds their clips."""
        return None if self._known is None or self.link else self.enrol(self._known)

    @property
    def library(self) -> "Library | None":
        """The library that it links to. Asking opens that, and embeds any new clips."""
        return self._linker.library if self.link else None

    @cached_property
    def recipe(self) -> str:
        """A checksum of all that shapes a result, but for the audio, and for what a library has learnt."""
        voices = self.library.id if self.library else self.known and self.known.checksum
        return digest(VERSION, self.options.for_record(), dict(self.models), voices, self._known_threshold)

    def prepare(self, sources: Iterable[Audio | Path] = ()) -> None:
        """Load the models and embed the clips now, so that any fault in them is told before any work."""
        if self._library_folder:
            check_outside(self._library_folder, sources)
        _ = self.recipe

    def enrol(self, clips: KnownLike) -> KnownVoices:
        """The voiceprints of a folder, or of each person's clips by name, for any number of calls."""
        return enrolled(clips, self._enroller())

    def embed(self, audio: AudioLike, *, sample_rate: int | None = None) -> np.ndarray:
        """The unit embedding of a clip's main voice. It compares with a result's `voices`, by dot product."""
        opened = open_audio(audio, sample_rate, self.options.track)
        with one_blas_thread():
            return self._enroller().clip(opened).voiceprint.embedding

    def same_speaker(self, first: AudioLike, second: AudioLike, *, sample_rate: int | None = None) -> float:
        """The probability that two clips' main voices are one person, if that was an even chance before."""
        from whowhen.voices.verification import same_speaker_probability

        opened = [open_audio(audio, sample_rate, self.options.track) for audio in (first, second)]
        enroller = self._enroller()
        with one_blas_thread():
            return same_speaker_probability(enroller, *map(enroller.clip, opened))

    def __call__(
        self,
        audio: AudioLike,
        *,
        sample_rate: int | None = None,
        speech: SpeechLike | None = None,
        progress: OnProgress | None = None,
        known: KnownLike | None = None,
        **options: Unpack[AssignKeywords],
    ) -> Diarization:
        """Tell who spoke when. Calling again on the same audio with a new hint reruns no network.

        `speech` gives reference speech regions: a label file, a result, or (start, end) pairs.
        `progress` gets the share that is done, from 0 to 1; an exception from it cancels the call.
        `known` takes the place of the diarizer's own known voices, and of its library.
        """
        changed = self.cheaply_changed(options)
        opened = open_audio(audio, sample_rate, self.options.track)
        regions = speech_regions(speech, opened)
        source = episode_source(audio, opened)
        self.prepare([source])
        voices, library = (self.known, self.library) if known is None else (self.enrol(known), None)
        # A service gets the hints with the audio, so new ones need a new request.
        hints = changed.speaker_range if changed.engine in REMOTE_ENGINES else None
        key = (opened.fingerprint(), None if regions is None else regions.tobytes(), hints)
        latest = self._latest
        if latest is None or latest[0] != key:
            self._latest = latest = (key, self.analyse(opened, speech=regions, progress=progress, **options))
        if library:
            settings = digest(self.recipe, options, None if regions is None else regions.tolist())
            _, result = self.link_recording(latest[1], source, settings, **options)
        else:
            result = self.assign(latest[1], known=voices, **options)
        if progress:
            progress(1.0)
        return result

    def analyse(
        self,
        audio: AudioLike,
        *,
        sample_rate: int | None = None,
        speech: SpeechLike | None = None,
        progress: OnProgress | None = None,
        **options: Unpack[AssignKeywords],
    ) -> Analysis:
        """The costly half of a call. Only an engine that sends the audio away needs the hints this early."""
        opened = open_audio(audio, sample_rate, self.options.track)
        regions = speech_regions(speech, opened)
        engine = hinted(self.engine, self.cheaply_changed(options))
        with one_blas_thread():
            findings = engine.analyse(opened, regions, _rising_share(progress, opened.expected_duration))
        names = channel_names(opened, self.options.track)
        return Analysis(
            findings, opened.name, opened.duration or 0.0, tuple(opened.notes), opened.complete, names
        )

    def assign(
        self, analysis: Analysis, *, known: KnownLike | None = None, **changes: Unpack[AssignKeywords]
    ) -> Diarization:
        """The cheap half of a call, with any options that need no new analysis. It links nothing."""
        options = self.cheaply_changed(changes)
        voices = self.voices(known)
        result = self._anonymous(analysis, options, voices)
        named_already = [speaker for speaker in result.speakers if not ANONYMOUS.fullmatch(speaker)]
        return voices.named(result, options.speaker_range[0], named_already) if voices else result

    def link_recording(
        self, analysis: Analysis, source: Audio | Path, settings: str, **changes: Unpack[AssignKeywords]
    ) -> tuple[int, Diarization]:
        """`assign`, and add the recording to the library. Return the result's number there, and the result.

        `settings` is a checksum of all that shaped the result.
        """
        options = self.cheaply_changed(changes)
        return self._linker.link(partial(self._anonymous, analysis, options), source, settings, options)

    def named(self, result: Diarization, audio: AudioLike, sample_rate: int | None = None) -> Diarization:
        """Name the SPEAKER_nn of a result that came from a file, such as a correction. Its turns stay.

        A diarizer that links also gives its library the names in the result.
        """
        if library := self.library:
            opened = open_audio(audio, sample_rate, self.options.track)
            source = episode_source(audio, opened)
            if not library.latest(source):
                self(source)
            number = library.latest(source)
            assert number is not None
            library.take_names(number, result, opened.origin)
            result = result.renamed(library.names_by_first_label())
            return with_names_from(result, library.result(number), library.known().names)
        if self.known is None or not any(map(ANONYMOUS.fullmatch, result.speakers)):
            return result
        return with_names_from(result, self(audio, sample_rate=sample_rate), self.known.names)

    def voices(self, known: KnownLike | None = None) -> KnownVoices | None:
        """The voices that it would name now: `known` if given, or else its own or its library's."""
        if known is not None:
            return self.enrol(known)
        return self.library.known() if self.library else self.known

    @cached_property
    def _linker(self) -> Linker:
        if self._library_folder is None:
            raise UsageError("this diarizer has no library: make it with known=FOLDER, link=True")
        # Threads that ask at once must all get the same one, or they would wait for each other's lock.
        return vars(self).setdefault("_linker", Linker(self._library_folder, self._enroller()))

    def _enroller(self) -> Enroller:
        return Enroller(self.engine, self.options, self._known_threshold)

    def _anonymous(self, analysis: Analysis, options: Options, voices: KnownVoices | None) -> Diarization:
        def with_at_least(count: int) -> Diarization:
            return self.engine.assign(analysis.findings, options.changed({"min_speakers": count}))

        with one_blas_thread():
            result = self.engine.assign(analysis.findings, options)
            if voices and not options.speakers:
                result = voices.told_apart(result, options.speaker_range[1], with_at_least)
        notes = (*analysis.notes, *result.notes, *_unmet_hint(result, options), *_close_call(result))
        result = shaped(result, options)
        if options.name_mics:
            result, note = named_after_files(result, analysis.channel_names)
            notes += note
        return replace(
            result if options.name_mics else result.numbered(),
            name=analysis.name,
            duration=analysis.duration,
            made_by=result.made_by or Provenance(options.engine, self.models, options.for_record()),
            notes=tuple(dict.fromkeys(notes)),
            complete=analysis.complete,
        )

    def cheaply_changed(self, changes: Mapping[str, Any]) -> Options:
        """Its options with changes, which must need no new analysis."""
        options = self.options.changed(changes)
        if changes and (costly := dict(options.costly().items() - self.options.costly().items())):
            raise UsageError(f"{min(costly)} changes the analysis, so it needs a new Diarizer")
        return options


class ModularDiarizer(Diarizer):
    """A `Diarizer` in which each of `stages` replaces the stage that the options would choose."""

    def __init__(
        self,
        config: ConfigLike | None = None,
        *,
        stages: "Stages | None" = None,
        **options: Unpack[DiarizerKeywords],
    ) -> None:
        from whowhen.engines.modular.stages import Stages

        options["engine"] = "modular"
        super().__init__(config, **options)
        self._stages = stages or {}
        for name, stage in self._stages.items():
            if name not in Stages.__annotations__:
                raise UsageError(
                    f"no stage is called {name!r}; there are {', '.join(Stages.__annotations__)}"
                )
            if not callable(stage):
                raise UsageError(
                    f"the {name} stage must be callable; to choose one of ours, set modular.{name}"
                )

    @cached_property
    def engine(self) -> Engine:
        if not self._stages:
            return super().engine
        from whowhen.engines.modular import ModularEngine

        return ChannelEngine(ModularEngine(self.options, **self._stages), self.options)

    @cached_property
    def recipe(self) -> str:
        """Code can change unseen, so a rerun skips nothing unless each stage has an `identity`."""
        known = all(hasattr(stage, "identity") for stage in self._stages.values())
        return super().recipe if known else super().recipe + os.urandom(8).hex()


def diarize(
    audio: AudioLike,
    *,
    sample_rate: int | None = None,
    speech: SpeechLike | None = None,
    progress: OnProgress | None = None,
    config: ConfigLike | None = None,
    known: KnownLike | None = None,
    link: bool = False,
    known_threshold: float | None = None,
    **options: Unpack[OptionKeywords],
) -> Diarization:
    """Tell who spoke when in one recording. For several, make one `Diarizer` and call that."""
    diarizer = Diarizer(config, known=known, link=link, known_threshold=known_threshold, **options)
    return diarizer(audio, sample_rate=sample_rate, speech=speech, progress=progress)


def embed(
    audio: AudioLike,
    *,
    sample_rate: int | None = None,
    config: ConfigLike | None = None,
    **options: Unpack[OptionKeywords],
) -> np.ndarray:
    """The speaker embedding of one clip. For several, make one `Diarizer` and call its `embed`."""
    return Diarizer(config, **options).embed(audio, sample_rate=sample_rate)


def same_speaker(
    first: AudioLike,
    second: AudioLike,
    *,
    sample_rate: int | None = None,
    config: ConfigLike | None = None,
    **options: Unpack[OptionKeywords],
) -> float:
    """The probability that two clips hold one voice. For many, use one `Diarizer`'s `same_speaker`."""
    return Diarizer(config, **options).same_speaker(first, second, sample_rate=sample_rate)


def load_engine(options: Options) -> Engine:
    # Imported here, so that nobody waits for the libraries of an engine that they do not use.
    if options.engine in REMOTE_ENGINES:
        from whowhen.engines.remote import FallbackChain

        return FallbackChain(options, load_engine)
    module = importlib.import_module(f"whowhen.engines.{options.engine}")
    return ChannelEngine(getattr(module, _ENGINE_CLASSES[options.engine])(options), options)


def shaped(result: Diarization, options: Options) -> Diarization:
    """A result as `exclusive`, `bridge` and `min_turn` ask for it."""
    if options.exclusive:
        result = result.exclusive()
    if options.bridge:
        result = result.bridged(options.bridge)
    if options.min_turn:
        result = result.without_turns_under(options.min_turn)
    return result


def episode_source(audio: AudioLike, opened: Audio) -> Audio | Path:
    """A library knows an episode by its file, if it has one."""
    return Path(audio) if isinstance(audio, str | os.PathLike) and Path(audio).is_file() else opened


def _rising_share(progress: OnProgress | None, expected_duration: float | None) -> Callable[[float], None]:
    """Turn seconds done into a share that never falls, and stays under 1 whatever the header claimed."""
    highest = 0.0

    def report(seconds: float) -> None:
        nonlocal highest
        if progress:
            highest = max(highest, 0.99 * min(seconds / (expected_duration or seconds + 600), 1.0))
            progress(highest)

    return report


def _unmet_hint(result: Diarization, options: Options) -> tuple[str, ...]:
    least, found = options.speaker_range[0], len(result.speakers)
    if found >= least or not (options.speakers or options.min_speakers):
        return ()
    return (f"asked for {least} speakers, but there is enough speech for only {found}",)


def _close_call(result: Diarization) -> tuple[str, ...]:
    if result.runner_up is None:
        return ()
    found, other = len(result.speakers), result.runner_up
    return (f"{CLOSE_CALL}: {found}, or else {other}; if you know it, give --speakers",)
