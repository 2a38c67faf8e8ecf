"""Who is in a library: their names, their voiceprints, and which clips are theirs."""

from collections import defaultdict
from pathlib import Path

from whowhen.checksums import checksum_of, digest
from whowhen.voices.clips import clips_in
from whowhen.voices.database import Database, columns_of, voiceprint_from
from whowhen.voices.enrolment import Enroller
from whowhen.voices.matching import Voiceprint, pooled

# So that one long episode does not outweigh the other sittings.
_MOST_WEIGHT_SECONDS = 30.0
_APPEARANCES = "SELECT person, vector, seconds, narrowband FROM appearances"
_CLIPS = "SELECT id, vector, seconds, narrowband FROM people JOIN clips ON clips.name = people.clips"


def names_in(database: Database) -> dict[int, str]:
    rows = database.execute("SELECT id, coalesce(name, clips, printf('VOICE_%03d', id)) FROM people")
    return dict(rows)


def voiceprints_in(database: Database, with_clips: bool = True) -> dict[int, Voiceprint]:
    """Each person's voice, from all that they have said."""
    parts = defaultdict(list)
    for person, *columns in database.execute(_APPEARANCES + f" UNION ALL {_CLIPS}" * with_clips):
        parts[person].append(voiceprint_from("", *columns))
    names = names_in(database)
    return {person: pooled(names[person], parts[person], _MOST_WEIGHT_SECONDS) for person in sorted(parts)}


def take_in_clips(database: Database, folder: Path, enroller: Enroller) -> None:
    """Follow the clips that were added, replaced, renamed or removed. Only new sound is heard."""
    clips = clips_in(folder)
    checksums = {name: digest(sorted(map(checksum_of, paths))) for name, paths in clips.items()}
    rows = database.execute("SELECT * FROM clips").fetchall()
    if {row[0]: row[1] for row in rows} == checksums:
        return
    heard = {checksum: voiceprint_from(name, *columns) for name, checksum, *columns in rows}
    fresh = enroller.voiceprints({name: clips[name] for name in clips if checksums[name] not in heard})
    prints = [heard[own]._replace(name=name) for name, own in checksums.items() if own in heard] + fresh
    database.execute("DELETE FROM clips")
    database.executemany(
        "INSERT INTO clips VALUES (?, ?, ?, ?, ?)",
        [(own.name, checksums[own.name], *columns_of(own)) for own in prints],
    )
    now_called = {checksum: name for name, checksum in checksums.items()}
    renamed = {
        old: now_called[own] for old, own, *_ in rows if own in now_called and checksums.get(old) != own
    }
    _attach(database, enroller, prints, {own.name for own in fresh}, renamed)


def _attach(
    database: Database, enroller: Enroller, prints: list[Voiceprint], fresh: set[str], renamed: dict[str, str]
) -> None:
    """Give new clips to the people who sound like them. Somebody whose clips are gone keeps their name."""
    voices = [own._replace(name=str(n)) for n, own in voiceprints_in(database, with_clips=False).items()]
    matches = enroller.known(prints).matches(voices, merges=len(voices))
    present, spoke = {own.name for own in prints}, {own.name for own in voices}
    for person, clips in database.execute("SELECT id, clips FROM people").fetchall():
        if clips in renamed:
            clips = renamed[clips]
        elif str(person) in spoke and (clips in fresh or clips not in present):
            if (match := matches.get(str(person))) and match.accepted:
                clips = prints[match.nearest].name
            elif clips in fresh:
                clips = None
        database.execute("UPDATE people SET clips = ? WHERE id = ?", (clips, person))
    database.execute("INSERT INTO people (clips) SELECT name FROM clips EXCEPT SELECT clips FROM people")
