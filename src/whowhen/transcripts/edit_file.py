"""`.whowhen/NAME.edits`, which is laid out as the player's download with one more key, `edits`.

Every later release must read every earlier version of it.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from whowhen.batch.companions import edits_path
from whowhen.batch.jobs import Job
from whowhen.checksums import route
from whowhen.errors import InputError
from whowhen.files import write_atomically
from whowhen.formats.json import Seconds, Stored, dumps, loads
from whowhen.formats.text import read_text
from whowhen.transcripts.revision import Move, Relabelling, Revision
from whowhen.transcripts.transcript import as_download, parse_download
from whowhen.turns import Diarization, Turn

EDITS_VERSION = 1


class _StoredEdits(Stored):
    audio: str | None
    track: int | None
    source: str
    correction: str
    names: tuple[tuple[str, str], ...]
    moves: tuple[tuple[Seconds, Seconds, str | None, str], ...]
    named_turns: tuple[tuple[Seconds, Seconds, str], ...]
    named_after: str
    seen: dict[str, str]


@dataclass
class EditFile:
    """A recording's turns and words as they stand, and its editable files as we last saw them."""

    audio: str | None
    """The recording's checksum, where known."""
    track: int | None
    revision: Revision = field(default_factory=lambda: Revision(Diarization()))
    source: str = ""
    """The checksum of the words before they got speakers, or nothing once a person has edited them."""
    seen: dict[Path, str] = field(default_factory=dict)
    """Each file's text by its resolved path, the latest last. For a page, it is what the page shows."""
    folder: Path | None = None
    """The output folder that it was read from."""

    @property
    def words_edited(self) -> bool:
        return self.revision.transcript is not None and not self.source

    def see(self, path: Path, text: str) -> None:
        self.seen.pop(path.resolve(), None)
        self.seen[path.resolve()] = text

    def write(self, folder: Path, job: Job) -> None:
        relabelling = self.revision.relabelling
        edits = {
            "version": EDITS_VERSION,
            "audio": self.audio,
            "track": self.track,
            "source": self.source,
            "correction": self.revision.correction,
            "names": relabelling.names,
            "moves": relabelling.moves,
            "named_turns": [turn[:3] for turn in relabelling.turns],
            "named_after": relabelling.correction,
            "seen": {route(folder, path): text for path, text in self.seen.items() if path.is_file()},
        }
        document = as_download(self.revision.result, self.revision.transcript) | {"edits": edits}
        write_atomically(edits_path(folder, job.place), dumps(document))


def find_edit_file(job: Job, folders: Iterable[Path], audio: str | None, track: int | None) -> EditFile:
    """Return the newest one with any edits, or else the newest, or else an empty one.

    Where `audio` and `track` are None, the recording's name is enough.
    """
    places = {edits_path(folder, job.place): folder for folder in folders}
    paths = sorted(filter(os.path.isfile, places), key=os.path.getmtime, reverse=True)
    fitting = []
    for file in (_read(path, places[path]) for path in paths):
        if audio is None or track is None:
            fitting.append(file)
        elif file.audio in (None, audio) and (file.track is None or job.same_track(file.track, track)):
            file.audio, file.track = audio, track
            fitting.append(file)
    edited = [file for file in fitting if file.words_edited or file.revision.relabelling.turns]
    return [*edited, *fitting, EditFile(audio, track)][0]


def _read(path: Path, folder: Path) -> EditFile:
    try:
        result, transcript = parse_download(text := read_text(path), path)
        edits = loads(text, path).get("edits")
        stored = _StoredEdits.read(edits if isinstance(edits, dict) else {}, EDITS_VERSION, path)
    except InputError as error:
        raise InputError(f"{error}; delete it to go on from the edits in your files") from None
    moves = tuple(Move(*move) for move in stored.moves)
    turns = tuple(Turn(*turn) for turn in stored.named_turns)
    relabelling = Relabelling(stored.names, moves, turns, stored.named_after)
    revision = Revision(result, transcript, relabelling, stored.correction)
    seen = {(folder / name).resolve(): text for name, text in stored.seen.items()}
    return EditFile(stored.audio, stored.track, revision, stored.source, seen, folder)
