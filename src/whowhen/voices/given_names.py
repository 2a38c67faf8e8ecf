"""Taking the names in somebody's correction of an episode into the library.

A name for a person who had none, or who was first heard or named in that episode, renames them everywhere.
Any other says that the episode's speaker was misrecognised, and changes that episode alone: one wrong match
must not rename the host of a thousand others.
"""

import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from sqlite3 import Connection

from whowhen.errors import UsageError
from whowhen.formats.text import some_of, token
from whowhen.turns import Diarization
from whowhen.voices.database import model_number
from whowhen.voices.enrolment import VOICEPRINTS
from whowhen.voices.episodes import store_appearances, unpack_result
from whowhen.voices.matching import as_name, main_labels
from whowhen.voices.people import (
    FIRST_LABEL,
    add_person,
    checked_name,
    first_label,
    names_in,
    people_called,
    set_names,
)

# Labels that programs number anew in each recording.
_NO_NAME = re.compile(r"(?:speaker|spkr?|s)?[ _-]?(?:\d+|\b[a-z]|(?<=_)[a-z])|unknown|unnamed", re.IGNORECASE)
_log = logging.getLogger(__name__)


def take_names(
    database: Connection, folder: Path, number: int, corrected: Diarization, origin: object
) -> None:
    """A label counts once, so a later rename or undo stands although the correction still has it."""
    query = "SELECT episode, people, json, given FROM results WHERE id = ?"
    episode, people_json, packed, given_json = database.execute(query, (number,)).fetchone()
    result, people = unpack_result(packed, folder / VOICEPRINTS), json.loads(people_json)
    names, earlier = names_in(database), json.loads(given_json or "{}")
    labels: dict[str, str] = {}
    for speaker, label in main_labels(result.exclusive(), corrected):
        labels.setdefault(speaker, as_name(label))

    renamed: dict[int, str] = {}
    moved: dict[str, str] = {}
    kept: set[int | None] = set()
    for speaker, label in labels.items():
        person = people.get(speaker)
        if label == earlier.get(speaker) or not _is_news(
            database, person, label, names, earlier.get(speaker)
        ):
            kept.add(person)
        elif name := _library_spelling(label, person, names, origin):
            # The engine may have split a person whom the correction calls two.
            is_free = person and person not in kept and renamed.get(person, name) == name
            if is_free and not FIRST_LABEL.fullmatch(label) and _is_named_from(database, person, episode):
                renamed[person] = name
            elif person not in people_called(name, names):
                moved[speaker] = name

    if renamed:
        for person, name in renamed.items():
            _log.info("%s: %r is now called %r, in every episode", origin, names[person], name)
            database.execute("UPDATE people SET named_in = ? WHERE id = ?", (episode, person))
        set_names(database, renamed, json.dumps([number, list(renamed.items())]), folder)
    if moved := {speaker: name for speaker, name in moved.items() if speaker in result.voices}:
        for speaker, name in moved.items():
            if speaker in people:
                old, scope = names[people[speaker]], "in this episode alone; for all, use --rename"
                _log.warning("%s: %r is now %r %s", origin, old, name, scope)
        _move(database, episode, number, result, people, moved)
    if labels != earlier:
        database.execute("UPDATE results SET given = ? WHERE id = ?", (json.dumps(labels), number))
        _warn_of_unplaced(corrected, labels, names, origin)


def _is_news(
    database: Connection, person: int | None, label: str, names: Mapping[int, str], earlier: str | None
) -> bool:
    """A past name may be left over from before a rename, unless the `earlier` label was today's name."""
    if _NO_NAME.fullmatch(label):
        return False
    if person is None:
        return True
    known_as = [names[person], first_label(person)]
    if earlier is None or token(earlier) != token(names[person]):
        past_names = database.execute("SELECT name FROM past_names WHERE person = ?", (person,))
        known_as += [name for (name,) in past_names]
    return token(label) not in map(token, known_as)


def _library_spelling(label: str, person: int | None, names: Mapping[int, str], origin: object) -> str | None:
    """The name of whoever else the label stands for, or else the label, if that can be a name."""
    if (others := people_called(label, names)) and person not in others:
        return names[others[0]]
    if first := FIRST_LABEL.fullmatch(label):
        return names.get(int(first[1]))
    try:
        return checked_name(label)
    except UsageError as error:
        _log.warning("%s: %s", origin, error)
        return None


def _is_named_from(database: Connection, person: int, episode: int) -> bool:
    query = (
        "SELECT coalesce(name, clips) ISNULL OR named_in IS ?2"
        " OR clips ISNULL AND (SELECT min(episode) FROM appearances WHERE person = ?1) = ?2"
        " FROM people WHERE id = ?1"
    )
    return bool(database.execute(query, (person, episode)).fetchone()[0])


def _move(
    database: Connection,
    episode: int,
    number: int,
    result: Diarization,
    people: dict[str, int],
    moved: Mapping[str, str],
) -> None:
    """Give speakers to the people of these names, who join if they are new. Their voices go with them."""
    assert result.made_by is not None
    model = model_number(database, result.made_by.models["voice"])
    query = "SELECT max(narrowband) FROM appearances WHERE episode = ?"
    (narrowband,) = database.execute(query, (episode,)).fetchone()
    for speaker, name in moved.items():
        theirs, key = "appearances WHERE episode = ? AND person = ?", (episode, people.get(speaker))
        database.execute(f"DELETE FROM embeddings WHERE appearance IN (SELECT id FROM {theirs})", key)
        database.execute(f"DELETE FROM {theirs}", key)
        if not (called := people_called(name, names_in(database))):
            called = [add_person(database, model)]
            database.execute(
                "UPDATE people SET name = ?, named_in = ? WHERE id = ?", (name, episode, *called)
            )
        people[speaker] = called[0]
    database.execute("UPDATE results SET people = ? WHERE id = ?", (json.dumps(people), number))
    store_appearances(database, episode, number, result, people, model, bool(narrowband))


def _warn_of_unplaced(
    corrected: Diarization, labels: Mapping[str, str], names: Mapping[int, str], origin: object
) -> None:
    unplaced = [
        repr(label)
        for label in map(as_name, corrected.speakers)
        if label not in labels.values()
        and not (_NO_NAME.fullmatch(label) or FIRST_LABEL.fullmatch(label) or people_called(label, names))
    ]
    if unplaced:
        _log.warning(
            "%s: the library has no voice for %s, whom the engine took for somebody else; "
            "link the recording with --speakers %d, or add a clip",
            origin,
            some_of(unplaced),
            len(corrected.speakers),
        )
