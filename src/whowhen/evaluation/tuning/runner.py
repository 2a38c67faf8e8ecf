"""Scoring options on a corpus with nothing worked out twice, and the journal that keeps the scores on disk.

Tuning is deterministic, so a new run retraces an interrupted one from the journal at no cost, and goes on.
"""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, astuple, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from whowhen.corpus import Corpus, Recording
from whowhen.diarizer import Analysis, Diarizer
from whowhen.engines.neural.clustering import Slots
from whowhen.engines.neural.fitting import Example, fit_counting_model
from whowhen.engines.neural.pipeline import NeuralAnalysis, Pipeline
from whowhen.errors import InputError
from whowhen.evaluation.metrics import Protocol, score
from whowhen.evaluation.systems import exact_count
from whowhen.evaluation.tally import Detection, Tally
from whowhen.files import write_atomically
from whowhen.intervals import covered
from whowhen.options import AssignKeywords, Options
from whowhen.threads import one_blas_thread
from whowhen.turns import Diarization
from whowhen.version import VERSION

_HEADING = json.dumps({"format": "whowhen tuning journal", "version": 1})
_LONGEST_HEADING = 1000
_MOST_SECONDS = 1e12

_ANALYSES_KEPT = 8
# These are loaded with the engine, so they count as costly, but they act only after the analysis.
_AFTER_ANALYSIS = ("neural.backend", "neural.counting")
_log = logging.getLogger(__name__)


class Journal:
    """Tallies by key, a line of JSON each. With no path, they last as long as the object."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self.tallies: dict[str, Tally] = {}
        self.written: set[str] = set()
        """The checksums of the configs and plots that came of these scores."""
        if path and path.exists():
            self._read(path)

    def _read(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                if (heading := file.readline(_LONGEST_HEADING)) and heading.strip() != _HEADING.encode():
                    raise InputError(f"{path}: is not a tuning journal that this whowhen can add to")
                for line in file:
                    # An interrupted run may have left half a line, whose score is then worked out again.
                    with suppress(ValueError, LookupError, TypeError, RecursionError):
                        self._take(json.loads(line))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    def add_tally(self, key: str, tally: Tally) -> None:
        self._add({"key": key, "tally": asdict(tally)})

    def add_written(self, checksum: str) -> None:
        self._add({"written": checksum})

    def _take(self, entry: dict[str, Any]) -> None:
        if "written" in entry:
            self.written.add(entry["written"])
        else:
            detections = {kind: Detection(**entry["tally"][kind]) for kind in ("speech", "overlap")}
            tally = Tally(**entry["tally"] | detections)
            fields = (field if isinstance(field, tuple) else (field,) for field in astuple(tally))
            if all(abs(number) < _MOST_SECONDS for field in fields for number in field):
                self.tallies[entry["key"]] = tally

    def _add(self, entry: dict[str, Any]) -> None:
        self._take(entry)
        if self._path:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._path.open("a", encoding="utf-8") as file:
                    file.write(f"{'' if file.tell() else _HEADING}\n{json.dumps(entry)}")
            except OSError as error:
                raise InputError(f"{self._path}: cannot be written: {error.strerror}") from None


class Runner:
    """Analyses a recording once for each setting of the costly options, and scores each trial once."""

    def __init__(
        self,
        protocol: Protocol,
        reference_speech: bool,
        journal: Journal,
        progress: Callable[[str], object],
        reference_count: bool = False,
    ) -> None:
        self._protocol, self._reference_speech = protocol, reference_speech
        self._reference_count = reference_count
        self._journal, self._progress = journal, progress
        self._identity = cache(_identity)
        self._diarizers = lru_cache(_ANALYSES_KEPT)(lambda costly: Diarizer(**dict(costly)))
        self._analyses: Callable[[object], dict[Recording, Analysis | None]]
        self._analyses = lru_cache(_ANALYSES_KEPT)(lambda costly: {})
        self.problems: list[str] = []

    def diarizer(self, options: Options) -> Diarizer:
        return self._diarizers((*options.costly().items(), ("threads", options.threads)))

    def reload_models(self) -> None:
        self._diarizers.cache_clear()

    def tallies(self, corpus: Corpus, options: Options) -> list[Tally]:
        diarizer, known = self.diarizer(options), self._journal.tallies
        setting = VERSION, options.for_record(), dict(diarizer.models), self._protocol, self._reference_speech
        # A key without the count stays as journals on disk have it.
        given = ["reference count"] if self._reference_count else []
        keys = {recording: _digest(setting, self._identity(recording), *given) for recording in corpus}
        pending = [recording for recording in corpus if keys[recording] not in known]
        analyses = {recording: self._analysis(recording, options) for recording in pending}
        # Recordings share the threads out between them.
        values: dict[str, Any] = options.flat() | {"threads": max(options.workers // max(len(pending), 1), 1)}

        def tally(recording: Recording) -> Tally:
            analysis = analyses[recording]
            changes: dict[str, Any] = {**values, **self._count_of(recording)}
            output = diarizer.assign(analysis, **changes) if analysis else Diarization()
            return score(recording.reference, output, self._protocol, recording.uem, output.duration)

        pool, unreadable = ThreadPoolExecutor(options.workers), {}
        try:
            for recording, result in zip(pending, pool.map(tally, pending), strict=True):
                if analyses[recording]:
                    self._journal.add_tally(keys[recording], result)
                else:
                    unreadable[keys[recording]] = result
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return [unreadable.get(key) or known[key] for key in keys.values()]

    def refit_counting(self, corpora: Iterable[tuple[Corpus, Options]], path: Path) -> dict[str, Any]:
        """Refit the neural engine's counting model, write it, and return the changes that put it to use.

        There are none without a recording to fit on, or if the corpora's options differ in voice model.
        """
        examples, pipelines, changes = [], {}, dict[str, Any]()
        for corpus, options in corpora:
            pipeline = getattr(self.diarizer(options).engine, "inner", None)
            if not isinstance(pipeline, Pipeline):
                continue
            pipelines[pipeline.voice_model.identity] = pipeline
            if options.neural.threshold is not None:
                # The fit finds its own balance, which a shifted threshold would upset.
                changes["neural.threshold"] = None
            for recording in corpus:
                analysis = self._analysis(recording, options)
                # A recording with a channel for each side has no one set of slots.
                if analysis and isinstance(analysis.findings, NeuralAnalysis):
                    examples.append(_example(pipeline.adapted_slots(analysis.findings, options), recording))
        if not examples or len(pipelines) > 1:
            return {}
        self._progress("fitting the counting model")
        [pipeline] = pipelines.values()
        with one_blas_thread():
            model = fit_counting_model(
                examples, pipeline.voice_model.calibration.threshold, pipeline.counting
            )
        write_atomically(path, json.dumps(model.as_record()) + "\n")
        return changes | {"neural.counting": str(path)}

    def _count_of(self, recording: Recording) -> AssignKeywords:
        return exact_count(recording.speaker_count if self._reference_count else None)

    def _analysis(self, recording: Recording, options: Options) -> Analysis | None:
        analyses = self._analyses(tuple(o for o in options.costly().items() if o[0] not in _AFTER_ANALYSIS))
        if recording not in analyses:
            analyses[recording] = self._analyse(self.diarizer(options), recording)
        return analyses[recording]

    def _analyse(self, diarizer: Diarizer, recording: Recording) -> Analysis | None:
        self._progress(f"analysing {recording.name}")
        speech = recording.reference if self._reference_speech else None
        try:
            return diarizer.analyse(str(recording.audio), speech=speech, **self._count_of(recording))
        except InputError as error:
            if str(error) not in self.problems:
                self.problems.append(str(error))
                _log.warning("%s; all its speech counts as missed", error)
            return None


def _example(slots: Slots, recording: Recording) -> Example:
    """Slots outside the recording's UEM have no say, since their labels are missing or held out."""
    if recording.uem is None:
        return Example.of(slots, recording.reference)
    inside = covered(recording.uem, slots.times.mean(axis=1))
    voice, quick = (each._replace(seconds=each.seconds * inside) for each in (slots.voice, slots.quick))
    truth = Example.of(slots, recording.reference).truth
    return Example(replace(slots, voice=voice, quick=quick), truth * inside[:, None])


def _identity(recording: Recording) -> str:
    """Changes whenever the audio or the labels do."""
    status = recording.audio.stat() if recording.audio and recording.audio.exists() else None
    regions = None if recording.uem is None else recording.uem.tolist()
    sound = status and (status.st_size, status.st_mtime_ns)
    return _digest(recording.name, sound, recording.reference.turns, regions)


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]
