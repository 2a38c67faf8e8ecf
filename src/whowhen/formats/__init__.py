"""Label files, with one module per format: `parse(path)` gives recordings by name, `render(result)` text."""

import gc
import importlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from whowhen.errors import InputError, UsageError
from whowhen.files import write_atomically
from whowhen.formats.text import check_names, token
from whowhen.turns import Diarization

SUFFIXES = {
    "rttm": ".rttm",
    "json": ".json",
    "csv": ".csv",
    "textgrid": ".TextGrid",
    "audacity": ".txt",
    "vtt": ".vtt",
}
"""The formats that can be written."""

LABEL_FORMATS = {
    ".rttm": "rttm",
    ".textgrid": "textgrid",
    ".eaf": "elan",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "audacity",
}
"""The formats that can be read, by lower-case suffix. Of two files with one stem, the earlier kind counts."""

PathLike = str | os.PathLike[str]


def read_all(path: PathLike) -> dict[str, Diarization]:
    """Every recording in a label file, by name. A file that names none holds one, named after the file."""
    path = Path(path)
    readers = LABEL_FORMATS | {".uem": "uem"}
    # A pipe, such as /dev/stdin, has no suffix.
    if (format_name := readers.get(path.suffix.lower() or ".rttm")) is None:
        raise InputError(f"{path}: is not a kind of label file that can be read ({', '.join(readers)})")
    reader = importlib.import_module(f"{__name__}.{format_name}")
    with _collector_paused():
        recordings = reader.parse(path) or {path.stem: Diarization(name=path.stem)}
    check_names(recordings, path)
    return recordings


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Turns form no cycles, and looking for some adds half to the time that a long file takes."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def read(path: PathLike, name: str | None = None) -> Diarization:
    """One recording's labels. `name` picks from a file that holds several; a lone one is taken as it is."""
    recordings = read_all(path)
    if len(recordings) == 1:
        return next(iter(recordings.values()))
    if name is None:
        raise InputError(f"{path}: holds {len(recordings)} recordings, so one must be chosen by name")
    for candidate in (name, token(name)):
        if candidate in recordings:
            return recordings[candidate]
    raise InputError(f"{path}: none of its {len(recordings)} recordings is called {name!r}")


def check_formats(format_names: Iterable[str]) -> None:
    for format_name in format_names:
        if format_name not in SUFFIXES:
            raise UsageError(f"no format is called {format_name!r}; there are {', '.join(SUFFIXES)}")


def render(result: Diarization, format_name: str, voices: bool = False) -> str:
    """A result as text. Only JSON can hold the voice vectors, and does so only with `voices`."""
    check_formats([format_name])
    module = importlib.import_module(f"{__name__}.{format_name}")
    return module.render(result, voices) if format_name == "json" else module.render(result)


def format_of(path: PathLike) -> str:
    """The format that `write` gives a file of this name."""
    for format_name, suffix in SUFFIXES.items():
        if Path(path).suffix.lower() == suffix.lower():
            return format_name
    raise UsageError(f"{path}: its suffix must be one of {', '.join(SUFFIXES.values())}")


def write(result: Diarization, path: PathLike, voices: bool = False) -> None:
    """Write a result in the format that the suffix names, whole or not at all."""
    write_atomically(Path(path), render(result, format_of(path), voices))
