"""Where a diarizer's names come from: clips, voiceprints that were made before, or a library."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from whowhen.audio import Audio
from whowhen.errors import UsageError
from whowhen.options import Options
from whowhen.turns import Diarization
from whowhen.voices.enrolment import (
    VOICEPRINTS,
    Clips,
    Enroller,
    check_folder,
    check_options,
    opens_narrowband,
)
from whowhen.voices.matching import KnownVoices

if TYPE_CHECKING:
    from whowhen.voices.library import Library

KnownLike = KnownVoices | Clips


def check_known(known: KnownLike | None, link: bool, threshold: float | None, options: Options) -> None:
    """Refuse what can be refused before any model is loaded."""
    if known is not None:
        check_options(options, threshold)
    if isinstance(known, str | os.PathLike):
        check_folder(Path(known), link)
    elif link:
        raise UsageError("linking needs a folder for its library: add --known DIR")


def check_outside(folder: Path, recordings: Iterable[object]) -> None:
    for path in recordings:
        if isinstance(path, Path) and path.resolve().is_relative_to(folder.resolve()):
            raise UsageError(f"{path}: lies in the library {folder}, where it would count as a clip")


def enrolled(known: KnownLike, enroller: Enroller) -> KnownVoices:
    """Return the voiceprints of `known`. Nobody is added, even to a library."""
    if isinstance(known, KnownVoices):
        return enroller.checked(known)
    if isinstance(known, Mapping):
        return enroller.known(enroller.voiceprints(known))
    check_folder(folder := Path(known), link=False)
    if not os.path.exists(folder / VOICEPRINTS):
        return enroller.known(enroller.voiceprints(folder))
    from whowhen.voices.library import known_in

    return known_in(folder, enroller)


class Linker:
    """Adds recordings to the library in a folder, from any thread or forked process."""

    def __init__(self, folder: Path, enroller: Enroller) -> None:
        self._folder, self._enroller = folder, enroller
        self._libraries: dict[int, Library] = {}

    @property
    def library(self) -> "Library":
        from whowhen.voices.library import Library

        # A forked process opens its own, since a library's file lock cannot be inherited.
        if (process := os.getpid()) not in self._libraries:
            self._libraries.setdefault(process, Library(self._folder, self._enroller))
        return self._libraries[process]

    def link(
        self,
        assign: Callable[[KnownVoices], Diarization],
        source: Audio | Path,
        settings: str,
        options: Options,
    ) -> tuple[int, Diarization]:
        """Add a recording, and return its result's number in the library, and that result with names.

        `assign` gives the anonymous result. It gets the library's voices, which may tell two speakers apart.
        """
        library, narrowband = self.library, opens_narrowband(source, options.track)
        with library.locked():
            result = assign(library.known())
            number = library.link(result, source, settings, options.speaker_range[0], narrowband)
            if options.name_mics:
                library.take_names(number, result, result.name)
            return number, library.result(number)
