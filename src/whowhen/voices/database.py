"""A library's file: its tables, and opening it. SQLite makes each change whole or not at all."""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection

from whowhen.errors import InputError, WhowhenError
from whowhen.files import PRIVATE
from whowhen.turns import ModelId
from whowhen.voices.episodes import store_appearances, unpack_result

LIBRARY_VERSION = 3
_BUSY_SECONDS = 60
# Paths lead from the library's folder, and are bytes since a file's name need not be text.
_TABLES = {
    "about": "id TEXT, csv_sha256 TEXT",
    # Embeddings are kept by model, so that a run with another model only ever adds to the library.
    "models": "id INTEGER PRIMARY KEY, name TEXT, sha256 TEXT UNIQUE",
    # `name` comes from a rename, `clips` is what the person's clips are called, and `model` enrolled them.
    "people": "id INTEGER PRIMARY KEY, name TEXT, clips TEXT, model INTEGER",
    "clips": "name TEXT PRIMARY KEY, checksum TEXT",
    "clip_embeddings": "checksum TEXT, model INTEGER REFERENCES models, embedding BLOB, seconds REAL,"
    " narrowband INTEGER, PRIMARY KEY (checksum, model)",
    # `result` is the one in force. An episode is `replaced` once another recording has taken all its files.
    "episodes": "id INTEGER PRIMARY KEY, name TEXT, audio TEXT, path BLOB, result INTEGER,"
    " replaced INTEGER DEFAULT 0",
    # `people` is a JSON object that gives the person for each label of the compressed, anonymous result.
    "results": "id INTEGER PRIMARY KEY, episode INTEGER REFERENCES episodes ON DELETE CASCADE, settings TEXT,"
    " people TEXT, json BLOB, UNIQUE (episode, settings)",
    # A person's speech in a result, which it outlives. `spans` is JSON, and says where to embed them again.
    # It is `mixed` if it takes in the speech of two people whom another result told apart.
    "appearances": "id INTEGER PRIMARY KEY, episode INTEGER REFERENCES episodes, result INTEGER,"
    " person INTEGER REFERENCES people, seconds REAL, turns INTEGER, longest_turn REAL, spans TEXT,"
    " track INTEGER, narrowband INTEGER, mixed INTEGER",
    "embeddings": "appearance INTEGER REFERENCES appearances, model INTEGER REFERENCES models,"
    " embedding BLOB, PRIMARY KEY (appearance, model)",
    # `names` is the checksum of the names that the file was written with.
    "outputs": "path BLOB PRIMARY KEY, result INTEGER REFERENCES results ON DELETE CASCADE, format TEXT,"
    " voices INTEGER, names TEXT",
    # `state` is 'renaming' or 'undoing' until the files have followed. Then it is 'done', or is deleted.
    "renames": "id INTEGER PRIMARY KEY, request TEXT, earlier_names TEXT, state TEXT",
}
# What version 3 adds to those tables.
_VERSION_3 = (
    # Each change draws a new `stamp`, by which a run knows whether what it holds in memory is still true.
    "ALTER TABLE about ADD stamp BLOB",
    # The episode whose correction gave the name.
    "ALTER TABLE people ADD named_in INTEGER",
    # A checksum of the sizes and times of the files that may hold a correction, when they were last read.
    "ALTER TABLE episodes ADD files TEXT",
    # A JSON object with the label that each speaker had in the correction that was last read.
    "ALTER TABLE results ADD given TEXT",
    # A file that somebody edited goes on showing these.
    "CREATE TABLE past_names (person INTEGER, name TEXT, PRIMARY KEY (person, name))",
    "CREATE TRIGGER keep_past_name AFTER UPDATE OF name, clips ON people"
    " WHEN coalesce(old.name, old.clips) NOT NULL"
    " BEGIN INSERT OR IGNORE INTO past_names VALUES (old.id, coalesce(old.name, old.clips)); END",
    "CREATE INDEX episodes_by_audio ON episodes (audio)",
)


@contextmanager
def transaction(path: Path, *, create: bool = False, copy: bool = False) -> Iterator[Connection]:
    """Open the library, and migrate it if it is old. With `copy`, changes go to a copy in memory."""
    try:
        if create and not copy:
            # Voiceprints are biometric data. SQLite gives its journals the mode of this file.
            with suppress(FileExistsError):
                path.touch(PRIVATE, exist_ok=False)
        with closing(_connect(path, copy)) as database:
            database.execute("PRAGMA foreign_keys = ON")
            database.execute("BEGIN")
            _prepare(database, path, create)
            yield database
            database.execute("COMMIT")
    except (sqlite3.Error, OSError) as error:
        raise InputError(f"{path}: cannot be used as a speaker library: {error}") from None
    except WhowhenError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError, zlib.error) as error:
        # SQLite notices no damage within a row.
        raise InputError(f"{path}: cannot be used as a speaker library: it is damaged") from error


def model_number(database: Connection, model: ModelId) -> int:
    """The embedding model's number in this library, which it gets on first use."""
    row = database.execute("SELECT id FROM models WHERE sha256 = ?", (model.sha256,)).fetchone()
    if row:
        return row[0]
    return database.execute("INSERT INTO models (name, sha256) VALUES (?, ?)", model).lastrowid or 0


def _connect(path: Path, copy: bool) -> Connection:
    stored = sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None)
    if not copy:
        return stored
    with closing(stored):
        stored.backup(memory := sqlite3.connect(":memory:", isolation_level=None))
    return memory


def _prepare(database: Connection, path: Path, create: bool) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version == LIBRARY_VERSION:
        return
    if create and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
        _create_missing_tables(database)
        database.execute("INSERT INTO about VALUES (?, NULL)", (os.urandom(16).hex(),))
    elif version == 1:
        _migrate_version_1(database, path)
    elif version != 2:
        raise InputError(f"{path}: has version {version}, and this whowhen reads 1 to {LIBRARY_VERSION}")
    _migrate_version_2(database)
    database.execute(f"PRAGMA user_version = {LIBRARY_VERSION}")


def _create_missing_tables(database: Connection) -> None:
    for table, columns in _TABLES.items():
        database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
    database.execute("CREATE INDEX appearances_by_episode ON appearances (episode)")


def _migrate_version_2(database: Connection) -> None:
    for statement in _VERSION_3:
        database.execute(statement)
    past_names = database.execute("SELECT id, clips FROM people WHERE name NOT NULL").fetchall()
    for (earlier_names,) in database.execute("SELECT earlier_names FROM renames").fetchall():
        past_names += json.loads(earlier_names)
    database.executemany("INSERT OR IGNORE INTO past_names SELECT ?1, ?2 WHERE ?2 NOT NULL", past_names)


def _migrate_version_1(database: Connection, path: Path) -> None:
    """Version 1 had one model, and appearances without spans, for each episode's latest result alone.

    They are made anew from all the stored results, which also brings back whom a relinking had dropped.
    """
    library_id, *identity, csv_sha256 = database.execute("SELECT * FROM about").fetchone()
    clips = database.execute("SELECT * FROM clips").fetchall()
    latest: dict[int, list[tuple[int, float]]] = {}
    narrowband = {}
    for episode, person, *_, seconds, is_narrowband in database.execute("SELECT * FROM appearances"):
        latest.setdefault(episode, []).append((person, round(seconds, 1)))
        narrowband[episode] = is_narrowband

    for table in ("about", "clips", "appearances"):
        database.execute(f"DROP TABLE {table}")
    _create_missing_tables(database)
    database.execute("ALTER TABLE people ADD model INTEGER")
    database.execute("ALTER TABLE episodes ADD result INTEGER")
    database.execute("ALTER TABLE episodes ADD replaced INTEGER DEFAULT 0")

    model = model_number(database, ModelId(*identity))
    database.execute("INSERT INTO about VALUES (?, ?)", (library_id, csv_sha256))
    database.execute("UPDATE people SET model = ?", (model,))
    for name, checksum, *voiceprint in clips:
        database.execute("INSERT INTO clips VALUES (?, ?)", (name, checksum))
        row = (checksum, model, *voiceprint)
        database.execute("REPLACE INTO clip_embeddings VALUES (?, ?, ?, ?, ?)", row)
    in_force = {}
    results = database.execute("SELECT id, episode, people, json FROM results ORDER BY id").fetchall()
    for number, episode, people_json, packed in results:
        result, people = unpack_result(packed, path), json.loads(people_json)
        store_appearances(database, episode, number, result, people, model, bool(narrowband.get(episode)))
        totals = result.totals
        appeared = sorted((person, round(totals[speaker], 1)) for speaker, person in people.items())
        if appeared == sorted(latest.get(episode, ())):
            in_force[episode] = number
    database.executemany("UPDATE episodes SET result = ?2 WHERE id = ?1", in_force.items())
