"""What every request passes through on its way to a route."""

import asyncio
import secrets
import socket
import time
import unicodedata
from contextlib import suppress
from urllib.parse import unquote

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whowhen.server.service import Metrics, Refusal, refusal_response
from whowhen.server.settings import Settings, host_name, ip_address, is_loopback

# These need no token: they do no work and hold nobody's data, and a browser or a probe has none to give.
_OPEN_PATHS = ("/", "/docs", "/player", "/health", "/openapi.json")
_OPEN_FOLDER = "/static/"
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store", "X-Frame-Options": "SAMEORIGIN"}
_LINGER_SECONDS = 1


class Guard:
    """Checks the Host, the Origin and the token of every request and WebSocket."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._public = not is_loopback(settings.host)
        machine = (settings.host.lower(), socket.gethostname().lower()) if self._public else ()
        self._names = {*machine, *settings.allow_host}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        connection = HTTPConnection(scope)
        refusal = (
            self._check_host(connection) or self._check_origin(connection) or self._check_token(connection)
        )
        answer = refusal_response(scope["path"], refusal) if refusal else self._app
        return await answer(scope, receive, with_headers)

    def _check_host(self, connection: HTTPConnection) -> Refusal | None:
        """A foreign name that resolves to this machine would make a foreign page's requests its own."""
        name = host_name(connection.headers.get("host", ""))
        if is_loopback(name) or name in self._names or (self._public and ip_address(name)):
            return None
        return Refusal(403, "this server does not go by that Host name; --allow-host adds one")

    def _check_origin(self, connection: HTTPConnection) -> Refusal | None:
        """Browsers let any page post a form or open a WebSocket, and name that page's site here."""
        origin = connection.headers.get("origin")
        if origin is None or origin.lower() in self._settings.allow_origin:
            return None
        if origin.lower().partition("://")[2] == connection.headers["host"].lower():
            return None
        return Refusal(403, "pages of that Origin may not call this server; --allow-origin adds one")

    def _check_token(self, connection: HTTPConnection) -> Refusal | None:
        scope, token = connection.scope, self._settings.token
        if token is None:
            # Another ASGI server may have put the app on an address that the settings do not know.
            address = ip_address(str((scope.get("server") or [""])[0]))
            exposed = address is not None and not address.is_loopback
            return Refusal(403, "beyond loopback, this server needs WHOWHEN_TOKEN set") if exposed else None
        if scope["path"] in _OPEN_PATHS or scope["path"].startswith(_OPEN_FOLDER):
            return None
        scheme, _, given = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            # A browser cannot give a WebSocket a header.
            given = connection.query_params.get("token", "") if scope["type"] == "websocket" else ""
        else:
            # Headers are read as Latin-1, which is what Python's requests sends. Most clients send UTF-8.
            with suppress(UnicodeError):
                given = given.encode("latin-1").decode()
        # A client that takes only ASCII, as OpenAI's does, can send the token percent-encoded.
        if _same_token(given, token) or _same_token(unquote(given), token):
            return None
        return Refusal(401, "the token is missing or wrong; send 'Authorization: Bearer TOKEN'")


def _same_token(given: str, token: str) -> bool:
    """Compare in constant time. An accented letter may be typed as one code point or as two."""
    first, second = (unicodedata.normalize("NFC", text.strip()).encode() for text in (given, token))
    return secrets.compare_digest(first, second)


class ResponseWatcher:
    """The outermost layer. It sees every HTTP response, to count it and to close its connection cleanly."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began = time.monotonic()
        receive, closing = _with_lingering_close(scope, receive, send)

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The route, not the path, or clients could make up any number of series.
                route = getattr(scope.get("route"), "path", "other")
                self._metrics.requests.labels(route, message["status"]).inc()
                self._metrics.seconds.labels(route).observe(time.monotonic() - began)
            await closing(message)

        return await self._app(scope, receive, counted)


def _with_lingering_close(scope: Scope, receive: Receive, send: Send) -> tuple[Receive, Send]:
    """End a connection whose request was answered before it had all arrived.

    Left open, it would swallow an endless upload for ever. Closed at once, it is reset, and many clients then
    lose the answer. So the rest is dropped for a moment first (RFC 9112, section 9.6).
    """
    headers = Headers(scope=scope)
    unread = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"

    async def watched() -> Message:
        nonlocal unread
        message = await receive()
        unread = message.get("more_body", False)
        return message

    async def closing(message: Message) -> None:
        if unread and message["type"] == "http.response.start":
            MutableHeaders(scope=message)["Connection"] = "close"
        elif unread and not message.get("more_body"):
            await send({**message, "more_body": True})
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    while unread:
                        await watched()
            message = {"type": "http.response.body"}
        await send(message)

    return watched, closing
