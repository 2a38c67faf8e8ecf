"""Refusing a file that is not audio by its beginning, while the rest is still on its way."""

import asyncio
import io
import math
from contextlib import suppress

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from whowhen.errors import InputError
from whowhen.server.upload_audio import Upload
from whowhen.server.work import Job

# FFmpeg tells the formats apart by their first megabyte, and reads a little ahead.
_ENOUGH = 2 << 20
_ANY_SIZE = 1 << 40


class JunkWatch:
    """Reads along with the form's own parser, until it has seen enough of the file."""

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

    async def see(self, body: bytes) -> None:
        """Takes the next piece of the request. Raises `InputError` if no ending can make the file audio."""
        if self._parser:
            try:
                self._parser.write(body)
            except FormParserError:
                self._parser = None
        if self._parser and len(self._beginning) >= _ENOUGH:
            self._parser = None
            await asyncio.to_thread(self._judge)

    def _end_header(self) -> None:
        self._filename = parse_options_header(bytes(self._header))[1].get(b"filename", self._filename)
        self._header.clear()

    def _add(self, data: bytes, start: int, end: int) -> None:
        if self._filename is not None:
            self._beginning += data[start:end]

    def _end_part(self) -> None:
        if self._filename is not None:
            self._parser = None

    def _judge(self) -> None:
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
