"""What every request and WebSocket must pass before a route sees it."""

import secrets
import socket

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whowhen.server.refusal import Refusal, refusal_response
from whowhen.server.settings import Settings, host_name, ip_address, is_loopback

# These need no token: they do no work and hold nobody's data, and a browser or a probe has none to give.
_OPEN_PATHS = ("/", "/upload.js", "/player", "/health", "/openapi.json")
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store", "X-Frame-Options": "SAMEORIGIN"}


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._public = not is_loopback(settings.host)
        own = (settings.host.lower(), socket.gethostname().lower()) if self._public else ()
        self._names = {*own, *settings.allow_host}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        connection = HTTPConnection(scope)
        refusal = self._host(connection) or self._origin(connection) or self._token(connection)
        answer = refusal_response(scope["path"], refusal) if refusal else self._app
        return await answer(scope, receive, with_headers)

    def _host(self, connection: HTTPConnection) -> Refusal | None:
        """A foreign name that resolves to this machine would make a foreign page's requests its own."""
        name = host_name(connection.headers.get("host", ""))
        if is_loopback(name) or name in self._names or (self._public and ip_address(name)):
            return None
        return Refusal(403, "this server does not go by that Host name; --allow-host adds one")

    def _origin(self, connection: HTTPConnection) -> Refusal | None:
        """Browsers let any page post a form or open a WebSocket, and name that page's site here."""
        origin = connection.headers.get("origin")
        if origin is None or origin.lower() in self._settings.allow_origin:
            return None
        if origin.lower().partition("://")[2] == connection.headers["host"].lower():
            return None
        return Refusal(403, "pages of that Origin may not call this server; --allow-origin adds one")

    def _token(self, connection: HTTPConnection) -> Refusal | None:
        scope, token = connection.scope, self._settings.token
        if token is None:
            # Another ASGI server may have put the app on an address that the settings do not know.
            address = ip_address(str((scope.get("server") or [""])[0]))
            exposed = address is not None and not address.is_loopback
            return Refusal(403, "beyond loopback, this server needs WHOWHEN_TOKEN set") if exposed else None
        if scope["path"] in _OPEN_PATHS:
            return None
        scheme, _, given = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            # A browser cannot give a WebSocket a header.
            given = connection.query_params.get("token", "") if scope["type"] == "websocket" else ""
        if secrets.compare_digest(given.strip().encode(), token.encode()):
            return None
        return Refusal(401, "the token is missing or wrong; send 'Authorization: Bearer TOKEN'")
