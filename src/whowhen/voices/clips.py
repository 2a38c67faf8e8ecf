"""Whose clips a folder holds."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from whowhen.audio import AudioLike, media_files
from whowhen.errors import UsageError
from whowhen.formats.text import loosely
from whowhen.voices.labels import as_name

Clips = str | os.PathLike[str] | Mapping[str, AudioLike | Sequence[AudioLike]]
"""A folder, or each person's clip or list of clips."""
VOICEPRINTS = "voiceprints.sqlite"
"""The file that makes a folder a library."""


def clips_in(folder: Path) -> dict[str, list[Path]]:
    """A file is named after its person, or lies in a subfolder that is."""
    clips: dict[str, list[Path]] = {}
    spellings: dict[str, str] = {}
    for path in media_files(folder):
        name = as_name(path.stem if folder in (path, path.parent) else path.relative_to(folder).parts[0])
        clips.setdefault(spellings.setdefault(loosely(name), name), []).append(path)
    return clips


def check_folder(folder: Path, link: bool) -> None:
    """Linking starts a library where there is none."""
    if link and not os.path.lexists(folder):
        return
    if not os.path.isdir(folder):
        raise UsageError(f"{folder}: is not a folder; --known takes one with clips named after people")
    if not (link or os.path.exists(folder / VOICEPRINTS) or media_files(folder)):
        raise UsageError(
            f"{folder}: holds no clips; put in one for each person, or start a library with --link"
        )
