"""Receiving a recording and running the work on it, under the limits of size, duration and time."""

import asyncio
import io
import math
import re
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from typing import IO, Any

import numpy as np
from fastapi import Request, Response, UploadFile
from fastapi.routing import APIRoute
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.types import Message, Receive

from whowhen.audio import RATE
from whowhen.audio.media import MediaAudio
from whowhen.errors import InputError
from whowhen.server.service import CLIENT_LEFT, Job, Problem, Refusal, Work, service_of
from whowhen.timeline import clock

_MAX_FIELDS, _MAX_FIELD_BYTES = 256, 4 << 20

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
_LONGEST_NAME = 200
# A document is held in memory. The words and turns of twelve hours take about 20 MB.
_MAX_DOCUMENT_MEGABYTES = 64
# FFmpeg tells the formats apart by their first megabyte, and reads a little ahead.
_PROBE_BYTES = 2 << 20
_ANY_SIZE = 1 << 40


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
            _check_size(int(request.headers.get("content-length", 0)), service.settings.max_megabytes)
            with service.queue.admit() as job:
                request.state.job, request.state.receive = job, request.receive
                probe = FormatProbe(request.headers["content-type"], job)
                request = _limited(request, job, service.settings.max_megabytes, probe)
                try:
                    await request.form(max_files=1, max_fields=_MAX_FIELDS, max_part_size=_MAX_FIELD_BYTES)
                    return await handle(request)
                except OSError as error:
                    raise Refusal(503, f"the upload cannot be stored: {error.strerror}") from None
                finally:
                    await request.close()

        return admitted


async def work_on(request: Request, file: UploadFile, work: Work) -> Response:
    """Run `work` on an upload in its turn, unless the client leaves. What is not audio is refused at once."""
    service, job = service_of(request), request.state.job
    track, longest = service.diarizer.options.track, service.settings.max_hours * 3600
    audio = await asyncio.to_thread(Upload, file.file, file.filename or "", job, longest, track)
    response = await _unless_client_leaves(service.queue.submit(job, work, audio), job, request.state.receive)
    service.metrics.audio_seconds.labels(request.scope["route"].path).inc(audio.duration or 0)
    if not audio.complete:
        response.headers["Whowhen-Incomplete"] = "the audio ends before its header says that it does"
    return response


async def work_on_document(request: Request, write: Callable[[bytes], Response]) -> Response:
    """Run `write` on a request's body, which is no recording, under the same queue and limits."""
    service = service_of(request)
    service.check_open()
    megabytes = min(service.settings.max_megabytes, _MAX_DOCUMENT_MEGABYTES)
    _check_size(int(request.headers.get("content-length", 0)), megabytes)
    with service.queue.admit() as job:
        body = await _limited(request, job, megabytes).body()
        submitted = service.queue.submit_download(job, lambda: write(body))
        return await _unless_client_leaves(submitted, job, request.receive)


async def _unless_client_leaves(submitted: Future[Response], job: Job, receive: Receive) -> Response:
    done = asyncio.wrap_future(submitted)
    # The request has been read to its end, so the next message can only say that the client left.
    disconnect: asyncio.Future[Any] = asyncio.ensure_future(receive())
    try:
        await asyncio.wait([done, disconnect], return_when=asyncio.FIRST_COMPLETED)
    finally:
        disconnect.cancel()
        if not done.done():
            job.stop(CLIENT_LEFT, "the client left")
            submitted.cancel()
            # The upload may be closed only once no thread reads it.
            await asyncio.gather(done, return_exceptions=True)
    if done.cancelled():
        job.check()
    return done.result()


def _check_size(size: int, megabytes: float) -> None:
    if size > megabytes * (1 << 20):
        raise Refusal(413, f"the upload is larger than the limit of {megabytes:g} MB")


def _limited(request: Request, job: Job, megabytes: float, probe: "FormatProbe | None" = None) -> Request:
    """The request, with a body that is refused once it is too large or too slow."""
    settings = service_of(request).settings
    size, deadline = 0, time.monotonic() + settings.upload_seconds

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
        _check_size(size, megabytes)
        if probe:
            await probe.feed(body)
        return message

    return Request(request.scope, limited)


class Upload(MediaAudio):
    """A client's file as audio. Decoding stops with the job, or at the limit, whatever the header claimed."""

    def __init__(self, file: IO[bytes], filename: str, job: Job, longest: float, track: int = 0) -> None:
        # The client's name for the file labels the result, and never opens anything.
        origin = re.split(r"[/\\]", filename)[-1][-_LONGEST_NAME:] or "audio"
        name = origin.rpartition(".")[0] or origin
        super().__init__(lambda: nullcontext(file), object(), name, origin, track)
        self._longest, self._job = longest, job
        self._check_length(self.expected_duration or 0)

    def _pieces(self, rate: int = RATE) -> Iterator[np.ndarray]:
        samples = 0
        for piece in super()._pieces(rate):
            samples += piece.shape[1]
            self._check_length(samples / rate)
            self._job.check()
            yield piece

    def _check_length(self, seconds: float) -> None:
        if seconds > self._longest:
            raise Refusal(413, f"{self.origin}: is longer than the limit of {clock(self._longest)}")


class FormatProbe:
    """Refuses a file that is not audio by its beginning, while the rest is still on its way."""

    def __init__(self, content_type: str, job: Job) -> None:
        self._job, self._header, self._beginning = job, bytearray(), bytearray()
        self._filename: bytes | None = None
        self._parser: MultipartParser | None = None
        # Here and below, the form's own parser meets the same fault, and names it.
        with suppress(KeyError, FormParserError):
            self._parser = MultipartParser(
                parse_options_header(content_type)[1][b"boundary"],
                {
                    "on_header_value": lambda data, start, end: self._header.extend(data[start:end]),
                    "on_header_end": self._end_header,
                    "on_part_data": self._add,
                    "on_part_end": self._end_part,
                },
            )

    async def feed(self, body: bytes) -> None:
        """Takes the next piece of the request. Raises `InputError` if no ending can make the file audio."""
        if self._parser:
            try:
                self._parser.write(body)
            except FormParserError:
                self._parser = None
        if self._parser and len(self._beginning) >= _PROBE_BYTES:
            self._parser = None
            await asyncio.to_thread(self._probe)

    def _end_header(self) -> None:
        self._filename = parse_options_header(bytes(self._header))[1].get(b"filename", self._filename)
        self._header.clear()

    def _add(self, data: bytes, start: int, end: int) -> None:
        if self._filename is not None:
            self._beginning += data[start:end]

    def _end_part(self) -> None:
        if self._filename is not None:
            self._parser = None

    def _probe(self) -> None:
        file, self._beginning = _Beginning(self._beginning), bytearray()
        try:
            Upload(file, (self._filename or b"").decode(errors="replace"), self._job, math.inf)
        except InputError:
            # An MP4 file's index may come last, and a cover picture may come first.
            if not file.wanted_more:
                raise


class _Beginning(io.BytesIO):
    """Passes for a file of any size, and notes whether its reader went past the bytes that it has."""

    wanted_more = False

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return super().seek(_ANY_SIZE + offset) if whence == io.SEEK_END else super().seek(offset, whence)

    def read(self, size: int | None = -1) -> bytes:
        content = super().read(size)
        self.wanted_more |= len(content) != size
        return content
