"""Finding the files that go with a recording and are named after it: results, speech regions, words."""

import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from whowhen.audio import Audio
from whowhen.batch.jobs import HIDDEN, Job, file_name
from whowhen.batch.record import entry_of, is_as_written
from whowhen.errors import InputError
from whowhen.formats import (
    LABEL_FORMATS,
    TIER_SUFFIXES,
    PathLike,
    read,
    read_all,
    recording_called,
    split_tiers,
)
from whowhen.formats.json import parse_text
from whowhen.formats.text import read_bytes, read_text, token
from whowhen.turns import Diarization

WORD_SUFFIXES = (".json", ".ctm", ".vtt", ".srt")
"""Of two files with one stem, the earlier kind has the better times."""
EDITS_SUFFIX = ".edits"
# Seconds. Decoders differ a little on the length of one file.
_LEEWAY = 1.0
# Of files that are equally good, the one that holds the most comes first.
_SUFFIXES = (".json", ".rttm", ".csv", ".TextGrid", ".txt")
_FORMAT = re.compile(rb'"format"\s*:\s*"(whowhen[\w-]*)"')
# Chrome, Firefox, Safari and the Finder.
NUMBERED_COPY = re.compile(r"(.+?)(?: ?\(\d{1,3}\)|[- ]\d{1,3})\.(?:json|rttm)", re.IGNORECASE)
_RELABELLED = re.compile(rb'^  "edits": .*?"named_turns": \[\[', re.MULTILINE)
_SHARED_NAME = "; recordings of one name need label files in matching subfolders"


class Companions:
    """One file for all the recordings, or a folder with a file for each. `PATH#TIER` picks tiers."""

    def __init__(self, path: str | os.PathLike[str], jobs: Sequence[Job]) -> None:
        self.path, self.tiers = split_tiers(path)
        if not os.path.exists(self.path):
            raise InputError(f"{path}: No such file or directory")
        self.shared = len(jobs) > 1 and not self.path.is_dir()
        """Whether one file has to serve several recordings, and so must name each."""
        self._names = Counter(job.place.name for job in jobs)

    def of(self, job: Job, suffixes: Iterable[str]) -> list[Path]:
        """A name without its subfolders counts only if no other recording has it."""
        unique = self._names[job.place.name] == 1
        if not self.path.is_dir():
            return [self.path] if unique else []
        stems = [self.path / job.place, self.path / job.place.name] if unique else [self.path / job.place]
        return [file for stem in stems for file in existing(stem, suffixes)]


def existing(stem: Path, suffixes: Iterable[str]) -> list[Path]:
    spellings = dict.fromkeys(
        case for suffix in suffixes for case in (suffix, suffix.lower(), suffix.upper())
    )
    return list(filter(os.path.isfile, (stem.parent / file_name(stem, suffix) for suffix in spellings)))


def check_length(audio: Audio, origin: object, duration: float | None, reaches: float) -> None:
    """Refuse a file that states another `duration` than the audio's, or `reaches` past its end."""

    def fault(length: float) -> str | None:
        leeway = _LEEWAY + length / 2000
        if duration and abs(duration - length) > leeway:
            return f"is about {duration:.1f} s of audio"
        return f"goes on until {reaches:.1f} s" if reaches > length + leeway else None

    # A header may be wrong, so only decoding can condemn a file.
    if audio.duration is None and fault(audio.expected_duration or 0.0):
        for _ in audio.blocks():
            pass
    if audio.duration is not None and (cause := fault(audio.duration)):
        raise InputError(
            f"{origin}: {cause}, but {audio.origin} lasts {audio.duration:.1f} s; is it another recording's?"
        )


def check_labels_fit(audio: Audio, origin: object, labels: Diarization) -> None:
    check_length(audio, origin, labels.duration, max((turn.end for turn in labels), default=0.0))


def results_in(folders: Iterable[Path], job: Job, ignored: set[Path]) -> list[Path]:
    """Label files that are named after the recording, the newest first."""
    stems = [parent / job.place.name for folder in folders for parent in (folder, folder / HIDDEN)]
    files = [path for stem in stems for path in existing(stem, _SUFFIXES)]
    files += [path for stem in stems[::2] for path in _downloaded_again(stem)]
    return _newest_first(path for path in files if path.resolve() not in ignored and _holds_turns(path))


def edits_path(folder: Path, place: Path) -> Path:
    """Where `transcripts.edits` keeps a recording's turns and words as they stand, as a result's JSON."""
    return folder / HIDDEN / file_name(place, EDITS_SUFFIX)


def correction_in(folders: Iterable[Path], name: str) -> tuple[Path, Diarization] | None:
    """Return the newest turns of a recording that a person made, edited or renamed, with their file.

    An edited transcript counts once a command has taken it in.
    """
    folders, place = list(folders), Path(name)
    files = [path for path in results_in(folders, Job(place, place, {}), set()) if not is_as_written(path)][
        :1
    ]
    for path in filter(os.path.isfile, (edits_path(folder, place) for folder in folders)):
        files += [path] if _RELABELLED.search(read_bytes(path)) else []
    if (newest := max(files, key=os.path.getmtime, default=None)) is None:
        return None
    return newest, parse_text(read_text(newest), newest) if newest.suffix == EDITS_SUFFIX else read(
        newest, name
    )


def _downloaded_again(stem: Path) -> list[Path]:
    """A browser numbers a download whose name is taken. Its content tells whose it is."""
    try:
        changed = stem.parent.stat().st_mtime
        # A folder that has just changed may change again within its clock's tick.
        listing = _numbered_files if time.time() - changed > 3 else _numbered_files.__wrapped__
        names = listing(stem.parent.resolve(), changed).get(stem.name, ())
    except OSError:
        return []
    copies = []
    for path in (stem.parent / name for name in names):
        with suppress(InputError):
            if (
                not entry_of(path)
                and _holds_turns(path)
                and recording_called(stem.name, read_all(path)) is not None
            ):
                copies.append(path)
    return sorted(copies, key=lambda path: (len(path.name), path.name), reverse=True)


@lru_cache(maxsize=64)
def _numbered_files(folder: Path, changed: float) -> dict[str, list[str]]:
    """The names of a folder's files that may be such copies, by the name that they have a number after."""
    numbered = defaultdict(list)
    with os.scandir(folder) as entries:
        for copy in filter(None, (NUMBERED_COPY.fullmatch(entry.name) for entry in entries)):
            numbered[copy[1]].append(copy[0])
    return numbered


class GivenResults:
    """The results that a user names: one file, which may hold a whole batch's, or a folder of files."""

    def __init__(self, path: PathLike, jobs: Sequence[Job]) -> None:
        self._given = Companions(path, jobs)

    def files(self, job: Job) -> list[Path]:
        files = self._given.of(job, dict.fromkeys([*_SUFFIXES, *LABEL_FORMATS]))
        if self._given.path.is_dir():
            files += _downloaded_again(self._given.path / job.place)
        if self._given.tiers:
            return [path for path in files if path.suffix.lower() in TIER_SUFFIXES]
        return files

    def of(self, job: Job) -> tuple[Path, Diarization]:
        name, files = job.place.name, self.files(job)
        if self._given.path.is_dir():
            # A table or a text of this name may hold anything, and counts only if nothing else does.
            sure = sorted(_newest_first(filter(_holds_turns, files)), key=is_as_written)
            files = sure or [path for path in files if not entry_of(path)]
        if files and not self._given.shared:
            return files[0], read(files[0], name, self._given.tiers)
        if files:
            if isinstance(recordings := self._shared_recordings, InputError):
                raise InputError(str(recordings))
            if (result := recording_called(name, recordings)) is not None:
                return files[0], result
        wanted = "TextGrid or ELAN file" if self._given.tiers else "result"
        raise InputError(f"{self._given.path}: holds no {wanted} for {job.place.as_posix()!r}")

    @cached_property
    def _shared_recordings(self) -> dict[str, Diarization] | InputError:
        """The batch's one file is parsed once, even if it is damaged."""
        try:
            return read_all(self._given.path, self._given.tiers)
        except InputError as error:
            return error


def is_result_json(path: Path) -> bool:
    """Recognisers name their JSON after the recording too. A damaged result still counts as one."""
    return _json_format(path) == b"whowhen"


def is_transcript_json(path: Path) -> bool:
    return _json_format(path) == b"whowhen-transcript"


def _json_format(path: Path) -> bytes | None:
    found = path.suffix.lower() == ".json" and not path.is_dir() and _FORMAT.search(read_bytes(path))
    return found[1] if found else None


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


class SpeechLabels:
    """A folder with a label file for each recording, or one file for all.

    `places` are the recordings' subfolders and names. A name alone must pick out one of them.
    """

    def __init__(self, path: Path, places: Sequence[Path]) -> None:
        path, self._tiers = split_tiers(path)
        self._path, self._names = path, Counter(token(place.name) for place in places)
        self._single = len(places) == 1
        self._recordings = None if path.is_dir() else read_all(path, self._tiers)
        # By their path with a lower-case suffix.
        self._files = {
            file.parent / (file.stem + file.suffix.lower()): file
            for file in (path.rglob("*") if path.is_dir() else ())
        }

    def regions(self, place: Path) -> np.ndarray:
        name = place.name
        unique = self._names[token(name)] == 1
        if self._recordings is None:
            folders = [self._path / place.parent, self._path] if unique else [self._path / place.parent]
            for folder in folders:
                for suffix in TIER_SUFFIXES if self._tiers else LABEL_FORMATS:
                    if file := self._files.get(folder / file_name(place, suffix)):
                        return read(file, name, self._tiers).speech()
        elif len(self._recordings) == 1 and self._single:
            return next(iter(self._recordings.values())).speech()
        elif unique and (found := recording_called(name, self._recordings)) is not None:
            return found.speech()
        advice = "" if unique else _SHARED_NAME
        raise InputError(f"{self._path}: holds no speech regions for {place.as_posix()!r}{advice}")
