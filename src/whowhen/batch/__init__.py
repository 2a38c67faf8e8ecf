"""Many recordings into one folder: a rerun skips what is done, and one bad file stops no other."""

import logging
import os
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from whowhen.batch.jobs import Job, Source, plan
from whowhen.batch.outcome import Outcome as Outcome
from whowhen.batch.renaming import rename_voices as rename_voices
from whowhen.batch.renaming import update_files
from whowhen.batch.rendering import Draw, Plot, with_plots
from whowhen.batch.speech import SpeechLabels
from whowhen.batch.steps import Steps, Unlinked
from whowhen.diarizer import Diarizer, OnProgress
from whowhen.errors import InputError

# A short recording cannot keep every core busy by itself.
_RECORDINGS_AT_ONCE = 3
_log = logging.getLogger(__name__)


def diarize_files(
    sources: Source | Iterable[Source],
    output: str | os.PathLike[str],
    diarizer: Diarizer | None = None,
    *,
    formats: Sequence[str] | None = None,
    speech: str | os.PathLike[str] | None = None,
    voices: bool = False,
    force: bool = False,
    plot: Plot | None = None,
    draw: Draw | None = None,
    ray: str | None = None,
    progress: OnProgress | None = None,
    on_outcome: Callable[[Outcome], object] | None = None,
) -> list[Outcome]:
    """Diarize files, folders and opened audio into `output`, as `whowhen diarize -o` does.

    `speech` is a label file, or a folder of them. Without `force`, a file that whowhen did not write,
    or that was edited since, is left alone, and its recording fails. `plot` is png or svg, and needs
    `draw=whowhen.report.plot.render_plot`. `ray` is the address of a cluster that does the work.
    A diarizer that links adds the recordings to its library in the order of `sources`.
    """
    diarizer = diarizer or Diarizer()
    jobs = plan(sources, Path(output), formats)
    jobs = jobs if plot is None else with_plots(jobs, plot, draw)
    labels = None if speech is None else SpeechLabels(Path(speech), [job.place for job in jobs])
    diarizer.prepare(job.source for job in jobs)
    outcomes = []
    with ExitStack() as stack:
        cluster, at_once = None, min(diarizer.options.workers, _RECORDINGS_AT_ONCE)
        if ray is not None:
            from whowhen.batch.cluster import cluster_at

            cluster = stack.enter_context(cluster_at(ray, diarizer))
            at_once = cluster.places
        steps = Steps(diarizer, labels, voices, force, draw, cluster)
        for outcome in stack.enter_context(closing(_worked(jobs, steps, at_once, progress))):
            outcomes.append(outcome)
            if on_outcome:
                on_outcome(outcome)
    # A new clip may have named somebody in earlier recordings.
    for outcome in update_files(diarizer.library, draw) if diarizer.library else ():
        if outcome.error:
            _log.warning("%s", outcome.error)
    return outcomes


def _worked(
    jobs: Sequence[Job], steps: Steps, at_once: int, progress: OnProgress | None
) -> Generator[Outcome, None, None]:
    """Outcomes in the order of the jobs. Closing the generator cancels the rest."""
    shares, cancelled = _Shares(len(jobs), progress), threading.Event()

    def start(job: Job) -> Outcome | Unlinked:
        def report(share: float) -> None:
            if cancelled.is_set():
                raise CancelledError
            shares.update(job, share)

        try:
            return steps.start(job, report)
        except InputError as error:
            return Outcome(job.origin, error=str(error))
        finally:
            report(1.0)

    def link(unlinked: Unlinked) -> Outcome:
        try:
            return steps.link(*unlinked)
        except InputError as error:
            return Outcome(unlinked.job.origin, error=str(error))

    pool = ThreadPoolExecutor(at_once)
    try:
        for started in pool.map(start, jobs):
            yield started if isinstance(started, Outcome) else link(started)
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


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
