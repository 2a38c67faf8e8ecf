"""Several systems on one corpus: their errors, speed and cost, and whether they really differ."""

import itertools
import logging
import os
import platform
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from whowhen import formats
from whowhen.corpus import Corpus, CorpusLike, Recording, load_corpus
from whowhen.errors import InputError, UsageError, WhowhenError
from whowhen.evaluation.metrics import STRICT, Protocol
from whowhen.evaluation.scores import REPORT_VERSION, Scores, last_end, protocol_record, score_corpus
from whowhen.evaluation.systems import HINTS, System, parse_system
from whowhen.evaluation.tally import Difference, paired_difference
from whowhen.formats import PathLike
from whowhen.turns import Diarization, Turn
from whowhen.version import VERSION

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    """One system's scores and timings in a comparison."""

    system: System
    scores: Scores
    load_seconds: float | None = None
    wall_seconds: Mapping[str, float] = field(default_factory=dict)
    """For each recording that the system ran on and finished."""

    def as_dict(self) -> dict[str, Any]:
        """Return the system's score report, with its time and cost in the total."""
        done = [(file.recording, file.output) for file in self.scores.files if file.output is not None]
        audio = sum(
            recording.duration or output.duration or last_end(recording.reference)
            for recording, output in done
        )
        wall = sum(self.wall_seconds.values()) or None
        rates = (self.system.price_per_audio_hour, audio), (self.system.price_per_machine_hour, wall)
        costs = [
            price * seconds / 3600 for price, seconds in rates if price is not None and seconds is not None
        ]
        report = self.scores.as_dict()
        for file in report["files"]:
            file["wall_seconds"] = self.wall_seconds.get(file["name"])
        timing = {
            "load_seconds": self.load_seconds,
            "wall_seconds": wall,
            "audio_seconds": audio,
            "real_time_multiple": audio / wall if wall else None,
            "cost": sum(costs) if costs else None,
        }
        makers = [output.made_by for _, output in done if output.made_by]
        models = {model.name: model.sha256 for maker in makers for model in maker.models.values()}
        about = {"name": self.system.name, "description": self.system.description, "models": models}
        return about | report | {"total": report["total"] | timing}


@dataclass(frozen=True)
class Comparison:
    """The results of several systems on one corpus, in the order in which the systems were given."""

    corpus: Corpus
    protocol: Protocol
    results: tuple[Result, ...]
    problems: tuple[str, ...]
    reference_count: bool = False
    reference_speech: bool = False

    def ranked(self) -> tuple[Result, ...]:
        """Return the results from the lowest DER to the highest."""
        return tuple(sorted(self.results, key=lambda result: result.scores.total.error_seconds))

    def differences(self) -> dict[tuple[str, str], Difference]:
        """Return, for each pair of systems, the better one's DER less the worse one's."""
        return {
            (a.system.name, b.system.name): paired_difference(a.scores.tallies, b.scores.tallies)
            for a, b in itertools.combinations(self.ranked(), 2)
        }

    def as_dict(self) -> dict[str, Any]:
        """Return the report that `whowhen compare --json` prints."""
        return {
            "version": REPORT_VERSION,
            "whowhen": VERSION,
            "machine": _machine(),
            "protocol": protocol_record(self.protocol, self.corpus)
            | {"reference_count": self.reference_count, "reference_speech": self.reference_speech},
            "systems": [result.as_dict() for result in self.results],
            "differences": [
                {"better": better, "worse": worse} | difference.as_dict()
                for (better, worse), difference in self.differences().items()
            ],
            "problems": list(self.problems),
        }


def compare(
    corpus: CorpusLike,
    systems: Sequence[System | PathLike] | Mapping[str, System | PathLike],
    protocol: Protocol = STRICT,
    keep: PathLike | None = None,
    progress: Callable[[float, str], object] | None = None,
    *,
    collar: float | None = None,
    skip_overlap: bool | None = None,
    uem: PathLike | None = None,
    reference_count: bool = False,
    reference_speech: bool = False,
) -> Comparison:
    """Run and score several systems on one corpus, as `whowhen compare` does.

    A system is a `System`, a text as on the command line, or the path of stored outputs, and a dict gives
    them names. They run one after another, so that each has the machine to itself. A recording on which one
    fails counts as missed. `keep` gets a new folder of RTTMs for each system that runs. `collar`,
    `skip_overlap` and `uem` are as for `score_corpus`. With `reference_count` and `reference_speech`, each
    system that runs is told every recording's true number of speakers, and where anybody speaks.
    """
    protocol, named_systems = protocol.changed(collar, skip_overlap), _as_systems(systems)
    distinct_names = {_folder_name(system).casefold() for system in named_systems}
    if not named_systems or len(distinct_names) < len(named_systems):
        raise UsageError("give one or more systems with different names, as in NAME=SPEC")
    running = [system for system in named_systems if not isinstance(system.source, Path)]
    hints = [hint for hint, asked in (("speakers", reference_count), ("speech", reference_speech)) if asked]
    _check_hints(named_systems, hints)
    folders = {system.name: Path(keep, _folder_name(system)) for system in running} if keep else {}
    if taken := [folder for folder in folders.values() if folder.exists()]:
        raise UsageError(f"{taken[0]}: exists; keep the outputs somewhere else")
    corpus = load_corpus(corpus, uem)
    if running:
        corpus = corpus.with_audio()
    steps = itertools.count()

    def step(caption: str) -> None:
        if progress:
            progress(next(steps) / (len(running) * len(corpus)), caption)

    results, failures = [], []
    for system in named_systems:
        try:
            results.append(_result(system, corpus, protocol, hints, folders.get(system.name), step))
        except WhowhenError as error:
            if not results and system is named_systems[-1]:
                raise
            failures.append(f"{system.name} is left out: {error}")
            _log.warning("%s", failures[-1])
    problems = dict.fromkeys(problem for result in results for problem in result.scores.problems)
    return Comparison(
        corpus, protocol, tuple(results), (*failures, *problems), reference_count, reference_speech
    )


def _check_hints(systems: Sequence[System], hints: Sequence[str]) -> None:
    """A system that went without the others' hints would lose for no fault of its own."""
    for system, hint in itertools.product(systems, hints):
        if isinstance(system.source, Path):
            _log.warning("%s: is stored, so %s does not reach it", system.name, HINTS[hint])
        elif hint not in system.hints:
            raise UsageError(
                f"{system.name}: cannot take {HINTS[hint]}; our engines can, and a command with {{{hint}}}"
            )


def _hints_for(recording: Recording, hints: Sequence[str]) -> dict[str, Any]:
    # Under one label, so that the regions tell nothing of who speaks.
    regions = tuple(Turn(start, end, "speech") for start, end in recording.reference.speech().tolist())
    known = {"speakers": recording.speaker_count, "speech": Diarization(regions, recording.name)}
    return {hint: known[hint] for hint in hints}


def _as_systems(systems: Sequence[System | PathLike] | Mapping[str, System | PathLike]) -> list[System]:
    if isinstance(systems, Mapping):
        return [replace(_as_systems([system])[0], name=name) for name, system in systems.items()]
    if isinstance(systems, str):
        return [parse_system(systems)]
    return [system if isinstance(system, System) else parse_system(os.fspath(system)) for system in systems]


def _result(
    system: System,
    corpus: Corpus,
    protocol: Protocol,
    hints: Sequence[str],
    keep: Path | None,
    step: Callable[[str], None],
) -> Result:
    if isinstance(system.source, Path):
        return Result(system, score_corpus(corpus, system.source, protocol))
    started = time.perf_counter()
    run = system.source(corpus.recordings[0])
    load_seconds = time.perf_counter() - started
    outputs: dict[str, Diarization] = {}
    wall_seconds, problems = {}, []
    for recording in corpus:
        step(f"{system.name}: {recording.name}")
        given, started = _hints_for(recording, hints), time.perf_counter()
        try:
            outputs[recording.name] = run(recording, **given)
        except InputError as error:
            problems.append(f"{system.name}: {error}")
            _log.warning("%s", problems[-1])
            continue
        wall_seconds[recording.name] = time.perf_counter() - started
        for note in outputs[recording.name].notes:
            _log.info("%s: %s: %s", system.name, recording.name, note)
        if keep:
            # A name from a database's list could otherwise lead out of the folder.
            parts = [part for part in recording.name.split("/") if part not in ("", "..")]
            formats.write(outputs[recording.name], keep / f"{'/'.join(parts)}.rttm")
    return Result(system, score_corpus(corpus, outputs, protocol, problems), load_seconds, wall_seconds)


def _folder_name(system: System) -> str:
    return re.sub(r"^\.|[^\w.+=,-]", "_", system.name)


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{model[1] if model else platform.processor() or platform.machine()}, {os.cpu_count()} cores"
