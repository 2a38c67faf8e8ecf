"""Keeping one user's threads and processes from crowding a server."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import filelock

from whowhen.engines.services.deadline import Deadline
from whowhen.models.store import cache_folder

_POLL_SECONDS = 0.02


@contextmanager
def turn_at(url: str, at_once: int, deadline: Deadline) -> Iterator[None]:
    """Hold one of `at_once` locks, which the system frees if the process dies."""
    folder, name = cache_folder() / "locks", hashlib.sha256(url.encode()).hexdigest()[:16]
    locks = [filelock.FileLock(folder / f"{name}-{number}") for number in range(at_once)]
    with ExitStack() as held:
        # Where no lock can be made, the request goes without one.
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            while not any(_taken(lock, held) for lock in locks):
                deadline.sleep(_POLL_SECONDS)
        yield


def _taken(lock: filelock.BaseFileLock, held: ExitStack) -> bool:
    try:
        held.enter_context(lock.acquire(blocking=False))
    except filelock.Timeout:
        return False
    return True
