"""Finding each recording's reference speech regions."""

from pathlib import Path

import numpy as np

from whowhen.errors import InputError
from whowhen.formats import LABEL_FORMATS, read, read_all
from whowhen.formats.text import token


class SpeechLabels:
    """A folder with a label file for each recording, or one file for all.

    With `by_name`, even a file of one recording serves only the recording of that name.
    """

    def __init__(self, path: Path, by_name: bool) -> None:
        self._path, self._by_name = path, by_name
        self._recordings = None if path.is_dir() else read_all(path)
        self._files = {
            (file.parent / file.stem, file.suffix.lower()): file
            for file in (path.rglob("*") if path.is_dir() else ())
        }

    def regions(self, place: Path) -> np.ndarray:
        """`place` is the recording's subfolders and name."""
        name = place.name
        if self._recordings is None:
            for stem in (self._path / place, self._path / name):
                for suffix in LABEL_FORMATS:
                    if file := self._files.get((stem, suffix)):
                        return read(file, name).speech()
        elif len(self._recordings) == 1 and not self._by_name:
            return next(iter(self._recordings.values())).speech()
        elif (found := self._recordings.get(name, self._recordings.get(token(name)))) is not None:
            return found.speech()
        raise InputError(f"{self._path}: holds no speech regions for {name!r}")
