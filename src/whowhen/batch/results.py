"""A recording's result for the commands that build on one: a correction, an earlier result, or a new one."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from whowhen.audio import Audio
from whowhen.batch import diarize_files
from whowhen.batch.companions import HIDDEN, Companions, check_length, existing, home_folders, output_folder
from whowhen.batch.jobs import Job
from whowhen.batch.record import Record, entry_of, forget, is_as_written
from whowhen.checksums import digest, sound_of
from whowhen.diarizer import Diarizer, OnProgress, shaped
from whowhen.errors import InputError
from whowhen.formats import LABEL_FORMATS, read, read_all
from whowhen.formats.text import read_bytes, token
from whowhen.options import Options, declarations
from whowhen.options.declare import names_file
from whowhen.turns import Diarization

# Of files that are equally good, the one that holds the most comes first.
_SUFFIXES = (".json", ".rttm", ".csv", ".TextGrid", ".txt")
_RESULT_MARK = re.compile(rb'"format"\s*:\s*"whowhen"')
_SHAPING = {"exclusive", "bridge", "min_turn"}


class Found(NamedTuple):
    result: Diarization
    notes: tuple[str, ...]
    """What the user should know about the recording, and about the file that was reused."""
    path: Path | None = None


class Results:
    """Gives each job's result, and loads no model where there is one already.

    `given` is a label file or a folder of them. Otherwise the newest file that a person made or edited
    counts, then our own newest from this audio that has every option which the diarizer changes from its
    default. A new result is kept as JSON with the outputs; hidden, if `output` is one file and no folder.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        diarizer: Diarizer,
        *,
        given: str | os.PathLike[str] | None = None,
        redo: bool = False,
        ignore: Iterable[Path] = (),
        output: Path | None = None,
    ) -> None:
        self._diarizer, self._redo, self._output = diarizer, redo, output
        self._given = None if given is None else Companions(given, jobs)
        self._ignored = {path.resolve() for path in ignore}
        self._asked = _unusual(diarizer.options.for_record())
        values = diarizer.options.flat()
        # Only the loaded models can tell whether a file of weights, or a known voice, is still the same.
        self._needs_models = diarizer.knows_voices or any(
            names_file(field, values[key]) for key, field in declarations()
        )

    def of(self, job: Job, audio: Audio, progress: OnProgress | None = None) -> Found:
        if self._given:
            return self._persons(job, audio, *_given_result(self._given, job))
        files = [] if self._redo else self._files(job)
        if path := next((path for path in files if not is_as_written(path)), None):
            if entry_of(path).get("audio") not in (None, sound_of(job.source)):
                raise InputError(
                    f"{path}: was edited, but began as the result of other audio than {job.origin}; "
                    "name it as the result if it fits, or add --redo"
                )
            note = f"speakers taken from {path}; --redo ignores it"
            return self._persons(job, audio, path, read(path, job.place.name), note)
        for path in [] if self._needs_models else files:
            if found := self._earlier(job, path):
                return found
        return self._new(job, audio, progress)

    def _files(self, job: Job) -> list[Path]:
        """Label files that are named after the recording, the newest first."""
        stems = [own / job.place.name for folder in home_folders(job) for own in (folder, folder / HIDDEN)]
        files = [path for stem in stems for path in existing(stem, _SUFFIXES)]
        files = [path for path in files if path.resolve() not in self._ignored and _holds_turns(path)]
        return _newest_first(files)

    def _persons(self, job: Job, audio: Audio, path: Path, result: Diarization, *notes: str) -> Found:
        check_length(audio, path, result.duration, max((turn.end for turn in result), default=0.0))
        names = {token(name).casefold() for name in (result.name, path.stem)}
        if token(job.place.name).casefold() not in names:
            notes += (f"{path} is about a recording called {result.name!r}; is it this one's?",)
        if unused := {key: value for key, value in self._asked.items() if key not in _SHAPING | {"track"}}:
            notes += (f"{_listed(unused)} cannot change the turns in {path}",)
        result = self._diarizer.named(shaped(result, self._diarizer.options), audio)
        duration = result.duration or audio.duration or audio.expected_duration
        return Found(replace(result, name=job.place.name, duration=duration), (*notes, *result.notes), path)

    def _earlier(self, job: Job, path: Path) -> Found | None:
        entry = entry_of(path)
        used = _unusual(entry.get("options") or {})
        if entry.get("audio") != sound_of(job.source) or any(
            digest(used.get(key)) != digest(self._asked.get(key)) for key in (*self._asked, "track")
        ):
            return None
        result = replace(
            read(path, job.place.name), name=job.place.name, complete=bool(entry.get("complete"))
        )
        others = {key: value for key, value in used.items() if key not in self._asked}
        note = f"speakers taken from {path}, made with {_listed(others)}; --redo ignores it"
        return Found(result, (*[note] * bool(others), *result.notes), path)

    def _new(self, job: Job, audio: Audio, progress: OnProgress | None) -> Found:
        if (path := self._place(job)) is None:
            result = self._diarizer(audio, progress=progress)
            return Found(result, result.notes)
        if self._redo or not _replaceable(job, path):
            forget(path)
        (outcome,) = diarize_files(job.source, path, self._diarizer, progress=progress)
        if outcome.error:
            raise InputError(outcome.error)
        result = read(path)
        return Found(result, outcome.notes or result.notes, path)

    def _place(self, job: Job) -> Path | None:
        """Where a new result displaces nobody's work. A pipe's is not kept, as it would never be reused."""
        folder = output_folder(job)
        if folder is None or (isinstance(job.source, Path) and not job.source.is_file()):
            return None
        path = folder / f"{job.place.name}.json"
        if self._output not in job.targets.values() and _replaceable(job, path):
            return path
        hidden = folder / HIDDEN / path.name
        return hidden if is_as_written(hidden) or not os.path.lexists(hidden) else None


def _given_result(given: Companions, job: Job) -> tuple[Path, Diarization]:
    name, files = job.place.name, given.of(job, dict.fromkeys([*_SUFFIXES, *LABEL_FORMATS]))
    if given.path.is_dir():
        # A table or a text of this name may hold anything, and counts only if nothing else does.
        sure = sorted(_newest_first(filter(_holds_turns, files)), key=is_as_written)
        files = sure or [path for path in files if not entry_of(path)]
    for path in files:
        if not given.shared:
            return path, read(path, name)
        recordings = read_all(path)
        if (result := recordings.get(name, recordings.get(token(name)))) is not None:
            return path, result
    raise InputError(f"{given.path}: holds no result for {job.place.as_posix()!r}")


def is_result_json(path: Path) -> bool:
    """Recognisers name their JSON after the recording too. A damaged result still counts as one."""
    return path.suffix.lower() == ".json" and _RESULT_MARK.search(read_bytes(path)) is not None


def _holds_turns(path: Path) -> bool:
    if path.suffix.lower() == ".json":
        return is_result_json(path)
    if entry := entry_of(path):
        return entry.get("command", "diarize") == "diarize"
    # A shell leaves an empty file where a command failed.
    return path.suffix.lower() == ".rttm" and path.stat().st_size > 0


def _newest_first(files: Iterable[Path]) -> list[Path]:
    """The formats of one run count as equally new, and keep their order."""
    runs = {path: entry_of(path).get("settings") if is_as_written(path) else path for path in files}
    times = {run: max(path.stat().st_mtime_ns for path in runs if runs[path] == run) for run in runs.values()}
    return sorted(runs, key=lambda path: -times[runs[path]])


def _replaceable(job: Job, path: Path) -> bool:
    try:
        Record(replace(job, targets={"json": path}), "").check_replaceable()
    except InputError:
        return False
    return True


def _unusual(options: Mapping[str, Any]) -> dict[str, Any]:
    defaults = Options().flat()
    return {key: value for key, value in options.items() if digest(value) != digest(defaults.get(key, value))}


def _listed(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in options.items())
