"""The bounded queue of recordings, and the threads that work on them."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from starlette.types import Receive

from whowhen.server.metrics import Metrics
from whowhen.server.refusal import Refusal
from whowhen.server.settings import Settings

Result = TypeVar("Result")
CLIENT_LEFT = 499
_LONGEST_RETRY_AFTER = 60


class Job:
    """One request's place in the queue."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._deadline = seconds, math.inf
        self._stopped: tuple[int, str] | None = None

    def begin(self) -> None:
        self._deadline = time.monotonic() + self._seconds

    def stop(self, status: int, reason: str) -> None:
        self._stopped = self._stopped or (status, reason)

    def check(self, share: float = 0.0) -> None:
        """Raise if the work should end. It serves as a progress callback."""
        if time.monotonic() > self._deadline:
            self.stop(413, f"this recording needs more work than the limit of {self._seconds:g} s")
        if self._stopped:
            raise Refusal(*self._stopped)


class WorkQueue:
    """Used from the event loop alone."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._pool = ThreadPoolExecutor(settings.at_once, "whowhen-work")
        self._jobs: set[Job] = set()
        self._usual_seconds = 1.0
        metrics.admitted.set_function(lambda: len(self._jobs))

    @contextmanager
    def place(self) -> Iterator[Job]:
        """A place is taken before the upload is read, so the queue also bounds the disk in use."""
        settings = self._settings
        if len(self._jobs) >= settings.at_once + settings.queue:
            half_done = self._usual_seconds * len(self._jobs) / settings.at_once / 2
            raise Refusal(429, "the queue is full", min(math.ceil(half_done), _LONGEST_RETRY_AFTER))
        self._jobs.add(job := Job(settings.work_seconds))
        try:
            yield job
        finally:
            self._jobs.remove(job)

    async def run(self, job: Job, work: Callable[[], Result], receive: Receive) -> Result:
        """Do the work in its turn, unless the client leaves. Its request must have been read to the end."""
        submitted = self._pool.submit(self._timed, job, work)
        done = asyncio.wrap_future(submitted)
        left: asyncio.Future[Any] = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([done, left], return_when=asyncio.FIRST_COMPLETED)
        finally:
            left.cancel()
            if not done.done():
                job.stop(CLIENT_LEFT, "the client left")
                submitted.cancel()
                # The upload may be closed only once no thread reads it.
                await asyncio.gather(done, return_exceptions=True)
        if done.cancelled():
            job.check()
        return done.result()

    def _timed(self, job: Job, work: Callable[[], Result]) -> Result:
        job.check()
        job.begin()
        began = time.monotonic()
        with self._metrics.running.track_inprogress():
            result = work()
        self._usual_seconds += (time.monotonic() - began - self._usual_seconds) / 4
        return result

    def stop_all(self) -> None:
        for job in self._jobs:
            job.stop(503, "the server is shutting down")

    def close(self) -> None:
        self.stop_all()
        self._pool.shutdown(wait=False)
