"""From files and folders to pages, reusing the results and words that are there."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from whowhen.audio import Audio
from whowhen.batch import Outcome
from whowhen.batch.companions import Companions
from whowhen.batch.jobs import Job, Source
from whowhen.batch.outputs import for_each, plan_outputs
from whowhen.batch.record import Record, is_as_written
from whowhen.batch.results import Results
from whowhen.checksums import digest
from whowhen.diarizer import Diarizer, OnProgress
from whowhen.errors import UsageError
from whowhen.formats import LABEL_FORMATS, PathLike, render
from whowhen.report.player.document import player_page, player_shell
from whowhen.transcripts import Transcript, load_words
from whowhen.transcripts.fit import check_fit
from whowhen.transcripts.store import stored_words
from whowhen.transcripts.transcriber import words_file
from whowhen.turns import Diarization
from whowhen.version import VERSION

_DIARIZING_SHARE = 0.7


def view_files(
    sources: Source | Iterable[Source],
    output: PathLike,
    diarizer: Diarizer | None = None,
    *,
    result: PathLike | None = None,
    words: PathLike | None = None,
    reference: PathLike | None = None,
    redo: bool = False,
    force: bool = False,
    progress: OnProgress | None = None,
    on_outcome: Callable[[Outcome], object] | None = None,
) -> list[Outcome]:
    """Make a page for each recording in `output`, a folder or one HTML file, as `whowhen view` does.

    `result`, `words` and `reference` are files, or folders of files named after the recordings. Without
    `force`, a page that whowhen did not write, or that was edited since, stays, and its recording fails.
    """
    diarizer, output = diarizer or Diarizer(), Path(output)
    track, jobs = diarizer.options.track, plan_outputs(sources, output, {"html": ".html"})
    given_words = None if words is None else Companions(words, jobs)
    if given_words and given_words.shared and given_words.path.suffix.lower() != ".ctm":
        raise UsageError(f"{words}: holds one recording's words; for several, name a folder")
    # With no options, which would reshape a reference or rename its speakers.
    references = None if reference is None else Results(jobs, Diarizer(), given=reference)
    ignore = () if reference is None else _reference_files(reference, jobs)
    results = Results(jobs, diarizer, given=result, redo=redo, ignore=ignore, output=output)

    def work(job: Job, report: OnProgress) -> Outcome:
        audio = job.open(track)
        if not force:
            Record(job, "", "view").check_replaceable()
        expected = references.of(job, audio).result if references else None
        found = results.of(job, audio, lambda share: report(_DIARIZING_SHARE * share))
        transcript = (
            _given(given_words, job, audio, found.result) if given_words else stored_words(job, track)
        )
        shown = render(found.result, "json"), transcript and transcript.words, expected and expected.turns
        record = Record(job, digest(VERSION, player_shell(), track, *shown), "view")
        if not (skipped := record.finished()):
            page = player_page(
                audio,
                found.result,
                transcript,
                expected,
                progress=lambda share: report(_DIARIZING_SHARE + (1 - _DIARIZING_SHARE) * share),
            )
            record.write({"html": page}, found.result.complete and audio.complete)
        notes = dict.fromkeys([*found.notes, *audio.notes, *(transcript.notes if transcript else ())])
        complete = found.result.complete and audio.complete
        return Outcome(job.origin, tuple(job.targets.values()), skipped, tuple(notes), complete)

    return for_each(jobs, work, progress, on_outcome)


def _given(words: Companions, job: Job, audio: Audio, result: Diarization) -> Transcript:
    path = words_file(words, job)
    transcript = load_words(path, job.place.name, by_name=words.shared)
    return replace(transcript, notes=(*transcript.notes, *check_fit(transcript, result, audio, path)))


def _reference_files(reference: PathLike, jobs: Sequence[Job]) -> list[Path]:
    """A reference often lies beside its audio, where it would be taken for a corrected result."""
    if not os.path.isdir(reference):
        return [Path(reference)]
    folder = Companions(reference, jobs)
    return [path for job in jobs for path in folder.of(job, LABEL_FORMATS) if not is_as_written(path)]
