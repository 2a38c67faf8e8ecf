"""A recording's label files and picture: whether they need a new analysis, and writing them."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from whowhen.batch.given_names import take_given_names
from whowhen.batch.jobs import Job
from whowhen.batch.record import Record, entry_of, is_as_written
from whowhen.checksums import digest, sound_of
from whowhen.diarizer import Analysis, Diarizer
from whowhen.errors import InputError
from whowhen.formats import SUFFIXES, render
from whowhen.options import AssignKeywords
from whowhen.report.plot import render_plot
from whowhen.turns import Diarization

Draw = Callable[[Diarization, str], bytes]
"""Returns a result's picture in a format, as `render_plot` does."""
_log = logging.getLogger(__name__)


class Outputs:
    """The files of one job.

    With `redo`, finished files are made again. With `force`, files that somebody else wrote or edited are
    replaced. `changes` are options that differ from the diarizer's, and need no new analysis.
    When linking, an edited file is how people give names, so it stays and its recording does not fail.
    """

    def __init__(
        self,
        job: Job,
        diarizer: Diarizer,
        regions: np.ndarray | None = None,
        *,
        voices: bool = False,
        redo: bool = False,
        force: bool = False,
        draw: Draw = render_plot,
        changes: AssignKeywords | None = None,
    ) -> None:
        self._job, self._diarizer, self._changes = job, diarizer, changes or {}
        self._voices, self._redo, self._force, self._draw = voices, redo, force, draw
        settings = digest(diarizer.recipe, voices, None if regions is None else regions.tolist())
        if changes:
            settings = digest(settings, changes)
        options = diarizer.cheaply_changed(self._changes).for_record()
        self._record_of = partial(
            Record, settings=settings, options=options, given_speech=regions is not None
        )
        self.record = self._record_of(job)

    def need_analysis(self) -> bool:
        """Return whether the networks must run. A file that is in the way is refused now, before they do."""
        finished, library = self.record.finished(), self._diarizer.library
        if not finished and not self._force and (record := self._record_to_write()):
            record.check_replaceable()
        if self._redo:
            return True
        return not library.find(self._job.source, self.record.settings) if library else not finished

    def update(self, analysis: Analysis | None) -> Diarization | None:
        """Assign speakers and write the files. Return the result, or None if the files were up to date."""
        job, diarizer, library = self._job, self._diarizer, self._diarizer.library
        if library is None:
            return None if analysis is None else self.write(diarizer.assign(analysis, **self._changes))
        # The library is written first, so after a kill a rerun writes the missing files from it.
        with library.locked():
            number = None if self._redo else library.find(job.source, self.record.settings)
            record = self._record_to_write()
            if number and (record is None or record.finished()):
                library.track(number, job.targets, self._voices, current=False)
                return None
            if not number:
                if analysis is None:
                    raise InputError(f"{job.origin}: changed during the run; run it again")
                number, _ = diarizer.link_recording(
                    analysis, job.source, self.record.settings, **self._changes
                )
            take_given_names(library, number, job.place.name, job.home_folders, sound_of(job.source))
            result = self.write(library.result(number))
            library.track(number, job.targets, self._voices, current=True)
            return result

    def write(self, result: Diarization) -> Diarization:
        contents = {name: content_of(result, name, self._voices, self._draw) for name in self._job.targets}
        for name in self._edited_formats():
            _log.warning("%s: was edited, so it stays; --force replaces it", self._job.targets[name])
        if record := self._record_to_write():
            if not self._force:
                # Somebody may have saved a correction meanwhile.
                record.check_replaceable()
            record.write(contents, result.complete, self._voices)
        return result

    def _edited_formats(self) -> list[str]:
        """Those whose file began as a result of this recording, and stays because it is being linked."""
        if self._force or not self._diarizer.link:
            return []
        return [
            name
            for name, path in self._job.targets.items()
            if path.is_file()
            and entry_of(path).get("audio") == sound_of(self._job.source)
            and not is_as_written(path)
        ]

    def _record_to_write(self) -> Record | None:
        if not (edited := self._edited_formats()):
            return self.record
        targets = {name: path for name, path in self._job.targets.items() if name not in edited}
        return self._record_of(replace(self._job, targets=targets)) if targets else None


def content_of(result: Diarization, format_name: str, voices: bool, draw: Draw) -> bytes:
    if format_name in SUFFIXES:
        return render(result, format_name, voices).encode(errors="replace")
    return draw(result, format_name)
