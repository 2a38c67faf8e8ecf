"""Who is in a library: their names, and the renames that can be resumed and undone."""

import difflib
import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from sqlite3 import Connection

from whowhen.errors import UsageError
from whowhen.formats.text import loosely
from whowhen.voices.matching import ANONYMOUS, as_name

MAX_NAME_LENGTH = 200
FIRST_LABEL = re.compile(r"VOICE_(\d{3,9})", re.IGNORECASE)
_log = logging.getLogger(__name__)


def names_in(database: Connection) -> dict[int, str]:
    rows = database.execute("SELECT id, coalesce(name, clips) FROM people")
    return {person: name or first_label(person) for person, name in rows}


def first_label(person: int) -> str:
    """What a person is called until they get a name."""
    return f"VOICE_{person:03d}"


def add_person(database: Connection, model: int, clips: str | None = None) -> int:
    """Their label is never one that somebody has as a name, which would make the two one person."""
    (person,) = database.execute("SELECT coalesce(max(id), 0) + 1 FROM people").fetchone()
    taken = "SELECT 1 FROM people WHERE coalesce(name, clips) = ?"
    while clips is None and database.execute(taken, (first_label(person),)).fetchone():
        person += 1
    database.execute("INSERT INTO people (id, clips, model) VALUES (?, ?, ?)", (person, clips, model))
    return person


def rename_people(database: Connection, changes: Mapping[str, str], folder: Path) -> None:
    """Asking again for the latest rename changes nothing, unless that is finished and makes sense twice."""
    request = json.dumps(changes, sort_keys=True)
    latest = _latest_rename(database)[1:]
    if latest == (request, "renaming"):
        return
    before = names_in(database)
    renamed: dict[int, str] = {}
    try:
        for old, new in changes.items():
            renamed |= dict.fromkeys(_people_to_rename(as_name(old), before, folder), checked_name(new))
    except UsageError:
        if latest == (request, "done"):
            return
        raise
    set_names(database, renamed, request, folder)


def set_names(database: Connection, renamed: Mapping[int, str], request: str, folder: Path) -> None:
    """Make one rename that can be undone, and tell of any merge."""
    before = names_in(database)
    earlier_names = [row for row in database.execute("SELECT id, name FROM people") if row[0] in renamed]
    database.executemany("UPDATE people SET name = ?2 WHERE id = ?1", renamed.items())
    finish_renames(database)
    database.execute(
        "INSERT INTO renames (request, earlier_names, state) VALUES (?, ?, 'renaming')",
        (request, json.dumps(earlier_names)),
    )
    after = {**before, **renamed}
    for name in dict.fromkeys(renamed.values()):
        merged = dict.fromkeys(before[person] for person in after if after[person] == name)
        if len(merged) > 1:
            _log.warning(
                "merged %s into one person, %r; to undo that: whowhen diarize --known %s --undo-rename",
                " and ".join(map(repr, merged)),
                name,
                folder,
            )


def undo_rename(database: Connection, folder: Path) -> None:
    """Take back the latest rename that still stands. People who were merged have kept their own voices."""
    if _latest_rename(database)[2] == "undoing":
        return
    finish_renames(database)
    number = _latest_rename(database)[0]
    if not number:
        raise UsageError(f"{folder}: has no rename to undo")
    before = names_in(database)
    (earlier_names,) = database.execute(
        "SELECT earlier_names FROM renames WHERE id = ?", (number,)
    ).fetchone()
    database.executemany("UPDATE people SET name = ?2 WHERE id = ?1", json.loads(earlier_names))
    database.execute("UPDATE renames SET state = 'undoing' WHERE id = ?", (number,))
    for person, name in names_in(database).items():
        if name != before[person]:
            _log.info("%r is %r again", before[person], name)


def finish_renames(database: Connection) -> None:
    """Note that the files have followed, so that the same request from now on is a new one."""
    database.execute("UPDATE renames SET state = 'done' WHERE state = 'renaming'")
    database.execute("DELETE FROM renames WHERE state = 'undoing'")


def _latest_rename(database: Connection) -> tuple[int, str, str]:
    return database.execute("SELECT id, request, state FROM renames ORDER BY id DESC").fetchone() or (
        0,
        "",
        "",
    )


def checked_name(text: str) -> str:
    if not text.strip() or len(text) > MAX_NAME_LENGTH or ANONYMOUS.fullmatch(as_name(text)):
        raise UsageError(
            f"{text[:40]!r} is no name: one has 1 to {MAX_NAME_LENGTH} letters, and is not SPEAKER_nn"
        )
    return as_name(text)


def people_called(wanted: str, names: Mapping[int, str]) -> list[int]:
    """As it is spelled or, failing that, as it may have been typed, or copied from an RTTM file."""
    for spelling in (str, lambda name: loosely(name.replace("_", " "))):
        found = {person: name for person, name in names.items() if spelling(name) == spelling(wanted)}
        if len(set(found.values())) == 1:
            return list(found)
    return []


def _people_to_rename(wanted: str, names: Mapping[int, str], folder: Path) -> list[int]:
    if people := people_called(wanted, names):
        return people
    if (label := FIRST_LABEL.fullmatch(wanted)) and (name := names.get(int(label[1]))):
        # Their first label is the only way to pick one of several people who share a name.
        if list(names.values()).count(name) > 1:
            return [int(label[1])]
        raise UsageError(f"{folder}: {wanted} is called {name!r} now")
    near = difflib.get_close_matches(wanted, names.values(), n=1)
    raise UsageError(
        f"{folder}: nobody in it is called {wanted!r}" + "".join(f"; try {name!r}" for name in near)
    )
