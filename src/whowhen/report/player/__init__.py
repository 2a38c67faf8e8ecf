"""One HTML page that plays a recording, and lets people correct its speakers.

`view_files` makes pages from files and folders, reusing the results and words that are there. The page's
markup, styles and scripts are the files under `page/`; `scripts/main.js` is where it starts.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from whowhen.audio import Audio
from whowhen.batch.companions import Companions, is_transcript_json
from whowhen.batch.jobs import Job, Source
from whowhen.batch.record import Record, entry_of, is_as_written
from whowhen.batch.results import Found, Results
from whowhen.batch.runner import Outcome, phases, plan_outputs, run_batch
from whowhen.checksums import digest
from whowhen.diarizer import Diarizer, OnProgress
from whowhen.errors import InputError
from whowhen.formats import LABEL_FORMATS, PathLike, render
from whowhen.report.player.data import player_data
from whowhen.report.player.document import player_page, player_shell
from whowhen.transcripts import Transcript, attribute
from whowhen.transcripts.edits import Edits
from whowhen.transcripts.words import GivenWords, checked_against_audio, stored_words
from whowhen.turns import Diarization, Turn
from whowhen.version import VERSION

__all__ = ["player_data", "player_page", "player_shell", "view_files"]
_DIARIZING_SHARE = 0.7


def view_files(
    sources: Source | Iterable[Source],
    output: PathLike,
    diarizer: Diarizer | None = None,
    *,
    result: Diarization | PathLike | None = None,
    words: PathLike | None = None,
    reference: PathLike | None = None,
    rename: Mapping[str, str] | None = None,
    redo: bool = False,
    force: bool = False,
    progress: OnProgress | None = None,
    on_outcome: Callable[[Outcome], object] | None = None,
) -> list[Outcome]:
    """Make a page for each recording in `output`, a folder or one HTML file, as `whowhen view` does.

    `result`, `words` and `reference` are files, or folders of files named after the recordings. A `result`
    that is whowhen's transcript JSON brings its words, and words that somebody edited come before any others.
    `rename` gives one recording's speakers new names. Without `force`, a page that whowhen did not write,
    or that was edited since, stays, and its recording fails.
    """
    diarizer, output = diarizer or Diarizer(), Path(output)
    track, jobs = diarizer.options.track, plan_outputs(sources, output, {"html": ".html"})
    given_words = None if words is None else GivenWords(words, jobs)
    given_transcript = None
    if isinstance(result, str | os.PathLike) and is_transcript_json(Path(result)):
        given_transcript = GivenWords(result, jobs)
    # With no options, which would reshape a reference or rename its speakers.
    references = None if reference is None else Results(jobs, Diarizer(), given=reference)
    ignore = () if reference is None else _reference_files(reference, jobs)
    results = Results(jobs, diarizer, given=result, redo=redo, ignore=ignore, output=output, rename=rename)

    def work(job: Job, report: OnProgress) -> Outcome:
        audio = job.open(track)
        if not force:
            Record(job, "", "view").check_replaceable()
        diarizing, encoding = phases(report, _DIARIZING_SHARE)
        expected, doubts = references.of(job, audio, diarizing)[:2] if references else (None, ())
        if given_transcript:
            found = _result_behind(*given_transcript.of(job), results, job, audio)
        else:
            found = results.of(job, audio, diarizing)
        if given := given_words or given_transcript:
            path, loaded = given.of(job)
            transcript: Transcript | None = checked_against_audio(loaded, found.result, audio, path)
        else:
            transcript = stored_words(job, results.folders(job), track)
        edits, pages = Edits(job, results), list(job.targets.values())
        found, transcript = edits.apply(found, transcript)
        transcript, outdated = transcript and replace(transcript, speakers_final=True), edits.save(due=pages)
        shown = render(found.result, "json"), transcript and transcript.words, expected and expected.turns
        record = Record(job, digest(VERSION, player_shell(), track, *shown), "view")
        if not (skipped := record.finished()):
            page = player_page(audio, found.result, transcript, expected, progress=encoding)
            record.write({"html": page}, found.result.complete and audio.complete)
        edits.wrote(pages)
        notes = [*found.notes, *doubts, *audio.notes, *(transcript.notes if transcript else ()), *outdated]
        complete = found.result.complete and audio.complete
        return Outcome(
            job.origin, tuple(job.targets.values()), skipped, tuple(dict.fromkeys(notes)), complete
        )

    return run_batch(jobs, work, progress, on_outcome)


def _result_behind(path: Path, transcript: Transcript, results: Results, job: Job, audio: Audio) -> Found:
    """The result that a transcript was made from, if it lies beside it; or else its lines, as turns."""
    with suppress(InputError):
        found = results.existing(job, audio, [path.parent])
        edited = entry_of(path) and not is_as_written(path)
        if found and (edited or attribute(transcript, found.result).words == transcript.words):
            return found
    turns = (Turn(*line[:2], line.speaker) for line in transcript.lines if line.speaker is not None)
    return results.adopt(job, audio, path, Diarization(tuple(turns), transcript.name, transcript.duration))


def _reference_files(reference: PathLike, jobs: Sequence[Job]) -> list[Path]:
    """A reference often lies beside its audio, where it would be taken for a corrected result."""
    given = Companions(reference, jobs)
    if not given.path.is_dir():
        return [given.path]
    return [path for job in jobs for path in given.of(job, LABEL_FORMATS) if not is_as_written(path)]
