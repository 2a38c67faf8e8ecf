"""Many recordings into one folder: a rerun skips what is done, and one bad file stops no other."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from whowhen.batch.jobs import Job, Source, plan
from whowhen.batch.record import Record, digest
from whowhen.batch.speech import SpeechLabels
from whowhen.diarizer import Diarizer, OnProgress
from whowhen.errors import InputError
from whowhen.formats import render
from whowhen.version import VERSION

# A short recording cannot keep every core busy by itself.
_RECORDINGS_AT_ONCE = 3


@dataclass(frozen=True)
class Outcome:
    """What became of one recording."""

    source: str
    files: tuple[Path, ...] = ()
    skipped: bool = False
    """Its files were there already, from the same audio, options and models."""
    notes: tuple[str, ...] = ()
    complete: bool = True
    error: str | None = None

    @property
    def ok(self) -> bool:
        return self.complete and self.error is None


def diarize_files(
    sources: Source | Iterable[Source],
    output: str | os.PathLike[str],
    diarizer: Diarizer | None = None,
    *,
    formats: Sequence[str] | None = None,
    speech: str | os.PathLike[str] | None = None,
    voices: bool = False,
    force: bool = False,
    progress: OnProgress | None = None,
    on_outcome: Callable[[Outcome], object] | None = None,
) -> list[Outcome]:
    """Diarize files, folders and opened audio into `output`, as `whowhen diarize -o` does.

    `speech` is a label file, or a folder of them. Without `force`, a file that whowhen did not write,
    or that was edited since, is left alone, and its recording fails.
    """
    diarizer = diarizer or Diarizer()
    jobs = plan(sources, Path(output), formats)
    labels = None if speech is None else SpeechLabels(Path(speech), [job.place for job in jobs])
    settings = digest(VERSION, diarizer.options.for_record(), dict(diarizer.models), voices)
    shares, cancelled = _Shares(len(jobs), progress), threading.Event()

    def run(job: Job) -> Outcome:
        def report(share: float) -> None:
            if cancelled.is_set():
                raise CancelledError
            shares.update(job, share)

        try:
            audio = job.open(diarizer.options.track)
            regions = None if labels is None else labels.regions(job.place)
            own = digest(settings, None if regions is None else regions.tolist())
            record = Record(job, own, options=diarizer.options.for_record())
            if not force:
                if record.finished():
                    return Outcome(job.origin, tuple(job.targets.values()), skipped=True)
                record.check_replaceable()
            result = diarizer.assign(diarizer.analyse(audio, speech=regions, progress=report))
            if not force:
                # Somebody may have saved a correction meanwhile.
                record.check_replaceable()
            record.write({name: render(result, name, voices) for name in job.targets}, result.complete)
            return Outcome(job.origin, tuple(job.targets.values()), False, result.notes, result.complete)
        except InputError as error:
            return Outcome(job.origin, error=str(error))
        finally:
            report(1.0)

    outcomes = []
    pool = ThreadPoolExecutor(min(diarizer.options.workers, _RECORDINGS_AT_ONCE))
    try:
        for outcome in pool.map(run, jobs):
            outcomes.append(outcome)
            if on_outcome:
                on_outcome(outcome)
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
    return outcomes


class _Shares:
    """One progress figure for jobs that run side by side."""

    def __init__(self, jobs: int, progress: OnProgress | None) -> None:
        self._jobs, self._progress = jobs, progress
        self._finished = 0
        self._running: dict[Job, float] = {}
        self._lock = threading.Lock()

    def update(self, job: Job, share: float) -> None:
        with self._lock:
            self._running[job] = share
            if share == 1:
                del self._running[job]
                self._finished += 1
            if self._progress:
                self._progress((self._finished + sum(self._running.values())) / self._jobs)
