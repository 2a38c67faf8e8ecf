"""What a batch does with one recording."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from whowhen.batch.jobs import Job
from whowhen.batch.outcome import Outcome
from whowhen.batch.record import Record
from whowhen.batch.rendering import Draw, content_of
from whowhen.batch.speech import SpeechLabels
from whowhen.checksums import digest
from whowhen.diarizer import Analysis, Diarizer, OnProgress
from whowhen.errors import InputError
from whowhen.turns import Diarization

if TYPE_CHECKING:
    from whowhen.batch.cluster import Cluster
    from whowhen.voices.library import Library


class Unlinked(NamedTuple):
    """A recording that waits for its turn to be linked. It has no analysis if the library knows it."""

    library: "Library"
    job: Job
    record: Record
    analysis: Analysis | None


@dataclass(frozen=True)
class Steps:
    diarizer: Diarizer
    labels: SpeechLabels | None
    voices: bool
    force: bool
    draw: Draw | None
    cluster: "Cluster | None"

    def start(self, job: Job, progress: OnProgress) -> Outcome | Unlinked:
        """All that can be done side by side with other recordings."""
        diarizer, library = self.diarizer, self.diarizer.library
        audio = job.open(diarizer.options.track)
        regions = None if self.labels is None else self.labels.regions(job.place)
        record = record_for(job, diarizer, regions, self.voices)
        if not self.force:
            if not record.finished():
                record.check_replaceable()
            elif not library:
                return Outcome(job.origin, tuple(job.targets.values()), skipped=True)
            if library and library.find(job.source, record.settings):
                return Unlinked(library, job, record, None)
        # Only a file can be sent; a pipe or a set of microphones is done here.
        if self.cluster and isinstance(job.source, Path) and job.source.is_file():
            # Voiceprints stay on this machine, so the cluster then does only the costly half.
            heard = self.cluster.run(job.source, regions, progress, assign=not diarizer.knows_voices)
        else:
            heard = diarizer.analyse(audio, speech=regions, progress=progress)
        if isinstance(heard, Diarization):
            return self._write(job, record, heard)
        return (
            Unlinked(library, job, record, heard)
            if library
            else self._write(job, record, diarizer.assign(heard))
        )

    def link(self, library: "Library", job: Job, record: Record, analysis: Analysis | None) -> Outcome:
        """The library comes first, so after a kill a rerun writes the missing files from it."""
        with library.locked():
            number = None if self.force else library.find(job.source, record.settings)
            if number and record.finished():
                library.track(number, job.targets, self.voices, current=False)
                return Outcome(job.origin, tuple(job.targets.values()), skipped=True)
            if number is None:
                if analysis is None:
                    raise InputError(f"{job.origin}: changed during the run; run it again")
                number = self.diarizer.linked(analysis, job.source, record.settings)
            outcome = self._write(job, record, library.result(number))
            library.track(number, job.targets, self.voices, current=True)
            return outcome

    def _write(self, job: Job, record: Record, result: Diarization) -> Outcome:
        contents = {name: content_of(result, name, self.voices, self.draw) for name in job.targets}
        if not self.force:
            # Somebody may have saved a correction meanwhile.
            record.check_replaceable()
        record.write(contents, result.complete)
        files = tuple(job.targets.values())
        return Outcome(job.origin, files, False, result.notes, result.complete, seconds=result.duration or 0)


def record_for(job: Job, diarizer: Diarizer, regions: np.ndarray | None, voices: bool) -> Record:
    settings = digest(diarizer.recipe, voices, None if regions is None else regions.tolist())
    return Record(job, settings, options=diarizer.options.for_record())
