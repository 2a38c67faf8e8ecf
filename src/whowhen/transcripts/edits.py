"""Finding what people edited in a recording's files, and making it count for every later command.

We keep a copy of each editable file as we last saw it. What differs from that copy is a new edit. Once it is
taken in, the words that were recognised are deleted, so that those which were struck out cannot come back.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from whowhen.batch.companions import existing, is_result_json, is_transcript_json, results_in
from whowhen.batch.jobs import Job
from whowhen.batch.record import entry_of, is_as_written
from whowhen.batch.results import Found, Results, speakers_to_rename
from whowhen.checksums import digest, sound_of
from whowhen.errors import InputError
from whowhen.formats import read
from whowhen.formats.json import dumps
from whowhen.formats.text import near_misses, read_bytes, read_text
from whowhen.transcripts.edit_file import EditFile, find_edit_file
from whowhen.transcripts.merging import matching_share, split_words
from whowhen.transcripts.outdated import clip_folders, is_current, listed, outputs_of, rewrite, written_as
from whowhen.transcripts.readers import load_words
from whowhen.transcripts.readers.edited import looks_like_our_text, readings
from whowhen.transcripts.revision import Relabelling, Revision
from whowhen.transcripts.transcript import Transcript, as_download, parse_download
from whowhen.transcripts.words import forget_words, stored_words
from whowhen.transcripts.writers import EDITABLE, FORMATS, render
from whowhen.turns import Diarization

# Unrelated texts in one language still match in about a tenth of their words.
_UNRELATED = 0.2


def with_edits(
    job: Job, found: Found, results: Results, words: Transcript | None = None
) -> tuple[Found, Transcript | None]:
    """Return a recording's turns and words with people's edits and new names, and update its outputs.

    The words are the edited ones, or else `words`, or else those that `transcribe` kept. It recognises none.
    """
    edits = Edits(job, results)
    found, transcript = edits.apply(found, words or stored_words(job, results.folders(job), results.track))
    return found._replace(notes=(*found.notes, *edits.save(clips=False))), transcript


def edited_in(folder: Path, name: str, save: bool = False) -> tuple[Found, Transcript | None] | None:
    """Do as `with_edits` for a folder's result of the recording `name`, without opening its audio.

    Return None if the folder has no such result. Nothing is written, unless you `save`.
    """
    job = Job(folder / name, Path(name), {"json": folder / name} if save else {})
    if not (files := sorted(results_in([folder], job, set()), key=is_as_written)):
        return None
    result, edits = replace(read(files[0], name), name=name), Edits(job)
    found = Found(result, (), files[0], "" if is_as_written(files[0]) else digest(result.turns))
    found, transcript = edits.apply(found, stored_words(job, [folder], None))
    return found._replace(notes=(*found.notes, *edits.save())), transcript


class Edits:
    """The edits of one recording. Call `apply` and `save`, write the outputs, and then call `wrote`.

    Without `results`, the files are taken to be this recording's by their names alone. With `fresh`, all
    earlier edits are ignored; with only `results.redo`, the edited words stay.
    """

    def __init__(self, job: Job, results: Results | None = None, fresh: bool = False) -> None:
        self._job, self._results = job, results
        self._folders = results.folders(job) if results else job.home_folders
        self._given = results.given_files(job) if results else []
        # What is kept for a pipe would never be used.
        is_pipe = results and isinstance(job.source, Path) and not job.source.is_file()
        self._output = None if is_pipe else job.output_folder
        audio = sound_of(job.source) if results else None
        track = results.track if results else None
        self._kept = EditFile(audio, track) if fresh else find_edit_file(job, self._folders, audio, track)
        self._download = None if fresh else next(self._downloads(), None)
        self.files = [] if fresh else sorted(self._edited_files(), key=os.path.getmtime)
        """The transcripts that a person has edited, the oldest first."""
        self.changed = False
        """Whether `apply` found an edit that is not on record yet."""

    @property
    def have_words(self) -> bool:
        """Whether a person's words are there, so that no others are needed."""
        return self._words_are_kept or self._download is not None or self._edited_json is not None

    def check_names(self, found: Found) -> None:
        """Refuse to rename somebody who is not there, if that is plain before `apply`."""
        if not (self.files or self._download):
            revision = replace(self._kept.revision, transcript=None)
            self._new_names(revision.on(found.result, found.correction))

    def apply(self, found: Found, words: Transcript | None) -> tuple[Found, Transcript | None]:
        """Return the turns and the words as people want them. `words` count only if nobody edited any."""
        kept, earlier, results = self._kept, self._kept.revision, self._results
        relabelling = Relabelling() if results and results.redo else earlier.relabelling
        revision = self._with_words(replace(earlier, relabelling=relabelling), found, words)
        if self._download:
            revision = self._with_download(revision, self._download)
        revision = revision.on(found.result, found.correction)
        for path in self.files:
            revision = self._with_file(revision, path)
        revision, notes = revision.renamed(self._new_names(revision)), list(found.notes)
        if revision.relabelling is relabelling:
            revision = replace(revision, relabelling=earlier.relabelling)
        else:
            self.changed = True
            notes += near_misses(revision.result.turns)
        # A result that is named for one command is no edit of the others' outputs.
        if found.correction not in ("", earlier.correction) and not (results and results.given):
            self.changed = True
        transcript = revision.transcript and replace(revision.transcript, turns=revision.result.turns)
        kept.revision = replace(revision, transcript=transcript)
        origins = [path for path in (*self.files, self._download) if path and path != found.path]
        if kept.words_edited and origins:
            notes.append(f"edits taken from {listed(origins)}")
        elif kept.words_edited and words and not self._download:
            notes.append("words taken from your earlier edits; transcribe --redo drops them")
        return found._replace(result=revision.result, notes=tuple(notes)), transcript

    def save(self, due: Sequence[Path] = (), clips: bool = True) -> tuple[str, ...]:
        """Put the edits on record, and rewrite the outputs that they outdate. A note names any that are left.

        `due` are the files that the command itself is about to write. `clips` is false if it splits audio.
        """
        job, kept, results = self._job, self._kept, self._results
        if self._output is None or not (self.changed or kept.words_edited or kept.revision.relabelling.turns):
            return ()
        ours = outputs_of(job, self._folders, kept.audio, [*kept.seen, *self.files])
        outputs = [path for path in ours if path.resolve() not in map(Path.resolve, due)]
        for_this_run_only = results and (results.given or results.redo) and not self.changed
        rewritten = [] if for_this_run_only else rewrite(outputs, self._output, kept.revision)
        # A person's own transcript is named for as long as it is outdated, and the rest once.
        suspects = [
            path for path in outputs if self.changed or (path in self.files and not for_this_run_only)
        ]
        outdated = [path for path in suspects if not is_current(path, kept.revision)]
        if clips and self.changed:
            outdated += clip_folders(job, self._folders)
        if self.changed or rewritten:
            self.wrote(rewritten)
        if self.changed and kept.words_edited:
            forget_words(job, self._folders, kept.track)
        if not outdated:
            return ()
        advice = "; transcribe --force rewrites an edited transcript" if {*outdated} & {*self.files} else ""
        return (f"outdated by an edit, and left unchanged: {listed(outdated)}{advice}",)

    def wrote(self, paths: Sequence[Path]) -> None:
        """Remember what these outputs hold, so that a later edit of them can be told from the rest."""
        kept, transcript = self._kept, self._kept.revision.transcript
        if self._output is None or not (self.changed or transcript):
            return
        for path in paths:
            if transcript and _is_page(path):
                kept.see(path, dumps(as_download(Diarization(), transcript)))
            elif written_as(path)[0] in EDITABLE and is_as_written(path):
                kept.see(path, read_text(path))
        for folder in {self._output, kept.folder or self._output} if self.changed else {self._output}:
            kept.write(folder, self._job)

    @property
    def _words_are_kept(self) -> bool:
        """Whether the kept words are edited ones, or those that an edited file was written from."""
        return self._kept.words_edited or bool(self._kept.revision.transcript and self.files)

    @property
    def _edited_json(self) -> Path | None:
        return next((path for path in self.files if path.suffix.lower() == ".json"), None)

    def _with_words(self, revision: Revision, found: Found, words: Transcript | None) -> Revision:
        if self._words_are_kept:
            return revision
        if words is None and self._edited_json:
            words = load_words(self._edited_json)
        earlier, self._kept.source = self._kept.source, digest(words and words.words)
        if words and revision.transcript and earlier == self._kept.source and found.correction:
            # The corrected turns may come from a page, which showed these speakers.
            return replace(revision, transcript=replace(words, words=revision.transcript.words, pinned=False))
        revision = replace(revision, transcript=None).on(found.result, found.correction)
        return revision.with_words(words) if words else revision

    def _with_download(self, revision: Revision, path: Path) -> Revision:
        kept = self._kept
        if (text := read_text(path)) == kept.seen.get(path.resolve()) and kept.words_edited:
            return revision
        result, transcript = parse_download(text, path)
        edited = split_words(transcript.words if transcript else ())
        shown = [seen for seen in kept.seen if _is_page(seen) or _is_download(seen)]
        if shown and kept.words_edited:
            # Other edits may have been made since the page was.
            base = parse_download(kept.seen[shown[-1]], path)[1] or Transcript()
            revision = revision.with_download(result, split_words(base.words), edited)
        elif transcript:
            revision = replace(revision, result=result, transcript=replace(transcript, words=tuple(edited)))
        self._took(path, text)
        return revision

    def _with_file(self, revision: Revision, path: Path) -> Revision:
        transcript, seen = revision.transcript, self._kept.seen.get(path.resolve())
        if transcript is None or (text := read_text(path)) == seen:
            return revision
        format_name, layout = written_as(path)
        before = render(transcript, format_name or path.suffix.lower()[1:], layout) if seen is None else seen
        bases = readings(before, path, transcript)
        # Names that the file had are still names, even if they were changed elsewhere.
        edits = readings(text, path, transcript, {word.speaker for word in bases[0] if word.speaker})
        if format_name is None and seen is None:
            if edits[0] and transcript.words and matching_share(transcript.words, edits[0]) <= _UNRELATED:
                raise InputError(f"{path}: has few of the recording's words; if it is another's, move it")
            # Nothing tells whether its lines or its words were edited.
            edits = edits[:1]
        self._took(path, text)
        return revision.with_edits(bases, edits)

    def _took(self, path: Path, text: str) -> None:
        self._kept.see(path, text)
        self._kept.source, self.changed = "", True

    def _new_names(self, revision: Revision) -> dict[str, str]:
        rename, speakers = self._results.rename if self._results else {}, revision.result.speakers
        return speakers_to_rename(rename, speakers, self._job.origin, revision.relabelling.names)

    def _edited_files(self) -> Iterator[Path]:
        kept, stems = self._kept, [folder / self._job.place.name for folder in self._folders]
        named = [path for stem in stems for path in existing(stem, [FORMATS[name] for name in EDITABLE])]
        candidates = (*kept.seen, *self._given, *self._job.targets.values(), *named)
        for path in filter(os.path.isfile, {path.resolve(): path for path in candidates}.values()):
            if not (entry := entry_of(path)):
                if path in named and _is_our_transcript(path):
                    yield path
                continue
            ours = written_as(path)[0] in EDITABLE and kept.audio in (None, entry.get("audio"))
            # A shell leaves an empty file where a command failed.
            if ours and path.stat().st_size and (not is_as_written(path) or self._was_changed_back(path)):
                yield path

    def _was_changed_back(self, path: Path) -> bool:
        """To undo an edit is an edit too."""
        return self._kept.words_edited and self._kept.seen.get(path.resolve()) not in (None, read_text(path))

    def _downloads(self) -> Iterator[Path]:
        return filter(_is_download, (*self._given, *results_in(self._job.home_folders, self._job, set())))


def _is_page(path: Path) -> bool:
    return path.suffix.lower() == ".html"


def _is_download(path: Path) -> bool:
    if not (path.is_file() and is_result_json(path) and b'"words"' in read_bytes(path)):
        return False
    return parse_download(read_text(path), path)[1] is not None


def _is_our_transcript(path: Path) -> bool:
    """For a file with no record, such as one that was printed or moved. Subtitles may be anybody's."""
    if path.suffix.lower() == ".txt":
        return looks_like_our_text(read_bytes(path).decode("utf-8-sig", "replace"))
    return is_transcript_json(path)
