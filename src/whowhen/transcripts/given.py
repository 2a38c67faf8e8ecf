"""The words that a user has in files, for a batch's recordings."""

import os
from collections.abc import Sequence
from pathlib import Path

from whowhen.batch.companions import Companions
from whowhen.batch.jobs import Job
from whowhen.batch.record import is_as_written
from whowhen.batch.result_files import is_result_json
from whowhen.errors import InputError, UsageError
from whowhen.transcripts.transcript import Transcript
from whowhen.transcripts.words import WORD_SUFFIXES, load_words


class GivenWords:
    """One recording's file, a CTM file for several, or a folder of files named after them."""

    def __init__(self, path: str | os.PathLike[str], jobs: Sequence[Job]) -> None:
        self._files = Companions(path, jobs)
        if self._files.shared and self._files.path.suffix.lower() != ".ctm":
            raise UsageError(f"{path}: holds one recording's words; for several, name a folder")

    def of(self, job: Job) -> tuple[Path, Transcript]:
        files = self._files
        for path in files.of(job, WORD_SUFFIXES):
            # In a folder, our own results and subtitles may lie among the user's files.
            if path == files.path or not (is_as_written(path) or is_result_json(path)):
                return path, load_words(path, job.place.name, by_name=files.shared)
        raise InputError(f"{files.path}: holds no words for {job.place.as_posix()!r}")
