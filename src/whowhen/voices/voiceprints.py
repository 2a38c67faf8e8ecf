"""A library's voiceprints for one embedding model, made from people's appearances and clips."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from whowhen.audio import Audio
from whowhen.checksums import checksum_of, digest
from whowhen.voices.database import model_number
from whowhen.voices.enrolment import Enroller, clips_in
from whowhen.voices.matching import Voiceprint, pooled
from whowhen.voices.people import add_person, first_label, names_in

# So that one long episode does not outweigh the other sittings.
_MOST_WEIGHT_SECONDS = 30.0
_MOST_NAMES_SHOWN = 30
_log = logging.getLogger(__name__)


class _Appearance(NamedTuple):
    id: int
    episode: int
    person: int
    mixed: bool
    in_force: bool
    seconds: float
    narrowband: bool
    embedding: bytes | None


class Roster:
    """Each person's voiceprint, with its parts, so that a new episode costs only its own people."""

    def __init__(self, parts: dict[int, list[Voiceprint]], names: Mapping[int, str]) -> None:
        self._parts = parts
        self.prints = {
            person: pooled(names[person], parts[person], _MOST_WEIGHT_SECONDS) for person in sorted(parts)
        }

    def add(self, person: int, part: Voiceprint) -> None:
        self._parts.setdefault(person, []).append(part)
        self.prints[person] = pooled(part.name, self._parts[person], _MOST_WEIGHT_SECONDS)


class Voiceprints:
    """Lasts for one transaction."""

    def __init__(self, database: Connection, enroller: Enroller) -> None:
        self._database, self._enroller = database, enroller
        self.model = model_number(database, enroller.model)

    def roster(self, relinking: int | None = None) -> Roster:
        """Each person's voice, from their clips and episodes.

        While an episode is linked again, everybody who was ever found in it is included.
        """
        parts = self._from_episodes(relinking)
        clips = self._from_clips()
        for person, name in self._database.execute("SELECT id, clips FROM people"):
            if name in clips:
                parts[person].insert(0, clips[name])
        roster = Roster(parts, names_in(self._database))
        for person in self._enrolled_twice(roster.prints):
            del roster.prints[person]
        return roster

    def of_episode(self, episode: int) -> Iterator[tuple[int, Voiceprint]]:
        """Each person in an episode that was just added, and their voice there."""
        rows = self._database.execute(
            "SELECT person, coalesce(name, clips), embedding, seconds, narrowband FROM appearances"
            " JOIN people ON person = people.id JOIN embeddings ON appearance = appearances.id"
            " WHERE episode = ? ORDER BY person",
            (episode,),
        )
        for person, name, *details in rows:
            yield person, Voiceprint.from_bytes(name or first_label(person), *details)

    def missing(self, relinking: int | None = None) -> dict[int, list[int]]:
        """The appearances, by episode, that count and that this model has not embedded."""
        missing: dict[int, list[int]] = defaultdict(list)
        query = "SELECT (SELECT count(*) FROM appearances) - count(*) FROM embeddings WHERE model = ?"
        if not self._database.execute(query, (self.model,)).fetchone()[0]:
            return missing
        for best, *_ in self._counting(relinking):
            if best.embedding is None:
                missing[best.episode].append(best.id)
        return missing

    def embed(self, appearances: Sequence[int], source: Audio | Path) -> None:
        """Embed some of an episode's appearances from its audio. No turn and no name changes."""
        by_track: dict[int | None, dict[int, np.ndarray]] = defaultdict(dict)
        for appearance in appearances:
            query = "SELECT track, spans FROM appearances WHERE id = ?"
            track, spans = self._database.execute(query, (appearance,)).fetchone()
            by_track[track][appearance] = np.array(json.loads(spans), float)
        for track, spans_by_appearance in by_track.items():
            voiceprints = self._enroller.from_spans(source, track, list(spans_by_appearance.values()))
            for appearance, voiceprint in zip(spans_by_appearance, voiceprints, strict=True):
                if voiceprint:
                    row = (appearance, self.model, voiceprint.to_bytes())
                    self._database.execute("REPLACE INTO embeddings VALUES (?, ?, ?)", row)

    def follow_clips(self, folder: Path) -> None:
        """Follow the clips that were added, replaced, renamed or removed. Only new sound is embedded."""
        database, clips = self._database, clips_in(folder)
        checksums = {name: digest(sorted(map(checksum_of, paths))) for name, paths in clips.items()}
        query = "SELECT checksum FROM clip_embeddings WHERE model = ?"
        embedded = {checksum for (checksum,) in database.execute(query, (self.model,))}
        new_sound = {name: clips[name] for name in clips if checksums[name] not in embedded}
        for voiceprint in self._enroller.voiceprints(new_sound):
            details = (voiceprint.to_bytes(), voiceprint.seconds, voiceprint.narrowband)
            row = (checksums[voiceprint.name], self.model, *details)
            database.execute("REPLACE INTO clip_embeddings VALUES (?, ?, ?, ?, ?)", row)
        before = dict(database.execute("SELECT name, checksum FROM clips"))
        if before == checksums:
            return
        database.execute("DELETE FROM clips")
        database.executemany("INSERT INTO clips VALUES (?, ?)", checksums.items())
        database.execute("DELETE FROM clip_embeddings WHERE checksum NOT IN (SELECT checksum FROM clips)")
        now_called = {checksum: name for name, checksum in checksums.items()}
        renamed = {
            name: now_called[checksum]
            for name, checksum in before.items()
            if checksum in now_called and checksums.get(name) != checksum
        }
        changed = {name for name, checksum in checksums.items() if checksum not in before.values()}
        self._attach_clips(changed, renamed)

    def warn_of_unrecognisable(self, folder: Path) -> None:
        """Name those who have no voiceprint for this model, as their audio is gone."""
        if not self.missing():
            return
        names, clips = names_in(self._database), self._from_clips()
        people = self._database.execute("SELECT id, clips FROM people")
        recognisable = {names[person] for person, attached in people if attached in clips}
        recognisable |= {names[person] for person in self._from_episodes()}
        appeared = {names[best.person] for best, *_ in self._counting()}
        lost = sorted(appeared - recognisable, key=lambda name: (name.startswith("VOICE_"), name))
        if lost:
            others = len(lost) - _MOST_NAMES_SHOWN
            _log.warning(
                "%s: %s cannot be recognised with the %s voice model now in use, until there is a clip of "
                "them or their episodes' audio is back; their names and episodes are kept",
                folder,
                ", ".join(lost[:_MOST_NAMES_SHOWN]) + (f" and {others} more" if others > 0 else ""),
                self._enroller.model.name,
            )

    def _counting(self, relinking: int | None = None) -> list[list[_Appearance]]:
        """For each person and each episode that counts towards their voice, the appearances, best first.

        An episode counts if the result in force has the person. A hint may have taken them out of it, so
        somebody with a name keeps an episode whose result mixes people. Without clips, they also keep the
        episode in which they were first found.
        """
        rows = self._database.execute(
            "SELECT appearances.id, episode, person, mixed, appearances.result IS episodes.result, seconds,"
            " narrowband, embedding FROM appearances JOIN episodes ON episode = episodes.id"
            " LEFT JOIN embeddings ON appearance = appearances.id AND model = ? ORDER BY appearances.id",
            (self.model,),
        )
        groups: dict[tuple[int, int], list[_Appearance]] = defaultdict(list)
        first_episode: dict[int, int] = {}
        mixed_episodes = set()
        for appearance in map(_Appearance._make, rows):
            groups[appearance.person, appearance.episode].append(appearance)
            first_episode.setdefault(appearance.person, appearance.episode)
            if appearance.mixed and appearance.in_force:
                mixed_episodes.add(appearance.episode)
        # Only those who have a name are in this.
        has_clips = dict(
            self._database.execute(
                "SELECT id, clips IN (SELECT name FROM clips) FROM people"
                " WHERE coalesce(name, clips) IS NOT NULL"
            )
        )
        counting = []
        for (person, episode), group in groups.items():
            counts = episode == relinking or any(appearance.in_force for appearance in group)
            if person in has_clips and not counts:
                counts = episode in mixed_episodes or (
                    episode == first_episode[person] and not has_clips[person]
                )
            if counts:
                counting.append(sorted(group, key=lambda row: (row.mixed, not row.in_force, -row.id)))
        return counting

    def _from_episodes(self, relinking: int | None = None) -> dict[int, list[Voiceprint]]:
        parts = defaultdict(list)
        for appearances in self._counting(relinking):
            for appearance in appearances:
                if appearance.embedding:
                    details = (appearance.embedding, appearance.seconds, appearance.narrowband)
                    parts[appearance.person].append(Voiceprint.from_bytes("", *details))
                    break
        return parts

    def _from_clips(self) -> dict[str, Voiceprint]:
        rows = self._database.execute(
            "SELECT name, embedding, seconds, narrowband FROM clips JOIN clip_embeddings USING (checksum)"
            " WHERE model = ? ORDER BY clips.rowid",
            (self.model,),
        )
        return {row[0]: Voiceprint.from_bytes(*row) for row in rows}

    def _enrolled_twice(self, voiceprints: dict[int, Voiceprint]) -> list[int]:
        """Nameless people whom this model recognises as somebody that the library knew before them.

        That happens while a weaker model stands in, or while a person's audio is away. They keep their label
        in their episodes, but must not take new speech from the person whom they double.
        """
        rows = self._database.execute("SELECT id, model, coalesce(name, clips) FROM people").fetchall()
        enrolled_by = {person: model for person, model, _ in rows if person in voiceprints}
        named = {person for person, _, name in rows if name}
        doubles = []
        for model in set(enrolled_by.values()):
            # A model's own verdict that two are different stands, unless another model finds a named person.
            others = [
                person
                for person in enrolled_by
                if enrolled_by[person] != model or (model != self.model and person in named)
            ]
            known = self._enroller.known([voiceprints[person] for person in others])
            for person in enrolled_by.keys() - named:
                if enrolled_by[person] != model:
                    continue
                for match in known.matches([voiceprints[person]]).values():
                    other = others[match.nearest]
                    if match.accepted and other < person and not self._told_apart(person, other):
                        doubles.append(person)
        return doubles

    def _told_apart(self, person: int, other: int) -> bool:
        """Whether one model enrolled them both, and found them side by side in an episode."""
        query = (
            "SELECT result, model FROM appearances JOIN people ON person = people.id"
            " WHERE person = ? AND result IS NOT NULL"
        )
        return bool(self._database.execute(f"{query} INTERSECT {query}", (person, other)).fetchone())

    def _attach_clips(self, changed: set[str], renamed: dict[str, str]) -> None:
        """Give new clips to the people who sound like them. Those whose clips are gone keep their names."""
        database, clips = self._database, self._from_clips()
        voices = {
            person: pooled(str(person), parts, _MOST_WEIGHT_SECONDS)
            for person, parts in self._from_episodes().items()
        }
        known = self._enroller.known(list(clips.values()))
        best_matches = known.matches(list(voices.values()))
        all_matches = known.matches(list(voices.values()), merges=len(voices))
        for person, name, attached in database.execute("SELECT id, name, clips FROM people").fetchall():
            if attached in renamed:
                attached = renamed[attached]
            elif person in voices and (attached in changed or attached not in clips):
                # A clip may unite several labels, but never two people who have names.
                match = (best_matches if name or attached else all_matches).get(str(person))
                if match and match.accepted:
                    attached = known.prints[match.nearest].name
                    if name and name != attached:
                        _log.warning("%r sounds like %r, and counts as a clip of them", attached, name)
                elif attached in changed and self._enroller.plainly_differ([voices[person], clips[attached]]):
                    _log.warning(
                        "the clips of %r are now of another voice than in earlier episodes, "
                        "whose speaker is no longer named after them",
                        attached,
                    )
                    attached = None
            database.execute("UPDATE people SET clips = ? WHERE id = ?", (attached, person))
        unattached = database.execute("SELECT name FROM clips EXCEPT SELECT clips FROM people").fetchall()
        for (name,) in unattached:
            add_person(database, self.model, name)
