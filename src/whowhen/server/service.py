"""What all requests to one server share: how they are refused, the metrics, the queue and the models."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from whowhen.audio import RATE, Audio, open_audio
from whowhen.diarizer import Diarizer
from whowhen.engines import REMOTE_ENGINES
from whowhen.engines.remote.service import ServiceError
from whowhen.errors import InputError, UsageError, WhowhenError
from whowhen.server.settings import Settings
from whowhen.transcripts.recogniser import DEFAULT_MODEL, Recogniser

OPENAI_PATHS = "/v1/audio/"
_CLOSE_CODES, _POLICY_VIOLATION = {429: 1013, 503: 1012}, 1008
_BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)
CLIENT_LEFT = 499
_LONGEST_RETRY_AFTER = 60
_EXAMPLE = Path(__file__).parents[1] / "example" / "conversation.opus"
_RETRY_SECONDS = 5


class Refusal(HTTPException):
    def __init__(self, status: int, message: str, retry_after: int | None = None) -> None:
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        if retry_after:
            headers["Retry-After"] = str(retry_after)
        super().__init__(status, message, headers)


class Problem(BaseModel):
    detail: str | list[dict[str, Any]]
    """A sentence, or the invalid fields."""


def refusal_response(path: str, error: Exception) -> JSONResponse:
    """The answer to any expected failure, in the shape that the path's clients read."""
    status, message, headers = _status(error), str(error), None
    detail: Any = message
    if isinstance(error, HTTPException):
        detail, message, headers = error.detail, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        # Without the input, which may be a whole file.
        detail = [{key: problem[key] for key in ("type", "loc", "msg")} for problem in error.errors()]
        message = "; ".join(f"{'.'.join(map(str, field['loc'][1:]))}: {field['msg']}" for field in detail)
    body = {"detail": detail}
    if path.startswith(OPENAI_PATHS):
        kind = "invalid_request_error" if status < 500 else "server_error"
        body["error"] = {"message": message, "type": kind, "param": None, "code": None}
    return JSONResponse(body, status, headers)


def _status(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    if isinstance(error, ServiceError):
        return 502
    if isinstance(error, InputError | RequestValidationError):
        return 422
    return 400 if isinstance(error, UsageError) else 503


async def answer_failure(connection: HTTPConnection, error: Exception) -> Any:
    """The handler of `EXPECTED` failures."""
    response = refusal_response(connection.scope["path"], error)
    if not isinstance(connection, WebSocket) or connection.application_state is WebSocketState.CONNECTING:
        return response
    with suppress(WebSocketDisconnect, RuntimeError):
        await connection.send_json({"type": "error", "message": getattr(error, "detail", str(error))})
        await connection.close(_CLOSE_CODES.get(response.status_code, _POLICY_VIOLATION))
    return None


EXPECTED = (HTTPException, RequestValidationError, WhowhenError)


class Metrics:
    """What `/metrics` tells Prometheus."""

    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "whowhen_requests", "Answered requests.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "whowhen_request_seconds", "Time to the answer.", ["route"], buckets=_BUCKETS, registry=registry
        )
        self.audio_seconds = Counter("whowhen_audio_seconds", "Audio diarized.", ["route"], registry=registry)
        self.admitted = Gauge("whowhen_admitted", "Requests that upload, wait or run.", registry=registry)
        self.running = Gauge("whowhen_running", "Recordings in work.", registry=registry)
        self.streams = Gauge("whowhen_streams", "Open live streams.", registry=registry)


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


Work = Callable[[Audio, Job], Response]


class WorkQueue:
    """The bounded queue of recordings, and the threads that work on them. Only the event loop calls it."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._pool = ThreadPoolExecutor(settings.at_once, "whowhen-work")
        # A download takes a moment, and should not wait behind an hour of recognition.
        self._download_pool = ThreadPoolExecutor(1, "whowhen-download")
        self._jobs: set[Job] = set()
        self._usual_seconds = 1.0
        metrics.admitted.set_function(lambda: len(self._jobs))

    @contextmanager
    def admit(self) -> Iterator[Job]:
        """Take a place before the upload is read, so that the queue also bounds the disk in use."""
        settings = self._settings
        if len(self._jobs) >= settings.at_once + settings.queue:
            half_done = self._usual_seconds * len(self._jobs) / settings.at_once / 2
            raise Refusal(429, "the queue is full", min(math.ceil(half_done), _LONGEST_RETRY_AFTER))
        self._jobs.add(job := Job(settings.work_seconds))
        try:
            yield job
        finally:
            self._jobs.remove(job)

    def submit(self, job: Job, work: Work, audio: Audio) -> Future[Response]:
        return self._pool.submit(self._run, job, work, audio)

    def submit_download(self, job: Job, write: Callable[[], Response]) -> Future[Response]:
        def run() -> Response:
            job.check()
            return write()

        return self._download_pool.submit(run)

    def _run(self, job: Job, work: Work, audio: Audio) -> Response:
        job.check()
        job.begin()
        began = time.monotonic()
        with self._metrics.running.track_inprogress():
            response = work(audio, job)
        self._usual_seconds += (time.monotonic() - began - self._usual_seconds) / 4
        return response

    def stop_all(self) -> None:
        for job in self._jobs:
            job.stop(503, "the server is shutting down")

    def close(self) -> None:
        self.stop_all()
        self._pool.shutdown(wait=False)
        self._download_pool.shutdown(wait=False)


class Service:
    def __init__(self, diarizer: Diarizer, settings: Settings) -> None:
        self.diarizer, self.settings = diarizer, settings
        self.model_name = settings.model_name or f"whowhen-{diarizer.options.engine}"
        model, options = settings.whisper_model or DEFAULT_MODEL, diarizer.options
        self.recogniser = Recogniser(model, threads=options.threads, device=options.device)
        self.metrics = Metrics()
        self.queue = WorkQueue(settings, self.metrics)
        self.ready = False
        self.failure: Exception | None = None
        """Why the models could not be loaded."""
        self.closing = asyncio.Event()
        self.streams = 0
        self.metrics.streams.set_function(lambda: self.streams)

    def load(self) -> None:
        """Load the models and any known voices, and run them once, so that no client waits for that."""
        try:
            self.diarizer.prepare()
            if self.diarizer.options.engine not in REMOTE_ENGINES:
                opening = next(open_audio(_EXAMPLE).blocks())
                self.diarizer.assign(self.diarizer.analyse(open_audio(opening, RATE)))
            if self.settings.whisper_model:
                self.recogniser.load()
            self.ready = True
        except Exception as error:
            self.failure = error

    def check_open(self) -> None:
        if self.failure:
            raise Refusal(503, "the models could not be loaded")
        if self.closing.is_set():
            raise Refusal(503, "the server is shutting down", _RETRY_SECONDS)
        if not self.ready:
            raise Refusal(503, "the models are still loading", 1)

    @contextmanager
    def stream(self) -> Iterator[None]:
        """A place for one live stream."""
        self.check_open()
        if self.streams >= self.settings.max_streams:
            raise Refusal(429, f"the limit of {self.settings.max_streams} streams is reached", _RETRY_SECONDS)
        self.streams += 1
        try:
            yield
        finally:
            self.streams -= 1


def service_of(connection: HTTPConnection) -> Service:
    return connection.app.state.service
