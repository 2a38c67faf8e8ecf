"""HTTP to one server. No redirect or proxy is followed, so audio and token go only where the user said."""

import http.client
import json
import secrets
import socket
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple
from urllib.parse import SplitResult

from whowhen.engines.services import ServiceError, Unavailable
from whowhen.engines.services.access import refusal, retry_after
from whowhen.engines.services.deadline import Deadline
from whowhen.engines.services.sound import Sound
from whowhen.version import VERSION

_ROUTE = "/v1/diarize"
# For a connection to open, and for /health to answer.
_BRIEF_SECONDS = 15
_LARGEST_ANSWER = 64 << 20


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Endpoint:
    def __init__(self, url: SplitResult, token: str | None) -> None:
        # People give the server, its OpenAI base or the route itself.
        self._parts = url._replace(path=url.path.removesuffix(_ROUTE).removesuffix("/v1"))
        self.url, self._token = self._parts.geturl(), token
        self._headers = {"User-Agent": f"whowhen/{VERSION}"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def probe(self, deadline: Deadline) -> None:
        """Spare a server that is down or still loading the upload."""
        reply = self._exchange("GET", "/health", {}, None, deadline)
        if reply.status >= http.client.INTERNAL_SERVER_ERROR:
            raise self._refusal(reply)

    def post(self, fields: Mapping[str, object], sound: Sound, deadline: Deadline) -> bytes:
        boundary = secrets.token_hex(16)
        part = f"--{boundary}\r\nContent-Disposition: form-data; name="
        head = "".join(f'{part}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
        head += f'{part}"file"; filename="audio.{sound.format}"\r\nContent-Type: audio/{sound.format}\r\n\r\n'
        tail = f"\r\n--{boundary}--\r\n"
        headers = {
            "Content-Type": f"multipart/form-data; boundary={boundary}",
            "Content-Length": str(len(head) + sound.size + len(tail)),
        }
        body = chain([head.encode()], sound.chunks(), [tail.encode()])
        reply = self._exchange("POST", _ROUTE, headers, body, deadline)
        if reply.status != http.client.OK:
            raise self._refusal(reply)
        return reply.body

    def _exchange(
        self,
        method: str,
        route: str,
        headers: dict[str, str],
        body: Iterable[bytes] | None,
        deadline: Deadline,
    ) -> Reply:
        kind = http.client.HTTPSConnection if self._parts.scheme == "https" else http.client.HTTPConnection
        connection = kind(self._parts.netloc, timeout=_BRIEF_SECONDS)

        def talk() -> Reply:
            # A server may refuse an upload and hang up before its end. Its answer is still there to read.
            with suppress(ConnectionError, ssl.SSLEOFError):
                connection.request(method, self._parts.path + route, body, self._headers | headers)
            with connection.getresponse() as response:
                content = response.read(_LARGEST_ANSWER + 1)
                if len(content) > _LARGEST_ANSWER:
                    raise ServiceError(f"sent an answer of over {_LARGEST_ANSWER >> 20} MB")
                if response.length:
                    raise http.client.IncompleteRead(content)
                return Reply(response.status, dict(response.getheaders()), content)

        try:
            deadline.run(connection.connect)
            line = connection.sock
            line.settimeout(_BRIEF_SECONDS if body is None else None)
            try:
                return deadline.run(talk)
            finally:
                # This frees a thread that still waits, and tells the server that we have left.
                # A TLS socket's own method would first turn its encryption off.
                with suppress(OSError):
                    socket.socket.shutdown(line, socket.SHUT_RDWR)
                line.close()
        except ssl.SSLCertVerificationError:
            raise ServiceError("has a certificate that is not trusted") from None
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            raise Unavailable(_cause(error)) from None

    def _refusal(self, reply: Reply) -> ServiceError:
        detail = None
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            detail = json.loads(reply.body)["detail"]
        if reply.status == http.client.UNAUTHORIZED:
            detail = "set WHOWHEN_TOKEN to its token"
        return refusal(reply.status, detail, self._token, retry_after(reply.headers))


def _cause(error: Exception) -> str:
    if isinstance(error, ConnectionRefusedError):
        return "refused the connection"
    if isinstance(error, socket.gaierror | UnicodeError):
        return "has a name that is not known"
    if isinstance(error, TimeoutError):
        return f"was silent for {_BRIEF_SECONDS} s"
    if isinstance(error, ssl.SSLError):
        return "failed to speak TLS"
    return "could not be reached, or broke the connection off"
