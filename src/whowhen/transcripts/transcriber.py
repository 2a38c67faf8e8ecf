"""From recordings to transcripts: the library's entry points."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack, cast

from whowhen.audio import Audio, AudioLike, open_audio
from whowhen.batch.jobs import Job, Source
from whowhen.batch.record import Record
from whowhen.batch.results import Found, Results, unshaped
from whowhen.batch.runner import Outcome, check_not_inputs, phases, plan_outputs, run_batch
from whowhen.diarizer import ConfigLike, Diarizer, DiarizerKeywords, OnProgress, shaped
from whowhen.errors import UsageError
from whowhen.formats import PathLike
from whowhen.options import AssignKeywords, Options
from whowhen.transcripts.edits import Edits
from whowhen.transcripts.layout import Layout
from whowhen.transcripts.recogniser import Recogniser, Vocabulary
from whowhen.transcripts.transcript import Transcript
from whowhen.transcripts.words import GivenWords, checked_against_audio, keep_words, lack_speech, stored_words
from whowhen.transcripts.writers import check_writable, file_content, fingerprint, suffixes_for
from whowhen.turns import Diarization

# Of the progress, when a recogniser has to run.
_DIARIZING_SHARE = 0.2
_OTHER_WORDS = "words taken from an earlier run with --model, --language or --words; name one to change them"
_EDITS_WIN = "the words were edited, so no others are taken; --redo drops the edits"


def transcribe(
    audio: AudioLike,
    diarizer: Diarizer | None = None,
    recogniser: Recogniser | None = None,
    *,
    model: PathLike | None = None,
    language: str | None = None,
    vocabulary: Vocabulary | None = None,
    translate: bool = False,
    sample_rate: int | None = None,
    words: PathLike | None = None,
    result: Diarization | PathLike | None = None,
    rename: Mapping[str, str] | None = None,
    redo: bool = False,
    progress: OnProgress | None = None,
    config: ConfigLike | None = None,
    **options: Unpack[DiarizerKeywords],
) -> Transcript:
    """Tell who said what in one recording, as `whowhen transcribe` does. It writes no file.

    `model`, `language`, `vocabulary` and `translate` are those of `Recogniser`, and `words` is a file to
    use in its place. `result` gives the speakers, as a diarization or a label file, and `rename` gives them
    new names. `config` and the other keywords are those of `Diarizer`; beside a `diarizer`, only those that
    need no new analysis, such as `speakers`.
    """
    changes: AssignKeywords = {}
    if diarizer is None:
        diarizer = Diarizer(config, **options)
    elif config is not None or options.keys() & {"known", "link", "known_threshold"}:
        raise UsageError("a config and known voices need a new Diarizer; leave out the one that you passed")
    else:
        changes = cast(AssignKeywords, options)
    opened, report = open_audio(audio, sample_rate, diarizer.options.track), progress or (lambda share: None)
    job = Job(Path(audio) if isinstance(audio, str | os.PathLike) else opened, Path(opened.name), {})
    asked = diarizer.cheaply_changed(changes)
    changes = changes if words else changes | unshaped(asked)
    results = Results([job], diarizer, given=result, redo=redo, changes=changes, rename=rename)
    choices = {"model": model, "language": language, "vocabulary": vocabulary, "translate": translate}
    source = _WordSource([job], asked, recogniser, choices, words, redo)
    edits = Edits(job, results, fresh=redo)
    ready = source.find(job, results.folders(job), edits)
    diarizing, recognising = phases(report, 1 if ready else _DIARIZING_SHARE)
    found = results.of(job, opened, diarizing)
    found, transcript = source.transcript(job, opened, found, ready, edits, recognising)
    return replace(transcript, notes=_all_notes(found, ready, transcript))


def transcribe_files(
    sources: Source | Iterable[Source],
    output: PathLike,
    diarizer: Diarizer | None = None,
    recogniser: Recogniser | None = None,
    *,
    model: PathLike | None = None,
    language: str | None = None,
    vocabulary: Vocabulary | None = None,
    translate: bool = False,
    formats: Sequence[str] | None = None,
    layout: Layout | None = None,
    words: PathLike | None = None,
    result: Diarization | PathLike | None = None,
    rename: Mapping[str, str] | None = None,
    redo: bool = False,
    force: bool = False,
    progress: OnProgress | None = None,
    on_outcome: Callable[[Outcome], object] | None = None,
) -> list[Outcome]:
    """Transcribe files and folders into `output`, as `whowhen transcribe -o` does.

    `words` and `result` are files, or folders of files named after the recordings. Earlier words, results
    and edits are reused unless you `redo` them; a `recogniser` reuses only its own words. Without `force`, a
    transcript that was edited is left alone, and so is a file that whowhen did not write or cannot read back,
    whose recording then fails.
    """
    diarizer, output, layout = diarizer or Diarizer(), Path(output), layout or Layout()
    jobs = plan_outputs(sources, output, suffixes_for(output), formats)
    for format_name in {name for job in jobs for name in job.targets}:
        check_writable(format_name)
    changes = None if words else unshaped(diarizer.options)
    results = Results(jobs, diarizer, given=result, redo=redo, output=output, changes=changes, rename=rename)
    choices = {"model": model, "language": language, "vocabulary": vocabulary, "translate": translate}
    source = _WordSource(jobs, diarizer.options, recogniser, choices, words, redo)

    def work(job: Job, report: OnProgress) -> Outcome:
        audio, edits = job.open(diarizer.options.track), Edits(job, results, fresh=redo)
        edited = set() if force else {path.resolve() for path in edits.files}
        targets = {name: path for name, path in job.targets.items() if path.resolve() not in edited}
        if targets and not force:
            Record(replace(job, targets=targets), "", "transcribe").check_replaceable()
        ready = source.find(job, results.folders(job), edits)
        diarizing, recognising = phases(report, 1 if ready else _DIARIZING_SHARE)
        found = results.of(job, audio, diarizing)
        check_not_inputs([ready.path if ready else None, found.path], targets.values())
        found, transcript = source.transcript(job, audio, found, ready, edits, recognising)
        # An edit is on record before the file that holds it can be replaced.
        outdated = edits.save(due=list(targets.values()))
        skipped = not (targets and _write(replace(job, targets=targets), transcript, layout, force))
        edits.wrote(list(targets.values()))
        notes = (*_all_notes(found, ready, transcript), *outdated)
        return Outcome(
            job.origin, tuple(job.targets.values()), skipped and not edits.changed, notes, transcript.complete
        )

    return run_batch(jobs, work, progress, on_outcome)


def _write(job: Job, transcript: Transcript, layout: Layout, force: bool) -> bool:
    """Write the job's files, and return whether they needed it."""
    options = {"formats": list(job.targets), "layout": layout.model_dump(exclude_defaults=True)}
    record = Record(job, fingerprint(transcript, layout), "transcribe", options)
    if record.finished():
        return False
    contents = {name: file_content(transcript, name, layout) for name in job.targets}
    if not force:
        # Somebody may have edited one meanwhile.
        record.check_replaceable()
    record.write(contents, transcript.complete)
    return True


class _ReadyWords(NamedTuple):
    """Words that need no recogniser: those in the user's file at `path`, or those of an earlier run.

    There are none where edited words take their place.
    """

    words: Transcript | None
    path: Path | None = None
    notes: tuple[str, ...] = ()


def _all_notes(found: Found, ready: _ReadyWords | None, transcript: Transcript) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*found.notes, *(ready.notes if ready else ()), *transcript.notes)))


class _WordSource:
    """Each job's words: a person's, those of a file, those of an earlier run, or newly recognised ones."""

    def __init__(
        self,
        jobs: Sequence[Job],
        options: Options,
        recogniser: Recogniser | None,
        choices: Mapping[str, Any],
        words: PathLike | None,
        redo: bool,
    ) -> None:
        choices = {name: value for name, value in choices.items() if value}
        if words and (recogniser or choices):
            raise UsageError("words from a file need no recogniser, model or language; leave out one of them")
        if recogniser and choices:
            raise UsageError("a recogniser has its model and language already; leave out one of them")
        self._given = None if words is None else GivenWords(words, jobs)
        self._redo, self._options, self._track = redo, options, options.track
        self._recogniser = recogniser or Recogniser(threads=options.threads, device=options.device, **choices)
        self._chosen = self._recogniser.identity if recogniser or choices else None

    def find(self, job: Job, folders: list[Path], edits: Edits) -> _ReadyWords | None:
        """Return the words that are there. If none are, load the recogniser, so that it fails early."""
        if edits.have_words:
            return _ReadyWords(None, notes=(_EDITS_WIN,) if self._given or self._chosen else ())
        if self._given:
            path, given = self._given.of(job)
            return _ReadyWords(replace(given, turns=()), path)
        words = None if self._redo else stored_words(job, folders, self._track, self._chosen)
        if words is None:
            self._recogniser.load()
            return None
        if not self._chosen and words != stored_words(job, folders, self._track, self._recogniser.identity):
            return _ReadyWords(words, notes=(_OTHER_WORDS,))
        return _ReadyWords(words)

    def transcript(
        self,
        job: Job,
        audio: Audio,
        found: Found,
        ready: _ReadyWords | None,
        edits: Edits,
        report: OnProgress,
    ) -> tuple[Found, Transcript]:
        """Recognise the words unless they are `ready`, keep them, and give them speakers and edits."""
        words, turns = ready and ready.words, found.result
        if not self._given:
            # The recogniser has to hear the turns that the options drop, so these were not shaped yet.
            found = found._replace(result=shaped(turns, self._options))
        # A wrong name should cost no recognition.
        edits.check_names(found)
        if ready is None or (words and not ready.path and lack_speech(words, turns)):
            words = self._recogniser(audio, turns=turns, options=self._options, progress=report)
            words = replace(words, pinned=bool(words.speakers), turns=turns.turns)
            keep_words(job, words, self._track, self._recogniser.identity)
        elif words and ready.path:
            words = checked_against_audio(words, found.result, audio, ready.path)
            keep_words(job, words, self._track, None)
        length = audio.duration or audio.expected_duration
        found, transcript = edits.apply(found, words and replace(words, duration=words.duration or length))
        return found, transcript or Transcript()
