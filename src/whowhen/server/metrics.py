"""What `/metrics` tells Prometheus."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)


class Metrics:
    def __init__(self) -> None:
        own = self.registry = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("whowhen_requests", "Answered requests.", ["route", "status"], registry=own)
        self.seconds = Histogram(
            "whowhen_request_seconds", "Time to the answer.", ["route"], buckets=_BUCKETS, registry=own
        )
        self.audio_seconds = Counter("whowhen_audio_seconds", "Audio diarized.", ["route"], registry=own)
        self.admitted = Gauge("whowhen_admitted", "Requests that upload, wait or run.", registry=own)
        self.running = Gauge("whowhen_running", "Recordings in work.", registry=own)
        self.streams = Gauge("whowhen_streams", "Open live streams.", registry=own)


class Counting:
    """Counts the answers by route and status."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The route, not the path, or clients could make up any number of series.
                route = getattr(scope.get("route"), "path", "other")
                self._metrics.requests.labels(route, message["status"]).inc()
                self._metrics.seconds.labels(route).observe(time.monotonic() - began)
            await send(message)

        await self._app(scope, receive, counted)
