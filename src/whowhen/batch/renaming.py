"""Carrying a library's names into the files of every recording that it has linked."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from whowhen.batch.given_names import collect_names
from whowhen.batch.outputs import Draw, content_of
from whowhen.batch.record import entry_of, is_as_written, write_recorded
from whowhen.batch.runner import Outcome
from whowhen.errors import WhowhenError
from whowhen.formats import read
from whowhen.formats.text import read_bytes, token
from whowhen.report.plot import render_plot
from whowhen.turns import Diarization
from whowhen.voices.matching import ANONYMOUS

if TYPE_CHECKING:
    from whowhen.voices.library import Library, Output

_log = logging.getLogger(__name__)


def rename_voices(
    library: str | os.PathLike[str], names: Mapping[str, str], *, draw: Draw = render_plot
) -> list[Outcome]:
    """Give people new names, in the library and in its results; an outcome tells of each file.

    It needs neither audio nor models. After an interruption, the same call completes the work.
    """
    return _rename(library, names, draw)


def undo_rename(library: str | os.PathLike[str], *, draw: Draw = render_plot) -> list[Outcome]:
    """Take back the latest rename, and any merge that it made. Another call takes back the one before."""
    return _rename(library, None, draw)


def _rename(folder: str | os.PathLike[str], names: Mapping[str, str] | None, draw: Draw) -> list[Outcome]:
    from whowhen.voices.library import Library

    library = Library(folder)
    with library.locked():
        library.begin_rename(names)
        return _update_files(library, draw)


def update_linked_files(library: "Library | None", draw: Draw = render_plot, collect: bool = True) -> None:
    """Rewrite the files of earlier recordings, in which a new clip or a correction may have named somebody.

    To `collect` the corrections' names takes a look at every episode's files, and once a run is enough.
    """
    if library is None:
        return
    if collect:
        collect_names(library)
    for outcome in _update_files(library, draw):
        if outcome.error:
            _log.warning("%s", outcome.error)


def _update_files(library: "Library", draw: Draw) -> list[Outcome]:
    """Rewrite the files whose names are out of date. What a kill leaves undone, the next call does."""
    outcomes: list[Outcome] = []
    with library.locked():
        for number, outputs in library.outdated().items():
            result = library.result(number)
            for output in outputs:
                try:
                    outcome = _updated(output, result, draw)
                except WhowhenError as error:
                    outcome = Outcome(str(output.path), error=f"{output.path}: keeps its old names: {error}")
                else:
                    library.track(number, {output.format: output.path}, output.voices, current=True)
                outcomes += [outcome] if outcome else []
        library.finish_rename()
    return outcomes


def _updated(output: "Output", result: Diarization, draw: Draw) -> Outcome | None:
    path, entry = output.path, entry_of(output.path)
    if not path.is_file():
        return Outcome(str(path), notes=("is gone; if it was moved, link into its new folder to rename it",))
    if (entry.get("audio"), entry.get("settings")) != (output.audio, output.settings):
        # Another run has put something else there.
        return None
    if not is_as_written(path):
        if _has_names_of(path, result):
            return None
        cause = "was edited since whowhen wrote it, so it keeps its old names"
        return Outcome(str(path), error=f"{path}: {cause}")
    content = content_of(result, output.format, output.voices, draw)
    if content == read_bytes(path):
        return None
    write_recorded(path, content, entry)
    return Outcome(str(path), (path,))


def _has_names_of(path: Path, result: Diarization) -> bool:
    """Whether an edited file needs no renaming, as when it is where the names came from."""
    with suppress(WhowhenError):
        labels = set(map(token, read(path, result.name).speakers))
        return all(token(name) in labels for name in result.speakers if not ANONYMOUS.fullmatch(name))
    return False
