"""What the commands that build on a result share: their plan, and working through it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from whowhen.batch import Outcome
from whowhen.batch.jobs import Job, Source, plan
from whowhen.batch.record import entry_of
from whowhen.diarizer import OnProgress
from whowhen.errors import InputError


def plan_outputs(
    sources: Source | Iterable[Source],
    output: Path,
    suffixes: Mapping[str, str],
    formats: Sequence[str] | None = None,
) -> list[Job]:
    """As `plan`. Where the output lies among the recordings, what `split` put there is not one of them."""
    jobs = plan(sources, output, formats, suffixes)
    folders = {(output / job.place).resolve() for job in jobs}
    return [
        job
        for job in jobs
        if not isinstance(job.source, Path)
        or job.source.parent.resolve() not in folders
        or entry_of(job.source).get("command") != "split"
    ]


def for_each(
    jobs: Sequence[Job],
    work: Callable[[Job, OnProgress], Outcome],
    progress: OnProgress | None = None,
    on_outcome: Callable[[Outcome], object] | None = None,
) -> list[Outcome]:
    """Do the jobs in order. One bad file stops no other."""
    outcomes: list[Outcome] = []

    def report(share: float) -> None:
        if progress:
            progress((len(outcomes) + share) / len(jobs))

    for job in jobs:
        try:
            outcome = work(job, report)
        except InputError as error:
            outcome = Outcome(job.origin, error=str(error))
        report(1.0)
        outcomes.append(outcome)
        if on_outcome:
            on_outcome(outcome)
    return outcomes


def spare(inputs: Iterable[Path | None], targets: Iterable[Path]) -> None:
    """Not even `--force` replaces a file that the outputs are made from."""
    read = {path.resolve() for path in inputs if path}
    for target in targets:
        if target.resolve() in read:
            raise InputError(f"{target}: is one of the inputs, so it stays; use another -o")
