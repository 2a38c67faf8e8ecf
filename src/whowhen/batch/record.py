"""A record of what we wrote, so that a rerun skips finished work and replaces nobody else's."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from whowhen.audio import Audio
from whowhen.batch.jobs import Job
from whowhen.errors import InputError
from whowhen.files import sha256_of, write_atomically

RECORD_VERSION = 1


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=repr).encode()).hexdigest()


class Record:
    """Each output has an entry of checksums in a hidden folder beside it. Entries hold no path."""

    def __init__(self, job: Job, settings: str) -> None:
        self._targets, self._origin = job.targets, job.origin
        folder = next(iter(job.targets.values())).parent
        source = job.source
        if isinstance(source, Audio):
            sound = place = digest(source.fingerprint())
        elif source.is_file():
            # Taken from the output folder, so that the two can be moved together.
            sound, place = _checksum(source), digest(_route(folder, source))
        else:
            sound = place = os.urandom(32).hex()
        self._made_from = {"audio": sound, "place": place, "settings": settings}

    def finished(self) -> bool:
        return all(
            (entry := _entry(path)).get("complete")
            and all(entry.get(key) == self._made_from[key] for key in ("audio", "settings"))
            and entry.get("sha256") == _checksum(path)
            for path in self._targets.values()
        )

    def check_replaceable(self) -> None:
        for path in filter(os.path.lexists, self._targets.values()):
            if not (entry := _entry(path)):
                cause = "was not written by whowhen"
            elif _checksum(path) not in (entry.get("sha256"), entry.get("replaces")):
                cause = "was edited since whowhen wrote it"
            elif all(entry.get(key) != self._made_from[key] for key in ("audio", "place")):
                cause = f"holds the result of another recording than {self._origin}"
            else:
                continue
            raise InputError(f"{path}: {cause}, so it stays; use another -o, or --force to replace it")

    def write(self, contents: Mapping[str, str | bytes], complete: bool) -> None:
        for name, path in self._targets.items():
            content, before, old = contents[name], _checksum(path), _entry(path)
            content = content.encode(errors="replace") if isinstance(content, str) else content
            entry = self._made_from | {
                "version": RECORD_VERSION,
                "complete": complete,
                "sha256": hashlib.sha256(content).hexdigest(),
                # The entry is written first, so after a crash the file may still be our earlier one.
                "replaces": before if before in (old.get("sha256"), old.get("replaces")) else "",
            }
            write_atomically(_entry_path(path), json.dumps(entry))
            write_atomically(path, content)


def _entry_path(path: Path) -> Path:
    return path.parent / ".whowhen" / f"{path.name}.made"


def _entry(path: Path) -> dict[str, Any]:
    """A damaged entry counts as none, which protects the file."""
    try:
        entry = json.loads(_entry_path(path).read_bytes())
    except (OSError, ValueError):
        return {}
    return entry if isinstance(entry, dict) and entry.get("version") == RECORD_VERSION else {}


def _route(folder: Path, source: Path) -> str:
    folder, source = folder.resolve(), source.resolve()
    return os.path.relpath(source, folder) if folder.anchor == source.anchor else str(source)


def _checksum(path: Path) -> str:
    try:
        return sha256_of(path) if path.is_file() else "no file"
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
