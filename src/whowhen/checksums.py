"""Telling whether a recording, a file or a set of values is the same as before."""

import hashlib
import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from whowhen.audio import Audio
from whowhen.errors import InputError
from whowhen.files import sha256_of


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=repr).encode()).hexdigest()


def checksum_of(path: Path) -> str:
    try:
        return sha256_of(path) if path.is_file() else "no file"
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def sound_of(source: Audio | Path) -> str:
    """A recording's checksum. A pipe can be read only once, so it equals nothing."""
    if isinstance(source, Audio):
        return digest(source.fingerprint())
    if not source.is_file():
        return os.urandom(32).hex()
    status = source.stat()
    return _checksum_once(source.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=1024)
def _checksum_once(path: Path, *status: int) -> str:
    return checksum_of(path)


def route(folder: Path, file: Path) -> str:
    """The way from a folder to a file, which stays true when the two are moved together."""
    folder, file = folder.resolve(), file.resolve()
    return os.path.relpath(file, folder) if folder.anchor == file.anchor else str(file)
