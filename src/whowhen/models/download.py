"""A checksummed download that resumes after an interruption, and that processes may share."""

import logging
import time
from pathlib import Path
from urllib.parse import urlsplit

import filelock
import requests
import urllib3

from whowhen.errors import ModelError
from whowhen.files import sha256_of

_SILENCE_SECONDS = {True: 3, False: 30}
# In a hurry, a download must keep a pace that ends it within this many seconds.
_HURRIED_SECONDS = 180
_log = logging.getLogger(__name__)


def download(url: str, path: Path, size: int, sha256: str, hurry: bool = False) -> None:
    part = path.with_name(f".{path.name}.part")
    host = urlsplit(url).hostname
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _locked(path, hurry):
            if path.exists() and sha256_of(path) == sha256:
                return
            _receive(url, part, size, hurry)
            if sha256_of(part) != sha256:
                part.unlink()
                raise ModelError(f"{path.name}: what {host} sent fails its checksum")
            part.replace(path)
    except (requests.RequestException, urllib3.exceptions.HTTPError, TimeoutError) as error:
        raise ModelError(f"{path.name}: cannot be downloaded from {host}: {_cause(error)}") from None
    except OSError as error:
        raise ModelError(f"{path}: cannot be written: {error.strerror}") from None


def _locked(path: Path, hurry: bool) -> filelock.AcquireReturnProxy:
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))
    try:
        return lock.acquire(timeout=1)
    except filelock.Timeout:
        _log.info("waiting for another process to download %s", path.name)
        return lock.acquire(timeout=_HURRIED_SECONDS if hurry else -1)


def _receive(url: str, part: Path, size: int, hurry: bool) -> None:
    had = part.stat().st_size if part.exists() else 0
    if had >= size:
        return
    headers = {"Range": f"bytes={had}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=_SILENCE_SECONDS[hurry]) as response:
        response.raise_for_status()
        _log.info("downloading %s (%.0f MB) from %s", part.stem[1:], size / 1e6, urlsplit(url).hostname)
        with part.open("ab" if response.status_code == requests.codes.partial_content else "wb") as file:
            began, had = time.monotonic(), file.tell()
            while file.tell() <= size and (chunk := response.raw.read1(1 << 16)):
                file.write(chunk)
                allowed = _SILENCE_SECONDS[hurry] + _HURRIED_SECONDS * (file.tell() - had) / size
                if hurry and time.monotonic() - began > allowed:
                    raise TimeoutError


def _cause(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"it answered {error.response.status_code}"
    if isinstance(error, requests.Timeout | urllib3.exceptions.TimeoutError | TimeoutError):
        return "it is too slow to answer"
    if isinstance(error, requests.exceptions.SSLError):
        return "its certificate is not trusted"
    return "the connection failed"
