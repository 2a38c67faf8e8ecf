"""A recording's result for the commands that build on one: a correction, an earlier result, or a new one."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from whowhen.audio import Audio
from whowhen.batch import diarize_files
from whowhen.batch.companions import HIDDEN, Companions, check_length, home_folders, output_folder
from whowhen.batch.jobs import Job
from whowhen.batch.record import Record, entry_of, forget, is_as_written, write_recorded
from whowhen.batch.result_files import files_in, given_files, given_result
from whowhen.checksums import digest, sound_of
from whowhen.diarizer import Diarizer, OnProgress, shaped
from whowhen.errors import InputError
from whowhen.formats import read
from whowhen.formats.text import read_bytes, token
from whowhen.options import Options, declarations
from whowhen.options.declare import names_file
from whowhen.turns import Diarization
from whowhen.voices.labels import ANONYMOUS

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
            return self.taken(job, audio, *given_result(self._given, job))
        found = None if self._redo else self.existing(job, audio, home_folders(job))
        return found or self._new(job, audio, progress)

    def folders(self, job: Job) -> list[Path]:
        """Where earlier work on the recording may lie: with its outputs, itself, or its given result."""
        given = given_files(self._given, job) if self._given else []
        return list(dict.fromkeys([*home_folders(job), *(path.parent for path in given)]))

    def existing(self, job: Job, audio: Audio, folders: Iterable[Path]) -> Found | None:
        files = files_in(folders, job, self._ignored)
        if path := next((path for path in files if not is_as_written(path)), None):
            if entry_of(path).get("audio") not in (None, sound_of(job.source)):
                raise InputError(
                    f"{path}: was edited, but began as the result of other audio than {job.origin}; "
                    "name it as the result if it fits, or add --redo"
                )
            note = f"speakers taken from {path}; --redo ignores it"
            return self.taken(job, audio, path, read(path, job.place.name), note)
        for path in [] if self._needs_models else files:
            if found := self._earlier(job, path):
                return found
        return None

    def taken(self, job: Job, audio: Audio, path: Path, result: Diarization, *notes: str) -> Found:
        """A result that a person made, edited or named, once it is checked against the audio."""
        diarizer = self._diarizer
        check_length(audio, path, result.duration, max((turn.end for turn in result), default=0.0))
        names = {token(name).casefold() for name in (result.name, path.stem)}
        if token(job.place.name).casefold() not in names:
            notes += (f"{path} is about a recording called {result.name!r}; is it this one's?",)
        if unused := {key: value for key, value in self._asked.items() if key not in _SHAPING | {"track"}}:
            notes += (f"{', '.join(_listed(unused))} cannot change the turns in {path}",)
        if diarizer.knows_voices and result.speakers and not any(map(ANONYMOUS.fullmatch, result.speakers)):
            unlinked = ", and --link adds nobody" * diarizer.link
            notes += (f"{path} has no SPEAKER_nn for --known to name, so its labels stay{unlinked}",)
        result = diarizer.named(shaped(result, diarizer.options), _recording(job, audio))
        duration = result.duration or audio.duration or audio.expected_duration
        return Found(replace(result, name=job.place.name, duration=duration), (*notes, *result.notes), path)

    def _earlier(self, job: Job, path: Path) -> Found | None:
        entry, name = entry_of(path), job.place.name
        used = _unusual(entry.get("options") or {})
        # Turns that nothing has shaped yet can be shaped now.
        shapeable = _SHAPING.isdisjoint(used)
        binding = {*self._asked, "track"} - (_SHAPING if shapeable else set())
        if entry.get("audio") != sound_of(job.source) or any(
            digest(used.get(key)) != digest(self._asked.get(key)) for key in binding
        ):
            return None
        result = replace(read(path, name), name=name, complete=bool(entry.get("complete")))
        result = shaped(result, self._diarizer.options) if shapeable else result
        others = _listed({key: value for key, value in used.items() if key not in self._asked})
        others += ["known voices"] * (not all(map(ANONYMOUS.fullmatch, result.speakers)))
        note = f"speakers taken from {path}, made with {', '.join(others)}; --redo ignores it"
        return Found(result, (*[note] * bool(others), *result.notes), path)

    def _new(self, job: Job, audio: Audio, progress: OnProgress | None) -> Found:
        if (path := self._place(job)) is None:
            result = self._diarizer(_recording(job, audio), progress=progress)
            return Found(result, result.notes)
        if not _replaceable(job, path):
            forget(path)
        elif self._redo and path.exists():
            # It no longer counts as finished, but stays until there is a new one.
            write_recorded(path, read_bytes(path), entry_of(path) | {"settings": None})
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


def _recording(job: Job, audio: Audio) -> Audio | Path:
    """A library knows an episode by its file, and would take the opened audio for another."""
    return job.source if isinstance(job.source, Path) and job.source.is_file() else audio


def _replaceable(job: Job, path: Path) -> bool:
    try:
        Record(replace(job, targets={"json": path}), "").check_replaceable()
    except InputError:
        return False
    return True


def _unusual(options: Mapping[str, Any]) -> dict[str, Any]:
    defaults = Options().flat()
    return {key: value for key, value in options.items() if digest(value) != digest(defaults.get(key, value))}


def _listed(options: Mapping[str, Any]) -> list[str]:
    return [f"{key}={value}" for key, value in options.items()]
