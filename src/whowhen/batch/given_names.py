"""Finding the names that people have given in their corrections of a library's episodes."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from whowhen.batch.companions import NUMBERED_COPY, correction_in
from whowhen.batch.jobs import HIDDEN
from whowhen.batch.record import entry_of
from whowhen.checksums import digest
from whowhen.errors import WhowhenError

if TYPE_CHECKING:
    from whowhen.voices.library import Library

# Seconds by which a correction's length may differ from the episode's.
_LEEWAY = 1.0
_log = logging.getLogger(__name__)


def collect_names(library: "Library") -> None:
    """Take the names from every episode's correction. Only those whose files have changed are read."""
    home = library.folder.resolve()
    listing = cache(lambda folder: _files_by_stem(home / folder))
    seen = {}
    with library.locked():
        for episode in library.linked_episodes():
            files = digest(episode.result, [listing(folder)[episode.name] for folder in episode.folders])
            if files != episode.files:
                folders = [Path(os.path.normpath(home / folder)) for folder in episode.folders]
                if take_given_names(library, episode.result, episode.name, folders, episode.audio):
                    seen[episode.result] = files
        library.note_files(seen)


def take_given_names(library: "Library", number: int, name: str, folders: Sequence[Path], audio: str) -> bool:
    """Take the names from one result's correction, if it has one. Return False if that cannot be read.

    `audio` is the recording's checksum.
    """
    try:
        found = correction_in(folders, name)
    except (WhowhenError, OSError) as error:
        _log.warning("%s; any names in it do not reach the library", error)
        return False
    if found and not _is_reference(found[0]):
        path, corrected = found
        length = library.result(number).duration
        is_other_length = length and corrected.duration and abs(corrected.duration - length) > _LEEWAY
        if entry_of(path).get("audio") in (None, audio) and not is_other_length:
            library.take_names(number, corrected, path)
    return True


def _is_reference(path: Path) -> bool:
    """A corpus's labels lie beside its audio, and often mean other people in each recording."""
    return path.suffix.lower() == ".rttm" and not (path.parent / HIDDEN).is_dir()


def _files_by_stem(folder: Path) -> dict[str, list[tuple[str, int, int]]]:
    """The name, size and time of a folder's files, by the recording that each may be about."""
    files = defaultdict(list)
    for parent in (folder, folder / HIDDEN):
        with suppress(OSError):
            for entry in sorted(os.scandir(parent), key=lambda entry: entry.name):
                stem, _, suffix = entry.name.rpartition(".")
                if suffix == "made" or not entry.is_file():
                    continue
                status = entry.stat()
                files[stem].append(state := (entry.name, status.st_size, status.st_mtime_ns))
                if copy := NUMBERED_COPY.fullmatch(entry.name):
                    files[copy[1]].append(state)
    return files
