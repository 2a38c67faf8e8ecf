"""Listing a library's people, with a short sample of each to listen to."""

import io
import json
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whowhen.audio import Audio, open_audio
from whowhen.audio.encode import CONTAINER_AND_CODEC, encode
from whowhen.audio.views import Excerpts
from whowhen.batch.record import entry_of, forget, is_as_written, write_recorded
from whowhen.batch.split.clips import file_names
from whowhen.checksums import checksum_of, digest
from whowhen.diarizer import OnProgress
from whowhen.errors import InputError, UsageError
from whowhen.formats.text import some_of
from whowhen.voices.enrolment import longest_turns, opening
from whowhen.voices.episodes import Speech, audio_file
from whowhen.voices.library import Library

SAMPLE_SECONDS = 10
_COMMAND = "people"
_log = logging.getLogger(__name__)


class Person(NamedTuple):
    name: str
    episodes: int
    seconds: float
    recording: str | None
    """The episode in which they say most; None for somebody who has only clips."""
    start: float | None
    """Where their longest turn in it begins."""
    sample: Path | None = None


def list_people(
    library: str | os.PathLike[str],
    samples: str | os.PathLike[str] | None = None,
    *,
    progress: OnProgress | None = None,
) -> list[Person]:
    """Everybody in a library, those in the most episodes first. It needs no models.

    With `samples`, that folder gets up to 10 s of each person, as NAME.wav. A file there that whowhen did not
    write stays. Somebody whose file is in the way, or whose audio is all gone, has no `sample`.
    """
    opened, appearances = Library(library), defaultdict(list)
    for appearance in opened.appearances():
        appearances[appearance.speaker].append(appearance)
    clips = opened.clips()
    people = [Person(name, 0, 0.0, None, None) for name in clips if name not in appearances]
    for name, theirs in appearances.items():
        best, seconds = max(theirs, key=lambda row: row.seconds), sum(row.seconds for row in theirs)
        people.append(Person(name, len(theirs), round(seconds, 2), best.recording, best.longest_turn_start))
    people.sort(key=lambda person: (-person.episodes, -person.seconds, person.name))
    if samples is None:
        return people
    files = _write_samples(opened, [person.name for person in people], clips, Path(samples), progress)
    return [person._replace(sample=files.get(person.name)) for person in people]


def _write_samples(
    library: Library,
    names: Sequence[str],
    clips: dict[str, list[Path]],
    folder: Path,
    progress: OnProgress | None,
) -> dict[str, Path]:
    if folder.resolve().is_relative_to(library.folder.resolve()):
        raise UsageError(
            f"{folder}: lies in the library {library.folder}, where samples would count as clips"
        )
    if os.path.lexists(folder) and not folder.is_dir():
        raise UsageError(f"{folder}: is not a folder")
    speech, written, silent = library.speech(), {}, []
    for done, (name, stem) in enumerate(file_names(sorted(names)).items(), 1):
        path, sources = folder / f"{stem}.wav", [*speech.get(name, ()), *clips.get(name, ())]
        if os.path.lexists(path) and not _is_sample(path, library):
            _log.warning("%s: is not a sample that whowhen wrote, so it stays; use another folder", path)
        elif _write_sample(path, sources, library):
            written[name] = path
        else:
            silent.append(name)
        if progress:
            progress(done / len(names))
    if silent:
        _log.warning("no sample of %s: the library has no clip or audio file for them", some_of(silent))
    # Such as the sample of somebody who has since been renamed.
    for path in set(folder.glob("*.wav")) - set(written.values()):
        if _is_sample(path, library) and not any(map(path.samefile, written.values())):
            forget(path)
    return written


def _write_sample(path: Path, sources: Sequence[Speech | Path], library: Library) -> bool:
    """Write from the first source that is still there. A sample from any of them is kept as it is."""
    checksums = [checksum_of(source) if isinstance(source, Path) else digest(source) for source in sources]
    if path.is_file() and entry_of(path).get("settings") in checksums:
        return True
    for source, checksum in zip(sources, checksums, strict=True):
        try:
            samples = _sample(source, library.folder)
        except InputError as error:
            _log.warning("%s", error)
            continue
        if samples is not None:
            encode(file := io.BytesIO(), samples, *CONTAINER_AND_CODEC[".wav"])
            entry = {"command": _COMMAND, "place": library.id, "settings": checksum}
            write_recorded(path, file.getvalue(), entry)
            return True
    return False


def _sample(source: Speech | Path, folder: Path) -> np.ndarray | None:
    audio: Audio
    if isinstance(source, Path):
        audio = open_audio(source)
    elif file := audio_file(folder, source.path, source.audio):
        spans = longest_turns(np.array(json.loads(source.spans), float), SAMPLE_SECONDS)
        audio = Excerpts(open_audio(file, track=source.track or 0), spans)
    else:
        return None
    return opening(audio, SAMPLE_SECONDS)


def _is_sample(path: Path, library: Library) -> bool:
    entry = entry_of(path)
    return (entry.get("command"), entry.get("place")) == (_COMMAND, library.id) and is_as_written(path)
