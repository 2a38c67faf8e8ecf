"""Keeping a recording's words beside its outputs, so that a corrected result needs no recogniser."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from whowhen.batch.companions import HIDDEN, output_folder
from whowhen.batch.jobs import Job
from whowhen.checksums import sound_of
from whowhen.errors import InputError
from whowhen.files import write_atomically
from whowhen.formats.json import loads
from whowhen.formats.text import read_text
from whowhen.transcripts.rendering import as_json
from whowhen.transcripts.transcript import Transcript
from whowhen.transcripts.transcript_json import as_dict, from_dict


def keep_words(job: Job, words: Transcript, track: int, recogniser: list[Any] | None) -> None:
    """Words from the user's file have no `recogniser`, and never displace recognised ones."""
    if folder := output_folder(job):
        source = {"audio": sound_of(job.source), "track": track, "recogniser": recogniser}
        path = _path(folder, job, "heard" if recogniser else "given")
        write_atomically(path, as_json({"heard_in": source} | as_dict(words)))


def stored_words(
    job: Job, folders: Iterable[Path], track: int, recogniser: list[Any] | None = None
) -> Transcript | None:
    """The newest words of this very audio; given a recogniser's identity, only its own."""
    paths = [_path(folder, job, kind) for folder in folders for kind in ("heard", "given")]
    for path in sorted(filter(os.path.isfile, paths), key=os.path.getmtime, reverse=True):
        try:
            document = loads(read_text(path), path)
            source = document["heard_in"]
            same_sound = source["audio"] == sound_of(job.source) and source["track"] == track
            if same_sound and recogniser in (None, source["recogniser"]):
                return from_dict(document, path)
        except (InputError, LookupError, TypeError):
            # The words can be had again, so a damaged copy counts as none.
            continue
    return None


def _path(folder: Path, job: Job, kind: str) -> Path:
    return folder / HIDDEN / f"{job.place.name}.{kind}"
