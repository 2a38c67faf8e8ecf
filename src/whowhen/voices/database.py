"""A library's file. SQLite makes each change whole or not at all, whenever the process dies."""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from whowhen.errors import InputError, WhowhenError
from whowhen.turns import ModelId
from whowhen.voices.matching import Voiceprint, check_model

LIBRARY_VERSION = 1
Database = sqlite3.Connection
_PATIENCE_SECONDS = 60
# Paths lead from the library's folder, and are bytes since a file's name need not be text.
_TABLES = (
    "about (id TEXT, model TEXT, model_sha256 TEXT, csv_sha256 TEXT)",
    "clips (name TEXT PRIMARY KEY, checksum TEXT, vector BLOB, seconds REAL, narrowband INTEGER)",
    # `name` comes from a rename, and `clips` is what the person's clips are called.
    "people (id INTEGER PRIMARY KEY, name TEXT, clips TEXT)",
    "episodes (id INTEGER PRIMARY KEY, name TEXT, audio TEXT, path BLOB)",
    "appearances (episode INTEGER REFERENCES episodes ON DELETE CASCADE, person INTEGER REFERENCES people,"
    " turns INTEGER, longest_turn REAL, vector BLOB, seconds REAL, narrowband INTEGER)",
    # `people` is a JSON object that gives the person for each label of the compressed, anonymous result.
    "results (id INTEGER PRIMARY KEY, episode INTEGER REFERENCES episodes ON DELETE CASCADE, settings TEXT,"
    " people TEXT, json BLOB, UNIQUE (episode, settings))",
    # `names` is the checksum of the names that the file was written with.
    "outputs (path BLOB PRIMARY KEY, result INTEGER REFERENCES results ON DELETE CASCADE, format TEXT,"
    " voices INTEGER, names TEXT)",
)


@contextmanager
def transaction(path: Path, model: ModelId | None = None, *, copy: bool = False) -> Iterator[Database]:
    """Open the library, or start one for `model`. With `copy`, changes go to a copy in memory."""
    try:
        with closing(_connect(path, copy)) as database:
            database.execute("PRAGMA foreign_keys = ON")
            database.execute("BEGIN")
            _check(database, path, model)
            yield database
            database.execute("COMMIT")
    except sqlite3.Error as error:
        raise InputError(f"{path}: cannot be used as a speaker library: {error}") from None
    except WhowhenError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError, zlib.error) as error:
        # SQLite notices no damage within a row.
        raise InputError(f"{path}: cannot be used as a speaker library: it is damaged") from error


def columns_of(voiceprint: Voiceprint) -> tuple[bytes, float, bool]:
    """The last three of a row."""
    return voiceprint.vector.astype("<f4").tobytes(), voiceprint.seconds, voiceprint.narrowband


def voiceprint_from(name: str, vector: bytes, seconds: float, narrowband: int) -> Voiceprint:
    return Voiceprint(name, np.frombuffer(vector, "<f4"), seconds, bool(narrowband))


def _connect(path: Path, copy: bool) -> Database:
    stored = sqlite3.connect(path, _PATIENCE_SECONDS, isolation_level=None)
    if not copy:
        return stored
    with closing(stored):
        stored.backup(memory := sqlite3.connect(":memory:", isolation_level=None))
    return memory


def _check(database: Database, path: Path, model: ModelId | None) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if model and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
        for table in _TABLES:
            database.execute(f"CREATE TABLE {table}")
        database.execute("INSERT INTO about VALUES (?, ?, ?, NULL)", (os.urandom(16).hex(), *model))
        database.execute(f"PRAGMA user_version = {LIBRARY_VERSION}")
    elif version != LIBRARY_VERSION:
        raise InputError(f"{path}: has version {version}, and this whowhen reads version {LIBRARY_VERSION}")
    elif model:
        stored = ModelId(*database.execute("SELECT model, model_sha256 FROM about").fetchone())
        check_model(stored, model, f"{path}: its voiceprints")
