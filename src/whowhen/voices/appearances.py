"""The table of who speaks where."""

import hashlib
import logging
import os
from collections import defaultdict
from itertools import count
from pathlib import Path
from typing import NamedTuple

from whowhen.checksums import checksum_of
from whowhen.files import write_atomically
from whowhen.formats.csv import table
from whowhen.voices.database import Database
from whowhen.voices.people import names_in

CSV_NAME = "appearances.csv"
_log = logging.getLogger(__name__)


class Appearance(NamedTuple):
    speaker: str
    recording: str
    seconds: float
    turns: int
    longest_turn_start: float
    """Where to listen, to learn who this is."""
    audio: str
    """The way from the library's folder to the recording; empty if that was no file."""


def appearances_in(database: Database) -> list[Appearance]:
    """By name, and then in the order of linking."""
    names, parts = names_in(database), defaultdict(list)
    for person, episode, *row in database.execute(
        "SELECT person, episode, name, seconds, turns, longest_turn, path"
        " FROM appearances JOIN episodes ON episode = id ORDER BY seconds DESC"
    ):
        parts[names[person], episode].append(row)
    rows = []
    # A rename can make two of an episode's people one.
    for name, episode in sorted(parts):
        recordings, seconds, turns, starts, paths = zip(*parts[name, episode], strict=True)
        path = os.fsdecode(paths[0] or b"")
        rows.append(Appearance(name, recordings[0], round(sum(seconds), 2), sum(turns), starts[0], path))
    return rows


def write_table(database: Database, folder: Path) -> None:
    """Bring the CSV up to date. One that somebody else wrote or edited is moved aside."""
    path = folder / CSV_NAME
    content = table([Appearance._fields, *appearances_in(database)]).encode(errors="replace")
    (ours,) = database.execute("SELECT csv_sha256 FROM about").fetchone()
    checksum, found = hashlib.sha256(content).hexdigest(), checksum_of(path)
    if found != checksum:
        if path.is_file() and found != ours:
            places = (path.with_stem(f"{path.stem}-edited-{n}") for n in count(1))
            write_atomically(
                aside := next(own for own in places if not os.path.lexists(own)), path.read_bytes()
            )
            _log.warning(
                "%s: was edited, and is kept as %s; names are changed with --rename", path, aside.name
            )
        write_atomically(path, content)
    if ours != checksum:
        database.execute("UPDATE about SET csv_sha256 = ?", (checksum,))
