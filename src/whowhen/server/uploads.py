"""Receiving a recording, under the limits of size, duration and time."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response, UploadFile
from fastapi.routing import APIRoute
from starlette.types import Message, Receive

from whowhen.audio import Audio
from whowhen.server.junk import JunkWatch
from whowhen.server.refusal import Problem, Refusal
from whowhen.server.service import service_of
from whowhen.server.settings import Settings
from whowhen.server.upload_audio import Upload
from whowhen.server.work import CLIENT_LEFT, Job

_MOST_FIELDS, _LONGEST_FIELD = 32, 4 << 20

REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": description}
    for status, description in {
        400: "The speaker counts are impossible, or the form is malformed.",
        401: "The token is missing or wrong.",
        403: "The Host or Origin is not allowed.",
        408: "The upload is too slow.",
        413: "The recording is too large or too long.",
        422: "A field is invalid or unknown, or the file is not audio.",
        429: "The queue is full. Retry-After tells when to come back.",
        502: "The server's engine is a service, which failed.",
        503: "The server is starting or stopping.",
    }.items()
}


class UploadRoute(APIRoute):
    """A route whose form is read only once it has a place in the queue.

    Beyond its first megabyte, the file goes to a temporary file with no name, which not even a crash
    leaves behind.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def admitted(request: Request) -> Response:
            service = service_of(request)
            service.check_open()
            if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                raise Refusal(422, "send a multipart form, with the recording in the field 'file'")
            _check_size(int(request.headers.get("content-length", 0)), service.settings)
            with service.queue.place() as job:
                request.state.job, request.state.receive = job, request.receive
                request = Request(request.scope, _limited(request, job, service.settings))
                try:
                    await request.form(max_files=1, max_fields=_MOST_FIELDS, max_part_size=_LONGEST_FIELD)
                    return await handle(request)
                except OSError as error:
                    raise Refusal(503, f"the upload cannot be stored: {error.strerror}") from None
                finally:
                    await request.close()

        return admitted


async def work_on(request: Request, file: UploadFile, work: Callable[[Audio, Job], Response]) -> Response:
    """Run `work` on an upload, in its turn. What is not audio is refused without waiting for that."""
    service, job = service_of(request), request.state.job
    track, longest = service.diarizer.options.track, service.settings.max_hours * 3600
    audio = await asyncio.to_thread(Upload, file.file, file.filename or "", job, longest, track)
    response = await service.queue.run(job, lambda: work(audio, job), request.state.receive)
    service.metrics.audio_seconds.labels(request.scope["route"].path).inc(audio.duration or 0)
    if not audio.complete:
        response.headers["Whowhen-Incomplete"] = "the audio ends before its header says that it does"
    return response


def _check_size(size: int, settings: Settings) -> None:
    if size > settings.max_megabytes * (1 << 20):
        raise Refusal(413, f"the upload is larger than the limit of {settings.max_megabytes:g} MB")


def _limited(request: Request, job: Job, settings: Settings) -> Receive:
    size, deadline = 0, time.monotonic() + settings.upload_seconds
    watch = JunkWatch(request.headers["content-type"], job)

    async def limited() -> Message:
        nonlocal size
        job.check()
        try:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            async with asyncio.timeout(min(left, settings.idle_seconds)):
                message = await request.receive()
        except TimeoutError:
            limits = f"{settings.upload_seconds:g} s in all, and {settings.idle_seconds:g} s for a pause"
            raise Refusal(408, f"the upload is too slow: the limits are {limits}") from None
        if message["type"] == "http.disconnect":
            raise Refusal(CLIENT_LEFT, "the client left")
        size += len(body := message.get("body", b""))
        _check_size(size, settings)
        await watch.see(body)
        return message

    return limited
