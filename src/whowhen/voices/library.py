"""A speaker library: a folder of known voices that learns the others from each recording that it links."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from filelock import FileLock

from whowhen.audio import Audio
from whowhen.checksums import digest, route
from whowhen.errors import InputError, UsageError
from whowhen.turns import Diarization
from whowhen.voices import episodes
from whowhen.voices.database import transaction
from whowhen.voices.enrolment import VOICEPRINTS, Enroller, clips_in
from whowhen.voices.episodes import Appearance, AppearanceTable, Speech
from whowhen.voices.given_names import take_names
from whowhen.voices.matching import KnownVoices, voiceprints_of, with_names
from whowhen.voices.people import (
    add_person,
    finish_renames,
    first_label,
    names_in,
    rename_people,
    undo_rename,
)
from whowhen.voices.voiceprints import Roster, Voiceprints

# A stranger joins with this much speech. One who nearly matched may be a known person on a bad day, who
# would have two labels from then on, and so needs more.
_JOINING_SECONDS, _DOUBTFUL_JOINING_SECONDS, _NEARLY = 3.0, 15.0, 0.1
_log = logging.getLogger(__name__)


class Output(NamedTuple):
    """A file that holds a linked result."""

    path: Path
    format: str
    voices: bool
    audio: str
    settings: str


class Episode(NamedTuple):
    """Where to look for an episode's correction."""

    result: int
    name: str
    audio: str
    folders: list[str]
    """Those of its outputs and of its audio, as ways from the library's folder."""
    files: str | None
    """What `note_files` was last told."""


@dataclass
class _Held:
    """What is kept from one transaction to the next, since it takes every episode to work out."""

    stamp: bytes | None = None
    names: dict[int, str] | None = None
    roster: Roster | None = None
    known: KnownVoices | None = None
    table: AppearanceTable | None = None
    files_current: bool = False


def known_in(folder: Path, enroller: Enroller) -> KnownVoices:
    """A library's voices, with its clips as they are now.

    Nothing is written, unless episodes must be embedded with a new model, which is too slow to repeat.
    """
    with transaction(folder / VOICEPRINTS, create=True, copy=True) as database:
        voiceprints = Voiceprints(database, enroller)
        pending = _episodes_to_embed(database, voiceprints, folder)
        if not (pending and os.access(folder, os.W_OK) and os.access(folder / VOICEPRINTS, os.W_OK)):
            for file, appearances in pending:
                _embed(voiceprints, appearances, file)
            voiceprints.follow_clips(folder)
            voiceprints.warn_of_unrecognisable(folder)
            return enroller.known(list(voiceprints.roster().prints.values()))
    return Library(folder, enroller).known()


class Library:
    """Any number of threads and processes may use one folder. A linked result is known by a number.

    Only linking needs an `enroller`, which `Diarizer(known=FOLDER, link=True).library` has.
    """

    def __init__(self, folder: str | os.PathLike[str], enroller: Enroller | None = None) -> None:
        self.folder, self._enroller = Path(folder), enroller
        self._held = _Held()
        self._lock = FileLock(self.folder / ".whowhen" / "library.lock")
        if enroller is None and not os.path.exists(self.folder / VOICEPRINTS):
            raise UsageError(f"{folder}: is no speaker library yet; --link makes it one")
        with self._open() as database:
            self.id: str = database.execute("SELECT id FROM about").fetchone()[0]
        if enroller:
            self._update_voiceprints()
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
            return self._known(database)

    def appearances(self) -> list[Appearance]:
        with self._open() as database:
            return episodes.appearances_in(database)

    def speech(self) -> dict[str, list[Speech]]:
        with self._open() as database:
            return episodes.speech_by_name(database)

    def clips(self) -> dict[str, list[Path]]:
        """The clips in the folder, by what their person is called now."""
        with self._open() as database:
            called = dict(database.execute("SELECT clips, name FROM people WHERE name NOT NULL"))
        return {called.get(name, name): paths for name, paths in clips_in(self.folder).items()}

    def rename(self, changes: Mapping[str, str]) -> None:
        """All at once, so two may swap. Those with one name are one person, until that is undone.

        `whowhen.rename_voices` rewrites the results' files too.
        """
        with self.locked():
            self.begin_rename(changes)
            self.finish_rename()

    def begin_rename(self, changes: Mapping[str, str] | None) -> None:
        """Rename or, given None, undo the latest rename. Until it is finished, a repeat changes nothing."""
        with self._open() as database:
            # An interrupted run may have rewritten these without noting it, so their names are unknown.
            for outputs in self._outdated(database).values():
                paths = [(self._route(output.path),) for output in outputs]
                database.executemany("UPDATE outputs SET names = NULL WHERE path = ?", paths)
            if changes is None:
                undo_rename(database, self.folder)
            else:
                rename_people(database, dict(changes), self.folder)
        self._write_table()

    def finish_rename(self) -> None:
        with self._open() as database:
            finish_renames(database)

    def link(
        self,
        result: Diarization,
        source: Audio | Path,
        settings: str,
        least: int = 1,
        narrowband: bool = False,
    ) -> int:
        """Add an anonymous result, which takes over from any earlier one of that recording."""
        with self._open(updates_held=True) as database:
            voiceprints = self._voiceprints(database)
            earlier = episodes.find_episode(database, self.folder, source)
            episode = earlier or episodes.add_episode(database, self.folder, source)
            if earlier:
                if missing := voiceprints.missing(episode).get(episode):
                    voiceprints.embed(missing, source)
                self._held = _Held(roster=voiceprints.roster(relinking=episode))
            people = self._identify(database, result, least)
            database.execute(
                "INSERT INTO results (episode, settings, people, json) VALUES (?, ?, ?, ?) ON CONFLICT"
                " (episode, settings) DO UPDATE SET people = excluded.people, json = excluded.json,"
                " given = NULL",
                (episode, settings, json.dumps(people), episodes.pack_result(result)),
            )
            number = _result_of(database, episode, settings)
            assert number is not None
            episodes.store_appearances(
                database, episode, number, result, people, voiceprints.model, narrowband
            )
            if earlier:
                self._held = _Held()
            else:
                self._hold(database, episode)
        self._write_table()
        return number

    def find(self, source: Audio | Path, settings: str) -> int | None:
        """The result that this recording was linked with, under these settings."""
        with self._open() as database:
            return _result_of(database, episodes.find_episode(database, self.folder, source), settings)

    def latest(self, source: Audio | Path) -> int | None:
        """The result that says who is in this recording, if it was ever linked."""
        with self._open() as database:
            episode = episodes.find_episode(database, self.folder, source)
            return database.execute("SELECT max(result) FROM episodes WHERE id = ?", (episode,)).fetchone()[0]

    def take_names(self, number: int, corrected: Diarization, origin: object) -> None:
        """Give the speakers of a linked result the names that they have in somebody's correction of it."""
        with self._open() as database:
            take_names(database, self.folder, number, corrected, origin)
        self._write_table()

    def names_by_first_label(self) -> dict[str, str]:
        with self._open() as database:
            names = self._names(database)
        in_use = set(names.values())
        return {label: name for person, name in names.items() if (label := first_label(person)) not in in_use}

    def linked_episodes(self) -> list[Episode]:
        with self._open() as database:
            folders: dict[int, dict[str, None]] = {}
            for episode, path in database.execute(
                "SELECT episode, path FROM outputs JOIN results ON outputs.result = results.id"
                " UNION ALL SELECT id, path FROM episodes WHERE path NOT NULL"
            ):
                folders.setdefault(episode, {})[os.fsdecode(os.path.dirname(path))] = None  # noqa: PTH120
            rows = database.execute(
                "SELECT id, result, name, audio, files FROM episodes WHERE result AND NOT replaced"
            )
            return [
                Episode(result, name, audio, list(folders.get(episode, ())), files)
                for episode, result, name, audio, files in rows
            ]

    def note_files(self, files: Mapping[int, str]) -> None:
        """Remember, by result, the state of an episode's files when its correction was looked for."""
        with self._open(updates_held=True) as database:
            episode = "SELECT episode FROM results WHERE id = ?1"
            database.executemany(f"UPDATE episodes SET files = ?2 WHERE id = ({episode})", files.items())

    def result(self, number: int) -> Diarization:
        """A linked result, with today's names."""
        with self._open() as database:
            name, people, packed = database.execute(
                "SELECT name, people, json FROM results JOIN episodes ON episode = episodes.id"
                " WHERE results.id = ?",
                (number,),
            ).fetchone()
            names = self._names(database)
            result = episodes.unpack_result(packed, self.folder / VOICEPRINTS)
            return with_names(replace(result, name=name), _labels(people, names), set(names.values()))

    def track(self, number: int, files: Mapping[str, Path], voices: bool, current: bool) -> None:
        """Remember the files, by format, that hold a result; `current` if they surely have today's names."""
        changed = False
        with self._open(updates_held=True) as database:
            (people,) = database.execute("SELECT people FROM results WHERE id = ?", (number,)).fetchone()
            names = digest(_labels(people, self._names(database))) if current else None
            for format_name, file in files.items():
                path = self._route(file)
                before = database.execute("SELECT result FROM outputs WHERE path = ?", (path,)).fetchone()
                if current or before != (number,):
                    row = (path, number, format_name, voices, names)
                    database.execute("REPLACE INTO outputs VALUES (?, ?, ?, ?, ?)", row)
                    self._held.files_current &= current
                # A recording that was just linked or skipped, not one whose files follow a rename.
                if not current or before != (number,):
                    changed |= episodes.put_in_force(database, number)
                if before and before != (number,):
                    episodes.mark_if_replaced(database, before[0])
                    changed = True
            if changed:
                self._held = _Held()
        if changed:
            self._write_table()

    def outdated(self) -> dict[int, list[Output]]:
        """The files, by result, whose names may have changed since they were written."""
        with self._open() as database:
            outdated = {} if self._held.files_current else self._outdated(database)
            self._held.files_current = not outdated
            return outdated

    def _outdated(self, database: Connection) -> dict[int, list[Output]]:
        names = self._names(database)
        rows = database.execute(
            "SELECT results.id, outputs.path, format, voices, audio, settings, people, names FROM outputs"
            " JOIN results ON outputs.result = results.id JOIN episodes ON episode = episodes.id"
            " ORDER BY results.id"
        ).fetchall()
        outputs: dict[int, list[Output]] = {}
        for number, path, *details, people, written in rows:
            if written != digest(_labels(people, names)):
                file = Path(os.path.normpath(self.folder.resolve() / os.fsdecode(path)))
                outputs.setdefault(number, []).append(Output(file, *details))
        return outputs

    @contextmanager
    def _open(self, updates_held: bool = False) -> Iterator[Connection]:
        """A transaction. Unless it `updates_held`, any change drops what is held, as another run's does."""
        create = self._enroller is not None
        with self.locked():
            with transaction(self.folder / VOICEPRINTS, create=create) as database:
                (stamp,) = database.execute("SELECT stamp FROM about").fetchone()
                if stamp is None or stamp != self._held.stamp:
                    self._held = _Held()
                # It stays so if the transaction fails.
                self._held.stamp = None
                yield database
                if database.total_changes or stamp is None:
                    database.execute("UPDATE about SET stamp = ?", (stamp := os.urandom(16),))
                    self._held = self._held if updates_held else _Held()
            self._held.stamp = stamp

    def _names(self, database: Connection) -> dict[int, str]:
        self._held.names = self._held.names or names_in(database)
        return self._held.names

    def _roster(self, database: Connection) -> Roster:
        self._held.roster = self._held.roster or self._voiceprints(database).roster()
        return self._held.roster

    def _known(self, database: Connection) -> KnownVoices:
        if self._held.known is None:
            self._held.known = self._needed_enroller().known(list(self._roster(database).prints.values()))
        return self._held.known

    def _hold(self, database: Connection, episode: int) -> None:
        """Add a new episode to what is held."""
        for person, part in self._voiceprints(database).of_episode(episode):
            self._roster(database).add(person, part)
            self._names(database)[person] = part.name
        self._held.known = None
        if self._held.table:
            self._held.table.add(database, episode)

    def _write_table(self) -> None:
        with self._open(updates_held=True) as database:
            self._held.table = self._held.table or AppearanceTable(database)
            episodes.write_table(database, self.folder, self._held.table.content())

    def _needed_enroller(self) -> Enroller:
        if self._enroller is None:
            raise UsageError("this needs the voice model: use Diarizer(known=FOLDER, link=True).library")
        return self._enroller

    def _voiceprints(self, database: Connection) -> Voiceprints:
        return Voiceprints(database, self._needed_enroller())

    def _update_voiceprints(self) -> None:
        """Embed what this model has not. Each episode is a transaction, so an interrupted run resumes."""
        with self.locked():
            with self._open() as database:
                pending = _episodes_to_embed(database, self._voiceprints(database), self.folder)
            if pending:
                _log.info(
                    "%s: making voiceprints for the %s voice model now in use; episodes to embed again: %d",
                    self.folder,
                    self._needed_enroller().model.name,
                    len(pending),
                )
            for file, appearances in pending:
                with self._open() as database:
                    _embed(self._voiceprints(database), appearances, file)
            with self._open() as database:
                voiceprints = self._voiceprints(database)
                voiceprints.follow_clips(self.folder)
                voiceprints.warn_of_unrecognisable(self.folder)

    def _identify(self, database: Connection, result: Diarization, least: int) -> dict[str, int]:
        """The person for each speaker who is known, or who says enough to join."""
        model, known = self._voiceprints(database).model, self._known(database)
        candidates = list(self._roster(database).prints)
        known.check(result)
        speakers = voiceprints_of(result)
        matches, people = known.matches(speakers, len(result.speakers) - least), {}
        for speaker in speakers:
            match = matches.get(speaker.name)
            doubtful = match and match.score > known.threshold - _NEARLY
            if match and match.accepted:
                people[speaker.name] = candidates[match.nearest]
            elif speaker.seconds >= (_DOUBTFUL_JOINING_SECONDS if doubtful else _JOINING_SECONDS):
                people[speaker.name] = add_person(database, model)
        return people

    def _route(self, file: Path) -> bytes:
        return os.fsencode(route(self.folder, file))


def _labels(people: str, names: Mapping[int, str]) -> dict[str, str]:
    return {speaker: names[person] for speaker, person in json.loads(people).items()}


def _result_of(database: Connection, episode: int | None, settings: str) -> int | None:
    query = "SELECT max(id) FROM results WHERE episode = ? AND settings = ?"
    return database.execute(query, (episode, settings)).fetchone()[0]


def _episodes_to_embed(
    database: Connection, voiceprints: Voiceprints, folder: Path
) -> list[tuple[Path, list[int]]]:
    """The audio file and the missing appearances of each episode whose audio is still there."""
    pending = []
    for episode, appearances in voiceprints.missing().items():
        path, checksum = database.execute(
            "SELECT path, audio FROM episodes WHERE id = ?", (episode,)
        ).fetchone()
        if file := episodes.audio_file(folder, path, checksum):
            pending.append((file, appearances))
    return pending


def _embed(voiceprints: Voiceprints, appearances: list[int], file: Path) -> None:
    try:
        voiceprints.embed(appearances, file)
    except InputError as error:
        _log.warning("%s; it is left out of the new voiceprints", error)
