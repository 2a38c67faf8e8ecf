"""Keeping one user's threads and processes from crowding a server."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import filelock

from whowhen.engines.services.deadline import Deadline
from whowhen.models.store import cache_folder

_POLL_SECONDS = 0.02


@contextmanager
def turn_among_threads(places: threading.Semaphore, tick: Callable[[], object]) -> Iterator[None]:
    """`tick` is called during the wait, and may raise to cancel."""
    while not places.acquire(timeout=_POLL_SECONDS):
        tick()
    try:
        yield
    finally:
        places.release()


@contextmanager
def turn_among_processes(url: str, at_once: int, deadline: Deadline) -> Iterator[None]:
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
