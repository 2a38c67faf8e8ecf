"""A library's episodes: which recording each is, who appears in it, and the table that shows this."""

import hashlib
import json
import logging
import os
import zlib
from collections import defaultdict
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from whowhen.audio import Audio
from whowhen.checksums import checksum_of, route, sound_of
from whowhen.errors import InputError
from whowhen.files import write_atomically
from whowhen.formats import json as result_json
from whowhen.formats.csv import table
from whowhen.intervals import intersection, union
from whowhen.turns import Diarization
from whowhen.voices.matching import pooled, voiceprints_of
from whowhen.voices.people import first_label, names_in

CSV_NAME = "appearances.csv"
# A speaker who has this share of the speech of each of two people is a mixture of them.
_MIXED_SHARE = 0.2
# With this much speech, an episode makes as good a sample as any later one.
_AMPLE_SECONDS = 60
_CURRENT, _REPLACED = "NOT replaced", "replaced AND people.name NOT NULL"
_log = logging.getLogger(__name__)


class Appearance(NamedTuple):
    speaker: str
    recording: str
    seconds: float
    turns: int
    longest_turn_start: float
    """Where to listen, to learn who this is."""
    audio: str
    """The way from the library's folder to the recording; empty if that was no file, or was replaced."""


class Speech(NamedTuple):
    """Where a person talks alone in an episode. `spans` is JSON."""

    path: bytes
    audio: str
    track: int | None
    spans: str


def speech_by_name(database: Connection) -> dict[str, list[Speech]]:
    """Each person's episodes that were files, the best for a sample first."""
    names, by_name = names_in(database), defaultdict(list)
    for person, *speech in database.execute(
        "SELECT person, path, audio, track, spans FROM appearances JOIN episodes ON episode = episodes.id"
        " WHERE appearances.result = episodes.result AND path NOT NULL"
        " ORDER BY mixed, narrowband, min(seconds, ?) DESC, episode",
        (_AMPLE_SECONDS,),
    ):
        by_name[names[person]].append(Speech(*speech))
    return by_name


def find_episode(database: Connection, folder: Path, source: Audio | Path) -> int | None:
    """A recording that was moved or renamed is the same episode, and a copy is another."""
    name, checksum, path = _identity(folder, source)
    rows = database.execute("SELECT id, path FROM episodes WHERE audio = ?", (checksum,)).fetchall()
    for episode, earlier_path in sorted(rows, key=lambda row: row[1] != path):
        if earlier_path == path:
            return episode
        if earlier_path and path and not audio_file(folder, earlier_path, checksum):
            database.execute("UPDATE episodes SET name = ?, path = ? WHERE id = ?", (name, path, episode))
            return episode
    return None


def add_episode(database: Connection, folder: Path, source: Audio | Path) -> int:
    insert = "INSERT INTO episodes (name, audio, path) VALUES (?, ?, ?)"
    return database.execute(insert, _identity(folder, source)).lastrowid or 0


def audio_file(folder: Path, path: bytes | None, checksum: str) -> Path | None:
    """An episode's file, if that is still in its place and holds the same recording."""
    if not path:
        return None
    file = folder / os.fsdecode(path)
    try:
        return file if file.is_file() and sound_of(file) == checksum else None
    except (InputError, OSError):
        return None


def pack_result(result: Diarization) -> bytes:
    return zlib.compress(result_json.render(result, voices=True).encode(errors="replace"))


def unpack_result(packed: bytes, origin: Path) -> Diarization:
    return result_json.parse_text(zlib.decompress(packed).decode(), origin)


def store_appearances(
    database: Connection,
    episode: int,
    number: int,
    result: Diarization,
    people: Mapping[str, int],
    model: int,
    narrowband: bool,
) -> None:
    """Put result `number` in force, with `people` for its speakers. Earlier appearances are all kept."""
    earlier = database.execute(
        "SELECT person, spans FROM appearances WHERE episode = ? AND NOT mixed", (episode,)
    ).fetchall()
    database.execute(
        "UPDATE appearances SET result = NULL WHERE episode = ? AND result = ?", (episode, number)
    )
    track = result.made_by.options.get("track") if result.made_by else None
    voiceprints, exclusive = voiceprints_of(result), result.exclusive()
    for person in dict.fromkeys(people.values()):
        voiceprint = pooled("", [speaker for speaker in voiceprints if people.get(speaker.name) == person])
        turns = [turn for turn in result if people.get(turn.speaker) == person]
        clear_turns = [turn for turn in exclusive if people.get(turn.speaker) == person]
        spans = union([turn[:2] for turn in clear_turns or turns]).round(3)
        # Linking the same speech again adds no row.
        key = (episode, person, json.dumps(spans.tolist()))
        (appearance,) = database.execute(
            "SELECT max(id) FROM appearances"
            " WHERE episode = ? AND person = ? AND spans = ? AND result IS NULL",
            key,
        ).fetchone()
        if appearance is None:
            appearance = database.execute(
                "INSERT INTO appearances (episode, person, spans, track, narrowband, mixed)"
                " VALUES (?, ?, ?, ?, ?, ?)",
                (*key, track, narrowband, _is_mixture(spans, earlier)),
            ).lastrowid
        longest = max(turns, key=lambda turn: turn.duration)
        database.execute(
            "UPDATE appearances SET result = ?, seconds = ?, turns = ?, longest_turn = ? WHERE id = ?",
            (number, voiceprint.seconds, len(turns), round(longest.start, 2), appearance),
        )
        row = (appearance, model, voiceprint.to_bytes())
        database.execute("REPLACE INTO embeddings VALUES (?, ?, ?)", row)
    put_in_force(database, number)


def put_in_force(database: Connection, number: int) -> bool:
    """Let this result say who is in its episode, and tell whether that is a change."""
    update = database.execute(
        "UPDATE episodes SET result = :number, replaced = 0 WHERE (result IS NOT :number OR replaced)"
        " AND id = (SELECT episode FROM results WHERE id = :number)",
        {"number": number},
    )
    return update.rowcount > 0


def mark_if_replaced(database: Connection, number: int) -> None:
    """An episode whose files all went to another recording leaves the table. Its people stay known."""
    database.execute(
        "UPDATE episodes SET replaced = 1 WHERE id = (SELECT episode FROM results WHERE id = ?)"
        " AND id NOT IN (SELECT episode FROM outputs JOIN results ON outputs.result = results.id)",
        (number,),
    )


def appearances_in(database: Connection) -> list[Appearance]:
    """By name, and then in the order of linking. A replaced episode lists only those whom no other does."""
    by_name = _appearances(database, _REPLACED) | _appearances(database, _CURRENT)
    return [appearance for name in sorted(by_name) for appearance in by_name[name]]


def _appearances(database: Connection, condition: str, *values: object) -> dict[str, list[Appearance]]:
    rows = database.execute(
        "SELECT person, coalesce(people.name, clips), episode, episodes.name, seconds, turns, longest_turn,"
        " CASE WHEN NOT replaced THEN path END"
        " FROM appearances JOIN episodes ON episode = episodes.id JOIN people ON person = people.id"
        f" WHERE appearances.result = episodes.result AND {condition} ORDER BY episode, seconds DESC",
        values,
    )
    # A rename can make two of an episode's people one.
    parts = defaultdict(list)
    for person, name, episode, *details in rows:
        parts[name or first_label(person), episode].append(details)
    by_name = defaultdict(list)
    for (name, _), details in parts.items():
        recordings, seconds, turns, starts, paths = zip(*details, strict=True)
        audio = os.fsdecode(paths[0] or b"")
        by_name[name].append(
            Appearance(name, recordings[0], round(sum(seconds), 2), sum(turns), starts[0], audio)
        )
    return by_name


class AppearanceTable:
    """`appearances_in` as CSV. It keeps each person's lines, so that a new episode costs only its own."""

    def __init__(self, database: Connection) -> None:
        self._replaced, self._current = (
            {name: table(rows) for name, rows in _appearances(database, condition).items()}
            for condition in (_REPLACED, _CURRENT)
        )

    def add(self, database: Connection, episode: int) -> None:
        for name, rows in _appearances(database, "episode = ?", episode).items():
            self._current[name] = self._current.get(name, "") + table(rows)

    def content(self) -> bytes:
        lines = self._replaced | self._current
        return "".join([table([Appearance._fields]), *map(lines.__getitem__, sorted(lines))]).encode(
            errors="replace"
        )


def write_table(database: Connection, folder: Path, content: bytes) -> None:
    """Bring the CSV up to date. One that somebody else wrote or edited is moved aside."""
    path = folder / CSV_NAME
    (written,) = database.execute("SELECT csv_sha256 FROM about").fetchone()
    checksum, found = hashlib.sha256(content).hexdigest(), checksum_of(path)
    if found != checksum:
        if path.is_file() and found != written:
            places = (path.with_stem(f"{path.stem}-edited-{n}") for n in count(1))
            aside = next(place for place in places if not os.path.lexists(place))
            aside.touch(path.stat().st_mode & 0o777)
            write_atomically(aside, path.read_bytes())
            _log.warning(
                "%s: was edited, and is kept as %s; names are changed with --rename", path, aside.name
            )
        write_atomically(path, content)
    if written != checksum:
        database.execute("UPDATE about SET csv_sha256 = ?", (checksum,))


def _identity(folder: Path, source: Audio | Path) -> tuple[str, str, bytes | None]:
    """A recording's name, checksum and path."""
    if isinstance(source, Audio):
        name, path = source.name, None
    else:
        name, path = source.stem, os.fsencode(route(folder, source))
    return name.encode(errors="replace").decode(), sound_of(source), path


def _is_mixture(spans: np.ndarray, earlier: list[tuple[int, str]]) -> bool:
    included = set()
    for person, spans_json in earlier:
        theirs = union(json.loads(spans_json))
        if np.diff(intersection(theirs, spans)[0]).sum() > _MIXED_SHARE * np.diff(theirs).sum():
            included.add(person)
    return len(included) > 1
