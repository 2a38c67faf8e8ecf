"""A recording's result for the commands that build on one: a correction, an earlier result, or a new one."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from whowhen.audio import Audio
from whowhen.batch.companions import GivenResults, check_labels_fit, results_in
from whowhen.batch.jobs import HIDDEN, Job, file_name
from whowhen.batch.outputs import Outputs
from whowhen.batch.record import Record, entry_of, forget, is_as_written
from whowhen.batch.renaming import update_linked_files
from whowhen.checksums import digest, sound_of
from whowhen.diarizer import Diarizer, OnProgress, episode_source, shaped
from whowhen.errors import InputError, UsageError
from whowhen.formats import read
from whowhen.formats.text import MAX_NAME, some_of, token
from whowhen.options import AssignKeywords, Options, declarations
from whowhen.options.declare import names_file
from whowhen.turns import Diarization
from whowhen.voices.matching import ANONYMOUS, with_names_from

# The options that change turns after the engine, and so can be applied to any result.
_SHAPING = ("exclusive", "bridge", "min_turn")
_INCOMPLETE = "is incomplete"


class Found(NamedTuple):
    result: Diarization
    notes: tuple[str, ...]
    """What the user should know about the recording, and about the file that was reused."""
    path: Path | None = None
    correction: str = ""
    """The checksum of its turns, if a person made or edited it."""


class _Earlier(NamedTuple):
    """A result that whowhen made from this very audio, and that nobody has edited."""

    path: Path
    result: Diarization
    options: dict[str, Any]
    """Those that differed from their defaults."""
    shortfall: str | None
    """Why it cannot stand for the whole recording, if it cannot."""
    same_track: bool


class Results:
    """Gives each job's result, and runs no network where there is one already.

    `given` is a result, a label file or a folder of them. Otherwise the newest file that a person made or
    edited counts, then whowhen's newest that covers all of this audio and has every option which differs from
    its default. A new result is kept as JSON with the outputs; hidden, if `output` is one file and no folder.
    `changes` are options that differ from the diarizer's, and need no new analysis. `rename` holds new
    names for one recording's speakers, which `transcripts.edits` applies with people's other edits.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        diarizer: Diarizer,
        *,
        given: Diarization | str | os.PathLike[str] | None = None,
        redo: bool = False,
        ignore: Iterable[Path] = (),
        output: Path | None = None,
        changes: AssignKeywords | None = None,
        rename: Mapping[str, str] | None = None,
    ) -> None:
        self._diarizer, self.redo, self._output = diarizer, redo, output
        self.given, self._started = given is not None, False
        self.rename, self.track = dict(rename or {}), diarizer.options.track
        check_rename(self.rename, jobs)
        self._given = GivenResults(given, jobs) if isinstance(given, str | os.PathLike) else given
        self._ignored = {path.resolve() for path in ignore}
        self._changes: AssignKeywords = changes or {}
        if isinstance(given, Diarization) and len(jobs) > 1:
            raise UsageError("one Diarization cannot serve several recordings; name a file or folder")
        self._options = diarizer.cheaply_changed(self._changes)
        self._asked = _unusual(self._options.for_record())
        # Only the loaded models can tell whether a file of weights, or a known voice, is still the same.
        values = diarizer.options.flat()
        names_files = any(names_file(field, values[key]) for key, field in declarations())
        self._needs_models = diarizer.knows_voices or names_files

    def of(self, job: Job, audio: Audio, progress: OnProgress) -> Found:
        """Return the given result, or one that can be reused. Or else diarize, and keep the result."""
        update_linked_files(self._diarizer.library, collect=not self._started)
        self._started = True
        if isinstance(self._given, Diarization):
            return self.adopt(job, audio, None, self._given)
        if self._given:
            return self.adopt(job, audio, *self._given.of(job))
        if not self.redo and (found := self.existing(job, audio, job.home_folders)):
            return found
        diarizer = self._diarizer
        files = [] if self.redo else results_in(job.home_folders, job, self._ignored)
        passed_over = [earlier for earlier in self._earlier(job, audio, files) if earlier.shortfall]
        if (path := self._place(job, audio)) is None:
            result = diarizer(episode_source(job.source, audio), progress=progress, **self._changes)
        else:
            if not _replaceable(job, path):
                forget(path)
            diarizer.prepare([job.source])
            # Only the record can judge a result that depends on model files or known voices.
            redo = self.redo or not self._needs_models
            kept = Outputs(replace(job, targets={"json": path}), diarizer, redo=redo, changes=self._changes)
            analysis = None
            if kept.need_analysis():
                analysis = diarizer.analyse(audio, progress=progress, **self._changes)
            written = kept.update(analysis)
            update_linked_files(diarizer.library, collect=False)
            result = read(path) if written is None else written
        notes = result.notes
        if passed_over and not self._needs_models and result.complete:
            cause = f"{passed_over[0].path} {passed_over[0].shortfall}"
            notes = (f"{cause}, so the recording was diarized again; --result takes it as it is", *notes)
        return self._with_earlier_names(Found(result, notes, path), passed_over)

    def folders(self, job: Job) -> list[Path]:
        """Where earlier work on the recording may lie: with its outputs, itself, or its given result."""
        return list(dict.fromkeys([*job.home_folders, *(path.parent for path in self.given_files(job))]))

    def given_files(self, job: Job) -> list[Path]:
        return self._given.files(job) if isinstance(self._given, GivenResults) else []

    def existing(self, job: Job, audio: Audio, folders: Iterable[Path]) -> Found | None:
        files = results_in(folders, job, self._ignored)
        for path in files:
            if not is_as_written(path) and (found := self._correction(job, audio, path)):
                return found
        if self._needs_models:
            return None
        candidates = list(self._earlier(job, audio, files))
        for earlier in candidates:
            if not earlier.shortfall and self._has_asked_options(earlier):
                return self._with_earlier_names(self._reused(earlier), candidates)
        return None

    def adopt(self, job: Job, audio: Audio, path: Path | None, result: Diarization, *notes: str) -> Found:
        """A result that a person made, edited or named, once it is checked against the audio."""
        diarizer = self._diarizer
        origin = path or "the given result"
        check_labels_fit(audio, origin, result)
        if path and path.name != file_name(job.place, path.suffix):
            names = {token(name).casefold() for name in (result.name, path.stem)}
            if token(job.place.name).casefold() not in names:
                notes += (f"{path} is about a recording called {result.name!r}; is it this one's?",)
        if unused := {key: value for key, value in self._asked.items() if key not in (*_SHAPING, "track")}:
            notes += (f"{_listed(unused)} cannot change the turns in {origin}",)
        all_named = result.speakers and not any(map(ANONYMOUS.fullmatch, result.speakers))
        if diarizer.knows_voices and not diarizer.link and all_named:
            notes += (f"{origin} has no SPEAKER_nn for --known to name, so its labels stay",)
        correction = "" if path and is_as_written(path) else digest(result.turns)
        result = diarizer.named(shaped(result, self._options), episode_source(job.source, audio))
        update_linked_files(diarizer.library, collect=False)
        duration = result.duration or audio.duration or audio.expected_duration
        result = replace(result, name=job.place.name, duration=duration)
        return Found(result, (*notes, *result.notes), path, correction)

    def _correction(self, job: Job, audio: Audio, path: Path) -> Found | None:
        """A file that a person made or edited, unless it is about another track than the one asked for."""
        entry = entry_of(path)
        if entry.get("audio") not in (None, sound_of(job.source)):
            raise InputError(
                f"{path}: was edited, but began as the result of other audio than {job.origin}; "
                "name it as the result if it fits, or add --redo"
            )
        result = read(path, job.place.name)
        options = _recorded_options(entry, result) or {}
        track = options.get("track")
        if "track" in self._asked and track and not job.same_track(track, self._options.track):
            return None
        notes = [f"speakers taken from {path}; --redo ignores it"]
        # A person may have filled the gaps, or may want them, so only they can tell whether it is whole.
        if options and (limit := self._limit(job, entry, options)):
            notes.append(f"{path} began as a result that {limit}, so it may lack speech")
        return self.adopt(job, audio, path, result, *notes)

    def _earlier(self, job: Job, audio: Audio, files: Iterable[Path]) -> Iterator[_Earlier]:
        for path in files:
            entry = entry_of(path)
            if entry.get("audio") != sound_of(job.source) or not is_as_written(path):
                continue
            result = replace(read(path, job.place.name), name=job.place.name)
            options = _recorded_options(entry, result)
            if options is None:
                yield _Earlier(path, result, {}, "has no record of its options", same_track=False)
                continue
            shortfall = self._limit(job, entry, options)
            if not shortfall and not entry.get("complete"):
                shortfall = _INCOMPLETE
            if not shortfall and "given_speech" not in entry:
                shortfall = self._doubt_about_old(audio, entry.get("settings"), result, options)
            same_track = job.same_track(options.get("track"), self._options.track)
            yield _Earlier(path, result, _unusual(options), shortfall, same_track)

    def _limit(self, job: Job, entry: Mapping[str, Any], options: Mapping[str, Any]) -> str | None:
        """What kept a result with these options from holding all the speech that is asked for."""
        if entry.get("given_speech"):
            return "was made with --speech"
        if not job.same_track(options.get("track"), self._options.track):
            track = options.get("track")
            return f"covers only audio track {track}" if track else "covers other audio tracks too"
        shaping = _shaping(_unusual(options))
        if shaping and shaping != _shaping(self._asked):
            return f"was made with {_listed(shaping)}"
        return None

    def _doubt_about_old(
        self, audio: Audio, settings: object, result: Diarization, options: Mapping[str, Any]
    ) -> str | None:
        """Releases 0.1.0 and 0.2.0 recorded `--speech` only inside the checksum of their settings.

        So their result counts as whole if that checksum can be worked out again without speech regions.
        """
        # Only JSON names its models. The other formats may come from today's, or from an engine with none.
        for models in [result.made_by.models] if result.made_by else [{}, self._diarizer.models]:
            for voices in (False, True):
                by_0_1 = digest(digest("0.1.0", options, dict(models), voices), None)
                by_0_2 = digest(digest("0.2.0", options, dict(models), None, None), voices, None)
                if settings not in (by_0_1, by_0_2):
                    continue
                try:
                    check_labels_fit(audio, result.name, result)
                except InputError:
                    return "has another length than the recording"
                return None
        return "is from an earlier release and may cover only a part"

    def _has_asked_options(self, earlier: _Earlier) -> bool:
        binding = self._asked.keys() - {*_SHAPING, "track"}
        return all(digest(earlier.options.get(key)) == digest(self._asked[key]) for key in binding)

    def _reused(self, earlier: _Earlier) -> Found:
        result = earlier.result if _shaping(earlier.options) else shaped(earlier.result, self._options)
        unasked = {key: value for key, value in earlier.options.items() if key not in (*self._asked, "track")}
        made_with = [_listed(unasked)] if unasked else []
        if _names_in(result) and not entry_of(earlier.path).get("relabelled"):
            made_with.append("known voices")
        notes = result.notes
        if made_with:
            source = f"speakers taken from {earlier.path}, made with {', '.join(made_with)}"
            notes = (f"{source}; --redo ignores it", *notes)
        return Found(result, notes, earlier.path)

    def _with_earlier_names(self, found: Found, candidates: Iterable[_Earlier]) -> Found:
        """A result that could not be reused may still tell who the speakers are."""
        if self._diarizer.knows_voices or _names_in(found.result):
            return found
        for earlier in candidates:
            if earlier.shortfall and earlier.same_track:
                result = with_names_from(found.result, earlier.result, _names_in(earlier.result))
                if _names_in(result):
                    note = f"names taken from {earlier.path}; --redo ignores it"
                    return Found(result, (*found.notes, note), found.path)
        return found

    def _place(self, job: Job, audio: Audio) -> Path | None:
        """Where a new result displaces nobody's work. A pipe's is not kept, as it would never be reused."""
        folder = job.output_folder
        if folder is None or (isinstance(job.source, Path) and not job.source.is_file()):
            return None
        path = folder / file_name(job.place, ".json")
        if self._output not in job.targets.values() and _replaceable(job, path):
            earlier = next(self._earlier(job, audio, [path]), None) if path.exists() else None
            # One that was made for a part of the recording, or with shaped turns, was wanted that way.
            if earlier is None or earlier.shortfall in (None, _INCOMPLETE):
                return path
        hidden = folder / HIDDEN / path.name
        return hidden if is_as_written(hidden) or not os.path.lexists(hidden) else None


def check_rename(rename: Mapping[str, str], jobs: Sequence[Job]) -> None:
    if rename and len(jobs) > 1:
        raise UsageError("--rename takes one recording, since each numbers its own speakers")
    for old, new in rename.items():
        if not new.strip() or len(new) > MAX_NAME:
            raise UsageError(f"--rename must give {old!r} a name of 1 to {MAX_NAME} characters")


def speakers_to_rename(
    rename: Mapping[str, str], speakers: Sequence[str], origin: str, earlier: Iterable[tuple[str, str]] = ()
) -> dict[str, str]:
    """Return the new names by speaker, and refuse to rename somebody who is not there.

    A label that was renamed `earlier` still means its speaker, so that a command can be run again.
    """
    meant, names = dict(earlier) | {speaker: speaker for speaker in speakers}, {}
    for old, new in rename.items():
        if meant.get(old) not in speakers:
            there = f"there are {some_of(list(speakers))}" if speakers else "nobody speaks"
            raise InputError(f"{origin}: has no speaker {old!r} to rename; {there}")
        names[meant[old]] = new
    return {old: new for old, new in names.items() if old != new}


def unshaped(options: Options) -> AssignKeywords:
    """Return the changes that undo `exclusive`, `bridge` and `min_turn`."""
    defaults = Options().flat()
    return cast(AssignKeywords, {key: defaults[key] for key in _shaping(_unusual(options.flat()))})


def _replaceable(job: Job, path: Path) -> bool:
    try:
        Record(replace(job, targets={"json": path}), "").check_replaceable()
    except InputError:
        return False
    return True


def _recorded_options(entry: Mapping[str, Any], result: Diarization) -> Mapping[str, Any] | None:
    """Release 0.1.0 kept the options only in a result's JSON."""
    if isinstance(options := entry.get("options"), dict):
        return options
    return result.made_by.options if result.made_by else None


def _names_in(result: Diarization) -> list[str]:
    return [speaker for speaker in result.speakers if not ANONYMOUS.fullmatch(speaker)]


def _unusual(options: Mapping[str, Any]) -> dict[str, Any]:
    defaults = Options().flat()
    return {key: value for key, value in options.items() if digest(value) != digest(defaults.get(key, value))}


def _shaping(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: options[key] for key in _SHAPING if key in options}


def _listed(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in options.items())
