"""Finding what people edited in a recording's files, and remembering it.

`.whowhen/NAME.edits` holds the turns and words as they stand, and a copy of each editable file as we last saw
it. What differs from that copy is a new edit. Once it is taken in, nothing that we keep has the struck words.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from whowhen.batch.companions import edits_path, existing, is_result_json, is_transcript_json, results_in
from whowhen.batch.jobs import Job
from whowhen.batch.record import entry_of, is_as_written
from whowhen.batch.results import Found, Results, speakers_to_rename
from whowhen.checksums import digest, route, sound_of
from whowhen.errors import InputError
from whowhen.files import write_atomically
from whowhen.formats import read
from whowhen.formats.json import Seconds, Stored, dumps, loads
from whowhen.formats.text import near_misses, read_bytes, read_text, some_of
from whowhen.transcripts.merging import matching_share, split_words
from whowhen.transcripts.outdated import outdated_note, outputs_of, update, written_as
from whowhen.transcripts.readers import load_words
from whowhen.transcripts.readers.edited import looks_like_our_text, readings
from whowhen.transcripts.revision import Move, Relabelling, Revision
from whowhen.transcripts.transcript import Transcript, as_download, parse_download
from whowhen.transcripts.words import forget_words, stored_words
from whowhen.transcripts.writers import EDITABLE, FORMATS, render
from whowhen.turns import Diarization, Turn

EDITS_VERSION = 1
# Unrelated texts in one language still match in about a tenth of their words.
_UNRELATED = 0.2


class _StoredEdits(Stored):
    """The keys that `NAME.edits` has beside those of the player's download."""

    audio: str | None
    track: int | None
    source: str
    correction: str
    names: tuple[tuple[str, str], ...]
    moves: tuple[tuple[Seconds, Seconds, str | None, str], ...]
    named_turns: tuple[tuple[Seconds, Seconds, str], ...]
    named_after: str
    seen: dict[str, str]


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
        self._job, self._results, self._rename = job, results, results.rename if results else {}
        self._folders = results.folders(job) if results else job.home_folders
        self._audio = sound_of(job.source) if results else None
        self._track = results.track if results else None
        # What is kept for a pipe would never be used.
        is_pipe = results and isinstance(job.source, Path) and not job.source.is_file()
        self._output = self._home = None if is_pipe else job.output_folder
        self._revision = Revision(Diarization())
        # The checksum of the words before they got speakers, or nothing once a person has edited them.
        self._source = ""
        self._seen: dict[Path, str] = {}
        self.changed = self._turns_changed = False
        if not fresh:
            self._load()
        self.files = [] if fresh else sorted(self._edited_files(), key=os.path.getmtime)
        """The transcripts that a person has edited, the oldest first."""
        self._download = None if fresh else next(self._downloads(), None)

    @property
    def have_words(self) -> bool:
        """Whether a person's words are there, so that no others are needed."""
        if self._revision.transcript and (self.files or not self._source):
            return True
        return self._download is not None or any(path.suffix.lower() == ".json" for path in self.files)

    def apply(self, found: Found, words: Transcript | None) -> tuple[Found, Transcript | None]:
        """Return the turns and the words as people want them. `words` count only if nobody edited any."""
        earlier, results = self._revision, self._results
        relabelling = Relabelling() if results and results.redo else earlier.relabelling
        self._revision = replace(earlier, relabelling=relabelling)
        self._choose_words(found, words)
        if self._download:
            self._take_download(self._download)
        self._revision = self._revision.on(found.result, found.correction)
        for path in self.files:
            self._take_file(path)
        revision = self._revision.renamed(self._checked_names(self._revision.result))
        notes = found.notes
        if revision.relabelling is relabelling:
            revision = replace(revision, relabelling=earlier.relabelling)
        else:
            self._turns_changed, notes = True, (*notes, *near_misses(revision.result.turns))
        # A result that is named for one command is no edit of the others' outputs.
        if found.correction not in ("", earlier.correction) and not (results and results.given):
            self._turns_changed = True
        self.changed |= self._turns_changed
        result, transcript = revision.result, revision.transcript
        transcript = transcript and replace(transcript, turns=result.turns)
        self._revision = replace(revision, transcript=transcript)
        if transcript and not self._source:
            origins = [str(path) for path in (*self.files, self._download) if path and path != found.path]
            notes += (f"edits taken from {some_of(origins)}",) if origins else ()
            if words and not origins and not self._download:
                notes += ("words taken from your earlier edits; transcribe --redo ignores them",)
        return found._replace(result=result, notes=notes), transcript

    def save(self, due: Sequence[Path] = (), clips: bool = True) -> tuple[str, ...]:
        """Remember the edits, and rewrite the outputs that they outdate. The notes name those that are left.

        `due` are the files that the command itself is about to write. `clips` tells
        whether those of `split` are to be named too.
        """
        job, revision, folder = self._job, self._revision, self._output
        if folder is None:
            return ()
        rewritten, outdated = list[Path](), list[Path]()
        if self.changed or revision.relabelling.turns:
            done, outputs = (
                {path.resolve() for path in due},
                outputs_of(job, self._folders, self._audio, self._seen),
            )
            outputs = [path for path in outputs if path.resolve() not in done]
            rewritten, outdated = update(outputs, folder, revision, self.changed)
        if clips and self._turns_changed:
            outdated += [
                place / job.place.name for place in self._folders if _has_clips(place / job.place.name)
            ]
        if self.changed:
            self.wrote(rewritten)
        if self.changed and revision.transcript and not self._source:
            forget_words(job, self._folders, self._track)
        return outdated_note(outdated)

    def wrote(self, paths: Sequence[Path]) -> None:
        """Remember what these outputs hold, so that a later edit of them can be told from the rest."""
        transcript, folder = self._revision.transcript, self._output
        if folder is None or not (self.changed or transcript):
            return
        for path in paths:
            if transcript and _is_page(path):
                self._saw(path, dumps(as_download(Diarization(), transcript)))
            elif written_as(path)[0] in EDITABLE and is_as_written(path):
                self._saw(path, read_text(path))
        for place in {folder, self._home or folder} if self.changed else {folder}:
            write_atomically(edits_path(place, self._job.place), self._stored(place))

    def check_names(self, found: Found) -> None:
        """Refuse to rename somebody who is not there, if that is plain before `apply`."""
        if not (self.files or self._download):
            self._checked_names(self._revision.relabelling.applied_to(found.result, found.correction))

    def _choose_words(self, found: Found, words: Transcript | None) -> None:
        revision = self._revision
        if revision.transcript and (self.files or not self._source):
            return
        if words is None and (path := next((p for p in self.files if p.suffix.lower() == ".json"), None)):
            words = load_words(path)
        source = digest(words and words.words)
        if words and revision.transcript and source == self._source and found.correction:
            # The corrected turns may come from a page, which showed these speakers.
            self._revision = replace(
                revision, transcript=replace(words, words=revision.transcript.words, pinned=False)
            )
        else:
            revision = replace(revision, transcript=None).on(found.result, found.correction)
            self._revision, self._source = revision.with_words(words) if words else revision, source

    def _take_download(self, path: Path) -> None:
        if (text := read_text(path)) == self._seen.get(path.resolve()) and self._revision.transcript:
            return
        result, transcript = parse_download(text, path)
        edited = split_words(transcript.words if transcript else ())
        shown = [seen for seen in self._seen if _is_page(seen) or is_result_json(seen)]
        if shown and self._revision.transcript and not self._source:
            # Other edits may have been made since the page was.
            base = parse_download(self._seen[shown[-1]], path)[1] or Transcript()
            self._revision = self._revision.with_download(result, split_words(base.words), edited)
        elif transcript:
            self._revision = replace(
                self._revision, result=result, transcript=replace(transcript, words=tuple(edited))
            )
        self._took(path, text)

    def _take_file(self, path: Path) -> None:
        transcript, (format_name, layout) = self._revision.transcript, written_as(path)
        if transcript is None or (text := read_text(path)) == self._seen.get(path.resolve()):
            return
        before = self._seen.get(path.resolve()) or render(
            transcript, format_name or path.suffix.lower()[1:], layout
        )
        bases = readings(before, path, transcript)
        # Names that the file had are still names, even if they were changed elsewhere.
        edits = readings(text, path, transcript, {word.speaker for word in bases[0] if word.speaker})
        if format_name is None and path.resolve() not in self._seen:
            if edits[0] and transcript.words and matching_share(transcript.words, edits[0]) <= _UNRELATED:
                raise InputError(f"{path}: has few of the recording's words; if it is another's, move it")
            # Nothing tells whether its lines or its words were edited.
            edits = edits[:1]
        for base, edited in zip(bases, edits, strict=False):
            if base != edited:
                self._revision = self._revision.with_edits(base, edited)
        self._took(path, text)

    def _took(self, path: Path, text: str) -> None:
        self._saw(path, text)
        self._source, self.changed = "", True

    def _saw(self, path: Path, text: str) -> None:
        self._seen.pop(path.resolve(), None)
        self._seen[path.resolve()] = text

    def _checked_names(self, result: Diarization) -> dict[str, str]:
        return speakers_to_rename(
            self._rename, result.speakers, self._job.origin, self._revision.relabelling.names
        )

    def _edited_files(self) -> Iterator[Path]:
        stems = [folder / self._job.place.name for folder in self._folders]
        named = [path for stem in stems for path in existing(stem, [FORMATS[name] for name in EDITABLE])]
        given = self._results.given_files(self._job) if self._results else []
        candidates = {
            path.resolve(): path for path in (*self._seen, *given, *self._job.targets.values(), *named)
        }
        for path in filter(os.path.isfile, candidates.values()):
            if entry := entry_of(path):
                ours = written_as(path)[0] in EDITABLE and self._audio in (None, entry.get("audio"))
                # A shell leaves an empty file where a command failed.
                if ours and not is_as_written(path) and path.stat().st_size:
                    yield path
            elif path in named and _is_our_transcript(path):
                yield path

    def _downloads(self) -> Iterator[Path]:
        given = self._results.given_files(self._job) if self._results else []
        for path in (*given, *results_in(self._job.home_folders, self._job, set())):
            candidate = is_result_json(path) and not is_as_written(path) and b'"words"' in read_bytes(path)
            if candidate and parse_download(read_text(path), path)[1]:
                yield path

    def _load(self) -> None:
        places = {edits_path(folder, self._job.place): folder for folder in self._folders}
        for path in sorted(filter(os.path.isfile, places), key=os.path.getmtime, reverse=True):
            try:
                result, transcript = parse_download(text := read_text(path), path)
                stored = _StoredEdits.read(loads(text, path).get("edits") or {}, EDITS_VERSION, path)
            except (InputError, AttributeError) as error:
                raise InputError(f"{error}; delete it to go on from the edits in your files") from None
            if self._audio and stored.audio not in (None, self._audio):
                continue
            if None not in (self._track, stored.track) and not self._job.same_track(
                stored.track, self._track or 0
            ):
                continue
            moves, turns = (
                [Move(*move) for move in stored.moves],
                [Turn(*turn) for turn in stored.named_turns],
            )
            relabelling = Relabelling(stored.names, tuple(moves), tuple(turns), stored.named_after)
            self._revision = Revision(result, transcript, relabelling, stored.correction)
            self._source, self._home = stored.source, places[path]
            self._seen = {(places[path] / name).resolve(): text for name, text in stored.seen.items()}
            if not self._results:
                self._audio, self._track = stored.audio, stored.track
            return

    def _stored(self, folder: Path) -> str:
        revision, relabelling = self._revision, self._revision.relabelling
        edits = {
            "version": EDITS_VERSION,
            "audio": self._audio,
            "track": self._track,
            "source": self._source,
            "correction": revision.correction,
            "names": relabelling.names,
            "moves": relabelling.moves,
            "named_turns": [turn[:3] for turn in relabelling.turns],
            "named_after": relabelling.correction,
            "seen": {route(folder, path): text for path, text in self._seen.items() if path.is_file()},
        }
        return dumps(as_download(revision.result, revision.transcript) | {"edits": edits})


def _is_page(path: Path) -> bool:
    return path.suffix.lower() == ".html"


def _has_clips(folder: Path) -> bool:
    return any(entry_of(path).get("command") == "split" for path in folder.glob("*.*"))


def _is_our_transcript(path: Path) -> bool:
    """For a file with no record, such as one that was printed or moved. Subtitles may be anybody's."""
    if path.suffix.lower() == ".txt":
        return looks_like_our_text(read_bytes(path).decode("utf-8-sig", "replace"))
    return is_transcript_json(path)
