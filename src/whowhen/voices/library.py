"""A speaker library: a folder of known voices that learns the others from each recording that it links."""

import difflib
import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from whowhen.audio import Audio
from whowhen.checksums import digest, route, sound_of
from whowhen.errors import InputError, UsageError
from whowhen.formats import json as result_json
from whowhen.formats.text import loosely
from whowhen.turns import Diarization
from whowhen.voices.appearances import Appearance, appearances_in, write_table
from whowhen.voices.clips import VOICEPRINTS
from whowhen.voices.database import Database, columns_of, transaction
from whowhen.voices.enrolment import Enroller
from whowhen.voices.labels import ANONYMOUS, as_name, with_names
from whowhen.voices.matching import KnownVoices, voiceprints_of
from whowhen.voices.people import names_in, take_in_clips, voiceprints_in

MAX_NAME_LENGTH = 200
# A stranger joins with this much speech. One who nearly matched may be a known person on a bad day, who
# would have two labels from then on, and so needs more.
_JOINING_SECONDS, _DOUBTFUL_JOINING_SECONDS, _NEARLY = 3.0, 15.0, 0.1


class Output(NamedTuple):
    """A file that holds a linked result."""

    path: Path
    format: str
    voices: bool
    audio: str
    settings: str


def known_in(folder: Path, enroller: Enroller) -> KnownVoices:
    """A library's voices, with its clips as they are now. Nothing is written."""
    with transaction(folder / VOICEPRINTS, enroller.model, copy=True) as database:
        take_in_clips(database, folder, enroller)
        return enroller.known(list(voiceprints_in(database).values()))


class Library:
    """Any number of threads and processes may use one folder. A linked result is known by a number.

    Only linking needs an `enroller`, which `Diarizer(known=FOLDER, link=True).library` has.
    """

    def __init__(self, folder: str | os.PathLike[str], enroller: Enroller | None = None) -> None:
        self.folder, self._enroller = Path(folder), enroller
        self._lock = FileLock(self.folder / ".whowhen" / "library.lock")
        if enroller is None and not os.path.exists(self.folder / VOICEPRINTS):
            raise UsageError(f"{folder}: is no speaker library yet; --link makes it one")
        with self._open() as database:
            if enroller:
                take_in_clips(database, self.folder, enroller)
            self.id: str = database.execute("SELECT id FROM about").fetchone()[0]
        self._write_table()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep everybody else out, for steps that belong together."""
        with ExitStack() as stack:
            try:
                Path(self._lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(self._lock)
            except OSError as error:
                raise InputError(f"{self.folder}: cannot be written to: {error.strerror}") from None
            yield

    def known(self) -> KnownVoices:
        with self._open() as database:
            return self._people(database)[1]

    def appearances(self) -> list[Appearance]:
        with self._open() as database:
            return appearances_in(database)

    def rename(self, changes: Mapping[str, str]) -> None:
        """All at once, so two may swap. Those with one name are one person.

        `whowhen.rename_voices` rewrites the results' files too.
        """
        with self._open() as database:
            names = names_in(database)
            for old, new in changes.items():
                people = [
                    (_checked_name(new), own) for own in _people_called(as_name(old), names, self.folder)
                ]
                database.executemany("UPDATE people SET name = ? WHERE id = ?", people)
        self._write_table()

    def link(
        self,
        result: Diarization,
        source: Audio | Path,
        settings: str,
        least: int = 1,
        narrowband: bool = False,
    ) -> int:
        """Add an anonymous result, in place of any earlier one of that recording."""
        with self._open() as database:
            people = self._identified(database, result, least)
            if (episode := self._episode(database, source)) is None:
                insert = "INSERT INTO episodes (name, audio, path) VALUES (?, ?, ?)"
                episode = database.execute(insert, self._identity(source)).lastrowid
            database.execute("DELETE FROM appearances WHERE episode = ?", (episode,))
            for voice in voiceprints_of(result):
                if voice.name in people:
                    turns = [turn for turn in result if turn.speaker == voice.name]
                    longest = round(max(turns, key=lambda turn: turn.duration).start, 2)
                    columns = columns_of(voice._replace(narrowband=narrowband))
                    row = (episode, people[voice.name], len(turns), longest, *columns)
                    database.execute("INSERT INTO appearances VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            packed = zlib.compress(result_json.render(result, voices=True).encode(errors="replace"))
            database.execute(
                "INSERT INTO results (episode, settings, people, json) VALUES (?, ?, ?, ?) ON CONFLICT"
                " (episode, settings) DO UPDATE SET people = excluded.people, json = excluded.json",
                (episode, settings, json.dumps(people), packed),
            )
            number = _result_of(database, episode, settings)
        self._write_table()
        assert number is not None
        return number

    def find(self, source: Audio | Path, settings: str) -> int | None:
        """The result that this recording was linked with, under these settings."""
        with self._open() as database:
            return _result_of(database, self._episode(database, source), settings)

    def result(self, number: int) -> Diarization:
        """A linked result, with today's names."""
        with self._open() as database:
            name, people, packed = database.execute(
                "SELECT name, people, json FROM results JOIN episodes ON episode = episodes.id"
                " WHERE results.id = ?",
                (number,),
            ).fetchone()
            names = names_in(database)
            result = result_json.parse_text(zlib.decompress(packed).decode(), self.folder / VOICEPRINTS)
            return with_names(replace(result, name=name), _labels(people, names), set(names.values()))

    def track(self, number: int, files: Mapping[str, Path], voices: bool, current: bool) -> None:
        """Remember the files, by format, that hold a result; `current` if they surely have today's names."""
        with self._open() as database:
            (people,) = database.execute("SELECT people FROM results WHERE id = ?", (number,)).fetchone()
            names = digest(_labels(people, names_in(database))) if current else None
            for format_name, file in files.items():
                path = self._route(file)
                before = database.execute("SELECT result FROM outputs WHERE path = ?", (path,)).fetchone()
                if current or before != (number,):
                    row = (path, number, format_name, voices, names)
                    database.execute("REPLACE INTO outputs VALUES (?, ?, ?, ?, ?)", row)
                if before and before != (number,):
                    _drop_if_superseded(database, before[0], number)

    def outdated(self) -> dict[int, list[Output]]:
        """The files, by result, whose names may have changed since they were written."""
        with self._open() as database:
            names = names_in(database)
            rows = database.execute(
                "SELECT result, outputs.path, format, voices, audio, settings, people, names FROM outputs"
                " JOIN results ON result = results.id JOIN episodes ON episode = episodes.id ORDER BY result"
            ).fetchall()
            outputs: dict[int, list[Output]] = {}
            for number, path, *details, people, written in rows:
                if written != digest(_labels(people, names)):
                    file = Path(os.path.normpath(self.folder.resolve() / os.fsdecode(path)))
                    outputs.setdefault(number, []).append(Output(file, *details))
        return outputs

    @contextmanager
    def _open(self) -> Iterator[Database]:
        model = self._enroller.model if self._enroller else None
        with self.locked(), transaction(self.folder / VOICEPRINTS, model) as database:
            yield database

    def _write_table(self) -> None:
        with self._open() as database:
            write_table(database, self.folder)

    def _people(self, database: Database) -> tuple[list[int], KnownVoices]:
        if self._enroller is None:
            raise UsageError("this needs the voice model: use Diarizer(known=FOLDER, link=True).library")
        prints = voiceprints_in(database)
        return list(prints), self._enroller.known(list(prints.values()))

    def _identified(self, database: Database, result: Diarization, least: int) -> dict[str, int]:
        """The person for each speaker who is known, or who says enough to join."""
        numbers, known = self._people(database)
        known.check(result)
        speakers = voiceprints_of(result)
        matches, people = known.matches(speakers, len(result.speakers) - least), {}
        for speaker, _, seconds, _ in speakers:
            match = matches.get(speaker)
            doubtful = match and match.score > known.threshold - _NEARLY
            if match and match.accepted:
                people[speaker] = numbers[match.nearest]
            elif seconds >= (_DOUBTFUL_JOINING_SECONDS if doubtful else _JOINING_SECONDS):
                people[speaker] = database.execute("INSERT INTO people DEFAULT VALUES").lastrowid or 0
        return people

    def _episode(self, database: Database, source: Audio | Path) -> int | None:
        """A recording that was moved or renamed is the same episode, and a copy is another."""
        name, audio, path = self._identity(source)
        rows = database.execute("SELECT id, path FROM episodes WHERE audio = ?", (audio,)).fetchall()
        for episode, earlier in sorted(rows, key=lambda row: row[1] != path):
            if earlier == path:
                return episode
            if earlier and not os.path.exists(self.folder / os.fsdecode(earlier)):
                database.execute("UPDATE episodes SET name = ?, path = ? WHERE id = ?", (name, path, episode))
                return episode
        return None

    def _identity(self, source: Audio | Path) -> tuple[str, str, bytes | None]:
        name, path = (source.name, None) if isinstance(source, Audio) else (source.stem, self._route(source))
        return name.encode(errors="replace").decode(), sound_of(source), path

    def _route(self, file: Path) -> bytes:
        return os.fsencode(route(self.folder, file))


def _labels(people: str, names: Mapping[int, str]) -> dict[str, str]:
    return {speaker: names[person] for speaker, person in json.loads(people).items()}


def _result_of(database: Database, episode: int | None, settings: str) -> int | None:
    query = "SELECT max(id) FROM results WHERE episode = ? AND settings = ?"
    return database.execute(query, (episode, settings)).fetchone()[0]


def _drop_if_superseded(database: Database, old: int, new: int) -> None:
    """A recording whose files all went to another, as after a new edit of its audio, is gone."""
    database.execute(
        "DELETE FROM episodes WHERE id = (SELECT episode FROM results WHERE id = ?)"
        " AND id != (SELECT episode FROM results WHERE id = ?)"
        " AND id NOT IN (SELECT episode FROM outputs JOIN results ON result = results.id)",
        (old, new),
    )


def _checked_name(text: str) -> str:
    if not text.strip() or len(text) > MAX_NAME_LENGTH or ANONYMOUS.fullmatch(as_name(text)):
        raise UsageError(
            f"{text[:40]!r} is no name: one has 1 to {MAX_NAME_LENGTH} letters, and is not SPEAKER_nn"
        )
    return as_name(text)


def _people_called(wanted: str, names: Mapping[int, str], folder: Path) -> list[int]:
    """As it is spelled or, failing that, as it may have been typed, or copied from an RTTM file."""
    for spelling in (str, lambda name: loosely(name.replace("_", " "))):
        found = {person: name for person, name in names.items() if spelling(name) == spelling(wanted)}
        if len(set(found.values())) == 1:
            return list(found)
    near = difflib.get_close_matches(wanted, names.values(), n=1)
    raise UsageError(
        f"{folder}: nobody in it is called {wanted!r}" + "".join(f"; try {own!r}" for own in near)
    )
