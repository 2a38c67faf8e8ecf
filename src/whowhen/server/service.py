"""What all requests to one server share: the models, the queue and the metrics."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from starlette.requests import HTTPConnection

import whowhen
from whowhen.audio import RATE, Audio, open_audio
from whowhen.diarizer import Diarizer
from whowhen.engines import AWAY
from whowhen.server.metrics import Metrics
from whowhen.server.refusal import Refusal
from whowhen.server.settings import Settings
from whowhen.server.work import WorkQueue
from whowhen.transcripts.recogniser import DEFAULT_MODEL, Recogniser

_EXAMPLE = Path(whowhen.__file__).with_name("example") / "conversation.opus"
_RETRY_SECONDS = 5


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
        """Load the models and run them once, so that no client waits for them to compile."""
        try:
            self.diarizer.models  # noqa: B018 - asking loads them
            if self.diarizer.options.engine not in AWAY:
                self.diarizer.assign(self.diarizer.analyse(_opening_of_example()))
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


def _opening_of_example() -> Audio:
    return open_audio(next(open_audio(_EXAMPLE).blocks()), RATE)
